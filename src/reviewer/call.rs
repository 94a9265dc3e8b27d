//! One call of a reviewer, as its adapter sees it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Project, Terms, Versions};
use crate::domain::confinement::Confinement;
use crate::domain::error::{Failure, Result};
use crate::domain::read_rules::ReadRules;

pub struct Call<'a> {
    pub role: &'a Role,
    pub prompt: &'a str,
    /// False for the launcher, whose prompt is the user's and gets the CLI as they know it.
    pub is_our_prompt: bool,
    pub cwd: &'a Path,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    /// The longest that it may go without progress.
    pub stall: Duration,
    pub sandbox: &'a Sandbox,
    /// What our own tools serve, if the reviewer uses them.
    pub versions: Option<&'a Versions>,
    /// Exact shell commands to admit.
    pub commands: &'a [String],
    /// Directories outside `cwd` that the model must be able to read.
    pub readable: &'a [PathBuf],
    pub project: &'a Project,
    pub terms: &'a Terms,
    /// Those of `terms`, for each copy of the checkout too.
    pub rules: &'a ReadRules,
    /// The keys and logins that the model's tools must not read, the CLI's own included.
    pub keys: &'a [PathBuf],
    /// A directory that only this user can read, removed when the run ends.
    pub private: &'a Path,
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
        Some(format!("{SYSTEM_TEXT}\nPrimary working directory: {}\n", self.cwd.display()))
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

/// The state of a CLI's own kernel sandbox on this machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sandbox {
    /// The CLI has none that we use.
    Absent,
    /// No program runs, so there is nothing to confine.
    Needless,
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
            Self::Needless => Confinement::Tools,
            Self::Works => Confinement::Sandbox,
            Self::Absent | Self::Refused(_) if landlock => Confinement::Landlock,
            Self::Absent | Self::Unproven(_) => Confinement::Flags,
            Self::Refused(_) => Confinement::None,
        }
    }
}
