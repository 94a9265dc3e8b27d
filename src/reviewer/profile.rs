//! The facts about a reviewer that do not depend on the project: its name, its size limits, and
//! where it keeps its login and settings.

use std::path::PathBuf;

use super::spending::Prices;
use crate::base::error::{Failure, Result, Scope, refuse};
use crate::change::sections::LEAST_PART_BYTES;
use crate::sys::files;

/// The fixed facts about one reviewer.
pub struct Profile {
    /// The reviewer's name in flags, settings and stored data.
    pub name: &'static str,
    pub kind: ReviewerKind,
    /// The name of the file in which a call's stream is saved.
    pub capture_name: &'static str,
    pub prompt_limit: PromptLimit,
    /// The most diff that its usual model takes in one call, with space left for reading files.
    pub window_bytes: usize,
    /// Whether it logs in with a GitHub token, which no other reviewer may see.
    pub needs_github_token: bool,
    /// Variables that it sets in its model's shell. If one is set, this agent runs rubber-duck.
    pub caller_variables: &'static [&'static str],
    /// The reviewer to try first when this agent runs rubber-duck. `None` keeps the usual order.
    pub first_choice_as_caller: Option<&'static str>,
    /// The command that installs it. For a reviewer that the user defines, this is advice in words.
    pub install: &'static str,
    /// The command that logs it in, or advice in words as for `install`.
    pub login: &'static str,
    /// The oldest version with which our flags and settings are tested. Empty if any will do.
    pub oldest_version: &'static str,
    /// Its config directory: the variable that can name it, and the default path under the user's
    /// home directory. For example, `("CODEX_HOME", ".codex")`.
    pub home: (&'static str, &'static str),
    /// The files that may hold a login. A name is relative to the config directory, unless it
    /// starts with `~/`.
    pub login_files: &'static [&'static str],
    /// The environment variables that may hold a login.
    pub login_variables: &'static [&'static str],
    /// Those of its settings files in a project that matter to a review, as for their deny rules.
    pub project_settings: &'static [&'static str],
    /// Where it looks for skills in a project.
    pub project_skills: &'static str,
    /// Whether it prefers `.agents/skills` to a folder of its own.
    pub uses_shared_skills: bool,
    /// What its model costs, if its `[reviewers.NAME]` table says so.
    pub prices: Option<Prices>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReviewerKind {
    /// codex, claude or copilot, which can also work with their own tools. Only these serve in the
    /// launcher, or as a fixer.
    Cli,
    /// A built-in agent that is reached over ACP. It uses rubber-duck's tools.
    Agent,
    /// An API or an agent that the user's settings define. It uses rubber-duck's tools.
    Defined,
}

/// The largest prompt that a reviewer accepts at all, in the unit in which it counts.
pub enum PromptLimit {
    Characters(usize),
    Bytes(usize),
}

impl Profile {
    /// The defaults for the profile of an ACP agent, or of a reviewer that the user defines.
    pub(super) const WITH_OUR_TOOLS: Self = Self {
        name: "",
        kind: ReviewerKind::Agent,
        capture_name: "review.jsonl",
        prompt_limit: PromptLimit::Bytes(10_000_000),
        window_bytes: 200_000,
        needs_github_token: false,
        caller_variables: &[],
        first_choice_as_caller: None,
        install: "",
        login: "",
        oldest_version: "",
        home: ("HOME", ""),
        login_files: &[],
        login_variables: &[],
        project_settings: &[],
        project_skills: "",
        uses_shared_skills: true,
        prices: None,
    };

    /// The reviewer's config directory, such as `~/.codex`.
    pub fn home_dir(&self) -> Option<PathBuf> {
        files::home_or(self.home.0, self.home.1)
    }

    /// The full path of each of `login_files`.
    pub fn login_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.login_files.iter().filter_map(|name| match name.strip_prefix("~/") {
            Some(name) => Some(std::env::home_dir()?.join(name)),
            None => Some(self.home_dir()?.join(name)),
        })
    }

    pub fn not_installed(&self) -> Failure {
        let hint = match self.kind {
            ReviewerKind::Cli | ReviewerKind::Agent => {
                format!("install it with `{}`", self.install)
            }
            ReviewerKind::Defined => self.install.to_owned(),
        };
        refuse(format!("reviewer binary not found: {}", self.name), hint)
    }

    /// How many bytes of diff fit into a prompt that has `beside_diff` other bytes.
    ///
    /// `window` is the user's setting for the most diff in one call. A reviewer that the user
    /// defines ignores it, since its own table gives the size.
    pub fn room_for_diff(&self, window: Option<usize>, beside_diff: usize) -> usize {
        let (PromptLimit::Characters(limit) | PromptLimit::Bytes(limit)) = self.prompt_limit;
        let window = match window {
            Some(bytes) if self.kind != ReviewerKind::Defined => bytes,
            _ => self.window_bytes,
        };
        window.min(limit.saturating_sub(beside_diff)).max(LEAST_PART_BYTES)
    }

    /// How many bytes of team rules go into one prompt: about an eighth of the context window.
    pub fn room_for_rules(&self, window: Option<usize>) -> usize {
        // A defined reviewer's diff gets only half as large a share of the context window.
        self.room_for_diff(window, 0) / if self.kind == ReviewerKind::Defined { 2 } else { 4 }
    }

    pub fn check_prompt_size(&self, prompt: &str) -> Result<()> {
        let (size, limit, unit) = match self.prompt_limit {
            PromptLimit::Characters(limit) => (prompt.chars().count(), limit, "characters"),
            PromptLimit::Bytes(limit) => (prompt.len(), limit, "bytes"),
        };
        if size <= limit {
            return Ok(());
        }
        let name = self.name;
        let failure = refuse(
            format!("the prompt is too large: {size} {unit}, and {name}'s limit is {limit}"),
            "tell the reviewer where to read the material instead of pasting it",
        );
        Err(failure.with_scope(Scope::Call))
    }
}
