//! A review that did not happen fails, names its cause and leaves nothing running.

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::harness::{Outcome, Run, World, sample, wait_until};
use crate::model::{Cli, Step};

for_each_cli!(
    rejected_key_is_a_login_failure,
    missing_key_is_a_login_failure,
    exhausted_quota_is_named,
    verdict_without_reading_fails,
    verdict_after_a_failed_read_fails,
    prose_is_no_verdict,
    cancelling_leaves_no_process,
    killed_monitor_fails_the_wait_and_ends_the_reviewer,
    silent_model_stalls,
);

#[track_caller]
fn assert_failed(outcome: Outcome, reason: &str) -> Outcome {
    let outcome = outcome.expect_code(1);
    let line = outcome.stderr.lines().find(|line| line.starts_with("review FAILED - relaunch ("));
    assert!(line.is_some_and(|line| line.contains(reason)), "expected {reason:?}: {outcome}");
    assert_eq!(outcome.stdout, "");
    outcome
}

fn launch_playing(cli: Cli, steps: impl IntoIterator<Item = Step>) -> Outcome {
    let world = World::new();
    world.model.play(steps);
    world.launch(cli, &[]).run()
}

fn rejected_key_is_a_login_failure(cli: Cli) {
    let outcome = launch_playing(cli, [Step::http_error(401, "This one is not known.")]);
    let outcome = assert_failed(outcome, "(login: ");
    assert!(outcome.stderr.contains("hint: "), "{outcome}");
}

fn missing_key_is_a_login_failure(cli: Cli) {
    let mut world = World::new();
    world.unset_env(match cli {
        Cli::Codex => crate::model::CODEX_KEY_VARIABLE,
        Cli::Claude => "ANTHROPIC_API_KEY",
        Cli::Copilot => "COPILOT_PROVIDER_BASE_URL",
    });
    assert_failed(world.launch(cli, &[]).run(), "(login: ");
}

fn exhausted_quota_is_named(cli: Cli) {
    let (refusal, words) = match cli {
        Cli::Codex => {
            let new_year_2040 = 2_208_988_800_u64;
            let error = json!({"type": "usage_limit_reached", "resets_at": new_year_2040});
            (Step::HttpError { status: 429, error }, "2040")
        }
        _ => (Step::http_error(429, "Come back at noon."), "Come back at noon."),
    };
    let outcome = assert_failed(launch_playing(cli, [refusal]), "(quota: ");
    assert!(outcome.stderr.contains(words), "{outcome}");
}

fn verdict_without_reading_fails(cli: Cli) {
    let outcome = launch_playing(cli, [Step::clean_verdict()]);
    assert_failed(outcome, "no tool calls before the final message");
}

fn verdict_after_a_failed_read_fails(cli: Cli) {
    let outcome = launch_playing(cli, [Step::read("absent.py"), Step::clean_verdict()]);
    assert_failed(outcome, "(no verdict: ");
}

fn prose_is_no_verdict(cli: Cli) {
    let steps = [Step::read(sample::FILE), Step::say("Looks good to me.")];
    assert_failed(launch_playing(cli, steps), "(no verdict: ");
}

fn world_that_hangs_after_reading() -> World {
    let world = World::new();
    world.model.play([Step::read(sample::FILE), Step::Hang]);
    world
}

fn wait_until_it_hangs(world: &World) {
    wait_until("the model hangs", || {
        world.model.requests().iter().any(|request| request.turn == 1)
    });
    assert!(world.processes().len() > 1, "the monitor and the reviewer are not in sight");
}

fn wait_until_nothing_runs(world: &World) {
    wait_until("every process has ended", || world.processes().is_empty());
}

fn cancelling_leaves_no_process(cli: Cli) {
    let world = world_that_hangs_after_reading();
    let review = world.launch_in_background(cli);
    wait_until_it_hangs(&world);

    kill(review.pid, Signal::SIGTERM).unwrap();

    assert_failed(world.wait_for(cli, &review).run(), "cancelled");
    wait_until_nothing_runs(&world);
}

fn killed_monitor_fails_the_wait_and_ends_the_reviewer(cli: Cli) {
    let world = world_that_hangs_after_reading();
    let review = world.launch_in_background(cli);
    wait_until_it_hangs(&world);

    kill(review.pid, Signal::SIGKILL).unwrap();

    assert_failed(world.wait_for(cli, &review).run(), "monitor");
    wait_until_nothing_runs(&world);
}

fn silent_model_stalls(cli: Cli) {
    let world = world_that_hangs_after_reading();
    assert_failed(world.launch(cli, &["--stall", "3"]).run(), "stalled");
    wait_until_nothing_runs(&world);
}

/// Commands run in a session of their own, out of reach of a signal to the reviewer's group.
fn cancelling_ends_a_command(cli: Cli) {
    let world = World::new();
    let slow_check = world.write_script("bin/slow-check", "trap '' TERM HUP\nsleep 170");
    let slow_check = slow_check.to_str().unwrap();
    world.model.play([Step::shell(slow_check), Step::Hang]);
    let review = world.launch(cli, &["--allow-command", slow_check]).start();
    wait_until("the command runs", || {
        world.processes().iter().any(|line| line.starts_with("sleep 170"))
    });

    kill(review.pid(), Signal::SIGINT).unwrap();

    assert_failed(review.finish(), "cancelled");
    wait_until_nothing_runs(&world);
}

#[test]
fn cancelling_ends_a_command_of_codex() {
    cancelling_ends_a_command(Cli::Codex);
}

#[test]
fn cancelling_ends_a_command_of_claude() {
    cancelling_ends_a_command(Cli::Claude);
}
