//! The ledger on disk: one file for each worktree and branch, under the git directory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::domain::error::{Context, Result, refuse};
use crate::domain::ledger::{Ledger, VERSION};
use crate::domain::text;
use crate::git::Repo;
use crate::sys::files;

const LOCK_WAIT: Duration = Duration::from_secs(60);
/// Long enough to outlast another command's glance at the lock.
const CLAIM_WAIT: Duration = Duration::from_millis(300);

#[derive(Serialize, Deserialize)]
struct Stored<L> {
    version: u64,
    branch: String,
    ledger: L,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

pub struct Store {
    branch: String,
    /// The path of its files, without their extension.
    stem: PathBuf,
    /// The ledger under an earlier name of the branch, until the first write moves it.
    inherited: Option<PathBuf>,
}

/// Held by the one `review` that is running.
pub struct Claim(File);

impl Store {
    pub fn of(repo: &Repo) -> Result<Self> {
        // During a rebase HEAD is detached, but the work is still the branch's.
        let rebased = || {
            let names = ["rebase-merge/head-name", "rebase-apply/head-name"];
            let name = names
                .iter()
                .find_map(|name| std::fs::read_to_string(repo.git_dir.join(name)).ok())?;
            name.starts_with("refs/").then(|| name.trim_end().to_owned())
        };
        let branch = repo.head_ref()?.or_else(rebased).unwrap_or_else(|| "HEAD".to_owned());
        let directory = repo.git_dir.join("rubber-duck");
        let mut store = Self::named(&directory, branch);
        if store.branch != "HEAD" && directory.exists() && !store.own_file().exists() {
            store.inherited = (repo.former_names(&store.branch)?.into_iter())
                .map(|name| Self::named(&directory, name).own_file())
                .find(|ledger| ledger.exists());
        }
        Ok(store)
    }

    fn named(directory: &Path, branch: String) -> Self {
        Self { stem: directory.join(file_stem(&branch)), branch, inherited: None }
    }

    fn own_file(&self) -> PathBuf {
        self.stem.with_extension("json")
    }

    fn inherited_file(&self) -> Option<PathBuf> {
        if self.own_file().exists() { None } else { self.inherited.clone() }
    }

    pub fn read(&self) -> Result<Ledger> {
        let path = self.inherited_file().unwrap_or_else(|| self.own_file());
        let Some(json) = files::optional(fs_err::read(&path))? else {
            return Ok(Ledger::default());
        };
        let parsed = serde_json::from_slice::<Stored<Ledger>>(&json);
        let version = match &parsed {
            Ok(stored) => Some(stored.version),
            Err(_) => serde_json::from_slice::<Header>(&json).ok().map(|header| header.version),
        };
        if let Some(version) = version.filter(|version| *version > VERSION) {
            let message = format!(
                "the ledger {} is from a newer rubber-duck (format {version}; this one reads {VERSION})",
                path.display()
            );
            return Err(refuse(message, "upgrade rubber-duck; the file is left as it is"));
        }
        parsed.map(|stored| stored.ledger).map_err(|error| {
            let message = format!("the ledger {} is damaged: {error}", path.display());
            refuse(message, "it is left as it is; restore it, or move it aside and review again, which forgets its open findings")
        })
    }

    /// Reads, changes and replaces the ledger under its lock. An error stores nothing.
    pub fn update<T>(&self, change: impl FnOnce(&mut Ledger, Timestamp) -> Result<T>) -> Result<T> {
        let _lock = files::lock_within(self.lock_file("lock")?, LOCK_WAIT)
            .context("cannot lock the ledger")?;
        let mut ledger = self.read()?;
        let now = Timestamp::now();
        let result = change(&mut ledger, now)?;
        ledger.settle(now);
        let stored = Stored { version: VERSION, branch: self.branch.clone(), ledger };
        if let Some(inherited) = self.inherited_file() {
            files::optional(fs_err::rename(inherited, self.own_file()))?;
        }
        files::replace(&self.own_file(), &serde_json::to_vec(&stored)?)?;
        Ok(result)
    }

    fn lock_file(&self, extension: &str) -> Result<File> {
        let directory = self.stem.parent().unwrap_or(&self.stem);
        let opened = fs_err::create_dir_all(directory)
            .map_err(Into::into)
            .and_then(|()| files::open_lock(&self.stem.with_extension(extension)));
        opened.map_err(|error| {
            refuse(
                format!("cannot store the result: {error}"),
                "make the git directory writable, or run outside the sandbox that protects it",
            )
        })
    }

    /// Makes this process the branch's running review. `None` while another review is running.
    pub fn claim(&self) -> Result<Option<Claim>> {
        match files::lock_within(self.lock_file("run")?, CLAIM_WAIT) {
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
        files::is_locked(&self.stem.with_extension("run"))
    }

    /// Waits until no review is running. False when time ran out.
    pub fn wait(&self, timeout: Duration) -> bool {
        files::wait_unlocked(&self.stem.with_extension("run"), timeout)
    }

    /// The process of the running review. The lock vouches that the pid is still its own.
    pub fn runner(&self) -> Option<Pid> {
        // A review that has only just taken the lock may not have written its pid yet.
        if self.wait(Duration::from_millis(50)) {
            return None;
        }
        let pid =
            std::fs::read_to_string(self.stem.with_extension("run")).ok()?.trim().parse().ok()?;
        (pid > 1 && self.is_running()).then(|| Pid::from_raw(pid))
    }
}

/// A file name that is readable, and distinct for every branch.
fn file_stem(branch: &str) -> String {
    let name = branch.trim_start_matches("refs/heads/").chars().take(60);
    let readable: String = name.map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("{readable}-{}", &text::digest(branch)[..12])
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}
