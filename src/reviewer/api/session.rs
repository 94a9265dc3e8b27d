//! One call of a model's API: turn after turn, until it has handed in a verdict.

use serde_json::Value;

use super::ApiAdapter;
use super::chat;
use super::count::{TokenFloor, least_tokens};
use super::doubt::{PromptDoubt, TokenCounts};
use super::server::Server;
use super::wire::{ModelReply, ModelRequest, text_at, user_message};
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::stream::{Usage, closing_verdict};
use crate::domain::text;
use crate::reviewer::call::SYSTEM_TEXT;
use crate::reviewer::tools::journal::{CallJournal, Entry};
use crate::reviewer::tools::{ToolSpec, Toolbox, VERDICT};
use crate::reviewer::{Call, Host};

const MOST_TURNS: usize = 40;
/// The last turns are for the verdict alone.
const CLOSING_TURNS: usize = 3;
/// A miss is a reply with neither a tool call nor a verdict, or a verdict that is not accepted.
const MOST_MISSES: usize = 4;
/// The least limit that every format takes.
const PROBE_TOKENS: u32 = 16;
const PADDING_WORDS: usize = 200;
/// Kept free in the window for an answer, or a quarter of a small window.
const ANSWER_TOKENS: u64 = 8_000;
/// Code takes more, and some scripts a little less.
const BYTES_PER_TOKEN: u64 = 2;

const WITH_TOOLS: &str = "Hand that answer in with the `verdict` tool.";
const WITHOUT_TOOLS: &str = "\nYou have no tools after all, so what was said of reading files does not apply. Answer from this prompt alone, with the JSON object.";

pub struct ApiSession<'a> {
    adapter: &'a ApiAdapter,
    call: &'a Call<'a>,
    server: Server<'a>,
    toolbox: Toolbox,
    journal: CallJournal<&'a mut dyn Host>,
    /// Empty for a model without tools.
    tools: Vec<ToolSpec>,
    /// Whether the latest request held the answer to its schema. A probe does the same, to count alike.
    wants_schema: bool,
    /// The conversation so far. It is never trimmed.
    history: Vec<Value>,
    /// How many of its items the latest request held.
    sent_items: usize,
    /// What the server counted for that request.
    sent_tokens: u64,
    floor: TokenFloor,
    doubt: PromptDoubt,
    usage: Usage,
    misses: usize,
}

impl<'a> ApiSession<'a> {
    pub fn new(
        adapter: &'a ApiAdapter,
        call: &'a Call<'a>,
        server: Server<'a>,
        toolbox: Toolbox,
        journal: CallJournal<&'a mut dyn Host>,
    ) -> Self {
        let tools = toolbox.specs();
        let offered = Value::from_iter(tools.iter().map(chat::function));
        Self {
            adapter,
            call,
            server,
            tools,
            wants_schema: false,
            toolbox,
            journal,
            history: vec![user_message(call.prompt)],
            sent_items: 0,
            sent_tokens: 0,
            floor: TokenFloor::new(call.prompt),
            doubt: PromptDoubt::new(call.prompt, &format!("{SYSTEM_TEXT}{offered}")),
            usage: Usage::default(),
            misses: 0,
        }
    }

    pub fn run(mut self) -> Result<()> {
        self.journal.add(&Entry::Model { name: self.model().to_owned() })?;
        let mut reply = self.first_reply()?;
        for turn in 1.. {
            match self.take(reply, turn) {
                Err(failure) if self.can_do_without(&failure) => break,
                taken => taken?,
            }
            let has_verdict = self.toolbox.verdict().is_some();
            if self.toolbox.is_done()
                || self.misses == MOST_MISSES
                || has_verdict && turn == MOST_TURNS
            {
                break;
            }
            if turn == MOST_TURNS {
                let reason = format!("the model gave none in {MOST_TURNS} turns");
                return Err(Failure::new(FailureKind::NoVerdict, reason));
            }
            reply = match self.next_reply() {
                Err(failure) if self.can_do_without(&failure) => break,
                reply => reply?,
            };
        }
        if self.toolbox.verdict().is_some() && self.doubt.remains() {
            self.check_with_padding()?;
        }
        self.journal.add(&Entry::End { verdict: self.toolbox.verdict().cloned() })
    }

    /// Whether the call can end well in spite of the failure. A verdict that was sent back for a ruling
    /// has been paid for, and stands if nothing comes of that.
    fn can_do_without(&self, failure: &Failure) -> bool {
        self.toolbox.verdict().is_some() && !failure.is_cancelled()
    }

