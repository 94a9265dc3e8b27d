//! Carrying records over a rebase, or a merge from the base.

use std::collections::HashSet;

use crate::base::error::Result;
use crate::change::FileChange;
use crate::ledger::FileRecord;
use crate::ledger::coverage::Links;
use crate::ledger::gated::Gated;

/// Each of the `records` that is one of `changes` on another base, as a record of that change.
pub fn carried(
    gated: &Gated<'_>,
    changes: &[FileChange],
    records: &[FileRecord],
) -> Result<Vec<FileRecord>> {
    let mut changes = changes.to_vec();
    if !changes.is_empty() && records.iter().any(|record| record.change.renamed_from.is_some()) {
        let wanted: HashSet<FileChange> = changes.iter().cloned().collect();
        changes.extend(gated.changes_with_renames()?.into_iter().filter(|change| {
            change.renamed_from.is_some() && wanted.contains(&change.at_new_path())
        }));
    }
    let links = Links::new(records);
    let candidates =
        Vec::from_iter(changes.iter().flat_map(|change| links.carry_candidates(change)));
    let pairs = Vec::from_iter(candidates.iter().map(|(origin, change)| (&origin.change, change)));
    let answers = gated.repo.are_same_file_changes(&pairs)?;
    if answers.contains(&None) {
        gated.miss_carry();
    }
    let mut carried = Vec::new();
    for ((origin, change), is_same) in candidates.into_iter().zip(answers) {
        if is_same == Some(true) {
            carried.push(FileRecord {
                carried_from: Some(origin.change.clone()),
                change,
                ..origin
            });
        }
    }
    Ok(carried)
}
