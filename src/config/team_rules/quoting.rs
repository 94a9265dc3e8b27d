//! The rules of one call as its prompt has them, and what is left out where they have no room.

use super::Rule;
use crate::base::path::RepoPath;
use crate::base::text;

#[derive(Default)]
pub struct QuotedRules {
    /// The rules for all of the project. They come early in a prompt, where a provider can cache them.
    pub for_all_files: String,
    pub for_some_files: String,
    /// What the user should know of rules that had no room, or not enough.
    pub notes: Vec<String>,
}

/// The rules that apply to a call on these files. Where they have more than `room` bytes, those written
/// for review go first, and then the shorter before the longer. So one very long file does not push out
/// ten short ones.
pub fn quote(rules: &[Rule], paths: &[&RepoPath], room: usize) -> QuotedRules {
    let mut chosen = Vec::from_iter(
        rules.iter().filter(|rule| rule.applies_to_any(paths)).map(|rule| (rule, "")),
    );
    let mut by_need = Vec::from_iter(&mut chosen);
    by_need.sort_by_key(|(rule, _)| (!rule.is_for_review, rule.text.len()));
    let mut left = room;
    for (rule, shown) in by_need {
        *shown = text::first_lines(&rule.text, left);
        // A cut rule takes all the room, or the next would get a few words of it.
        left = left.saturating_sub(rule.text.len());
    }

    let (mut quoted, mut left_out) = (QuotedRules::default(), Vec::new());
    let limit = format!("since a call has room for {} of rules", text::size(room));
    for (Rule { path, copies, text, globs, files, .. }, shown) in chosen {
        if shown.is_empty() {
            left_out.extend((!left_out.contains(&path)).then_some(path));
            continue;
        }
        let part =
            if files.is_none() { &mut quoted.for_all_files } else { &mut quoted.for_some_files };
        *part += &format!("\n## From `{path}`");
        copies.iter().for_each(|copy| *part += &format!(" and `{copy}`"));
        if !globs.is_empty() {
            *part += &format!(", for `{}`", text::one_line(&globs.join(", ")));
        }
        *part += &format!("\n\n{}", text::fenced(shown, "text"));
        if shown.len() < text.len() {
            let (shown, all) = (text::size(shown.len()), text::size(text.len()));
            *part += &format!("(This file is cut after {shown} of {all}.)\n");
            quoted
                .notes
                .push(format!("the rules in {path} were cut after {shown} of {all}, {limit}"));
        }
    }
    if !left_out.is_empty() {
        let names = Vec::from_iter(left_out.iter().map(ToString::to_string)).join(", ");
        quoted.notes.push(format!("the rules in {names} were left out, {limit}"));
    }
    quoted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Parser, Tag};

    use super::*;

    const ROOM: usize = 32_000;

    fn rule(path: &str, text: String) -> Rule {
        let is_for_review = path == "REVIEW.md";
        let (copies, globs) = Default::default();
        Rule { path: path.into(), copies, text, globs, files: None, is_for_review }
    }

    #[test]
    fn rules_for_review_come_first_and_then_the_shorter_ones() {
        let sizes = [("AGENTS.md", 9), ("CLAUDE.md", 8), ("GEMINI.md", 2), ("REVIEW.md", 10)];
        let rules = sizes.map(|(path, lines)| rule(path, "rule\n".repeat(lines)));
        assert_eq!(
            quote(&rules, &[], 77).notes,
            [
                "the rules in CLAUDE.md were cut after 15 bytes of 40 bytes, since a call has room for 77 bytes of rules",
                "the rules in AGENTS.md were left out, since a call has room for 77 bytes of rules",
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn rules_keep_to_their_room_and_their_fence_and_each_cut_is_told(
            files in prop::collection::vec(("a(é|`|```|\n|\n## ){0,6}", prop::sample::select(&[1, 900, 5_000][..])), 1..4),
        ) {
            let mut rules = Vec::from_iter(files.iter().enumerate().map(|(number, (text, times))| {
                rule(&format!("{number}.md"), text.repeat(*times))
            }));
            let quoted = quote(&rules, &[], ROOM);
            let is_told = |rule: &Rule| quoted.notes.concat().contains(rule.path.as_str());
            rules.retain(|rule| quoted.for_all_files.contains(rule.path.as_str()) || !is_told(rule));
            let (mut headings, mut blocks) = (0, Vec::<String>::new());
            let mut is_in_block = false;
            for event in Parser::new(&quoted.for_all_files) {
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
            prop_assert!(blocks.iter().map(|block| block.trim_end().len()).sum::<usize>() <= ROOM);
            for (block, rule) in blocks.iter().zip(&rules) {
                prop_assert!(rule.text.starts_with(block.trim_end()));
                prop_assert!(block.trim_end() == rule.text.trim_end() || is_told(rule));
            }
        }
    }
}
