//! Several reviewers on one change.

use serde_json::{Value, json};

use crate::support::script::{Rule, Step, honest};
use crate::support::{World, compacted, lines, ruling, shell, statuses, verdict};

const BOTH: &str = "--reviewer codex --reviewer claude";

pub fn by(name: &str, steps: Vec<Step>) -> Rule {
    Rule { reviewer: Some(name.into()), steps, ..Rule::default() }
}

fn finds(name: &str, blocking: &[(&str, &str)], non_blocking: &[(&str, &str)]) -> Rule {
    by(name, vec![Step::LookAround, verdict(blocking, non_blocking)])
}

/// The paid calls so far, of codex and of claude.
pub fn calls(world: &World) -> [usize; 2] {
    ["codex", "claude"]
        .map(|name| world.calls().iter().filter(|call| call.reviewer == name).count())
}

fn finding_of<'a>(report: &'a Value, reviewer: &str) -> &'a Value {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["reviewer"] == reviewer)
        .unwrap()
}

#[test]
fn they_review_side_by_side_and_a_pass_is_not_paid_for_again() {
    let world = World::with_change("new");
    let meeting = |own: &str, other: &str| {
        let wait = shell(&format!(
            "touch $HOME/{own}/here; until [ -e $HOME/{other}/here ]; do sleep 0.05; done"
        ));
        [vec![wait], honest()].concat()
    };
    world.sh("mkdir -p $HOME/.claude $HOME/.codex/sessions");
    world.rules(vec![
        by("codex", meeting(".codex/sessions", ".claude")),
        by("claude", meeting(".claude", ".codex/sessions")),
    ]);
    assert_eq!(world.review(&format!("{BOTH} --dry-run"), 0)["planned"]["calls"], 2);
    world.duck(&format!("review {BOTH} --max-calls 1")).fails(2, "this review takes 2 calls");

    let report = world.review(&format!("{BOTH} --reviewer codex --stall 30"), 0);
    assert_eq!(
        json!([report["reviewers"], report["coverage"]["read"], report["round"]]),
        json!([["codex", "claude"], ["calc.py"], 1])
    );
    world.gate("", 0);
    for flags in [BOTH, "--reviewer claude", ""] {
        world.review(flags, 0);
    }
    assert_eq!(calls(&world), [1, 1]);
}

#[test]
fn the_findings_are_the_union_and_those_at_one_place_are_shown_together() {
    let world = World::with_change("new");
    world.stage(&[("other.py", "x = 1\n")]);
    world.rules(vec![
        finds("codex", &[("calc.py:4", "Divides by zero."), ("other.py:1", "Unused.")], &[]),
        finds("claude", &[], &[("calc.py:4", "Divides by zero.")]),
    ]);
    let report = world.review(BOTH, 3);
    let [ours, theirs] = ["codex", "claude"].map(|name| finding_of(&report, name));
    assert_eq!(
        [&ours["same_place"], &theirs["same_place"]],
        [&json!([theirs["id"]]), &json!([ours["id"]])]
    );

    let text = world.duck("status").exits(3).stdout;
    let at = |words: &str| text.find(words).unwrap_or_else(|| panic!("{words} is not in {text}"));
    assert!(
        at("calc.py:4 (high) (by codex) (same place as")
            < at("calc.py:4 (medium) (by claude) (non-blocking)")
    );
    assert!(at("(by claude)") < at("other.py:1 (high) (by codex)\n"));

    world.duck("resolve F1-F3 --reject 'by design'").exits(0);
    world.gate("", 0);
    assert_eq!(calls(&world), [1, 1]);
}

#[test]
fn if_one_fails_there_is_no_pass_and_only_that_one_is_paid_again() {
    for failing in [vec![Step::Exit(1)], compacted(honest())] {
        let world = World::with_change("new");
        world.rules(vec![by("claude", failing)]);
        let failed = world.duck(&format!("review {BOTH}"));
        assert!(
            matches!(failed.code, Some(1 | 3)) && failed.stdout.contains("(claude)"),
            "{failed:?}"
        );
        world.gate("", 3);
        let [codex, claude] = calls(&world);

        world.rules(Vec::new());
        world
            .duck("review")
            .exits(0)
            .prints("codex has already reviewed this version of the change, so it was not called");
        assert_eq!([codex, calls(&world)[0], calls(&world)[1]], [1, 1, claude + 1]);
        world.gate("", 0);
    }
}

#[test]
fn each_member_owes_its_own_call_across_sections() {
    let world = World::new();
    world.configure("section_kb = 10");
    world.stage(&[("a/one.py", &lines("one", 150)), ("b/two.py", &lines("two", 150))]);
    let crossing = Some("What each section's reviewer concluded".to_owned());
    world.rules(vec![Rule { prompt_has: crossing, ..by("claude", vec![Step::Exit(1)]) }]);
    world.review(BOTH, 1);
    assert_eq!(calls(&world), [3, 4]);
    world.gate("", 3);

    world.rules(Vec::new());
    world.review("", 0);
    assert_eq!(calls(&world), [3, 5]);
}

/// claude has raised F1 in a panel, and the file has been edited since.
fn with_a_fix_to_check() -> World {
    let world = World::with_change("first");
    world.rules(vec![finds("claude", &[("calc.py:4", "Divides by zero.")], &[])]);
    world.review(BOTH, 3);
    world.stage_mean("second");
    world
}

