//! The sandbox in which a project's own code runs: a reviewer's commands, a finding's reproduction,
//! and the commands, such as the tests, with which `double-check` checks a fix before it pushes.
//!
//! # The problem
//!
//! A reviewer judges better if it can run the tests. But a model writes the command, and the code
//! has not been reviewed yet. As an ordinary process, it could edit the user's work tree, or read
//! `~/.ssh` and send the keys away. An empty container would be safe but useless, because tests
//! need the user's compiler and installed packages.
//!
//! # The remedy
//!
//! A command starts with no files, no network and no environment, and we add only what a build
//! needs. It gets a throwaway copy of the code, which it may change. It also gets the toolchains
//! and dependencies, with their secret files hidden, and it cannot change the real ones. bubblewrap
//! enforces this on Linux, and `sandbox-exec` on macOS. We use neither before it has passed a test
//! on this machine, and without a sandbox a reviewer gets no `run` tool.
//!
//! # A worked case
//!
//! The user's checkout is `~/shop`, on Linux, and a reviewer calls `run` with `pytest`.
//!
//! 1. [`proof::enforcer`] has already run a program in the sandbox, and seen that it could not
//!    read, write or connect outside.
//! 2. The `run` tool writes the reviewed files from git to a temporary directory, and describes
//!    what commands need in a [`Layout`].
//! 3. [`view`] turns the layout into a *view*: the list of all that the command will see. The copy
//!    appears at `~/shop`, so an editable install imports the reviewed code and not the work tree.
//!    The real `~/shop/.venv` appears inside it, under an overlay that discards writes. `/usr` and
//!    `~/.pyenv` are read-only, and the rest of the home directory is not there.
//! 4. [`variables`] builds the environment. `.venv/bin` leads `PATH`, and `GH_TOKEN` is left out.
//! 5. [`execute`] starts bubblewrap, ends the command if it takes too long or prints too much, and
//!    masks secrets in its output.
//!
//! If a test now runs `rm -rf src`, only the copy loses that folder. If it opens `~/.ssh/id_rsa`
//! there is no such file, and if it connects to the user's local database nothing is listening.
//!
//! The commands of `double-check` get more, since they may have to install packages: the network,
//! and the paths and variables that the user has allowed.
//!
//! # The other files
//!
//! `toolchains` lists where compilers and package caches usually are. `bubblewrap` and `seatbelt`
//! translate a view for Linux and for macOS. [`confinement`] is about a different restriction: what
//! keeps the reviewer's own program from writing.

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

/// The program that enforces the sandbox. Only [`proof::enforcer`] creates one, so having one shows
/// that the sandbox has passed its test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enforcer(Program);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Program {
    Bubblewrap(PathBuf),
    /// macOS's `sandbox-exec`.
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

/// What the commands of one sandbox may use. Each path is canonical, so it contains no link.
#[derive(Default)]
pub struct Layout {
    /// The throwaway copy of the code. What a command writes there is kept for the next command.
    pub copy: PathBuf,
    /// The path at which commands see the copy. An editable install refers to the checkout by its
    /// path, so with the copy anywhere else, Python would import the user's work tree.
    pub checkout: PathBuf,
    pub dependencies: Vec<Dependency>,
    /// Whether commands get the user's toolchains and package caches, and not only the system's.
    pub has_toolchains: bool,
    /// More paths that commands may read.
    pub readable: Vec<PathBuf>,
    /// Paths outside the copy that commands may really change, because the user has allowed it.
    pub writable: Vec<PathBuf>,
    /// Paths that stay hidden even inside a directory that commands get, such as SSH keys.
    pub private: Vec<PathBuf>,
    pub rules: DenyRules,
    pub has_network: bool,
    /// The names of the variables that commands inherit in addition to [`variables::ALLOWED`].
    pub variables: Vec<String>,
}

/// A directory of installed packages, such as `node_modules` or `.venv`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    /// Its path in the checkout, which is where commands see it.
    pub mount_point: PathBuf,
    /// Where it really is. That differs if `mount_point` is a link.
    pub source: PathBuf,
}
