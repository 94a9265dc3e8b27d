//! A panel that the settings name is needed whole.

use serde_json::json;

use crate::deny_rules::deny_project_to_claude;
use crate::panel::{by, calls};
use crate::printed_commands::next;
use crate::support::script::Step;
use crate::support::{World, lines};

const PANEL: &str = "reviewer = ['codex', 'claude']\n";
const PUSH: &str = "echo refs/heads/topic $(git rev-parse HEAD) refs/heads/topic $(git rev-parse main) | rubber-duck gate --pre-push";

/// On the branch `topic`, whose base has the panel and these further settings.
fn with_panel(settings: &str) -> World {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", &format!("{PANEL}{settings}"))]);
    world.sh("git switch -qc topic");
    world
}

#[test]
fn review_status_and_gate_all_wait_for_the_other_member_and_lead_to_it() {
    let awaited = json!([{"reviewer": "claude", "files": ["calc.py"]}]);
    for (is_users_own, follows) in [(false, "gate"), (true, "gate"), (true, "status")] {
        let world = if is_users_own { World::new() } else { with_panel("") };
        world.configure(if is_users_own { PANEL } else { "" });
        world.stage_mean("new");
        world.duck("gate").exits(3).prints("codex has yet to").prints("claude has yet to");

        let report = world.review("--reviewer codex", 3);
        assert_eq!(
            json!([report["state"], report["coverage"]["unread"], report["coverage"]["awaited"]]),
            json!(["files_unread", ["calc.py"], awaited])
        );
        assert_eq!(world.gate("", 3)["awaited"], awaited);
        let shut = world.duck(follows).exits(3).prints("claude has yet to read calc.py.");
        assert!(!shut.stdout.contains("changed since"), "{shut:?}");
        world.try_sh(next(&shut)).exits(0).prints("Next: git commit");
        world.gate("", 0);
        assert_eq!(calls(&world), [1, 1]);
    }
}

#[test]
fn members_may_read_one_after_the_other_and_an_outsider_stands_for_none() {
    let world = with_panel("");
    world.stage_mean("new");
    world.duck("review --reviewer copilot").exits(3).prints("unread by codex, claude");
    world.review("--reviewer claude", 3);
    world.review("--reviewer codex", 0);
    world.gate("", 0);
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);

    world.review("--reviewer codex", 0);
    world.stage_mean("edited");
    world.review("--reviewer codex", 3);
    world.stage(&[("other.py", "x\n")]);
    world.duck("status").exits(3).prints("Stale");
}

#[test]
fn the_next_step_works_under_a_settings_file_that_the_gate_does_not_read() {
    let world = World::with_change("new");
    world.configure(PANEL);
    world.write(".rubber-duck.toml", "reviewer = 'codex'");
    world.review("", 3);
    world.sh(next(&world.duck("gate").exits(3)));
    world.gate("", 0);
    assert_eq!(calls(&world), [1, 1]);
}

#[test]
fn each_member_needs_every_link_of_a_branch_and_of_a_push() {
    for gate in
        ["rubber-duck gate --base main", PUSH, "rubber-duck review --base main --reviewer codex"]
    {
        let world = with_panel("");
        for (note, reviewer) in [("one", "codex"), ("two", "codex,claude")] {
            world.stage_mean(note);
            world.duck(&format!("review --reviewer {reviewer}"));
            world.sh("git commit -qm step");
        }
        let shut = world.try_sh(gate).exits(3).prints("claude has yet to read calc.py");
        world.sh(next(&shut));
        world.sh(gate);
        assert_eq!(calls(&world), [2, 2]);
    }
}

#[test]
fn one_members_review_of_a_branch_does_not_cover_the_commit_of_its_fix() {
    let world = with_panel("");
    world.commit(&[("calc.py", "one # BUG: wrong\n")]);
    world.review("--reviewer codex", 3);
    world.stage(&[("calc.py", "two\n")]);
    let review = world.duck("review").exits(3).prints("unread by claude");
    world.gate("", 3);
    world.sh(next(&review));
    world.gate("", 0);
    assert_eq!(calls(&world), [2, 1]);
}

