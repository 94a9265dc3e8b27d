//! The private copy of the repository in which a double-check works, and the pull request's head.
//!
//! Only rubber-duck runs git in this copy, and nothing is checked out there. Models and checks get
//! snapshots instead. They could plant a hook or a setting in a snapshot's git directory, so that
//! directory is never trusted afterwards.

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

/// The longest pause between two looks at a head for which the API lags behind.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A pull request's change at one moment.
#[derive(Clone, Debug)]
pub struct PullChange {
    pub head: Oid,
    pub base_name: String,
    /// The base commit that the API reported, which may lag behind `base_tip`.
    pub base_sha: String,
    /// The tip of the base branch, as git fetched it.
    pub base_tip: Oid,
    pub merge_base: Oid,
    pub patch_id: Option<Oid>,
}

impl PullChange {
    pub fn span(&self) -> Span<'_> {
        Span { base: &self.merge_base, head: &self.head }
    }
}

/// The private repository and the scratch directory around it, which is deleted on drop.
pub struct Workspace {
    pub repo: Repo,
    pub scratch: Scratch,
    /// How many paths `fresh_path` has handed out.
    directories: Cell<u32>,
    _lock: File,
}

impl Workspace {
    /// Creates an empty repository, which borrows the objects of the user's `checkout` if it can.
    pub fn create(checkout: Option<&Repo>, pull: &Pull) -> Result<Self> {
        let scratch = Scratch::mint()?;
        let lock = scratch.own()?;
        let base = pull.base.repo.as_ref().context("GitHub names no base repository")?;
        let repo = Repo::create_private(&scratch.private(), checkout)?.with_origin(&base.clone_url);
        Ok(Self { repo, scratch, directories: Cell::new(0), _lock: lock })
    }

    /// Fetches all commits of a branch of the base repository, and returns its tip.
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

    /// Fetches the base branch and `head`, and works out the change between them.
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

    /// Fetches what a reviewer's git needs: the files in each commit's diff, and all files of the
    /// head, the merge base and the tip of the base branch.
    pub fn fetch_review_files(&self, change: &PullChange) -> Result<()> {
        let PullChange { head, merge_base, base_tip, .. } = change;
        let trees = [head, merge_base, base_tip].map(|commit| format!("{commit}^{{tree}}"));
        (self.repo.fetch_files(&trees))
            .and_then(|()| self.repo.fetch_files(&[format!("{merge_base}..{head}")]))
            .map_err(|error| unreachable("cannot fetch the files", error))
    }

    /// Asks git, rather than the API, for the tip of the pull request's own branch. `None` if the
    /// branch is gone.
    pub fn branch_tip(&self, pull: &Pull) -> Result<Option<Oid>> {
        let Some(repo) = &pull.head.repo else { return Ok(None) };
        self.repo.remote_ref(&repo.clone_url, &format!("refs/heads/{}", pull.head.name))
    }

    /// A new path in the scratch directory, such as `check-2`. Nothing is created at that path.
    pub fn fresh_path(&self, name: &str) -> Result<PathBuf> {
        files::create_private_dir(&self.scratch.repo())?;
        self.directories.set(self.directories.get() + 1);
        let parent = fs_err::canonicalize(self.scratch.repo())?;
        Ok(parent.join(format!("{name}-{}", self.directories.get())))
    }

    /// Makes a checkout whose `HEAD` is `head`, and whose files and index are `tree`.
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

/// An open pull request and its current head.
pub struct LiveHead {
    pub pull: Pull,
    pub head: Oid,
}

impl LiveHead {
    /// Reads the head from the API, and waits until it is the one that git sees on the branch.
    /// After a push the API lags behind the branch, mostly for seconds.
    pub fn read(github: &GitHub<'_>, workspace: &Workspace) -> Result<Self> {
        let started = Instant::now();
        let mut pause = Duration::from_millis(250);
        loop {
            let live = Self::as_reported(github)?;
            let tip = match workspace.branch_tip(&live.pull) {
                // A private fork cannot be read with this login, so no fix was pushed to it either.
                Err(_) if live.pull.is_from_fork() => None,
                tip => tip.map_err(unreadable)?,
            };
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

    /// The head that the API reports, without asking git. A pull request that is missing or closed
    /// ends as `blocked`.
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
