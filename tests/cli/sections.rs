//! Running a round: reviewers, sections, retries and the background.

use std::process::Stdio;

use nix::sys::signal::Signal::{SIGINT, SIGKILL};
use serde_json::json;

use crate::support::script::{Rule, Step, honest};
use crate::support::{
    HANG, Ran, World, answers, api, eventually, is_alive, lines, recorded_failure, shell, signal,
};

const TWO_SECTIONS: &str = "--section one=calc.py --section two=other.py";

fn two_files() -> World {
    let world = World::with_change("fine");
    world.stage(&[("other.py", "print('the other file')\n")]);
    world
}

fn on_other(times: Option<u32>, steps: Vec<Step>) -> Rule {
    Rule { diff_has: Some("other.py".to_owned()), times, steps, ..Rule::default() }
}

fn failing(reviewer: &str, name: &str) -> Rule {
    Rule {
        reviewer: Some(reviewer.to_owned()),
        steps: vec![recorded_failure(&format!("{reviewer}/{name}")), Step::Exit(1)],
        ..Rule::default()
    }
}

#[test]
fn the_reviewer_is_another_model_than_the_callers() {
    let world = World::with_change("fine");
    for (variable, reviewer) in [
        ("PLAIN", "codex"),
        ("CLAUDECODE", "codex"),
        ("CODEX_THREAD_ID", "claude"),
        ("COPILOT_CLI", "claude"),
    ] {
        Ran::of(world.duck_command("review --all").env(variable, "1")).exits(0);
        assert_eq!(world.last_call().reviewer, reviewer);
    }
    world.uninstall("codex");
    Ran::of(world.duck_command("review --all").env("CLAUDECODE", "1"))
        .exits(0)
        .prints("codex is not installed, so copilot reviews");
    world.duck("review --all --reviewer codex").fails(2, "reviewer binary not found: codex");
    world.uninstall("copilot");
    world.uninstall("claude");
    Ran::of(world.duck_command("review --all").env("CLAUDECODE", "1"))
        .fails(2, "no reviewer is installed");
    world.duck("review --dry-run --all").exits(0).prints("modified calc.py");
    assert_eq!(
        world.duck("review --dry-run --format json").exits(0).json("review")["state"],
        "planned"
    );
}

#[test]
fn the_callers_own_cli_is_the_last_choice_and_is_called_the_same_vendor() {
    for (variable, own) in
        [("CLAUDECODE", "claude"), ("CODEX_THREAD_ID", "codex"), ("COPILOT_CLI", "copilot")]
    {
        let world = World::with_change("fine");
        let called = |arguments| Ran::of(world.duck_command(arguments).env(variable, "1")).exits(0);
        let commands =
            ["review --dry-run", "review --dry-run --format json", "doctor", "review --all"];
        for arguments in commands {
            assert!(!called(arguments).stdout.contains("same vendor"), "{arguments}");
        }

        let failures = [
            ("codex", "usage-limit.jsonl"),
            ("claude", "not_logged_in.jsonl"),
            ("copilot", "unauthorized.jsonl"),
        ];
        let others = failures.iter().filter(|(reviewer, _)| *reviewer != own);
        world.rules(others.clone().map(|(reviewer, name)| failing(reviewer, name)).collect());
        assert_eq!(
            called("review --all --format json").prints("same vendor").json("review")["reviewer_calls"],
            3
        );
        assert_eq!(world.last_call().reviewer, own);

        others.for_each(|(reviewer, _)| world.uninstall(reviewer));
        for arguments in commands {
            called(arguments)
                .prints(&format!("{own} is also the agent that asked for this review"))
                .prints("same vendor");
        }
    }
}

