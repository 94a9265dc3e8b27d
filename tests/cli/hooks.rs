//! `install` and `uninstall`, and what `doctor` says of the hooks.

use nix::sys::stat::Mode;
use serde_json::{Value, json};

use crate::support::{BINARY, World};

const GEMINI: &str = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=";

/// The entries for commit and push of a `doctor` that starts with `prefix`. It is always ready.
fn hooks(world: &World, prefix: &str) -> Value {
    let diagnosis = world.sh(&format!("{prefix} rubber-duck doctor --format json"));
    serde_json::from_str::<Value>(&diagnosis).unwrap()["hooks"].take()
}

/// Checks that the commit gate is not live for this reason, and gives the cure.
#[track_caller]
fn cure(world: &World, reason: &str) -> String {
    let hook = &hooks(world, "")[0];
    let problem = &hook["problems"][0];
    assert!(hook["live"] == false && problem["problem"].to_string().contains(reason), "{hook:#}");
    problem["fix"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_live(world: &World) {
    assert_eq!(hooks(world, "")[0]["live"], true);
    world.try_sh("git commit -qm unreviewed").exits(1).says("calc.py");
}

#[test]
fn install_respects_hooks_path_and_never_touches_another_hook() {
    let world = World::with_change("fine");
    world.sh("git config core.hooksPath .hooks; mkdir sub; cd sub; rubber-duck install hook; rubber-duck install hook");
    world.try_sh("git commit -qm x").exits(1);
    world.duck("uninstall hook").exits(0).prints(".hooks/pre-commit");
    for theirs in [
        "rubber-duck install hook; echo lint >> .hooks/pre-commit",
        "echo lint > .hooks/pre-commit",
    ] {
        let before = world.sh(&format!("({theirs}) > /dev/null; cat .hooks/pre-commit"));
        world.duck("install hook").fails(2, "is not ours");
        world.duck("uninstall hook").fails(2, "is not ours");
        assert_eq!(world.sh("cat .hooks/pre-commit"), before);
    }
}

#[test]
fn the_skill_goes_where_each_cli_looks_and_comes_out_again() {
    let world = World::new();
    for (flag, root, copilots) in
        [("", &world.home, ".copilot"), ("--project", &world.repo, ".github")]
    {
        let files = [".claude", ".agents", copilots].map(|folder| {
            ["review", "double-check"]
                .map(|skill| root.join(folder).join(format!("skills/rubber-duck-{skill}/SKILL.md")))
        });
        let files = files.as_flattened();
        world.duck(&format!("install skill {flag}")).exits(0);
        assert!(files.iter().all(|file| file.is_file()));
        world.duck(&format!("uninstall skill {flag}")).exits(0);
        assert!(!files.iter().any(|file| file.parent().unwrap().exists()));
    }
}

#[test]
fn the_hook_of_the_first_release_is_still_ours() {
    let world = World::with_change("fine");
    let released = "#!/bin/sh\n\
        # Installed by `rubber-duck install`; remove it with `rubber-duck uninstall hook`.\n\
        duck='/old place/rubber-duck'\n[ -x \"$duck\" ] || duck=rubber-duck\nexec \"$duck\" gate\n";
    world.write(".git/hooks/pre-commit", released);
    world.duck("uninstall hook").exits(0).prints("Removed");

    world.write(".git/hooks/pre-commit", released);
    world.sh("chmod +x .git/hooks/pre-commit");
    assert_live(&world);
    world.uninstall("rubber-duck");
    world.duck("doctor").prints("runs /old place/rubber-duck, which is gone");
    world.duck("install hook").exits(0);
    world.duck("doctor").prints("pre-commit: the gate is live");
    world.try_sh("git commit -qm unreviewed").exits(1).says("calc.py");
}

#[test]
fn the_pre_push_hook_hands_over_gits_lines_and_keeps_the_exit_code() {
    let world = World::new();
    world.sh("git config core.hooksPath .hooks; git init -q --bare ../remote");
    world.duck("install hook --pre-push").exits(0).prints(".hooks/pre-push");
    let live = hooks(&world, "");
    assert_eq!([&live[0]["live"], &live[1]["live"]], [false, true]);

    world.write("../recorder/rubber-duck", "#!/bin/sh\necho \"[$*] $(cat)\" >&2; exit 3\n");
    let push = "chmod +x ../recorder/*; PATH=$PWD/../recorder:$PATH git push ../remote main";
    world.try_sh(push).exits(1).says("[gate --pre-push] refs/heads/main ");

    world.duck("uninstall hook").exits(0).prints("It was not installed");
    world.duck("uninstall hook --pre-push").exits(0).prints("Removed");
    world.sh(push);
    world.duck("install skill --pre-push").fails(2, "--pre-push");
}

#[test]
fn only_a_hook_that_cannot_be_committed_names_this_binary() {
    let world = World::with_change("fine");
    let names_binary = |set_up: &str, hook: &str| {
        world.sh(&format!("{set_up}; rubber-duck install hook"));
        assert_live(&world);
        world.sh(&format!("cat {hook}")).contains("/bin/rubber-duck")
    };
    assert!(names_binary(":", ".git/hooks/pre-commit"));
    world.sh("mv .git/hooks linked");
    std::os::unix::fs::symlink("../linked", world.repo.join(".git/hooks")).unwrap();
    assert!(!names_binary(":", "linked/pre-commit"));
    assert!(!names_binary("git config core.hooksPath .hooks", ".hooks/pre-commit"));
}

#[test]
fn the_hook_follows_the_link_on_path_to_a_new_version() {
    let world = World::with_change("fine");
    world.duck("install hook").exits(0);
    world.write("../new/rubber-duck", "#!/bin/sh\necho the new version >&2; exit 1\n");
    world.sh("chmod +x ../new/rubber-duck; ln -sf ../new/rubber-duck ../bin");
    world.try_sh("git commit -qm x").exits(1).says("the new version");

    // Now the link is another program's, so the binary names itself.
    world.duck("doctor").prints("the hook runs another rubber-duck");
    world.duck("install hook").exits(0);
    assert!(!world.duck("doctor").stdout.contains("another rubber-duck"));
    assert!(world.sh("cat .git/hooks/pre-commit").contains(BINARY));
}

#[test]
fn a_global_hooks_path_is_pointed_out() {
    let world = World::with_change("fine");
    world.sh("git config --global core.hooksPath '~/hooks'");
    world.duck("install hook").exits(0).prints("home/hooks/pre-commit").says("other repositories");
    assert_live(&world);
}

#[test]
fn somebody_elses_hook_gets_a_line_and_its_place() {
    let world = World::with_change("fine");
    // A manager's file does not count while git runs another hook.
    world.write("lefthook.yml", "");
    world.write(".git/hooks/pre-commit", "#!/bin/sh\ntrue\nexec true");
    world.sh("chmod +x .git/hooks/pre-commit");
    let refusal = world.duck("install hook").fails(2, "`rubber-duck gate || exit`");
    refusal.says("after any formatter and before any `exit` or `exec`");

    world.write(".git/hooks/pre-commit", "#!/bin/sh\n# rubber-duck gate || exit\nexec true");
    cure(&world, "does not name the gate");
    world.sh("sed -i.bak 's/^# //' .git/hooks/pre-commit");
    world.duck("install hook").exits(0).prints("already named in");
    assert_live(&world);
    world.duck("uninstall hook").fails(2, "take `rubber-duck gate` out");
}

#[test]
fn doctor_shows_whether_a_script_that_names_the_gate_ever_gets_to_it() {
    let world = World::with_origin();
    let last_ran = || [0, 1].map(|event| hooks(&world, "")[event]["last_ran"].is_string());
    let work = "echo more >> calc.py; git commit -qam more || git commit -qnam more; git push -q origin main || :";
    world.write(".git/hooks/pre-commit", "#!/bin/sh\nexec true\nrubber-duck gate\n");
    world.write(".git/hooks/pre-push", "#!/bin/sh\ncat > /dev/null\nrubber-duck gate --pre-push\n");
    world.sh(&format!("chmod +x .git/hooks/*; {work}; rubber-duck gate"));
    let report = world.duck("doctor").prints("pre-commit: the gate is named in /");
    report.prints(".git/hooks/pre-commit\n  last ran: not yet\n");
    assert_eq!(last_ran(), [false, false]);

    world.sh(&format!("sed -i.bak 2d .git/hooks/pre-commit; {work}"));
    assert_eq!(last_ran(), [true, false]);
    world.sh(&format!("sed -i.bak 2d .git/hooks/pre-push; {work}"));
    assert_eq!(last_ran(), [true, true]);
    world.duck("doctor").prints(".git/hooks/pre-push\n  last ran: 20");
}

#[test]
fn a_run_that_cannot_be_noted_does_not_stop_the_commit() {
    let world = World::with_change("fine");
    world.sh("rubber-duck install hook; rubber-duck review");
    nix::unistd::mkfifo(&world.repo.join(".git/rubber-duck/last-pre-commit"), Mode::S_IRWXU)
        .unwrap();
    world.sh("git commit -qm reviewed");
    assert_eq!(hooks(&world, "")[0]["last_ran"], Value::Null);
}

#[test]
fn a_contributor_who_does_not_use_the_projects_manager_gets_gits_own_hook() {
    let world = World::with_change("fine");
    world.write(".pre-commit-config.yaml", "repos:\n");
    world.duck("install hook").exits(2).says("`rubber-duck install hook --direct`");
    world.duck("install hook --direct").exits(0).says("pre-commit may displace this hook");
    assert_live(&world);
}

#[test]
fn a_manager_is_known_by_its_file_before_it_has_generated_a_hook() {
    for (file, text, target, generator) in [
        (".husky/commit-msg", "", ".husky/pre-commit", "npx husky"),
        (".config/lefthook.yaml", "", ".config/lefthook.yaml", "lefthook install"),
        ("lefthook.toml", "", "lefthook-local.yml", "lefthook install"),
        (".pre-commit-config.yaml", "repos:\n", ".pre-commit-config.yaml", "pre-commit install"),
    ] {
        let world = World::new();
        world.write(file, text);
        let advice = world.duck("install hook").exits(2).says(target).says(generator);
        let lines = advice.says("after any formatter").stdout;
        assert_eq!(world.sh(&format!("cat {file}")), text.trim_end());
        world.duck("uninstall hook").exits(0).prints("It was not installed");

        world.write(target, format!("\u{feff}{text}{lines}").replace('\n', "\r\n"));
        assert!(cure(&world, "has not generated its hook").starts_with(generator));
        world.duck("install hook").fails(2, generator);
        world.duck("uninstall hook").fails(2, target);
        assert!(!world.repo.join(".git/hooks/pre-commit").exists());
    }
}

#[test]
fn a_shell_that_switches_hooks_off_installs_where_other_shells_look() {
    for (set_up, hook) in
        [(":", ".git/hooks/pre-commit"), ("git config core.hooksPath .hooks", ".hooks/pre-commit")]
    {
        let world = World::with_change("fine");
        let install = format!("{set_up}; {GEMINI} rubber-duck install hook");
        world.try_sh(&install).exits(0).prints(hook).says("this shell switches hooks off");
        assert!(!world.repo.join("pre-commit").exists());
        assert_live(&world);
        let there = &hooks(&world, GEMINI)[0];
        assert!(there["live"] == false && there["problems"].to_string().contains("this shell"));
        world.try_sh(&format!("{GEMINI} rubber-duck uninstall hook")).exits(0).prints(hook);
    }
}

#[test]
fn a_config_that_switches_hooks_off_is_an_error_with_its_cure() {
    for setting in ["core.hooksPath ''", "--global core.hooksPath /dev/null"] {
        let world = World::with_change("fine");
        world.sh(&format!("git config {setting}"));
        world.duck("install hook").fails(2, "hooks are switched off");
        assert!(!world.repo.join("pre-commit").exists());
        world.sh(&cure(&world, "hooks are switched off"));
        world.duck("install hook").exits(0);
        assert_live(&world);
    }
}

#[test]
fn each_cure_that_doctor_names_brings_the_gate_back() {
    let world = World::with_change("fine");
    for (damage, reason) in [
        (":", "not installed"),
        ("chmod -x .git/hooks/pre-commit", "is not executable"),
        ("mv .git/hooks/pre-commit .git/hooks/pre-commit.old", "displaced"),
        ("git config core.hooksPath .hooks", "displaced"),
    ] {
        world.sh(damage);
        world.sh(&cure(&world, reason));
        assert_live(&world);
    }
    world.duck("uninstall hook").exits(0).prints(".git/hooks/pre-commit").prints("/.hooks/");
    assert_eq!(hooks(&world, "cd ..;"), json!([]));
}

#[test]
fn the_plugins_hook_blocks_only_a_way_around_a_gate_that_is_installed() {
    let world = World::new();
    let guard = |command: &str| {
        let call = serde_json::json!({"cwd": world.repo, "tool_input": {"command": command}});
        world.write("../call.json", call.to_string());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/plugin/hooks/guard.sh");
        world.try_sh(&format!("cd /; sh '{script}' < ~/../call.json"))
    };
    guard("git commit --no-verify").exits(0);
    world.sh("rubber-duck install hook; git init -q ~/other");
    guard("git commit --no-verify").fails(2, "`--no-verify` would go around");
    guard("cd \"$ROOT\" && git commit -n").fails(2, "ask the user");
    for command in [
        "git commit",
        "git push --no-verify",
        "git -C ~/other commit -n",
        "cd /; git commit -n",
        "git clone . new && cd new && git commit -n",
    ] {
        guard(command).exits(0);
    }
    world.uninstall("rubber-duck");
    assert_eq!(guard("git commit --no-verify").exits(0).stderr, "");
}
