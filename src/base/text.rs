//! Helpers for text: decoding files, shortening, escaping and formatting.
//!
//! Much of what we print was written by a model or comes from the reviewed change. A control
//! character in it could clear the user's terminal, and three backticks could end a Markdown block
//! early. `printable`, `escaped` and `fenced` make such text safe to show.

use std::borrow::Cow;
use std::fmt::Write;

use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Why a file is not text. Each message is written to follow the file's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EncodingError {
    #[error("is not valid {encoding} (first bad byte on line {line})")]
    Malformed { encoding: &'static str, line: usize },
    #[error("holds a NUL byte: it is binary, UTF-32, or UTF-16 without a byte order mark")]
    Nul,
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, to a string with LF line ends.
pub fn decode(bytes: &[u8]) -> Result<String, EncodingError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(EncodingError::Nul);
    }
    if is_malformed {
        let readable = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = readable.matches('\n').count() + 1;
        return Err(EncodingError::Malformed { encoding: encoding.name(), line });
    }
    // A lone CR ends a line only in a file that knows no other line end.
    Ok(if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") })
}

/// Collapses all whitespace to single spaces. A result of more than `limit` characters is cut
/// there, and gets `...` appended.
pub fn clip(text: &str, limit: usize) -> String {
    let mut clipped = String::new();
    let mut remaining = limit;
    for word in text.split_whitespace() {
        let gap = (!clipped.is_empty()).then_some(' ');
        for character in gap.into_iter().chain(word.chars()) {
            if remaining == 0 {
                return clipped + "...";
            }
            clipped.push(character);
            remaining -= 1;
        }
    }
    clipped
}

/// The first `limit` characters.
pub fn start(text: &str, limit: usize) -> &str {
    text.char_indices().nth(limit).map_or(text, |(end, _)| &text[..end])
}

/// Applies `change` to each string in a JSON value, except the keys of objects.
pub fn map_strings(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_strings(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| map_strings(field, change)),
        _ => {}
    }
}

/// Whether a terminal or a browser would act on the character instead of showing it. That is true
/// of control characters, Unicode's line and paragraph separators, and the characters that override
/// the direction of text.
pub fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control characters as Rust does, such as `\u{1b}`. Newlines and tabs are kept.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Decodes one line of a file, with invalid UTF-8 and control characters written as `\xNN`. Tabs
/// are kept.
pub fn escaped(line: &[u8]) -> Cow<'_, str> {
    let is_hidden = |character: char| is_active(character) && character != '\t';
    if let Some(plain) = std::str::from_utf8(line).ok().filter(|text| !text.contains(is_hidden)) {
        return Cow::Borrowed(plain);
    }
    let mut shown = String::new();
    let push_hex = |shown: &mut String, bytes: &[u8]| {
        for byte in bytes {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    };
    for chunk in line.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_hidden(character) {
                push_hex(&mut shown, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                shown.push(character);
            }
        }
        push_hex(&mut shown, chunk.invalid());
    }
    Cow::Owned(shown)
}

/// The text on a single printable line, uncut.
pub fn one_line(text: &str) -> String {
    printable(&clip(text, usize::MAX))
}

