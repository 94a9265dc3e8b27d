//! The launcher's verdict, checked against `schemas/verdict.json`. `review` asks for more: see `answer`.

use jsonschema::error::ValidationErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text;

pub const SCHEMA: &str = include_str!("../../schemas/verdict.json");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LauncherVerdict {
    pub blocking: Vec<Remark>,
    pub non_blocking: Vec<Remark>,
    pub recorded_not_built: Vec<String>,
    pub summary: String,
}

/// A finding in the reviewer's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    #[serde(rename = "where")]
    pub place: String,
    pub claim: String,
    pub evidence: String,
}

impl LauncherVerdict {
    /// Checks an answer against the schema. The error is the reason, in the words that callers of
    /// run-review.mts match on.
    pub fn from_answer(answer: Value) -> Result<Self, String> {
        Self::check(answer).map_err(|flaw| format!("not a verdict: {flaw}"))
    }

    fn check(answer: Value) -> Result<Self, String> {
        let flaws = flaws(&answer)?;
        if !flaws.is_empty() {
            return Err(flaws.join("; "));
        }
        let verdict: Self = serde_json::from_value(answer).map_err(|error| error.to_string())?;
        if verdict.summary.trim().is_empty() {
            return Err(key_flaw("summary"));
        }
        Ok(verdict)
    }
}

fn flaws(answer: &Value) -> Result<Vec<String>, String> {
    let schema = serde_json::from_str(SCHEMA).map_err(|error| error.to_string())?;
    let validator = jsonschema::draft7::new(&schema).map_err(|error| error.to_string())?;
    let mut flaws = Vec::new();
    for error in validator.iter_errors(answer) {
        let path = error.instance_path().to_string();
        let flaw = match (path.split('/').nth(1), error.kind()) {
            (Some(key), _) => key_flaw(key),
            (None, ValidationErrorKind::Required { property }) => {
                key_flaw(property.as_str().unwrap_or_default())
            }
            (None, ValidationErrorKind::AdditionalProperties { unexpected }) => {
                format!("unexpected key(s): {}", text::clip(&unexpected.join(", "), 200))
            }
            (None, _) => "final message is not a JSON object".to_owned(),
        };
        if !flaws.contains(&flaw) {
            flaws.push(flaw);
        }
    }
    flaws.sort_by_key(|flaw| !flaw.starts_with("unexpected"));
    Ok(flaws)
}

fn key_flaw(key: &str) -> String {
    match key {
        "summary" => "summary is missing or blank".to_owned(),
        "recorded_not_built" => "recorded_not_built is not an array of strings".to_owned(),
        _ => format!("{key} is not an array of exactly {{where, claim, evidence}} strings"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_flaw_is_named() {
        let finding = json!([{"where": "a", "claim": "b", "evidence": "c", "extra": 1}]);
        for (key, value, reason) in [
            ("non_blocking", Value::Null, "non_blocking is not an array"),
            ("approved", json!(true), "unexpected key(s): approved"),
            ("blocking", finding, "blocking is not an array of exactly"),
            ("summary", json!(" \n"), "summary is missing or blank"),
            ("recorded_not_built", json!([1]), "recorded_not_built is not an array"),
        ] {
            let mut answer = json!({"blocking": [], "non_blocking": [], "recorded_not_built": [], "summary": "s"});
            assert!(LauncherVerdict::from_answer(answer.clone()).is_ok());
            answer[key] = value;
            let error = LauncherVerdict::from_answer(answer).unwrap_err();
            assert!(error.starts_with(&format!("not a verdict: {reason}")), "{error}");
        }
    }
}
