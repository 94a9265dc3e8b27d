//! Where an item is: for its link, and for a comment on its lines.

use percent_encoding::percent_encode;
use serde::{Deserialize, Serialize};

use crate::domain::change::{FileDiff, Oid};
use crate::domain::finding::spot::Hunk;
use crate::domain::path::{IN_URL, RepoPath};
use crate::domain::place::{KnownFiles, Place};
use crate::github::{DiffLines, DiffSide};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemPlace {
    pub path: RepoPath,
    /// The first and the last.
    pub lines: Option<(u32, u32)>,
    pub url: String,
    /// Those of its lines on which GitHub takes a comment.
    pub in_diff: Option<DiffLines>,
}

/// The reviewed change, in which places are looked up.
pub struct Atlas<'a> {
    pub pull_url: &'a str,
    pub merge_base: &'a Oid,
    pub head: &'a Oid,
    /// With three lines of context, as GitHub shows them.
    pub files: &'a [FileDiff],
    pub known: &'a KnownFiles,
}

impl Atlas<'_> {
    /// `None` unless `written` names a file that exists.
    pub fn place(&self, written: &str) -> Option<ItemPlace> {
        let Place { path, lines } = Place::parse(written, self.known);
        let path = path?;
        let file = self.files.iter().find(|file| *file.path() == path);
        if file.is_none() && !self.known.unchanged.contains(&path) {
            return None;
        }
        let is_deleted = file.is_some_and(|file| file.change.new.is_none());
        let (side, commit) = if is_deleted {
            (DiffSide::Left, self.merge_base)
        } else {
            (DiffSide::Right, self.head)
        };
        let (repository, _) = self.pull_url.rsplit_once("/pull/")?;
        // `plain` shows the lines of a file that GitHub would otherwise render.
        let anchor = match lines {
            Some((first, last)) if first < last => format!("?plain=1#L{first}-L{last}"),
            Some((line, _)) => format!("?plain=1#L{line}"),
            None => String::new(),
        };
        let url =
            format!("{repository}/blob/{commit}/{}{anchor}", percent_encode(&path.bytes(), IN_URL));
        let in_diff = file.zip(lines).and_then(|(file, lines)| in_first_hunk(file, side, lines));
        Some(ItemPlace { path, lines, url, in_diff })
    }
}

/// The part of the lines that lies in the first hunk which they touch. One place outside the diff, or
/// across two hunks, makes GitHub refuse a whole review.
fn in_first_hunk(file: &FileDiff, side: DiffSide, (first, last): (u32, u32)) -> Option<DiffLines> {
    // A quoted path is not the name that GitHub knows.
    if *file.path().bytes() != *file.path().as_str().as_bytes() {
        return None;
    }
    let hunks = file.hunk_lines().filter_map(|line| Hunk::parse(&String::from_utf8_lossy(line)));
    let shown = hunks.map(|hunk| if side == DiffSide::Left { hunk.old } else { hunk.new });
    let (first, line) = shown
        .map(|(start, count)| (first.max(start), last.min((start + count).saturating_sub(1))))
        .find(|(first, last)| first <= last)?;
    let start_line = (first < line).then_some(first);
    Some(DiffLines { line, side, start_line, start_side: start_line.and(Some(side)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_cut_to_the_first_hunk_that_it_touches() {
        let edited = FileDiff::sample("a b.py", " x\n@@ -20,6 +20,7 @@ def f():\n+@@ -1 +15 @@");
        let mut deleted = FileDiff::sample("gone.py", "-x");
        deleted.change.new = None;
        let [merge_base, head] = ["b", "c"].map(|digit| Oid::parse(&digit.repeat(40)).unwrap());
        let atlas = Atlas {
            pull_url: "https://github.com/acme/pull/pull/7",
            merge_base: &merge_base,
            head: &head,
            known: &KnownFiles {
                changed: vec!["a b.py".into(), "gone.py".into()],
                unchanged: vec!["other.py".into()],
            },
            files: &[edited, deleted],
        };
        let in_diff = |written: &str| {
            let lines = atlas.place(written).unwrap().in_diff;
            lines.map(|lines| (lines.start_line, lines.line, lines.side))
        };
        assert_eq!(in_diff("a b.py:9"), Some((None, 9, DiffSide::Right)));
        assert_eq!(in_diff("a b.py:7-22"), Some((Some(7), 9, DiffSide::Right)));
        assert_eq!(in_diff("a b.py:12-40"), Some((Some(20), 26, DiffSide::Right)));
        assert_eq!(in_diff("gone.py:2"), Some((None, 2, DiffSide::Left)));
        for outside in ["a b.py:15", "a b.py:27", "a b.py", "other.py:1"] {
            assert_eq!(in_diff(outside), None, "{outside}");
        }
        assert_eq!(atlas.place("absent.py:1"), None);
        let url = |written: &str| atlas.place(written).unwrap().url;
        let blobs = "https://github.com/acme/pull/blob";
        assert_eq!(url("a b.py:7-22"), format!("{blobs}/{head}/a%20b.py?plain=1#L7-L22"));
        assert_eq!(url("gone.py"), format!("{blobs}/{merge_base}/gone.py"));
    }
}
