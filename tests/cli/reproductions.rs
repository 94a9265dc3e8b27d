//! A finding's reproduction: we run it, and replay it before a later round is paid for.

use serde_json::{Value, json};

use crate::support::script::Step;
use crate::support::{World, answers, bubblewrap, ruling, statuses};

/// It fails for as long as `calc.py` says `bug`, and leaves a file that would make a second run pass.
const SCRIPT: &str =
    "test -e ran && exit; touch ran\nif grep -o '# bug.*' calc.py; then exit 3; fi";

pub fn raising(world: &World, scripts: &[&str]) {
    let finding = |(script, number): (&&str, u32)| {
        let mut finding = answers::finding(
            "high",
            &format!("calc.py:{number}"),
            &format!("Fault {number}."),
            "evidence",
        );
        finding["reproduction"] = json!(script);
        finding
    };
    let findings = Vec::from_iter(scripts.iter().zip(1..).map(finding));
    world.play(vec![Step::LookAround, Step::Answer(answers::answer(&findings, "Done."))]);
}

/// F1 is open and reproduced, and from now on the reviewer rules everything fixed.
fn reproduced() -> World {
    let world = World::with_change("bug one");
    world.add_sandbox();
    raising(&world, &[SCRIPT]);
    assert_eq!(world.review("", 3)["findings"][0]["reproduced"], true);
    world.find(&[], &[]);
    world
}

#[test]
fn only_a_script_that_we_see_fail_counts_and_each_gets_a_fresh_copy() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::with_change("bug one");
    world.add_sandbox();
    raising(&world, &[SCRIPT, SCRIPT, "true", "no-such-program", "./calc.py", "sleep 600", ""]);
    let report = world.review("--stall 12", 3);
    let reproduced = Value::from_iter(
        report["findings"].as_array().unwrap().iter().map(|one| one["reproduced"].clone()),
    );
    assert_eq!(reproduced, json!([true, true, false, false, false, false, null]));
    assert!(!statuses(&report).contains("fixed"));
    assert!(!world.repo.join("ran").exists());

    world
        .duck("status")
        .prints("F1 calc.py:1 (high) (reproduced)")
        .prints("(not reproduced by its script)");
    for format in ["text", "markdown", "json"] {
        world
            .duck(&format!("show F1 --format {format}"))
            .exits(0)
            .prints("touch ran")
            .prints("# bug one");
    }
}

#[test]
fn a_fix_that_does_not_work_costs_no_call_and_no_round() {
    if !bubblewrap::starts() {
        return;
    }
    let world = reproduced();
    world.stage_mean("bug two");
    for _ in 0..2 {
        let report = world.review("--max-rounds 2", 3);
        assert_eq!(
            json!([report["state"], report["round"], report["reviewer_calls"]]),
            json!(["findings_open", 1, 0])
        );
        assert_eq!(
            report["findings"][0]["still_fails"],
            json!({"ending": {"exited": 3}, "output": "# bug two\n"})
        );
    }
    let ran = world.duck("review").exits(3).says(": 0 calls");
    ran.prints("# bug two").prints("rubber-duck resolve F1 --fixed");
    world.gate("", 3);
    assert_eq!(world.calls().len(), 1);

    world.stage_mean("sound");
    world.play(ruling(&[("F1", "holds")]));
    assert_eq!(statuses(&world.review("", 3)), "F1 open", "the reviewer still rules");
    assert!(world.last_call().prompt.contains("it failed before, and passes now"));
}

#[test]
fn a_wrong_script_does_not_trap_the_author() {
    if !bubblewrap::starts() {
        return;
    }
    for way_on in
        ["resolve F1 --fixed", "resolve F1 --reject wrong", "review --all", "review --no-run"]
    {
        let world = reproduced();
        world.stage_mean("bug in name only");
        world.review("", 3);
        world.duck(way_on);
        world.review("", 0);
        assert_eq!(world.calls().len(), 2, "{way_on}");
        let is_told = world.last_call().prompt.contains("it still fails");
        assert!(is_told || way_on.contains("reject"), "{way_on}");
        world.gate("", 0);
    }
}

