//! The tools as a model is told of them, and their arguments.

use serde::Deserialize;
use serde_json::{Value, json};

use super::served::ChangeSide;

pub const VERDICT: &str = "verdict";
pub const RUN: &str = "run";
pub const TOOL_NAMES: [&str; 5] = ["read", "search", "list", RUN, VERDICT];

pub struct ToolSpec {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON schema.
    pub parameters: Value,
}

#[derive(Deserialize)]
pub struct ReadArguments {
    pub path: String,
    pub start_line: Option<usize>,
    pub end_line: Option<usize>,
    pub version: Option<ChangeSide>,
}

#[derive(Deserialize)]
pub struct SearchArguments {
    pub pattern: String,
    pub context: Option<usize>,
    pub exclude: Option<Vec<String>>,
    pub path: Option<String>,
    pub skip: Option<usize>,
}

#[derive(Deserialize)]
pub struct ListArguments {
    pub path: Option<String>,
    pub skip: Option<usize>,
}

#[derive(Deserialize)]
pub struct RunArguments {
    pub command: String,
    pub version: Option<ChangeSide>,
    pub skip: Option<usize>,
}

/// `answer` is the schema of the verdict.
pub fn all(answer: &Value) -> Vec<ToolSpec> {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let place =
        json!({"type": "string", "description": "A directory or a glob. Default: the root"});
    let places = json!({"type": "array", "items": text, "description": "Directories or globs"});
    let version = json!({"type": "string", "enum": ["head", "base"]});
    vec![
        ToolSpec {
            name: "read",
            description: "Read a file, by its path from the repository's root. `base` is the version before the change.",
            parameters: json!({
                "type": "object",
                "properties": {
                    "path": text,
                    "start_line": number,
                    "end_line": number,
                    "version": version,
                },
                "required": ["path"],
            }),
        },
        ToolSpec {
            name: "search",
            description: "Find the lines of the repository that match a regular expression, with `context` lines around each.",
            parameters: json!({
                "type": "object",
                "properties": {"pattern": text, "path": place, "exclude": places, "context": number, "skip": number},
                "required": ["pattern"],
            }),
        },
        ToolSpec {
            name: "list",
            description: "List a directory of the repository, or the files that match a glob.",
            parameters: json!({"type": "object", "properties": {"path": place, "skip": number}}),
        },
        ToolSpec {
            name: RUN,
            description: "Run an `sh` command at the root of the copy, which keeps your edits.",
            parameters: json!({
                "type": "object",
                "properties": {"command": text, "version": version, "skip": number},
                "required": ["command"],
            }),
        },
        ToolSpec {
            name: VERDICT,
            description: "Hand in your final answer, after you have read.",
            parameters: answer.clone(),
        },
    ]
}
