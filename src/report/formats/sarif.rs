//! `--format sarif`: the open findings as SARIF 2.1.0, which GitHub's code scanning reads.

use percent_encoding::percent_encode;
use serde_json::{Value, json};

use super::findings;
use crate::base::path::{IN_URL, RepoPath};
use crate::base::text;
use crate::ledger::convergence::State;
use crate::report::Report;
use crate::report::findings::ShownFinding;

/// The whole SARIF document, which the standard calls a log.
pub fn log(report: &Report) -> Value {
    let rule = |id: &str, text: &str| json!({"id": id, "shortDescription": {"text": text}});
    // Code scanning shows a suppressed result as an open alert, so a settled finding is left out.
    let open = report.findings.iter().filter(|finding| finding.is_open_in_change());
    let results = Vec::from_iter(open.map(|finding| result(finding, report.first_file())));
    // A review that is incomplete may have no results, and that must not look like a clean review.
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

/// Code scanning refuses a result with no location. So a finding whose place was not found is put
/// in the file `fallback`.
fn result(finding: &ShownFinding, fallback: Option<&RepoPath>) -> Value {
    let details = &finding.details;
    let (place, prefix) = match details.found_path() {
        Some(path) => (location(path, details.lines()), String::new()),
        None => {
            let path = fallback.or(details.path.as_ref()).cloned().unwrap_or_else(|| ".".into());
            (location(&path, None), format!("{}: ", findings::location(finding)))
        }
    };
    let mut words = format!("{prefix}{}", details.claim);
    for (label, detail) in findings::details(finding) {
        words += &format!("\n{}", format!("{label} {detail}").trim_start());
    }
    json!({
        "ruleId": details.severity,
        "level": if details.is_blocking() { "error" } else { "warning" },
        "message": message(&words),
        "locations": [place],
        "suppressions": [],
        "properties": {"id": finding.id, "status": finding.status, "impact": details.impact, "kind": details.kind, "grounding": details.grounding, "reviewer": details.reviewer},
    })
}

/// A SARIF message. `[text](target)` is broken up, since it is a link even in SARIF's plain text.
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
