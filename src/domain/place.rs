//! A finding's `where`, as a model writes it, checked against the content.

use serde::{Deserialize, Serialize};

use super::change::FileDiff;
use super::path::RepoPath;

/// Longer text is prose, and trying every prefix of it would be slow.
const LONGEST: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grounding {
    InDiff,
    InTree,
    NotFound,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub path: Option<RepoPath>,
    /// The first and the last line.
    pub lines: Option<(u32, u32)>,
}

impl Place {
    /// A name may hold spaces and colons, so the longest start of the text that `find` knows
    /// is the path. Failing that, it is the first word that `find` knows or that looks like one.
    pub fn parse(text: &str, root: &str, find: impl Fn(&RepoPath) -> Option<RepoPath>) -> Self {
        let text = text.trim();
        let text = &text
            [..(0..=LONGEST.min(text.len())).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0)];
        let relative = |name: &str| {
            let name =
                name.strip_prefix(root).and_then(|rest| rest.strip_prefix('/')).unwrap_or(name);
            RepoPath::from_written(name.strip_prefix("./").unwrap_or(name))
        };
        let known = |name: &str| {
            let bare = name.trim_matches(['`', '\'', '*', '(', '[']);
            let unprefixed = bare.strip_prefix("a/").or(bare.strip_prefix("b/"));
            [name, bare].into_iter().chain(unprefixed).find_map(|name| find(&relative(name)))
        };
        let is_end = |c: char| c.is_whitespace() || ":#,;(`".contains(c);
        let ends = text.match_indices(is_end).map(|(end, _)| end).chain([text.len()]);
        let whole = ends.rev().find_map(|end| Some((known(&text[..end])?, end)));
        let words = || {
            text.split(is_end)
                .filter(|word| !word.is_empty())
                .map(|word| (word, word.as_ptr().addr() - text.as_ptr().addr() + word.len()))
        };
        let looks_like_path = |word: &str| word.trim_end_matches('.').contains(['.', '/']);
        let found = whole
            .or_else(|| {
                words()
                    .find_map(|(word, end)| Some((known(word.trim_end_matches([')', '.']))?, end)))
            })
            .or_else(|| {
                words()
                    .next()
                    .filter(|(word, _)| looks_like_path(word))
                    .map(|(word, end)| (relative(word), end))
            });
        found.map_or_else(Self::default, |(path, end)| Self {
            path: Some(path),
            lines: line_range(&text[end..]),
        })
    }

    /// `line_count` is the file's length in the reviewed tree, if it is there.
    pub fn ground(
        &self,
        diff: Option<&FileDiff>,
        line_count: impl FnOnce() -> Option<usize>,
    ) -> Grounding {
        let Some((first, last)) = self.lines else {
            return match diff {
                Some(_) => Grounding::InDiff,
                None => line_count().map_or(Grounding::NotFound, |_| Grounding::InTree),
            };
        };
        let touches = |(start, length): (u32, u32)| {
            first < start.saturating_add(length.max(1)) && last >= start
        };
        if diff.is_some_and(|diff| hunks(diff).any(touches)) {
            Grounding::InDiff
        } else if line_count().is_some_and(|count| first as usize <= count) {
            Grounding::InTree
        } else {
            Grounding::NotFound
        }
    }
}

/// `:12`, `:12-15`, `#L12-L15`, `, line 12`, ` (lines 12-15)` or `(12)`.
fn line_range(text: &str) -> Option<(u32, u32)> {
    fn number(text: &str) -> Option<(u32, &str)> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        Some((text[..text.len() - rest.len()].parse().ok().filter(|line| *line > 0)?, rest))
    }
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || ":#,(`'*".contains(c));
    let text = ["lines", "line", "Line", "L"]
        .iter()
        .find_map(|word| text.strip_prefix(word))
        .unwrap_or(text);
    let (first, rest) = number(text.trim_start())?;
    let last = rest.strip_prefix(['-', '–']).and_then(|rest| number(rest.trim_start_matches('L')));
    Some((first, last.map_or(first, |(last, _)| last.max(first))))
}

