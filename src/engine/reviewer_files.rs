//! The files that a reviewer gets, and the check that they did not change during its call.
//!
//! Normally rubber-duck's tools read the files from git's objects, which cannot change. A CLI that
//! uses its usual tools needs files on disk: the user's work tree with `--in-place`, or else one
//! snapshot that all calls share. Those are checked for changes after every call.
//!
//! [`PlaceFinder`] looks up in these files the place that a finding names.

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

/// The version of the project that is reviewed, and where a reviewer finds it.
pub struct ReviewerFiles {
    /// Holds the snapshot, if there is one. Whoever created the directory removes it.
    directory: Scratch,
    /// The git tree under review.
    tree: Oid,
    kind: ReviewerFilesKind,
}

enum ReviewerFilesKind {
    /// The files come from git's objects, directly or through a snapshot.
    Objects {
        /// The commit that a snapshot has checked out.
        head: Option<Oid>,
        /// The changed files that exist in `tree`.
        changed: Vec<RepoPath>,
        /// The files whose diff the snapshot's git must not print.
        denied: Vec<RepoPath>,
        /// It is made when a CLI with a shell first needs it. The seal is what it is compared with
        /// after each call.
        snapshot: Box<OnceLock<Result<(Snapshot, Seal)>>>,
    },
    /// The reviewer works in the user's work tree.
    WorkTree {
        root: PathBuf,
        /// The files that must not change during a call.
        reviewed: HashSet<RepoPath>,
    },
}

impl ReviewerFiles {
    /// The files of `tree`, which a snapshot puts on top of the commit `head`. `files` are the
    /// change. In a snapshot, `git diff` prints no lines of the `denied` paths.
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

    /// The user's work tree, for `--in-place`. Fails unless the version on disk of each of `files`
    /// is the one under review. A verdict is void if one of `reviewed` changes during its call.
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

    /// The snapshot's directory. It is gone after the review, so it is stripped from the paths in
    /// the result.
    pub(super) fn temporary_roots(&self) -> Roots {
        Roots::new([&*self.directory.repo()])
    }

    pub(super) fn tree(&self) -> &Oid {
        &self.tree
    }

    /// Where a CLI with its usual tools works. The first call creates the snapshot.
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
                    made.map_err(|failure| failure.clone().with_scope(Scope::Review))?;
                Ok(Workdir::Prepared(snapshot.root().to_owned()))
            }
        }
    }

    /// Fails if the files changed during the call, whoever changed them. `touched` are the tracked
    /// files that the monitor saw change in the work tree.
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

/// Checks the place that a finding names against the reviewed files: whether the file and the lines
/// exist, and whether they are in the diff.
pub struct PlaceFinder<'a> {
    repo: &'a Repo,
    tree: &'a Oid,
    changed: &'a [ShownFile],
    /// The directory that an absolute path starts with.
    root: Roots,
    /// A cache. `None` is a file that cannot be read from `tree`.
    line_counts: Mutex<HashMap<RepoPath, Option<usize>>>,
}

impl<'a> PlaceFinder<'a> {
    /// `tree` is the new version, as a tree or a commit, and `changed` are the diffs that lead to
    /// it.
    pub(super) fn new(
        repo: &'a Repo,
        tree: &'a Oid,
        changed: &'a [ShownFile],
        root: Roots,
    ) -> Self {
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
            let bytes = self.repo.file_at(self.tree, path).ok()??;
            Some(bytes.split_inclusive(|byte| *byte == b'\n').count())
        })
    }
}
