//! When a reviewer gets only the edits since it last read, and when it gets a first round.

use serde_json::json;

use crate::support::script::{Call, Rule, Step, honest};
use crate::support::{World, compacted, lines, recording, statuses};

/// A staged file of 200 lines and a last one with this note.
fn stage(world: &World, note: &str) {
    world.stage(&[("app.py", &format!("{}x # {note}\n", lines("far", 200)))]);
}

/// codex has raised F1, and its fix is staged.
fn with_a_fix() -> World {
    let world = World::new();
    stage(&world, "BUG: wrong");
    world.review("", 3);
    stage(&world, "repaired");
    world
}

/// The call's method, and whether it was shown a line far from the fix.
fn kind(call: &Call) -> (&'static str, bool) {
    let method = if call.prompt.contains("Find every defect") { "first" } else { "later" };
    (method, call.diff().contains("far_7 "))
}

fn logged_out(reviewer: &str) -> Rule {
    let steps = vec![Step::Print(recording("codex/http-401.jsonl")), Step::Exit(1)];
    Rule { reviewer: Some(reviewer.to_owned()), steps, ..Rule::default() }
}

#[test]
fn a_later_round_gets_every_edit_and_nothing_else() {
    let world = with_a_fix();
    world.sh("sed -i '/^far_100 /d' app.py; chmod +x app.py; echo helper > new.py; git add -A");
    world.duck("review --dry-run").prints("a later round, 1 finding to rule on");
    assert_eq!(world.review("", 0)["coverage"]["read"], json!(["app.py", "new.py"]));
    let call = world.last_call();
    assert_eq!(kind(&call), ("later", false));
    for shown in
        ["-x # BUG: wrong", "200 +x # repaired", "-far_100 ", "new mode 100755", "1 +helper"]
    {
        assert!(call.diff().contains(shown), "{shown}: {}", call.diff());
    }
    for asked in ["The library question", "Personal information", "[F1] app.py:200: wrong"] {
        assert!(call.prompt.contains(asked), "{asked}");
    }
    world.gate("", 0);
}

#[test]
fn the_rounds_go_on_through_a_failure_a_new_branch_a_commit_and_convergence() {
    for steps in ["true", "git switch -qc topic", "git switch -qc topic; git commit -qm all"] {
        let world = with_a_fix();
        // Any review, even one that fails, notes that the work has moved to the new branch.
        world.play(vec![Step::Exit(1)]);
        let (steps, commit) = steps.split_once("; ").unwrap_or((steps, "true"));
        world.sh(steps);
        world.review("", 1);
        world.sh(commit);
        world.play(honest());
        world.review("", 0);
        assert_eq!(kind(&world.last_call()), ("later", false), "{steps}");
    }
    let world = with_a_fix();
    world.review("", 0);
    stage(&world, "NIT: vague");
    world.review("", 0);
    assert!(world.last_call().diff().contains("-x # repaired"));
}

#[test]
fn a_newcomer_and_all_get_a_first_round_and_still_rule() {
    for flags in ["--reviewer claude", "--model stronger", "--all", "--fresh"] {
        let world = with_a_fix();
        assert_eq!(statuses(&world.review(flags, 0)), "F1 fixed");
        assert_eq!(kind(&world.last_call()), ("first", true), "{flags}");
    }
}

#[test]
fn new_work_that_no_fix_explains_gets_a_first_round_and_the_rest_is_not_paid_for_again() {
    // The fix removes a line and adds one. Its finding explains 30 lines, but none in a new file.
    for (file, most) in [("app.py", 78), ("feature.py", 50)] {
        for (more, method, code) in [(most, "later", 0), (most + 1, "first", 3)] {
            let world = with_a_fix();
            world.write("../more", lines("new", more - 1) + "y # NIT: vague\n");
            world.sh(&format!("cat ../more >> {file}; git add {file}"));
            world.review("", code);
            assert_eq!(kind(&world.last_call()), (method, false), "{file}");
        }
    }
}

#[test]
fn findings_that_nobody_has_worked_on_explain_no_new_work() {
    let world = World::new();
    world.stage(&[("nits.py", &lines("a", 15).replace('\n', " # NIT: vague\n")), ("b.py", "b\n")]);
    world.review("", 3);
    world.stage(&[("b.py", &lines("new", 60))]);
    world.review("", 3);
    assert_eq!(kind(&world.last_call()).0, "first");
}

