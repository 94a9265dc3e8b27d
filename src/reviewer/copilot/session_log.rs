//! What only copilot's session log tells: that the model's history was compacted or cut.
//!
//! When the results of one message overflow the model's context, copilot removes them and asks
//! again. The stream still shows each as delivered.

use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;

use crate::reviewer::stream::json::Text;
use crate::sys::files;

/// The system message, the prompt, and the message that made the calls.
const MESSAGES_BESIDE_RESULTS: usize = 3;

#[derive(Deserialize)]
struct Entry<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    data: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Truncation {
    #[serde(rename = "postTruncationMessagesLength")]
    messages_left: usize,
}

#[derive(Deserialize)]
struct Compaction {
    success: bool,
}

pub fn lost_history(home: &Path) -> bool {
    logs(home).any(shows_a_loss)
}

pub fn dropped_unsent_output(home: &Path) -> bool {
    logs(home).any(shows_a_drop)
}

fn logs(home: &Path) -> impl Iterator<Item = impl BufRead> {
    let sessions = std::fs::read_dir(home.join("session-state")).into_iter().flatten().flatten();
    sessions
        .filter_map(|session| files::open_regular(&session.path().join("events.jsonl")).ok())
        .map(BufReader::new)
}

fn shows_a_loss(log: impl BufRead) -> bool {
    for line in log.split(b'\n').map_while(Result::ok) {
        let Ok(entry) = serde_json::from_slice::<Entry<'_>>(&line) else { continue };
        let is_loss = match entry.r#type {
            "session.truncation" => true,
            "session.compaction_complete" => {
                entry.data.and_then(Text::parse::<Compaction>).is_none_or(|done| done.success)
            }
            _ => false,
        };
        if is_loss {
            return true;
        }
    }
    false
}

fn shows_a_drop(log: impl BufRead) -> bool {
    let mut unsent = 0;
    for line in log.split(b'\n').map_while(Result::ok) {
        let Ok(entry) = serde_json::from_slice::<Entry<'_>>(&line) else { continue };
        match entry.r#type {
            "assistant.message" => unsent = 0,
            "tool.execution_complete" => unsent += 1,
            // The oldest messages go first, and losing those is no harm: they have been read.
            "session.truncation" if unsent > 0 => {
                let truncation = entry.data.and_then(Text::parse::<Truncation>);
                if truncation.is_none_or(|cut| cut.messages_left < unsent + MESSAGES_BESIDE_RESULTS)
                {
                    return true;
                }
            }
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cut_that_reaches_unsent_results_is_a_drop() {
        let log = |left: usize| {
            let turn = "{\"type\":\"assistant.message\"}\n{\"type\":\"tool.execution_complete\"}\n";
            let data = serde_json::json!({"postTruncationMessagesLength": left});
            format!("{}{{\"type\":\"session.truncation\",\"data\":{data}}}\n", turn.repeat(5))
        };
        assert!(shows_a_drop(log(2).as_bytes()));
        assert!(!shows_a_drop(log(4).as_bytes()));
    }
}
