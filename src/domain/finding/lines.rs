//! A file as the lines that it has, each known by a number.
//!
//! A finding has to recognise its lines long after git has pruned the staged blob in which they were
//! seen, so the ledger stores these numbers. They are a stored format: the same line must give the same
//! number in every release.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::domain::change::Version;
use crate::domain::path::RepoPath;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A blob's id counts as a line of this length.
const ID_LENGTH: usize = 40;

/// A hash of a line without its spaces, so that a formatter or a new indentation does not disguise it.
/// The lowest byte is its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Line(u64);

/// FNV-1a.
fn hash<'a>(bytes: impl Iterator<Item = &'a u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

impl Line {
    fn new(hash: u64, length: usize) -> Self {
        // SQLite has no room for the highest bit.
        Self((hash >> 9) << 8 | length.clamp(1, 255) as u64)
    }

    /// Stands for something that is no line of text, such as a mode or the name of a branch.
    pub fn named(words: &[&str]) -> Self {
        Self::new(hash(words.join("\0").as_bytes().iter()), 1)
    }

    /// How many bytes it has, spaces not counted.
    pub fn length(self) -> usize {
        (self.0 & 255) as usize
    }
}

/// One line at its place in a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileLine {
    pub line: Line,
    /// A hash of the line with its spaces.
    exact: u32,
    /// False for a blank line, or one such as `});`.
    pub has_word: bool,
}

/// The lines of one blob.
#[derive(Default)]
pub struct BlobLines {
    in_order: Vec<FileLine>,
    /// Its lines and its joints, for counting.
    sorted: OnceLock<Vec<Line>>,
}

impl BlobLines {
    pub fn new(text: &[u8]) -> Self {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let lines = text.split_inclusive(|byte| *byte == b'\n').map(|line| {
            let visible = || line.iter().filter(|byte| !byte.is_ascii_whitespace());
            FileLine {
                line: Line::new(hash(visible()), visible().count()),
                exact: hash(line.iter().filter(|byte| !matches!(byte, b'\r' | b'\n'))) as u32,
                has_word: line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()),
            }
        });
        Self { in_order: lines.collect(), sorted: OnceLock::new() }
    }

    pub fn in_order(&self) -> &[FileLine] {
        &self.in_order
    }
}

/// One version of a file, or its absence.
#[derive(Clone, Copy)]
pub struct FileText<'a> {
    pub path: &'a RepoPath,
    pub version: Option<&'a Version>,
    /// `None` for a binary, a submodule, a huge file, and a blob that git has pruned.
    pub blob: Option<&'a BlobLines>,
}

impl<'a> FileText<'a> {
    pub fn lines(self) -> &'a [FileLine] {
        self.blob.map_or(&[], |blob| &blob.in_order)
    }

    /// Whether the file exists and has no lines to compare.
    pub fn is_opaque(self) -> bool {
        self.version.is_some() && self.blob.is_none()
    }

    /// The line at `position` with its indentation, as it follows the line before it. That tells the
    /// `return None` of one function from that of another, and changes when the line moves. The position
    /// after the last line has a joint too.
    pub fn joint(self, position: usize) -> Line {
        let lines = self.lines();
        let before = position.checked_sub(1).map_or(0, |before| lines[before].line.0);
        let own = lines.get(position).map_or(0, |own| own.exact);
        Line::new(hash(before.to_le_bytes().iter().chain(&own.to_le_bytes())), 1)
    }

    /// The file's name, its mode and its blob count as lines too. So a rename, a new mode and a new
    /// binary are edits like any other.
    pub fn name(self) -> Option<Line> {
        self.version.map(|_| Line::named(&["name", self.path.as_str()]))
    }

    pub fn mode(self) -> Option<Line> {
        self.version.map(|version| Line::named(&["mode", &version.mode]))
    }

    pub fn id(self) -> Option<Line> {
        self.version
            .map(|version| Line::new(hash(version.id.as_str().as_bytes().iter()), ID_LENGTH))
    }

    fn beside_text(self) -> impl Iterator<Item = Line> {
        [self.name(), self.mode(), self.id()].into_iter().flatten()
    }

    fn sorted(self) -> &'a [Line] {
        let Some(blob) = self.blob else { return &[] };
        blob.sorted.get_or_init(|| {
            let joints = (0..=blob.in_order.len()).map(|position| self.joint(position));
            let mut all = Vec::from_iter(blob.in_order.iter().map(|own| own.line).chain(joints));
            all.sort_unstable();
            all
        })
    }

    /// How often the file has the line or the joint.
    pub fn count(self, line: Line) -> usize {
        let sorted = self.sorted();
        let start = sorted.partition_point(|own| *own < line);
        match sorted[start..].partition_point(|own| *own == line) {
            0 if [1, ID_LENGTH].contains(&line.length()) => {
                self.beside_text().filter(|own| *own == line).count()
            }
            count => count,
        }
    }

    pub fn has(self, line: Line) -> bool {
        self.count(line) > 0
    }

    /// The lines and the joints that it has more often than `other`.
    pub fn surplus_over(self, other: Self) -> impl Iterator<Item = Line> {
        let in_text = self.sorted().chunk_by(Line::eq).map(|same| (same[0], same.len()));
        let all = in_text.chain(self.beside_text().map(|line| (line, 1)));
        all.filter(move |(line, count)| *count > other.count(*line)).map(|(line, _)| line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_keeps_the_number_that_ledgers_hold_however_its_file_is_saved() {
        for text in ["tls = 0", "tls = 0\r\n", "\u{feff}tls = 0\n", "\ttls=0 \n"] {
            let lines = BlobLines::new(text.as_bytes()).in_order;
            assert_eq!(
                Vec::from_iter(lines.iter().map(|own| own.line)),
                [Line(1_359_360_082_277_306_373)],
                "{text:?}"
            );
        }
    }
}
