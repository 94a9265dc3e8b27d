//! The wire format of Ollama's own API. Unlike Ollama's `/v1` endpoints, it can be told never to
//! drop input, with `truncate` and `shift`.

use serde_json::{Value, json};

use super::chat;
use super::wire::{
    EventKind, ModelReply, ModelRequest, ToolCall, WireFormat, text_at, usage, without_nulls,
};
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::ToolResult;

pub struct OllamaWire;

impl WireFormat for OllamaWire {
    fn path(&self, given: &str) -> String {
        let root = ["/v1", "/api", "/api/chat"].iter().find_map(|end| given.strip_suffix(end));
        format!("{}/api/chat", root.unwrap_or(given))
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value {
        let options =
            json!({"num_ctx": request.context_tokens, "num_predict": request.most_tokens()});
        without_nulls(json!({
            "model": request.model,
            "messages": request.messages(),
            "tools": request.tools_as(chat::tool_definition),
            "format": request.schema,
            "think": request.effort,
            "options": without_nulls(options),
            "stream": true,
            "truncate": false,
            "shift": false,
        }))
    }

    fn bare_event(&self, line: &str) -> Option<Value> {
        serde_json::from_str(line).ok().filter(|event: &Value| event["done"].is_boolean())
    }

    fn add_event(&self, body: &mut Value, event: &Value) -> EventKind {
        chat::merge_delta(body, event);
        match event["done"] == true {
            true => EventKind::Last,
            false if chat::is_empty_delta(&event["message"]) => EventKind::Heartbeat,
            false => EventKind::More,
        }
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let message = body.get("message").filter(|message| message.is_object())?;
        Some(ModelReply {
            items: vec![message.clone()],
            text: text_at(&message["content"]),
            calls: chat::calls_in(message),
            stop: text_at(&body["done_reason"]),
            usage: self.usage(body),
            limit: None,
        })
    }

    fn usage(&self, body: &Value) -> Usage {
        usage(&body["prompt_eval_count"], &Value::Null, &body["eval_count"])
    }

    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let message = |(call, result): &(ToolCall, ToolResult)| {
            without_nulls(
                json!({"role": "tool", "tool_name": call.name, "tool_call_id": call.id, "content": result.text}),
            )
        };
        results.iter().map(message).collect()
    }
}
