//! One call of a reviewer, as its adapter sees it.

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

pub struct Call<'a> {
    pub role: &'a Role,
    pub prompt: &'a str,
    /// False for the launcher, whose prompt is the user's and gets the CLI as they know it.
    pub is_our_prompt: bool,
    /// Where the model's own tools work. With our tools it is an empty folder.
    pub cwd: &'a Path,
    /// A folder in which no change has put a file. A version manager's shim chooses the program that it
    /// starts by the files around it, so a CLI is started here and then told to move to `cwd`.
    pub neutral: &'a Path,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    /// The longest that it may go without progress.
    pub stall: Duration,
    pub sandbox: &'a Sandbox,
    pub tools: Tools<'a>,
    /// With it, our tools include `run`.
    pub run_setup: Option<&'a RunSetup>,
    /// The most diff that its model takes, if the user has said.
    pub window_bytes: Option<usize>,
    pub unsearched: &'a Unsearched,
    /// Exact shell commands to admit.
    pub commands: &'a [String],
    /// Directories outside `cwd` that the model must be able to read.
    pub readable: &'a [PathBuf],
    pub project: &'a Project,
    pub constraints: &'a CliConstraints,
    /// Those of `terms`, for each copy of the checkout too.
    pub rules: &'a DenyRules,
    /// The keys and logins that the model's tools must not read, the CLI's own included.
    pub keys: &'a [PathBuf],
    /// A directory that only this user can read, removed when the run ends.
    pub private: &'a Path,
}

/// What a reviewer reads with.
#[derive(Clone, Copy)]
pub enum Tools<'a> {
    /// Ours, which serve these versions. A CLI's own are off.
    Ours(&'a Versions),
    /// The CLI's own read-only tools. They reach only `cwd` and `readable`, which hold what ours would serve.
    KeptToFolder,
    /// The CLI's own, with its shell if it has one.
    Own,
}

pub(super) const SYSTEM_TEXT: &str = include_str!("../../references/reviewer-system.md");

impl Call<'_> {
    /// What replaces the CLI's own system text in a review by our prompt. Theirs is mostly about
    /// editing code, and is paid for in every request.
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

    /// How long a CLI has to wait for one of our tools. Most would give up on a test run after a minute.
    pub fn tool_timeout_ms(&self) -> u64 {
        // JavaScript's timers take no more.
        self.stall.as_millis().clamp(60_000, i32::MAX as u128) as u64
    }

    /// Whether its model can run commands.
    pub fn has_shell(&self) -> bool {
        matches!(self.tools, Tools::Own) && self.constraints.has_shell
    }
}

/// How a call ended. Its stream says whether it is a review.
pub enum CallEnd {
    /// With this exit code. An adapter that starts no program gives 0 when its stream is whole.
    Exited(i32),
    Signalled,
    /// Its turn ended well but it did not exit, so it was ended.
    Lingered,
    /// We ended it, for this reason.
    Stopped(Failure),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    /// Read, and answer in this JSON schema.
    Review {
        schema: String,
        /// The ids on which the answer has to rule.
        #[serde(default)]
        rulings_wanted: Vec<String>,
    },
    /// Edit the files in the working directory.
    Fix,
}

impl Role {
    /// The role of a reviewer that answers in `schema`. The CLIs take a schema as one line, and not
    /// all of them a `$schema` key.
    pub fn review(schema: &str, rulings_wanted: Vec<String>) -> Result<Self> {
        let mut schema: serde_json::Map<_, _> = serde_json::from_str(schema)?;
        schema.shift_remove("$schema");
        Ok(Self::Review { schema: serde_json::to_string(&schema)?, rulings_wanted })
    }
}
