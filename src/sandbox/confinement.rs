//! What kept a reviewer from writing.

use serde::{Deserialize, Serialize};

use crate::base::error::{Failure, FailureKind, Result};

/// What lets bubblewrap, and so codex's sandbox, start.
pub const BUBBLEWRAP_FIX: &str = "on Ubuntu 24.04, load AppArmor's profile for bubblewrap: `sudo apt install bubblewrap apparmor-profiles && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`; elsewhere, allow user namespaces: `sudo sysctl -w user.max_user_namespaces=15000`";
pub const NOT_NESTED: &str =
    "macOS allows no sandbox within another, so run rubber-duck outside your agent's sandbox";
/// How the line starts in which bubblewrap says why it does not start.
pub const BUBBLEWRAP_REFUSAL: &str = "bwrap: ";
/// The same for macOS's `sandbox-exec`, inside another sandbox.
pub const SEATBELT_REFUSAL: &str = "sandbox-exec: sandbox_apply: ";

/// What mends a sandbox that has refused to start with these words.
pub fn sandbox_fix(words: &str) -> Option<&'static str> {
    let fixes = [(BUBBLEWRAP_REFUSAL, BUBBLEWRAP_FIX), (SEATBELT_REFUSAL, NOT_NESTED)];
    fixes.into_iter().find(|(sign, _)| words.contains(sign)).map(|(_, fix)| fix)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    Landlock,
    /// The CLI's own sandbox.
    Sandbox,
    /// Only the CLI's permission flags.
    Flags,
    /// No program ran: the model had only our own tools, which cannot write.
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

/// A setting of ours that an administrator's policy overrides.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    /// Names the policy and what it does.
    pub what: String,
    /// Whether the CLI, or something that it starts, can write because of it.
    pub can_write: bool,
}

impl Override {
    pub fn writing(what: String) -> Self {
        Self { what, can_write: true }
    }

    /// Its line for `unenforced`, if writes are still impossible. Only Landlock holds around the
    /// whole CLI, and so stops what the CLI's own settings let through.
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
