//! Reads codex's configuration files, and looks values up in them.
//!
//! There are four files. The system's `config.toml` gives defaults, and the user's overrides it.
//! The administrator's `managed_config.toml` overrides both of those and our `-c` flags. The
//! administrator's `requirements.toml` limits the values that any of the others may set.

use std::path::Path;

use toml::{Table, Value};

use super::PROFILE;
use crate::sys::files;

const SYSTEM: &str = "/etc/codex/config.toml";
/// What this file sets overrides even `-c`.
pub const MANAGED: &str = "/etc/codex/managed_config.toml";
/// This file limits what any other may set.
pub const REQUIREMENTS: &str = "/etc/codex/requirements.toml";

/// codex's configuration. A file that cannot be read counts as empty, since codex itself will
/// report it and refuse to start.
#[derive(Clone, Default)]
pub struct Config {
    /// The user's settings, merged over the system's.
    pub user: Table,
    pub managed: Table,
    pub requirements: Table,
}

impl Config {
    pub fn load() -> Self {
        Self {
            user: merged(read(Path::new(SYSTEM)), of_user()),
            managed: read(Path::new(MANAGED)),
            requirements: read(Path::new(REQUIREMENTS)),
        }
    }

    /// The settings that a plain `codex` would use.
    pub fn effective(&self) -> Table {
        merged(self.user.clone(), self.managed.clone())
    }
}

/// The user's `config.toml` alone.
pub fn of_user() -> Table {
    PROFILE.home_dir().map(|home| read(&home.join("config.toml"))).unwrap_or_default()
}

fn read(file: &Path) -> Table {
    let text = files::read_text(file, "codex's config").ok();
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// Merges two tables at every depth. Where both set a value, `upper` wins.
pub fn merged(mut lower: Table, upper: Table) -> Table {
    for (key, value) in upper {
        let value = match (lower.remove(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => merged(below, above).into(),
            (_, value) => value,
        };
        lower.insert(key, value);
    }
    lower
}

/// The value at a path of keys.
pub fn value<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, key| value.get(key))
}

/// The string at a path of keys.
pub fn word<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a str> {
    value(table, keys)?.as_str()
}

/// The entries of the table at a path of keys.
pub fn entries<'a>(
    table: &'a Table,
    keys: &[&str],
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    value(table, keys).and_then(Value::as_table).into_iter().flatten()
}

/// The strings of the list at a path of keys, if there is such a list.
pub fn words<'a>(table: &'a Table, keys: &[&str]) -> Option<Vec<&'a str>> {
    Some(value(table, keys)?.as_array()?.iter().filter_map(Value::as_str).collect())
}

/// `text` as a TOML string, for use in a `-c` setting.
pub fn quoted(text: &str) -> String {
    // A JSON string is a TOML basic string.
    serde_json::Value::from(text).to_string()
}
