//! OpenAI's Chat Completions, which most servers speak.

use serde_json::{Value, json};

use super::delta;
use super::wire::{
    EventKind, ModelReply, ModelRequest, ToolCall, WireFormat, elements, mend_arguments, text_at,
    usage, without_nulls,
};
use crate::finding::reproduction::with_required_fields;
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::specs::ToolSpec;

pub struct ChatWire;

impl WireFormat for ChatWire {
    fn path(&self, given: &str) -> String {
        format!("{}/chat/completions", given.trim_end_matches("/chat/completions"))
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value {
        let format = request.schema.map(with_required_fields).map(|schema| {
            json!({"type": "json_schema", "json_schema": {"name": "verdict", "strict": true, "schema": schema}})
        });
        // For a small window, OpenRouter would take out the middle of the prompt.
        let plugins = (request.host == "openrouter.ai")
            .then(|| json!([{"id": "context-compression", "enabled": false}]));
        // OpenRouter caches Claude's prompt only when asked, and names those models in this way.
        let cache = request.model.contains("anthropic/").then(|| json!({"type": "ephemeral"}));
        let mut body = json!({
            "model": request.model,
            "messages": request.messages(),
            "tools": request.tools_as(function),
            "response_format": format,
            "reasoning_effort": request.effort,
            "plugins": plugins,
            "cache_control": cache,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if let Some(limit) = request.limit {
            body[limit.chat_field] = json!(limit.tokens);
        }
        without_nulls(body)
    }

    fn add_event(&self, body: &mut Value, event: &Value) -> EventKind {
        let piece = &event["choices"][0];
        if body["choices"].is_null() {
            body["choices"] = json!([{"message": {"role": "assistant", "content": null}}]);
        }
        let choice = &mut body["choices"][0];
        delta::merge(&mut choice["message"], &piece["delta"]);
        if piece["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty()) {
            choice["finish_reason"] = piece["finish_reason"].clone();
        }
        // Some servers give the counts so far with every piece.
        if event["usage"].is_object() {
            body["usage"] = event["usage"].clone();
        }
        if !piece["error"].is_null() {
            body["error"] = piece["error"].clone();
        }
        if delta::is_empty(&piece["delta"]) { EventKind::Heartbeat } else { EventKind::More }
    }

    fn end_stream(&self, body: &mut Value) {
        body.pointer_mut("/choices/0/message").into_iter().for_each(delta::tidy);
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let choice = &body["choices"][0];
        let message = choice.get("message").filter(|message| message.is_object())?;
        let mut item = message.clone();
        let calls = item.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        calls.filter_map(|call| call.get_mut("function")).for_each(mend_arguments);
        Some(ModelReply {
            items: vec![item],
            text: text_at(&message["content"]),
            calls: calls_in(message),
            stop: text_at(&choice["finish_reason"]),
            usage: self.usage(body),
            limit: None,
        })
    }

    fn usage(&self, body: &Value) -> Usage {
        let counts = &body["usage"];
        let cached = &counts["prompt_tokens_details"]["cached_tokens"];
        usage(&counts["prompt_tokens"], cached, &counts["completion_tokens"])
    }

    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let message = |(call, result): &(ToolCall, ToolResult)| json!({"role": "tool", "tool_call_id": call.id, "content": result.text});
        results.iter().map(message).collect()
    }
}

pub fn function(tool: &ToolSpec) -> Value {
    let ToolSpec { name, description, parameters } = tool;
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

pub fn calls_in(message: &Value) -> Vec<ToolCall> {
    let calls = elements(&message["tool_calls"]).iter();
    calls.map(|call| ToolCall::new(&call["id"], &call["function"], "arguments")).collect()
}

/// The message with only what it says and calls.
pub fn without_reasoning(message: &Value) -> Value {
    let mut plain = message.clone();
    if let Some(fields) = plain.as_object_mut() {
        fields.retain(|key, _| !key.starts_with("reasoning") && !key.starts_with("thinking"));
    }
    plain
}
