//! The flags that a branch remembers until its change converges: `--context`, `--criteria` and
//! `--reviewer`. A later round uses them without being given them again, so every round judges the
//! change alike.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::base::command_line::flag;
use crate::base::reviewer_id::ReviewerId;

/// The values of the remembered flags. Each is empty if its flag was not given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptFlags {
    pub context: Option<String>,
    pub criteria: Option<Vec<String>>,
    /// The first reviewer that `--reviewer` names. The stored format keeps the others apart.
    reviewer: Option<ReviewerId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    further_reviewers: Vec<ReviewerId>,
}

impl KeptFlags {
    pub fn new(
        context: Option<String>,
        criteria: Option<Vec<String>>,
        reviewers: Vec<ReviewerId>,
    ) -> Self {
        let mut reviewers = reviewers.into_iter();
        Self {
            context,
            criteria,
            reviewer: reviewers.next(),
            further_reviewers: reviewers.collect(),
        }
    }

    pub fn reviewers(&self) -> Vec<ReviewerId> {
        self.reviewer.iter().chain(&self.further_reviewers).cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Overrides these flags with the `given` ones. It also returns notes that tell the user which
    /// flags were kept and which were replaced.
    pub fn with(&self, given: Self) -> (Self, Vec<String>) {
        let are_same = [
            self.context == given.context,
            self.criteria == given.criteria,
            self.reviewers() == given.reviewers(),
        ];
        let mut kept = Vec::new();
        let mut notes = Vec::new();
        for ((earlier, new), is_same) in zip(zip(self.as_typed(), given.as_typed()), are_same) {
            match (earlier, new) {
                (Some(earlier), None) => kept.push(earlier),
                (Some(earlier), Some(new)) if !is_same => {
                    notes.push(format!("{new} replaces the earlier {earlier}"));
                }
                _ => {}
            }
        }
        if !kept.is_empty() {
            notes.push(format!(
                "these flags are kept from an earlier round, until you pass new values: {}",
                kept.join(", ")
            ));
        }
        let reviewers = if given.reviewer.is_some() { given.reviewers() } else { self.reviewers() };
        let (context, criteria) = (self.context.clone(), self.criteria.clone());
        let flags = Self::new(given.context.or(context), given.criteria.or(criteria), reviewers);
        (flags, notes)
    }

    /// Each flag as a note names it. The text of `--context` is left out.
    fn as_typed(&self) -> [Option<String>; 3] {
        [
            self.context.as_ref().map(|_| "--context".to_owned()),
            self.criteria.as_ref().map(|names| flag("--criteria", &names.join(","))),
            self.reviewers()
                .iter()
                .map(|name| format!("--reviewer {name}"))
                .reduce(|all, one| all + " " + &one),
        ]
    }
}
