//! Reads git's reflogs, which are its only record of how a branch came to be.
//!
//! The ledger stores rounds, decisions and findings under a branch's name, but a name alone does
//! not identify a branch. The reflogs supply what is missing:
//!
//! - A branch keeps its part of the ledger when it is renamed (`BranchOrigin::former_names`).
//! - A new branch with the name of a deleted one starts from scratch (`BranchOrigin::birth`).
//! - A new branch inherits the decisions of the branch that it was made from (`parent_of`).
//! - Uncommitted work keeps its findings through `git switch -c`, but they do not pass to other
//!   work that merely starts at the same commit later on (`entries_left_behind`).
//!
//! Reflogs expire and can be switched off, so no pass depends on them.

use std::collections::HashSet;

use super::Repo;
use crate::base::error::Result;
use crate::base::text;
use crate::change::Oid;

/// `git switch -c` writes one entry for the new branch and one for HEAD. This is the most time that
/// may lie between the two.
const SWITCH_SECONDS: i64 = 5;
const RENAMED: &str = "Branch: renamed ";

#[derive(Clone)]
pub struct ReflogEntry {
    pub commit: Oid,
    /// Seconds since the Unix epoch.
    time: i64,
    message: String,
}

impl ReflogEntry {
    /// Parses a line such as `ID main@{1700000000} commit: Add a test`.
    fn parse(line: &str) -> Option<Self> {
        let (commit, rest) = line.split_once(' ')?;
        let (time, message) = rest.split_once("@{")?.1.split_once('}')?;
        let (commit, time) = (Oid::parse(commit)?, time.parse().ok()?);
        Some(Self { commit, time, message: message.trim().to_owned() })
    }

    /// A hash that identifies the entry. Its position would not, since that changes when old
    /// entries expire. The ledger stores these ids.
    pub fn id(&self) -> String {
        text::digest(format!("{} {} {}", self.commit, self.time, self.message))[..16].to_owned()
    }
}

/// How a branch was created, and which names it has had.
#[derive(Default)]
pub struct BranchOrigin {
    /// The entry that created the branch, unless it has expired. Two branches that had the same
    /// name at different times differ in this.
    pub birth: Option<ReflogEntry>,
    /// The refs that the branch was renamed from, latest first. A ref that exists again is left
    /// out, since it is now another branch.
    pub former_names: Vec<String>,
}

impl Repo {
    /// The entries of the ref `name`, latest first. It is empty for a ref that has no reflog.
    pub(super) fn reflog(&self, name: &str) -> Result<Vec<ReflogEntry>> {
        self.reflog_entries(name, &[])
    }

    /// The id of the latest entry of this worktree's HEAD.
    pub fn latest_reflog_entry(&self) -> Result<Option<String>> {
        Ok(self.reflog_entries("HEAD", &["-1"])?.first().map(ReflogEntry::id))
    }

    /// The ids of those entries of this worktree's HEAD after which HEAD has been at another
    /// commit. If HEAD went from A to B and back to A, these are all entries before the return to
    /// A.
    pub fn entries_left_behind(&self) -> Result<HashSet<String>> {
        let entries = self.reflog("HEAD")?;
        // A visit is a run of entries at one commit, and the first is the current one.
        let mut visits = entries.chunk_by(|one, other| one.commit == other.commit);
        let latest =
            HashSet::<_>::from_iter(visits.next().into_iter().flatten().map(ReflogEntry::id));
        Ok(visits.flatten().map(ReflogEntry::id).filter(|id| !latest.contains(id)).collect())
    }

    fn reflog_entries(&self, name: &str, options: &[&str]) -> Result<Vec<ReflogEntry>> {
        let log = ["log", "--walk-reflogs", "--no-show-signature", "--date=unix"];
        let log = self.git(&log).args(options).args([
            "--format=%H %gd %gs",
            "--end-of-options",
            name,
            "--",
        ]);
        Ok(log.optional()?.unwrap_or_default().lines().filter_map(ReflogEntry::parse).collect())
    }

    /// A quick check before `origin_of`: false means that the ref `branch` was never renamed.
    ///
    /// It reads the reflog's file, which saves starting git on every commit. A repository with
    /// reftables has no such file, and the result is then true.
    pub fn may_be_renamed(&self, branch: &str) -> bool {
        let log = std::fs::read(self.common_dir.join("logs").join(branch));
        log.map_or(true, |log| memchr::memmem::find(&log, RENAMED.as_bytes()).is_some())
    }

    /// Reads the origin of the ref `branch` from its reflog.
    pub fn origin_of(&self, branch: &str) -> Result<BranchOrigin> {
        let mut origin = BranchOrigin::default();
        for entry in self.reflog(branch)? {
            let rename = entry.message.strip_prefix(RENAMED);
            if let Some((name, _)) = rename.and_then(|rename| rename.split_once(" to "))
                && self.resolve(name)?.is_none()
            {
                origin.former_names.push(name.to_owned());
            }
            // The search ends here, since a copy (`git branch -c`) also has the older entries of
            // its source.
            if entry.message.starts_with("branch: Created ")
                || entry.message.starts_with("Branch: copied ")
            {
                origin.birth = Some(entry);
                break;
            }
        }
        Ok(origin)
    }

    /// The ref of the branch from which the ref `branch` was made, if the reflogs tell. The result
    /// need not exist: the parent may have been deleted, or the start may not have been a branch.
    pub fn parent_of(&self, branch: &str, origin: &BranchOrigin) -> Result<Option<String>> {
        let Some(birth) = &origin.birth else { return Ok(None) };
        if let Some(copy) = birth.message.strip_prefix("Branch: copied ") {
            return Ok(copy.split_once(" to ").map(|(source, _)| source.to_owned()));
        }
        let source = birth.message.trim_start_matches("branch: Created from ");
        if source != "HEAD" {
            return Ok(Some(format!("refs/heads/{}", source.trim_start_matches("refs/heads/"))));
        }
        let first_name = origin.former_names.last().map_or(branch, String::as_str);
        let heads = Vec::from_iter(self.git_dirs().iter().map(|dir| self.worktree_head(dir)));
        // The entry says only "Created from HEAD". But `git switch -c` also writes "moving from
        // PARENT to BRANCH" into the reflog of its worktree's HEAD.
        let to_branch = format!(" to {}", first_name.trim_start_matches("refs/heads/"));
        for head in &heads {
            for entry in self.reflog(head)?.iter().rev() {
                if let Some(switch) = entry.message.strip_prefix("checkout: moving from ")
                    && let Some(source) = switch.strip_suffix(&to_branch)
                    && entry.commit == birth.commit
                    && (0..=SWITCH_SECONDS).contains(&(entry.time - birth.time))
                {
                    return Ok(Some(format!("refs/heads/{source}")));
                }
            }
        }
        // `git worktree add -b` writes no such entry. The parent is then a checked-out branch that
        // had been at the same commit by that time.
        for head in &heads {
            if let Some(name) = self.git(&["symbolic-ref", "--quiet", head]).optional()?
                && name != branch
                && self
                    .reflog(&name)?
                    .iter()
                    .any(|entry| entry.commit == birth.commit && entry.time <= birth.time)
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
