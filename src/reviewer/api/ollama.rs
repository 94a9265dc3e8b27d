//! Ollama's own API. Unlike its `/v1`, it can be told never to drop input.

use serde_json::{Value, json};

use super::chat;
use super::wire::{ModelReply, ModelRequest, ToolCall, WireFormat, text_at, without_nulls};
use crate::reviewer::tools::ToolResult;

pub struct OllamaWire;

impl WireFormat for OllamaWire {
    fn path(&self, given: &str) -> String {
        let root = ["/v1", "/api", "/api/chat"].iter().find_map(|end| given.strip_suffix(end));
        format!("{}/api/chat", root.unwrap_or(given))
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value {
        let options =
            json!({"num_ctx": request.context_tokens, "num_predict": request.most_tokens});
        without_nulls(json!({
            "model": request.model,
            "messages": request.messages(),
            "tools": request.tools_as(chat::function),
            "format": request.schema,
            "think": request.effort,
            "options": without_nulls(options),
            "stream": false,
            "truncate": false,
            "shift": false,
        }))
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let message = body.get("message").filter(|message| message.is_object())?;
        Some(ModelReply {
            items: vec![message.clone()],
            text: text_at(&message["content"]),
            calls: chat::calls_in(message),
            stop: text_at(&body["done_reason"]),
            input_tokens: body["prompt_eval_count"].as_u64(),
            cached_tokens: None,
            output_tokens: body["eval_count"].as_u64(),
        })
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
