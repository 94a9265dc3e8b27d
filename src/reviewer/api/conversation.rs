//! The messages of one call, and the proof that the server gave all of them to its model.
//!
//! # The problem
//!
//! Each request sends the whole conversation: the prompt with the diff, and then every reply and
//! tool result so far. If that does not fit the model's context window, some servers cut the prompt
//! or drop the oldest messages, and still reply with HTTP 200. The model then finds nothing wrong
//! with a diff that it never got, and that verdict must not give a pass.
//!
//! # The remedy
//!
//! Our only evidence is the number of input tokens that the server reports with each reply, which
//! we call its **count**. We do not have the model's tokenizer, so we cannot know the right count.
//! There are three checks instead, and [`super::count`] has the arithmetic of the first two.
//!
//! 1. Every count must reach a lower bound for the text that we sent ([`TokenFloor`]). This is
//!    free, and catches a large cut.
//! 2. We estimate whether each count is too high to have come about without the prompt
//!    ([`PromptDoubt`]). If one is not, and the server's cache did not have the prompt either, a
//!    doubt remains.
//! 3. If a count has fallen, or a doubt remains when the verdict is in, we send the same request
//!    again with 200 words added to the prompt. This **padded request** must count at least 150
//!    tokens more. It is billed for the whole conversation once more, so only a server that may
//!    drop input gets one. With any other server, an unexplained fall fails the call at once.
//!
//! # A worked case
//!
//! The first request counts 2,500 tokens, of which the prompt is 2,000. The model reads a file of
//! 10,000 tokens, for which our lower bound is 7,400. The second request should count about 12,500.
//! But the context window is 11,000, so the server drops the prompt and counts 10,500.
//!
//! Check 1 succeeds, since it asks for only 2,500 + 7,400. Check 2 leaves a doubt, since the file
//! alone could explain 10,500. So when the model submits its verdict, we send the padded request.
//! The server drops the longer prompt too and counts 10,500 again, and the call fails. A server
//! that had kept the prompt would have gone from 12,500 to 12,700.
//!
//! # What this cannot catch
//!
//! A server that reports false counts goes unnoticed. So does one that cuts a small part of the
//! prompt and still takes the later messages.

use serde_json::Value;

use super::count::{Count, PromptDoubt, TokenFloor, least_tokens};
use super::server::Server;
use super::wire::{ModelReply, ModelRequest, ProbeLimit, ToolCall, text_at, user_message};
use super::{ApiAdapter, WireName, chat};
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::text::is_version_before;
use crate::reviewer::call::{Call, SYSTEM_TEXT};
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::journal::Entry;
use crate::reviewer::tools::specs::ToolSpec;

const WITH_TOOLS: &str = "Hand that answer in with the `verdict` tool.";
/// How many words a padded request adds to the prompt. The count must rise by three quarters of it.
const PADDING_WORDS: usize = 200;
/// No context window is this large. It limits how much padding a false count can make us send.
const MOST_PADDING_WORDS: u64 = 2_000_000;
/// The output limits that a probe tries in turn. OpenAI's reasoning models reject `max_tokens`, and
/// Mistral rejects `max_completion_tokens`. Some servers fail a request whose reply does not fit
/// its limit, so the last try has none.
const PROBE_LIMITS: [Option<ProbeLimit>; 3] = [
    Some(ProbeLimit { chat_field: "max_completion_tokens", tokens: 128 }),
    Some(ProbeLimit { chat_field: "max_tokens", tokens: 128 }),
    None,
];
/// From this version on, Ollama is sure to obey `"truncate": false` and reject what does not fit.
const FIRST_OLLAMA_WITH_TRUNCATE: &str = "0.13.0";
const REPLY_BYTES_PER_TOKEN: u64 = 3;
/// The tools' share of a request's tokens may be this many times their share of its bytes.
const TOOLS_DENSITY_MARGIN: f64 = 1.3;

