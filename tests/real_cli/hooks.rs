//! The gate under the real husky, lefthook and pre-commit, and in the config of a git that has
//! hooks there. Each test does what `install hook` says, with the fake reviewer.

use std::path::Path;

use crate::harness::installs::{hook_runner, node};
use crate::support::{Ran, World};

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Husky,
    Lefthook,
    PreCommit,
    GitConfig,
}

use Runner::{GitConfig, Husky, Lefthook, PreCommit};

/// A pushed `main` whose commit and push hooks run a linter, which leaves `../linted`.
fn project(runner: Runner) -> World {
    let world = World::new();
    let link = |program: &Path| {
        let link = world.root.join("bin").join(program.file_name().unwrap());
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(program, link).unwrap();
    };
    link(node());
    for tool in ["bash", "basename", "dirname"] {
        link(&which::which(tool).unwrap());
    }
    let lint = "touch ../linted";
    let (program, generate) = match runner {
        Husky => {
            world.commit(&[(".husky/pre-commit", lint), (".husky/pre-push", lint)]);
            ("husky", "husky".to_owned())
        }
        Lefthook => {
            let section = format!("  commands:\n    tidy:\n      run: {lint}\n");
            world.commit(&[(
                "lefthook.yml",
                &format!("pre-commit:\n{section}pre-push:\n{section}"),
            )]);
            ("lefthook", "lefthook install".to_owned())
        }
        PreCommit => {
            let hook = format!(
                "{{id: lint, name: lint, entry: {lint}, language: system, pass_filenames: false}}"
            );
            let config = format!("repos:\n- repo: local\n  hooks:\n  - {hook}\n");
            world.commit(&[(".pre-commit-config.yaml", &config)]);
            ("pre-commit", "pre-commit install -t pre-commit -t pre-push".to_owned())
        }
        GitConfig => {
            let event = "git config --add hook.lint.event";
            let command = format!("git config hook.lint.command '{lint} #'");
            ("git", format!("{command}; {event} pre-commit; {event} pre-push"))
        }
    };
    link(&hook_runner(program));
    world.sh("git init -q --bare -b main ../remote; git remote add origin ../remote");
    world.sh("git push -qu origin main; git remote set-head origin main");
    world.sh(&generate);
    world
}

/// Runs `install hook` with these flags, pastes the block that it prints, and commits that.
fn install(world: &World, runner: Runner, flags: &str) {
    let install = format!("install hook {flags}");
    let events = if flags.is_empty() { &["pre-commit", "pre-push"][..] } else { &["pre-push"] };
    let files = match runner {
        Husky => Vec::from_iter(events.iter().map(|event| format!(".husky/{event}"))),
        Lefthook => vec!["lefthook.yml".to_owned()],
        PreCommit if flags.is_empty() => vec![".pre-commit-config.yaml".to_owned()],
        PreCommit | GitConfig => Vec::new(),
    };
    let advice = world.duck(&install).exits(if files.is_empty() { 0 } else { 2 });
    for file in &files {
        assert!(advice.stderr.contains(file), "{advice:?}");
        let mut text = std::fs::read_to_string(world.repo.join(file)).unwrap();
        if runner == Lefthook {
            // Each section of the block is merged with the file's.
            let (commit, push) = advice.stdout.split_at(advice.stdout.find("pre-push:").unwrap());
            for (event, section) in [("pre-commit", commit), ("pre-push", push)] {
                if events.contains(&event) {
                    text = text.replace(&format!("{event}:\n  commands:\n"), section);
                }
            }
        } else {
            text = format!("{text}\n{}", advice.stdout);
        }
        world.commit(&[(file, &text)]);
        world.sh("git push -q --no-verify");
    }
    world.duck(&install).exits(0);
    assert!(events.iter().all(|event| is_live(world, "", event)));
}

/// What a `doctor` that starts with `prefix` says of the event's hook.
fn is_live(world: &World, prefix: &str, event: &str) -> bool {
    let doctor = world.sh(&format!("{prefix} rubber-duck doctor"));
    !doctor.contains(&format!("{event}: the gate is not live"))
}

/// Managers differ in the stream to which they pass the gate's words.
fn both_streams(world: &World, script: &str) -> Ran {
    world.try_sh(&format!("exec 2>&1; {script}"))
}

