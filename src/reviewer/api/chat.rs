//! OpenAI's Chat Completions, which most servers speak.

use serde_json::{Value, json};

use super::wire::{
    ModelReply, ModelRequest, ToolCall, WireFormat, elements, text_at, without_nulls,
};
use crate::domain::reproduction::with_required_fields;
use crate::reviewer::tools::{ToolResult, ToolSpec};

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
        without_nulls(json!({
            "model": request.model,
            "messages": request.messages(),
            "tools": request.tools_as(function),
            "response_format": format,
            "reasoning_effort": request.effort,
            "max_tokens": request.most_tokens,
            "plugins": plugins,
        }))
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let (choice, usage) = (&body["choices"][0], &body["usage"]);
        let message = choice.get("message").filter(|message| message.is_object())?;
        Some(ModelReply {
            items: vec![message.clone()],
            text: text_at(&message["content"]),
            calls: calls_in(message),
            stop: text_at(&choice["finish_reason"]),
            input_tokens: usage["prompt_tokens"].as_u64(),
            cached_tokens: usage["prompt_tokens_details"]["cached_tokens"].as_u64(),
            output_tokens: usage["completion_tokens"].as_u64(),
        })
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
