//! Decodes the output of `claude -p --output-format stream-json` into [`Event`]s.
//!
//! Each line is a JSON object with a `type`. `assistant` lines carry the model's text and tool
//! calls, and several of them can share one message id. `user` lines carry the results of those
//! calls. A `result` line ends the turn, and repeats the verdict.
//!
//! The model gives its verdict by calling claude's `StructuredOutput` tool. It matters in which
//! message it does so: a verdict in the same message as a read was written before the model saw the
//! file.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::reviewer::stream::decoding::{self, Text, text_of};
use crate::reviewer::stream::judge::drops_findings;
use crate::reviewer::stream::{Decoder, Emit, Event, FinalMessage, Malformed, Usage};
use crate::reviewer::tools;
use crate::sandbox::confinement::Override;

/// The tool of claude's by which the model gives its verdict.
const VERDICT_TOOL: &str = "StructuredOutput";
/// The prefix that claude puts before the name of each of rubber-duck's tools.
const OUR_PREFIX: &str = "mcp__duck__";
/// How many earlier verdicts are kept, to recognise a `result` that comes late.
const REMEMBERED_VERDICTS: usize = 8;
const READING_TOOLS: &[&str] = &["Bash", "Read", "Grep"];
const WRITING_TOOLS: &[&str] = &["Write", "Edit", "MultiEdit", "NotebookEdit", "EnterWorktree"];
/// How the result of a successful tool call starts when it shows the model no code.
const PLACEHOLDERS: &[&str] = &[
    "<persisted-output>",
    "<system-reminder>",
    "<tool_use_error>",
    "(Bash completed with no output)",
    "(no content)",
    "(No output)",
    "No matches found",
    "No files found",
    "No entries at this offset",
    "Command running in background",
    "File unchanged since last read",
];

/// One line of the stream. Each type of line sets only some of the fields.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    subtype: Option<Text<'a>>,
    message: Option<Message<'a>>,
    /// Set if the line comes from a sub-agent.
    parent_tool_use_id: Option<Text<'a>>,
    error: Option<Text<'a>>,
    error_status: Option<Text<'a>>,
    model: Option<Text<'a>>,
    #[serde(rename = "permissionMode")]
    permission_mode: Option<Text<'a>>,
    rate_limit_info: Option<Text<'a>>,
    tools: Option<Text<'a>>,
}

/// A `permission_denied` line. It does not parse as a `Line`, since its `message` is a string.
#[derive(Deserialize)]
struct Denial {
    subtype: String,
    tool_name: String,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    #[serde(default)]
    content: Vec<Block<'a>>,
}

/// One part of a message: some text, a tool call or a tool's result.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    text: Option<Text<'a>>,
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    input: Option<Text<'a>>,
    tool_use_id: Option<Text<'a>>,
    content: Option<Text<'a>>,
    is_error: Option<bool>,
}

/// The arguments of claude's own tools that say what a call is about.
#[derive(Default, Deserialize)]
struct ToolInput {
    command: Option<String>,
    file_path: Option<String>,
    pattern: Option<String>,
    path: Option<String>,
}

#[derive(Deserialize)]
struct ResultEvent<'a> {
    #[serde(borrow)]
    subtype: Option<Text<'a>>,
    is_error: Option<bool>,
    result: Option<Text<'a>>,
    structured_output: Option<Text<'a>>,
    errors: Option<Text<'a>>,
    stop_reason: Option<Text<'a>>,
    usage: Option<Text<'a>>,
    total_cost_usd: Option<f64>,
    duration_ms: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
}

#[derive(Deserialize)]
struct RateLimit {
    #[serde(rename = "resetsAt")]
    resets_at: i64,
    status: String,
}

/// A tool call whose result has not come yet.
struct PendingCall {
    tool: String,
    /// The command, path or pattern that the call is about.
    target: String,
}

#[derive(Default)]
pub struct ClaudeDecoder {
    /// The id of the main agent's current message.
    message_id: Option<String>,
    verdicts_in_message: usize,
    /// Text in the current message that may be a verdict too, written out in place of a tool call.
    written_verdict: String,
    /// Whether the latest message with a verdict has more than one.
    has_two_verdicts: bool,
    /// The latest verdicts, oldest first.
    verdicts: Vec<Option<Value>>,
    /// By the id of the tool call.
    pending: HashMap<String, PendingCall>,
    /// The label of the latest API error, such as `rate_limit`, for the message of a failure.
    api_error: String,
}

