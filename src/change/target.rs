//! `Target`: the exact change that a review is about, and how the user chose it.
//!
//! A target is resolved to git object ids when the review starts, so the user can keep editing
//! while it runs. Ledgers store it. It also builds the commands that we suggest next, such as the
//! one that reviews the same work again.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::track::{Topic, Track};
use super::{Oid, Paths};
use crate::base::command_line::{self, flag, word};
use crate::base::path::RepoPath;

/// The path that is recorded for a plan which was read from a pipe.
pub const PIPED_PLAN: &str = "-";

/// The change from `base` to `tree`, limited to `paths`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub kind: Kind,
    pub source: Source,
    /// The version that the change starts from: a commit, or the empty tree.
    pub base: Oid,
    /// The tree with the reviewed version of the files.
    pub tree: Oid,
    /// The HEAD of a snapshot: either the base, or the commit that has `tree`. `None` if the base
    /// is the empty tree.
    pub head: Option<Oid>,
    /// For a branch, its last commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tip: Option<Oid>,
    /// For a branch, its base branch: a ref, or the commit to which an expression like `HEAD~2`
    /// resolved.
    pub base_ref: Option<String>,
    /// For a single commit, its id. For a range, its last commit.
    pub commit: Option<Oid>,
    pub paths: Paths,
    /// The target in words, such as "staged changes against HEAD (…)".
    pub description: String,
    /// The untracked files that `--worktree` has left out, since their names mark them as secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<RepoPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// For a plan or an audit, the real HEAD, or the empty tree if there is none. These are
    /// reviewed as a change that adds their files, so their `base` is a synthetic commit without
    /// those files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub real_head: Option<Oid>,
    /// The text of `--focus`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub focus: Option<String>,
}

/// What the user asked to review.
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

/// What the user has named, for a target that is not the work on the checked-out branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// `A..B`. Each end is a ref, or the commit to which an expression like `HEAD~2` resolved.
    Range { from: String, to: String },
    /// The plan's absolute path, or `PIPED_PLAN`.
    Plan(String),
    /// The files to audit.
    Audit(Paths),
}

/// Where the reviewed files were taken from. We look there again to see whether a review is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Index,
    Disk,
    Head,
    /// A named commit, which cannot change.
    Commit,
}

impl Target {
    /// The revision that settings and team rules come from, so that a change cannot configure its
    /// own review.
    pub fn trusted(&self) -> &Oid {
        self.real_head.as_ref().unwrap_or(&self.base)
    }

    /// The base of the diff and the `trusted` revision. They differ only for a plan or an audit.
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

    /// The git command with which a reviewer can print this change in a snapshot.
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

    /// The git command that prints this change in the user's own work tree, whose HEAD is `head`.
    pub fn in_place_diff(&self, head: Option<&Oid>) -> String {
        if self.head.as_ref() == head && self.source != Source::Disk {
            self.snapshot_diff()
        } else {
            format!("git diff {} {}", self.base, self.tree)
        }
    }

    /// The command that reviews this work again, to be typed in `directory`. Each of the additional
    /// `flags` must start with a space.
    ///
    /// `needs_fixes` says that findings are open. A reviewed commit is then not named again, since
    /// the fix will not be in that commit.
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
            // A bare `review` finds a staged fix, alone or on top of a branch with open findings.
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
        // Pathspecs are relative to the directory in which they were first typed.
        command_line::run_in(&paths.directory, directory, &command)
    }

    /// ` --base REF` for the review of a branch's commits, and otherwise empty. Without it, a bare
    /// `review` would choose the base branch from scratch.
    pub fn base_flag(&self) -> String {
        let base = self.base_ref.iter().filter(|_| self.source == Source::Head);
        base.map(|name| format!(" {}", flag("--base", name))).collect()
    }

    /// The same target, with exactly these files as `PATH` arguments that are typed in `directory`.
    /// It is unchanged if a name is not UTF-8, since `review` accepts no such argument.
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

    /// The command to suggest once the review has converged, such as `git commit`.
    pub fn landing_command(&self) -> String {
        match (self.source, &self.base_ref) {
            _ if self.kind == Kind::Range => "git status".to_owned(),
            (Source::Index | Source::Disk, _) if !self.paths.is_everything() => {
                "rubber-duck gate".to_owned()
            }
            (Source::Index, _) => "git commit".to_owned(),
            (Source::Disk, _) if self.secrets.is_empty() => "git add -A && git commit".to_owned(),
            // `git add -A` would also stage the secret files that the review left out.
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
