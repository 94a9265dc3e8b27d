//! The gate as a pre-push hook.

use serde_json::{Value, json};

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
    is_refused_until_reviewed(&world, "git push -q origin topic", "review:\n  evil.py\nNext");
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

/// Commits `name`, and then its removal, past the commit hook.
fn add_and_remove(world: &World, name: &str) {
    world.commit(&[(name, &format!("what only {name} holds\n"))]);
    world.sh(&format!("git rm -q {name}; git commit -qnm remove"));
}

#[track_caller]
fn assert_held_up_by(world: &World, removed_again: &[&str]) {
    let line = "refs/heads/topic $(git rev-parse topic) refs/heads/topic 0";
    let gate = "rubber-duck gate --format json --pre-push origin ../origin.git";
    let ran = world.try_sh(&format!("echo {line} | {gate}"));
    let ran = ran.exits(if removed_again.is_empty() { 0 } else { 3 });
    let result: Value = serde_json::from_str(&ran.stdout).unwrap();
    let listed = result["refs"][0].get("removed_again").cloned().unwrap_or(json!([]));
    assert_eq!(listed, json!(removed_again), "{result:#}");
}

#[test]
fn a_file_that_is_added_and_removed_again_goes_out_only_once_it_is_squashed_away() {
    let world = hooked();
    world.commit(&[("new.py", "fine\n")]);
    add_and_remove(&world, "keys.txt");
    world.review("", 0);
    let refusal = world.try_sh("git push -q origin topic").exits(1).prints("review:\n  keys.txt\n");
    let squash = refusal.stdout.lines().find_map(|line| line.strip_prefix("Next: ")).unwrap();
    world.sh(&format!("GIT_SEQUENCE_EDITOR=\"sed -i.bak '2,3s/^pick/fixup/'\" {squash}"));
    world.sh("git push -q origin topic");
}

const TOKEN: &str = concat!("ghp_", "R8kQ2mVx7LpT4nZc9WbY3dHs6JfA1uEo5GiK");

#[test]
fn a_secret_that_a_later_commit_takes_out_holds_the_push_up_until_it_is_answered() {
    let world = hooked();
    world.commit(&[("calc.py", &format!("token = '{TOKEN}'\n")), ("plain.py", "one\n")]);
    world.commit(&[("calc.py", &format!("token = '{TOKEN}'\nmore = 1\n"))]);
    world.commit(&[("calc.py", "token = load()\n"), ("plain.py", "two\n")]);
    world.review("", 0);
    assert_held_up_by(&world, &["calc.py"]);

    world.review("--commit HEAD~2", 3);
    assert_held_up_by(&world, &["calc.py"]);
    world.duck("resolve F1 --reject revoked").exits(0);
    assert_held_up_by(&world, &[]);
}

#[test]
fn a_waiver_does_not_let_a_secret_into_the_pushed_history() {
    let world = hooked();
    world.stage(&[("calc.py", &format!("token = '{TOKEN}'\n"))]);
    world.duck("resolve calc.py --waive hurry").exits(0).prints("F1");
    world.sh("git commit -qm leak --no-verify");
    world.stage(&[("calc.py", "token = load()\n")]);
    world.sh("rubber-duck resolve calc.py --waive hurry; git commit -qm mend");
    assert_held_up_by(&world, &["calc.py"]);

    world.review("--commit HEAD~", 3);
    world.duck("resolve F1 --reject revoked").exits(0);
    assert_held_up_by(&world, &[]);
}

#[test]
fn a_secret_that_the_base_or_the_tip_has_needs_no_review_of_earlier_commits() {
    let world = hooked();
    let with_token = |rest: &str| format!("token = '{TOKEN}'\n{rest}\n");
    world.commit(&[("calc.py", &with_token("one"))]);
    world.commit(&[("calc.py", &with_token("two"))]);
    world.review("", 3);
    world.duck("resolve F1 --reject fixture").exits(0);
    assert_held_up_by(&world, &[]);

    world.sh("git push -q origin topic");
    world.commit(&[("calc.py", &with_token("three"))]);
    world.commit(&[("calc.py", "four\n")]);
    world.review("--base origin/topic", 0);
    assert_held_up_by(&world, &[]);
}

#[test]
fn a_published_secret_that_a_merge_brings_in_needs_no_review() {
    let world = hooked();
    let middle = "filler\n".repeat(9);
    world.commit(&[("both.py", &middle)]);
    world.sh("git branch -f main; git push -q --no-verify origin main");
    world.commit(&[("both.py", &format!("{middle}last\n"))]);
    world.sh("git push -q --no-verify origin topic; git switch -q main");
    world.commit(&[("both.py", &format!("token = '{TOKEN}'\n{middle}"))]);
    world.sh(
        "git push -q --no-verify origin main; git switch -q topic; git merge -q --no-edit main",
    );
    assert_held_up_by(&world, &[]);
}

