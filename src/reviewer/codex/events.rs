//! The stream of `codex exec --json`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use super::servers;
use crate::reviewer::stream::json::{self, Text, text_of};
use crate::reviewer::stream::{Decoder, Emit, Event, FinalMessage, Malformed, Usage, cause, noise};
use crate::reviewer::tools;
use crate::sandbox::confinement::Override;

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
struct Message {
    message: String,
}

#[derive(Deserialize)]
struct Change {
    path: String,
}

const ACTIONS: &[&str] = &["command_execution", "mcp_tool_call", "file_change"];

#[derive(Default)]
pub struct CodexDecoder {
    /// A policy has codex ask for approval, or has another model give it. It takes both to write.
    asks_approval: bool,
    approves_by_model: bool,
}

impl CodexDecoder {
    /// codex reports in these words each requirement that sets one of our settings aside.
    fn overridden(&mut self, message: &str) -> Option<Override> {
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

impl Decoder for CodexDecoder {
    fn decode(&mut self, line: &str, emit: &mut Emit<'_>) -> Result<(), Malformed> {
        let Some(line) = json::event::<Line<'_>>(line, &["item.completed", "turn.failed"])? else {
            return Ok(());
        };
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
                let message = line.error.and_then(Text::parse::<Message>);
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
                // Whatever it said before was said on the way to this.
                emit(Event::Answer(FinalMessage::Commentary));
            }
            ("item.completed", Some(item)) => {
                if is_notice && let Some(found) = self.overridden(&text_of(item.message)) {
                    emit(Event::Overridden(found));
                }
                completed(&item, emit);
            }
            _ => {}
        }
        Ok(())
    }

    fn unfinished(&self) -> &'static str {
        "stream cut mid-turn"
    }
}

fn completed(item: &Item<'_>, emit: &mut Emit<'_>) {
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
                    .is_none_or(|output| noise::has_content(&call, &output.decode()));
            emit(Event::Output { is_read });
            if item.exit_code.is_some() {
                emit(Event::OwnToolRan);
            }
            if !succeeded
                && let Some(words) = cause::sandbox_refusal(&text_of(item.aggregated_output))
            {
                emit(Event::SandboxFailed(words));
            }
            if !succeeded && noise::looks_like_write(&call) {
                emit(Event::RefusedWrite(call.into()));
            }
        }
        "file_change" => {
            let changes = item.changes.and_then(Text::parse::<Vec<Change>>).unwrap_or_default();
            let paths =
                changes.into_iter().map(|change| change.path).collect::<Vec<_>>().join(", ");
            emit(Event::Step { event, text: Cow::Borrowed(&paths) });
            emit(if succeeded { Event::Wrote(paths) } else { Event::RefusedWrite(paths) });
        }
        "mcp_tool_call" if servers::is_ours(&text_of(item.server)) => {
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
