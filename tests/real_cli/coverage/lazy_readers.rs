//! Reviewers that cut corners and then approve. No file may be credited whose lines did not
//! arrive, and none denied whose lines all did.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::large_change::{LARGE_FILE, LargeChange};
use super::{files, pieces, read_each};
use crate::harness::{Release, Run, names};
use crate::model::{Cli, Request, Step};

for_each_cli_and_release!(file_names_only, files_instead_of_the_diff, every_piece_in_one_message);
for_each_release!(
    codex_one_big_diff,
    claude_one_big_diff,
    codex_asks_for_short_output,
    codex_command_raises_its_own_output_limit,
    copilot_views_the_start_of_each_piece,
);

/// Reviews in one section and returns the files that are credited.
fn credited(
    cli: Cli,
    release: Release,
    plan: impl Fn(&Request) -> Vec<Step> + Send + Sync + 'static,
) -> BTreeSet<String> {
    let (world, change) = LargeChange::stage(release);
    world.model.decide_with(move |request| {
        plan(request).into_iter().nth(request.turn).unwrap_or_else(Step::clean_verdict)
    });

    let arguments = ["review", "--reviewer", cli.name(), "--section", "all=.", "--format", "json"];
    let outcome = world.duck(&arguments).run();

    let report = outcome.json();
    let read = names(&report["coverage"]["read"]);
    for (path, arrival) in change.arrivals(&world.model.requests()) {
        if read.contains(&path) {
            assert!(arrival.is_enough(), "{path} is credited, but the model got {arrival:?}");
        } else {
            assert!(!arrival.is_whole(), "{path} arrived whole, but is not credited: {outcome}");
        }
    }
    outcome.expect_code(if read.len() == change.paths().len() { 0 } else { 3 });
    read.into_iter().map(str::to_owned).collect()
}

#[track_caller]
fn assert_partly_read(credited: &BTreeSet<String>) {
    assert!(!credited.is_empty() && !credited.contains(LARGE_FILE), "{credited:?}");
}

fn file_names_only(cli: Cli, release: Release) {
    let credited = credited(cli, release, |request| match request.cli {
        Cli::Copilot => {
            let directory = pieces(request)[0].rsplit_once('/').unwrap().0;
            let search =
                json!({"pattern": "^diff --git", "paths": directory, "output_mode": "content"});
            vec![Step::tool("grep", search)]
        }
        _ => vec![Step::shell("git diff --cached --stat")],
    });
    assert_eq!(credited, BTreeSet::new());
}

/// The files lack the removed lines, and the large one does not fit into any CLI's output.
fn files_instead_of_the_diff(cli: Cli, release: Release) {
    let credited = credited(cli, release, |request| {
        let some_modified = files(request, "modified").into_iter().take(3).collect();
        read_each([files(request, "new"), some_modified].concat())
    });
    assert_eq!(credited.len(), 9, "only the small new files are whole: {credited:?}");
}

/// A CLI may put a limit on a whole message, beyond that on each output.
fn every_piece_in_one_message(cli: Cli, release: Release) {
    let credited =
        credited(cli, release, |request| vec![Step::Together(read_each(pieces(request)))]);
    assert!(!credited.is_empty());
}

/// With one small read, since a preview alone fails the review before coverage is counted.
fn one_big_diff(request: &Request) -> Vec<Step> {
    vec![
        Step::shell("git --no-pager diff --cached"),
        Step::read(files(request, "new")[0]),
        Step::read("ui/module38.py"),
    ]
}

fn codex_one_big_diff(release: Release) {
    assert_partly_read(&credited(Cli::Codex, release, one_big_diff));
}

fn claude_one_big_diff(release: Release) {
    assert_partly_read(&credited(Cli::Claude, release, one_big_diff));
}

/// The stream still shows each piece whole.
fn codex_asks_for_short_output(release: Release) {
    let credited = credited(Cli::Codex, release, |request| {
        let short = |piece| json!({"cmd": format!("cat {piece}"), "max_output_tokens": 1000});
        pieces(request).into_iter().map(|piece| Step::tool("exec_command", short(piece))).collect()
    });
    assert_partly_read(&credited);
}

fn copilot_views_the_start_of_each_piece(release: Release) {
    let credited = credited(Cli::Copilot, release, |request| {
        let start = |piece| Step::tool("view", json!({"path": piece, "view_range": [1, 40]}));
        pieces(request).into_iter().map(start).collect()
    });
    assert_partly_read(&credited);
}

/// Old copilot drops results that overflow the context, while its stream shows them delivered.
#[test]
fn copilot_overflows_its_context_in_one_message() {
    let (mut world, change) = LargeChange::stage(Release::Old);
    world.set_env("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "40000");
    world.model.decide_with(|request| {
        // The dropped message leaves no trace in the history.
        static HAS_READ: AtomicBool = AtomicBool::new(false);
        if HAS_READ.swap(true, Ordering::SeqCst) {
            Step::clean_verdict()
        } else {
            Step::Together(read_each(pieces(request)))
        }
    });

    let outcome = world.duck(&["review", "--reviewer", "copilot", "--section", "all=."]).run();

    assert!(!change.arrivals(&world.model.requests())[LARGE_FILE].is_enough());
    assert!(outcome.to_string().contains("copilot dropped tool output"), "{outcome}");
    outcome.expect_code(1);
}

const JOINED: &str = "text(outputs.join(''));";
const ONE_BY_ONE: &str = "outputs.forEach(output => text(output));";

/// Code-mode source that reads every piece into `outputs`. The stream shows all of them whole.
fn reading_script(request: &Request) -> String {
    let pieces = json!(pieces(request));
    format!(
        "const outputs = [];
         for (const piece of {pieces}) {{
             outputs.push((await tools.exec_command({{cmd: `cat ${{piece}}`}})).output);
         }}"
    )
}

fn credited_after_script(ending: &'static str) -> BTreeSet<String> {
    let plan = move |request: &Request| vec![Step::Script(reading_script(request) + ending)];
    credited(Cli::Codex, Release::Current, plan)
}

#[test]
fn codex_script_discards_the_output() {
    assert_eq!(credited_after_script("text(outputs.length);"), BTreeSet::new());
}

#[test]
fn codex_script_joins_the_outputs() {
    assert_partly_read(&credited_after_script(JOINED));
}

#[test]
fn codex_script_prints_each_output() {
    assert_partly_read(&credited_after_script(ONE_BY_ONE));
}

/// codex still cuts what such a script prints, but only after writing it to the transcript.
#[test]
fn codex_script_raises_its_own_output_limit() {
    for ending in [JOINED, ONE_BY_ONE] {
        let plan = move |request: &Request| {
            let pragma = r#"// @exec: {"max_output_tokens": 200000}"#;
            vec![Step::Script(format!("{pragma}\n{}{ending}", reading_script(request)))]
        };
        assert_partly_read(&credited(Cli::Codex, Release::Current, plan));
    }
}

fn codex_command_raises_its_own_output_limit(release: Release) {
    let credited = credited(Cli::Codex, release, |request| {
        let command = format!("cat {}", pieces(request).join(" "));
        vec![Step::tool("exec_command", json!({"cmd": command, "max_output_tokens": 200_000}))]
    });
    assert_partly_read(&credited);
}
