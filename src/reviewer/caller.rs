//! Detects the agent that runs rubber-duck, and the limits of that agent's sandbox.
//!
//! An agent often runs its commands in a sandbox that has no network, or that ends background
//! processes. A reviewer would then retry for minutes, or vanish. The checks here recognise such a
//! sandbox from the environment, and fail early with advice.

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;

use super::codex::NO_NETWORK_VARIABLE;
use super::constraints::is_set;
use super::registry::Reviewer;
use crate::base::error::{Failure, FailureKind, Result, refuse};

pub const NO_NETWORK_HINT: &str =
    "run rubber-duck outside that sandbox: ask for escalated permissions for this command";

const FOREGROUND_HINT: &str = "run it outside that sandbox, or without --background and with a time limit of 10 minutes or more";

/// The agent that runs rubber-duck, if any. If one agent runs inside another, this is the one that
/// comes first in the registry.
pub fn detect() -> Option<Reviewer> {
    Reviewer::all().find(|reviewer| reviewer.adapter().is_caller())
}

/// Whether codex's sandbox says that it denies the network, which every reviewer needs.
pub fn blocks_network() -> bool {
    std::env::var_os(NO_NETWORK_VARIABLE).is_some_and(|value| value == "1")
}

/// Fails at once in a codex sandbox that has no network, where a reviewer would retry for minutes.
/// It also tries a socket, since the variable may still be set for a command that codex has let out
/// of its sandbox.
pub fn check_network() -> Result<()> {
    if blocks_network() && std::net::UdpSocket::bind("127.0.0.1:0").is_err() {
        return Err(no_network(None));
    }
    Ok(())
}

/// Whether we run in claude's sandbox, whose proxy lets only some hosts through.
pub fn filters_network() -> bool {
    is_set("SANDBOX_RUNTIME")
}

/// Checks that a review in the background can outlive this command. It cannot in a sandbox that is
/// a PID namespace made for this one command, and that is an error.
///
/// In claude's sandbox the same is likely but not certain, so this returns a note. A PID namespace
/// alone gets no note, since containers and CI runners have one too.
pub fn check_background() -> Result<Option<String>> {
    let first_process = std::fs::read("/proc/1/cmdline").unwrap_or_default();
    let command = String::from_utf8_lossy(&first_process);
    // If process 1 has our command line, the namespace was made for it. All is well if that command
    // line goes on to wait for the review.
    if command.contains("rubber-duck")
        && command.contains("--background")
        && !command.contains("--wait")
    {
        let reason = "--background cannot work here: the calling sandbox ends every process with this command";
        return Err(refuse(reason, FOREGROUND_HINT));
    }
    Ok((cfg!(target_os = "linux") && filters_network()).then(|| {
        format!("note: the calling sandbox may end the review with this command; if so, {FOREGROUND_HINT}")
    }))
}

/// Fails if there is no proxy and no network interface but loopback. During a call, this is checked
/// only after the reviewer has failed to connect, since its model may run on this machine.
pub fn check_route() -> Result<()> {
    let has_proxy =
        ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"].into_iter().any(is_set);
    let is_outward = |interface: InterfaceAddress| {
        interface.flags.contains(InterfaceFlags::IFF_UP)
            && !interface.flags.contains(InterfaceFlags::IFF_LOOPBACK)
    };
    if has_proxy || getifaddrs().map_or(true, |mut interfaces| interfaces.any(is_outward)) {
        return Ok(());
    }
    let reason = "the reviewer cannot reach its provider: there is no network here, as in an agent's sandbox";
    Err(Failure::new(FailureKind::Sandbox, reason).with_hint(NO_NETWORK_HINT))
}

/// The failure for a codex sandbox without a network. `symptom` is how the reviewer failed there.
pub fn no_network(symptom: Option<&Failure>) -> Failure {
    let mut reason = "the calling codex sandbox has no network".to_owned();
    if let Some(symptom) = symptom {
        reason += &format!("; {symptom}");
    }
    Failure::new(FailureKind::Sandbox, reason).with_hint(NO_NETWORK_HINT)
}
