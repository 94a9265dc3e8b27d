//! Directories under the OS temp dir: one for each prompt, each launch and each review.
//!
//! The scratch directory of a running `review`.
//!
//! Removing old scratch directories, and only ours.

pub mod record;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::record::LaunchRecord;
use crate::base::error::{Context, Result};
use crate::reviewer::registry::Reviewer;
use crate::sys::process_tree::ProcessTree;
use crate::sys::{files, process};

const PREFIX: &str = "rubber-duck-";
const PROMPT_PREFIX: &str = "rubber-duck-prompt-";
/// The name is run-review.mts's, so that each accepts the other's directories.
const MARKER: &str = ".minted-by-run-review";

/// How long a reviewer gets between TERM and KILL.
pub const GRACE: Duration = Duration::from_secs(3);

const SESSION_TRUSTED_FOR: Duration = Duration::from_secs(3600);

fn mint(prefix: &str) -> Result<PathBuf> {
    let parent = temp_dir();
    let mut builder = tempfile::Builder::new();
    builder.prefix(prefix).permissions(std::fs::Permissions::from_mode(0o700));
    let create = || -> std::io::Result<PathBuf> {
        let directory = builder.tempdir_in(&parent)?;
        File::create_new(directory.path().join(MARKER))?;
        Ok(directory.keep())
    };
    create().with_context(|| {
        format!("cannot create a directory in {}; set TMPDIR to a writable one", parent.display())
    })
}

fn temp_dir() -> PathBuf {
    let directory = std::env::temp_dir();
    if directory.as_os_str().is_empty() {
        "/tmp".into()
    } else {
        std::path::absolute(&directory).unwrap_or(directory)
    }
}

pub fn mint_prompt_dir() -> Result<PathBuf> {
    mint(PROMPT_PREFIX)
}

/// Whether `prepare` made the directory. The marker is the proof, not the place, so two shells need
/// not share a TMPDIR.
pub fn is_prompt_dir(directory: &Path) -> bool {
    let name = directory.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with(PROMPT_PREFIX))
        && directory.symlink_metadata().is_ok_and(|found| is_own_directory(&found))
        && has_marker(directory)
}

fn is_own_directory(metadata: &std::fs::Metadata) -> bool {
    metadata.is_dir() && metadata.uid() == nix::unistd::geteuid().as_raw()
}

fn has_marker(directory: &Path) -> bool {
    directory.join(MARKER).symlink_metadata().is_ok_and(|found| found.is_file())
}

