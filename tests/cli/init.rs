//! `init`.

use crate::support::{REVIEWERS, World};

const NEW_KEY: &str = "ssh-keygen -q -t ed25519 -N '' -C me@my-laptop -f ../key";

/// Each file of the user's and of the clone, with the time of its last change.
fn files(world: &World) -> Vec<(std::path::PathBuf, std::time::SystemTime)> {
    let entries = [&world.home, &world.repo].into_iter().flat_map(walkdir::WalkDir::new).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    // The fake reviewers keep a log.
    let ours = files.filter(|entry| !entry.path().parent().unwrap().ends_with("calls"));
    ours.map(|entry| (entry.path().to_owned(), entry.metadata().unwrap().modified().unwrap()))
        .collect()
}

#[test]
fn one_command_gates_a_clone_and_a_second_run_changes_nothing() {
    let world = World::with_change("fine");
    world
        .duck("init")
        .exits(0)
        .prints("Found the reviewer codex")
        .prints("SKILL.md")
        .prints("pre-push");
    let before = files(&world);
    assert!(!world.duck("init").exits(0).stdout.contains("Installed"));
    assert_eq!(files(&world), before);
    world.try_sh("git commit -qm mean").exits(1);
    world.sh("rubber-duck review; git commit -qm mean");
}

#[test]
fn an_edited_skill_is_kept_until_the_user_asks_for_a_new_one() {
    let world = World::new();
    let skill = "~/.claude/skills/rubber-duck-review/SKILL.md";
    world.duck("init").exits(0);
    world.sh(&format!("echo 'Ask before each review.' >> {skill}"));
    world.duck("init").exits(0).says("SKILL.md differs").says("install skill");
    assert_eq!(world.sh(&format!("tail -1 {skill}")), "Ask before each review.");

    world.duck("install skill").exits(0);
    assert!(!world.duck("init").exits(0).stderr.contains("differs"));
}

#[test]
fn without_a_reviewer_nothing_is_gated_and_a_step_that_is_refused_stops_no_other() {
    let world = World::new();
    world.write("../home/.claude/skills/rubber-duck-review/SKILL.md", "Mine.");
    world
        .duck("init --pre-push --team")
        .exits(2)
        .says("move that skill aside")
        .says("no signing key");
    assert_eq!(
        world.sh("cat ~/.claude/skills/*/SKILL.md; ls .git/hooks | grep -v sample"),
        "Mine.pre-push"
    );
    assert_eq!(world.sh("git status --short"), "");

    let world = World::new();
    REVIEWERS.iter().for_each(|name| world.uninstall(name));
    world.duck("init").fails(2, "nothing was set up").says("npm install");
    assert!(!world.repo.join(".git/hooks/pre-commit").exists());
}

#[test]
fn a_team_is_set_up_and_a_colleague_with_no_review_is_told_how_to_get_one() {
    let world = World::with_origin();
    world.commit(&[
        (".rubber-duck.toml", "# Ours\nfail_on = 'medium'\n"),
        (".gitignore", ".github\n"),
    ]);
    world.sh(&format!("{NEW_KEY}; git config user.signingKey ../key"));
    let ran = world
        .duck("init --team --action acme/rubber-duck@abc123")
        .exits(0)
        .says("git ignores .github");
    let settings = world.sh("cat .rubber-duck.toml");
    assert!(
        settings.ends_with(" test@example.com\",\n]\n# Ours\nfail_on = 'medium'"),
        "{settings}"
    );
    world.sh("grep -q 'uses: acme/rubber-duck@abc123' .github/workflows/rubber-duck.yml");
    world.sh(ran.stdout.rsplit("Next: ").next().unwrap());
    world.sh("git commit -qm team; git push -q --no-verify origin main");
    let before = files(&world);
    world
        .duck("init --team")
        .exits(0)
        .prints("Your key is already in")
        .prints("check of receipts is already in");
    assert_eq!(files(&world), before);

    world.sh("git switch -qc topic");
    world.commit(&[("new.py", "x = 1\n")]);
    let gate = "gate --base origin/main --receipts";
    let shut = world.duck(gate).exits(3).prints("`rubber-duck init --team`");
    world.sh(shut.stdout.rsplit("Next: ").next().unwrap());
    world.duck(gate).exits(0);
}

#[test]
fn a_workflow_with_no_action_is_pointed_out_until_a_later_run_names_one() {
    let world = World::new();
    world.sh(NEW_KEY);
    world.write(".github/workflows/notes.md", "Use mode: receipts\n");
    for _ in 0..2 {
        world.duck("init --team --key ../key").exits(0).says("replace OWNER/rubber-duck@COMMIT");
    }
    let named = world.duck("init --team --key ../key --action a/b@c").exits(0).prints("Wrote");
    assert!(!named.stderr.contains("OWNER"));
    world.sh("grep -q 'uses: a/b@c' .github/workflows/rubber-duck.yml");
}

#[test]
fn no_file_of_the_users_is_overwritten() {
    let world = World::new();
    world.sh(NEW_KEY);
    world.write(".github/workflows/rubber-duck.yml", "mine");
    world
        .duck("init --team --key ../key.pub")
        .exits(2)
        .says("checks no receipts, and was left alone");
    assert_eq!(world.sh("cat .github/workflows/*"), "mine");

    world.write("../elsewhere.toml", "");
    for settings in ["echo 'signers = [' >", "ln -s ../elsewhere.toml"] {
        world.sh(&format!("rm .rubber-duck.toml; {settings} .rubber-duck.toml"));
        let before = world.sh("cat .rubber-duck.toml");
        world
            .duck("init --team --key ../key")
            .exits(2)
            .says("add this key to `signers` yourself: ssh-ed25519");
        assert_eq!(world.sh("cat .rubber-duck.toml"), before);
    }
    world.duck("init --team --action 'a/b@c\n  run: x'").fails(2, "OWNER/NAME@COMMIT");
}

#[test]
fn the_manual_shows_the_workflow_that_is_written() {
    let workflow = include_str!("../../action/receipts-workflow.yml");
    assert!(include_str!("../../docs/details/team.md").contains(workflow));
}
