//! Holds the files that a push adds and removes again against the ledger.

use std::collections::HashSet;

use super::GateResult;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::Oid;
use crate::change::removed_again::{CommitEdit, added_paths, hidden_versions};
use crate::ledger::covering::Covering;
use crate::ledger::gated::{Gated, Landing};
use crate::ledger::store::Store;
use crate::ledger::{Reading, panel};
use crate::report::Excused;

/// Adds them to the result of `gated`, whose commits come after `starts`, and returns those that shut it.
pub fn add(
    result: &mut GateResult,
    store: &Store,
    mut gated: Gated<'_>,
    starts: &[Oid],
) -> Result<Vec<RepoPath>> {
    let edits = gated.repo.commit_edits(gated.tip()?, starts)?;
    let added = Vec::from_iter(added_paths(&edits).into_iter().cloned());
    let mut versions = hidden_versions(&edits, &gated.changes, &gated.before(&added)?);
    if versions.is_empty() {
        return Ok(Vec::new());
    }
    let exclusions = gated.settings()?.exclusions();
    versions.retain(|edit| !exclusions.cover(&edit.change));

    // A review of the whole branch has not seen these files, so it is not asked.
    gated.landing = Landing::Other;
    let changes = HashSet::<_>::from_iter(versions.iter().flat_map(|edit| edit.ways_to_cover()));
    let changes = Vec::from_iter(changes);
    let chains_of = |reviewer: Option<&ReviewerId>| {
        Covering { store, gated: &gated, reviewer }.chains(&changes)
    };
    let mut members = Vec::new();
    for member in gated.settings()?.panel() {
        let own = chains_of(Some(&member))?;
        members.push((member, own));
    }
    let chains = panel::cover(&changes, &chains_of(None)?, &members).chains;
    let mut counted = HashSet::<_>::from_iter(gated.changes.iter().map(|change| &change.path));
    let mut unreviewed = Vec::new();
    for edit in versions {
        let path = &edit.change.path;
        result.files += usize::from(counted.insert(path));
        match edit.ways_to_cover().iter().find_map(|change| chains.get(change)) {
            Some(chain) => {
                chain.iter().for_each(|link| list_if_unread(result, path, &link.reading))
            }
            None => unreviewed.push(edit),
        }
    }
    Ok(shut(result, &unreviewed))
}

fn list_if_unread(result: &mut GateResult, path: &RepoPath, reading: &Reading) {
    let (list, why) = match reading {
        Reading::Skipped(why) => (&mut result.skipped, why),
        Reading::Waived(why) => (&mut result.waived, why),
        Reading::Read | Reading::Unread => return,
    };
    if !list.iter().any(|file| file.path == *path) {
        list.push(Excused { path: path.clone(), why: why.clone() });
    }
}

fn shut(result: &mut GateResult, unreviewed: &[&CommitEdit]) -> Vec<RepoPath> {
    let Some(first) = unreviewed.first() else { return Vec::new() };
    let mut paths = Vec::from_iter(unreviewed.iter().map(|edit| edit.change.path.clone()));
    paths.sort();
    paths.dedup();
    result.pass = false;
    result.uncovered.extend(paths.iter().cloned());
    result.uncovered.sort();
    result.uncovered.dedup();
    result.notes.push(format!(
        "The pushed history would hold {}, which these commits add and remove again. Squash or drop \
         those commits, or review each, starting with `rubber-duck review --commit {}`.",
        text::some_of(&paths),
        first.commit.short()
    ));
    paths
}
