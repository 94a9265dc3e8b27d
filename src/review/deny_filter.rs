//! Keeps the files that deny rules match out of prompts.
//!
//! The deny rules of every known agent apply to every reviewer. If claude's settings deny
//! `billing/`, codex does not get it either, so a fallback to another reviewer reveals nothing. The
//! exception is a rule that denies the whole project, which binds only its own CLI.

use std::path::{Path, PathBuf};

use crate::base::error::{Failure, Result, refuse};
use crate::base::path::RepoPath;
use crate::change::FileChange;
use crate::change::deny_rules::{DenyRule, DenyRules};
use crate::change::shown::ShownFile;
use crate::config::denied_places::DeniedPlaces;
use crate::finding::Finding;
use crate::git::Repo;
use crate::ledger::DeniedFile;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::tools::tool_files::{ToolFiles, Versions};

/// The deny rules that apply to one reviewer in one project.
#[derive(Default)]
pub struct DenyFilter {
    reviewer: Option<Reviewer>,
    rules: DenyRules,
    /// The rules that the base has too. Only these can keep team rules out of a prompt. Otherwise a
    /// change could escape the base's `REVIEW.md` by adding a rule that denies it.
    base_rules: DenyRules,
    root: PathBuf,
    /// The changed files that `hide_denied` has taken out.
    pub files: Vec<DeniedFile>,
    /// Set if the rules could not be read. The filter then denies nothing, so code that prints a
    /// prompt has to check this and stop. A call fails by itself, since the engine reads the rules
    /// again.
    pub unreadable: Option<Failure>,
}

impl DenyFilter {
    /// The rules for `reviewer`. With `None`, as when no reviewer is installed, they are those of
    /// the first CLI that may work in this project.
    pub fn new(reviewer: Option<Reviewer>, project: &Project) -> Self {
        let Some(reviewer) = reviewer else {
            let mut deny_filter = Self::default();
            for cli in Reviewer::clis() {
                deny_filter = Self::new(Some(cli), project);
                if !deny_filter.denies_whole_project() {
                    break;
                }
            }
            return deny_filter;
        };
        let root = project.root.clone();
        match reviewer.constraints(project) {
            Ok(constraints) => {
                let base_rules = DenyRules(
                    constraints.rules.0.iter().filter(|rule| !rule.is_new).cloned().collect(),
                );
                Self {
                    reviewer: Some(reviewer),
                    rules: constraints.rules,
                    base_rules,
                    root,
                    ..Self::default()
                }
            }
            Err(failure) => Self { unreadable: Some(failure), ..Self::default() },
        }
    }

    /// Removes the diff of each denied file, and marks the file as denied. A file of which no line
    /// would be sent anyway, such as a picture, stays skipped.
    pub fn hide_denied(&mut self, files: &mut [ShownFile]) {
        let whole_project = self.denies_whole_project();
        for file in files {
            if let Some((reviewer, rule)) = self.reviewer.zip(file.denial(&self.rules, &self.root))
            {
                let (path, rule) = (file.path().clone(), rule.source.clone());
                self.files.push(DeniedFile { path, reviewer: reviewer.id(), rule, whole_project });
                file.deny();
            }
        }
    }

    /// Denies both names of a renamed file if either is denied. Otherwise `review finance/` would
    /// send a file that has moved there from the denied `billing/`, as if it were new.
    pub fn follow_renames(&mut self, renames: &[(RepoPath, RepoPath)]) {
        for (old, new) in renames {
            for (denied, other) in [(old, new), (new, old)] {
                let rule = self.rules.of_file(&self.root, denied);
                let place = self.root.join(other.to_path_buf());
                let rule = rule.map(|rule| DenyRule::denying(&place, "", &rule.source));
                self.rules.0.extend(rule);
            }
        }
    }

    /// The files that rubber-duck's tools offer under these rules. Fails if the rules are unknown.
    pub fn tool_files(&self, versions: &Versions) -> Result<ToolFiles> {
        self.unreadable
            .clone()
            .map_or_else(|| ToolFiles::open(versions, &self.rules, &self.root), Err)
    }

    /// The rules for paths outside the project, such as `Read(~/.m2/**)`.
    pub fn outside_project(&self) -> DenyRules {
        let rules =
            self.rules.0.iter().filter(|rule| !rule.literal_start().starts_with(&self.root));
        DenyRules(rules.cloned().collect())
    }

    /// Refuses a file that the user has named, such as a plan or an attachment, if a rule denies
    /// it. The file may lie outside the project.
    pub fn check_on_disk(&self, repo: &Repo, file: &Path) -> Result<()> {
        match (DeniedPlaces { rules: &self.rules, root: &self.root }).on_disk(repo, file) {
            Some(DenyRule { source, .. }) => Err(refuse(
                format!("{source} keeps reviewers from reading {}", file.display()),
                "leave the file out, or ask the owner to change the rule",
            )),
            None => Ok(()),
        }
    }

    pub fn denies(&self, path: &RepoPath) -> bool {
        self.rules.of_file(&self.root, path).is_some()
    }

    /// Whether a changed file is denied under its old or its new name. If the rules are unknown,
    /// every file is taken to be denied.
    pub fn may_deny(&self, change: &FileChange) -> bool {
        self.unreadable.is_some() || self.rules.of_change(&self.root, change).is_some()
    }

    /// Whether this reviewer may not work in the project at all. Another one may.
    pub fn denies_whole_project(&self) -> bool {
        self.rules.denial(&self.root).is_some()
    }

    /// Whether the finding's file is denied. The finding is then left out of prompts too, since it
    /// may quote the file.
    pub fn denies_finding(&self, finding: &Finding) -> bool {
        finding.path().is_some_and(|path| self.denies(path))
    }

    /// The rules that decide which files of team rules and criteria may be read.
    pub fn places(&self) -> DeniedPlaces<'_> {
        DeniedPlaces { rules: &self.base_rules, root: &self.root }
    }
}
