//! Parses one file's patch, and writes it as text for a prompt.
//!
//! In a prompt each line has its number in the new file, so that a reviewer can cite a line without
//! counting:
//!
//! ```text
//!  9  total = 0
//!    -return total
//! 10 +return total / count
//! ```

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::base::text::{self, escaped};
use crate::change::{FileChange, FileDiff};

/// The lines of context in a plain `git diff`. They decide whether a finding is inside the diff.
const PLAIN_CONTEXT: u32 = 3;
/// The lines of context in a patch that we compute ourselves.
pub const CONTEXT_LINES: usize = 10;
/// The time limit for computing such a patch. After it, the result is still correct but may not be
/// the shortest.
pub const DIFF_DEADLINE: Duration = Duration::from_secs(5);
/// Our own variant of a hunk's `@@`. It sets the numbers of the next line, but is left out of the
/// prompt. Notebooks need it, since the lines of their cells are not consecutive in the file.
pub const RENUMBERING: &str = "@=";
const UTF8_BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const MODE_LINES: [&str; 4] = ["old mode ", "new mode ", "new file mode ", "deleted file mode "];

/// A line of a patch.
pub enum PatchLine<'a> {
    /// A line before the first hunk. A change of type, as from a file to a symlink, has a second
    /// header.
    Header(&'a [u8]),
    /// The `@@` line of a hunk.
    Hunk(&'a [u8]),
    /// An added, removed or unchanged line, with its numbers in the old and the new file. For the
    /// file that lacks the line, it is the number of the next line there.
    Content { marker: u8, content: &'a [u8], old: u32, new: u32 },
    /// Git's `\ No newline at end of file`, which is about the line before.
    Unterminated(&'a [u8]),
}

/// Parses a patch into its lines.
pub fn lines(patch: &[u8]) -> impl Iterator<Item = PatchLine<'_>> {
    // The old and the new number of the next line, while we are inside a hunk.
    let mut next: Option<(u32, u32)> = None;
    let whole_lines = patch.split_inclusive(|byte| *byte == b'\n');
    whole_lines.map(move |line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        match (line.split_first(), next) {
            (Some((b'@', _)), _) => {
                next = Some((start_line_of_hunk(line, 1), start_line_of_hunk(line, 2)));
                PatchLine::Hunk(line)
            }
            (Some((&marker @ (b'+' | b'-' | b' '), content)), Some((old, new))) => {
                next = Some((old + u32::from(marker != b'+'), new + u32::from(marker != b'-')));
                PatchLine::Content { marker, content, old, new }
            }
            (Some((b'\\', _)), Some(_)) => PatchLine::Unterminated(line),
            _ => {
                next = None;
                PatchLine::Header(line)
            }
        }
    })
}

/// The lines of the file's patch up to its first hunk.
pub fn header(file: &FileDiff) -> Vec<u8> {
    let lines = file.lines().take_while(|line| !line.starts_with(b"@@"));
    lines.flat_map(|line| [line, b"\n"].concat()).collect()
}

/// The line at which a hunk such as `@@ -1,2 +3,4 @@` starts. `word` is 1 for the old file, and 2
/// for the new one.
fn start_line_of_hunk(hunk: &[u8], word: usize) -> u32 {
    let range = hunk.split(|byte| *byte == b' ').nth(word).unwrap_or_default();
    let range = String::from_utf8_lossy(range.get(1..).unwrap_or_default());
    range.split(',').next().and_then(|start| start.parse().ok()).unwrap_or(0)
}

/// Writes the patch for a prompt, with the `remarks` before its first hunk.
///
/// Control characters and bytes that are not UTF-8 are escaped. A UTF-8 byte order mark and CRLF
/// line ends become remarks instead. If only some lines end in CRLF, each CR is escaped, so that a
/// change of line ends stays visible.
///
/// Each line starts with its number in the new file. A removed line has no number, unless the whole
/// file was deleted.
pub fn as_text(file: &FileDiff, mut remarks: Vec<String>) -> String {
    let is_crlf = is_all_crlf(&file.patch);
    remarks.extend(byte_order_mark_remark(&file.patch).map(str::to_owned));
    if is_crlf {
        remarks.push("its lines end in CRLF".to_owned());
    }
    let mut remarks: String = remarks.iter().map(|remark| format!("({remark})\n")).collect();
    let width = last_line_number(&file.patch).to_string().len();
    let mut text = String::with_capacity(file.patch.len());
    for line in lines(&file.patch) {
        match line {
            PatchLine::Header(line) => text.extend(header_line(&file.change, line)),
            PatchLine::Hunk(line) if line.starts_with(RENUMBERING.as_bytes()) => {}
            PatchLine::Hunk(line) | PatchLine::Unterminated(line) => {
                text += &std::mem::take(&mut remarks);
                let _ = writeln!(text, "{}", escaped(line.trim_ascii_end()));
            }
            PatchLine::Content { marker, mut content, old, new } => {
                if is_first_line(marker, old, new) {
                    content = content.strip_prefix(UTF8_BYTE_ORDER_MARK).unwrap_or(content);
                }
                if is_crlf {
                    content = content.strip_suffix(b"\r").unwrap_or(content);
                }
                let _ = match marker {
                    b'-' if file.change.new.is_none() => write!(text, "{old:width$}"),
                    b'-' => write!(text, "{:width$}", ""),
                    _ => write!(text, "{new:width$}"),
                };
                let _ = writeln!(text, " {}{}", char::from(marker), escaped(content));
            }
        }
    }
    text + &remarks
}

fn last_line_number(patch: &[u8]) -> u32 {
    let numbers = lines(patch).filter_map(|line| match line {
        PatchLine::Content { marker: b'-', old, .. } => Some(old),
        PatchLine::Content { new, .. } => Some(new),
        _ => None,
    });
    numbers.max().unwrap_or_default()
}

/// The number and the marker with which a line of `as_text` starts, such as `12 +`.
pub fn number_and_marker(line: &str) -> &str {
    let unpadded = line.trim_start_matches(' ');
    let digits = unpadded.bytes().take_while(u8::is_ascii_digit).count();
    let length = if digits == 0 { "-".len() } else { digits + " +".len() };
    text::first_bytes(line, line.len() - unpadded.len() + length)
}

/// The number of lines that the patch adds or removes.
pub fn changed_lines(patch: &[u8]) -> usize {
    lines(patch)
        .filter(|line| matches!(line, PatchLine::Content { marker: b'+' | b'-', .. }))
        .count()
}

/// Rewrites a line of the patch's header with the paths of `change`. `None` for a line that tells a
/// reviewer nothing, such as `index …`.
fn header_line(change: &FileChange, line: &[u8]) -> Option<String> {
    let line = escaped(line);
    let line = if line.starts_with("diff --git ") {
        change.header(false)
    } else if line.starts_with("rename from ") {
        format!("rename from {}\nrename to {}", change.old_path(), change.path)
    } else if ["--- /dev/null", "+++ /dev/null"].contains(&&*line)
        || MODE_LINES.iter().any(|start| line.starts_with(start))
    {
        line.into_owned()
    } else if line.starts_with("--- ") {
        format!("--- {}", change.old_path().in_diff_header("a/", false))
    } else if line.starts_with("+++ ") {
        format!("+++ {}", change.path.in_diff_header("b/", false))
    } else {
        return None;
    };
    Some(text::printable(&line) + "\n")
}

/// Whether this is line 1 of each version that has it.
fn is_first_line(marker: u8, old: u32, new: u32) -> bool {
    (marker == b'+' || old == 1) && (marker == b'-' || new == 1)
}

/// Says which versions start with a UTF-8 byte order mark, as far as the patch shows.
fn byte_order_mark_remark(patch: &[u8]) -> Option<&'static str> {
    memchr::memmem::find(patch, UTF8_BYTE_ORDER_MARK)?;
    let (mut in_old, mut in_new) = (false, false);
    for line in lines(patch) {
        if let PatchLine::Content { marker, content, old, new } = line
            && is_first_line(marker, old, new)
            && content.starts_with(UTF8_BYTE_ORDER_MARK)
        {
            in_old |= marker != b'+';
            in_new |= marker != b'-';
        }
    }
    match (in_old, in_new) {
        (true, true) => Some("it starts with a UTF-8 byte order mark"),
        (true, false) => Some("only the old file starts with a UTF-8 byte order mark"),
        (false, true) => Some("only the new file starts with a UTF-8 byte order mark"),
        (false, false) => None,
    }
}

