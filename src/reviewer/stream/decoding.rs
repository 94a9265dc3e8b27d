//! The helpers that the decoders of all reviewers share.
//!
//! - [`Lines`] splits a stream into lines.
//! - [`event`] and [`Text`] parse a line leniently, since the types of its fields vary between CLIs
//!   and their versions.
//! - [`has_content`] and [`looks_like_write`] tell whether a reviewer's shell command read
//!   something, or tried to write.
//! - [`closing_verdict`] finds the verdict in a message that says something else first.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Malformed;
use crate::base::limits;

/// A line of a command's output that starts with one of these is an error message.
const ERROR_STARTS: &[&str] = &[
    "fatal: ",
    "error: ",
    "warning: ",
    "hint: ",
    "bwrap: ",
    "git: '",
    // Apple's git, in a sandbox.
    "git: warning: ",
    "git: error: ",
    "xcrun: ",
    "xcode-select: ",
    "sandbox-exec: ",
    "Error: ",
    "Use '--' to separate",
    "'git <command>",
    "To add an exception for this directory",
    "Stopping at filesystem boundary",
    "The most similar command",
    "Try '",
    "Exit code ",
    "cat: ",
    "sed: ",
    "head: ",
    "tail: ",
    "grep: ",
    "rg: ",
    "awk: ",
    "nl: ",
];

/// A line with one of these is an error message if it starts with a program's name, as in
/// `ls: ...`.
const ERROR_PHRASES: &[&str] = &[
    "No such file or directory",
    "Permission denied",
    "Operation not permitted",
    "command not found",
    ": not found",
    "Is a directory",
    "Not a directory",
    "Read-only file system",
    "invalid option",
    "unrecognized option",
];

/// A JSON value of any type, which is expected to be text. It is decoded only on request, so a
/// field of an unexpected type does not make the whole event unreadable.
#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] &'a RawValue);

impl<'a> Text<'a> {
    pub fn json(self) -> &'a str {
        self.0.get()
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.json()).ok()
    }

    /// The text of a string, or the joined `text` fields of a list of blocks.
    pub fn decode(self) -> Cow<'a, str> {
        #[derive(Deserialize)]
        struct Block<'a> {
            #[serde(borrow)]
            text: Option<Text<'a>>,
        }
        if let Some(text) = self.string() {
            return text;
        }
        let blocks: Vec<Block<'a>> = self.parse().unwrap_or_default();
        let texts: Vec<_> = blocks.iter().filter_map(|block| block.text?.string()).collect();
        texts.join("\n").into()
    }

    fn string(self) -> Option<Cow<'a, str>> {
        Some(unescape(self.json().strip_prefix('"')?.strip_suffix('"')?))
    }
}

/// Undoes JSON's escapes. Unlike a JSON parser it accepts a fragment and half a surrogate
/// pair, which is what a CLI leaves where it cuts long output.
fn unescape(escaped: &str) -> Cow<'_, str> {
    if !escaped.contains('\\') {
        return Cow::Borrowed(escaped);
    }
    let mut text = String::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some(at) = rest.find('\\') {
        text.push_str(&rest[..at]);
        let mut characters = rest[at + 1..].chars();
        let letter = characters.next();
        rest = characters.as_str();
        match letter {
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some('r') => text.push('\r'),
            Some('b') => text.push('\x08'),
            Some('f') => text.push('\x0c'),
            Some('u') => {
                text.push(take_code_point(&mut rest).unwrap_or(char::REPLACEMENT_CHARACTER))
            }
            other => text.extend(other),
        }
    }
    text.push_str(rest);
    Cow::Owned(text)
}

/// Takes the four hex digits after a `\u` from `rest`, and the second half of a surrogate pair if
/// there is one.
fn take_code_point(rest: &mut &str) -> Option<char> {
    let unit = |digits: &str| u16::from_str_radix(digits.get(..4)?, 16).ok();
    let first = unit(rest)?;
    *rest = &rest[4..];
    char::from_u32(first.into()).or_else(|| {
        let second = unit(rest.strip_prefix("\\u")?)?;
        let pair = char::decode_utf16([first, second]).next()?.ok()?;
        *rest = &rest[6..];
        Some(pair)
    })
}

