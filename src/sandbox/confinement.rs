//! Confinement: what keeps the reviewer's own program from writing to the user's files.
//!
//! This is not the sandbox for a project's code. But codex's own sandbox is built on bubblewrap and
//! `sandbox-exec` too, so the hints for when those do not start are shared here.

use serde::{Deserialize, Serialize};

use crate::base::error::{Failure, FailureKind, Result};

/// The hint for when bubblewrap cannot start, in rubber-duck's sandbox or in codex's.
pub const BUBBLEWRAP_FIX: &str = "on Ubuntu 24.04, load AppArmor's profile for bubblewrap: `sudo apt install bubblewrap apparmor-profiles && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`; elsewhere, allow user namespaces: `sudo sysctl -w user.max_user_namespaces=15000`";
/// The hint for when `sandbox-exec` cannot start.
pub const NOT_NESTED: &str =
    "macOS allows no sandbox within another, so run rubber-duck outside your agent's sandbox";
/// The prefix of the line that bubblewrap prints when it cannot start.
pub const BUBBLEWRAP_REFUSAL: &str = "bwrap: ";
/// The prefix of the line that macOS's `sandbox-exec` prints when it runs inside another sandbox.
pub const SEATBELT_REFUSAL: &str = "sandbox-exec: sandbox_apply: ";

/// The hint for a sandbox that has failed to start with this error message.
pub fn sandbox_fix(words: &str) -> Option<&'static str> {
    let fixes = [(BUBBLEWRAP_REFUSAL, BUBBLEWRAP_FIX), (SEATBELT_REFUSAL, NOT_NESTED)];
    fixes.into_iter().find(|(sign, _)| words.contains(sign)).map(|(_, fix)| fix)
}

/// What kept the reviewer from writing during a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    /// The Linux kernel's Landlock, applied to the CLI and to everything that it starts.
    Landlock,
    /// The CLI's own sandbox.
    Sandbox,
    /// Only the CLI's permission flags.
    Flags,
    /// No program ran: the model had only rubber-duck's tools, which cannot write.
    Tools,
    None,
}

impl Confinement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Landlock => "landlock",
            Self::Sandbox => "sandbox",
            Self::Flags => "flags",
            Self::Tools => "tools",
            Self::None => "none",
        }
    }
}

/// A setting that rubber-duck gives to a CLI, and that an administrator's policy overrides.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    /// A sentence that names the policy and says what it does.
    pub what: String,
    /// Whether the CLI, or something that it starts, can write because of it.
    pub can_write: bool,
}

impl Override {
    /// An override that lets the CLI write.
    pub fn writing(what: String) -> Self {
        Self { what, can_write: true }
    }

    /// Returns the override's line for the result's `unenforced` list, or fails if the CLI could
    /// really write. Only Landlock confines the whole CLI from outside, so only Landlock stops a
    /// write that the CLI's own settings allow.
    pub fn under(&self, confinement: Confinement) -> Result<String> {
        match (self.can_write, confinement) {
            (false, _) => Ok(self.what.clone()),
            (true, Confinement::Landlock) => {
                Ok(format!("{}; only Landlock keeps it from writing", self.what))
            }
            (true, _) => Err(Failure::new(
                FailureKind::Policy,
                format!("{}, and nothing else keeps it from writing", self.what),
            )
            .with_hint("use another reviewer, or ask the administrator of that policy")),
        }
    }
}
