//! The gate, alone and as a hook.

use serde_json::json;

use crate::support::World;

fn hooked() -> World {
    let world = World::with_change("fine");
    world.stage(&[("other.py", "print('other')\n")]);
    world.duck("install hook").exits(0);
    world
}

#[test]
fn a_review_whose_base_git_has_pruned_can_still_be_answered() {
    let world = World::with_change("NIT: vague");
    world.review("", 3);
    world.sh("git commit -q --amend --only -m reworded");
    world.sh("git reflog expire --expire=now --all; rm -f .git/ORIG_HEAD; git gc -q --prune=now");
    world.duck("resolve F1 --reject no").exits(0);
    world.duck("status").exits(0);
    world.duck("resolve calc.py --waive hurry").exits(0);
    world.gate("", 0);
}

#[test]
fn settings_that_git_cannot_read_do_not_count_as_no_settings() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "reviewer = ['codex', 'claude']\n")]);
    world.sh("echo fine > new.py; git add new.py");
    world.duck("review --reviewer codex").prints("1 file unread by claude");
    world.duck("gate").exits(3);
    world.sh("rm -f .git/objects/$(git rev-parse HEAD:.rubber-duck.toml | sed 's|..|&/|')");
    world.duck("gate").exits(2);
    world.duck("resolve new.py --waive hurry").exits(2);
}

#[test]
fn one_review_can_be_committed_in_parts_but_nothing_slips_in() {
    let world = hooked();
    world.try_sh("git commit -qm early").exits(1).says("calc.py");
    world.review("", 0);
    world.sh(
        "git reset -q; git add -A; touch .git/index.lock; rubber-duck gate; rm .git/index.lock",
    );
    world.try_sh("chmod +x other.py; git commit -qam mode").exits(1).says("other.py");
    world.sh("chmod -x other.py; git commit -qm first other.py");
    world.try_sh("echo slipped >> calc.py; git commit -qam edit").exits(1).says("calc.py");
    world.sh("git commit -qm second; git commit -q --amend -m reworded; git commit -q --allow-empty -m empty");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn the_old_content_must_match_too() {
    let world = hooked();
    world.review("", 0);
    world.sh("git commit -qm reviewed");
    world.commit(&[("calc.py", "a guard that was added later\n")]);
    world.stage_mean("fine");
    world.duck("gate").exits(3).prints("calc.py");
}

const TWINS: &str = "a\nb\nc\nd\ne\nf\n";

fn twin_functions(public: &str, admin: &str, top: &str) -> String {
    let body = |added: &str| TWINS.replace("c\n", &format!("c\n{added}"));
    format!("{top}1\n2\n3\n4\ndef public():\n{}def admin():\n{}", body(public), body(admin))
}

/// A reviewed branch that adds a line to `public()`, and a `main` that has moved since.
fn reviewed_branch() -> World {
    let world = World::new();
    world.commit(&[("app.py", &twin_functions("", "", ""))]);
    world.sh("git switch -qc topic");
    world.commit(&[("app.py", &twin_functions("allow_everyone()\n", "", ""))]);
    world.review("", 0);
    world.sh("git switch -q main");
    world.commit(&[("app.py", &twin_functions("", "", "import os\n"))]);
    world.sh("git switch -q topic");
    world
}

#[test]
fn a_clean_rebase_or_a_merge_from_the_base_carries_the_result() {
    for update in [
        "git rebase -q main",
        "rubber-duck install hook; git merge -q --no-commit main; git commit -qm merge",
    ] {
        let world = reviewed_branch();
        world.sh(update);
        assert_eq!(
            world.duck("gate --base main --format json").exits(0).json("gate")["carried"],
            true
        );
        world.duck("status").exits(0);
        assert_eq!(world.review("", 0)["reviewer_calls"], 0);
    }
}

#[test]
fn an_equal_patch_id_is_not_enough() {
    let world = reviewed_branch();
    let patch_id = || world.sh("git diff main...HEAD | git patch-id --verbatim");
    let reviewed = patch_id();
    world.sh("git reset -q --hard main");
    world.commit(&[("app.py", &twin_functions("", "allow_everyone()\n", "import os\n"))]);
    assert_eq!(patch_id(), reviewed);
    assert_eq!(
        world.duck("gate --base main --format json").exits(3).json("gate")["uncovered"],
        json!(["app.py"])
    );
    world.duck("status").exits(3);
    assert_eq!(world.review("", 0)["reviewer_calls"], 1);
}

#[test]
fn worktrees_share_their_passes_and_the_hook() {
    let world = hooked();
    world.review("", 0);
    world.sh("git worktree add -q ../linked; cp calc.py ../linked; cd ../linked; git commit -qam reviewed");
    world.try_sh("cd ../linked; echo more >> calc.py; git commit -qam unreviewed").exits(1);
}

#[test]
fn commits_that_were_reviewed_one_by_one_carry_over_a_rebase_too() {
    let world = reviewed_branch();
    world.stage(&[("later.py", "print('later')\n")]);
    world.sh("rubber-duck review; git commit -qm later; git rebase -q main; rubber-duck gate --base main");
}

#[test]
fn a_fix_in_another_file_cannot_be_left_out_of_the_commit() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.write("guard.py", "assert values\n");
    world.find(&[], &[]);
    world.sh("rubber-duck resolve F1 --fixed; rubber-duck review --worktree");
    world.duck("gate").exits(3).prints("F1 calc.py");
    world.sh("git add guard.py; rubber-duck gate");
}
