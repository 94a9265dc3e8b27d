//! From a must-fix to a push, and every reason for not pushing.

use serde_json::json;

use super::scene::*;
use super::script::{self, is_review};
use crate::github::{BRANCH, TOKEN, git};
use crate::model::{Cli, Step};

#[test]
fn codex_fixes() {
    a_must_fix_is_fixed_checked_pushed_reviewed_and_labelled(Cli::Codex);
}

#[test]
fn claude_fixes() {
    a_must_fix_is_fixed_checked_pushed_reviewed_and_labelled(Cli::Claude);
}

#[test]
fn copilot_fixes() {
    a_must_fix_is_fixed_checked_pushed_reviewed_and_labelled(Cli::Copilot);
}

fn a_must_fix_is_fixed_checked_pushed_reviewed_and_labelled(cli: Cli) {
    let scene = Scene { cli, ..Scene::new(BUGGY) };
    let reviewed = scene.head();
    scene.github.state().lag = 2;
    let outcome = scene.check(&["--check", CHECK, "--check", "touch build.log"], 0);
    assert_eq!(
        marker(&outcome),
        "[pylot] outcome=\"double-checked acme/shop#7 — verdict ready, 1 findings curated, 1 fixes pushed\" status=success"
    );
    let bare = scene.github.state().bare.clone();
    assert_eq!(git(&bare, &["log", "-1", "--format=%P %an", BRANCH]), format!("{reviewed} Sample"));
    assert_eq!(git(&bare, &["diff", "--name-only", &reviewed, BRANCH]), FILE);
    assert_eq!(git(&bare, &["show", &format!("{BRANCH}:{FILE}")]), SOUND.trim_end());

    expect_in(&scene.take_prompts()[2], &["This is a delta review", script::CLAIM]);
    assert_eq!(scene.github.take_writes(), [COMMENT, ADD_LABEL]);
    assert_eq!(scene.github.labels(), ["double-checked"]);
    let receipt = format!(" head={} ", scene.head());
    expect_in(&scene.github.posted()[0], &[&receipt, "### Fixed\n\n- **D1** ", "Checks passed"]);
    expect_in(
        &scene.output("first-cycle/03-fix/handoff.md"),
        &[&format!("pushed: {}", scene.head())],
    );
}

/// The reviewed head's verdict stands, and the comment says why.
#[track_caller]
fn expect_withheld(scene: &Scene, arguments: &[&str], why: &str) {
    let head = scene.head();
    scene.github.state().comments.clear();
    scene.check(arguments, 3);
    assert_eq!(scene.head(), head);
    expect_in(&scene.github.posted()[0], &[&format!(" head={head} "), "Not pushed: ", why]);
}

#[test]
fn no_check_or_a_failed_one_means_no_push() {
    let scene = Scene::new(BUGGY);
    expect_withheld(&scene, &[], "there is no check");
    assert_eq!(scene.take_prompts().len(), 1, "no fixer is paid for");

    scene.author.push_to_main(
        ".rubber-duck.toml",
        "double_check.checks = ['echo $((6 * 7)) wrong; exit 9']",
    );
    expect_withheld(&scene, &["--push-unchecked"], "exit status: 9");
    assert_eq!(scene.output("03-fix/check-1.log"), "42 wrong\n");
    assert!(!scene.github.posted()[0].contains("42 wrong"));
    expect_in(&scene.output("03-fix/fix.patch"), &["+    return sum(prices) - discount"]);

    expect_withheld(&scene, &["--check", "sleep 600", "--check-timeout", "1"], "did not finish");
    let reports = scene.output_path("reports");
    let kept = fs_err::read_dir(reports).unwrap().map(|entry| entry.unwrap().path());
    let kept = Vec::from_iter(kept.filter(|path| path.extension().unwrap() == "patch"));
    assert_eq!(kept.len(), 2, "each fix that was not pushed outlasts the next double-check");
    for patch in kept {
        expect_in(&fs_err::read_to_string(patch).unwrap(), &["+    return sum(prices) - discount"]);
    }
}

