//! The project's rules: the files in which it tells agents and reviewers how its code should be.

use super::fenced;
use crate::domain::path::{self, RepoPath};
use crate::domain::text;

/// The one that is written for reviewers first, so that it is the last to be cut.
const FILE_NAMES: [&str; 3] = ["REVIEW.md", "AGENTS.md", "CLAUDE.md"];
const FILE_BYTES: usize = 16_000;
/// Of the root's files together, and again of all those below it.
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
            quoted.text += &fenced(shown);
        }
        if shown.len() < text.len() {
            let (shown, all) = (text::size(shown.len()), text::size(text.len()));
            quoted.text += &format!("(This file is cut after {shown} of {all}.)\n");
            quoted.cuts.push(format!("the rules in {path} were cut after {shown} of {all}"));
        }
    }
    quoted
}
