//! What a review does when a provider turns a call away.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::script::{Rule, Step, honest};
use crate::support::{World, shell};

/// codex fails with these words so many times, or always, and then reviews.
fn failing(words: &str, times: Option<u32>) -> Rule {
    let event = json!({"type": "turn.failed", "error": {"message": words}});
    let steps = vec![Step::Print(format!("{event}\n")), Step::Exit(1)];
    Rule { reviewer: Some("codex".into()), times, steps, ..Rule::default() }
}

fn called(world: &World) -> Vec<String> {
    world.calls().into_iter().map(|call| call.reviewer).collect()
}

#[test]
fn a_short_rate_limit_is_waited_out_as_told() {
    let world = World::with_change("fine");
    world.rules(vec![failing("Rate limit reached. Please try again in 2.2s.", Some(1))]);
    let started = Instant::now();
    let report = world.review("", 0);
    assert!(started.elapsed() >= Duration::from_millis(2200));
    assert_eq!(called(&world), ["codex", "codex"]);
    assert!(report["notes"].to_string().contains("made again in 3 s"), "{report:#}");
}

#[test]
fn a_long_limit_or_a_spent_quota_is_not_waited_for() {
    for words in ["Rate limit reached. Try again in 20m.", "You've hit your usage limit."] {
        let world = World::with_change("fine");
        world.rules(vec![failing(words, None)]);
        world.review("", 0);
        assert_eq!(called(&world), ["codex", "claude"]);
    }
}

#[test]
fn after_a_rate_limit_fewer_calls_run_side_by_side() {
    let world = World::new();
    world.stage(&[("a.py", "a = 1\n"), ("b.py", "b = 1\n")]);
    let both_have_begun = shell(
        "cd ~/.codex; touch begun-$$; until [ $(ls | grep -c begun-) = 2 ]; do sleep 0.01; done; sleep 0.2",
    );
    let mut limited = failing("Rate limit reached. Please try again in 300ms.", Some(2));
    limited.steps.insert(0, both_have_begun);
    let alone = shell("cd ~/.codex; mkdir running || touch overlap; sleep 0.3; rm -r running");
    world.rules(vec![limited, Rule { steps: [vec![alone], honest()].concat(), ..Rule::default() }]);
    world.review("--section one=a.py --section two=b.py --jobs 2", 0);
    assert!(!world.home.join(".codex/overlap").exists());
}

#[test]
fn waiting_never_goes_over_max_calls() {
    let world = World::with_change("fine");
    world.rules(vec![failing("Rate limit reached. Please try again in 10ms.", Some(1))]);
    assert_eq!(world.review("--reviewer codex --max-calls 1", 1)["failure"]["kind"], "quota");
    assert_eq!(called(&world), ["codex"]);
}

#[test]
fn an_overloaded_reviewer_gets_three_more_tries_and_gives_way_unless_it_was_named() {
    let overloaded = |flags: &'static str, code| {
        let world = World::with_change("fine");
        world.rules(vec![failing("Selected model is at capacity.", None)]);
        (world.review(flags, code)["failure"]["kind"].clone(), called(&world).join(" "))
    };
    let named = std::thread::spawn(move || overloaded("--reviewer codex", 1));
    assert_eq!(overloaded("", 0), (json!(null), "codex codex codex codex claude".to_owned()));
    assert_eq!(named.join().unwrap(), (json!("overloaded"), "codex codex codex codex".to_owned()));
}

#[test]
fn a_refusal_is_named_and_not_sent_again() {
    let world = World::with_change("fine");
    world.rules(vec![failing("This content was flagged for possible cybersecurity risk.", None)]);
    let report = world.review("", 1);
    assert_eq!(report["failure"]["kind"], "refusal");
    assert!(report["failure"]["hint"].as_str().unwrap().contains("another reviewer"));
    assert!(report["next"].as_str().unwrap().contains("--reviewer"));
    assert_eq!(called(&world), ["codex"]);
}

#[test]
fn a_cli_that_is_too_old_is_not_tried_again_and_its_update_is_named() {
    let pair = "echo \"error: the argument '--a' cannot be used with '--b'\" >&2";
    let rejecting = Rule { steps: vec![shell(pair), Step::Exit(2)], ..Rule::default() };
    for rule in [failing("The model requires a newer version of Codex.", None), rejecting] {
        let world = World::with_change("fine");
        world.rules(vec![rule]);
        let failure = &world.review("", 1)["failure"];
        assert_eq!(failure["kind"], "rejected_flag");
        let hint = failure["hint"].as_str().unwrap();
        assert!(hint.contains("codex 9.8.7 with `npm install -g @openai/codex`"), "{hint}");
        assert_eq!(called(&world), ["codex"]);
    }
}

#[test]
fn copilots_verdict_counts_when_it_is_the_only_one_and_ends_the_message() {
    let clean =
        json!({"findings": [], "rulings": [], "recorded_not_built": [], "summary": "Fine."});
    for (message, code) in [
        (format!("I have read it.\n\n```json\n{clean}\n```"), 0),
        (format!("It uses {{braces}}. {clean}"), 0),
        (format!("{clean}\nOr rather:\n{clean}"), 1),
        (format!("{clean}\nBut I am not sure."), 1),
    ] {
        let world = World::with_change("fine");
        let said = json!({"type": "assistant.message", "data": {"content": message}});
        let ending = Step::Print(format!("{said}\n{}\n", json!({"type": "result", "exitCode": 0})));
        world.play(vec![Step::LookAround, ending]);
        world.review("--reviewer copilot", code);
    }
}
