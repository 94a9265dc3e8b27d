//! The `verdict` tool: it takes an answer, or says what is wrong with it.

use std::collections::BTreeMap;

use jsonschema::Validator;
use serde_json::{Value, json};

use super::specs;
use crate::base::error::Result;
use crate::base::text;
use crate::reviewer::stream::decoding::said_objects;
use crate::reviewer::stream::judge::drops_findings;

const LISTED_FLAWS: usize = 8;
/// The place and the weight of a finding. `double-check` calls the weight `class`.
const SAME_FINDING: [&str; 4] = ["path", "start_line", "impact", "class"];

pub struct VerdictTool {
    schema: Value,
    validator: Validator,
    /// The latest valid answer.
    valid: Option<Value>,
    /// False once an invalid one has come after it, since that may hold a further finding.
    is_latest: bool,
    /// The most findings that each list has had, in invalid answers too.
    most_findings: BTreeMap<String, usize>,
    /// The valid findings of the accepted answer and of all since, in a valid answer of their own.
    paid_findings: Option<Value>,
}

impl VerdictTool {
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::draft7::new(&schema)?;
        Ok(Self {
            schema,
            validator,
            valid: None,
            is_latest: false,
            most_findings: BTreeMap::new(),
            paid_findings: None,
        })
    }

    pub fn schema(&self) -> &Value {
        &self.schema
    }

    pub fn accepted(&self) -> Option<&Value> {
        if self.is_latest { self.valid.as_ref() } else { None }
    }

    /// The latest valid answer with the items of `more` added to its lists, so that a model which was asked
    /// for a ruling need not write all of it again. A flawed ruling counts as none, and so cannot spoil
    /// the answer. A flawed finding has to be mended as ever.
    pub fn added_to_valid(&self, more: &Value) -> Value {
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

    pub fn paid_findings(&self) -> Option<&Value> {
        self.paid_findings.as_ref()
    }

    /// Remembers each valid finding of the answer, in case no answer is ever accepted.
    pub fn keep_findings(&mut self, answer: &Value) {
        let before = self.paid_findings.clone().unwrap_or_else(|| self.without_findings(answer));
        let after = self.with_findings_of(before.clone(), answer);
        if after != before {
            self.paid_findings = Some(after);
        }
    }

    /// The answer with empty lists, and a word in place of each text that it lacks. For a tier that is the highest.
    fn without_findings(&self, answer: &Value) -> Value {
        let emptied = |(key, field): (&String, &Value)| {
            let is_blank = answer[key].as_str().is_none_or(|words| words.trim().is_empty());
            let value = match field["type"].as_str() {
                Some("array") => json!([]),
                Some("string") if is_blank => field["enum"]
                    .as_array()
                    .and_then(|all| all.last())
                    .cloned()
                    .unwrap_or(json!("(none)")),
                _ => answer[key].clone(),
            };
            (key.clone(), value)
        };
        self.schema["properties"].as_object().into_iter().flatten().map(emptied).collect()
    }

    /// The valid answer, with each valid finding that is anywhere in `more`. That may be a text, even one that
    /// was cut short. A finding with the place and the weight of one that is there is taken for a rewording.
    pub fn with_findings_of(&self, valid: Value, more: &Value) -> Value {
        let mut lists = self.schema["properties"].as_object().into_iter().flatten();
        let of_findings =
            lists.find(|(key, list)| list["items"]["type"] == "object" && *key != "rulings");
        let Some((key, list)) = of_findings else { return valid };
        let known = valid[key].as_array().cloned().unwrap_or_default();
        let mut whole = valid;
        for object in objects_in(more) {
            let finding = specs::as_in_schema(&object, &list["items"]);
            let is_alike =
                |other: &Value| SAME_FINDING.iter().all(|key| other[key] == finding[key]);
            let mut longer = whole.clone();
            longer[key].as_array_mut().into_iter().for_each(|list| list.push(finding.clone()));
            if !known.iter().any(is_alike) && self.validator.is_valid(&longer) {
                whole = longer;
            }
        }
        whole
    }

    pub fn take(&mut self, answer: &Value) -> Result<(), String> {
        let flaws = self.flaws(answer);
        self.is_latest = flaws.is_empty();
        self.count_findings(answer);
        if !self.is_latest {
            return Err(format!(
                "Not accepted. Mend it, and hand it in again: {}",
                flaws.join("; ")
            ));
        }
        self.valid = Some(answer.clone());
        // The model may have withdrawn a finding after it read the code.
        self.paid_findings = None;
        self.keep_findings(answer);
        Ok(())
    }

    fn count_findings(&mut self, answer: &Value) {
        for (key, list) in self.schema["properties"].as_object().into_iter().flatten() {
            if list["items"]["type"] == "object" {
                let most = self.most_findings.entry(key.clone()).or_default();
                *most = length(&answer[key]).max(*most);
            }
        }
    }

    fn flaws(&self, answer: &Value) -> Vec<String> {
        let mut flaws = Vec::new();
        for error in self.validator.iter_errors(answer).take(LISTED_FLAWS) {
            // Without the value, which may be longer than a page.
            let flaw = text::clip(&error.masked().to_string(), 300);
            flaws.push(format!("at `answer{}`: {flaw}", error.instance_path()));
        }
        for (key, value) in answer.as_object().into_iter().flatten() {
            if value.as_str().is_some_and(|words| words.trim().is_empty()) {
                flaws.push(format!("`{}` is blank", text::clip(key, 60)));
            }
        }
        let earlier = self.valid.as_ref().map(Value::to_string).unwrap_or_default();
        if drops_findings(&earlier, &answer.to_string()) {
            flaws.push("it must also hold, word for word, each finding of your earlier one".into());
        }
        for (key, most) in &self.most_findings {
            if length(&answer[key]) < *most {
                flaws.push(format!("`{key}` had {most} before, and must keep them all"));
            }
        }
        flaws
    }
}

