//! Which stored passes cover a change. `gate` and `review` both ask here, so they agree.
//!
//! A file's change from version A to C is covered in one of four ways. Each is tried only for the
//! files that the earlier ones have left, so the usual commit needs just one lookup for each file.
//!
//! 1. **One pass** goes from A to C.
//! 2. **A chain** of passes does: A to B, and B to C. So a squash or a push of reviewed commits
//!    needs no review. See `chains`.
//! 3. **A carry.** After a rebase or a merge from the base branch, a pass or a chain has the same
//!    diff from another old version. Its patch-id must be equal, and replaying it on A must give
//!    exactly C. The carried result is stored as a new pass. See `carried`.
//! 4. **A review of the whole branch** ended at C, and this commit or push brings C. See
//!    `branch_review`.
//!
//! Some passes are valid only under a condition. A waiver needs a base that allows waivers, and a
//! skip for a git attribute needs a base with that attribute (`drop_invalid`). Half of a rename
//! needs its other half (`chains`).

mod branch_review;
pub mod chains;

use std::collections::HashSet;

use self::chains::{Chains, Links, RenameEnds};
use super::checked_change::{CheckedChange, Landing};
use super::store::LedgerStore;
use super::{FileResult, FileStatus};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::FileChange;

/// Looks in the ledger for the passes that cover a change.
#[derive(Clone, Copy)]
pub struct PassLookup<'a> {
    pub store: &'a LedgerStore,
    pub checked: &'a CheckedChange<'a>,
    /// If set, only this reviewer's passes and denials count, and the passes that need no reviewer,
    /// such as waivers.
    pub reviewer: Option<&'a ReviewerId>,
}

impl PassLookup<'_> {
    /// Returns the passes for each of `changes` that is covered. The changes must be committed or
    /// pushed together, and a rename must be given as a deletion and an addition.
    pub fn chains(&self, changes: &[FileChange]) -> Result<Chains> {
        let mut chains = self.by_passes(changes)?;
        let left = uncovered(changes, &chains);
        if !left.is_empty() && self.checked.landing != Landing::Other {
            chains.extend(self.by_branch_review(left)?);
        }
        Ok(chains)
    }

    /// Tries one pass, then a chain, and then a carry.
    fn by_passes(&self, changes: &[FileChange]) -> Result<Chains> {
        let mut chains = Chains::new();
        for (change, passes) in changes.iter().zip(self.store.direct_passes(changes)?) {
            // Only a pass that is valid without any condition can take this short cut.
            let plain = passes.into_iter().filter(|pass| {
                pass.reading == FileStatus::Read
                    && pass.change == *change
                    && pass.counts_for(self.reviewer)
            });
            let latest = plain.max_by_key(|pass| pass.review);
            chains.extend(latest.map(|pass| (change.clone(), vec![pass])));
        }
        let left = uncovered(changes, &chains);
        if left.is_empty() {
            return Ok(chains);
        }
        let mut passes = self.passes_around(&left)?;
        drop_invalid(self.checked, &mut passes)?;
        chains.extend(linked(self.checked, &left, &passes)?);

        let left = uncovered(changes, &chains);
        let carried = carried(self.checked, &left, &passes)?;
        if !carried.is_empty() {
            // Storing a carry saves working it out again. If the ledger cannot be written, the
            // result is the same.
            let _ = self.store.add_passes(&carried);
            passes.extend(carried);
            chains.extend(linked(self.checked, &left, &passes)?);
        }
        Ok(chains)
    }

    /// The passes and denials of these files, and of every path that reviewed renames connect them
    /// with.
    pub fn passes_around(&self, changes: &[FileChange]) -> Result<Vec<FileResult>> {
        let mut paths: HashSet<RepoPath> =
            changes.iter().map(|change| change.path.clone()).collect();
        loop {
            let mut passes =
                self.store.passes_and_denials_of(&Vec::from_iter(paths.iter().cloned()))?;
            passes.retain(|pass| pass.counts_for(self.reviewer));
            let known = paths.len();
            paths.extend(renamed_paths(&passes));
            if paths.len() == known {
                return Ok(passes);
            }
        }
    }
}

