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

/// Runs `install hook` for the event, adds the lines that it prints, and commits those.
fn install(world: &World, runner: Runner, event: &str) {
    let install = if event == "pre-push" { "install hook --pre-push" } else { "install hook" };
    let file = match runner {
        Husky => format!(".husky/{event}"),
        Lefthook => "lefthook.yml".to_owned(),
        PreCommit => ".pre-commit-config.yaml".to_owned(),
        GitConfig => String::new(),
    };
    if runner == GitConfig {
        world.duck(install).exits(0).prints("git's config");
    } else {
        let lines = world.duck(install).exits(2).says(&file).stdout;
        let text = std::fs::read_to_string(world.repo.join(&file)).unwrap();
        let text = match runner {
            Lefthook => text.replace(&format!("{event}:\n  commands:\n"), &lines),
            _ => format!("{text}\n{lines}"),
        };
        world.commit(&[(&file, &text)]);
        world.sh("git push -q --no-verify");
    }
    world.duck(install).exits(0).prints("already named");
    assert!(is_live(world, "", event));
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

    install(&world, runner, "pre-commit");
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

    install(&world, runner, "pre-push");
    world.sh("git switch -qc topic; git rm -q calc.py; git commit -qnm gone; git switch -q main");
    let recorder = "#!/bin/sh\necho \"[$*] $PRE_COMMIT_LOCAL_BRANCH$(cat)\" > ~/given; exit 3\n";
    world.write("../recorder/rubber-duck", recorder);
    world.sh("chmod +x ../recorder/*; git worktree add -qb linked ../linked; git push -qu --no-verify origin linked");
    // Husky generates its hooks in each worktree.
    let places = if runner == Husky { &["repo"][..] } else { &["repo", "linked"] };
    for place in places {
        let push = format!("cd ../{place}; PATH=$PWD/../recorder:$PATH git push -q origin topic");
        world.try_sh(&push).exits(1);
        world.try_sh("cat ~/given; rm ~/given").prints("[gate --pre-push] refs/heads/topic");
    }
}

fn a_push_needs_a_review(runner: Runner) {
    let world = project(runner);
    world.sh("git switch -qc control");
    world.commit(&[("control.py", "print('control')\n")]);
    world.sh("git push -q origin control; git switch -q main");

    install(&world, runner, "pre-push");
    world.sh("git switch -qc topic");
    world.commit(&[("new.py", "print('new')\n")]);
    world.sh("git switch -q main");
    both_streams(&world, "git push -q origin topic").exits(1).prints("new.py");
    world.sh("git switch -q topic; rubber-duck review; git switch -q main");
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
    install(&world, PreCommit, "pre-commit");
    world.commit(&[("new.py", "print('new')\n")]);
    world.try_sh("pre-commit run lint --all-files").exits(0).prints("Passed");
    for files in ["--all-files", "--from-ref HEAD~ --to-ref HEAD"] {
        let ran = world.try_sh(&format!("pre-commit run rubber-duck-gate {files}")).exits(1);
        assert!(!ran.stdout.contains("Passed"), "{ran:?}");
    }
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
        install(&world, runner, "pre-commit");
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
    install(&world, Husky, "pre-commit");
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
    let lines = world.duck("install hook").exits(2).says("lefthook-local.yml").stdout;
    world.write("lefthook-local.yml", lines);
    assert_gate(&world, "", true);
}

#[test]
fn a_hook_in_gits_config_outlasts_hooks_path_and_goes_alone() {
    let world = project(GitConfig);
    let before = world.sh("cat .git/config");
    install(&world, GitConfig, "pre-commit");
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
