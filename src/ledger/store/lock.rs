//! The lock that allows one running `review` on each branch, whatever its track.
//!
//! It is a lock on a file beside the ledger, so it ends with its process. The file also tells other
//! commands which process that is, and what it is doing.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;

use super::{LedgerStore, database};
use crate::base::error::{Context, Result};
use crate::base::text;
use crate::sys::files;

/// How long to wait for the lock. Another command may have taken it for a moment, only to see
/// whether a review is running.
const LOCK_WAIT: Duration = Duration::from_millis(300);

/// The lock file starts with the pid, padded to this width. The review's latest activity follows.
const PID_WIDTH: usize = 10;
const ACTIVITY_BYTES: usize = 200;

/// The lock of the running review. A review of another branch has two: that branch's, and the
/// checked-out branch's.
pub struct ReviewLock(Vec<File>);

impl ReviewLock {
    /// Writes down what the review is doing, for `status` to print. Nothing depends on it, so
    /// errors are ignored.
    pub fn tell(&self, activity: &str) {
        let mut line =
            text::first_bytes(&text::one_line(activity), ACTIVITY_BYTES).as_bytes().to_vec();
        // The padding makes one write replace all of the previous one.
        line.resize(ACTIVITY_BYTES, b' ');
        for file in &self.0 {
            let _ = file.write_all_at(&line, PID_WIDTH as u64);
        }
    }
}

impl Drop for ReviewLock {
    fn drop(&mut self) {
        for file in &self.0 {
            let _ = file.set_len(0);
        }
    }
}

impl LedgerStore {
    /// A file name that is readable, and distinct for every branch.
    fn lock_path(&self) -> PathBuf {
        let name = self.branch.trim_start_matches("refs/heads/").chars().take(60);
        let readable: String =
            name.map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        self.path.with_file_name(format!("{readable}-{}.run", &text::digest(&self.branch)[..12]))
    }

    fn lock_file(&self) -> Result<File> {
        fs_err::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
        files::open_lock(&self.lock_path())
    }

    /// Makes this process the branch's running review. `None` while another review is running.
    pub fn lock_for_review(&self) -> Result<Option<ReviewLock>> {
        let checked_out = self.checked_out.as_deref().filter(|own| own.branch != self.branch);
        let locks = checked_out.into_iter().chain([self]).map(Self::lock);
        Ok(locks.collect::<Result<Option<_>>>()?.map(ReviewLock))
    }

    fn lock(&self) -> Result<Option<File>> {
        let file = self.lock_file().map_err(database::unwritable)?;
        match files::lock_within(file, LOCK_WAIT) {
            Ok(file) => {
                let blank = format!("{:PID_WIDTH$}{:ACTIVITY_BYTES$}", std::process::id(), "");
                file.write_all_at(blank.as_bytes(), 0).context("cannot store the result")?;
                Ok(Some(file))
            }
            Err(error) if error.kind() == std::io::ErrorKind::TimedOut => Ok(None),
            Err(error) => Err(error).context("cannot lock the ledger"),
        }
    }

    pub fn is_running(&self) -> bool {
        files::is_locked(&self.lock_path())
    }

    /// What the running review did last, and how long ago.
    pub fn activity(&self) -> Option<(String, Duration)> {
        let path = self.lock_path();
        let content = std::fs::read(&path).ok()?;
        let activity = String::from_utf8_lossy(content.get(PID_WIDTH..)?).trim().to_owned();
        let age = path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        (!activity.is_empty()).then_some((activity, age))
    }

    /// Waits until no review is running. Returns false if the time ran out.
    pub fn wait(&self, timeout: Duration) -> bool {
        files::wait_unlocked(&self.lock_path(), timeout)
    }

    /// The process of the running review. While the lock is taken, the pid cannot have been reused
    /// by another process.
    pub fn runner(&self) -> Option<Pid> {
        // A review that has only just taken the lock may not have written its pid yet.
        if self.wait(Duration::from_millis(50)) {
            return None;
        }
        let content = std::fs::read(self.lock_path()).ok()?;
        let pid = std::str::from_utf8(content.get(..PID_WIDTH)?).ok()?.trim().parse().ok()?;
        (pid > 1 && self.is_running()).then(|| Pid::from_raw(pid))
    }
}