#[test]
fn a_fork_is_fixed_only_when_allowed_and_then_in_the_fork() {
    let scene = Scene::new(BUGGY);
    git(&scene.world.root, &["clone", "--bare", "shop.git", "fork.git"]);
    let bare = scene.world.root.join("shop.git");
    git(&bare, &["branch", "-D", BRANCH]);
    scene.github.state().fork = Some(scene.world.root.join("fork.git"));

    expect_withheld(&scene, &["--check", CHECK], "--allow-fork");
    assert_eq!(scene.take_prompts().len(), 1);
    scene.check(&["--allow-fork", "--push-unchecked"], 0);
    expect_in(scene.github.posted().last().unwrap(), &["No checks were run"]);
    assert_eq!(git(&bare, &["branch", "--list", BRANCH]), "");
}

#[test]
fn the_users_hooks_and_the_servers_are_obeyed() {
    let scene = Scene::new(BUGGY);
    for (hook, why) in [
        ("repo/.git/hooks/pre-commit", "with your hooks, failed"),
        ("repo/.git/hooks/pre-push", "pre-push hook failed"),
        ("shop.git/hooks/pre-receive", "the push was refused"),
    ] {
        let hook = scene.world.write_script(hook, "exit 1");
        expect_withheld(&scene, &["--check", CHECK], why);
        fs_err::remove_file(hook).unwrap();
    }
    expect_withheld(&scene, &["--check", "echo x >> tax.py"], "edited tracked files");
    expect_withheld(
        &scene,
        &["--check", "echo x > extra && git add extra"],
        "staged changes of its own",
    );

    let hook = r#"test -z "$GH_TOKEN" && printf '\nChange-Id: I42\n' >> "$1""#;
    scene.world.write_script("repo/.git/hooks/commit-msg", hook);
    scene.check(&["--check", CHECK], 0);
    let message = git(&scene.world.root.join("shop.git"), &["log", "-1", "--format=%B", BRANCH]);
    assert!(message.ends_with("Change-Id: I42"), "{message}");
}

#[test]
fn a_fix_leaves_every_other_file_exactly_as_it_was() {
    let scene = Scene::new(BUGGY);
    scene.author.write("windows.txt", "stored with CRLF\r\n");
    scene.author.write("vendored.log", "tracked though ignored\n");
    scene.author.write("library/.keep", "");
    scene.author.push(".gitignore", "library/\n");
    scene.author.git(&[
        "update-index",
        "--add",
        "--cacheinfo",
        &format!("160000,{},library", "c".repeat(40)),
    ]);
    scene.author.git(&["commit", "--message", "Add a submodule"]);
    scene.author.write(".gitignore", "*.log\n");
    scene.author.write(".gitattributes", "* text=auto\n*.py eol=crlf\n");
    scene.author.git(&["add", ".gitignore", ".gitattributes"]);
    scene.author.git(&["commit", "--message", "Convert line ends"]);
    scene.author.git(&["push", "origin", "HEAD"]);
    let reviewed = scene.head();
    scene.check(&["--check", CHECK], 0);
    let bare = scene.github.state().bare.clone();
    assert_eq!(git(&bare, &["diff", "--numstat", &reviewed, BRANCH]), "1\t1\tcart.py");
}

#[test]
fn a_branch_that_moves_during_the_fix_is_not_overwritten() {
    let scene = Scene::new(BUGGY);
    let author = scene.author.clone();
    scene.world.model.decide_with(move |request| {
        if !is_review(request) && request.turn == 0 {
            author.rebase();
        }
        script::honest(request)
    });
    scene.check(&["--check", CHECK], 3);
    assert_eq!(scene.head(), scene.author.git(&["rev-parse", "HEAD"]));
    expect_in(&scene.github.posted()[0], &["the branch moved while the fix was being made"]);
}

#[test]
fn an_item_worth_fixing_that_gets_no_fix_does_not_hold_the_label_back() {
    let scene = Scene::new(SOUND);
    let mut item = script::item("D1", "new", "nice_to_have", "A docstring would help");
    item["worth_fixing"] = json!(true);
    let answer = script::answer(&[item]);
    scene.world.model.decide_with(move |request| match is_review(request) {
        true => script::read_then(request, answer.clone()),
        false => Step::say("It is clear enough."),
    });
    expect_in(
        marker(&scene.check(&["--check", CHECK], 0)),
        &["1 findings curated, 0 fixes pushed"],
    );
    expect_in(
        &scene.github.posted()[0],
        &["the fixer changed nothing, and said: It is clear enough."],
    );
}

