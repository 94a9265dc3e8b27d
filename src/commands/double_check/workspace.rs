//! Our own copy of the repository. Only this program runs git in it, and nothing is checked out
//! there: models and checks get snapshots, whose git directories are never trusted afterwards.

use std::cell::Cell;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::failure::{blocked, unreachable};
use crate::base::error::{Context, Failure, Result};
use crate::change::Oid;
use crate::git::Repo;
use crate::git::carry::Span;
use crate::git::snapshot::{Snapshot, SnapshotSource};
use crate::github::types::Pull;
use crate::github::{GitHub, transport};
use crate::run::scratch::Scratch;
use crate::sys::files;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A pull request's change at one moment.
#[derive(Clone, Debug)]
pub struct PullChange {
    pub head: Oid,
    pub base_name: String,
    /// What the API gave as the base's commit, which may lag behind the tip.
    pub base_sha: String,
    pub base_tip: Oid,
    pub merge_base: Oid,
    pub patch_id: Option<Oid>,
}

impl PullChange {
    pub fn span(&self) -> Span<'_> {
        Span { base: &self.merge_base, head: &self.head }
    }
}

pub struct Workspace {
    pub repo: Repo,
    pub scratch: Scratch,
    directories: Cell<u32>,
    _lock: File,
}

impl Workspace {
    pub fn create(checkout: Option<&Repo>, pull: &Pull) -> Result<Self> {
        let scratch = Scratch::mint()?;
        let lock = scratch.own()?;
        let base = pull.base.repo.as_ref().context("GitHub names no base repository")?;
        let repo = Repo::create_private(&scratch.private(), checkout)?.with_origin(&base.clone_url);
        Ok(Self { repo, scratch, directories: Cell::new(0), _lock: lock })
    }

    pub fn fetch_branch(&self, name: &str) -> Result<Oid> {
        let local = format!("refs/remotes/origin/{name}");
        self.repo
            .fetch(&format!("+refs/heads/{name}:{local}"))
            .map_err(|error| unreachable(&format!("cannot fetch the base branch {name}"), error))?;
        self.repo.commit(&local)?.with_context(|| format!("git fetched no commit for {name}"))
    }

    /// Makes the commit available, if the base repository still has it.
    pub fn fetch_commit(&self, pull: &Pull, commit: &Oid) -> Result<()> {
        let Err(error) = self.repo.fetch(&format!("+{commit}:refs/commits/{commit}")) else {
            return Ok(());
        };
        // Not every server hands out a commit by its id.
        self.repo.fetch(&format!("+refs/pull/{}/head:refs/pull/head", pull.number))?;
        self.repo.commit(commit.as_str())?.map(drop).ok_or(error)
    }

    pub fn fetch_change(&self, pull: &Pull, head: &Oid) -> Result<PullChange> {
        let base_tip = self.fetch_branch(&pull.base.name)?;
        self.fetch_commit(pull, head)
            .map_err(|error| unreachable(&format!("cannot fetch the head {head}"), error))?;
        let base_name = pull.base.name.clone();
        let Some(merge_base) = self.repo.merge_base(&base_tip, head)? else {
            return Err(blocked(format!("the head shares no history with {base_name}")));
        };
        let patch_id = self.repo.patch_id(Span { base: &merge_base, head })?;
        Ok(PullChange {
            head: head.clone(),
            base_name,
            base_sha: pull.base.sha.clone(),
            base_tip,
            merge_base,
            patch_id,
        })
    }

    /// Makes available what a reviewer's git needs: each commit's diff, and all files of the head,
    /// the merge base and the base's tip.
    pub fn fetch_review_files(&self, change: &PullChange) -> Result<()> {
        let PullChange { head, merge_base, base_tip, .. } = change;
        let trees = [head, merge_base, base_tip].map(|commit| format!("{commit}^{{tree}}"));
        (self.repo.fetch_files(&trees))
            .and_then(|()| self.repo.fetch_files(&[format!("{merge_base}..{head}")]))
            .map_err(|error| unreachable("cannot fetch the files", error))
    }

    /// Where the pull request's own branch is, by git. `None` if it is gone.
    pub fn branch_tip(&self, pull: &Pull) -> Result<Option<Oid>> {
        let Some(repo) = &pull.head.repo else { return Ok(None) };
        self.repo.remote_ref(&repo.clone_url, &format!("refs/heads/{}", pull.head.name))
    }

    /// A path that nothing has used.
    pub fn fresh_path(&self, name: &str) -> Result<PathBuf> {
        files::create_private_dir(&self.scratch.repo())?;
        self.directories.set(self.directories.get() + 1);
        let parent = fs_err::canonicalize(self.scratch.repo())?;
        Ok(parent.join(format!("{name}-{}", self.directories.get())))
    }

    /// `tree` as files and index, on top of `head`.
    pub fn snapshot(&self, name: &str, head: &Oid, tree: &Oid) -> Result<Snapshot> {
        self.repo.fetch_files(&[tree.to_string()])?;
        let source = SnapshotSource::Tree { tree, head: Some(head), changed: &[] };
        Snapshot::create(&self.repo, &self.fresh_path(name)?, &source)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let _ = files::remove_tree(self.scratch.path());
    }
}

/// An open pull request, whose head GitHub's API and git agree on.
pub struct LiveHead {
    pub pull: Pull,
    pub head: Oid,
}

impl LiveHead {
    pub fn read(github: &GitHub<'_>, workspace: &Workspace) -> Result<Self> {
        let started = Instant::now();
        let mut pause = Duration::from_millis(250);
        loop {
            let live = Self::as_reported(github)?;
            let tip = match workspace.branch_tip(&live.pull) {
                // A private fork is closed to us, and we have not pushed to it either.
                Err(_) if live.pull.is_from_fork() => None,
                tip => tip.map_err(unreadable)?,
            };
            // After a push the API lags behind the branch, mostly for seconds.
            let Some(tip) = tip.filter(|tip| *tip != live.head) else { return Ok(live) };
            let Some(left) = github.timeouts().longest_wait.checked_sub(started.elapsed()) else {
                return Err(blocked(format!(
                    "the live head cannot be read: GitHub still reports {} while the branch is at {tip}",
                    live.head
                )));
            };
            transport::sleep(pause.min(left))?;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// The head that the API reports, without asking git.
    pub fn as_reported(github: &GitHub<'_>) -> Result<Self> {
        let name = format!("{}#{}", github.repo, github.number);
        let Some(pull) = github.pull().map_err(unreadable)? else {
            return Err(blocked(format!("{name} does not exist, or gh's login cannot see it")));
        };
        if pull.state != "open" {
            return Err(blocked(format!(
                "{name} is {}",
                if pull.merged { "merged" } else { "closed" }
            )));
        }
        match Oid::parse(&pull.head.sha).filter(|head| head.as_str().len() == 40) {
            Some(head) => Ok(Self { pull, head }),
            None => Err(blocked(format!(
                "the live head cannot be read: '{}' is no full commit id",
                pull.head.sha
            ))),
        }
    }
}

fn unreadable(error: Failure) -> Failure {
    unreachable("the live head cannot be read", error)
}
