//! OpenAI's Responses API, as codex speaks it.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};

use super::http::{Connection, Posted};
use super::request::{elements, path_after, prompt_in, texts};
use super::{Cli, Request, Step, unique_id};

/// The one tool through which a code-mode model reaches all the others.
const CODE_MODE_TOOL: &str = "exec";

pub fn decode(posted: Posted) -> Request {
    let body = posted.body;
    let items = elements(&body["input"]);
    let replies = items.chunk_by(|a, b| is_from_model(a) == is_from_model(b));
    let outputs = items.iter().filter(|item| kind(item).ends_with("_output"));
    Request {
        cli: Cli::Codex,
        credential: posted.credential,
        prompt: prompt_in(items.iter().take_while(|item| !is_from_model(item))),
        cwd: path_after("<cwd>", &body),
        tools: items.iter().chain([&body]).flat_map(tool_names).collect(),
        turn: replies.filter(|run| is_from_model(&run[0])).count(),
        outputs: outputs.map(output_text).collect(),
        body: Arc::new(body),
    }
}

fn kind(item: &Value) -> &str {
    item["type"].as_str().unwrap_or_default()
}

fn is_from_model(item: &Value) -> bool {
    item["role"] == "assistant" || kind(item).ends_with("_call")
}

/// Tools can be nested in namespaces.
fn tool_names(holder: &Value) -> Vec<String> {
    let names_of = |tool: &Value| {
        let name = tool["name"].as_str().unwrap_or(kind(tool));
        match tool.get("tools") {
            Some(_) if name.starts_with("mcp__") => {
                Vec::from_iter(tool_names(tool).iter().map(|inner| format!("{name}.{inner}")))
            }
            Some(_) => tool_names(tool),
            None => vec![name.to_owned()],
        }
    };
    elements(&holder["tools"]).iter().flat_map(names_of).collect()
}

/// In code mode a command's result arrives as JSON, whose escapes a model reads through. JSON that
/// codex has cut no longer parses, and stays as it came.
fn output_text(item: &Value) -> String {
    let unescaped = |text: &str| {
        let result: Value = serde_json::from_str(text).unwrap_or_default();
        result["output"].as_str().unwrap_or(text).to_owned()
    };
    texts(&item["output"]).into_iter().map(unescaped).collect()
}

pub fn reply(
    connection: &mut Connection,
    request: &Request,
    step: &Step,
    tokens: u64,
) -> io::Result<()> {
    let id = unique_id("resp");
    let usage = json!({"input_tokens": tokens, "output_tokens": 20, "total_tokens": tokens + 20});
    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    for part in step.parts() {
        events.push(json!({"type": "response.output_item.done", "item": item(request, part)}));
    }
    events.push(json!({"type": "response.completed", "response": {"id": id, "usage": usage}}));
    connection.send_events(&events, "")
}

fn item(request: &Request, step: &Step) -> Value {
    let command = |line: &str| call(request, "exec_command", &json!({"cmd": line}));
    match step {
        Step::Shell(line) => command(line),
        Step::ReadByOwnTool(path) => command(&format!("cat {}", shlex::try_quote(path).unwrap())),
        Step::Write { path, content } => {
            let added: String = content.lines().flat_map(|line| ["+", line, "\n"]).collect();
            let patch = format!("*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n");
            call(request, "apply_patch", &json!(patch))
        }
        Step::Tool { name, arguments } => call(request, name, arguments),
        Step::Script(source) => free_form_call(CODE_MODE_TOOL, source),
        Step::Say(text) => final_message(text),
        Step::Verdict(verdict) => final_message(&verdict.to_string()),
        other => panic!("{other:?} cannot be part of a message to codex"),
    }
}

fn call(request: &Request, name: &str, arguments: &Value) -> Value {
    if let Some((namespace, name)) = name.split_once('.') {
        let mut call = function_call(name, arguments);
        call["namespace"] = namespace.into();
        return call;
    }
    if request.offers(CODE_MODE_TOOL) {
        let source = format!("text(await tools.{name}({arguments}));");
        return free_form_call(CODE_MODE_TOOL, &source);
    }
    match arguments {
        Value::String(input) => free_form_call(name, input),
        _ => function_call(name, arguments),
    }
}

fn function_call(name: &str, arguments: &Value) -> Value {
    json!({
        "type": "function_call",
        "call_id": unique_id("call"),
        "name": name,
        "arguments": arguments.to_string(),
    })
}

fn free_form_call(name: &str, input: &str) -> Value {
    json!({"type": "custom_tool_call", "call_id": unique_id("call"), "name": name, "input": input})
}

fn final_message(text: &str) -> Value {
    json!({
        "type": "message",
        "id": unique_id("msg"),
        "role": "assistant",
        "phase": "final_answer",
        "content": [{"type": "output_text", "text": text}],
    })
}
