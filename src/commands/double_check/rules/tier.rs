//! The least depth at which a change is reviewed. What takes judgement, such as a new external
//! call, is left to the reviewer, who may raise the tier.

use serde::{Deserialize, Serialize};

use crate::change::FileDiff;

const MOST_LINES_FOR_LOW: usize = 150;
const MOST_LINES_FOR_MEDIUM: usize = 400;
const SENSITIVE_WORDS: &[&str] =
    &["auth", "authn", "authz", "oauth", "token", "jwt", "secret", "cred", "credential", "session"];
const SENSITIVE_STEMS: &[&str] = &["authenticat", "authoriz", "authoris"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    #[default]
    Low,
    Medium,
    High,
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }

    /// The highest tier that a review names right after the word "tier".
    pub fn named_in(review: &str) -> Option<Self> {
        let words = words(review);
        let after_tier = words.windows(2).filter(|pair| pair[0] == "tier");
        let tiers = [Self::Low, Self::Medium, Self::High];
        after_tier.filter_map(|pair| tiers.into_iter().find(|tier| tier.name() == pair[1])).max()
    }
}

/// A tier and the reason for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Floor {
    pub tier: Tier,
    pub why: String,
}

impl Floor {
    pub fn of(files: &[FileDiff]) -> Self {
        let code: Vec<&FileDiff> =
            files.iter().filter(|file| file.skipped.is_none() && !is_docs(file)).collect();
        let size = |file: &&FileDiff| changed_lines(file).count();
        let lines: usize = code.iter().map(size).sum();
        let outside_tests: usize = code.iter().filter(|file| !is_test(file)).map(size).sum();
        let (tier, why) = match code.iter().find_map(|file| trigger(file)) {
            Some(why) => (Tier::High, why),
            None if outside_tests > MOST_LINES_FOR_MEDIUM => {
                (Tier::High, format!("{outside_tests} lines outside tests and docs"))
            }
            None => (
                if lines > MOST_LINES_FOR_LOW { Tier::Medium } else { Tier::Low },
                format!("{} outside docs", crate::base::text::count(lines, "line")),
            ),
        };
        Self { tier, why }
    }

    pub fn at_least(self, tier: Option<Tier>, why: &str) -> Self {
        match tier {
            Some(tier) if tier > self.tier => Self { tier, why: why.to_owned() },
            _ => self,
        }
    }
}

fn trigger(file: &FileDiff) -> Option<String> {
    let path = file.path();
    let in_path = words(path.as_str());
    if in_path.iter().any(|word| matches!(word.as_str(), "migrate" | "migration" | "migrations")) {
        return Some(format!("{path} is a migration"));
    }
    let in_lines = changed_lines(file).flat_map(|line| words(&String::from_utf8_lossy(line)));
    let sensitive = in_path.into_iter().chain(in_lines).find(|word| {
        SENSITIVE_WORDS.contains(&word.strip_suffix('s').unwrap_or(word))
            || SENSITIVE_STEMS.iter().any(|stem| word.starts_with(stem))
    });
    sensitive.map(|word| format!("\"{word}\" in {path}"))
}

fn changed_lines(file: &FileDiff) -> impl Iterator<Item = &[u8]> {
    file.hunk_lines().filter(|line| matches!(line.first(), Some(b'+' | b'-')))
}

fn is_docs(file: &FileDiff) -> bool {
    [".md", ".mdx", ".rst", ".adoc"].iter().any(|end| file.path().as_str().ends_with(end))
}

fn is_test(file: &FileDiff) -> bool {
    let marks_test = |word: &String| matches!(word.as_str(), "test" | "tests" | "spec" | "specs");
    words(file.path().as_str()).iter().any(marks_test)
}

/// In lowercase and split inside identifiers, so that `authToken` counts and `author` does not.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(text.len());
    let mut follows_lowercase = false;
    for character in text.chars() {
        if follows_lowercase && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_lowercase = character.is_ascii_lowercase();
        let is_letter = character.is_ascii_alphabetic();
        spaced.push(if is_letter { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_and_subject_set_the_floor() {
        for (path, hunk, tier) in [
            ("src/cart.py", "+author = x\n".repeat(150), Tier::Low),
            ("src/cart.py", "+x\n".repeat(151), Tier::Medium),
            ("src/cart.py", "+x\n".repeat(400), Tier::Medium),
            ("src/cart.py", "-x\n".repeat(401), Tier::High),
            ("tests/cart.py", "+x\n".repeat(401), Tier::Medium),
            ("docs/auth.md", "+token\n".repeat(900), Tier::Low),
            ("src/cart.py", " token\n+x".to_owned(), Tier::Low),
            ("src/cart.py", "+refreshTokens()".to_owned(), Tier::High),
            ("src/session/mod.rs", "+x".to_owned(), Tier::High),
            ("db/migrations/001.sql", "+x".to_owned(), Tier::High),
        ] {
            assert_eq!(Floor::of(&[FileDiff::sample(path, &hunk)]).tier, tier, "{path}");
        }
    }

    #[test]
    fn a_tier_only_rises() {
        let floor = Floor::of(&[]).at_least(Tier::named_in("**Risk tier:** HIGH"), "first review");
        let high = Floor { tier: Tier::High, why: "first review".into() };
        assert_eq!(floor.at_least(Some(Tier::Medium), "later"), high);
        assert_eq!(Tier::named_in("a high risk, no tier"), None);
    }
}