/// The start and length of each hunk in the new file; in the old one, if it was deleted.
fn hunks(diff: &FileDiff) -> impl Iterator<Item = (u32, u32)> {
    let side = if diff.change.new.is_some() { 2 } else { 1 };
    diff.hunk_lines().filter(|line| line.starts_with(b"@@ ")).filter_map(move |line| {
        let range =
            std::str::from_utf8(line.split(|byte| *byte == b' ').nth(side)?.get(1..)?).ok()?;
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse().ok()?, length.parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Place {
        let files = ["src/a.rs", "my dir/b: c.txt", "Makefile", "a/real.py"];
        Place::parse(text, "/snap", |path| files.contains(&path.as_str()).then(|| path.clone()))
    }

    #[test]
    fn the_ways_that_models_name_a_place() {
        for (text, path, lines) in [
            ("src/a.rs:12", "src/a.rs", Some((12, 12))),
            ("`./src/a.rs:12-15` in mean()", "src/a.rs", Some((12, 15))),
            ("/snap/src/a.rs#L3-L4", "src/a.rs", Some((3, 4))),
            ("b/src/a.rs, line 7", "src/a.rs", Some((7, 7))),
            ("mean() in src/a.rs:2:9", "src/a.rs", Some((2, 2))),
            ("my dir/b: c.txt:4", "my dir/b: c.txt", Some((4, 4))),
            ("a/real.py:0", "a/real.py", None),
            ("Makefile:99999999999", "Makefile", None),
            ("nowhere.py:3", "nowhere.py", Some((3, 3))),
        ] {
            assert_eq!(parse(text), Place { path: Some(path.into()), lines }, "{text}");
        }
        assert_eq!(parse("the whole change."), Place::default());
    }

    #[test]
    fn a_place_is_in_the_diff_in_the_tree_or_nowhere() {
        let diff = FileDiff::sample("src/a.rs", "+x");
        let ground = |text, diff, count| parse(text).ground(diff, || count);
        assert_eq!(ground("src/a.rs:9", Some(&diff), Some(50)), Grounding::InDiff);
        assert_eq!(ground("src/a.rs:10", Some(&diff), Some(50)), Grounding::InTree);
        assert_eq!(ground("src/a.rs:51", Some(&diff), Some(50)), Grounding::NotFound);
        assert_eq!(ground("Makefile", None, Some(1)), Grounding::InTree);
        assert_eq!(ground("nowhere.py", None, None), Grounding::NotFound);
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn a_known_file_is_found_whatever_its_name_and_however_it_is_cited(
            name in r#"[a-cé](/[ab]|[a-c .:#,;()`'*\[\]"é0-9-]){0,10}[a-c]"#,
            start in prop::sample::select(vec!["", "./", "/snap/", "b/", "`", "`./"]),
            (first, more) in (1..u32::MAX / 2, 0..99_u32),
            form in prop::sample::select(vec![":F-T", "#LF-LT", ", lines F–T", " (lines F-T)"]),
            tail in "( \\PC{0,12})?",
        ) {
            let lines = form.replace('F', &first.to_string()).replace('T', &(first + more).to_string());
            let known = RepoPath::from(name.as_str());
            let find = |path: &RepoPath| (*path == known).then(|| path.clone());
            let place = Place::parse(&format!("{start}{name}{lines}{tail}"), "/snap", find);
            prop_assert_eq!(place, Place { path: Some(known), lines: Some((first, first + more)) });
        }

        #[test]
        fn any_text_gives_an_ordered_range_or_none(text in r#"(src/a\.rs|/snap|line|L|4294967295|\\[0-7]{1,3}|[-–:#,(`"\\ ./é0-9]|\PC){0,24}"#) {
            let place = parse(&text);
            prop_assert!(place.lines.is_none_or(|(first, last)| 0 < first && first <= last && place.path.is_some()));
        }
    }
}
