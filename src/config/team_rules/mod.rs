//! Team rules: the instructions that a project already keeps for agents and review bots.
//!
//! Each tool has files of its own, such as `CLAUDE.md` or `.cursor/rules/python.mdc`. A file has
//! one or more rules. Each applies to the changed files below its folder, or to those that its
//! globs match. A call gets the rules that apply to the files which it reviews.
//!
//! - `table.rs` lists the kinds of file. **To read one more tool's file, start there:** it usually
//!   takes one new row.
//! - `syntax.rs` parses front matter, and finds the other files that a rule imports.
//! - `reading.rs` finds and reads the files in the base revision.
//! - This file matches rules to changed files, merges duplicates, and writes the rules of one call
//!   into its prompt, as far as there is space.

pub mod reading;
mod syntax;
mod table;

use std::collections::BTreeSet;
use std::path::Path;

use ignore::gitignore::GitignoreBuilder;

use crate::base::path::RepoPath;
use crate::base::text;

/// A team rule that applies to at least a part of the change.
#[derive(Clone, Debug)]
pub struct TeamRule {
    /// The file that it comes from.
    pub path: RepoPath,
    /// Other files that have the same text, and that apply to other changed files.
    pub copies: Vec<RepoPath>,
    pub text: String,
    /// The globs as they are written in the file. The prompt has them, so that the reviewer knows
    /// which files are meant.
    pub globs: Vec<String>,
    /// The changed files that it applies to, or `None` if it applies to the whole project.
    pub files: Option<BTreeSet<RepoPath>>,
    /// Whether it was written for reviews. Such a rule is the last to be left out for lack of
    /// space.
    pub is_for_review: bool,
}

impl TeamRule {
    fn applies_to_any(&self, paths: &[&RepoPath]) -> bool {
        self.files.as_ref().is_none_or(|files| paths.iter().any(|path| files.contains(*path)))
    }
}

/// The team rules of one call, as Markdown for its prompt.
#[derive(Default)]
pub struct QuotedRules {
    /// The rules for the whole project. They are the same in every call, so they come early in the
    /// prompt, where a provider can cache them.
    pub for_all_files: String,
    /// The rules that apply only to certain folders or globs.
    pub for_some_files: String,
    /// Messages for the user about rules that were cut or left out.
    pub notes: Vec<String>,
}

/// Adds `rule` to `rules`, unless it is empty. If one of them has the same text, as when
/// `CLAUDE.md` is a copy of `AGENTS.md`, the two become one rule that applies to the files of both.
fn add(rules: &mut Vec<TeamRule>, rule: TeamRule) {
    if rule.text.trim().is_empty() {
        return;
    }
    let Some(known) = rules.iter_mut().find(|known| known.text.trim() == rule.text.trim()) else {
        return rules.push(rule);
    };
    known.is_for_review |= rule.is_for_review;
    if known.files == rule.files {
        return;
    }
    // The prompt names a rule's file and globs. They must be widened too, or the reviewer would
    // think that the rule applies only where the first of the two does.
    if rule.files.is_none() {
        *known = TeamRule { is_for_review: known.is_for_review, ..rule };
        return;
    }
    if known.globs.is_empty() || rule.globs.is_empty() {
        known.globs.clear();
    } else {
        known.globs.extend(rule.globs);
    }
    if known.files.is_some() && known.path != rule.path {
        known.copies.push(rule.path);
    }
    known.files = known.files.take().zip(rule.files).map(|(one, other)| &one | &other);
}

/// Whether a rule with these globs is meant for every file, as with Copilot's `applyTo: "**"`. That
/// is also true if there are no globs.
fn matches_every_file(globs: &[String]) -> bool {
    globs.iter().all(|glob| ["*", "**", "**/*"].contains(&glob.as_str()))
}

/// Those of `paths` that lie below `folder`, and that match the globs if there are any.
///
/// The tools interpret globs in slightly different ways. Here each is a line of a `.gitignore`,
/// with braces allowed, which matches the most: `*.py` matches at any depth, and `src` matches
/// everything in it. A glob that cannot be parsed matches every file, since an extra rule does less
/// harm than a lost one.
fn matching_paths(paths: &[&RepoPath], folder: &Path, globs: &[String]) -> BTreeSet<RepoPath> {
    let mut builder = GitignoreBuilder::new(".");
    let mut is_readable = true;
    // With no globs, or only negated ones such as `!*.md`, start from every file.
    if globs.iter().all(|glob| glob.starts_with('!')) {
        is_readable &= builder.add_line(None, "*").is_ok();
    }
    for glob in globs.iter().flat_map(|glob| interpretations_of(glob)) {
        let is_extended = ["@(", "!(", "+(", "?(", "*("].iter().any(|start| glob.contains(start));
        let line = glob.strip_prefix("./").map_or(glob.clone(), |rest| format!("/{rest}"));
        is_readable &= !is_extended && builder.add_line(None, &line).is_ok();
    }
    let patterns = builder.build().ok().filter(|_| is_readable);
    let is_match = |path: &Path| {
        patterns.as_ref().is_none_or(|set| set.matched_path_or_any_parents(path, false).is_ignore())
    };
    let applies = |path: &&&RepoPath| {
        // People write the globs of a nested rule relative to its folder or to the root, so both
        // are tried.
        let whole = path.to_path_buf();
        whole.strip_prefix(folder).is_ok_and(|inner| is_match(inner) || is_match(&whole))
    };
    paths.iter().filter(applies).map(|path| (*path).clone()).collect()
}

