//! The `verdict` tool: it takes an answer, or says what is wrong with it.

use std::collections::BTreeMap;

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::domain::error::Result;
use crate::domain::stream::drops_findings;
use crate::domain::text;

const LISTED_FLAWS: usize = 8;

pub struct HandedIn {
    schema: Value,
    validator: Validator,
    /// The latest valid answer.
    valid: Option<Value>,
    /// False once an invalid one has come after it, since that may hold a further finding.
    is_latest: bool,
    /// The most findings that each list has had, in invalid answers too.
    most_findings: BTreeMap<String, usize>,
    /// The valid findings of the latest answer that had any, in a valid answer of their own.
    paid_findings: Option<Value>,
}

impl HandedIn {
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
        let mut kept = json!({});
        let mut lists = Vec::new();
        for (key, field) in self.schema["properties"].as_object().into_iter().flatten() {
            let is_blank = answer[key].as_str().is_none_or(|words| words.trim().is_empty());
            kept[key] = match field["type"].as_str() {
                Some("array") => json!([]),
                Some("string") if is_blank => json!("(none)"),
                _ => answer[key].clone(),
            };
            lists.extend((field["items"]["type"] == "object" && key != "rulings").then_some(key));
        }
        let mut has_findings = false;
        for key in lists {
            for finding in answer[key].as_array().into_iter().flatten() {
                let mut longer = kept.clone();
                longer[key].as_array_mut().into_iter().for_each(|list| list.push(finding.clone()));
                if self.validator.is_valid(&longer) {
                    (kept, has_findings) = (longer, true);
                }
            }
        }
        if has_findings {
            self.paid_findings = Some(kept);
        }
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

fn length(list: &Value) -> usize {
    list.as_array().map_or(0, Vec::len)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::verdict::SCHEMA;

    fn verdict(claims: &[&str]) -> Value {
        let finding = |claim| json!({"where": "a.py:1", "claim": claim, "evidence": "e"});
        let blocking = Vec::from_iter(claims.iter().map(finding));
        json!({"blocking": blocking, "non_blocking": [], "recorded_not_built": [], "summary": "s"})
    }

    #[test]
    fn each_flaw_is_named_with_its_place() {
        let mut tool = HandedIn::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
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
        let mut tool = HandedIn::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        let mut answer = verdict(&[]);
        answer["blocking"] = json!(["a.py:1 divides by zero"]);
        tool.take(&answer).unwrap_err();
        assert!(tool.take(&verdict(&[])).unwrap_err().contains("`blocking` had 1 before"));
        tool.take(&verdict(&["divides by zero"])).unwrap();
    }

    #[test]
    fn the_valid_findings_of_a_flawed_answer_are_kept_until_one_is_accepted() {
        let mut tool = HandedIn::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        let sound = verdict(&["one"])["blocking"][0].clone();
        tool.keep_findings(&json!({"blocking": ["flawed", sound], "summary": "s", "more": 1}));
        tool.keep_findings(&json!("no answer"));
        assert_eq!(tool.paid_findings(), Some(&verdict(&["one"])));
        tool.take(&verdict(&[])).unwrap();
        assert_eq!(tool.paid_findings(), None);
    }

    #[test]
    fn a_later_verdict_may_add_findings_and_never_loses_one() {
        let mut tool = HandedIn::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        tool.take(&verdict(&["one"])).unwrap();
        tool.take(&verdict(&["two"])).unwrap_err();
        assert_eq!(tool.accepted(), None);
        tool.take(&verdict(&["two", "one"])).unwrap();
        assert_eq!(tool.accepted(), Some(&verdict(&["two", "one"])));
    }
}
