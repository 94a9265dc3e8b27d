//! The commits of a branch, and those that no remote has.

use std::collections::{HashMap, HashSet};

use super::Repo;
use crate::base::error::Result;
use crate::change::Oid;

pub struct BranchCommit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
}

impl Repo {
    /// The `most` newest commits that lead from `base` to `tip`, the oldest first.
    pub fn first_parents(&self, base: &Oid, tip: &Oid, most: usize) -> Result<Vec<BranchCommit>> {
        let list = ["rev-list", "--first-parent", "--reverse", "--format=%H %T %P"];
        let range = [format!("--max-count={most}"), format!("{base}..{tip}"), "--".to_owned()];
        let listing = self.git(&list).args(range).text()?;
        let commit = |line: &str| {
            let mut ids = line.split(' ').map_while(Oid::parse);
            Some(BranchCommit { id: ids.next()?, tree: ids.next()?, parents: ids.collect() })
        };
        Ok(listing.lines().filter_map(commit).collect())
    }

    /// The commit with which the first parents of `tip` start.
    pub fn root_commit(&self, tip: &Oid) -> Result<Oid> {
        self.git(&["rev-list", "--first-parent", "--max-parents=0", tip.as_str(), "--"]).oid()
    }

    /// Where the commits of `tip` start that neither a remote-tracking ref has nor `known`: the
    /// latest published commits behind them, that of the first parents first. `None` if there are
    /// no such commits, and empty if nothing behind them is published.
    pub fn published_behind(&self, tip: &Oid, known: Option<&Oid>) -> Result<Option<Vec<Oid>>> {
        let walk =
            ["rev-list", "--parents", "--ignore-missing", tip.as_str(), "--not", "--remotes"];
        let listing = self.git(&walk).args(known.map(Oid::as_str)).args(["--"]).text()?;
        let mut parents = HashMap::new();
        for line in listing.lines() {
            let mut ids = line.split(' ');
            parents.insert(ids.next().unwrap_or_default(), Vec::from_iter(ids));
        }
        if parents.is_empty() {
            return Ok(None);
        }
        let (mut published, mut left) = (Vec::new(), vec![tip.as_str()]);
        let mut visited = HashSet::new();
        while let Some(id) = left.pop() {
            match parents.get(id) {
                _ if !visited.insert(id) => {}
                Some(own) => left.extend(own.iter().rev()),
                None => published.push(id),
            }
        }
        if published.len() > 1 {
            let latest = self.git(&["merge-base", "--independent"]).args(&published).text()?;
            published.retain(|id| latest.contains(id));
        }
        Ok(Some(published.into_iter().filter_map(Oid::parse).collect()))
    }
}
