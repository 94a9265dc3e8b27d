//! The exact content that a review is about.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::track::{Topic, Track};
use super::{Oid, Paths};
use crate::base::command_line::{self, flag, word};
use crate::base::path::RepoPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Staged,
    Branch,
    Commit,
    Worktree,
    Range,
    Plan,
    Audit,
}

/// What the user has named, for the kinds of target that are not the work of the checked-out branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// `A..B`. Each is a ref, or the commit that an expression like `HEAD~2` gave.
    Range {
        from: String,
        to: String,
    },
    /// The plan's absolute path, or `PIPED_PLAN`.
    Plan(String),
    Audit(Paths),
}

/// What stands for the path of a plan that came through a pipe.
pub const PIPED_PLAN: &str = "-";

/// Where the content was taken from, and so where to look for whether it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Index,
    Disk,
    Head,
    /// A named commit, which cannot change.
    Commit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub kind: Kind,
    pub source: Source,
    /// A commit, or the empty tree.
    pub base: Oid,
    pub tree: Oid,
    /// The commit that a snapshot has checked out: the base, or the commit of `tree`.
    pub head: Option<Oid>,
    /// For a branch, its last commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tip: Option<Oid>,
    /// For a branch, its base: a ref, or the commit that an expression like `HEAD~2` gave.
    pub base_ref: Option<String>,
    /// For one commit, its id.
    pub commit: Option<Oid>,
    pub paths: Paths,
    /// What was chosen, in words.
    pub description: String,
    /// Untracked files that `--worktree` has left out, since they are secrets by their name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<RepoPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// A plan or an audit is reviewed as a change that adds its files, so its base is a commit that we have
    /// made up. This is then the real HEAD, or the empty tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub real_head: Option<Oid>,
    /// The text of `--focus`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub focus: Option<String>,
}

impl Target {
    /// The revision that settings and rules come from.
    pub fn trusted(&self) -> &Oid {
        self.real_head.as_ref().unwrap_or(&self.base)
    }

    /// The base of its diff, and the real one.
    pub fn bases(&self) -> [&Oid; 2] {
        [&self.base, self.trusted()]
    }

    pub fn track(&self) -> Track {
        let topic = match &self.subject {
            Some(Subject::Plan(file)) => Topic::Plan(file.clone()),
            Some(Subject::Audit(_)) => Topic::Audit,
            Some(Subject::Range { .. }) | None => Topic::Change,
        };
        Track { topic, focus: self.focus.clone() }
    }

    /// The command that shows this change in its snapshot.
    pub fn snapshot_diff(&self) -> String {
        let is_plain =
            |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        match &self.head {
            Some(head) if *head != self.base => {
                let base = self.base_ref.as_deref().filter(is_plain).unwrap_or(self.base.as_str());
                format!("git diff {base}...HEAD")
            }
            _ => "git diff --cached".to_owned(),
        }
    }

    /// The command that shows it in the user's own work tree, whose HEAD is `head`.
    pub fn in_place_diff(&self, head: Option<&Oid>) -> String {
        if self.head.as_ref() == head && self.source != Source::Disk {
            self.snapshot_diff()
        } else {
            format!("git diff {} {}", self.base, self.tree)
        }
    }

    /// The command that reviews this work again, once it has been fixed, when it is typed in
    /// `directory`. Each of the further `flags` starts with a space.
    pub fn review_command(&self, needs_fixes: bool, flags: &str, directory: &Path) -> String {
        let mut command = "rubber-duck review".to_owned();
        let mut paths = &self.paths;
        match (&self.subject, &self.commit) {
            (Some(Subject::Range { from, to }), _) => {
                command += &format!(" {}", word(format!("{from}..{to}")));
            }
            (Some(Subject::Plan(file)), _) if file == PIPED_PLAN => {
                command += " --plan - < \"<the plan's file>\"";
            }
            (Some(Subject::Plan(file)), _) => command += &format!(" {}", flag("--plan", file)),
            (Some(Subject::Audit(audited)), _) => {
                command += " --audit";
                paths = audited;
            }
            (None, _) if self.kind == Kind::Worktree => command += " --worktree",
            (None, Some(commit)) if !needs_fixes => {
                command += &format!(" --commit {}", commit.short());
            }
            // A bare `review` takes a staged fix, alone or on top of a branch with open findings.
            (None, _) => {}
        }
        for spec in &paths.specs {
            let start = if spec.starts_with('-') { "./" } else { "" };
            command += &format!(" {}", word(format!("{start}{spec}")));
        }
        if let Some(focus) = &self.focus {
            command += &format!(" {}", flag("--focus", focus));
        }
        command += flags;
        if paths.is_everything() {
            return command;
        }
        // A pathspec means what it meant in the directory in which it was typed.
        command_line::run_in(&paths.directory, directory, &command)
    }

    /// ` --base REF` for a committed branch, where a bare `review` would choose its base anew.
    pub fn base_flag(&self) -> String {
        let base = self.base_ref.iter().filter(|_| self.source == Source::Head);
        base.map(|name| format!(" {}", flag("--base", name))).collect()
    }

    /// The same content, with exactly these files as `PATH` arguments that are typed in `directory`.
    /// It stays as it is if a name is not UTF-8, since `review` takes no such argument.
    pub fn limited_to<'a>(
        &self,
        files: impl Iterator<Item = &'a RepoPath>,
        directory: &Path,
    ) -> Self {
        let specs = files.map(|file| String::from_utf8(command_line::pathspec(file, directory)));
        let Ok(specs) = specs.collect() else { return self.clone() };
        let paths = Paths { directory: directory.to_owned(), specs };
        match self.kind {
            Kind::Plan => self.clone(),
            Kind::Audit => Self { subject: Some(Subject::Audit(paths)), ..self.clone() },
            _ => Self { paths, ..self.clone() },
        }
    }

    /// What to do with this content once it has converged.
    pub fn landing_command(&self) -> String {
        match (self.source, &self.base_ref) {
            _ if self.kind == Kind::Range => "git status".to_owned(),
            (Source::Index | Source::Disk, _) if !self.paths.is_everything() => {
                "rubber-duck gate".to_owned()
            }
            (Source::Index, _) => "git commit".to_owned(),
            (Source::Disk, _) if self.secrets.is_empty() => "git add -A && git commit".to_owned(),
            (Source::Disk, _) => {
                format!("git restore --staged --source={} :/ && git commit", self.tree.short())
            }
            // A first commit has no base for the gate.
            (Source::Commit, _) if self.head.is_none() => "git push".to_owned(),
            (_, Some(name)) => format!("rubber-duck gate {}", flag("--base", name)),
            (_, None) => format!("rubber-duck gate --base {}", self.base.short()),
        }
    }
}
