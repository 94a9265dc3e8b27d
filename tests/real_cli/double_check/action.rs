//! The Action on a pull request: its two modes, and what it keeps from models and from the runner.

use super::runner::{commands, run_action};
use super::scene::*;
use super::script;
use crate::github::{BRANCH, TOKEN, git};
use crate::model::{Cli, Request, Step};

#[test]
fn receipts_are_checked_with_no_checkout_no_model_and_from_a_fork() {
    let scene = Scene::new(SOUND);
    let world = &scene.world;
    scene.list_a_signer();
    let base = "$(touch${IFS}pwned);x";
    scene.author.git(&["push", "origin", &format!("main:refs/heads/{base}")]);
    git(&world.root, &["clone", "--bare", "shop.git", "fork.git"]);
    git(&world.root.join("shop.git"), &["config", "uploadpack.allowFilter", "true"]);
    scene.github.state().fork = Some(world.root.join("fork.git"));
    scene.github.state().base = base.to_owned();

    let shut = run_action(&scene, &[("mode", "receipts")]).expect_code(3);
    assert_eq!(commands(&shut).len(), 4);
    assert!(commands(&shut)[0].starts_with("::error title=Not reviewed,file=cart.py::"), "{shut}");

    scene.sign_review("../fork.git");
    let open = run_action(&scene, &[("mode", "receipts")]).expect_code(0);
    assert_eq!((commands(&open).len(), scene.take_prompts().len()), (0, 0));

    scene.author.write("::warning::x", "unreviewed\n");
    scene.author.push("tax.py", "unreviewed\n");
    scene.author.git(&["push", "../fork.git", BRANCH]);
    let shut = run_action(&scene, &[("mode", "receipts")]).expect_code(3);
    assert_eq!(commands(&shut).len(), 2, "{shut}");
    assert!(commands(&shut)[0].contains(",file=%3A%3Awarning%3A%3Ax::"), "{shut}");
    assert!(
        !walkdir::WalkDir::new(&world.root)
            .into_iter()
            .flatten()
            .any(|file| file.file_name() == "pwned")
    );
}

#[test]
fn a_review_is_posted_and_the_model_finds_no_token() {
    for cli in [Cli::Codex, Cli::Copilot] {
        let scene = Scene::new(BUGGY);
        let looks = vec![Step::shell("env"), Step::read("/proc/self/environ")];
        scene.world.model.decide_with(move |request| match request.turn {
            0 => Step::Together(looks.clone()),
            turn => script::honest(&Request { turn: turn - 1, ..request.clone() }),
        });
        let outcome =
            run_action(&scene, &[("mode", "review"), ("reviewer", cli.name())]).expect_code(3);
        assert_eq!(commands(&outcome), [""; 0]);
        assert_eq!(scene.github.labels(), ["needs-work"]);
        assert_eq!(scene.github.state().inline.len(), 1);
        assert!(!scene.world.model.was_sent("DUCK_MODE=review"));
        assert!(!scene.world.model.was_sent(TOKEN) && !outcome.stdout.contains(TOKEN));
    }
}

#[test]
fn a_read_only_token_gives_annotations_in_which_text_stays_text() {
    let scene = Scene::new(BUGGY);
    scene.github.state().is_read_only = true;
    let claim = "Wrong\n```\n::add-mask::a\n##[group]b\n```";
    let answer = script::answer(&[script::item("D1", "new", "must_fix", claim)]);
    scene.world.model.decide_with(move |request| script::read_then(request, answer.clone()));
    let outcome = run_action(&scene, &[("mode", "review"), ("reviewer", "claude")]).expect_code(3);
    let [command] = commands(&outcome)[..] else { panic!("{outcome}") };
    assert!(command.starts_with("::error title=Must fix (D1),file=cart.py,line=2,endLine=2::"));
    scene.expect_no_write();
}

#[test]
fn a_wrong_set_up_is_refused_before_any_model_runs() {
    let scene = Scene::new(SOUND);
    let refused = |with: &[(&str, &str)], why: &str| {
        expect_in(&run_action(&scene, with).expect_code(2).stdout, &[why]);
    };
    refused(&[("mode", "$(touch pwned)")], "receipts or review");
    refused(&[("mode", "review"), ("reviewer", "claude --allow-fork")], "'claude --allow-fork'");
    scene.world.git(&["init", "nested"]);
    let header = "http.http://github.localhost/.extraheader";
    scene.world.git(&["-C", "nested", "config", header, "AUTHORIZATION: basic x"]);
    refused(&[("mode", "review")], "persist-credentials: false");
    assert!(scene.take_prompts().is_empty() && !scene.world.repo.join("pwned").exists());
}
