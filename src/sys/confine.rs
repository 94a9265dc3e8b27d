//! Landlock: the kernel refuses a program's writes outside a few named places.

use std::path::PathBuf;
use std::process::Command;

use crate::domain::error::Result;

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
    restrict_and_hide(command, writable, &[])
}

/// As `restrict`, and no file that is now at or beneath `hidden` can be read.
pub fn restrict_and_hide(
    command: &mut Command,
    writable: &[PathBuf],
    hidden: &[PathBuf],
) -> Result<()> {
    platform::restrict(command, &[writable, &["/dev/null".into()]].concat(), hidden)
}

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::BTreeSet;
    use std::io;
    use std::os::unix::process::CommandExt;

    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
        RulesetStatus, path_beneath_rules,
    };

    use super::{Command, Landlock, PathBuf, Result};

    fn ruleset(writable: &[PathBuf], hidden: &[PathBuf]) -> Result<RulesetCreated, RulesetError> {
        let writes = AccessFs::from_write(ABI::V3);
        let hidden: Vec<_> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let handled = if hidden.is_empty() { writes } else { writes | AccessFs::ReadFile };
        Ruleset::default()
            .handle_access(handled)?
            .create()?
            .add_rules(path_beneath_rules(writable, writes))?
            .add_rules(path_beneath_rules(everything_but(&hidden), AccessFs::ReadFile))
    }

    /// The paths that together hold all but the hidden ones. Landlock can only allow, never deny.
    fn everything_but(hidden: &[PathBuf]) -> Vec<PathBuf> {
        let on_the_way: BTreeSet<_> =
            hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let entries = on_the_way.iter().flat_map(std::fs::read_dir).flatten().flatten();
        // A rule on a symlink would apply to its target.
        let paths = entries.map(|entry| entry.path()).filter(|path| !path.is_symlink());
        let is_apart = |path: &PathBuf| {
            !hidden.iter().any(|hidden| hidden.starts_with(path) || path.starts_with(hidden))
        };
        paths.filter(is_apart).collect()
    }

    pub fn support() -> Landlock {
        // The rules bind the calling thread for good, so a thread is spent on trying them.
        let trial =
            std::thread::spawn(|| ruleset(&[], &[]).and_then(RulesetCreated::restrict_self));
        match trial.join().ok().and_then(Result::ok).map(|status| status.ruleset) {
            Some(RulesetStatus::FullyEnforced) => Landlock::Full,
            Some(RulesetStatus::PartiallyEnforced) => Landlock::Partial,
            Some(RulesetStatus::NotEnforced) | None => Landlock::Unavailable,
        }
    }

    pub fn restrict(command: &mut Command, writable: &[PathBuf], hidden: &[PathBuf]) -> Result<()> {
        let mut rules = Some(ruleset(writable, hidden)?);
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

    pub fn restrict(_: &mut Command, _: &[PathBuf], _: &[PathBuf]) -> Result<()> {
        Err(std::io::Error::other("Landlock exists only on Linux").into())
    }
}
