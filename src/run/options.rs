//! What the user may choose about a run, by flag or by setting.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::{Result, misuse, refuse};
use crate::reviewer::keys;
use crate::reviewer::tools::runner::RunSetup;
use crate::sandbox::proof;
use crate::sys::confine::{self, Landlock};

/// Thinking alone can be silent for eight minutes.
const DEFAULT_STALL_SECONDS: u64 = 900;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub stall_seconds: Option<u64>,
    pub allow_commands: Vec<String>,
    pub allow_writes: Vec<PathBuf>,
    pub no_confine: bool,
    pub no_run: bool,
    /// What commands in our sandbox may read besides the usual toolchains.
    pub run_paths: Vec<PathBuf>,
    /// The most diff that the model takes, if the user has said.
    pub window_bytes: Option<usize>,
}

impl Options {
    /// The options without model and effort, which mean something only to the reviewer for which
    /// they were given.
    pub fn for_another_reviewer(&self) -> Self {
        Self { model: None, effort: None, ..self.clone() }
    }

    /// Whether `--allow-write` names this real path, or something above or beneath it.
    pub fn opens(&self, place: &Path) -> bool {
        let mut opened = self.allow_writes.iter().filter_map(|path| path.canonicalize().ok());
        opened.any(|path| place.starts_with(&path) || path.starts_with(place))
    }

    pub fn stall(&self) -> Duration {
        Duration::from_secs(self.stall_seconds.unwrap_or(DEFAULT_STALL_SECONDS))
    }

    /// What it takes to run the reviewed code. The failure says why it is not run.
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

/// A value that the reviewer's CLI cannot take for a flag.
pub fn word(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control);
    is_word.then(|| text.to_owned()).ok_or("it must be a name, and not start with `-`")
}

pub fn exact_command(text: &str) -> Result<String, &'static str> {
    let is_exact = !text.trim().is_empty() && !text.contains(['*', '(', ')', '\n']);
    is_exact.then(|| text.trim().to_owned()).ok_or("it must be one exact command, without `*` or parentheses; put anything longer into a script")
}
