//! The `verdict` tool: it takes an answer, or says what is wrong with it.

use jsonschema::Validator;
use serde_json::Value;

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
}

impl HandedIn {
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::draft7::new(&schema)?;
        Ok(Self { schema, validator, valid: None, is_latest: false })
    }

    pub fn schema(&self) -> &Value {
        &self.schema
    }

    pub fn accepted(&self) -> Option<&Value> {
        self.valid.as_ref().filter(|_| self.is_latest)
    }

    pub fn take(&mut self, answer: &Value) -> Result<(), String> {
        let flaws = self.flaws(answer);
        self.is_latest = flaws.is_empty();
        if !self.is_latest {
            return Err(format!(
                "Not accepted. Mend it, and hand it in again: {}",
                flaws.join("; ")
            ));
        }
        self.valid = Some(answer.clone());
        Ok(())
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
        flaws
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
    fn a_later_verdict_may_add_findings_and_never_loses_one() {
        let mut tool = HandedIn::new(serde_json::from_str(SCHEMA).unwrap()).unwrap();
        tool.take(&verdict(&["one"])).unwrap();
        tool.take(&verdict(&["two"])).unwrap_err();
        assert_eq!(tool.accepted(), None);
        tool.take(&verdict(&["two", "one"])).unwrap();
        assert_eq!(tool.accepted(), Some(&verdict(&["two", "one"])));
    }
}
