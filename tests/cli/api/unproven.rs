//! Counts that fall, the padded request, and what becomes of a verdict that cannot be proven.

use serde_json::{Value, json};

use super::{Posted, Reply, Server, calls, clean, error, found, hand_in, play, read, says};
use crate::support::{World, lines};

/// A change with a file that is long enough to hide a lost prompt, and a call that reads it.
fn with_long_file() -> (World, Value) {
    let world = World::with_change("new");
    world.commit(&[("long.py", &lines("long", 2_000))]);
    world.stage_mean("newer");
    (world, read("long.py"))
}

fn is_padded(posted: &Posted) -> bool {
    posted.body["messages"][1].to_string().contains("padding padding")
}

/// A reply in a format other than Chat Completions, with one tool call.
fn calling(api: &str, (name, arguments): (&str, Value), tokens: usize) -> Reply {
    let call = json!({"type": "tool_use", "id": "c", "name": name, "input": arguments});
    let message = calls(&[(name, arguments)]);
    Reply::from(match api {
        "ollama" => json!({"message": message, "done_reason": "stop", "prompt_eval_count": tokens}),
        _ => {
            json!({"content": [call], "stop_reason": "tool_use", "usage": {"input_tokens": tokens}})
        }
    })
}

fn reading_then(verdict: Value, posted: &Posted) -> (&'static str, Value) {
    [("read", json!({"path": "calc.py"})), ("verdict", verdict)][posted.turn()].clone()
}

/// As Ollama counts for llama3.1, whose template shows the tools only before the first result.
fn without_tools_after_a_result(posted: &Posted) -> usize {
    posted.tokens() - posted.turn() * posted.body["tools"].to_string().len() / 3
}

#[test]
fn a_template_that_leaves_the_tools_out_gets_its_pass() {
    let world = World::with_change("new");
    let server = Server::start(|posted| {
        calling("ollama", reading_then(clean(), posted), without_tools_after_a_result(posted))
    });
    world.configure(&server.definition("ollama", ""));
    world.review("--reviewer local", 0);
    assert_eq!(server.requests().len(), 2);

    let model = [read("calc.py"), hand_in(clean())];
    let server =
        Server::start(move |posted| play(&model, posted, without_tools_after_a_result(posted)))
            .serving(&world, "");
    world.review("--reviewer local --all", 0);
    assert_eq!(Vec::from_iter(server.requests().iter().map(is_padded)), [false, false, true]);
}

