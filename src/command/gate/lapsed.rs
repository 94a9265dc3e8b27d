//! Passes that do not hold for the gated change, since it lacks what they rested on.

use std::borrow::Cow;
use std::collections::HashSet;

use super::Gated;
use crate::domain::change::FileChange;
use crate::domain::error::Result;
use crate::domain::ledger::Ledger;
use crate::domain::path::RepoPath;
use crate::domain::skip::{self, Omission};
use crate::git::Repo;

/// The ledger without the skips that rest on an attribute or a manifest which the gated change
/// does not have.
pub(super) fn without_lapsed_skips<'l>(
    repo: &Repo,
    ledger: &'l Ledger,
    gated: &Gated,
    changes: &[FileChange],
) -> Result<Cow<'l, Ledger>> {
    let paths: HashSet<&RepoPath> = changes.iter().map(|change| &change.path).collect();
    let mut lapsed = HashSet::new();
    let mut skips = Vec::new();
    for record in &ledger.files {
        let change = &record.change;
        if !change.paths().iter().any(|path| paths.contains(path)) {
            continue;
        }
        skips.extend(record.skip_by_attribute().map(|why| (change, why)));
        if record.rests_on_manifest
            && !paths.iter().any(|other| skip::is_manifest_of(&change.path, other))
        {
            lapsed.insert(change);
        }
    }
    if !skips.is_empty() {
        let attributes =
            repo.attributes(&gated.base_id(repo)?, skips.iter().map(|(change, _)| *change))?;
        for ((change, why), attributes) in skips.into_iter().zip(attributes) {
            let as_pointer = attributes.lfs.then_some(Omission::LfsPointer);
            if !why.holds_beside(attributes.omission().or(as_pointer)) {
                lapsed.insert(change);
            }
        }
    }
    if lapsed.is_empty() {
        return Ok(Cow::Borrowed(ledger));
    }
    let mut ledger = ledger.clone();
    ledger.files.retain(|record| !lapsed.contains(&record.change));
    Ok(Cow::Owned(ledger))
}

/// The additions that only a reviewed rename covers, from a file that the base does not have. Its
/// reviewer saw what the rename altered, and never the rest.
pub(super) fn added_by_rename_alone(
    repo: &Repo,
    ledger: &Ledger,
    gated: &Gated,
    changes: &[FileChange],
) -> Result<Vec<FileChange>> {
    let mut additions = ledger.covered_only_by_renames(changes);
    if !additions.is_empty() {
        let sources = Vec::from_iter(additions.iter().map(|(_, rename)| rename.old_path().clone()));
        let in_base = repo.files(&gated.base_id(repo)?, &sources)?;
        let mut covered = HashSet::new();
        for (addition, rename) in &additions {
            if in_base.get(rename.old_path()) == rename.old.as_ref() {
                covered.insert(*addition);
            }
        }
        additions.retain(|(addition, _)| !covered.contains(addition));
        additions.dedup_by_key(|(addition, _)| *addition);
    }
    Ok(additions.into_iter().map(|(addition, _)| addition.clone()).collect())
}
