//! How much of a pull request has to be reviewed (the scope), and how deeply (the tier).
//!
//! The scope depends on the earlier verdict. After a plain rebase a `ready` verdict is carried,
//! after edits to a few files only those are reviewed, and otherwise everything is.
//!
//! The lowest tier follows from the size of the change and from words such as `auth` or `migration`
//! in it. What takes judgement, such as a new external call, is left to the reviewer, who may raise
//! the tier.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use super::answer::Tier;
use super::verdict_line::PostedVerdict;
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::shown::ShownFile;
use crate::change::{FileChange, FileDiff, Omission};

/// A delta review is allowed while at most this share of the files has changed since the verdict.
const MOST_PERCENT_FOR_DELTA: usize = 30;

const MOST_LINES_FOR_LOW: usize = 150;
const MOST_LINES_FOR_MEDIUM: usize = 400;
const SENSITIVE_WORDS: &[&str] =
    &["auth", "authn", "authz", "oauth", "token", "jwt", "secret", "cred", "credential", "session"];
const SENSITIVE_STEMS: &[&str] = &["authenticat", "authoriz", "authoris"];

#[derive(Clone, Debug, PartialEq)]
pub enum ReviewScope {
    /// Nothing is reviewed, since the earlier `ready` verdict is for the same change.
    Carry,
    /// Only these files are reviewed, whose diffs differ from those that the earlier verdict saw.
    Delta(BTreeSet<RepoPath>),
    /// The whole change is reviewed, for this reason.
    Full(String),
}

/// How the current change differs from the one that got the earlier verdict.
#[derive(Default)]
pub struct Comparison {
    pub is_same_change: bool,
    pub changed: BTreeSet<RepoPath>,
}

/// How many of a pull request's files have changed since a verdict. Excluded files are left out of
/// both numbers. So regenerating a hundred fixtures does not force a full review, and having them
/// does not make a rewrite of all other files look small.
pub struct ChangedShare {
    changed: usize,
    all: usize,
}

impl ChangedShare {
    pub fn of(changed: &BTreeSet<RepoPath>, files: &[FileDiff]) -> Self {
        let excluded = || files.iter().filter(|file| is_excluded(file));
        let changed_excluded = excluded().filter(|file| changed.contains(file.path())).count();
        Self {
            changed: changed.len().saturating_sub(changed_excluded),
            all: files.len() - excluded().count(),
        }
    }

    fn allows_delta(&self) -> bool {
        self.changed * 100 <= self.all * MOST_PERCENT_FOR_DELTA
    }
}

impl fmt::Display for ChangedShare {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {} files", self.changed, self.all)
    }
}

pub fn is_excluded(file: &FileDiff) -> bool {
    file.skipped == Some(Omission::Excluded)
}

impl ReviewScope {
    /// Chooses the scope. `comparison` is `None` if the change of `prior` cannot be rebuilt.
    /// `is_labelled_ready` says that the checked label is on and the needs-work label is off.
    pub fn decide(
        prior: Option<&PostedVerdict>,
        comparison: Option<&Comparison>,
        is_labelled_ready: bool,
        files: &[FileDiff],
    ) -> Self {
        let Some(prior) = prior else { return Self::full("no earlier verdict") };
        if !prior.is_complete() {
            return Self::full("the earlier verdict does not list all that is open");
        }
        let Some(Comparison { is_same_change, changed }) = comparison else {
            return Self::full(
                "the change of the earlier verdict is out of reach, or had another base",
            );
        };
        let share = ChangedShare::of(changed, files);
        if *is_same_change && prior.is_ready() && is_labelled_ready {
            Self::Carry
        } else if *is_same_change {
            Self::full("the same change is reviewed again")
        } else if !share.allows_delta() {
            Self::full(format!("{share} changed since the verdict"))
        } else if !files.iter().any(|file| changed.contains(file.path())) {
            Self::full("files have only left the change")
        } else {
            Self::Delta(changed.clone())
        }
    }

