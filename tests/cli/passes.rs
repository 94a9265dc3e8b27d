//! Passes belong to the repository, and chain.

use serde_json::json;

use crate::support::script::{Rule, Step};
use crate::support::{World, lines};

/// Stages the file, reviews it and commits it.
fn land(world: &World, path: &str, text: &str) {
    world.stage(&[(path, text)]);
    world.sh("rubber-duck review --staged; git commit -qm reviewed");
}

fn on_topic() -> World {
    let world = World::new();
    world.sh("git switch -qc topic");
    world
}

#[test]
fn a_new_branch_a_worktree_and_a_squash_pay_nothing() {
    let world = World::with_change("one");
    world.review("", 0);
    world.sh("git switch -qc topic; rubber-duck gate; git commit -qm one");
    land(&world, "calc.py", "two\n");
    world.sh("rubber-duck gate --base main; git worktree add -q ../other main; cd ../other; git merge -q --squash topic; rubber-duck gate; rubber-duck review");
    assert_eq!(world.review("--base main", 0)["coverage"]["read"], json!(["calc.py"]));
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn readings_go_to_a_new_branch_with_their_finding_but_never_without_it() {
    let world = World::with_change("BUG: divides by zero");
    world.stage(&[("other.py", "print('other')\n")]);
    world.review("", 3);
    world.sh("git switch -qc topic; git commit -qm both");
    assert_eq!(world.review("", 3)["reviewer_calls"], 0);

    world.sh("git switch -q main; git checkout -q topic -- other.py");
    assert_eq!(world.gate("", 3)["uncovered"], json!(["other.py"]));
    assert_eq!(world.review("", 0)["reviewer_calls"], 1);
}

#[test]
fn a_chain_needs_every_link_and_every_mode() {
    for gap in ["echo slipped >> calc.py", "chmod +x calc.py"] {
        let world = on_topic();
        land(&world, "calc.py", "one\n");
        world.sh(&format!("{gap}; git commit -qam gap; echo three >> calc.py; git add -u; rubber-duck review; git commit -qm three"));
        assert_eq!(world.gate("--base main", 3)["uncovered"], json!(["calc.py"]));
        world.sh("rubber-duck review --commit HEAD~; rubber-duck gate --base main");
    }
}

#[test]
fn a_reading_is_no_link_until_its_review_converges() {
    let world = on_topic();
    world.stage_mean("BUG: divides by zero");
    world.review("", 3);
    world.sh("git commit -qm bug");
    world.stage_mean("repaired");
    world.sh("rubber-duck review; git commit -qm fix");
    assert_eq!(world.gate("--base main", 3)["uncovered"], json!(["calc.py"]));
}

#[test]
fn a_decision_on_another_branch_lets_the_review_converge() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.sh("git switch -qc topic; git commit -qm bug; git switch -q main");
    land(&world, "notes.md", "unrelated\n");
    world.sh("git switch -q topic; rubber-duck resolve F1 --reject 'callers check'; rubber-duck gate --base main");
}

#[test]
fn a_chain_carries_over_a_rebase_once_and_goes_on_from_there() {
    let world = World::new();
    let text = |top: &str, end: &str| format!("{top}{}{end}", lines("a", 20));
    world.commit(&[("app.py", &text("", ""))]);
    world.sh("git switch -qc topic");
    land(&world, "app.py", &text("", "one\n"));
    land(&world, "app.py", &text("", "two\n"));
    world.sh("git switch -q main");
    world.commit(&[("app.py", &text("import os\n", ""))]);
    world.sh("git switch -q topic; git rebase -q main");
    land(&world, "app.py", &text("import os\n", "three\n"));
    assert_eq!(world.gate("--base main", 0)["carried"], true);

    // Without the reviewed blobs, only a stored carry can still pass.
    world.sh("git reflog expire --expire=now --all; rm -f .git/ORIG_HEAD; git gc -q --prune=now");
    assert_eq!(world.gate("--base main", 0)["carried"], true);
    assert_eq!(world.review("--base main", 0)["reviewer_calls"], 0);
}

#[test]
fn a_branch_review_covers_its_commit_but_is_no_link_and_covers_no_revert() {
    let world = on_topic();
    world.commit(&[("calc.py", "one # BUG: wrong\n")]);
    world.review("", 3);
    world.stage(&[("calc.py", "two\n")]);
    world.sh("rubber-duck review; git switch -qc second; rubber-duck gate");
    assert_eq!(world.review("--staged", 0)["reviewer_calls"], 0);
    world.sh("git commit -qm two");
    world.gate("--base topic", 3);

    world.commit(&[("calc.py", "two\nrequire_admin()\n"), ("guard.py", "guard\n")]);
    world.sh("git revert -n HEAD");
    assert_eq!(world.gate("", 3)["uncovered"], json!(["calc.py", "guard.py"]));
}

#[test]
fn a_reviewed_fix_that_goes_back_to_an_earlier_commit_can_be_committed() {
    let world = on_topic();
    world.commit(&[("calc.py", "one\n")]);
    world.commit(&[("calc.py", "two # BUG: wrong\n"), ("extra.py", "x # BUG: wrong too\n")]);
    world.review("", 3);
    world.sh("git revert -n HEAD; rubber-duck review; rubber-duck gate");
}

