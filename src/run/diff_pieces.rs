//! Cuts a diff into pieces that a CLI can read without truncating them.
//!
//! The launcher saves the diff in files for a CLI that has no shell. Each CLI's tool for reading
//! cuts long files or long lines, and the model would then miss part of the change. So every piece
//! stays within the limits of all of them.

use crate::base::text::{escaped, first_bytes};
use crate::change::FileDiff;

/// Under copilot's limit of 20 KiB, and under half of codex's 40,000 bytes. The size is counted as
/// JSON, because codex counts it so.
const PIECE_BYTES: usize = 16_000;
/// Under the 2,000 lines that claude's `Read` returns.
const PIECE_LINES: usize = 900;
/// Under the 2,000 characters at which claude's `Read` cuts a line.
const SEGMENT_BYTES: usize = 1_000;
/// How much of a deleted file is shown: enough to tell what it was.
const DELETED_LINES: usize = 200;

/// Starts each further segment of a wrapped line.
const CONTINUED: &str = "\\ ";

/// The parts into which a long line is wrapped.
fn segments(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let segment = first_bytes(text, SEGMENT_BYTES);
        text = &text[segment.len()..];
        (!segment.is_empty()).then_some(segment)
    })
}

/// A line of a hunk as its marker and its content, without the CR of a CRLF file.
fn split_marker(line: &[u8]) -> (char, &[u8]) {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    line.split_first().map_or((' ', line), |(marker, content)| (char::from(*marker), content))
}

/// The lines of a file's diff as they are saved: escaped, and wrapped where they are long.
fn shown_lines(file: &FileDiff) -> Vec<String> {
    let mut shown = vec![file.change.header(false)];
    if let Some(why) = &file.skipped {
        shown.push(format!("({} file, not shown: {why})", file.change.kind()));
        return shown;
    }
    // If only some lines end in CRLF, the line endings may be the change, so they are spelled out.
    let mut content =
        file.hunk_lines().filter(|line| matches!(line.first(), Some(b'+' | b'-' | b' ')));
    let all_crlf = content.all(|line| line.ends_with(b"\r"));
    for line in file.lines().skip(1).filter(|line| !line.starts_with(b"index ")) {
        if file.change.new.is_none() && shown.len() == DELETED_LINES {
            shown.push("(the rest of the deleted file is not shown)".to_owned());
            break;
        }
        let (marker, content) = split_marker(line);
        let content = escaped(content);
        let mut parts = segments(&content);
        shown.push(format!("{marker}{}", parts.next().unwrap_or_default()));
        shown.extend(parts.map(|part| format!("{CONTINUED}{part}")));
        if line.ends_with(b"\r") && !all_crlf {
            shown.push(format!("{CONTINUED}{}", escaped(b"\r")));
        }
    }
    shown
}

/// The size of a line and its newline inside a JSON string.
fn json_size(line: &str) -> usize {
    line.len() + line.bytes().filter(|byte| b"\"\\\t".contains(byte)).count() + 2
}

/// Cuts the diff into pieces. Every piece starts with a diff header, so each line in it is
/// attributed to its file.
pub fn cut(files: &[FileDiff]) -> Vec<String> {
    let mut pieces: Vec<String> = Vec::new();
    let (mut bytes, mut lines) = (PIECE_BYTES, 0);
    for file in files {
        let shown = shown_lines(file);
        let whole: usize = shown.iter().map(|line| json_size(line)).sum();
        for (index, line) in shown.iter().enumerate() {
            // A file that fits in one piece is not split over two.
            let needed = if index == 0 && whole <= PIECE_BYTES { whole } else { json_size(line) };
            if bytes + needed > PIECE_BYTES || lines == PIECE_LINES {
                let again =
                    if index == 0 { String::new() } else { format!("{}\n(continued)\n", shown[0]) };
                (bytes, lines) = (json_size(&again), 2);
                pieces.push(again);
            }
            if let Some(piece) = pieces.last_mut() {
                piece.extend([line, "\n"]);
            }
            (bytes, lines) = (bytes + json_size(line), lines + 1);
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_stay_within_every_limit_and_name_their_file() {
        let hunk = format!("+{}\n{}", "é\"".repeat(30_000), "+x\n".repeat(5_000));
        let pieces = cut(&[FileDiff::sample("big", &hunk)]);
        assert_eq!(pieces.concat().matches('é').count(), 30_000);
        for piece in pieces {
            assert!(piece.starts_with("diff --git a/big b/big\n"));
            assert!(serde_json::to_string(&piece).unwrap().len() <= PIECE_BYTES + 2);
            assert!(piece.lines().count() <= PIECE_LINES);
            assert!(piece.lines().all(|line| line.len() <= SEGMENT_BYTES + 2));
        }
    }

    #[test]
    fn bytes_that_would_not_arrive_are_spelled_out() {
        assert_eq!(escaped(b"caf\xe9\0\x1b\tok"), "caf\\xe9\\x00\\x1b\tok");
        let line_ends = cut(&[FileDiff::sample("a", "-same\n+same\r")]).concat();
        assert!(line_ends.ends_with("-same\n+same\n\\ \\x0d\n"), "{line_ends}");
    }
}
