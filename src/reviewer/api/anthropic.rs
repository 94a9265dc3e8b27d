//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::wire::{
    EventKind, ModelReply, ModelRequest, ToolCall, WireFormat, as_object, text_at, usage,
    without_nulls,
};
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::specs::ToolSpec;

/// The format requires a limit, and thinking counts against it. Anthropic advises this one for its highest
/// efforts. Only what is used is billed, so every effort gets it.
const MOST_TOKENS: u32 = 64_000;
/// While a stream lasts, a block keeps the text of its tool's input under this key.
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
            // The API takes back only an object, whatever its model wrote.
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

    /// This format counts what is read from its cache, and what is written to it, apart from the rest.
    fn usage(&self, body: &Value) -> Usage {
        let counts = &body["usage"];
        let cached = &counts["cache_read_input_tokens"];
        let mut usage = usage(&counts["input_tokens"], cached, &counts["output_tokens"]);
        let beside = [cached, &counts["cache_creation_input_tokens"]].map(Value::as_u64);
        usage.input_tokens = (usage.input_tokens)
            .map(|uncached| beside.into_iter().flatten().fold(uncached, u64::saturating_add));
        usage
    }

    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let block = |(call, result): &(ToolCall, ToolResult)| json!({"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.is_error});
        vec![json!({"role": "user", "content": Vec::from_iter(results.iter().map(block))})]
    }
}

/// The counts at a stream's end replace those at its start. A gateway may fill the ones that it does not
/// repeat with 0.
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

/// Marks our last two messages: the one up to which the request before was cached, and the one up to
/// which this is to be.
fn with_cache_marks(history: &[Value]) -> Vec<Value> {
    let mut messages = history.to_vec();
    let ours = messages.iter_mut().rev().filter(|message| message["role"] == "user");
    for (age, message) in ours.enumerate() {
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
