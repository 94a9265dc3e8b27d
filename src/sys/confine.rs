//! Landlock: the kernel refuses a program's writes outside a few named places.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// What kept a reviewer from writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    Landlock,
    /// The CLI's own sandbox.
    Sandbox,
    /// Only the CLI's permission flags.
    Flags,
    None,
}

impl Confinement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Landlock => "landlock",
            Self::Sandbox => "sandbox",
            Self::Flags => "flags",
            Self::None => "none",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Landlock {
    Full,
    /// A kernel before 6.2, which does not stop `truncate`.
    Partial,
    Unavailable,
}

/// What this kernel enforces.
pub fn landlock() -> Landlock {
    platform::support()
}

/// Lets the command write only to `/dev/null` and beneath `writable`; a path that does not
/// exist grants nothing. The spawn fails if the kernel then refuses the rules.
pub fn restrict(command: &mut Command, writable: &[PathBuf]) -> Result<()> {
    platform::restrict(command, &[writable, &["/dev/null".into()]].concat())
}

#[cfg(target_os = "linux")]
mod platform {
    use std::io;
    use std::os::unix::process::CommandExt;

    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
        RulesetStatus, path_beneath_rules,
    };

    use super::{Command, Landlock, PathBuf, Result};

    fn ruleset(writable: &[PathBuf]) -> Result<RulesetCreated, RulesetError> {
        let writes = AccessFs::from_write(ABI::V3);
        Ruleset::default()
            .handle_access(writes)?
            .create()?
            .add_rules(path_beneath_rules(writable, writes))
    }

    pub fn support() -> Landlock {
        // The rules bind the calling thread for good, so a thread is spent on trying them.
        let trial = std::thread::spawn(|| ruleset(&[]).and_then(RulesetCreated::restrict_self));
        match trial.join().ok().and_then(Result::ok).map(|status| status.ruleset) {
            Some(RulesetStatus::FullyEnforced) => Landlock::Full,
            Some(RulesetStatus::PartiallyEnforced) => Landlock::Partial,
            Some(RulesetStatus::NotEnforced) | None => Landlock::Unavailable,
        }
    }

    pub fn restrict(command: &mut Command, writable: &[PathBuf]) -> Result<()> {
        let mut rules = Some(ruleset(writable)?);
        let enforce = move || match rules.take().map(RulesetCreated::restrict_self) {
            Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        };
        // SAFETY: the rules are built above; applying them is two system calls and no allocation.
        unsafe { command.pre_exec(enforce) };
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{Command, Landlock, PathBuf, Result};

    pub fn support() -> Landlock {
        Landlock::Unavailable
    }

    pub fn restrict(_: &mut Command, _: &[PathBuf]) -> Result<()> {
        anyhow::bail!("Landlock exists only on Linux")
    }
}
