//! Represents a file as the hashes of its lines, and counts where a line occurs in it.
//!
//! A finding has to recognise its lines long after git has pruned the staged blob in which they
//! were seen, so the ledger stores these hashes. They are a stored format: the same line must give
//! the same number in every release.

use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::base::path::RepoPath;
use crate::change::Version;

const EMPTY_HASH: u64 = 0xcbf2_9ce4_8422_2325;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A blob's id counts as a line of this length, which is enough to make it distinctive.
const ID_LENGTH: usize = 40;

/// The bit of a `Line` that is set if the line has a letter, a digit or a non-ASCII character.
const HAS_WORD: u64 = 1 << 8;

/// A hash of a line. Its lowest byte is the line's length, and the bit above is `HAS_WORD`. The
/// ledger's index keys have this type too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Line(u64);

/// The 64-bit FNV-1a hash.
fn hash<'a>(bytes: impl Iterator<Item = &'a u8>) -> u64 {
    bytes.fold(EMPTY_HASH, hash_byte)
}

fn hash_byte(hash: u64, byte: &u8) -> u64 {
    (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
}

impl Line {
    fn new(hash: u64, length: usize) -> Self {
        // The highest bit stays clear, since SQLite's integers are signed.
        Self((hash >> 10) << 9 | length.clamp(1, 255) as u64)
    }

    /// A value for something that is not a line of text, such as a mode or the name of a branch.
    pub fn named(words: &[&str]) -> Self {
        Self::new(hash(words.join("\0").as_bytes().iter()), 1)
    }

    /// The line's length in bytes without whitespace, clamped to between 1 and 255.
    pub fn length(self) -> usize {
        (self.0 & 255) as usize
    }

    /// False for a blank line, or one such as `});`.
    pub fn has_word(self) -> bool {
        self.0 & HAS_WORD != 0
    }
}

/// One line of a file, hashed in two forms.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileLine {
    /// The hash without whitespace, so that a formatter or a new indentation does not disguise it.
    pub line: Line,
    /// The hash with whitespace, for an edit that changes nothing else.
    pub exact: Line,
}

impl FileLine {
    pub fn new(bytes: &[u8]) -> Self {
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let (mut visible, mut whole, mut length) = (EMPTY_HASH, EMPTY_HASH, 0);
        for byte in bytes {
            whole = hash_byte(whole, byte);
            if !byte.is_ascii_whitespace() {
                (visible, length) = (hash_byte(visible, byte), length + 1);
            }
        }
        let has_word = bytes.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
        let flag = if has_word { HAS_WORD } else { 0 };
        // The exact form also hashes a line end, so that the two forms differ even for a line that
        // has no whitespace.
        let [line, exact] =
            [visible, hash_byte(whole, &b'\n')].map(|hash| Line(Line::new(hash, length).0 | flag));
        Self { line, exact }
    }
}

/// The lines of one blob.
#[derive(Default)]
pub struct BlobLines {
    in_order: Vec<FileLine>,
    /// Both forms of each line with its position, sorted for a binary search on first use.
    sorted: OnceLock<Vec<(Line, usize)>>,
}

impl BlobLines {
    pub fn new(text: &[u8]) -> Self {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let lines = text.split_inclusive(|byte| *byte == b'\n').map(FileLine::new);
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

    /// Whether the file exists but has no lines to compare, as with a binary file.
    pub fn is_opaque(self) -> bool {
        self.version.is_some() && self.blob.is_none()
    }

    /// The metadata line which says that the file exists; see `metadata_lines`.
    pub fn existence(self) -> Option<Line> {
        self.version.map(|_| Line::named(&["exists"]))
    }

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

    /// Made-up lines for the file's existence, name, mode and blob id. With these, a deletion, a
    /// rename, a new mode and a new binary file are edits like any other.
    pub fn metadata_lines(self) -> impl Iterator<Item = Line> {
        [self.existence(), self.name(), self.mode(), self.id()].into_iter().flatten()
    }

    /// The entries of `BlobLines::sorted` for this line, in the order of their positions.
    fn positions_of(self, line: Line) -> &'a [(Line, usize)] {
        let Some(blob) = self.blob else { return &[] };
        let sorted = blob.sorted.get_or_init(|| {
            let numbered = blob.in_order.iter().zip(0..);
            let mut all =
                Vec::from_iter(numbered.flat_map(|(own, at)| [(own.line, at), (own.exact, at)]));
            all.sort_unstable();
            all
        });
        let rest = &sorted[sorted.partition_point(|(own, _)| *own < line)..];
        &rest[..rest.partition_point(|(own, _)| *own == line)]
    }

    /// The line's position, if the file has it just once.
    pub fn only_position_of(self, line: Line) -> Option<usize> {
        match self.positions_of(line) {
            [(_, position)] => Some(*position),
            _ => None,
        }
    }

    /// How often the file has the line at these positions. A metadata line counts in any range.
    pub fn count_in(self, line: Line, positions: &Range<usize>) -> usize {
        let places = self.positions_of(line);
        if places.is_empty() && !line.has_word() {
            return self.metadata_lines().filter(|own| *own == line).count();
        }
        let [start, end] = [positions.start, positions.end]
            .map(|bound| places.partition_point(|(_, at)| *at < bound));
        end.saturating_sub(start)
    }

    pub fn count(self, line: Line) -> usize {
        self.count_in(line, &(0..usize::MAX))
    }

    pub fn has(self, line: Line) -> bool {
        self.count(line) > 0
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
                [Line(1_359_360_082_277_306_629)],
                "{text:?}"
            );
        }
    }
}
