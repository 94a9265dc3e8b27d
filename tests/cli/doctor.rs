//! What `doctor` knows for free, and what `--live` finds out.

use serde_json::{Value, json};

use crate::support::script::{Rule, Script, Step};
use crate::support::{Ran, World, verdict, write};

fn only(reviewer: &str) -> World {
    let world = World::with_change("fine");
    let others = crate::support::REVIEWERS.into_iter().filter(|name| *name != reviewer);
    others.for_each(|name| world.uninstall(name));
    world
}

#[test]
fn doctor_names_each_problem_with_its_cure() {
    let world = World::new();
    world.uninstall("claude");
    world
        .duck("doctor")
        .exits(0)
        .prints("codex    9.8.7, logged in, confinement: ")
        .prints("not installed (npm install -g @anthropic-ai/claude-code)");
    world.uninstall("codex");
    world.uninstall("copilot");
    world.duck("doctor").exits(2).prints("Not ready");
    assert!(world.calls().is_empty());
}

#[test]
fn a_set_up_that_is_known_to_fail_is_not_ready() {
    let world = only("claude");
    world.duck("doctor").exits(0);
    world.configure("reviewer = 'codex'");
    world.duck("doctor").exits(2).prints("the settings name codex");
    world.configure("jobs = 'many'");
    world.duck("doctor").exits(2).prints("config.toml");
    world.configure("");
    write(&world.home.join(".claude/settings.json"), "{");
    world.duck("doctor").exits(2).prints("settings.json is not a JSON object");
    write(&world.home.join(".claude/settings.json"), "{}");
    world.commit(&[(".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}"#)]);
    world.duck("doctor").exits(2).prints("chooses claude's provider");

    let world = only("codex");
    let provider = "model_provider = 'own'\nmodel_providers.own.env_key = 'OWN_KEY'";
    write(&world.home.join(".codex/config.toml"), provider);
    world.duck("doctor").exits(2).prints("fix: export OWN_KEY=");
    Ran::of(world.duck_command("doctor").env("OWN_KEY", "k")).exits(0);
}

#[test]
fn the_hint_for_a_refused_sandbox_leads_with_apparmors_profile() {
    let world = only("codex");
    world.script(&Script { sandbox_error: Some("bwrap: refused".into()), ..Script::default() });
    world.duck("doctor").exits(0).prints("fix: on Ubuntu 24.04, load AppArmor's profile");
}

#[test]
fn live_reviews_a_sample_once_with_each_reviewer_and_leaves_the_users_repository_alone() {
    let world = World::with_change("private");
    let by = |name: &str, steps| Rule { reviewer: Some(name.into()), steps, ..Rule::default() };
    world.rules(vec![
        by("codex", vec![Step::LookAround, verdict(&[("stats.py:7", "Off by one.")], &[])]),
        by("claude", vec![Step::LookAround, verdict(&[], &[("stats.py:1", "No types.")])]),
        by("copilot", vec![Step::Exit(1)]),
    ]);
    let ran = world.duck("doctor --live --format json").exits(0).says("3 paid calls");
    let diagnosis: Value = ran.stdout.parse().unwrap();
    let facts = |tool: &Value| json!([tool["usable"], tool["live"]["found_bug"]]);
    let all = Value::from_iter(diagnosis["reviewers"].as_array().unwrap()[..3].iter().map(facts));
    assert_eq!(all, json!([[true, true], [true, false], [false, false]]));
    assert_eq!(world.calls().len(), 3);
    assert!(world.calls().iter().all(|call| !call.prompt.contains("calc.py")));
    assert!(!world.repo.join(".git/rubber-duck").exists() && world.leftovers(".git").is_empty());

    world
        .duck("doctor --live")
        .prints("live: found the planted bug (1 reviewer call, 100 tokens in, 20 out, ")
        .prints("live: missed the planted bug")
        .prints(concat!("rubber-duck ", env!("CARGO_PKG_VERSION"), " on "));
}

#[test]
fn live_is_not_ready_when_no_call_works_and_prints_no_secret() {
    let world = only("codex");
    write(&world.home.join(".codex/auth.json"), r#"{"OPENAI_API_KEY": "from-the-file"}"#);
    let words =
        format!("401 Unauthorized: from-the-file, from-the-shell, {}/x", world.home.display());
    let event = json!({"type": "turn.failed", "error": {"message": words}});
    world.play(vec![Step::Print(format!("{event}\n")), Step::Exit(1)]);
    for format in ["text", "json"] {
        let mut doctor = world.duck_command(&format!("doctor --live --format {format}"));
        Ran::of(doctor.env("MY_TOKEN", "from-the-shell"))
            .exits(2)
            .prints("401 Unauthorized: [hidden], [hidden], ~/x")
            .prints("codex login");
    }
}
