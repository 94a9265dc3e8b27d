//! The Code Quality report, and the jobs that the manual gives for GitLab.

use std::collections::HashSet;

use serde_json::Value;

use crate::receipts::{land, signers, team};
use crate::support::script::Step;
use crate::support::{HANG, Ran, World};

/// The entries of a report, which must have all that GitLab requires.
#[track_caller]
fn entries(report: &str) -> Vec<Value> {
    let entries: Vec<Value> = serde_json::from_str(report).unwrap();
    let mut fingerprints = HashSet::new();
    for entry in &entries {
        assert_eq!(entry["check_name"], "rubber-duck");
        assert!(fingerprints.insert(entry["fingerprint"].as_str().unwrap()), "{report}");
    }
    entries
}

/// Each entry as `severity path:line description`.
#[track_caller]
fn lines(report: &str) -> Vec<String> {
    let line = |entry: &Value| {
        let place = &entry["location"];
        let [severity, path, words] = [&entry["severity"], &place["path"], &entry["description"]]
            .map(|text| text.as_str().unwrap());
        format!("{severity} {path}:{} {words}", place["lines"]["begin"].as_u64().unwrap())
    };
    entries(report).iter().map(line).collect()
}

fn fingerprints(ran: &Ran) -> Vec<Value> {
    entries(&ran.stdout).iter().map(|entry| entry["fingerprint"].clone()).collect()
}

#[test]
fn review_status_and_gate_give_each_open_finding_a_place() {
    let world = World::with_change("fine");
    world.find(
        &[("calc.py:2", "It \"divides\"\nby zero"), ("", "No tests")],
        &[("calc.py:4", "A name")],
    );
    let review = world.duck("review --format gitlab").exits(3).says("Next: ");
    let expected = [
        "blocker calc.py:2 F1 It \"divides\" by zero",
        "blocker calc.py:1 F2 No tests (the whole change)",
        "minor calc.py:4 F3 A name",
    ];
    assert_eq!(lines(&review.stdout), expected);
    world.configure("format = 'gitlab'");
    assert_eq!(world.duck("status").exits(3).stdout, review.stdout);
    let gate = world.duck("gate --format gitlab").exits(3).says("gate: shut");
    assert_eq!(lines(&gate.stdout)[..3], expected);
    assert_eq!(fingerprints(&gate)[..3], fingerprints(&review));

    world.duck("resolve F1-F3 --reject 'it is fine'").exits(0);
    assert_eq!(lines(&world.duck("status").exits(0).stdout), [""; 0]);
    let open = lines(&world.duck("gate --format gitlab").exits(0).stdout);
    assert_eq!(open[1], "info calc.py:1 F2 No tests (the whole change) (rejected: it is fine)");
}

#[test]
fn a_fingerprint_outlasts_a_new_id_a_moved_line_and_a_settled_twin() {
    let review = |findings: &[(&str, &str)]| {
        let world = World::with_change("fine");
        world.find(findings, &[]);
        (fingerprints(&world.duck("review --format gitlab").exits(3)), world)
    };
    let (first, world) = review(&[("calc.py:1", "Unchecked"), ("calc.py:4", "Unchecked")]);
    let (later, _) = review(&[("calc.py:1", "Another"), ("calc.py:2", "Unchecked")]);
    assert!(later[1] == first[0] && !first.contains(&later[0]));
    world.duck("resolve F1 --reject 'it is checked'").exits(0);
    assert_eq!(fingerprints(&world.duck("status --format gitlab").exits(3)), first[1..]);
}

#[test]
fn no_report_is_empty_unless_the_command_passes() {
    let world = World::with_change("fine");
    let expect = |command: &str, code: i32, words: &str| {
        let lines = lines(&world.duck(&format!("{command} --format gitlab")).exits(code).stdout);
        let has_it = lines.iter().any(|line| line.starts_with("blocker ") && line.contains(words));
        assert!(has_it, "{command}: {lines:?}");
    };
    expect("status", 1, ".:1 No review");
    expect("gate", 3, "calc.py:1 Not reviewed");
    expect("gate --base missing", 2, "No result: ");
    expect("review --base missing", 2, "No result: ");
    expect("review --dry-run", 2, "No result: ");
    world.play(vec![Step::Exit(1)]);
    expect("review --reviewer codex", 1, "calc.py:1 No result: ");

    world.find(&[], &[]);
    assert_eq!(world.duck("review --format gitlab").exits(0).stdout, "[]\n");
    world.stage_mean("edited");
    expect("status", 3, "calc.py:1 ");
    world.play(vec![HANG]);
    expect("review --background", 5, "unning");
    expect("review", 5, "already running");
    world.duck("cancel").exits(0);
    world.duck("double-check 7 --format gitlab").fails(2, "invalid value 'gitlab'");
}

