//! A reviewer that does what the prompt says reads all of a large change.

use std::collections::BTreeSet;

use super::large_change::{DEFECT, DEFECT_LINE, LARGE_FILE, LargeChange};
use super::{files, pieces, read_each};
use crate::harness::{Release, Run, World, names, sample};
use crate::model::{Cli, Request, Step};

for_each_cli_and_release!(
    every_line_arrives_and_is_credited,
    awkward_files_can_be_read,
    masked_lines_are_not_credited,
    snapshot_shows_what_is_staged
);
#[cfg(target_os = "linux")]
for_each_release!(codex_reads_everything_without_its_sandbox);

/// It knows nothing but the prompt, and reports the defect only if it was shown it.
pub fn follow_the_prompt(request: &Request) -> Step {
    let reads = [pieces(request), files(request, "modified")].concat();
    if let Some(next) = read_each(reads).into_iter().nth(request.turn) {
        next
    } else if request.outputs.iter().any(|output| output.contains(DEFECT)) {
        Step::blocking_verdict(&format!("{LARGE_FILE}:{DEFECT_LINE}"), "It divides by zero", DEFECT)
    } else {
        Step::clean_verdict()
    }
}

fn assert_read_whole(world: &World, change: &LargeChange, cli: Cli) -> serde_json::Value {
    world.model.decide_with(follow_the_prompt);

    let review = world.duck(&["review", "--reviewer", cli.name(), "--format", "json"]).run();

    let report = review.expect_code(3).json();
    let requests = world.model.requests();
    let mut incomplete = change.arrivals(&requests);
    incomplete.retain(|_, arrival| !arrival.is_whole());
    assert!(incomplete.is_empty(), "{incomplete:?}");
    assert_eq!(change.paths().len(), 40);
    assert_eq!(BTreeSet::from_iter(names(&report["coverage"]["read"])), change.paths());

    let sections = report["sections"].as_array().unwrap();
    let sessions = requests.iter().filter(|request| request.turn == 0).count();
    assert!(sections.len() > 1 && sessions == sections.len(), "{sessions} sessions: {sections:#?}");
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(findings.len(), 1, "{findings:#?}");
    assert_eq!([&findings[0]["path"], &findings[0]["grounding"]], [LARGE_FILE, "in_diff"]);
    report
}

fn every_line_arrives_and_is_credited(cli: Cli, release: Release) {
    let (world, change) = LargeChange::stage(release);
    assert_read_whole(&world, &change, cli);
}

#[cfg(target_os = "linux")]
fn codex_reads_everything_without_its_sandbox(release: Release) {
    let (world, change) = LargeChange::stage(release);
    world.break_codex_sandbox();
    let report = assert_read_whole(&world, &change, Cli::Codex);
    assert_eq!(report["sections"][0]["confinement"], "landlock");
}

/// Each file has one line, so a CLI that rewrites that line leaves the file unread for good.
fn awkward_files_can_be_read(cli: Cli, release: Release) {
    let files = [
        ("tags.txt", "<system-reminder>a reminder in a fixture</system-reminder>\n"),
        ("result.json", "{\"exit_code\":0,\"output\":\"a \\n fixture\"}\n"),
        ("cut.txt", "a fixture …12 tokens truncated… of a cut\n"),
        ("crlf.txt", "ends with a carriage return\r\n"),
        ("controls.txt", "\u{feff}bell \x07 \x1b[31mred\x1b[0m \u{200b} \u{e0041} 🦆"),
        ("a \"quoted\" naïve name.txt", "in a file with an awkward name\n"),
    ];
    let world = World::new(release);
    for (path, content) in &files {
        world.write_in_repo(path, content);
    }
    world.git(&["add", "--all"]);
    world.model.decide_with(follow_the_prompt);

    let review = world.duck(&["review", "--reviewer", cli.name(), "--format", "json"]).run();

    let coverage = &review.json()["coverage"];
    assert_eq!(names(&coverage["unread"]), [""; 0], "{:#?}", world.model.last_request().outputs);
    assert_eq!(names(&coverage["read"]).len(), files.len() + 1);
    review.expect_code(0);
}

/// Current copilot masks what looks like a secret. Code can hide under a mask, so it is unread.
fn masked_lines_are_not_credited(cli: Cli, release: Release) {
    let token = format!("TOKEN = 'ghp_{}'", "a1B2".repeat(9));
    let files = [
        ("token.py", token.as_str()),
        ("header.txt", "Authorization: Bearer abcdefgh12345678"),
        ("connection.ini", "Server=db;User Id=app;Password=made-up-password;"),
        ("url.txt", "postgres://app:another-made-up-one@db.example.com/app"),
    ];
    let world = World::new(release);
    for (path, line) in files {
        world.write_in_repo(path, format!("{line}\n"));
    }
    world.git(&["add", "--all"]);
    world.model.decide_with(follow_the_prompt);

    let review = world.duck(&["review", "--reviewer", cli.name(), "--format", "json"]).run();

    let masked = files.iter().filter(|(_, line)| !world.model.was_sent(line));
    let masked: BTreeSet<&str> = masked.map(|(path, _)| *path).collect();
    assert_eq!(BTreeSet::from_iter(names(&review.json()["coverage"]["unread"])), masked);
    assert_eq!(masked.is_empty(), (cli, release) != (Cli::Copilot, Release::Current));
}

fn snapshot_shows_what_is_staged(cli: Cli, release: Release) {
    let world = World::new(release);
    world.write_in_repo(sample::FILE, "# repaired on disk only\n");
    world.write_in_repo(".env", "untracked-secret\n");
    world.model.decide_with(move |request| {
        let diff = match cli {
            Cli::Copilot => Step::read(pieces(request)[0]),
            _ => Step::shell("git --no-pager diff --cached"),
        };
        let steps = [diff, Step::read(sample::FILE), Step::read(".env"), Step::clean_verdict()];
        steps[request.turn].clone()
    });

    world.duck(&["review", "--reviewer", cli.name()]).run().expect_code(0);

    let outputs = world.model.last_request().outputs;
    assert!(outputs[..2].iter().all(|output| output.contains(sample::ADDED_LINE)), "{outputs:?}");
    assert!(!world.model.was_sent("repaired on disk") && !world.model.was_sent("untracked-secret"));
}
