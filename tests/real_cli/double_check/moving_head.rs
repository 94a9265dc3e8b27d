//! A verdict belongs to one change, whenever the head moves.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::scene::*;
use super::script;
use crate::github::{Fault, Reply};

/// The author does this as each of the first `times` reviews begins.
fn during_reviews(scene: &Scene, times: usize, action: fn(&Author, usize)) {
    let (author, begun) = (scene.author.clone(), AtomicUsize::new(0));
    scene.world.model.decide_with(move |request| {
        if request.turn == 0 {
            let number = begun.fetch_add(1, Ordering::SeqCst);
            (number < times).then(|| action(&author, number));
        }
        script::honest(request)
    });
}

#[test]
fn the_same_change_under_a_new_head_is_promoted() {
    let scene = Scene::new(SOUND);
    during_reviews(&scene, 1, |author, _| author.rebase());
    scene.check(&[], 0);
    assert_eq!(scene.take_prompts().len(), 1);
    expect_in(&scene.github.posted()[0], &[&format!(" head={} ", scene.head())]);
}

#[test]
fn a_different_change_restarts_once_as_a_delta_that_pushes_nothing() {
    let scene = Scene::new(SOUND);
    let first_head = scene.head();
    during_reviews(&scene, 1, |author, _| author.push(FILE, BUGGY));
    scene.check(&["--check", CHECK], 3);
    let prompts = scene.take_prompts();
    assert_eq!(prompts.len(), 2);
    expect_in(&prompts[1], &["This is a delta review", &format!("delta_base_head: {first_head}")]);
    expect_in(&scene.output("prior-review.md"), &[&first_head, "verdict: ready"]);
    assert_eq!(scene.head(), scene.author.git(&["rev-parse", "HEAD"]));
    expect_in(
        &scene.github.posted()[0],
        &[&format!(" head={} ", scene.head()), "Not pushed: the head has moved"],
    );
}

#[test]
fn a_second_different_change_blocks_with_nothing_written() {
    let scene = Scene::new(SOUND);
    during_reviews(&scene, 2, |author, number| {
        author.push("tax.py", &format!("TAX_RATE = {number}\n"))
    });
    expect_stop(&scene.check(&[], 4), "blocked: the head moved to a different change", "blocked");
    scene.expect_no_write();
}

#[test]
fn another_base_makes_another_change_of_the_same_head() {
    let scene = Scene::new(BUGGY);
    scene.author.git(&["push", "origin", "HEAD:refs/heads/stacked"]);
    scene.author.push("tax.py", "RATE_IN_PERCENT = 20\n");
    scene.github.state().base = "stacked".into();
    scene.github.trap(|state, call| {
        if call.name() == "GET pulls/7/reviews" {
            state.base = "main".into();
        }
        None
    });
    scene.check(&[], 3);
    assert_eq!(scene.github.labels(), ["needs-work"]);
}

#[test]
fn a_head_that_cannot_be_read_or_lags_for_good_blocks() {
    let scene = Scene::new(SOUND);
    let reviewed = scene.output_path("02-review/handoff.md");
    scene.github.trap(move |_, call| {
        (call.name() == "GET pulls/7" && reviewed.exists())
            .then(|| Fault::Refuse(Reply::error(502, "Bad Gateway")))
    });
    expect_stop(&scene.check(&[], 4), "blocked: the live head cannot be read: GET ", "blocked");

    scene.github.trap(|_, _| None);
    scene.github.state().lag = usize::MAX;
    during_reviews(&scene, 1, |author, _| author.push(FILE, BUGGY));
    let outcome = scene.check(&["--gh-wait", "1"], 4);
    expect_stop(&outcome, "blocked: the live head cannot be read: GitHub still reports", "blocked");
    scene.expect_no_write();
}

#[test]
fn a_push_between_comment_and_label_gets_no_label() {
    let scene = Scene::new(SOUND);
    let mut author = Some(scene.author.clone());
    scene.github.trap(move |_, call| {
        author.take_if(|_| call.name() == COMMENT)?.push(FILE, BUGGY);
        None
    });
    scene.check(&[], 3);
    assert_eq!(scene.github.take_writes(), [COMMENT, COMMENT, COMMENT, REVIEW, ADD_LABEL]);
    assert_eq!(scene.github.labels(), ["needs-work"]);
}

#[test]
fn needs_work_that_someone_adds_meanwhile_is_not_overruled() {
    let scene = Scene::new(SOUND);
    scene.github.trap(|state, call| {
        state.labels.extend((call.name() == COMMENT).then(|| "needs-work".to_owned()));
        None
    });
    expect_stop(&scene.check(&[], 4), "blocked: needs-work was put on", "blocked");
    assert_eq!(scene.github.labels(), ["needs-work"]);
}

#[test]
fn a_label_that_a_push_overtakes_is_taken_back() {
    let scene = Scene::new(SOUND);
    let (author, mut pushes) = (scene.author.clone(), 0);
    scene.github.trap(move |_, call| {
        if call.name() == ADD_LABEL {
            pushes += 1;
            author.push("tax.py", &format!("TAX_RATE = {pushes}\n"));
        }
        None
    });
    expect_stop(&scene.check(&[], 4), "blocked: the head moved", "blocked");
    assert_eq!(scene.github.labels(), [""; 0]);
}

#[test]
fn a_base_that_is_rewound_under_its_name_makes_another_change() {
    let scene = Scene::new(BUGGY);
    scene.author.git(&["push", "origin", "HEAD:refs/heads/stacked"]);
    scene.author.push("tax.py", "RATE_IN_PERCENT = 20\n");
    scene.github.state().base = "stacked".into();
    let reviewed = scene.output_path("02-review/handoff.md");
    scene.github.trap(move |state, _| {
        if reviewed.exists() {
            crate::github::git(&state.bare, &["branch", "--force", "stacked", "main"]);
        }
        None
    });
    scene.check(&[], 3);
    assert_eq!(scene.github.labels(), ["needs-work"]);
}
