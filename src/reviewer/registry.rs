//! Every reviewer that this binary knows, by name.

use std::fmt;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Adapter, Profile};
use crate::domain::reviewer_id::ReviewerId;

/// In the order in which they are tried.
static REVIEWERS: &[Reviewer] = &[
    Reviewer(&super::codex::Codex),
    Reviewer(&super::claude::Claude),
    Reviewer(&super::copilot::Copilot),
];

static NAMES: LazyLock<Vec<&str>> =
    LazyLock::new(|| REVIEWERS.iter().map(|reviewer| reviewer.name()).collect());

/// An entry of the registry. Flags, settings and jobs give it by its name.
#[derive(Clone, Copy)]
pub struct Reviewer(&'static dyn Adapter);

impl Reviewer {
    pub fn all() -> impl Iterator<Item = Self> {
        REVIEWERS.iter().copied()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|reviewer| reviewer.name() == name)
    }

    #[cfg(test)]
    pub fn unregistered(adapter: &'static dyn Adapter) -> Self {
        Self(adapter)
    }

    pub fn adapter(self) -> &'static dyn Adapter {
        self.0
    }

    pub fn profile(self) -> &'static Profile {
        self.0.profile()
    }

    pub fn name(self) -> &'static str {
        self.profile().name
    }

    pub fn id(self) -> ReviewerId {
        self.name().into()
    }
}

impl PartialEq for Reviewer {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for Reviewer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Reviewer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Serialize for Reviewer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Reviewer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| serde::de::Error::unknown_variant(&name, &NAMES))
    }
}

impl clap::ValueEnum for Reviewer {
    fn value_variants<'a>() -> &'a [Self] {
        REVIEWERS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}
