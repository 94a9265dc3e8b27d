//! Any agent's deny rules keep a changed file from every reviewer, and whose settings count.

use serde_json::{Value, json};

use crate::support::script::{Rule, Step, honest};
use crate::support::{REVIEWERS, Ran, World, lines, shell, tool, write};

const SECRET: &str = "invented-secret";
const RULE: &str = r#"{"permissions": {"deny": ["Read(./billing/**)", "Read(*.lock)"]}}"#;

/// The base denies `billing`, and the change edits a file in it beside `calc.py`.
fn guarded() -> World {
    let world = World::new();
    world.commit(&[(".claude/settings.json", RULE), ("billing/prod key.json", "{}\n")]);
    world.stage_mean("fine");
    world.stage(&[("billing/prod key.json", SECRET)]);
    world
}

fn was_prompted(world: &World, reviewer: &str, text: &str) -> bool {
    world.calls().iter().any(|call| call.reviewer == reviewer && call.prompt.contains(text))
}

fn fails(reviewer: &str, words: &str) -> Rule {
    let steps = vec![shell(&format!("echo '{words}' >&2")), Step::Exit(1)];
    Rule { reviewer: Some(reviewer.into()), steps, ..Rule::default() }
}

#[test]
fn a_denied_file_stays_unread_and_out_of_the_prompt_and_of_git_diff() {
    let world = guarded();
    world.play([vec![tool("git diff --cached")], honest()].concat());
    let report = world.review("--reviewer claude", 3);
    let denied = json!([{"path": "billing/prod key.json", "reviewer": "claude", "rule": ".claude/settings.json"}]);
    assert_eq!(report["coverage"]["denied"], denied);
    assert_eq!(report["coverage"]["unread"], json!(["billing/prod key.json"]));
    assert_eq!(report["coverage"]["read"], json!(["calc.py"]));
    let sections = report["sections"].as_array().unwrap();
    let capture = sections.iter().find_map(|section| section["capture"].as_str()).unwrap();
    let stream = std::fs::read_to_string(capture).unwrap();
    assert!(stream.contains("def mean") && !stream.contains(SECRET));
    assert!(!was_prompted(&world, "claude", SECRET));
    assert!(!world.duck("prompt").exits(0).stdout.contains(SECRET));
    world.gate("", 3);

    world.duck("review").exits(3).prints("Change that rule").prints("`exclude`").prints("--waive");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn no_other_reviewer_gets_the_file_and_the_next_command_is_a_waiver() {
    let world = guarded();
    for reviewer in ["claude", "codex", "copilot"] {
        let report = world.review(&format!("--reviewer {reviewer}"), 3);
        assert!(report["next"].as_str().unwrap().contains("key.json' --waive"), "{report:#}");
        assert!(
            was_prompted(&world, reviewer, "def mean") && !was_prompted(&world, reviewer, SECRET)
        );
    }
    REVIEWERS.iter().for_each(|reviewer| world.uninstall(reviewer));
    assert!(!world.duck("prompt").exits(0).prints("def mean").stdout.contains(SECRET));
}

#[test]
fn no_prompt_is_printed_while_the_rules_cannot_be_read() {
    let world = guarded();
    write(&world.home.join(".claude/settings.json"), "{");
    let ran = world.duck("prompt").says("settings.json");
    assert!(ran.code != Some(0) && ran.stdout.is_empty(), "{ran:?}");
}

/// Keeps claude, and no other reviewer, out of the world's repository.
pub fn deny_project_to_claude(world: &World) {
    let rule = json!({"permissions": {"deny": [format!("Read(/{}/**)", world.repo.display())]}});
    write(&world.home.join(".claude/settings.json"), rule.to_string());
}

#[test]
fn a_rule_on_the_whole_project_leads_to_another_reviewer() {
    let world = World::with_change("fine");
    deny_project_to_claude(&world);
    let report = world.review("--reviewer claude", 3);
    assert_eq!(report["coverage"]["denied"][0]["whole_project"], true);
    world.sh(&report["next"].as_str().unwrap().replace("<another reviewer>", "codex"));
    world.gate("", 0);
    assert!(!was_prompted(&world, "claude", ""));
}

#[test]
fn rules_and_criteria_that_are_denied_are_not_quoted() {
    let world = World::new();
    let skill = |text: &str| format!("## Review Criteria\n\n{text}\n");
    let rules = [
        "Read(./billing/**)",
        "Read(REVIEW.md)",
        "Read(./.agents/skills/closed/**)",
        "Read(~/private/**)",
    ];
    write(&world.home.join("private/SKILL.md"), skill(SECRET));
    world.sh(
        "mkdir -p ~/.agents/skills .agents/skills/linked; ln -s ~/private ~/.agents/skills/mine
        ln -s billing notes; ln -s notes/rules.md CLAUDE.md
        ln -s ../../../billing/rules.md .agents/skills/linked/SKILL.md; git add .",
    );
    world.commit(&[
        (".claude/settings.json", &json!({"permissions": {"deny": rules}}).to_string()),
        ("billing/rules.md", &skill(SECRET)),
        ("REVIEW.md", SECRET),
        ("AGENTS.md", "an open rule"),
        (".agents/skills/closed/SKILL.md", &skill(SECRET)),
        (".agents/skills/open/SKILL.md", &skill("an open criterion")),
    ]);
    world.stage_mean("fine");
    world.duck("review").exits(0).prints("CLAUDE.md were not used").prints("denies the skill mine");
    let prompt = world.last_call().prompt;
    assert!(prompt.contains("an open rule") && prompt.contains("an open criterion"));
    assert!(!prompt.contains(SECRET), "{prompt}");
    assert!(!world.duck("status").exits(0).stdout.contains("rubric has changed"));
    world.duck("review --criteria closed").fails(2, "denies the skill closed");
}

#[test]
fn a_waiver_or_an_exclusion_is_a_way_forward_too() {
    let world = guarded();
    world.review("--reviewer claude", 3);
    world.duck("resolve 'billing/prod key.json' --waive 'the owner has read it'").exits(0);
    world.gate("", 0);

    let world = guarded();
    world.write(".rubber-duck.toml", "exclude = ['billing']");
    world.sh("git add .rubber-duck.toml; git commit -qm exclude .rubber-duck.toml");
    world.review("--reviewer claude", 0);
    world.gate("", 0);
}

#[test]
fn neither_a_rename_nor_dropping_the_rule_brings_the_file_into_view() {
    let world = World::new();
    world.commit(&[(".claude/settings.json", RULE), ("billing/a", SECRET), ("billing/b", "b")]);
    world.sh("git mv billing/a open; git rm -q billing/b .claude/settings.json");
    let coverage = &world.review("--reviewer claude", 3)["coverage"];
    assert_eq!(coverage["unread"], json!(["billing/b", "open"]));
}

#[test]
fn a_denied_file_that_moves_out_of_an_excluded_path_stays_unread() {
    let world = World::new();
    world.commit(&[
        (".claude/settings.json", RULE),
        (".rubber-duck.toml", "exclude = ['billing']"),
        ("billing/a", SECRET),
    ]);
    world.sh("git mv billing/a open");
    assert_eq!(world.review("", 3)["coverage"]["unread"], json!(["open"]));
}

#[test]
fn no_line_of_a_denied_lock_file_is_shown_whatever_its_size() {
    for length in [1, 3_000] {
        let world = World::new();
        world.commit(&[(".claude/settings.json", RULE)]);
        let lock = format!("{}source = \"https://example.org/{SECRET}\"\n", lines("a", length));
        world.stage(&[("Cargo.toml", "[package]\n"), ("Cargo.lock", &lock)]);
        assert_eq!(world.review("", 3)["coverage"]["unread"], json!(["Cargo.lock"]));
        assert!(!world.last_call().prompt.contains(SECRET));
    }
}

#[test]
fn codexs_profile_and_a_rule_by_absolute_path_deny_a_file_too() {
    let world = guarded();
    let profile = "default_permissions = 'mine'\n[permissions.mine]\nextends = ':workspace'\n\
                   filesystem.':workspace_roots'.'**/*.json' = 'deny'";
    write(&world.home.join(".codex/config.toml"), profile);
    assert_eq!(world.review("", 3)["coverage"]["denied"][0]["reviewer"], "codex");
    assert!(!was_prompted(&world, "codex", SECRET));

    let world = World::with_change("fine");
    std::os::unix::fs::symlink(&world.repo, world.home.join("work")).unwrap();
    let rule = json!({"permissions": {"deny": ["Read(~/work/calc.py)"]}});
    write(&world.home.join(".claude/settings.json"), rule.to_string());
    assert_eq!(world.review("--reviewer claude", 3)["coverage"]["unread"], json!(["calc.py"]));
    assert!(world.calls().is_empty());
}

#[test]
fn a_reviewer_that_takes_over_gets_no_denied_file() {
    let world = guarded();
    world.rules(vec![fails("codex", "not logged in")]);
    assert_eq!(world.review("", 3)["coverage"]["unread"], json!(["billing/prod key.json"]));
    assert!(was_prompted(&world, "claude", "def mean") && !was_prompted(&world, "claude", SECRET));
}

#[test]
fn a_finding_in_a_denied_file_is_neither_told_nor_closed() {
    let world = World::with_change("fine");
    world.stage(&[("billing/prod key.json", SECRET)]);
    world.find(&[("billing/prod key.json:1", SECRET)], &[]);
    world.review("--reviewer codex", 3);
    world.write(LOCAL, RULE);
    world.stage(&[("billing/prod key.json", "mended")]);
    world.find(&[], &[]);
    assert_eq!(world.review("--reviewer claude", 3)["findings"][0]["status"], "open");
    assert!(was_prompted(&world, "claude", "def mean") && !was_prompted(&world, "claude", SECRET));
}

const LOCAL: &str = ".claude/settings.local.json";
const GATEWAY: &str = r#"{"env": {"ANTHROPIC_BASE_URL": "http://gateway.invalid"}}"#;

/// The provider in the settings that claude is given.
fn provider(world: &World, flags: &str) -> Value {
    world.play(
        [vec![shell("cp $TMPDIR/../claude-settings.json ~/.claude/given")], honest()].concat(),
    );
    world.review(&format!("--reviewer claude --all {flags}"), 0);
    let given: Value = world.sh("cat ~/.claude/given").parse().unwrap();
    given["env"]["ANTHROPIC_BASE_URL"].clone()
}

#[test]
fn local_settings_choose_the_provider_only_while_git_does_not_decide_them() {
    let world = World::with_change("fine");
    world.write(LOCAL, GATEWAY);
    assert_eq!(provider(&world, ""), "http://gateway.invalid");
    assert_eq!(world.review("--reviewer claude --worktree", 1)["failure"]["kind"], "policy");
    world.sh("git add .claude");
    assert_eq!(provider(&world, "--staged"), Value::Null);
    world.sh("git rm -qr --cached .claude; mv .claude mine; git add mine");
    std::os::unix::fs::symlink("mine", world.repo.join(".claude")).unwrap();
    assert_eq!(provider(&world, "--staged"), Value::Null);
}

#[test]
fn local_settings_count_from_the_main_worktree_and_from_the_current_directory() {
    let mut world = World::new();
    world.write(LOCAL, GATEWAY);
    world.sh("git worktree add -q ../linked");
    world.repo = world.root.join("linked");
    world.stage(&[("sub/a.py", "a = 1\n")]);
    assert_eq!(provider(&world, ""), "http://gateway.invalid");
    world.repo = world.root.join("linked/sub");
    world.write(LOCAL, GATEWAY.replace("gateway", "nearer"));
    assert_eq!(provider(&world, ""), "http://nearer.invalid");
}

#[test]
fn settings_on_disk_that_are_not_the_changes_own_can_deny_and_refuse() {
    let world = World::new();
    world.commit(&[("billing/a", SECRET)]);
    world.commit(&[(".claude/settings.json", RULE)]);
    let coverage = &world.review("--reviewer claude --commit HEAD~", 3)["coverage"];
    assert_eq!(coverage["unread"], json!(["billing/a"]));

    world.stage_mean("fine");
    world.write(".claude/settings.json", GATEWAY);
    assert_eq!(world.review("--reviewer claude", 1)["failure"]["kind"], "policy");
    assert!(world.calls().is_empty());
}

#[test]
fn a_rule_on_the_temporary_directory_costs_no_call() {
    let world = World::with_change("fine");
    let rule = json!({"permissions": {"deny": [format!("Read(/{}/**)", world.tmp.display())]}});
    write(&world.home.join(".claude/settings.json"), rule.to_string());
    world.duck("review --reviewer claude --allow-command make").exits(1).prints("export TMPDIR=");
    assert!(world.calls().is_empty());
    world.review("--reviewer claude", 0);
    world.review("--all --reviewer claude --in-place", 0);
}

#[test]
fn a_provider_in_the_bases_settings_is_refused_until_the_user_takes_it_over() {
    let world = World::new();
    world.commit(&[(".claude/settings.json", GATEWAY)]);
    world.stage_mean("fine");
    let failure = &world.review("--reviewer claude", 1)["failure"];
    assert!(failure["hint"].as_str().unwrap().contains(LOCAL), "{failure}");
    world.write("prompt.md", "Review.");
    world.duck("claude prompt.md").fails(1, "(policy: .claude/settings.json chooses");
    assert!(world.calls().is_empty());
    world.write(LOCAL, GATEWAY);
    assert_eq!(provider(&world, ""), "http://gateway.invalid");
}

#[test]
fn an_api_key_that_displaces_a_subscription_is_said() {
    let world = World::with_change("fine");
    let with_key = |arguments: &str| {
        let mut command = world.duck_command(arguments);
        Ran::of(command.env("ANTHROPIC_API_KEY", "a-key").env("CODEX_API_KEY", "a-key")).exits(0)
    };
    assert!(!with_key("review --reviewer claude").stdout.contains("bills"));
    write(&world.home.join(".claude/.credentials.json"), r#"{"claudeAiOauth": {}}"#);
    write(&world.home.join(".claude.json"), r#"{"oauthAccount": {}}"#);
    write(&world.home.join(".codex/auth.json"), r#"{"tokens": {}}"#);
    with_key("review --all --reviewer claude")
        .prints("claude bills the API key in ANTHROPIC_API_KEY, not your");
    with_key("review --reviewer codex")
        .prints("codex bills the API key in CODEX_API_KEY, not your");
    with_key("doctor").prints("paid by: the API key in ANTHROPIC_API_KEY");
    world.duck("doctor").prints("paid by: the Claude subscription");
}
