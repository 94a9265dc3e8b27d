//! What codex's model was really sent.
//!
//! The stream shows each command's whole output. The model gets less: long output loses its
//! middle, and a script may join several outputs or drop them. Only the session transcript
//! records the result.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::Deserialize;
use walkdir::WalkDir;

use super::PROFILE;
use crate::domain::error::Result;
use crate::domain::stream::json::{Text, text_of, unescape};
use crate::reviewer::Delivered;

/// codex keeps 20,000 bytes of JSON at each end, some of them its own framing.
const KEPT_BYTES: usize = 19_500;
/// A script can raise its own output limit, and the transcript then holds all that it printed.
/// The model still gets only 1.2 times `tool_output_token_limit`, at four bytes a token.
const HISTORY_BYTES: usize = 47_800;
/// Where the output of a command starts when a script prints the command's whole result.
const OUTPUT_FIELD: &str = "\"output\":\"";
const CUT: &str = "…tokens truncated…";

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    payload: Item<'a>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    role: Option<Text<'a>>,
    call_id: Option<Text<'a>>,
    input: Option<Text<'a>>,
    arguments: Option<Text<'a>>,
    output: Option<Text<'a>>,
}

pub fn replay(session: &str, each: &mut Delivered<'_>) -> Result<bool> {
    let Some(file) = find(session) else { return Ok(false) };
    // An output counts only if a message follows it, so the last message is found first.
    let mut last_message = None;
    each_item(&file, |number, item| {
        if item.r#type == "message" && text_of(item.role) == "assistant" {
            last_message = Some(number);
        }
    })?;
    let Some(last_message) = last_message else { return Ok(false) };
    let mut calls = HashMap::new();
    each_item(&file, |number, item| {
        let id = text_of(item.call_id).into_owned();
        if let Some(call) = item.input.or(item.arguments) {
            calls.insert(id, unescape(&call.decode()).into_owned());
        } else if let Some(output) = item.output
            && number < last_message
        {
            let sent = within_history_limit(&parts_of(output));
            each(&calls.remove(&id).unwrap_or_default(), &as_the_model_reads_it(&sent));
        }
    })?;
    Ok(true)
}

fn each_item(file: &PathBuf, mut each: impl FnMut(usize, &Item<'_>)) -> Result<()> {
    for (number, line) in BufReader::new(fs_err::File::open(file)?).split(b'\n').enumerate() {
        let line = line?;
        match serde_json::from_slice::<Line<'_>>(&line) {
            Ok(line) if line.r#type == "response_item" => each(number, &line.payload),
            _ => {}
        }
    }
    Ok(())
}

/// `sessions/YYYY/MM/DD/rollout-<time>-<session>.jsonl`, looked for in the latest days only.
fn find(session: &str) -> Option<PathBuf> {
    let ending = format!("-{session}.jsonl");
    let newest_first = WalkDir::new(PROFILE.home_dir()?.join("sessions"))
        .min_depth(3)
        .max_depth(3)
        .sort_by(|a, b| b.file_name().cmp(a.file_name()));
    let days = newest_first.into_iter().flatten().take(3);
    days.flat_map(|day| std::fs::read_dir(day.path()).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .find(|path| path.to_string_lossy().ends_with(&ending))
}

/// The texts of an output: one, or one for each time that a script printed.
fn parts_of(output: Text<'_>) -> Vec<String> {
    #[derive(Deserialize)]
    struct Part {
        text: Option<String>,
    }
    match output.parse::<Vec<Part>>() {
        Some(parts) => parts.into_iter().filter_map(|part| part.text).collect(),
        None => vec![output.decode().into_owned()],
    }
}

/// The part that overflows loses its middle, and later parts are dropped.
fn within_history_limit(parts: &[String]) -> String {
    let (mut sent, mut budget) = (String::new(), HISTORY_BYTES);
    for part in parts {
        let Some(left) = budget.checked_sub(part.len().next_multiple_of(4)) else {
            let head = (0..=budget / 2).rev().find_map(|end| part.get(..end));
            let tail = (0..=budget / 2).rev().find_map(|size| part.get(part.len() - size..));
            sent.extend([head.unwrap_or_default(), CUT, tail.unwrap_or_default()]);
            break;
        };
        sent.extend([part, "\n"]);
        budget = left;
    }
    sent
}

/// Turns results that a script printed as JSON, whole or cut, back into lines.
fn as_the_model_reads_it(output: &str) -> String {
    let mut text = String::with_capacity(output.len());
    for line in output.lines() {
        let is_result = line.starts_with(['{', '[']) && line.contains(OUTPUT_FIELD);
        if !is_result {
            text.extend([line, "\n"]);
            continue;
        }
        for value in line.split(OUTPUT_FIELD).skip(1) {
            text.extend([&unescape(until_closing_quote(value)), "\n"]);
        }
    }
    text
}

fn until_closing_quote(value: &str) -> &str {
    let mut escaped = false;
    let end = value.find(|character| {
        let closes = character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        closes
    });
    &value[..end.unwrap_or(value.len())]
}

/// Without a transcript: the whole lines that survive codex's cut.
pub fn estimate(output: &str) -> Cow<'_, str> {
    fn fitting<'a>(lines: impl Iterator<Item = &'a str>, budget: usize) -> usize {
        let mut spent = 0;
        let fits = |line: &&str| {
            spent += serde_json::Value::from(*line).to_string().len() - 2;
            spent <= budget
        };
        lines.take_while(fits).map(str::len).sum()
    }
    let lines = || output.split_inclusive('\n');
    if fitting(lines(), 2 * KEPT_BYTES) == output.len() {
        return Cow::Borrowed(output);
    }
    let (head, tail) = (fitting(lines(), KEPT_BYTES), fitting(lines().rev(), KEPT_BYTES));
    Cow::Owned(format!("{}{CUT}\n{}", &output[..head], &output[output.len() - tail..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_result_becomes_lines_again() {
        let sent = "Output:\n{\"exit_code\":0,\"output\":\"a \\\"b\\\"\\nc…9 tokens truncated…d\\ne\\\\\"}";
        assert_eq!(as_the_model_reads_it(sent), "Output:\na \"b\"\nc…9 tokens truncated…d\ne\\\n");
    }

    #[test]
    fn a_script_that_printed_too_much_is_cut_as_codex_cuts_it() {
        let overflowing = format!("head {0} middle {0} tail", "é".repeat(5_000));
        let sent = within_history_limit(&["x".repeat(40_000), overflowing, "later".to_owned()]);
        assert!(sent.contains("x\nhead é") && sent.ends_with("é tail"));
        assert!(!sent.contains("middle") && sent.len() < 48_000);
    }

    #[test]
    fn long_output_loses_its_middle() {
        let output: String = (0..5000).map(|number| format!("line number {number}\n")).collect();
        let sent = estimate(&output);
        assert!(sent.contains("number 0\n") && sent.contains("number 4999\n"));
        assert!(!sent.contains("number 2500\n"));
        assert_eq!(estimate(&output[..17_000]), &output[..17_000]);
    }
}
