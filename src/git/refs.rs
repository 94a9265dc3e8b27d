//! Resolves names to commits: HEAD, branches, worktrees and merge bases.
//!
//! It also finds the branches that could be a branch's base branch, such as `origin/main`.
//! `config::default_base` chooses among them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Repo, id_lines};
use crate::base::error::Result;
use crate::base::{command_line, text};
use crate::change::Oid;

/// A base branch, or another revision that a branch is compared with.
#[derive(Clone, Debug)]
pub struct Base {
    /// A name that git can resolve, such as `origin/main`.
    pub name: String,
    /// The reason for the choice, as it is printed. It is `None` if the user named it in this
    /// command.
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
    /// The commit that `revision` names, if any.
    pub fn commit(&self, revision: &str) -> Result<Option<Oid>> {
        self.resolve(&format!("{revision}^{{commit}}"))
    }

    /// The id of the object, of any type, that `revision` names.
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

    /// The ids of the commits that are in one of `tips` and not in `base`, together with the ids of
    /// their trees. A tip that git has pruned is ignored.
    pub fn commits_beyond(&self, base: &Oid, tips: &[Oid]) -> Result<HashSet<Oid>> {
        let revisions = id_lines(tips) + &format!("^{base}\n");
        let listing = self
            .git(&["rev-list", "--ignore-missing", "--format=%T", "--stdin"])
            .input(revisions)
            .text()?;
        Ok(listing.split_whitespace().filter_map(Oid::parse).collect())
    }

    /// Those of `commits` that are `base` or its ancestors.
    pub fn commits_in(&self, base: &Oid, commits: &[Oid]) -> Result<HashSet<Oid>> {
        if commits.is_empty() {
            return Ok(HashSet::new());
        }
        let beyond = self.commits_beyond(base, commits)?;
        // A pruned commit is missing from `beyond` too, so each must also be seen to exist.
        let existing =
            commits.iter().zip(self.blob_sizes(commits)?).filter(|(_, size)| size.is_some());
        Ok(existing.map(|(id, _)| id.clone()).filter(|id| !beyond.contains(id)).collect())
    }

    /// The refs of the local branches that point at the commit.
    pub fn branches_at(&self, commit: &Oid) -> Result<HashSet<String>> {
        let listing =
            ["for-each-ref", "--format=%(refname)", "--points-at", commit.as_str(), "refs/heads"];
        Ok(self.git(&listing).text()?.lines().map(str::to_owned).collect())
    }

    /// The ref that HEAD points at, even if that branch has no commit yet. It is `None` if HEAD is
    /// detached.
    pub fn head_ref(&self) -> Result<Option<String>> {
        // Reading the file saves starting git on every commit. With reftables, the file has only a
        // placeholder.
        let head = std::fs::read_to_string(self.git_dir.join("HEAD")).unwrap_or_default();
        match head.trim_end().strip_prefix("ref: ") {
            Some(name) if name != "refs/heads/.invalid" => Ok(Some(name.to_owned())),
            _ => self.git(&["symbolic-ref", "--quiet", "HEAD"]).optional(),
        }
    }

    /// The commit of HEAD. After a commit the branch has a loose ref file, and reading that saves
    /// starting git.
    pub fn head_commit(&self) -> Result<Option<Oid>> {
        let file = self.head_ref()?.map(|name| std::fs::read_to_string(self.common_dir.join(name)));
        match file.and_then(|text| Oid::parse(text.ok()?.trim_end())) {
            Some(id) => Ok(Some(id)),
            None => self.resolve("HEAD"),
        }
    }

    /// The ref of the branch that is being worked on. For a detached HEAD it is the name from
    /// `worktree_head`.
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

    /// A name for the HEAD of the worktree with this git directory, which git resolves from any
    /// worktree.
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

    /// The first of `default_branches`.
    pub fn default_base(&self) -> Result<Option<String>> {
        Ok(self.default_branches()?.into_iter().next().map(|base| base.name))
    }

    /// The default branch of each remote, origin's first. These are preferred because a local
    /// `main` is often behind. If no remote has one, the result is the local `main` or `master`.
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

    /// The upstream of the ref `branch`, if that has another name. `origin/develop` can be the base
    /// of `topic`, but `origin/topic` is only its pushed copy.
    pub fn upstream_of_another_name(&self, branch: &str) -> Result<Option<Base>> {
        let Some(name) = branch.strip_prefix("refs/heads/") else { return Ok(None) };
        let merged = self.git(&["config", &format!("branch.{name}.merge")]).optional()?;
        if merged.is_none_or(|merged| merged == branch) {
            return Ok(None);
        }
        let upstream = self.first_existing(&[format!("{name}@{{upstream}}")])?;
        Ok(upstream.map(|name| Base::chosen(&name, "the branch's upstream")))
    }

    /// `name` itself if it resolves to a commit, and otherwise a remote's branch of that name, such
    /// as `origin/develop` for `develop`.
    pub fn here_or_on_a_remote(&self, name: &str) -> Result<Option<String>> {
        if self.commit(name)?.is_some() {
            return Ok(Some(name.to_owned()));
        }
        self.first_existing(&self.on_remotes(name)?)
    }

    /// A warning if the base branch `name` is a local branch that is behind its remote. The commits
    /// that it lacks may then count as part of the change.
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

    /// The names of the remotes: `origin`, `upstream`, and then the others.
    pub(super) fn remotes(&self) -> Result<Vec<String>> {
        let mut remotes = Vec::from_iter(self.git(&["remote"]).text()?.lines().map(str::to_owned));
        remotes.sort_by_key(|remote| (remote != "origin", remote != "upstream"));
        Ok(remotes)
    }

    /// The ref that the branch `name` would have for each remote.
    fn on_remotes(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.remotes()?.iter().map(|remote| format!("refs/remotes/{remote}/{name}")).collect())
    }

    /// The short name of the first of `names` that resolves to a commit.
    fn first_existing(&self, names: &[String]) -> Result<Option<String>> {
        for name in names {
            if self.commit(name)?.is_some() {
                // Git shortens the name only as far as it stays unambiguous, in case a tag or a
                // local branch has the same short name.
                return self.git(&["rev-parse", "--abbrev-ref=strict", name]).optional();
            }
        }
        Ok(None)
    }
}
