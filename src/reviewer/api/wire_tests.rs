//! Tests of what must be true for all four wire formats.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::reader::{Body, BodyReader};
use super::refusal::error_in;
use super::wire::{ModelRequest, WireFormat, elements, user_message};
use super::{Endpoint, WireName};
use crate::reviewer::mutation_tests::{damage, damaged};
use crate::reviewer::tools::ToolResult;
use crate::reviewer::tools::journal::Entry;

/// Each format, and the path at which a server has it.
const FORMATS: &[(WireName, &str)] = &[
    (WireName::Chat, "/chat/completions"),
    (WireName::Responses, "/responses"),
    (WireName::Anthropic, "/v1/messages"),
    (WireName::Ollama, "/api/chat"),
];

fn any_format() -> impl Strategy<Value = WireName> {
    prop::sample::select(FORMATS).prop_map(|(name, _)| name)
}

fn wire(name: WireName) -> &'static dyn WireFormat {
    Endpoint::new(name, "http://models.test").unwrap().wire
}

/// A model's reply, independent of any wire format.
#[derive(Clone, Debug)]
struct Said {
    text: String,
    /// The name and the arguments of each call.
    calls: Vec<(String, Value)>,
    stop: String,
    cached: u64,
    uncached: u64,
    output: u64,
}

fn said() -> impl Strategy<Value = Said> {
    let call = ("[a-z]{1,7}", "(?s).{0,9}").prop_map(|(name, path)| (name, json!({"path": path})));
    let counts = [0..1_u64 << 40, 0..1 << 40, 0..1 << 40];
    ("(?s).{0,20}", prop::collection::vec(call, 0..4), "[a-z_]{1,9}", counts).prop_map(
        |(text, calls, stop, [cached, uncached, output])| Said {
            text,
            calls,
            stop,
            cached,
            uncached,
            output,
        },
    )
}

fn call_id(number: usize) -> String {
    format!("call-{number}")
}

