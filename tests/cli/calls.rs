//! How many calls a change takes: sections, the call across them, large files, and limits.

use serde_json::{Value, json};

use crate::support::script::{Rule, Step, honest};
use crate::support::{World, compacted, lines, verdict};

const TWO_SECTIONS: &str = "--section one=a.py --section two=b.py --jobs 1";

fn two_files() -> World {
    let world = World::new();
    world.stage(&[("a.py", "a = 1\n"), ("b.py", "b = 1\n")]);
    world
}

fn on_cross_check(steps: Vec<Step>) -> Vec<Rule> {
    vec![Rule { prompt_has: Some("cross the sections".to_owned()), steps, ..Rule::default() }]
}

fn planned_calls(world: &World, flags: &str) -> Value {
    world.review(&format!("--dry-run {flags}"), 0)["planned"]["calls"].clone()
}

#[test]
fn up_to_100_kb_of_diff_is_one_call_however_many_files() {
    let world = World::new();
    (0..150)
        .for_each(|number| world.write(format!("d{}/f{number}.py", number % 7), lines("x", 11)));
    world.sh("git add -A");
    world.duck("review").exits(0).says(": 1 call, 95 KB of diff");
    world.stage(&[("more.py", &lines("more", 200))]);
    assert_eq!([planned_calls(&world, ""), planned_calls(&world, "--all")], [1, 3]);
    world.configure("section_kb = 200");
    assert_eq!(planned_calls(&world, "--all"), 1);
    world.configure("section_kb = 0");
    world.duck("review").fails(2, "`section_kb`");
    world.configure("context_tokens = 200");
    world.duck("review").fails(2, "`context_tokens` of 6000 or more");
}

#[test]
fn a_section_never_exceeds_what_the_reviewer_takes() {
    let world = World::new();
    (0..12).for_each(|number| world.write(format!("f{number}.py"), lines("x", 2000)));
    world.sh("git add -A");
    world.configure("section_kb = 5000");
    assert_eq!(planned_calls(&world, "--reviewer copilot"), 7);
    world.configure("section_kb = 5000\ncontext_tokens = 5_000_000");
    assert_eq!(planned_calls(&world, "--reviewer copilot"), 1);
    world.duck("review --reviewer codex").exits(0).prints("less than `section_kb`");
    assert!(world.calls().iter().all(|call| call.prompt.len() <= 1 << 20));
}

#[test]
fn two_sections_end_with_a_call_that_gets_their_summaries_and_no_diff() {
    let world = two_files();
    world
        .rules(on_cross_check(vec![Step::LookAround, verdict(&[("b.py:1", "a renamed it")], &[])]));
    let report = world.review(TWO_SECTIONS, 3);
    let last = &report["sections"][2];
    assert_eq!(
        json!([last["name"], last["files"], last["state"]]),
        json!(["across sections", [], "reviewed"])
    );
    let call = world.last_call();
    assert!(call.prompt.contains("Section one: a.py\nRead the change.") && call.diff().is_empty());

    world.stage(&[("b.py", "b = 2\n")]);
    let report = world.review("", 0);
    assert_eq!(
        json!([report["reviewer_calls"], report["findings"][0]["status"]]),
        json!([1, "fixed"])
    );
}

#[test]
fn the_call_across_sections_stays_owed_until_it_gives_a_verdict() {
    for steps in [vec![Step::Exit(1)], compacted(honest())] {
        let world = two_files();
        world.rules(on_cross_check(steps));
        let report = world.review(&format!("{TWO_SECTIONS} --reviewer claude"), 1);
        assert_eq!(report["sections"][2]["state"], "failed");
        for command in ["resolve --decided x", "review", "review a.py", "status"] {
            world.duck(command);
            world.duck("gate").exits(3);
        }
        world.stage(&[("a.py", "a = 2\n")]);
        world.review("", 1);
        world.rules(vec![]);
        assert_eq!(world.review("", 0)["reviewer_calls"], 1);
        world.duck("gate").exits(0);
        assert_eq!(world.review("", 0)["reviewer_calls"], 0);
    }
}

#[test]
fn nothing_is_owed_once_only_one_section_is_left() {
    let world = two_files();
    world.rules(on_cross_check(vec![Step::Exit(1)]));
    world.review(TWO_SECTIONS, 1);
    world.sh("git rm -qf b.py");
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
}

