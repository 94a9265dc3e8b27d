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

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::execute::Limits;
use self::view::{Access, View};
use crate::base::error::{Failure, FailureKind, Result};
use crate::change::deny_rules::ReadRules;
use crate::finding::reproduction::{Ending, Ran};
use crate::sys::{files, process};

/// A sandbox that takes longer than this to run `true` is broken.
const TRIAL: Limits = Limits { time: Duration::from_secs(30), output_bytes: 1 << 16 };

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
    pub rules: ReadRules,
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

pub struct CommandSandbox {
    program: Program,
    view: View,
    variables: Vec<(OsString, OsString)>,
}

impl CommandSandbox {
    /// `directory` is a new real path. It takes what commands write outside the copy, as in their home.
    pub fn new(enforcer: &Enforcer, layout: &Layout, directory: &Path) -> Result<Self> {
        let program = enforcer.0.clone();
        let has_mounts = matches!(program, Program::Bubblewrap(_));
        files::create_private_dir(directory)?;
        let view = View::of(layout, directory, has_mounts)?;
        let variables = variables::of(layout, &view);
        let mut sandbox = Self { program, view, variables };
        if !has_mounts || sandbox.try_to_start().is_err() {
            sandbox.do_without_overlays()?;
            sandbox.try_to_start()?;
        }
        Ok(sandbox)
    }

    /// Runs a shell script at the root of the copy. Nothing that it starts is left running.
    pub fn run(&self, script: &str, limits: Limits) -> Result<Ran> {
        let mut command = match &self.program {
            Program::Bubblewrap(path) => {
                let mut command = process::command(path);
                command.args(bubblewrap::arguments(&self.view)?);
                command
            }
            Program::Seatbelt => {
                let mut command = process::command(seatbelt::PROGRAM);
                command.args(seatbelt::arguments(&self.view));
                command
            }
        };
        let is_namespace = self.view.has_mounts;
        let _modes = is_namespace.then(bubblewrap::KeptModes::of_devices);
        command.args(["--", execute::SHELL]).env_clear().envs(self.variables.iter().cloned());
        command.current_dir(if is_namespace { Path::new("/") } else { &self.view.copy });
        let tag = format!("{}-{}", std::process::id(), getrandom::u64().unwrap_or_default());
        execute::run(command, script, limits, (!is_namespace).then_some(&tag))
    }

    fn try_to_start(&self) -> Result<()> {
        match self.run("true", TRIAL)? {
            Ran { ending: Ending::Exited(0), .. } => Ok(()),
            ran => {
                Err(Failure::new(FailureKind::Sandbox, format!("a trial command {}", ran.ending)))
            }
        }
    }

    /// macOS has no overlays, bubblewrap has them only from 0.11, and some file systems refuse them. The
    /// dependencies are then copied, which holds the same promise and takes longer.
    fn do_without_overlays(&mut self) -> Result<()> {
        let view = &mut self.view;
        let in_copy = Vec::from_iter(view.trees.extract_if(.., |tree| {
            tree.access == Access::Layered && tree.place.starts_with(&view.place)
        }));
        for tree in in_copy {
            view::copy_into(view, &tree)?;
        }
        // A command that installs cannot work with a cache that it may only read, so it starts with none.
        view.trees.retain(|tree| !(tree.is_cache && view.has_network));
        for tree in view.trees.iter_mut().filter(|tree| tree.access == Access::Layered) {
            tree.access = Access::ReadOnly;
        }
        Ok(())
    }
}

/// Runs a script in `directory` with nothing to keep it in, as `--no-confine` asks. It still gets only the
/// variables on the allow list. `tag` is what `ProcessTree` finds its processes by.
pub fn run_unconfined(layout: &Layout, tag: &str, script: &str, limits: Limits) -> Result<Ran> {
    let mut command = process::command(execute::SHELL);
    command.env_clear().envs(variables::unconfined(layout)).current_dir(&layout.copy);
    execute::run(command, script, limits, Some(tag))
}