impl Decoder for ClaudeDecoder {
    fn decode(&mut self, text: &str, emit: &mut Emit<'_>) -> Result<(), Malformed> {
        let Some(line) = decoding::event::<Line<'_>>(text, &["assistant", "result"])? else {
            if denies_our_tool(text) {
                emit(Event::OurToolsMissing);
            }
            return Ok(());
        };
        match (&*line.r#type, &line.message) {
            ("assistant", Some(message)) => self.decode_assistant(&line, message, emit),
            ("user", Some(message)) => self.decode_tool_results(message, emit),
            ("result", _) => {
                self.decode_result(&serde_json::from_str(text).map_err(|_| Malformed)?, emit)
            }
            ("system", _) => decode_system(&line, emit),
            ("rate_limit_event", _) => {
                let limit = line.rate_limit_info.and_then(Text::parse::<RateLimit>);
                let reset =
                    limit.filter(|limit| limit.status == "rejected").map(|limit| limit.resets_at);
                if let Some(time) =
                    reset.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok())
                {
                    self.api_error = format!("rate_limit, resets at {time}");
                }
            }
            ("stream_event", _) => emit(Event::Progress),
            _ => {}
        }
        Ok(())
    }

    fn unfinished(&self) -> &'static str {
        "stream ended without a verdict event"
    }
}

impl ClaudeDecoder {
    fn decode_assistant(&mut self, line: &Line<'_>, message: &Message<'_>, emit: &mut Emit<'_>) {
        // Keep a label that says the same and more, such as "rate_limit, resets at ...".
        match line.error {
            Some(error) if !self.api_error.starts_with(&*error.decode()) => {
                self.api_error = error.decode().into()
            }
            Some(_) => {}
            None => emit(Event::Progress),
        }
        let is_main = line.parent_tool_use_id.is_none();
        let id = message.id.map(|id| id.decode().into_owned());
        let is_verdict = |block: &Block<'_>| text_of(block.name) == VERDICT_TOOL;
        if is_main && id != self.message_id {
            (self.message_id, self.verdicts_in_message) = (id, 0);
            self.written_verdict.clear();
            emit(Event::MessageStarted);
        }
        for block in &message.content {
            match &*block.r#type {
                "text" => {
                    let text = text_of(block.text);
                    if is_main && text.trim_start().starts_with(['{', '`']) {
                        self.written_verdict = text.to_string();
                    }
                    emit(Event::Step { event: "text", text });
                }
                "tool_use" if is_verdict(block) && is_main => {
                    self.verdicts_in_message += 1;
                    let input = block.input.map_or("", Text::json);
                    self.has_two_verdicts = self.verdicts_in_message > 1
                        || drops_findings(&self.written_verdict, input);
                    self.verdicts.drain(..self.verdicts.len().saturating_sub(REMEMBERED_VERDICTS));
                    self.verdicts.push(block.input.and_then(Text::parse));
                    emit(Event::AnswerPlaced);
                }
                "tool_use" if !is_verdict(block) => self.decode_tool_call(block, emit),
                _ => {}
            }
        }
    }

    fn decode_tool_call(&mut self, block: &Block<'_>, emit: &mut Emit<'_>) {
        let tool = text_of(block.name).into_owned();
        if let Some(our_tool) = tool.strip_prefix(OUR_PREFIX) {
            let target =
                tools::label(our_tool, &block.input.and_then(Text::parse).unwrap_or_default());
            emit(Event::Call { event: "tool_use", text: target.as_str().into() });
            self.pending.insert(text_of(block.id).into(), PendingCall { tool, target });
            return;
        }
        let input: ToolInput = block.input.and_then(Text::parse).unwrap_or_default();
        let words = [input.command, input.file_path, input.pattern, input.path];
        let target = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        emit(Event::Call { event: "tool_use", text: format!("{tool} {target}").into() });
        self.pending.insert(text_of(block.id).into(), PendingCall { tool, target });
    }

    fn decode_tool_results(&mut self, message: &Message<'_>, emit: &mut Emit<'_>) {
        emit(Event::Progress);
        for block in message.content.iter().filter(|block| block.r#type == "tool_result") {
            let Some(PendingCall { tool, target }) =
                self.pending.remove(&*text_of(block.tool_use_id))
            else {
                continue;
            };
            let failed = block.is_error == Some(true);
            if let Some(our_tool) = tool.strip_prefix(OUR_PREFIX) {
                let text = block
                    .content
                    .map(text_of_result)
                    .filter(|text| !failed && !is_placeholder(text));
                emit(Event::Output {
                    is_read: text.is_some_and(|text| tools::is_read(our_tool, &text)),
                });
            } else if READING_TOOLS.contains(&tool.as_str()) {
                if !failed {
                    emit(Event::OwnToolRan);
                }
                let is_read = !failed
                    && block.content.is_none_or(|content| brings_content(&tool, &target, content));
                emit(Event::Output { is_read });
            }
            // Plan mode writes its plan into claude's config directory, which is harmless.
            let writes =
                WRITING_TOOLS.contains(&tool.as_str()) && !target.contains("/.claude/plans/");
            if failed && (writes || tool == "Bash" && decoding::looks_like_write(&target)) {
                emit(Event::RefusedWrite(format!("{tool} {target}")));
            } else if writes {
                emit(Event::Wrote(format!("{tool} {target}")));
            }
        }
    }

    fn decode_result(&self, outcome: &ResultEvent<'_>, emit: &mut Emit<'_>) {
        let (subtype, result) = (text_of(outcome.subtype), text_of(outcome.result));
        emit(Event::Progress);
        emit(Event::Step { event: "result", text: Cow::Borrowed(&subtype) });
        emit(Event::Usage(usage(outcome)));
        if text_of(outcome.stop_reason) == "refusal" {
            return emit(Event::Fatal(format!("stop_reason: refusal; {result}")));
        }
        if outcome.is_error == Some(true) || subtype.starts_with("error") {
            let errors = outcome.errors.and_then(Text::parse::<Vec<String>>).unwrap_or_default();
            let words = if errors.is_empty() { result.into_owned() } else { errors.join("; ") };
            let labels = [&*subtype, &self.api_error].join(" ");
            return emit(Event::Fatal(format!("{words} (result {})", labels.trim())));
        }
        let verdict: Option<Value> = outcome.structured_output.and_then(Text::parse);
        if verdict.is_some()
            && self.verdicts.contains(&verdict)
            && self.verdicts.last() != Some(&verdict)
        {
            // With a background agent, an earlier turn's result can come after a later verdict.
            return;
        }
        if self.verdicts.is_empty() || outcome.structured_output.is_none() {
            emit(Event::AnswerPlaced);
        }
        emit(Event::Answer(match outcome.structured_output {
            _ if self.has_two_verdicts => FinalMessage::Several,
            Some(verdict) => FinalMessage::Text(verdict.json().to_owned()),
            None => FinalMessage::Text(result.into_owned()),
        }));
        emit(Event::Ended);
    }
}

