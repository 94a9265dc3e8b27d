//! The stream of a reviewer that uses our tools. We write every line of it ourselves.

use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::error::Result;
use crate::domain::stream::{Decoder, Emit, Event, FinalMessage, Malformed, ToolOutput, Usage};
use crate::domain::text;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    Model {
        name: String,
    },
    /// The model's words beside its tool calls.
    Said {
        text: String,
    },
    /// What an agent reports of its turn, as it came.
    Update {
        update: Value,
    },
    /// A call of one of our tools.
    Call {
        call: String,
        is_read: bool,
        error: Option<String>,
    },
    /// Something that we did about the model or its server, such as a retry.
    Note {
        text: String,
    },
    Usage(Usage),
    HistoryLost,
    WithoutTools,
    Error {
        text: String,
    },
    /// The end of the call, with the verdict that the tool has accepted.
    End {
        verdict: Option<Value>,
    },
}

pub struct CallJournal<W> {
    stream: W,
    /// Kept out of every entry.
    key: Option<String>,
}

impl<W: Write> CallJournal<W> {
    pub fn new(stream: W, key: Option<String>) -> Self {
        // A local server's stand-in, such as `ollama`, would be found in any text.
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
                emit(Event::Output(ToolOutput { call: &call, is_read }));
            }
            Entry::Note { text } => emit(Event::Step { event: "note", text: text.into() }),
            Entry::Usage(usage) => emit(Event::Usage(usage)),
            Entry::HistoryLost => emit(Event::HistoryLost),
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
