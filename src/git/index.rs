//! The index and the work tree: turning them into git trees, and noticing when they change.
//!
//! A review fixes its change as the id of a tree, so that the user can go on editing. Git builds a
//! tree from an index, and locks and rewrites that index as it does so. Trees are therefore built
//! in a `ScratchIndex`, and the user's own index is never touched.
//!
//! `Watch` detects whether a tracked file changed while a reviewer ran in the user's work tree.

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
    /// Whether `GIT_INDEX_FILE` names another index than the usual one, as it does in a hook of
    /// `git commit -a`. A reviewer's own git does not get that variable, so it sees the usual
    /// index.
    pub fn has_other_index(&self) -> bool {
        self.index != self.git_dir.join("index")
    }

    /// The tree that a commit would record now. The real index is neither locked nor written.
    pub fn index_tree(&self) -> Result<Oid> {
        self.scratch_index(true)?.git(&["write-tree"]).oid()
    }

    /// The untracked files that are not ignored and whose names mark them as secrets, such as
    /// `.env`.
    pub fn untracked_secrets(&self) -> Result<Vec<RepoPath>> {
        let others = ["ls-files", "-z", "--others", "--exclude-standard"];
        let listing = self.configured_git(&[], &others).bytes()?;
        Ok(fields(&listing).map(RepoPath::from_bytes).filter(names::is_secret).collect())
    }

    /// The tree of all files on disk, except those that are ignored or in `left_out`. Git never
    /// stores those as objects, so a snapshot, which borrows the objects, cannot reach them.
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

    /// The files that are neither tracked nor ignored. A directory that is untracked as a whole is
    /// listed in place of its files.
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

    /// Whether git ignores the file, so that `git add` would skip it. `path` is relative to the
    /// root.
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

    /// Whether the index has exactly the files of `tree`. It is false if git has pruned that tree.
    pub fn index_holds(&self, tree: &Oid) -> bool {
        self.staged_changes(tree.as_str()).is_ok_and(|changes| changes.is_empty())
    }

    /// A temporary index, which starts as a copy of the real one if `as_copy`, and otherwise empty.
    pub(super) fn scratch_index(&self, as_copy: bool) -> Result<ScratchIndex<'_>> {
        let directory = files::temporary_directory()?;
        let scratch = ScratchIndex { repo: self, directory };
        if as_copy {
            self.copy_index(&scratch.path())?;
        }
        Ok(scratch)
    }

    /// Copies the index to `destination`. It does nothing in a new repository, which has no index
    /// yet.
    pub(super) fn copy_index(&self, destination: &Path) -> Result<()> {
        let Some(mut source) = files::optional(fs_err::File::open(&self.index))? else {
            return Ok(());
        };
        let mut copy = fs_err::File::create(destination)?;
        std::io::copy(&mut source, &mut copy)?;
        // Git rereads a file that is as new as the index, since its timestamp could hide an edit.
        // With a newer time on the copy, git would miss such an edit.
        Ok(copy.file().set_modified(source.metadata()?.modified()?)?)
    }
}

/// An index in a temporary directory, which is deleted when this is dropped.
pub(super) struct ScratchIndex<'a> {
    repo: &'a Repo,
    directory: TempDir,
}

impl ScratchIndex<'_> {
    fn path(&self) -> PathBuf {
        self.directory.path().join("index")
    }

    /// A git command that uses this index in place of the real one.
    pub(super) fn git(&self, arguments: &[&str]) -> Git {
        self.repo.git(arguments).env("GIT_INDEX_FILE", self.path())
    }
}

/// A file's inode and its ctime in seconds and nanoseconds, or `None` if there is no such file. A
/// program cannot set the ctime, so even an edit that was undone changes the stamp.
type Stamp = Option<(u64, i64, i64)>;

/// The state of the tracked files at one moment, from which `changed` finds later writes.
pub struct Watch {
    repo: Repo,
    index: Stamp,
    /// The output of `list_index`.
    listing: Vec<u8>,
    /// One stamp for each entry of `listing`.
    stamps: Vec<Stamp>,
}

impl Watch {
    pub fn start(repo: Repo) -> Result<Self> {
        let index = stamp(&repo.index);
        let listing = list_index(&repo)?;
        let stamps = index_entries(&listing).map(|(name, _)| stamp_in(&repo, name)).collect();
        Ok(Self { repo, index, listing, stamps })
    }

    /// The files that have changed since `start`, on disk or in the index.
    pub fn changed(&self) -> Result<Vec<RepoPath>> {
        let mut changed: BTreeSet<RepoPath> = index_entries(&self.listing)
            .zip(&self.stamps)
            .filter(|((name, _), before)| stamp_in(&self.repo, name) != **before)
            .map(|((name, _), _)| RepoPath::from_bytes(name))
            .collect();
        // `git status` rewrites the index without staging anything, so the entries are compared.
        if stamp(&self.repo.index) != self.index {
            let listing = list_index(&self.repo)?;
            let [before, after] = [&self.listing, &listing]
                .map(|listing| index_entries(listing).collect::<BTreeMap<_, _>>());
            let differing = before
                .keys()
                .chain(after.keys())
                .filter(|name| before.get(*name) != after.get(*name));
            changed.extend(differing.map(|name| RepoPath::from_bytes(name)));
        }
        Ok(changed.into_iter().collect())
    }
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.symlink_metadata().ok().filter(|metadata| !metadata.is_dir())?;
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

fn stamp_in(repo: &Repo, name: &[u8]) -> Stamp {
    stamp(&repo.root.join(OsStr::from_bytes(name)))
}

fn list_index(repo: &Repo) -> Result<Vec<u8>> {
    repo.git(&["ls-files", "-z", "--stage"]).bytes()
}

/// Splits the output of `list_index` into each entry's name and the rest: its mode, id and stage.
fn index_entries(listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    fields(listing).filter_map(|entry| {
        memchr::memchr(b'\t', entry).map(|tab| (&entry[tab + 1..], &entry[..tab]))
    })
}