fn a_commit_needs_a_review(runner: Runner) {
    let world = project(runner);
    world.stage(&[("control.py", "print('control')\n")]);
    world.sh("git commit -qm control; rm ../linted");
    world.duck("doctor").prints("pre-commit: the gate is not live");

    install(&world, runner, "");
    world.sh("git rm -q control.py");
    both_streams(&world, "git commit -qm deletion").exits(1).prints("control.py");
    world.sh("git reset -q --hard; echo edit >> calc.py");
    both_streams(&world, "git commit -qam unreviewed").exits(1).prints("calc.py");
    world.sh(
        "git add -u; rubber-duck review; rm -f ../linted; git commit -qm reviewed; rm ../linted",
    );
}

/// With a script in place of the binary, which shows what it was given.
fn the_hook_tells_the_gate_what_is_sent(runner: Runner) {
    let world = project(runner);
    world.sh("git switch -qc control; git commit -qn --allow-empty -m control");
    world.sh("git push -q origin control; git switch -q main");

    install(&world, runner, "--pre-push");
    world.sh("git switch -qc topic; git rm -q calc.py; git commit -qnm gone; git switch -q main");
    let recorder = "#!/bin/sh\necho \"[$*] $(cat)\" > ~/given; exit 3\n";
    world.uninstall("rubber-duck");
    world.write("../bin/rubber-duck", recorder);
    world.sh("chmod +x ../bin/rubber-duck; git worktree add -qb linked ../linked; git push -qu --no-verify origin linked");
    // Husky generates its hooks in each worktree.
    let places = if runner == Husky { &["repo"][..] } else { &["repo", "linked"] };
    for place in places {
        let push = format!("cd ../{place}; git push -q origin topic");
        world.try_sh(&push).exits(1);
        world
            .try_sh("cat ~/given; rm ~/given")
            .prints("[gate --pre-push origin ../remote] refs/heads/topic");
    }
}

fn a_push_needs_a_review(runner: Runner) {
    let world = project(runner);
    world.sh("git switch -qc control");
    world.commit(&[("control.py", "print('control')\n")]);
    world.sh("git push -q origin control; git switch -q main");

    install(&world, runner, "");
    world.sh("git switch -qc topic");
    world.commit(&[("new.py", "print('new')\n")]);
    world.sh("git switch -q main");
    both_streams(&world, "git push -q origin topic").exits(1).prints("new.py");
    world.sh("git switch -q topic; rubber-duck review; git switch -q main");
    world.sh("git switch -q --detach");
    world.commit(&[("second.py", "print('second')\n")]);
    world.sh("git branch third; git switch -q main");
    both_streams(&world, "git push -q origin topic third").exits(1).prints("second.py");
    world.sh("git push -q origin topic; git push -q origin :topic");
}

macro_rules! for_each_runner {
    ($($test:ident),+) => {$(
        mod $test {
            use super::Runner::{GitConfig, Husky, Lefthook, PreCommit};
            cases!($test:
                husky(Husky), lefthook(Lefthook), pre_commit(PreCommit), git_config(GitConfig));
        }
    )+};
}

for_each_runner!(
    a_commit_needs_a_review,
    the_hook_tells_the_gate_what_is_sent,
    a_push_needs_a_review
);

#[test]
fn pre_commit_with_nothing_staged_does_not_show_a_pass() {
    let world = project(PreCommit);
    install(&world, PreCommit, "");
    world.commit(&[("new.py", "print('new')\n")]);
    world.try_sh("pre-commit run lint --all-files").exits(0).prints("Passed");
    for files in ["--all-files", "--from-ref HEAD~ --to-ref HEAD"] {
        let ran = world.try_sh(&format!("pre-commit run rubber-duck-gate {files}")).exits(1);
        assert!(!ran.stdout.contains("Passed"), "{ran:?}");
    }
}

#[test]
fn an_entry_for_pushes_in_pre_commits_file_works_until_it_could_miss_a_ref() {
    let world = project(PreCommit);
    let entry = "{id: rubber-duck-gate-push, name: gate, entry: rubber-duck gate --pre-push, \
        language: system, pass_filenames: false, always_run: true, verbose: true, stages: [pre-push]}";
    world.sh(&format!("echo '  - {entry}' >> .pre-commit-config.yaml; git commit -qnam entry; git push -q --no-verify"));
    world.sh("git switch -qc a");
    world.commit(&[("a.py", "print('new')\n")]);
    both_streams(&world, "git push -q origin a").exits(1).prints("a.py");
    world.review("", 0);
    both_streams(&world, "git push -q --dry-run origin a").exits(0);
    world.sh("git switch -q --detach main");
    world.commit(&[("b.py", "print('new')\n")]);
    let unnamed = world.sh("git rev-parse HEAD; git switch -q a");
    both_streams(&world, &format!("git push -q origin a +{unnamed}:refs/heads/b"))
        .exits(1)
        .prints("only the first ref");
    world.sh(&format!("git branch b {unnamed}"));
    let pushed = both_streams(&world, "git push -q origin a b").exits(1);
    pushed.prints("only the first ref").prints("rubber-duck install hook --pre-push");

    install(&world, PreCommit, "--pre-push");
    both_streams(&world, "git push -q origin a b").exits(1).prints("b.py");
    both_streams(&world, "git push -q origin a").exits(0);
}

