//! Set-ups that either work, or fail at once with their cause and cure.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::script::Step;
use crate::support::{Ran, World, lines, shell, tool, verdict, write};

fn install(world: &World, path: &str, body: &str) {
    let file = world.root.join(path);
    let _ = std::fs::remove_file(&file);
    write(&file, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
}

const UNTRUSTED: &str = "echo \"mise ERROR Config files in $PWD are not trusted.\" >&2; exit 1";

#[test]
fn a_shim_of_mise_is_resolved_in_the_checkout() {
    let world = World::with_change("fine");
    world.sh("mkdir ../tools ../shims; mv ../bin/codex ../tools");
    let (root, repo) = (world.root.display(), world.repo.display());
    let answer =
        format!(r#"echo "{{\"PATH\": \"{repo}/own:{root}/tools:$PATH\", \"OWN\": \"set\"}}""#);
    install(
        &world,
        "mise",
        &format!("[ \"$1 $PWD\" = 'env {repo}' ] || {{ {UNTRUSTED}; }}\n{answer}"),
    );
    std::os::unix::fs::symlink(world.root.join("mise"), world.root.join("shims/codex")).unwrap();
    let with_shims = |command: &str| world.try_sh(&format!("PATH={root}/shims:$PATH; {command}"));

    install(&world, "repo/own/codex", "exit 1");
    with_shims("rubber-duck review --reviewer codex").exits(0);
    assert_eq!(world.last_call().environment["OWN"], "set");
    world.stage(&[("mise.toml", "[env]\n")]);
    with_shims("rubber-duck review").fails(2, "`mise exec --`");
    world.sh("git rm -qf mise.toml");
    with_shims("mkdir sub; cd sub; rubber-duck review").fails(2, "`mise trust`");
    with_shims("cd sub; rubber-duck doctor").exits(2).prints("`mise trust`");
}

#[test]
fn a_shim_does_not_start_among_the_files_of_a_change_that_could_choose_its_program() {
    let world = World::with_change("fine");
    world.sh("mkdir ../shims; mv ../bin/claude ../shims; echo Review. > prompt.md");
    let root = world.root.display();
    let duck = |arguments: &str| {
        world.try_sh(&format!("PATH={root}/shims:$PATH; rubber-duck {arguments}"))
    };
    let among_files = [
        "claude prompt.md",
        "review --reviewer claude --all --in-place",
        "review --reviewer claude --all --allow-command make",
    ];
    for arguments in among_files {
        duck(arguments).exits(0);
    }
    world.stage(&[(".tool-versions", "nodejs path:tools\n")]);
    for arguments in among_files {
        let ran = duck(arguments).exits(1);
        assert!((ran.stdout + &ran.stderr).contains("the change edits .tool-versions"));
    }
    assert_eq!(world.calls().len(), among_files.len());
    duck("review --reviewer claude").exits(0);
}

#[test]
fn a_shim_that_starts_no_reviewer_is_left_alone() {
    let world = World::with_change("fine");
    install(&world, "mise", UNTRUSTED);
    std::os::unix::fs::symlink(world.root.join("mise"), world.root.join("bin/node")).unwrap();
    world.review("", 0);
}

#[test]
fn another_shim_that_trusts_by_path_fails_once_with_its_cure() {
    let world = World::with_change("fine");
    world.play(vec![shell(UNTRUSTED), Step::Exit(1)]);
    world.duck("review").exits(1).prints("give it a global version");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_key_helper_that_fails_under_landlock_needs_a_flag_and_no_new_login() {
    let world = World::with_change("fine");
    write(&world.home.join(".claude/settings.json"), r#"{"apiKeyHelper": "vendor-key"}"#);
    world.play(vec![shell("echo 'Failed to authenticate' >&2"), Step::Exit(1)]);
    let hint = |flags: &str| {
        world.review(&format!("--reviewer claude {flags}"), 1)["failure"]["hint"].to_string()
    };
    assert_eq!(hint("").contains("--allow-write"), cfg!(target_os = "linux"));
    assert!(hint("--no-confine").contains("claude auth login"));
}

#[test]
fn copilots_settings_may_have_comments_and_trailing_commas() {
    let world = World::with_change("fine");
    let settings =
        "\u{feff}{\r\n  \"model\": \"a//b\", // mine\r\n  /* off */ \"hooks\": [1,],\r\n}";
    write(&world.home.join(".copilot/settings.json"), settings);
    let show = shell("cp $COPILOT_HOME/settings.json ~/.cache/copilot/given");
    world.play(vec![show, Step::LookAround, verdict(&[], &[])]);
    world.review("--reviewer copilot --no-confine", 0);
    assert_eq!(world.sh("cat ~/.cache/copilot/given"), r#"{"model":"a//b"}"#);
}

#[test]
fn a_person_in_an_ide_terminal_is_not_taken_for_claude() {
    let world = World::with_change("fine");
    world.uninstall("codex");
    let first = |variables: &[&str]| {
        let mut plan = world.duck_command("review --dry-run --format json");
        plan.envs(variables.iter().map(|name| (name, "1")));
        Ran::of(&mut plan).exits(0).json("review")["sections"][0]["reviewer"].clone()
    };
    assert_eq!(first(&["CLAUDECODE", "CLAUDE_CODE_SSE_PORT"]), "claude");
    assert_eq!(
        first(&["CLAUDECODE", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_CHILD_SESSION"]),
        "copilot"
    );
    assert_eq!(first(&["CLAUDECODE"]), "copilot");
}

#[test]
fn a_sandbox_that_fails_after_the_probe_is_named_and_gives_way() {
    let world = World::with_change("fine");
    let refused = tool("echo 'bwrap: loopback: Failed RTM_NEWADDR'; exit 1");
    world.play(vec![refused.clone(), verdict(&[], &[])]);
    let failure = &world.review("--reviewer codex --in-place", 1)["failure"];
    assert_eq!(failure["kind"], "sandbox");
    assert!(failure["hint"].as_str().unwrap().contains("AppArmor"));
    assert_eq!(world.calls().len(), 1);

    world.play(vec![refused, Step::LookAround, verdict(&[], &[])]);
    world.review("--reviewer codex --in-place", 0);
}

#[test]
fn a_policy_that_codex_reports_is_listed_or_ends_the_call() {
    let disallowed = |setting: &str| {
        let message = format!(
            "Configured value for `{setting}` is disallowed by requirements; falling back (set by the-cloud)"
        );
        let item = json!({"type": "item.completed", "item": {"type": "error", "message": message}});
        Step::Print(format!("{item}\n"))
    };
    let world = World::with_change("fine");
    world.play(vec![disallowed("approval_policy"), Step::LookAround, verdict(&[], &[])]);
    let unenforced = &world.review("--reviewer codex", 0)["sections"][0]["unenforced"];
    assert_eq!(*unenforced, json!(["the-cloud overrides our approval_policy"]));

    for settings in [&["approval_policy", "approvals_reviewer"][..], &["permission_profile"]] {
        let steps = settings.iter().map(|setting| disallowed(setting));
        world.play(steps.chain([crate::support::HANG]).collect());
        let failure = &world.review("--all --reviewer codex --in-place", 1)["failure"];
        assert!(failure["reason"].as_str().unwrap().starts_with("policy: the-cloud overrides"));
    }
}

#[test]
fn with_an_old_git_nothing_carries_and_review_gate_and_doctor_say_so() {
    let world = World::new();
    let git = std::fs::read_link(world.root.join("bin/git")).unwrap();
    let old = "case \" $* \" in *' version ' | ' --version ') echo git version 2.34.1; exit;; \
               *' --verbatim '* | *' --write-tree '*) exit 129;; esac";
    install(&world, "bin/git", &format!("{old}\nexec '{}' \"$@\"", git.display()));
    let text = lines("x", 40);
    world.commit(&[("long.py", &text)]);
    world.sh("git checkout -qb work");
    world.stage(&[("long.py", &format!("{text}last = 1\n"))]);
    world.review("", 0);
    world.sh("git commit -qm last; git checkout -q main");
    world.commit(&[("long.py", &format!("first = 1\n{text}"))]);

    world.sh("git checkout -q work; git merge -q --no-commit main");
    world.duck("review --dry-run").exits(0).prints("needs git 2.39");
    world.sh("git merge --abort; git rebase -q main");
    world.duck("gate --base main").exits(3).prints("reusing it needs git 2.39");
    world.duck("review --base main").exits(0).prints("reusing it needs git 2.39");
    world.gate("--base main", 0);
    world.duck("doctor").exits(0).prints("too old for double-check");
    world.duck("double-check 1").says("double-check needs git 2.39");
}
