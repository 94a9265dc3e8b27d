//! What a first run meets on a real machine: a weak token, hooks, signing, a shallow checkout.

use super::scene::*;
use super::script;
use crate::github::{BRANCH, Fault, Reply, TOKEN, git};
use crate::harness::Run;
use crate::model::{Cli, Request, Step};

#[test]
fn a_token_that_may_not_write_costs_no_review_and_serves_a_dry_run() {
    let scene = Scene::new(BUGGY);
    scene.github.state().is_read_only = true;
    for flag in ["--no-fix", "--rework"] {
        scene.github.state().comment(crate::github::LOGIN, "## CTO review\nRename it.");
        expect_in(&scene.check(&[flag], 2).stderr, &["may not write to acme/shop#7", "--dry-run"]);
    }
    // A person with no rights there is told that nothing exists.
    scene
        .github
        .trap(|_, call| call.is_write().then(|| Fault::Refuse(Reply::error(404, "Not Found"))));
    scene.check(&["--no-fix"], 2);
    assert_eq!(scene.take_prompts().len(), 0);

    scene.github.state().calls.clear();
    expect_in(&scene.check(&["--dry-run"], 3).stdout, &["Would comment on cart.py:2"]);
    assert!(!scene.github.state().calls.iter().any(|call| call.is_write()));
}

#[test]
fn a_label_that_cannot_be_created_costs_no_review_and_one_that_exists_needs_no_right() {
    let scene = Scene::new(SOUND);
    scene.github.trap(|_, call| {
        let refusal = Reply::error(403, "You do not have permission to create labels");
        (call.name() == CREATE_LABEL).then_some(Fault::Refuse(refusal))
    });
    for label in ["double-checked", "needs-work"] {
        let refused = scene.check(&["--no-fix", "--dry-run=auto"], 2);
        expect_in(&refused.stderr, &[&format!("has no label {label}"), "issues: write"]);
        assert_eq!(scene.take_prompts().len(), 0);
        scene.expect_no_write();
        scene.github.state().known_labels.push(label.to_owned());
    }
    scene.check(&["--no-fix"], 0);
    assert_eq!(scene.github.labels(), ["double-checked"]);
}

#[test]
fn a_label_that_another_run_has_just_created_will_do() {
    let scene = Scene::new(SOUND);
    scene.github.trap(|state, call| {
        if call.name() == CREATE_LABEL {
            state.known_labels.push(call.body["name"].as_str().unwrap().to_owned());
        }
        None
    });
    scene.check(&["--no-fix"], 0);
}

#[test]
fn a_token_that_may_not_push_costs_no_fixer_and_no_review_that_was_to_fix() {
    let scene = Scene::new(BUGGY);
    let bare = scene.github.state().bare.display().to_string();
    scene.world.git(&[
        "config",
        "--global",
        "url./denied.pushInsteadOf",
        &format!("file://{bare}"),
    ]);
    expect_in(&scene.check(&["--check", CHECK], 2).stderr, &["cannot push to feature", "--no-fix"]);
    assert_eq!(scene.take_prompts().len(), 0);
    scene.configure("checks = ['true']");
    scene.check(&[], 3);
    assert_eq!(scene.take_prompts().len(), 1);
    expect_in(&scene.github.posted()[0], &["Not pushed: ", "cannot push to feature"]);
}

#[test]
fn a_fix_passes_our_own_hooks_and_is_signed_as_the_checkout_signs() {
    let scene = Scene::new(BUGGY);
    scene.world.duck(&["install", "hook"]).run().expect_code(0);
    scene
        .world
        .command("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f", "../key"])
        .run()
        .expect_code(0);
    for (key, value) in
        [("commit.gpgSign", "true"), ("gpg.format", "ssh"), ("user.signingKey", "../key")]
    {
        scene.world.git(&["config", key, value]);
    }
    expect_in(marker(&scene.check(&["--check", CHECK], 0)), &["1 fixes pushed"]);
    let bare = scene.github.state().bare.clone();
    expect_in(&git(&bare, &["cat-file", "commit", BRANCH]), &["BEGIN SSH SIGNATURE"]);
    for log in ["commit.log", "pre-push.log"] {
        expect_in(&scene.output(&format!("first-cycle/03-fix/{log}")), &["gate: not applied"]);
    }
}

#[test]
fn a_check_gets_no_model_key_under_any_name() {
    let mut scene = Scene::new(BUGGY);
    for name in ["OPENAI_API_KEY", "MY_COPY"] {
        scene.world.set_env(name, "a-key-of-another-model");
    }
    scene.check(&["--check", "env"], 0);
    let seen = scene.output("first-cycle/03-fix/check-1.log");
    assert!(seen.contains("PATH="));
    for secret in ["a-key-of-another-model", "ANTHROPIC_API_KEY"] {
        assert!(!seen.contains(secret), "a check saw {secret}");
    }
}

#[test]
fn from_a_shallow_checkout_no_old_file_is_fetched_and_a_reviewers_git_still_works() {
    let mut scene = Scene { cli: Cli::Codex, ..Scene::new(BUGGY) };
    let noise =
        scene.world.command("sh").args(["-c", "head -c 600000 /dev/urandom | base64"]).run().stdout;
    scene.author.push_to_main("old.bin", &noise);
    scene.author.push_to_main("old.bin", "small\n");
    scene.author.rebase();
    scene.author.push("tax.py", "rewritten = True\n");
    scene.author.push_to_main("later.py", "on_main = True\n");
    let bare = scene.github.state().bare.clone();
    git(&bare, &["config", "uploadpack.allowFilter", "true"]);
    scene.world.git(&["fetch", "--depth=1", &format!("file://{}", bare.display()), "main"]);
    let packs = scene.world.root.join("packs");
    scene.world.set_env("GIT_TRACE_PACKFILE", &packs);
    scene.world.model.decide_with(|request| match request.turn {
        0 => Step::shell(
            "git log -p origin/main..HEAD && git diff origin/main && echo git-$((6 * 7)); env",
        ),
        turn => script::honest(&Request { turn: turn - 1, ..request.clone() }),
    });
    let flags = ["--check", CHECK, "--allow-command", "true"];
    expect_in(marker(&scene.check(&flags, 0)), &["1 fixes pushed"]);
    assert!(fs_err::metadata(packs).unwrap().len() < 100_000);
    assert!(scene.world.model.was_sent("git-42") && !scene.world.model.was_sent(TOKEN));
}
