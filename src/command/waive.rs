//! `resolve --waive`: a pass without a review, for exactly one change of a file.

use std::collections::HashMap;

use jiff::Timestamp;

use super::base;
use super::store::Store;
use crate::config::settings::Settings;
use crate::domain::change::{FileChange, Oid, Paths};
use crate::domain::error::{Result, refuse};
use crate::domain::exclusions::SETTINGS_FILE;
use crate::domain::ledger::{FileRecord, Ledger, Reading};
use crate::domain::path::RepoPath;
use crate::git::Repo;
use crate::git::base::Base;
use crate::git::target::Selection;

/// A change in which a file may be waived.
struct Candidate {
    base: Oid,
    changes: Vec<FileChange>,
}

/// Waives each file for exactly its present change. A name has several meanings, the likeliest first.
pub fn waive(
    repo: &Repo,
    store: &Store,
    names: &[Vec<RepoPath>],
    base: Option<&str>,
    why: &str,
) -> Result<()> {
    let ledger = store.read()?;
    let candidates = candidates(repo, &ledger, base)?;
    let (mut waivers, now) = (Vec::new(), Timestamp::now());
    let mut allows = HashMap::new();
    for meanings in names {
        let found = meanings
            .iter()
            .map(|path| changes_of(path, &candidates))
            .find(|found| !found.is_empty());
        let Some(found) = found else {
            let name = meanings.last().map(ToString::to_string).unwrap_or_default();
            return Err(refuse(
                format!("{name} is not a changed file"),
                "`rubber-duck gate` lists the files that need a review; name each, and no directory",
            ));
        };
        for (base, change) in found {
            if !allows.contains_key(base) {
                allows.insert(base, Settings::committed(repo, Some(base))?.policy().allow_waive);
            }
            if !allows[base] {
                return Err(refuse(
                    format!(
                        "waivers are forbidden here: `allow_waive` is false, or the base's {SETTINGS_FILE} is invalid"
                    ),
                    "review the change, perhaps with another --reviewer",
                ));
            }
            waivers.push(FileRecord::new(change, "", Reading::Waived(why.to_owned()), now));
        }
    }
    store.add_passes(&waivers)?;
    store.update(|ledger, _| {
        waivers.iter().for_each(|waiver| ledger.take_waiver(waiver));
        Ok(())
    })
}

/// The file's first change, and every other that gives it the same content: one waiver then serves
/// the commit, the branch and the run.
fn changes_of<'c>(path: &RepoPath, candidates: &'c [Candidate]) -> Vec<(&'c Oid, &'c FileChange)> {
    let mut found: Vec<(&Oid, &FileChange)> = Vec::new();
    for Candidate { base, changes } in candidates {
        found.extend(
            changes
                .iter()
                .filter(|change| change.paths().contains(&path))
                .map(|change| (base, change)),
        );
    }
    let first = found.first().map(|(_, change)| change.outcome());
    found.retain(|(_, change)| Some(change.outcome()) == first);
    found
}

/// The changes that the user may mean: the one from `base`; or else what is staged, the latest
/// run's if that still stands, the branch, or what is on disk.
fn candidates(repo: &Repo, ledger: &Ledger, base: Option<&str>) -> Result<Vec<Candidate>> {
    let of = |selection: &Selection| -> Result<Candidate> {
        let target = repo.target(selection, Paths::default())?;
        let changes = repo.changes_with_renames(target.base.as_str(), Some(&target.tree))?;
        Ok(Candidate { base: target.base, changes })
    };
    if let Some(base) = base {
        return Ok(vec![of(&Selection::Base(Base::named(base)))?]);
    }
    let mut candidates = vec![of(&Selection::Staged)?];
    if !repo.has_staged_work()? {
        if let Some(base) = base::of_branch(repo, ledger.branch.base.as_deref())? {
            candidates.extend(of(&Selection::Base(base)).ok());
        }
        candidates.push(of(&Selection::Worktree)?);
    }
    if let Some(run) = &ledger.run
        && !repo.is_stale(&run.target)?
    {
        let changes = run.files().cloned().collect();
        candidates.insert(1, Candidate { base: run.target.base.clone(), changes });
    }
    Ok(candidates)
}
