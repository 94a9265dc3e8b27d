//! The four wire formats. Each reply is written as the provider documents it.

use serde_json::{Value, json};

use super::{Posted, Server, error, found};
use crate::support::{Ran, World};

const KEY: &str = "a-dummy-key";
const LINE: &str = "4\t    return total(values) / len(values) # new\n";

/// Reviews through a server that gives `reply` for each turn, and returns its two requests.
fn review(api: &str, reply: fn(usize, usize) -> Value) -> [Posted; 2] {
    let world = World::with_change("new");
    let mut turns = 0..;
    let server = Server::start(move |posted| reply(turns.next().unwrap(), posted.tokens()).into());
    world.configure(&server.definition(api, "key_env = 'MY_KEY'\ncontext_tokens = 32000"));
    let mut command = world.duck_command("review --reviewer local --effort high --format json");
    // A proxy is not for this machine.
    command.env("MY_KEY", KEY).env("ALL_PROXY", "http://127.0.0.1:1");
    let report = Ran::of(&mut command).exits(3).json("review");

    let requests = server.requests();
    assert_eq!(report["findings"][0]["claim"], "Divides by zero.");
    let section = &report["sections"][0];
    assert_eq!(
        json!([section["confinement"], section["model"], section["thin"]]),
        json!(["tools", "scripted", false])
    );
    assert_eq!(report["usage"]["input_tokens"], requests.iter().map(Posted::tokens).sum::<usize>());
    requests.try_into().ok().unwrap()
}

#[test]
fn chat_completions() {
    fn message(turn: usize) -> Value {
        let (name, arguments) =
            [("read", json!({"path": "calc.py"})), ("verdict", found())][turn].clone();
        let call = json!({
            "id": "c1", "type": "function", "function": {"name": name, "arguments": arguments.to_string()},
            "extra_content": {"google": {"thought_signature": "sig"}},
        });
        json!({"role": "assistant", "content": null, "reasoning_content": "Hm.", "tool_calls": [call]})
    }
    let [first, second] = review("chat", |turn, tokens| {
        let choice = json!({"message": message(turn), "finish_reason": "tool_calls"});
        json!({"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 9}})
    });
    assert_eq!(first.path, "/v1/chat/completions");
    assert_eq!(first.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(first.body["reasoning_effort"], "high");
    assert_eq!(first.body.get("response_format"), None);
    let messages = second.body["messages"].as_array().unwrap();
    assert_eq!(messages[..2], first.body["messages"].as_array().unwrap()[..]);
    assert_eq!(messages[2], message(0));
    assert_eq!(messages[3]["tool_call_id"], "c1");
    assert!(second.results()[0].ends_with(LINE));
}

#[test]
fn responses() {
    fn output(turn: usize) -> Value {
        let (name, arguments) =
            [("read", json!({"path": "calc.py"})), ("verdict", found())][turn].clone();
        json!([
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": name, "arguments": arguments.to_string()},
        ])
    }
    let [first, second] = review("responses", |turn, tokens| {
        let usage = json!({"input_tokens": tokens, "output_tokens": 9});
        json!({"status": "completed", "error": null, "output": output(turn), "usage": usage})
    });
    assert_eq!(first.path, "/v1/responses");
    let body = &first.body;
    assert_eq!(
        json!([
            body["store"],
            body["truncation"],
            body["include"],
            body["reasoning"],
            body["tools"][0]["name"]
        ]),
        json!([false, "disabled", ["reasoning.encrypted_content"], {"effort": "high"}, "read"])
    );
    assert!(
        body["prompt_cache_key"].is_string()
            && body["prompt_cache_key"] == second.body["prompt_cache_key"]
    );
    let input = second.body["input"].as_array().unwrap();
    assert_eq!(json!(input[1..3]), output(0));
    assert_eq!(
        json!([input[3]["type"], input[3]["call_id"]]),
        json!(["function_call_output", "c1"])
    );
    assert!(input[3]["output"].as_str().unwrap().ends_with(LINE));
}

#[test]
fn anthropic_messages() {
    fn content(turn: usize) -> Value {
        let (name, input) =
            [("read", json!({"path": "calc.py"})), ("verdict", found())][turn].clone();
        json!([
            {"type": "thinking", "thinking": "", "signature": "sig"},
            {"type": "redacted_thinking", "data": "sealed"},
            {"type": "tool_use", "id": "c1", "name": name, "input": input},
        ])
    }
    let [first, second] = review("anthropic", |turn, tokens| {
        // What is cached is counted apart.
        let usage = json!({"input_tokens": 3, "cache_creation_input_tokens": 97, "cache_read_input_tokens": tokens - 100, "output_tokens": 9});
        json!({"type": "message", "role": "assistant", "content": content(turn), "stop_reason": "tool_use", "usage": usage})
    });
    assert_eq!(first.path, "/v1/messages");
    assert_eq!(
        [&first.headers["x-api-key"], &first.headers["anthropic-version"]],
        [KEY, "2023-06-01"]
    );
    assert_eq!(first.body["tools"][3]["input_schema"]["required"][0], "findings");
    let messages = &second.body["messages"];
    assert_eq!(messages[1], json!({"role": "assistant", "content": content(0)}));
    let result = &messages[2]["content"][0];
    assert_eq!(json!([result["type"], result["tool_use_id"]]), json!(["tool_result", "c1"]));
    assert!(result["content"].as_str().unwrap().ends_with(LINE));
    for block in [&first.body["messages"][0]["content"][0], &messages[0]["content"][0], result] {
        assert_eq!(block["cache_control"]["type"], "ephemeral");
    }
}

#[test]
fn ollama() {
    fn message(turn: usize) -> Value {
        let (name, arguments) =
            [("read", json!({"path": "calc.py"})), ("verdict", found())][turn].clone();
        let call = json!({"function": {"name": name, "arguments": arguments}});
        json!({"role": "assistant", "content": "", "thinking": "Hm.", "tool_calls": [call]})
    }
    let [first, second] = review(
        "ollama",
        |turn, tokens| json!({"message": message(turn), "done": true, "done_reason": "stop", "prompt_eval_count": tokens, "eval_count": 9}),
    );
    assert_eq!(first.path, "/api/chat");
    let body = &first.body;
    assert_eq!(
        json!([body["truncate"], body["shift"], body["stream"], body["options"]]),
        json!([false, false, true, {"num_ctx": 32000}])
    );
    assert_eq!(second.body["messages"][2], message(0));
    assert_eq!(second.body["messages"][3]["tool_name"], "read");
    assert!(second.results()[0].ends_with(LINE));
}

#[test]
fn a_model_that_does_not_reason_is_not_asked_for_its_reasoning_twice() {
    let world = World::with_change("new");
    let mut turns = [("read", json!({"path": "calc.py"})), ("verdict", found())].into_iter();
    let server = Server::start(move |posted| {
        if posted.body.get("include").is_some() {
            return error(400, "Encrypted content is not supported with this model.");
        }
        let (name, arguments) = turns.next().unwrap();
        let call = json!({"type": "function_call", "call_id": "c", "name": name, "arguments": arguments.to_string()});
        let usage = json!({"input_tokens": posted.tokens()});
        json!({"status": "completed", "output": [call], "usage": usage}).into()
    });
    world.configure(&server.definition("responses", ""));
    world.review("--reviewer local", 3);
    assert_eq!(server.requests().len(), 3);
}
