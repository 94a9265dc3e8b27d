//! What reviewers that are a program share: finding it, asking it, and its command line.
//!
//! The variables that a model's commands get, where a CLI keeps its shell.
//!
//! The CLI itself needs its provider's key, and may need anything else. Its commands get only what is on
//! the allow list of our own sandbox, and what is listed here.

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

/// For every start of a program that is not the review itself.
const PROBE_DEADLINE: Duration = Duration::from_secs(15);

/// How to start a program for one call.
pub struct Invocation {
    pub command: Command,
    pub input: Input,
    /// The program's own state.
    pub writable: Vec<PathBuf>,
    /// What Landlock has to hide, since the program cannot.
    pub hidden: Vec<PathBuf>,
    /// Whether the program's own sandbox hides the call's keys.
    pub hides_keys: bool,
    /// Whether its folder has to look empty until the program runs, since it cannot be told to move there.
    pub gets_files_late: bool,
    /// Protections that this set-up cannot give.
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

    /// Starts the program in the neutral folder, and gives it the flag by which it moves to its own.
    pub fn move_in_by(&mut self, flag: &str, call: &Call<'_>) {
        if call.neutral != call.cwd {
            self.command.current_dir(call.neutral).arg(flag).arg(call.cwd);
        }
    }

    /// Adds the flag and its value, if there is one.
    pub fn option(&mut self, name: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) = value {
            self.command.arg(name).arg(value);
        }
    }
}

/// Our side of a program's stdin.
pub enum Input {
    /// One prompt, up to the end of its stdin. The call's stream is the program's stdout.
    Prompt(String),
    /// A client that converses with it, on a thread of its own.
    Client(Box<dyn FnOnce(ClientPipes) + Send>),
}

pub struct ClientPipes {
    pub to_program: PipeWriter,
    pub from_program: PipeReader,
    /// The call's stream. The program cannot write to it.
    pub stream: PipeWriter,
}

impl Input {
    /// Puts a line before a prompt that starts with `/` or `!`, which some CLIs would run as a
    /// command of their own.
    pub fn never_a_command(prompt: &str) -> Self {
        if prompt.trim_start().starts_with(['/', '!']) {
            Self::Prompt(format!("The request:\n\n{prompt}"))
        } else {
            Self::Prompt(prompt.to_owned())
        }
    }
}

/// The program that has the reviewer's name.
pub fn locate(profile: &Profile) -> Result<PathBuf> {
    process::find(profile.name).ok_or_else(|| profile.not_installed())
}

/// Asks a program a quick question, away from the repository and its settings.
pub fn probe(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<process::Output> {
    let mut command = process::command(program);
    process::remove_env(&mut command, |name| {
        name.starts_with("GIT_")
            || process::is_github_credential(name)
            || process::is_gitlab_credential(name)
    });
    // Not the root: codex ignores a bwrap that lies under its working directory.
    process::run(command.args(arguments).current_dir("/etc"), b"", PROBE_DEADLINE)
}

/// The number that `--version` prints.
pub fn version(program: &Path) -> Result<String> {
    version_with(program, &["--version"])
}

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

const FURTHER: &[&str] = &[
    "SHELL",
    "PWD",
    "TERM",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    // A run sets these four itself.
    "GH_CONFIG_DIR",
    "GLAB_CONFIG_DIR",
    "GIT_CONFIG_PARAMETERS",
    "RUBBER_DUCK_REVIEW",
    // The copy of a partial clone fetches with these.
    "SSH_AUTH_SOCK",
    "NO_PROXY",
    "no_proxy",
];

/// The names on the allow list.
pub fn variables_for_commands() -> Vec<&'static str> {
    let proxies = variables::proxies().filter(|name| !FURTHER.contains(name));
    variables::ALLOWED.iter().chain(FURTHER).copied().chain(proxies).collect()
}
