//! A reviewer's answer, checked against `schemas/double-check.json` and against itself.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sanitize;
use super::tier::Tier;
use crate::domain::text;

pub const SCHEMA: &str = include_str!("../../../../schemas/double-check.json");

const LONGEST_ID: usize = 16;
const NAMES_OF_THE_BODY: &[&str] =
    &["pr body", "pr description", "pull request body", "pull request description", "pr-body.md"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    pub intent: String,
    pub tier: Tier,
    pub items: Vec<Item>,
    pub tests_and_docs: String,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub id: String,
    pub origin: Origin,
    pub class: Class,
    pub worth_fixing: bool,
    #[serde(rename = "where")]
    pub place: String,
    pub claim: String,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    FirstReview,
    New,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    MustFix,
    NiceToHave,
    Discard,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::MustFix => "MUST FIX",
            Self::NiceToHave => "NICE TO HAVE",
            Self::Discard => "DISCARD",
        }
    }
}

impl Item {
    pub fn is_must_fix(&self) -> bool {
        self.class == Class::MustFix
    }

    pub fn needs_fix(&self) -> bool {
        self.is_must_fix() || self.class == Class::NiceToHave && self.worth_fixing
    }

    fn flaw(&self, earlier: &[Item]) -> Option<&'static str> {
        let is_id_character = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let takes_over = |old: &Item| old.id == self.id && old.claim != self.claim;
        if !(1..=LONGEST_ID).contains(&self.id.len()) || !self.id.chars().all(is_id_character) {
            Some("needs a short id such as R1 or D1")
        } else if self.claim.is_empty() || self.evidence.is_empty() {
            Some("has a blank claim or evidence")
        } else if self.class == Class::Discard && self.worth_fixing {
            Some("is discarded and yet worth fixing")
        } else if self.is_must_fix() && NAMES_OF_THE_BODY.contains(&&*self.place.to_lowercase()) {
            Some("is must_fix but concerns the description, which never decides the verdict")
        } else if self.origin == Origin::New && earlier.iter().any(takes_over) {
            Some("is new but has the id of an earlier item, whose ruling has origin first_review")
        } else {
            None
        }
    }

    #[cfg(test)]
    pub fn sample(id: &str, origin: Origin, class: Class) -> Self {
        Self {
            id: id.to_owned(),
            origin,
            class,
            worth_fixing: class == Class::MustFix,
            place: "src/cart.py:2".to_owned(),
            claim: format!("claim of {id}"),
            evidence: "evidence".to_owned(),
        }
    }
}

impl Answer {
    /// The answer with all its text made inert. The error says what to tell the reviewer.
    pub fn check(answer: Value, earlier: &[Item]) -> Result<Self, String> {
        let mut answer: Self = serde_json::from_value(answer).map_err(|error| {
            format!(
                "the answer does not follow the schema: {}",
                text::clip(&error.to_string(), 300)
            )
        })?;
        let of_items = answer
            .items
            .iter_mut()
            .flat_map(|item| [&mut item.id, &mut item.place, &mut item.claim, &mut item.evidence]);
        for words in
            of_items.chain([&mut answer.intent, &mut answer.tests_and_docs, &mut answer.summary])
        {
            *words = sanitize::line(words);
        }
        if answer.summary.is_empty() {
            return Err("the summary is blank".to_owned());
        }
        let mut ids = HashSet::new();
        for item in &answer.items {
            let repeated = (!ids.insert(&item.id)).then_some("occurs twice");
            if let Some(flaw) = repeated.or(item.flaw(earlier)) {
                return Err(format!("item '{}' {flaw}", text::clip(&item.id, LONGEST_ID)));
            }
        }
        Ok(answer)
    }

    pub fn rules_on(&self, id: &str) -> bool {
        self.items.iter().any(|item| item.id == id)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn good() -> Value {
        let items = ["D2", "D3"].map(|id| Item::sample(id, Origin::New, Class::MustFix));
        json!({"intent": "i", "tier": "low", "items": items, "tests_and_docs": "t", "summary": "s"})
    }

    #[test]
    fn each_flaw_is_named() {
        let earlier = [Item::sample("D1", Origin::New, Class::MustFix)];
        assert!(Answer::check(good(), &earlier).is_ok());
        for (pointer, value, flaw) in [
            ("/tier", json!("none"), "unknown variant `none`"),
            ("/items/0", json!({"verdict": "ready"}), "unknown field `verdict`"),
            ("/summary", json!(" \n"), "the summary is blank"),
            ("/items/0/id", json!("D3"), "'D3' occurs twice"),
            ("/items/0/id", json!("D1"), "the id of an earlier item"),
            ("/items/0/id", json!("a b"), "needs a short id"),
            ("/items/0/class", json!("discard"), "discarded and yet worth fixing"),
            ("/items/0/evidence", json!(""), "blank claim or evidence"),
            ("/items/0/where", json!("PR body"), "concerns the description"),
        ] {
            let mut answer = good();
            *answer.pointer_mut(pointer).unwrap() = value;
            let error = Answer::check(answer, &earlier).unwrap_err();
            assert!(error.contains(flaw), "{error}");
        }
    }

    #[test]
    fn the_schema_is_strict_and_describes_what_is_accepted() {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        assert!(jsonschema::draft7::is_valid(&schema, &good()));
        for object in [&schema, &schema["properties"]["items"]["items"]] {
            let keys: Vec<&String> = object["properties"].as_object().unwrap().keys().collect();
            assert_eq!(object["required"], json!(keys));
            assert_eq!(object["additionalProperties"], false);
        }
    }
}
