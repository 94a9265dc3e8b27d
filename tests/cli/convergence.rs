//! Findings across the rounds of one branch.

use serde_json::json;

use crate::support::script::honest;
use crate::support::{World, compacted, statuses};

#[test]
fn forty_files_reach_a_gated_commit_in_three_calls_that_repeat_no_unchanged_file() {
    let world = World::new();
    let write = |module: &str, number: usize, note: &str| {
        let body: String = (0..40)
            .map(|line| format!("{module}_{number}_{line} = compute_something({line})\n"))
            .collect();
        world.write(format!("{module}/part{number}.py"), format!("{body}done() # {note}\n"));
    };
    for module in ["api", "auth", "cli", "db", "web"] {
        (0..8).for_each(|number| write(module, number, "fine"));
    }
    write("api", 0, "BUG: crashes on empty input");
    write("db", 3, "BUG: leaks a connection");
    write("web", 5, "NIT: a vague name");
    world.sh("git add -A; rubber-duck install hook");

    let first = world.review("--jobs 1", 3);
    assert_eq!(
        (first["sections"].as_array().unwrap().len(), &first["counts"]["new"]),
        (1, &json!(3))
    );
    world.duck("resolve F3 --reject 'the name is the domain term'").exits(0);
    write("api", 0, "repaired");
    write("db", 3, "BUG: leaks a connection ");
    world.sh("git add -u");
    let counts = &world.review("", 3)["counts"];
    assert_eq!([&counts["new"], &counts["repeated"], &counts["closed"]], [0, 1, 1]);
    write("db", 3, "repaired");
    world.sh("git add -u");
    let last = world.review("", 0);
    world.sh("git commit -qm feature");

    assert_eq!(
        (statuses(&last), &last["round"]),
        ("F1 fixed, F2 fixed, F3 rejected".to_owned(), &json!(3))
    );
    assert_eq!(last["coverage"]["read"].as_array().unwrap().len(), 40);
    let shown = world.calls().into_iter().map(|call| call.diff().matches("diff --git").count());
    assert_eq!(Vec::from_iter(shown), [40, 2, 1]);
    let prompt = world.last_call().prompt;
    for told in [
        "## Findings to rule on",
        "[F2] db/part3.py:41",
        "## Already decided / out of scope",
        "the name is the domain term",
    ] {
        assert!(prompt.contains(told), "{told}: {prompt}");
    }
}

#[test]
fn the_same_bytes_never_clear_a_finding() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.find(&[], &[]);
    world.duck("resolve F1 --fixed").exits(0);
    assert_eq!(world.review("", 3)["reviewer_calls"], 0);
    for flags in ["--all", "--fresh", "--worktree --all"] {
        assert_eq!(statuses(&world.review(flags, 3)), "F1 open");
    }
    world.sh("git mv calc.py moved.py");
    world.play(honest());
    assert_eq!(world.review("--max-rounds 9", 3)["findings"][0]["where"], "moved.py:4");
}

#[test]
fn a_fix_elsewhere_gets_its_ruling_and_an_undone_fix_reopens() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.find(&[], &[]);
    world.stage(&[("guard.py", "assert values\n")]);
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
    world.sh("git rm -qf guard.py");
    assert_eq!(statuses(&world.review("", 3)), "F1 open");
}

#[test]
fn content_that_passed_before_its_bug_was_found_does_not_pass_again() {
    let world = World::with_change("first");
    world.review("", 0);
    world.find(&[("calc.py:4", "found late")], &[]);
    world.review("--all", 3);
    world.play(honest());
    world.stage_mean("second");
    world.review("", 0);
    world.stage_mean("first");
    world.duck("gate").exits(3);
    world.review("", 3);
}

