//! The agent in whose shell we run, as its environment shows it.

use super::Reviewer;
use super::codex::NO_NETWORK_VARIABLE;
use crate::domain::error::{Failure, FailureKind, Result};

pub const NO_NETWORK_HINT: &str =
    "run rubber-duck outside that sandbox: ask for escalated permissions for this command";

/// The CLI that called, if any did. Where agents nest, the first in the registry counts.
pub fn detect() -> Option<Reviewer> {
    Reviewer::all().find(|reviewer| reviewer.profile().caller_variables.iter().copied().any(is_set))
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// Whether the caller's sandbox says that it denies the network, which every reviewer needs.
pub fn blocks_network() -> bool {
    std::env::var_os(NO_NETWORK_VARIABLE).is_some_and(|value| value == "1")
}

/// Fails at once without a network, where a reviewer would retry for minutes. A socket is tried
/// too, since the variable may be left over from a sandbox that we have been let out of.
pub fn check_network() -> Result<()> {
    if blocks_network() && std::net::UdpSocket::bind("127.0.0.1:0").is_err() {
        return Err(no_network(None));
    }
    Ok(())
}

/// The failure of a run without a network. `symptom` is how the reviewer failed.
pub fn no_network(symptom: Option<&Failure>) -> Failure {
    let mut reason = "the calling codex sandbox has no network".to_owned();
    if let Some(symptom) = symptom {
        reason += &format!("; {symptom}");
    }
    Failure::new(FailureKind::Sandbox, reason).with_hint(NO_NETWORK_HINT)
}