#[test]
fn a_waiver_is_the_way_past_a_member_that_is_down_for_just_its_step() {
    let world = with_panel("");
    world.stage_mean("one");
    world.rules(vec![by("claude", vec![Step::Exit(1)])]);
    world.review("", 1);
    assert_eq!(world.gate("", 3)["awaited"], json!([{"reviewer": "claude", "files": ["calc.py"]}]));
    world.review("--reviewer codex", 3);
    world.duck("resolve . --waive 'claude is down'").exits(0).prints("Next: git commit");
    world.duck("gate").exits(0).prints("calc.py: waived: claude is down");
    world.sh("git commit -qm one");

    world.rules(Vec::new());
    world.stage_mean("two");
    world.review("--reviewer codex", 3);
    world.sh("git commit -qm two");
    let before = calls(&world);
    world.sh(next(&world.duck("gate --base main").exits(3)));
    world.gate("--base main", 0);
    assert_eq!(calls(&world), [before[0], before[1] + 1]);
}

#[test]
fn a_skipped_file_needs_every_member_and_an_excluded_one_needs_none() {
    let world = with_panel("exclude = ['made.py']\nallow_waive = false\n");
    world.stage(&[("made.py", "x\n"), ("logo.png", "\0\0")]);
    world.review("--reviewer codex", 3);
    let shut = world.duck("gate").exits(3).prints("claude has yet to read logo.png.");
    assert!(!shut.stdout.contains("waive"), "{shut:?}");
    world.review("", 0);
    let gate = world.gate("", 0);
    assert_eq!(gate["excluded"], json!(["made.py"]));
    assert_eq!((gate["skipped"].as_array().unwrap().len(), gate.get("awaited")), (1, None));
}

#[test]
fn each_members_pass_carries_over_a_rebase() {
    let world = World::new();
    world.configure(PANEL);
    let text = |top: &str, end: &str| format!("{top}{}{end}", lines("a", 20));
    world.commit(&[("app.py", &text("", ""))]);
    world.sh("git switch -qc topic");
    world.commit(&[("app.py", &text("", "one\n"))]);
    world.review("", 0);
    world.sh("git switch -q main");
    world.commit(&[("app.py", &text("import os\n", ""))]);
    world.sh("git switch -q topic; git rebase -q main");
    assert_eq!(world.gate("--base main", 0)["carried"], true);
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
}

#[test]
fn a_member_that_may_not_work_here_leaves_the_change_to_the_others_and_a_denial_is_no_pass() {
    let world = with_panel("");
    deny_project_to_claude(&world);
    world.stage(&[("private.py", "hidden = 1\n")]);
    world.review("--reviewer claude", 3);
    assert_eq!(world.gate("", 3)["uncovered"], json!(["private.py"]));
    world.duck("review --reviewer codex,claude").exits(0).prints("keeps claude from this project");
    world.duck("gate").exits(0).prints("A deny rule has kept claude from private.py");
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
    assert_eq!(calls(&world), [1, 0]);
}

#[test]
fn a_file_that_is_denied_to_one_member_takes_a_waiver_and_no_reviewer_from_outside() {
    let world = with_panel("");
    world
        .commit(&[(".claude/settings.json", r#"{"permissions": {"deny": ["Read(private.py)"]}}"#)]);
    world.stage(&[("private.py", "hidden = 1\n")]);
    world.review("--reviewer copilot", 3);
    let review = world.duck("review --reviewer codex,claude").exits(3);
    assert_eq!(world.gate("", 3)["uncovered"], json!(["private.py"]));
    world.sh(&next(&review).replace("<why it needs no review>", "the owner has read it"));
    world.gate("", 0);
    assert!(world.calls().is_empty());
}

#[test]
fn a_file_that_a_push_adds_and_removes_again_needs_the_whole_panel_too() {
    let world = with_panel("");
    world.commit(&[("gone.py", "fine\n")]);
    world.sh("git rm -q gone.py; git commit -qm gone; rubber-duck review --commit HEAD~ --reviewer codex || :");
    world.try_sh(PUSH).exits(3).prints("gone.py");
    world.sh(&format!(
        "rubber-duck review --commit HEAD~ --reviewer codex --reviewer claude; {PUSH}"
    ));
}
