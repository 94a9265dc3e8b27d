//! What reflogs tell: where a branch came from, and whether HEAD has been elsewhere.

use std::collections::HashSet;

use super::Repo;
use crate::base::error::Result;
use crate::base::text;
use crate::change::Oid;

/// How long a `switch -c` may take between its two entries.
const SWITCH_SECONDS: i64 = 5;
const RENAMED: &str = "Branch: renamed ";

#[derive(Clone)]
pub struct ReflogEntry {
    pub commit: Oid,
    /// In seconds.
    time: i64,
    message: String,
}

impl ReflogEntry {
    /// From a line such as `ID main@{1700000000} commit: Add a test`.
    fn parse(line: &str) -> Option<Self> {
        let (commit, rest) = line.split_once(' ')?;
        let (time, message) = rest.split_once("@{")?.1.split_once('}')?;
        let (commit, time) = (Oid::parse(commit)?, time.parse().ok()?);
        Some(Self { commit, time, message: message.trim().to_owned() })
    }

    /// What it is known again by, since its position changes when old entries expire.
    pub fn id(&self) -> String {
        text::digest(format!("{} {} {}", self.commit, self.time, self.message))[..16].to_owned()
    }
}

/// Where a branch came from.
#[derive(Default)]
pub struct BranchOrigin {
    /// The entry that made it, unless that has expired.
    pub birth: Option<ReflogEntry>,
    /// The refs that it was renamed from, latest first. One that is in use again is left out.
    pub former_names: Vec<String>,
}

impl Repo {
    /// The latest entry first. Empty for a ref that has no reflog.
    pub(super) fn reflog(&self, name: &str) -> Result<Vec<ReflogEntry>> {
        self.reflog_entries(name, &[])
    }

    /// The id of the latest entry of this worktree's HEAD.
    pub fn latest_reflog_entry(&self) -> Result<Option<String>> {
        Ok(self.reflog_entries("HEAD", &["-1"])?.first().map(ReflogEntry::id))
    }

    /// The ids of the entries of this worktree's HEAD from before it last came to its commit.
    pub fn entries_left_behind(&self) -> Result<HashSet<String>> {
        let entries = self.reflog("HEAD")?;
        let mut stays = entries.chunk_by(|one, other| one.commit == other.commit);
        let latest =
            HashSet::<_>::from_iter(stays.next().into_iter().flatten().map(ReflogEntry::id));
        Ok(stays.flatten().map(ReflogEntry::id).filter(|id| !latest.contains(id)).collect())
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

    /// False if the branch surely has no former name. The file saves a process on every commit; with
    /// reftables there is none.
    pub fn may_be_renamed(&self, branch: &str) -> bool {
        let log = std::fs::read(self.common_dir.join("logs").join(branch));
        log.map_or(true, |log| memchr::memmem::find(&log, RENAMED.as_bytes()).is_some())
    }

    pub fn origin_of(&self, branch: &str) -> Result<BranchOrigin> {
        let mut origin = BranchOrigin::default();
        for entry in self.reflog(branch)? {
            let rename = entry.message.strip_prefix(RENAMED);
            if let Some((name, _)) = rename.and_then(|rename| rename.split_once(" to "))
                && self.resolve(name)?.is_none()
            {
                origin.former_names.push(name.to_owned());
            }
            // A copy starts with its source's reflog, whose entries are not its own.
            if entry.message.starts_with("branch: Created ")
                || entry.message.starts_with("Branch: copied ")
            {
                origin.birth = Some(entry);
                break;
            }
        }
        Ok(origin)
    }

    /// The ref of the branch from which `branch` was made.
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
        // `switch -c` also leaves an entry in its worktree's reflog, which names the branch.
        let arrival = format!(" to {}", first_name.trim_start_matches("refs/heads/"));
        for head in &heads {
            for entry in self.reflog(head)?.iter().rev() {
                if let Some(switch) = entry.message.strip_prefix("checkout: moving from ")
                    && let Some(source) = switch.strip_suffix(&arrival)
                    && entry.commit == birth.commit
                    && (0..=SWITCH_SECONDS).contains(&(entry.time - birth.time))
                {
                    return Ok(Some(format!("refs/heads/{source}")));
                }
            }
        }
        // `worktree add -b` leaves none: it is a checked-out branch that was at that commit.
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
