//! What each reviewer has read of a change in earlier rounds, so that it gets only the edits since.
//!
//! The pass that comes of a later round says that the reviewer has read the file's whole change. That
//! is true only if the earlier reading was proven, was of the same base version, and has brought its
//! findings along. After a merge from main has changed the base's version, for instance, the earlier
//! reading says nothing of the lines that the change now removes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::known;
use crate::command::store::{Store, StoredReading};
use crate::command::tracing::Traced;
use crate::domain::calls::Memory;
use crate::domain::change::FileChange;
use crate::domain::error::Result;
use crate::domain::ledger::{FileRecord, Reading};
use crate::domain::reviewer_id::ReviewerId;
use crate::domain::shown::{Edits, ShownFile};
use crate::git::Repo;

pub struct Recall<'a> {
    pub repo: &'a Repo,
    pub store: &'a Store,
    pub files: &'a [ShownFile],
    /// The positions of the files that go to a reviewer.
    pub due: Vec<usize>,
    pub traced: &'a Traced,
    /// Whether the round has findings to rule on.
    pub checks_fixes: bool,
}

impl Recall<'_> {
    pub fn memories(&self) -> Result<HashMap<ReviewerId, Memory>> {
        let mut memories: HashMap<ReviewerId, Memory> = HashMap::new();
        if self.due.is_empty() {
            return Ok(memories);
        }
        let due = HashMap::<_, _>::from_iter(
            self.due.iter().map(|file| (self.files[*file].path(), *file)),
        );
        let mut latest: HashMap<(ReviewerId, usize), FileChange> = HashMap::new();
        for (record, has_raised) in self.readings_of_this_work()? {
            let Some(reviewer) = record.reviewer else { continue };
            let memory = memories.entry(reviewer.clone()).or_default();
            memory.has_raised |= has_raised;
            let Some(&file) = due.get(&record.change.path) else { continue };
            let (earlier, now) = (record.change, &self.files[file].change);
            if earlier == *now {
                memory.has_read.insert(file);
            } else if (&earlier.old, &earlier.renamed_from) == (&now.old, &now.renamed_from) {
                let edit = FileChange { old: earlier.new, renamed_from: None, ..now.clone() };
                latest.insert((reviewer, file), edit);
            }
        }
        latest.retain(|(_, file), _| self.files[*file].omitted.is_none());
        let (owners, changes): (Vec<_>, Vec<_>) = latest.into_iter().unzip();
        for ((reviewer, file), patch) in
            owners.into_iter().zip(self.repo.patches_between_versions(&changes)?)
        {
            let Some((diff, remark)) = patch else { continue };
            let edits = Edits::new(reviewer.clone(), &diff, remark);
            // Edits that outweigh the whole change mostly undo work that was given up, as after `git stash`.
            if self.checks_fixes || edits.changed_lines <= self.files[file].changed_lines {
                memories.entry(reviewer).or_default().edits.insert(file, Arc::new(edits));
            }
        }
        Ok(memories)
    }

    /// The readings that were made on this branch, or in a round that raised a finding of this change;
    /// the oldest first. Each comes with whether the latter holds. Another branch may have changed the
    /// same file in quite another way, so its readings are no start for this one.
    fn readings_of_this_work(&self) -> Result<Vec<(FileRecord, bool)>> {
        let Self { store, traced, .. } = *self;
        let mut stored: Vec<StoredReading> =
            store.readings_of(&Vec::from_iter(self.files.iter().map(ShownFile::path)))?;
        let absent = known::absent_findings(store, &stored, traced)?;
        stored.retain(|(_, findings)| !findings.iter().any(|number| absent.contains(number)));
        let due = Vec::from_iter(self.due.iter().map(|file| self.files[*file].path().clone()));
        stored.extend(store.passes_of(&due)?.into_iter().map(|pass| (pass, Vec::new())));
        // A file whose call across sections is still owed has not had all of its first round.
        stored.retain(|(record, _)| record.reading == Reading::Read && !record.awaits_cross_check);
        stored.sort_by_key(|(record, _)| record.review);

        let records = Vec::from_iter(stored.iter().map(|(record, _)| record.clone()));
        let mut on_this_branch = HashSet::new();
        for review in store.reviews_of(&records)? {
            on_this_branch
                .extend((review.branch.as_ref() == Some(&store.branch)).then_some(review.number));
        }
        let mut readings = Vec::new();
        for (record, findings) in stored {
            let has_raised = findings.iter().any(|number| traced.traces.contains_key(number));
            if has_raised || on_this_branch.contains(&record.review) {
                readings.push((record, has_raised));
            }
        }
        Ok(readings)
    }
}
