//! Parses the launcher's verdict, and checks it against `schemas/verdict.json`.
//!
//! `review` asks its reviewers for more, such as impacts and rulings; see `verdict`.

use jsonschema::error::ValidationErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text;

pub const SCHEMA: &str = include_str!("../../schemas/verdict.json");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LauncherVerdict {
    pub blocking: Vec<LauncherFinding>,
    pub non_blocking: Vec<LauncherFinding>,
    pub recorded_not_built: Vec<String>,
    pub summary: String,
}

/// A finding in the reviewer's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LauncherFinding {
    #[serde(rename = "where")]
    pub place: String,
    pub claim: String,
    pub evidence: String,
}

impl LauncherVerdict {
    /// Checks a reviewer's reply against the schema. The launcher replaces the script
    /// run-review.mts, whose callers match on the words of the error, so those words must not
    /// change.
    pub fn from_answer(reply: Value) -> Result<Self, String> {
        Self::check(reply).map_err(|flaw| format!("not a verdict: {flaw}"))
    }

    fn check(reply: Value) -> Result<Self, String> {
        let problems = schema_problems(&reply)?;
        if !problems.is_empty() {
            return Err(problems.join("; "));
        }
        let verdict: Self = serde_json::from_value(reply).map_err(|error| error.to_string())?;
        if verdict.summary.trim().is_empty() {
            return Err(key_problem("summary"));
        }
        Ok(verdict)
    }
}

fn schema_problems(reply: &Value) -> Result<Vec<String>, String> {
    let schema = serde_json::from_str(SCHEMA).map_err(|error| error.to_string())?;
    let validator = jsonschema::draft7::new(&schema).map_err(|error| error.to_string())?;
    let mut problems = Vec::new();
    for error in validator.iter_errors(reply) {
        let path = error.instance_path().to_string();
        let problem = match (path.split('/').nth(1), error.kind()) {
            (Some(key), _) => key_problem(key),
            (None, ValidationErrorKind::Required { property }) => {
                key_problem(property.as_str().unwrap_or_default())
            }
            (None, ValidationErrorKind::AdditionalProperties { unexpected }) => {
                format!("unexpected key(s): {}", text::clip(&unexpected.join(", "), 200))
            }
            (None, _) => "final message is not a JSON object".to_owned(),
        };
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }
    problems.sort_by_key(|problem| !problem.starts_with("unexpected"));
    Ok(problems)
}

fn key_problem(key: &str) -> String {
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
    fn each_problem_is_named() {
        let finding = json!([{"where": "a", "claim": "b", "evidence": "c", "extra": 1}]);
        for (key, value, reason) in [
            ("non_blocking", Value::Null, "non_blocking is not an array"),
            ("approved", json!(true), "unexpected key(s): approved"),
            ("blocking", finding, "blocking is not an array of exactly"),
            ("summary", json!(" \n"), "summary is missing or blank"),
            ("recorded_not_built", json!([1]), "recorded_not_built is not an array"),
        ] {
            let mut reply = json!({"blocking": [], "non_blocking": [], "recorded_not_built": [], "summary": "s"});
            assert!(LauncherVerdict::from_answer(reply.clone()).is_ok());
            reply[key] = value;
            let error = LauncherVerdict::from_answer(reply).unwrap_err();
            assert!(error.starts_with(&format!("not a verdict: {reason}")), "{error}");
        }
    }
}
