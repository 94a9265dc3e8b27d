//! The seven exit paths, and the dry run.

use super::scene::*;
use super::script::CLAIM;
use crate::harness::Run;
use crate::model::{Cli, Step};

const REMOVE_CHECKED: &str = "DELETE issues/7/labels/double-checked";
const REMOVE_NEEDS_WORK: &str = "DELETE issues/7/labels/needs-work";

#[test]
fn a_first_check_passes_and_leaves_the_checkout_alone() {
    let mut scene = Scene::new(SOUND);
    scene.world.set_env("PYLOT_OUTCOME_NONCE", "n0nce");
    scene.world.write_in_repo(FILE, "unsaved work\n");
    let checkout = || {
        [&["status", "--porcelain", "--branch"][..], &["for-each-ref"]]
            .map(|git| scene.world.git(git))
    };
    let before = checkout();

    let outcome = scene.check(&[], 0);
    assert_eq!(
        marker(&outcome),
        "[pylot:n0nce] outcome=\"double-checked acme/shop#7 — verdict ready, 0 findings curated, 0 fixes pushed\" status=success"
    );
    assert_eq!(scene.github.take_writes(), [COMMENT, ADD_LABEL]);
    assert_eq!(scene.github.labels(), ["double-checked"]);

    let mut patch_id = scene.world.command("git");
    let diff = scene.author.git(&["diff", "main...HEAD"]) + "\n";
    let patch_id = &patch_id.args(["patch-id", "--verbatim"]).run_with_stdin(&diff).stdout[..40];
    let (head, comment) = (scene.head(), &scene.github.posted()[0]);
    let receipt = format!(
        "<!-- pylot:exact-head-promoted pr=7 head={head} patch_id={patch_id} verdict=ready -->\n"
    );
    assert!(comment.starts_with(&receipt), "{comment}");
    expect_in(
        comment,
        &[&format!("\n**Head reviewed:** `{head}`"), "read 4 of 4 files", "tier medium"],
    );

    expect_in(
        &scene.output("01-setup/handoff.md"),
        &["review_scope: full", "first_review: absent"],
    );
    expect_in(&scene.output("02-review/handoff.md"), &["verdict: ready", "fixes_needed: false"]);
    assert!(!scene.output_path("03-fix").exists());
    expect_in(
        &scene.output("04-post/handoff.md"),
        &["-review-acme-shop-pr7.md", "#issuecomment-1"],
    );
    assert_eq!(checkout(), before);
}

#[test]
fn a_first_check_fails_closed() {
    let scene = Scene::new(BUGGY);
    scene.github.set_labels(&["double-checked", "backend"]);
    let outcome = scene.check(&["--no-fix"], 3);
    assert_eq!(
        marker(&outcome),
        "[pylot] outcome=\"double-check acme/shop#7 — verdict needs-work, double-checked withheld, needs-work retained\" status=success"
    );
    assert_eq!(scene.github.take_writes(), [COMMENT, COMMENT, REVIEW, REMOVE_CHECKED, ADD_LABEL]);
    assert_eq!(scene.github.labels(), ["backend", "needs-work"]);
    let posted = scene.github.posted();
    expect_in(
        &posted[0],
        &["verdict=needs-work -->", "### Must fix\n\n- **D1** ", CLAIM, "Not pushed: "],
    );
    let notice = "<!-- pylot:first-check-fail-closed pr=7 repo=acme/shop verdict=needs-work -->\n";
    assert!(posted[1].starts_with(notice), "{}", posted[1]);
}

#[test]
fn a_recheck_passes_and_removes_needs_work_before_it_toggles() {
    let scene = Scene::new(SOUND);
    scene.github.set_labels(&["double-checked", "needs-work"]);
    assert_eq!(
        marker(&scene.check(&[], 0)),
        "[pylot] outcome=\"double-checked re-check PASS acme/shop#7 — loop closed, cto-review re-fired\" status=success"
    );
    let writes = [COMMENT, REMOVE_NEEDS_WORK, REMOVE_CHECKED, ADD_LABEL];
    assert_eq!(scene.github.take_writes(), writes);
    assert_eq!(scene.github.labels(), ["double-checked"]);
}

#[test]
fn a_recheck_fails_with_no_label_touched_and_comments_once() {
    let scene = Scene::new(BUGGY);
    scene.github.set_labels(&["double-checked", "needs-work"]);
    let notice = "<!-- pylot:recheck-fail pr=7 repo=acme/shop -->\n";
    scene.github.state().comment("stranger", notice);
    for writes in [&[COMMENT, COMMENT, REVIEW][..], &[]] {
        assert_eq!(
            marker(&scene.check(&[], 3)),
            "[pylot] outcome=\"double-checked re-check FAIL acme/shop#7 — needs-work retained\" status=success"
        );
        assert_eq!(scene.github.take_writes(), writes);
    }
    assert!(scene.github.posted()[1].starts_with(notice));
}