#[test]
fn each_version_of_a_file_that_is_removed_again_needs_a_pass() {
    let world = hooked();
    world.stage(&[("try.py", "one\n")]);
    world.sh("rubber-duck review; git commit -qm one");
    world.commit(&[("try.py", "one\ntwo\n")]);
    world.sh(
        "git mv try.py kept.py; echo three >> kept.py; git commit -qam moved; rubber-duck review",
    );
    assert_held_up_by(&world, &["try.py"]);
    let refusal = world.try_sh("git push -q origin topic").exits(1);
    world.sh(refusal.stdout.split('`').nth(1).unwrap());
    assert_held_up_by(&world, &[]);

    // A later file of that name does not hide it.
    add_and_remove(&world, "again.py");
    world.commit(&[("again.py", "harmless\n")]);
    world.review("--base main", 0);
    assert_held_up_by(&world, &["again.py"]);
}

#[test]
fn a_removal_does_not_pass_the_addition_that_a_blocker_was_about() {
    let world = hooked();
    world.stage(&[("keys.py", "x # BUG: a key\n"), ("new.py", "fine\n")]);
    world.review("", 3);
    world.sh("git commit -qm add; git rm -q keys.py; git commit -qm remove");
    world.review("--base main", 0);
    assert_held_up_by(&world, &["keys.py"]);
}

#[test]
fn what_needs_no_review_elsewhere_needs_none_when_it_is_removed_again() {
    let world = hooked();
    world.commit(&[(".rubber-duck.toml", "exclude = ['*.log']\n")]);
    world.sh("git push -q --no-verify origin topic");
    add_and_remove(&world, "debug.log");
    world.sh("git rm -q calc.py; git commit -qm gone; git revert --no-edit HEAD");
    world.commit(&[("draft.py", "fine\n")]);
    world.sh(
        "git mv draft.py final.py; git commit -qm moved; rubber-duck review --base origin/topic",
    );
    world.stage(&[("logo.png", "PNG\0")]);
    world.sh("rubber-duck review; git commit -qm logo; git revert --no-edit HEAD");
    world.stage(&[("data.csv", "1\n")]);
    world.sh("rubber-duck resolve data.csv --waive fixture; git commit -qm data; git revert --no-edit HEAD");
    let pushed = world.try_sh("git push -q origin topic").exits(0);
    pushed.prints("data.csv: waived: fixture").prints("logo.png: skipped");
}

#[test]
fn a_merge_neither_hides_a_removed_file_nor_brings_a_published_one() {
    let world = hooked();
    world.sh("git commit -q --allow-empty -m start; git switch -q main");
    add_and_remove(&world, "theirs.txt");
    world.commit(&[("published.txt", "theirs\n")]);
    world.sh(
        "git push -q --no-verify origin main; git switch -q topic; git merge -q --no-edit main",
    );
    world.sh("git rm -q published.txt; rubber-duck review; git commit -qm gone");
    assert_held_up_by(&world, &[]);

    world.sh("git switch -qc side");
    world.commit(&[("dropped.txt", "dropped\n")]);
    world.sh("git switch -q topic; git merge -q --no-ff --no-commit -s ours side");
    add_and_remove(&world, "in-merge.txt");
    assert_held_up_by(&world, &["dropped.txt", "in-merge.txt"]);
}

#[test]
fn a_first_push_is_searched_from_the_first_install_on() {
    for (install_first, expected) in [(true, &["new.txt", "old.txt"][..]), (false, &["new.txt"])] {
        let world = World::unborn();
        world.sh("git init -q --bare ../origin.git");
        world.sh(&format!("git switch -qc topic; ! {install_first} || rubber-duck install hook"));
        add_and_remove(&world, "old.txt");
        world.sh("rubber-duck install hook");
        add_and_remove(&world, "new.txt");
        assert_held_up_by(&world, expected);
    }
}

#[test]
fn more_files_that_are_removed_again_take_no_more_git_processes() {
    let world = hooked();
    let counts = [1, 8].map(|files| {
        for number in 0..files {
            add_and_remove(&world, &format!("{files}-{number}.txt"));
        }
        let line = "HEAD $(git rev-parse HEAD) refs/heads/topic 0";
        world.sh(&format!(": > ~/trace; echo {line} | GIT_TRACE=~/trace rubber-duck gate --pre-push > /dev/null || grep -c built-in ~/trace"))
    });
    assert_eq!(counts[0], counts[1]);
}

const ADD_EMPTY_REMOTE: &str =
    "git init -q --bare ../empty.git; git remote add origin ../empty.git";