/// Whether the patch has line ends, and all of them are CRLF.
fn is_all_crlf(patch: &[u8]) -> bool {
    let mut has_crlf = false;
    let mut lines = lines(patch).peekable();
    while let Some(line) = lines.next() {
        let PatchLine::Content { content, .. } = line else { continue };
        let has_end = !matches!(lines.peek(), Some(PatchLine::Unterminated(_)));
        if has_end != content.ends_with(b"\r") {
            return false;
        }
        has_crlf |= has_end;
    }
    has_crlf
}

/// The first and last line of each hunk that a plain `git diff` would print, even if this patch has
/// more context. The numbers are those of the new file, or of the old one if it was deleted.
pub fn plain_hunks(file: &FileDiff) -> Vec<(u32, u32)> {
    let is_deleted = file.change.new.is_none();
    let mut hunks: Vec<(u32, u32)> = Vec::new();
    let mut last_line = 0;
    for line in lines(&file.patch) {
        let PatchLine::Content { marker, old, new, .. } = line else { continue };
        let number = if is_deleted { old } else { new };
        let is_present = is_deleted || marker != b'-';
        if is_present {
            last_line = number;
        }
        if marker == b' ' {
            continue;
        }
        let first = number.saturating_sub(PLAIN_CONTEXT).max(1);
        let last = number + PLAIN_CONTEXT - u32::from(!is_present);
        match hunks.last_mut() {
            Some(hunk) if first <= hunk.1 + 1 => hunk.1 = hunk.1.max(last),
            _ => hunks.push((first, last)),
        }
    }
    if let Some(hunk) = hunks.last_mut() {
        hunk.1 = hunk.1.min(last_line);
    }
    hunks
}

