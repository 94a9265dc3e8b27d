//! What each reviewer has read of a change in earlier rounds, so that it gets only the edits since.
//!
//! The pass that comes of a later round says that the reviewer has read the file's whole change. That
//! is true only if the earlier reading was proven, was of the same base version, and has brought its
//! findings along. After a merge from main has changed the base's version, for instance, the earlier
//! reading says nothing of the lines that the change now removes.

use std::collections::HashMap;
use std::sync::Arc;

use super::calls::Memory;
use super::{ReviewRequest, known};
use crate::base::error::Result;
use crate::base::reviewer_id::ReviewerId;
use crate::change::FileChange;
use crate::change::shown::{Edits, ShownFile};
use crate::git::Repo;
use crate::ledger::store::Store;
use crate::ledger::store::passes::StoredReading;
use crate::ledger::tracing::Traced;
use crate::ledger::{FileRecord, Reading, Review};
use crate::reviewer::registry::Reviewer;

pub struct Recall<'a> {
    pub repo: &'a Repo,
    pub store: &'a Store,
    pub request: &'a ReviewRequest,
    pub files: &'a [ShownFile],
    /// The positions of the files that go to a reviewer.
    pub due: Vec<usize>,
    pub traced: &'a Traced,
    /// Whether the round has findings to rule on.
    pub checks_fixes: bool,
}

/// One file as a review has read it.
struct EarlierReading {
    record: FileRecord,
    review: Review,
    /// Its round raised a finding of this change.
    has_raised: bool,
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
        let mut latest: HashMap<(ReviewerId, usize), (Review, FileChange)> = HashMap::new();
        for EarlierReading { record, review, has_raised } in self.readings_of_this_work()? {
            let reviewer = review.reviewer.clone();
            let memory = memories.entry(reviewer.clone()).or_default();
            memory.has_raised |= has_raised;
            let Some(&file) = due.get(&record.change.path) else { continue };
            let (earlier, now) = (record.change, &self.files[file].change);
            if earlier == *now {
                memory.has_read.insert(file);
            } else if (&earlier.old, &earlier.renamed_from) == (&now.old, &now.renamed_from) {
                let edit = FileChange { old: earlier.new, ..self.files[file].with_former_name() };
                latest.insert((reviewer, file), (review, edit));
            }
        }
        latest.retain(|(_, file), _| self.files[*file].omitted.is_none());
        let changes = Vec::from_iter(latest.values().map(|(_, edit)| edit.clone()));
        let patches = self.repo.patches_between_versions(&changes)?;
        for (((reviewer, file), (review, _)), patch) in latest.into_iter().zip(patches) {
            let Some((diff, remarks)) = patch else { continue };
            let edits = Edits::new(review, &diff, remarks);
            // Edits that outweigh the whole change mostly undo work that was given up, as after `git stash`.
            if self.checks_fixes || edits.changed_lines <= self.files[file].changed_lines {
                memories.entry(reviewer).or_default().edits.insert(file, Arc::new(edits));
            }
        }
        Ok(memories)
    }

    /// The readings that were made on this branch, or in a round that raised a finding of this change;
    /// the oldest first. Another branch may have changed the same file in quite another way, so its
    /// readings are no start for this one.
    fn readings_of_this_work(&self) -> Result<Vec<EarlierReading>> {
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

        let reviews = store.reviews_of(stored.iter().map(|(record, _)| record))?;
        let reviews =
            HashMap::<_, _>::from_iter(reviews.iter().map(|review| (review.number, review)));
        let first_reviewer = self.request.first_reviewer();
        let mut readings = Vec::new();
        for (record, findings) in stored {
            let Some(&review) = reviews.get(&record.review) else { continue };
            let Some(reviewer) = Reviewer::named(&review.reviewer.to_string()) else { continue };
            // Another model is another reader. A reviewer that takes over runs with its default one.
            let is_first = first_reviewer == Some(reviewer);
            let model =
                reviewer.asked_model(self.request.options.model.as_deref().filter(|_| is_first));
            let has_raised =
                traced.findings.iter().any(|own| !own.is_in_base && findings.contains(&own.number));
            let is_of_this_work = has_raised || review.branch.as_ref() == Some(&store.branch);
            if is_of_this_work && review.asked_model.as_deref() == model {
                readings.push(EarlierReading { record, review: review.clone(), has_raised });
            }
        }
        Ok(readings)
    }
}
