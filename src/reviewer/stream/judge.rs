//! The one rule for when a stream is a review.
//!
//! The reviewer's steps, one short row each, bounded however long the stream is.

use std::collections::VecDeque;

use serde::Serialize;
use serde_json::Value;

use super::{Decoder, Event, FinalMessage, Usage, cause, decoding};
use crate::base::error::{Failure, FailureKind, Result, Scope};
use crate::base::roots::Roots;
use crate::base::text;
use crate::sandbox::confinement::sandbox_fix;

const PLAIN_TEXT_BYTES: usize = 8 << 20;
const LISTED_WRITES: usize = 100;
const ERROR_EVENT: &str = "error event: ";

/// What had happened at some point of the stream.
#[derive(Clone, Copy, Default)]
struct Tally {
    calls: usize,
    reads: usize,
}

/// A turn that ended well with an answer.
pub struct Turn {
    pub answer: String,
    /// Tool calls and successful reads before the answer's message began.
    pub tool_calls: usize,
    pub reads: usize,
    /// Whether the stream shows that the model's history was compacted or cut.
    pub lost_history: bool,
    /// Why the answer is no review, although its findings are kept.
    pub unproven: Option<Failure>,
    /// The model had no tools, so it could read nothing beside the prompt.
    pub had_no_tools: bool,
    /// Why the CLI's sandbox could not start a command.
    pub sandbox_error: Option<String>,
    /// Whether the CLI's own record shows that it ran with leave to write.
    pub could_write: bool,
    /// False for a bare verdict, where the stream shows no tool at all.
    pub has_events: bool,
    /// Whether words may come before the verdict in the answer.
    may_have_prose: bool,
    pub writes: Vec<String>,
    pub refused_writes: Vec<String>,
    pub trajectory: Vec<Row>,
    pub model: Option<String>,
    /// The effort that the CLI's own record shows.
    pub effort: Option<String>,
    pub usage: Usage,
    pub session: Option<String>,
}

pub struct Judge<'a> {
    /// Taken out of every path in the result, before any text is cut short.
    hidden: &'a Roots,
    decoder: Box<dyn Decoder>,
    state: State,
    /// The output so far, for as long as no line of it was an event.
    plain_text: Option<String>,
    last_line_malformed: bool,
}

#[derive(Default)]
struct State {
    now: Tally,
    before_message: Tally,
    before_answer: Tally,
    lost_history: bool,
    unproven: Option<Failure>,
    had_no_tools: bool,
    sandbox_error: Option<String>,
    answer: Option<FinalMessage>,
    /// No call, retry or end of turn has come since the latest answer.
    no_call_since_answer: bool,
    ended: bool,
    trouble: Option<String>,
    fatal: Option<String>,
    writes: Vec<String>,
    refused_writes: Vec<String>,
    trajectory: Trajectory,
    model: Option<String>,
    usage: Usage,
    session: Option<String>,
}

impl<'a> Judge<'a> {
    pub fn new(decoder: Box<dyn Decoder>, hidden: &'a Roots) -> Self {
        Self {
            hidden,
            decoder,
            state: State::default(),
            plain_text: Some(String::new()),
            last_line_malformed: false,
        }
    }

    pub fn line(&mut self, line: &str) {
        let trimmed = line.trim();
        if trimmed.is_empty() {
            return;
        }
        self.last_line_malformed = self
            .decoder
            .decode(trimmed, &mut |event| self.state.apply(event, self.hidden))
            .is_err();
        if !self.last_line_malformed {
            self.plain_text = None;
            return;
        }
        if trimmed.starts_with('{') {
            // The torn event may have been the real answer, so an earlier one cannot stand in.
            self.state.answer = None;
        }
        if let Some(plain) = self.plain_text.as_mut().filter(|plain| plain.len() < PLAIN_TEXT_BYTES)
        {
            plain.extend([line, "\n"]);
        }
    }

    /// The tokens that the stream has reported so far, however the turn ends.
    pub fn usage(&self) -> &Usage {
        &self.state.usage
    }

