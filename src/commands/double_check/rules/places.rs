//! Where an item is: for its link, and for a comment on its lines.

use percent_encoding::percent_encode;
use serde::{Deserialize, Serialize};

use crate::base::path::{IN_URL, RepoPath};
use crate::change::Oid;
use crate::change::shown::ShownFile;
use crate::github::types::{DiffLines, DiffSide};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemPlace {
    pub path: RepoPath,
    /// The first and the last.
    pub lines: Option<(u32, u32)>,
    pub url: String,
    /// Those of its lines on which GitHub takes a comment.
    pub in_diff: Option<DiffLines>,
}

impl ItemPlace {
    /// For a file that is in the head, or among the `changed` ones. A deleted file is linked in the
    /// merge base, and its comment goes on the left side of the diff.
    pub fn new(
        path: RepoPath,
        lines: Option<(u32, u32)>,
        changed: &[ShownFile],
        pull_url: &str,
        [merge_base, head]: [&Oid; 2],
    ) -> Self {
        let file = changed.iter().find(|file| *file.path() == path);
        let is_deleted = file.is_some_and(|file| file.change.new.is_none());
        let (side, commit) =
            if is_deleted { (DiffSide::Left, merge_base) } else { (DiffSide::Right, head) };
        let repository = pull_url.rsplit_once("/pull/").map_or("", |(repository, _)| repository);
        // `plain` shows the lines of a file that GitHub would otherwise render.
        let anchor = match lines {
            Some((first, last)) if first < last => format!("?plain=1#L{first}-L{last}"),
            Some((line, _)) => format!("?plain=1#L{line}"),
            None => String::new(),
        };
        let url =
            format!("{repository}/blob/{commit}/{}{anchor}", percent_encode(&path.bytes(), IN_URL));
        let in_diff = file.zip(lines).and_then(|(file, lines)| in_first_hunk(file, side, lines));
        Self { path, lines, url, in_diff }
    }
}

/// The part of the lines that lies in the first hunk which they touch. One place outside the diff, or
/// across two hunks, makes GitHub refuse a whole review.
fn in_first_hunk(file: &ShownFile, side: DiffSide, (first, last): (u32, u32)) -> Option<DiffLines> {
    // A quoted path is not the name that GitHub knows.
    if *file.path().bytes() != *file.path().as_str().as_bytes() {
        return None;
    }
    let mut overlaps = file.hunks.iter().map(|&(start, end)| (first.max(start), last.min(end)));
    let (first, line) = overlaps.find(|(first, last)| first <= last)?;
    let start_line = (first < line).then_some(first);
    Some(DiffLines { line, side, start_line, start_side: start_line.and(Some(side)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_cut_to_the_first_hunk_that_it_touches() {
        let mut files = [ShownFile::sample("a b.py", "+x"), ShownFile::sample("gone.py", "-x")];
        files[0].hunks = vec![(1, 9), (20, 26)];
        (files[1].hunks, files[1].change.new) = (vec![(1, 2)], None);
        let [merge_base, head] = ["b", "c"].map(|digit| Oid::parse(&digit.repeat(40)).unwrap());
        let place = |path: &str, lines| {
            let pull_url = "https://github.com/acme/pull/pull/7";
            ItemPlace::new(path.into(), lines, &files, pull_url, [&merge_base, &head])
        };
        for (path, lines, in_diff) in [
            ("a b.py", Some((9, 9)), Some((None, 9, DiffSide::Right))),
            ("a b.py", Some((7, 22)), Some((Some(7), 9, DiffSide::Right))),
            ("a b.py", Some((12, 40)), Some((Some(20), 26, DiffSide::Right))),
            ("gone.py", Some((2, 2)), Some((None, 2, DiffSide::Left))),
            ("a b.py", Some((10, 19)), None),
            ("a b.py", None, None),
            ("other.py", Some((1, 1)), None),
        ] {
            let found = place(path, lines).in_diff.map(|at| (at.start_line, at.line, at.side));
            assert_eq!(found, in_diff, "{path} {lines:?}");
        }
        let blobs = "https://github.com/acme/pull/blob";
        assert_eq!(
            place("a b.py", Some((7, 22))).url,
            format!("{blobs}/{head}/a%20b.py?plain=1#L7-L22")
        );
        assert_eq!(place("gone.py", None).url, format!("{blobs}/{merge_base}/gone.py"));
    }
}
