//! The wire format of OpenAI's Responses API. We ask the server to store nothing, so each request
//! carries the whole history.

use serde_json::{Value, json};

use super::wire::{
    EventKind, ModelReply, ModelRequest, ToolCall, WireFormat, elements, repair_arguments, text_at,
    usage, without_nulls,
};
use crate::base::text;
use crate::finding::reproduction::with_required_fields;
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::specs::ToolSpec;

/// The prompts of one round's calls start with at least this many identical bytes. A hash of them
/// is the `prompt_cache_key`, so that those calls share a cache.
const SHARED_START_BYTES: usize = 4_000;

pub struct ResponsesWire;

impl WireFormat for ResponsesWire {
    fn path(&self, given: &str) -> String {
        format!("{}/responses", given.trim_end_matches("/responses"))
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value {
        let format = request.schema.map(with_required_fields).map(|schema| {
            json!({"format": {"type": "json_schema", "name": "verdict", "strict": true, "schema": schema}})
        });
        let tool = |tool: &ToolSpec| {
            let ToolSpec { name, description, parameters } = tool;
            json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
        };
        let prompt =
            request.history.first().map(|first| text_at(&first["content"])).unwrap_or_default();
        without_nulls(json!({
            "model": request.model,
            "instructions": request.system,
            "input": request.history,
            "tools": request.tools_as(tool),
            "text": format,
            "reasoning": request.effort.map(|effort| json!({"effort": effort})),
            "max_output_tokens": request.most_tokens(),
            "prompt_cache_key": &text::digest(text::first_bytes(&prompt, SHARED_START_BYTES))[..32],
            "include": ["reasoning.encrypted_content"],
            "store": false,
            "stream": true,
            "truncation": "disabled",
        }))
    }

    /// The last event contains the whole reply. Some gateways leave the output out of it, so we
    /// also collect each item as it comes.
    fn add_event(&self, body: &mut Value, event: &Value) -> EventKind {
        match event["type"].as_str().unwrap_or_default() {
            "response.output_item.done" => {
                let mut items = elements(&body["output"]).to_vec();
                items.push(event["item"].clone());
                body["output"] = items.into();
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                for (key, value) in event["response"].as_object().into_iter().flatten() {
                    if key != "output" || !elements(value).is_empty() || body[key].is_null() {
                        body[key] = value.clone();
                    }
                }
                return EventKind::Last;
            }
            "" | "keepalive" | "ping" | "response.in_progress" => return EventKind::Heartbeat,
            _ => {}
        }
        EventKind::More
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let items = body["output"].as_array()?;
        let of_type = |kind: &'static str| items.iter().filter(move |item| item["type"] == kind);
        let mut parts = of_type("message").flat_map(|message| elements(&message["content"]));
        let stop = match body["incomplete_details"]["reason"].as_str() {
            _ if parts.any(|part| part["type"] == "refusal") => "refusal".to_owned(),
            Some(reason) => reason.to_owned(),
            None => text_at(&body["status"]),
        };
        let mut repaired = items.clone();
        repaired.iter_mut().for_each(repair_arguments);
        Some(ModelReply {
            items: repaired,
            text: of_type("message").map(|message| text_at(&message["content"])).collect(),
            calls: of_type("function_call")
                .map(|call| ToolCall::new(&call["call_id"], call, "arguments"))
                .collect(),
            stop,
            usage: self.usage(body),
            limit: None,
        })
    }

    fn usage(&self, body: &Value) -> Usage {
        let counts = &body["usage"];
        let cached = &counts["input_tokens_details"]["cached_tokens"];
        usage(&counts["input_tokens"], cached, &counts["output_tokens"])
    }

    fn results(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let item = |(call, result): &(ToolCall, ToolResult)| json!({"type": "function_call_output", "call_id": call.id, "output": result.text});
        results.iter().map(item).collect()
    }
}
