//! The oldest version of each CLI that we run.
//!
//! An older one lacks some of the switches that keep a model from reading or writing, and codex ignores a
//! setting that it does not know. So we stop, and do not go on with less protection.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::registry::Reviewer;
use crate::base::error::{Failure, FailureKind, Result};

impl Reviewer {
    /// Fails if the installed CLI is too old. It is asked once. One that does not start is left to its call,
    /// which says why.
    pub fn check_version(self) -> Result<()> {
        static CHECKED: Mutex<BTreeMap<&str, Result<()>>> = Mutex::new(BTreeMap::new());
        if self.profile().oldest_version.is_empty() {
            return Ok(());
        }
        let ask =
            || self.adapter().version().map_or(Ok(()), |version| self.accept_version(&version));
        let mut checked = CHECKED.lock().unwrap_or_else(PoisonError::into_inner);
        checked.entry(self.name()).or_insert_with(ask).clone()
    }

    pub fn accept_version(self, version: &str) -> Result<()> {
        let (oldest, install) = (self.profile().oldest_version, self.profile().install);
        if !is_before(version, oldest) {
            return Ok(());
        }
        let reason = format!("{self} {version} is too old: rubber-duck needs {oldest} or later");
        Err(Failure::new(FailureKind::Missing, reason)
            .with_hint(format!("update it with `{install}`")))
    }
}

/// A build from source calls itself `0.0.0`, and counts as new, as does a version that is no number.
pub(super) fn is_before(version: &str, oldest: &str) -> bool {
    let numbers = |version: &str| {
        Vec::from_iter(
            version.split(['.', '-', '+']).take(3).map_while(|part| part.parse::<u32>().ok()),
        )
    };
    let installed = numbers(version);
    installed.iter().any(|number| *number > 0) && installed < numbers(oldest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        for version in ["0.99.9", "0.177.2", "0.129.0-alpha.3", "0.9"] {
            assert!(is_before(version, "0.177.3"), "{version}");
        }
        for version in ["0.177.3", "0.177.3-1", "0.1000.0", "1.0.0", "0.0.0", "unknown"] {
            assert!(!is_before(version, "0.177.3"), "{version}");
        }
    }
}
