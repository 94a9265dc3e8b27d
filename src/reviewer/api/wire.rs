//! What the four wire formats have in common: the [`WireFormat`] trait, a request and a reply that
//! are independent of the format, and helpers for their JSON.

use serde_json::{Value, json};

use crate::reviewer::stream::Usage;
use crate::reviewer::stream::cause::{self, Cause};
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::specs::{ToolSpec, VERDICT, arguments_in};

/// How one kind of API spells requests and replies.
pub trait WireFormat: Send + Sync {
    /// The path to which requests go. `given` is the path of the user's `url`, without a trailing
    /// slash.
    fn path(&self, given: &str) -> String;

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value;

    /// Parses a line without `data:` as an event, for a format that streams plain lines of JSON.
    fn bare_event(&self, _line: &str) -> Option<Value> {
        None
    }

    /// Merges an event of a stream into `body`, which grows into the body of a plain reply.
    fn add_event(&self, body: &mut Value, event: &Value) -> EventKind;

    /// Removes from `body` what only [`Self::add_event`] needed.
    fn end_stream(&self, _body: &mut Value) {}

    /// Parses a body, or returns `None` if it is not a reply in this format.
    fn reply(&self, body: &Value) -> Option<ModelReply>;

    /// The tokens that a body reports, even if it is incomplete or contains an error.
    fn usage(&self, body: &Value) -> Usage;

    /// The messages that carry the results of one reply's tool calls back to the model.
    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value>;
}

/// What an event of a stream means for the reader.
#[derive(PartialEq)]
pub enum EventKind {
    /// The event only keeps the connection open.
    Heartbeat,
    More,
    Last,
}

/// One request, before it is put into a format.
pub struct ModelRequest<'a> {
    pub host: &'a str,
    pub model: &'a str,
    pub effort: Option<&'a str>,
    pub context_tokens: Option<u32>,
    pub system: &'a str,
    pub history: &'a [Value],
    pub tools: &'a [ToolSpec],
    /// The schema of the verdict, for a model without tools.
    pub schema: Option<&'a Value>,
    /// Set for a probe, which is a request that we send only to learn its count of input tokens.
    pub limit: Option<ProbeLimit>,
}

/// A low limit on the output, which keeps a probe cheap.
#[derive(Clone, Copy)]
pub struct ProbeLimit {
    /// The name of the limit in Chat Completions, which has two names for it.
    pub chat_field: &'static str,
    pub tokens: u32,
}

impl ModelRequest<'_> {
    /// A system message, followed by the history.
    pub fn messages(&self) -> Vec<Value> {
        [&[json!({"role": "system", "content": self.system})], self.history].concat()
    }

    pub fn most_tokens(&self) -> Option<u32> {
        self.limit.map(|limit| limit.tokens)
    }

    /// A list of the tools, each converted by `shape`, or null if there are none.
    pub fn tools_as(&self, shape: impl Fn(&ToolSpec) -> Value) -> Value {
        json!((!self.tools.is_empty()).then(|| Vec::from_iter(self.tools.iter().map(shape))))
    }
}

/// One reply, in the same shape for every format.
pub struct ModelReply {
    /// What to add to the history. It is kept as it came, since a provider wants its reasoning back
    /// unchanged.
    pub items: Vec<Value>,
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The provider's word for why the model stopped.
    pub stop: String,
    pub usage: Usage,
    /// The limit on the output that our request has set, if it has set one.
    pub limit: Option<u64>,
}

/// Why a model has stopped.
#[derive(PartialEq)]
pub enum Stop {
    /// The model has finished its reply.
    Done,
    OutputLimit,
    FullWindow,
    Refused,
    /// The server has failed, and the same request may well succeed.
    ServerError,
    Unknown,
}

impl ModelReply {
    /// Each part that may contain findings: the arguments of each `verdict` call, and the text.
    pub fn possible_verdicts(&self) -> Vec<Value> {
        let verdict_calls = self.calls.iter().filter(|call| call.name == VERDICT);
        verdict_calls.map(|call| call.arguments.clone()).chain([json!(self.text)]).collect()
    }

    pub fn stop(&self) -> Stop {
        match self.stop.to_lowercase().as_str() {
            "stop" | "end_turn" | "eos" | "completed" | "tool_calls" | "tool_use" => Stop::Done,
            "length" | "max_tokens" | "max_output_tokens" => Stop::OutputLimit,
            "model_length" | "model_context_window_exceeded" => Stop::FullWindow,
            "refusal" | "content_filter" => Stop::Refused,
            "error" | "failed" | "network_error" | "insufficient_system_resource" => {
                Stop::ServerError
            }
            other if cause::named_in(other).contains(&Cause::FlawedCall) => Stop::ServerError,
            _ => Stop::Unknown,
        }
    }
}

/// Builds a [`Usage`] from the counts in a body. `input` includes the cached tokens.
pub fn usage(input: &Value, cached: &Value, output: &Value) -> Usage {
    Usage {
        input_tokens: input.as_u64(),
        cached_input_tokens: cached.as_u64(),
        output_tokens: output.as_u64(),
        ..Usage::default()
    }
}

pub struct ToolCall {
    pub id: Value,
    pub name: String,
    pub arguments: Value,
}

impl ToolCall {
    /// Reads a call from `named`, an object with a `name` and with arguments under `arguments_key`.
    ///
    /// The arguments may be a string of JSON, which is decoded. A string that is not valid JSON
    /// stays a string, so that the tool can tell the model what is wrong.
    pub fn new(id: &Value, named: &Value, arguments_key: &str) -> Self {
        let arguments = match &named[arguments_key] {
            Value::String(text) => arguments_in(text).unwrap_or_else(|| json!(text)),
            other => other.clone(),
        };
        Self { id: id.clone(), name: text_at(&named["name"]), arguments }
    }
}

/// Makes sure that the `arguments` string of a tool call in the history contains a JSON object.
/// Otherwise a server that parses it would reject every later request for its own model's mistake.
pub fn repair_arguments(named: &mut Value) {
    let Some(Value::String(text)) = named.get_mut("arguments") else { return };
    if serde_json::from_str::<serde_json::Map<String, Value>>(text).is_err() {
        *text = as_object(arguments_in(text).unwrap_or(json!(text))).to_string();
    }
}

/// Wraps arguments that are not an object in one, so that the model can still see what it wrote.
pub fn as_object(arguments: Value) -> Value {
    if arguments.is_object() { arguments } else { json!({"invalid_arguments": arguments}) }
}

/// A user's message, which is the same in every format.
pub fn user_message(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// The object without its fields that are null, which strict servers reject.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// The elements of an array, or none if the value is not an array.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the joined `text` of a list of blocks.
pub fn text_at(value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.to_owned(),
        None => elements(value).iter().filter_map(|block| block["text"].as_str()).collect(),
    }
}
