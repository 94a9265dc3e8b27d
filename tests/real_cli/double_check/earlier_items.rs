//! When a must-fix of an earlier double-check closes.

use super::scene::*;
use super::script::{self, CLAIM, answer, is_repeat, item, read_then};

/// The first check raises one must-fix. Every later reviewer says nothing.
fn scene_with_a_must_fix() -> Scene {
    let scene = Scene::new(BUGGY);
    scene.check(&["--no-fix"], 3);
    scene.world.model.decide_with(|request| read_then(request, answer(&[])));
    scene.take_prompts();
    scene
}

#[test]
fn silence_does_not_close_it_even_in_a_full_review_of_its_rewritten_file() {
    let scene = scene_with_a_must_fix();
    scene.author.write("tax.py", "RATE_IN_PERCENT = 20\n");
    scene.author.push(FILE, SOUND);
    let outcome = scene.check(&["--no-fix"], 3);
    expect_in(&outcome.to_string(), &["full (2 of 4 files changed", "D1 MUST FIX cart.py:2"]);
    expect_in(&scene.take_prompts()[1], &["no ruling on the open items D1"]);

    scene.world.model.decide_with(script::honest);
    expect_in(&scene.check(&["--no-fix"], 0).stdout, &["D1 DISCARD"]);
}

#[test]
fn a_repeat_that_is_silent_loses_no_must_fix_of_the_first_attempt() {
    let raised = item("D1", "new", "must_fix", CLAIM);
    // The first is valid JSON with a flaw, and the second is refused as a whole.
    let invented = item("R1", "first_review", "discard", "Nobody said this");
    let blank = item("D2", "new", "nice_to_have", "");
    for spoiler in [invented, blank] {
        let scene = Scene::new(BUGGY);
        let first = answer(&[raised.clone(), spoiler]);
        scene.world.model.decide_with(move |request| {
            read_then(request, if is_repeat(request) { answer(&[]) } else { first.clone() })
        });
        expect_in(&scene.check(&["--no-fix"], 3).stdout, &["D1 MUST FIX cart.py:2"]);
        expect_in(&scene.take_prompts()[1], &["# Open items", CLAIM]);
        expect_in(&scene.github.posted()[0], &[r#""complete":true,"open":[{"id":"D1""#]);
    }
}

#[test]
fn a_must_fix_of_a_malformed_repeat_goes_on_record() {
    let scene = Scene::new(BUGGY);
    scene.world.model.decide_with(|request| {
        let raised = is_repeat(request).then(|| item("D1", "new", "must_fix", CLAIM));
        let blank = item("D2", "new", "nice_to_have", "");
        read_then(request, answer(&Vec::from_iter(raised.into_iter().chain([blank]))))
    });
    expect_in(&scene.check(&["--no-fix"], 3).stdout, &["no usable review", CLAIM]);

    scene.world.model.decide_with(|request| read_then(request, answer(&[])));
    expect_in(&scene.check(&["--no-fix"], 3).stdout, &["D1 MUST FIX cart.py:2"]);
}

/// Changes the first comment as a later release might have written it.
fn rewrite_receipt(scene: &Scene, from: &str, to: &str) {
    let body = scene.github.posted().remove(0);
    assert!(body.contains(from));
    scene.github.state().comments[0]["body"] = body.replacen(from, to, 1).into();
}

#[test]
fn an_unknown_field_loses_no_item() {
    let scene = scene_with_a_must_fix();
    rewrite_receipt(&scene, r#""origin":"new""#, r#""origin":"new","later":2"#);
    expect_in(&scene.check(&["--no-fix"], 3).stdout, &["D1 MUST FIX"]);
}

#[test]
fn a_place_that_an_earlier_release_stored_as_free_text_reaches_the_reviewer_and_the_output() {
    let scene = scene_with_a_must_fix();
    let free_text = "[total](cart.py#L2), and its callers";
    rewrite_receipt(&scene, r#""where":"cart.py:2""#, &format!(r#""where":"{free_text}""#));
    let json = scene.check(&["--no-fix", "--format", "json"], 3).json();
    assert_eq!(json["review"]["items"][0]["where"], free_text);
    expect_in(&scene.take_prompts()[0], &[&format!(r#""path": "{free_text}""#)]);

    scene.author.push(FILE, SOUND);
    scene.world.model.decide_with(script::honest);
    scene.check(&["--no-fix"], 0);
}

#[test]
fn a_record_that_cannot_be_read_closes_nothing_until_a_reviewer_rules() {
    let scene = scene_with_a_must_fix();
    rewrite_receipt(&scene, "record v=1", "record v=2");
    expect_in(&scene.check(&["--no-fix"], 3).stdout, &["P1 MUST FIX"]);

    scene.author.push(FILE, SOUND);
    let ruling = answer(&[item("P1", "first_review", "discard", "Resolved")]);
    scene.world.model.decide_with(move |request| read_then(request, ruling.clone()));
    scene.check(&["--no-fix"], 0);
    for prompt in scene.take_prompts() {
        expect_in(&prompt, &["### Must fix\n\n- **D1** ", "whose record cannot be read"]);
    }
}
