//! A note of what is being posted, so that a run after a crash finishes the same ending: half
//! changed labels no longer tell which one it was.
//!
//! It lives in the user's cache, since the working directory may be the pull request's own
//! files. It is only ever believed together with the receipt on GitHub, and where it cannot be
//! kept, the next run reviews again.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::publication::Publication;
use crate::base::error::{Failure, Result};
use crate::base::text;
use crate::github::{GitHub, transport};
use crate::sys::files;

pub struct Journal(Option<PathBuf>);

impl Journal {
    pub fn of(github: &GitHub<'_>) -> Self {
        let host = github.repo.host.clone().or(std::env::var("GH_HOST").ok());
        let host = host.unwrap_or_else(|| "github.com".to_owned());
        let name = text::digest(format!("{host}/{}#{}", github.repo, github.number).to_lowercase());
        let directory = files::cache_dir().map(|cache| cache.join("double-check"));
        let usable = directory.filter(|directory| files::create_private_dir(directory).is_ok());
        Self(usable.map(|directory| directory.join(&name[..32])))
    }

    /// Keeps two runs on this machine from both finding no comment and both posting one.
    pub fn lock(&self, longest_wait: Duration) -> Result<Option<File>> {
        let lock = self.0.as_ref().map(|path| files::open_lock(&path.with_extension("lock")));
        let Some(Ok(lock)) = lock else { return Ok(None) };
        let started = Instant::now();
        while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            if started.elapsed() > longest_wait {
                return Err(Failure::system("another run is still posting to this pull request"));
            }
            transport::sleep(Duration::from_millis(100))?;
        }
        Ok(Some(lock))
    }

    pub fn save(&self, publication: &Publication) {
        if let (Some(path), Ok(json)) = (&self.0, serde_json::to_vec(publication)) {
            let _ = files::replace(path, &json);
        }
    }

    pub fn unfinished(&self) -> Option<Publication> {
        serde_json::from_slice(&std::fs::read(self.0.as_ref()?).ok()?).ok()
    }

    pub fn end(&self) {
        if let Some(path) = &self.0 {
            let _ = std::fs::remove_file(path);
        }
    }
}