/// What has been said in one call, and what the server's counts have shown so far.
pub struct Conversation<'a> {
    adapter: &'a ApiAdapter,
    call: &'a Call<'a>,
    server: Server<'a>,
    /// Empty for a model without tools.
    tools: Vec<ToolSpec>,
    /// The schema that replies must follow, which is set for a model without tools. A probe sends
    /// it too, so that its count is comparable.
    schema: Option<Value>,
    /// Every message so far, in the server's wire format. The first is the prompt, and we never
    /// drop one.
    history: Vec<Value>,
    last_accepted: AcceptedRequest,
    floor: TokenFloor,
    doubt: PromptDoubt,
}

/// A request whose count [`Conversation::check_count`] has accepted.
#[derive(Clone, Copy, Default)]
struct AcceptedRequest {
    /// How many items of the history it contained.
    items: usize,
    tokens: u64,
}

impl<'a> Conversation<'a> {
    pub fn new(
        adapter: &'a ApiAdapter,
        call: &'a Call<'a>,
        server: Server<'a>,
        tools: Vec<ToolSpec>,
    ) -> Self {
        Self {
            adapter,
            call,
            server,
            schema: None,
            history: vec![user_message(call.prompt)],
            last_accepted: AcceptedRequest::default(),
            floor: TokenFloor::new(call.prompt),
            doubt: PromptDoubt::new(
                call.prompt,
                &format!("{SYSTEM_TEXT}{}", tools_as_json(&tools)),
            ),
            tools,
        }
    }

    /// Adds an entry to the call's journal.
    pub fn record(&mut self, entry: &Entry) -> Result<()> {
        self.server.journal.add(entry)
    }

    /// What the model has written that may contain findings, but never reached the `verdict` tool.
    pub fn stray_verdicts(&self) -> &[Value] {
        &self.server.stray_verdicts
    }

    pub fn add_stray_verdicts(&mut self, verdicts: impl IntoIterator<Item = Value>) {
        self.server.stray_verdicts.extend(verdicts);
    }