#[test]
fn a_first_push_has_a_way_forward() {
    let world = World::unborn();
    world.sh(&format!("{ADD_EMPTY_REMOTE}; rubber-duck install hook"));
    world.commit(&[("calc.py", "first\n")]);
    world.commit(&[("calc.py", "second\n")]);
    is_refused_until_reviewed(&world, "git push -q origin main", "calc.py");
}

#[test]
fn commits_from_before_the_first_install_go_to_an_empty_remote_and_to_no_other() {
    let world = World::new();
    world.sh("git switch -qc later");
    world.commit(&[("later.py", "old\n")]);
    world.sh(&format!("git switch -q main; rubber-duck install hook; {ADD_EMPTY_REMOTE}"));
    world
        .try_sh("git push -q ../empty.git main")
        .exits(0)
        .prints("Not reviewed: 1 commit from before");
    // A push to an address leaves no remote-tracking ref, but git says that the remote has `main`.
    world.try_sh("git push -q ../empty.git later:main").exits(1).prints("later.py");
    world.try_sh("git fetch -q; git push -q origin later").exits(1).prints("later.py");
}

#[test]
fn a_remote_that_was_never_fetched_is_not_taken_for_empty() {
    let world = World::new();
    world.sh(&format!("git clone -q --bare . ../full.git; {ADD_EMPTY_REMOTE}"));
    world.commit(&[("old.py", "unreviewed\n")]);
    world.sh("rubber-duck install hook");
    let push = "git push -q ../full.git main:refs/heads/topic";
    world.try_sh(push).exits(1).prints("old.py").prints("after `git fetch`");
    is_refused_until_reviewed(&world, push, "old.py");
}

#[test]
fn a_remote_that_cannot_be_asked_is_not_taken_for_empty() {
    let world = World::new();
    world.sh(&format!("rubber-duck install hook; {ADD_EMPTY_REMOTE}"));
    let gate = "echo HEAD $(git rev-parse HEAD) refs/heads/main 0 | rubber-duck gate --pre-push";
    world.try_sh(&format!("{gate} origin ../gone.git")).exits(3).prints("git ls-remote");

    // The hook of an older release does not name the remote, and `install hook` renews it.
    let hook = std::fs::read_to_string(world.repo.join(".git/hooks/pre-push")).unwrap();
    world.write(".git/hooks/pre-push", hook.replace(" \"$@\"", ""));
    world.try_sh("git push -q origin main").exits(1).prints("run `rubber-duck install hook`");
    world.sh("rubber-duck install hook; git push -q origin main");
}

#[test]
fn only_the_very_first_install_excuses_commits() {
    let world = World::new();
    world.sh("git switch -qc side");
    world.commit(&[("side.py", "old\n")]);
    world.sh("git switch -q main");
    world.commit(&[("main.py", "old\n")]);
    world.sh("git switch -qc pruned; git commit -q --allow-empty -m pruned; git switch -q main");
    world.sh(&format!("rubber-duck install hook --pre-push; {ADD_EMPTY_REMOTE}"));
    world.sh("git branch -qD pruned; git reflog expire --expire=now --all; git prune");
    world.sh("git merge -q --no-edit side");
    world.commit(&[("new.py", "unreviewed\n")]);
    world.sh("rubber-duck install hook; rubber-duck uninstall hook; rubber-duck install hook");
    is_refused_until_reviewed(
        &world,
        "git push -q origin main",
        "review:\n  new.py\nNot reviewed: 3 commits",
    );
}

#[test]
fn a_hook_of_an_earlier_release_was_the_first_install() {
    for upgrade in ["install hook", "uninstall hook; rubber-duck install hook"] {
        let world = World::new();
        world.sh(&format!("rubber-duck install hook; rm -r .git/rubber-duck .git/hooks/pre-push; {ADD_EMPTY_REMOTE}"));
        world.sh(&format!("rubber-duck {upgrade}"));
        world.try_sh("git push -q origin main").exits(1).prints("calc.py");
    }
}

#[test]
fn a_blocker_holds_up_a_commit_from_before_the_first_install() {
    let world = World::new();
    world.sh("git switch -qc reviewed");
    world.stage_mean("BUG: wrong");
    world.review("", 3);
    world.sh("git commit -qm mean; git switch -q main; git cherry-pick -x reviewed");
    world.sh(&format!("rubber-duck install hook; {ADD_EMPTY_REMOTE}"));
    world
        .try_sh("git push -q origin reviewed")
        .exits(1)
        .prints("Next: git switch reviewed && rubber-duck show F1");

    // The commit after the install does not have the finding's lines, but the whole push does.
    world.stage(&[("new.py", "fine\n")]);
    world.sh("rubber-duck resolve new.py --waive fine; git commit -qnm new; rubber-duck gate --base HEAD~");
    world.try_sh("git push -q origin main").exits(1).prints("Next: rubber-duck show F1");
    world.sh("rubber-duck show F1; rubber-duck resolve F1 --reject 'it is right'; git push -q origin main");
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