#[test]
fn pre_commit_takes_over_a_push_hook_that_was_there_first() {
    let world = project(PreCommit);
    world.sh("pre-commit uninstall -t pre-push; rubber-duck install hook --pre-push; pre-commit install -t pre-push");
    world.commit(&[("new.py", "print('new')\n")]);
    world.duck("doctor").prints("pre-push: the gate is live through").prints("pre-push.legacy");
    both_streams(&world, "git push -q").exits(1).prints("new.py");
}

/// Git is the judge of what `doctor` says.
#[track_caller]
fn assert_gate(world: &World, prefix: &str, is_live: bool) {
    assert_eq!(self::is_live(world, prefix, "pre-commit"), is_live);
    let commit = format!("echo edit >> calc.py; {prefix} git commit -qam unreviewed");
    world.try_sh(&commit).exits(i32::from(is_live));
}

#[test]
fn a_variable_switches_each_manager_off() {
    for (runner, variable) in
        [(Husky, "HUSKY=0"), (Lefthook, "LEFTHOOK=0"), (PreCommit, "SKIP=lint,rubber-duck-gate")]
    {
        let world = project(runner);
        install(&world, runner, "");
        assert_gate(&world, "", true);
        assert_gate(&world, variable, false);
    }
}

#[test]
fn only_pre_commit_goes_on_running_the_hook_that_it_finds() {
    for (runner, generate) in
        [(Husky, "husky"), (Lefthook, "lefthook install"), (PreCommit, "pre-commit install")]
    {
        let world = project(runner);
        world
            .sh("git config core.hooksPath x; git config --unset core.hooksPath; rm -r .git/hooks");
        // The first commit has no file of the manager.
        world.sh("git switch -q --detach HEAD~; rm -rf .husky; rubber-duck install hook");
        world.sh("git switch -q main");
        assert_gate(&world, "", true);
        world.sh(generate);
        assert_gate(&world, "", runner == PreCommit);
        world.duck("uninstall hook").exits(0).prints("Removed");
        assert_gate(&world, "", false);
    }
}

#[test]
fn husky_has_no_hook_in_a_new_worktree() {
    let world = project(Husky);
    install(&world, Husky, "");
    world.sh("git worktree add -q ../linked");
    world.try_sh("cd ../linked; rubber-duck doctor").prints("fix: npx husky\n");
    world.sh("cd ../linked; echo a >> calc.py; git commit -qam unreviewed; husky");
    world.try_sh("cd ../linked; echo b >> calc.py; git commit -qam unreviewed").exits(1);
}

#[test]
fn lefthook_merges_the_personal_file_with_a_shared_one_of_another_format() {
    let world = project(Lefthook);
    world.sh("git rm -q lefthook.yml");
    world.commit(&[("lefthook.toml", "[pre-commit.commands.tidy]\nrun = 'true'\n")]);
    assert_gate(&world, "", false);
    let lines = world
        .duck("install hook")
        .exits(2)
        .says("to gate commits, add what follows")
        .says("lefthook-local.yml")
        .stdout;
    world.write("lefthook-local.yml", lines);
    assert_gate(&world, "", true);
}

#[test]
fn a_hook_in_gits_config_outlasts_hooks_path_and_goes_alone() {
    let world = project(GitConfig);
    let before = world.sh("cat .git/config");
    install(&world, GitConfig, "");
    let shell = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=";
    assert_gate(&world, shell, true);
    for key in ["hook.pre-commit.enabled", "hook.rubber-duck-pre-commit.enabled"] {
        world.sh(&format!("git config {key} false"));
        assert_gate(&world, "", false);
        world.duck("doctor").prints(&format!("fix: git config {key} true"));
        world.sh(&format!("git config --unset {key}"));
    }
    world.duck("uninstall hook").exits(0).prints("Removed");
    assert_eq!(world.sh("cat .git/config"), before);
}
