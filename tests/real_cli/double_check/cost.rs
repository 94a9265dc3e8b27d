//! What a run says that it has cost.

use super::scene::*;
use super::script::{self, is_review};
use crate::model::{Cli, Step};

#[test]
fn the_reviews_and_the_fix_are_added_up_and_a_carry_is_free() {
    let scene = Scene::new(BUGGY);
    let run =
        |flags: &[&str], code| scene.check(&[flags, &["--format", "json"]].concat(), code).json();
    let review = run(&["--dry-run"], 3);
    let fixed = run(&["--check", CHECK], 0);
    assert_eq!([&review["reviewer_calls"], &fixed["reviewer_calls"]], [1, 3]);
    for key in ["output_tokens", "cost_usd"] {
        let [one, all] = [&review, &fixed].map(|json| json["usage"][key].as_f64().unwrap());
        assert!(one > 0.0 && all > 2.5 * one, "{key}: {one} and {all}");
    }

    assert_eq!(run(&[], 0)["reviewer_calls"], 0);
    assert!(!scene.check(&[], 0).to_string().contains("cost:"));
}

#[test]
fn a_dry_run_counts_its_review_and_a_failed_fixer_counts_too() {
    let scene = Scene { cli: Cli::Codex, ..Scene::new(BUGGY) };
    expect_in(
        &scene.check(&["--dry-run"], 3).stdout,
        &["\ncost: 1 reviewer call, ", " tokens in, "],
    );

    scene.world.model.decide_with(|request| {
        if is_review(request) {
            script::honest(request)
        } else {
            Step::http_error(400, "bad request")
        }
    });
    let outcome = scene.check(&["--check", CHECK], 3);
    expect_in(&outcome.stdout, &["the fixer did not finish", "\ncost: 2 reviewer calls, "]);
}

#[test]
fn a_run_that_fails_after_a_call_gives_its_cost_on_stderr() {
    let scene = Scene { cli: Cli::Codex, ..Scene::new(SOUND) };
    scene.world.model.play([Step::http_error(401, "invalid api key")]);
    let outcome = scene.check(&["--format", "json"], 1);
    expect_in(&outcome.stderr, &["\ncost: 1 reviewer call, "]);
    let json = outcome.json();
    assert_eq!(json["reviewer_calls"], 1);
    assert!(json["usage"]["duration_ms"].as_u64().unwrap() > 0);
    assert_eq!(json["marker"], outcome.stderr.lines().last().unwrap());
}
