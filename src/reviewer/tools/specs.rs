//! The tools' names, descriptions and schemas, and the parsing of their arguments.
//!
//! Open models often get the form of their arguments slightly wrong, as in `"start_line": "12"`. We
//! correct a mistake that has only one interpretation. Any other is left as it is, so that the tool
//! tells the model what is wrong.

use serde::Deserialize;
use serde_json::{Value, json};

use super::tool_files::ChangeSide;

pub const VERDICT: &str = "verdict";
pub const RUN: &str = "run";
pub const TOOL_NAMES: [&str; 5] = ["read", "search", "list", RUN, VERDICT];

/// A tool as it is described to a model.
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

/// Every tool, whether or not a call offers it.
pub fn all(verdict_schema: &Value) -> Vec<ToolSpec> {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let path = json!({"type": "string", "description": "A directory or a glob. Default: the root"});
    let paths = json!({"type": "array", "items": text, "description": "Directories or globs"});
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
                "properties": {"pattern": text, "path": path, "exclude": paths, "context": number, "skip": number},
                "required": ["pattern"],
            }),
        },
        ToolSpec {
            name: "list",
            description: "List a directory of the repository, or the files that match a glob.",
            parameters: json!({"type": "object", "properties": {"path": path, "skip": number}}),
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
            parameters: verdict_schema.clone(),
        },
    ]
}

/// Parses arguments that came as a string of JSON. Words, a stray bracket or an exact repeat may
/// follow them. A different object may not, valid or not, since it could be a correction of the
/// first.
pub fn arguments_in(text: &str) -> Option<Value> {
    if text.trim().is_empty() {
        return Some(Value::Object(serde_json::Map::new()));
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let first = values.next()?.ok()?;
    let rest = &text[values.byte_offset()..];
    let is_repeat = || serde_json::from_str::<Value>(rest).is_ok_and(|again| again == first);
    (!rest.contains('{') || is_repeat()).then_some(first)
}

/// The value, with each string decoded where the schema asks for something else. For example,
/// `"start_line": "12"` becomes `12`, and `"findings": "[]"` becomes an empty list.
pub fn as_in_schema(value: &Value, schema: &Value) -> Value {
    let wanted = schema["type"].as_str().unwrap_or("string");
    match value {
        Value::String(text) if wanted != "string" => match decoded_as(text, wanted) {
            Some(decoded) => as_in_schema(&decoded, schema),
            None => value.clone(),
        },
        Value::Array(items) => {
            items.iter().map(|item| as_in_schema(item, &schema["items"])).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), as_in_schema(field, &schema["properties"][key])))
            .collect(),
        _ => value.clone(),
    }
}

/// The JSON in the text, if it has the wanted type.
fn decoded_as(text: &str, wanted: &str) -> Option<Value> {
    let decoded: Value = serde_json::from_str(text).ok()?;
    let fits = match wanted {
        "array" => decoded.is_array(),
        "object" => decoded.is_object(),
        "integer" | "number" => decoded.is_number(),
        "boolean" => decoded.is_boolean(),
        _ => false,
    };
    fits.then_some(decoded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::verdict;

    #[test]
    fn words_may_follow_the_arguments_but_no_other_object() {
        let arguments = json!({"path": "a.py"});
        for (after, is_taken) in [
            ("", true),
            ("}", true),
            ("\n</tool_call> I will read it.", true),
            (r#"{"path": "a.py"}"#, true),
            (r#"{"path": "b.py"}"#, false),
            (r#" Or rather: {"path": "b"#, false),
            (r#", "findings": [{"claim": "It fails."}]}"#, false),
        ] {
            let read = arguments_in(&format!("{arguments}{after}"));
            assert_eq!(read, is_taken.then(|| arguments.clone()), "{after}");
        }
        assert_eq!(arguments_in(" "), Some(json!({})));
        assert_eq!(arguments_in(r#"{"path": "a"#), None);
    }

    #[test]
    fn a_string_is_decoded_only_where_the_schema_asks_for_what_it_holds() {
        let schema = serde_json::from_str(verdict::SCHEMA).unwrap();
        let findings = json!([{"start_line": "12", "end_line": "12 or so", "claim": "[1]"}]);
        let said = json!({"findings": findings.to_string(), "rulings": "{}", "summary": "7"});
        let expected = json!({
            "findings": [{"start_line": 12, "end_line": "12 or so", "claim": "[1]"}],
            "rulings": "{}",
            "summary": "7",
        });
        assert_eq!(as_in_schema(&said, &schema), expected);
        assert_eq!(as_in_schema(&json!(said.to_string()), &schema), expected);
    }
}
