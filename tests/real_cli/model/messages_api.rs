//! Anthropic's Messages API, as claude speaks it.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};

use super::http::{Connection, Posted};
use super::request::{elements, path_after, prompt_in, texts};
use super::{Cli, Request, Step, unique_id};

const ANSWER_TOOL: &str = "StructuredOutput";

pub fn decode(posted: Posted) -> Request {
    let body = posted.body;
    let messages = elements(&body["messages"]);
    let is_reply = |message: &&Value| message["role"] == "assistant";
    let tools = elements(&body["tools"]).iter();
    Request {
        cli: Cli::Claude,
        credential: posted.credential,
        prompt: prompt_in(messages.iter().take_while(|message| !is_reply(message))),
        cwd: path_after("Primary working directory: ", &body),
        tools: tools.filter_map(|tool| tool["name"].as_str().map(str::to_owned)).collect(),
        turn: messages.iter().filter(is_reply).count(),
        outputs: blocks(&body, "tool_result")
            .map(|result| texts(&result["content"]).concat())
            .collect(),
        body: Arc::new(body),
    }
}

fn blocks<'a>(body: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    elements(&body["messages"])
        .iter()
        .flat_map(|message| elements(&message["content"]))
        .filter(move |block| block["type"] == kind)
}

pub fn reply(
    connection: &mut Connection,
    request: &Request,
    step: &Step,
    tokens: u64,
) -> io::Result<()> {
    let parts = step.parts().iter();
    let content: Vec<Value> = parts.map(|part| block(request, part)).collect();
    let calls_a_tool = content.iter().any(|block| block["type"] == "tool_use");
    let stop_reason = if calls_a_tool { "tool_use" } else { "end_turn" };
    let usage = json!({"input_tokens": tokens, "output_tokens": 20});
    let message = |content: &[Value], stop_reason: Option<&str>| {
        json!({
            "type": "message",
            "id": unique_id("msg"),
            "role": "assistant",
            "model": request.model(),
            "content": content,
            "stop_reason": stop_reason,
            "usage": usage,
        })
    };
    if request.body["stream"] != true {
        return connection.send_json(200, &message(&content, Some(stop_reason)));
    }

    let mut events = vec![json!({"type": "message_start", "message": message(&[], None)})];
    events.extend(content.into_iter().enumerate().flat_map(block_events));
    let stop = json!({"stop_reason": stop_reason});
    events.push(json!({"type": "message_delta", "delta": stop, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    connection.send_events(&events, "")
}

/// A streamed block starts empty and gets its content as a delta.
fn block_events((index, mut block): (usize, Value)) -> [Value; 3] {
    let delta = if block["type"] == "text" {
        let text = std::mem::replace(&mut block["text"], json!(""));
        json!({"type": "text_delta", "text": text})
    } else {
        let input = std::mem::replace(&mut block["input"], json!({}));
        json!({"type": "input_json_delta", "partial_json": input.to_string()})
    };
    [
        json!({"type": "content_block_start", "index": index, "content_block": block}),
        json!({"type": "content_block_delta", "index": index, "delta": delta}),
        json!({"type": "content_block_stop", "index": index}),
    ]
}

fn block(request: &Request, step: &Step) -> Value {
    match step {
        Step::Shell(command) => call("Bash", json!({"command": command})),
        Step::ReadByOwnTool(path) => call("Read", json!({"file_path": request.absolute(path)})),
        Step::Write { path, content } => {
            let input = json!({"file_path": request.absolute(path), "content": content});
            call("Write", input)
        }
        Step::Tool { name, arguments } => call(name, arguments.clone()),
        Step::Say(text) => json!({"type": "text", "text": text}),
        Step::Verdict(verdict) => call(ANSWER_TOOL, verdict.clone()),
        other => panic!("{other:?} cannot be part of a message to claude"),
    }
}

fn call(name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": unique_id("toolu"), "name": name, "input": input})
}
