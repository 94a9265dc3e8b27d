//! The `verdict` tool. It accepts a verdict, or tells the model what to correct.
//!
//! A model that is asked to correct a verdict may simply leave out the finding that had the error,
//! and a real defect would then get a pass. So a later verdict may not have fewer findings than an
//! earlier one. We also keep the valid findings of invalid verdicts, in case none is ever accepted.
//!
//! The code works from the call's JSON schema, since `review`, `ask` and `double-check` each have
//! their own.

use std::collections::BTreeMap;

use jsonschema::Validator;
use serde_json::{Value, json};

use super::specs;
use crate::base::error::Result;
use crate::base::text;
use crate::reviewer::stream::decoding::objects_outside_thinking;
use crate::reviewer::stream::judge::drops_findings;

const MOST_LISTED_ERRORS: usize = 8;
/// Two findings count as the same if they agree in these fields: the place and the impact.
/// `double-check` calls the impact `class`.
const IDENTIFYING_FIELDS: [&str; 4] = ["path", "start_line", "impact", "class"];

pub struct VerdictTool {
    schema: Value,
    validator: Validator,
    /// The latest valid verdict.
    valid: Option<Value>,
    /// Whether the latest verdict was valid. After an invalid one, `valid` does not count, since
    /// the invalid one may contain another finding.
    is_latest_valid: bool,
    /// The greatest length that each list of objects has had in any verdict, valid or not.
    most_findings: BTreeMap<String, usize>,
    /// The valid findings of the last accepted verdict and of all after it, as a valid verdict of
    /// their own. Until one is accepted, these are the valid findings of all verdicts.
    kept_findings: Option<Value>,
}

impl VerdictTool {
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::draft7::new(&schema)?;
        Ok(Self {
            schema,
            validator,
            valid: None,
            is_latest_valid: false,
            most_findings: BTreeMap::new(),
            kept_findings: None,
        })
    }

    pub fn schema(&self) -> &Value {
        &self.schema
    }

    pub fn accepted(&self) -> Option<&Value> {
        if self.is_latest_valid { self.valid.as_ref() } else { None }
    }

    /// The latest valid verdict with the items of `more` added to its lists, so that a model which
    /// was asked for a ruling need not write everything again.
    ///
    /// An invalid ruling is left out, so it cannot spoil the verdict. An invalid finding is added,
    /// so the model has to correct it as usual.
    pub fn merged_into_valid(&self, more: &Value) -> Value {
        let mut whole = self.valid.clone().unwrap_or_default();
        for (key, items) in more.as_object().into_iter().flatten() {
            for item in items.as_array().into_iter().flatten() {
                let mut longer = whole.clone();
                match longer.get_mut(key).and_then(Value::as_array_mut) {
                    Some(list) if !list.contains(item) => list.push(item.clone()),
                    Some(_) => continue,
                    None => longer[key] = more[key].clone(),
                }
                if key != "rulings" || self.validator.is_valid(&longer) {
                    whole = longer;
                }
            }
        }
        whole
    }

    pub fn kept_findings(&self) -> Option<&Value> {
        self.kept_findings.as_ref()
    }

    /// Remembers each valid finding of the verdict, in case no verdict is ever accepted.
    pub fn keep_findings(&mut self, verdict: &Value) {
        let before = self.kept_findings.clone().unwrap_or_else(|| self.without_findings(verdict));
        let after = self.with_findings_of(before.clone(), verdict);
        if after != before {
            self.kept_findings = Some(after);
        }
    }

    /// A frame in which to keep findings: the verdict with its lists emptied, and with a filler for
    /// each string that it lacks. The filler of an enum is its last value, which for a tier is the
    /// highest.
    fn without_findings(&self, verdict: &Value) -> Value {
        let emptied = |(key, field): (&String, &Value)| {
            let is_blank = verdict[key].as_str().is_none_or(|words| words.trim().is_empty());
            let value = match field["type"].as_str() {
                Some("array") => json!([]),
                Some("string") if is_blank => field["enum"]
                    .as_array()
                    .and_then(|all| all.last())
                    .cloned()
                    .unwrap_or(json!("(none)")),
                _ => verdict[key].clone(),
            };
            (key.clone(), value)
        };
        self.schema["properties"].as_object().into_iter().flatten().map(emptied).collect()
    }

    /// Adds to a valid verdict each valid finding that occurs anywhere in `more`. That may be a
    /// text, even one that was cut short. A finding with the place and the impact of one that the
    /// verdict already has is taken for a rewording, and left out.
    pub fn with_findings_of(&self, valid: Value, more: &Value) -> Value {
        let mut lists = self.schema["properties"].as_object().into_iter().flatten();
        let of_findings =
            lists.find(|(key, list)| list["items"]["type"] == "object" && *key != "rulings");
        let Some((key, list)) = of_findings else { return valid };
        let known = valid[key].as_array().cloned().unwrap_or_default();
        let mut whole = valid;
        for object in finding_candidates(more) {
            let finding = specs::as_in_schema(&object, &list["items"]);
            let is_alike =
                |other: &Value| IDENTIFYING_FIELDS.iter().all(|key| other[key] == finding[key]);
            let mut longer = whole.clone();
            longer[key].as_array_mut().into_iter().for_each(|list| list.push(finding.clone()));
            if !known.iter().any(is_alike) && self.validator.is_valid(&longer) {
                whole = longer;
            }
        }
        whole
    }

    /// Accepts the verdict, or returns a message that tells the model what to correct.
    pub fn submit(&mut self, verdict: &Value) -> Result<(), String> {
        let errors = self.errors(verdict);
        self.is_latest_valid = errors.is_empty();
        self.count_findings(verdict);
        if !self.is_latest_valid {
            return Err(format!(
                "Not accepted. Mend it, and hand it in again: {}",
                errors.join("; ")
            ));
        }
        self.valid = Some(verdict.clone());
        // Start again from this verdict, since the model may have withdrawn a finding after it read
        // the code.
        self.kept_findings = None;
        self.keep_findings(verdict);
        Ok(())
    }

    fn count_findings(&mut self, verdict: &Value) {
        for (key, list) in self.schema["properties"].as_object().into_iter().flatten() {
            if list["items"]["type"] == "object" {
                let most = self.most_findings.entry(key.clone()).or_default();
                *most = length(&verdict[key]).max(*most);
            }
        }
    }

    fn errors(&self, verdict: &Value) -> Vec<String> {
        let mut errors = Vec::new();
        for error in self.validator.iter_errors(verdict).take(MOST_LISTED_ERRORS) {
            // `masked` leaves out the invalid value, which may be longer than a page.
            let flaw = text::clip(&error.masked().to_string(), 300);
            errors.push(format!("at `answer{}`: {flaw}", error.instance_path()));
        }
        for (key, value) in verdict.as_object().into_iter().flatten() {
            if value.as_str().is_some_and(|words| words.trim().is_empty()) {
                errors.push(format!("`{}` is blank", text::clip(key, 60)));
            }
        }
        let earlier = self.valid.as_ref().map(Value::to_string).unwrap_or_default();
        if drops_findings(&earlier, &verdict.to_string()) {
            errors
                .push("it must also hold, word for word, each finding of your earlier one".into());
        }
        for (key, most) in &self.most_findings {
            if length(&verdict[key]) < *most {
                errors.push(format!("`{key}` had {most} before, and must keep them all"));
            }
        }
        errors
    }
}

