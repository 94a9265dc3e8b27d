//! A codex whose sandbox cannot start reviews a snapshot, with a temporary home.

use std::os::unix::fs::symlink;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::Value;

use crate::launch::{background, world};
use crate::support::script::{Rule, Script, Step};
use crate::support::{HANG, Ran, World, eventually, shell, signal, tool, verdict, write};

const REFUSAL: &str = "bwrap: Creating new namespace failed: (ENOSPC)";

fn refusing(world: &World, rules: Vec<Rule>) {
    world.script(&Script { rules, sandbox_error: Some(REFUSAL.to_owned()), ..Script::default() });
}

fn reviewing(first: Vec<Step>) -> Rule {
    Rule { steps: [first, vec![tool("git status"), verdict(&[], &[])]].concat(), ..Rule::default() }
}

/// What `command` prints in the copy, when the launch follows the shell code `before`.
#[track_caller]
fn seen(world: &World, before: &str, command: &str) -> String {
    refusing(world, vec![reviewing(vec![tool(command)])]);
    let launch =
        format!("p=$(rubber-duck prepare p); echo Review. > $p; {before}\nrubber-duck codex $p");
    let report = world.try_sh(&launch).exits(0).json("report");
    let capture = std::fs::read_to_string(report["capture"].as_str().unwrap()).unwrap();
    let first: Value = serde_json::from_str(capture.lines().next().unwrap()).unwrap();
    first["item"]["aggregated_output"].as_str().unwrap().trim_end().to_owned()
}

#[test]
fn a_bwrap_refusal_selects_the_copy_which_goes_afterwards() {
    let world = world();
    refusing(&world, vec![reviewing(vec![shell("echo x >> calc.py")])]);
    let before = world.sh("git status --short");
    let ran = world.duck("codex prompt.md --no-confine").exits(0);
    assert!(ran.stderr.starts_with(&format!(
        "codex sandbox unavailable ({REFUSAL}): reviewing an unsandboxed snapshot copy at "
    )));
    let report = ran.json("report");
    assert_eq!(
        (report["sandbox"].as_str(), report["confinement"].as_str()),
        (Some("copy"), Some("none"))
    );
    assert!(world.last_call().arguments.contains(&"danger-full-access".to_owned()));
    assert_eq!(world.sh("git status --short"), before);
    assert!(world.leftovers("repo").is_empty());

    world
        .try_sh("cd ~; p=$(rubber-duck prepare p); echo x > $p; rubber-duck codex $p")
        .fails(2, "is not inside a git repository: nothing to snapshot");
}

#[test]
fn inside_another_sandbox_of_macos_codex_is_called_only_where_it_needs_none() {
    let world = world();
    let refusal = "sandbox-exec: sandbox_apply: Operation not permitted";
    world.script(&Script { sandbox_error: Some(refusal.into()), ..Script::default() });
    for flags in ["", "--background", "--no-confine"] {
        let ran =
            world.duck(&format!("codex prompt.md {flags}")).fails(1, "sandbox: the CLI needs");
        ran.says(refusal).says("outside your agent's sandbox");
    }
    world.stage_mean("newer");
    let report = world.review("--reviewer codex --in-place", 1);
    assert_eq!(
        (&report["failure"]["kind"], &report["reviewer_calls"]),
        (&"sandbox".into(), &0.into())
    );
    assert!(world.calls().is_empty());

    world.duck("doctor").prints("the launcher and the fixer cannot use it");
    world.review("--reviewer codex", 0);
}

#[test]
fn any_other_probe_failure_keeps_read_only_and_says_so() {
    let world = world();
    world.script(&Script {
        rules: vec![reviewing(vec![])],
        sandbox_error: Some("no such subcommand".into()),
        ..Script::default()
    });
    let report = world.duck("codex prompt.md").exits(0).json("report");
    assert!(
        world.last_call().arguments.contains(&"default_permissions=\"rubber_duck\"".to_owned())
    );
    assert_eq!((report.get("sandbox"), report["confinement"].as_str()), (None, Some("flags")));
}

#[test]
fn the_copy_is_the_index_with_every_ref() {
    let world = world();
    world.stage(&[("sub/kept", "kept\n"), (".gitignore", "ignored\n")]);
    world.sh("git tag v1; git update-ref ORIG_HEAD HEAD; git branch other; git branch -qu other; git fetch -q . main; echo unstaged >> calc.py; touch later; git add -N later; git update-index --split-index");
    let facts = "git branch --show-current; git rev-parse HEAD @{u} v1 ORIG_HEAD FETCH_HEAD; git diff --cached";
    assert_eq!(seen(&world, "", facts), world.sh(facts));
    assert_eq!(
        seen(&world, "", "git status --short; grep -c unstaged calc.py"),
        "A  .gitignore\nM  calc.py\n A later\nA  sub/kept\n0"
    );
    assert_eq!(seen(&world, "cd sub", "ls"), "kept");
    assert_eq!(
        seen(
            &world,
            "cd sub; export GIT_DIR=../.git GIT_WORK_TREE=..",
            "git ls-files :/ | grep -c ."
        ),
        "4"
    );
    assert!(seen(&world, "mkdir ignored; cd ignored", "echo in $PWD").ends_with("/repo"));
    let behind_link = "cp -R sub real; rm -r sub; git -c core.symlinks=true update-index --replace --add --cacheinfo 120000,$(printf / | git hash-object -w --stdin),sub; mv real sub; cd sub";
    assert!(seen(&world, behind_link, "echo in $PWD").ends_with("/repo"));
}