/// The chains that `passes` form for `changes`. The passes may come from the ledger or from
/// receipts.
pub fn linked(
    checked: &CheckedChange<'_>,
    changes: &[FileChange],
    passes: &[FileResult],
) -> Result<Chains> {
    let paths = renamed_paths(passes);
    let before = checked.before(&paths)?;
    let after = checked.after(before.clone());
    let mut ends = RenameEnds::new();
    for path in paths {
        let versions = [before.get(&path).cloned(), after.get(&path).cloned()];
        ends.insert(path, versions);
    }
    let links = Links::new(passes);
    let mut chains = Chains::new();
    for change in changes {
        if let Some(chain) = links.chain(change, &ends) {
            chains.insert(change.clone(), chain.into_iter().cloned().collect());
        }
    }
    Ok(chains)
}

pub fn uncovered(changes: &[FileChange], chains: &Chains) -> Vec<FileChange> {
    changes.iter().filter(|change| !chains.contains_key(change)).cloned().collect()
}

/// The old and the new path of each rename among the passes.
pub fn renamed_paths(passes: &[FileResult]) -> Vec<RepoPath> {
    let renames = passes.iter().filter(|pass| pass.change.renamed_from.is_some());
    renames.flat_map(|pass| pass.change.paths()).cloned().collect()
}

/// Carries results to a new base. For each of `results` that is the same diff as one of `changes`,
/// or as its first part, this returns a copy that is about the new versions.
pub fn carried(
    checked: &CheckedChange<'_>,
    changes: &[FileChange],
    results: &[FileResult],
) -> Result<Vec<FileResult>> {
    let mut changes = changes.to_vec();
    // A reviewed rename can only match a rename, and `changes` has those split in two.
    if !changes.is_empty() && results.iter().any(|result| result.change.renamed_from.is_some()) {
        let wanted: HashSet<FileChange> = changes.iter().cloned().collect();
        changes.extend(checked.changes_with_renames()?.into_iter().filter(|change| {
            change.renamed_from.is_some() && wanted.contains(&change.at_new_path())
        }));
    }
    let links = Links::new(results);
    let candidates =
        Vec::from_iter(changes.iter().flat_map(|change| links.carry_candidates(change)));
    let pairs = Vec::from_iter(candidates.iter().map(|(origin, change)| (&origin.change, change)));
    let answers = checked.repo.are_same_file_changes(&pairs)?;
    if answers.contains(&None) {
        checked.miss_carry();
    }
    let mut carried = Vec::new();
    for ((origin, change), is_same) in candidates.into_iter().zip(answers) {
        if is_same == Some(true) {
            carried.push(FileResult {
                carried_from: Some(origin.change.clone()),
                change,
                ..origin
            });
        }
    }
    Ok(carried)
}

/// Drops the results that are not valid for this change: a waiver if the base forbids waivers, and
/// a file that was skipped for a git attribute if the base lacks that attribute. Otherwise a branch
/// could exempt itself: the attribute in one commit, the file in the next.
pub fn drop_invalid(checked: &CheckedChange<'_>, results: &mut Vec<FileResult>) -> Result<()> {
    let is_waiver = |result: &FileResult| result.reading.is_waived();
    if results.iter().any(is_waiver) && !checked.settings()?.gate_settings().allow_waive {
        results.retain(|result| !is_waiver(result));
    }
    let skips =
        Vec::from_iter(results.extract_if(.., |result| result.skip_by_attribute().is_some()));
    if skips.is_empty() {
        return Ok(());
    }
    let attributes =
        checked.repo.attributes(checked.trusted()?, skips.iter().map(|skip| &skip.change))?;
    for (skip, attributes) in skips.into_iter().zip(attributes) {
        if skip.skip_by_attribute().is_some_and(|then| then.is_still_valid(attributes)) {
            results.push(skip);
        }
    }
    Ok(())
}