/// Each object in the value that has a `start_line`, however deeply it is nested, and also in JSON
/// inside a string.
fn finding_candidates(value: &Value) -> Vec<Value> {
    match value {
        Value::String(text) => objects_outside_thinking(text)
            .iter()
            .flat_map(|(it, _)| finding_candidates(it))
            .collect(),
        Value::Array(items) => items.iter().flat_map(finding_candidates).collect(),
        // We do not look inside a finding, since JSON that it quotes is not another finding.
        Value::Object(fields) if fields.contains_key("start_line") => vec![value.clone()],
        Value::Object(fields) => fields.values().flat_map(finding_candidates).collect(),
        _ => Vec::new(),
    }
}

fn length(list: &Value) -> usize {
    list.as_array().map_or(0, Vec::len)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::launcher_verdict::SCHEMA;
    use crate::finding::verdict;

    fn verdict(claims: &[&str]) -> Value {
        let finding = |claim| json!({"where": "a.py:1", "claim": claim, "evidence": "e"});
        let blocking = Vec::from_iter(claims.iter().map(finding));
        json!({"blocking": blocking, "non_blocking": [], "recorded_not_built": [], "summary": "s"})
    }

    #[test]
    fn each_flaw_is_named_with_its_place() {
        let mut tool = VerdictTool::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        let mut answer = verdict(&["c"]);
        answer["blocking"][0].as_object_mut().unwrap().remove("evidence");
        answer["summary"] = json!(" ");
        let why = tool.submit(&answer).unwrap_err();
        assert!(why.contains("`answer/blocking/0`: \"evidence\" is a required"), "{why}");
        assert!(why.contains("`summary` is blank"), "{why}");
        assert_eq!(tool.accepted(), None);
    }

    #[test]
    fn a_finding_with_a_flaw_must_be_mended_and_not_left_out() {
        let mut tool = VerdictTool::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        let mut answer = verdict(&[]);
        answer["blocking"] = json!(["a.py:1 divides by zero"]);
        tool.submit(&answer).unwrap_err();
        assert!(tool.submit(&verdict(&[])).unwrap_err().contains("`blocking` had 1 before"));
        tool.submit(&verdict(&["divides by zero"])).unwrap();
    }

    #[test]
    fn the_valid_findings_of_flawed_answers_add_up_until_one_is_accepted() {
        let schema = serde_json::from_str(verdict::SCHEMA).unwrap();
        let mut tool = VerdictTool::new(schema).unwrap();
        let at = |line: u32, claim: &str| {
            json!({
                "impact": "high", "kind": "defect", "path": "a.py", "start_line": line, "end_line": line,
                "also_at": [], "claim": claim, "evidence": "e", "fix": "f",
            })
        };
        let answer = |findings: Value| json!({"findings": findings, "rulings": [], "recorded_not_built": [], "summary": "s"});
        tool.keep_findings(&answer(json!([at(1, "One"), at(1, "Two"), {"start_line": 9}])));
        tool.keep_findings(&answer(json!([at(1, "One, in other words")])));
        tool.keep_findings(&json!(format!(
            r#"{{"findings": [{}, {{"impact": "hi"#,
            at(3, "Three")
        )));
        tool.keep_findings(&json!(format!("<think>{}</think>", at(4, "A draft"))));
        let all = json!([at(1, "One"), at(1, "Two"), at(3, "Three")]);
        assert_eq!(tool.kept_findings(), Some(&answer(all)));
        tool.submit(&answer(json!([]))).unwrap();
        assert_eq!(tool.kept_findings(), None);
    }

    #[test]
    fn a_later_verdict_may_add_findings_and_never_loses_one() {
        let mut tool = VerdictTool::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        tool.submit(&verdict(&["one"])).unwrap();
        tool.submit(&verdict(&["two"])).unwrap_err();
        assert_eq!(tool.accepted(), None);
        tool.submit(&verdict(&["two", "one"])).unwrap();
        assert_eq!(tool.accepted(), Some(&verdict(&["two", "one"])));
    }
}
