//! How findings are ranked, and which of them need an answer.

use serde_json::{Value, json};

use crate::support::answers::{answer, finding};
use crate::support::script::Step;
use crate::support::{World, statuses};

fn of(impact: &str, kind: &str) -> Value {
    let mut found = finding(impact, "calc.py:4", &format!("{impact} {kind}"), "evidence");
    found["kind"] = json!(kind);
    found
}

fn reporting(world: &World, findings: &[Value]) {
    world.play(vec![Step::LookAround, Step::Answer(answer(findings, "Done."))]);
}

#[test]
fn ids_go_by_harm_and_a_library_or_a_question_blocks_whatever_its_impact() {
    let world = World::with_change("new");
    let mut high = of("high", "defect");
    (high["start_line"], high["also_at"], high["fix"]) =
        (json!(3), json!(["calc.py:2"]), json!("Guard it."));
    reporting(
        &world,
        &[
            of("low", "upkeep"),
            of("low", "library"),
            of("medium", "defect"),
            of("medium", "question"),
            high,
        ],
    );
    let report = world.review("", 4);
    let rank = |one: &Value| {
        json!([one["id"], one["impact"], one["kind"], one["severity"], one["needs_answer"]])
    };
    assert_eq!(
        Value::from_iter(report["findings"].as_array().unwrap().iter().map(rank)),
        json!([
            ["F1", "high", "defect", "blocking", false],
            ["F2", "medium", "question", "blocking", true],
            ["F3", "low", "library", "blocking", false],
            ["F4", "medium", "defect", "non_blocking", false],
            ["F5", "low", "upkeep", "non_blocking", false],
        ])
    );
    let first = &report["findings"][0];
    assert_eq!(
        json!([first["where"], first["line"], first["end_line"], first["also_at"], first["fix"]]),
        json!(["calc.py:3-4", 3, 4, ["calc.py:2"], "Guard it."])
    );
}

#[test]
fn low_findings_are_answered_together_and_a_blocking_one_never_is() {
    let world = World::with_change("new");
    reporting(
        &world,
        &[of("low", "library"), of("medium", "defect"), of("low", "upkeep"), of("low", "defect")],
    );
    world.duck("review").exits(3).prints("resolve --impact low --defer WHY");
    world
        .duck("resolve --impact low --defer later")
        .exits(0)
        .prints("Deferred F3 calc.py:4: low upkeep\nDeferred F4");
    world.duck("resolve --impact low --reject no").fails(2, "no open finding of low impact");
    for misuse in
        ["--impact high --reject no", "--impact low --fixed", "F1 --impact low --reject no"]
    {
        world.duck(&format!("resolve {misuse}")).exits(2);
    }
    world.duck("resolve --impact medium --reject no").exits(0);
    assert_eq!(statuses(&world.review("", 3)), "F1 open, F2 rejected, F3 deferred, F4 deferred");
}

#[test]
fn fail_on_medium_lets_only_a_low_one_through_that_is_not_blocking() {
    for (found, code) in
        [(of("low", "upkeep"), 0), (of("medium", "defect"), 3), (of("low", "library"), 3)]
    {
        let world = World::new();
        world.commit(&[(".rubber-duck.toml", "fail_on = 'medium'\n")]);
        world.stage_mean("new");
        reporting(&world, &[found]);
        world.review("", code);
        world.gate("", code);
    }
}

#[test]
fn in_a_later_round_only_a_low_one_needs_no_answer() {
    for (found, code) in
        [(of("low", "upkeep"), 0), (of("medium", "defect"), 3), (of("low", "library"), 3)]
    {
        let world = World::with_change("BUG: divides by zero");
        world.review("", 3);
        world.stage_mean("repaired");
        reporting(&world, std::slice::from_ref(&found));
        let claim = found["claim"].as_str().unwrap();
        world.duck("review").exits(code).prints(claim);
        world.duck("gate").exits(code).prints(claim);
    }
}

#[test]
fn a_late_nit_needs_an_answer_once_a_first_round_raises_it_too() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.stage_mean("NIT: vague");
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed, F2 open");
    assert_eq!(statuses(&world.review("--all", 3)), "F1 fixed, F2 open");
}

#[test]
fn a_place_that_is_no_file_of_the_tree_is_not_found_and_its_finding_counts() {
    let world = World::with_change("new");
    let places = ["", "../calc.py:4", "b/calc.py:4", "calc.py:99", "a\0b:1", "./calc.py:4"];
    reporting(&world, &places.map(|place| finding("high", place, place, "evidence")));
    let report = world.review("", 3);
    let groundings = report["findings"].as_array().unwrap().iter().map(|one| &one["grounding"]);
    assert_eq!(Vec::from_iter(groundings), [["not_found"; 5].as_slice(), &["in_diff"]].concat());
}
