//! A real commit of this repository, from its review to an open gate.

use super::follow_the_prompt;
use crate::harness::{Run, World, names};
use crate::model::Cli;

/// A shallow clone lacks it.
const COMMIT: &str = "67531a3";

#[test]
fn through_codex() {
    reaches_an_open_gate(Cli::Codex);
}

#[test]
fn through_claude() {
    reaches_an_open_gate(Cli::Claude);
}

fn reaches_an_open_gate(cli: Cli) {
    let world = World::with_empty_repository();
    world.git(&["fetch", "--quiet", env!("CARGO_MANIFEST_DIR"), "HEAD"]);
    world.git(&["reset", "--quiet", "--hard", COMMIT]);
    world.git(&["reset", "--quiet", "--soft", "HEAD~"]);
    let staged = world.git(&["diff", "--cached", "--name-only"]);
    world.duck(&["install", "hook"]).run().expect_code(0);
    world.duck(&["gate"]).run().expect_code(3);
    world.model.decide_with(follow_the_prompt);

    let review = world.duck(&["review", "--reviewer", cli.name(), "--format", "json"]).run();

    let report = review.expect_code(0).json();
    assert_eq!(names(&report["coverage"]["read"]), Vec::from_iter(staged.lines()));
    world.duck(&["gate"]).run().expect_code(0);
    world.git(&["commit", "--quiet", "--reuse-message", COMMIT]);
}
