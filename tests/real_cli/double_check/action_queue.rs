//! The Action in a merge queue.

use serde_json::{Value, json};

use super::runner::{commands, pull_event, run_action, run_on};
use super::scene::*;
use crate::github::{BRANCH, git};
use crate::harness::Outcome;

const REVIEW_MODE: &[(&str, &str)] = &[("mode", "review"), ("reviewer", "claude")];
const RECEIPTS_MODE: &[(&str, &str)] = &[("mode", "receipts")];

#[derive(Clone, Copy)]
enum Method {
    Merge,
    Squash,
    Rebase,
}

/// Puts the pull request whose head is `branch` on the commit `onto`, as the queue does, and gives the event.
fn enqueue(scene: &Scene, number: u32, branch: &str, onto: &str, method: Method) -> Value {
    let git = |arguments: &[&str]| scene.author.git(arguments);
    let parent = git(&["rev-parse", onto]);
    git(&["switch", "--detach", &parent]);
    match method {
        Method::Merge => git(&["merge", "--no-ff", "--no-edit", branch]),
        Method::Squash => git(&["merge", "--squash", branch]) + &git(&["commit", "-m", "Squash"]),
        Method::Rebase => git(&["cherry-pick", &format!("main..{branch}")]),
    };
    let name = format!("refs/heads/gh-readonly-queue/main/pr-{number}-{parent}");
    let refs = [format!("HEAD:{name}"), format!("{branch}:refs/pull/{number}/head")];
    git(&["push", "--force", "origin", &refs[0], &refs[1]]);
    let head = git(&["rev-parse", "HEAD"]);
    git(&["switch", BRANCH]);
    json!({
        "action": "checks_requested",
        "repository": pull_event(scene, "")["repository"],
        "merge_group": {"head_sha": head, "head_ref": name, "base_sha": parent, "base_ref": "refs/heads/main"},
    })
}

fn head_of(group: &Value) -> &str {
    group["merge_group"]["head_sha"].as_str().unwrap()
}

/// Pull request 8 is the branch `other`, on which the author's clone is left.
fn open_another(scene: &Scene) {
    scene.author.git(&["switch", "--create", "other", "main"]);
    scene.author.push("stock.py", "IN_STOCK = True\n");
}

#[track_caller]
fn expect(scene: &Scene, group: &Value, with: &[(&str, &str)], code: i32) -> Outcome {
    scene.take_prompts();
    scene.github.state().calls.clear();
    let outcome = run_on(scene, group, with).expect_code(code);
    assert_eq!(scene.take_prompts().len(), 0);
    assert!(!scene.github.state().calls.iter().any(|call| call.is_write()));
    assert_eq!(commands(&outcome).is_empty(), code == 0, "{outcome}");
    outcome
}

#[test]
fn a_ready_pull_request_gets_through_by_each_method_on_a_base_that_has_moved() {
    let scene = Scene::new(SOUND);
    scene.author.push("tax.py", "RATE_IN_PERCENT = 20\n");
    run_action(&scene, REVIEW_MODE).expect_code(0);
    scene.author.push_to_main("NEWS", "Later\n");
    git(&scene.world.root.join("shop.git"), &["config", "uploadpack.allowFilter", "true"]);
    for method in [Method::Merge, Method::Squash, Method::Rebase] {
        expect(&scene, &enqueue(&scene, 7, BRANCH, "main", method), REVIEW_MODE, 0);
    }
}

#[test]
fn a_pull_request_with_no_verdict_a_bad_one_or_another_head_does_not() {
    let scene = Scene::new(BUGGY);
    let buggy = enqueue(&scene, 7, BRANCH, "main", Method::Merge);
    expect_in(&expect(&scene, &buggy, REVIEW_MODE, 4).stdout, &["has no verdict"]);
    run_action(&scene, REVIEW_MODE).expect_code(3);
    expect(&scene, &buggy, REVIEW_MODE, 3);

    // The fix is ready, but the group still holds the bug.
    let old_head = scene.head();
    scene.author.push(FILE, SOUND);
    run_action(&scene, REVIEW_MODE).expect_code(0);
    expect_in(&expect(&scene, &buggy, REVIEW_MODE, 4).stdout, &["does not hold just what #7"]);
    expect_in(&scene.check(&["--verdict-of", &old_head], 4).stderr, &["is no longer at"]);

    let sound = enqueue(&scene, 7, BRANCH, "main", Method::Merge);
    expect(&scene, &sound, REVIEW_MODE, 0);
    scene.author.git(&["push", "origin", "main:refs/heads/side"]);
    scene.github.state().base = "side".into();
    expect_in(&expect(&scene, &sound, REVIEW_MODE, 4).stdout, &["another base"]);
}

