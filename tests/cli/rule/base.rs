//! Rule 4: what the base already has holds nothing up.

use super::*;

/// As `accused`, with `topic` merged into `main`, and a new branch from there.
fn merged(before: &str, after: &str, merge: &str) -> World {
    let world = accused(before, after);
    world.sh(&format!("git commit -qm bug; {MOVE_MAIN}; git merge -q {merge} topic; git commit -q --allow-empty -m merged; git switch -qc mine"));
    world
}

#[test]
fn what_the_base_has_holds_nothing_up_is_not_called_fixed_and_is_in_the_log() {
    for (before, after) in FAULTS {
        for (merge, steps) in [("--no-commit", MORE), ("--squash", "git mv app.py moved.py")] {
            let world = merged(before, after, merge);
            world.sh(steps);
            world.find(&[], &[]);
            let report = world.review("", 0);
            assert_eq!(json!([statuses(&report), report["round"]]), json!(["", 1]), "{after:?}");
            assert!(!world.duck("gate").exits(0).stdout.contains("F1"));
            let log = &world.duck("log --open --format json").json("log")["open"][0];
            assert_eq!(
                json!([log["id"], log["branch"], log["in_base"]]),
                json!(["F1", "topic", true])
            );
        }
    }
    let world = merged("", "return None\n", "--squash");
    assert!(!is_held_up(&world, "echo 'return None' >> app.py; git add -u"));
    world
        .duck("log --open")
        .prints("topic  staged changes against HEAD")
        .prints("F1 app.py:21: wrong (the defect is already in HEAD)");
    world.sh("rubber-duck resolve F1 --reject 'it is wanted'");
    world.duck("log --open").prints("No finding is open.");
}

#[test]
fn the_base_keeps_a_finding_when_the_lines_beside_it_are_edited_or_its_file_is_renamed() {
    let world = accused("", "return None\n");
    world.sh("sed -i '21i # A remark.' app.py; git commit -qam bug");
    assert!(!is_held_up(&world, "sed -i 21d app.py; echo 'return None' >> app.py; git add -u"));
    world.sh(
        "git mv app.py core.py; git commit -qm moved; sed -i '21s/.*/another/' core.py; git add -u",
    );
    world.duck("gate").prints("so it holds nothing up: F1 core.py");
}

#[test]
fn status_holds_a_committed_finding_against_the_branch_until_that_is_merged() {
    let world = accused("", BUG);
    world.try_sh("git commit -qm bug; rubber-duck status").exits(3);
    world.review("--base main", 3);
    world.sh("git branch -qf main; rubber-duck gate --base main; rubber-duck status");
}

#[test]
fn a_change_that_rewrites_the_bases_lines_gets_a_note_and_a_ruling() {
    let rewrite = |to: &str| format!("sed -i '22s/.*/{to}/' app.py; git add -u");
    let world = merged("", BUG, "--squash");
    world.sh(&rewrite("another"));
    world.duck("gate").prints("so it holds nothing up: F1 app.py:21");
    world.play(ruling(&[("F1", "holds")]));
    let held = &world.review("", 0)["findings"][0];
    assert_eq!(json!([held["status"], held["in_base"], held["line"]]), json!(["open", true, 22]));
    assert!(world.last_call().prompt.contains("Find every defect"));
    world.duck("status").exits(0).prints("Open from earlier changes");
    world
        .sh(&format!("git commit -qm edit; rubber-duck gate --base main; {}", rewrite("repaired")));
    world.play(ruling(&[("F1", "fixed")]));
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
    world.sh("git commit -qm fix");
    world.duck("log --open").prints("No finding is open.");
}

#[test]
fn the_user_can_ask_for_a_ruling_on_a_finding_of_the_base() {
    let world = merged("", BUG, "--squash");
    world.sh("echo guard > guard.py; git add -A; rubber-duck resolve F1 --fixed");
    world.play(ruling(&[("F1", "fixed")]));
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
}

#[test]
fn a_look_at_an_old_commit_or_at_another_branchs_blocks_no_later_work() {
    for (history, commit) in [
        ("git commit -qm bug; sed -i 's/BUG/later/' calc.py; git commit -qam later", "HEAD~"),
        ("git commit -qm bug", "HEAD"),
        ("git switch -qc theirs; git commit -qm bug; git switch -q main", "theirs"),
    ] {
        let world = World::with_change("BUG: Ask the owner: is it wrong?");
        world.sh(history);
        world.review(&format!("--commit {commit}"), 4);
        world.sh("sed -i '1i import os' calc.py; git add -u");
        assert_eq!(world.review("", 0)["round"], 1, "{history}");
        assert!(world.last_call().prompt.contains("Find every defect"));
        world.gate("", 0);
    }
}
