//! Decodes the output of `copilot --output-format json` into [`Event`]s, and reads copilot's
//! session log.
//!
//! Each line of the output is a JSON object with a `type`. The verdict is the text of the last
//! `assistant.message`, and a `result` line ends the turn. copilot cannot hold its model to a
//! schema, so other words may come before the verdict.
//!
//! The output does not always show that copilot has compacted or cut the conversation. When the
//! tool results of one message overflow the context window, copilot removes them and asks the model
//! again, and the output still shows each as delivered. Only the session log in `COPILOT_HOME`
//! tells, so the functions at the end read it after the call.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;

use crate::reviewer::stream::decoding::{self, Text, text_of};
use crate::reviewer::stream::{Decoder, Emit, Event, FinalMessage, Malformed, Usage};
use crate::reviewer::tools;
use crate::reviewer::tools::mcp::SERVER;
use crate::sys::files;

const READING_TOOLS: &[&str] = &["view", "rg", "grep", "bash"];
/// The prefix that copilot puts before the name of each of rubber-duck's tools.
const OUR_PREFIX: &str = "duck-";
const WRITING_TOOLS: &[&str] = &["create", "edit", "apply_patch", "write"];
/// How the result of a successful tool call starts when it shows the model no code.
const PLACEHOLDERS: &[&str] =
    &["No matches found", "No files ", "File too large to read", "Output too large to read"];
/// The types of line that must parse. A line of any other type is skipped if it does not.
const ESSENTIAL_TYPES: &[&str] =
    &["assistant.message", "tool.execution_complete", "session.error", "abort", "result"];

/// The messages that must remain in a conversation besides the latest tool results: the system
/// message, the prompt, and the message that made the calls.
const MESSAGES_BESIDE_RESULTS: usize = 3;

/// One line of the stream.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    data: Option<Data<'a>>,
    exit_code: Option<i64>,
    usage: Option<Text<'a>>,
}

/// The details of a line. Each type of line sets only some of the fields.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    tool_requests: Option<Vec<Text<'a>>>,
    model: Option<Text<'a>>,
    phase: Option<Text<'a>>,
    tool_call_id: Option<Text<'a>>,
    tool_name: Option<Text<'a>>,
    arguments: Option<Text<'a>>,
    success: Option<bool>,
    result: Option<ToolResult<'a>>,
    tool_telemetry: Option<Text<'a>>,
    error_type: Option<Text<'a>>,
    status_code: Option<Text<'a>>,
    message: Option<Text<'a>>,
    reason: Option<Text<'a>>,
    servers: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct ToolResult<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
struct Telemetry<'a> {
    #[serde(borrow)]
    properties: Properties<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties<'a> {
    #[serde(borrow)]
    large_output_avoided: Option<Text<'a>>,
    view_type: Option<Text<'a>>,
}

/// The arguments of copilot's own tools that say what a call is about.
#[derive(Default, Deserialize)]
struct Arguments {
    command: Option<String>,
    pattern: Option<String>,
    path: Option<String>,
}

/// The `usage` of the `result` line.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Totals {
    premium_requests: Option<f64>,
    session_duration_ms: Option<f64>,
    code_changes: CodeChanges,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CodeChanges {
    files_modified: Vec<String>,
}

#[derive(Default)]
pub struct CopilotDecoder {
    /// The tool calls whose results have not come yet, by id. Each has the tool's name, and the
    /// command, pattern or path that the call is about.
    pending: HashMap<String, (String, String)>,
}