#[test]
fn a_fix_is_checked_by_the_reviewer_that_raised_it() {
    let world = with_a_fix_to_check();
    world.rules(vec![by("claude", vec![Step::Exit(1)])]);
    assert_eq!(statuses(&world.review("", 1)), "F1 open");

    world.rules(Vec::new());
    let report = world.review("", 0);
    assert_eq!(
        (statuses(&report).as_str(), report["findings"][0].get("checked_by")),
        ("F1 fixed", None)
    );
    for call in world.calls().iter().skip(2) {
        assert_eq!(call.prompt.contains("## Findings to rule on"), call.reviewer == "claude");
    }
}

#[test]
fn a_member_that_finds_the_fix_bad_has_a_finding_of_its_own_whoever_answers_first() {
    for slow in ["codex", "claude"] {
        let world = with_a_fix_to_check();
        let mut rules =
            vec![finds("claude", &[], &[]), finds("codex", &[("calc.py:4", "[F1] Still.")], &[])];
        let late = rules.iter_mut().find(|rule| rule.reviewer.as_deref() == Some(slow)).unwrap();
        late.steps.insert(0, Step::SleepMs(700));
        world.rules(rules);
        let report = world.review("", 3);
        let statuses = ["claude", "codex"].map(|name| &finding_of(&report, name)["status"]);
        assert_eq!(statuses, ["fixed", "open"]);
    }
}

#[test]
fn only_the_user_puts_another_in_its_place_and_that_is_on_record() {
    let world = with_a_fix_to_check();
    world.rules(Vec::new());
    world
        .duck("review --fresh")
        .exits(3)
        .prints("claude raised F1 in a panel, so only claude checks the fix");
    world.gate("", 3);

    let report = world.review("--reviewer codex --reviewer copilot", 0);
    assert!(report["findings"][0]["checked_by"].is_string());
    world.duck("status").prints(" in place of claude)");
}

#[test]
fn a_stand_in_that_rules_holds_keeps_it_open_whoever_else_rules_fixed() {
    for slow in ["codex", "copilot"] {
        let world = with_a_fix_to_check();
        let mut rules = vec![finds("codex", &[], &[]), by("copilot", ruling(&[("F1", "holds")]))];
        let late = rules.iter_mut().find(|rule| rule.reviewer.as_deref() == Some(slow)).unwrap();
        late.steps.insert(0, Step::SleepMs(700));
        world.rules(rules);
        assert_eq!(statuses(&world.review("--reviewer codex,copilot", 3)), "F1 open");
        world.duck("gate").exits(3).prints("F1");
    }
}

#[test]
fn the_settings_may_name_the_panel_and_a_model_is_one_reviewers() {
    let world = World::with_change("new");
    world.review("--reviewer codex", 0);
    world.configure("reviewer = ['codex', 'claude']");
    assert_eq!(world.review("", 0)["reviewers"], json!(["codex", "claude"]));
    assert_eq!(calls(&world), [1, 1]);

    world.duck("review --model m").fails(2, "--model is one reviewer's");
    world.configure("reviewer = 'claude'\nmodel = 'opus'");
    world.review(&format!("{BOTH} --all"), 0);
    for call in world.calls().iter().skip(2) {
        assert_eq!(call.arguments.contains(&"opus".to_owned()), call.reviewer == "claude");
    }

    world.configure("reviewer = ['codex', 'claude']");
    world.uninstall("claude");
    world.duck("review --all").fails(2, "reviewer binary not found: claude");
    world.duck("doctor").exits(2).prints("the settings name claude");
    assert_eq!(calls(&world), [2, 2]);
}

#[test]
fn a_file_that_one_must_not_read_goes_to_no_member() {
    let world = World::new();
    world
        .commit(&[(".claude/settings.json", r#"{"permissions": {"deny": ["Read(private.py)"]}}"#)]);
    world.stage(&[("private.py", "hidden = 1\n"), ("public.py", "shown = 1\n")]);
    world.duck(&format!("review {BOTH}")).exits(3).prints("Next: rubber-duck resolve private.py");
    assert!(world.calls().iter().all(|call| !call.prompt.contains("hidden = 1")));
    world.gate("", 3);
    world.duck("resolve private.py --waive 'the owner has read it'").exits(0);
    world.gate("", 0);
    assert_eq!(calls(&world), [1, 1]);
}

#[test]
fn a_waiver_stands_for_every_member() {
    let world = World::with_change("new");
    world.configure("section_kb = 4");
    world.stage(&[("huge.py", &lines("huge", 1_000))]);
    assert_eq!(world.review(BOTH, 3)["coverage"]["too_large"], json!(["huge.py"]));
    world.duck("resolve huge.py --waive generated").exits(0);
    world.duck("status").exits(0);
    world.gate("", 0);
    world.review(BOTH, 0);
    assert_eq!(calls(&world), [1, 1]);
}

#[test]
fn a_waiver_releases_a_member_that_is_down() {
    let world = World::with_change("new");
    world.rules(vec![by("claude", vec![Step::Exit(1)])]);
    world.review(BOTH, 1);
    world.duck("resolve calc.py --waive 'claude is down'").exits(0);
    let before = calls(&world);
    world.review("", 0);
    assert_eq!(calls(&world), before);
}