#[test]
fn a_group_needs_the_receipts_of_each_pull_request_and_may_hold_nothing_else() {
    let scene = Scene::new(SOUND);
    scene.list_a_signer();
    scene.sign_review("origin");
    open_another(&scene);
    let ahead = enqueue(&scene, 8, "other", "main", Method::Squash);
    let group = enqueue(&scene, 7, BRANCH, head_of(&ahead), Method::Squash);
    let shut = expect(&scene, &group, RECEIPTS_MODE, 3);
    assert!(commands(&shut)[0].starts_with("::error title=Not reviewed,file=stock.py::"), "{shut}");

    scene.author.git(&["switch", "other"]);
    scene.sign_review("origin");
    expect(&scene, &group, RECEIPTS_MODE, 0);

    let branch = ahead["merge_group"]["head_ref"].as_str().unwrap();
    scene.author.git(&["push", "origin", "--delete", branch]);
    expect_in(&expect(&scene, &group, RECEIPTS_MODE, 4).stdout, &["does not hold just what #7"]);
}

#[test]
fn a_queued_pull_request_from_a_fork_has_its_receipts_there() {
    let scene = Scene::new(SOUND);
    scene.list_a_signer();
    git(&scene.world.root, &["clone", "--bare", "shop.git", "fork.git"]);
    scene.github.state().fork = Some(scene.world.root.join("fork.git"));
    let group = enqueue(&scene, 7, BRANCH, "main", Method::Merge);
    expect(&scene, &group, RECEIPTS_MODE, 3);
    scene.sign_review("../fork.git");
    expect(&scene, &group, RECEIPTS_MODE, 0);
}

#[test]
fn a_pull_request_ahead_holds_the_group_up_until_it_is_merged() {
    let scene = Scene::new(SOUND);
    open_another(&scene);
    let ahead = enqueue(&scene, 7, BRANCH, "main", Method::Merge);
    let group = enqueue(&scene, 8, "other", head_of(&ahead), Method::Merge);
    expect_in(&expect(&scene, &group, REVIEW_MODE, 4).stdout, &["acme/shop#7 has no verdict"]);

    // The stand-in knows only pull request 7, so that one is now on top.
    run_action(&scene, REVIEW_MODE).expect_code(0);
    let ahead = enqueue(&scene, 8, "other", "main", Method::Merge);
    let group = enqueue(&scene, 7, BRANCH, head_of(&ahead), Method::Merge);
    expect_in(&expect(&scene, &group, REVIEW_MODE, 4).stdout, &["does not say which base #8"]);
    scene.github.trap(move |state, call| {
        if call.name() == "GET pulls/8" {
            git(&state.bare, &["update-ref", "refs/heads/main", head_of(&ahead)]);
        }
        None
    });
    expect(&scene, &group, REVIEW_MODE, 0);
}

#[test]
fn a_revert_of_a_commit_ahead_does_not_ride_on_a_review_that_never_saw_it() {
    let scene = Scene::new(SOUND);
    scene.list_a_signer();
    open_another(&scene);
    scene.sign_review("origin");
    for arguments in [
        &["switch", BRANCH][..],
        &["merge", "--no-edit", "other"],
        &["revert", "--no-edit", "other"],
    ] {
        scene.author.git(arguments);
    }
    scene.author.git(&["push", "origin", "HEAD"]);
    scene.sign_review("origin");
    let ahead = enqueue(&scene, 8, "other", "main", Method::Merge);
    let group = enqueue(&scene, 7, BRANCH, head_of(&ahead), Method::Merge);
    expect_in(&expect(&scene, &group, RECEIPTS_MODE, 4).stdout, &["#7 shares commits"]);
}
