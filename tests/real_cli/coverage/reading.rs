//! What a reviewer can read beside its prompt, with our tools and with its own.

use serde_json::{Value, json};

use super::review;
use crate::harness::{Mode, World, sample};
use crate::model::{Cli, Request, Step};

for_each_cli!(
    our_tools_give_the_staged_files_and_the_base,
    a_file_of_90_kb_arrives_in_one_read,
    no_match_and_a_failed_read_are_no_reading,
);
#[cfg(target_os = "linux")]
for_each_cli!(
    the_fallback_gives_the_staged_files_and_the_base,
    a_long_file_arrives_whole_in_the_fallback
);

/// Does what the prompt says for seeing the base's version of the sample file.
fn read_the_base(request: &Request) -> Step {
    if request.has_our_tools() {
        return Step::ours("read", json!({"path": sample::FILE, "version": "base"}));
    }
    let path = request.prompt.split('`').find(|span| span.ends_with("/PATH")).unwrap();
    Step::read(path.replace("PATH", sample::FILE))
}

fn our_tools_give_the_staged_files_and_the_base(cli: Cli) {
    reads_the_staged_files_and_the_base(cli, Mode::OurTools);
}

fn the_fallback_gives_the_staged_files_and_the_base(cli: Cli) {
    reads_the_staged_files_and_the_base(cli, Mode::Fallback);
}

fn reads_the_staged_files_and_the_base(cli: Cli, mode: Mode) {
    let world = World::new();
    world.write_in_repo(sample::FILE, "# repaired on disk only\n");
    world.write_in_repo(".env", "untracked-secret\n");
    world.model.decide_with(move |request| match request.turn {
        0 => read_the_base(request),
        1 => Step::read(sample::FILE),
        2 => Step::read(".env"),
        _ => Step::clean_verdict(),
    });

    world.review_in(mode, cli, &[]).expect_code(0);

    let outputs = world.model.last_request().outputs;
    let old_line = sample::BEFORE.lines().next().unwrap();
    assert!(
        outputs[0].contains(old_line) && !outputs[0].contains(sample::ADDED_LINE),
        "{outputs:?}"
    );
    assert!(outputs[1].contains(sample::ADDED_LINE), "{outputs:?}");
    assert!(!world.model.was_sent("repaired on disk") && !world.model.was_sent("untracked-secret"));
}

/// The change adds a line to `long.py`, which has this many lines of 100 bytes.
fn with_long_file(lines: usize) -> World {
    let world = World::with_empty_repository();
    let text: String =
        (0..lines).map(|number| format!("w{number}w = '{}'\n", "text ".repeat(18))).collect();
    world.write_in_repo("long.py", &text);
    world.commit_all("Start");
    world.write_in_repo("long.py", format!("{text}added = 1\n"));
    world.git(&["add", "--all"]);
    world
}

#[track_caller]
fn assert_arrived_whole(world: &World, lines: usize, report: &Value) {
    let output = &world.model.last_request().outputs[0];
    assert!(
        (0..lines).all(|number| output.contains(&format!("w{number}w"))),
        "{} bytes",
        output.len()
    );
    assert_eq!(
        json!([report["sections"][0]["state"], report["reviewer_calls"]]),
        json!(["reviewed", 1])
    );
}

/// That is past each CLI's own cut on the result of an MCP tool.
fn a_file_of_90_kb_arrives_in_one_read(cli: Cli) {
    let world = with_long_file(900);
    world.model.play([Step::read("long.py"), Step::clean_verdict()]);
    let report = review(&world, cli).expect_code(0).json();
    assert_arrived_whole(&world, 900, &report);
}

/// 150 KB, which is past each CLI's own cut.
fn a_long_file_arrives_whole_in_the_fallback(cli: Cli) {
    let world = with_long_file(1500);
    world.model.decide_with(|request| {
        let command = json!({"cmd": "cat long.py", "max_output_tokens": 64_000});
        // codex's model is told to ask like this.
        let pragma = r#"// @exec: {"max_output_tokens": 64000}"#;
        match request.cli {
            _ if request.turn > 0 => Step::clean_verdict(),
            Cli::Codex if !request.mentions(pragma) => Step::say("Nothing says how."),
            Cli::Codex => {
                Step::Script(format!("{pragma}\ntext(await tools.exec_command({command}));"))
            }
            _ => Step::read("long.py"),
        }
    });
    let report = world.review_in(Mode::Fallback, cli, &[]).expect_code(0).json();
    assert_arrived_whole(&world, 1500, &report);
}

fn no_match_and_a_failed_read_are_no_reading(cli: Cli) {
    let world = World::new();
    let review_after_searching = |pattern: &str| {
        let calls = vec![
            Step::ours("search", json!({"pattern": pattern})),
            Step::ours("list", json!({})),
            Step::read("absent.py"),
        ];
        world.model.play([Step::Together(calls), Step::clean_verdict()]);
        world.review(cli, &["--max-calls", "1"])
    };

    let report = review_after_searching("median").expect_code(1).json();
    assert_eq!(report["failure"]["kind"], "no_verdict");
    assert!(world.model.was_sent("No match."));

    review_after_searching("mean").expect_code(0);
}

/// The model knows the fallback's files by their temporary paths, which mean nothing to the user.
#[cfg(target_os = "linux")]
#[test]
fn a_finding_in_the_fallback_names_the_repositorys_path() {
    let world = World::new();
    world.model.decide_with(|request| {
        let file = request.cwd.join(sample::FILE).display().to_string();
        match request.turn {
            0 => Step::read(file),
            _ => {
                Step::blocking_verdict(&format!("{file}:6"), sample::CLAIM, &format!("See {file}."))
            }
        }
    });

    let report = world.review_in(Mode::Fallback, Cli::Claude, &[]).expect_code(3).json();

    let finding = &report["findings"][0];
    assert_eq!([&finding["where"], &finding["grounding"]], ["stats.py:6", "in_diff"]);
    assert!(!finding.to_string().contains(world.tmp.to_str().unwrap()), "{finding}");
}
