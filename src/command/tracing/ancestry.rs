//! What git's history says about where a finding's change has gone.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::command::gated::Gated;
use crate::domain::change::{FileChange, Oid, Paths, Version};
use crate::domain::error::Result;
use crate::domain::finding::{Ancestry, Sighting};
use crate::domain::path::RepoPath;
use crate::git::history::Commits;
use crate::git::reflog::ReflogEntry;

const COMPARED_BYTES: usize = 1 << 20;

/// The arguments and the result of `Repo::versions_of`.
type Question = (RepoPath, Commits, Option<Oid>);
type Versions = Vec<(Oid, Option<Version>)>;

pub struct GitAncestry<'a> {
    gated: &'a Gated<'a>,
    branch: &'a str,
    /// Findings share their questions, so each is asked once.
    reflogs: RefCell<HashMap<String, Vec<ReflogEntry>>>,
    answers: RefCell<HashMap<Question, Versions>>,
    texts: RefCell<HashMap<Oid, Option<Rc<[u8]>>>>,
}

impl<'a> GitAncestry<'a> {
    pub fn new(gated: &'a Gated<'a>, branch: &'a str) -> Self {
        let (reflogs, answers, texts) = Default::default();
        Self { gated, branch, reflogs, answers, texts }
    }

    /// Reads the blobs that have not been read, in the same two calls of git.
    pub fn fetch<'v>(&self, versions: impl Iterator<Item = &'v Version>) -> Result<()> {
        let mut texts = self.texts.borrow_mut();
        let ids = BTreeSet::from_iter(
            versions.filter(|version| !version.is_submodule()).map(|version| &version.id),
        );
        let ids = Vec::from_iter(ids.into_iter().filter(|id| !texts.contains_key(id)).cloned());
        if !ids.is_empty() {
            let blobs = self.gated.repo.blobs_up_to(COMPARED_BYTES, &ids)?;
            texts.extend(ids.into_iter().zip(blobs.into_iter().map(|blob| blob.map(Rc::from))));
        }
        Ok(())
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

    /// What the worktree has done since it had the content uncommitted, in that order.
    fn events_since(&self, seen: &Sighting) -> Result<Option<Vec<ReflogEntry>>> {
        let Some(mark) = &seen.home.reflog_entry else { return Ok(None) };
        let mut events = self.reflog(&seen.home.worktree)?;
        match events.iter().position(|entry| entry.id() == *mark) {
            Some(position) => events.truncate(position),
            None if mark.is_empty() => {}
            None => return Ok(None),
        }
        events.reverse();
        Ok(Some(events))
    }

    /// The first version that the worktree has committed since, before any reset or stash.
    fn next_committed(&self, seen: &Sighting, path: &RepoPath) -> Result<Option<Option<Version>>> {
        let events = self.events_since(seen)?.unwrap_or_default();
        let commits =
            events.into_iter().take_while(|entry| !entry.is_reset()).filter(ReflogEntry::is_commit);
        let commits = Commits::Only(commits.map(|entry| entry.commit).collect());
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
    fn text(&self, version: &Version) -> Result<Option<Rc<[u8]>>> {
        self.fetch([version].into_iter())?;
        Ok(self.texts.borrow().get(&version.id).cloned().flatten())
    }

    fn is_in_history(&self, seen: &Sighting, file: &FileChange) -> Result<bool> {
        self.is_among(seen, file, Commits::Behind(self.tips()?))
    }

    fn is_elsewhere(&self, seen: &Sighting, file: &FileChange) -> Result<bool> {
        self.is_among(seen, file, Commits::OffBranch(self.gated.tip()?.clone()))
    }

    fn has_stayed(&self, seen: &Sighting, file: &FileChange) -> Result<bool> {
        let Some(events) = self.events_since(seen)? else { return Ok(false) };
        if !events.iter().any(ReflogEntry::is_reset) {
            return Ok(self.next_committed(seen, &file.path)?.is_none());
        }
        // A reset may only have unstaged it, unless the worktree has moved on or stashed it.
        Ok(events.iter().all(ReflogEntry::is_reset) && !self.is_elsewhere(seen, file)?)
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
