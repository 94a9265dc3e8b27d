//! What the repository's ledger already knows of a change, from any branch or worktree.
//!
//! What each reviewer has read of a change in earlier rounds, so that it gets only the edits since.
//!
//! The pass that comes of a later round says that the reviewer has read the file's whole change. That
//! is true only if the earlier reading was proven, was of the same base version, and has brought its
//! findings along. After a merge from main has changed the base's version, for instance, the earlier
//! reading says nothing of the lines that the change now removes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::brief::Briefing;
use super::request::ReviewRequest;
use super::schedule::Memory;
use crate::base::error::Result;
use crate::base::reviewer_id::ReviewerId;
use crate::change::FileChange;
use crate::change::shown::ShownFile;
use crate::change::track::Topic;
use crate::engine::excerpt::Edits;
use crate::finding::FindingId;
use crate::finding::loaded_change::LoadedChange;
use crate::git::Repo;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::covering::{self, PassLookup, chains};
use crate::ledger::matching::{FindingMatcher, MatchedFindings};
use crate::ledger::store::LedgerStore;
use crate::ledger::store::queries::StoredReading;
use crate::ledger::{FileResult, FileStatus, StoredVerdict};
use crate::reviewer::registry::Reviewer;

pub struct PriorResults {
    /// At most one for each changed file.
    pub records: Vec<FileResult>,
    pub matched: MatchedFindings,
    pub loaded: LoadedChange,
}

impl PriorResults {
    pub fn of(
        store: &LedgerStore,
        checked: &CheckedChange<'_>,
        request: &ReviewRequest,
        briefing: &Briefing,
    ) -> Result<Self> {
        let files = Vec::from_iter(briefing.brief.files.iter().map(|file| &file.change));
        let (named, member) = (request.named(), request.member());
        let named = named.as_ref();
        let mut records = passes(store, checked, &files, None)?;
        if named.is_some() && records.iter().any(|record| record.reviewer.as_ref() != named) {
            // A member of a panel needs passes of its own, except where it must not read.
            let deny_filter = &briefing.brief.deny_filter;
            records.retain(|record| member.is_none() || deny_filter.covers(&record.change.path));
            records.extend(passes(store, checked, &files, named)?);
        }
        let mut readings = readings(store, checked, &files, &records, named)?;

        let wanted = &Vec::from_iter(readings.iter().flat_map(|(_, findings)| findings).copied());
        let (matched, loaded) = FindingMatcher { store, checked, wanted }.for_review()?;
        let absent = absent_findings(store, &readings, &matched)?;
        readings.retain(|(_, findings)| !findings.iter().any(|number| absent.contains(number)));
        records.extend(readings.into_iter().map(|(record, _)| record));

        records.sort_by_key(|record| rank(record, named));
        let mut best: HashMap<FileChange, FileResult> = HashMap::new();
        for mut record in records {
            if named.is_some() && record.reviewer.as_ref() != named {
                if member.is_some() && !record.passed {
                    continue;
                }
                // Parts that another reviewer has had would pass for the named one's.
                record.parts = None;
            }
            record.member.clone_from(&member);
            best.insert(record.change.clone(), record);
        }
        let mut records = Vec::from_iter(best.into_values());
        records.sort_by(|one, other| one.change.path.cmp(&other.change.path));
        Ok(Self { records, matched, loaded })
    }
}

/// The greater, the better: the named reviewer's, a whole one, a pass, the latest.
fn rank(record: &FileResult, named: Option<&ReviewerId>) -> (bool, bool, bool, u32) {
    let is_named = named.is_some() && record.reviewer.as_ref() == named;
    (is_named, record.reading != FileStatus::Unread, record.passed, record.review)
}

/// A record for each of the files that passes cover.
fn passes(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    files: &[&FileChange],
    reviewer: Option<&ReviewerId>,
) -> Result<Vec<FileResult>> {
    let halves = Vec::from_iter(files.iter().flat_map(|file| file.without_rename()));
    let chains = PassLookup { store, checked, reviewer }.chains(&halves)?;
    let mut records = Vec::new();
    for file in files {
        let own: Option<Vec<_>> =
            file.without_rename().iter().map(|half| chains.get(half).cloned()).collect();
        records.extend(own.and_then(|own| chains::summary(file, &own.concat())));
    }
    Ok(records)
}

