//! Names for commits: HEAD, the branch, and merge bases.
//!
//! The branches that a branch may be compared with.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::base::error::Result;
use crate::base::{command_line, text};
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

/// A base for a branch, by a name that git resolves.
#[derive(Clone, Debug)]
pub struct Base {
    pub name: String,
    /// Why it was chosen, unless the user has just named it.
    pub why: Option<String>,
}

impl Base {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), why: None }
    }

    pub fn chosen(name: &str, why: &str) -> Self {
        Self { name: name.to_owned(), why: Some(why.to_owned()) }
    }
}

impl Repo {
    /// The first of `default_branches`.
    pub fn default_base(&self) -> Result<Option<String>> {
        Ok(self.default_branches()?.into_iter().next().map(|base| base.name))
    }

    /// Each remote's default branch, origin's first, since a local `main` is often stale. With no
    /// remote branch to go by, `main` or `master`.
    pub fn default_branches(&self) -> Result<Vec<Base>> {
        let mut found = Vec::new();
        for remote in self.remotes()? {
            let head = format!("refs/remotes/{remote}/HEAD");
            let mut names =
                Vec::from_iter(self.git(&["symbolic-ref", "--quiet", &head]).optional()?);
            names.extend(["main", "master"].map(|name| format!("refs/remotes/{remote}/{name}")));
            let why = format!("the default branch of {remote}");
            found.extend(self.first_existing(&names)?.map(|name| Base::chosen(&name, &why)));
        }
        if found.is_empty() {
            let names = ["refs/heads/main", "refs/heads/master"].map(str::to_owned);
            let why = "local, since no remote has a default branch";
            found.extend(self.first_existing(&names)?.map(|name| Base::chosen(&name, why)));
        }
        Ok(found)
    }

    /// The upstream of the ref `branch`, unless that is the same branch on a remote.
    pub fn upstream_of_another_name(&self, branch: &str) -> Result<Option<Base>> {
        let Some(name) = branch.strip_prefix("refs/heads/") else { return Ok(None) };
        let merged = self.git(&["config", &format!("branch.{name}.merge")]).optional()?;
        if merged.is_none_or(|merged| merged == branch) {
            return Ok(None);
        }
        let upstream = self.first_existing(&[format!("{name}@{{upstream}}")])?;
        Ok(upstream.map(|name| Base::chosen(&name, "the branch's upstream")))
    }

    /// `name` as it is, or else the branch of that name on a remote.
    pub fn here_or_on_a_remote(&self, name: &str) -> Result<Option<String>> {
        if self.commit(name)?.is_some() {
            return Ok(Some(name.to_owned()));
        }
        self.first_existing(&self.on_remotes(name)?)
    }

    /// A note if `name` is a local branch that lacks commits of its remote, which then count as
    /// part of the change.
    pub fn stale_base_note(&self, name: &str) -> Result<Option<String>> {
        let name = name.strip_prefix("refs/heads/").unwrap_or(name);
        let Some(local) = self.commit(&format!("refs/heads/{name}"))? else { return Ok(None) };
        let mut names = self.on_remotes(name)?;
        if self.upstream_of_another_name(&format!("refs/heads/{name}"))?.is_none() {
            names.insert(0, format!("{name}@{{upstream}}"));
        }
        let Some(remote) = self.first_existing(&names)? else { return Ok(None) };
        let behind = self.commits_since(&local, &self.named_commit(&remote)?)?;
        Ok((behind > 0).then(|| {
            format!(
                "{name} is {} behind {remote}, so others' work may count as yours; use {}",
                text::count(behind, "commit"),
                command_line::flag("--base", &remote)
            )
        }))
    }

    /// How many commits `tip` has that `base` has not.
    pub fn commits_since(&self, base: &Oid, tip: &Oid) -> Result<usize> {
        Ok(self.git(&["rev-list", "--count", &format!("{base}..{tip}"), "--"]).text()?.parse()?)
    }

    /// By name, origin first.
    pub(super) fn remotes(&self) -> Result<Vec<String>> {
        let mut remotes = Vec::from_iter(self.git(&["remote"]).text()?.lines().map(str::to_owned));
        remotes.sort_by_key(|remote| (remote != "origin", remote != "upstream"));
        Ok(remotes)
    }

    fn on_remotes(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.remotes()?.iter().map(|remote| format!("refs/remotes/{remote}/{name}")).collect())
    }

    /// The short name of the first ref that names a commit.
    fn first_existing(&self, names: &[String]) -> Result<Option<String>> {
        for name in names {
            if self.commit(name)?.is_some() {
                // Git keeps as much of the name as a tag or branch of the same name requires.
                return self.git(&["rev-parse", "--abbrev-ref=strict", name]).optional();
            }
        }
        Ok(None)
    }
}
