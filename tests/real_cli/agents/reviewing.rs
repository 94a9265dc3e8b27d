//! What reaches an agent's model, and what of its turn counts.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{review, world_with};
use crate::harness::{Agent, Run, sample};
use crate::model::Step;
use crate::support::lines;

for_each_agent!(
    finds_the_planted_bug,
    a_large_prompt_and_a_full_page_arrive_whole,
    only_the_verdict_tool_gives_a_verdict,
    a_full_window_loses_nothing_or_gives_no_pass,
    a_refused_key_and_a_silent_model_get_their_kinds,
    doctor_tries_it,
);

fn finds_the_planted_bug(agent: Agent) {
    let mut world = world_with(agent);
    world.set_env("HTTP_PROXY", "http://127.0.0.1:1");
    world.model.play(sample::review());
    let model = if agent == Agent::Opencode { "scripted/other-model" } else { "other-model" };

    let report = review(&world, agent.name(), &["--model", model]).expect_code(3).json();

    let finding = &report["findings"][0];
    assert_eq!([&finding["claim"], &finding["reviewer"]], [sample::CLAIM, agent.name()]);
    let section = &report["sections"][0];
    assert_eq!(json!([section["state"], section["unenforced"]]), json!(["reviewed", []]));
    assert!(section["model"].as_str().unwrap().contains("other-model"), "{report:#}");
    assert!(report["usage"]["input_tokens"].as_u64() >= Some(100), "{report:#}");
    let request = world.model.last_request();
    assert_eq!(request.model(), "other-model");
    assert!(
        request.diff().contains(sample::ADDED_LINE)
            && request.outputs[0].contains(sample::ADDED_LINE)
    );
}

fn a_large_prompt_and_a_full_page_arrive_whole(agent: Agent) {
    let world = world_with(agent);
    let longer = lines("longer", 4_000);
    world.write_in_repo("longer.py", &longer);
    world.commit_all("Add a file that takes several pages");
    let content = lines("long", 1_700);
    world.write_in_repo("long.py", &content);
    world.git(&["add", "long.py"]);
    world.model.play([Step::read("longer.py"), Step::clean_verdict()]);

    review(&world, agent.name(), &[]).expect_code(0);

    let request = world.model.last_request();
    assert!(content.lines().all(|line| request.diff().contains(line)));
    let page = &request.outputs[0];
    let next: usize =
        page.rsplit("start_line ").next().unwrap().split('.').next().unwrap().parse().unwrap();
    assert!(next > 700 && longer.lines().take(next - 1).all(|line| page.contains(line)), "{page}");
}

fn only_the_verdict_tool_gives_a_verdict(agent: Agent) {
    let world = world_with(agent);
    let Step::Verdict(clean) = Step::clean_verdict() else { unreachable!() };
    let as_text = [Step::read(sample::FILE), Step::say(clean.to_string())];
    world.model.play(as_text.clone());
    let report = review(&world, agent.name(), &["--max-calls", "1"]).expect_code(1).json();
    assert_eq!(report["failure"]["kind"], "no_verdict");

    // After the reminder, and after being told what is wrong.
    world.model.play(
        [&as_text[..], &[Step::Verdict(json!({"summary": "s"})), sample::finding()]].concat(),
    );
    let report = review(&world, agent.name(), &[]).expect_code(3).json();
    assert_eq!(report["reviewer_calls"], 1);
    assert!(world.model.last_request().outputs[1].contains("findings"));
}

fn a_full_window_loses_nothing_or_gives_no_pass(agent: Agent) {
    let world = world_with(agent);
    let turns = AtomicUsize::new(0);
    world.model.decide_with(move |_| match turns.fetch_add(1, Ordering::SeqCst) {
        3 => Step::FillingTheWindow(Box::new(Step::read(sample::FILE))),
        0..5 => Step::read(sample::FILE),
        5 => Step::clean_verdict(),
        _ => Step::say("Done."),
    });

    let outcome = review(&world, agent.name(), &["--max-calls", "1"]);

    if agent == Agent::Opencode {
        // We have switched its compaction off.
        outcome.expect_code(0);
        assert!(world.model.requests()[5].diff().contains(sample::ADDED_LINE));
    } else {
        assert!(outcome.expect_code(3).stdout.contains("compacted or cut"));
    }
}

fn a_refused_key_and_a_silent_model_get_their_kinds(agent: Agent) {
    let world = world_with(agent);
    for (step, kind) in
        [(Step::http_error(401, "Incorrect API key provided"), "login"), (Step::Hang, "stall")]
    {
        world.model.play([step]);
        let stall = if kind == "stall" { "15" } else { "100" };
        let report = review(&world, agent.name(), &["--stall", stall, "--max-calls", "1"])
            .expect_code(1)
            .json();
        assert_eq!(report["failure"]["kind"], kind, "{report:#}");
    }
}

fn doctor_tries_it(agent: Agent) {
    let world = world_with(agent);
    for cli in crate::model::Cli::ALL {
        fs_err::remove_file(world.bin.join(cli.name())).unwrap();
    }
    world.model.play(sample::review());

    let diagnosis =
        world.duck(&["doctor", "--live", "--format", "json"]).run().expect_code(0).json();

    let tool = diagnosis["reviewers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == agent.name())
        .unwrap();
    let version = match agent {
        Agent::Gemini => "0.72.0",
        Agent::Opencode => "1.19.5",
        Agent::Qwen => "0.24.4",
    };
    assert_eq!(json!([tool["version"], tool["live"]["found_bug"]]), json!([version, true]));
}

#[test]
fn a_spent_quota_hands_over_to_the_next_agent() {
    let mut world = world_with(Agent::Opencode);
    world.install(Agent::Qwen);
    for cli in crate::model::Cli::ALL {
        fs_err::remove_file(world.bin.join(cli.name())).unwrap();
    }
    world.model.decide_with(|request| match sample::review().get(request.turn) {
        _ if request.offers("duck_read") => {
            Step::http_error(429, "You exceeded your current quota")
        }
        step => step.cloned().unwrap_or(Step::say("Done.")),
    });

    let report = world.duck(&["review", "--format", "json"]).run().expect_code(3).json();

    assert_eq!(report["reviewers"], json!(["qwen"]));
    assert!(report["notes"].to_string().contains("opencode cannot review (quota: "), "{report:#}");
}