#[test]
fn neither_models_nor_checks_get_credentials_or_the_nonce() {
    let mut scene = Scene { cli: Cli::Codex, ..Scene::new(BUGGY) };
    scene.world.set_env("PYLOT_OUTCOME_NONCE", "the-nonce");
    scene.world.write("home/.config/gh/config.yml", "version: 1\n");
    scene.world.write(
        "home/.config/gh/hosts.yml",
        "github.localhost:\n  oauth_token: stored-login\n  user: duck\n",
    );
    let look = "env; gh auth token";
    scene.world.model.decide_with(move |request| match request.turn {
        0 => Step::shell(look),
        turn => script::honest(&crate::model::Request { turn: turn - 1, ..request.clone() }),
    });
    scene.check(&["--check", &format!("{look}; cat ~/.config/gh/hosts.yml; true")], 0);

    let seen_by_check = scene.output("first-cycle/03-fix/check-1.log");
    assert!(seen_by_check.contains("PATH=") && scene.world.model.was_sent("GH_CONFIG_DIR="));
    for secret in [TOKEN, "stored-login", "the-nonce"] {
        assert!(!seen_by_check.contains(secret), "a check saw {secret}");
        assert!(!scene.world.model.was_sent(secret), "a model saw {secret}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_that_a_fixer_or_a_check_plants_is_run_afterwards() {
    let scene = Scene { cli: Cli::Codex, ..Scene::new(BUGGY) };
    let ran = scene.world.root.join("ran");
    let planted = scene.world.write_script("planted", &format!("touch {}", ran.display()));
    let plant = format!(
        "for dir in .git ../../private/git/.git {user}/.git; do mkdir -p $dir/hooks; \
         cp {planted} $dir/hooks/reference-transaction; git config -f $dir/config filter.x.clean {planted}; done; \
         git config -f ~/.gitconfig core.fsmonitor {planted}; echo '* filter=x' > .git/info/attributes; true",
        user = scene.world.repo.display(),
        planted = planted.display(),
    );
    let by_fixer = plant.clone();
    scene.world.model.decide_with(move |request| match request.turn {
        0 if !is_review(request) => Step::shell(&by_fixer),
        _ => script::honest(request),
    });
    scene.check(&["--check", &plant], 0);
    assert!(!ran.exists());
    assert!(!scene.world.repo.join(".git/hooks/reference-transaction").exists());
    assert!(!scene.world.git(&["config", "--list"]).contains("planted"));
}

#[test]
fn without_confinement_a_changed_git_setting_stops_the_run() {
    let scene = Scene::new(BUGGY);
    let head = scene.head();
    let check = "git config -f ~/.gitconfig core.sshCommand planted";
    let outcome = scene.check(&["--no-confine", "--check", check], 1);
    expect_stop(&outcome, "failed at stage 03: git's settings changed", "failed");
    assert_eq!(scene.head(), head);
    scene.expect_no_write();
}

#[test]
fn a_relative_entry_of_path_serves_a_check_but_replaces_no_program() {
    let mut scene = Scene::new(BUGGY);
    // Each fails, so the run would not come to a pushed fix.
    for name in ["git", "sh", "node", "grep"] {
        scene.world.write_script(&format!("author/tools/{name}"), "exit 1");
    }
    scene.world.write_script("author/tools/lint", CHECK);
    scene.author.push("tools/README", "Tools of the project\n");
    let path =
        scene.world.command("sh").args(["-c", "printf tools:$PATH"]).output().unwrap().stdout;
    let path = String::from_utf8(path).unwrap();
    scene.world.set_env("PATH", path);
    scene.cli = Cli::Codex;
    expect_in(marker(&scene.check(&["--check", "lint"], 0)), &["1 fixes pushed"]);
}
