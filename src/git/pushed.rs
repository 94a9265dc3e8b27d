//! What the push gate asks about the commits of a push.

use super::Repo;
use crate::domain::change::Oid;
use crate::domain::error::Result;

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
}

/// For `rev-list --stdin`: the commits of `tip` that none of `others` has.
fn range(tip: &Oid, others: &[Oid]) -> String {
    format!("{tip}\n") + &String::from_iter(others.iter().map(|id| format!("^{id}\n")))
}