impl Said {
    /// The body that a server sends for this reply. It includes reasoning, which must not end up in
    /// the text.
    fn in_format(&self, name: WireName) -> Value {
        let Self { text, stop, cached, uncached, output, .. } = self;
        let input = cached + uncached;
        let calls = self.calls.iter().enumerate().map(|(number, (tool, arguments))| {
            let (id, encoded) = (call_id(number), arguments.to_string());
            match name {
                WireName::Chat => json!({"id": id, "function": {"name": tool, "arguments": encoded}}),
                WireName::Ollama => json!({"id": id, "function": {"name": tool, "arguments": arguments}}),
                WireName::Responses => json!({"type": "function_call", "call_id": id, "name": tool, "arguments": encoded}),
                WireName::Anthropic => json!({"type": "tool_use", "id": id, "name": tool, "input": arguments}),
            }
        });
        let calls = Vec::from_iter(calls);
        let mut message = json!({"role": "assistant", "content": text, "thinking": "Hm."});
        if !calls.is_empty() {
            message["tool_calls"] = json!(calls);
        }
        match name {
            WireName::Chat => json!({
                "choices": [{"message": message, "finish_reason": stop}],
                "usage": {"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}},
            }),
            WireName::Ollama => json!({
                "message": message, "done": true, "done_reason": stop, "prompt_eval_count": input, "eval_count": output,
            }),
            WireName::Responses => {
                let mut items = vec![
                    json!({"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}),
                    json!({"type": "message", "content": [{"type": "output_text", "text": text}]}),
                ];
                items.extend(calls);
                json!({
                    "output": items, "status": stop,
                    "usage": {"input_tokens": input, "output_tokens": output, "input_tokens_details": {"cached_tokens": cached}},
                })
            }
            WireName::Anthropic => {
                let mut blocks = vec![
                    json!({"type": "thinking", "thinking": "Hm.", "signature": "sig"}),
                    json!({"type": "text", "text": text}),
                ];
                blocks.extend(calls);
                json!({
                    "content": blocks, "stop_reason": stop,
                    "usage": {"input_tokens": uncached, "output_tokens": output, "cache_read_input_tokens": cached},
                })
            }
        }
    }
}

/// An empty piece, and then the text in pieces of `size` characters.
fn pieces(text: &Value, size: usize) -> Vec<String> {
    let characters = Vec::from_iter(text.as_str().unwrap().chars());
    [String::new()].into_iter().chain(characters.chunks(size).map(String::from_iter)).collect()
}

/// The events in which a provider streams this plain reply, as its docs show them.
fn events(name: WireName, body: &Value, size: usize) -> Vec<Value> {
    let mut events = Vec::new();
    let text_pieces = |message: &Value| {
        let of = |key: &'static str| {
            pieces(&message[key], size).into_iter().map(move |it| json!({key: it}))
        };
        Vec::from_iter(of("thinking").chain(of("content")))
    };
    match name {
        WireName::Chat => {
            let choice = &body["choices"][0];
            let mut deltas = vec![json!({"role": "assistant"})];
            deltas.extend(text_pieces(&choice["message"]));
            for (index, call) in elements(&choice["message"]["tool_calls"]).iter().enumerate() {
                let function = json!({"name": call["function"]["name"]});
                deltas.push(json!({"tool_calls": [{"index": index, "id": call["id"], "function": function}]}));
                for piece in pieces(&call["function"]["arguments"], size) {
                    deltas.push(
                        json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
                    );
                }
            }
            // Azure begins with the result of its filter.
            events.push(json!({"choices": [], "prompt_filter_results": []}));
            events.extend(deltas.iter().map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}], "usage": null})));
            events.push(
                json!({"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}),
            );
            events.push(json!({"choices": [], "usage": body["usage"]}));
        }
        WireName::Ollama => {
            let mut deltas = text_pieces(&body["message"]);
            deltas.extend(
                elements(&body["message"]["tool_calls"])
                    .iter()
                    .map(|call| json!({"tool_calls": [call]})),
            );
            events.extend(deltas.iter().map(|delta| json!({"message": delta, "done": false})));
            events.push(body.clone());
            events.last_mut().unwrap()["message"] = json!({"role": "assistant", "content": ""});
        }
        WireName::Responses => {
            events.push(json!({"type": "response.created", "response": {"status": "in_progress", "output": []}}));
            for item in elements(&body["output"]) {
                events.push(
                    json!({"type": "response.output_item.added", "item": {"type": item["type"]}}),
                );
                events.push(json!({"type": "response.output_text.delta", "delta": "a piece"}));
                events.push(json!({"type": "response.output_item.done", "item": item}));
            }
            events.push(json!({"type": "response.completed", "response": body}));
            if size == 1 {
                events.last_mut().unwrap()["response"]["output"] = json!([]);
            }
        }
        WireName::Anthropic => {
            let mut at_start = body["usage"].clone();
            let output = std::mem::replace(&mut at_start["output_tokens"], json!(0));
            events.push(
                json!({"type": "message_start", "message": {"content": [], "usage": at_start}}),
            );
            for (index, block) in elements(&body["content"]).iter().enumerate() {
                let (mut begun, mut deltas) = (block.clone(), Vec::new());
                for key in ["thinking", "signature", "text"]
                    .into_iter()
                    .filter(|key| block.get(key).is_some())
                {
                    deltas
                        .extend(pieces(&block[key], size).iter().map(|piece| json!({key: piece})));
                    begun[key] = json!("");
                }
                if let Some(input) = begun.get_mut("input") {
                    let text = json!(std::mem::replace(input, json!({})).to_string());
                    deltas.extend(
                        pieces(&text, size).iter().map(|piece| json!({"partial_json": piece})),
                    );
                }
                events.push(
                    json!({"type": "content_block_start", "index": index, "content_block": begun}),
                );
                events.push(json!({"type": "ping"}));
                events.extend(deltas.iter().map(
                    |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
                ));
                events.push(json!({"type": "content_block_stop", "index": index}));
            }
            events.push(json!({"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": {"output_tokens": output}}));
            events.push(json!({"type": "message_stop"}));
        }
    }
    events
}