#[test]
fn reasoning_that_is_left_out_later_costs_no_padded_request() {
    let world = World::with_change("new");
    let model = [read("calc.py"), read("calc.py"), hand_in(clean())];
    let server = Server::start(move |posted| {
        let mut reply = play(&model, posted, posted.tokens() + [0, 1_000, 0][posted.turn()]);
        reply.body["usage"]["completion_tokens"] = json!([1_020, 20, 20][posted.turn()]);
        reply
    })
    .serving(&world, "");
    world.review("--reviewer local", 0);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn the_padded_request_takes_a_form_that_the_model_accepts() {
    type Rejects = fn(&Posted) -> bool;
    let servers: [Rejects; 4] = [
        |posted| posted.body.get("max_tokens").is_some(),
        |posted| posted.body.get("max_completion_tokens").is_some(),
        |posted| posted.body.as_object().unwrap().keys().any(|key| key.starts_with("max_")),
        // Its thinking is signed together with the prompt.
        |posted| is_padded(posted) && posted.body["messages"][2]["reasoning_details"].is_array(),
    ];
    for rejects in servers {
        let (world, mut reading) = with_long_file();
        reading["reasoning_details"] =
            json!([{"text": "Let me see. ".repeat(500), "signature": "s"}]);
        let model = [reading, hand_in(clean())];
        let server = Server::start(move |posted| match rejects(posted) {
            true => error(400, "Not in this form"),
            false => play(&model, posted, posted.tokens()),
        })
        .serving(&world, "");
        world.review("--reviewer local", 0);
        let billed = server.requests().into_iter().filter(|posted| !rejects(posted));
        assert_eq!(Vec::from_iter(billed.map(|posted| is_padded(&posted))), [false, false, true]);
    }
}

/// Reviews, and checks that the finding is shown and stored, and that nothing counts as read.
fn keeps_the_finding(world: &World, why: &str) {
    let ran = world.duck("review --reviewer local --max-calls 1").exits(1);
    ran.prints("Divides by zero.").prints(why).prints("findings are kept");
    world.duck("resolve F1 --reject Wrong").exits(0);
    world.gate("", 3);
}

#[test]
fn a_verdict_that_stays_unproven_keeps_its_findings_and_gives_no_pass() {
    type Fault = fn(&Posted, &mut Reply);
    let faults: [(Fault, &str); 4] = [
        (|_, reply| reply.body["usage"]["prompt_tokens"] = json!(300), "has dropped input"),
        (|_, reply| reply.body["usage"] = Value::Null, "reports no `usage`"),
        (|_, reply| reply.body["choices"][0]["finish_reason"] = json!("length"), "output limit"),
        (
            |posted, reply| {
                if is_padded(posted) {
                    *reply = error(402, "Pay");
                }
            },
            "cannot check that the model had the whole change",
        ),
    ];
    for (fault, why) in faults {
        let (world, reading) = with_long_file();
        let model = [reading, hand_in(found())];
        let _server = Server::start(move |posted| {
            let mut reply = play(&model, posted, posted.tokens());
            if posted.turn() == 1 {
                fault(posted, &mut reply);
            }
            reply
        })
        .serving(&world, "");
        keeps_the_finding(&world, why);
    }
}

#[test]
fn the_other_formats_have_their_counts_checked_too() {
    for (api, counts) in
        [("anthropic", [5_000, 4_500]), ("ollama", [5_000, 2_500]), ("ollama", [5_000; 2])]
    {
        let world = World::with_change("new");
        let server = Server::start(move |posted| {
            calling(api, reading_then(found(), posted), counts[posted.turn()])
        });
        world.configure(&server.definition(api, ""));
        keeps_the_finding(&world, &format!("counted {} tokens where we expected", counts[1]));
        assert_eq!(server.requests().len(), 2);
    }
}

#[test]
fn a_long_result_does_not_hide_a_lost_prompt_in_the_other_formats() {
    for api in ["anthropic", "ollama"] {
        let world = World::with_change("new");
        world.commit(&[("long.py", &lines("long", 200))]);
        world.stage_mean("newer");
        let server = Server::start(move |posted| {
            let lost = posted.turn()
                * posted.body["messages"][usize::from(api == "ollama")].to_string().len();
            let call =
                [("read", json!({"path": "long.py"})), ("verdict", found())][posted.turn()].clone();
            calling(api, call, (posted.body.to_string().len() - lost) / 4)
        });
        world.configure(&server.definition(api, ""));
        keeps_the_finding(&world, "the server");
    }
}

#[test]
fn outside_chat_only_an_ollama_that_would_cut_gets_a_padded_request() {
    for (api, version, drops, code, requests) in [
        ("anthropic", None, false, 0, 2),
        ("anthropic", Some("0.24.0"), false, 0, 3),
        ("anthropic", Some("0.24.0"), true, 1, 3),
        ("ollama", Some("0.24.0"), false, 0, 2),
        ("ollama", Some("0.11.4"), false, 0, 3),
        ("ollama", Some("0.11.4"), true, 1, 3),
    ] {
        let (world, _) = with_long_file();
        let server = Server::start(move |posted| {
            let prompt =
                posted.body["messages"][usize::from(api == "ollama")].to_string().len() / 3;
            let call =
                [("read", json!({"path": "long.py"})), ("verdict", clean())][posted.turn()].clone();
            calling(api, call, posted.tokens() - usize::from(drops) * posted.turn() * prompt)
        });
        version.into_iter().for_each(|version| server.ollama_version.set(version).unwrap());
        world.configure(&server.definition(api, ""));
        world.review("--reviewer local", code);
        assert_eq!(server.requests().len(), requests, "{api} {version:?}");
    }
}

#[test]
fn findings_in_a_message_that_does_not_end_in_its_verdict_are_kept() {
    let with_words = says(format!("{} That is all.", found()));
    let world = World::with_change("new");
    let _server = Server::playing(vec![read("calc.py"), with_words.clone()]).serving(&world, "");
    keeps_the_finding(&world, "without a valid call");

    // This server drops the tools, so we start over. The model then finds nothing.
    let world = World::with_change("new");
    let mut first = Some(with_words);
    let _server = Server::start(move |posted| {
        let message = first.take().unwrap_or_else(|| says(clean()));
        play(&[message], posted, posted.body["messages"].to_string().len() / 3)
    })
    .serving(&world, "");
    assert_eq!(world.review("--reviewer local", 3)["findings"][0]["claim"], "Divides by zero.");
}

#[test]
fn findings_outlast_a_verdict_that_is_never_accepted() {
    let mut flawed = found();
    flawed["findings"].as_array_mut().unwrap().push(json!("And another thing."));
    let mut corrected = hand_in(clean());
    let cut = found().to_string().replace("],\"rulings", ", {\"impact");
    corrected["tool_calls"][0]["function"]["arguments"] = json!(format!("{} No: {cut}", clean()));
    let after_reading = |answer| vec![read("calc.py"), answer];
    for model in [vec![hand_in(found())], after_reading(hand_in(flawed)), after_reading(corrected)]
    {
        let world = World::with_change("new");
        let _server = Server::playing(model).serving(&world, "");
        keeps_the_finding(&world, "without a valid call");
    }
}

#[test]
fn an_unproven_verdict_rules_on_no_fix() {
    let world = World::with_change("first");
    let _server = Server::playing(vec![read("calc.py"), hand_in(found())]).serving(&world, "");
    world.review("--reviewer local", 3);
    world.stage_mean("second");
    let mut verdict = found();
    verdict["findings"][0]["claim"] = json!("Something else.");
    verdict["rulings"] = json!([{"id": "F1", "ruling": "fixed", "why": "It is."}]);
    let server = Server::start(move |posted| {
        calling("anthropic", reading_then(verdict.clone(), posted), [5_000, 4_500][posted.turn()])
    });
    world.configure(&server.definition("anthropic", ""));
    world.review("--reviewer local", 1);
    assert!(!world.duck("show F1").exits(0).stdout.contains("It is."));
    world.gate("", 3);
}
