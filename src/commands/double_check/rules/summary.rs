//! A review and what was done about it, as the journal and the JSON have it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::answer::Item;
use super::history::Freshness;
use super::places::ItemPlace;
use super::review::Assessment;
use crate::change::Oid;

/// Everything that is said about one review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewSummary {
    #[serde(flatten)]
    pub review: Assessment,
    /// The CLI, and its model where known.
    pub reviewer: String,
    /// It is the CLI of the agent that ran the double-check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_vendor: bool,
    /// What kept it from writing.
    pub confinement: String,
    /// `full` or `delta`, and why.
    pub scope: String,
    pub first_review: Freshness,
    pub read: Vec<String>,
    pub unread: Vec<String>,
    /// Each with its reason.
    pub skipped: Vec<String>,
    pub fixes: Fixes,
    /// By id, of the items that this review has placed in a file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub places: BTreeMap<String, ItemPlace>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fixes {
    pub pushed: Option<Pushed>,
    /// Why items that need a fix got none.
    pub withheld: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pushed {
    pub commit: Oid,
    /// The ids of the items that it fixes.
    pub items: Vec<String>,
    /// The commands that passed.
    pub checks: Vec<String>,
}

impl ReviewSummary {
    pub fn fixes_pushed(&self) -> usize {
        self.fixes.pushed.as_ref().map_or(0, |pushed| pushed.items.len())
    }

    pub fn is_fixed(&self, item: &Item) -> bool {
        self.fixes.pushed.iter().any(|pushed| pushed.items.contains(&item.id))
    }

    pub fn ruling(&self, item: &Item) -> &'static str {
        if self.is_fixed(item) { "FIXED" } else { item.class.name() }
    }

    /// With no item, and `words` for every text and as the file that was read.
    #[cfg(test)]
    pub fn sample(words: &str) -> Self {
        let words = || words.to_owned();
        Self {
            review: Assessment {
                tier: super::tier::Tier::Low,
                intent: words(),
                items: Vec::new(),
                tests_and_docs: words(),
                summary: words(),
                flaw: None,
            },
            reviewer: words(),
            same_vendor: true,
            confinement: words(),
            scope: words(),
            first_review: Freshness::Absent,
            read: vec![words()],
            unread: Vec::new(),
            skipped: vec![words()],
            fixes: Fixes { pushed: None, withheld: Some(words()) },
            places: BTreeMap::new(),
        }
    }
}
