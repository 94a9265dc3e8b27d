//! Where reviewers run: one sealed snapshot for all calls, or the user's work tree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::domain::change::{FileChange, Oid};
use crate::domain::error::{Failure, FailureKind, Result, refuse};
use crate::domain::path::RepoPath;
use crate::domain::roots::Roots;
use crate::domain::shown::ShownFile;
use crate::domain::skip::Omission;
use crate::git::Repo;
use crate::git::snapshot::{Seal, Snapshot, SnapshotSource};
use crate::run::Workdir;
use crate::run::scratch::Scratch;

pub struct Site {
    /// Holds the snapshots and the base's files. Its owner removes it.
    directory: Scratch,
    /// The content under review.
    tree: Oid,
    kind: SiteKind,
    /// The checkout of the commit before the change, if there is one.
    base_root: Option<PathBuf>,
    /// Further directories that reviewers may read.
    readable: Vec<PathBuf>,
    base_files: OnceLock<Result<PathBuf>>,
    head_files: OnceLock<Result<PathBuf>>,
}

enum SiteKind {
    Snapshot { snapshot: Snapshot, seal: Seal },
    WorkTree { root: PathBuf, reviewed: HashSet<RepoPath> },
}

impl Site {
    /// Checks `tree` out on top of `head`, and seals it. `files` are the change, and of those in
    /// `denied` git shows no diff.
    pub fn check_out<'a>(
        repo: &Repo,
        directory: &Scratch,
        tree: &Oid,
        head: Option<&Oid>,
        files: impl Iterator<Item = &'a FileChange>,
        denied: &[&RepoPath],
    ) -> Result<Self> {
        let present = files.filter(|file| file.new.is_some());
        let changed: Vec<RepoPath> = present.map(|file| file.path.clone()).collect();
        let source = SnapshotSource::Tree { tree, head, changed: &changed };
        let snapshot = Snapshot::create(repo, &directory.repo(), &source)?;
        snapshot.hide_diffs(denied)?;
        let seal = snapshot.seal()?;
        Ok(Self::new(directory, tree, SiteKind::Snapshot { snapshot, seal }))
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
        Ok(Self::new(directory, tree, SiteKind::WorkTree { root: repo.root.clone(), reviewed }))
    }

    fn new(directory: &Scratch, tree: &Oid, kind: SiteKind) -> Self {
        Self {
            directory: directory.clone(),
            tree: tree.clone(),
            kind,
            base_root: None,
            readable: Vec::new(),
            base_files: OnceLock::new(),
            head_files: OnceLock::new(),
        }
    }

    /// Also checks out the commit before the change, for reviewers to read.
    pub fn check_out_base(&mut self, repo: &Repo, commit: &Oid) -> Result<()> {
        let tree = repo.tree_of(commit)?;
        let source = SnapshotSource::Tree { tree: &tree, head: Some(commit), changed: &[] };
        let root = self.directory.path().join("merge-base");
        Snapshot::create(repo, &root, &source)?;
        self.allow_reading(root.clone());
        self.base_root = Some(root);
        Ok(())
    }

    pub fn allow_reading(&mut self, directory: PathBuf) {
        self.readable.push(directory);
    }

    pub fn root(&self) -> &Path {
        match &self.kind {
            SiteKind::Snapshot { snapshot, .. } => snapshot.root(),
            SiteKind::WorkTree { root, .. } => root,
        }
    }

    pub fn base_root(&self) -> Option<&Path> {
        self.base_root.as_deref()
    }

    /// The directories that are gone after the review, and so are kept out of its result. A file of
    /// the base is left as `base/NAME` or `merge-base/NAME`.
    pub(super) fn temporary_roots(&self) -> Roots {
        Roots::new([&*self.directory.repo(), self.directory.path()])
    }

    pub(super) fn tree(&self) -> &Oid {
        &self.tree
    }

    pub(super) fn workdir(&self) -> Workdir {
        match &self.kind {
            SiteKind::Snapshot { .. } => Workdir::Prepared(self.root().to_owned()),
            SiteKind::WorkTree { .. } => Workdir::WorkTree(self.root().to_owned()),
        }
    }

    /// The directory with the reviewed tree and nothing else. A work tree may have further edits, so
    /// a copy is made when it is first needed.
    pub(super) fn head_files(&self, repo: &Repo) -> Result<PathBuf> {
        if let SiteKind::Snapshot { snapshot, .. } = &self.kind {
            return Ok(snapshot.root().to_owned());
        }
        let copy = || {
            let source = SnapshotSource::Tree { tree: &self.tree, head: None, changed: &[] };
            Ok(Snapshot::create(repo, &self.directory.path().join("head"), &source)?
                .root()
                .to_owned())
        };
        self.head_files.get_or_init(copy).clone()
    }

    /// The directory with the base's version of each of `files`, for a reviewer that cannot run
    /// git. It is filled when it is first needed.
    pub(super) fn base_files(&self, repo: &Repo, files: &[ShownFile]) -> Result<PathBuf> {
        if let Some(root) = &self.base_root {
            return Ok(root.clone());
        }
        let fill = || {
            let directory = self.directory.path().join("base");
            fs_err::create_dir(&directory)?;
            let is_shown = |file: &&ShownFile| {
                !matches!(file.omitted, Some(Omission::Binary | Omission::Denied))
            };
            let text = files.iter().filter(is_shown);
            repo.write_old_versions(&Vec::from_iter(text.map(|file| &file.change)), &directory)?;
            Ok(directory)
        };
        self.base_files.get_or_init(fill).clone()
    }

    /// The directories outside the root that every reviewer may read.
    pub(super) fn readable(&self) -> Vec<PathBuf> {
        self.readable.clone()
    }

    /// Fails if the content has changed under the reviewer, whoever changed it. `touched` are
    /// the tracked files that a monitor saw change in the work tree.
    pub(super) fn check_unchanged(&self, touched: &[RepoPath]) -> Result<()> {
        match &self.kind {
            SiteKind::Snapshot { snapshot, seal } => {
                if let Some(path) = snapshot.first_change(seal, &self.tree)? {
                    let cause = format!(
                        "{} changed in the snapshot, so the verdict is void",
                        path.display()
                    );
                    let hint = "your own files are untouched by this; `rubber-duck doctor` shows how each reviewer is confined";
                    return Err(Failure::new(FailureKind::Wrote, cause).with_hint(hint));
                }
            }
            SiteKind::WorkTree { reviewed, .. } => {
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