/// Each object in the value that names a line, however deep it lies, and also in a string.
fn objects_in(value: &Value) -> Vec<Value> {
    match value {
        Value::String(text) => {
            said_objects(text).iter().flat_map(|(it, _)| objects_in(it)).collect()
        }
        Value::Array(items) => items.iter().flat_map(objects_in).collect(),
        // A finding may quote JSON, which is no further finding.
        Value::Object(fields) if fields.contains_key("start_line") => vec![value.clone()],
        Value::Object(fields) => fields.values().flat_map(objects_in).collect(),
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
        let why = tool.take(&answer).unwrap_err();
        assert!(why.contains("`answer/blocking/0`: \"evidence\" is a required"), "{why}");
        assert!(why.contains("`summary` is blank"), "{why}");
        assert_eq!(tool.accepted(), None);
    }

    #[test]
    fn a_finding_with_a_flaw_must_be_mended_and_not_left_out() {
        let mut tool = VerdictTool::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        let mut answer = verdict(&[]);
        answer["blocking"] = json!(["a.py:1 divides by zero"]);
        tool.take(&answer).unwrap_err();
        assert!(tool.take(&verdict(&[])).unwrap_err().contains("`blocking` had 1 before"));
        tool.take(&verdict(&["divides by zero"])).unwrap();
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
        assert_eq!(tool.paid_findings(), Some(&answer(all)));
        tool.take(&answer(json!([]))).unwrap();
        assert_eq!(tool.paid_findings(), None);
    }

    #[test]
    fn a_later_verdict_may_add_findings_and_never_loses_one() {
        let mut tool = VerdictTool::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        tool.take(&verdict(&["one"])).unwrap();
        tool.take(&verdict(&["two"])).unwrap_err();
        assert_eq!(tool.accepted(), None);
        tool.take(&verdict(&["two", "one"])).unwrap();
        assert_eq!(tool.accepted(), Some(&verdict(&["two", "one"])));
    }
}
