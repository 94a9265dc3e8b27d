//! Decodes the output of `codex exec --json` into [`Event`]s, and reads codex's transcript.
//!
//! Each line of the output is a JSON object with a `type`. Most are `item.completed`, whose item is
//! a message, a command or a tool call. The verdict is the turn's last `agent_message`.
//!
//! Some things appear only in the transcript that codex saves for each session: that it compacted
//! the conversation, the settings with which the turn really ran, and the model. So
//! [`read_transcript`] reads that file after the call.

use std::borrow::Cow;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::{PROFILE, switches};
use crate::base::error::Result;
use crate::reviewer::stream::decoding::{self, Text, text_of};
use crate::reviewer::stream::{
    Decoder, Emit, Event, FinalMessage, Malformed, Transcript, Usage, cause,
};
use crate::reviewer::tools;
use crate::sandbox::confinement::Override;

/// The types of item in which the model does something, as opposed to saying something.
const ACTIONS: &[&str] = &["command_execution", "mcp_tool_call", "file_change"];

/// One line of the stream. Each type of line sets only some of the fields.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    item: Option<Item<'a>>,
    message: Option<Text<'a>>,
    error: Option<Text<'a>>,
    usage: Option<Text<'a>>,
    thread_id: Option<Text<'a>>,
}

/// One step of the turn. Each type of item sets only some of the fields.
#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    text: Option<Text<'a>>,
    phase: Option<Text<'a>>,
    command: Option<Text<'a>>,
    aggregated_output: Option<Text<'a>>,
    exit_code: Option<Text<'a>>,
    status: Option<Text<'a>>,
    changes: Option<Text<'a>>,
    server: Option<Text<'a>>,
    tool: Option<Text<'a>>,
    arguments: Option<Text<'a>>,
    result: Option<Text<'a>>,
    query: Option<Text<'a>>,
    message: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct ErrorMessage {
    message: String,
}

#[derive(Deserialize)]
struct ChangedFile {
    path: String,
}

#[derive(Default)]
pub struct CodexDecoder {
    /// Whether a policy has codex ask for approval to leave its sandbox.
    asks_approval: bool,
    /// Whether a policy has another model give that approval. It takes both for codex to write.
    approves_by_model: bool,
}

impl Decoder for CodexDecoder {
    fn decode(&mut self, line: &str, emit: &mut Emit<'_>) -> Result<(), Malformed> {
        let Some(line) = decoding::event::<Line<'_>>(line, &["item.completed", "turn.failed"])?
        else {
            return Ok(());
        };
        // Errors and warnings are no progress, or endless retries would never count as a stall.
        let is_notice =
            line.r#type == "error" || line.item.as_ref().is_some_and(|item| item.r#type == "error");
        if !is_notice {
            emit(Event::Progress);
        }
        match (&*line.r#type, line.item) {
            ("thread.started", _) => emit(Event::Session(text_of(line.thread_id).into())),
            ("turn.started", _) => emit(Event::TurnStarted),
            ("turn.completed", _) => {
                emit(Event::Usage(line.usage.and_then(Text::parse::<Usage>).unwrap_or_default()));
                emit(Event::Ended);
            }
            ("turn.failed", _) => {
                let message = line.error.and_then(Text::parse::<ErrorMessage>);
                emit(Event::Fatal(message.map_or("turn.failed".into(), |error| error.message)));
            }
            ("error", _) => {
                let text = text_of(line.message);
                if text.contains("error sending request") {
                    emit(Event::Unconnected);
                }
                emit(Event::Trouble(text.to_string()));
                emit(Event::Step { event: "error", text });
            }
            ("item.started", Some(item)) if ACTIONS.contains(&&*item.r#type) => {
                // The model goes on working, so its previous message was not the verdict.
                emit(Event::Answer(FinalMessage::Commentary));
            }
            ("item.completed", Some(item)) => {
                if is_notice && let Some(found) = self.parse_override(&text_of(item.message)) {
                    emit(Event::Overridden(found));
                }
                decode_item(&item, emit);
            }
            _ => {}
        }
        Ok(())
    }

    fn unfinished(&self) -> &'static str {
        "stream cut mid-turn"
    }
}

impl CodexDecoder {
    /// Parses the warning that codex gives for each of our settings that a requirement overrides.
    /// `None` for any other message.
    fn parse_override(&mut self, message: &str) -> Option<Override> {
        let (start, _) = message.split_once("` is disallowed by requirements")?;
        let setting = start.rsplit('`').next()?;
        self.asks_approval |= setting == "approval_policy";
        self.approves_by_model |= setting == "approvals_reviewer";
        let can_write = match setting {
            "approval_policy" | "approvals_reviewer" => {
                self.asks_approval && self.approves_by_model
            }
            "web_search" | "web_search_mode" => false,
            _ => !message.contains("to required value `:read-only`"),
        };
        let source = message.rsplit_once("(set by ").and_then(|(_, rest)| rest.strip_suffix(')'));
        let source = source.unwrap_or("a requirement of codex's administrator");
        Some(Override { what: format!("{source} overrides our {setting}"), can_write })
    }
}

