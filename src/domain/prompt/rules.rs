//! The project's rules: the files in which it tells agents and reviewers how its code should be.

use crate::domain::path::{self, RepoPath};
use crate::domain::text;

/// `REVIEW.md` is written for reviewers, so it comes first and is the last to be cut.
const FILE_NAMES: [&str; 3] = ["REVIEW.md", "AGENTS.md", "CLAUDE.md"];
const FILE_BYTES: usize = 16_000;
/// The room for the root's files together, and again for all those below it.
pub const GROUP_BYTES: usize = 32_000;

#[derive(Clone, Debug)]
pub struct RuleFile {
    pub path: RepoPath,
    pub text: String,
}

/// Rules as a prompt gives them.
#[derive(Default)]
pub struct QuotedRules {
    pub text: String,
    /// A note on each file that had no room, or not enough.
    pub cuts: Vec<String>,
}

/// Where the rules for these files may be, the outer ones first.
pub fn places<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> Vec<RepoPath> {
    path::above(paths, &FILE_NAMES)
}

/// The rules that hold for every file.
pub fn at_root(rules: &[RuleFile]) -> QuotedRules {
    quote(rules.iter().filter(|rule| rule.path.directory().is_empty()))
}

/// The other rules that hold for one of these files.
pub fn above<'a>(rules: &[RuleFile], paths: impl IntoIterator<Item = &'a RepoPath>) -> QuotedRules {
    let places = places(paths);
    quote(
        rules
            .iter()
            .filter(|rule| !rule.path.directory().is_empty() && places.contains(&rule.path)),
    )
}

fn quote<'a>(rules: impl Iterator<Item = &'a RuleFile>) -> QuotedRules {
    let mut quoted = QuotedRules::default();
    let mut room = GROUP_BYTES;
    for RuleFile { path, text } in rules {
        let shown = text::first_lines(text, room.min(FILE_BYTES));
        room -= shown.len();
        quoted.text += &format!("\n## From `{path}`\n\n");
        if !shown.is_empty() {
            quoted.text += &text::fenced(shown, "text");
        }
        if shown.len() < text.len() {
            let (shown, all) = (text::size(shown.len()), text::size(text.len()));
            quoted.text += &format!("(This file is cut after {shown} of {all}.)\n");
            quoted.cuts.push(format!("the rules in {path} were cut after {shown} of {all}"));
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Parser, Tag};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn rules_keep_to_their_room_and_their_fence_and_each_cut_is_told(
            files in prop::collection::vec(("a(é|`|```|\n|\n## ){0,6}", prop::sample::select(&[1, 900, 5_000][..])), 1..4),
        ) {
            let rules = Vec::from_iter(files.iter().map(|(text, times)| {
                RuleFile { path: "AGENTS.md".into(), text: text.repeat(*times) }
            }));
            let quoted = at_root(&rules);
            let (mut headings, mut blocks) = (0, Vec::<String>::new());
            let mut is_in_block = false;
            for event in Parser::new(&quoted.text) {
                match event {
                    Event::Start(Tag::Heading { .. }) => headings += 1,
                    Event::Start(Tag::CodeBlock(_)) => {
                        blocks.push(String::new());
                        is_in_block = true;
                    }
                    Event::Text(text) if is_in_block => blocks.last_mut().unwrap().push_str(&text),
                    _ => is_in_block = false,
                }
            }
            prop_assert_eq!(headings, rules.len());
            prop_assert!(blocks.iter().map(|block| block.trim_end().len()).sum::<usize>() <= GROUP_BYTES);
            let mut whole = 0;
            for (block, rule) in blocks.iter().zip(&rules) {
                prop_assert!(rule.text.starts_with(block.trim_end()));
                whole += usize::from(block.trim_end() == rule.text.trim_end());
            }
            prop_assert!(whole + quoted.cuts.len() >= rules.len());
        }
    }
}
