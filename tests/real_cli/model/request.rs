//! What a CLI sent to the model, in one shape for every wire format.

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
    /// The CLI whose format it is in. Every other reviewer counts as copilot.
    pub cli: Cli,
    /// The API key or bearer token.
    pub credential: String,
    /// The last user text before the model's first reply.
    pub prompt: String,
    /// The directory that the CLI says it works in.
    pub cwd: PathBuf,
    /// The names of the tools on offer. One from an MCP server of codex is written `mcp__server.tool`.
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

    /// What stands before the names of our tools, if the reviewer has them.
    pub(super) fn prefix_of_our_tools(&self) -> Option<&str> {
        let is_ours = |prefix: &&str| prefix.is_empty() || prefix.contains("duck");
        let offered =
            self.tools.iter().filter_map(|name| name.strip_suffix("search")).find(is_ours);
        // Qwen lists them only on request.
        offered.or(self.offers("tool_call").then_some("mcp__duck__"))
    }

    pub fn has_our_tools(&self) -> bool {
        self.prefix_of_our_tools().is_some()
    }

    /// Whether the answer is a call of our `verdict`. The three CLIs have their own way to answer.
    pub(super) fn answers_by_our_tool(&self) -> bool {
        self.offers("tool_call") || self.tools.iter().any(|name| name.ends_with("verdict"))
    }

    pub fn mentions(&self, text: &str) -> bool {
        strings_in(&self.body).any(|string| string.contains(text))
    }

    /// The same, but for the prompt of `review`, which quotes the change and the base's criteria.
    pub fn mentions_beside_our_prompt(&self, text: &str) -> bool {
        strings_in(&self.body)
            .any(|string| string.contains(text) && !string.contains("<<<BEGIN DIFF "))
    }

    /// What lies between the markers of the prompt.
    pub fn diff(&self) -> &str {
        let Some((_, start)) = self.prompt.rsplit_once("\n<<<BEGIN DIFF ") else { return "" };
        start.split_once('\n').unwrap().1.rsplit_once("<<<END DIFF ").unwrap().0
    }

    /// All that the model is given, in the order in which a provider caches it.
    pub fn text(&self) -> String {
        let parts = ["instructions", "system", "input", "messages"].map(|key| &self.body[key]);
        let tools = self.body.get("tools").map(Value::to_string).unwrap_or_default();
        tools + &parts.into_iter().flat_map(content_in).collect::<String>()
    }

    /// Whether the CLI is compacting the history: after the model's first reply, it adds a request
    /// of its own.
    pub(super) fn asks_for_a_summary(&self) -> bool {
        let history = elements(self.body.get("input").unwrap_or(&self.body["messages"]));
        let Some(last) = history.iter().rfind(|item| item["role"] == "user") else { return false };
        let text = texts(&last["content"]).concat();
        self.turn > 0 && text.contains("summar") && !text.contains(&self.prompt)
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

/// The strings that are neither a label nor an id.
fn content_in(value: &Value) -> Vec<&str> {
    const LABELS: [&str; 6] = ["type", "role", "id", "call_id", "tool_use_id", "cache_control"];
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(content_in).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(key, _)| !LABELS.contains(&key.as_str()));
            fields.flat_map(|(_, value)| content_in(value)).collect()
        }
        _ => Vec::new(),
    }
}