    pub fn model(&self) -> &'a str {
        self.call.model.unwrap_or(&self.adapter.model)
    }

    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty()
    }

    pub fn drop_tools(&mut self) {
        self.tools.clear();
    }

    /// Replaces the prompt, for a model that turns out to have no tools. Nothing may have been
    /// added to the history yet.
    pub fn start_over(&mut self, prompt: &str) {
        self.history = vec![user_message(prompt)];
        self.floor = TokenFloor::new(prompt);
        self.doubt = PromptDoubt::new(prompt, SYSTEM_TEXT);
    }

    pub fn require_schema(&mut self, schema: &Value) {
        self.schema = Some(schema.clone());
    }

    pub fn add_reply(&mut self, reply: &ModelReply) {
        self.history.extend_from_slice(&reply.items);
        // Not every server counts reasoning as output, so we also estimate from the reply's size.
        let by_size =
            Value::from(reply.items.as_slice()).to_string().len() as u64 / REPLY_BYTES_PER_TOKEN;
        self.floor.add_reply(by_size.max(reply.usage.output_tokens.unwrap_or(0)));
    }

    pub fn add_results(&mut self, results: &[(ToolCall, ToolResult)]) {
        results.iter().for_each(|(_, result)| self.count_text(&result.text));
        self.history.extend(self.adapter.endpoint.wire.results(results));
    }

    pub fn add_user_message(&mut self, text: &str) {
        self.count_text(text);
        self.history.push(user_message(text));
    }

    fn count_text(&mut self, text: &str) {
        self.floor.add_text(text);
        self.doubt.add_text(text);
    }

    /// Sends the history and returns the reply, or `None` if the server says that its model cannot
    /// use tools.
    pub fn next_reply(&mut self) -> Result<Option<ModelReply>> {
        self.send(&self.history.clone(), None)
    }

    fn send(&mut self, history: &[Value], limit: Option<ProbeLimit>) -> Result<Option<ModelReply>> {
        let request = ModelRequest {
            host: self.adapter.endpoint.host(),
            model: self.model(),
            effort: self.call.effort,
            context_tokens: self.adapter.context_tokens,
            system: &format!("{} {WITH_TOOLS}", SYSTEM_TEXT.trim_end()),
            history,
            tools: &self.tools,
            schema: self.schema.as_ref(),
            limit,
        };
        self.server.ask(&request)
    }

    /// Whether the server silently leaves the tools out of what its model gets. We send the prompt
    /// again without tools, and if the count is that of the `first` reply, they were never in it.
    pub fn server_drops_tools(&mut self, first: &ModelReply) -> Result<bool> {
        let counted = first.usage.input_tokens;
        // A prompt that was cut to fit would also count the same twice.
        if counted < Some(least_tokens(self.call.prompt)) {
            return Ok(false);
        }
        let tools = std::mem::take(&mut self.tools);
        let without = self.probe(&[user_message(self.call.prompt)]);
        self.tools = tools;
        match without {
            Err(failure) if failure.is_cancelled() => Err(failure),
            without => Ok(without.ok() == counted),
        }
    }

    /// Checks the count that came with a reply, and fails if the server may have dropped input.
    /// Call it before the reply is added to the history.
    ///
    /// Success does not yet rule out a lost prompt. [`Self::confirm_prompt_was_kept`] does that.
    pub fn check_count(&mut self, reply: &ModelReply) -> Result<()> {
        let counted = self.input_tokens_of(reply)?;
        let request = AcceptedRequest { items: self.history.len(), tokens: counted };
        let count = self.floor.check(counted);
        self.doubt.add_counts(&reply.usage);
        match (count, self.adapter.endpoint.name) {
            (Count::Enough, _) => {}
            (Count::TooLow { least }, _) => return Err(self.dropped_input(counted, least)),
            // A count can fall for harmless reasons too, and a padded request tells which it was.
            (Count::Fell { .. }, _) if self.may_drop_input() => {
                self.check_with_padding(request)?;
                self.floor.trust_latest();
            }
            // This Ollama obeys our request never to cut. But its templates for llama3.1 and
            // mistral include the tools only while the last message is the user's, so the count may
            // fall by the size of the tools.
            (Count::Fell { expected, is_unchanged: false }, WireName::Ollama)
                if expected - counted <= self.most_tokens_of_tools() =>
            {
                self.floor.trust_latest();
            }
            (Count::Fell { expected, .. }, _) => {
                let reason = format!(
                    "the server counted {counted} tokens where we expected {expected} or more, so nothing shows that its model had the whole change"
                );
                return Err(self.window_too_small(reason));
            }
        }
        self.last_accepted = request;
        Ok(())
    }

    /// The most tokens that the tools can have taken in the last accepted request. It is 0 unless
    /// that request ended in a user's message.
    fn most_tokens_of_tools(&self) -> u64 {
        let sent = &self.history[..self.last_accepted.items];
        if sent.last().is_none_or(|last| last["role"] != "user") {
            return 0;
        }
        let [tools, rest] =
            [tools_as_json(&self.tools), Value::from(sent).to_string()].map(|it| it.len() as f64);
        (self.last_accepted.tokens as f64 * tools / (tools + rest) * TOOLS_DENSITY_MARGIN) as u64
    }

    /// Makes sure that the model still had the prompt in the last accepted request, with a padded
    /// request if the counts have left a doubt. Call it once, before the verdict is accepted.
    pub fn confirm_prompt_was_kept(&mut self) -> Result<()> {
        if self.doubt.remains() && self.may_drop_input() {
            self.check_with_padding(self.last_accepted)?;
        }
        Ok(())
    }

    /// Whether this server might cut a request that does not fit, instead of rejecting it.
    ///
    /// Any server may speak Chat Completions, so we cannot trust one that does. The other formats
    /// specify a rejection. The exception is Ollama, which cuts requests in every format but its
    /// own, and in its own too if it is an old version.
    fn may_drop_input(&self) -> bool {
        match self.adapter.endpoint.name {
            WireName::Chat => true,
            WireName::Ollama => self
                .server
                .ollama_version()
                .is_some_and(|version| is_version_before(&version, FIRST_OLLAMA_WITH_TRUNCATE)),
            WireName::Anthropic | WireName::Responses => self.server.ollama_version().is_some(),
        }
    }

    /// Sends `request` again with a longer prompt, and fails unless the count rises accordingly. A
    /// server that cuts or drops the prompt loses the padding too, or as much in its place.
    fn check_with_padding(&mut self, request: AcceptedRequest) -> Result<()> {
        let history = self.history[..request.items].to_vec();
        let counted = match self.probe(&padded(history.clone(), PADDING_WORDS)) {
            // Claude's reasoning is signed together with the prompt, so the server rejects it after
            // a changed one. We leave the reasoning out, and add as much more padding as it can
            // have taken.
            Err(failure) if failure.kind == FailureKind::SetUp => {
                let plain = Vec::from_iter(history.iter().map(chat::without_reasoning));
                let left_out =
                    self.floor.model_tokens().min(request.tokens).min(MOST_PADDING_WORDS);
                self.probe(&padded(plain, PADDING_WORDS + left_out as usize))
            }
            counted => counted,
        };
        let counted = counted.map_err(|failure| {
            failure.context("cannot check that the model had the whole change")
        })?;
        let least = request.tokens.saturating_add(PADDING_WORDS as u64 * 3 / 4);
        if counted < least {
            return Err(self.dropped_input(counted, least));
        }
        self.doubt.clear();
        Ok(())
    }

    /// Sends a request only to learn its count, and so asks for as short a reply as possible.
    fn probe(&mut self, history: &[Value]) -> Result<u64> {
        let mut rejection = lost_tools();
        for limit in PROBE_LIMITS {
            match self.send(history, limit) {
                Ok(reply) => {
                    let reply = reply.ok_or_else(lost_tools)?;
                    self.add_stray_verdicts(reply.possible_verdicts());
                    return self.input_tokens_of(&reply);
                }
                Err(failure)
                    if matches!(failure.kind, FailureKind::SetUp | FailureKind::NoVerdict) =>
                {
                    rejection = failure;
                }
                Err(failure) => return Err(failure),
            }
        }
        Err(rejection)
    }

    /// The reply's count. A server that reports none cannot be checked, so that is a failure.
    fn input_tokens_of(&self, reply: &ModelReply) -> Result<u64> {
        reply.usage.input_tokens.filter(|tokens| *tokens > 0).ok_or_else(|| {
            let host = self.adapter.endpoint.host();
            let reason = format!(
                "{host} reports no `usage`, so nothing shows that its model got the whole change"
            );
            Failure::unlabelled(FailureKind::Policy, reason)
                .with_hint("use a server that counts the tokens of a prompt, or another reviewer")
        })
    }

    fn dropped_input(&self, counted: u64, least: u64) -> Failure {
        self.window_too_small(format!(
            "the server has dropped input: it counted {counted} tokens where we sent at least {least}"
        ))
    }

    fn window_too_small(&self, reason: String) -> Failure {
        let hint = self.adapter.window_hint(Some(self.floor.highest()));
        Failure::new(FailureKind::TooLarge, reason).with_hint(hint)
    }
}

/// The failure for a server that rejects tools in the middle of a call.
pub fn lost_tools() -> Failure {
    Failure::new(FailureKind::NoVerdict, "the server has stopped taking tools")
}

fn tools_as_json(tools: &[ToolSpec]) -> String {
    Value::from_iter(tools.iter().map(chat::tool_definition)).to_string()
}

/// The history with this many words added to the end of its prompt.
fn padded(mut history: Vec<Value>, words: usize) -> Vec<Value> {
    history[0] = user_message(&(text_at(&history[0]["content"]) + &" padding".repeat(words)));
    history
}
