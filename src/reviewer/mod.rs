//! The three CLIs behind one trait. No code outside this module branches on which it is.

mod capabilities;
mod claude;
mod codex;
mod copilot;
#[cfg(test)]
mod mutation_tests;
#[cfg(test)]
mod recording_tests;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::capabilities::forget as forget_capabilities;
use crate::domain::error::{Failure, FailureKind, Result, refuse};
use crate::domain::stream::{Decoder, Usage};
use crate::sys::confine::Confinement;
use crate::sys::process;

pub const NO_NETWORK_HINT: &str =
    "run rubber-duck outside that sandbox: ask for escalated permissions for this command";

/// For every call of a CLI that is not the review itself.
const PROBE_DEADLINE: Duration = Duration::from_secs(15);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Reviewer {
    Codex,
    Claude,
    Copilot,
}

impl Reviewer {
    pub const ALL: [Self; 3] = [Self::Codex, Self::Claude, Self::Copilot];

    pub fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Codex => &codex::Codex,
            Self::Claude => &claude::Claude,
            Self::Copilot => &copilot::Copilot,
        }
    }

    pub fn name(self) -> &'static str {
        self.profile().name
    }

    pub fn profile(self) -> &'static Profile {
        self.adapter().profile()
    }

    pub fn find(self) -> Option<PathBuf> {
        process::find(self.name())
    }

    pub fn program(self) -> Result<PathBuf> {
        self.find().ok_or_else(|| self.not_found())
    }

    pub fn not_found(self) -> Failure {
        refuse(
            format!("reviewer binary not found: {self}"),
            format!("install it with `{}`", self.profile().install),
        )
    }

    /// The CLI in whose shell we run. Where agents nest, the variables of several are set.
    fn caller() -> Option<Self> {
        let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        Self::ALL
            .into_iter()
            .find(|reviewer| reviewer.profile().caller_variables.iter().any(is_set))
    }

    /// Whom to ask: the one that was named and no other, or else the preferred ones in order.
    pub fn candidates(named: Option<Self>) -> Vec<Self> {
        named.map_or_else(|| Self::preference(Self::caller()), |reviewer| vec![reviewer])
    }

    /// Another model than the caller's, and copilot last.
    fn preference(caller: Option<Self>) -> Vec<Self> {
        match caller {
            None => Self::ALL.into(),
            Some(Self::Claude) => vec![Self::Codex, Self::Copilot],
            Some(Self::Codex | Self::Copilot) => vec![Self::Claude, Self::Copilot],
        }
    }

    pub fn check_prompt_size(self, prompt: &str) -> Result<()> {
        let (size, limit, unit) = match self.profile().prompt_limit {
            PromptLimit::Characters(limit) => (prompt.chars().count(), limit, "characters"),
            PromptLimit::Bytes(limit) => (prompt.len(), limit, "bytes"),
        };
        if size > limit {
            let message =
                format!("the prompt is too large: {size} {unit}, and {self}'s limit is {limit}");
            return Err(refuse(
                message,
                "tell the reviewer where to read the material instead of pasting it",
            ));
        }
        Ok(())
    }

    /// Adds what to do about a failure that launching again will not cure.
    pub fn advise(self, failure: Failure) -> Failure {
        let Profile { login, install, .. } = self.profile();
        if Self::caller_blocks_network()
            && (failure.kind.is_transient() || failure.kind == FailureKind::Sandbox)
        {
            let reason = format!("the calling codex sandbox has no network; {failure}");
            return Failure::new(FailureKind::Sandbox, reason).with_hint(NO_NETWORK_HINT);
        }
        let hint = match failure.kind {
            _ if failure.hint.is_some() => return failure,
            FailureKind::Login => format!("log in with `{login}`, or use another reviewer"),
            FailureKind::Quota => format!("wait until {self}'s limit resets, or use another reviewer"),
            FailureKind::RejectedFlag => format!("check --model and --effort, or update {self} with `{install}`"),
            FailureKind::TooLarge => "shorten the prompt, review fewer files at once, or use a model with a larger context".to_owned(),
            FailureKind::Sandbox => {
                "run this outside the calling sandbox, or pass --allow-write PATH for a path that the CLI needs; `rubber-duck doctor` shows what works here".to_owned()
            }
            _ => return failure,
        };
        failure.with_hint(hint)
    }

    /// Fails at once where a reviewer would retry for minutes. The variable alone may be a
    /// leftover of a sandbox that we have been let out of, so a socket is tried too.
    pub fn check_network() -> Result<()> {
        if Self::caller_blocks_network() && std::net::UdpSocket::bind("127.0.0.1:0").is_err() {
            return Err(Failure::new(
                FailureKind::Sandbox,
                "the calling codex sandbox has no network",
            )
            .with_hint(NO_NETWORK_HINT));
        }
        Ok(())
    }

    /// Whether the caller's own sandbox denies the network, without which no reviewer works.
    pub fn caller_blocks_network() -> bool {
        std::env::var_os(codex::NO_NETWORK_VARIABLE).is_some_and(|value| value == "1")
    }
}

impl std::fmt::Display for Reviewer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(self.name())
    }
}

