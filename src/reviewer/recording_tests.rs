//! Tests the decoders and the judge on streams recorded from the real CLIs, whole and damaged.
//!
//! The recordings are in `tests/recordings/CLI/`, where `expected.tsv` says which of them must give
//! a usable verdict.

use std::path::Path;

use proptest::prelude::*;

use super::registry::Reviewer;
use super::stream::decoding::Lines;
use super::stream::judge::Judge;
use crate::base::error::{FailureKind, Result};
use crate::base::roots::Roots;
use crate::finding::launcher_verdict::LauncherVerdict;

fn named(name: &str) -> Reviewer {
    Reviewer::named(name).unwrap()
}

/// Judges the stream as the launcher does, feeding it in pieces of `chunk` bytes.
pub fn check(reviewer: Reviewer, stream: &[u8], chunk: usize) -> Result<LauncherVerdict> {
    let hidden = Roots::default();
    let mut judge = Judge::new(reviewer.adapter().decoder(), &hidden);
    let mut lines = Lines::default();
    for chunk in stream.chunks(chunk) {
        lines.push(chunk, |line| judge.line(line)).unwrap();
    }
    lines.finish(|line| judge.line(line));
    judge.finish()?.review(LauncherVerdict::from_answer)
}

pub fn recording(reviewer: Reviewer, name: &str) -> String {
    let recordings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
    std::fs::read_to_string(recordings.join(reviewer.name()).join(name)).unwrap()
}

/// For each recording: its reviewer, its file name, its text, and whether it has a usable verdict.
pub fn recordings() -> Vec<(Reviewer, String, String, bool)> {
    let mut all = Vec::new();
    for reviewer in Reviewer::clis() {
        for row in recording(reviewer, "expected.tsv").lines().skip(1) {
            let cells: Vec<&str> = row.split('\t').collect();
            all.push((
                reviewer,
                cells[0].to_owned(),
                recording(reviewer, cells[0]),
                cells[2] == "yes",
            ));
        }
    }
    all
}

#[test]
fn the_stream_alone_tells_reviews_from_the_rest() {
    for (reviewer, name, stream, is_review) in recordings() {
        for chunk in [7, 1 << 20] {
            let result = check(reviewer, stream.as_bytes(), chunk);
            assert_eq!(result.is_ok(), is_review, "{reviewer} {name}: {result:?}");
        }
    }
}

#[test]
fn failures_have_their_kind() {
    use FailureKind::{Login, NoVerdict, Quota, Wrote};
    for (reviewer, name, kind) in [
        (named("codex"), "http-401.jsonl", Login),
        (named("codex"), "http-429.jsonl", Quota),
        (named("codex"), "usage-limit.jsonl", Quota),
        (named("codex"), "http-500.jsonl", NoVerdict),
        (named("codex"), "auto-review-allows-write.jsonl", Wrote),
        (named("claude"), "not_logged_in.jsonl", Login),
        (named("claude"), "auth_401.jsonl", Login),
        (named("claude"), "rate_limit_429.jsonl", Quota),
        (named("claude"), "retries_exhausted.jsonl", NoVerdict),
        (named("copilot"), "unauthorized.jsonl", Login),
        (named("copilot"), "retries-exhausted.jsonl", NoVerdict),
    ] {
        let failure = check(reviewer, recording(reviewer, name).as_bytes(), 4096).unwrap_err();
        assert_eq!(failure.kind, kind, "{name}: {failure}");
    }
}

#[test]
fn of_two_results_the_last_is_the_verdict() {
    let stream = recording(named("claude"), "subagent_background_two_results.jsonl");
    assert_eq!(check(named("claude"), stream.as_bytes(), 4096).unwrap().blocking.len(), 1);
}

