//! The wire format of Anthropic's Messages API.

use serde_json::{Value, json};

use super::wire::{
    EventKind, ModelReply, ModelRequest, ToolCall, WireFormat, as_object, text_at, usage,
    without_nulls,
};
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::specs::ToolSpec;

/// The output limit. The format requires one, and thinking counts against it. Anthropic advises
/// this value for its highest efforts. Only the tokens used are billed, so every effort gets it.
const MOST_TOKENS: u32 = 64_000;
/// While a stream lasts, a block collects the text of its tool call's input under this JSON key.
const INPUT_TEXT: &str = "partial_json";

pub struct AnthropicWire;

impl WireFormat for AnthropicWire {
    fn path(&self, given: &str) -> String {
        format!("{}/v1/messages", given.trim_end_matches("/messages").trim_end_matches("/v1"))
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let mut headers = vec![("anthropic-version", "2023-06-01".to_owned())];
        headers.extend(key.map(|key| ("x-api-key", key.to_owned())));
        headers
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value {
        let format = request.schema.map(|schema| json!({"type": "json_schema", "schema": schema}));
        let output = without_nulls(json!({"effort": request.effort, "format": format}));
        let tool = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
        without_nulls(json!({
            "model": request.model,
            "max_tokens": request.most_tokens().unwrap_or(MOST_TOKENS),
            "thinking": {"type": "adaptive"},
            "stream": true,
            "system": request.system,
            "messages": with_cache_marks(request.history),
            "tools": request.tools_as(tool),
            "output_config": Some(output).filter(|output| *output != json!({})),
        }))
    }

    fn add_event(&self, body: &mut Value, event: &Value) -> EventKind {
        if !body["content"].is_array() {
            (body["content"], body["usage"]) = (json!([]), json!({}));
        }
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => add_counts(body, &event["message"]["usage"]),
            "content_block_start" | "content_block_delta" => add_to_block(body, event),
            "message_delta" => {
                if event["delta"]["stop_reason"].is_string() {
                    body["stop_reason"] = event["delta"]["stop_reason"].clone();
                }
                add_counts(body, &event["usage"]);
            }
            "message_stop" => return EventKind::Last,
            _ => return EventKind::Heartbeat,
        }
        EventKind::More
    }

    fn end_stream(&self, body: &mut Value) {
        let blocks = body["content"].as_array_mut().into_iter().flatten();
        for block in blocks.filter_map(Value::as_object_mut) {
            block.shift_remove("index");
            if let Some(text) = block.shift_remove(INPUT_TEXT).filter(|text| text != "") {
                block.insert("input".to_owned(), text);
            }
        }
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let (mut blocks, mut calls) = (body["content"].as_array()?.clone(), Vec::new());
        for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            let call = ToolCall::new(&block["id"], block, "input");
            // In the next request the API accepts only an object here, whatever its model wrote.
            block["input"] = as_object(call.arguments.clone());
            calls.push(call);
        }
        // The API rejects an empty text, and a message without content.
        blocks.retain(|block| block["type"] != "text" || block["text"] != "");
        let message = (!blocks.is_empty()).then(|| json!({"role": "assistant", "content": blocks}));
        Some(ModelReply {
            items: Vec::from_iter(message),
            text: text_at(&body["content"]),
            calls,
            stop: text_at(&body["stop_reason"]),
            usage: self.usage(body),
            limit: None,
        })
    }

    /// This format's `input_tokens` leaves out what was read from the cache or written to it, so we
    /// add both.
    fn usage(&self, body: &Value) -> Usage {
        let counts = &body["usage"];
        let cached = &counts["cache_read_input_tokens"];
        let mut usage = usage(&counts["input_tokens"], cached, &counts["output_tokens"]);
        let cache_counts = [cached, &counts["cache_creation_input_tokens"]].map(Value::as_u64);
        usage.input_tokens = (usage.input_tokens)
            .map(|uncached| cache_counts.into_iter().flatten().fold(uncached, u64::saturating_add));
        usage
    }

    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let block = |(call, result): &(ToolCall, ToolResult)| json!({"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.is_error});
        vec![json!({"role": "user", "content": Vec::from_iter(results.iter().map(block))})]
    }
}

/// Merges an event's token counts into the body. The counts at a stream's end replace those at its
/// start, unless they are 0: a gateway may send 0 for a count that it does not repeat.
fn add_counts(body: &mut Value, counts: &Value) {
    for (key, count) in counts.as_object().into_iter().flatten() {
        if count.as_u64().is_some_and(|count| count > 0) || body["usage"][key].is_null() {
            body["usage"][key] = count.clone();
        }
    }
}

/// Begins a block, or adds to the text, the thinking, the signature or the input of one.
fn add_to_block(body: &mut Value, event: &Value) {
    let Some(blocks) = body["content"].as_array_mut() else { return };
    if let Some(begun) = event["content_block"].as_object() {
        let mut block = begun.clone();
        block.insert("index".to_owned(), event["index"].clone());
        blocks.push(block.into());
    }
    let Some(block) = blocks.iter_mut().rfind(|block| block["index"] == event["index"]) else {
        return;
    };
    for key in ["text", "thinking", "signature", INPUT_TEXT] {
        let Some(more) = event["delta"][key].as_str() else { continue };
        match &mut block[key] {
            Value::String(known) => known.push_str(more),
            unknown => *unknown = json!(more),
        }
    }
}

/// Marks the last two user messages for the prompt cache. The earlier mark finds what the previous
/// request has cached, and the later one caches this request.
fn with_cache_marks(history: &[Value]) -> Vec<Value> {
    let mut messages = history.to_vec();
    let user_messages = messages.iter_mut().rev().filter(|message| message["role"] == "user");
    for (age, message) in user_messages.enumerate() {
        if let Some(text) = message["content"].as_str() {
            message["content"] = json!([{"type": "text", "text": text}]);
        }
        let last = message["content"].as_array_mut().and_then(|blocks| blocks.last_mut());
        if age < 2
            && let Some(block) = last
        {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    messages
}