    /// The first reply, which shows whether the model has tools.
    fn first_reply(&mut self) -> Result<ModelReply> {
        if !self.adapter.has_tools {
            return self.reply_without_tools(None);
        }
        let Some(reply) = self.send(None)? else { return self.reply_without_tools(None) };
        self.check_count(&reply)?;
        if reply.calls.is_empty() && self.server_drops_tools(&reply)? {
            return self.reply_without_tools(Some(reply));
        }
        Ok(reply)
    }

    /// A reply to the prompt alone. An `earlier` one will do if it ends in an answer.
    fn reply_without_tools(&mut self, earlier: Option<ModelReply>) -> Result<ModelReply> {
        self.journal.add(&Entry::WithoutTools)?;
        self.tools.clear();
        if let Some(reply) = earlier.filter(|reply| self.answer_in(&reply.text).is_some()) {
            return Ok(reply);
        }
        let prompt = format!("{}{WITHOUT_TOOLS}", self.call.prompt);
        self.history = vec![user_message(&prompt)];
        self.floor = TokenFloor::new(&prompt);
        self.doubt = PromptDoubt::new(&prompt, SYSTEM_TEXT);
        self.next_reply()
    }

    /// Sends the latest request again with a longer prompt. It counts more only if the server keeps
    /// the prompt, and all of it.
    fn check_with_padding(&mut self) -> Result<()> {
        let padding = " padding".repeat(PADDING_WORDS);
        let mut padded = self.history[..self.sent_items].to_vec();
        padded[0] = user_message(&(text_at(&padded[0]["content"]) + &padding));
        let least = self.sent_tokens.saturating_add(least_tokens(&padding));
        match self.count_tokens(&padded)? {
            counted if counted < least => Err(self.dropped_input(counted, least)),
            _ => Ok(()),
        }
    }

    /// Some servers leave out the tools without a word. The prompt then counts the same without them.
    fn server_drops_tools(&mut self, reply: &ModelReply) -> Result<bool> {
        let tools = std::mem::take(&mut self.tools);
        let without = self.count_tokens(&[user_message(self.call.prompt)]);
        self.tools = tools;
        match without {
            Err(failure) if failure.is_cancelled() => Err(failure),
            without => Ok(without.ok() == reply.input_tokens),
        }
    }

    fn count_tokens(&mut self, history: &[Value]) -> Result<u64> {
        let reply = self.send(Some(history))?.ok_or_else(lost_tools)?;
        self.counted(&reply)
    }

    fn next_reply(&mut self) -> Result<ModelReply> {
        self.wants_schema = self.tools.is_empty();
        let reply = self.send(None)?.ok_or_else(lost_tools)?;
        self.check_count(&reply)?;
        Ok(reply)
    }

    /// Sends the history, or else a `probe`: one of which only the count is wanted.
    fn send(&mut self, probe: Option<&[Value]>) -> Result<Option<ModelReply>> {
        let request = ModelRequest {
            host: self.adapter.endpoint.host(),
            model: self.model(),
            effort: self.call.effort,
            context_tokens: self.adapter.context_tokens,
            system: &format!("{} {WITH_TOOLS}", SYSTEM_TEXT.trim_end()),
            history: probe.unwrap_or(&self.history),
            tools: &self.tools,
            schema: self.wants_schema.then(|| self.toolbox.schema()),
            most_tokens: probe.map(|_| PROBE_TOKENS),
        };
        let note_retry = |failure: &Failure| {
            self.journal.add(&Entry::Note { text: format!("trying again after: {failure}") })
        };
        let Some(reply) = self.server.ask(&request, note_retry)? else { return Ok(None) };
        self.usage.add(&Usage {
            input_tokens: reply.input_tokens,
            cached_input_tokens: reply.cached_tokens,
            output_tokens: reply.output_tokens,
            ..Usage::default()
        });
        self.journal.add(&Entry::Usage(self.usage.clone()))?;
        Ok(Some(reply))
    }

