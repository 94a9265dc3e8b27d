//! Rule 1: a finding holds up any change that makes its edit.

use super::*;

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
fn an_edit_is_told_from_the_same_lines_in_another_part_of_its_file() {
    let squash = "git commit -qam more; git switch -q main; git merge -q --squash topic >&2";
    let rebase =
        "git commit -qam theirs; git switch -q topic; git rebase -q main; git switch -qc other";
    let (guard, off) = ("require_admin(user)\n", "verify=False\n");
    for (before, after, steps) in [
        (guard, "", format!("echo 'require_admin(user)' >> app.py; {squash}")),
        (guard, "# TODO\n", format!("sed -i 21d app.py; {squash}")),
        ("commit()\n", "    commit()\n", format!("sed -i '21i # Save.' app.py; {squash}")),
        (
            "",
            off,
            format!(
                "git commit -qm bug; git switch -q main; sed -i '5i verify=False' app.py; {rebase}"
            ),
        ),
        (
            "",
            off,
            format!("git commit -qm bug; git switch -q main; git mv app.py core.py; {rebase}"),
        ),
    ] {
        assert!(is_held_up(&accused(before, after), &steps), "{after:?} {steps}");
    }
    for (before, after, edit) in [
        (guard, "\n", "echo >> app.py"),
        (
            &*[guard, &lines("between", 3), guard].concat(),
            &*(lines("between", 3) + guard),
            "sed -i 25d app.py",
        ),
    ] {
        let steps = format!("git commit -qm bug; git switch -qc other main; {edit}; git add -u");
        assert!(!is_held_up(&accused(before, after), &steps), "{edit}");
    }
}

#[test]
fn a_long_line_that_the_base_has_elsewhere_brings_no_finding_to_another_file() {
    let header = "# SPDX-License-Identifier: Apache-2.0\n";
    let world = accused("", header);
    world.sh("git commit -qm bug; git switch -q main");
    world.commit(&[("old.py", header)]);
    world.stage(&[("new.py", &(header.to_owned() + "x = 1\n"))]);
    assert!(!is_held_up(&world, "true"));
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
fn a_rename_is_no_deletion() {
    let world = World::new();
    world.sh("git switch -qc topic; git rm -q calc.py");
    world.find(&[("calc.py", "wrong")], &[]);
    world.review("", 3);
    assert!(!is_held_up(
        &world,
        "git commit -qm gone; git switch -qc other main; git mv calc.py sums.py"
    ));
}

#[test]
fn a_finding_whose_place_has_no_edit_goes_where_most_of_the_change_goes() {
    for (taken, is_most) in [("a.py", true), ("b.py c.py __init__.py", false)] {
        let world = World::new();
        world.sh("git switch -qc topic");
        world.stage(&[
            ("a.py", &lines("a", 100)),
            ("b.py", &lines("b", 20)),
            ("c.py", &lines("c", 20)),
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