fn decode_item(item: &Item<'_>, emit: &mut Emit<'_>) {
    let event = &*item.r#type;
    let status = text_of(item.status);
    let succeeded = matches!(&*status, "" | "completed");
    match event {
        "agent_message" => {
            let text = text_of(item.text);
            emit(Event::MessageStarted);
            emit(Event::AnswerPlaced);
            emit(Event::Answer(match &*text_of(item.phase) {
                "commentary" => FinalMessage::Commentary,
                _ => FinalMessage::Text(text.to_string()),
            }));
            emit(Event::Step { event, text });
        }
        "command_execution" => {
            let call = text_of(item.command);
            let succeeded = succeeded && item.exit_code.is_none_or(|code| code.json() == "0");
            emit(Event::Call { event, text: Cow::Borrowed(&call) });
            let is_read = succeeded
                && item
                    .aggregated_output
                    .is_none_or(|output| decoding::has_content(&call, &output.decode()));
            emit(Event::Output { is_read });
            if item.exit_code.is_some() {
                emit(Event::OwnToolRan);
            }
            if !succeeded
                && let Some(words) = cause::sandbox_refusal(&text_of(item.aggregated_output))
            {
                emit(Event::SandboxFailed(words));
            }
            if !succeeded && decoding::looks_like_write(&call) {
                emit(Event::RefusedWrite(call.into()));
            }
        }
        "file_change" => {
            let changes =
                item.changes.and_then(Text::parse::<Vec<ChangedFile>>).unwrap_or_default();
            let paths =
                changes.into_iter().map(|change| change.path).collect::<Vec<_>>().join(", ");
            emit(Event::Step { event, text: Cow::Borrowed(&paths) });
            emit(if succeeded { Event::Wrote(paths) } else { Event::RefusedWrite(paths) });
        }
        "mcp_tool_call" if switches::is_our_server(&text_of(item.server)) => {
            let tool = text_of(item.tool);
            let [arguments, result] = [item.arguments, item.result]
                .map(|json| json.and_then(Text::parse::<Value>).unwrap_or_default());
            emit(Event::Call { event, text: tools::label(&tool, &arguments).into() });
            let text = result["content"][0]["text"].as_str().filter(|_| succeeded);
            emit(Event::Output { is_read: text.is_some_and(|text| tools::is_read(&tool, text)) });
        }
        "mcp_tool_call" => emit(Event::Call { event, text: text_of(item.tool) }),
        _ => {
            let text = item.text.or(item.message).or(item.query).or(item.tool);
            emit(Event::Step { event, text: text_of(text) });
        }
    }
}

#[derive(Deserialize)]
struct TranscriptLine<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    payload: Option<Text<'a>>,
}

/// Reads the transcript of the session with this id. `None` if there is none.
pub fn read_transcript(session: &str) -> Result<Option<Transcript>> {
    let Some(file) = find_transcript(session) else { return Ok(None) };
    let mut transcript = Transcript::default();
    for line in BufReader::new(fs_err::File::open(file)?).split(b'\n') {
        if let Ok(line) = serde_json::from_slice(&line?) {
            add_transcript_line(&mut transcript, &line);
        }
    }
    Ok(Some(transcript))
}

fn add_transcript_line(transcript: &mut Transcript, line: &TranscriptLine<'_>) {
    let payload = || line.payload.and_then(Text::parse::<Value>).unwrap_or_default();
    match &*line.r#type {
        "compacted" => transcript.lost_history = true,
        "turn_context" => {
            let context = payload();
            transcript.could_write |= could_write(&context);
            [transcript.model, transcript.effort] =
                ["model", "effort"].map(|key| context[key].as_str().map(str::to_owned));
        }
        "response_item" if line.payload.is_some_and(|text| text.json().contains("bwrap: ")) => {
            let refusal = sandbox_error(&payload()["output"]);
            transcript.sandbox_error = refusal.or(transcript.sandbox_error.take());
        }
        _ => {}
    }
}

/// Whether the settings with which the turn really ran would let a command write, whoever set them.
fn could_write(context: &Value) -> bool {
    let differs = |value: &Value, wanted: &str| value.as_str().is_some_and(|word| word != wanted);
    let entries = context["permission_profile"]["file_system"]["entries"].as_array();
    differs(&context["sandbox_policy"]["type"], "read-only")
        || entries.into_iter().flatten().any(|entry| entry["access"] == "write")
        || context["approval_policy"] != "never" && differs(&context["approvals_reviewer"], "user")
}

/// bubblewrap's refusal to start, if a tool's output has one. The output is a string or a list of
/// blocks.
fn sandbox_error(output: &Value) -> Option<String> {
    match output {
        Value::String(text) => cause::sandbox_refusal(text),
        Value::Array(parts) => parts.iter().find_map(|part| sandbox_error(&part["text"])),
        _ => None,
    }
}

/// Finds `sessions/YYYY/MM/DD/rollout-<time>-<session>.jsonl`. The latest day is searched first.
/// The search does not stop there, since a clock that was once wrong may have left days after
/// today.
fn find_transcript(session: &str) -> Option<PathBuf> {
    let ending = format!("-{session}.jsonl");
    let newest_first = WalkDir::new(PROFILE.home_dir()?.join("sessions"))
        .follow_links(true)
        .max_depth(4)
        .sort_by(|a, b| b.file_name().cmp(a.file_name()));
    let mut files = newest_first.into_iter().flatten().map(walkdir::DirEntry::into_path);
    files.find(|path| path.to_string_lossy().ends_with(&ending))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_turn_could_write_by_its_sandbox_or_by_another_models_approval() {
        let context = |policy, approver, sandbox, access| {
            let profile =
                json!({"file_system": {"entries": [{"access": "read"}, {"access": access}]}});
            could_write(&json!({
                "approval_policy": policy, "approvals_reviewer": approver,
                "sandbox_policy": {"type": sandbox}, "permission_profile": profile,
            }))
        };
        assert!(!context("never", "auto_review", "read-only", "deny"));
        assert!(!context("on-request", "user", "read-only", "deny"));
        assert!(context("on-request", "auto_review", "read-only", "deny"));
        assert!(context("never", "user", "danger-full-access", "deny"));
        assert!(context("never", "user", "read-only", "write"));
    }
}
