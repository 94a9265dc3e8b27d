//! Turns the bytes of a response into its body, whether the server streams it or sends it in one
//! piece.
//!
//! Each event of a stream is merged into the body that a plain (unstreamed) reply would have had,
//! so later code has to understand only one shape. We recognise a stream by its lines, because
//! gateways often send the wrong content type.

use serde_json::{Value, json};

use super::wire::{EventKind, WireFormat};
use crate::reviewer::stream::decoding::Lines;

const DATA: &str = "data:";
/// The other lines of server-sent events. Each format repeats an event's name in its data.
const IGNORED_FIELDS: [&str; 4] = [":", "event:", "id:", "retry:"];

/// Reads one response, chunk by chunk.
pub struct BodyReader {
    lines: Lines,
    parts: BodyParts,
}

/// What the lines of a response have brought so far.
struct BodyParts {
    wire: &'static dyn WireFormat,
    /// The body that the events add up to. It is null until the first event.
    streamed: Value,
    /// The `data:` lines of an event that is not yet complete.
    data: String,
    /// The lines that belong to no stream.
    plain: String,
    /// How many events and plain lines have come, not counting heartbeats.
    progress: u64,
    has_ended: bool,
    /// Whether an event could not be read, so that a part of the reply is missing.
    is_torn: bool,
}

#[derive(Debug, PartialEq)]
pub enum Body {
    /// A complete reply, an error, or any other JSON.
    Json(Value),
    /// The response broke off. What came until then may say how many tokens were billed.
    Cut(Value),
    /// A body that is not JSON, such as a proxy's error page.
    Text(String),
}

impl Body {
    /// The JSON that has come, whole or not.
    pub fn json(&self) -> Option<&Value> {
        match self {
            Self::Json(json) | Self::Cut(json) => Some(json),
            Self::Text(_) => None,
        }
    }
}

impl BodyReader {
    pub fn new(wire: &'static dyn WireFormat) -> Self {
        let parts = BodyParts {
            wire,
            streamed: Value::Null,
            data: String::new(),
            plain: String::new(),
            progress: 0,
            has_ended: false,
            is_torn: false,
        };
        Self { lines: Lines::default(), parts }
    }

    /// Takes the next bytes, and returns whether they brought more than a heartbeat.
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let before = self.parts.progress;
        let is_too_long = self.lines.push(bytes, |line| self.parts.line(line)).is_err();
        self.parts.is_torn |= is_too_long;
        self.parts.progress > before
    }

    /// Whether nothing more of use can come, even if the server keeps the connection open.
    pub fn has_ended(&self) -> bool {
        self.parts.has_ended || self.parts.is_torn
    }

    pub fn is_stream(&self) -> bool {
        !self.parts.streamed.is_null()
    }

    pub fn finish(mut self) -> Body {
        self.lines.finish(|line| self.parts.line(line));
        let BodyParts { wire, mut streamed, data, plain, has_ended, is_torn, .. } = self.parts;
        let plain_json = serde_json::from_str::<Value>(plain.trim_end());
        if streamed.is_null() {
            return match plain_json {
                Ok(json) => Body::Json(json),
                Err(error) if error.is_eof() || is_torn => Body::Cut(Value::Null),
                Err(_) => Body::Text(plain),
            };
        }
        // Ollama, and some gateways, end a stream that has failed with a bare error.
        if let Some(error) = plain_json.ok().and_then(error_in) {
            streamed["error"] = error;
        }
        wire.end_stream(&mut streamed);
        // In most formats the token counts come last, so a reply that has them is complete even
        // without a closing event.
        let is_whole = wire.reply(&streamed).is_some_and(|reply| !reply.stop.is_empty())
            && (has_ended || wire.usage(&streamed).input_tokens.is_some())
            && !is_torn
            && data.is_empty();
        if is_whole || !streamed["error"].is_null() {
            Body::Json(streamed)
        } else {
            Body::Cut(streamed)
        }
    }
}

impl BodyParts {
    fn line(&mut self, line: &str) {
        let line = line.trim_start_matches('\u{feff}').trim();
        let is_ignored = IGNORED_FIELDS.iter().any(|field| line.starts_with(field));
        // A stream that breaks off may end in the middle of a field's name, such as `dat`. This
        // test matches an empty line too.
        let is_name_alone = IGNORED_FIELDS.iter().chain(&[DATA]).any(|it| it.starts_with(line));
        if is_ignored || is_name_alone || self.has_ended || self.is_torn {
            return;
        }
        if let Some(data) = line.strip_prefix(DATA) {
            return self.data_line(data.trim_start());
        }
        // Older builds of llama.cpp send an error as `error: {...}` instead of `data: {...}`.
        if let Some(Ok(error)) = line.strip_prefix("error:").map(serde_json::from_str::<Value>) {
            return self.event(json!({"error": error}));
        }
        match self.wire.bare_event(line) {
            Some(event) => self.event(event),
            None => {
                self.plain.extend([line, "\n"]);
                self.progress += 1;
            }
        }
    }

    /// Takes one `data:` line. An event counts as soon as its JSON is complete, since not every
    /// server ends it with a blank line.
    fn data_line(&mut self, data: &str) {
        if data == "[DONE]" {
            self.has_ended = true;
            return;
        }
        // Some heartbeats are a word, such as `data: ping`.
        if self.data.is_empty() && !data.starts_with('{') {
            return;
        }
        self.data.extend([data, "\n"]);
        match serde_json::from_str(&self.data) {
            Ok(event) => {
                self.data.clear();
                self.event(event);
            }
            Err(error) => self.is_torn = !error.is_eof(),
        }
    }

    fn event(&mut self, event: Value) {
        if self.streamed.is_null() {
            self.streamed = json!({});
        }
        let kind = self.wire.add_event(&mut self.streamed, &event);
        self.progress += u64::from(kind != EventKind::Heartbeat);
        self.has_ended = kind == EventKind::Last;
        if let Some(error) = error_in(event) {
            (self.streamed["error"], self.has_ended) = (error, true);
        }
    }
}

/// The error that an event reports. In the Responses format, and with vLLM, the event itself is the
/// error.
fn error_in(event: Value) -> Option<Value> {
    match event.get("error").filter(|error| !error.is_null()) {
        Some(error) => Some(error.clone()),
        None => (event["type"] == "error" || event["object"] == "error").then_some(event),
    }
}
