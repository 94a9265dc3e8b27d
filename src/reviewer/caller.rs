//! The agent in whose shell we run, as its environment shows it.

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;

use super::codex::NO_NETWORK_VARIABLE;
use super::constraints::is_set;
use super::registry::Reviewer;
use crate::base::error::{Failure, FailureKind, Result, refuse};

pub const NO_NETWORK_HINT: &str =
    "run rubber-duck outside that sandbox: ask for escalated permissions for this command";

/// The CLI that called, if any did. Where agents nest, the first in the registry counts.
pub fn detect() -> Option<Reviewer> {
    Reviewer::all().find(|reviewer| reviewer.adapter().is_caller())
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

/// Whether we run in claude's sandbox, whose proxy lets only some hosts through.
pub fn filters_network() -> bool {
    is_set("SANDBOX_RUNTIME")
}

const FOREGROUND_HINT: &str = "run it outside that sandbox, or without --background and with a time limit of 10 minutes or more";

/// Fails if a process in the background would end with this command, as in a sandbox that is a PID
/// namespace. claude's sandbox, where that is likely, gets a note. A PID namespace alone gets none,
/// since containers and CI runners have one too.
pub fn check_background() -> Result<Option<String>> {
    let first_process = std::fs::read("/proc/1/cmdline").unwrap_or_default();
    let command = String::from_utf8_lossy(&first_process);
    // The namespace was made for this very command line, which does not go on to wait.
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

/// Fails if nothing leads off this machine. For after a reviewer could not connect, since its model
/// may be on the machine itself.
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

/// The failure of a run without a network. `symptom` is how the reviewer failed.
pub fn no_network(symptom: Option<&Failure>) -> Failure {
    let mut reason = "the calling codex sandbox has no network".to_owned();
    if let Some(symptom) = symptom {
        reason += &format!("; {symptom}");
    }
    Failure::new(FailureKind::Sandbox, reason).with_hint(NO_NETWORK_HINT)
}
