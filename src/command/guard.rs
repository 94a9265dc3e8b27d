//! Whether an agent's shell command would go around a gate that is installed.

use std::path::Path;

use super::install::survey::survey;
use crate::domain::error::Result;
use crate::domain::hooks::bypass::{Bypass, bypasses};
use crate::git::Repo;

/// The first such part of `script`, which starts in `directory`.
pub fn bypass_of_gate(script: &str, directory: &Path) -> Result<Option<Bypass>> {
    for bypass in bypasses(script) {
        let named = match (bypass.directory.strip_prefix("~"), std::env::home_dir()) {
            (Ok(below), Some(home)) => home.join(below),
            _ => directory.join(&bypass.directory),
        };
        // A name such as `$ROOT` is most likely the repository at hand.
        let place = if named.to_string_lossy().contains('$') { directory } else { &named };
        let repo = if place.is_dir() { Repo::found_by_git(place)? } else { None };
        let setup = repo.map(|repo| survey(&repo, bypass.event)).transpose()?;
        if setup.and_then(|setup| setup.best_wire()).is_some_and(|wire| wire.fault.is_none()) {
            return Ok(Some(bypass));
        }
    }
    Ok(None)
}
