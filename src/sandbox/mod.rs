//! The sandbox in which a project's own code runs: a reviewer's commands, a finding's reproduction, and
//! the checks of a pull request.
//!
//! A command starts from nothing. It is given a copy of the code, and then whatever `view` lists for it.
//! bubblewrap enforces that on Linux, and `sandbox-exec` on macOS. Neither is trusted before it has passed
//! the test in `proof`.

mod bubblewrap;
pub mod confinement;
pub mod execute;
pub mod proof;
mod seatbelt;
mod toolchains;
pub mod variables;
pub mod view;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::change::deny_rules::DenyRules;

/// The program that keeps a command in. Only `proof::enforcer` gives one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enforcer(Program);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Program {
    Bubblewrap(PathBuf),
    Seatbelt,
}

impl Enforcer {
    pub fn name(&self) -> &'static str {
        match self.0 {
            Program::Bubblewrap(_) => "bubblewrap",
            Program::Seatbelt => "sandbox-exec",
        }
    }
}

/// What the commands of one sandbox are given. Each path is a real one, with no link on its way.
#[derive(Default)]
pub struct Layout {
    /// The files that commands may change. What they write there is kept from one command to the next.
    pub copy: PathBuf,
    /// Where commands see the copy. An editable install names the checkout's path, so a copy that lay
    /// anywhere else would import the user's work tree.
    pub place: PathBuf,
    pub dependencies: Vec<Dependency>,
    /// Whether they get the user's toolchains and package caches, and not only the system's.
    pub has_toolchains: bool,
    /// Further places that they may read.
    pub readable: Vec<PathBuf>,
    /// Places outside the copy that they may really change, since the user has said so.
    pub writable: Vec<PathBuf>,
    /// What they must not see even where it lies within something that they get, as keys do.
    pub private: Vec<PathBuf>,
    pub rules: DenyRules,
    pub has_network: bool,
    /// The names of further variables that they inherit.
    pub variables: Vec<String>,
}

/// A directory of installed packages.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    /// Where commands see it, which is in the checkout.
    pub place: PathBuf,
    /// Where it really is. That differs if `place` is a link.
    pub source: PathBuf,
}
