//! What the adapters share whose reviewer is a program on this machine.
//!
//! An [`Invocation`] describes how to start the program for a call. The functions find the program,
//! ask it quick questions such as its version, and list the variables that its model's shell
//! commands may get.

use std::ffi::OsStr;
use std::io::{PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::call::Call;
use super::profile::Profile;
use super::stream::cause;
use crate::base::error::{Failure, Result};
use crate::base::text;
use crate::sandbox::variables;
use crate::sys::process;

/// The time limit for a [`probe`].
const PROBE_DEADLINE: Duration = Duration::from_secs(15);

/// The variables that a model's commands get beyond those that rubber-duck's own sandbox allows.
const EXTRA_COMMAND_VARIABLES: &[&str] = &[
    "SHELL",
    "PWD",
    "TERM",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    // rubber-duck sets these four itself for a call.
    "GH_CONFIG_DIR",
    "GLAB_CONFIG_DIR",
    "GIT_CONFIG_PARAMETERS",
    "RUBBER_DUCK_REVIEW",
    // In the snapshot of a partial clone, git needs these to fetch missing objects.
    "SSH_AUTH_SOCK",
    "NO_PROXY",
    "no_proxy",
];

/// How to start a program for one call. The adapter builds it, and the monitor confines and runs
/// it.
pub struct Invocation {
    pub command: Command,
    pub input: Input,
    /// The paths in which the program keeps its own state, and which Landlock must leave writable.
    pub writable: Vec<PathBuf>,
    /// The paths that Landlock must hide, since the program cannot be told to keep out of them.
    pub hidden: Vec<PathBuf>,
    /// Whether the program's own sandbox hides the credentials in `Call::keys`.
    pub hides_keys: bool,
    /// Whether the files must be moved out of the working directory until the program runs. This
    /// keeps them from a version manager's shim when the program has no flag to change directory.
    pub gets_files_late: bool,
    /// The protections that this call lacks, as lines for the result's `unenforced`.
    pub unenforced: Vec<String>,
}

impl Invocation {
    pub fn new(program: &Path, call: &Call<'_>, input: Input) -> Self {
        let mut command = process::command(program);
        command.current_dir(call.cwd);
        Self {
            command,
            input,
            writable: Vec::new(),
            hidden: Vec::new(),
            hides_keys: false,
            gets_files_late: false,
            unenforced: Vec::new(),
        }
    }

    /// Starts the program in `call.neutral`, and passes the `flag` by which it moves to `call.cwd`.
    pub fn change_dir_by_flag(&mut self, flag: &str, call: &Call<'_>) {
        if call.neutral != call.cwd {
            self.command.current_dir(call.neutral).arg(flag).arg(call.cwd);
        }
    }

    /// Adds the flag and its value, unless the value is `None`.
    pub fn option(&mut self, name: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) = value {
            self.command.arg(name).arg(value);
        }
    }
}

/// What the program gets on its stdin.
pub enum Input {
    /// One prompt, after which stdin is closed. The call's stream is the program's stdout.
    Prompt(String),
    /// The messages of a client, which converses with the program from a thread of its own.
    Client(Box<dyn FnOnce(ClientPipes) + Send>),
}

impl Input {
    /// The prompt as input. If it starts with `/` or `!`, a line is put before it, since some CLIs
    /// would run it as a command of their own.
    pub fn never_a_command(prompt: &str) -> Self {
        if prompt.trim_start().starts_with(['/', '!']) {
            Self::Prompt(format!("The request:\n\n{prompt}"))
        } else {
            Self::Prompt(prompt.to_owned())
        }
    }
}

/// The pipes that an [`Input::Client`] works with.
pub struct ClientPipes {
    pub to_program: PipeWriter,
    pub from_program: PipeReader,
    /// The call's stream. Only the client can write to it, so the program cannot forge an entry.
    pub stream: PipeWriter,
}

/// Finds the executable that has the reviewer's name on `PATH`.
pub fn locate(profile: &Profile) -> Result<PathBuf> {
    process::find(profile.name).ok_or_else(|| profile.not_installed())
}

/// Asks a program a quick question. It runs outside the repository, so that it loads none of the
/// repository's settings, and without git's variables or any GitHub or GitLab token.
pub fn probe(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<process::Output> {
    let mut command = process::command(program);
    process::remove_env(&mut command, |name| {
        name.starts_with("GIT_")
            || process::is_github_credential(name)
            || process::is_gitlab_credential(name)
    });
    // `/` would not do, since codex ignores a `bwrap` that lies under its working directory.
    process::run(command.args(arguments).current_dir("/etc"), b"", PROBE_DEADLINE)
}

/// The number that `--version` prints.
pub fn version(program: &Path) -> Result<String> {
    version_with(program, &["--version"])
}

/// Like [`version`], for a program that needs other arguments to print its version.
pub fn version_with(program: &Path, arguments: &[&str]) -> Result<String> {
    let output = probe(program, arguments)?;
    if !output.status.success() {
        let words = cause::last_words(&output.stderr_text());
        let words = words.unwrap_or_else(|| output.status.to_string());
        return Err(Failure::system(format!("it does not start: {words}")));
    }
    let printed = output.stdout_text();
    let number =
        printed.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    Ok(text::clip(number.unwrap_or("unknown").trim_end_matches('.'), 40))
}

/// The names of the variables that a model's commands may get, where a CLI keeps its shell.
///
/// The CLI itself needs its provider's API key, and may need any other variable. The commands that
/// its model runs need far less, so they get only this allow list.
pub fn variables_for_commands() -> Vec<&'static str> {
    let proxies = variables::proxies().filter(|name| !EXTRA_COMMAND_VARIABLES.contains(name));
    variables::ALLOWED.iter().chain(EXTRA_COMMAND_VARIABLES).copied().chain(proxies).collect()
}
