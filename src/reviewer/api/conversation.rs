//! The history of one call, and the proof that the server gives all of it to its model.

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
const PADDING_WORDS: usize = 200;
/// No window is so large. It bounds what a false count can make us send.
const MOST_PADDING_WORDS: u64 = 2_000_000;
/// The limits that a probe tries in turn. OpenAI's reasoning models reject `max_tokens`, and Mistral the newer
/// name. Some servers fail a request whose answer does not fit its limit, so the last try has none.
const PROBE_LIMITS: [Option<ProbeLimit>; 3] = [
    Some(ProbeLimit { chat_field: "max_completion_tokens", tokens: 128 }),
    Some(ProbeLimit { chat_field: "max_tokens", tokens: 128 }),
    None,
];
/// From this version on, Ollama is sure to know `truncate`.
const OLLAMA_THAT_REFUSES: &str = "0.13.0";
const REPLY_BYTES_PER_TOKEN: u64 = 3;
/// How much more of a request's tokens the tools may take than of its bytes.
const MOST_DENSITY_OF_TOOLS: f64 = 1.3;

pub struct Conversation<'a> {
    adapter: &'a ApiAdapter,
    call: &'a Call<'a>,
    server: Server<'a>,
    /// Empty for a model without tools.
    tools: Vec<ToolSpec>,
    /// Set once the answer is held to its schema. A probe is then held to it too, so that it counts alike.
    schema: Option<Value>,
    /// It is never trimmed.
    history: Vec<Value>,
    /// The latest request whose count has been accepted.
    checked: CheckedRequest,
    floor: TokenFloor,
    doubt: PromptDoubt,
}

#[derive(Clone, Copy, Default)]
struct CheckedRequest {
    /// How many items of the history it held.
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
            checked: CheckedRequest::default(),
            floor: TokenFloor::new(call.prompt),
            doubt: PromptDoubt::new(call.prompt, &format!("{SYSTEM_TEXT}{}", as_json(&tools))),
            tools,
        }
    }

    pub fn record(&mut self, entry: &Entry) -> Result<()> {
        self.server.journal.add(entry)
    }

    /// What the model has written that the `verdict` tool never got to judge.
    pub fn stray_answers(&self) -> &[Value] {
        &self.server.stray_answers
    }

    pub fn add_stray_answers(&mut self, answers: impl IntoIterator<Item = Value>) {
        self.server.stray_answers.extend(answers);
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

    /// Begins again with this prompt, before anything has been added to the history.
    pub fn start_over(&mut self, prompt: &str) {
        self.history = vec![user_message(prompt)];
        self.floor = TokenFloor::new(prompt);
        self.doubt = PromptDoubt::new(prompt, SYSTEM_TEXT);
    }

    pub fn hold_to_schema(&mut self, schema: &Value) {
        self.schema = Some(schema.clone());
    }

    pub fn add_reply(&mut self, reply: &ModelReply) {
        self.history.extend_from_slice(&reply.items);
        // Not every server counts the reasoning as output.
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

    /// The reply to the history, or `None` if the model cannot take the tools.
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

    /// Some servers leave out the tools without a word. The prompt then counts the same without them.
    pub fn server_drops_tools(&mut self, first: &ModelReply) -> Result<bool> {
        let counted = first.usage.input_tokens;
        // A prompt that was cut would count the same too.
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

    /// Fails unless the count of the reply shows that the model had the history, which the reply has yet to join.
    pub fn check_count(&mut self, reply: &ModelReply) -> Result<()> {
        let counted = self.counted(reply)?;
        let request = CheckedRequest { items: self.history.len(), tokens: counted };
        let count = self.floor.check(counted);
        self.doubt.add_counts(&reply.usage);
        match (count, self.adapter.endpoint.name) {
            (Count::Enough, _) => {}
            (Count::TooLow { least }, _) => return Err(self.dropped_input(counted, least)),
            (Count::Fell { .. }, _) if self.may_drop_input() => {
                self.check_with_padding(request)?;
                self.floor.trust_latest();
            }
            // Ollama has been told never to cut. Its templates for llama3.1 and mistral show the tools only
            // while a user's message is the last.
            (Count::Fell { expected, is_unchanged: false }, WireName::Ollama)
                if expected - counted <= self.tokens_of_shown_tools() =>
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
        self.checked = request;
        Ok(())
    }

    /// The most that the tools have taken of the latest request that was checked, if that ended in a user's message.
    fn tokens_of_shown_tools(&self) -> u64 {
        let sent = &self.history[..self.checked.items];
        if sent.last().is_none_or(|last| last["role"] != "user") {
            return 0;
        }
        let [tools, rest] =
            [as_json(&self.tools), Value::from(sent).to_string()].map(|it| it.len() as f64);
        (self.checked.tokens as f64 * tools / (tools + rest) * MOST_DENSITY_OF_TOOLS) as u64
    }

    /// Fails unless the model still had the prompt in the latest request that was checked.
    pub fn settle_doubt(&mut self) -> Result<()> {
        if self.doubt.remains() && self.may_drop_input() {
            self.check_with_padding(self.checked)?;
        }
        Ok(())
    }

    /// Any server may speak Chat Completions. The other formats say that a request which does not fit is
    /// refused, but Ollama cuts it in every format except its own, and an old one in that too.
    fn may_drop_input(&self) -> bool {
        match self.adapter.endpoint.name {
            WireName::Chat => true,
            WireName::Ollama => self
                .server
                .ollama_version()
                .is_some_and(|version| is_version_before(&version, OLLAMA_THAT_REFUSES)),
            WireName::Anthropic | WireName::Responses => self.server.ollama_version().is_some(),
        }
    }

    /// Sends the request again with a longer prompt. It counts more only if the server keeps the prompt,
    /// and all of it.
    fn check_with_padding(&mut self, request: CheckedRequest) -> Result<()> {
        let history = self.history[..request.items].to_vec();
        let counted = match self.probe(&padded(history.clone(), PADDING_WORDS)) {
            // Claude's thinking is signed together with the prompt, so it cannot follow a longer one. We
            // leave it out, and pad by as much more.
            Err(failure) if failure.kind == FailureKind::SetUp => {
                let plain = Vec::from_iter(history.iter().map(chat::without_reasoning));
                let left_out = self.floor.of_model().min(request.tokens).min(MOST_PADDING_WORDS);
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
        self.doubt.settle();
        Ok(())
    }

    /// What the server counts for this history. It is asked for next to no answer.
    fn probe(&mut self, history: &[Value]) -> Result<u64> {
        let mut rejection = lost_tools();
        for limit in PROBE_LIMITS {
            match self.send(history, limit) {
                Ok(reply) => {
                    let reply = reply.ok_or_else(lost_tools)?;
                    self.add_stray_answers(reply.answers());
                    return self.counted(&reply);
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

    fn counted(&self, reply: &ModelReply) -> Result<u64> {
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

pub fn lost_tools() -> Failure {
    Failure::new(FailureKind::NoVerdict, "the server has stopped taking tools")
}

fn as_json(tools: &[ToolSpec]) -> String {
    Value::from_iter(tools.iter().map(chat::function)).to_string()
}

/// The history with so many words added to its prompt.
fn padded(mut history: Vec<Value>, words: usize) -> Vec<Value> {
    history[0] = user_message(&(text_at(&history[0]["content"]) + &" padding".repeat(words)));
    history
}