fn denies_our_tool(line: &str) -> bool {
    serde_json::from_str::<Denial>(line).is_ok_and(|denial| {
        denial.subtype == "permission_denied" && denial.tool_name.starts_with(OUR_PREFIX)
    })
}

fn decode_system(line: &Line<'_>, emit: &mut Emit<'_>) {
    match &*text_of(line.subtype) {
        "init" => {
            emit(Event::Progress);
            if let Some(model) = line.model {
                emit(Event::Model(model.decode().into()));
            }
            if line.tools.is_some_and(|tools| !tools.json().contains(OUR_PREFIX)) {
                emit(Event::OurToolsMissing);
            }
            let mode = text_of(line.permission_mode);
            if matches!(&*mode, "bypassPermissions" | "acceptEdits") {
                emit(Event::Wrote(format!("the session ran in permission mode {mode}")));
            }
        }
        "thinking_tokens" | "task_progress" => emit(Event::Progress),
        "compact_boundary" | "microcompact_boundary" => {
            emit(Event::Progress);
            emit(Event::HistoryLost);
        }
        "api_retry" => {
            // Without an HTTP status, the request never got a reply.
            if line.error_status.is_none() {
                emit(Event::Unconnected);
            }
            emit(Event::Step { event: "api_retry", text: text_of(line.error) });
        }
        // Our settings disable hooks, so this one comes from a policy. Not every policy is in a
        // file that we can read before the call.
        "hook_started" => {
            emit(Event::Overridden(Override::writing(
                "a managed setting has claude run hooks".into(),
            )));
        }
        _ => {}
    }
}

/// Whether the result of one of claude's own tools shows the model any code.
fn brings_content(tool: &str, target: &str, content: Text<'_>) -> bool {
    let content = content.decode();
    !is_placeholder(&content)
        && if tool == "Bash" {
            decoding::has_content(target, &content)
        } else {
            !content.trim().is_empty()
        }
}

fn is_placeholder(content: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| content.trim_start().starts_with(placeholder))
}

/// The text of an MCP tool's result, which is a string or a list of blocks.
fn text_of_result(content: Text<'_>) -> String {
    let content: Value = content.parse().unwrap_or_default();
    content.as_str().or(content[0]["text"].as_str()).unwrap_or_default().to_owned()
}

fn usage(outcome: &ResultEvent<'_>) -> Usage {
    let tokens = outcome.usage.and_then(Text::parse::<Tokens>);
    let input = |tokens: &Tokens| {
        let cached =
            tokens.cache_read_input_tokens.saturating_add(tokens.cache_creation_input_tokens);
        tokens.input_tokens.saturating_add(cached)
    };
    Usage {
        input_tokens: tokens.as_ref().map(input),
        cached_input_tokens: tokens.as_ref().map(|tokens| tokens.cache_read_input_tokens),
        output_tokens: tokens.as_ref().map(|tokens| tokens.output_tokens),
        cost_usd: outcome.total_cost_usd,
        premium_requests: None,
        duration_ms: outcome.duration_ms.map(|milliseconds| milliseconds as u64),
    }
}
