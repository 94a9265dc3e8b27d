//! Servers that drop input, lack tools, fail or hang.

use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Posted, Reply, Server, approving, calls, clean, error, hand_in, play, says};
use crate::support::{Ran, World, eventually, lines, signal};

#[test]
fn a_server_that_drops_input_gives_no_pass_and_the_hint_names_its_window() {
    type Count = fn(&Posted) -> usize;
    let counts: [(Count, &str); 3] = [
        (|_| 256, "seems to be 256 tokens"),
        // A cut too small for the floor to show.
        (|_| 2_000, "seems to be 2000 tokens"),
        // The oldest message goes.
        (|posted| if posted.turn() == 0 { 3_000 } else { 900 }, "seems to be 3000 tokens"),
    ];
    for (count, hint) in counts {
        let world = World::with_change("new");
        let _server = Server::start(move |posted| play(&approving(), posted, count(posted)))
            .serving(&world, "");
        world
            .duck("review --reviewer local")
            .exits(1)
            .prints("the server has dropped input")
            .prints(hint);
        world.gate("", 3);
    }
}

/// Counts as a server would that drops the prompt whole once the history is over its window.
fn in_window(posted: &Posted, window: usize) -> usize {
    let prompt = posted.body["messages"][1].to_string().len() / 3;
    if posted.tokens() > window { posted.tokens() - prompt } else { posted.tokens() }
}

#[test]
fn a_long_result_does_not_hide_that_the_prompt_is_gone() {
    for (window, has_cache, code, requests) in
        [(9_000, false, 1, 3), (99_000, false, 0, 3), (99_000, true, 0, 2)]
    {
        let world = World::with_change("new");
        world.commit(&[("long.py", &lines("long", 2_000))]);
        world.stage_mean("newer");
        let long = ("read", json!({"path": "long.py"}));
        let model = [calls(&[long.clone(), long]), hand_in(clean())];
        let mut before = 0;
        let server = Server::start(move |posted| {
            let mut reply = play(&model, posted, in_window(posted, window));
            if has_cache {
                reply.body["usage"]["prompt_tokens_details"] = json!({"cached_tokens": before});
            }
            before = posted.tokens();
            reply
        })
        .serving(&world, "");
        let ran = world.duck("review --reviewer local").exits(code);
        assert_eq!(ran.stdout.contains("the server has dropped input"), code == 1);
        assert_eq!(server.requests().len(), requests);
    }
}

#[test]
fn a_cut_in_the_prompt_alone_shows_in_code_without_spaces() {
    let world = World::new();
    world.stage(&[("calc.py", &"value=compute(first[1],second.attr);\n".repeat(600))]);
    let _server = Server::start(|posted| {
        let prompt = posted.body["messages"][1].to_string().len() / 3;
        play(&approving(), posted, posted.tokens() - prompt + prompt.min(1_500))
    })
    .serving(&world, "");
    world.duck("review --reviewer local").exits(1).prints("the server has dropped input");
}

