//! The journal: the stream of a call to a model's API or to an agent over ACP.
//!
//! codex, claude and copilot print streams of their own. For the other reviewers we write one
//! ourselves, with one [`Entry`] of JSON on each line. It is stored as the call's capture, and
//! [`JournalDecoder`] turns it into the same events as any other stream. A model's words are only
//! ever strings inside an entry, so it cannot forge a read.

use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Failure, Result};
use crate::base::text;
use crate::reviewer::stream::{Decoder, Emit, Event, FinalMessage, Malformed, Usage};

/// One line of the journal.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    Model {
        name: String,
    },
    /// The text of a model's reply, apart from its tool calls.
    Said {
        text: String,
    },
    /// An update that an agent has sent over ACP, unchanged.
    Update {
        update: Value,
    },
    /// A call of one of rubber-duck's tools.
    Call {
        call: String,
        is_read: bool,
        error: Option<String>,
    },
    /// Something that we did about the model or its server, such as a retry.
    Note {
        text: String,
    },
    /// What a progress line says while no tool is called.
    Doing {
        text: String,
    },
    /// The tokens of the call so far.
    Usage(Usage),
    /// The agent has compacted or cut the conversation.
    HistoryLost,
    /// The call has failed. The verdict at the journal's end is there only for its findings.
    Unproven {
        failure: Failure,
    },
    /// The model has no tools, and reviews from the prompt alone.
    WithoutTools,
    /// An error that ends the call.
    Error {
        text: String,
    },
    /// The end of the call, with the verdict that the tool has accepted.
    End {
        verdict: Option<Value>,
    },
}

/// Writes the journal of one call.
pub struct CallJournal<W> {
    stream: W,
    /// The API key, which is hidden in every entry.
    key: Option<String>,
}

impl<W: Write> CallJournal<W> {
    pub fn new(stream: W, key: Option<String>) -> Self {
        // A local server takes a short dummy key, such as `ollama`. Hiding that would damage
        // ordinary text.
        Self { stream, key: key.filter(|key| key.len() >= 8) }
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let mut entry = serde_json::to_value(entry)?;
        if let Some(key) = &self.key {
            text::map_strings(&mut entry, &|words| words.replace(key, "[hidden]"));
        }
        Ok(self.stream.write_all(format!("{entry}\n").as_bytes())?)
    }
}

pub struct JournalDecoder;

impl Decoder for JournalDecoder {
    fn decode(&mut self, line: &str, emit: &mut Emit<'_>) -> Result<(), Malformed> {
        match serde_json::from_str(line).map_err(|_| Malformed)? {
            Entry::Model { name } => emit(Event::Model(name)),
            Entry::Said { text } => emit(Event::Step { event: "message", text: text.into() }),
            Entry::Update { .. } => emit(Event::Progress),
            Entry::Call { call, is_read, .. } => {
                emit(Event::Progress);
                emit(Event::Call { event: "tool", text: call.as_str().into() });
                emit(Event::Output { is_read });
            }
            Entry::Note { text } => emit(Event::Step { event: "note", text: text.into() }),
            Entry::Usage(usage) => emit(Event::Usage(usage)),
            Entry::HistoryLost => emit(Event::HistoryLost),
            Entry::Doing { text } => emit(Event::Doing(&text)),
            Entry::Unproven { failure } => emit(Event::Unproven(failure)),
            Entry::WithoutTools => emit(Event::WithoutTools),
            Entry::Error { text } => emit(Event::Fatal(text)),
            Entry::End { verdict } => {
                let verdict = verdict.map(|verdict| FinalMessage::Text(verdict.to_string()));
                emit(Event::MessageStarted);
                emit(Event::AnswerPlaced);
                emit(Event::Answer(verdict.unwrap_or(FinalMessage::NotHandedIn)));
                emit(Event::Ended);
            }
        }
        Ok(())
    }

    fn unfinished(&self) -> &'static str {
        "the reviewer stopped before the end of its turn"
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use serde_json::json;

    use super::*;
    use crate::reviewer::tools::tests::{judged, verdict};

    const KEY: &str = "the-provider/key";
    /// Two of the kinds that `entry` makes.
    const ERROR: u8 = 0;
    const READ: u8 = 1;

    /// Words that hold the key, or look like further lines of the journal.
    fn words() -> impl Strategy<Value = String> {
        let read = json!({"type": "call", "call": "read a", "is_read": true}).to_string();
        let end = json!({"type": "end", "verdict": verdict(&[])}).to_string();
        let parts = [KEY, "\n", "\r", "\"}", "\\", "é", &read, &end].map(str::to_owned);
        prop::collection::vec(prop::sample::select(parts.to_vec()), 0..6)
            .prop_map(|parts| parts.concat())
    }

    fn entry(kind: u8, text: String) -> Entry {
        match kind {
            ERROR => Entry::Error { text },
            READ => Entry::Call { call: text, is_read: true, error: None },
            2 => Entry::Call { call: text.clone(), is_read: false, error: Some(text) },
            3 => Entry::Update { update: json!({"type": "call", "is_read": true, "text": text}) },
            4 => Entry::Model { name: text },
            5 => Entry::Note { text },
            _ => Entry::Said { text },
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn only_a_whole_journal_with_a_read_and_no_error_is_a_review(
            entries in prop::collection::vec((0..7_u8, words()), 0..6), cut: Index,
        ) {
            let mut stream = Vec::new();
            let mut journal = CallJournal::new(&mut stream, Some(KEY.to_owned()));
            for (kind, text) in entries.clone() {
                journal.add(&entry(kind, text)).unwrap();
            }
            journal.add(&Entry::End { verdict: Some(verdict(&[1])) }).unwrap();
            prop_assert!(!String::from_utf8_lossy(&stream).contains(KEY));

            let has = |wanted: u8| entries.iter().any(|(kind, _)| *kind == wanted);
            let findings = judged(&stream).ok().map(|review| review.blocking.len());
            prop_assert_eq!(findings, (has(READ) && !has(ERROR)).then_some(1));
            prop_assert!(judged(&stream[..cut.index(stream.len() - 1)]).is_err());
        }
    }
}
