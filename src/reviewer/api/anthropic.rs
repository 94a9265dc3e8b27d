//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::wire::{ModelReply, ModelRequest, ToolCall, WireFormat, text_at, without_nulls};
use crate::reviewer::tools::{ToolResult, ToolSpec};

/// The format requires a limit. This one fits a request that is not streamed.
const MOST_TOKENS: u32 = 16_000;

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
            "max_tokens": request.most_tokens.unwrap_or(MOST_TOKENS),
            "system": request.system,
            "messages": with_cache_marks(request.history),
            "tools": request.tools_as(tool),
            "output_config": Some(output).filter(|output| *output != json!({})),
        }))
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let (blocks, usage) = (body["content"].as_array()?, &body["usage"]);
        let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
        let cached_tokens = usage["cache_read_input_tokens"].as_u64();
        let beside = [cached_tokens, usage["cache_creation_input_tokens"].as_u64()];
        // The API rejects a message without content.
        let message = (!blocks.is_empty()).then(|| json!({"role": "assistant", "content": blocks}));
        Some(ModelReply {
            items: Vec::from_iter(message),
            text: text_at(&body["content"]),
            calls: calls.map(|call| ToolCall::new(&call["id"], call, "input")).collect(),
            stop: text_at(&body["stop_reason"]),
            input_tokens: usage["input_tokens"]
                .as_u64()
                .map(|uncached| beside.into_iter().flatten().fold(uncached, u64::saturating_add)),
            cached_tokens,
            output_tokens: usage["output_tokens"].as_u64(),
        })
    }

    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let block = |(call, result): &(ToolCall, ToolResult)| json!({"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.is_error});
        vec![json!({"role": "user", "content": Vec::from_iter(results.iter().map(block))})]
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
