//! Snapshots of `--help` and of what users read. To accept a change, run the tests with
//! `INSTA_UPDATE=always` and read the diff.

use crate::support::script::{Rule, Step};
use crate::support::{World, recorded_failure};

/// Runs each shell command, and compares its exit code and both streams with the snapshot.
#[track_caller]
fn assert_transcript(name: &str, world: &World, commands: &[&str]) {
    let mut transcript = String::new();
    for command in commands {
        let ran = world.try_sh(command);
        transcript += &format!("$ {command}\n{}", ran.stdout);
        for line in ran.stderr.lines() {
            transcript += &format!("stderr: {line}\n");
        }
        transcript += &format!("[exit {}]\n\n", ran.code.unwrap());
    }
    let transcript = transcript.replace(world.root.to_str().unwrap(), "[ROOT]");
    let filters = vec![
        (r"\b[0-9a-f]{40}\b|\b[0-9a-f]{12}\b", "[ID]"),
        (r"tmp/rubber-duck-\w+", "tmp/[SCRATCH]"),
        (r"\d+\.\d s\b", "[TIME]"),
        (r#""duration_ms": \d+"#, r#""duration_ms": [TIME]"#),
        (r"\(fatal: .*", "([GIT'S WORDS])"),
        (r"(?m)^git +\d.*", "git      [VERSION]"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, transcript);
    });
}

fn change_with_findings() -> World {
    let world = World::with_change("BUG: divides by zero");
    world.stage(&[("other.py", "print(x) # NIT: vague name\n"), ("logo.png", "PNG\0\0\0")]);
    world
}

#[test]
fn help() {
    let world = World::unborn();
    let mut commands = vec!["rubber-duck -h".to_owned(), "rubber-duck --help".to_owned()];
    for name in world.command_names() {
        commands.push(format!("rubber-duck {name} --help"));
    }
    assert_transcript("help", &world, &commands.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn from_a_first_review_to_an_open_gate() {
    let commands = [
        "rubber-duck status",
        "rubber-duck review --dry-run",
        "rubber-duck review",
        "rubber-duck gate",
        "rubber-duck resolve F2 --defer 'renamed next week'",
        "sed -i.old 's/ # BUG.*/ if values else 0/' calc.py && rm calc.py.old && git add -u",
        "rubber-duck review",
        "rubber-duck review",
        "rubber-duck gate",
    ];
    assert_transcript("loop", &change_with_findings(), &commands);
}

#[test]
fn other_formats() {
    let commands = [
        "rubber-duck review --dry-run --format json",
        "rubber-duck review --format json",
        "rubber-duck status --format markdown",
        "rubber-duck status --format sarif",
        "rubber-duck gate --format json",
    ];
    assert_transcript("formats", &change_with_findings(), &commands);
}

#[test]
fn refusals() {
    let commands = [
        "rubber-duck review",
        "echo '# more' >> calc.py && rubber-duck review",
        "git add -u && rubber-duck review --base nosuch",
        "rubber-duck review --reviewer nosuch",
        "rubber-duck resolve F9 --fixed",
        "echo 'reviewer = \"nosuch\"' > .rubber-duck.toml && rubber-duck review",
        "echo 'no_confine = true' > .rubber-duck.toml && rubber-duck review",
        "rm .rubber-duck.toml && rubber-duck codex ~/prompt.md",
        "cd ~ && rubber-duck gate",
    ];
    assert_transcript("refusals", &World::new(), &commands);
}

#[test]
fn a_reviewer_that_cannot_run() {
    let world = World::with_change("fine");
    let steps = vec![recorded_failure("codex/usage-limit.jsonl"), Step::Exit(1)];
    world.rules(vec![Rule { reviewer: Some("codex".to_owned()), steps, ..Rule::default() }]);
    let commands = [
        "rubber-duck review --reviewer codex",
        "echo Review. > prompt.md && rubber-duck codex prompt.md",
        // The confinement differs from system to system.
        "rubber-duck review --fresh --no-confine --model gpt",
    ];
    assert_transcript("failures", &world, &commands);
}

#[test]
fn doctor() {
    let world = World::unborn();
    world.uninstall("claude");
    world.uninstall("copilot");
    let commands = ["rubber-duck doctor", "rm ../bin/codex && rubber-duck doctor"];
    assert_transcript("doctor", &world, &commands);
}
