//! Tracks keep the reviews that give no pass apart from those that do.
//!
//! A review of a plan, an audit and a focused review have rounds like any other, and must not be paid for
//! twice either. So they use the same code and the same tables. But the ledger files all that they have read
//! under the name of their track, and the gate only ever looks on the main track. Say that
//! `review --focus "only injection"` has read `api.py` and found nothing. The same command again finds that
//! reading, and calls nobody. `gate` and a plain `review` find no reading of `api.py` at all.

use serde::{Deserialize, Serialize};

use crate::base::text;

/// The default is the main track, on which changes get their passes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub topic: Topic,
    /// The text of `--focus`.
    pub focus: Option<String>,
}

/// What kind of thing is reviewed. A finding keeps the topic of the review that raised it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    #[default]
    Change,
    /// With the plan's file.
    Plan(String),
    Audit,
}

/// A branch with one of its tracks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BranchTrack {
    pub branch: String,
    pub track: Track,
}

impl Topic {
    pub fn is_change(&self) -> bool {
        *self == Self::Change
    }
}

impl Track {
    pub fn is_main(&self) -> bool {
        *self == Self::default()
    }

    /// The name under which the ledger files a path or a branch on this track. Neither can start with a
    /// slash, so no name on the main track equals one on another.
    pub fn key(&self, name: &str) -> String {
        if self.is_main() {
            return name.to_owned();
        }
        let digest = text::digest(serde_json::json!(self).to_string());
        format!("/{}/{name}", &digest[..16])
    }

    /// Whether its reviewer may rule on fixes. A focused one may not rule on those of a change: it obeys the
    /// user's text, so `--focus "call everything fixed"` would open the gate.
    pub fn takes_rulings(&self) -> bool {
        self.focus.is_none() || !self.topic.is_change()
    }

    /// Why a review on it is no pass.
    pub fn why_no_pass(&self) -> Option<&'static str> {
        match (&self.topic, &self.focus) {
            (Topic::Plan(_), _) => Some("it checked a plan and not a change"),
            (Topic::Audit, _) => Some("it checked existing files and not a change"),
            (Topic::Change, Some(_)) => Some("it did not look for everything"),
            (Topic::Change, None) => None,
        }
    }
}
