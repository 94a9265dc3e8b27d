//! Hosted providers and gateways, as their docs and their users' reports describe them.

use serde_json::{Value, json};

use super::{
    Posted, Reply, Server, approving, calls, clean, error, found, hand_in, play, read, says,
};
use crate::support::{Ran, World};

fn honest(posted: &Posted) -> Reply {
    play(&approving(), posted, posted.tokens())
}

/// Claude reads, and then stops in this way with a clean verdict.
fn claude(posted: &Posted, stop: &str) -> Reply {
    let (name, input) =
        [("read", json!({"path": "calc.py"})), ("verdict", clean())][posted.turn()].clone();
    let content = json!([{"type": "tool_use", "id": "c", "name": name, "input": input}]);
    let stop = ["tool_use", stop][posted.turn()];
    json!({"content": content, "stop_reason": stop, "usage": {"input_tokens": posted.tokens()}})
        .into()
}

#[test]
fn a_gateway_gets_its_query_and_its_header_and_the_value_stays_secret() {
    let world = World::with_change("new");
    let server = Server::start(|posted| match posted.turn() {
        0 => honest(posted),
        _ => error(401, &format!("Who is {}?", &posted.headers["cf-aig-authorization"][7..])),
    });
    let lines =
        "key_env = 'MY_KEY'\nheaders = { cf-aig-authorization = 'GATE', Authorization = 'OWN' }";
    world.configure(&server.definition("chat", lines).replace("/v1", "/v1?api-version=1"));
    let mut command = world.duck_command("review --reviewer local");
    command.env("MY_KEY", "a-dummy-key").env("OWN", "Basic mine");
    Ran::of(&mut command).exits(1).prints("GATE is not set");

    let ran =
        Ran::of(command.env("GATE", "Bearer open-sesame")).exits(1).prints("Who is [hidden]?");
    assert!(!ran.stderr.contains("sesame"));
    world.try_sh("grep -rs sesame .git $TMPDIR").exits(1);
    let Posted { path, headers, .. } = &server.requests()[0];
    assert_eq!(path, "/v1/chat/completions?api-version=1");
    assert_eq!(
        [&headers["cf-aig-authorization"], &headers["authorization"]],
        ["Bearer open-sesame", "Basic mine"]
    );
}

#[test]
fn an_ordinary_word_in_a_header_stays_in_a_finding() {
    let world = World::with_change("new");
    let _server = Server::playing(vec![read("calc.py"), hand_in(found())])
        .serving(&world, "headers.x-team = 'TEAM'");
    Ran::of(world.duck_command("review --reviewer local").env("TEAM", "Divides by"))
        .exits(3)
        .prints("Divides by zero.");
}

#[test]
fn claude_is_asked_to_think_in_the_way_that_it_takes() {
    let budget = json!({"type": "enabled", "budget_tokens": 8_000});
    for (is_old, limit, thinking) in
        [(false, 64_000, json!({"type": "adaptive"})), (true, 32_000, budget)]
    {
        let world = World::with_change("new");
        let server = Server::start(move |posted| match &posted.body {
            body if is_old && body["thinking"]["type"] == "adaptive" => {
                error(400, "adaptive thinking is not supported on this model")
            }
            body if is_old && body["max_tokens"] == 64_000 => {
                error(400, "max_tokens: 64000 > 32000, which is the maximum allowed")
            }
            _ => claude(posted, "tool_use"),
        });
        world.configure(&server.definition("anthropic", ""));
        world.review("--reviewer local", 0);
        let requests = server.requests();
        let last = &requests.last().unwrap().body;
        assert_eq!(
            json!([last["max_tokens"], last["thinking"], last["stream"]]),
            json!([limit, thinking, true])
        );
        assert_eq!(requests.len(), if is_old { 4 } else { 2 });
    }
}

#[test]
fn an_answer_that_hit_the_output_limit_names_it() {
    for (written, reason, hint) in [
        (64_000, "the output limit of 64000 tokens", "lower --effort"),
        (2_030, "the server's output limit of 2030 tokens, although we allowed 64000", "raise it"),
    ] {
        let world = World::with_change("new");
        let server = Server::start(move |posted| {
            let mut reply = claude(posted, "max_tokens");
            reply.body["usage"]["output_tokens"] = json!(written);
            reply
        });
        world.configure(&server.definition("anthropic", ""));
        let failure = &world.review("--reviewer local", 1)["failure"];
        assert!(failure["reason"].as_str().unwrap().ends_with(reason), "{failure}");
        assert!(failure["hint"].as_str().unwrap().starts_with(hint), "{failure}");
    }
}

#[test]
fn only_claude_behind_a_router_is_asked_for_the_cache() {
    for (model, cache) in
        [("anthropic/claude", json!({"type": "ephemeral"})), ("other", Value::Null)]
    {
        let world = World::with_change("new");
        let server = Server::playing(approving()).serving(&world, "");
        world.review(&format!("--reviewer local --model {model}"), 0);
        assert_eq!(server.requests()[1].body["cache_control"], cache);
    }
}