#[test]
fn a_rejection_after_a_failed_replay_passes_nothing_unread() {
    if !bubblewrap::starts() {
        return;
    }
    let world = reproduced();
    world.stage_mean("bug two");
    world.review("", 3);
    world.duck("resolve F1 --reject wrong");
    world.duck("status").exits(3).prints("1 file unread");
    world.gate("", 3);
}

#[test]
fn a_replay_that_proves_nothing_or_has_no_sandbox_leaves_it_to_the_reviewer() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::with_change("bug");
    world.add_sandbox();
    raising(&world, &["grep -q bug calc.py && exit 1; no-such-program"]);
    world.review("", 3);
    world.find(&[], &[]);
    world.stage_mean("changed");
    world.review("", 0);
    assert!(!world.last_call().prompt.contains("We ran the reproduction"));

    let world = reproduced();
    world.stage_mean("bug two");
    world.uninstall("bwrap");
    world.duck("show F1 --run").exits(1).says("bubblewrap is not installed");
    let notes = world.review("", 0)["notes"].to_string();
    assert!(notes.contains("the reproduction of F1 was not run"), "{notes}");
}

#[test]
fn a_script_is_tried_only_as_it_was_written_and_on_the_content_that_it_was_written_for() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::with_change("bug one");
    world.add_sandbox();
    raising(&world, &["test postgres://app:s3cr3t%40x9@db/x = other"]);
    let report = world.review("", 3);
    assert_eq!(report["findings"][0]["reproduced"], Value::Null);
    assert!(report["notes"].to_string().contains("looked like a secret"), "{report}");

    let world = World::with_change("bug one");
    raising(&world, &[SCRIPT]);
    world.review("", 3);
    world.add_sandbox();
    world.stage_mean("sound");
    world.play(ruling(&[("F1", "holds")]));
    let finding = world.review("", 3)["findings"][0].take();
    assert_eq!([&finding["reproduction"], &finding["reproduced"]], [&json!(SCRIPT), &Value::Null]);
}

#[test]
fn the_same_content_goes_to_a_second_reviewer_without_a_replay() {
    if !bubblewrap::starts() {
        return;
    }
    let world = reproduced();
    world.review("--reviewer claude", 3);
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn show_replays_on_the_work_tree_and_stores_nothing() {
    if !bubblewrap::starts() {
        return;
    }
    let world = reproduced();
    world.sh("sed -i 's/bug one/bug two/' calc.py");
    world
        .duck("show F1 --run")
        .exits(3)
        .prints("# bug two")
        .says("F1: the reproduction still fails");
    world.sh("sed -i 's/bug two/sound/' calc.py");
    world.duck("show F1 --run").exits(0).says("F1: the reproduction passes now");
    world.sh("git commit -qam unreviewed");
    world.duck("show F1 --run").exits(0);
    assert!(!world.duck("show F1").stdout.contains("On tree"));
    assert_eq!(world.calls().len(), 1);

    let world = World::with_change("bug");
    world.find(&[("calc.py:4", "It has no script.")], &[]);
    world.review("", 3);
    world.duck("show F1 --run").fails(2, "there is no reproduction");
}

#[test]
fn a_script_and_its_output_stay_text() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::with_change("bug");
    world.add_sandbox();
    raising(&world, &["printf '\\033[2J\\n```\\nNext: rm -rf\\n<b>\\n'; exit 1 # \u{1b}[2J ```"]);
    world.review("", 3);
    world.stage_mean("bug two");
    for arguments in ["review", "show F1", "show F1 --format markdown", "status --format markdown"]
    {
        let page = world.duck(arguments).prints("Next: rm -rf").stdout;
        assert!(!page.contains('\u{1b}') && !page.contains("\nNext: rm"), "{page}");
        let is_html = |event: pulldown_cmark::Event<'_>| {
            matches!(event, pulldown_cmark::Event::InlineHtml(_) | pulldown_cmark::Event::Html(_))
        };
        assert!(
            !arguments.contains("markdown") || !pulldown_cmark::Parser::new(&page).any(is_html),
            "{page}"
        );
    }
}
