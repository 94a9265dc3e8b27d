//! The fixed facts about a reviewer.

use std::path::PathBuf;

use super::spending::Prices;
use crate::base::error::{Failure, Result, Scope, refuse};
use crate::change::sections::LEAST_PART_BYTES;
use crate::sys::files;

pub struct Profile {
    /// What flags, settings and stored formats call it.
    pub name: &'static str,
    pub kind: ReviewerKind,
    /// The file in which its stream is kept.
    pub capture_name: &'static str,
    pub prompt_limit: PromptLimit,
    /// The most diff that its usual model takes in one call, with room left to read files.
    pub window_bytes: usize,
    /// Whether it logs in with a GitHub token, which no other reviewer may see.
    pub needs_github_token: bool,
    /// Set in the shell that it gives to its model.
    pub caller_variables: &'static [&'static str],
    /// The reviewer to try first when this one is the caller, if not the first in the registry.
    pub first_choice_as_caller: Option<&'static str>,
    /// The commands that install it, and that log it in; for a defined one, what to do.
    pub install: &'static str,
    pub login: &'static str,
    /// The oldest version with which our switches are tested; empty if any will do.
    pub oldest_version: &'static str,
    /// The variable that moves its home, and the default under the user's.
    pub home: (&'static str, &'static str),
    /// The files that may hold a login: in its home, or after `~/` in the user's.
    pub login_files: &'static [&'static str],
    /// The variables that may hold one.
    pub login_variables: &'static [&'static str],
    /// Its settings files in a project, where a review has to know them.
    pub project_settings: &'static [&'static str],
    /// Where it looks for skills in a project.
    pub project_skills: &'static str,
    /// Whether it prefers `.agents/skills` to a folder of its own.
    pub uses_shared_skills: bool,
    /// What its definition says that its model costs.
    pub prices: Option<Prices>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReviewerKind {
    /// A CLI that can also use its own tools. Only these take a prompt of the user's, or fix.
    Cli,
    /// An agent that we know, and that uses our tools.
    Agent,
    /// One that the user's settings define. It uses our tools.
    Defined,
}

pub enum PromptLimit {
    Characters(usize),
    Bytes(usize),
}

impl Profile {
    /// What the profiles of the reviewers that have only our tools start from.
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

    pub fn home_dir(&self) -> Option<PathBuf> {
        files::home_or(self.home.0, self.home.1)
    }

    pub fn login_places(&self) -> impl Iterator<Item = PathBuf> {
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

    /// The most diff for a prompt that has `beside_diff` other bytes. `window` is the user's word
    /// on what their model takes, unless its definition says that.
    pub fn room_for_diff(&self, window: Option<usize>, beside_diff: usize) -> usize {
        let (PromptLimit::Characters(limit) | PromptLimit::Bytes(limit)) = self.prompt_limit;
        let window = match window {
            Some(bytes) if self.kind != ReviewerKind::Defined => bytes,
            _ => self.window_bytes,
        };
        window.min(limit.saturating_sub(beside_diff)).max(LEAST_PART_BYTES)
    }

    /// The most of the team's rules for one prompt: about an eighth of the model's window.
    pub fn room_for_rules(&self, window: Option<usize>) -> usize {
        // For a defined reviewer, half as much of the window is given to the diff.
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
