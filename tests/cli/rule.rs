//! The four rules for which findings hold a change up, and what they cost.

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
fn a_finding_holds_up_every_change_that_makes_its_edit() {
    let commits = format!("git commit -qm bug; {MORE}; git commit -qm more");
    let forget =
        "git branch -qD topic; git reflog expire --expire=now --all; git gc -q --prune=now";
    for (before, after) in FAULTS {
        for steps in [
            format!("{commits}; {MOVE_MAIN}; git merge -q --squash topic >&2; {forget}"),
            format!(
                "{commits}; {MOVE_MAIN}; git switch -qc other; git cherry-pick topic~ >&2; git mv app.py moved.py; git commit -qm moved"
            ),
            format!("git stash -q; git worktree add -q ../w; cd ../w; git stash pop -q; {MORE}"),
        ] {
            assert!(is_held_up(&accused(before, after), &steps), "{after:?} {steps}");
        }
    }
}

#[test]
fn a_finding_holds_up_no_other_edit_of_its_file() {
    for (before, after) in FAULTS {
        let steps = format!("git commit -qm bug; git switch -qc other main; {MORE}");
        assert!(!is_held_up(&accused(before, after), &steps), "{after:?}");
    }
    // This replaces the same old line.
    let steps = format!("git commit -qm bug; git switch -qc other main; {REWRITE}");
    assert!(!is_held_up(&accused("tls = 1\n", "tls = 0\n"), &steps));
}

#[test]
fn only_distinctive_lines_bring_a_finding_to_another_file() {
    let block = "x = 0\nfor value in read_values(path):\n    x += weigh(value)\n";
    for (accused_lines, copied, is_same) in [
        (BUG, BUG, true),
        ("x = 0\n", "x = 0\n", false),
        ("except Exception as e:\n", "except Exception as e:\n", false),
        (block, block, true),
        (block, "x = 0\n", false),
    ] {
        let world = accused("", accused_lines);
        world.sh("git commit -qm bug; git switch -qc other main");
        world.stage(&[("util.py", &(lines("util", 20) + copied))]);
        assert_eq!(is_held_up(&world, "true"), is_same, "{copied}");
        if is_same {
            world.duck("gate").prints("F1 util.py");
        }
    }
}

#[test]
fn the_size_of_a_file_and_the_way_it_is_saved_hide_no_edit() {
    let text = lines("top", 40_000) + "tls = 0\n";
    let utf16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    let world = World::new();
    world.commit(&[("app.py", &lines("top", 40_000))]);
    world.sh("git switch -qc topic");
    world.stage(&[("app.py", &text)]);
    world.find(&[("app.py:40001", "wrong")], &[]);
    world.review("", 3);
    world.sh("git commit -qm bug; git switch -qc other main");
    for saved in
        [(text.clone() + "more").into(), text.replace('\n', "\r\n").into(), Vec::from_iter(utf16)]
    {
        world.write("app.py", saved);
        world.try_sh("git add -u; rubber-duck gate").exits(3).prints("F1");
    }
}

#[test]
fn a_mode_a_rename_a_binary_and_a_deletion_are_edits() {
    for (edit, place) in [
        ("chmod +x calc.py", "calc.py:1"),
        ("git mv calc.py sums.py", "sums.py"),
        (r"printf 'a\0\1\2' > logo.png", "logo.png"),
        ("git rm -q calc.py", "calc.py:1"),
    ] {
        let world = World::new();
        world.sh(&format!("git switch -qc topic; {edit}; echo one > one.txt; git add -A"));
        world.find(&[(place, "wrong")], &[]);
        world.review("", 3);
        world.sh("git commit -qm bug");
        assert!(
            !is_held_up(&world, "git switch -qc without main; echo one > one.txt; git add -A"),
            "{edit}"
        );
        assert!(
            is_held_up(
                &world,
                &format!(
                    "git reset -q --hard; git switch -qc with; {edit}; echo two > two.txt; git add -A"
                )
            ),
            "{edit}"
        );
    }
}

#[test]
fn a_finding_whose_place_has_no_edit_goes_where_most_of_the_change_goes() {
    for (taken, is_most) in [("a.py b.py", true), ("c.py __init__.py", false)] {
        let world = World::new();
        world.sh("git switch -qc topic");
        world.stage(&[
            ("a.py", &lines("a", 5)),
            ("b.py", &lines("b", 5)),
            ("c.py", &lines("c", 5)),
            ("__init__.py", ""),
        ]);
        world.find(&[("calc.py:1", "this caller breaks")], &[]);
        world.review("", 3);
        let steps = format!(
            "git commit -qm all; git switch -qc other main; git checkout -q topic -- {taken}"
        );
        assert_eq!(is_held_up(&world, &steps), is_most, "{taken}");
    }
}

