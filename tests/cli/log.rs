//! `log`.

use serde_json::json;

use crate::api::{Server, approving};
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
    world.duck("log").exits(0).prints(
        "  codex\n    2 reviewer calls, 200 tokens in, 40 out\n    1 change converged, in 2.0 rounds on average\n    fixed: 1 high, 0 medium, 0 low\n    rejected: 0 high, 0 medium, 1 low\n",
    );
}

#[test]
fn each_model_has_its_own_totals_and_a_defined_one_its_prices() {
    let world = World::with_change("BUG: divides by zero");
    world.review("--model model-two --effort low", 3);
    let server = Server::playing(approving());
    let prices = |input| {
        server.definition("chat", &format!("prices = {{ input = {input}, output = 1000 }}"))
    };
    world.configure(&prices("0"));
    let report = world.review("--reviewer local", 3);
    assert_eq!(
        report["usage"]["cost_usd"],
        report["usage"]["output_tokens"].as_f64().unwrap() / 1000.0
    );
    assert!(world.review("--reviewer local --model other --all", 3)["usage"]["cost_usd"].is_null());

    let log = world.duck("log --since 1h --format json").exits(0).json("log");
    let row = |own: &serde_json::Value| {
        json!([own["model"], own["open"]["high"], own["usage"]["cost_usd"]])
    };
    assert_eq!(
        json!(Vec::from_iter(log["totals"].as_array().unwrap().iter().map(row))),
        json!([
            ["model-two", 1, null],
            ["other", 0, null],
            ["scripted", 0, report["usage"]["cost_usd"]]
        ])
    );
    world.duck("log --since 2001-02-03").prints("codex (model-two, effort: low): findings open");
    for flags in ["--since 2999-01-01", "--since 2999-01-01T00:00:00+02:00 --open"] {
        assert!(!world.duck(&format!("log {flags}")).exits(0).stdout.contains("main"));
    }
    world.duck("log --since lately").fails(2, "such as 12h, 7d");
    world.configure(&prices("-1"));
    world.duck("review --reviewer local").fails(2, "0 or more");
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
