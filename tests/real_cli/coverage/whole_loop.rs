//! Two rounds, from the first findings to an open gate, through each real CLI and a model's API.

use serde_json::{Value, json};

use crate::answers::{answer, finding, ruling};
use crate::harness::{Agent, Run, World, sample};
use crate::model::{Request, Step};
use crate::support::{lines, statuses};

const FIXED_LINE: &str = "return total(values) / len(values) if values else None";

#[test]
fn through_codex() {
    let report = reaches_an_open_gate(&World::new(), "codex");
    // Only its transcript tells which model it has used.
    assert!(report["sections"][0]["model"].is_string(), "{report:#}");
}

#[test]
fn through_claude() {
    reaches_an_open_gate(&World::new(), "claude");
}

#[test]
fn through_copilot() {
    reaches_an_open_gate(&World::new(), "copilot");
}

#[test]
fn through_an_api() {
    let mut world = World::new();
    world.define_local();
    reaches_an_open_gate(&world, "local");
}

for_each_agent!(through_an_agent);

fn through_an_agent(agent: Agent) {
    let mut world = World::new();
    world.install(agent);
    reaches_an_open_gate(&world, agent.name());
}

/// Returns the result of the second round.
fn reaches_an_open_gate(world: &World, reviewer: &str) -> Value {
    let review = |code| {
        world
            .duck(&["review", "--reviewer", reviewer, "--format", "json"])
            .run()
            .expect_code(code)
            .json()
    };
    let stage = |text: &str| {
        world.write_in_repo(sample::FILE, format!("{text}{}", lines("far", 40)));
        world.git(&["add", "--all"]);
    };
    world.model.decide_with(review_by_script);
    stage(sample::AFTER);
    assert_eq!(statuses(&review(3)), "F1 open, F2 open");

    stage(&sample::AFTER.replace(sample::ADDED_LINE, FIXED_LINE));
    let second = review(3);
    assert_eq!(statuses(&second), "F1 fixed, F2 open, F3 open");
    assert_eq!(second["findings"][1]["holds_because"], "It still calls len().");
    assert_eq!(second["reviewer_calls"], 1);
    let request = world.model.last_request();
    assert!(request.diff().contains(FIXED_LINE) && !request.diff().contains("far_30 "));
    world.duck(&["gate"]).run().expect_code(3);

    world.duck(&["resolve", "F2", "--reject", "only lists come here"]).run().expect_code(0);
    let gate = world.duck(&["gate", "--format", "json"]).run().expect_code(0).json();
    assert_eq!([&gate["findings"][0]["id"], &gate["findings"][0]["impact"]], ["F3", "low"]);
    second
}

fn review_by_script(request: &Request) -> Step {
    match request.turn {
        0 => Step::read(sample::FILE),
        1 if request.diff().contains(FIXED_LINE) => {
            let nit = finding("low", "stats.py:5", "mean() has no docstring", "None is new.");
            let mut second = answer(&[nit], "One fix is right.");
            second["rulings"] = json!([
                ruling("F1", "fixed", "It is guarded."),
                ruling("F2", "holds", "It still calls len().")
            ]);
            Step::Verdict(second)
        }
        1 => {
            let generator =
                finding("medium", "stats.py:6", "A generator has no length", "TypeError");
            let empty = finding("high", "stats.py:6", sample::CLAIM, "len([]) is 0");
            Step::Verdict(answer(&[generator, empty], "Two defects."))
        }
        _ => Step::say("Done."),
    }
}