/// What runs that have not converged have read of the files that `passes` leave. Outside `PATH`
/// arguments, only those count for which a call across sections is owed.
fn readings(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    files: &[&FileChange],
    passes: &[FileResult],
    named: Option<&ReviewerId>,
) -> Result<Vec<StoredReading>> {
    let mut left: HashSet<&FileChange> = files.iter().copied().collect();
    let reviewed: HashSet<_> = files.iter().map(|file| &file.path).collect();
    for pass in passes.iter().filter(|pass| named.is_none() || pass.reviewer.as_ref() == named) {
        left.remove(&pass.change);
    }
    let changed: HashSet<&FileChange> = checked.changes.iter().collect();
    let stored =
        store.readings_of(&Vec::from_iter(checked.changes.iter().map(|change| &change.path)))?;
    let findings: HashMap<_, _> = stored
        .iter()
        .map(|(record, findings)| ((record.change.clone(), record.review), findings.clone()))
        .collect();
    let mut records = Vec::from_iter(stored.into_iter().map(|(record, _)| record));
    covering::drop_lapsed(checked, &mut records)?;

    let found = Vec::from_iter(records.extract_if(.., |record| {
        left.contains(&record.change)
            || record.awaits_cross_check
                && !reviewed.contains(&record.change.path)
                && changed.contains(&record.change.at_new_path())
    }));
    for record in &found {
        left.remove(&record.change);
    }
    records.retain(|record| record.reading != FileStatus::Unread);
    let halves = Vec::from_iter(left.iter().map(|file| file.at_new_path()));
    let mut readings = Vec::new();
    for record in found {
        let own = findings[&(record.change.clone(), record.review)].clone();
        readings.push((record, own));
    }
    for record in covering::carried(checked, &halves, &records)? {
        if let Some(origin) = record.carried_from.clone()
            && left.contains(&record.change)
        {
            let own = findings[&(origin, record.review)].clone();
            readings.push((record, own));
        }
    }
    Ok(readings)
}

/// The unsettled findings of those runs that this change does not have. Without them a reading
/// would converge here on less than its reviewer said. No reviewer has spoken of a secret.
pub fn absent_findings(
    store: &LedgerStore,
    readings: &[StoredReading],
    matched: &MatchedFindings,
) -> Result<HashSet<FindingId>> {
    // A finding of an audit comes with its own file. The audit of `src/a.py` does not need those that the
    // audit of all of `src` has raised in `src/b.py`.
    if store.track.topic == Topic::Audit {
        return Ok(HashSet::new());
    }
    let mut numbers = HashSet::<FindingId>::from_iter(
        readings.iter().flat_map(|(_, findings)| findings).copied(),
    );
    numbers.retain(|number| !matched.finding_matches.contains_key(number));
    let findings = store.findings(&Vec::from_iter(numbers))?;
    Ok(findings
        .iter()
        .filter(|finding| finding.settlement.is_none() && !finding.is_on_secret())
        .map(|finding| finding.number)
        .collect())
}

pub struct EarlierReadsLookup<'a> {
    pub repo: &'a Repo,
    pub store: &'a LedgerStore,
    pub request: &'a ReviewRequest,
    pub files: &'a [ShownFile],
    /// The positions of the files that go to a reviewer.
    pub due: Vec<usize>,
    pub matched: &'a MatchedFindings,
    /// Whether the round has findings to rule on.
    pub checks_fixes: bool,
}

/// One file as a review has read it.
struct EarlierReading {
    record: FileResult,
    review: StoredVerdict,
    /// Its round raised a finding of this change.
    has_raised: bool,
}

impl EarlierReadsLookup<'_> {
    pub fn memories(&self) -> Result<HashMap<ReviewerId, Memory>> {
        let mut memories: HashMap<ReviewerId, Memory> = HashMap::new();
        if self.due.is_empty() {
            return Ok(memories);
        }
        let due = HashMap::<_, _>::from_iter(
            self.due.iter().map(|file| (self.files[*file].path(), *file)),
        );
        let mut latest: HashMap<(ReviewerId, usize), (StoredVerdict, FileChange)> = HashMap::new();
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
        let Self { store, matched, .. } = *self;
        let mut stored: Vec<StoredReading> =
            store.readings_of(&Vec::from_iter(self.files.iter().map(ShownFile::path)))?;
        let absent = absent_findings(store, &stored, matched)?;
        stored.retain(|(_, findings)| !findings.iter().any(|number| absent.contains(number)));
        let due = Vec::from_iter(self.due.iter().map(|file| self.files[*file].path().clone()));
        stored.extend(store.passes_of(&due)?.into_iter().map(|pass| (pass, Vec::new())));
        // A file whose call across sections is still owed has not had all of its first round.
        stored
            .retain(|(record, _)| record.reading == FileStatus::Read && !record.awaits_cross_check);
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
            let has_raised = matched
                .findings
                .iter()
                .any(|own| !own.is_in_base && findings.contains(&own.number));
            let is_of_this_work = has_raised || review.branch.as_ref() == Some(&store.branch);
            if is_of_this_work && review.asked_model.as_deref() == model {
                readings.push(EarlierReading { record, review: review.clone(), has_raised });
            }
        }
        Ok(readings)
    }
}
