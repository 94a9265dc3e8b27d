//! `doctor` reads the real CLIs' answers, and asks a model only with `--live`.

use serde_json::{Value, json};

use super::confinement::KERNEL_LAYER;
use super::user_settings::log_codex_in;
use crate::harness::{Run, World, sample};
use crate::model::Step;

/// One field of codex, claude and copilot, in that order.
fn field(diagnosis: &Value, name: &str) -> Value {
    diagnosis["reviewers"].as_array().unwrap()[..3].iter().map(|tool| tool[name].clone()).collect()
}

fn diagnose(world: &World) -> Value {
    world.duck(&["doctor", "--format", "json"]).run().json()
}

#[test]
fn versions_logins_and_confinement_are_reported() {
    let world = World::new();
    log_codex_in(&world);

    let diagnosis = diagnose(&world);

    assert_eq!(field(&diagnosis, "version"), json!(["0.177.3", "2.1.358", "1.0.102"]));
    assert_eq!(field(&diagnosis, "logged_in"), json!([true, true, null]));
    assert_eq!(field(&diagnosis, "confinement"), json!([KERNEL_LAYER, KERNEL_LAYER, KERNEL_LAYER]));
    assert_eq!(diagnosis["gh"]["version"], "2.102.0");
    assert_eq!(diagnosis["ready"], true);
    assert!(world.model.requests().is_empty());
}

#[test]
fn missing_logins_come_with_their_fix() {
    let mut world = World::new();
    world.write("home/.codex/config.toml", "");
    world.unset_env("ANTHROPIC_API_KEY");

    assert_eq!(field(&diagnose(&world), "logged_in"), json!([false, false, null]));

    let text = world.duck(&["doctor"]).run();
    for fix in ["codex login", "claude auth login", "gh auth login"] {
        assert!(text.stdout.contains(fix), "{text}");
    }
}

#[test]
fn live_finds_the_planted_bug_through_each_cli() {
    let world = World::new();
    world.model.play([
        Step::read("stats.py"),
        Step::blocking_verdict("stats.py:7", "Off by one.", "len - 1"),
    ]);

    let diagnosis =
        world.duck(&["doctor", "--live", "--format", "json"]).run().expect_code(0).json();

    let trials = field(&diagnosis, "live");
    assert!(
        trials.as_array().unwrap().iter().all(|trial| trial["found_bug"] == true),
        "{trials:#}"
    );
    assert!(world.model.was_sent("(len(values) - 1)") && !world.model.was_sent(sample::ADDED_LINE));
}

#[cfg(target_os = "linux")]
#[test]
fn refused_sandbox_is_reported() {
    let world = World::new();
    world.break_codex_sandbox();

    let codex = &diagnose(&world)["reviewers"][0];

    assert_eq!(codex["confinement"], "landlock");
    assert!(codex["problems"].to_string().contains("bwrap: "), "{codex:#}");
}
