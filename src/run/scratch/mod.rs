//! rubber-duck's private directories under TMPDIR.
//!
//! Each call has one, for its job, prompt, capture and launch record ([`record`]). A review has one
//! for its snapshot, and `prepare` makes one for each prompt of the launcher.
//!
//! The process that uses a [`Scratch`] holds a lock in it. When its work ends it removes the copies
//! of files and logins, and leaves the rest for the user to inspect. [`cleanup`] does that for a
//! process that was killed, and removes the whole directory after a day.

pub mod cleanup;
pub mod record;

use std::fs::File;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::error::{Context, Result};
use crate::base::text;
use crate::reviewer::registry::Reviewer;
use crate::sys::files;

const PREFIX: &str = "rubber-duck-";
const PROMPT_PREFIX: &str = "rubber-duck-prompt-";
/// The marker file in every directory that rubber-duck creates. run-review.mts, the script that the
/// launcher replaces, uses the same name, so each accepts the other's directories.
const MARKER: &str = ".minted-by-run-review";
/// How long a reviewer gets between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(3);

/// The directory of one call or one review, and the paths of what it holds.
#[derive(Clone, Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    /// Creates a new directory.
    pub fn mint() -> Result<Self> {
        create_marked_dir(PREFIX).map(Self)
    }

    /// Refers to an existing directory.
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

    /// The launch record.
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

    /// The snapshot or other copy of the files, which the clean-up removes.
    pub fn repo(&self) -> PathBuf {
        self.0.join("repo")
    }

    /// The reviewed files, for a CLI that cannot have rubber-duck's tools and reads with its own.
    pub fn head_files(&self) -> PathBuf {
        self.repo().join("head")
    }

    /// The base's version of the changed files, for a CLI that cannot run git.
    pub fn base_files(&self) -> PathBuf {
        self.repo().join("base")
    }

    /// The folder in which a reviewer with rubber-duck's tools runs.
    pub fn empty(&self) -> PathBuf {
        self.private().join("empty")
    }

    /// Holds credentials and the reviewer's TMPDIR. It is removed last, so it exists for as long as
    /// there is something to clean up.
    pub fn private(&self) -> PathBuf {
        self.0.join("private")
    }

    /// The tag in the environment of this call's processes. It is the same however the directory's
    /// path is spelled.
    pub fn id(&self) -> Result<String> {
        let real = fs_err::canonicalize(&self.0)?;
        Ok(text::digest(real.as_os_str().as_encoded_bytes())[..24].to_owned())
    }

    /// Locks the directory for as long as the returned file is open. Whoever later finds the lock
    /// free and `private` still there cleans up.
    pub fn own(&self) -> Result<File> {
        let lock = files::lock_within(files::open_lock(&self.lock())?, Duration::from_secs(2))
            .with_context(|| format!("{} is in use", self.0.display()))?;
        files::create_private_dir(&self.private())?;
        Ok(lock)
    }

    /// Saves any refreshed login, and removes the copies of files and the credentials. Returns a
    /// message for each step that failed.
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
}

/// Creates a directory for a prompt file of the launcher.
pub fn mint_prompt_dir() -> Result<PathBuf> {
    create_marked_dir(PROMPT_PREFIX)
}

/// Whether `prepare` made the directory. Its name, owner and marker file decide, and not where it
/// lies, so two shells need not share a TMPDIR.
pub fn is_prompt_dir(directory: &Path) -> bool {
    let name = directory.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with(PROMPT_PREFIX))
        && directory.symlink_metadata().is_ok_and(|found| is_users_directory(&found))
        && has_marker(directory)
}

/// Creates a directory with a random name and a marker file, which only this user can read.
fn create_marked_dir(prefix: &str) -> Result<PathBuf> {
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

/// TMPDIR as an absolute path, or `/tmp` if it is empty.
fn temp_dir() -> PathBuf {
    let directory = std::env::temp_dir();
    if directory.as_os_str().is_empty() {
        "/tmp".into()
    } else {
        std::path::absolute(&directory).unwrap_or(directory)
    }
}

fn is_users_directory(metadata: &std::fs::Metadata) -> bool {
    metadata.is_dir() && metadata.uid() == nix::unistd::geteuid().as_raw()
}

fn has_marker(directory: &Path) -> bool {
    directory.join(MARKER).symlink_metadata().is_ok_and(|found| found.is_file())
}
