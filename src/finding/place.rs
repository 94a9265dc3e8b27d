//! A finding's place: how a reviewer names it, whether it exists, and where its lines move to.
//!
//! `NamedPlace` is the path and lines that the reviewer gave, and `Grounding` says whether the
//! reviewed files have that place. `LineMap` follows line numbers into a later version of a file.

use std::hash::Hash;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag};

use crate::base::path::RepoPath;

/// A longer path could not be passed to git.
const LONGEST_PATH: usize = 4096;

/// A place as the reviewer gave it. Nothing is guessed: if the path is not exactly a file's path
/// from the root, the place is `Grounding::NotFound`, and its finding counts all the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedPlace {
    /// It is empty if the finding is not about any one file.
    pub path: String,
    /// It is 0 if the finding is about the whole file.
    pub start_line: i64,
    pub end_line: i64,
}

/// Where a reviewer's place was found in the reviewed files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grounding {
    /// The lines overlap a hunk of the diff, or the place is a changed file as a whole.
    InDiff,
    /// The place exists, but outside the diff.
    InTree,
    NotFound,
}

/// A place that has been checked against the reviewed files.
pub struct Location {
    pub path: Option<RepoPath>,
    /// The first and the last line.
    pub lines: Option<(u32, u32)>,
    pub grounding: Grounding,
}

impl NamedPlace {
    /// Reads what `label` writes: `path:12`, `path:12-15` or a bare path.
    pub fn from_label(label: &str) -> Self {
        let with_lines = label.rsplit_once(':').and_then(|(path, lines)| {
            let (start, end) = lines.split_once('-').unwrap_or((lines, lines));
            Some((path, start.parse().ok()?, end.parse().ok()?))
        });
        let (path, start_line, end_line) = with_lines.unwrap_or((label, 0, 0));
        Self { path: path.to_owned(), start_line, end_line }
    }

    /// The place's file. `None` if the path is empty, leads out of the repository, or is too long
    /// or malformed to name a file.
    pub fn path(&self) -> Option<RepoPath> {
        RepoPath::inside(&RepoPath::from_written(&self.path).to_path_buf())
            .filter(|path| path.bytes().len() <= LONGEST_PATH && !path.bytes().contains(&0))
    }

    /// The first and the last line. An end before the start counts as the start.
    pub fn lines(&self) -> Option<(u32, u32)> {
        let first = u32::try_from(self.start_line).ok().filter(|line| *line > 0)?;
        Some((first, u32::try_from(self.end_line).unwrap_or(first).max(first)))
    }

    /// The place as one string, such as `stats.py:9-12`. The JSON key `where` has this form.
    pub fn label(&self) -> String {
        match self.lines().filter(|_| !self.path.is_empty()) {
            Some((first, last)) if first < last => format!("{}:{first}-{last}", self.path),
            Some((line, _)) => format!("{}:{line}", self.path),
            None => self.path.clone(),
        }
    }
}

impl Grounding {
    /// Checks a place. `hunks` has the line ranges of its file's hunks, if the file has changed.
    /// `line_count` gives the file's length in the reviewed tree, if the file is there.
    pub fn of(
        lines: Option<(u32, u32)>,
        hunks: Option<&[(u32, u32)]>,
        line_count: impl FnOnce() -> Option<usize>,
    ) -> Self {
        let Some(lines) = lines else {
            return match hunks {
                Some(_) => Self::InDiff,
                None => line_count().map_or(Self::NotFound, |_| Self::InTree),
            };
        };
        if hunks.into_iter().flatten().any(|hunk| overlap(*hunk, lines)) {
            Self::InDiff
        } else if line_count().is_some_and(|count| lines.0 as usize <= count) {
            Self::InTree
        } else {
            Self::NotFound
        }
    }
}

/// Whether two ranges, each given as its first and its last line, have a line in common.
pub fn overlap(one: (u32, u32), other: (u32, u32)) -> bool {
    one.0 <= other.1 && other.0 <= one.1
}

/// The hunks between two versions of a file. Each has the numbers, from 1, of the old lines that it
/// replaces and of the new lines that it puts there.
pub struct LineMap(Vec<(Range<u32>, Range<u32>)>);

/// Where some lines of an earlier version of a file are in a later version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CurrentLines {
    /// The first and the last line. If the lines were rewritten, these are the ones in their place.
    pub lines: (u32, u32),
    /// A hunk changes one of the lines, or inserts between them. Merely moving them is no edit.
    pub is_edited: bool,
}

