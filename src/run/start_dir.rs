//! The directory in which a reviewer starts.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::job::{Job, Workdir};
use super::scratch::Scratch;
use crate::base::error::{Context, Result};
use crate::git::Repo;
use crate::git::snapshot::{Snapshot, SnapshotSource};
use crate::sys::files;

pub struct StartDir {
    pub cwd: PathBuf,
    /// The user's repository, if `cwd` is in it or in `copy`.
    pub repo: Option<Repo>,
    /// The copy of that repository, for a CLI whose own sandbox is refused.
    pub copy: Option<Snapshot>,
}

impl StartDir {
    /// `empty` is a folder that holds nothing.
    pub fn prepare(job: &Job, scratch: &Scratch, empty: &Path) -> Result<Self> {
        let ours =
            |root: &Path| Ok(Self { cwd: fs_err::canonicalize(root)?, repo: None, copy: None });
        let cwd = match &job.workdir {
            Workdir::Prepared(root) => return ours(root),
            Workdir::Empty => return ours(empty),
            Workdir::ServedFiles => {
                files::create_private_dir(&scratch.served_head())?;
                return ours(&scratch.served_head());
            }
            Workdir::WorkTree(root) => fs_err::canonicalize(root)?,
            Workdir::Caller => std::env::current_dir()?,
        };
        match Repo::find(Path::new("."))? {
            Some(repo) if job.sandbox_refusal().is_some() => {
                let copy = Snapshot::create(&repo, &scratch.repo(), &SnapshotSource::Index)?;
                let relative = cwd.strip_prefix(&repo.root).unwrap_or(Path::new(""));
                let cwd = fs_err::canonicalize(copy.counterpart(relative))?;
                Ok(Self { cwd, repo: Some(repo), copy: Some(copy) })
            }
            repo => Ok(Self { cwd, repo, copy: None }),
        }
    }

    /// The top of the content that the reviewer works in.
    pub fn root(&self) -> &Path {
        match (&self.copy, &self.repo) {
            (Some(copy), _) => copy.root(),
            (None, Some(repo)) => &repo.root,
            (None, None) => &self.cwd,
        }
    }

    /// The user's repository, if the reviewer runs in its work tree.
    pub fn work_tree(&self) -> Option<&Repo> {
        if self.copy.is_some() { None } else { self.repo.as_ref() }
    }
}

/// A folder that holds nothing, and that has no file of the change above it. Version managers and CLIs look
/// upwards for their settings, so it is made elsewhere if TMPDIR lies in the checkout.
pub struct EmptyFolder {
    pub path: PathBuf,
    _elsewhere: Option<TempDir>,
}

impl EmptyFolder {
    pub fn create(job: &Job, scratch: &Scratch) -> Result<Self> {
        files::create_private_dir(&scratch.empty())?;
        let path = fs_err::canonicalize(scratch.empty())?;
        if !job.is_our_prompt() || !path.starts_with(&job.project.root) {
            return Ok(Self { path, _elsewhere: None });
        }
        let elsewhere = tempfile::tempdir_in("/tmp").context(
            "TMPDIR lies in the checkout and /tmp cannot be used; set TMPDIR to another directory",
        )?;
        Ok(Self { path: fs_err::canonicalize(&elsewhere)?, _elsewhere: Some(elsewhere) })
    }
}