#[test]
fn a_verdict_is_carried_over_a_rebase_and_a_merge_without_a_review() {
    let scene = Scene::new(SOUND);
    scene.check(&[], 0);
    let (reviewed, _, _) = (scene.head(), scene.take_prompts(), scene.github.take_writes());
    let expect_carry = |writes: &[&str]| {
        assert_eq!(
            marker(&scene.check(&[], 0)),
            "[pylot] outcome=\"double-check acme/shop#7 — verdict carried: patch-id unchanged, no re-review\" status=success"
        );
        assert_eq!(scene.github.take_writes(), writes);
    };
    expect_carry(&[]);
    scene.author.rebase();
    expect_carry(&[COMMENT]);
    let receipt = format!("head={} ", scene.head());
    expect_in(
        &scene.github.posted()[1],
        &[&receipt, &format!("verdict=ready carried_from={reviewed} -->")],
    );

    scene.author.push_to_main("README", "A shop\n");
    scene.author.git(&["merge", "main"]);
    scene.author.git(&["push", "origin", "HEAD"]);
    expect_carry(&[COMMENT]);
    assert_eq!(scene.take_prompts().len(), 0);
    assert!(!scene.output_path("02-review").exists());
}

#[test]
fn a_reviewer_that_is_logged_out_fails_and_writes_nothing() {
    let scene = Scene::new(SOUND);
    scene.world.model.play([Step::http_error(401, "invalid x-api-key")]);
    let outcome = scene.check(&[], 1);
    expect_stop(&outcome, "failed at stage 02: login: ", "failed");
    expect_in(&outcome.stderr, &["hint: log in with"]);
    scene.expect_no_write();
}

#[test]
fn a_missing_closed_or_conflicting_pull_request_is_blocked() {
    let scene = Scene::new(SOUND);
    let missing = scene.world.duck(&["double-check", "8"]).run().expect_code(4);
    expect_stop(&missing, "blocked: acme/shop#8 does not exist", "blocked");

    scene.author.push_to_main(FILE, BUGGY);
    expect_stop(&scene.check(&[], 4), "blocked: merge conflict with main in cart.py", "blocked");

    scene.github.state().is_closed = true;
    expect_stop(&scene.check(&[], 4), "blocked: acme/shop#7 is closed", "blocked");
    scene.expect_no_write();
    assert_eq!(scene.take_prompts().len(), 0);
}

#[test]
fn a_dry_run_prints_the_comment_and_changes_nothing() {
    let scene = Scene::new(BUGGY);
    let head = scene.head();
    let outcome = scene.check(&["--dry-run", "--check", CHECK], 3);
    expect_in(
        &outcome.stdout,
        &["### Must fix\n\n- **D1** ", "remove double-checked, add needs-work"],
    );
    assert!(!outcome.to_string().contains("status=success"), "{outcome}");
    scene.expect_no_write();
    assert_eq!((scene.head(), scene.take_prompts().len()), (head, 1));
}

#[test]
fn json_is_one_value_and_the_marker_ends_stderr() {
    let scene = Scene::new(BUGGY);
    let outcome = scene.check(&["--format", "json"], 3);
    let json = outcome.json();
    assert_eq!(
        [&json["status"], &json["ending"], &json["verdict"]],
        ["success", "first_fail", "needs-work"]
    );
    assert_eq!(json["review"]["items"][0]["claim"], CLAIM);
    assert_eq!(json["marker"], outcome.stderr.lines().last().unwrap());
    expect_in(&fs_err::read_to_string(json["report"].as_str().unwrap()).unwrap(), &[CLAIM]);
}

#[test]
fn what_the_author_and_the_user_read() {
    let scene = Scene { cli: Cli::Codex, ..Scene::new(BUGGY) };
    let outcome = scene.check(&["--no-fix"], 3);
    let transcript = [outcome.stderr, outcome.stdout, scene.github.posted().join("\n")].join("\n");
    let transcript = transcript.replace(scene.world.root.to_str().unwrap(), "[ROOT]");
    let filters = vec![
        (r"\b[0-9a-f]{40}\b|\b[0-9a-f]{12}\b", "[ID]"),
        (r"\d{4}-\d\d-\d\d", "[DATE]"),
        (r"\d+ tokens in, \d+ out, \d+\.\d s", "[USAGE]"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("first_check_fails", transcript);
    });
}