/// Pretty-prints JSON with a final newline. It also escapes the control characters that JSON allows
/// unescaped, such as DEL.
pub fn printable_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string_pretty(value)?;
    let mut shown = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if is_active(character) && character != '\n' {
            let _ = write!(shown, "\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    Ok(shown + "\n")
}

/// The fewest backticks that open a Markdown code block.
pub const SHORTEST_FENCE: usize = 3;

/// Wraps the code in a Markdown block, with a fence that nothing in the code can close.
pub fn fenced(code: &str, language: &str) -> String {
    let fence = fence_for(code);
    format!("{fence}{language}\n{}\n{fence}\n", code.trim_end())
}

/// A Markdown code fence that nothing in `code` can close.
pub fn fence_for(code: &str) -> String {
    "`".repeat(SHORTEST_FENCE.max(most_backticks(code) + 1))
}

/// The length of the longest run of backticks.
pub fn most_backticks(code: &str) -> usize {
    code.split(|character| character != '`').map(str::len).max().unwrap_or_default()
}

/// Formats a number with its noun: `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Formats a time to the minute: `2026-03-01 14:05 UTC`.
pub fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// Formats a size: `800 bytes`, `3 KB`, `1.2 MB`.
pub fn size(bytes: usize) -> String {
    match bytes {
        0..1_000 => count(bytes, "byte"),
        1_000..1_000_000 => format!("{} KB", (bytes + 500) / 1_000),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// The first `limit` bytes, or fewer where that would split a character.
pub fn first_bytes(text: &str, limit: usize) -> &str {
    (0..=limit.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// As many whole lines as fit into `limit` bytes. If not even the first line fits, it is cut.
pub fn first_lines(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let start = first_bytes(text, limit);
    start.rfind('\n').map_or(start, |end| &start[..=end])
}

/// Lists up to ten names, followed by `and 3 more` if there are others.
pub fn some_of(names: &[impl ToString]) -> String {
    let listed: Vec<String> = names.iter().take(10).map(ToString::to_string).collect();
    match names.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}

/// The SHA-256 of the bytes in lowercase hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether a program's `version` is older than `oldest`, by their first three numbers. A version
/// that is not a number counts as new. So does `0.0.0`, which a build from source reports.
pub fn is_version_before(version: &str, oldest: &str) -> bool {
    let numbers = |version: &str| {
        Vec::from_iter(
            version.split(['.', '-', '+']).take(3).map_while(|part| part.parse::<u32>().ok()),
        )
    };
    let installed = numbers(version);
    installed.iter().any(|number| *number > 0) && installed < numbers(oldest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let saved = "\u{feff}é 🦆\r\nb\r\n";
        let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), &little, &big, "é 🦆\rb\r".as_bytes()] {
            assert_eq!(decode(bytes).unwrap(), "é 🦆\nb\n");
        }
    }

    #[test]
    fn other_encodings_are_named() {
        assert_eq!(
            decode(b"ok\ncaf\xe9"),
            Err(EncodingError::Malformed { encoding: "UTF-8", line: 2 })
        );
        assert_eq!(decode(b"a\0b\0"), Err(EncodingError::Nul));
        assert_eq!(
            decode(b"\xff\xfea"),
            Err(EncodingError::Malformed { encoding: "UTF-16LE", line: 1 })
        );
        assert_eq!(decode(b"\xff\xfe\0\0a\0\0\0"), Err(EncodingError::Nul));
    }

    #[test]
    fn clipping_counts_characters_and_marks_the_cut() {
        assert_eq!(clip(" é \n\t é ", 3), "é é");
        assert_eq!(clip("ééé é", 3), "ééé...");
    }

    #[test]
    fn escapes_never_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\u{9b}\u{202e}\n"), "a\\u{1b}[2J\\r\\u{9b}\\u{202e}\n");
        let json = printable_json(&"\u{9b}\x7f").unwrap();
        assert_eq!(json, "\"\\u009b\\u007f\"\n");
    }

    #[test]
    fn versions_compare_as_numbers() {
        for version in ["0.99.9", "0.177.2", "0.129.0-alpha.3", "0.9"] {
            assert!(is_version_before(version, "0.177.3"), "{version}");
        }
        for version in ["0.177.3", "0.177.3-1", "0.1000.0", "1.0.0", "0.0.0", "unknown"] {
            assert!(!is_version_before(version, "0.177.3"), "{version}");
        }
        for suffix in ["", ".0", ".1.windows.1", ".0-rc0", ".3 (Apple Git-154)"] {
            assert!(is_version_before(&format!("2.9{suffix}"), "2.39"), "{suffix}");
            assert!(!is_version_before(&format!("2.39{suffix}"), "2.39"), "{suffix}");
        }
    }
}
