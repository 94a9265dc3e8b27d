//! One call of a model's API. It runs turn after turn, until the model has submitted a verdict.
//!
//! In each turn we send the conversation, check that the reply is complete and that the server
//! dropped no input, run the tools that the model called, and add their results. Everything is
//! written to the call's journal, which is later judged like the stream of any CLI.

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
/// This many turns at the end are reserved for the verdict, so a model that has read something can
/// read no more in them.
const CLOSING_TURNS: usize = 3;
/// The call ends after this many misses. A miss is a reply with neither a tool call nor a verdict,
/// or a verdict that is not accepted.
const MOST_MISSES: usize = 4;
/// The tokens that we keep free for the model's reply, but at most a quarter of its context window.
const REPLY_TOKENS: u64 = 8_000;
/// A cautious rate. Code has more bytes per token, and some non-Latin scripts have a few less.
const BYTES_PER_TOKEN: u64 = 2;

const WITHOUT_TOOLS: &str = "\nYou have no tools after all, so what was said of reading files does not apply. Answer from this prompt alone, with the JSON object.";

impl Adapter for ApiAdapter {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn constraints(&self, _project: &Project) -> Result<CliConstraints> {
        let payer = Some(format!("the account at {}", self.endpoint.host()));
        Ok(CliConstraints {
            obstacle: Credentials::from_environment(self).err(),
            account: Account { payer, ..Account::default() },
            ..CliConstraints::default()
        })
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let server = Server::new(self, Credentials::from_environment(self)?, call.stall, host);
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

/// The state of one call.
struct ApiSession<'a> {
    adapter: &'a ApiAdapter,
    prompt: &'a str,
    conversation: Conversation<'a>,
    toolbox: Toolbox,
    misses: usize,
}

impl<'a> ApiSession<'a> {
    fn new(
        adapter: &'a ApiAdapter,
        call: &'a Call<'a>,
        server: Server<'a>,
        toolbox: Toolbox,
    ) -> Self {
        let conversation = Conversation::new(adapter, call, server, toolbox.specs());
        Self { adapter, prompt: call.prompt, conversation, toolbox, misses: 0 }
    }

    /// Makes the call, and ends the journal with its verdict.
    ///
    /// If the call fails after the model has reported findings, the journal gets both the failure
    /// and those findings. The findings are then stored, although no file counts as read.
    fn run(mut self) -> Result<()> {
        self.conversation.record(&Entry::Model { name: self.conversation.model().to_owned() })?;
        let proven = self.proven_verdict();
        let strays = self.conversation.stray_verdicts();
        let verdict = match proven {
            Ok(verdict) => self.toolbox.with_findings_of(verdict, strays),
            Err(failure) => {
                let findings =
                    self.toolbox.salvage_findings(strays).filter(|_| !failure.is_cancelled());
                let Some(findings) = findings else { return Err(failure) };
                self.conversation.record(&Entry::Unproven { failure })?;
                findings.clone()
            }
        };
        self.conversation.record(&Entry::End { verdict: Some(verdict) })
    }

    /// Returns the model's verdict, once it is shown that the model had the whole prompt.
    fn proven_verdict(&mut self) -> Result<Value> {
        let verdict = match (self.take_turns(), self.toolbox.verdict()) {
            (Err(failure), _) if failure.is_cancelled() => return Err(failure),
            // If we returned a valid verdict to the model for a missing ruling and the next turns
            // failed, that verdict still counts.
            (_, Some(verdict)) => verdict.clone(),
            (Err(failure), _) => return Err(failure),
            (Ok(()), _) => {
                let reason = "the turn ended without a valid call of the `verdict` tool";
                return Err(Failure::new(FailureKind::NoVerdict, reason));
            }
        };
        self.conversation.confirm_prompt_was_kept()?;
        Ok(verdict)
    }

    /// Takes turns until the model has submitted a verdict, or has missed too often.
    fn take_turns(&mut self) -> Result<()> {
        for turn in 1..=MOST_TURNS {
            let reply = if turn == 1 { self.first_reply()? } else { self.next_reply()? };
            if !reply.text.trim().is_empty() {
                self.conversation.record(&Entry::Said { text: reply.text.clone() })?;
            }
            let outcome =
                self.conversation.check_count(&reply).and_then(|()| self.check_stop(&reply));
            if let Err(failure) = outcome {
                self.conversation.add_stray_verdicts(reply.possible_verdicts());
                return Err(failure);
            }
            self.respond_to(reply, turn)?;
            if self.toolbox.is_done() || self.misses == MOST_MISSES {
                return Ok(());
            }
        }
        let reason = format!("the model gave none in {MOST_TURNS} turns");
        Err(Failure::new(FailureKind::NoVerdict, reason))
    }

