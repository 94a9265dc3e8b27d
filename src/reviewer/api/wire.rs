//! What the four wire formats have in common.

use serde_json::{Value, json};

use crate::reviewer::stream::Usage;
use crate::reviewer::stream::cause::{self, Cause};
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::specs::{ToolSpec, VERDICT, arguments_in};

pub trait WireFormat: Send + Sync {
    /// The path to which requests go, given that of the user's `url` without a closing slash.
    fn path(&self, given: &str) -> String;

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value;

    /// The event on a line without `data:`, for a format whose stream is plain lines of JSON.
    fn bare_event(&self, _line: &str) -> Option<Value> {
        None
    }

    /// Folds an event of a stream into `body`, an object that grows into what a plain reply would hold.
    fn add_event(&self, body: &mut Value, event: &Value) -> EventKind;

    /// Takes out of such a body what was needed only to fold the events.
    fn end_stream(&self, _body: &mut Value) {}

    /// `None` if the body is no reply in this format.
    fn reply(&self, body: &Value) -> Option<ModelReply>;

    /// The tokens that a body reports, also one that is cut or holds an error.
    fn usage(&self, body: &Value) -> Usage;

    /// What the history gets for the calls of one reply.
    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value>;
}

#[derive(PartialEq)]
pub enum EventKind {
    /// It only keeps the connection open.
    Heartbeat,
    More,
    Last,
}

/// One request, before it is put into a format.
#[derive(Clone, Copy)]
pub struct ModelRequest<'a> {
    pub host: &'a str,
    pub model: &'a str,
    pub effort: Option<&'a str>,
    pub context_tokens: Option<u32>,
    pub system: &'a str,
    pub history: &'a [Value],
    pub tools: &'a [ToolSpec],
    /// The schema of the answer, for a model without tools.
    pub schema: Option<&'a Value>,
    /// Set where only the count of the prompt's tokens is wanted.
    pub limit: Option<ProbeLimit>,
}

/// A low limit on the answer.
#[derive(Clone, Copy)]
pub struct ProbeLimit {
    /// The field that holds it in Chat Completions, which has two names for it.
    pub chat_field: &'static str,
    pub tokens: u32,
}

impl ModelRequest<'_> {
    /// The history behind a system message.
    pub fn messages(&self) -> Vec<Value> {
        [&[json!({"role": "system", "content": self.system})], self.history].concat()
    }

    pub fn most_tokens(&self) -> Option<u32> {
        self.limit.map(|limit| limit.tokens)
    }

    /// Each tool in the shape that `shape` gives it, or null if there are none.
    pub fn tools_as(&self, shape: impl Fn(&ToolSpec) -> Value) -> Value {
        json!((!self.tools.is_empty()).then(|| Vec::from_iter(self.tools.iter().map(shape))))
    }
}

pub struct ModelReply {
    /// What joins the history, as it came: a provider wants its reasoning back unchanged.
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
    /// It has said all that it meant to.
    Done,
    OutputLimit,
    FullWindow,
    Refused,
    /// The server has failed, and the same request may well succeed.
    Fault,
    Unknown,
}

impl ModelReply {
    /// Each part that may hold findings: the text, and the arguments of each call of `verdict`.
    pub fn answers(&self) -> Vec<Value> {
        let handed_in = self.calls.iter().filter(|call| call.name == VERDICT);
        handed_in.map(|call| call.arguments.clone()).chain([json!(self.text)]).collect()
    }

    pub fn stop(&self) -> Stop {
        match self.stop.to_lowercase().as_str() {
            "stop" | "end_turn" | "eos" | "completed" | "tool_calls" | "tool_use" => Stop::Done,
            "length" | "max_tokens" | "max_output_tokens" => Stop::OutputLimit,
            "model_length" | "model_context_window_exceeded" => Stop::FullWindow,
            "refusal" | "content_filter" => Stop::Refused,
            "error" | "failed" | "network_error" | "insufficient_system_resource" => Stop::Fault,
            other if cause::named_in(other).contains(&Cause::FlawedCall) => Stop::Fault,
            _ => Stop::Unknown,
        }
    }
}

/// From the counts of a body. The input includes what was cached.
pub fn usage(input: &Value, cached: &Value, output: &Value) -> Usage {
    Usage {
        input_tokens: input.as_u64(),
        cached_input_tokens: cached.as_u64(),
        output_tokens: output.as_u64(),
        ..Usage::default()
    }
}

#[derive(Clone)]
pub struct ToolCall {
    pub id: Value,
    pub name: String,
    pub arguments: Value,
}

impl ToolCall {
    /// From an object with a `name`. Arguments may come as a string of JSON; one that is none stays a
    /// string, which the tool then objects to.
    pub fn new(id: &Value, named: &Value, arguments_key: &str) -> Self {
        let arguments = match &named[arguments_key] {
            Value::String(text) => arguments_in(text).unwrap_or_else(|| json!(text)),
            other => other.clone(),
        };
        Self { id: id.clone(), name: text_at(&named["name"]), arguments }
    }
}

/// Makes the `arguments` of a call in the history a JSON object. A server that parses them would reject
/// every later request for the flaw of its own model.
pub fn mend_arguments(named: &mut Value) {
    let Some(Value::String(text)) = named.get_mut("arguments") else { return };
    if serde_json::from_str::<serde_json::Map<String, Value>>(text).is_err() {
        *text = as_object(arguments_in(text).unwrap_or(json!(text))).to_string();
    }
}

/// Arguments that are no object are wrapped in one, so that the model can still see what it wrote.
pub fn as_object(arguments: Value) -> Value {
    if arguments.is_object() { arguments } else { json!({"invalid_arguments": arguments}) }
}

/// The same in every format.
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

/// The elements of an array; none for any other value.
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
