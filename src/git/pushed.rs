//! What the push gate asks about the commits of a push.

use super::{Repo, fields};
use crate::base::error::{Context, Result};
use crate::base::path::RepoPath;
use crate::change::removed_again::CommitEdit;
use crate::change::{FileChange, Oid, Version};

impl Repo {
    /// The commit of every ref, and of each worktree's HEAD.
    pub fn all_tips(&self) -> Result<Vec<Oid>> {
        let listing =
            self.git(&["rev-list", "--no-walk", "--ignore-missing", "--all", "--"]).text()?;
        Ok(listing.lines().filter_map(Oid::parse).collect())
    }

    /// Whether this clone has ever seen a branch on a remote, and still keeps a ref for it.
    pub fn has_remote_refs(&self) -> Result<bool> {
        Ok(!self.git(&["for-each-ref", "--count=1", "refs/remotes"]).bytes()?.is_empty())
    }

    /// Whether a local branch, a tag or one of `named` has a commit that neither `tip` nor a remote-tracking
    /// ref has. A name that is no commit counts for nothing.
    pub fn has_other_unpushed_commits(&self, tip: &Oid, named: &[String]) -> Result<bool> {
        let mut walk = self.git(&["rev-list", "-1", "--branches", "--tags"]);
        for name in named {
            walk = walk.args(self.commit(name)?.iter().map(Oid::as_str));
        }
        Ok(!walk.args(["--not", "--remotes", tip.as_str(), "--"]).bytes()?.is_empty())
    }

    /// How many commits these have, with their ancestors.
    pub fn count_commits(&self, tips: &[Oid]) -> Result<usize> {
        let count = self.git(&["rev-list", "--count"]).args(tips.iter().map(Oid::as_str));
        Ok(count.args(["--"]).text()?.parse()?)
    }

    /// The latest commits that both `tip` and one of `others` have, which may be `tip` itself. One of
    /// the `others` that git has pruned has nothing.
    pub fn latest_shared(&self, tip: &Oid, others: &[Oid]) -> Result<Vec<Oid>> {
        let walk = self.git(&["rev-list", "--boundary", "--ignore-missing", "--stdin"]);
        let listing = walk.input(range(tip, others)).text()?;
        if listing.is_empty() {
            return Ok(vec![tip.clone()]);
        }
        let mut shared =
            Vec::from_iter(listing.lines().filter_map(|line| Oid::parse(line.strip_prefix('-')?)));
        if shared.len() > 1 {
            let latest = self
                .git(&["merge-base", "--independent"])
                .args(shared.iter().map(Oid::as_str))
                .text()?;
            shared.retain(|id| latest.contains(id.as_str()));
        }
        Ok(shared)
    }

    /// What each commit does that `tip` has and none of `starts`, the oldest first.
    pub fn commit_edits(&self, tip: &Oid, starts: &[Oid]) -> Result<Vec<CommitEdit>> {
        let walk = self.git(&["rev-list", "--topo-order", "--reverse", "--stdin"]);
        let commits = walk.input(range(tip, starts)).bytes()?;
        let options =
            ["-r", "-c", "--root", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];
        let listing = self.git(&["diff-tree", "--stdin"]).args(options).input(commits).bytes()?;
        parse_edits(&listing)
            .context("git printed a commit's changes in a form that cannot be read")
    }
}

/// Each commit is its id, and then a summary and a path for each file. A summary has a colon for each
/// parent, the modes, the ids and a status: `::100644 100644 100644 <id> <id> <id> MM`.
fn parse_edits(listing: &[u8]) -> Option<Vec<CommitEdit>> {
    let (mut edits, mut commit) = (Vec::new(), None);
    let mut fields = fields(listing);
    while let Some(field) = fields.next() {
        let field = std::str::from_utf8(field).ok()?;
        let summary = field.trim_start_matches(':');
        let parents = field.len() - summary.len();
        if parents == 0 {
            commit = Oid::parse(field);
            continue;
        }
        let words = Vec::from_iter(summary.split(' '));
        let (modes, ids) = words.get(..2 * (parents + 1))?.split_at(parents + 1);
        let version = |side: usize| {
            Some(Version { mode: modes[side].to_owned(), id: Oid::parse(ids[side])? })
        };
        let path = RepoPath::from_bytes(fields.next()?);
        edits.push(CommitEdit {
            commit: commit.clone()?,
            change: FileChange { path, renamed_from: None, old: version(0), new: version(parents) },
            is_addition: (0..parents).all(|parent| version(parent).is_none()),
        });
    }
    Some(edits)
}

/// For `rev-list --stdin`: the commits of `tip` that none of `others` has.
fn range(tip: &Oid, others: &[Oid]) -> String {
    format!("{tip}\n") + &String::from_iter(others.iter().map(|id| format!("^{id}\n")))
}
