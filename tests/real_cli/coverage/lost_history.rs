//! A CLI that compacts or cuts its model's history may have dropped the diff before the verdict.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{record_verdicts, review};
use crate::harness::{World, names};
use crate::model::{Cli, Step};

for_each_cli!(a_compacted_call_gives_no_pass_and_is_split, an_overflow_passes_nothing_unseen);

const FILES: [&str; 2] = ["first.py", "second.py"];
const LINES: usize = 400;
/// A CLI compacts only a history with several turns in it.
const READS: usize = 5;

fn with_two_files() -> World {
    let world = World::with_empty_repository();
    for name in FILES {
        let lines: String =
            (0..LINES).map(|number| format!("{number} = 'a line of {name}'\n")).collect();
        world.write_in_repo(name, lines);
    }
    world.git(&["add", "--all"]);
    world
}

fn a_compacted_call_gives_no_pass_and_is_split(cli: Cli) {
    let mut world = with_two_files();
    world.set_env("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "32000");
    let turns = AtomicUsize::new(0);
    let verdicts = record_verdicts(&world, move |request| {
        let turn = turns.fetch_add(1, Ordering::SeqCst);
        let read = Step::read(FILES[turn % 2]);
        match turn {
            0..READS if turn == READS - 2 => Step::FillingTheWindow(Box::new(read)),
            0..READS => read,
            READS => Step::blocking_verdict("first.py:1", "It is kept", "Always"),
            _ if request.turn == 0 => read,
            _ => Step::clean_verdict(),
        }
    });

    let report = review(&world, cli).expect_code(3).json();

    assert!(report["notes"].to_string().contains("compacted or cut"), "{report:#}");
    assert_eq!(
        json!([report["reviewer_calls"], report["findings"][0]["claim"]]),
        json!([3, "It is kept"])
    );
    assert_eq!(names(&report["coverage"]["read"]), FILES);
    for (text, name) in verdicts.lock().unwrap()[1..].iter().zip(FILES) {
        assert!(holds_the_diff_of(name, text));
    }
}

fn holds_the_diff_of(name: &str, request: &str) -> bool {
    (0..LINES).all(|number| request.contains(&format!(" +{number} = 'a line of {name}'\n")))
}

/// The provider refuses one request as too long. Each CLI recovers in its own way, or fails.
fn an_overflow_passes_nothing_unseen(cli: Cli) {
    let world = with_two_files();
    let turns = AtomicUsize::new(0);
    let verdicts = record_verdicts(&world, move |request| {
        let turn = turns.fetch_add(1, Ordering::SeqCst);
        let message = "prompt is too long: 1000100 tokens > 1000000 maximum context length";
        let error = json!({"type": "invalid_request_error", "code": "context_length_exceeded", "message": message});
        match turn {
            READS => Step::HttpError { status: 400, error },
            _ if turn < READS || request.turn == 0 => Step::read(FILES[turn % 2]),
            _ => Step::clean_verdict(),
        }
    });

    let report = review(&world, cli).expect_code(0).json();

    let verdicts = verdicts.lock().unwrap();
    for name in FILES {
        assert!(verdicts.iter().any(|text| holds_the_diff_of(name, text)), "{name}: {report:#}");
    }
}

/// Its stream shows each result as delivered, and only its session log tells that they did not fit.
#[test]
fn copilot_loses_its_history_in_silence() {
    let mut world = with_two_files();
    world.set_env("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "24000");
    let turns = AtomicUsize::new(0);
    world.model.decide_with(move |_| match turns.fetch_add(1, Ordering::SeqCst) % 2 {
        0 => Step::Together(FILES.repeat(6).into_iter().map(Step::read).collect()),
        _ => Step::clean_verdict(),
    });

    let report = world.review(Cli::Copilot, &["--max-calls", "1"]).expect_code(3).json();

    assert_eq!(names(&report["coverage"]["unread"]), FILES);
}