    fn full(why: impl Into<String>) -> Self {
        Self::Full(why.into())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Carry => "carry",
            Self::Delta(_) => "delta",
            Self::Full(_) => "full",
        }
    }

    pub fn includes(&self, path: &RepoPath) -> bool {
        match self {
            Self::Carry => false,
            Self::Delta(changed) => changed.contains(path),
            Self::Full(_) => true,
        }
    }

    /// The old and new paths of those `files` that are in this scope.
    pub fn paths_among<'a>(&self, files: &'a [ShownFile]) -> Vec<&'a RepoPath> {
        let included = files.iter().filter(|file| self.includes(file.path()));
        included.flat_map(|file| file.change.paths()).collect()
    }
}

/// The files whose patches differ between the `old` and the `new` change, ignoring line numbers.
/// That includes files which have joined or left the change.
///
/// Equal patches are not enough: an added line can move to another function with the same lines
/// around it. So a file has also changed if it is in `beyond_replay`, the difference between the
/// head and the old change replayed on the new base. If that replay conflicts (`None`), any
/// difference in the file's versions counts.
pub fn changed_files(
    old: &[FileDiff],
    new: &[FileDiff],
    beyond_replay: Option<&[FileChange]>,
) -> BTreeSet<RepoPath> {
    let mut old: HashMap<_, _> = old.iter().map(|file| (file.path(), file)).collect();
    let unexplained: BTreeSet<&RepoPath> =
        beyond_replay.into_iter().flatten().map(|change| &change.path).collect();
    let mut changed = BTreeSet::new();
    for file in new {
        let Some(before) = old.remove(file.path()) else {
            changed.insert(file.path().clone());
            continue;
        };
        let is_explained = match beyond_replay {
            Some(_) => {
                !unexplained.contains(file.path()) && !unexplained.contains(file.change.old_path())
            }
            None => before.change == file.change,
        };
        if !is_explained || !lines_without_positions(before).eq(lines_without_positions(file)) {
            changed.insert(file.path().clone());
        }
    }
    let departed = old.into_values().filter(|file| !is_excluded(file));
    changed.extend(departed.map(|file| file.path().clone()));
    changed
}

/// The lines of a patch, except those with line numbers and blob ids, which a rebase changes.
fn lines_without_positions(file: &FileDiff) -> impl Iterator<Item = &[u8]> {
    file.lines().filter(|line| !line.starts_with(b"@@") && !line.starts_with(b"index "))
}

/// The lowest tier at which a change may be reviewed, and the reason for it.
#[derive(Clone, Debug, PartialEq)]
pub struct TierFloor {
    pub tier: Tier,
    pub why: String,
}

impl TierFloor {
    /// The tier that the change itself calls for. Documentation and skipped files are ignored.
    pub fn of(files: &[FileDiff]) -> Self {
        let code: Vec<&FileDiff> =
            files.iter().filter(|file| file.skipped.is_none() && !is_docs(file)).collect();
        let size = |file: &&FileDiff| changed_lines(file).count();
        let lines: usize = code.iter().map(size).sum();
        let outside_tests: usize = code.iter().filter(|file| !is_test(file)).map(size).sum();
        let (tier, why) = match code.iter().find_map(|file| high_risk_reason(file)) {
            Some(why) => (Tier::High, why),
            None if outside_tests > MOST_LINES_FOR_MEDIUM => {
                (Tier::High, format!("{outside_tests} lines outside tests and docs"))
            }
            None => (
                if lines > MOST_LINES_FOR_LOW { Tier::Medium } else { Tier::Low },
                format!("{} outside docs", text::count(lines, "line")),
            ),
        };
        Self { tier, why }
    }

    /// Raises the floor to `tier`, with the reason `why`, if that is higher.
    pub fn at_least(self, tier: Option<Tier>, why: &str) -> Self {
        match tier {
            Some(tier) if tier > self.tier => Self { tier, why: why.to_owned() },
            _ => self,
        }
    }
}

