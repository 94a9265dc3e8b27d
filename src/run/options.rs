//! What the user may choose about a call, by flag or by setting.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::{Result, misuse, refuse};
use crate::reviewer::keys;
use crate::reviewer::tools::runner::RunSetup;
use crate::sandbox::proof;
use crate::sys::confine::{self, Landlock};

/// A model that is only thinking can be silent for eight minutes.
const DEFAULT_STALL_SECONDS: u64 = 900;

/// The flags and settings that apply to each call of a reviewer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub model: Option<String>,
    pub effort: Option<String>,
    /// How long a reviewer may go without progress before it is ended.
    pub stall_seconds: Option<u64>,
    /// The exact shell commands that `--allow-command` allows.
    pub allow_commands: Vec<String>,
    /// The paths that `--allow-write` makes writable.
    pub allow_writes: Vec<PathBuf>,
    /// Do not apply Landlock.
    pub no_confine: bool,
    /// Do not run the project's code, not even in the sandbox.
    pub no_run: bool,
    /// What commands in the sandbox may read besides the usual toolchains.
    pub run_paths: Vec<PathBuf>,
    /// The most diff that the model takes in one call, if the user has set its context window.
    pub window_bytes: Option<usize>,
}

impl Options {
    /// The options without model and effort, which mean something only to the reviewer for which
    /// they were given.
    pub fn for_another_reviewer(&self) -> Self {
        Self { model: None, effort: None, ..self.clone() }
    }

    /// Whether `--allow-write` names `place`, or something above or beneath it. `place` must be a
    /// canonical path.
    pub fn allows_write_near(&self, place: &Path) -> bool {
        let mut opened = self.allow_writes.iter().filter_map(|path| path.canonicalize().ok());
        opened.any(|path| place.starts_with(&path) || path.starts_with(place))
    }

    pub fn stall(&self) -> Duration {
        Duration::from_secs(self.stall_seconds.unwrap_or(DEFAULT_STALL_SECONDS))
    }

    /// What is needed to run the reviewed code in the sandbox. An error says why it cannot be run.
    pub fn run_setup(&self) -> Result<RunSetup> {
        if self.no_run {
            return Err(refuse(
                "running is switched off",
                "drop --no-run, or `run = false` in your settings",
            ));
        }
        Ok(RunSetup {
            enforcer: proof::enforcer()?,
            readable: self.run_paths.clone(),
            keys: keys::places(&[], None),
            stall: self.stall(),
        })
    }

    /// Whether Landlock would be applied where a reviewer has no sandbox of its own.
    pub fn uses_landlock(&self) -> bool {
        !self.no_confine && confine::landlock() != Landlock::Unavailable
    }

    /// Refuses an `--allow-write` path that does not exist.
    pub fn check(&self) -> Result<()> {
        match self.allow_writes.iter().find(|path| !path.exists()) {
            Some(absent) => Err(misuse(format!(
                "--allow-write {}: it does not exist; create it first",
                absent.display()
            ))),
            None => Ok(()),
        }
    }
}

/// Parses a value such as a model's name, which the reviewer's CLI must not mistake for a flag.
pub fn word(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control);
    is_word.then(|| text.to_owned()).ok_or("it must be a name, and not start with `-`")
}

/// Parses a command for `--allow-command`. It goes into a CLI's allow rule, where a wildcard or a
/// parenthesis could allow more than that command.
pub fn exact_command(text: &str) -> Result<String, &'static str> {
    let is_exact = !text.trim().is_empty() && !text.contains(['*', '(', ')', '\n']);
    is_exact.then(|| text.trim().to_owned()).ok_or("it must be one exact command, without `*` or parentheses; put anything longer into a script")
}