/// A lower bound for the size of any diff between the two contents, computed in little memory. It
/// lets us reject a huge diff without asking git, which needs some hundred bytes for each line.
pub fn least_diff_bytes(old: &[u8], new: &[u8]) -> usize {
    if old.is_empty() || new.is_empty() {
        return old.len() + new.len();
    }
    // Each line is hashed together with the line before it. The old file adds the line's length to
    // its bucket, and the new file subtracts it, so a pair that both files have cancels out. Any
    // other line is in the diff, either changed or as context. A line of context may be counted for
    // both files, so the sum is halved.
    let mut buckets = vec![0_isize; (old.len() / 16).next_power_of_two().min(1 << 20)];
    for (content, sign) in [(old, 1), (new, -1)] {
        let mut before: &[u8] = b"";
        for line in content.split_inclusive(|byte| *byte == b'\n') {
            let mut hasher = DefaultHasher::new();
            (std::mem::replace(&mut before, line), line).hash(&mut hasher);
            let bucket = hasher.finish() as usize % buckets.len();
            buckets[bucket] += sign * line.len().cast_signed();
        }
    }
    buckets.iter().map(|surplus| surplus.unsigned_abs()).sum::<usize>() / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(hunk: &str) -> String {
        let text = as_text(&FileDiff::sample("a", hunk), Vec::new());
        text.replace("diff --git a/a b/a\n", "").replace("@@ -1,9 +1,9 @@\n", "")
    }

    #[test]
    fn line_ends_and_marks_are_said_and_never_hide_a_change() {
        let unterminated = "+b\n\\ No newline at end of file";
        assert_eq!(
            shown(&format!(" a\r\n{unterminated}")),
            format!("(its lines end in CRLF)\n1  a\n2 {unterminated}\n")
        );
        assert_eq!(shown("-a\n+a\r"), "  -a\n1 +a\\x0d\n");
        assert_eq!(
            shown("-a\n+\u{feff}a\n+\u{feff}b"),
            "(only the new file starts with a UTF-8 byte order mark)\n  -a\n1 +a\n2 +\u{feff}b\n"
        );
    }

    #[test]
    fn content_that_looks_like_a_header_is_content() {
        assert_eq!(shown("--- a/x\n+++ b/x\n+index 1"), "  --- a/x\n1 +++ b/x\n2 +index 1\n");
    }

    #[test]
    fn a_line_has_its_number_in_the_new_file_or_in_a_deleted_one() {
        let text = shown(&format!("{}-a\n+b", " x\n".repeat(9)));
        assert!(text.ends_with("\n 9  x\n   -a\n10 +b\n"), "{text}");
        let starts = Vec::from_iter(text.lines().skip(8).map(number_and_marker));
        assert_eq!(starts, [" 9  ", "   -", "10 +"]);

        let mut deleted = FileDiff::sample("a", "-a\n-b");
        deleted.change.new = None;
        assert!(as_text(&deleted, Vec::new()).ends_with("\n1 -a\n2 -b\n"));
    }

    #[test]
    fn wide_context_does_not_widen_a_hunk() {
        let context = " x\n".repeat(10);
        let file = FileDiff::sample("a", &format!("{context}-a\n{context}+b\n x"));
        assert_eq!(plain_hunks(&file), [(8, 13), (18, 22)]);
    }

    #[test]
    fn the_least_size_of_a_diff_counts_only_lines_that_differ() {
        let old: String = (0..5000).map(|number| format!("{number}\n")).collect();
        assert_eq!(least_diff_bytes(old.as_bytes(), format!("new\n{old}").as_bytes()), 4);
        let reversed: String = old.split_inclusive('\n').rev().collect();
        for new in [old.replace('\n', ";\n"), reversed] {
            assert!(least_diff_bytes(old.as_bytes(), new.as_bytes()) > 5_000);
        }
    }
}
