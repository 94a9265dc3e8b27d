//! The directory in which a reviewer starts.

use std::path::{Path, PathBuf};

use super::scratch::Scratch;
use super::{Job, Workdir};
use crate::domain::error::Result;
use crate::git::Repo;
use crate::git::snapshot::{Snapshot, SnapshotSource};

pub struct StartDir {
    pub cwd: PathBuf,
    /// The user's repository, if `cwd` is in it or in `copy`.
    pub repo: Option<Repo>,
    /// The copy of that repository, for a CLI whose own sandbox is refused.
    pub copy: Option<Snapshot>,
}

impl StartDir {
    pub fn prepare(job: &Job, scratch: &Scratch) -> Result<Self> {
        let cwd = match &job.workdir {
            Workdir::Prepared(root) => {
                return Ok(Self { cwd: fs_err::canonicalize(root)?, repo: None, copy: None });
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
