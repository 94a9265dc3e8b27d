//! Chooses the change and the base branch for a command that names neither.
//!
//! In each function, `remembered` is the `--base` that was given earlier on this branch, if any.

use super::settings::Settings;
use crate::base::error::{Result, refuse};
use crate::change::Oid;
use crate::git::Repo;
use crate::git::refs::Base;
use crate::git::target::Selection;

const REMEMBERED: &str = "given earlier with --base";

/// The staged change if there is one, and otherwise the branch. It fails if nothing is staged but
/// tracked files have edits, or if the branch has no base branch.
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

/// The base branch of the checked-out branch. That is the remembered one, or else the `base`
/// setting, or else the nearest among the branch's upstream and the default branches.
pub fn of_branch(repo: &Repo, remembered: Option<&str>) -> Result<Option<Base>> {
    Ok(by_distance(repo, remembered)?.into_iter().next().map(|(_, base)| base))
}

/// Like `of_branch`, but prefers a base branch that lacks some commit of the branch. One that has
/// all of them, such as the branch's own pushed copy, would leave an empty change.
pub fn behind_branch(repo: &Repo, remembered: Option<&str>) -> Result<Option<Base>> {
    let bases = by_distance(repo, remembered)?.into_iter();
    Ok(bases.min_by_key(|(distance, _)| *distance == 0).map(|(_, base)| base))
}

/// Each possible base branch with the number of commits that HEAD has beyond it, nearest first. A
/// remembered ref is the only candidate, and gets 0 without counting.
fn by_distance(repo: &Repo, remembered: Option<&str>) -> Result<Vec<(usize, Base)>> {
    let Some(head) = repo.commit("HEAD")? else { return Ok(Vec::new()) };
    let mut candidates = Vec::new();
    if let Some(name) = remembered
        && repo.commit(name)?.is_some()
    {
        if Oid::parse(name).is_none() {
            return Ok(vec![(0, Base::chosen(name, REMEMBERED))]);
        }
        // A remembered commit id does not move when the branch is rebased or pulled, so it has to
        // compete with the other candidates.
        candidates.push(Base::chosen(name, REMEMBERED));
    }
    let mut defaults = repo.default_branches()?;
    if let Some(base) = configured(repo, defaults.first())? {
        candidates.push(base);
    } else {
        let checked_out = repo.head_ref()?;
        if let Some(branch) = &checked_out {
            candidates.extend(repo.upstream_of_another_name(branch)?);
        }
        // Without a remote, the default branch is the local `main`. While that is checked out, it
        // is not its own base branch if it has an upstream.
        defaults.retain(|base| {
            candidates.is_empty() || checked_out != Some(format!("refs/heads/{}", base.name))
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

/// The base branch that the `base` setting names. The setting is read from the tip of the `default`
/// branch, since a branch must not choose its own base.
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