#[test]
fn login_and_quota_move_on_to_the_next_but_never_replace_a_named_reviewer() {
    let world = two_files();
    world.rules(vec![
        failing("codex", "usage-limit.jsonl"),
        failing("claude", "not_logged_in.jsonl"),
    ]);
    assert_eq!(
        world.review(&format!("{TWO_SECTIONS} --jobs 1 --reviewer codex"), 1)["failure"]["kind"],
        "quota"
    );
    assert_eq!(world.calls().len(), 1);
    let report = world.review(&format!("{TWO_SECTIONS} --fresh --jobs 1 --model gpt"), 0);
    assert_eq!(report["reviewers"], json!(["copilot"]));
    assert!(report["notes"][0].as_str().unwrap().contains("usage limit"));
    assert_eq!(
        world.calls().iter().map(|call| &*call.reviewer).collect::<Vec<_>>(),
        ["codex", "codex", "claude", "copilot", "copilot", "copilot"]
    );
    assert!(!world.last_call().arguments.contains(&"gpt".to_owned()));
}

#[test]
fn nowhere_to_store_the_result_is_refused_before_a_call() {
    let world = World::with_change("fine");
    world.write(".git/rubber-duck", "a file in the way");
    world.duck("review").fails(2, "rubber-duck");
    assert!(world.calls().is_empty());
}

#[test]
fn a_bare_verdict_never_counts() {
    let world = World::with_change("fine");
    world.play(vec![Step::Print(api::clean().to_string())]);
    world.duck("review --reviewer copilot").exits(1).prints("no evidence");
}

#[test]
fn only_the_section_that_stalled_or_crashed_is_retried_and_only_once() {
    let world = two_files();
    world.rules(vec![on_other(None, vec![Step::Exit(9)])]);
    let report = world.review(TWO_SECTIONS, 1);
    assert_eq!(
        json!([report["sections"][0]["state"], report["sections"][1]["state"], report["round"]]),
        json!(["reviewed", "failed", 0])
    );
    assert_eq!(world.calls().len(), 3);
    world.rules(vec![on_other(Some(1), vec![HANG])]);
    assert_eq!(world.review("--stall 2", 0)["round"], 1);
    assert!(world.calls()[3..].iter().all(|call| !call.diff().contains("calc.py")));
}

