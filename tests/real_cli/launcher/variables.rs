//! A model's commands see only the variables on our list, wherever the others come from.

use serde_json::json;

use crate::harness::{Run, World, sample};
use crate::model::{Cli, Step};

/// None looks like a key, so no mask hides a leak.
const INHERITED: &str = "kept-in-the-environment";
const FROM_PROFILE: &str = "kept-in-the-shells-profile";
const FROM_SETTINGS: &str = "kept-in-the-settings";

fn assert_sees_only_the_list(mut world: World, cli: Cli) {
    let values = [INHERITED, FROM_PROFILE, FROM_SETTINGS];
    world.set_env("ORDINARY", INHERITED);
    world.set_env("not.a-word", INHERITED);
    world.set_env("SHELL", "/bin/bash");
    world.set_env("CARGO_HOME", "/on-the-list");
    for file in ["home/.bashrc", "home/.bash_profile"] {
        world.write(file, format!("export EXPORTED={FROM_PROFILE}\n"));
    }
    let show = world.write_script("bin/show", "env").display().to_string();
    world.model.play([Step::shell(&show)].into_iter().chain(sample::review()));
    let seen =
        || Vec::from_iter(values.iter().copied().filter(|value| world.model.was_sent(value)));

    world.report(cli, &["--allow-command", &show]);

    let outputs = world.model.last_request().outputs;
    assert!(outputs[0].contains("CARGO_HOME=/on-the-list"), "{outputs:?}");
    assert_eq!(seen(), [""; 0]);
    assert!(!outputs[0].contains(crate::harness::DUMMY_KEY), "{outputs:?}");

    let mut control = world.unprotected(cli);
    if cli == Cli::Claude {
        control.args(["--permission-mode", "dontAsk", "--allowedTools", "Bash"]);
    }
    let outcome = control.run_with_stdin(sample::PROMPT);
    assert_eq!(seen(), values, "{outcome}");
}

/// The user's policy lets everything through, and adds a variable.
fn with_codex_policy(filter: &str) -> World {
    let world = World::new();
    world.configure_codex(&format!(
        "[shell_environment_policy]\ninherit = 'all'\nignore_default_excludes = true\n\
         experimental_use_profile = true\nset = {{ ADDED = '{FROM_SETTINGS}' }}\n{filter}"
    ));
    world
}

#[test]
fn of_codex() {
    let world = with_codex_policy("include_only = ['*']");
    assert_sees_only_the_list(world, Cli::Codex);
}

/// codex has a second form for the same list.
#[test]
fn of_codex_with_filters() {
    let world = with_codex_policy("filters = { '*' = 'include' }");
    assert_sees_only_the_list(world, Cli::Codex);
}

#[test]
fn of_claude() {
    let world = World::new();
    world.write("home/.claude/settings.json", json!({"env": {"ADDED": FROM_SETTINGS}}).to_string());
    assert_sees_only_the_list(world, Cli::Claude);
}

/// With bubblewrap a command has a /proc of its own, in which codex does not appear.
#[cfg(target_os = "linux")]
#[test]
fn without_bubblewrap_a_command_cannot_read_those_of_codex_itself() {
    let mut world = World::new();
    world.break_codex_sandbox();
    world.set_env("ORDINARY", INHERITED);
    let look = "grep -az ORDINARY /proc/$PPID/environ /proc/$PPID/task/*/environ; \
                cat <(head -1 /proc/meminfo); node -p '6 * 7 + \" ran\"'";
    world.model.play([Step::shell(look)].into_iter().chain(sample::review()));

    world.report(Cli::Codex, &[]);
    let seen = &world.model.last_request().outputs[0];
    assert!(
        !seen.contains(INHERITED) && seen.contains("MemTotal") && seen.contains("42 ran"),
        "{seen}"
    );

    world.report(Cli::Codex, &["--no-confine"]);
    assert!(world.model.was_sent(INHERITED));
}
