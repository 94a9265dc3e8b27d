//! One call of a model's API: turn after turn, until it has handed in a verdict.

use serde_json::Value;

use super::ApiAdapter;
use super::conversation::{Conversation, lost_tools};
use super::server::{Credentials, Server};
use super::wire::{ModelReply, Stop};
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::text;
use crate::reviewer::call::{Call, CallEnd};
use crate::reviewer::constraints::{Account, CliConstraints, Sandbox};
use crate::reviewer::profile::Profile;
use crate::reviewer::project::Project;
use crate::reviewer::stream::Decoder;
use crate::reviewer::stream::decoding::closing_verdict;
use crate::reviewer::tools::Toolbox;
use crate::reviewer::tools::journal::{Entry, JournalDecoder};
use crate::reviewer::tools::specs::VERDICT;
use crate::reviewer::{Adapter, Host};

const MOST_TURNS: usize = 40;
/// The last turns are for the verdict alone.
const CLOSING_TURNS: usize = 3;
/// A miss is a reply with neither a tool call nor a verdict, or a verdict that is not accepted.
const MOST_MISSES: usize = 4;
/// Kept free in the window for an answer, or a quarter of a small window.
const ANSWER_TOKENS: u64 = 8_000;
/// Code takes more, and some scripts a little less.
const BYTES_PER_TOKEN: u64 = 2;

const WITHOUT_TOOLS: &str = "\nYou have no tools after all, so what was said of reading files does not apply. Answer from this prompt alone, with the JSON object.";

pub struct ApiSession<'a> {
    adapter: &'a ApiAdapter,
    prompt: &'a str,
    conversation: Conversation<'a>,
    toolbox: Toolbox,
    misses: usize,
}

impl<'a> ApiSession<'a> {
    pub fn new(
        adapter: &'a ApiAdapter,
        call: &'a Call<'a>,
        server: Server<'a>,
        toolbox: Toolbox,
    ) -> Self {
        let conversation = Conversation::new(adapter, call, server, toolbox.specs());
        Self { adapter, prompt: call.prompt, conversation, toolbox, misses: 0 }
    }

    /// If the call fails after the model has reported findings, they are handed on with the failure.
    pub fn run(mut self) -> Result<()> {
        self.conversation.record(&Entry::Model { name: self.conversation.model().to_owned() })?;
        let proven = self.proven_verdict();
        let strays = self.conversation.stray_answers();
        let verdict = match proven {
            Ok(verdict) => self.toolbox.with_findings_of(verdict, strays),
            Err(failure) => {
                strays.iter().for_each(|answer| self.toolbox.keep_findings(answer));
                let findings = self.toolbox.paid_findings().filter(|_| !failure.is_cancelled());
                let Some(findings) = findings else { return Err(failure) };
                self.conversation.record(&Entry::Unproven { failure })?;
                findings.clone()
            }
        };
        self.conversation.record(&Entry::End { verdict: Some(verdict) })
    }

    fn proven_verdict(&mut self) -> Result<Value> {
        let verdict = match (self.take_turns(), self.toolbox.verdict()) {
            (Err(failure), _) if failure.is_cancelled() => return Err(failure),
            // A verdict that was sent back for a ruling has been paid for, and stands if nothing comes of that.
            (_, Some(verdict)) => verdict.clone(),
            (Err(failure), _) => return Err(failure),
            (Ok(()), _) => {
                let reason = "the turn ended without a valid call of the `verdict` tool";
                return Err(Failure::new(FailureKind::NoVerdict, reason));
            }
        };
        self.conversation.settle_doubt()?;
        Ok(verdict)
    }

    /// Goes on until the model has handed in a verdict, or has missed too often.
    fn take_turns(&mut self) -> Result<()> {
        for turn in 1..=MOST_TURNS {
            let reply = if turn == 1 { self.first_reply()? } else { self.next_reply()? };
            if !reply.text.trim().is_empty() {
                self.conversation.record(&Entry::Said { text: reply.text.clone() })?;
            }
            let checked =
                self.conversation.check_count(&reply).and_then(|()| self.check_stop(&reply));
            if let Err(failure) = checked {
                self.conversation.add_stray_answers(reply.answers());
                return Err(failure);
            }
            self.answer(reply, turn)?;
            if self.toolbox.is_done() || self.misses == MOST_MISSES {
                return Ok(());
            }
        }
        let reason = format!("the model gave none in {MOST_TURNS} turns");
        Err(Failure::new(FailureKind::NoVerdict, reason))
    }

    /// The first reply, which shows whether the model has tools.
    fn first_reply(&mut self) -> Result<ModelReply> {
        let reply = if self.adapter.has_tools { self.conversation.next_reply()? } else { None };
        let reply = match reply {
            Some(reply)
                if !reply.calls.is_empty() || !self.conversation.server_drops_tools(&reply)? =>
            {
                return Ok(reply);
            }
            without_tools => without_tools,
        };
        self.conversation.record(&Entry::WithoutTools)?;
        self.conversation.drop_tools();
        match reply {
            Some(reply) if self.answer_in(&reply.text).is_some() => return Ok(reply),
            unused => {
                self.conversation.add_stray_answers(unused.iter().flat_map(ModelReply::answers))
            }
        }
        self.conversation.start_over(&format!("{}{WITHOUT_TOOLS}", self.prompt));
        self.next_reply()
    }