/// The events as the bytes of a stream whose lines end in `newline`.
fn framed(name: WireName, events: &[Value], newline: &str) -> Vec<u8> {
    let frame = |event: &Value| match (name, event["type"].as_str()) {
        (WireName::Ollama, _) => format!("{event}\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        (_, None) => format!(": PROCESSING\n\ndata:{event}\n\n"),
    };
    let ending = if name == WireName::Chat { "data: [DONE]\n\n" } else { "" };
    (String::from_iter(events.iter().map(frame)) + ending).replace('\n', newline).into_bytes()
}

/// Reads the bytes, which arrive in chunks of these sizes in turn.
fn read(name: WireName, mut bytes: &[u8], sizes: &[usize]) -> Body {
    let mut reader = BodyReader::new(wire(name));
    for size in sizes.iter().cycle() {
        let (chunk, rest) = bytes.split_at(bytes.len().min(*size));
        reader.push(chunk);
        bytes = rest;
        if bytes.is_empty() {
            break;
        }
    }
    reader.finish()
}

/// Everything that a session takes from a body, or `None` if the body is not a reply.
fn understood(name: WireName, body: &Body) -> Option<Value> {
    let Body::Json(json) = body else { return None };
    let reply = wire(name).reply(json).filter(|_| error_in(json).is_none())?;
    let calls = Vec::from_iter(reply.calls.iter().map(|it| json!([it.id, it.name, it.arguments])));
    Some(json!([reply.items, reply.text, calls, reply.stop, reply.usage]))
}

fn chunk_sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4_usize, 1..200_usize], 1..9)
}