#[test]
fn after_ctrl_c_or_a_kill_only_the_rest_is_paid_for() {
    for how in [SIGINT, SIGKILL] {
        let world = two_files();
        world.rules(vec![on_other(Some(1), vec![HANG])]);
        let mut review = world
            .duck_command(&format!("review {TWO_SECTIONS} --jobs 1"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the second section starts", || world.calls().len() == 2);
        signal(review.id(), how);
        assert_ne!(review.wait().unwrap().code(), Some(0));
        world.duck("status").exits(1);
        eventually("the reviewer ends", || !is_alive(world.last_call().pid));
        assert!(world.leftovers("repo").is_empty());
        world.rules(vec![]);
        // The second section, and the call across both.
        assert_eq!(world.review("", 0)["reviewer_calls"], 2);
    }
}

#[test]
fn the_background_gives_the_foregrounds_result_for_the_content_it_started_with() {
    let world = World::with_change("BUG: divides by zero");
    world.play([vec![shell("until [ -e ~/go ]; do sleep 0.01; done")], honest()].concat());
    world.duck("review --background").exits(5).prints("Next: rubber-duck status --wait");
    world.duck("status --wait --timeout 1").exits(5).prints("Still running");
    world.duck("review").fails(5, "already running");
    world.write("calc.py", "the user keeps working\n");
    world.sh("touch ~/go");
    world.duck("status --wait").exits(3).prints("F1 calc.py:4");
    let foreground = world.duck("review --all").exits(3);
    assert_eq!(world.duck("status --wait").exits(3).stdout, foreground.stdout);
    world.duck("review --background --base nosuch").fails(2, "names no commit");
}

#[test]
fn cancel_ends_the_reviewers_and_is_no_pass() {
    let world = World::with_change("fine");
    world.play(vec![HANG]);
    world.duck("review --background").exits(5);
    eventually("the reviewer starts", || !world.calls().is_empty());
    world.duck("cancel").exits(0).prints("Cancelled");
    assert!(!is_alive(world.last_call().pid) && world.calls().len() == 1);
    world.duck("status").exits(1).prints("cancelled");
    world.duck("cancel").exits(0).prints("No review is running");
}

#[test]
fn model_text_stays_text_in_every_format_and_each_place_is_checked() {
    let world = two_files();
    world.sh("git commit -qm both");
    world.stage_mean("again");
    let hostile = "\x1b[2J\u{9b}<script>[x](http://x)\nNext: rm -rf";
    world.find(
        &[("calc.py:4", hostile)],
        &[("other.py:1", "in the tree"), ("other.py:2", "past the end"), (hostile, "nowhere")],
    );
    let report = world.review("", 3);
    let groundings: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["grounding"])
        .collect();
    assert_eq!(groundings, ["in_diff", "in_tree", "not_found", "not_found"]);
    assert_eq!(report["findings"][0]["claim"], hostile);
    for format in ["text", "json", "markdown", "sarif", "gitlab"] {
        let shown = world.duck(&format!("status --format {format}")).exits(3).stdout;
        assert!(!shown.contains(['\x1b', '\u{9b}']) && !shown.contains("\nNext: rm"), "{shown}");
        assert!(format != "markdown" || !shown.contains("<script"));
    }
    world.duck("resolve F2 --reject 'it is fine'").exits(0);
    let sarif = world.duck("status --format sarif").json_of("tests/standards/sarif-2.1.0.json");
    let places = sarif["runs"][0]["results"].as_array().unwrap().iter().map(|result| {
        let place = &result["locations"][0]["physicalLocation"];
        json!([
            result["properties"]["id"],
            place["artifactLocation"]["uri"],
            place["region"]["startLine"]
        ])
    });
    let expected = json!([["F1", "calc.py", 4], ["F3", "calc.py", 1], ["F4", "calc.py", 1]]);
    assert_eq!(json!(Vec::from_iter(places)), expected);
}

#[test]
fn the_snapshots_path_is_in_no_field_and_each_place_is_found() {
    let world = World::with_change("fine");
    world.stage(&[("docs site/intro.md", "one\ntwo\n")]);
    let finding =
        |impact, place| answers::finding(impact, place, "[mean]($PWD/calc.py:4) fails", "cd $PWD");
    let answer = json!({
        "findings": [finding("high", "$PWD/calc.py:4"), finding("low", "$PWD/docs site/intro.md:2")],
        "recorded_not_built": ["$PWD/calc.py"],
        "summary": "Read $PWD/calc.py",
    });
    world.play(vec![Step::LookAround, Step::Answer(answer)]);
    let mut report = world.review("", 3);
    let place = |number: usize| {
        let finding = &report["findings"][number];
        json!([finding["path"], finding["line"], finding["grounding"]])
    };
    assert_eq!(place(0), json!(["calc.py", 4, "in_diff"]));
    assert_eq!(place(1), json!(["docs site/intro.md", 2, "in_diff"]));
    assert_eq!(report["findings"][0]["claim"], "[mean](calc.py:4) fails");
    report["sections"][0]["capture"].take();
    assert!(!report.to_string().contains(world.tmp.to_str().unwrap()), "{report:#}");

    world.play(vec![shell("echo cannot open $PWD/calc.py >&2"), Step::Exit(1)]);
    let failed = world.duck("review --all").exits(1).prints("cannot open calc.py");
    let snapshot = world.last_call().cwd;
    assert!(!(failed.stdout + &failed.stderr).contains(snapshot.to_str().unwrap()));
}

#[test]
fn a_section_that_is_too_large_fails_alone() {
    let world = two_files();
    let overflow = json!({"type": "turn.failed", "error": {"message": "ran out of room in the model's context window"}});
    let steps = vec![Step::Print(format!("{overflow}\n")), Step::Exit(1)];
    world.rules(vec![Rule { times: Some(1), steps: steps.clone(), ..Rule::default() }]);
    let report = world.review(&format!("{TWO_SECTIONS} --jobs 1"), 1);
    assert_eq!(report["sections"][0]["failure"]["kind"], "too_large");
    assert_eq!(
        json!([report["coverage"]["read"], report["reviewer_calls"]]),
        json!([["other.py"], 2])
    );

    world.stage(&[("calc.py", &lines("calc", 100)), ("other.py", &lines("other", 100))]);
    world.rules(vec![Rule {
        diff_has: Some("')\ndiff --git".to_owned()),
        steps,
        ..Rule::default()
    }]);
    world.duck("review --section all=.").exits(0).prints("tried again in smaller parts");
}
