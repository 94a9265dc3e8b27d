//! The report as SARIF 2.1.0.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::wording;
use crate::domain::finding::{Severity, Status};
use crate::domain::ledger::State;
use crate::domain::path::RepoPath;
use crate::domain::place::Grounding;
use crate::domain::report::{Report, ShownFinding};
use crate::domain::text;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn log(report: &Report) -> Value {
    let rule = |id: &str, text: &str| json!({"id": id, "shortDescription": {"text": text}});
    let results: Vec<Value> = report
        .findings
        .iter()
        .filter(|finding| finding.status != Status::Fixed)
        .map(result)
        .collect();
    // An empty list of results must not pass for a clean review.
    let is_complete = report.coverage.unread.is_empty()
        && !matches!(report.state, State::NoReview | State::Failed | State::Running | State::Stale);
    let unread = report.coverage.unread.iter().map(|path| json!({"level": "error", "message": message("not read by the reviewer"), "locations": [location(path, None)]}));
    let failure = report
        .failure
        .iter()
        .map(|failure| json!({"level": "error", "message": message(&failure.reason)}));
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
            "invocations": [{"executionSuccessful": is_complete, "toolExecutionNotifications": unread.chain(failure).collect::<Vec<_>>()}],
            "results": results,
            "properties": {"state": report.state, "target": report.target, "rubric": report.rubric.rubric.id},
        }],
    })
}

fn result(finding: &ShownFinding) -> Value {
    let said = &finding.statement;
    let place = if said.grounding == Grounding::NotFound { None } else { said.path.as_ref() };
    let prefix =
        place.map_or_else(|| format!("{}: ", wording::location(finding)), |_| String::new());
    let suppression = finding
        .reason
        .iter()
        .map(|why| json!({"kind": "external", "justification": text::one_line(why)}));
    json!({
        "ruleId": said.severity,
        "level": if said.severity == Severity::Blocking { "error" } else { "warning" },
        "message": message(&format!("{prefix}{}\n{}", said.claim, said.evidence)),
        "locations": Vec::from_iter(place.map(|path| location(path, said.line))),
        "suppressions": suppression.collect::<Vec<_>>(),
        "properties": {"id": finding.id, "status": finding.status, "grounding": said.grounding, "reviewer": said.reviewer},
    })
}

/// A message in which no `[text](target)` is left, since even plain SARIF text has links.
fn message(text: &str) -> Value {
    json!({"text": text::printable(text).replace("](", "] (")})
}

fn location(path: &RepoPath, line: Option<u32>) -> Value {
    let mut physical =
        json!({"artifactLocation": {"uri": percent_encode(&path.bytes(), RESERVED).to_string()}});
    if let Some(line) = line {
        physical["region"] = json!({"startLine": line});
    }
    json!({"physicalLocation": physical})
}
