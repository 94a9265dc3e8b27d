//! Cleans up scratch directories: after a review, after a killed process, and when they are old.

use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use super::record::LaunchRecord;
use super::{GRACE, PREFIX, PROMPT_PREFIX, Scratch, has_marker, is_users_directory, temp_dir};
use crate::base::error::Result;
use crate::sys::process_tree::ProcessTree;
use crate::sys::{files, process};

/// How long a directory, and so its capture, is kept.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
/// For this long after the launch record was written, a process in the dead monitor's session is
/// taken to be the reviewer's.
const SESSION_TRUSTED_FOR: Duration = Duration::from_secs(3600);
/// Removing a snapshot with more files than this would delay the result, so it happens in the
/// background.
const QUICKLY_REMOVED: usize = 500;

/// A new scratch directory that this process has locked. Dropping it removes the snapshot and the
/// private files.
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
        // The background process cleans up only if the lock is free.
        drop(self.lock.take());
        if !is_large || self.clean_up_in_background().is_err() {
            // Whatever cannot be removed is tried again by a later `purge`.
            self.scratch.clean_up();
        }
    }
}

/// Removes old scratch directories, and cleans up after killed processes. Returns a message for
/// each step that failed, none of which is fatal.
pub fn purge() -> Vec<String> {
    let mut problems = Vec::new();
    for entry in std::fs::read_dir(temp_dir()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if !name.as_bytes().starts_with(PREFIX.as_bytes()) {
            continue;
        }
        // A directory entry's metadata is the link's own, never its target's.
        let Some(metadata) = entry.metadata().ok().filter(is_users_directory) else { continue };
        let scratch = Scratch::at(&entry.path());
        if !name.as_bytes().starts_with(PROMPT_PREFIX.as_bytes()) {
            problems.extend(scratch.recover());
        }
        if age_of(&metadata).is_some_and(|age| age > KEPT_FOR)
            && is_removable(scratch.path())
            && !files::is_locked(&scratch.lock())
            && let Err(error) = files::remove_tree(scratch.path())
        {
            problems.push(format!("{} not removed: {error}", scratch.path().display()));
        }
    }
    problems
}

fn age_of(metadata: &Metadata) -> Option<Duration> {
    metadata.modified().ok()?.elapsed().ok()
}

/// Whether a directory with rubber-duck's prefix may be removed: it has the marker file or a launch
/// record, or it is empty.
fn is_removable(directory: &Path) -> bool {
    has_marker(directory)
        || matches!(LaunchRecord::read(&Scratch::at(directory)), Ok(Some(_)))
        || std::fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none())
}

impl Scratch {
    /// Ends the reviewer and cleans up, in place of an owner that was killed. It does nothing while
    /// the owner lives, or if the owner has cleaned up. Returns a message for each step that
    /// failed.
    pub fn recover(&self) -> Vec<String> {
        if self.private().symlink_metadata().is_err() || !has_marker(&self.0) {
            return Vec::new();
        }
        // The lock is shared, so that another process that waits for the owner does not mistake us
        // for it.
        let Some(_lock) =
            files::open_regular(&self.lock()).ok().filter(|lock| lock.try_lock_shared().is_ok())
        else {
            return Vec::new();
        };
        let pending =
            LaunchRecord::read(self).ok().flatten().filter(|record| record.status.is_none());
        if let Ok(id) = self.id() {
            // Pids are reused. After a long time, a session with the monitor's id may be a
            // stranger's.
            let age = self.record().metadata().ok().as_ref().and_then(age_of);
            let session = match (&pending, age) {
                (Some(record), Some(age)) if age < SESSION_TRUSTED_FOR => record.monitor,
                _ => None,
            };
            ProcessTree::orphaned(&id, session).end(GRACE);
        }
        let problems = self.clean_up();
        // A script that only greps the launch record for a status must see that the call is over.
        let _ = pending.map(|record| record.abandoned().write(self));
        problems
    }
}
