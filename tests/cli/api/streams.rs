//! Replies that are streamed: slowly, with heartbeats, or not to their end.

use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Posted, Server, approving, found, hand_in, play};
use crate::support::{World, eventually};

fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

fn thought() -> String {
    event(json!({"choices": [{"delta": {"reasoning": "Hm. "}}]}))
}

fn counts(posted: &Posted) -> String {
    event(
        json!({"choices": [], "usage": {"prompt_tokens": posted.tokens(), "completion_tokens": 20}}),
    )
}

/// The events of a model that reads, and then approves.
fn honest(posted: &Posted) -> String {
    let choice = json!({"delta": approving()[posted.turn()], "finish_reason": "tool_calls"});
    event(json!({"choices": [choice]})) + &counts(posted) + "data: [DONE]\n\n"
}

#[test]
fn stall_is_silence_and_not_the_length_of_a_request() {
    for (filler, times, failure) in [
        (thought(), 20, None),
        (": alive\n\n".to_owned(), 8, None),
        (": alive\n\n".to_owned(), 40, Some("sent only heartbeats for 4 s")),
    ] {
        let world = World::with_change("new");
        let _server = Server::streaming(move |posted, send| {
            for _ in 0..times * posted.turn() {
                send(&filler);
                sleep(Duration::from_millis(250));
            }
            send(&honest(posted));
        })
        .serving(&world, "");
        let ran = world.duck("review --reviewer local --stall 1 --max-calls 1");
        match failure {
            Some(words) => ran.exits(1).prints(words),
            None => ran.exits(0),
        };
    }
}

#[test]
fn a_stream_that_falls_silent_is_a_stall() {
    let world = World::with_change("new");
    let _server = Server::streaming(|_, send| {
        send(&thought());
        sleep(Duration::from_secs(300));
    })
    .serving(&world, "");
    assert_eq!(world.review("--reviewer local --stall 1", 1)["failure"]["kind"], "stall");
}

#[test]
fn status_says_that_the_model_is_thinking() {
    let world = World::with_change("new");
    let (go_on, waiting) = mpsc::channel::<()>();
    let _server = Server::streaming(move |posted, send| {
        send(&thought());
        let _ = waiting.recv();
        send(&honest(posted));
    })
    .serving(&world, "");
    world.duck("review --reviewer local --background").exits(5);
    eventually("the progress", || world.duck("status").stdout.contains("thinking"));
    drop(go_on);
    world.duck("status --wait").exits(0);
}

#[test]
fn a_fault_in_a_stream_repeats_that_request_alone_and_its_tokens_are_counted() {
    let failed = json!({"code": 502, "message": "Upstream error"});
    for ending in [
        String::new(),
        "data: [DONE]\n\n".to_owned(),
        event(json!({"error": {"type": "overloaded_error"}})),
        event(json!({"choices": [{"error": failed}]})),
        event(json!({"choices": [{"finish_reason": "error"}]})),
    ] {
        let world = World::with_change("new");
        let mut endings = vec![ending.clone()];
        let server =
            Server::streaming(move |posted, send| match endings.pop_if(|_| posted.turn() == 1) {
                Some(ending) => send(&(thought() + &counts(posted) + &ending)),
                None => send(&honest(posted)),
            })
            .serving(&world, "");
        let report = world.review("--reviewer local", 0);
        let requests = server.requests();
        assert_eq!(Vec::from_iter(requests.iter().map(Posted::turn)), [0, 1, 1], "{ending}");
        assert_eq!(requests[2].body["messages"], requests[1].body["messages"]);
        assert_eq!(
            report["usage"]["input_tokens"],
            requests.iter().map(Posted::tokens).sum::<usize>()
        );
    }
}

#[test]
fn a_finding_in_a_stream_that_broke_off_outlasts_a_clean_second_try() {
    let world = World::with_change("new");
    let mut broken = vec![event(json!({"choices": [{"delta": hand_in(found())}]}))];
    let _server = Server::streaming(move |posted, send| {
        send(&broken.pop_if(|_| posted.turn() == 1).unwrap_or_else(|| honest(posted)));
    })
    .serving(&world, "");
    let report = world.review("--reviewer local", 3);
    assert_eq!(report["findings"][0]["claim"], "Divides by zero.");
    assert_eq!(report["coverage"]["read"], json!(["calc.py"]));
}

#[test]
fn a_server_that_counts_only_in_a_plain_reply_is_asked_for_those() {
    let world = World::with_change("new");
    let server = Server::streaming(|posted, send| match posted.body["stream"] == true {
        true => send(&honest(posted).replace(&counts(posted), "")),
        false => send(&play(&approving(), posted, posted.tokens()).body.to_string()),
    })
    .serving(&world, "");
    world.review("--reviewer local", 0);
    let asked =
        Value::from_iter(server.requests().iter().map(|posted| posted.body["stream"].clone()));
    assert_eq!(asked, json!([true, false, false]));
}
