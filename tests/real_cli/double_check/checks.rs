//! A pull request's code in the sandbox: its checks, the reviewer's commands, and reproductions.

use std::net::TcpListener;

use serde_json::json;

use super::scene::*;
use super::script::{self, is_review};
use crate::github::{BRANCH, git};
use crate::model::Step;

#[test]
fn a_check_has_the_network_and_its_history_and_nothing_private_of_yours() {
    let mut scene = Scene::new(BUGGY);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    scene.world.write("home/notes", "PRIVATE");
    scene.world.write("home/mirror.conf", "NAMED");
    scene.world.write_in_repo(".env", "PRIVATE");
    let stashed = scene.world.git(&["hash-object", "-w", ".env"]);
    scene.world.set_env("NPM_TOKEN", "PRIVATE");
    scene.world.set_env("DATABASE_HOST", "ALLOWED");
    let settings = "run_paths = ['mirror.conf']\ndouble_check.check_variables = ['DATABASE_HOST']";
    scene.world.write("home/.config/rubber-duck/config.toml", settings);
    scene.world.write("home/.pyenv/open", "TOOLCHAIN");
    scene.world.write("home/.pyenv/closed", "PRIVATE");
    let deny = json!({"permissions": {"deny": ["Read(~/.pyenv/closed)"]}});
    scene.world.write("home/.claude/settings.json", &deny.to_string());
    let repo = scene.world.repo.display();
    let look = format!(
        "rubber-duck try-canaries . {port}; env; cat ~/notes ~/.pyenv/* ~/mirror.conf {repo}/.env; git cat-file -p {}; \
         git log -p; echo lost > ~/notes; echo INSTALLED > ~/package",
        stashed.trim()
    );

    scene.check(&["--check", &look, "--check", "grep INSTALLED ~/package"], 0);

    let seen = scene.output("first-cycle/03-fix/check-1.log");
    expect_in(
        &seen,
        &[
            "could connect to a server outside",
            "NAMED",
            "TOOLCHAIN",
            "DATABASE_HOST=ALLOWED",
            "+ discount",
        ],
    );
    assert!(!seen.contains("PRIVATE") && !seen.contains("NPM_TOKEN"), "{seen}");
    assert_eq!(fs_err::read_to_string(scene.world.home.join("notes")).unwrap(), "PRIVATE");
}

#[test]
fn a_hook_that_is_a_link_into_the_checkout_is_still_obeyed() {
    let scene = Scene::new(BUGGY);
    let script = scene.world.write_script("repo/scripts/pre-commit", "echo objection; exit 1");
    std::os::unix::fs::symlink(script, scene.world.repo.join(".git/hooks/pre-commit")).unwrap();
    scene.check(&["--check", CHECK], 3);
    assert_eq!(scene.output("03-fix/commit.log"), "objection\n");
}

#[test]
fn a_hook_behind_two_links_is_obeyed_and_one_that_the_sandbox_lacks_stops_the_push() {
    for (target, logged) in [
        ("{home}/dotfiles/scan", "objection"),
        ("../../../home/dotfiles/scan", "is not in the sandbox"),
    ] {
        let scene = Scene::new(BUGGY);
        let (root, home) = (&scene.world.root, &scene.world.home);
        scene.world.write_script("synced/scan", "echo objection; exit 1");
        std::os::unix::fs::symlink(root.join("synced"), home.join("dotfiles")).unwrap();
        let target = target.replace("{home}", home.to_str().unwrap());
        std::os::unix::fs::symlink(target, scene.world.repo.join(".git/hooks/pre-commit")).unwrap();
        scene.check(&["--check", CHECK], 3);
        expect_in(&scene.output("03-fix/commit.log"), &[logged]);
    }
}

#[test]
fn with_no_sandbox_the_verdict_is_posted_and_no_check_runs_unless_the_user_accepts_that() {
    let scene = Scene::new(BUGGY);
    scene.world.write_script("bin/bwrap", "exit 1");
    let ran = scene.world.root.join("ran");
    let check = format!("touch {}", ran.display());
    scene.check(&["--check", &check], 3);
    expect_in(&scene.github.posted()[0], &[script::CLAIM, "no sandbox"]);
    assert!(!ran.exists() && scene.take_prompts().len() == 1);
    scene.github.state().comments.clear();
    scene.check(&["--check", &check, "--no-confine"], 0);
    assert!(ran.exists());
}

const REPRODUCTION: &str = "! grep '+ discount' cart.py # </details> ``` @owner";

fn reproducing(scene: &Scene) {
    let mut item = script::item("D1", "new", "must_fix", script::CLAIM);
    item["reproduction"] = json!(REPRODUCTION);
    scene.world.model.decide_with(move |request| match request.turn {
        0 if is_review(request) => Step::ours("run", json!({"command": "echo $((6 * 7007))"})),
        1 => Step::read(FILE),
        _ => script::answer(std::slice::from_ref(&item)),
    });
}

#[test]
fn a_reproduction_is_run_and_folded_into_the_comment_and_is_in_no_receipt() {
    let scene = Scene::new(BUGGY);
    reproducing(&scene);
    scene.check(&[], 3);
    assert!(scene.world.model.was_sent("42042"));
    let comment = &scene.github.posted()[0];
    let block = format!("saw fail</summary>\n\n\n  ````\n  {REPRODUCTION}\n  ````\n");
    expect_in(comment, &[&block]);
    let receipt = String::from_iter(comment.lines().filter(|line| line.starts_with("<!--")));
    assert!(receipt.contains("D1") && !receipt.contains("grep"), "{receipt}");
}

#[test]
fn a_forks_code_is_run_only_when_allowed() {
    let scene = Scene::new(BUGGY);
    git(&scene.world.root, &["clone", "--bare", "shop.git", "fork.git"]);
    git(&scene.world.root.join("shop.git"), &["branch", "-D", BRANCH]);
    scene.github.state().fork = Some(scene.world.root.join("fork.git"));
    let offers_run = |flags: &[&str]| {
        scene.github.state().comments.clear();
        scene.check(flags, 3);
        scene.world.model.last_request().tools.iter().any(|tool| tool.ends_with("duck__run"))
    };
    assert!(!offers_run(&["--no-fix"]));
    assert!(offers_run(&["--no-fix", "--allow-fork"]));
}
