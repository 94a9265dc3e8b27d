//! GitHub misbehaves, or the run dies.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::scene::*;
use crate::github::{Fault, Reply};
use crate::harness::{Run, wait_until};
use crate::model::Step;

fn bad_gateway() -> Reply {
    Reply::error(502, "Bad Gateway")
}

fn rate_limit(seconds: u64) -> Fault {
    let reply = Reply::error(403, "You have exceeded a secondary rate limit");
    Fault::Refuse(reply.with_header("Retry-After", seconds))
}

#[test]
fn a_comment_is_posted_again_only_if_it_was_not_stored() {
    let scene = Scene::new(SOUND);
    scene.github.fail(COMMENT, [Fault::Refuse(bad_gateway()), Fault::StoreThen(bad_gateway())]);
    scene.check(&[], 0);
    assert_eq!(scene.github.take_writes(), [COMMENT, COMMENT, ADD_LABEL]);
    assert_eq!(scene.github.posted().len(), 1);
}

#[test]
fn a_rate_limit_is_waited_out_within_a_bound() {
    let scene = Scene::new(SOUND);
    scene.github.fail("GET pulls/7/reviews", [rate_limit(3600)]);
    expect_stop(&scene.check(&[], 1), "failed at stage 01: quota: GitHub's rate limit", "failed");

    let (sender, times) = mpsc::channel();
    let mut limit = Some(rate_limit(2));
    scene.github.trap(move |_, call| {
        (call.name() == COMMENT).then(|| sender.send(Instant::now()).unwrap())?;
        limit.take()
    });
    scene.check(&[], 0);
    let times: Vec<Instant> = times.try_iter().collect();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
    assert_eq!(scene.github.take_writes(), [COMMENT, COMMENT, ADD_LABEL]);
}

#[test]
fn a_silent_server_meets_a_deadline() {
    let scene = Scene::new(SOUND);
    scene.github.fail(COMMENT, [Fault::Silence]);
    expect_in(&scene.check(&["--gh-timeout", "5"], 0).stderr, &["no answer within 5 s"]);
    assert_eq!(scene.github.posted().len(), 1);
}

#[test]
fn success_needs_the_comment_and_the_label_to_be_read_back() {
    let scene = Scene::new(SOUND);
    let forbidden = Reply::error(403, "Resource not accessible by integration");
    for (call, reply, reason) in [
        (COMMENT, forbidden, "POST repos/acme/shop/issues/7/comments: HTTP 403"),
        (COMMENT, Reply::new(201, json!({"id": 1})), "GitHub accepted the comment, but"),
        (ADD_LABEL, Reply::new(200, json!([])), "the label double-checked is missing"),
    ] {
        scene.github.fail(call, [Fault::Refuse(reply)]);
        expect_stop(&scene.check(&[], 1), &format!("failed at stage 04: {reason}"), "failed");
        assert_eq!(scene.github.take_writes().contains(&ADD_LABEL.to_owned()), call == ADD_LABEL);
    }
}

/// Kills one run after another, each at its next write, until a run gets through.
fn crash_at_every_write(scene: &Scene, code: i32) -> String {
    let mut writes = Vec::new();
    loop {
        let (sender, pid) = mpsc::channel();
        scene.github.trap(move |_, call| {
            (call.is_write() && !call.is_probe()).then(|| {
                kill(pid.recv().unwrap(), Signal::SIGKILL).unwrap();
                Fault::StoreThen(bad_gateway())
            })
        });
        let running = scene.command(&[]).start();
        sender.send(running.pid()).unwrap();
        let outcome = running.finish();
        writes.extend(scene.github.take_writes());
        if outcome.code.is_some() {
            assert_eq!(scene.take_prompts().len(), 1, "{writes:?}");
            return marker(&outcome.expect_code(code)).to_owned();
        }
        assert!(!outcome.stdout.contains("status=success") && writes.len() < 10, "{writes:?}");
    }
}

#[test]
fn a_passing_recheck_is_finished_after_a_crash_at_every_write() {
    let scene = Scene::new(SOUND);
    scene.github.set_labels(&["double-checked", "needs-work"]);
    expect_in(&crash_at_every_write(&scene, 0), &["re-check PASS"]);
    assert_eq!(
        (scene.github.posted().len(), scene.github.labels()),
        (1, vec!["double-checked".into()])
    );
}

#[test]
fn a_failing_first_check_is_finished_after_a_crash_at_every_write() {
    let scene = Scene::new(BUGGY);
    scene.github.set_labels(&["double-checked"]);
    expect_in(&crash_at_every_write(&scene, 3), &["double-checked withheld"]);
    assert_eq!(
        (scene.github.posted().len(), scene.github.labels()),
        (2, vec!["needs-work".into()])
    );
}

#[test]
fn another_machine_finishes_too_with_no_duplicate() {
    let scene = Scene::new(SOUND);
    scene.github.fail(ADD_LABEL, [Fault::Refuse(Reply::error(403, "Forbidden"))]);
    scene.check(&[], 1);
    fs_err::remove_dir_all(scene.world.home.join(".cache/rubber-duck")).unwrap();
    scene.check(&[], 0);
    assert_eq!(
        (scene.github.posted().len(), scene.github.labels()),
        (1, vec!["double-checked".into()])
    );
}

#[test]
fn two_runs_at_once_keep_their_files_apart_and_post_once() {
    let scene = Scene::new(SOUND);
    for running in [(); 2].map(|()| scene.command(&[]).start()) {
        running.finish().expect_code(0);
    }
    assert_eq!(scene.github.posted().len(), 1);
    expect_in(&scene.output("run-2/01-setup/handoff.md"), &["run-2/01-setup"]);
    assert!(!scene.output("01-setup/handoff.md").contains("run-2"));
}

#[test]
fn a_signal_ends_the_run_with_its_marker_and_no_checkout_left() {
    let scene = Scene::new(SOUND);
    scene.world.model.play([Step::Hang]);
    let running = scene.command(&[]).start();
    wait_until("the review begins", || !scene.world.model.requests().is_empty());
    kill(running.pid(), Signal::SIGTERM).unwrap();
    expect_stop(&running.finish().expect_code(1), "failed at stage 02: cancelled", "failed");
    scene.expect_no_write();
    assert!(!scene.world.model.last_request().cwd.exists());
}