#[test]
fn a_large_file_is_read_in_parts_and_none_is_paid_for_twice() {
    let world = World::new();
    let text = lines("big", 5000) + &"f(x);".repeat(30_000) + "\n";
    world.stage(&[("big.py", &text)]);
    world.rules(vec![Rule {
        diff_has: Some("big_3000 ".to_owned()),
        steps: vec![Step::Exit(1)],
        ..Rule::default()
    }]);
    assert_eq!(world.review("", 1)["coverage"]["unread"], json!(["big.py"]));
    world.rules(vec![]);
    let report = world.review("", 0);
    assert_eq!(
        json!([report["coverage"]["read"], report["reviewer_calls"]]),
        json!([["big.py"], 4])
    );
    let mut calls = world.calls();
    calls.drain(1..3);
    let all: String = calls.iter().map(|call| call.diff()).collect();
    assert_eq!(
        (calls.len(), all.matches(" +big_").count(), all.matches(';').count()),
        (5, 5000, 30_000)
    );
}

#[test]
fn a_finding_in_a_later_part_has_its_line_and_closes_only_when_all_parts_are_read() {
    let world = World::new();
    world.stage(&[("big.py", &(lines("big", 3000) + "x # BUG: at the end\n"))]);
    assert_eq!(world.review("", 3)["findings"][0]["where"], "big.py:3001");
    world.stage(&[("big.py", &(lines("big", 3000) + "repaired\n"))]);
    world.rules(vec![Rule {
        diff_has: Some("repaired".to_owned()),
        steps: vec![Step::Exit(1)],
        ..Rule::default()
    }]);
    assert_eq!(world.review("", 1)["findings"][0]["status"], "open");
    world.rules(vec![]);
    assert_eq!(world.review("", 0)["findings"][0]["status"], "fixed");
}

#[test]
fn a_file_past_five_calls_is_unread_unpaid_and_the_rest_is_reviewed() {
    // Git is asked for the diff of the first, and not of the second.
    for length in [12_000, 60_000] {
        let world = World::with_change("fine");
        world.stage(&[("a ride.csv", &lines("ride", length))]);
        world.duck("review --dry-run").exits(0).prints("too large, no call");
        let report = world.review("", 3);
        let coverage = &report["coverage"];
        assert_eq!(
            json!([coverage["read"], coverage["unread"]]),
            json!([["calc.py"], ["a ride.csv"]])
        );
        assert!(world.last_call().prompt.contains("`a ride.csv` (new; not shown: too large)"));
        world.duck("review --all").exits(3).prints("`exclude`").prints("--waive");
        assert_eq!(world.calls().len(), 2);
        world.duck("gate").exits(3);
        world.sh(report["next"].as_str().unwrap());
        world.duck("gate").exits(0);
    }
}

#[test]
fn a_small_edit_in_a_huge_file_is_shown() {
    let world = World::new();
    world.commit(&[("huge.py", &lines("huge", 60_000))]);
    world.stage(&[("huge.py", &lines("huge", 60_000).replace("huge_30000 ", "edited "))]);
    assert_eq!(world.review("", 0)["coverage"]["read"], json!(["huge.py"]));
    assert!(world.last_call().diff().contains(" +edited "));
}

#[test]
fn max_calls_refuses_before_paying_and_also_bounds_the_retries() {
    let world = two_files();
    world.configure("max_calls = 2");
    world.duck(&format!("review {TWO_SECTIONS}")).fails(2, "takes 3 calls").says("--max-calls 3");
    world.duck(&format!("review {TWO_SECTIONS} --dry-run")).exits(0).prints("it would be refused");
    assert!(world.calls().is_empty());
    world.play(vec![Step::Exit(1)]);
    world.duck("review --max-calls 1").exits(1).prints("would go over --max-calls");
    assert_eq!(world.calls().len(), 1);
    world.rules(vec![]);
    world.review(&format!("{TWO_SECTIONS} --max-calls 3"), 0);
    world.review("--max-calls 0", 0);
}

#[test]
fn files_that_are_only_named_take_no_call_of_their_own() {
    let world = World::new();
    world.stage(&[("big.py", &lines("big", 3000)), ("logo.png", "PNG\0\0\0")]);
    assert_eq!(world.review("", 0)["reviewer_calls"], 2);
}

#[test]
fn an_owed_call_gets_every_summary_also_in_a_review_of_some_paths() {
    let world = two_files();
    world.rules(on_cross_check(vec![Step::Exit(1)]));
    world.review(TWO_SECTIONS, 1);
    world.rules(vec![]);
    world.review("a.py", 0);
    assert!(world.last_call().prompt.contains("Section two: b.py"));
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
}

#[test]
fn a_change_that_has_shrunk_is_one_call_again_unless_the_user_split_it() {
    for (flags, calls) in [("", 1), (TWO_SECTIONS, 3)] {
        let world = World::new();
        world.stage(&[("a.py", &lines("a", 1400)), ("b.py", &lines("b", 1400))]);
        assert_eq!(world.review(flags, 0)["reviewer_calls"], 3);
        for text in ["x\n", "y\n"] {
            world.stage(&[("a.py", text), ("b.py", text)]);
            assert_eq!(world.review("", 0)["reviewer_calls"], calls);
        }
    }
}