impl LineMap {
    /// Compares two texts. Line ends are ignored, since a checkout may have CRLF where git has LF.
    pub fn between(old: &[u8], new: &[u8]) -> Self {
        let [old, new] = [old, new].map(|text| {
            let lines = text.split(|byte| *byte == b'\n');
            Vec::from_iter(lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)))
        });
        Self::of(&old, &new)
    }

    pub fn of<T: Hash + Eq>(old: &[T], new: &[T]) -> Self {
        let numbered = |range: Range<usize>| range.start as u32 + 1..range.end as u32 + 1;
        let diff = similar::capture_diff_slices(Algorithm::Myers, old, new);
        let edits = diff.iter().filter(|edit| edit.tag() != DiffTag::Equal);
        Self(edits.map(|edit| (numbered(edit.old_range()), numbered(edit.new_range()))).collect())
    }

    /// For each hunk, the positions of the lines that it removes and of those that it adds, from 0.
    pub fn hunks(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let positions = |lines: &Range<u32>| lines.start as usize - 1..lines.end as usize - 1;
        self.0.iter().map(move |(old, new)| (positions(old), positions(new)))
    }

    pub fn follow(&self, (first, last): (u32, u32)) -> CurrentLines {
        let (start, end) = (self.place_of(first).0, self.place_of(last).1);
        let is_edited = self.0.iter().any(|(old, _)| old.start <= last && old.end > first);
        CurrentLines { lines: (start, end.max(start)), is_edited }
    }

    /// The first and the last of the new lines that stand where this old line stood.
    fn place_of(&self, line: u32) -> (u32, u32) {
        let mut moved = i64::from(line);
        for (old, new) in self.0.iter().take_while(|(old, _)| old.start <= line) {
            if old.contains(&line) {
                let start = (moved - i64::from(line - old.start)) as u32;
                return (start, start + (new.len() as u32).saturating_sub(1));
            }
            moved += new.len() as i64 - old.len() as i64;
        }
        let moved = u32::try_from(moved).unwrap_or(u32::MAX);
        (moved, moved)
    }
}

impl CurrentLines {
    /// Where a finding with these lines is in a file that has changed. `map` is `None` if the two
    /// versions could not be compared, and the lines then count as edited.
    pub fn of(lines: Option<(u32, u32)>, map: Option<&LineMap>) -> Self {
        match (lines, map) {
            (Some(lines), Some(map)) => map.follow(lines),
            (None, Some(map)) => Self { lines: (1, 1), is_edited: !map.0.is_empty() },
            (lines, None) => Self { lines: lines.unwrap_or((1, 1)), is_edited: true },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn odd_fields_give_no_lines_or_no_path() {
        let place = |path: &str, start_line, end_line| NamedPlace {
            path: path.into(),
            start_line,
            end_line,
        };
        for (start, end, lines) in [
            (0, 9, None),
            (-1, 2, None),
            (1 << 40, 0, None),
            (5, 0, Some((5, 5))),
            (5, 7, Some((5, 7))),
        ] {
            assert_eq!(place("a", start, end).lines(), lines);
        }
        assert_eq!(place("./src/a b.py", 1, 1).path(), Some("src/a b.py".into()));
        for outside in ["", "../a", "/etc/passwd", "a\0b", &"a".repeat(200_000)] {
            assert_eq!(place(outside, 1, 1).path(), None);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_place_comes_back_from_its_label(path in "[a1: é-]{1,6}", start_line in 1..99_i64, more in 0..3_i64) {
            let place = NamedPlace { path, start_line, end_line: start_line + more };
            prop_assert_eq!(NamedPlace::from_label(&place.label()), place);
        }
    }

    #[test]
    fn lines_move_with_the_edits_above_them() {
        let map = LineMap::between(
            b"a\nb\nc\nd\ne\nf\n",
            b"new\r\na\r\nB1\r\nB2\r\nc\r\nnew\r\nd\r\nf\r\n",
        );
        let follow = |lines| (map.follow(lines).lines, map.follow(lines).is_edited);
        assert_eq!(follow((1, 1)), ((2, 2), false));
        assert_eq!(follow((2, 2)), ((3, 4), true));
        assert_eq!(follow((4, 4)), ((7, 7), false));
        assert_eq!(follow((3, 4)), ((5, 7), true));
        assert_eq!(follow((5, 5)), ((8, 8), true));
        assert_eq!(follow((u32::MAX, u32::MAX)), ((u32::MAX, u32::MAX), false));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_line_that_is_not_edited_is_found_where_it_has_moved(
            old in "([abc]\n){0,9}",
            new in "([abc]\n){0,9}",
        ) {
            let map = LineMap::between(old.as_bytes(), new.as_bytes());
            for (line, number) in old.lines().zip(1..) {
                let CurrentLines { lines: (first, last), is_edited } = map.follow((number, number));
                prop_assert!(1 <= first && first <= last);
                prop_assert!(is_edited || new.lines().nth(first as usize - 1) == Some(line));
            }
        }
    }
}
