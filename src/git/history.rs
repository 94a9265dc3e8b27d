//! What commits did to a file, and which commits no remote has.

use std::collections::{HashMap, HashSet};

use super::{Repo, fields};
use crate::domain::change::{Oid, Version};
use crate::domain::error::Result;
use crate::domain::path::RepoPath;

/// The commits to look at.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Commits {
    /// These and their ancestors.
    Behind(Vec<Oid>),
    /// These alone, in their order.
    Only(Vec<Oid>),
    /// Those of branches, remotes and the stash that this commit does not have.
    OffBranch(Oid),
}

pub struct BranchCommit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
}

impl Repo {
    /// Each of the `commits` after `base` that changed the file, with what it made of it.
    pub fn versions_of(
        &self,
        path: &RepoPath,
        commits: &Commits,
        base: Option<&Oid>,
    ) -> Result<Vec<(Oid, Option<Version>)>> {
        let mut git = self.git(&[
            "log",
            "--format=%H",
            "-z",
            "--raw",
            "--no-abbrev",
            "--no-renames",
            "--no-follow",
            "--no-show-signature",
            "--root",
            "--diff-merges=first-parent",
            "--ignore-submodules=none",
            "--ignore-missing",
        ]);
        let mut excluded = Vec::from_iter(base);
        let mut tips: &[Oid] = &[];
        match commits {
            Commits::Behind(commits) | Commits::Only(commits) if commits.is_empty() => {
                return Ok(Vec::new());
            }
            Commits::Behind(commits) => tips = commits,
            Commits::Only(commits) => {
                (tips, excluded) = (commits, Vec::new());
                git = git.args(["--no-walk=unsorted"]);
            }
            Commits::OffBranch(own) => {
                excluded.push(own);
                git = git.args(["--branches", "--remotes", "--glob=refs/stash*"]);
            }
        }
        let mut revisions: String = tips.iter().map(|id| format!("{id}\n")).collect();
        revisions.extend(excluded.iter().map(|id| format!("^{id}\n")));
        let git = git.args(["--stdin", "--"]).args([path.to_os_string()]);
        let output = git.env("GIT_LITERAL_PATHSPECS", "1").input(revisions).bytes()?;

        let (mut versions, mut commit) = (Vec::new(), None);
        let mut fields = fields(&output);
        while let Some(field) = fields.next() {
            match String::from_utf8_lossy(field).trim().split(' ').collect::<Vec<_>>()[..] {
                [id] => commit = Oid::parse(id),
                [_, mode, _, id, _] if fields.next() == Some(&path.bytes()) => {
                    let version = Oid::parse(id).map(|id| Version { mode: mode.to_owned(), id });
                    versions.extend(commit.clone().map(|commit| (commit, version)));
                }
                _ => {}
            }
        }
        Ok(versions)
    }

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
