//! Directories under the OS temp dir: one for each prompt, each launch and each review.
//!
//! The scratch directory of a running `review`.
//!
//! Removing old scratch directories, and only ours.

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
/// The name is run-review.mts's, so that each accepts the other's directories.
const MARKER: &str = ".minted-by-run-review";

/// How long a reviewer gets between TERM and KILL.
pub const GRACE: Duration = Duration::from_secs(3);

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
        Ok(text::digest(real.as_os_str().as_encoded_bytes())[..24].to_owned())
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
}
