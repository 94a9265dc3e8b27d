//! Finds private keys in PEM format, however their lines are wrapped.
//!
//! A key may be in a file of its own, in one JSON string with `\n` between its lines, in
//! concatenated string literals, or in a diff with a number before each line. So we do not parse
//! its lines. We take the long runs of base64 that closely follow its `BEGIN` line. Code that only
//! mentions that line has no such runs.

use std::ops::Range;

use memchr::memmem;

use super::{Found, look};

pub const WHAT: &str = "a private key";
/// A full line of a key has 64 characters or more, but source code may wrap it earlier.
const SHORTEST_LINE: usize = 32;
/// The most bytes that may separate a line of a key from the one before. The gap may contain an
/// encrypted key's headers, or indentation and the file name that a search prints.
const WIDEST_GAP: usize = 240;
/// The number of characters in the shortest real key, which is an Ed25519 key.
const SHORTEST_KEY: usize = 64;

pub fn find(text: &str) -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    for at in memmem::find_iter(text.as_bytes(), "PRIVATE KEY") {
        let before = &text.as_bytes()[at.saturating_sub("BEGIN SSH2 ENCRYPTED ".len())..at];
        let is_inside_last = found.last().is_some_and(|last| at < last.bytes().end);
        if is_inside_last || memmem::find(before, b"BEGIN ").is_none() {
            continue;
        }
        let parts = lines_after(text, at + "PRIVATE KEY".len());
        if !parts.is_empty() {
            let is_convincing = parts.iter().map(Range::len).sum::<usize>() >= SHORTEST_KEY
                && !parts.iter().any(|part| text[part.clone()].contains("EXAMPLE"));
            found.push(Found { parts, what: WHAT, is_convincing });
        }
    }
    found
}

/// The byte ranges of a key's lines. `start` is just after the `PRIVATE KEY` of its `BEGIN` line.
fn lines_after(text: &str, start: usize) -> Vec<Range<usize>> {
    let mut lines: Vec<Range<usize>> = Vec::new();
    // The runs that are too short for a line: those just before the latest line, and those since.
    let (mut before, mut since): (Vec<Range<usize>>, Vec<Range<usize>>) = (Vec::new(), Vec::new());
    let (mut position, mut end_of_line) = (start, start);
    while let Some(run) = next_run(text.as_bytes(), position, end_of_line + WIDEST_GAP) {
        position = run.end;
        let word = &text[run.clone()];
        if word == "BEGIN" {
            break;
        } else if word == "END" {
            // A key's last line is short, so it is among these runs. Line numbers are not part of
            // it, and nor is a word that also preceded the line before, such as `append`.
            since.retain(|run| {
                let word = &text[run.clone()];
                !word.bytes().all(|byte| byte.is_ascii_digit())
                    && !before.iter().any(|earlier| text[earlier.clone()] == *word)
            });
            if !lines.is_empty() {
                lines.append(&mut since);
            }
            break;
        } else if is_key_line(word, lines.is_empty()) {
            end_of_line = run.end;
            lines.push(run);
            before = std::mem::take(&mut since);
        } else {
            since.push(run);
        }
    }
    lines
}

/// Whether a run of base64 is a full line of a key. A long name in camel case is valid base64 too.
/// So the first line must start with `MI`, as most keys do, or else have a digit and not look like
/// words.
fn is_key_line(run: &str, is_first: bool) -> bool {
    let is_random = || look::has_letter_and_digit(run) && !look::is_camel_case(run);
    run.len() >= SHORTEST_LINE
        && look::has_both_cases(run)
        && (!is_first || run.starts_with("MI") || is_random())
}

/// The next run of base64 that starts at or after `position`, and before `limit`.
fn next_run(bytes: &[u8], mut position: usize, limit: usize) -> Option<Range<usize>> {
    while position < limit {
        match bytes.get(position..)? {
            [] => break,
            [b'\\', b'n' | b'r' | b't', ..] => position += 2,
            // A leading `+` may be the marker of a line that a diff adds.
            [b'+', ..] => position += 1,
            rest if digit_width(rest).is_none() => position += 1,
            _ => {
                let mut end = position;
                while let Some(width) = digit_width(&bytes[end..]) {
                    end += width;
                }
                return Some(position..end);
            }
        }
    }
    None
}

/// If the bytes start with a base64 digit, returns its length. That can be more than 1, since some
/// JSON writers escape `/`, `+` and `=`.
fn digit_width(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'+' | b'/' | b'=', ..] => Some(1),
        [b'\\', b'/', ..] => Some(2),
        [b'\\', b'u', b'0', b'0', b'2', b'B' | b'b', ..]
        | [b'\\', b'u', b'0', b'0', b'3', b'D' | b'd', ..] => Some(6),
        _ => None,
    }
}
