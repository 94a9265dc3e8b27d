//! Decides whether a stream amounts to a review. The decision is the same for every reviewer.
//!
//! It has two steps. [`Judge`] reads the stream, and returns a [`Turn`] if it ended successfully
//! with a final message. [`Turn::review`] then accepts that message as a verdict if it is valid,
//! the reviewer wrote nothing, and the reviewer had read something first.
//!
//! The order of events matters. A model that calls `read` and gives its verdict in the same message
//! has not seen the file yet. So only the reads that ended before the verdict's message began
//! count.
//!
//! The judge also collects the trajectory, which lists the reviewer's steps in one short row each.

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
const ROW_CHARACTERS: usize = 160;
/// A long trajectory keeps this many rows of its start, and as many of its end.
const ROWS_AT_EACH_END: usize = 2_500;

/// A turn that ended successfully with a final message. [`Turn::review`] checks that message.
pub struct Turn {
    /// The final message, which should contain the verdict.
    pub answer: String,
    /// How many tool calls came before the final message began.
    pub tool_calls: usize,
    /// How many of those were successful reads.
    pub reads: usize,
    /// Whether the CLI has compacted or cut the conversation.
    pub lost_history: bool,
    /// Why the verdict cannot count as a review, although its findings are kept.
    pub unproven: Option<Failure>,
    /// Whether the model had no tools, and so could read nothing but the prompt.
    pub had_no_tools: bool,
    /// Why the CLI's own sandbox could not start a command.
    pub sandbox_error: Option<String>,
    /// Whether the CLI's own transcript shows that it ran with permission to write.
    pub could_write: bool,
    /// False if the output was plain text and no stream, so that it shows no tool calls at all.
    pub has_events: bool,
    /// Whether words may come before the verdict in the final message.
    may_have_prose: bool,
    pub writes: Vec<String>,
    pub refused_writes: Vec<String>,
    pub trajectory: Vec<Row>,
    pub model: Option<String>,
    /// The effort that the CLI's own transcript shows.
    pub effort: Option<String>,
    pub usage: Usage,
    pub session: Option<String>,
}

/// Reads a stream line by line. [`Judge::finish`] returns the outcome.
pub struct Judge<'a> {
    /// The directories to strip from every path in the result. That is done before a text is
    /// shortened, which could leave half of a path.
    roots: &'a Roots,
    decoder: Box<dyn Decoder>,
    state: State,
    /// The output so far, for as long as no line of it was an event.
    plain_text: Option<String>,
    last_line_malformed: bool,
}

/// The number of tool calls, and of successful reads, up to some point of the stream.
#[derive(Clone, Copy, Default)]
struct Tally {
    calls: usize,
    reads: usize,
}