/// How often the command starts git, and its exit code.
fn git_calls(world: &World, command: &str) -> (usize, i32) {
    let (git, log) = (which::which("git").unwrap(), world.root.join("git-calls"));
    let counting = format!("#!/bin/sh\necho >> {log:?}\nexec {git:?} \"$@\"\n");
    world.sh(&format!("mkdir -p ../counting; cat > ../counting/git <<'END'\n{counting}END"));
    world.sh(&format!("chmod +x ../counting/git; : > {log:?}"));
    let ran = world.try_sh(&format!("export PATH=$PWD/../counting:$PATH; {command}"));
    (std::fs::read(log).unwrap().len(), ran.code.unwrap())
}

#[test]
fn the_calls_of_git_do_not_grow_with_past_branch_reviews() {
    let world = World::with_origin();
    world.sh("git switch -qc topic");
    world.commit(&[("calc.py", "reviewed\n")]);
    let push = "echo refs/heads/topic $(git rev-parse HEAD) refs/heads/topic $(git rev-parse HEAD~) | rubber-duck gate --pre-push";
    let mut counts = Vec::new();
    for number in 1..=10 {
        world.commit(&[("log.py", &format!("{number:02}\n")), (&format!("{number}.py"), "x\n")]);
        world.sh("rubber-duck review --base HEAD~; rubber-duck review --base main");
        if number != 4 && number != 10 {
            continue;
        }
        world.commit(&[("calc.py", "unreviewed\n"), ("log.py", "x\n"), ("extra.py", "x\n")]);
        let mut own = vec![git_calls(&world, push)];
        // New content, a deletion that every reviewed tree has too, and a revert to what they all have.
        for edit in ["echo new > log.py", "rm extra.py", "echo reviewed > calc.py"] {
            world.sh(&format!("git reset -q --hard; {edit}; git add -A"));
            own.push(git_calls(&world, "rubber-duck gate"));
        }
        world.sh("git reset -q --hard HEAD~");
        assert!(own.iter().all(|(_, code)| *code == 3), "{own:?}");
        counts.push(own);
    }
    assert_eq!(counts[0], counts[1]);
}

#[test]
fn a_branch_review_covers_any_number_of_files_with_the_same_calls_of_git() {
    let calls = [2, 12].map(|count| {
        let world = on_topic();
        let write = |text: &str| {
            (0..count).for_each(|number| world.write(format!("{number}\n.py"), text));
            world.sh("git add -A");
        };
        write("one\n");
        world.sh("git commit -qm one");
        write("two\n");
        world.sh("git commit -qm two; rubber-duck review --base main; git switch -qc other main");
        write("another\n");
        world.sh("git commit -qm another; git checkout -q topic -- .");
        git_calls(&world, "rubber-duck gate")
    });
    assert_eq!(calls, [(calls[0].0, 0); 2]);
}

#[test]
fn a_fix_that_takes_a_file_back_stays_covered_while_other_worktrees_review() {
    let world = on_topic();
    world.commit(&[("kept.py", "kept\n"), ("extra.py", "x # BUG: wrong\n")]);
    world.review("", 3);
    world.sh("git rm -q extra.py; rubber-duck review; git worktree add -q -b other ../other main");
    world.sh("cd ../other; for n in 1 2 3 4; do echo $n > $n.py; git add .; git commit -qm $n; rubber-duck review; done");
    world.gate("", 0);

    world.sh("git commit -qm fix");
    world.sh("echo refs/heads/topic $(git rev-parse HEAD) refs/heads/topic $(git rev-parse HEAD~) > ../push");
    world.sh("rubber-duck review --base main; rubber-duck gate --pre-push < ../push");
}

#[test]
fn a_branch_that_was_reviewed_in_parts_covers_its_commit_but_no_conflict() {
    let world = on_topic();
    let names = ["a.py", "b.py", "c.py", "d.py", "e.py"];
    world.commit(&names.map(|name| (name, "one\n")));
    world.commit(&names.map(|name| (name, "two\n")));
    world.sh("for part in ?.py .; do rubber-duck review --base main $part; done");
    world.sh("git reset -q --soft HEAD~; rubber-duck gate");
    let conflict = "0 0000000000000000000000000000000000000000\tcalc.py\n100644 $(git rev-parse HEAD:a.py) 2\tcalc.py";
    world.sh(&format!("echo \"{conflict}\" | git update-index --index-info"));
    assert_eq!(world.gate("", 3)["uncovered"], json!(["calc.py"]));
}

