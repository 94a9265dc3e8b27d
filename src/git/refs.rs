//! Names for commits: HEAD, the branch, and merge bases.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::base::error::Result;
use crate::change::Oid;

impl Repo {
    /// The commit that `revision` names, if any.
    pub fn commit(&self, revision: &str) -> Result<Option<Oid>> {
        self.resolve(&format!("{revision}^{{commit}}"))
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        let found = self
            .git(&["rev-parse", "--verify", "--quiet", "--end-of-options", revision])
            .optional()?;
        Ok(found.as_deref().and_then(Oid::parse))
    }

    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.git(&["rev-parse", &format!("{commit}^{{tree}}")]).oid()
    }

    pub fn empty_tree(&self) -> Result<Oid> {
        self.git(&["hash-object", "-t", "tree", "--stdin"]).oid()
    }

    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let found = self.git(&["merge-base", one.as_str(), other.as_str()]).optional()?;
        Ok(found.as_deref().and_then(Oid::parse))
    }

    /// The commits that one of `tips` has and `base` lacks, and their trees. A tip that git has pruned has none.
    pub fn commits_beyond(&self, base: &Oid, tips: &[Oid]) -> Result<HashSet<Oid>> {
        let revisions =
            String::from_iter(tips.iter().map(|tip| format!("{tip}\n"))) + &format!("^{base}\n");
        let listing = self
            .git(&["rev-list", "--ignore-missing", "--format=%T", "--stdin"])
            .input(revisions)
            .text()?;
        Ok(listing.split_whitespace().filter_map(Oid::parse).collect())
    }

    /// Those of the commits that `base` has.
    pub fn commits_in(&self, base: &Oid, commits: &[Oid]) -> Result<HashSet<Oid>> {
        if commits.is_empty() {
            return Ok(HashSet::new());
        }
        let beyond = self.commits_beyond(base, commits)?;
        let here = commits.iter().zip(self.blob_sizes(commits)?).filter(|(_, size)| size.is_some());
        Ok(here.map(|(id, _)| id.clone()).filter(|id| !beyond.contains(id)).collect())
    }

    /// The refs of the local branches that point at the commit.
    pub fn branches_at(&self, commit: &Oid) -> Result<HashSet<String>> {
        let listing =
            ["for-each-ref", "--format=%(refname)", "--points-at", commit.as_str(), "refs/heads"];
        Ok(self.git(&listing).text()?.lines().map(str::to_owned).collect())
    }

    /// The ref that HEAD points at, born or not; `None` when detached.
    pub fn head_ref(&self) -> Result<Option<String>> {
        // The file saves a process on every commit; with reftables it holds a placeholder.
        let head = std::fs::read_to_string(self.git_dir.join("HEAD")).unwrap_or_default();
        match head.trim_end().strip_prefix("ref: ") {
            Some(name) if name != "refs/heads/.invalid" => Ok(Some(name.to_owned())),
            _ => self.git(&["symbolic-ref", "--quiet", "HEAD"]).optional(),
        }
    }

    /// The commit of HEAD. A branch has a file of its own after each commit, which saves a process.
    pub fn head_commit(&self) -> Result<Option<Oid>> {
        let file = self.head_ref()?.map(|name| std::fs::read_to_string(self.common_dir.join(name)));
        match file.and_then(|text| Oid::parse(text.ok()?.trim_end())) {
            Some(id) => Ok(Some(id)),
            None => self.resolve("HEAD"),
        }
    }

    /// The ref of the branch that is being worked on, or else the name of this detached HEAD.
    pub fn branch_name(&self) -> Result<String> {
        // During a rebase HEAD is detached, but the work is still the branch's.
        let rebased = || {
            let names = ["rebase-merge/head-name", "rebase-apply/head-name"];
            let name = names
                .iter()
                .find_map(|name| std::fs::read_to_string(self.git_dir.join(name)).ok())?;
            name.starts_with("refs/").then(|| name.trim_end().to_owned())
        };
        Ok(self.head_ref()?.or_else(rebased).unwrap_or_else(|| self.worktree_head(&self.git_dir)))
    }

    /// The name by which every worktree knows the HEAD of the one with this git directory.
    pub fn worktree_head(&self, git_dir: &Path) -> String {
        match git_dir.file_name() {
            Some(name) if git_dir != self.common_dir => {
                format!("worktrees/{}/HEAD", name.to_string_lossy())
            }
            _ => "main-worktree/HEAD".to_owned(),
        }
    }

    /// The git directory of each worktree.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        let linked = std::fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten();
        let linked = linked.flatten().map(|entry| entry.path());
        std::iter::once(self.common_dir.clone()).chain(linked).collect()
    }

    /// The directory in which the ref `branch` is checked out.
    pub fn worktree_with(&self, branch: &str) -> Result<Option<String>> {
        let listing =
            self.git(&["for-each-ref", "--format=%(worktreepath)", "--end-of-options", branch]);
        Ok(listing.optional()?.filter(|directory| !directory.is_empty()))
    }

    /// The ref of every local branch.
    pub fn branches(&self) -> Result<Vec<String>> {
        let listing = self.git(&["for-each-ref", "--format=%(refname)", "refs/heads"]).text()?;
        Ok(listing.lines().map(str::to_owned).collect())
    }
}
