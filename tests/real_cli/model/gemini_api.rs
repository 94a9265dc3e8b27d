//! Google's Gemini API, as the Gemini CLI speaks it.

use std::io;

use serde_json::{Value, json};

use super::http::{Connection, Posted};
use super::request::elements;
use super::{Request, Step, chat_api};

/// Its requests beside the session's turns are not streamed.
pub const METHOD: &str = ":streamGenerateContent";

/// By way of the same conversation in Chat Completions.
pub fn decode(posted: Posted) -> Request {
    let body = &posted.body;
    let mut messages =
        vec![json!({"role": "system", "content": body["systemInstruction"]["parts"]})];
    for content in elements(&body["contents"]) {
        let results =
            elements(&content["parts"]).iter().filter_map(|part| part.get("functionResponse"));
        messages.extend(
            results
                .map(|result| json!({"role": "tool", "content": result["response"].to_string()})),
        );
        let role = if content["role"] == "model" { "assistant" } else { "user" };
        messages.push(json!({"role": role, "content": content["parts"]}));
    }
    let declared =
        elements(&body["tools"]).iter().flat_map(|group| elements(&group["functionDeclarations"]));
    let tools = Value::from_iter(declared.map(|function| json!({"function": function})));
    let model = posted.path.trim_end_matches(METHOD).rsplit('/').next();
    chat_api::decode(Posted {
        body: json!({"model": model, "messages": messages, "tools": tools}),
        ..posted
    })
}

pub fn reply(connection: &mut Connection, step: &Step, tokens: u64) -> io::Result<()> {
    let part = |step: &Step| match step {
        Step::Say(text) => json!({"text": text}),
        Step::Tool { name, arguments } => {
            json!({"functionCall": {"name": name, "args": arguments}})
        }
        other => panic!("{other:?} cannot be part of a message to gemini"),
    };
    let content =
        json!({"role": "model", "parts": Value::from_iter(step.parts().iter().map(part))});
    let event = json!({
        "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 20, "totalTokenCount": tokens + 20},
    });
    connection.send_events(&[event], "")
}
