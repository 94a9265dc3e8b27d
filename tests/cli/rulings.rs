//! Only a ruling closes a finding.

use serde_json::{Value, json};

use crate::support::answers;
use crate::support::api::{Server, clean, error, found, hand_in, play, read, says};
use crate::support::script::{Rule, Step, honest};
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
fn a_finding_that_holds_nothing_up_costs_no_call_of_its_own() {
    let world = with_a_fix();
    world.stage_mean("NIT: late");
    world.review("", 0);
    world.stage_mean("better");
    world.play(ruling(&[]));
    assert_eq!(statuses(&world.review("", 0)), "F2 open");
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
}

/// The reviewer finds one fault at `calc.py:4`, and at these further places.
fn finding_it_also_at(world: &World, places: &[&str]) {
    let mut found = answers::finding("high", "calc.py:4", "Divides by zero.", "evidence");
    found["also_at"] = json!(places);
    world.play(vec![Step::LookAround, Step::Answer(answers::answer(&[found], "Done."))]);
}

#[test]
fn undoing_the_fix_at_either_place_opens_the_finding() {
    for is_fixed_at_once in [true, false] {
        for file in ["calc.py", "other.py"] {
            let world = World::with_change("faulty");
            world.stage(&[("other.py", "faulty\n")]);
            let faulty = world.sh("git write-tree");
            finding_it_also_at(&world, &["other.py:1"]);
            world.review("", 3);
            world.stage_mean("repaired");
            if !is_fixed_at_once {
                world.play(ruling(&[("F1", "holds")]));
                world.review("", 3);
            }
            world.stage(&[("other.py", "repaired\n")]);
            world.play(ruling(&[("F1", "fixed")]));
            world.review("", 0);
            world.sh(&format!("git checkout -q {faulty} -- {file}"));
            world.duck("gate").exits(3).prints("F1");
            world.play(ruling(&[("F1", "holds")]));
            assert_eq!(statuses(&world.review("", 3)), "F1 open");
        }
    }
}

#[test]
fn the_gate_shuts_when_the_half_of_a_fix_in_another_file_goes() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.sh("echo '# see guard' >> calc.py; echo guard > guard.py; git add -A; rubber-duck resolve F1 --fixed");
    world.play(ruling(&[("F1", "fixed")]));
    world.sh("rubber-duck review; git rm -qf guard.py");
    world.duck("gate").exits(3).prints("F1");
}

#[test]
fn a_fix_can_be_committed_apart_from_the_other_edits_of_its_round() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.stage_mean("repaired");
    world.stage(&[("test_calc.py", "assert mean([]) == 0\n")]);
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
    world.sh("git reset -q test_calc.py");
    world.gate("", 0);
}

#[test]
fn a_further_place_is_never_lost_to_a_repeat() {
    let world = World::with_change("faulty");
    for places in [&["a.py:1"], &["b.py:1"]] {
        finding_it_also_at(&world, places);
        world.review("--all", 3);
    }
    assert_eq!(world.review("", 3)["findings"][0]["also_at"], json!(["a.py:1", "b.py:1"]));
    world.duck("resolve F1 --reject no").exits(0);
    assert_eq!(statuses(&world.review("--all", 0)), "F1 rejected");
    finding_it_also_at(&world, &["c.py:1"]);
    assert_eq!(statuses(&world.review("--all", 3)), "F1 rejected, F2 open");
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
