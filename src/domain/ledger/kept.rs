//! The flags that last until a change converges, so that every round judges it alike.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::domain::reviewer_id::ReviewerId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptFlags {
    pub context: Option<String>,
    pub criteria: Option<Vec<String>>,
    pub reviewer: Option<ReviewerId>,
}

impl KeptFlags {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These flags with the `given` ones in their place, and notes on what was kept or replaced.
    pub fn with(&self, given: Self) -> (Self, Vec<String>) {
        let are_same = [
            self.context == given.context,
            self.criteria == given.criteria,
            self.reviewer == given.reviewer,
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
                "kept from an earlier round, until you give another: {}",
                kept.join(", ")
            ));
        }
        let flags = Self {
            context: given.context.or(self.context.clone()),
            criteria: given.criteria.or(self.criteria.clone()),
            reviewer: given.reviewer.or(self.reviewer.clone()),
        };
        (flags, notes)
    }

    fn as_typed(&self) -> [Option<String>; 3] {
        [
            self.context.as_ref().map(|_| "--context".to_owned()),
            self.criteria.as_ref().map(|names| format!("--criteria {}", names.join(","))),
            self.reviewer.as_ref().map(|name| format!("--reviewer {name}")),
        ]
    }
}