/// Every interpretation of a glob. `app/[id]/**` may name a folder with brackets in its name, as in
/// Next.js, and `*.ts *.tsx` may be two globs.
fn interpretations_of(glob: &str) -> Vec<String> {
    let glob = glob.replace(", ", ",");
    let pieces = glob.split([' ', ';']).filter(|piece| !piece.is_empty() && !glob.starts_with('!'));
    let all = [glob.as_str()].into_iter().chain(pieces);
    all.flat_map(|one| [one.to_owned(), one.replace('[', "[[]")]).collect()
}

/// Writes out the rules that apply to a call on `paths`, with at most `most_bytes` of their text.
///
/// If they do not all fit, those written for reviews get space first, and then the shorter before
/// the longer. So one very long file does not push out ten short ones. The prompt still has them in
/// the order of `rules`.
pub fn quote(rules: &[TeamRule], paths: &[&RepoPath], most_bytes: usize) -> QuotedRules {
    let mut chosen = Vec::from_iter(
        rules.iter().filter(|rule| rule.applies_to_any(paths)).map(|rule| (rule, "")),
    );
    let mut by_priority = Vec::from_iter(&mut chosen);
    by_priority.sort_by_key(|(rule, _)| (!rule.is_for_review, rule.text.len()));
    let mut left = most_bytes;
    for (rule, shown) in by_priority {
        *shown = text::first_lines(&rule.text, left);
        // A rule that is cut uses up all the space. Otherwise the next would get just a few words.
        left = left.saturating_sub(rule.text.len());
    }

    let (mut quoted, mut left_out) = (QuotedRules::default(), Vec::new());
    let limit = format!("since a call has room for {} of rules", text::size(most_bytes));
    for (TeamRule { path, copies, text, globs, files, .. }, shown) in chosen {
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

    fn matches(folder: &str, globs: &[&str], path: &str) -> bool {
        let globs = Vec::from_iter(globs.iter().map(ToString::to_string));
        !matching_paths(&[&path.into()], Path::new(folder), &globs).is_empty()
    }

    #[test]
    fn globs_match_as_claude_was_seen_to_match_them() {
        for glob in ["*.ts", "src", "src/", "./src/**", "src/**/*.{tsx, ts}", "**/*.ts", "*", "**"]
        {
            assert!(matches("", &[glob], "src/deep/a.ts"), "{glob}");
        }
        for glob in ["src/*.ts", "lib/**", "./*.ts", "**/*.{py,rs}"] {
            assert!(!matches("", &[glob], "src/deep/a.ts"), "{glob}");
        }
    }

    #[test]
    fn a_glob_can_leave_files_out_and_one_in_doubt_takes_all() {
        assert!(!matches("", &["**/*.ts", "!**/*.test.ts"], "src/a.test.ts"));
        assert!(matches("", &["!*.md"], "src/a.ts") && !matches("", &["!*.md"], "src/a.md"));
        assert!(matches("", &["**/*.@(js|ts)"], "a.ts") && matches("", &["{a"], "a.ts"));
    }

    #[test]
    fn a_glob_with_several_readings_matches_by_each() {
        for glob in ["app/[id]/**", "*.ts *.tsx", "*.py;*.tsx", "app/[[]id]/*", "*.[st]sx"] {
            assert!(matches("", &[glob], "app/[id]/page.tsx"), "{glob}");
            assert!(!matches("", &[glob], "app/other/page.css"), "{glob}");
        }
        assert!(matches("", &["my docs/**"], "my docs/a.md"));
    }

    #[test]
    fn a_nested_rule_stays_below_its_folder() {
        assert!(matches("web", &["src/*.ts"], "web/src/a.ts"));
        assert!(matches("web", &["web/src/*.ts"], "web/src/a.ts"));
        assert!(!matches("web", &["*.ts"], "webapp/a.ts") && !matches("web", &[], "a.ts"));
    }

    const ROOM: usize = 32_000;

    fn rule(path: &str, text: String) -> TeamRule {
        let is_for_review = path == "REVIEW.md";
        let (copies, globs) = Default::default();
        TeamRule { path: path.into(), copies, text, globs, files: None, is_for_review }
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
            let is_told = |rule: &TeamRule| quoted.notes.concat().contains(rule.path.as_str());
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
