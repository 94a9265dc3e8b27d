//! What holds for all four wire formats.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::wire::{Endpoint, ModelRequest, WireFormat, WireName, user_message};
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

pub fn any_format() -> impl Strategy<Value = WireName> {
    prop::sample::select(FORMATS).prop_map(|(name, _)| name)
}

fn wire(name: WireName) -> &'static dyn WireFormat {
    Endpoint::new(name, "http://models.test").unwrap().wire
}

/// What a model has said, in no format.
#[derive(Clone, Debug, Default)]
pub struct Said {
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
    /// As a server sends it, with reasoning that is no part of the text.
    pub fn in_format(&self, name: WireName) -> Value {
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
        let message =
            json!({"role": "assistant", "content": text, "thinking": "Hm.", "tool_calls": calls});
        match name {
            WireName::Chat => json!({
                "choices": [{"message": message, "finish_reason": stop}],
                "usage": {"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}},
            }),
            WireName::Ollama => json!({
                "message": message, "done_reason": stop, "prompt_eval_count": input, "eval_count": output,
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
                    json!({"type": "thinking", "thinking": "Hm."}),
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
        prop_assert_eq!(reply.input_tokens, Some(said.cached + said.uncached));
        prop_assert_eq!(reply.output_tokens, Some(said.output));
        prop_assert_eq!(reply.cached_tokens, (name != WireName::Ollama).then_some(said.cached));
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
            most_tokens: None,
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