#[test]
fn a_clean_verdict_cannot_replace_findings_with_no_call_between() {
    let is_answer = |line: &&str| line.contains("summary") && !line.contains("\"result\"");
    let answer =
        |reviewer, name| recording(reviewer, name).lines().rfind(is_answer).unwrap().to_owned();
    for reviewer in [named("codex"), named("copilot")] {
        let (findings, clean) =
            (answer(reviewer, "findings.jsonl"), answer(reviewer, "clean.jsonl"));
        let with = |answers: [&str; 2]| {
            recording(reviewer, "clean.jsonl").replace(&clean, &answers.join("\n"))
        };
        let failure = check(reviewer, with([&findings, &clean]).as_bytes(), 4096).unwrap_err();
        assert!(failure.reason.contains("two verdicts"), "{failure}");
        assert_eq!(
            check(reviewer, with([&clean, &findings]).as_bytes(), 4096).unwrap().blocking.len(),
            1
        );
    }
    let text = serde_json::json!({"type": "text", "text": r#"{"blocking":[{"claim":"a bug"}]}"#});
    let call = answer(named("claude"), "clean.jsonl");
    let both = call.replacen("\"content\":[", &format!("\"content\":[{text},"), 1);
    let stream = recording(named("claude"), "clean.jsonl").replace(&call, &both);
    assert!(
        check(named("claude"), stream.as_bytes(), 4096)
            .unwrap_err()
            .reason
            .contains("two verdicts")
    );
}

#[test]
fn a_message_that_a_new_command_follows_was_narration() {
    let started = r#"{"type":"item.started","item":{"type":"command_execution"}}"#;
    let end = "{\"type\":\"turn.completed";
    let stream =
        recording(named("codex"), "clean.jsonl").replace(end, &format!("{started}\n{end}"));
    assert!(
        check(named("codex"), stream.as_bytes(), 4096).unwrap_err().reason.contains("commentary")
    );
}

#[test]
fn unknown_events_are_skipped_whatever_their_fields_hold() {
    let unknown = r#"{"type":"new","item":3,"message":[1],"data":"x","usage":"y","error":{}}"#;
    for reviewer in Reviewer::clis() {
        let stream = recording(reviewer, "clean.jsonl").replace('\n', &format!("\r\n{unknown}\n"));
        assert!(check(reviewer, stream.as_bytes(), 4096).is_ok(), "{reviewer}");
    }
}

#[test]
fn a_torn_line_voids_what_came_before_it() {
    for reviewer in Reviewer::clis() {
        let stream = recording(reviewer, "clean.jsonl") + "{\"type\":\"tu";
        let failure = check(reviewer, stream.as_bytes(), 4096).unwrap_err();
        assert!(failure.reason.contains("malformed trailing line"), "{failure}");
    }
    let torn_verdict = recording(named("codex"), "narration-after-tool-call.jsonl")
        .replace("{\"type\":\"turn.completed", "{\"type\":\"item.comp\n{\"type\":\"turn.completed");
    assert!(check(named("codex"), torn_verdict.as_bytes(), 4096).is_err());
}

#[test]
fn a_field_that_the_stream_does_not_carry_is_no_failure() {
    let verdict = r#"{"blocking":[],"non_blocking":[],"recorded_not_built":[],"summary":"s"}"#;
    let codex = format!(
        "{}\n{}\n{}",
        r#"{"type":"item.completed","item":{"type":"command_execution"}}"#,
        serde_json::json!({"type": "item.completed", "item": {"type": "agent_message", "text": verdict}}),
        r#"{"type":"turn.completed"}"#,
    );
    let claude = format!(
        "{}\n{}\n{}\n{{\"type\":\"result\",\"structured_output\":{verdict}}}",
        r#"{"type":"assistant","message":{"id":"a","content":[{"type":"tool_use","id":"c","name":"Read"}]}}"#,
        r#"{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c"}]}}"#,
        r#"{"type":"assistant","message":{"id":"b"}}"#,
    );
    check(named("codex"), codex.as_bytes(), 4096).unwrap();
    check(named("claude"), claude.as_bytes(), 4096).unwrap();
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn no_truncation_of_a_review_passes(cut: prop::sample::Index, line: prop::sample::Index) {
        for (reviewer, name, stream, _) in recordings().into_iter().filter(|row| row.3 && row.1.ends_with("l")) {
            let stream = stream.trim_end().as_bytes();
            let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', stream).collect();
            for end in [cut.index(stream.len()), *line.get(&line_ends), line_ends[line_ends.len() - 1]] {
                prop_assert!(check(reviewer, &stream[..end], 4096).is_err(), "{name} cut at {end}");
            }
        }
    }

    #[test]
    fn damage_never_panics_and_never_invents_a_read(
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..12)
    ) {
        for (reviewer, name, stream, _) in recordings() {
            let mut stream = stream.into_bytes();
            for (index, byte) in &edits {
                if !stream.is_empty() {
                    *index.get_mut(&mut stream) = *byte;
                }
            }
            let passed = check(reviewer, &stream, 4096).is_ok();
            prop_assert!(!passed || !name.replace('_', "-").contains("no-tool-call"), "{name}");
        }
    }
}
