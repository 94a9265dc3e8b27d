//! What a review costs through each CLI and a model's API, beside `codex exec review` on the same change.
//! `docs/performance.md` has the method. To see the figures:
//!
//!     .ci/real-cli --current coverage::cost --nocapture

use serde_json::json;

use crate::harness::{Run, World};
use crate::model::{Cli, Request, Step};

/// As many files as fit under codex's usual cut on one output.
const FILES_IN_ONE_OUTPUT: usize = 6;

struct Cost {
    sessions: usize,
    turns: usize,
    first_request_bytes: usize,
    billed_bytes: usize,
}

#[test]
fn of_3_kb() {
    compare(1, [("codex", 2, 0.9), ("claude", 2, 0.7), ("copilot", 2, 0.85), ("local", 2, 0.65)]);
}

#[test]
fn of_40_kb() {
    compare(12, [("codex", 2, 1.05), ("claude", 2, 1.0), ("copilot", 2, 1.0), ("local", 2, 1.0)]);
}

#[test]
fn of_the_round_after_a_one_line_fix_in_40_kb() {
    const FILES: usize = 12;
    for reviewer in ["codex", "claude", "local"] {
        let world = with_change(FILES);
        let review =
            |code| drop(world.duck(&["review", "--reviewer", reviewer]).run().expect_code(code));
        world.model.decide_with(|request| match read_what_is_missing(request, FILES) {
            Step::Verdict(_) => Step::blocking_verdict(
                &format!("{}:31", path(0)),
                "It is off by one.",
                "30 is not 31.",
            ),
            step => step,
        });
        let first = measure(&world, || review(3));

        world.write_in_repo(&path(0), module(0, true).replace("revise(30,", "revise(31,"));
        world.git(&["add", "--all"]);
        world.model.decide_with(|request| read_what_is_missing(request, 1));
        let later = measure(&world, || review(0));
        let ratio = later.billed_bytes as f64 / first.billed_bytes as f64;
        println!(
            "after a fix, {reviewer}: {} calls, {} turns, {ratio:.2} of the first",
            later.sessions, later.turns
        );
        assert!(later.sessions == 1 && ratio <= 0.35);
    }
}

/// Each goal is a reviewer with its most turns, and its most billed bytes over the peer's.
fn compare(files: usize, goals: [(&str, usize, f64); 4]) {
    let world = with_change(files);
    let peer = measure(&world, || {
        world.command("codex").args(["exec", "review", "--uncommitted"]).run().expect_code(0);
    });
    println!("{files} files, codex exec review: {} turns, {} bytes", peer.turns, peer.billed_bytes);
    for (reviewer, most_turns, most_ratio) in goals {
        let world = with_change(files);
        let Cost { sessions, turns, first_request_bytes, billed_bytes } = measure(&world, || {
            drop(world.duck(&["review", "--reviewer", reviewer]).run().expect_code(0))
        });
        let ratio = billed_bytes as f64 / peer.billed_bytes as f64;
        println!(
            "{files} files, {reviewer}: {sessions} calls, {turns} turns, {first_request_bytes} bytes at first, {billed_bytes} billed, {ratio:.2}x"
        );
        assert!(sessions == 1 && turns <= most_turns && ratio <= most_ratio);
    }
}

fn path(file: usize) -> String {
    format!("area{}/part{file}.py", file / 3)
}

/// Eighty lines, of which the change rewrites twenty-two.
fn module(file: usize, is_edited: bool) -> String {
    let line = |number| {
        let verb = if is_edited && (30..52).contains(&number) { "revise" } else { "derive" };
        format!(
            "part{file}_value_{number} = {verb}({number}, \"text that only this line holds\")\n"
        )
    };
    (0..80).map(line).collect()
}

fn with_change(files: usize) -> World {
    let mut world = World::with_empty_repository();
    world.define_local();
    let write_all = |is_edited| {
        for file in 0..files {
            world.write_in_repo(&path(file), module(file, is_edited));
        }
    };
    write_all(false);
    world.commit_all("Start");
    write_all(true);
    world.git(&["add", "--all"]);
    world.model.decide_with(move |request| read_what_is_missing(request, files));
    world
}

fn measure(world: &World, run: impl Fn()) -> Cost {
    world.model.forget_requests();
    run();

    let requests = world.model.requests();
    let mut billed_bytes = 0;
    let mut before = String::new();
    for request in &requests {
        let text = request.text();
        let cached = text.bytes().zip(before.bytes()).take_while(|(now, then)| now == then).count();
        billed_bytes += text.len() - cached + cached / 10;
        before = text;
    }
    let sessions = requests.iter().filter(|request| request.turn == 0).count();
    let first_request_bytes = requests[0].text().len();
    Cost { sessions, turns: requests.len(), first_request_bytes, billed_bytes }
}

/// Gets the diff unless the prompt has it, then each file whose first line has not arrived, in as
/// few turns as the CLI allows.
fn read_what_is_missing(request: &Request, files: usize) -> Step {
    if request.diff().is_empty() && request.turn == 0 {
        return Step::shell("git diff HEAD");
    }
    let missing = (0..files).filter(|file| !request.mentions(&format!("part{file}_value_0 ")));
    let missing = Vec::from_iter(missing.map(path));
    let print = |path: &String| {
        format!("text(await tools.exec_command({}));", json!({"cmd": format!("cat {path}")}))
    };
    match request.cli {
        _ if missing.is_empty() => Step::clean_verdict(),
        Cli::Codex if !request.has_our_tools() => {
            Step::Script(missing.iter().take(FILES_IN_ONE_OUTPUT).map(print).collect())
        }
        _ => Step::Together(missing.into_iter().map(Step::read).collect()),
    }
}
