//! Parses the verdict that a reviewer gives in `review`. `schemas/answer.json` describes its form.

use serde::Deserialize;
use serde_json::Value;

use super::FindingId;
use super::details::{FindingDetails, FindingKind, Impact, Severity};
use super::place::{Location, NamedPlace};
use super::reproduction::Reproduction;
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;

pub const SCHEMA: &str = include_str!("../../schemas/answer.json");

/// One call's verdict. An unknown key makes it invalid, since findings in a list such as `blocking`
/// would otherwise be lost without notice.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReviewVerdict {
    pub findings: Vec<ReportedFinding>,
    #[serde(default)]
    pub rulings: Vec<Ruling>,
    #[serde(default)]
    pub recorded_not_built: Vec<String>,
    pub summary: String,
}

/// A finding in the reviewer's words.
#[derive(Deserialize)]
pub struct ReportedFinding {
    pub impact: Impact,
    pub kind: FindingKind,
    #[serde(flatten)]
    pub place: NamedPlace,
    #[serde(default)]
    pub also_at: Vec<String>,
    pub claim: String,
    pub evidence: String,
    #[serde(default)]
    pub fix: String,
    pub reproduction: Option<String>,
}

/// The reviewer's judgement of whether an earlier finding is fixed.
#[derive(Clone, Deserialize)]
pub struct Ruling {
    id: String,
    ruling: RulingWord,
    pub why: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RulingWord {
    Fixed,
    Holds,
}

impl Ruling {
    pub fn is_fixed(&self) -> bool {
        self.ruling == RulingWord::Fixed
    }
}

/// The ruling on this finding. If two rulings contradict each other, `holds` wins.
pub fn ruling_on(rulings: &[Ruling], id: FindingId) -> Option<&Ruling> {
    let own = rulings.iter().filter(|ruling| FindingId::parse(ruling.id.trim()) == Some(id));
    own.min_by_key(|ruling| ruling.is_fixed())
}

impl ReviewVerdict {
    /// Parses a reviewer's reply. The error says why it is not a verdict.
    pub fn parse(reply: Value) -> Result<Self, String> {
        if !reply.is_object() {
            return Err("not a verdict: final message is not a JSON object".to_owned());
        }
        let verdict: Self = serde_json::from_value(reply)
            .map_err(|error| format!("not a verdict: {}", text::clip(&error.to_string(), 300)))?;
        if verdict.summary.trim().is_empty() {
            return Err("not a verdict: summary is missing or blank".to_owned());
        }
        Ok(verdict)
    }
}

impl FindingDetails {
    /// The details of a reported finding, whose place has been checked as `location`. The reviewer
    /// does not say whether a finding is blocking: that follows from its impact and its kind.
    pub fn new(reported: &ReportedFinding, location: &Location, reviewer: ReviewerId) -> Self {
        let is_blocking = reported.impact == Impact::High
            || matches!(reported.kind, FindingKind::Library | FindingKind::Question);
        Self {
            severity: if is_blocking { Severity::Blocking } else { Severity::NonBlocking },
            impact: Some(reported.impact),
            kind: Some(reported.kind),
            place: reported.place.label(),
            claim: reported.claim.trim().to_owned(),
            evidence: reported.evidence.clone(),
            fix: reported.fix.clone(),
            path: location.path.clone(),
            line: location.lines.map(|(first, _)| first),
            end_line: location.lines.map(|(_, last)| last),
            also_at: reported.also_at.clone(),
            grounding: location.grounding,
            reviewer,
            reproduction: reported.reproduction.as_deref().and_then(Reproduction::of),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn good() -> Value {
        let finding = json!({
            "impact": "low", "kind": "library", "path": "a.py", "start_line": 1, "end_line": 2,
            "also_at": ["b.py:3"], "claim": "c", "evidence": "e", "fix": "f",
        });
        let ruling = |id, word| json!({"id": id, "ruling": word, "why": word});
        let rulings = [ruling("F1", "fixed"), ruling("F2", "fixed"), ruling(" f2", "holds")];
        json!({"findings": [finding], "rulings": rulings, "recorded_not_built": [], "summary": "s"})
    }

    #[test]
    fn what_the_schema_takes_is_read_and_a_contradiction_fixes_nothing() {
        assert!(jsonschema::draft7::is_valid(&serde_json::from_str(SCHEMA).unwrap(), &good()));
        let verdict = ReviewVerdict::parse(good()).unwrap();
        assert_eq!(verdict.findings[0].place.label(), "a.py:1-2");
        let is_fixed =
            |number| ruling_on(&verdict.rulings, FindingId(number)).map(Ruling::is_fixed);
        assert_eq!([1, 2, 3].map(is_fixed), [Some(true), Some(false), None]);
    }

    #[test]
    fn a_verdict_that_could_hide_a_finding_is_refused() {
        let with = |pointer: &str, value: Value| {
            let mut reply = good();
            *reply.pointer_mut(pointer).unwrap() = value;
            reply
        };
        for (reply, reason) in [
            (with("/findings", Value::Null), "expected a sequence"),
            (with("/findings/0/impact", json!("critical")), "unknown variant `critical`"),
            (with("/rulings/0/ruling", json!("partly")), "unknown variant `partly`"),
            (with("/summary", json!(" ")), "summary is missing or blank"),
            (json!({"findings": [], "blocking": ["a bug"], "summary": "s"}), "field `blocking`"),
            (json!([[], [], [], "s"]), "not a JSON object"),
        ] {
            let error = ReviewVerdict::parse(reply).err().unwrap();
            assert!(error.contains(reason), "{error}");
        }
    }
}