/// The fixed facts about a CLI.
pub struct Profile {
    pub name: &'static str,
    pub capture_name: &'static str,
    pub prompt_limit: PromptLimit,
    pub has_shell: bool,
    /// Whether it logs in with a GitHub token, which no other reviewer may see.
    pub needs_github_token: bool,
    /// Set in the shell that it gives to its model.
    pub caller_variables: &'static [&'static str],
    pub install: &'static str,
    pub login: &'static str,
    /// The variable that moves its home, and the default under the user's.
    pub home: (&'static str, &'static str),
    /// Where it looks for skills in a project.
    pub project_skills: &'static str,
    /// Whether it prefers `.agents/skills` to a folder of its own.
    pub uses_shared_skills: bool,
    /// How its model reads a file whole.
    pub reading_advice: &'static str,
}

impl Profile {
    pub fn home_dir(&self) -> Option<PathBuf> {
        crate::sys::files::home_or(self.home.0, self.home.1)
    }
}

pub enum PromptLimit {
    Characters(usize),
    Bytes(usize),
}

/// The state of a CLI's own kernel sandbox on this machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sandbox {
    /// The CLI has none that we use.
    Absent,
    Works,
    /// The probe failed without a refusal; the sandbox is still asked for.
    Unproven(String),
    /// The line in which bubblewrap refused to start.
    Refused(String),
}

impl Sandbox {
    /// What confines the CLI, given whether Landlock may be used. bubblewrap cannot start
    /// under Landlock, so a CLI whose own sandbox is asked for runs without.
    pub fn confinement(&self, landlock: bool) -> Confinement {
        match self {
            Self::Works => Confinement::Sandbox,
            Self::Absent | Self::Refused(_) if landlock => Confinement::Landlock,
            Self::Absent | Self::Unproven(_) => Confinement::Flags,
            Self::Refused(_) => Confinement::None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    /// Read, and answer in this JSON schema.
    Review { schema: String },
    /// Edit the files in the working directory.
    Fix,
}

impl Role {
    /// The CLIs take a schema as one line, and not all of them a `$schema` key.
    pub fn review(schema: &str) -> Result<Self> {
        let mut schema: serde_json::Map<_, _> = serde_json::from_str(schema)?;
        schema.shift_remove("$schema");
        Ok(Self::Review { schema: serde_json::to_string(&schema)? })
    }
}

/// What an adapter needs to know to build a command line.
pub struct Call<'a> {
    pub program: &'a Path,
    pub role: &'a Role,
    pub prompt: String,
    pub cwd: &'a Path,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub sandbox: &'a Sandbox,
    /// Exact shell commands to admit.
    pub commands: &'a [String],
    /// Directories outside `cwd` that the model must be able to read.
    pub readable: &'a [PathBuf],
    /// A directory that only this user can read, removed when the run ends.
    pub private: &'a Path,
}

pub struct Invocation {
    pub command: Command,
    /// For stdin.
    pub prompt: String,
    /// The CLI's own state.
    pub writable: Vec<PathBuf>,
    /// Protections that this version or this set-up cannot give.
    pub unenforced: Vec<String>,
}

impl Invocation {
    fn new(call: &Call<'_>) -> Self {
        let mut command = Command::new(call.program);
        command.current_dir(call.cwd);
        Self { command, prompt: call.prompt.clone(), writable: Vec::new(), unenforced: Vec::new() }
    }

    /// Some CLIs run a prompt that starts with `/` or `!` as a command of their own.
    fn keep_prompt_text(&mut self) {
        if self.prompt.trim_start().starts_with(['/', '!']) {
            self.prompt.insert_str(0, "The request:\n\n");
        }
    }

    fn option(&mut self, name: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) = value {
            self.command.arg(name).arg(value);
        }
    }
}

/// Receives a call and the text that the model got for it.
pub type Delivered<'e> = dyn FnMut(&str, &str) + 'e;

pub trait Adapter: Sync {
    fn profile(&self) -> &'static Profile;

    fn decoder(&self) -> Box<dyn Decoder>;

    fn invocation(&self, call: &Call<'_>) -> Result<Invocation>;

    /// `None` where the CLI cannot tell without a model call.
    fn logged_in(&self, program: &Path) -> Option<bool>;

    fn sandbox(&self, _program: &Path) -> Result<Sandbox> {
        Ok(Sandbox::Absent)
    }

    /// Saves what must outlive the private directory, also after a killed monitor.
    fn save_login(&self, _private: &Path) -> Result<()> {
        Ok(())
    }

    /// Usage that the stream does not carry.
    fn extra_usage(&self, _private: &Path) -> Option<Usage> {
        None
    }

    /// Why a run that exited well is no review, where the stream does not show it.
    fn hidden_failure(&self, _private: &Path) -> Option<Failure> {
        None
    }

    /// Replays the CLI's own record of what its model was sent. False when there is none.
    fn replay_transcript(&self, _session: &str, _each: &mut Delivered<'_>) -> Result<bool> {
        Ok(false)
    }

    /// The part of an output in the stream that can have reached the model.
    fn deliver(&self, call: &str, output: &str, each: &mut Delivered<'_>) {
        each(call, output);
    }
}

/// Asks a CLI a quick question, away from the repository and its settings.
pub fn probe(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<process::Output> {
    let mut command = Command::new(program);
    process::remove_env(&mut command, |name| {
        name.starts_with("GIT_") || process::is_github_credential(name)
    });
    // Not the root: codex ignores a bwrap that lies under its working directory.
    process::run(command.args(arguments).current_dir("/etc"), b"", PROBE_DEADLINE)
}
