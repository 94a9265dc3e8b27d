//! The branches that a branch may be compared with.

use super::Repo;
use crate::base::error::Result;
use crate::change::Oid;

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
                crate::base::text::count(behind, "commit"),
                crate::base::command_line::flag("--base", &remote)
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