#[test]
fn a_repeat_is_known_by_its_very_words_and_by_nothing_else() {
    let world = World::with_change("one");
    world.find(&[("calc.py:4", "divides by zero")], &[("calc.py:3", "vague name")]);
    world.review("", 3);
    world.duck("resolve F1 --defer later").fails(2, "cannot be deferred");
    world.duck("resolve F2 F9 --defer later").fails(2, "no finding F9");
    world.duck("resolve F1-F2 --reject ' '").fails(2, "blank");
    world.sh("rubber-duck resolve F1 --reject 'callers check'; rubber-duck resolve F2 --defer later; rubber-duck gate");
    world.sh("sed -i '1i import os' calc.py; git add -u");
    world.find(
        &[("calc.py:5", "divides by zero"), ("calc.py:5", "[F1] divides by zero!")],
        &[("calc.py:4", "vague name")],
    );
    let report = world.review("", 3);
    assert_eq!(statuses(&report), "F1 rejected, F2 deferred, F3 open");
    assert_eq!([&report["counts"]["new"], &report["counts"]["repeated"]], [1, 2]);
    assert_eq!(report["findings"][2]["beside_settled"], json!(["F1"]));
    world
        .duck("status")
        .prints("Settled at the same place: F1 divides by zero (rejected: callers check)");
    world.duck("resolve F1 --reopen").exits(0).prints("2 findings open");
}

#[test]
fn a_finding_outside_the_change_goes_into_the_next_re_review() {
    let world = World::with_change("fine");
    world.stage(&[("scratch.py", "debug() # BUG: debug code\n")]);
    world.find(
        &[
            ("scratch.py:1", "debug code"),
            ("nowhere.py:1", "a caller breaks"),
            ("overall", "no place"),
        ],
        &[],
    );
    world.review("--section a=calc.py --section b=scratch.py --jobs 1", 3);
    world.sh("git rm -qf scratch.py");
    world.find(&[], &[]);
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed, F2 fixed, F3 fixed");
    assert!(["[F1]", "[F2]", "[F3]"].iter().all(|tag| world.last_call().prompt.contains(tag)));
}

#[test]
fn a_review_of_other_paths_clears_nothing() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.stage_mean("repaired");
    world.stage(&[("other.py", "print('other')\n")]);
    assert_eq!(statuses(&world.review("other.py", 3)), "F1 open");
}

#[test]
fn a_question_waits_for_its_answer() {
    let world = World::with_change("BUG: Ask the owner: use the statistics module?");
    world.review("", 4);
    world.duck("resolve F1 --reject no").fails(2, "--answer");
    world.stage_mean("changed anyway");
    world.duck("review").exits(4).prints("Next: rubber-duck resolve F1 --answer");
    world.duck("resolve F1 --answer 'yes, in a follow-up'").exits(0);
    world.duck("status").exits(3);
    world.sh("rubber-duck resolve F1 --defer 'a follow-up task'; rubber-duck resolve --decided 'no Windows'; rubber-duck gate");
    world.duck("status").exits(0).prints("rubric has changed");
    world.duck("prompt").exits(0).prints("- no Windows").prints("yes, in a follow-up");
}

#[test]
fn five_rounds_then_only_max_rounds_goes_on_and_convergence_restarts_the_count() {
    let world = World::new();
    for round in 1..=6 {
        world.stage_mean(&format!("BUG: number {round}"));
        assert_eq!(world.review("", if round < 5 { 3 } else { 4 })["round"], round.min(5));
    }
    world.review("--fresh", 4);
    assert_eq!(world.calls().len(), 5);
    world.stage_mean("repaired");
    assert_eq!(world.review("--max-rounds 6", 0)["round"], 6);
    world.stage_mean("next");
    assert_eq!(world.review("", 0)["round"], 1);
}

