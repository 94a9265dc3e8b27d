//! The four rules for which findings hold a change up, and what they cost.

mod base;
mod edits;
mod work_and_fixes;

use serde_json::{Value, json};

use crate::support::script::Step;
use crate::support::{World, eventually, lines, ruling, shell, statuses, verdict, write};

const BUG: &str = "    return total(values) / len(values)\n";

/// `main` has `app.py` with `before` in its middle. On `topic`, a staged edit makes that `after`, and F1
/// is open on its first line.
fn accused(before: &str, after: &str) -> World {
    let world = World::new();
    let text = |middle: &str| lines("top", 20) + middle + &lines("bottom", 20);
    world.commit(&[("app.py", &text(before)), ("util.py", &lines("util", 20))]);
    world.sh("git switch -qc topic");
    world.stage(&[("app.py", &text(after))]);
    world.find(&[("app.py:21", "wrong")], &[]);
    world.review("", 3);
    world
}

/// A long line, a short one, a removal, a line that only moves, and one that is only indented.
const FAULTS: [(&str, &str); 5] = [
    ("", BUG),
    ("tls = 1\n", "tls = 0\n"),
    ("require_admin(user)\n", ""),
    ("check()\nfirst()\nsecond()\n", "first()\nsecond()\ncheck()\n"),
    ("commit()\n", "    commit()\n"),
];

const MORE: &str = "echo more >> app.py; git add -u";
const REWRITE: &str = "sed -i '21s/.*/another/' app.py; git add -u";
const MOVE_MAIN: &str = "git switch -q main; sed -i '1i import os' app.py; git commit -qam moved";

/// Whether F1 holds up the staged change, or else the branch. The gate, a review whose reviewer gives no
/// ruling, and the status after it must all say the same.
#[track_caller]
fn is_held_up(world: &World, steps: &str) -> bool {
    world.play(ruling(&[]));
    let place = world.sh(&format!("{steps}; pwd"));
    let run = |command: &str| world.try_sh(&format!("cd {place}; {command}"));
    let is_staged = run("git diff --cached --quiet").code == Some(1);
    let (gated, reviewed) =
        if is_staged { ("", "--staged") } else { ("--base main", "--base main") };
    let gate = run(&format!("rubber-duck gate {gated} --format json")).json("gate");
    let is_held_up = gate["findings"][0]["id"] == "F1";
    let code = if is_held_up { 3 } else { 0 };
    for command in [&format!("review {reviewed}"), "status", &format!("gate {gated}")] {
        let ran = run(&format!("rubber-duck {command}"));
        assert_eq!(ran.code, Some(code), "{steps}\n{ran:?}");
    }
    is_held_up
}

#[test]
fn a_review_has_the_finding_that_another_worktree_raises_meanwhile() {
    let world = World::with_change("BUG: wrong");
    world.sh("git worktree add -q ../w; cp calc.py ../w; git -C ../w add -u");
    let wait = shell(&format!("until [ -e {:?} ]; do sleep 0.05; done", world.home.join("go")));
    world.play(vec![Step::LookAround, wait, verdict(&[], &[])]);
    let slow = world
        .duck_command("review --format json")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the slow review starts", || world.calls().len() == 1);
    world.rules(Vec::new());
    let other = world.try_sh("cd ../w; rubber-duck review");
    write(&world.home.join("go"), "");
    let slow = slow.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&slow.stdout).unwrap();
    assert_eq!(
        (other.code, slow.status.code(), &*statuses(&report)),
        (Some(3), Some(3), "F1 open")
    );
    world.gate("", 3);
}

#[test]
fn the_gate_lists_a_rejected_blocker() {
    let world = accused("", BUG);
    world.sh("rubber-duck resolve F1 --reject 'callers check'; git commit -qm bug");
    world.duck("gate --base main").exits(0).prints("F1 app.py:21: wrong (reason: callers check)");
    world.sh(&format!("{MORE}; rubber-duck resolve app.py --waive why"));
    assert_eq!(world.gate("", 0)["rejected"], Value::Null);
}

#[test]
fn more_findings_take_no_more_calls_of_git() {
    let calls = |count: usize| {
        let world = World::new();
        let paths = Vec::from_iter((0..count).map(|number| format!("part{number}.py")));
        let stage =
            |text: &str| world.stage(&Vec::from_iter(paths.iter().map(|path| (&**path, text))));
        stage("start\n");
        world.sh("git commit -qm start");
        // Each file gets a finding of an abandoned branch, and one that is merged.
        for (branch, end) in [
            ("abandoned", "git switch -q main"),
            ("merged", "git switch -q main; git merge -q merged"),
        ] {
            world.sh(&format!("git switch -qc {branch}"));
            stage(&format!("start\n{branch} # BUG: wrong\n"));
            world.sh(&format!("rubber-duck review || :; git commit -qm bug; {end}"));
        }
        world.stage(&[("part0.py", &"x # BUG: new\n".repeat(count))]);
        world.review("", 3);
        world.sh("echo 'merged # BUG: wrong' >> part0.py; git add -u");
        ["gate", "status", "review --dry-run"].map(|command| {
            let trace = world.root.join(command);
            world.duck_command(command).env("GIT_TRACE", &trace).output().unwrap();
            std::fs::read_to_string(trace).unwrap().matches("built-in: git").count()
        })
    };
    let few = calls(5);
    assert!(few.iter().all(|count| *count > 2));
    assert_eq!(calls(60), few);
}
