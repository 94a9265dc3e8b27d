//! The variables that a model's commands get, where a CLI keeps its shell.
//!
//! The CLI itself needs its provider's key, and may need anything else. Its commands get only what is on
//! the allow list of our own sandbox, and what is listed here.

use crate::sandbox::variables;

const FURTHER: &[&str] = &[
    "SHELL",
    "PWD",
    "TERM",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    // A run sets these four itself.
    "GH_CONFIG_DIR",
    "GLAB_CONFIG_DIR",
    "GIT_CONFIG_PARAMETERS",
    "RUBBER_DUCK_REVIEW",
    // The copy of a partial clone fetches with these.
    "SSH_AUTH_SOCK",
    "NO_PROXY",
    "no_proxy",
];

/// The names on the allow list.
pub fn for_commands() -> Vec<&'static str> {
    let proxies = variables::proxies().filter(|name| !FURTHER.contains(name));
    variables::ALLOWED.iter().chain(FURTHER).copied().chain(proxies).collect()
}
