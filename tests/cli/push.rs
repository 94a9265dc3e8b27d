//! The gate as a pre-push hook.

use crate::support::World;

fn hooked() -> World {
    let world = World::with_origin();
    world.sh("rubber-duck install hook --pre-push; git switch -qc topic");
    world
}

/// The push is refused, and goes through after the commands that the refusal gives.
#[track_caller]
fn is_refused_until_reviewed(world: &World, push: &str, file: &str) {
    let refusal = world.try_sh(push).exits(1).prints(file);
    world.sh(refusal.stdout.lines().find_map(|line| line.strip_prefix("Next: ")).unwrap());
    world.sh(push);
}

#[test]
fn each_pushed_ref_is_gated_whatever_is_checked_out() {
    let world = hooked();
    world.commit(&[("new.py", "unreviewed\n")]);
    world.sh("git tag -am tag v1; git switch -q main");
    world.try_sh("git push -q origin v1").exits(1).prints("new.py");
    world.try_sh("git push -q origin topic~0:refs/heads/other").exits(1).prints("new.py");
    is_refused_until_reviewed(&world, "git push -q origin main:refs/heads/copy topic", "new.py");
}

#[test]
fn the_hint_leads_to_the_worktree_that_has_the_branch() {
    let world = hooked();
    world.commit(&[("new.py", "unreviewed\n")]);
    world.sh("git switch -q main; git worktree add -q '../a tree' topic");
    is_refused_until_reviewed(&world, "git push -q origin topic", "new.py");
}

#[test]
fn only_commits_that_no_remote_has_count() {
    let world = hooked();
    world.commit(&[("theirs.py", "unreviewed\n")]);
    world.sh("git push -q --no-verify origin topic");
    world.commit(&[("mine.py", "unreviewed\n")]);
    is_refused_until_reviewed(&world, "git push -q origin HEAD", "mine.py");
    assert!(!world.last_call().diff().contains("theirs.py"));
    world.sh("git push -q origin topic:refs/heads/again");
}

#[test]
fn a_remembered_base_hides_nothing() {
    let world = hooked();
    world.commit(&[("calc.py", "lower\n")]);
    world.sh("git switch -qc upper");
    world.commit(&[("calc.py", "lower\nupper\n")]);
    world.review("--base topic", 0);
    world.try_sh("git push -q origin upper").exits(1).prints("calc.py");
}

#[test]
fn a_reviewed_branch_goes_on_top_of_what_is_pushed_but_a_revert_does_not() {
    let world = hooked();
    world.commit(&[("calc.py", "one\n")]);
    world.sh("git push -q --no-verify origin topic");
    world.commit(&[("calc.py", "two\n")]);
    world.review("", 0);
    world.sh("echo three >> calc.py; git add -u; rubber-duck review; git commit -qm three; git push -q origin topic");
    assert_eq!(world.calls().len(), 2);
    world.sh("git revert --no-edit HEAD");
    world.try_sh("git push -q origin topic").exits(1).prints("calc.py");
}

#[test]
fn a_merge_from_the_base_needs_only_what_was_added_to_it() {
    let world = hooked();
    world.commit(&[("mine.py", "mine\n")]);
    world.sh("rubber-duck review; git push -q origin topic; git switch -q main");
    world.commit(&[("theirs.py", "theirs\n")]);
    world.sh("git push -q --no-verify origin main; git switch -q topic; git merge -q --no-commit main; echo evil > evil.py; git add .; git commit -qm merge");
    is_refused_until_reviewed(&world, "git push -q origin topic", "content:\n  evil.py\nNext");
}

#[test]
fn a_finding_stops_its_own_branch_only() {
    let world = hooked();
    world.commit(&[("bug.py", "x # BUG: wrong\n")]);
    world.review("", 3);
    world.sh("git switch -qc clean main");
    world.commit(&[("clean.py", "fine\n")]);
    world.review("", 0);
    world.try_sh("git push -q origin topic").exits(1).prints("F1");
    world.sh("git switch -q topic; git push -q origin clean");
}

#[test]
fn deletions_notes_and_our_own_refs_go_through() {
    let world = hooked();
    world.commit(&[("new.py", "unreviewed\n")]);
    world.sh("git push -q origin main:refs/heads/old; git notes add -m note");
    world.sh("git push -q origin :old refs/notes/commits");
    world.sh("git push -q origin topic:refs/rubber-duck/receipts");
}

#[test]
fn a_first_push_has_a_way_forward() {
    let world = World::new();
    world.commit(&[("calc.py", "second\n")]);
    world.sh("git init -q --bare ../empty.git; git remote add origin ../empty.git; rubber-duck install hook --pre-push");
    is_refused_until_reviewed(&world, "git push -q origin main", "calc.py");
}

#[test]
fn what_is_not_gits_list_is_refused() {
    hooked().try_sh("echo topic | rubber-duck gate --pre-push").fails(2, "gate --base");
}

#[test]
fn under_pre_commit_nothing_staged_is_no_pass() {
    let world = hooked();
    world.commit(&[("new.py", "unreviewed\n")]);
    world.try_sh("PRE_COMMIT=1 rubber-duck gate").fails(2, "nothing is staged");
    let range = "PRE_COMMIT=1 PRE_COMMIT_FROM_REF=main PRE_COMMIT_TO_REF=HEAD rubber-duck gate";
    world.try_sh(range).exits(3).prints("new.py");
    world.sh(&format!("rubber-duck review; {range}"));
}
