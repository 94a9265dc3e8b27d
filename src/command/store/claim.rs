//! The lock that makes one `review` the running one of its branch.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;

use super::{Store, database};
use crate::domain::error::{Context, Result};
use crate::domain::text;
use crate::sys::files;

/// Long enough to outlast another command's glance at the lock.
const CLAIM_WAIT: Duration = Duration::from_millis(300);

/// Held by the one `review` that is running.
pub struct Claim(File);

impl Store {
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
    pub fn claim(&self) -> Result<Option<Claim>> {
        let file = self.lock_file().map_err(database::unwritable)?;
        match files::lock_within(file, CLAIM_WAIT) {
            Ok(file) => {
                file.write_all_at(format!("{:10}", std::process::id()).as_bytes(), 0)
                    .context("cannot store the result")?;
                Ok(Some(Claim(file)))
            }
            Err(error) if error.kind() == std::io::ErrorKind::TimedOut => Ok(None),
            Err(error) => Err(error).context("cannot lock the ledger"),
        }
    }

    pub fn is_running(&self) -> bool {
        files::is_locked(&self.lock_path())
    }

    /// Waits until no review is running. False when time ran out.
    pub fn wait(&self, timeout: Duration) -> bool {
        files::wait_unlocked(&self.lock_path(), timeout)
    }

    /// The process of the running review. The lock vouches that the pid is still its own.
    pub fn runner(&self) -> Option<Pid> {
        // A review that has only just taken the lock may not have written its pid yet.
        if self.wait(Duration::from_millis(50)) {
            return None;
        }
        let pid = std::fs::read_to_string(self.lock_path()).ok()?.trim().parse().ok()?;
        (pid > 1 && self.is_running()).then(|| Pid::from_raw(pid))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}