#[test]
fn a_push_of_several_refs_gives_one_report() {
    let world = World::with_origin();
    world.commit(&[("mean.py", "unreviewed\n")]);
    let push = "for name in a b; do echo HEAD $(git rev-parse HEAD) refs/heads/$name $(git rev-parse HEAD~); done";
    let shut = world.try_sh(&format!("{push} | rubber-duck gate --pre-push --format gitlab"));
    assert_eq!(entries(&shut.exits(3).stdout).len(), 2);
    assert_eq!(world.sh("rubber-duck gate --pre-push --format gitlab </dev/null"), "[]");
}

/// Pushes the branch, and runs the manual's job in a new clone that has only what a runner fetches. Gives
/// the lines of its report. A pipeline for merged results starts on a merge with `main`.
#[track_caller]
fn run_job(world: &World, name: &str, is_merged_result: bool, code: i32) -> Vec<String> {
    let page = include_str!("../../docs/details/gitlab.md");
    let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let pipeline: Value = serde_saphyr::from_str(&String::from_iter(blocks)).unwrap();
    let job = &pipeline[name];
    assert_eq!([&job["variables"]["GIT_DEPTH"], &job["artifacts"]["when"]], ["0", "always"]);

    let [head, base] =
        ["rev-parse HEAD", "merge-base main HEAD"].map(|ask| world.sh(&format!("git {ask}")));
    let merge = if is_merged_result {
        "git switch -qd main; git merge -q --no-ff --no-edit topic"
    } else {
        ""
    };
    let commit = world.sh(&format!(
        "{merge}
        git push -qf origin HEAD:refs/pipelines/1; git rev-parse HEAD; git switch -q topic"
    ));
    let cached = job["cache"]["paths"][0].as_str().unwrap_or("none");
    world.sh(&format!(
        "if [ -e ../job/{cached} ]; then mv ../job/{cached} ../cache; fi
        rm -rf ../job; git init -q ../job; cd ../job; git remote add origin ../origin.git
        git fetch -q origin refs/pipelines/1; git checkout -q {commit}
        if [ -e ../cache ]; then mv ../cache {cached}; fi"
    ));
    let script = job["script"].as_array().unwrap().iter().map(|line| line.as_str().unwrap());
    let (mut sh, directory) = (world.command("sh"), world.root.join("job"));
    sh.args(["-ec", &Vec::from_iter(script).join("\n")]).current_dir(&directory).envs([
        ("CI_COMMIT_SHA", commit.as_str()),
        ("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", if is_merged_result { &head } else { "" }),
        ("CI_MERGE_REQUEST_DIFF_BASE_SHA", &base),
        ("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main"),
    ]);
    Ran::of(&mut sh).exits(code);
    let report = job["artifacts"]["reports"]["codequality"].as_str().unwrap();
    lines(&std::fs::read_to_string(directory.join(report)).unwrap())
}

#[test]
fn the_review_job_reads_only_the_merge_request_and_pays_once_for_each_content() {
    let world = World::with_origin();
    world.sh("git switch -qc topic");
    world.commit(&[("mean.py", "total / count # BUG: it divides by zero\n")]);
    land(&world, &[("other.py", "x # BUG: not of this merge request\n")]);
    for is_merged_result in [true, false] {
        let report = run_job(&world, "rubber-duck-review", is_merged_result, 3);
        assert_eq!(report, ["blocker mean.py:1 F1 it divides by zero"]);
        assert_eq!(world.calls().len(), 1);
    }
    world.commit(&[("mean.py", "total / max(count, 1)\n")]);
    for is_merged_result in [false, true] {
        assert_eq!(run_job(&world, "rubber-duck-review", is_merged_result, 0), [""; 0]);
        assert_eq!(world.calls().len(), 2);
    }
}

#[test]
fn the_receipts_job_goes_by_the_signers_at_the_tip_of_the_target() {
    let world = team("");
    world.commit(&[("mean.py", "reviewed\n")]);
    let unread = ["blocker mean.py:1 Not reviewed: this version of mean.py has not passed review"];
    assert_eq!(run_job(&world, "rubber-duck-receipts", false, 3), unread);
    world.sh("rubber-duck review --base origin/main && rubber-duck receipt push");
    land(&world, &[("other.py", "later\n")]);
    for is_merged_result in [false, true] {
        assert_eq!(run_job(&world, "rubber-duck-receipts", is_merged_result, 0), [""; 0]);
    }
    land(&world, &[(".rubber-duck.toml", &signers(&world, &["bob"]))]);
    assert_eq!(run_job(&world, "rubber-duck-receipts", false, 3), unread);
    assert_eq!(world.calls().len(), 1);
}
