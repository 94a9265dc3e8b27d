//! OpenAI's Chat Completions format, which most servers speak.
//!
//! A stream sends a message in pieces, called deltas. [`merge_delta`] puts them together, for
//! Ollama's format too. In the next request a provider wants its message back as a plain reply
//! would have had it, including fields that only it knows, such as Gemini's signature on a tool
//! call. So the merge keeps every field, known or not.

use serde_json::{Map, Value, json};

use super::wire::{
    EventKind, ModelReply, ModelRequest, ToolCall, WireFormat, elements, repair_arguments, text_at,
    usage, without_nulls,
};
use crate::finding::reproduction::with_required_fields;
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::specs::ToolSpec;

/// A string whose JSON key ends in one of these comes in pieces, which we join. Any other string,
/// such as a `name`, comes in full and may be repeated.
const TEXT_KEYS: &[&str] =
    &["content", "text", "reasoning", "thinking", "summary", "refusal", "arguments"];

pub struct ChatWire;

impl WireFormat for ChatWire {
    fn path(&self, given: &str) -> String {
        format!("{}/chat/completions", given.trim_end_matches("/chat/completions"))
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value {
        let format = request.schema.map(with_required_fields).map(|schema| {
            json!({"type": "json_schema", "json_schema": {"name": "verdict", "strict": true, "schema": schema}})
        });
        // OpenRouter would otherwise cut the middle out of a prompt that does not fit.
        let plugins = (request.host == "openrouter.ai")
            .then(|| json!([{"id": "context-compression", "enabled": false}]));
        // OpenRouter caches Claude's prompt only when asked. Its names for those models contain
        // `anthropic/`.
        let cache = request.model.contains("anthropic/").then(|| json!({"type": "ephemeral"}));
        let mut body = json!({
            "model": request.model,
            "messages": request.messages(),
            "tools": request.tools_as(tool_definition),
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
        merge_delta(&mut choice["message"], &piece["delta"]);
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
        if is_empty_delta(&piece["delta"]) { EventKind::Heartbeat } else { EventKind::More }
    }

    fn end_stream(&self, body: &mut Value) {
        body.pointer_mut("/choices/0/message").into_iter().for_each(tidy_message);
    }

    fn reply(&self, body: &Value) -> Option<ModelReply> {
        let choice = &body["choices"][0];
        let message = choice.get("message").filter(|message| message.is_object())?;
        let mut item = message.clone();
        let calls = item.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        calls.filter_map(|call| call.get_mut("function")).for_each(repair_arguments);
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

/// A tool as Chat Completions and Ollama declare it.
pub fn tool_definition(tool: &ToolSpec) -> Value {
    let ToolSpec { name, description, parameters } = tool;
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

pub fn calls_in(message: &Value) -> Vec<ToolCall> {
    let calls = elements(&message["tool_calls"]).iter();
    calls.map(|call| ToolCall::new(&call["id"], &call["function"], "arguments")).collect()
}

/// A copy of the message without the model's reasoning.
pub fn without_reasoning(message: &Value) -> Value {
    let mut plain = message.clone();
    if let Some(fields) = plain.as_object_mut() {
        fields.retain(|key, _| !key.starts_with("reasoning") && !key.starts_with("thinking"));
    }
    plain
}

/// Adds a piece to the message, or to an object in it.
pub fn merge_delta(whole: &mut Value, piece: &Value) {
    if !whole.is_object() {
        *whole = Value::Object(Map::new());
    }
    for (key, more) in piece.as_object().into_iter().flatten() {
        let known = &mut whole[key];
        let is_text = TEXT_KEYS.iter().any(|ending| key.ends_with(ending));
        match (known, more) {
            (_, Value::Null) => {}
            (known, Value::Object(_)) => merge_delta(known, more),
            (known, Value::Array(items)) => {
                items.iter().for_each(|item| add_to_list(known, key, item))
            }
            (Value::String(known), Value::String(more)) if is_text => known.push_str(more),
            (Value::String(_) | Value::Array(_), Value::String(more)) if more.is_empty() => {}
            // Mistral's content is a list while its model thinks, and then a string.
            (known @ Value::Array(_), Value::String(_)) => {
                add_to_list(known, key, &text_block(more))
            }
            (known, _) => *known = more.clone(),
        }
    }
}

/// Whether a piece is empty. Some gateways send such pieces to keep the connection open.
pub fn is_empty_delta(piece: &Value) -> bool {
    let mut fields = piece.as_object().into_iter().flatten();
    fields
        .all(|(key, value)| key == "role" || value.is_null() || value == "" || *value == json!([]))
}

/// Removes the fields that only a stream has, which a strict server would reject in a request.
fn tidy_message(message: &mut Value) {
    let Some(fields) = message.as_object_mut() else { return };
    fields.shift_remove("channel");
    fields.retain(|key, value| key == "content" || !value.is_null());
    fields.insert("role".to_owned(), json!("assistant"));
    let calls = fields.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for call in calls.filter_map(Value::as_object_mut) {
        call.shift_remove("index");
    }
}

fn text_block(text: &Value) -> Value {
    json!({"type": "text", "text": text})
}

/// Appends an item to `list`, or merges it into the earlier item that it continues. `key` is the
/// list's name in the message.
fn add_to_list(list: &mut Value, key: &str, item: &Value) {
    let mut items = match list.take() {
        Value::Array(items) => items,
        text @ Value::String(_) if text != "" => vec![text_block(&text)],
        _ => Vec::new(),
    };
    let begun = match key {
        "tool_calls" => call_continued_by(&mut items, item),
        _ => items.last_mut().filter(|last| is_same_block(last, item)),
    };
    match begun {
        Some(begun) => merge_delta(begun, item),
        None => items.push(item.clone()),
    }
    *list = items.into();
}

/// The tool call that a piece continues, or `None` if it begins a new one. OpenAI numbers its
/// calls. Gemini and Ollama give no number, or the same to all, so there a name begins the next
/// call.
fn call_continued_by<'a>(calls: &'a mut [Value], piece: &Value) -> Option<&'a mut Value> {
    let has_index = |call: &&mut Value| piece["index"].is_null() || call["index"] == piece["index"];
    let call = calls.iter_mut().rfind(has_index)?;
    let is_given = |value: &Value| !value.is_null() && value != "";
    let is_whole = |arguments: &Value| match arguments.as_str() {
        Some(text) => serde_json::from_str::<Value>(text).is_ok(),
        None => arguments.is_object(),
    };
    let has_other_id = is_given(&piece["id"]) && is_given(&call["id"]) && piece["id"] != call["id"];
    let begins_another = is_given(&piece["function"]["name"])
        && (has_other_id
            || is_given(&piece["function"]["arguments"])
                && is_whole(&call["function"]["arguments"]));
    (!begins_another).then_some(call)
}

/// Whether a piece continues this block of text or of reasoning. OpenRouter sends the text of
/// Claude's thinking in many pieces and its signature last, and Claude accepts them back only as
/// one block.
fn is_same_block(block: &Value, piece: &Value) -> bool {
    let is_encrypted = |item: &Value| item["data"].is_string();
    block["type"].is_string()
        && [&block["type"], &block["index"]] == [&piece["type"], &piece["index"]]
        && block["signature"].as_str().is_none_or(str::is_empty)
        && !is_encrypted(block)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(pieces: Value) -> Value {
        let mut message = Value::Null;
        pieces.as_array().unwrap().iter().for_each(|piece| merge_delta(&mut message, piece));
        tidy_message(&mut message);
        message
    }

    #[test]
    fn geminis_calls_have_no_index_and_keep_their_signature() {
        let call = |id, path| json!({"id": id, "function": {"name": "read", "arguments": path}});
        let signature = json!({"extra_content": {"google": {"thought_signature": "sig"}}});
        for (one, two) in [("a", "b"), ("", "")] {
            let message = merged(json!([
                {"role": "assistant", "tool_calls": [call(one, r#"{"path":"#)]},
                {"tool_calls": [{"function": {"arguments": r#""a"}"#}}]},
                {"tool_calls": [signature]},
                {"tool_calls": [call(two, "{}")]},
            ]));
            let mut first = call(one, r#"{"path":"a"}"#);
            first["extra_content"] = signature["extra_content"].clone();
            assert_eq!(message["tool_calls"], json!([first, call(two, "{}")]));
        }
    }

    #[test]
    fn a_name_that_is_repeated_with_each_piece_begins_no_call() {
        let piece = |text| json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "read", "arguments": text}}]});
        let message = merged(json!([piece("{"), piece("}"), piece("")]));
        let call = json!({"id": "a", "function": {"name": "read", "arguments": "{}"}});
        assert_eq!(message["tool_calls"], json!([call]));
    }

    #[test]
    fn reasoning_goes_back_in_the_blocks_that_were_signed() {
        let text =
            |text| json!({"type": "reasoning.text", "index": 0, "format": "f", "text": text});
        let sealed = |data| json!({"type": "reasoning.encrypted", "index": 0, "data": data});
        let signature = json!({"type": "reasoning.text", "index": 0, "signature": "sig"});
        let pieces = [text("Let "), text("me."), signature, text("More"), sealed("a"), sealed("b")];
        let message =
            merged(pieces.iter().map(|one| json!({"reasoning_details": [one]})).collect());
        let mut signed = text("Let me.");
        signed["signature"] = json!("sig");
        let expected = json!([signed, text("More"), sealed("a"), sealed("b")]);
        assert_eq!(message["reasoning_details"], expected);
    }

    #[test]
    fn mistrals_content_may_turn_from_a_list_into_a_string() {
        let thinking =
            |text| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
        let message = merged(json!([
            {"content": ""}, {"content": [thinking("H")]}, {"content": [thinking("m.")]},
            {"content": "Fi"}, {"content": "ne."},
        ]));
        assert_eq!(message["content"], json!([thinking("Hm."), text_block(&json!("Fine."))]));
    }
}