    /// The turn, if it ended well and with an answer.
    pub fn finish(self) -> Result<Turn> {
        let mut state = self.state;
        match self.plain_text {
            Some(plain) if plain.is_empty() => {
                return Err(no_verdict(format!("empty output, {}", self.decoder.unfinished())));
            }
            Some(plain) if self.decoder.may_be_plain_text() => {
                return Ok(State::default().into_turn(stripped(&plain, self.hidden), false));
            }
            _ => {}
        }
        if let Some(error) = state.fatal.as_ref().or(state.trouble.as_ref()) {
            let kind = cause::classify(error).unwrap_or(FailureKind::NoVerdict);
            return Err(Failure::new(
                kind,
                format!("{ERROR_EVENT}{}", text::clip(&self.hidden.strip(error), 600)),
            ));
        }
        if self.last_line_malformed {
            return Err(no_verdict("malformed trailing line (stream truncated mid-write)"));
        }
        if !state.ended {
            return Err(no_verdict(self.decoder.unfinished()));
        }
        match state.answer.take() {
            Some(FinalMessage::Text(answer)) => {
                let turn = state.into_turn(stripped(&answer, self.hidden), true);
                Ok(Turn { may_have_prose: !self.decoder.enforces_schema(), ..turn })
            }
            Some(FinalMessage::Commentary) => {
                Err(no_verdict("the last message is only commentary"))
            }
            Some(FinalMessage::Several) => Err(no_verdict("two verdicts in one message")),
            Some(FinalMessage::NotHandedIn) => {
                Err(no_verdict("the turn ended without a valid call of the `verdict` tool"))
            }
            None => Err(no_verdict("empty verdict: the turn ended without a final message")),
        }
    }
}

impl State {
    fn apply(&mut self, event: Event<'_>, hidden: &Roots) {
        match event {
            // The monitor acts on these while the reviewer runs.
            Event::Progress | Event::Overridden(_) | Event::Unconnected => {}
            Event::OwnToolRan | Event::OurToolsMissing | Event::Doing(_) => {}
            Event::SandboxFailed(words) => self.sandbox_error = Some(words),
            Event::TurnStarted => {
                self.now = Tally::default();
                (self.before_message, self.answer, self.ended) = (self.now, None, false);
            }
            Event::MessageStarted => {
                (self.before_message, self.ended, self.trouble) = (self.now, false, None);
            }
            Event::Step { event, text } => self.trajectory.push(event, &hidden.strip(&text)),
            Event::Call { event, text } => {
                self.trajectory.push(event, &hidden.strip(&text));
                self.now.calls += 1;
                self.no_call_since_answer = false;
            }
            Event::Output { is_read } => self.now.reads += usize::from(is_read),
            Event::RefusedWrite(what) => list(&mut self.refused_writes, &hidden.strip(&what)),
            Event::Wrote(what) => list(&mut self.writes, &hidden.strip(&what)),
            Event::AnswerPlaced => self.before_answer = self.before_message,
            Event::Answer(answer) => {
                let overwrites = match (&self.answer, &answer) {
                    (Some(FinalMessage::Text(earlier)), FinalMessage::Text(later)) => {
                        drops_findings(earlier, later)
                    }
                    (Some(FinalMessage::Several), FinalMessage::Text(_)) => true,
                    _ => false,
                };
                self.answer = Some(if overwrites && self.no_call_since_answer {
                    FinalMessage::Several
                } else {
                    answer
                });
                self.no_call_since_answer = true;
            }
            Event::Trouble(words) => {
                (self.trouble, self.no_call_since_answer) = (Some(words), false)
            }
            Event::Fatal(words) => self.fatal = self.fatal.take().or(Some(words)),
            Event::Ended => (self.ended, self.no_call_since_answer) = (true, false),
            Event::HistoryLost => self.lost_history = true,
            Event::Unproven(failure) => self.unproven = Some(failure),
            Event::WithoutTools => self.had_no_tools = true,
            Event::Model(model) => self.model = Some(model),
            Event::Usage(usage) => self.usage = usage,
            Event::Session(id) => self.session = Some(id),
        }
    }

    fn into_turn(self, answer: String, has_events: bool) -> Turn {
        Turn {
            answer,
            tool_calls: self.before_answer.calls,
            reads: self.before_answer.reads,
            lost_history: self.lost_history,
            unproven: self.unproven,
            had_no_tools: self.had_no_tools,
            sandbox_error: self.sandbox_error,
            could_write: false,
            has_events,
            may_have_prose: false,
            writes: self.writes,
            refused_writes: self.refused_writes,
            trajectory: self.trajectory.into_rows(),
            model: self.model,
            effort: None,
            usage: self.usage,
            session: self.session,
        }
    }
}

/// Whether `earlier` is a verdict with findings that `later` would replace. Narration that a
/// CLI forces into the schema has none.
pub fn drops_findings(earlier: &str, later: &str) -> bool {
    let Some(earlier) = json_object(earlier) else { return false };
    let later = json_object(later).unwrap_or_default();
    for (key, list) in &earlier {
        let kept = later.get(key).and_then(Value::as_array);
        for item in list.as_array().into_iter().flatten() {
            if item.is_object() && !kept.is_some_and(|kept| kept.contains(item)) {
                return true;
            }
        }
    }
    false
}

