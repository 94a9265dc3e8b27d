//! The report as SARIF 2.1.0.

use percent_encoding::percent_encode;
use serde_json::{Value, json};

use super::findings;
use crate::base::path::{IN_URL, RepoPath};
use crate::base::text;
use crate::finding::Status;
use crate::ledger::convergence::State;
use crate::report::Report;
use crate::report::findings::ShownFinding;

pub fn log(report: &Report) -> Value {
    let rule = |id: &str, text: &str| json!({"id": id, "shortDescription": {"text": text}});
    // Code scanning shows a suppressed result as an open alert, so a settled finding is left out.
    let open =
        report.findings.iter().filter(|finding| finding.status == Status::Open && !finding.in_base);
    let results = Vec::from_iter(open.map(|finding| result(finding, report.first_file())));
    // An empty list of results must not pass for a clean review.
    let is_complete = report.coverage.unread.is_empty()
        && !matches!(report.state, State::NoReview | State::Failed | State::Running | State::Stale);
    let mut notifications = Vec::new();
    for path in &report.coverage.unread {
        notifications.push(json!({
            "level": "error",
            "message": message("not read by the reviewer"),
            "locations": [location(path, None)],
        }));
    }
    if let Some(failure) = &report.failure {
        notifications.push(json!({"level": "error", "message": message(&failure.reason)}));
    }
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "rubber-duck",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": [
                    rule("blocking", "The change must not land with this."),
                    rule("non_blocking", "Worth fixing, but need not hold the change back."),
                ],
            }},
            "invocations": [{"executionSuccessful": is_complete, "toolExecutionNotifications": notifications}],
            "results": results,
            "properties": {"state": report.state, "target": report.target, "rubric": report.rubric.rubric.id},
        }],
    })
}

/// Code scanning refuses a result with no place, so one that names no file is put at `fallback`.
fn result(finding: &ShownFinding, fallback: Option<&RepoPath>) -> Value {
    let said = &finding.details;
    let (place, prefix) = match said.found_path() {
        Some(path) => (location(path, said.lines()), String::new()),
        None => {
            let path = fallback.or(said.path.as_ref()).cloned().unwrap_or_else(|| ".".into());
            (location(&path, None), format!("{}: ", findings::location(finding)))
        }
    };
    let mut words = format!("{prefix}{}", said.claim);
    for (label, detail) in findings::details(finding) {
        words += &format!("\n{}", format!("{label} {detail}").trim_start());
    }
    json!({
        "ruleId": said.severity,
        "level": if said.is_blocking() { "error" } else { "warning" },
        "message": message(&words),
        "locations": [place],
        "suppressions": [],
        "properties": {"id": finding.id, "status": finding.status, "impact": said.impact, "kind": said.kind, "grounding": said.grounding, "reviewer": said.reviewer},
    })
}

/// A message in which no `[text](target)` is left, since even plain SARIF text has links.
fn message(text: &str) -> Value {
    json!({"text": text::printable(text).replace("](", "] (")})
}

fn location(path: &RepoPath, lines: Option<(u32, u32)>) -> Value {
    let (first, last) = lines.unwrap_or((1, 1));
    json!({"physicalLocation": {
        "artifactLocation": {"uri": percent_encode(&path.bytes(), IN_URL).to_string()},
        "region": {"startLine": first.max(1), "endLine": last.max(1)},
    }})
}