#[test]
fn half_of_a_rename_holds_only_with_the_other() {
    let world = on_topic();
    world.sh("git mv calc.py sums.py; rubber-duck review; git rm -qf sums.py");
    assert_eq!(world.gate("", 3)["uncovered"], json!(["calc.py"]));
    world.sh("git reset -q --hard; git mv calc.py sums.py; rubber-duck gate; git commit -qm move");
    world.sh("echo more >> sums.py; git add -u; rubber-duck review; git commit -qm more; rubber-duck gate --base main");

    world.sh("git rm -q sums.py");
    world.gate("", 3);
    world.sh("git commit -qm gone");
    assert_eq!(world.gate("--base main", 3)["uncovered"], json!(["calc.py"]));
    world.sh("rubber-duck review --commit HEAD; rubber-duck gate --base main");
}

#[test]
fn a_skipped_or_waived_link_holds_only_where_the_base_allows_it_and_is_shown() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "allow_waive = false\n")]);
    world.sh("git switch -qc lax");
    world.commit(&[(".rubber-duck.toml", ""), (".gitattributes", "made.py linguist-generated\n")]);
    world.sh("git switch -qc topic");
    land(&world, "made.py", "one\n");
    world.stage_mean("one");
    world.sh("rubber-duck resolve calc.py --waive 'in a hurry'; git commit -qm waived");
    land(&world, "calc.py", "two\n");

    let gate = world.gate("--base lax", 0);
    assert_eq!(gate["waived"], json!([{"path": "calc.py", "why": "in a hurry"}]));
    assert_eq!(gate["skipped"][0]["path"], "made.py");
    assert_eq!(world.review("--base lax", 0)["coverage"]["waived"], gate["waived"]);
    let uncovered = json!([".gitattributes", ".rubber-duck.toml", "calc.py", "made.py"]);
    assert_eq!(world.gate("--base main", 3)["uncovered"], uncovered);
}

#[test]
fn a_named_reviewer_is_asked_once_for_what_it_has_not_seen() {
    let world = World::with_change("fine");
    let calls = |flags: &str| world.review(flags, 0)["reviewer_calls"].as_u64().unwrap();
    let flags =
        ["", "--reviewer codex", "--reviewer claude", "--reviewer claude", "--reviewer codex", ""];
    assert_eq!(flags.map(calls), [1, 0, 1, 0, 0, 0]);
    assert_eq!(world.last_call().reviewer, "claude");

    world.rules(vec![Rule { steps: vec![Step::Exit(1)], ..Rule::default() }]);
    world.review("--reviewer copilot", 1);
    world.gate("", 0);
}

#[test]
fn fresh_decisions_and_rounds_stay_with_their_branch() {
    let world = World::with_change("NIT: a vague name");
    world.review("--max-rounds 1", 4);
    world.sh("git branch before; rubber-duck resolve --decided 'no Windows'");
    world.sh("git switch -qc after; git branch copy; git worktree add -q ../tree -b linked");
    world.sh("git switch -q main; rubber-duck resolve --decided 'no macOS'");
    let decisions = |branch: &str| {
        let prompt = world.sh(&format!("{branch}; rubber-duck prompt"));
        ["no Windows", "no macOS"].map(|text| prompt.contains(text))
    };
    assert_eq!(decisions("git switch -q before"), [false, false]);
    assert_eq!(decisions("git switch -q copy"), [true, false]);
    assert_eq!(decisions("cd ../tree; echo x > x.py; git add x.py"), [true, false]);
    assert_eq!(decisions("git switch -q after"), [true, false]);

    world.find(&[], &[]);
    assert_eq!(world.review("--fresh --max-rounds 1", 0)["round"], 1);
    assert_eq!(decisions("true"), [false, false]);
    assert_eq!(decisions("git switch -q main"), [true, true]);
    world.duck("status").exits(4).prints("a vague name");
    world.duck("gate").exits(3).prints("F1");
}

#[test]
fn a_branch_keeps_its_state_through_a_rename_and_a_new_one_of_its_name_starts_anew() {
    let world = World::with_change("fine");
    world.sh(
        "git switch -qc first; rubber-duck review; git branch -m interim; git branch -m second",
    );
    world.duck("status").exits(0);
    world.sh("git branch -c copy; git switch -q copy");
    world.duck("status").exits(1).prints("No review yet");
    world.sh("git switch -q second; rubber-duck review; git commit -qm work; git switch -q copy; git branch -qf copy2 second; git branch -qD second; git switch -qc second copy2");
    world.duck("status").exits(1).prints("No review yet");
}

#[test]
fn reviews_in_parallel_worktrees_lose_nothing() {
    let world = World::new();
    world.sh("for n in 1 2 3 4 5 6; do git worktree add -q ../w$n; echo \"x # BUG: number $n\" > ../w$n/bug$n.py; git -C ../w$n add .; done");
    world.sh("for n in 1 2 3 4 5 6; do (cd ../w$n; rubber-duck review || true) & done; wait");
    let mut ids = Vec::new();
    for n in 1..=6 {
        let gate = world
            .try_sh(&format!("cd ../w{n}; rubber-duck gate --format json"))
            .exits(3)
            .json("gate");
        let [finding] = &gate["findings"].as_array().unwrap()[..] else { panic!("{gate}") };
        assert_eq!(finding["claim"], format!("number {n}"));
        ids.push(finding["id"].to_string());
    }
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 6);
}
