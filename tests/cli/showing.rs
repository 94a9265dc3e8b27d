//! What the author reads: the end of a result, `show`, the format for editors, and a running review.

use std::fs::File;
use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::answers::{answer, finding};
use crate::support::script::{Step, honest};
use crate::support::{HANG, World, eventually};

const CODE: &str = "Call `f(a,  b)`:\n```py\nif values:\n    work()\n```";

/// F1 is a blocker in `calc.py`, and F2 to F15 are nits in `lib/util.py`.
fn with_fifteen_findings() -> World {
    let world = World::with_change("new");
    world.stage(&[("lib/util.py", "one\ntwo\n")]);
    let mut findings = Vec::from_iter(
        (2..=15)
            .map(|n| finding("low", "lib/util.py:2", &format!("Nit {n}."), "A nit's evidence.")),
    );
    findings.push(finding("high", "calc.py:4", "Divides by zero.", CODE));
    findings[14]["fix"] = json!("Return None.");
    world.play(vec![Step::LookAround, Step::Answer(answer(&findings, "Ready after one fix."))]);
    world
}

#[test]
fn the_last_screen_has_the_summary_the_counts_the_worst_and_the_model() {
    let world = with_fifteen_findings();
    let printed = world.duck("review --model big-one --effort high").exits(3).stdout;
    let screen = Vec::from_iter(printed.lines().rev().take(22)).join("\n");
    for words in [
        "Ready after one fix.",
        "1 high, 0 medium, 14 low",
        "F1 calc.py:4 (high): Divides by zero.",
        "big-one, effort: high",
    ] {
        assert!(screen.contains(words), "{words}: {printed}");
    }
    assert!(!printed.contains("A nit's evidence.") && !printed.contains('\x1b'));
}

#[test]
fn show_gives_a_finding_whole_and_code_stays_as_it_is() {
    let world = with_fifteen_findings();
    world.review("", 3);
    world.sh("rubber-duck resolve F1 --reject 'never empty'; echo replaced > calc.py");
    world
        .duck("show F1")
        .exits(0)
        .prints("  3 | def mean(values):\n  > 4 |     return total(values) / len(values) # new\n")
        .prints("    Call `f(a,  b)`:\n    if values:\n        work()\n    Fix: Return None.\n")
        .prints("codex raised it\n")
        .prints("it was rejected: never empty\n");
    world
        .duck("show F1 --format markdown")
        .exits(0)
        .prints("Call `f(a,  b)`\\:\n    ```\n    if values:\n        work()\n    ```");
    let shown: serde_json::Value =
        world.duck("show F2-F3 --format json").exits(0).stdout.parse().unwrap();
    let last = &shown["findings"][1];
    assert_eq!(
        json!([last["id"], last["evidence"], last["code"][1], last["history"][0]["event"]]),
        json!(["F3", "A nit's evidence.", {"line": 2, "text": "two"}, "raised"])
    );
    world.duck("show F16").fails(2, "there is no finding F16");

    world.sh("git reset -q --hard; git switch -qc other");
    world.duck("show F1-F3").exits(0).prints("Divides by zero.").prints("Nit 2.");
}

#[test]
fn on_a_terminal_a_place_is_a_link() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    let terminal = nix::pty::openpty(None, None).unwrap();
    world.duck_command("show F1").env("TERM", "xterm").stdout(terminal.slave).status().unwrap();
    let mut lines = BufReader::new(File::from(terminal.master)).lines();
    let heading = lines.nth(1).unwrap().unwrap();
    let link =
        format!("\x1b]8;;file://{}/calc.py\x1b\\calc.py:4\x1b]8;;\x1b\\", world.repo.display());
    assert!(heading.contains(&link), "{heading:?}");
}

#[test]
fn an_editor_gets_each_place_as_it_is_on_disk_and_from_its_own_directory() {
    let world = with_fifteen_findings();
    world
        .duck("review --format line")
        .exits(3)
        .prints("calc.py:4:1: error: F1 Divides by zero.\nlib/util.py:2:1: warning: F2 Nit 2.\n");
    let moved = world
        .try_sh("sed -i '1i import os' calc.py; cd lib; rubber-duck status --format line")
        .exits(3);
    assert_eq!(moved.stdout.lines().count(), 15);
    moved
        .prints("../calc.py:5:1: error: F1 Divides by zero.\nutil.py:2:1: warning: F2")
        .says("Not converged");
}

#[test]
fn status_marks_a_finding_only_when_its_own_lines_have_been_edited() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.sh("sed -i '1i import os' calc.py; sed -i 's/$/\\r/' calc.py");
    assert!(!world.duck("status").stdout.contains("edited since"));
    world.sh("sed -i 's/BUG/fine/' calc.py");
    world.duck("status").exits(3).prints("F1 calc.py:4 (high) (its lines were edited since)");
}

#[test]
fn a_background_round_prints_no_earlier_one_and_status_shows_what_it_is_doing() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "format = 'json'\n")]);
    world.stage_mean("BUG: divides by zero");
    world.review("", 3);
    world.stage_mean("repaired");
    world.play(vec![Step::LookAround, HANG]);
    let started = world.duck("review --background").exits(5);
    assert!(!started.stdout.contains("divides by zero"));
    assert_eq!(started.json("review")["state"], "running");
    eventually("status shows the time and the tool call", || {
        let running = &world.duck("status").exits(5).json("review")["running"];
        running["activity"] == "the change: read calc.py" && running["seconds"].as_u64() >= Some(1)
    });
    world.duck("status --format text").prints("s ago, the change: read calc.py");
    world.duck("cancel").exits(0);
    world.play(honest());
    world.review("", 0);
}