/// The directory of one launch or one review, and the names of what it holds.
#[derive(Clone, Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn mint() -> Result<Self> {
        mint(PREFIX).map(Self)
    }

    pub fn at(directory: &Path) -> Self {
        Self(if directory.as_os_str().is_empty() { ".".into() } else { directory.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn prompt(&self) -> PathBuf {
        self.0.join("prompt.txt")
    }

    pub fn capture(&self, reviewer: Reviewer) -> PathBuf {
        self.0.join(reviewer.profile().capture_name)
    }

    pub fn stderr(&self) -> PathBuf {
        self.0.join("review.err")
    }

    pub fn record(&self) -> PathBuf {
        self.0.join("review.status")
    }

    pub fn job(&self) -> PathBuf {
        self.0.join("job.json")
    }

    /// Locked for as long as the process that owns the directory lives.
    pub fn lock(&self) -> PathBuf {
        self.0.join("owner.lock")
    }

    /// The snapshot, while the run lasts.
    pub fn repo(&self) -> PathBuf {
        self.0.join("repo")
    }

    /// The files that our tools would serve, for a CLI that reads with its own.
    pub fn served_head(&self) -> PathBuf {
        self.repo().join("head")
    }

    /// The base's version of the changed files, for a CLI that can run no git.
    pub fn served_base(&self) -> PathBuf {
        self.repo().join("base")
    }

    /// The folder in which a reviewer with our tools runs.
    pub fn empty(&self) -> PathBuf {
        self.private().join("empty")
    }

    /// Secrets and the reviewer's temp dir. It exists until everything has been cleaned up.
    pub fn private(&self) -> PathBuf {
        self.0.join("private")
    }

    /// The tag of this launch's processes: the same however the directory's path is spelled.
    pub fn id(&self) -> Result<String> {
        let real = fs_err::canonicalize(&self.0)?;
        Ok(crate::base::text::digest(real.as_os_str().as_encoded_bytes())[..24].to_owned())
    }

    /// Takes ownership. Whoever later finds the lock free and `private` present cleans up.
    pub fn own(&self) -> Result<File> {
        let lock = files::lock_within(files::open_lock(&self.lock())?, Duration::from_secs(2))
            .with_context(|| format!("{} is in use", self.0.display()))?;
        files::create_private_dir(&self.private())?;
        Ok(lock)
    }

    /// Removes what must not outlive the run, and says what stayed.
    pub fn clean_up(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for reviewer in Reviewer::all() {
            if let Err(error) = reviewer.adapter().save_state(&self.private()) {
                problems.push(format!(
                    "{reviewer}'s refreshed login was not saved ({error}); if it asks, log in again"
                ));
            }
        }
        for directory in [self.repo(), self.private()] {
            if let Err(error) = files::remove_tree(&directory) {
                problems.push(format!("{} not removed: {error}", directory.display()));
            }
        }
        problems
    }

    /// After its owner was killed: ends the reviewer and cleans up. Does nothing while the
    /// owner lives, or where it cleaned up itself.
    pub fn recover(&self) -> Vec<String> {
        if self.private().symlink_metadata().is_err() || !has_marker(&self.0) {
            return Vec::new();
        }
        // Shared, so that a second process that waits on the owner does not take us for it.
        let Some(_lock) =
            files::open_regular(&self.lock()).ok().filter(|lock| lock.try_lock_shared().is_ok())
        else {
            return Vec::new();
        };
        let pending =
            LaunchRecord::read(self).ok().flatten().filter(|record| record.status.is_none());
        if let Ok(id) = self.id() {
            // In time the pid may have led another session too, whose members are not ours.
            let age = self
                .record()
                .metadata()
                .and_then(|found| found.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let session = match (&pending, age) {
                (Some(record), Some(age)) if age < SESSION_TRUSTED_FOR => record.monitor,
                _ => None,
            };
            ProcessTree::orphaned(&id, session).end(GRACE);
        }
        let problems = self.clean_up();
        // Callers who only grep the record must see an end too.
        let _ = pending.map(|record| record.abandoned().write(self));
        problems
    }
}

/// Removing a snapshot of more files than this would be felt, so it happens in the background.
const QUICKLY_REMOVED: usize = 500;

/// A new directory that this process owns. Its snapshot is removed when it is dropped.
pub struct OwnedScratch {
    pub scratch: Scratch,
    lock: Option<File>,
}

impl OwnedScratch {
    pub fn create() -> Result<Self> {
        purge();
        let scratch = Scratch::at(&fs_err::canonicalize(Scratch::mint()?.path())?);
        Ok(Self { lock: Some(scratch.own()?), scratch })
    }

    fn clean_up_in_background(&self) -> Result<()> {
        process::detached_self(&["sweep".as_ref(), self.scratch.path().as_os_str()])?.spawn()?;
        Ok(())
    }
}

impl Drop for OwnedScratch {
    fn drop(&mut self) {
        let mut entries = walkdir::WalkDir::new(self.scratch.repo()).into_iter();
        let is_large = entries.nth(QUICKLY_REMOVED).is_some();
        drop(self.lock.take());
        if !is_large || self.clean_up_in_background().is_err() {
            // Whatever stays is met again by the next command's purge.
            self.scratch.clean_up();
        }
    }
}

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// Removes old directories, and cleans up after killed reviews. Returns what could not be done;
/// none of it is fatal.
pub fn purge() -> Vec<String> {
    let mut problems = Vec::new();
    for entry in std::fs::read_dir(temp_dir()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if !name.as_bytes().starts_with(PREFIX.as_bytes()) {
            continue;
        }
        // A directory entry's metadata is the link's own, never its target's.
        let Some(metadata) = entry.metadata().ok().filter(is_own_directory) else { continue };
        let scratch = Scratch::at(&entry.path());
        if !name.as_bytes().starts_with(PROMPT_PREFIX.as_bytes()) {
            problems.extend(scratch.recover());
        }
        let is_old = metadata
            .modified()
            .ok()
            .and_then(|time| time.elapsed().ok())
            .is_some_and(|age| age > KEPT_FOR);
        if is_old
            && is_ours(scratch.path())
            && !files::is_locked(&scratch.lock())
            && let Err(error) = files::remove_tree(scratch.path())
        {
            problems.push(format!("{} not removed: {error}", scratch.path().display()));
        }
    }
    problems
}

fn is_ours(directory: &Path) -> bool {
    has_marker(directory)
        || matches!(LaunchRecord::read(&Scratch::at(directory)), Ok(Some(_)))
        || std::fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none())
}
