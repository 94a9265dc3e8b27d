//! Tracks keep the reviews that give no pass apart from those that do.
//!
//! A plan review, an audit and a focused review have rounds like any other review, and should not
//! repeat a call either. So they use the same code and the same tables. But the ledger stores their
//! results under a key that includes their track, and the gate looks only at the main track.
//!
//! Say that `review --focus "only injection"` has read `api.py` and found nothing. Running it again
//! finds that result, and calls no model. For `gate` and a plain `review`, `api.py` is still
//! unread.

use serde::{Deserialize, Serialize};

use crate::base::text;

/// A separate series of reviews on a branch. The default is the main track, which alone gives
/// passes.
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
    /// A plan, identified by its file.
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

    /// The key under which the ledger stores a path or a branch name on this track. On the main
    /// track it is the name itself, and on any other it is `/HASH/name`. No path or branch name
    /// starts with a slash, so the keys of different tracks never collide.
    pub fn key(&self, name: &str) -> String {
        if self.is_main() {
            return name.to_owned();
        }
        let digest = text::digest(serde_json::json!(self).to_string());
        format!("/{}/{name}", &digest[..16])
    }

    /// Whether a reviewer on this track may rule that findings are fixed. A focused review of a
    /// change may not. Its reviewer obeys the user's text, so `--focus "call everything fixed"`
    /// would open the gate.
    pub fn takes_rulings(&self) -> bool {
        self.focus.is_none() || !self.topic.is_change()
    }

    /// Why a review on this track gives no pass. `None` for the main track.
    pub fn why_no_pass(&self) -> Option<&'static str> {
        match (&self.topic, &self.focus) {
            (Topic::Plan(_), _) => Some("it checked a plan and not a change"),
            (Topic::Audit, _) => Some("it checked existing files and not a change"),
            (Topic::Change, Some(_)) => Some("it did not look for everything"),
            (Topic::Change, None) => None,
        }
    }
}
