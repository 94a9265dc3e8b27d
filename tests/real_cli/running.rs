//! `run` through each real CLI and agent.

use serde_json::json;

use crate::agents::{review, world_with};
use crate::answers;
use crate::harness::{Agent, Mode, World, sample};
use crate::model::{Cli, Step};

for_each_cli!(a_cli_runs_the_code_and_gives_a_reproduction, a_cli_waits_for_a_long_command);
for_each_agent!(an_agent_runs_the_code_and_gives_a_reproduction, an_agent_waits_for_a_long_command);

/// Most of them give up on a tool after a minute, unless they are told otherwise.
const LONG: &str = "sleep 70;";

fn play(world: &World, start: &str) {
    let mut finding = answers::finding("high", sample::FILE, sample::CLAIM, "It fails.");
    finding["reproduction"] = json!("exit 1");
    world.model.play([
        Step::ours(
            "run",
            json!({"command": format!("{start} echo $((6 * 7007)) > made; cat made; exit 3")}),
        ),
        Step::read(sample::FILE),
        Step::Verdict(answers::answer(&[finding], "One defect found.")),
    ]);
}

fn expect_run(world: &World, report: &serde_json::Value) {
    assert_eq!(report["findings"][0]["reproduced"], true, "{report:#}");
    let output = &world.model.last_request().outputs[0];
    assert!(output.contains("exited with code 3") && output.contains("42042"), "{output}");
    assert!(!world.repo.join("made").exists());
}

fn through_cli(cli: Cli, start: &str) {
    let world = World::new();
    play(&world, start);
    expect_run(&world, &world.review_in(Mode::OurTools, cli, &[]).expect_code(3).json());
}

fn through_agent(agent: Agent, start: &str) {
    let world = world_with(agent);
    play(&world, start);
    expect_run(&world, &review(&world, agent.name(), &[]).expect_code(3).json());
}

fn a_cli_runs_the_code_and_gives_a_reproduction(cli: Cli) {
    through_cli(cli, "");
}

fn a_cli_waits_for_a_long_command(cli: Cli) {
    through_cli(cli, LONG);
}

fn an_agent_runs_the_code_and_gives_a_reproduction(agent: Agent) {
    through_agent(agent, "");
}

fn an_agent_waits_for_a_long_command(agent: Agent) {
    through_agent(agent, LONG);
}

/// OpenAI refuses a strict schema in which a field is optional.
#[test]
fn codex_sends_a_schema_that_requires_every_field() {
    let world = World::new();
    play(&world, "");
    world.review_in(Mode::OurTools, Cli::Codex, &[]).expect_code(3);
    let request = world.model.last_request();
    let item = &request.body["text"]["format"]["schema"]["properties"]["findings"]["items"];
    let fields = Vec::from_iter(item["properties"].as_object().unwrap().keys());
    assert!(fields.iter().any(|field| *field == "reproduction"));
    assert_eq!(item["required"], json!(fields));
}
