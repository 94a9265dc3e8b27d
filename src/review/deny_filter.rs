//! What deny rules keep out of a prompt.
//!
//! The rules of all known agents hold for every reviewer, so a file that is denied here is denied to
//! the next reviewer too. Only a rule on the whole project is one CLI's own.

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

#[derive(Default)]
pub struct DenyFilter {
    reviewer: Option<Reviewer>,
    rules: DenyRules,
    /// Those that the base has too. A change must not drop the base's `REVIEW.md` from its prompt by denying it.
    settled_rules: DenyRules,
    root: PathBuf,
    pub files: Vec<DeniedFile>,
    /// Why the rules are not known. Nothing is denied then, so whoever hands out a prompt without
    /// calling a reviewer has to stop. A call stops by itself.
    pub unreadable: Option<Failure>,
}

impl DenyFilter {
    /// With no reviewer, as when none is installed, the rules are those of the first CLI that may work
    /// in this project.
    pub fn new(reviewer: Option<Reviewer>, project: &Project) -> Self {
        let Some(reviewer) = reviewer else {
            let mut deny_filter = Self::default();
            for cli in Reviewer::clis() {
                deny_filter = Self::new(Some(cli), project);
                if !deny_filter.covers_whole_project() {
                    break;
                }
            }
            return deny_filter;
        };
        let root = project.root.clone();
        match reviewer.constraints(project) {
            Ok(constraints) => {
                let settled_rules = DenyRules(
                    constraints.rules.0.iter().filter(|rule| !rule.is_new).cloned().collect(),
                );
                Self {
                    reviewer: Some(reviewer),
                    rules: constraints.rules,
                    settled_rules,
                    root,
                    ..Self::default()
                }
            }
            Err(failure) => Self { unreadable: Some(failure), ..Self::default() },
        }
    }

    /// Takes the text out of each of `files` that is denied. One of which no line would be shown, such
    /// as a picture, stays skipped.
    pub fn withhold(&mut self, files: &mut [ShownFile]) {
        let whole_project = self.covers_whole_project();
        for file in files {
            if let Some((reviewer, rule)) = self.reviewer.zip(file.denial(&self.rules, &self.root))
            {
                let (path, rule) = (file.path().clone(), rule.source.clone());
                self.files.push(DeniedFile { path, reviewer: reviewer.id(), rule, whole_project });
                file.deny();
            }
        }
    }

    /// Denies the other name of each renamed file that is denied. `review finance/` would otherwise show
    /// a file that has moved there from the denied `billing/` as a new one.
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

    /// The files of a change as our tools serve them under these rules.
    pub fn tool_files(&self, versions: &Versions) -> Result<ToolFiles> {
        self.unreadable
            .clone()
            .map_or_else(|| ToolFiles::open(versions, &self.rules, &self.root), Err)
    }

    /// The rules on places outside the project, such as `Read(~/.m2/**)`.
    pub fn outside_project(&self) -> DenyRules {
        let rules =
            self.rules.0.iter().filter(|rule| !rule.literal_start().starts_with(&self.root));
        DenyRules(rules.cloned().collect())
    }

    /// Refuses a file of the user's, which may lie anywhere, if a rule denies it.
    pub fn check_on_disk(&self, repo: &Repo, file: &Path) -> Result<()> {
        match (DeniedPlaces { rules: &self.rules, root: &self.root }).on_disk(repo, file) {
            Some(DenyRule { source, .. }) => Err(refuse(
                format!("{source} keeps reviewers from reading {}", file.display()),
                "leave the file out, or ask the owner to change the rule",
            )),
            None => Ok(()),
        }
    }

    pub fn covers(&self, path: &RepoPath) -> bool {
        self.rules.of_file(&self.root, path).is_some()
    }

    /// Whether a changed file may be denied, under its old or its new name. Unknown rules may deny any.
    pub fn may_cover(&self, change: &FileChange) -> bool {
        self.unreadable.is_some() || self.rules.of_change(&self.root, change).is_some()
    }

    /// Whether this reviewer may not work in the project at all. Another one may.
    pub fn covers_whole_project(&self) -> bool {
        self.rules.denial(&self.root).is_some()
    }

    /// Whether the finding's file is denied. The finding is then withheld too, since it may quote it.
    pub fn covers_finding(&self, finding: &Finding) -> bool {
        finding.path().is_some_and(|path| self.covers(path))
    }

    pub fn places(&self) -> DeniedPlaces<'_> {
        DeniedPlaces { rules: &self.settled_rules, root: &self.root }
    }
}