    fn model(&self) -> &'a str {
        self.call.model.unwrap_or(&self.adapter.model)
    }

    fn counted(&self, reply: &ModelReply) -> Result<u64> {
        reply.input_tokens.filter(|tokens| *tokens > 0).ok_or_else(|| {
            let host = self.adapter.endpoint.host();
            let reason = format!(
                "{host} reports no `usage`, so nothing shows that its model got the whole change"
            );
            Failure::unlabelled(FailureKind::Policy, reason)
                .with_hint("use a server that counts the tokens of a prompt, or another reviewer")
        })
    }

    fn check_count(&mut self, reply: &ModelReply) -> Result<()> {
        let counted = self.counted(reply)?;
        if !self.floor.admits(counted) {
            return Err(self.dropped_input(counted, self.floor.least()));
        }
        self.sent_items = self.history.len();
        self.sent_tokens = counted;
        self.doubt.add_counts(TokenCounts {
            input: counted,
            cached: reply.cached_tokens.unwrap_or(0),
            output: reply.output_tokens.unwrap_or(0),
        });
        Ok(())
    }

    fn dropped_input(&self, counted: u64, least: u64) -> Failure {
        let reason = format!(
            "the server has dropped input: it counted {counted} tokens where we sent at least {least}"
        );
        Failure::new(FailureKind::TooLarge, reason)
            .with_hint(self.adapter.window_hint(Some(counted.max(self.floor.highest()))))
    }

    /// Adds the reply to the history, and our answer to it.
    fn take(&mut self, reply: ModelReply, turn: usize) -> Result<()> {
        if !reply.text.trim().is_empty() {
            self.journal.add(&Entry::Said { text: reply.text.clone() })?;
        }
        self.check_stop(&reply.stop)?;
        self.toolbox.begin_message();
        if self.tools.is_empty() {
            self.toolbox.excuse_from_reading();
        }
        self.toolbox.room =
            if turn + CLOSING_TURNS >= MOST_TURNS { 0 } else { self.room_after(&reply) };
        self.history.extend(reply.items);
        if reply.calls.is_empty() || self.tools.is_empty() {
            return self.answer_text(&reply.text);
        }
        let mut results = Vec::new();
        for call in reply.calls {
            let result = self.toolbox.call(&call.name, &call.arguments);
            self.journal.add(&result.entry)?;
            self.floor.add_result(&result.text);
            self.doubt.add_text(&result.text);
            results.push((call, result));
        }
        let is_miss = results.iter().any(|(call, result)| call.name == VERDICT && result.is_error);
        self.misses += usize::from(is_miss);
        self.history.extend(self.adapter.endpoint.wire.results(&results));
        Ok(())
    }

    /// The JSON object with which a message ends, if it looks like an answer and is the only one.
    fn answer_in(&self, said: &str) -> Option<Value> {
        let is_answer = |object: Value| {
            let mut keys = self.toolbox.schema()["properties"].as_object().into_iter().flatten();
            let has_key = keys.any(|(key, _)| object.get(key).is_some());
            has_key.then_some(object).ok_or_else(String::new)
        };
        closing_verdict(said, is_answer)?.ok()
    }

    /// A message that ends in a verdict counts as handing it in.
    fn answer_text(&mut self, said: &str) -> Result<()> {
        let objection = match self.answer_in(said) {
            Some(answer) => {
                let result = self.toolbox.call(VERDICT, &answer);
                self.journal.add(&result.entry)?;
                result.text
            }
            // Its verdict was sent back for a ruling, and it has none to give.
            None if self.toolbox.verdict().is_some() => {
                self.misses = MOST_MISSES;
                return Ok(());
            }
            None if self.tools.is_empty() => "Answer with the one JSON object.".to_owned(),
            None => format!("Go on: read with your tools, and then call `{VERDICT}`."),
        };
        self.misses += 1;
        self.floor.add_user_message(&objection);
        self.doubt.add_text(&objection);
        self.history.push(user_message(&objection));
        Ok(())
    }

    /// Fails unless the model has stopped of its own accord.
    fn check_stop(&self, stop: &str) -> Result<()> {
        let reason = format!("the model's answer ended with `{}`", text::clip(stop, 60));
        match stop {
            "stop" | "end_turn" | "eos" | "completed" | "tool_calls" | "tool_use" => Ok(()),
            "length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" => {
                Err(Failure::new(FailureKind::TooLarge, reason).with_hint(format!(
                    "either the server limits the answer, or {}",
                    self.adapter.window_hint(None)
                )))
            }
            "refusal" | "content_filter" => Err(Failure::new(FailureKind::Refusal, reason)),
            _ => Err(Failure::new(FailureKind::NoVerdict, reason)),
        }
    }

    /// The bytes of results that the window still takes.
    fn room_after(&self, reply: &ModelReply) -> usize {
        let Some(window) = self.adapter.context_tokens.map(u64::from) else { return usize::MAX };
        let taken = [reply.input_tokens, reply.output_tokens, Some(ANSWER_TOKENS.min(window / 4))];
        let free = taken.into_iter().flatten().fold(window, u64::saturating_sub);
        (free * BYTES_PER_TOKEN).try_into().unwrap_or(usize::MAX)
    }
}

fn lost_tools() -> Failure {
    Failure::new(FailureKind::NoVerdict, "the server has stopped taking tools")
}
