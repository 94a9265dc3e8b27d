//! The directory in which a reviewer starts, set up so that the change cannot choose the program.
//!
//! `claude` on the PATH may be a shim of asdf, Volta or another version manager. A shim looks at
//! the files in and above its working directory, and a line such as `nodejs path:tools` in
//! `.tool-versions` makes it start `tools/bin/claude`. A change could supply both files.
//!
//! codex and copilot therefore start in an [`EmptyFolder`], and a flag tells them where to work.
//! claude has no such flag, so [`LateFiles`] empties its folder before it starts. No shim reads its
//! stdin, so once the first byte of the prompt has been read, the real program is running. The
//! files are then moved back, before it gets the rest of the prompt.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::job::{Job, Workdir};
use super::scratch::Scratch;
use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::git::Repo;
use crate::git::snapshot::{Snapshot, SnapshotSource};
use crate::sys::{files, interrupt};

/// The job's `Workdir`, resolved to a directory that exists.
pub struct StartDir {
    pub cwd: PathBuf,
    /// The user's repository, if `cwd` is in it or in `copy`.
    pub repo: Option<Repo>,
    /// A copy of that repository, for a CLI whose own sandbox cannot start.
    pub copy: Option<Snapshot>,
}

impl StartDir {
    /// Creates the directory if necessary. `empty` is an empty folder.
    pub fn prepare(job: &Job, scratch: &Scratch, empty: &Path) -> Result<Self> {
        let prepared =
            |root: &Path| Ok(Self { cwd: fs_err::canonicalize(root)?, repo: None, copy: None });
        let cwd = match &job.workdir {
            Workdir::Prepared(root) => return prepared(root),
            Workdir::Empty => return prepared(empty),
            Workdir::ServedFiles => {
                files::create_private_dir(&scratch.head_files())?;
                return prepared(&scratch.head_files());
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

    /// The top directory of the files that the reviewer works in.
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

/// An empty folder with no file of the change above it. Version managers and CLIs look upwards for
/// their settings, so the folder is made in `/tmp` if TMPDIR lies in the checkout.
pub struct EmptyFolder {
    pub path: PathBuf,
    /// Removes the folder in `/tmp` when this is dropped.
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

/// Fails if `folder` lies in the user's checkout. A shim also looks in the directories above, and
/// the user's files there cannot be set aside.
pub fn check_outside_checkout(folder: &Path, checkout: &Path) -> Result<()> {
    if !folder.starts_with(checkout) || !checkout.join(".git").exists() {
        return Ok(());
    }
    let reason =
        "TMPDIR lies in the checkout, where the change could choose the program that is started";
    Err(Failure::new(FailureKind::Policy, reason).with_hint("set TMPDIR to another directory"))
}

/// The files of a folder, set aside until the program that starts there is running.
#[derive(Clone)]
pub struct LateFiles {
    folder: PathBuf,
    aside: PathBuf,
}

impl LateFiles {
    /// Moves everything from `folder` into the new directory `aside`. Only `.git` stays, since
    /// rubber-duck made it and the change has no say in it.
    pub fn hold_back(folder: &Path, aside: PathBuf) -> io::Result<Self> {
        fs_err::create_dir(&aside)?;
        move_entries(folder, &aside)?;
        Ok(Self { folder: folder.to_owned(), aside })
    }

    /// Moves the files back. It does nothing the second time.
    pub fn bring_back(&self) -> io::Result<()> {
        move_entries(&self.aside, &self.folder)
    }

    /// Sends the prompt, and brings the files back once the program has read the first byte.
    /// `stdin` is a copy of the program's end of the pipe, which is readable until then.
    pub fn send(&self, prompt: &[u8], pipe: &mut PipeWriter, stdin: PipeReader) -> io::Result<()> {
        let (first, rest) = prompt.split_at(prompt.len().min(1));
        pipe.write_all(first)?;
        while interrupt::readable(&[stdin.as_fd()], Some(Duration::ZERO))[0] {
            std::thread::sleep(Duration::from_millis(2));
        }
        drop(stdin);
        self.bring_back()?;
        pipe.write_all(rest)
    }
}

fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    let entries = fs_err::read_dir(from)?.collect::<io::Result<Vec<_>>>()?;
    for entry in entries.iter().filter(|entry| entry.file_name() != ".git") {
        fs_err::rename(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}