#[test]
fn open_findings_survive_a_commit_an_amend_and_a_rebase_and_the_fix_can_be_staged() {
    let world = World::new();
    world.sh("git switch -qc topic");
    world.stage_mean("BUG: divides by zero");
    world.review("", 3);
    world.sh("git commit -qm bug; git commit -q --amend -m reworded; git switch -q main");
    world.commit(&[("other.py", "print('main')\n")]);
    world.duck("gate").exits(0);
    world.sh("git switch -q topic; git rebase -q main; rubber-duck install hook");
    world.duck("gate --base main").exits(3).prints("F1 calc.py:4");
    assert_eq!(world.review("", 3)["reviewer_calls"], 0);

    world.stage_mean("repaired");
    let report = world.review("", 0);
    assert_eq!(
        json!([report["target"]["kind"], report["target"]["base"]]),
        json!(["branch", world.sh("git rev-parse main")])
    );
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
    world.sh("git commit -qm fix; rubber-duck status; rubber-duck gate --base main");
    world.stage_mean("more work");
    assert_eq!(world.review("", 0)["target"]["kind"], "staged");
}

#[test]
fn a_pass_goes_stale_with_its_content() {
    let world = World::with_change("fine");
    world.review("", 0);
    world.stage_mean("edited since");
    assert_eq!(world.duck("status --format json").exits(3).json("review")["state"], "stale");
}

#[test]
fn parallel_decisions_are_all_kept() {
    let world = World::new();
    let lines: String = (1..=12).map(|number| format!("line() # NIT: number {number}\n")).collect();
    world.stage(&[("many.py", &lines)]);
    world.review("", 3);
    world.sh("for n in 1 2 3 4 5 6 7 8 9 10 11 12; do rubber-duck resolve F$n --defer later & done; wait; rubber-duck gate");
}

#[test]
fn an_earlier_commit_closes_nothing() {
    let world = World::with_change("fine");
    world.sh("git commit -qm earlier");
    world.stage_mean("BUG: divides by zero");
    world.sh("git commit -qm bug");
    world.review("--commit HEAD", 3);
    assert_eq!(statuses(&world.review("--commit HEAD~", 0)), "");
    world.duck("gate --base HEAD~").exits(3).prints("F1");
}

#[test]
fn a_finding_that_left_in_a_stash_is_checked_again_when_its_file_is_back() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.sh("git stash -q");
    world.stage(&[("hotfix.py", "print('hotfix')\n")]);
    world.sh("rubber-duck review; git commit -qm hotfix; git stash pop -q; echo more >> calc.py; git add -u");
    assert_eq!(statuses(&world.review("", 3)), "F1 open");
    assert!(world.last_call().prompt.contains("[F1]"));
}

#[test]
fn a_reviewer_that_left_the_fix_unread_closes_nothing() {
    let world = World::with_change("one");
    world.find(&[("caller.py:1", "a caller breaks")], &[]);
    world.review("", 3);
    world.stage_mean("two");
    world.play(compacted(honest()));
    assert_eq!(statuses(&world.review("--reviewer claude", 3)), "F1 open");
    assert!(world.last_call().prompt.contains("## Findings to rule on"));
}

#[test]
fn what_the_user_reopens_stays_open_on_the_same_bytes() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.stage_mean("looks repaired");
    world.sh("rubber-duck review; rubber-duck resolve F1 --reopen");
    assert_eq!(statuses(&world.review("--all", 3)), "F1 open");
}

#[test]
fn a_relative_base_stays_where_it_was() {
    let world = World::with_change("BUG: divides by zero");
    let base = world.sh("git rev-parse HEAD; git commit -qm bug");
    world.review("--base HEAD~1", 3);
    world.commit(&[("other.py", "print('other')\n")]);
    assert_eq!(world.review("", 3)["target"]["base"], base);
}

#[test]
fn a_fix_that_takes_the_whole_branch_back_can_be_reviewed() {
    let world = World::with_change("BUG: divides by zero");
    world.sh("git switch -qc topic; git commit -qm bug; rubber-duck install hook");
    world.review("", 3);
    world.sh("git commit -q --amend -m reworded; git checkout -q main -- .; rubber-duck review; git commit -qm revert");
}

#[test]
fn a_pass_goes_stale_when_head_moves_under_the_index() {
    let world = World::new();
    world.commit(&[("unreviewed.py", "print('unreviewed')\n")]);
    world.stage_mean("fine");
    world.sh("rubber-duck review; git reset -q --soft HEAD~");
    world.duck("status").exits(3).prints("Stale");
}
