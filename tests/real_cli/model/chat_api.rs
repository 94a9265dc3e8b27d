//! OpenAI's chat completions, as copilot speaks them to a provider of the user's own.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};

use super::http::{Connection, Posted};
use super::request::{elements, path_after, prompt_in, texts};
use super::{Cli, Request, Step, unique_id};

pub fn decode(posted: Posted) -> Request {
    let body = posted.body;
    let messages = elements(&body["messages"]);
    let is_reply = |message: &&Value| message["role"] == "assistant";
    let tools = elements(&body["tools"]).iter();
    Request {
        cli: Cli::Copilot,
        credential: posted.credential,
        prompt: prompt_in(messages.iter().take_while(|message| !is_reply(message))),
        cwd: path_after("Current working directory: ", &body),
        tools: tools
            .filter_map(|tool| tool["function"]["name"].as_str().map(str::to_owned))
            .collect(),
        turn: messages.iter().filter(is_reply).count(),
        outputs: messages
            .iter()
            .filter(|message| message["role"] == "tool")
            .map(|message| texts(&message["content"]).concat())
            .collect(),
        body: Arc::new(body),
    }
}

pub fn reply(
    connection: &mut Connection,
    request: &Request,
    step: &Step,
    tokens: u64,
) -> io::Result<()> {
    let (message, finish_reason) = match step {
        Step::Say(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Step::Verdict(verdict) => {
            let text = verdict.to_string();
            (json!({"role": "assistant", "content": text}), "stop")
        }
        _ => {
            let parts = step.parts().iter().enumerate();
            let calls: Vec<Value> = parts.map(|(at, part)| call(request, at, part)).collect();
            let message = json!({"role": "assistant", "tool_calls": calls});
            (message, "tool_calls")
        }
    };
    let completion = |object: &str, message_key: &str| {
        json!({
            "id": unique_id("chat"),
            "object": object,
            "created": 0,
            "model": request.model(),
            "choices": [{"index": 0, message_key: message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
        })
    };
    if request.body["stream"] == true {
        let chunk = completion("chat.completion.chunk", "delta");
        connection.send_events(&[chunk], "data: [DONE]\n\n")
    } else {
        connection.send_json(200, &completion("chat.completion", "message"))
    }
}

fn call(request: &Request, index: usize, step: &Step) -> Value {
    let (name, arguments) = match step {
        Step::Shell(command) => ("bash", json!({"command": command, "description": "Run it"})),
        Step::ReadByOwnTool(path) => ("view", json!({"path": request.absolute(path)})),
        Step::Write { path, content } => {
            let arguments = json!({"path": request.absolute(path), "file_text": content});
            ("create", arguments)
        }
        Step::Tool { name, arguments } => (name.as_str(), arguments.clone()),
        other => panic!("{other:?} cannot be a tool call to copilot"),
    };
    json!({
        "index": index,
        "id": unique_id("call"),
        "type": "function",
        "function": {"name": name, "arguments": arguments.to_string()},
    })
}
