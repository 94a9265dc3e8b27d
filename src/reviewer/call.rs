//! What an adapter is told about one call of a reviewer, and how that call can end.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::constraints::{CliConstraints, Sandbox};
use super::project::Project;
use super::tools::runner::RunSetup;
use super::tools::search::Unsearched;
use super::tools::tool_files::Versions;
use crate::base::error::{Failure, Result};
use crate::change::deny_rules::DenyRules;

pub(super) const SYSTEM_TEXT: &str = include_str!("../../references/reviewer-system.md");

/// All that an adapter needs to make one call. The monitor builds it.
pub struct Call<'a> {
    pub role: &'a Role,
    pub prompt: &'a str,
    /// False for the launcher. Its prompt is the user's, so the CLI keeps its usual system text and
    /// limits.
    pub is_our_prompt: bool,
    /// The directory in which the CLI's own tools work. With rubber-duck's tools it is empty.
    pub cwd: &'a Path,
    /// Where to start a CLI that can be told to move to `cwd` afterwards. A version manager's shim
    /// chooses its program by the files around it, so this is a folder in which the change has put
    /// no file. It equals `cwd` when the launcher works in the user's own checkout.
    pub neutral: &'a Path,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    /// The longest that the reviewer may go without progress.
    pub stall: Duration,
    /// Whether the CLI's own sandbox works on this machine.
    pub sandbox: &'a Sandbox,
    pub tools: Tools<'a>,
    /// The set-up of the `run` tool. Without it, rubber-duck's tools do not include `run`.
    pub run_setup: Option<&'a RunSetup>,
    /// The most diff that the model takes in one call, if the user has set that.
    pub window_bytes: Option<usize>,
    /// Collects the files that the `search` tool had to skip, for a warning.
    pub unsearched: &'a Unsearched,
    /// The shell commands that claude is allowed to run, each to be matched exactly.
    pub commands: &'a [String],
    /// Directories outside `cwd` that the model must be able to read.
    pub readable: &'a [PathBuf],
    pub project: &'a Project,
    pub constraints: &'a CliConstraints,
    /// The deny rules of `constraints`, extended to each copy of the checkout. A rule for
    /// `/repo/billing` then also denies `billing` in a snapshot.
    pub rules: &'a DenyRules,
    /// The paths of credentials that the model's tools must not read, the CLI's own login included.
    pub keys: &'a [PathBuf],
    /// A directory that only this user can read. It is removed when the call ends.
    pub private: &'a Path,
}

impl Call<'_> {
    /// The text that replaces the CLI's own system prompt in a review with rubber-duck's prompt.
    /// The CLI's own is mostly about editing code, and is paid for in every request.
    pub fn system_text(&self) -> Option<String> {
        let is_review = matches!(self.role, Role::Review { .. });
        if !is_review || !self.is_our_prompt {
            return None;
        }
        Some(match self.tools {
            Tools::Ours(_) => SYSTEM_TEXT.to_owned(),
            _ => format!("{SYSTEM_TEXT}\nPrimary working directory: {}\n", self.cwd.display()),
        })
    }

    /// How long a CLI must wait for one of rubber-duck's tools. By default, most would give up on a
    /// test run after a minute.
    pub fn tool_timeout_ms(&self) -> u64 {
        // A JavaScript timer cannot be set to more than `i32::MAX` milliseconds.
        self.stall.as_millis().clamp(60_000, i32::MAX as u128) as u64
    }

    /// Whether the model can run commands in the CLI's own shell.
    pub fn has_shell(&self) -> bool {
        matches!(self.tools, Tools::Own) && self.constraints.has_shell
    }
}

/// The tools with which a reviewer reads the code.
#[derive(Clone, Copy)]
pub enum Tools<'a> {
    /// rubber-duck's tools, which read these versions of the files. A CLI's own tools are off.
    Ours(&'a Versions),
    /// The CLI's own read-only tools, confined to `cwd` and `readable`. Those folders hold only
    /// what rubber-duck's tools would give. This is the fallback when a policy forbids our MCP
    /// server.
    KeptToFolder,
    /// The CLI's own tools, including its shell if it has one.
    Own,
}

/// How a call ended. Whether it gave a usable verdict is decided from its stream.
pub enum CallEnd {
    /// The program exited with this code. An adapter that starts no program gives 0 when it has
    /// written its whole stream.
    Exited(i32),
    /// A signal killed the program.
    Signalled,
    /// The program finished its turn but did not exit, so we ended it.
    Lingered,
    /// We ended the call, for this reason.
    Stopped(Failure),
}

/// What a call asks the reviewer to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    /// Read the code, and reply in this JSON schema.
    Review {
        schema: String,
        /// The ids of the findings on which the verdict has to rule.
        #[serde(default)]
        rulings_wanted: Vec<String>,
    },
    /// Edit the files in the working directory.
    Fix,
}

impl Role {
    /// The role of a reviewer that replies in `schema`. The schema is put on one line, as the CLIs
    /// want it, and loses its `$schema` key, which not all of them accept.
    pub fn review(schema: &str, rulings_wanted: Vec<String>) -> Result<Self> {
        let mut schema: serde_json::Map<_, _> = serde_json::from_str(schema)?;
        schema.shift_remove("$schema");
        Ok(Self::Review { schema: serde_json::to_string(&schema)?, rulings_wanted })
    }
}
