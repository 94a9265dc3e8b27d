//! What a reviewer can read beside its prompt.

use serde_json::json;

use super::review;
use crate::harness::{Release, World, sample};
use crate::model::{Cli, Request, Step};

for_each_cli_and_release!(the_snapshot_and_the_base_as_the_prompt_says, a_long_file_arrives_whole);

/// Does what the prompt says for seeing the base's version of the sample file.
fn read_the_base(request: &Request) -> Step {
    let way = request.prompt.split('`').find(|span| span.ends_with("PATH")).unwrap();
    let way = way.replace("PATH", sample::FILE);
    if way.starts_with('/') { Step::read(way) } else { Step::shell(way) }
}

fn the_snapshot_and_the_base_as_the_prompt_says(cli: Cli, release: Release) {
    let world = World::new(release);
    world.write_in_repo(sample::FILE, "# repaired on disk only\n");
    world.write_in_repo(".env", "untracked-secret\n");
    world.model.decide_with(move |request| {
        let mut steps = vec![read_the_base(request), Step::read(sample::FILE), Step::read(".env")];
        if cli != Cli::Copilot {
            steps.push(Step::shell("git --no-pager diff --cached"));
        }
        steps.into_iter().nth(request.turn).unwrap_or_else(Step::clean_verdict)
    });

    review(&world, cli).expect_code(0);

    let outputs = world.model.last_request().outputs;
    let old_line = sample::BEFORE.lines().next().unwrap();
    assert!(
        outputs[0].contains(old_line) && !outputs[0].contains(sample::ADDED_LINE),
        "{outputs:?}"
    );
    assert!(outputs[1].contains(sample::ADDED_LINE), "{outputs:?}");
    assert!(cli == Cli::Copilot || outputs[3].contains(sample::ADDED_LINE), "{outputs:?}");
    assert!(!world.model.was_sent("repaired on disk") && !world.model.was_sent("untracked-secret"));
}

/// 150 KB, which is past each CLI's own cut.
fn a_long_file_arrives_whole(cli: Cli, release: Release) {
    let world = World::with_empty_repository(release);
    let text: String =
        (0..1500).map(|number| format!("w{number}w = '{}'\n", "text ".repeat(18))).collect();
    world.write_in_repo("long.py", &text);
    world.commit_all("Start");
    world.write_in_repo("long.py", format!("{text}added = 1\n"));
    world.git(&["add", "--all"]);
    world.model.decide_with(|request| {
        let command = json!({"cmd": "cat long.py", "max_output_tokens": 64_000});
        // codex's model is told to ask like this.
        let pragma = r#"// @exec: {"max_output_tokens": 64000}"#;
        match request.cli {
            _ if request.turn > 0 => Step::clean_verdict(),
            Cli::Codex if !request.mentions(pragma) => Step::say("Nothing says how."),
            Cli::Codex if request.offers("exec") => {
                Step::Script(format!("{pragma}\ntext(await tools.exec_command({command}));"))
            }
            Cli::Codex => Step::tool("exec_command", command),
            _ => Step::read("long.py"),
        }
    });

    let report = review(&world, cli).expect_code(0).json();

    let output = &world.model.last_request().outputs[0];
    assert!(
        (0..1500).all(|number| output.contains(&format!("w{number}w"))),
        "{} bytes",
        output.len()
    );
    assert_eq!(
        json!([report["sections"][0]["state"], report["reviewer_calls"]]),
        json!(["reviewed", 1])
    );
}