#[test]
fn a_reviewer_that_takes_over_gets_what_it_has_not_read() {
    let world = with_a_fix();
    world.rules(vec![logged_out("codex")]);
    world.review("", 0);
    assert_eq!(
        json!([world.last_call().reviewer, kind(&world.last_call())]),
        json!(["claude", ["first", true]])
    );

    // With codex down from the start, the loop must end all the same.
    let world = World::new();
    world.rules(vec![logged_out("codex")]);
    stage(&world, "BUG: wrong");
    world.review("", 3);
    stage(&world, "NIT: vague");
    world.review("", 0);
    assert_eq!(
        json!([world.last_call().reviewer, kind(&world.last_call())]),
        json!(["claude", ["later", false]])
    );
}

#[test]
fn a_takeover_counts_against_max_calls() {
    let world = World::with_change("fine");
    world.rules(vec![logged_out("codex")]);
    world.duck("review --max-calls 1").exits(1).prints("--reviewer claude");
    assert_eq!(world.calls().len(), 1);
    assert_eq!(world.review("--max-calls 2", 0)["reviewer_calls"], 2);
}

#[test]
fn a_call_that_lost_its_history_has_read_nothing() {
    let world = World::new();
    stage(&world, "BUG: wrong");
    world.play(compacted(honest()));
    world.review("--reviewer claude", 3);
    stage(&world, "repaired");
    world.play(honest());
    world.review("", 0);
    assert_eq!(kind(&world.last_call()), ("first", true));
}

#[test]
fn a_file_whose_base_has_moved_is_shown_against_its_new_base() {
    let world = World::new();
    world.commit(&[("app.py", "start\n")]);
    world.sh("git switch -qc topic");
    world.commit(&[("app.py", "start\nx # BUG: wrong\n")]);
    world.review("--base main", 3);
    world.sh("git switch -q main");
    world.commit(&[("app.py", "require_admin()\nstart\n")]);
    world.sh("git switch -q topic; git merge -q -s ours -m merged main");
    world.commit(&[("app.py", "start\nx # repaired\n")]);
    world.review("--base main", 0);
    assert!(world.last_call().diff().contains("-require_admin()"));
}

#[test]
fn other_work_on_the_same_file_is_no_earlier_round() {
    for away in ["git switch -qc one; git commit -qm one; git switch -qc two main", "git stash -q"]
    {
        let world = World::new();
        world.sh("echo given_up >> calc.py; git add -u; rubber-duck review");
        world.sh(&format!("{away}; echo 'y # NIT: vague' >> calc.py; git add -u"));
        world.review("", 3);
        assert!(!world.last_call().diff().contains("given_up"), "{away}");
    }
}

#[test]
fn a_files_past_findings_make_neither_the_prompt_nor_the_result_longer() {
    let world = World::new();
    let mut sizes = Vec::new();
    let mut text = String::new();
    for (name, count) in [("a", 10), ("b", 200)] {
        text += &lines(name, count).replace('\n', " # NIT: vague\n");
        world.stage(&[("app.py", &text)]);
        world.review("", 3);
        world.sh("rubber-duck resolve --impact low --reject 'our style'; git commit -qm more");
        text += "later\n";
        world.stage(&[("app.py", &text)]);
        let (printed, json) = (world.duck("review").exits(0).stdout, world.review("", 0));
        sizes.push([world.last_call().prompt.len(), printed.len(), json.to_string().len()]);
        world.sh("git commit -qm later");
    }
    assert!((0..3).all(|at| sizes[1][at] < sizes[0][at] * 11 / 10), "{sizes:?}");
}

#[test]
fn at_the_round_limit_each_next_step_works() {
    let next = |printed: String| printed.rsplit_once("Next: ").unwrap().1.trim().to_owned();
    for (commit, gate) in [("true", "gate"), ("git commit -qm work", "gate --base main")] {
        let world = World::new();
        world.configure("max_rounds = 1");
        world.sh("git switch -qc topic");
        world.stage_mean("BUG: divides by zero");
        world.sh(commit);
        world.duck("review").exits(4).prints("after 1 round, with F1 still open");
        world.stage_mean("repaired");
        world.sh(commit);
        world.duck("review").exits(4).prints("and calc.py not yet read");

        world.play(vec![Step::Exit(1)]);
        let failed = world.try_sh(&next(world.duck(gate).exits(3).stdout)).exits(1);
        world.play(honest());
        world.sh(&next(failed.stdout));
        world.duck(gate).exits(0);
    }
}
