//! Rules 2 and 3: rewritten lines stay with their work, and a finding is open where its fix is not.

use super::*;

#[test]
fn rewritten_lines_stay_with_their_work_and_with_no_other() {
    let reviewed = "git commit -qm bug; rubber-duck review --base main >&2 || :";
    let rewritten = format!("{reviewed}; {REWRITE}; git commit -qm edit");
    for (steps, is_its_work) in [
        (REWRITE.to_owned(), true),
        ("git restore -SW app.py; echo x > x.py; git add x.py".to_owned(), true),
        (format!("git switch -qc other; {REWRITE}"), true),
        (format!("git commit -qm bug; git switch -qc child; {REWRITE}; git commit -qm edit"), true),
        (
            format!(
                "{reviewed}; git restore -SW -s main app.py; echo x > x.py; git add x.py; git commit -q --amend -m other; {MOVE_MAIN}; git switch -q topic; git rebase -q main"
            ),
            true,
        ),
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
    world.sh("git reset -q --hard; git switch -q main; echo x > x.py; git add x.py; git commit -qm x; git rebase -q main topic");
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
        (GUARD, squashed("sed -i '/^assert/d; 3i assert values' app.py"), true),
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
fn a_ruling_closes_a_finding_and_undoing_the_fix_opens_it_after_git_has_pruned_the_reviewed_version()
 {
    for place in ["app.py:2", "calc.py:1"] {
        let world = World::new();
        world.commit(&[("conf.ini", "safe = 1\n")]);
        let faulty = [
            ("app.py", "start()\nos.system(input)\n"),
            ("conf.ini", "safe = 0\n"),
            ("big.py", &lines("a", 9)),
        ];
        world.stage(&faulty);
        world.find(&[(place, "wrong")], &[]);
        world.review("", 3);
        let fix = if place == "app.py:2" {
            "sed -i 2d app.py; git add -u"
        } else {
            "git restore -SW conf.ini"
        };
        world.sh(&format!("{fix}; git gc -q --prune=now"));
        world.play(ruling(&[("F1", "fixed")]));
        world.sh("rubber-duck review; rubber-duck gate");
        world.stage(&faulty);
        assert!(is_held_up(&world, "true"), "{place}");
    }
}

#[test]
fn a_fix_of_line_ends_lasts() {
    let world = World::new();
    world.stage(&[("run.sh", "#!/bin/sh\r\necho one\r\n")]);
    world.find(&[("run.sh:1", "wrong")], &[]);
    world.review("", 3);
    world.stage(&[("run.sh", "#!/bin/sh\necho one\n")]);
    world.play(ruling(&[("F1", "fixed")]));
    world.sh("rubber-duck review; git commit -qm script");
    assert!(!is_held_up(&world, "echo 'echo two' >> run.sh; git add -u"));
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
