//! The index, and what on disk differs from it. Trees are made in a copy of it.
//!
//! Noticing that tracked files changed while a review ran in the user's work tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Git, Repo, fields, nul_terminated};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::secrets::names;
use crate::change::Oid;
use crate::sys::files;

impl Repo {
    /// Whether the caller's git uses another index than a reviewer's would.
    pub fn has_other_index(&self) -> bool {
        self.index != self.git_dir.join("index")
    }

    /// The tree that a commit would record now. The real index is neither locked nor written.
    pub fn index_tree(&self) -> Result<Oid> {
        self.scratch_index(true)?.git(&["write-tree"]).oid()
    }

    /// The untracked files that are secrets by their name, and not ignored.
    pub fn untracked_secrets(&self) -> Result<Vec<RepoPath>> {
        let others = ["ls-files", "-z", "--others", "--exclude-standard"];
        let listing = self.configured_git(&[], &others).bytes()?;
        Ok(fields(&listing).map(RepoPath::from_bytes).filter(names::is_secret).collect())
    }

    /// The tree of everything on disk that is neither ignored nor `left_out`. Those files are
    /// never hashed, so no snapshot can reach them among the objects.
    pub fn worktree_tree(&self, left_out: &[RepoPath]) -> Result<Oid> {
        let index = self.scratch_index(true)?;
        let mut add = vec!["add", "--all"];
        if !left_out.is_empty() {
            add.extend(["--pathspec-from-file=-", "--pathspec-file-nul"]);
        }
        let pathspecs = left_out.iter().map(|path| {
            OsString::from_iter([OsString::from(":(exclude,literal)"), path.to_os_string()])
        });
        // The user's attributes apply here, as they would in their own `git add`.
        self.configured_git(&["core.hooksPath=/dev/null"], &add)
            .env("GIT_INDEX_FILE", index.path())
            .input(nul_terminated(pathspecs))
            .bytes()?;
        index.git(&["write-tree"]).oid()
    }

    /// Files that are neither tracked nor ignored; a directory stands for all that it holds.
    pub fn untracked(&self) -> Result<Vec<RepoPath>> {
        let listing = self
            .configured_git(
                &[],
                &[
                    "ls-files",
                    "-z",
                    "--others",
                    "--exclude-standard",
                    "--directory",
                    "--no-empty-directory",
                ],
            )
            .bytes()?;
        Ok(fields(&listing).map(RepoPath::from_bytes).collect())
    }

    /// Whether `git add` would pass over this file, which is given from the root.
    pub fn ignores(&self, path: &str) -> Result<bool> {
        Ok(self.configured_git(&[], &["check-ignore", "--", path]).optional()?.is_some())
    }

    /// The tracked files that differ on disk from the index.
    pub fn unstaged(&self) -> Result<Vec<RepoPath>> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"];
        let listing = self.git(&status).args(["--ignore-submodules=dirty"]).bytes()?;
        let edited = fields(&listing).filter(|entry| entry.get(1) != Some(&b' '));
        Ok(edited.filter_map(|entry| entry.get(3..)).map(RepoPath::from_bytes).collect())
    }

    /// Whether the index is exactly this tree. False for one that git has pruned since.
    pub fn index_holds(&self, tree: &Oid) -> bool {
        self.staged_changes(tree.as_str()).is_ok_and(|changes| changes.is_empty())
    }

    pub(super) fn scratch_index(&self, as_copy: bool) -> Result<ScratchIndex<'_>> {
        let directory = files::temporary_directory()?;
        let scratch = ScratchIndex { repo: self, directory };
        if as_copy {
            self.copy_index(&scratch.path())?;
        }
        Ok(scratch)
    }

    pub(super) fn copy_index(&self, destination: &Path) -> Result<()> {
        let Some(mut source) = files::optional(fs_err::File::open(&self.index))? else {
            return Ok(());
        };
        let mut copy = fs_err::File::create(destination)?;
        std::io::copy(&mut source, &mut copy)?;
        // Git distrusts entries as new as the index itself, so the copy must not look newer.
        Ok(copy.file().set_modified(source.metadata()?.modified()?)?)
    }
}

pub(super) struct ScratchIndex<'a> {
    repo: &'a Repo,
    directory: TempDir,
}

impl ScratchIndex<'_> {
    fn path(&self) -> PathBuf {
        self.directory.path().join("index")
    }

    pub(super) fn git(&self, arguments: &[&str]) -> Git {
        self.repo.git(arguments).env("GIT_INDEX_FILE", self.path())
    }
}

/// Inode and change time. No program can set the latter, so an edit that was undone shows too.
type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    let metadata = path.symlink_metadata().ok().filter(|metadata| !metadata.is_dir())?;
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

pub struct Watch {
    repo: Repo,
    index: Stamp,
    listing: Vec<u8>,
    stamps: Vec<Stamp>,
}

impl Watch {
    pub fn start(repo: Repo) -> Result<Self> {
        let index = stamp(&repo.index);
        let listing = list(&repo)?;
        let stamps = entries(&listing).map(|(name, _)| stamp_in(&repo, name)).collect();
        Ok(Self { repo, index, listing, stamps })
    }

    /// The files that differ now, on disk or in the index.
    pub fn changed(&self) -> Result<Vec<RepoPath>> {
        let mut changed: BTreeSet<RepoPath> = entries(&self.listing)
            .zip(&self.stamps)
            .filter(|((name, _), before)| stamp_in(&self.repo, name) != **before)
            .map(|((name, _), _)| RepoPath::from_bytes(name))
            .collect();
        if stamp(&self.repo.index) != self.index {
            let listing = list(&self.repo)?;
            let [before, after] = [&self.listing, &listing]
                .map(|listing| entries(listing).collect::<BTreeMap<_, _>>());
            let differing = before
                .keys()
                .chain(after.keys())
                .filter(|name| before.get(*name) != after.get(*name));
            changed.extend(differing.map(|name| RepoPath::from_bytes(name)));
        }
        Ok(changed.into_iter().collect())
    }
}

fn stamp_in(repo: &Repo, name: &[u8]) -> Stamp {
    stamp(&repo.root.join(OsStr::from_bytes(name)))
}

fn list(repo: &Repo) -> Result<Vec<u8>> {
    repo.git(&["ls-files", "-z", "--stage"]).bytes()
}

/// Each entry's name, and its mode and id.
fn entries(listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    fields(listing).filter_map(|entry| {
        memchr::memchr(b'\t', entry).map(|tab| (&entry[tab + 1..], &entry[..tab]))
    })
}
