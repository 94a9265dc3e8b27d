//! Restricts a program with Landlock, a feature of the Linux kernel.
//!
//! The kernel then refuses the program's writes outside a few paths, whatever the program's own
//! settings allow. It can also hide files from the program, and keep it away from other processes
//! and from local sockets. On other systems Landlock is reported as unavailable.

use std::path::PathBuf;
use std::process::Command;

use crate::base::error::Result;

/// How well the kernel can stop writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Landlock {
    Full,
    /// A kernel before 6.2, which does not stop `truncate`.
    Partial,
    Unavailable,
}

/// What a restricted command may do. If the kernel supports it, the command can also signal only
/// the processes that it has started itself.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Bounds {
    /// The paths at or beneath which it may write, in addition to `/dev/null`. A path that does not
    /// exist grants nothing.
    pub writable: Vec<PathBuf>,
    /// It cannot read any file that is at or beneath one of these paths when it starts.
    pub hidden: Vec<PathBuf>,
    /// Whether it may use every local socket. Otherwise it gets only its own, and those that
    /// resolve the names of hosts and users.
    pub keeps_sockets: bool,
}

/// What this kernel enforces.
pub fn landlock() -> Landlock {
    platform::support()
}

/// Whether this kernel can keep a command from sockets such as ssh-agent's and Docker's.
pub fn can_close_sockets() -> bool {
    platform::can_close_sockets()
}

/// Makes the command run within `bounds`. If the kernel refuses the rules, spawning it fails.
pub fn restrict(command: &mut Command, bounds: &Bounds) -> Result<()> {
    platform::restrict(command, bounds)
}

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::BTreeSet;
    use std::io;
    use std::os::unix::process::CommandExt;

    use landlock::{
        ABI, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
        RulesetError, RulesetStatus, Scope, path_beneath_rules,
    };

    use super::{Bounds, Command, Landlock, PathBuf, Result};

    /// The directories of the sockets through which the C library looks up hosts and users.
    const RESOLVERS: &[&str] = &[
        "/run/systemd/resolve",
        "/run/systemd/userdb",
        "/run/nscd",
        "/run/avahi-daemon",
        "/var/lib/sss/pipes",
    ];

    fn writes() -> BitFlags<AccessFs> {
        AccessFs::from_write(ABI::V3)
    }

    fn ruleset(bounds: &Bounds) -> Result<RulesetCreated, RulesetError> {
        let hidden =
            Vec::from_iter(bounds.hidden.iter().filter_map(|path| path.canonicalize().ok()));
        let mut rules = Ruleset::default().handle_access(writes())?.scope(Scope::Signal)?;
        let mut in_writable = writes();
        if !hidden.is_empty() {
            rules = rules.handle_access(AccessFs::ReadFile)?;
        }
        if !bounds.keeps_sockets {
            rules = rules.handle_access(AccessFs::ResolveUnix)?.scope(Scope::AbstractUnixSocket)?;
            in_writable |= AccessFs::ResolveUnix;
        }
        let mut readable = everything_but(&hidden);
        // The writable paths hold the command's own state, so they stay readable even inside a
        // hidden directory. One that contains a hidden path is left out, since it would expose that
        // path.
        let state = bounds.writable.iter().filter_map(|path| path.canonicalize().ok());
        let contains_hidden = |path: &PathBuf| hidden.iter().any(|place| place.starts_with(path));
        readable.extend(state.filter(|path| !hidden.is_empty() && !contains_hidden(path)));
        let resolvers = if bounds.keeps_sockets { &[] } else { RESOLVERS };
        rules
            .create()?
            .add_rules(path_beneath_rules(["/dev/null"], writes()))?
            .add_rules(path_beneath_rules(&bounds.writable, in_writable))?
            .add_rules(path_beneath_rules(resolvers, AccessFs::ResolveUnix))?
            .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))
    }

    /// The paths that together contain everything except the hidden ones. Landlock can only allow,
    /// and never deny. So to hide `/home/me/.ssh`, we allow the other entries of `/`, `/home` and
    /// `/home/me`.
    fn everything_but(hidden: &[PathBuf]) -> Vec<PathBuf> {
        let ancestors: BTreeSet<_> =
            hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let entries = ancestors.iter().flat_map(std::fs::read_dir).flatten().flatten();
        // A rule on a symlink would apply to its target.
        let paths = entries.map(|entry| entry.path()).filter(|path| !path.is_symlink());
        let hidden: BTreeSet<_> = hidden.iter().map(PathBuf::as_path).collect();
        let is_unrelated = |path: &PathBuf| {
            !ancestors.contains(path.as_path())
                && !path.ancestors().any(|part| hidden.contains(part))
        };
        paths.filter(is_unrelated).collect()
    }

    /// How well the kernel enforces a restriction of this access.
    fn try_out(access: BitFlags<AccessFs>) -> Option<RulesetStatus> {
        // A restriction cannot be lifted from the thread that applies it, so we try it on a
        // throwaway thread.
        let trial = move || Ruleset::default().handle_access(access)?.create()?.restrict_self();
        Some(std::thread::spawn(trial).join().ok()?.ok()?.ruleset)
    }

    pub fn support() -> Landlock {
        match try_out(writes()) {
            Some(RulesetStatus::FullyEnforced) => Landlock::Full,
            Some(RulesetStatus::PartiallyEnforced) => Landlock::Partial,
            Some(RulesetStatus::NotEnforced) | None => Landlock::Unavailable,
        }
    }

    pub fn can_close_sockets() -> bool {
        try_out(AccessFs::ResolveUnix.into()) == Some(RulesetStatus::FullyEnforced)
    }

    pub fn restrict(command: &mut Command, bounds: &Bounds) -> Result<()> {
        let mut rules = Some(ruleset(bounds)?);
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
    use super::{Bounds, Command, Landlock, Result};

    pub fn support() -> Landlock {
        Landlock::Unavailable
    }

    pub fn can_close_sockets() -> bool {
        false
    }

    pub fn restrict(_: &mut Command, _: &Bounds) -> Result<()> {
        Err(std::io::Error::other("Landlock exists only on Linux").into())
    }
}
