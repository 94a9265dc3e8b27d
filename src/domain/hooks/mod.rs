//! How the gate is wired into git: which files run it, and what to do where none does.

pub mod bypass;
mod call;
pub mod manager;
pub mod own;
pub mod setup;
mod shell;
pub mod wire;
mod words;
mod yaml;

use std::path::{Path, PathBuf};

use serde::Serialize;

/// The moments at which the gate can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    PreCommit,
    PrePush,
}

impl HookEvent {
    pub fn name(self) -> &'static str {
        match self {
            Self::PreCommit => "pre-commit",
            Self::PrePush => "pre-push",
        }
    }

    /// What selects this event in `gate`, `install hook` and `uninstall hook`.
    fn flag(self) -> &'static str {
        match self {
            Self::PreCommit => "",
            Self::PrePush => " --pre-push",
        }
    }

    fn gate_command(self) -> String {
        format!("rubber-duck gate{}", self.flag())
    }

    pub fn install_command(self) -> String {
        format!("rubber-duck install hook{}", self.flag())
    }
}

/// A hook, or a manager's configuration, as it is on disk.
pub struct HookFile {
    pub path: PathBuf,
    pub text: String,
    pub is_executable: bool,
}

/// A `hook.<name>` section of git's config.
pub struct ConfigHook {
    pub name: String,
    pub command: String,
    /// The key whose value `false` keeps it from running.
    pub disabled_by: Option<String>,
}

/// What `core.hooksPath` comes to.
pub struct HooksPath {
    /// Where the user's ordinary git looks; `None` if a config file switches hooks off.
    pub directory: Option<PathBuf>,
    /// The config that sets it, by git's name for it, such as `local` or `global`.
    pub scope: Option<String>,
    /// Whether the environment switches hooks off, as Gemini CLI's shell does.
    pub is_off_in_shell: bool,
}

impl HooksPath {
    /// Whether the directory is chosen outside this repository.
    pub fn is_shared(&self) -> bool {
        matches!(self.scope.as_deref(), Some("global" | "system"))
    }
}

/// What a text does about the gate.
#[derive(Debug, PartialEq)]
enum Mention {
    CommentedOut,
    /// It names the gate, but lets unreviewed content through or fails on everything. Says why.
    Flawed(&'static str),
    /// It runs the gate, as this program if the text tells.
    Runs(Option<String>),
}

impl Mention {
    /// The one that counts, in a text with several.
    fn best(mentions: impl IntoIterator<Item = Self>) -> Option<Self> {
        mentions.into_iter().max_by_key(|mention| match mention {
            Self::CommentedOut => 0,
            Self::Flawed(_) => 1,
            Self::Runs(_) => 2,
        })
    }
}

/// A path as one word of a command.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), String::from)
}