    /// Gets the first reply, and finds out whether the model has tools.
    ///
    /// It has none if the settings say so, if the server rejects them, or if the server silently
    /// drops them. We then tell the model to review from the prompt alone, unless its reply already
    /// ends in a verdict.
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
            Some(reply) if self.verdict_in(&reply.text).is_some() => return Ok(reply),
            unused => self
                .conversation
                .add_stray_verdicts(unused.iter().flat_map(ModelReply::possible_verdicts)),
        }
        self.conversation.start_over(&format!("{}{WITHOUT_TOOLS}", self.prompt));
        self.next_reply()
    }

    fn next_reply(&mut self) -> Result<ModelReply> {
        if !self.conversation.has_tools() {
            self.conversation.require_schema(self.toolbox.schema());
        }
        self.conversation.next_reply()?.ok_or_else(lost_tools)
    }

    /// Adds the reply to the conversation, followed by the results of its tool calls or by our
    /// response to its text.
    fn respond_to(&mut self, reply: ModelReply, turn: usize) -> Result<()> {
        self.toolbox.begin_message();
        if !self.conversation.has_tools() {
            self.toolbox.allow_verdict_without_read();
        }
        self.toolbox.room =
            if turn + CLOSING_TURNS >= MOST_TURNS { 0 } else { self.room_after(&reply) };
        self.conversation.add_reply(&reply);
        if reply.calls.is_empty() || !self.conversation.has_tools() {
            return self.respond_to_text(&reply.text);
        }
        let mut results = Vec::new();
        for call in reply.calls {
            let result = self.toolbox.call(&call.name, &call.arguments);
            self.conversation.record(&result.entry)?;
            // Arguments that were not valid JSON are still a string, and may contain findings.
            if call.name == VERDICT && call.arguments.is_string() {
                self.conversation.add_stray_verdicts([call.arguments.clone()]);
            }
            results.push((call, result));
        }
        let is_miss = results.iter().any(|(call, result)| call.name == VERDICT && result.is_error);
        self.misses += usize::from(is_miss);
        self.conversation.add_results(&results);
        Ok(())
    }

    /// The JSON object with which a message ends, if it looks like a verdict and is the only one.
    fn verdict_in(&self, message: &str) -> Option<Value> {
        let is_verdict = |object: Value| {
            let mut keys = self.toolbox.schema()["properties"].as_object().into_iter().flatten();
            let has_key = keys.any(|(key, _)| object.get(key).is_some());
            has_key.then_some(object).ok_or_else(String::new)
        };
        closing_verdict(message, is_verdict)?.ok()
    }

    /// Responds to a reply without tool calls. If it ends in a verdict, that counts as a call of
    /// the `verdict` tool.
    fn respond_to_text(&mut self, message: &str) -> Result<()> {
        let verdict = self.verdict_in(message);
        if verdict.is_none() {
            // The message may still contain findings, for example if words follow the verdict.
            self.conversation.add_stray_verdicts([Value::from(message)]);
        }
        let objection = match verdict {
            Some(verdict) => {
                let result = self.toolbox.call(VERDICT, &verdict);
                self.conversation.record(&result.entry)?;
                result.text
            }
            // We asked the model for a missing ruling and it gave none, so we stop asking.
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
            // The limit that was reached is not one that we set. A local server also reports a full
            // context window in this way.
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
            Stop::ServerError | Stop::Unknown => Failure::new(FailureKind::NoVerdict, ended),
        })
    }

    /// How many bytes of tool results still fit into the context window after this reply.
    fn room_after(&self, reply: &ModelReply) -> usize {
        let Some(window) = self.adapter.context_tokens.map(u64::from) else { return usize::MAX };
        let for_reply = Some(REPLY_TOKENS.min(window / 4));
        let taken = [reply.usage.input_tokens, reply.usage.output_tokens, for_reply];
        let free = taken.into_iter().flatten().fold(window, u64::saturating_sub);
        (free * BYTES_PER_TOKEN).try_into().unwrap_or(usize::MAX)
    }
}