impl Decoder for CopilotDecoder {
    fn decode(&mut self, line: &str, emit: &mut Emit<'_>) -> Result<(), Malformed> {
        let Some(line) = decoding::event::<Line<'_>>(line, ESSENTIAL_TYPES)? else { return Ok(()) };
        let event = &*line.r#type;
        // These types are no progress, since a failing request repeats them without end.
        if !["model.", "session.", "assistant.turn_"].iter().any(|prefix| event.starts_with(prefix))
        {
            emit(Event::Progress);
        }
        let data = line.data.unwrap_or_default();
        match event {
            "assistant.message" => decode_message(&data, emit),
            "tool.execution_start" => self.decode_tool_call(&data, emit),
            "tool.execution_complete" => self.decode_tool_result(&data, emit),
            "session.error" => {
                let (message, kind) = (text_of(data.message), text_of(data.error_type));
                let status = data.status_code.map(|code| format!(", HTTP {}", code.json()));
                emit(Event::Fatal(format!("{message} ({kind}{})", status.unwrap_or_default())));
            }
            // This line comes before the model is called.
            "session.mcp_servers_loaded" if data.servers.is_some_and(lacks_our_server) => {
                emit(Event::OurToolsMissing)
            }
            "session.truncation" => emit(Event::HistoryLost),
            "session.compaction_complete" if data.success != Some(false) => {
                emit(Event::HistoryLost)
            }
            "abort" => emit(Event::Fatal(format!("aborted ({})", text_of(data.reason)))),
            "result" => decode_result(
                line.exit_code,
                line.usage.and_then(Text::parse).unwrap_or_default(),
                emit,
            ),
            _ => {}
        }
        Ok(())
    }

    fn unfinished(&self) -> &'static str {
        "stream ended without a result event"
    }

    fn enforces_schema(&self) -> bool {
        false
    }

    fn may_be_plain_text(&self) -> bool {
        true
    }
}

impl CopilotDecoder {
    fn decode_tool_call(&mut self, data: &Data<'_>, emit: &mut Emit<'_>) {
        let tool = text_of(data.tool_name).into_owned();
        let arguments: Arguments = data.arguments.and_then(Text::parse).unwrap_or_default();
        let words = [arguments.command, arguments.pattern, arguments.path];
        let target = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let call = match tool.strip_prefix(OUR_PREFIX) {
            Some(our_tool) => {
                tools::label(our_tool, &data.arguments.and_then(Text::parse).unwrap_or_default())
            }
            None => format!("{tool} {target}"),
        };
        emit(Event::Call { event: "tool_use", text: call.into() });
        self.pending.insert(text_of(data.tool_call_id).into(), (tool, target));
    }

    fn decode_tool_result(&mut self, data: &Data<'_>, emit: &mut Emit<'_>) {
        let Some((tool, target)) = self.pending.remove(&*text_of(data.tool_call_id)) else {
            return;
        };
        let failed = data.success == Some(false);
        let text = data.result.as_ref().and_then(|result| result.content);
        let has_content = || !failed && !is_only_a_notice(data) && text.is_none_or(brings_content);
        if let Some(our_tool) = tool.strip_prefix(OUR_PREFIX) {
            emit(Event::Output {
                is_read: has_content() && tools::is_read(our_tool, &text_of(text)),
            });
        } else if READING_TOOLS.contains(&tool.as_str()) {
            emit(Event::Output { is_read: has_content() });
            if !failed {
                emit(Event::OwnToolRan);
            }
        }
        let writes = WRITING_TOOLS.contains(&tool.as_str());
        if failed && (writes || tool == "bash" && decoding::looks_like_write(&target)) {
            emit(Event::RefusedWrite(format!("{tool} {target}")));
        } else if writes {
            emit(Event::Wrote(format!("{tool} {target}")));
        }
    }
}

fn lacks_our_server(servers: Text<'_>) -> bool {
    let servers = servers.parse::<Vec<serde_json::Value>>();
    servers.is_some_and(|servers| servers.iter().all(|server| server["name"] != SERVER))
}

