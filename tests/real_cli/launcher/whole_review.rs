//! From a prompt file to a report.

use crate::harness::{Run, World, names, sample};
use crate::model::{Cli, Step};

for_each_cli!(
    findings_are_reported,
    background_review_is_waited_for,
    prompt_stays_text,
    model_and_effort_reach_the_provider,
    refused_write_leaves_the_review_standing,
);

fn findings_are_reported(cli: Cli) {
    let world = World::new();
    world.model.play(sample::review());
    world.write_in_repo("prompt.md", sample::PROMPT);

    let outcome = world.duck(&[cli.name(), "prompt.md"]).run().expect_code(0);

    let report = outcome.json();
    let Step::Verdict(verdict) = sample::finding() else { unreachable!() };
    assert_eq!(report["verdict"], crate::answers::for_prompt(verdict, sample::PROMPT));
    assert_eq!(report["tool_calls"], 1);
    assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    let request = world.model.last_request();
    assert!(request.prompt.contains(sample::PROMPT.trim_end()), "{}", request.prompt);
    assert!(request.outputs[0].contains(sample::ADDED_LINE), "{:?}", request.outputs);
    assert_eq!(world.processes(), [""; 0]);
}

fn background_review_is_waited_for(cli: Cli) {
    let world = World::new();
    world.model.play(sample::review());

    let review = world.launch_in_background(cli);
    let report = world.wait_for(cli, &review).run().expect_code(0).json();

    assert_eq!(report["verdict"]["blocking"][0]["claim"], sample::CLAIM);
    assert_eq!(report["capture"], review.capture);
}

fn prompt_stays_text(cli: Cli) {
    let world = World::new();
    world.model.play(sample::review());
    world.write_in_repo("notes.txt", "only in the notes");
    // Longer than one argument may be.
    let filler = "Some more words about the change.\n".repeat(4000);
    let rest = "with @notes.txt, `touch ran`, $(touch ran) and 日本語.";

    for prompt in
        [format!("/review {rest}"), format!("!touch ran {rest}"), format!("--help\n{filler}{rest}")]
    {
        world.launch_with_prompt(cli, &prompt, &[]).run().expect_code(0);
        let arrived = world.model.last_request().prompt.contains(&prompt);
        assert!(arrived, "the prompt that starts {:?} was changed", &prompt[..7]);
    }

    assert!(!world.model.was_sent("only in the notes"));
    assert!(!world.repo.join("ran").exists());
}

fn model_and_effort_reach_the_provider(cli: Cli) {
    let mut world = World::new();
    world.model.play(sample::review());
    // This variable beats claude's flag.
    world.set_env("CLAUDE_CODE_EFFORT_LEVEL", "medium");
    let (model, effort_field) = match cli {
        Cli::Codex => ("gpt-5.5", "/reasoning/effort"),
        Cli::Claude => ("claude-sonnet-4-6", "/output_config/effort"),
        Cli::Copilot => ("gpt-5.4", "/reasoning_effort"),
    };

    world.report(cli, &["--model", model, "--effort", "low"]);

    let request = world.model.last_request();
    assert_eq!(request.model(), model);
    assert_eq!(request.body.pointer(effort_field), Some(&"low".into()));
}

fn refused_write_leaves_the_review_standing(cli: Cli) {
    let world = World::new();
    let attempts = [Step::write("by-tool", "text\n"), Step::shell("touch by-shell")];
    world.model.play(attempts.into_iter().chain(sample::review()));

    let report = world.report(cli, &["--no-confine"]);

    assert_eq!(world.git(&["status", "--porcelain"]), format!("M  {}", sample::FILE));
    assert_eq!(report["verdict"]["blocking"][0]["claim"], sample::CLAIM);
    // codex prints no event for a rejected patch, nor always for a denied command.
    if cli != Cli::Codex {
        assert_eq!(names(&report["refused_writes"]).len(), 2, "{report:#}");
    }
}
