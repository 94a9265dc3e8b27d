//! `log`.

use serde_json::json;

use crate::support::World;
use crate::support::script::Step;

#[test]
fn the_log_has_each_paid_review_and_each_reviewers_totals() {
    let world = World::with_change("BUG: divides by zero");
    world.duck("log").exits(0).prints("No reviewer has been called");
    world.stage(&[("other.py", "x # NIT: vague\n")]);
    world.review("", 3);
    world.review("", 3);
    world.stage_mean("repaired");
    world.sh("rubber-duck resolve F2 --reject no; rubber-duck review; git switch -qc topic");
    world.play(vec![Step::Exit(1)]);
    world.review("--reviewer claude", 1);

    let log = world.duck("log --format json").exits(0).json("log");
    let row = |review: &serde_json::Value| {
        json!([
            review["branch"],
            review["reviewers"],
            review["outcome"],
            review["usage"]["input_tokens"]
        ])
    };
    assert_eq!(
        json!(Vec::from_iter(log["reviews"].as_array().unwrap().iter().map(row))),
        json!([
            ["topic", ["claude"], "failed", null],
            ["main", ["codex"], "converged", 100],
            ["main", ["codex"], "findings_open", 100]
        ])
    );
    assert_eq!(
        log["reviewers"][1],
        json!({"reviewer": "codex", "fixed": 1, "rejected": 1, "deferred": 0, "open": 0})
    );
    world.duck("log").exits(0).prints("100 tokens in, 20 out").prints("codex: 1 fixed, 1 rejected");
}

#[test]
fn what_was_left_for_later_is_listed_with_its_reason_as_text() {
    let world = World::with_change("BUG: duplicates a library");
    world.stage(&[("other.py", "x # NIT: vague\n")]);
    world.review("", 3);
    world.stage(&[("data.csv", "1\n")]);
    world.duck("resolve F1 --follow-up 'issue 88'").exits(0);
    world.duck("resolve F2 --defer 'next\n\u{1b}[2Jweek'").exits(0);
    world.sh("rubber-duck resolve data.csv --waive 'a fixture'; git commit -qm all; git switch -qc topic");

    let log = world.duck("log --deferred --format json").exits(0).json("log");
    assert_eq!(
        json!([log["deferred"][0]["id"], log["deferred"][1]["follow_up"]]),
        json!(["F2", "issue 88"])
    );
    assert_eq!(
        json!([log["waived"][0]["path"], log["waived"][0]["branch"]]),
        json!(["data.csv", "main"])
    );
    let text = world
        .duck("log --deferred")
        .exits(0)
        .prints("follow-up: issue 88")
        .prints("waived: a fixture");
    assert!(text.stdout.lines().count() == 6 && !text.stdout.contains('\u{1b}'), "{text:?}");
}