#[test]
fn a_heartbeat_is_no_progress() {
    for (name, line, is_progress) in [
        (WireName::Chat, ": OPENROUTER PROCESSING", false),
        (WireName::Chat, "data: ping", false),
        (WireName::Chat, r#"data: {"choices": [{"delta": {"content": ""}}]}"#, false),
        (WireName::Chat, r#"data: {"choices": [{"delta": {"reasoning": "Hm"}}]}"#, true),
        (WireName::Anthropic, r#"data: {"type": "ping"}"#, false),
        (WireName::Responses, r#"data: {"type": "keepalive"}"#, false),
        (WireName::Responses, r#"data: {"type": "response.output_text.delta"}"#, true),
        (WireName::Chat, r#"data: {"choices": [{"delta": {"tool_calls": []}}]}"#, false),
        (WireName::Anthropic, "data: {}", false),
        (WireName::Ollama, r#"{"message": {"content": ""}, "done": false}"#, false),
        (WireName::Ollama, r#"{"message": {"thinking": "Hm"}, "done": false}"#, true),
    ] {
        let pushed = BodyReader::new(wire(name)).push(format!("{line}\n").as_bytes());
        assert_eq!(pushed, is_progress, "{line}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn a_stream_or_a_plain_body_gives_the_same_reply_wherever_its_chunks_end(
        said in said(), size in 1..9_usize, newline in "\r?\n", sizes in chunk_sizes(),
    ) {
        for (name, _) in FORMATS.iter().copied() {
            let body = said.in_format(name);
            let expected = understood(name, &Body::Json(body.clone()));
            prop_assert!(expected.is_some());
            let stream = framed(name, &events(name, &body, size), &newline);
            for bytes in [stream, format!("{body}").into(), format!("\n\n{body:#}").into()] {
                prop_assert_eq!(&understood(name, &read(name, &bytes, &[1])), &expected);
                prop_assert_eq!(&understood(name, &read(name, &bytes, &sizes)), &expected);
            }
        }
    }

    #[test]
    fn an_error_after_any_event_is_no_reply(
        name in any_format(), said in said(), at: Index, form in 0..4_usize, sizes in chunk_sizes(),
    ) {
        let mut events = events(name, &said.in_format(name), 5);
        events.truncate(at.index(events.len()));
        let mut bytes = framed(name, &events, "\n");
        bytes.truncate(bytes.len() - if name == WireName::Chat { "data: [DONE]\n\n".len() } else { 0 });
        let error = json!({"object": "error", "message": "Overloaded"});
        let wrapped = json!({"error": error});
        let forms = [format!("{wrapped}"), format!("data: {wrapped}"), format!("data: {error}"), format!("error: {error}")];
        bytes.extend(forms[form].bytes());
        let Body::Json(json) = read(name, &bytes, &sizes) else { panic!("no error") };
        prop_assert_eq!(error_in(&json), Some(&error));
    }

    #[test]
    fn no_damage_to_an_event_makes_the_reader_panic(
        name in any_format(), said in said(), at: Index, damage in damage(),
    ) {
        let mut events = events(name, &said.in_format(name), 5);
        let at = at.index(events.len());
        events[at] = damaged(events[at].clone(), &damage);
        let bytes = framed(name, &events, "\n");
        prop_assert_eq!(read(name, &bytes, &[1]), read(name, &bytes, &[usize::MAX]));
    }
}

proptest! {
    #![proptest_config(crate::seeded(4))]

    #[test]
    fn an_answer_that_breaks_off_at_any_byte_is_cut_or_else_complete(said in said()) {
        for (name, _) in FORMATS.iter().copied() {
            let body = said.in_format(name);
            let whole = understood(name, &Body::Json(body.clone()));
            for bytes in [framed(name, &events(name, &body, 20), "\n"), format!("{body}").into()] {
                for end in 0..bytes.len() {
                    let read = read(name, &bytes[..end], &[usize::MAX]);
                    let is_right = matches!(read, Body::Cut(_)) || understood(name, &read) == whole;
                    prop_assert!(is_right, "{:?} at {}: {:?}", name, end, read);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn a_reply_is_read_as_it_was_said_and_only_in_its_own_format(
        name in any_format(), other in any_format(), said in said(),
    ) {
        let body = said.in_format(name);
        prop_assert_eq!(wire(other).reply(&body).is_some(), other == name);
        let reply = wire(name).reply(&body).unwrap();
        prop_assert_eq!((reply.text, reply.stop), (said.text, said.stop));
        prop_assert_eq!(reply.usage.input_tokens, Some(said.cached + said.uncached));
        prop_assert_eq!(reply.usage.output_tokens, Some(said.output));
        prop_assert_eq!(reply.usage.cached_input_tokens, (name != WireName::Ollama).then_some(said.cached));
        for (number, call) in reply.calls.iter().enumerate() {
            prop_assert_eq!(&call.id, &json!(call_id(number)));
        }
        let calls = Vec::from_iter(reply.calls.into_iter().map(|call| (call.name, call.arguments)));
        prop_assert_eq!(calls, said.calls);
    }

    #[test]
    fn after_any_reply_the_next_request_has_the_prompt_and_each_result_once(
        name in any_format(), said in said(), damage in damage(),
    ) {
        let wire = wire(name);
        let Some(reply) = wire.reply(&damaged(said.in_format(name), &damage)) else { return Ok(()) };
        let mut results = Vec::new();
        for (number, call) in reply.calls.into_iter().enumerate() {
            let text = format!("The result of call {number} of the model.");
            results.push((call, ToolResult { text, is_error: false, entry: Entry::HistoryLost }));
        }
        let prompt = "The prompt, with all of its diff.";
        let history = [vec![user_message(prompt)], reply.items, wire.results(&results)].concat();
        let request = ModelRequest {
            host: "models.test",
            model: "model",
            effort: None,
            context_tokens: None,
            system: "",
            history: &history,
            tools: &[],
            schema: None,
            limit: None,
        };
        let body = wire.body(&request).to_string();
        for text in results.iter().map(|(_, result)| result.text.as_str()).chain([prompt]) {
            prop_assert_eq!(body.matches(text).count(), 1, "{}", text);
        }
    }

    #[test]
    fn requests_go_to_the_host_that_the_user_named(
        (name, ending) in prop::sample::select(FORMATS),
        host in "(models\\.test|api|v1|messages|responses|\\[::1\\])(:8080)?",
        path in "(/(v1|api|openai)){0,2}/?",
    ) {
        let endpoint = Endpoint::new(name, &format!("https://{host}{path}")).unwrap();
        prop_assert_eq!(endpoint.host(), host);
        prop_assert!(endpoint.url.path().ends_with(ending), "{}", endpoint.url);
        prop_assert_eq!(Endpoint::new(name, &endpoint.url.to_string()).unwrap().url, endpoint.url);
    }
}
