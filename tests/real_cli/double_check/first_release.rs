//! Receipts that the first release's own binary has posted, read by today's.

use serde_json::json;

use super::scene::*;
use super::script::{self, CLAIM, answer};
use crate::github::REPO;
use crate::harness::{Run, installs};
use crate::model::Step;

fn checked_by_first_release(content: &'static str, code: i32) -> Scene {
    let scene = Scene::new(content);
    scene.github.state().has_equal_times = true;
    // It gave its reviewer the diff in files.
    scene.world.model.decide_with(move |request| {
        let listed =
            request.prompt.lines().filter_map(|line| line.strip_prefix("- `")?.strip_suffix('`'));
        match listed.filter(|path| path.ends_with(".diff")).nth(request.turn) {
            Some(piece) => Step::read(piece),
            None if content == BUGGY => answer(&[json!({
                "id": "D1", "origin": "new", "class": "must_fix", "worth_fixing": true,
                "where": "`total` in cart.py, line 2", "claim": CLAIM, "evidence": "It gives 13.",
            })]),
            None => answer(&[]),
        }
    });
    let mut old = scene.world.command(installs::of_first_release("rubber-duck"));
    old.args(["double-check", "7", REPO, "--reviewer", "claude", "--no-fix"])
        .run()
        .expect_code(code);
    scene.take_prompts();
    scene.world.model.decide_with(script::honest);
    scene
}

#[test]
fn its_ready_verdict_is_carried_over_a_rebase_for_free() {
    let scene = checked_by_first_release(SOUND, 0);
    scene.author.rebase();
    expect_in(marker(&scene.check(&[], 0)), &["verdict carried"]);
    assert!(scene.take_prompts().is_empty());
}

#[test]
fn its_open_item_goes_to_the_next_review_of_only_the_fix() {
    let scene = checked_by_first_release(BUGGY, 3);
    scene.author.push(FILE, SOUND);
    expect_in(marker(&scene.check(&[], 0)), &["re-check PASS"]);
    expect_in(&scene.take_prompts()[0], &["D1", CLAIM]);
    expect_in(&scene.output("01-setup/handoff.md"), &["review_scope: delta"]);
}
