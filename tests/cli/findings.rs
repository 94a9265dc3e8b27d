//! A finding's life on its change: fixes, repeats and decisions. `rule.rs` has which change that is.

use serde_json::json;

use crate::support::{World, lines, statuses};

/// `F1` is open on a staged change, and the reviewer will not see it again.
fn accused() -> World {
    let world = World::new();
    world.commit(&[("app.py", &lines("a", 30))]);
    world.stage(&[("app.py", &(lines("a", 30) + "x # BUG: wrong\n"))]);
    world.review("", 3);
    world.find(&[], &[]);
    world
}

const EDIT: &str = "echo more >> app.py; git add -u";
const REWRITE: &str = "sed -i 's/^x .*/another/' app.py; git add -u";
const MOVE_MAIN: &str = "git switch -q main; sed -i '1i import os' app.py; git commit -qam moved";

#[test]
fn a_cherry_pick_to_another_base_brings_the_finding_and_costs_nothing() {
    let world = accused();
    world.sh(&format!("git switch -qc topic; git commit -qm bug; {MOVE_MAIN}; git switch -qc other; git cherry-pick topic"));
    let report = world.review("", 3);
    assert_eq!((statuses(&report), &report["reviewer_calls"]), ("F1 open".to_owned(), &json!(0)));
}

#[test]
fn what_the_base_did_to_the_file_is_no_fix() {
    let world = accused();
    world.sh(&format!("git switch -qc topic; git commit -qm bug; {MOVE_MAIN}; git switch -q topic; git rebase -q main"));
    assert_eq!(statuses(&world.review("--all", 3)), "F1 open");
}

#[test]
fn a_finding_follows_a_new_file_that_is_renamed_and_edited() {
    let world = World::new();
    world.stage(&[("new.py", &(lines("a", 20) + "x # BUG: wrong\n"))]);
    world.review("", 3);
    world.sh("git mv new.py moved.py; echo more >> moved.py; git add -u");
    let report = world.review("", 3);
    assert_eq!(
        (statuses(&report), &report["findings"][0]["path"]),
        ("F1 open".to_owned(), &json!("moved.py"))
    );
}

#[test]
fn a_fix_that_is_undone_beside_other_edits_opens_the_finding() {
    let world = accused();
    world.sh(&format!("git commit -qm bug; {REWRITE}; rubber-duck review; git commit -qm fix"));
    world.sh("sed -i '1i import os' app.py; git add -u; rubber-duck review; git commit -qm more; git revert -n HEAD~");
    world.duck("gate").exits(3).prints("F1");

    let world = accused();
    world.sh(
        "echo guard >> calc.py; git add -u; rubber-duck resolve F1 --fixed; rubber-duck review",
    );
    world.sh("git stash -q; sed -i '1i import os' calc.py; git commit -qam moved; git stash pop -q; git add -u");
    assert_eq!(world.gate("", 3)["findings"], json!([]));
    world.sh("git restore -SW calc.py");
    world.duck("gate").exits(3).prints("F1");
    assert_eq!(statuses(&world.review("--all", 3)), "F1 open");
}

#[test]
fn what_fresh_raises_again_does_not_undo_another_branchs_rejection() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.sh("rubber-duck resolve F1 --reject no; git commit -qm mean; git switch -qc topic");
    assert_eq!(statuses(&world.review("--fresh --base HEAD~", 3)), "F2 open");
    world.duck("gate --base HEAD~").exits(3).prints("F2");
    world.sh("git switch -q main; rubber-duck gate --base HEAD~");
}

#[test]
fn undoing_a_fix_in_another_file_opens_the_finding_whatever_else_has_changed() {
    for undo in ["git rm -qf guard.py", "git commit -qm all; git rm -q guard.py"] {
        let world = accused();
        world.stage(&[("guard.py", "assert x\n")]);
        world.sh("rubber-duck resolve F1 --fixed; rubber-duck review");
        world.stage(&[("notes.md", "more work\n")]);
        world.sh(&format!("rubber-duck review; {undo}"));
        world.duck("gate").exits(3).prints("F1");
        world.duck("status").exits(3).prints("1 finding open");
        world.duck("resolve F1 --reject 'not needed after all'").exits(0);
    }
}

#[test]
fn a_mode_change_can_be_the_fix() {
    let world = accused();
    world.sh("chmod +x app.py; git add -u");
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
    world.sh("chmod -x app.py; git add -u");
    assert_eq!(statuses(&world.review("", 3)), "F1 open");
}

#[test]
fn one_claim_at_two_places_is_two_findings_in_every_round() {
    let world = World::new();
    world.stage(&[("db.py", &lines("a", 60))]);
    let at = |places: &[&'static str]| {
        Vec::from_iter(places.iter().map(|place| (*place, "concatenated")))
    };
    world.find(&at(&["db.py:5", "db.py:6", "db.py:50", "db.py:50"]), &[]);
    assert_eq!(statuses(&world.review("", 3)), "F1 open, F2 open, F3 open");
    world.stage(&[("db.py", &(lines("b", 45) + &lines("a", 60)))]);
    world.find(&at(&["db.py:50", "db.py:95"]), &[]);
    assert_eq!(statuses(&world.review("", 3)), "F1 open, F2 fixed, F3 open");
}

#[test]
fn a_blocker_is_never_taken_for_a_settled_note() {
    for decision in ["--defer later", "--reject no"] {
        let world = World::with_change("NIT: unchecked input");
        world.review("", 3);
        world.duck(&format!("resolve F1 {decision}")).exits(0);
        world.find(&[("calc.py:4", "unchecked input")], &[]);
        assert!(statuses(&world.review("--all", 3)).ends_with("F2 open"));
    }
}

#[test]
fn a_rejection_covers_its_code_and_no_later_code() {
    let world = accused();
    world.sh(
        "rubber-duck resolve F1 --reject 'callers check'; sed -i '1i import os' app.py; git add -u",
    );
    world.find(&[("app.py:32", "wrong")], &[]);
    world.duck("review").exits(0).prints("F1 stays rejected");

    world.sh(EDIT);
    world.find(&[("app.py:33", "wrong")], &[]);
    assert_eq!(statuses(&world.review("", 3)), "F1 rejected, F2 open");
    world.sh("sed -i 's/^x /y /; /^more/d' app.py; git add -u");
    world.find(&[("app.py:32", "wrong")], &[]);
    assert!(statuses(&world.review("", 3)).ends_with("open"));
    assert!(world.last_call().prompt.contains("(its lines have been edited since)"));
}

#[test]
fn a_fix_that_is_not_staged_is_named() {
    let world = accused();
    assert!(!world.duck("gate").stdout.contains("git add"));
    world.sh("echo fixed >> app.py; echo unrelated >> calc.py");
    for command in ["review", "status", "gate"] {
        world.duck(command).exits(3).prints("git add app.py\n");
    }
}