/// Parses a line as a `T`.
///
/// A line that does not fit `T` is malformed if its `type` is one of the `known_types`. With any
/// other type it gives `None`, since an event that we do not know may use the same field names for
/// other things.
pub fn event<'a, T: Deserialize<'a>>(
    line: &'a str,
    known_types: &[&str],
) -> Result<Option<T>, Malformed> {
    #[derive(Deserialize)]
    struct Head {
        r#type: String,
    }
    if !line.starts_with('{') {
        return Err(Malformed);
    }
    if let Ok(event) = serde_json::from_str(line) {
        return Ok(Some(event));
    }
    match serde_json::from_str::<Head>(line) {
        Ok(head) if !known_types.contains(&head.r#type.as_str()) => Ok(None),
        _ => Err(Malformed),
    }
}

/// The text, or nothing when the field is absent.
pub fn text_of(text: Option<Text<'_>>) -> Cow<'_, str> {
    text.map(Text::decode).unwrap_or_default()
}

#[derive(Debug, thiserror::Error)]
#[error("a line of the stream is over the limit of {} MiB", limits::LINE_BYTES >> 20)]
pub struct LineTooLong;

/// Splits chunks of bytes into lines. It keeps only the unfinished line in memory.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    /// Calls `each` for every non-empty line that this chunk completes.
    pub fn push(
        &mut self,
        mut chunk: &[u8],
        mut each: impl FnMut(&str),
    ) -> Result<(), LineTooLong> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            self.append(&chunk[..end])?;
            self.finish(&mut each);
            chunk = &chunk[end + 1..];
        }
        self.append(chunk)
    }

    /// Delivers a last line that has no newline.
    pub fn finish(&mut self, mut each: impl FnMut(&str)) {
        if !self.partial.is_empty() {
            each(&String::from_utf8_lossy(&self.partial));
            self.partial.clear();
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), LineTooLong> {
        if self.partial.len() + bytes.len() > limits::LINE_BYTES {
            return Err(LineTooLong);
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }
}

/// Whether a shell command's output contains anything but blank lines, error messages and what the
/// command itself echoes.
///
/// The exit code cannot tell whether a command has read something. `cat missing.py | head` exits
/// with 0, and prints only an error.
pub fn has_content(command: &str, output: &str) -> bool {
    let mut after_error = false;
    for line in output.lines().filter(|line| !line.trim().is_empty() && !is_echo(command, line)) {
        if line.starts_with("usage: git")
            || after_error && line.to_lowercase().starts_with("usage: ")
        {
            return false;
        }
        let continues_error = after_error && line.starts_with(char::is_whitespace);
        if !continues_error && !is_error_line(line) {
            return true;
        }
        after_error = true;
    }
    false
}

/// Whether a line of output comes from a `pwd`, `echo` or `printf` in the command.
fn is_echo(command: &str, line: &str) -> bool {
    let runs =
        |program: &str| command.split(|c: char| !c.is_alphanumeric()).any(|word| word == program);
    line.starts_with('/') && !line.contains(':') && runs("pwd")
        || command.contains(line.trim()) && (runs("echo") || runs("printf"))
}

fn is_error_line(line: &str) -> bool {
    // `cat: x: No such file`, but not grep's `src/a.rs:12: // Permission denied`.
    let from_program = line.split_once(": ").is_some_and(|(program, _)| {
        !program.contains([' ', '.']) && !program.contains(|c: char| c.is_ascii_digit())
            || program.starts_with("zsh:")
    });
    // `2026-01-02 03:04:05.678 xcodebuild[12:345] ...`
    let from_xcode = line.split(' ').nth(2).is_some_and(|word| word.starts_with("xcodebuild["));
    ERROR_STARTS.iter().any(|start| line.starts_with(start))
        || from_xcode
        || from_program
            && ERROR_PHRASES.iter().any(|part| line.to_lowercase().contains(&part.to_lowercase()))
}

/// Whether a refused shell command looks like an attempt to change something.
pub fn looks_like_write(command: &str) -> bool {
    const WRITERS: &[&str] = &[
        "touch",
        "tee",
        "rm",
        "mv",
        "cp",
        "mkdir",
        "chmod",
        "ln",
        "truncate",
        "apply_patch",
        "commit",
        "checkout",
        "reset",
        "stash",
        "add",
        "push",
        "-delete",
    ];
    let redirects = command
        .replace(">/dev/null", "")
        .replace("> /dev/null", "")
        .replace(">&", "")
        .contains('>');
    let mut words = command.split(|c: char| c.is_whitespace() || "'\";|&()".contains(c));
    redirects
        || command.contains("--output")
        || command.contains("sed -i")
        || words.any(|word| WRITERS.contains(&word))
}

/// The verdict with which a message ends. `check` tells a verdict from other JSON, such as a quoted
/// piece of the change. A draft inside `<think>` is ignored.
///
/// Returns `None` if the message does not end in a JSON object. Returns an error if `check` rejects
/// that object, or if the message contains another verdict.
pub fn closing_verdict<T>(
    message: &str,
    check: impl Fn(Value) -> Result<T, String>,
) -> Option<Result<T, String>> {
    let message = message.trim_end().trim_end_matches('`').trim_end();
    let mut earlier = objects_outside_thinking(message);
    let (last, _) = earlier.pop().filter(|(_, span)| span.end == message.len())?;
    if earlier.into_iter().any(|(object, _)| check(object).is_ok()) {
        return Some(Err("two verdicts in one message".to_owned()));
    }
    Some(check(last))
}

/// Each outermost JSON object in the message and its byte range, except those inside `<think>`.
pub fn objects_outside_thinking(message: &str) -> Vec<(Value, Range<usize>)> {
    let mut found = json_objects(message);
    let thinking = thinking(message, &found);
    found.retain(|(_, span)| !thinking.contains(&span.start));
    found
}

/// The part of the message in which the model thinks aloud. Some chat templates write the opening
/// tag themselves, so it may be missing. A tag inside a JSON object is only quoted.
fn thinking(message: &str, json_objects: &[(Value, Range<usize>)]) -> Range<usize> {
    let find = |tag: &str| {
        let mut positions = message.match_indices(tag).map(|(at, _)| at);
        positions.find(|at| !json_objects.iter().any(|(_, span)| span.contains(at)))
    };
    match (find("<think>"), find("</think>")) {
        (start, Some(end)) => start.filter(|start| *start < end).unwrap_or(0)..end,
        (_, None) if message.trim_start().starts_with("<think>") => 0..message.len(),
        (_, None) => 0..0,
    }
}

/// Each outermost JSON object in the text, and its byte range.
fn json_objects(text: &str) -> Vec<(Value, Range<usize>)> {
    let mut found = Vec::new();
    let mut position = 0;
    while let Some(offset) = text[position..].find('{') {
        let start = position + offset;
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        position = start + 1;
        if let Some(Ok(object)) = values.next() {
            position = start + values.byte_offset();
            found.push((object, start..position));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn decoding_agrees_with_a_json_encoder(text in "(?s).*") {
            let json = serde_json::to_string(&text).unwrap();
            let parsed: Text = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(parsed.decode(), text);
        }
    }

    #[test]
    fn half_a_surrogate_pair_costs_one_character() {
        assert_eq!(unescape(r"\ud83e\udd86 \ud83e\n\u00e"), "🦆 \u{fffd}\n\u{fffd}00e");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn lines_do_not_depend_on_where_the_chunks_end(text in "[aé🦆\r\n]{0,20}", size in 1..8_usize) {
            let (mut lines, mut found) = (Lines::default(), Vec::new());
            for chunk in text.as_bytes().chunks(size) {
                lines.push(chunk, |line| found.push(line.to_owned())).unwrap();
            }
            lines.finish(|line| found.push(line.to_owned()));
            prop_assert_eq!(found, Vec::from_iter(text.split('\n').filter(|line| !line.is_empty())));
        }
    }

    #[test]
    fn only_errors_is_not_content() {
        for output in [
            " \n\n",
            "/repo\n---\nfatal: bad revision",
            "sed: -e expression #1, char 5: missing command",
            "cat: a.py: No such file or directory\nhead: cannot open 'b': Permission denied",
            "/bin/bash: line 1: rg: command not found",
            "zsh:1: command not found: rg",
            "git: warning: confstr() failed with code 5\ngit: error: couldn't create cache file",
            "2026-01-02 03:04:05.678 xcodebuild[12:345]  DVTFilePathFSEvents: Failed to start",
            "warning: Not a git repository.\nusage: git diff --no-index\n\nDiff output format options",
            "fatal: detected dubious ownership\nTo add an exception for this directory, call:\n\n\tgit config",
        ] {
            assert!(!has_content("pwd; echo ---", output), "{output}");
        }
    }

    #[test]
    fn content_beside_or_about_an_error_is_content() {
        for output in [
            "warning: CRLF will be replaced\ndiff --git a/a b/a",
            "src/a.rs:12: // Permission denied",
            "    raise OSError('No such file or directory')",
        ] {
            assert!(has_content("pwd; echo ---", output), "{output}");
        }
    }

    fn summary(message: &str) -> Option<Result<String, String>> {
        closing_verdict(message, |object| {
            object["summary"].as_str().map(str::to_owned).ok_or("no summary".to_owned())
        })
    }

    #[test]
    fn one_verdict_at_the_end_counts_whatever_comes_before() {
        let verdict = r#"{"summary": "a } and ``` in it", "inner": {"summary": "no"}}"#;
        for before in ["I read it.\n", "`if x {` and {\"a\": 1}:", "```js\nf({\"\n```\n", "é {"] {
            for message in
                [format!("{before}{verdict}"), format!("{before}```json\n{verdict}\n```\n")]
            {
                assert_eq!(summary(&message).unwrap().unwrap(), "a } and ``` in it", "{message}");
            }
        }
    }

    #[test]
    fn a_second_verdict_or_words_after_it_leave_none() {
        let verdict = r#"{"summary": "s"}"#;
        assert!(summary(&format!("{verdict}\nOr:\n{verdict}")).unwrap().is_err());
        assert_eq!(summary(&format!("{verdict}\nBut I found a bug.")), None);
        assert_eq!(summary("So: {\"a\": 1}"), Some(Err("no summary".to_owned())));
    }

    #[test]
    fn a_draft_inside_the_models_thinking_is_no_verdict() {
        let (draft, verdict) = (r#"{"summary": "draft"}"#, r#"{"summary": "</think>"}"#);
        for (message, expected) in [
            (format!("<think>{draft} Hm.</think>\n{verdict}"), Some(Ok("</think>"))),
            (format!("{draft} Hm.</think>\n{verdict}"), Some(Ok("</think>"))),
            (format!("<think>{draft}</think>"), None),
            (format!("<think>Perhaps {draft}"), None),
            (format!("{verdict}\n{draft}"), Some(Err(()))),
            (format!("{draft} <think>Hm.</think> {verdict}"), Some(Err(()))),
        ] {
            let found = summary(&message);
            let found = found.as_ref().map(|found| found.as_deref().map_err(drop));
            assert_eq!(found, expected, "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_closing_verdict_counts_only_if_it_is_the_only_one(
            before in r#"([a {}\[":\n`é]|\{"a": 1\}){0,10}"#,
            words in r#"[a{}"\\`\n]{0,6}"#,
        ) {
            let verdict = serde_json::json!({"summary": words});
            let one = format!("{before}\n{verdict}");
            let (two, open) = (format!("{verdict}{one}"), format!("{one} but"));
            prop_assert_eq!(summary(&one), Some(Ok(words)));
            prop_assert!(summary(&two).is_some_and(|found| found.is_err()));
            prop_assert_eq!(summary(&open), None);
        }
    }
}
