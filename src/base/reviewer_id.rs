//! The name under which a reviewer is stored.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A reviewer's name, such as `codex`. Any name is valid, so that a stored review can still be read
/// after its reviewer has been removed from the settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ReviewerId(String);

impl From<&str> for ReviewerId {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl fmt::Display for ReviewerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