/// The answer without the roots. In JSON a path may be escaped, so its strings are decoded first.
fn stripped(answer: &str, roots: &Roots) -> String {
    match serde_json::from_str::<Value>(unfenced(answer)) {
        Ok(mut json) => {
            text::map_strings(&mut json, &|words| roots.strip(words));
            json.to_string()
        }
        Err(_) => roots.strip(answer),
    }
}

fn json_object(message: &str) -> Option<serde_json::Map<String, Value>> {
    serde_json::from_str(unfenced(message)).ok()
}

fn no_verdict(cause: impl Into<String>) -> Failure {
    Failure::new(FailureKind::NoVerdict, cause)
}

/// Whether the CLI itself reported this failure in its stream.
pub fn is_error_event(failure: &Failure) -> bool {
    failure.reason.contains(ERROR_EVENT)
}

fn list(writes: &mut Vec<String>, what: &str) {
    if writes.len() < LISTED_WRITES {
        writes.push(text::clip(what, 160));
    }
}

impl Turn {
    /// The answer of a reviewer that read something first and wrote nothing, once `check`
    /// has accepted its shape.
    pub fn review<T>(&self, check: impl Fn(Value) -> Result<T, String>) -> Result<T> {
        if !self.writes.is_empty() {
            let reason = format!("completed file change: {}", self.writes.join(", "));
            return Err(Failure::new(FailureKind::Wrote, reason).with_hint(
                "check `git status` for what it changed, then run `rubber-duck doctor`",
            ));
        }
        if self.could_write {
            let reason =
                "the CLI ran with leave to write, so a managed setting has overridden ours";
            return Err(Failure::new(FailureKind::Policy, reason)
                .with_hint("use another reviewer, or ask the CLI's administrator"));
        }
        if self.reads == 0
            && let Some(words) = &self.sandbox_error
        {
            let reason = format!("it passed our probe, and then started no command ({words})");
            let hint = sandbox_fix(words).map(str::to_owned);
            let failure = Failure { hint, ..Failure::new(FailureKind::Sandbox, reason) };
            return Err(failure.with_scope(Scope::Reviewer));
        }
        if self.answer.trim().is_empty() {
            return Err(no_verdict("empty verdict".to_owned()));
        }
        let checked = match serde_json::from_str(unfenced(&self.answer)) {
            Ok(json) => Some(check(json)),
            Err(_) if self.may_have_prose => decoding::closing_verdict(&self.answer, check),
            Err(_) => None,
        };
        let Some(checked) = checked else {
            let start = text::clip(&self.answer, 120);
            return Err(no_verdict(format!("not a verdict: final message is not JSON: {start}")));
        };
        let answer = checked.map_err(no_verdict)?;
        if self.has_events && self.reads == 0 && !self.had_no_tools && self.unproven.is_none() {
            return Err(no_verdict(match self.tool_calls {
                0 => "no tool calls before the final message".to_owned(),
                calls => format!(
                    "no tool calls before the final message read anything ({calls} failed, were denied or cut, or brought no content)"
                ),
            }));
        }
        Ok(answer)
    }
}

/// The inside of a message that is nothing but one Markdown code fence.
fn unfenced(message: &str) -> &str {
    let message = message.trim();
    let inside = message.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(message, |inside| inside.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}

const ROW_CHARACTERS: usize = 160;
/// Rows kept at each end.
const KEPT: usize = 2_500;

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub event: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
}

#[derive(Default)]
pub struct Trajectory {
    first: Vec<Row>,
    last: VecDeque<Row>,
    omitted: usize,
}

impl Trajectory {
    pub fn push(&mut self, event: &str, text: &str) {
        let row = Row {
            event: text::clip(event, ROW_CHARACTERS),
            text: text::clip(text, ROW_CHARACTERS),
        };
        if self.first.len() < KEPT {
            return self.first.push(row);
        }
        if self.last.len() == KEPT {
            self.last.pop_front();
            self.omitted += 1;
        }
        self.last.push_back(row);
    }

    pub fn into_rows(self) -> Vec<Row> {
        let gap = (self.omitted > 0)
            .then(|| Row { event: "omitted".to_owned(), text: text::count(self.omitted, "step") });
        self.first.into_iter().chain(gap).chain(self.last).collect()
    }
}
