//! What git's history says about where a finding's change has gone.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::command::gated::Gated;
use crate::domain::change::{FileChange, FileState, Oid, Paths, Version};
use crate::domain::error::Result;
use crate::domain::finding::{Ancestry, Sighting};
use crate::domain::path::RepoPath;
use crate::git::history::Commits;
use crate::git::reflog::ReflogEntry;

/// The arguments and the result of `Repo::versions_of`.
type Question = (RepoPath, Commits, Option<Oid>);
type Versions = Vec<(Oid, Option<Version>)>;

pub struct GitAncestry<'a> {
    gated: &'a Gated<'a>,
    branch: &'a str,
    /// Findings share their questions, so each is asked once.
    reflogs: RefCell<HashMap<String, Vec<ReflogEntry>>>,
    answers: RefCell<HashMap<Question, Versions>>,
}

impl<'a> GitAncestry<'a> {
    pub fn new(gated: &'a Gated<'a>, branch: &'a str) -> Self {
        Self { gated, branch, reflogs: RefCell::default(), answers: RefCell::default() }
    }

    fn reflog(&self, name: &str) -> Result<Vec<ReflogEntry>> {
        if !self.reflogs.borrow().contains_key(name) {
            self.reflogs.borrow_mut().insert(name.to_owned(), self.gated.repo.reflog(name)?);
        }
        Ok(self.reflogs.borrow()[name].clone())
    }

    fn versions(&self, path: &RepoPath, commits: Commits, base: Option<&Oid>) -> Result<Versions> {
        let question = (path.clone(), commits, base.cloned());
        if !self.answers.borrow().contains_key(&question) {
            let answer = self.gated.repo.versions_of(path, &question.1, base)?;
            self.answers.borrow_mut().insert(question.clone(), answer);
        }
        Ok(self.answers.borrow()[&question].clone())
    }

    /// The gated commit, and what its branch was before each amend or rebase since its last reset.
    fn tips(&self) -> Result<Vec<Oid>> {
        let mut tips = vec![self.gated.tip()?.clone()];
        let reflog = self.reflog(self.branch)?;
        let is_latest = reflog.first().is_some_and(|latest| latest.commit == tips[0]);
        if self.branch.starts_with("refs/") && (is_latest || self.gated.tree.is_none()) {
            for entry in reflog {
                tips.push(entry.commit.clone());
                if entry.is_reset() {
                    break;
                }
            }
        }
        Ok(tips)
    }

    /// The first version that the worktree committed after the file was seen there uncommitted.
    fn next_committed(&self, seen: &Sighting, path: &RepoPath) -> Result<Option<Option<Version>>> {
        let Some(mark) = &seen.home.reflog_entry else { return Ok(None) };
        let reflog = self.reflog(&seen.home.worktree)?;
        let Some(position) = reflog.iter().position(|entry| entry.id() == *mark) else {
            return Ok(None);
        };
        let later = reflog[..position].iter().rev().filter(|entry| entry.is_commit());
        let commits = Commits::Only(later.map(|entry| entry.commit.clone()).collect());
        Ok(self.versions(path, commits, None)?.into_iter().next().map(|(_, version)| version))
    }

    fn is_among(&self, seen: &Sighting, file: &FileChange, commits: Commits) -> Result<bool> {
        let versions = self.versions(&file.path, commits, seen.base.as_ref())?;
        let has = |wanted: &Option<Version>| versions.iter().any(|(_, version)| version == wanted);
        Ok(has(&file.new)
            || !versions.is_empty()
                && self.next_committed(seen, &file.path)?.is_some_and(|next| has(&next)))
    }
}

impl Ancestry for GitAncestry<'_> {
    fn is_in_history(&self, seen: &Sighting, file: &FileChange) -> Result<bool> {
        self.is_among(seen, file, Commits::Behind(self.tips()?))
    }

    fn is_on_another_branch(&self, seen: &Sighting, file: &FileChange) -> Result<bool> {
        self.is_among(seen, file, Commits::OffBranch(self.gated.tip()?.clone()))
    }

    fn has_led_to(&self, seen: &Sighting, file: &FileChange, now: &FileState) -> Result<bool> {
        for (commit, version) in self.versions(&file.path, Commits::Anywhere, seen.base.as_ref())? {
            // A revert leads back, and not on.
            if version == now.version
                && version != file.old
                && self.is_among(seen, file, Commits::Behind(vec![commit]))?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn reviewed_paths(&self, seen: &Sighting) -> Result<Vec<RepoPath>> {
        let Some(base) = &seen.base else { return Ok(Vec::new()) };
        // A tree that git has pruned has none.
        let changes = self.gated.repo.changes(base, &seen.tree, &Paths::default());
        let mut paths =
            Vec::from_iter(changes.unwrap_or_default().into_iter().map(|change| change.path));
        paths.sort();
        Ok(paths)
    }
}
