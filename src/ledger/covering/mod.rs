//! Which stored passes cover a change. `gate` and `review` both ask here, so they agree.
//!
//! Carrying records over a rebase, or a merge from the base.
//!
//! Records that do not hold for the gated change, since it lacks what they rested on.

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

#[derive(Clone, Copy)]
pub struct PassLookup<'a> {
    pub store: &'a LedgerStore,
    pub checked: &'a CheckedChange<'a>,
    /// Only this reviewer's passes and denials count, and waivers.
    pub reviewer: Option<&'a ReviewerId>,
}

impl PassLookup<'_> {
    /// Covers what it can of `changes`, which land together and hold no rename.
    pub fn chains(&self, changes: &[FileChange]) -> Result<Chains> {
        let mut chains = self.by_passes(changes)?;
        let left = uncovered(changes, &chains);
        if !left.is_empty() && self.checked.landing != Landing::Other {
            chains.extend(self.by_branch_review(left)?);
        }
        Ok(chains)
    }

    /// By one pass, by a chain, or by a carry: each only for what the one before has left.
    fn by_passes(&self, changes: &[FileChange]) -> Result<Chains> {
        let mut chains = Chains::new();
        for (change, passes) in changes.iter().zip(self.store.direct_passes(changes)?) {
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
        drop_lapsed(self.checked, &mut passes)?;
        chains.extend(linked(self.checked, &left, &passes)?);

        let left = uncovered(changes, &chains);
        let carried = carried(self.checked, &left, &passes)?;
        if !carried.is_empty() {
            // Stored, it is worked out once. The answer is the same where it cannot be.
            let _ = self.store.add_passes(&carried);
            passes.extend(carried);
            chains.extend(linked(self.checked, &left, &passes)?);
        }
        Ok(chains)
    }

    /// The passes of these files, and of every name that a reviewed rename connects them with.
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

/// The chains that `passes`, wherever they come from, make for `changes`.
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

pub fn renamed_paths(passes: &[FileResult]) -> Vec<RepoPath> {
    let renames = passes.iter().filter(|pass| pass.change.renamed_from.is_some());
    renames.flat_map(|pass| pass.change.paths()).cloned().collect()
}

/// Each of the `records` that is one of `changes` on another base, as a record of that change.
pub fn carried(
    checked: &CheckedChange<'_>,
    changes: &[FileChange],
    results: &[FileResult],
) -> Result<Vec<FileResult>> {
    let mut changes = changes.to_vec();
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

/// Drops each waiver that the base forbids, and each skip that rests on an attribute which the base
/// lacks. Otherwise a branch could exempt itself: the attribute in one commit, the file in the next.
pub fn drop_lapsed(checked: &CheckedChange<'_>, results: &mut Vec<FileResult>) -> Result<()> {
    let is_waiver = |result: &FileResult| result.reading.is_waived();
    if results.iter().any(is_waiver) && !checked.settings()?.policy().allow_waive {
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
        if skip.skip_by_attribute().is_some_and(|then| then.holds_beside(attributes)) {
            results.push(skip);
        }
    }
    Ok(())
}
