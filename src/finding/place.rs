//! A finding's place: the fields with which a reviewer names it, and what the content has there.

use serde::{Deserialize, Serialize};

use crate::base::path::RepoPath;

/// A longer path could not be passed to git.
const LONGEST_PATH: usize = 4096;

/// A place as the reviewer gave it. Nothing is guessed: a path that is not exactly a file's path
/// from the root is "not found", and its finding counts all the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedPlace {
    /// Empty if the finding is about no one file.
    pub path: String,
    /// 0 if it is about the whole file.
    pub start_line: i64,
    pub end_line: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grounding {
    InDiff,
    InTree,
    NotFound,
}

/// A place, checked against the content.
pub struct Location {
    pub path: Option<RepoPath>,
    /// The first and the last.
    pub lines: Option<(u32, u32)>,
    pub grounding: Grounding,
}

impl Grounding {
    /// `hunks` are those of the place's file, if it has changed. `line_count` is its length in the reviewed
    /// tree, if it is there.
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

/// Whether two ranges of lines, each its first and its last, have one in common.
pub fn overlap(one: (u32, u32), other: (u32, u32)) -> bool {
    one.0 <= other.1 && other.0 <= one.1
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

    /// `None` if the path is empty, leads out of the repository, or could be no file's.
    pub fn path(&self) -> Option<RepoPath> {
        RepoPath::inside(&RepoPath::from_written(&self.path).to_path_buf())
            .filter(|path| path.bytes().len() <= LONGEST_PATH && !path.bytes().contains(&0))
    }

    /// The first and the last line. An end before the start counts as the start.
    pub fn lines(&self) -> Option<(u32, u32)> {
        let first = u32::try_from(self.start_line).ok().filter(|line| *line > 0)?;
        Some((first, u32::try_from(self.end_line).unwrap_or(first).max(first)))
    }

    /// The place in one piece, as the key `where` has it.
    pub fn label(&self) -> String {
        match self.lines().filter(|_| !self.path.is_empty()) {
            Some((first, last)) if first < last => format!("{}:{first}-{last}", self.path),
            Some((line, _)) => format!("{}:{line}", self.path),
            None => self.path.clone(),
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
}
