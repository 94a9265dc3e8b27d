//! A reviewer's answer, checked against `schemas/double-check.json` and against itself.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sanitize;
use super::tier::Tier;
use crate::domain::text;

pub const SCHEMA: &str = include_str!("../../../../schemas/double-check.json");

const ITEM_FIELDS: &[&str] =
    &["id", "origin", "class", "worth_fixing", "where", "claim", "evidence"];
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

/// Receipts store it, so an unknown field is ignored. In a reviewer's answer one is a flaw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

    /// As the author reads it.
    pub fn title(self) -> &'static str {
        match self {
            Self::MustFix => "Must fix",
            Self::NiceToHave => "Nice to have",
            Self::Discard => "Discarded",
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

    fn has_valid_id(&self) -> bool {
        (1..=LONGEST_ID).contains(&self.id.len())
            && self.id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    }

    /// Whether it has the id of `old` but says something else.
    fn takes_id_of(&self, old: &Self) -> bool {
        old.id == self.id && sanitize::line(&old.claim) != sanitize::line(&self.claim)
    }

    fn flaw(&self, earlier: &[Item]) -> Option<&'static str> {
        let place = text::one_line(&self.place).to_lowercase();
        if !self.has_valid_id() {
            Some("needs a short id such as R1 or D1")
        } else if self.claim.trim().is_empty() || self.evidence.trim().is_empty() {
            Some("has a blank claim or evidence")
        } else if self.class == Class::Discard && self.worth_fixing {
            Some("is discarded and yet worth fixing")
        } else if self.is_must_fix() && NAMES_OF_THE_BODY.contains(&place.as_str()) {
            Some("is must_fix but concerns the description, which never decides the verdict")
        } else if self.origin == Origin::New && earlier.iter().any(|old| self.takes_id_of(old)) {
            Some("is new but has the id of an earlier item, whose ruling has origin first_review")
        } else {
            None
        }
    }

    /// Stands for the must-fix items of an earlier verdict that cannot be read. Like any other
    /// it stays open until a reviewer rules on it, and that reviewer is shown the verdict's comment.
    pub fn for_lost_items(others: &[Self]) -> Self {
        let mut number = 1;
        while others.iter().any(|item| item.id == format!("P{number}")) {
            number += 1;
        }
        Self {
            id: format!("P{number}"),
            origin: Origin::FirstReview,
            class: Class::MustFix,
            worth_fixing: true,
            place: "(unknown)".to_owned(),
            claim: "An earlier double-check left must-fix items whose record cannot be read"
                .to_owned(),
            evidence:
                "Its comment lists them. This item is resolved once the code resolves each of them."
                    .to_owned(),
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
    /// The answer, with its words as they came. The error says what to tell the reviewer.
    pub fn check(answer: Value, earlier: &[Item]) -> Result<Self, String> {
        let mut answer = Self::parse(answer).map_err(|error| {
            format!("the answer does not follow the schema: {}", text::clip(&error, 300))
        })?;
        if answer.summary.trim().is_empty() {
            return Err("the summary is blank".to_owned());
        }
        let mut ids = HashSet::new();
        for item in &mut answer.items {
            item.id = item.id.trim().to_owned();
            let flaw =
                if ids.insert(item.id.clone()) { item.flaw(earlier) } else { Some("occurs twice") };
            if let Some(flaw) = flaw {
                return Err(format!("item '{}' {flaw}", text::clip(&item.id, LONGEST_ID)));
            }
        }
        Ok(answer)
    }

    fn parse(answer: Value) -> Result<Self, String> {
        for item in answer["items"].as_array().into_iter().flatten() {
            for (field, _) in item.as_object().into_iter().flatten() {
                if !ITEM_FIELDS.contains(&field.as_str()) {
                    return Err(format!("unknown field `{field}`"));
                }
            }
        }
        serde_json::from_value(answer).map_err(|error| error.to_string())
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