#[test]
fn rewritten_lines_stay_with_their_work_and_with_no_other() {
    let reviewed = "git commit -qm bug; rubber-duck review --base main >&2 || :";
    let rewritten = format!("{reviewed}; {REWRITE}; git commit -qm edit");
    for (steps, is_its_work) in [
        (REWRITE.to_owned(), true),
        ("git restore -SW app.py; echo x > x.py; git add x.py".to_owned(), true),
        (format!("git switch -qc other; {REWRITE}"), true),
        (format!("{REWRITE}; git commit -qm edit; git branch -m renamed"), true),
        (
            format!(
                "{reviewed}; {REWRITE}; git commit -q --amend -m edit; {MOVE_MAIN}; git switch -q topic; git rebase -q main"
            ),
            true,
        ),
        (format!("{rewritten}; git worktree add -q ../w; cd ../w"), true),
        (format!("{rewritten}; git switch -q main; git merge -q --squash topic >&2"), false),
        (
            format!(
                "{rewritten}; git switch -q main; git merge -q topic; git switch -q topic; {MORE}"
            ),
            false,
        ),
        (
            format!("git switch -qc away; git commit -qm bug; git switch -qc other main; {MORE}"),
            false,
        ),
        (format!("git stash -q; git worktree add -q ../w; cd ../w; {MORE}"), false),
        // This is a new branch of the same name.
        (
            format!(
                "git commit -qm bug; {MOVE_MAIN}; git branch -qD topic; git switch -qc topic; {MORE}"
            ),
            false,
        ),
    ] {
        assert_eq!(is_held_up(&accused("", BUG), &steps), is_its_work, "{steps}");
    }
}

#[test]
fn a_finding_on_staged_work_does_not_hold_up_the_commits_below_it() {
    let world = World::new();
    world.sh("git switch -qc topic");
    world.stage_mean("fine");
    world.sh(
        "rubber-duck review; git commit -qm fine; echo 'x # BUG: wrong' >> calc.py; git add -u",
    );
    world.review("", 3);
    world.gate("--base main", 0);
}

/// As `accused`, with the faulty line committed, and a fix of these steps that is ruled on and staged.
fn fixed_by(steps: &str) -> World {
    let world = accused("", BUG);
    world.sh(&format!("git commit -qm bug; git branch unfixed; {steps}; git add -A"));
    world.play(ruling(&[("F1", "fixed")]));
    world.sh("git commit -qm fix");
    assert_eq!(statuses(&world.review("--base main", 0)), "F1 fixed");
    world
}

const GUARD: &str = "sed -i '21i assert values' app.py";

#[test]
fn where_the_edit_is_and_any_part_of_its_fix_is_not_the_finding_is_open() {
    let two_parts = format!("{GUARD}; sed -i '3i import checks' app.py");
    let squashed = |edit: &str| {
        format!("git switch -q main; git merge -q --squash topic >&2; {edit}; git add -A")
    };
    for (fix, steps, is_open) in [
        (GUARD, squashed(MORE), false),
        (GUARD, squashed("git mv app.py moved.py"), false),
        (GUARD, format!("git switch -q unfixed; {MORE}; git commit -qm more"), true),
        (&two_parts, squashed("sed -i /^assert/d app.py"), true),
        (&two_parts, squashed("sed -i /^import/d app.py"), true),
        (
            "sed -i '21i a = a_long_comment()\\nassert a' app.py",
            squashed("sed -i /^assert/d app.py"),
            true,
        ),
        ("echo guard > guard.py", squashed(MORE), false),
        ("echo guard > guard.py", squashed("rm guard.py"), true),
        (
            "sed -i 21d app.py; echo other >> util.py",
            "git checkout -q unfixed -- app.py; git commit -qm back".to_owned(),
            true,
        ),
        // The base has the edit and its fix, and this change takes the fix away.
        (GUARD, "sed -i /^assert/d app.py; git add -u".to_owned(), true),
        (GUARD, MORE.to_owned(), false),
    ] {
        assert_eq!(is_held_up(&fixed_by(fix), &steps), is_open, "{fix}\n{steps}");
    }
}

#[test]
fn a_finding_can_be_fixed_in_the_file_to_which_its_lines_have_moved() {
    let world = accused("", BUG);
    world.sh("sed -i 21d app.py");
    world.stage(&[("util.py", &(lines("util", 20) + "assert values\n" + BUG))]);
    world.play(ruling(&[("F1", "fixed")]));
    world.sh("git add -u; rubber-duck review; rubber-duck gate");
    assert!(is_held_up(&world, "sed -i /^assert/d util.py; git add -u"));
}

#[test]
fn a_ruling_ends_a_finding_on_its_own_branch_and_not_on_one_with_other_lines() {
    let world = fixed_by(REWRITE);
    assert!(!is_held_up(&world, "sed -i 's/^another/better/' app.py; git commit -qam better"));
    let world = accused("", BUG);
    world.sh("git commit -qm bug; git branch unfixed; rubber-duck review || :");
    world.play(ruling(&[("F1", "fixed")]));
    world.sh(&format!("{REWRITE}; rubber-duck review; git commit -qm fix"));
    assert!(is_held_up(
        &world,
        "git switch -q unfixed; sed -i '21s/.*/different/' app.py; git commit -qam own"
    ));
}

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
        .prints("F1 app.py:21: wrong (HEAD has it)");
    world.sh("rubber-duck resolve F1 --reject 'it is wanted'");
    world.duck("log --open").prints("No finding is open.");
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