/// Why this file calls for the high tier: it is a migration, or its path or changed lines have a
/// sensitive word.
fn high_risk_reason(file: &FileDiff) -> Option<String> {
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

/// The words of a text in lowercase. Identifiers are split too, so that `authToken` contains the
/// word `auth` and `author` does not.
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

impl Tier {
    /// The highest tier that a review names right after the word "tier".
    pub fn named_in(review: &str) -> Option<Self> {
        let words = words(review);
        let after_tier = words.windows(2).filter(|pair| pair[0] == "tier");
        let tiers = [Self::Low, Self::Medium, Self::High];
        after_tier.filter_map(|pair| tiers.into_iter().find(|tier| tier.name() == pair[1])).max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::double_check::rules::review::PullVerdict;

    fn files(count: usize) -> Vec<FileDiff> {
        (0..count).map(|number| FileDiff::sample(&format!("f{number}"), "+x")).collect()
    }

    fn scope(verdict: PullVerdict, changed: usize, is_labelled_ready: bool) -> &'static str {
        let paths = files(changed).iter().map(|file| file.path().clone()).collect();
        let comparison = Comparison { is_same_change: changed == 0, changed: paths };
        let prior = PostedVerdict::sample('a', verdict);
        ReviewScope::decide(Some(&prior), Some(&comparison), is_labelled_ready, &files(10)).name()
    }

    #[test]
    fn a_carry_needs_a_ready_verdict_the_same_change_and_the_labels() {
        assert_eq!(scope(PullVerdict::Ready, 0, true), "carry");
        assert_eq!(scope(PullVerdict::Ready, 0, false), "full");
        assert_eq!(scope(PullVerdict::NeedsWork, 0, true), "full");
    }

    #[test]
    fn a_delta_is_at_most_thirty_percent_beside_a_complete_and_reachable_verdict() {
        assert_eq!(scope(PullVerdict::Ready, 3, true), "delta");
        assert_eq!(scope(PullVerdict::Ready, 4, true), "full");
        assert_eq!(scope(PullVerdict::NeedsWork, 1, false), "full");
        let prior = PostedVerdict::sample('a', PullVerdict::Ready);
        assert_eq!(ReviewScope::decide(Some(&prior), None, true, &files(10)).name(), "full");
    }

    #[test]
    fn excluded_files_count_on_neither_side_of_the_thirty_percent() {
        let mut all = files(20);
        all[4..].iter_mut().for_each(|file| file.skipped = Some(Omission::Excluded));
        let scope = |changed: &[FileDiff]| {
            let changed = changed.iter().map(|file| file.path().clone()).collect();
            let comparison = Comparison { is_same_change: false, changed };
            let prior = PostedVerdict::sample('a', PullVerdict::Ready);
            ReviewScope::decide(Some(&prior), Some(&comparison), true, &all).name()
        };
        assert_eq!([&all[3..], &all[4..], &all[..2]].map(scope), ["delta", "delta", "full"]);
        assert!(changed_files(&all, &all[..4], Some(&[])).is_empty());
    }

    #[test]
    fn edited_moved_new_and_departed_files_have_changed() {
        let old = files(4);
        let mut new = vec![old[0].clone(), old[1].clone(), FileDiff::sample("f2", "+y")];
        new.push(FileDiff::sample("new", "+x"));
        let changed = changed_files(&old, &new, Some(&[old[1].change.clone()]));
        assert_eq!(changed, ["f1", "f2", "f3", "new"].map(RepoPath::from).into());

        new[0].change.new = new[2].change.new.clone();
        let after_conflict = changed_files(&old, &new, None);
        assert_eq!(after_conflict, ["f0", "f2", "f3", "new"].map(RepoPath::from).into());
    }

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
            assert_eq!(TierFloor::of(&[FileDiff::sample(path, &hunk)]).tier, tier, "{path}");
        }
    }

    #[test]
    fn a_tier_only_rises() {
        let floor =
            TierFloor::of(&[]).at_least(Tier::named_in("**Risk tier:** HIGH"), "first review");
        let high = TierFloor { tier: Tier::High, why: "first review".into() };
        assert_eq!(floor.at_least(Some(Tier::Medium), "later"), high);
        assert_eq!(Tier::named_in("a high risk, no tier"), None);
    }
}
