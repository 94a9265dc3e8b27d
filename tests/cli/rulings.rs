//! Only a ruling closes a finding.

use serde_json::{Value, json};

use crate::support::answers;
use crate::support::api::{Server, clean, error, found, hand_in, play, read, says};
use crate::support::script::{Rule, honest};
use crate::support::{World, lines, ruling, statuses};

/// F1 is open, and its line has been edited since.
fn with_a_fix() -> World {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.stage_mean("repaired");
    world
}

#[test]
fn an_answer_with_no_ruling_is_sent_back_once_and_the_next_review_asks_again() {
    let world = with_a_fix();
    world.play(ruling(&[]));
    let report = world.review("", 3);
    assert_eq!(json!([statuses(&report), report["reviewer_calls"]]), json!(["F1 open", 2]));
    assert!(report["notes"].to_string().contains("gave no ruling on F1"), "{report:#}");
    assert_eq!(world.last_call().diff(), "");
    world.gate("", 3);

    world.play(honest());
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
    assert!(world.last_call().diff().contains("# repaired"));
}

#[test]
fn the_ruling_of_an_answer_that_was_sent_back_counts_and_so_does_its_call() {
    for (flags, code, calls) in [("", 0, 2), ("--max-calls 1", 3, 1)] {
        let world = with_a_fix();
        world.rules(vec![Rule { times: Some(1), steps: ruling(&[]), ..Rule::default() }]);
        assert_eq!(world.review(flags, code)["reviewer_calls"], calls);
    }
}

#[test]
fn holds_keeps_the_id_follows_the_line_and_stands_until_the_content_changes() {
    let world = with_a_fix();
    world.sh("sed -i '1i import os' calc.py; git add -u");
    world.play(ruling(&[("F1", "holds")]));
    let held = &world.review("", 3)["findings"];
    assert_eq!(
        json!([held[0]["id"], held[0]["where"], held[0]["holds_because"], held[1]]),
        json!(["F1", "calc.py:5", "As the code shows.", null])
    );
    world.duck("status").prints("Still holds: As the code shows.");

    world.play(ruling(&[("F1", "fixed")]));
    assert_eq!(world.review("", 3)["reviewer_calls"], 0);
    // This ruling was not asked for.
    assert_eq!(statuses(&world.review("--all", 3)), "F1 open");
    world.stage_mean("repaired at last");
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
    assert!(world.last_call().prompt.contains("It last held because: As the code shows."));
}

#[test]
fn a_finding_that_is_ruled_fixed_and_raised_again_stays_open() {
    let world = with_a_fix();
    world.find(&[("calc.py:4", "divides by zero")], &[]);
    assert_eq!(statuses(&world.review("", 3)), "F1 open");
}

#[test]
fn a_flood_of_findings_is_ruled_on_in_prompts_that_fit() {
    let world = World::new();
    world.stage(&[("app.py", &lines("a", 300))]);
    let claim = "is not checked before its use. ".repeat(100);
    let places = Vec::from_iter((1..=300).map(|line| format!("app.py:{line}")));
    world.find(&Vec::from_iter(places.iter().map(|place| (&**place, &*claim))), &[]);
    world.review("", 3);
    world.sh("echo check >> app.py; git add -u");
    world.find(&[], &[]);
    let report = world.review("", 0);
    assert_eq!(
        json!([report["counts"]["closed"], report["planned"]["calls"]]),
        json!([300, report["reviewer_calls"]])
    );
    assert!(world.calls().iter().all(|call| call.prompt.len() < 40_000));
}

/// As `with_a_fix`, for the reviewer `local`.
fn with_a_fix_for_the_api() -> World {
    let world = World::with_change("first");
    let _server = Server::playing(vec![read("calc.py"), hand_in(found())]).serving(&world, "");
    world.review("--reviewer local", 3);
    world.stage_mean("repaired");
    world
}

fn with_a_late_defect() -> Value {
    let mut answer = clean();
    answer["findings"] = json!([answers::finding("medium", "calc.py:3", "Late.", "evidence")]);
    answer
}

#[test]
fn our_own_tools_send_an_answer_back_within_its_call_and_keep_its_findings() {
    let world = with_a_fix_for_the_api();
    let mut only_the_ruling = clean();
    only_the_ruling["rulings"] = json!([answers::ruling("F1", "fixed", "Guarded.")]);
    let server = Server::playing(vec![
        read("calc.py"),
        hand_in(with_a_late_defect()),
        hand_in(only_the_ruling),
    ])
    .serving(&world, "");
    let report = world.review("", 3);
    assert_eq!(
        json!([statuses(&report), report["reviewer_calls"]]),
        json!(["F1 fixed, F2 open", 1])
    );
    assert!(server.results()[1].contains("no ruling on F1"));
}

#[test]
fn an_answer_that_was_sent_back_stands_if_nothing_comes_of_that() {
    let afterwards = [
        Some(says("I have nothing to add.")),
        Some(hand_in(clean())),
        Some(hand_in(json!({"rulings": [1]}))),
        None,
    ];
    for last in afterwards {
        let world = with_a_fix_for_the_api();
        let mut messages = vec![read("calc.py"), hand_in(with_a_late_defect())];
        let fails = last.is_none();
        messages.extend(last);
        let _server = Server::start(move |posted| match posted.turn() {
            2.. if fails => error(400, "the model has gone"),
            _ => play(&messages, posted, posted.tokens()),
        })
        .serving(&world, "");
        let report = world.review("", 3);
        assert_eq!(
            json!([statuses(&report), report["reviewer_calls"]]),
            json!(["F1 open, F2 open", 1])
        );
    }
}