#[test]
fn linked_detached_unborn_and_shallow_keep_their_own_head() {
    let world = world();
    world.sh("git commit -qm second; git worktree add -q --detach ../linked HEAD~; git clone -q --depth 1 file://$PWD ../shallow; git init -q -b fresh ../unborn");
    for place in ["linked", "shallow", "unborn"] {
        let facts =
            "git branch --show-current; git log --oneline 2>&1; git diff --cached --name-only";
        let enter = format!("cd ../{place}; touch {place}; git add {place}");
        assert_eq!(seen(&world, &enter, facts), world.sh(&format!("set +e; {enter}; {facts}")));
    }
}

#[test]
fn sparse_entries_stay_absent_and_lfs_pointers_stay_pointers() {
    let world = world();
    world.commit(&[
        ("in/a.big", "pointer\n"),
        ("out/b", "b\n"),
        (".gitattributes", "*.big filter=lfs\n"),
    ]);
    world.sh("git sparse-checkout set --sparse-index in; git config --global filter.lfs.smudge false; git config --global filter.lfs.required true");
    assert_eq!(seen(&world, "", "git status --short; ls; cat in/a.big"), "calc.py\nin\npointer");
}

#[test]
fn a_partial_clone_fetches_a_missing_blob_under_confinement() {
    let world = world();
    world.sh("git commit -qm second; git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../partial; cd ../partial
        git config remote.origin.url short:repo; git config url.../.insteadOf short:; git config remote.origin.promisor yes");
    assert_eq!(
        seen(&world, "cd ../partial", "git show origin/main~:calc.py"),
        world.sh("git show HEAD~:calc.py")
    );
}

#[test]
fn a_snapshot_that_fails_leaves_nothing_and_says_why() {
    let world = world();
    refusing(&world, vec![]);
    world.sh(
        "git update-index --add --cacheinfo 100644,1111111111111111111111111111111111111111,lost",
    );
    let (file, _) = background(&world, "codex");
    let reason = format!(
        "spawn failed: Error: snapshot of {} failed: git checkout-index",
        world.repo.display()
    );
    world.duck(&format!("codex --extract --wait {file}")).fails(1, &reason);
    assert!(world.leftovers("repo").is_empty() && world.calls().is_empty());
}

fn login(token: &str, day: u32) -> String {
    format!(r#"{{"token":"{token}","last_refresh":"2026-01-0{day}T00:00:00Z"}}"#)
}

fn refresh(token: &str, day: u32) -> Step {
    shell(&format!("echo '{}' > $CODEX_HOME/auth.json", login(token, day)))
}

/// Waits in the reviewer until the test lets `name` go on.
fn held(name: &str) -> Step {
    shell(&format!("touch ~/signals/{name}; until [ -e ~/{name} ]; do sleep 0.01; done"))
}

fn launch_held(world: &World, name: &str) -> (String, i32) {
    world.write("prompt.md", name);
    let signals = world.home.join("signals");
    std::fs::create_dir_all(&signals).unwrap();
    let launched = background(world, &format!("codex --allow-write {}", signals.display()));
    eventually("the reviewer has refreshed", || signals.join(name).exists());
    launched
}

fn release(world: &World, name: &str, file: &str) -> Ran {
    write(&world.home.join(name), "");
    world.duck(&format!("codex --extract --wait {file}")).exits(0)
}

#[test]
fn the_newest_refresh_goes_back_through_a_symlink_in_any_order() {
    for order in [[0, 1], [1, 0]] {
        let world = world();
        let (real, names) = (world.home.join("dotfiles/auth.json"), ["older", "newer"]);
        write(&real, login("first", 1));
        write(&world.home.join(".codex/config.toml"), "model = 'm'");
        symlink(&real, world.home.join(".codex/auth.json")).unwrap();
        let rule = |name: &str, day| Rule {
            prompt_has: Some(name.to_owned()),
            ..reviewing(vec![
                refresh(name, day),
                shell("echo x > $CODEX_HOME/config.toml"),
                held(name),
            ])
        };
        refusing(&world, vec![rule("older", 2), rule("newer", 3)]);
        let files = names.map(|name| launch_held(&world, name).0);
        order.into_iter().for_each(|which| drop(release(&world, names[which], &files[which])));
        assert_eq!(
            world.sh("[ -L ~/.codex/auth.json ]; cat ~/dotfiles/auth.json ~/.codex/config.toml"),
            login("newer", 3) + "\nmodel = 'm'"
        );
        assert!(world.leftovers("auth.json").is_empty());
    }
}

#[test]
fn calls_in_parallel_share_one_login_and_old_sessions_stay_out_of_their_homes() {
    let world = world();
    write(&world.home.join(".codex/auth.json"), login("first", 1));
    write(&world.home.join(".codex/sessions/2020/01/01/old.jsonl"), "");
    let transcript =
        shell("cd $CODEX_HOME/sessions; mkdir -p 2026/01/01; touch 2026/01/01/new.jsonl");
    let first = reviewing(vec![transcript, refresh("refreshed", 2), held("one")]);
    refusing(&world, vec![first]);
    let (capture, _) = launch_held(&world, "one");
    let home = seen(&world, "", "cat $CODEX_HOME/auth.json; ls $CODEX_HOME/sessions/");
    assert_eq!(home, login("refreshed", 2));
    release(&world, "one", &capture);
    let kept = world.sh("cd ~/.codex; cat auth.json; find . -name '*.jsonl' -o -name 'rubber*'");
    let mut kept = Vec::from_iter(kept.lines());
    kept.sort_unstable();
    let sessions = ["./sessions/2020/01/01/old.jsonl", "./sessions/2026/01/01/new.jsonl"];
    assert_eq!(kept, [sessions[0], sessions[1], &login("refreshed", 2)]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_rule_on_codexs_home_does_not_hide_its_login_from_it() {
    let world = world();
    write(&world.home.join(".codex/auth.json"), login("first", 1));
    let profile = "default_permissions = 'p'\npermissions.p.filesystem = {':root' = 'read', '~/.codex' = 'deny'}";
    write(&world.home.join(".codex/config.toml"), profile);
    let both = "cat $CODEX_HOME/auth.json; cat ~/.codex/config.toml 2>/dev/null || true";
    assert_eq!(seen(&world, "", both), login("first", 1));
}

#[test]
fn a_login_or_logout_made_meanwhile_is_never_overwritten() {
    for meanwhile in [Some(login("other account", 2)), None] {
        let world = world();
        let file = world.home.join(".codex/auth.json");
        write(&file, login("first", 1));
        refusing(&world, vec![reviewing(vec![refresh("refreshed", 3), held("one")])]);
        let (capture, _) = launch_held(&world, "one");
        meanwhile
            .as_ref()
            .map_or_else(|| std::fs::remove_file(&file).unwrap(), |login| write(&file, login));
        release(&world, "one", &capture);
        assert_eq!(std::fs::read_to_string(&file).ok(), meanwhile);
    }
}

#[test]
fn after_a_killed_monitor_the_next_command_saves_the_refresh_and_removes_the_copy() {
    let world = world();
    write(&world.home.join(".codex/auth.json"), login("first", 1));
    refusing(&world, vec![reviewing(vec![refresh("refreshed", 2), held("one"), HANG])]);
    let (_, pid) = launch_held(&world, "one");
    // As if it had been killed in the middle of saving the refresh.
    let half_saved = world.home.join(".codex/.rubber-duck-new");
    write(&half_saved, login("refreshed", 2));
    signal(pid, SIGKILL);
    eventually("a later command cleans up", || {
        world.duck("prepare a").code == Some(0) && world.leftovers("auth.json").is_empty()
    });
    assert_eq!(world.sh("cat ~/.codex/auth.json"), login("refreshed", 2));
    assert!(world.leftovers("repo").is_empty() && !half_saved.exists());
}

#[test]
fn a_keyring_login_keeps_the_real_home_and_the_report_says_so() {
    let world = world();
    write(&world.home.join(".codex/config.toml"), "cli_auth_credentials_store = 'keyring'");
    refusing(&world, vec![reviewing(vec![])]);
    assert!(
        world.duck("codex prompt.md").exits(0).json("report")["unenforced"]
            .to_string()
            .contains("keyring")
    );
    assert!(!world.last_call().environment.contains_key("CODEX_HOME"));
}

#[test]
fn only_a_login_of_the_same_account_goes_back_and_relative_paths_still_work() {
    let world = world();
    let original = r#"{"tokens":{"account_id":"mine"}}"#;
    write(&world.home.join(".codex/auth.json"), original);
    write(&world.home.join(".codex/config.toml"), "model_instructions_file = 'notes/i.md'");
    write(&world.home.join(".codex/notes/i.md"), "instructions");
    for written in ["{}", "{", r#"{"tokens":{"account_id":"theirs"}}"#] {
        let command =
            format!("echo '{written}' > $CODEX_HOME/auth.json; cat $CODEX_HOME/notes/i.md");
        assert_eq!(seen(&world, "", &command), "instructions");
        assert_eq!(world.sh("cat ~/.codex/auth.json"), original);
    }
}

#[test]
fn the_report_names_files_without_the_copys_path() {
    let world = world();
    // Its row of the trajectory is cut short.
    let long_call = tool(&format!("cat{}", " $PWD/calc.py".repeat(30)));
    let steps = vec![long_call, verdict(&[("$PWD/calc.py:4", "See $PWD/calc.py")], &[])];
    refusing(&world, vec![Rule { steps, ..Rule::default() }]);
    let mut report = world.duck("codex prompt.md").exits(0).json("report");
    assert_eq!(report["verdict"]["blocking"][0]["where"], "calc.py:4");
    report["capture"].take();
    assert!(!report.to_string().contains("/tmp"), "{report:#}");
}