/// What the events so far add up to.
#[derive(Default)]
struct State {
    now: Tally,
    /// The tally when the current message began.
    before_message: Tally,
    /// The tally when the message with the verdict began.
    before_answer: Tally,
    lost_history: bool,
    unproven: Option<Failure>,
    had_no_tools: bool,
    sandbox_error: Option<String>,
    answer: Option<FinalMessage>,
    /// True if no tool call, retry or end of turn has come since the latest verdict.
    no_call_since_answer: bool,
    ended: bool,
    /// An error from which the CLI has not recovered yet. The next message clears it.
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
    pub fn new(decoder: Box<dyn Decoder>, roots: &'a Roots) -> Self {
        Self {
            roots,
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
        self.last_line_malformed =
            self.decoder.decode(trimmed, &mut |event| self.state.apply(event, self.roots)).is_err();
        if !self.last_line_malformed {
            self.plain_text = None;
            return;
        }
        if trimmed.starts_with('{') {
            // The broken event may have been the real verdict, so an earlier one must not count in
            // its place.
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

    /// Returns the turn, or fails unless it ended successfully and with a final message.
    pub fn finish(self) -> Result<Turn> {
        let mut state = self.state;
        match self.plain_text {
            Some(plain) if plain.is_empty() => {
                return Err(no_verdict(format!("empty output, {}", self.decoder.unfinished())));
            }
            Some(plain) if self.decoder.may_be_plain_text() => {
                return Ok(State::default().into_turn(stripped(&plain, self.roots), false));
            }
            _ => {}
        }
        if let Some(error) = state.fatal.as_ref().or(state.trouble.as_ref()) {
            let kind = cause::classify(error).unwrap_or(FailureKind::NoVerdict);
            return Err(Failure::new(
                kind,
                format!("{ERROR_EVENT}{}", text::clip(&self.roots.strip(error), 600)),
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
                let turn = state.into_turn(stripped(&answer, self.roots), true);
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
    fn apply(&mut self, event: Event<'_>, roots: &Roots) {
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
            Event::Step { event, text } => self.trajectory.push(event, &roots.strip(&text)),
            Event::Call { event, text } => {
                self.trajectory.push(event, &roots.strip(&text));
                self.now.calls += 1;
                self.no_call_since_answer = false;
            }
            Event::Output { is_read } => self.now.reads += usize::from(is_read),
            Event::RefusedWrite(what) => note_write(&mut self.refused_writes, &roots.strip(&what)),
            Event::Wrote(what) => note_write(&mut self.writes, &roots.strip(&what)),
            Event::AnswerPlaced => self.before_answer = self.before_message,
            Event::Answer(answer) => {
                // If a second verdict directly follows the first and lacks some of its findings, we
                // cannot tell which one the model means, so neither counts.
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

impl Turn {
    /// Returns the verdict, as parsed by `check`. Fails if the reviewer wrote or was allowed to, if
    /// the final message is not a valid verdict, or if no read came before it.
    ///
    /// No read is required of a model without tools, of an unproven verdict, or of plain text. The
    /// caller has to look at `had_no_tools`, `unproven` and `has_events` for those.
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
            return Err(no_verdict("empty verdict"));
        }
        let parsed = match serde_json::from_str(unfenced(&self.answer)) {
            Ok(json) => Some(check(json)),
            Err(_) if self.may_have_prose => decoding::closing_verdict(&self.answer, check),
            Err(_) => None,
        };
        let Some(parsed) = parsed else {
            let start = text::clip(&self.answer, 120);
            return Err(no_verdict(format!("not a verdict: final message is not JSON: {start}")));
        };
        let answer = parsed.map_err(no_verdict)?;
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

/// Whether `earlier` is a verdict with a finding that `later` lacks. Some CLIs force the model's
/// narration into the schema too, but that has no findings, so a real verdict may replace it.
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

/// Strips the roots from the paths in a final message. In JSON a path may be escaped, so its
/// strings are decoded first.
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

fn note_write(writes: &mut Vec<String>, what: &str) {
    if writes.len() < LISTED_WRITES {
        writes.push(text::clip(what, 160));
    }
}

/// The inside of a message that is nothing but one Markdown code fence.
fn unfenced(message: &str) -> &str {
    let message = message.trim();
    let inside = message.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(message, |inside| inside.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}

/// One step of the trajectory.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub event: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
}

/// The reviewer's steps. Its size is bounded, since the middle of a long stream is left out.
#[derive(Default)]
struct Trajectory {
    first: Vec<Row>,
    last: VecDeque<Row>,
    omitted: usize,
}

impl Trajectory {
    fn push(&mut self, event: &str, text: &str) {
        let row = Row {
            event: text::clip(event, ROW_CHARACTERS),
            text: text::clip(text, ROW_CHARACTERS),
        };
        if self.first.len() < ROWS_AT_EACH_END {
            return self.first.push(row);
        }
        if self.last.len() == ROWS_AT_EACH_END {
            self.last.pop_front();
            self.omitted += 1;
        }
        self.last.push_back(row);
    }

    fn into_rows(self) -> Vec<Row> {
        let gap = (self.omitted > 0)
            .then(|| Row { event: "omitted".to_owned(), text: text::count(self.omitted, "step") });
        self.first.into_iter().chain(gap).chain(self.last).collect()
    }
}
