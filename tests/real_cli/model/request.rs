//! What a CLI sent to the model, in one shape for all three wire formats.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Codex,
    Claude,
    Copilot,
}

impl Cli {
    pub const ALL: [Self; 3] = [Self::Codex, Self::Claude, Self::Copilot];

    pub fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Claude => "claude",
            Self::Copilot => "copilot",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub cli: Cli,
    /// The API key or bearer token.
    pub credential: String,
    /// The last user text before the model's first reply.
    pub prompt: String,
    /// The directory that the CLI says it works in.
    pub cwd: PathBuf,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// How many replies the model has given in this session.
    pub turn: usize,
    /// The result of each tool call so far, as the model got it.
    pub outputs: Vec<String>,
    pub body: Arc<Value>,
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| name == tool)
    }

    pub fn mentions(&self, text: &str) -> bool {
        strings_in(&self.body).any(|string| string.contains(text))
    }

    pub(super) fn absolute(&self, path: &str) -> PathBuf {
        self.cwd.join(Path::new(path))
    }
}

/// The elements of an array; nothing for any other value.
pub(super) fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The texts of a content field, which is a string or a list of blocks in every format.
pub(super) fn texts(content: &Value) -> Vec<&str> {
    match content {
        Value::String(text) => vec![text],
        blocks => elements(blocks).iter().filter_map(|block| block["text"].as_str()).collect(),
    }
}

/// The last user text among the messages that precede the model's first reply.
pub(super) fn prompt_in<'a>(opening: impl Iterator<Item = &'a Value>) -> String {
    opening
        .filter(|message| message["role"] == "user")
        .flat_map(|message| texts(&message["content"]))
        .last()
        .unwrap_or_default()
        .to_owned()
}

/// The path that follows `label` somewhere in the request, up to a line end or a closing tag.
pub(super) fn path_after(label: &str, body: &Value) -> PathBuf {
    strings_in(body)
        .find_map(|text| text.split_once(label)?.1.split(['\n', '<']).next())
        .map(PathBuf::from)
        .unwrap_or_default()
}

fn strings_in(value: &Value) -> Box<dyn Iterator<Item = &str> + '_> {
    match value {
        Value::String(text) => Box::new(std::iter::once(text.as_str())),
        Value::Array(values) => Box::new(values.iter().flat_map(strings_in)),
        Value::Object(fields) => Box::new(fields.values().flat_map(strings_in)),
        _ => Box::new(std::iter::empty()),
    }
}
