//! What the model can do in one turn, in words that mean the same to every reviewer.

use serde_json::{Value, json};

use super::Request;
use crate::answers;

#[derive(Clone, Debug)]
pub enum Step {
    Shell(String),
    /// Reads a file with our `read` where that is offered, and otherwise as `ReadByOwnTool` does.
    Read(String),
    /// Reads a file with the CLI's viewer, or with `cat` for codex, which has none.
    ReadByOwnTool(String),
    /// Calls one of our tools by its plain name, such as `search`.
    Ours {
        name: &'static str,
        arguments: Value,
    },
    /// Creates a file with the CLI's editing tool.
    Write {
        path: String,
        content: String,
    },
    /// Calls a tool by the CLI's own name for it.
    Tool {
        name: String,
        arguments: Value,
    },
    /// Runs JavaScript in codex's code mode, where `tools.exec_command` and `text` are defined.
    Script(String),
    /// Several calls in one message.
    Together(Vec<Step>),
    /// Ends the turn with plain text.
    Say(String),
    /// Ends the turn with the structured answer.
    Verdict(Value),
    /// The step, with a count of tokens that fills any window.
    FillingTheWindow(Box<Step>),
    HttpError {
        status: u16,
        error: Value,
    },
    /// Sends nothing until the CLI hangs up.
    Hang,
}

impl Step {
    pub fn shell(command: impl Into<String>) -> Self {
        Self::Shell(command.into())
    }

    pub fn read(path: impl Into<String>) -> Self {
        Self::Read(path.into())
    }

    pub fn ours(name: &'static str, arguments: Value) -> Self {
        Self::Ours { name, arguments }
    }

    pub fn write(path: impl Into<String>, content: impl Into<String>) -> Self {
        let (path, content) = (path.into(), content.into());
        Self::Write { path, content }
    }

    pub fn tool(name: impl Into<String>, arguments: Value) -> Self {
        let name = name.into();
        Self::Tool { name, arguments }
    }

    pub fn say(text: impl Into<String>) -> Self {
        Self::Say(text.into())
    }

    pub fn clean_verdict() -> Self {
        Self::Verdict(answers::answer(&[], "No defect found."))
    }

    pub fn blocking_verdict(location: &str, claim: &str, evidence: &str) -> Self {
        let finding = answers::finding("high", location, claim, evidence);
        Self::Verdict(answers::answer(&[finding], "One defect found."))
    }

    pub fn http_error(status: u16, message: &str) -> Self {
        let kind = match status {
            400 => "invalid_request_error",
            401 => "authentication_error",
            429 => "rate_limit_error",
            _ => "api_error",
        };
        let error = json!({"type": kind, "message": message});
        Self::HttpError { status, error }
    }

    /// With each answer in the shape that the request asks for.
    pub(super) fn for_request(self, request: &Request) -> Self {
        match self {
            // After a compaction the prompt is gone, and only our tools or the schema tell.
            Self::Verdict(answer)
                if request.answers_by_our_tool()
                    || request.body.to_string().contains("also_at") =>
            {
                Self::Verdict(answers::for_prompt(answer, &format!("also_at {}", request.prompt)))
            }
            Self::Verdict(answer) => Self::Verdict(answers::for_prompt(answer, "")),
            Self::Together(parts) => {
                Self::Together(parts.into_iter().map(|part| part.for_request(request)).collect())
            }
            other => other,
        }
    }

    /// With a read and a verdict as calls of our tools, where those are offered.
    pub(super) fn with_our_tools(self, request: &Request) -> Self {
        let prefix = request.prefix_of_our_tools().unwrap_or_default();
        let call = |name: &str, arguments: Value| match format!("{prefix}{name}") {
            // Qwen keeps them behind a tool of its own.
            name if request.offers("tool_call") && !request.offers(&name) => {
                Self::tool("tool_call", json!({"name": name, "arguments": arguments}))
            }
            name => Self::tool(name, arguments),
        };
        match self {
            Self::Read(path) if request.has_our_tools() => call("read", json!({"path": path})),
            Self::Read(path) => Self::ReadByOwnTool(path),
            Self::Ours { name, arguments } => call(name, arguments),
            Self::Verdict(verdict) if request.answers_by_our_tool() => call("verdict", verdict),
            Self::Together(parts) => {
                Self::Together(parts.into_iter().map(|part| part.with_our_tools(request)).collect())
            }
            other => other,
        }
    }

    /// The parts of one message.
    pub(super) fn parts(&self) -> &[Step] {
        match self {
            Self::Together(parts) => parts,
            single => std::slice::from_ref(single),
        }
    }
}
