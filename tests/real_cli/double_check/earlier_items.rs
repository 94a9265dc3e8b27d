//! When a must-fix of an earlier double-check closes.

use super::scene::*;
use super::script::{CLAIM, answer, item, read_then};

/// The first check raises one must-fix at `place`. Every later reviewer says nothing.
fn raise_at(scene: &Scene, place: &str) {
    let mut raised = item("D1", "new", "must_fix", CLAIM);
    raised["where"] = place.into();
    let raised = answer(&[raised]);
    scene.world.model.decide_with(move |request| read_then(request, raised.clone()));
    scene.check(&["--no-fix"], 3);
    scene.world.model.decide_with(|request| read_then(request, answer(&[])));
}

/// Changes enough other files for a full review.
fn push_elsewhere(scene: &Scene) {
    scene.author.write("tax.py", "RATE_IN_PERCENT = 20\n");
    scene.author.push("coupon.py", "CODES = ['spring']\n");
}

fn scene_with_a_must_fix_at_a_bare_file_name() -> Scene {
    let scene = Scene::new(SOUND);
    scene.author.push("pkg/stats.py", "def mean(values):\n    return sum(values) / len(values)\n");
    raise_at(&scene, "stats.py:2");
    scene
}

#[test]
fn silence_closes_it_only_once_its_own_file_has_changed() {
    let scene = scene_with_a_must_fix_at_a_bare_file_name();
    push_elsewhere(&scene);
    scene.check(&["--no-fix"], 3);

    scene.author.write("tax.py", "RATE_IN_PERCENT = 21\n");
    scene.author.push("pkg/stats.py", "def mean(values):\n    return fmean(values or [0])\n");
    scene.check(&["--no-fix"], 0);
}

#[test]
fn a_later_file_of_the_same_name_is_not_taken_for_its_own() {
    let scene = scene_with_a_must_fix_at_a_bare_file_name();
    for number in [1, 2] {
        scene.author.write("stats.py", &format!("first = 0\nsecond = {number}\n"));
        scene.author.push("tax.py", &format!("RATE_IN_PERCENT = {number}\n"));
        scene.check(&["--no-fix"], 3);
    }
}

#[test]
fn one_whose_place_is_unknown_needs_a_ruling() {
    let scene = Scene::new(BUGGY);
    raise_at(&scene, "the total");
    push_elsewhere(&scene);
    scene.check(&["--no-fix"], 3);
}

/// Changes the first comment as a later release might have written it.
fn rewrite_receipt(scene: &Scene, from: &str, to: &str) {
    let body = scene.github.posted().remove(0);
    assert!(body.contains(from));
    scene.github.state().comments[0]["body"] = body.replacen(from, to, 1).into();
}

#[test]
fn an_unknown_field_loses_no_item() {
    let scene = Scene::new(BUGGY);
    raise_at(&scene, "cart.py:2");
    rewrite_receipt(&scene, r#""origin":"new""#, r#""origin":"new","later":2"#);
    expect_in(&scene.check(&["--no-fix"], 3).stdout, &["D1 MUST FIX"]);
}

#[test]
fn a_record_that_cannot_be_read_closes_nothing_until_a_reviewer_rules() {
    let scene = Scene::new(BUGGY);
    raise_at(&scene, "cart.py:2");
    rewrite_receipt(&scene, "record v=1", "record v=2");
    scene.take_prompts();
    expect_in(&scene.check(&["--no-fix"], 3).stdout, &["P1 MUST FIX"]);

    scene.author.push(FILE, SOUND);
    let ruling = answer(&[item("P1", "first_review", "discard", "Resolved")]);
    scene.world.model.decide_with(move |request| read_then(request, ruling.clone()));
    scene.check(&["--no-fix"], 0);
    for prompt in scene.take_prompts() {
        expect_in(&prompt, &["### Must fix\n\n- **D1** ", "whose record cannot be read"]);
    }
}
