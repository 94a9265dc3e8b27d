//! What a command with no target is about, and the base of a branch.

use super::settings::Settings;
use crate::base::error::{Result, refuse};
use crate::change::Oid;
use crate::git::Repo;
use crate::git::refs::Base;
use crate::git::target::Selection;

const REMEMBERED: &str = "given earlier with --base";

/// What is staged, or in a clean work tree the branch.
pub fn default_selection(repo: &Repo, remembered: Option<&str>) -> Result<Selection> {
    if repo.has_staged_work()? {
        return Ok(Selection::Staged);
    }
    repo.refuse_unstaged_edits()?;
    match of_branch(repo, remembered)? {
        Some(base) => Ok(Selection::Base(base)),
        None => Err(repo.nothing_to_compare()?),
    }
}

/// The branch's own `--base`, or else the setting, or else the nearest of its upstream and the
/// default branches.
pub fn of_branch(repo: &Repo, remembered: Option<&str>) -> Result<Option<Base>> {
    Ok(by_distance(repo, remembered)?.into_iter().next().map(|(_, base)| base))
}

/// As `of_branch`, past a base that has the whole branch, such as its own pushed copy.
pub fn behind_branch(repo: &Repo, remembered: Option<&str>) -> Result<Option<Base>> {
    let bases = by_distance(repo, remembered)?.into_iter();
    Ok(bases.min_by_key(|(distance, _)| *distance == 0).map(|(_, base)| base))
}

/// Each possible base with the number of commits since, the nearest first.
fn by_distance(repo: &Repo, remembered: Option<&str>) -> Result<Vec<(usize, Base)>> {
    let Some(head) = repo.commit("HEAD")? else { return Ok(Vec::new()) };
    let mut candidates = Vec::new();
    if let Some(name) = remembered
        && repo.commit(name)?.is_some()
    {
        if Oid::parse(name).is_none() {
            return Ok(vec![(0, Base::chosen(name, REMEMBERED))]);
        }
        // A commit stays behind when the branch is rebased or pulled, so a nearer base beats it.
        candidates.push(Base::chosen(name, REMEMBERED));
    }
    let mut defaults = repo.default_branches()?;
    if let Some(base) = configured(repo, defaults.first())? {
        candidates.push(base);
    } else {
        let own = repo.head_ref()?;
        if let Some(branch) = &own {
            candidates.extend(repo.upstream_of_another_name(branch)?);
        }
        // With no remote, `main` is not its own base where it has another.
        defaults.retain(|base| {
            candidates.is_empty() || own != Some(format!("refs/heads/{}", base.name))
        });
        candidates.extend(defaults);
    }
    let mut distances = Vec::new();
    for base in candidates {
        distances.push((repo.commits_since(&repo.named_commit(&base.name)?, &head)?, base));
    }
    distances.sort_by_key(|(distance, _)| *distance);
    Ok(distances)
}

/// The `base` setting. It is read from the default branch, since a branch must not choose its own.
fn configured(repo: &Repo, default: Option<&Base>) -> Result<Option<Base>> {
    let tip = default.map(|base| repo.named_commit(&base.name)).transpose()?;
    let Some(name) = Settings::committed(repo, tip.as_ref())?.base else { return Ok(None) };
    match repo.here_or_on_a_remote(&name)? {
        Some(found) => Ok(Some(Base::chosen(&found, "the `base` setting"))),
        None => Err(refuse(
            format!("the `base` setting, {name}, names no commit"),
            "`git fetch` it, correct the setting, or name another with --base",
        )),
    }
}
