//! The name under which a reviewer is stored.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Any name is valid, so what is stored still opens when its reviewer is no longer known.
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