#[test]
fn no_usage_is_no_proof() {
    let world = World::with_change("new");
    let server = Server::start(|posted| {
        let mut reply = play(&approving(), posted, 0);
        reply.body.as_object_mut().unwrap().remove("usage");
        reply
    })
    .serving(&world, "");
    world.duck("review --reviewer local").exits(1).prints("reports no `usage`");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn an_answer_that_is_cut_or_refused_is_no_verdict() {
    for (stop, kind) in
        [("length", "too_large"), ("content_filter", "refusal"), ("odd", "no_verdict")]
    {
        let world = World::with_change("new");
        let _server = Server::start(move |posted| {
            let mut reply = play(&approving(), posted, posted.tokens());
            if posted.turn() == 1 {
                reply.body["choices"][0]["finish_reason"] = json!(stop);
            }
            reply
        })
        .serving(&world, "");
        assert_eq!(world.review("--reviewer local", 1)["failure"]["kind"], kind);
    }
}

/// A model that answers at once, on a server that counts only the messages.
fn without_tools(posted: &Posted, window: usize) -> Reply {
    play(&[says(clean())], posted, window.min(posted.body["messages"].to_string().len() / 3))
}

#[test]
fn a_model_without_tools_reviews_from_the_prompt_and_is_thin() {
    let refusing = |posted: &Posted| match posted.body.get("tools") {
        Some(_) => error(400, "smol does not support tools"),
        None => without_tools(posted, usize::MAX),
    };
    let dropping = |posted: &Posted| without_tools(posted, usize::MAX);
    for (answer, setting) in
        [(refusing as fn(&Posted) -> Reply, ""), (dropping, ""), (refusing, "tools = false")]
    {
        let world = World::with_change("new");
        let server = Server::start(answer).serving(&world, setting);
        let report = world.review("--reviewer local", 0);
        assert_eq!(
            json!([report["sections"][0]["state"], report["reviewer_calls"]]),
            json!(["thin", 1])
        );
        world.duck("status").prints("local's model has no tools, so it had only the prompt");
        let requests = server.requests();
        let whole =
            requests.iter().filter(|posted| posted.body.get("max_completion_tokens").is_none());
        assert_eq!(whole.filter(|posted| answer(posted).status == 200).count(), 1);
    }
}

#[test]
fn a_later_round_that_rests_on_a_thin_one_is_thin() {
    let world = World::with_change("first");
    let _server =
        Server::start(|posted| without_tools(posted, usize::MAX)).serving(&world, "tools = false");
    world.review("--reviewer local", 0);
    world.stage_mean("second");
    let _server = Server::playing(approving()).serving(&world, "");
    let section = &world.review("--reviewer local", 0)["sections"][0];
    assert!(
        section["thin"] == true && section["unenforced"].to_string().contains("no tools"),
        "{section:#}"
    );
    assert_eq!(world.review("--reviewer local --all", 0)["sections"][0]["thin"], false);
}

#[test]
fn a_verdict_is_mended_under_the_schema_where_the_server_drops_tools() {
    let world = World::with_change("new");
    let model = [says(json!({"blocking": []})), says(clean())];
    let server = Server::start(move |posted| {
        play(&model, posted, posted.body["messages"].to_string().len() / 3)
    })
    .serving(&world, "");
    world.review("--reviewer local", 0);
    let mend = server.requests().into_iter().find(|posted| posted.turn() == 1).unwrap();
    assert_eq!(mend.body["response_format"]["type"], "json_schema");
}

#[test]
fn without_tools_a_small_cut_shows_too() {
    let world = World::with_change("new");
    let _server =
        Server::start(|posted| without_tools(posted, 1_900)).serving(&world, "tools = false");
    world.duck("review --reviewer local").exits(1).prints("the server has dropped input");
}

#[test]
fn a_busy_server_is_asked_again_without_starting_over() {
    let world = World::with_change("new");
    let mut faults = vec![
        error(503, "Loading"),
        Reply { header: Some("Retry-After: 3".into()), ..error(429, "Slow down") },
    ];
    let server = Server::start(move |posted| match faults.pop_if(|_| posted.turn() == 1) {
        Some(fault) => fault,
        None => play(&approving(), posted, posted.tokens()),
    })
    .serving(&world, "");
    let started = Instant::now();
    assert_eq!(world.review("--reviewer local", 0)["reviewer_calls"], 1);
    assert!(started.elapsed() >= Duration::from_secs(3 + 4));
    assert_eq!(Vec::from_iter(server.requests().iter().map(Posted::turn)), [0, 1, 1, 1]);
}

#[test]
fn retries_have_a_bound_and_what_cannot_pass_gets_none() {
    type Fault = fn() -> Reply;
    let cases: [(Fault, &str, usize); 7] = [
        (|| error(500, "Down"), "overloaded", 4),
        (
            || Reply { header: Some("Retry-After: 600".into()), ..error(429, "Slow down") },
            "quota",
            1,
        ),
        (|| error(429, "insufficient_quota; try again in 1s"), "quota", 1),
        (|| error(402, "Pay"), "quota", 1),
        (|| error(401, "Who?"), "login", 1),
        (|| error(404, "No such model"), "set_up", 1),
        (|| json!({"error": {"code": 402, "message": "Pay"}}).into(), "quota", 1),
    ];
    for (fault, kind, requests) in cases {
        let world = World::with_change("new");
        let server = Server::start(move |_| fault()).serving(&world, "");
        let failure = &world.review("--reviewer local", 1)["failure"];
        assert_eq!((failure["kind"].as_str().unwrap(), server.requests().len()), (kind, requests));
        assert!(failure["hint"].is_string(), "{failure}");
    }
}

#[test]
fn the_key_follows_no_redirect_and_reaches_no_file_or_message() {
    type Answer = Box<dyn FnMut(&Posted) -> Reply + Send>;
    let key = "my-own/secret";
    let elsewhere = Server::playing(approving());
    let location = format!("Location: {}/v1/chat/completions", elsewhere.url);
    let answers: [Answer; 4] = [
        Box::new(|posted| Reply {
            status: 401,
            ..json!({"detail": posted.headers["authorization"][7..]}).into()
        }),
        Box::new(move |_| Reply { header: Some(location.clone()), ..error(307, "") }),
        Box::new(|posted| error(401, &format!("Bad: {}", posted.headers["authorization"]))),
        Box::new(|posted| play(&[says(&posted.headers["authorization"])], posted, posted.tokens())),
    ];
    for answer in answers {
        let world = World::with_change("new");
        let server = Server::start(answer).serving(&world, "key_env = 'MY_KEY'");
        for command in ["review --reviewer local", "doctor --live"] {
            let ran = Ran::of(world.duck_command(command).env("MY_KEY", format!("{key}\n")));
            assert!(!format!("{}{}", ran.stdout, ran.stderr).contains("my-own"), "{ran:?}");
        }
        world.gate("", 3);
        assert_eq!(server.requests()[0].headers["authorization"], format!("Bearer {key}"));
        world.try_sh("grep -rs my-own .git $TMPDIR $HOME/.config").exits(1);
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_request_ends_after_a_silence_or_at_a_signal() {
    let world = World::with_change("new");
    let server = Server::start(|_| {
        std::thread::sleep(Duration::from_secs(300));
        error(500, "Late")
    })
    .serving(&world, "");
    let mut command = world.duck_command("review --reviewer local");
    let running = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the request", || !server.requests().is_empty());
    signal(running.id(), Signal::SIGTERM);
    Ran::from(running.wait_with_output().unwrap()).exits(1).prints("cancelled");

    world.duck("review --stall 1").exits(1).prints("nothing came from").prints("for 1 s");
}

#[test]
fn a_server_that_is_not_running_is_named() {
    let world = World::with_change("new");
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.configure(&format!(
        "[reviewers.local]\napi = 'ollama'\nurl = 'http://{free}'\nmodel = 'm'"
    ));
    world
        .duck("review --reviewer local")
        .exits(1)
        .prints(&format!("cannot reach {free}"))
        .prints("start the server");
}

#[test]
fn a_proxy_that_fails_is_named_without_its_login() {
    let world = World::with_change("new");
    world.configure("[reviewers.far]\napi = 'chat'\nurl = 'https://model.invalid/v1'\nmodel = 'm'");
    let [refusing, asking] = [403, 407].map(|status| Server::start(move |_| error(status, "No")));
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (url, step) in [
        (&refusing.url, "check the proxy"),
        (&asking.url, "the proxy wants a login"),
        (&format!("http://{free}"), "check the proxy"),
    ] {
        let mut command = world.duck_command("review --reviewer far");
        let ran = Ran::of(command.env("HTTPS_PROXY", url.replace("//", "//me:hunter2@")));
        let ran = ran.exits(1).prints(&format!("through the proxy {}", &url[7..])).prints(step);
        assert!(!ran.stdout.contains("hunter2") && !ran.stderr.contains("hunter2"));
    }
    assert_eq!(refusing.requests()[0].path, "model.invalid:443");
}

#[test]
fn no_error_shows_a_part_of_the_key_where_it_is_cut() {
    let world = World::with_change("new");
    let echo = |posted: &Posted| {
        error(401, &format!("{} {}", "x ".repeat(193), &posted.headers["authorization"][7..]))
    };
    let _server = Server::start(echo).serving(&world, "key_env = 'MY_KEY'");
    let mut command = world.duck_command("review --reviewer local");
    let ran =
        Ran::of(command.env("MY_KEY", "plain/words/of/a/long/key")).exits(1).prints("HTTP 401");
    assert!(!ran.stdout.contains("plain"), "{ran:?}");
}