fn decode_message(data: &Data<'_>, emit: &mut Emit<'_>) {
    let text = text_of(data.content);
    let calls_tools = data.tool_requests.as_ref().is_some_and(|requests| !requests.is_empty());
    emit(Event::MessageStarted);
    emit(Event::AnswerPlaced);
    emit(Event::Answer(if calls_tools || text_of(data.phase) == "commentary" {
        FinalMessage::Commentary
    } else {
        FinalMessage::Text(text.to_string())
    }));
    if let Some(model) = data.model {
        emit(Event::Model(model.decode().into()));
    }
    if !text.is_empty() {
        emit(Event::Step { event: "text", text });
    }
}

fn decode_result(exit_code: Option<i64>, totals: Totals, emit: &mut Emit<'_>) {
    emit(Event::Step { event: "result", text: "".into() });
    emit(Event::Usage(Usage {
        premium_requests: totals.premium_requests,
        duration_ms: totals.session_duration_ms.map(|milliseconds| milliseconds as u64),
        ..Usage::default()
    }));
    totals.code_changes.files_modified.into_iter().for_each(|path| emit(Event::Wrote(path)));
    emit(match exit_code {
        None | Some(0) => Event::Ended,
        Some(code) => Event::Fatal(format!("result with exit code {code}")),
    });
}

/// Whether the call reports success although the model got only a notice or a directory listing.
fn is_only_a_notice(data: &Data<'_>) -> bool {
    let telemetry: Telemetry<'_> = data.tool_telemetry.and_then(Text::parse).unwrap_or_default();
    let Properties { large_output_avoided, view_type } = telemetry.properties;
    large_output_avoided.is_some_and(|avoided| matches!(avoided.json(), "true" | "\"true\""))
        || text_of(view_type) == "directory"
}

/// Whether a tool's result shows the model any code.
fn brings_content(content: Text<'_>) -> bool {
    let content = content.decode();
    let start = content.trim_start();
    // For an empty file the stream has a made-up diff, although the model got nothing.
    !start.is_empty()
        && !start.trim_end().ends_with("@@ -1,0 +1,0 @@")
        && !PLACEHOLDERS.iter().any(|placeholder| start.starts_with(placeholder))
}

/// One line of the session log.
#[derive(Deserialize)]
struct LogEntry<'a> {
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

/// Whether copilot compacted or cut the conversation at all. `home` is the call's `COPILOT_HOME`.
pub fn lost_history(home: &Path) -> bool {
    session_logs(home).any(shows_lost_history)
}

/// Whether copilot cut tool results out of the conversation before the model had seen them. This is
/// the launcher's test, which is more lenient than [`lost_history`].
pub fn dropped_unsent_output(home: &Path) -> bool {
    session_logs(home).any(shows_dropped_output)
}

fn session_logs(home: &Path) -> impl Iterator<Item = impl BufRead> {
    let sessions = std::fs::read_dir(home.join("session-state")).into_iter().flatten().flatten();
    sessions
        .filter_map(|session| files::open_regular(&session.path().join("events.jsonl")).ok())
        .map(BufReader::new)
}

fn shows_lost_history(log: impl BufRead) -> bool {
    log.split(b'\n').map_while(Result::ok).any(|line| {
        let Ok(entry) = serde_json::from_slice::<LogEntry<'_>>(&line) else { return false };
        match entry.r#type {
            "session.truncation" => true,
            "session.compaction_complete" => {
                entry.data.and_then(Text::parse::<Compaction>).is_none_or(|done| done.success)
            }
            _ => false,
        }
    })
}

fn shows_dropped_output(log: impl BufRead) -> bool {
    let mut unsent = 0;
    for line in log.split(b'\n').map_while(Result::ok) {
        let Ok(entry) = serde_json::from_slice::<LogEntry<'_>>(&line) else { continue };
        match entry.r#type {
            "assistant.message" => unsent = 0,
            "tool.execution_complete" => unsent += 1,
            // A cut removes the oldest messages first, which is harmless since the model has read
            // them. It has reached the unsent results if too few messages are left.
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
        assert!(shows_dropped_output(log(2).as_bytes()));
        assert!(!shows_dropped_output(log(4).as_bytes()));
    }
}
