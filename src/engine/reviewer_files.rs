//! The content that reviewers get. Our tools serve it from git's objects. A CLI that the user has given its
//! own tools works in the user's work tree, or in one sealed snapshot for all calls.
//!
//! Finding the place that a finding names in the reviewed content.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::base::error::{Failure, FailureKind, Result, Scope, refuse};
use crate::base::path::RepoPath;
use crate::base::roots::Roots;
use crate::change::shown::ShownFile;
use crate::change::{FileChange, Oid};
use crate::finding::place::{Grounding, Location, NamedPlace};
use crate::git::Repo;
use crate::git::snapshot::{Seal, Snapshot, SnapshotSource};
use crate::run::job::Workdir;
use crate::run::scratch::Scratch;

pub struct ReviewerFiles {
    /// Holds the snapshot, if there is one. Its owner removes it.
    directory: Scratch,
    /// The content under review.
    tree: Oid,
    kind: ReviewerFilesKind,
}

enum ReviewerFilesKind {
    Objects {
        /// The commit that a snapshot has checked out.
        head: Option<Oid>,
        changed: Vec<RepoPath>,
        denied: Vec<RepoPath>,
        /// It is made when a CLI with a shell first needs it.
        snapshot: Box<OnceLock<Result<(Snapshot, Seal)>>>,
    },
    WorkTree {
        root: PathBuf,
        reviewed: HashSet<RepoPath>,
    },
}

impl ReviewerFiles {
    /// `tree` on top of `head`. `files` are the change, and of those in `denied` a snapshot's git shows no
    /// diff.
    pub fn of_tree<'a>(
        directory: &Scratch,
        tree: &Oid,
        head: Option<&Oid>,
        files: impl Iterator<Item = &'a FileChange>,
        denied: &[&RepoPath],
    ) -> Self {
        let kind = ReviewerFilesKind::Objects {
            head: head.cloned(),
            changed: files
                .filter(|file| file.new.is_some())
                .map(|file| file.path.clone())
                .collect(),
            denied: denied.iter().copied().cloned().collect(),
            snapshot: Box::default(),
        };
        Self { directory: directory.clone(), tree: tree.clone(), kind }
    }

    /// The user's work tree, if it holds the new version of each of `files`. A verdict is void
    /// when one of `reviewed` changes during its call.
    pub fn in_work_tree(
        repo: &Repo,
        directory: &Scratch,
        tree: &Oid,
        files: &[ShownFile],
        reviewed: HashSet<RepoPath>,
    ) -> Result<Self> {
        let differing = repo.differing_on_disk(files.iter().map(|file| &file.change))?;
        if !differing.is_empty() {
            let names: Vec<String> = differing.iter().take(10).map(ToString::to_string).collect();
            let reason = format!(
                "--in-place would show the reviewer other content: on disk, {} differs",
                names.join(", ")
            );
            return Err(refuse(reason, "stage or stash the edits, or drop --in-place"));
        }
        let kind = ReviewerFilesKind::WorkTree { root: repo.root.clone(), reviewed };
        Ok(Self { directory: directory.clone(), tree: tree.clone(), kind })
    }

    pub(super) fn is_in_place(&self) -> bool {
        matches!(self.kind, ReviewerFilesKind::WorkTree { .. })
    }

    /// The directory with which a reviewer's absolute paths start.
    pub(super) fn root(&self) -> Roots {
        match &self.kind {
            ReviewerFilesKind::Objects { .. } => self.temporary_roots(),
            ReviewerFilesKind::WorkTree { root, .. } => Roots::new([&**root]),
        }
    }

    /// The directory that is gone after the review, and so is kept out of its result.
    pub(super) fn temporary_roots(&self) -> Roots {
        Roots::new([&*self.directory.repo()])
    }

    pub(super) fn tree(&self) -> &Oid {
        &self.tree
    }

    /// Where a CLI with its own tools works.
    pub(super) fn checkout(&self, repo: &Repo) -> Result<Workdir> {
        match &self.kind {
            ReviewerFilesKind::WorkTree { root, .. } => Ok(Workdir::WorkTree(root.clone())),
            ReviewerFilesKind::Objects { head, changed, denied, snapshot } => {
                let create = || {
                    let source =
                        SnapshotSource::Tree { tree: &self.tree, head: head.as_ref(), changed };
                    let snapshot = Snapshot::create(repo, &self.directory.repo(), &source)?;
                    snapshot.hide_diffs(denied)?;
                    let seal = snapshot.seal()?;
                    Ok((snapshot, seal))
                };
                let made = snapshot.get_or_init(create).as_ref();
                let (snapshot, _) =
                    made.map_err(|failure| failure.clone().with_scope(Scope::Run))?;
                Ok(Workdir::Prepared(snapshot.root().to_owned()))
            }
        }
    }

    /// Fails if the content has changed under the reviewer, whoever changed it. `touched` are
    /// the tracked files that a monitor saw change in the work tree.
    pub(super) fn check_unchanged(&self, touched: &[RepoPath]) -> Result<()> {
        match &self.kind {
            ReviewerFilesKind::Objects { snapshot, .. } => {
                if let Some(Ok((snapshot, seal))) = snapshot.get()
                    && let Some(path) = snapshot.first_change(seal, &self.tree)?
                {
                    let cause = format!(
                        "{} changed in the snapshot, so the verdict is void",
                        path.display()
                    );
                    let hint = "your own files are untouched by this; `rubber-duck doctor` shows how each reviewer is confined";
                    return Err(Failure::new(FailureKind::Wrote, cause).with_hint(hint));
                }
            }
            ReviewerFilesKind::WorkTree { reviewed, .. } => {
                if let Some(path) = touched.iter().find(|path| reviewed.contains(path)) {
                    let reason = format!(
                        "{path} changed during the review in place, so the verdict is void"
                    );
                    let hint = "leave the files alone while it runs, or drop --in-place";
                    return Err(Failure::unlabelled(FailureKind::Wrote, reason).with_hint(hint));
                }
            }
        }
        Ok(())
    }
}

pub struct Grounder<'a> {
    repo: &'a Repo,
    tree: &'a Oid,
    changed: &'a [ShownFile],
    /// The directory that an absolute path starts with.
    root: Roots,
    line_counts: Mutex<HashMap<RepoPath, Option<usize>>>,
}

impl<'a> Grounder<'a> {
    /// For the change of the files `changed` that gave `tree`, a tree or a commit.
    pub fn new(repo: &'a Repo, tree: &'a Oid, changed: &'a [ShownFile], root: Roots) -> Self {
        Self { repo, tree, changed, root, line_counts: Mutex::default() }
    }

    pub fn locate(&self, named: &NamedPlace) -> Location {
        let named = NamedPlace { path: self.root.strip(&named.path), ..named.clone() };
        let Some(path) = named.path() else {
            return Location { path: None, lines: None, grounding: Grounding::NotFound };
        };
        let lines = named.lines();
        let grounding = Grounding::of(lines, self.hunks_of(&path), || self.line_count(&path));
        Location { path: Some(path), lines, grounding }
    }

    fn hunks_of(&self, path: &RepoPath) -> Option<&[(u32, u32)]> {
        self.changed.iter().find(|file| file.path() == path).map(|file| file.hunks.as_slice())
    }

    fn line_count(&self, path: &RepoPath) -> Option<usize> {
        let mut counts = self.line_counts.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(path.clone()).or_insert_with(|| {
            let content = self.repo.file_at(self.tree, path).ok()??;
            Some(content.split_inclusive(|byte| *byte == b'\n').count())
        })
    }
}