#[test]
fn a_flawed_call_or_a_wait_in_the_body_repeats_the_request() {
    let flawed = json!({"code": "tool_use_failed", "failed_generation": "the credit balance"});
    let wait = json!({"message": "Quota exceeded", "details": [{"retryDelay": "3s"}]});
    for (status, body, pause) in
        [(400, json!({"error": flawed}), 2), (429, json!([{"error": wait}]), 3)]
    {
        let world = World::with_change("new");
        let mut refused_at = None;
        let server = Server::start(move |posted| match refused_at {
            _ if posted.turn() == 0 => honest(posted),
            None => {
                refused_at = Some(std::time::Instant::now());
                Reply { status, ..body.clone().into() }
            }
            Some(time) if time.elapsed().as_secs() < pause => error(401, "Too early"),
            Some(_) => honest(posted),
        })
        .serving(&world, "");
        world.review("--reviewer local", 0);
        assert_eq!(Vec::from_iter(server.requests().iter().map(Posted::turn)), [0, 1, 1]);
    }
}

#[test]
fn the_tokens_of_a_call_that_failed_are_counted() {
    let world = World::with_change("new");
    let server =
        Server::start(|posted| if posted.turn() == 0 { honest(posted) } else { error(402, "Pay") })
            .serving(&world, "prices = { input = 1000000, output = 0 }");
    let usage = &world.review("--reviewer local", 1)["usage"];
    let tokens = server.requests()[0].tokens();
    assert_eq!(json!([usage["input_tokens"], usage["cost_usd"]]), json!([tokens, tokens as f64]));
}

#[test]
fn an_answer_with_only_one_reading_is_taken_at_once() {
    let mut as_strings = found();
    as_strings["findings"][0]["start_line"] = json!("4");
    as_strings["findings"] = json!(as_strings["findings"].to_string());
    let mut with_words = hand_in(found());
    with_words["tool_calls"][0]["function"]["arguments"] =
        json!(format!("{} That is all.", found()));
    let after_a_draft = says(format!("<think>So far {}. Or?</think>{}", clean(), found()));
    for answer in [hand_in(as_strings), with_words, after_a_draft] {
        let world = World::with_change("new");
        let reading = calls(&[("read", json!({"path": "calc.py", "start_line": "4"}))]);
        let server = Server::playing(vec![reading, answer]).serving(&world, "");
        assert_eq!(world.review("--reviewer local", 3)["findings"][0]["line"], 4);
        assert_eq!(server.requests().len(), 2);
        assert!(server.results()[0].starts_with("4\t"));
    }
}

#[test]
fn arguments_that_are_no_json_go_back_to_the_server_as_json() {
    let world = World::with_change("new");
    let mut broken = read("calc.py");
    broken["tool_calls"][0]["function"]["arguments"] = json!("{\"path\": ");
    let server =
        Server::playing(vec![broken, read("calc.py"), hand_in(clean())]).serving(&world, "");
    world.review("--reviewer local", 0);
    let second = &server.requests()[1];
    let sent_back = json!({"invalid_arguments": "{\"path\": "}).to_string();
    assert_eq!(second.body["messages"][2]["tool_calls"][0]["function"]["arguments"], sent_back);
    assert!(second.results()[0].starts_with("Bad arguments"));
}

#[test]
fn each_definition_in_the_guide_reaches_its_providers_address_with_its_key() {
    let guide = include_str!("../../../docs/guide.md");
    let blocks = guide.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let tables = String::from_iter(blocks.filter(|block| block.contains("[reviewers.")));
    let bearer = Some(("authorization", "Bearer dummy"));
    for (name, host, path, login) in [
        ("openai", "https://api.openai.com", "/v1/responses", bearer),
        ("anthropic", "https://api.anthropic.com", "/v1/messages", Some(("x-api-key", "dummy"))),
        (
            "gemini-api",
            "https://generativelanguage.googleapis.com",
            "/v1beta/openai/chat/completions",
            bearer,
        ),
        ("openrouter", "https://openrouter.ai", "/api/v1/chat/completions", bearer),
        (
            "azure",
            "https://my-resource.openai.azure.com",
            "/openai/v1/responses",
            Some(("api-key", "dummy")),
        ),
        ("ollama", "http://localhost:11434", "/api/chat", None),
    ] {
        let world = World::with_change("new");
        let server = Server::start(|_| error(402, "Pay"));
        let table = tables
            .split("[reviewers.")
            .find(|table| table.starts_with(&format!("{name}]")))
            .unwrap();
        assert!(table.contains(host), "{table}");
        world.configure(&format!("[reviewers.{}", table.replace(host, &server.url)));
        let mut command = world.duck_command(&format!("review --reviewer {name}"));
        command.envs(
            table.split('"').filter(|word| word.ends_with("_KEY")).map(|name| (name, "dummy")),
        );
        Ran::of(&mut command).exits(1).prints("Pay");
        let posted = &server.requests()[0];
        assert_eq!(posted.path, path);
        assert!(login.is_none_or(|(header, value)| posted.headers[header] == value), "{name}");
    }
}