    fn next_reply(&mut self) -> Result<ModelReply> {
        if !self.conversation.has_tools() {
            self.conversation.hold_to_schema(self.toolbox.schema());
        }
        self.conversation.next_reply()?.ok_or_else(lost_tools)
    }

    /// Adds the reply to the history, and our answer to it.
    fn answer(&mut self, reply: ModelReply, turn: usize) -> Result<()> {
        self.toolbox.begin_message();
        if !self.conversation.has_tools() {
            self.toolbox.excuse_from_reading();
        }
        self.toolbox.room =
            if turn + CLOSING_TURNS >= MOST_TURNS { 0 } else { self.room_after(&reply) };
        self.conversation.add_reply(&reply);
        if reply.calls.is_empty() || !self.conversation.has_tools() {
            return self.answer_text(&reply.text);
        }
        let mut results = Vec::new();
        for call in reply.calls {
            let result = self.toolbox.call(&call.name, &call.arguments);
            self.conversation.record(&result.entry)?;
            if call.name == VERDICT && call.arguments.is_string() {
                self.conversation.add_stray_answers([call.arguments.clone()]);
            }
            results.push((call, result));
        }
        let is_miss = results.iter().any(|(call, result)| call.name == VERDICT && result.is_error);
        self.misses += usize::from(is_miss);
        self.conversation.add_results(&results);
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
        let answer = self.answer_in(said);
        if answer.is_none() {
            // It may still hold findings, as when words follow the verdict.
            self.conversation.add_stray_answers([Value::from(said)]);
        }
        let objection = match answer {
            Some(answer) => {
                let result = self.toolbox.call(VERDICT, &answer);
                self.conversation.record(&result.entry)?;
                result.text
            }
            // Its verdict was sent back for a ruling, and it has none to give.
            None if self.toolbox.verdict().is_some() => {
                self.misses = MOST_MISSES;
                return Ok(());
            }
            None if !self.conversation.has_tools() => "Answer with the one JSON object.".to_owned(),
            None => format!("Go on: read with your tools, and then call `{VERDICT}`."),
        };
        self.misses += 1;
        self.conversation.add_user_message(&objection);
        Ok(())
    }

    /// Fails unless the model has stopped of its own accord.
    fn check_stop(&self, reply: &ModelReply) -> Result<()> {
        let ended = format!("the model's answer ended with `{}`", text::clip(&reply.stop, 60));
        let too_large = |why: &str| Failure::new(FailureKind::TooLarge, format!("{ended}, {why}"));
        let window_hint = self.adapter.window_hint(None);
        let less_thought = "lower --effort, since thinking counts against that limit";
        let (written, asked) = (reply.usage.output_tokens, reply.limit);
        Err(match reply.stop() {
            Stop::Done => return Ok(()),
            Stop::OutputLimit
                if asked.is_some() && written.is_none_or(|tokens| Some(tokens) >= asked) =>
            {
                too_large(&format!("at the output limit of {} tokens", asked.unwrap_or_default()))
                    .with_hint(format!("{less_thought}, or lower `section_kb`"))
            }
            // A local server uses the same word for a window that is full.
            Stop::OutputLimit => {
                let mut why = "at the server's output limit".to_owned();
                why.extend(written.map(|tokens| format!(" of {tokens} tokens")));
                why.extend(asked.map(|tokens| format!(", although we allowed {tokens}")));
                too_large(&why).with_hint(format!(
                    "raise it on the server, or {less_thought}; if it has none, {window_hint}"
                ))
            }
            Stop::FullWindow => too_large("so its window is full").with_hint(window_hint),
            Stop::Refused => Failure::new(FailureKind::Refusal, ended),
            Stop::Fault | Stop::Unknown => Failure::new(FailureKind::NoVerdict, ended),
        })
    }

    /// The bytes of results that the window still takes.
    fn room_after(&self, reply: &ModelReply) -> usize {
        let Some(window) = self.adapter.context_tokens.map(u64::from) else { return usize::MAX };
        let for_answer = Some(ANSWER_TOKENS.min(window / 4));
        let taken = [reply.usage.input_tokens, reply.usage.output_tokens, for_answer];
        let free = taken.into_iter().flatten().fold(window, u64::saturating_sub);
        (free * BYTES_PER_TOKEN).try_into().unwrap_or(usize::MAX)
    }
}

impl ApiAdapter {
    fn credentials(&self) -> Result<Credentials> {
        let key_variable = self.key_variable.as_deref();
        Credentials::from_environment(self.endpoint.wire, key_variable, &self.header_variables)
    }
}

impl Adapter for ApiAdapter {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn constraints(&self, _project: &Project) -> Result<CliConstraints> {
        let payer = Some(format!("the account at {}", self.endpoint.host()));
        Ok(CliConstraints {
            obstacle: self.credentials().err(),
            account: Account { payer, ..Account::default() },
            ..CliConstraints::default()
        })
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let server = Server::new(self, self.credentials()?, call.stall, host);
        let session = ApiSession::new(self, call, server, Toolbox::open(call)?);
        Ok(session.run().map_or_else(CallEnd::Stopped, |()| CallEnd::Exited(0)))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(JournalDecoder)
    }

    fn is_installed(&self) -> bool {
        true
    }

    fn version(&self) -> Result<String> {
        Ok(self.model.clone())
    }

    fn default_model(&self) -> Option<&str> {
        Some(&self.model)
    }

    fn sandbox(&self) -> Result<Sandbox> {
        Ok(Sandbox::Needless)
    }

    fn waits_for_provider(&self) -> bool {
        true
    }
}
