//! What the ledger already has for a change, so that no reviewer reads the same lines twice.
//!
//! [`PriorResults`] finds the results for files that are exactly as they were reviewed, on any
//! branch or worktree. Those files need no call.
//!
//! [`EarlierReadsLookup`] is for the files that do need one. It finds the earlier version that each
//! reviewer has read, so that the reviewer gets only the edits since. The pass that follows still
//! says that the reviewer has read the file's whole change. That is true only if the earlier call
//! was proven, started from the same base version, and has its findings in this review. After a
//! merge from main has changed the base version, for example, the earlier call says nothing about
//! the lines that the change now removes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::brief::Briefing;
use super::request::ReviewRequest;
use super::schedule::EarlierReads;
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

/// The stored results and findings that apply to a change.
pub struct PriorResults {
    /// The best stored result for each changed file that has one.
    pub results: Vec<FileResult>,
    /// The stored findings that the change has.
    pub matched: MatchedFindings,
    /// What was read from git to match those findings, for the review to reuse.
    pub loaded: LoadedChange,
}

/// Finds out what each reviewer has read of the changed files in earlier rounds.
pub struct EarlierReadsLookup<'a> {
    pub repo: &'a Repo,
    pub store: &'a LedgerStore,
    pub request: &'a ReviewRequest,
    pub files: &'a [ShownFile],
    /// The indices in `files` of the files that need a review.
    pub due: Vec<usize>,
    pub matched: &'a MatchedFindings,
    /// Whether the round has findings to rule on.
    pub checks_fixes: bool,
}

/// One version of a file that a reviewer has read, with the verdict of that call.
struct EarlierRead {
    result: FileResult,
    verdict: StoredVerdict,
    /// The review that read it had a finding which this change has too.
    has_raised: bool,
}

impl PriorResults {
    pub fn look_up(
        store: &LedgerStore,
        checked: &CheckedChange<'_>,
        request: &ReviewRequest,
        briefing: &Briefing,
    ) -> Result<Self> {
        let files = Vec::from_iter(briefing.brief.files.iter().map(|file| &file.change));
        let (named, member) = (request.named(), request.member());
        let named = named.as_ref();
        let mut results = passes(store, checked, &files, None)?;
        if named.is_some() && results.iter().any(|result| result.reviewer.as_ref() != named) {
            // A member of a panel needs passes of its own, except for files that it must not read.
            let deny_filter = &briefing.brief.deny_filter;
            results.retain(|result| member.is_none() || deny_filter.denies(&result.change.path));
            results.extend(passes(store, checked, &files, named)?);
        }
        let mut stored_results = unconverged_results(store, checked, &files, &results, named)?;

        let wanted =
            &Vec::from_iter(stored_results.iter().flat_map(|(_, findings)| findings).copied());
        let (matched, loaded) = FindingMatcher { store, checked, wanted }.for_review()?;
        let absent = absent_findings(store, &stored_results, &matched)?;
        stored_results
            .retain(|(_, findings)| !findings.iter().any(|number| absent.contains(number)));
        results.extend(stored_results.into_iter().map(|(result, _)| result));

        results.sort_by_key(|result| rank(result, named));
        let mut best: HashMap<FileChange, FileResult> = HashMap::new();
        for mut result in results {
            if named.is_some() && result.reviewer.as_ref() != named {
                if member.is_some() && !result.passed {
                    continue;
                }
                // Otherwise the parts that another reviewer has read would count for the named one.
                result.parts = None;
            }
            result.member.clone_from(&member);
            best.insert(result.change.clone(), result);
        }
        let mut results = Vec::from_iter(best.into_values());
        results.sort_by(|one, other| one.change.path.cmp(&other.change.path));
        Ok(Self { results, matched, loaded })
    }
}

/// The sort key for the results of one file; the greatest is used. In order of importance, a result
/// is better if it is the named reviewer's, is not unread, is a pass, and is more recent.
fn rank(result: &FileResult, named: Option<&ReviewerId>) -> (bool, bool, bool, u32) {
    let is_named = named.is_some() && result.reviewer.as_ref() == named;
    (is_named, result.reading != FileStatus::Unread, result.passed, result.review)
}

/// A result for each file that passes cover. With a `reviewer`, only that reviewer's passes count.
fn passes(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    files: &[&FileChange],
    reviewer: Option<&ReviewerId>,
) -> Result<Vec<FileResult>> {
    let halves = Vec::from_iter(files.iter().flat_map(|file| file.without_rename()));
    let chains = PassLookup { store, checked, reviewer }.chains(&halves)?;
    let mut results = Vec::new();
    for file in files {
        let own: Option<Vec<_>> =
            file.without_rename().iter().map(|half| chains.get(half).cloned()).collect();
        results.extend(own.and_then(|own| chains::summary(file, &own.concat())));
    }
    Ok(results)
}

/// The results from reviews that have not converged, for the files that `passes` do not cover.
/// Results that can be carried to this base are included.
///
/// A file outside the `PATH` arguments is included only if it still needs a call across sections.
fn unconverged_results(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    files: &[&FileChange],
    passes: &[FileResult],
    named: Option<&ReviewerId>,
) -> Result<Vec<StoredReading>> {
    let mut left: HashSet<&FileChange> = files.iter().copied().collect();
    let reviewed_paths: HashSet<_> = files.iter().map(|file| &file.path).collect();
    for pass in passes.iter().filter(|pass| named.is_none() || pass.reviewer.as_ref() == named) {
        left.remove(&pass.change);
    }
    let changed: HashSet<&FileChange> = checked.changes.iter().collect();
    let stored =
        store.readings_of(&Vec::from_iter(checked.changes.iter().map(|change| &change.path)))?;
    let findings: HashMap<_, _> = stored
        .iter()
        .map(|(result, findings)| ((result.change.clone(), result.review), findings.clone()))
        .collect();
    let mut results = Vec::from_iter(stored.into_iter().map(|(result, _)| result));
    covering::drop_invalid(checked, &mut results)?;

    let found = Vec::from_iter(results.extract_if(.., |result| {
        left.contains(&result.change)
            || result.awaits_cross_check
                && !reviewed_paths.contains(&result.change.path)
                && changed.contains(&result.change.at_new_path())
    }));
    for result in &found {
        left.remove(&result.change);
    }
    results.retain(|result| result.reading != FileStatus::Unread);
    let halves = Vec::from_iter(left.iter().map(|file| file.at_new_path()));
    let mut stored_results = Vec::new();
    for result in found {
        let own = findings[&(result.change.clone(), result.review)].clone();
        stored_results.push((result, own));
    }
    for result in covering::carried(checked, &halves, &results)? {
        if let Some(origin) = result.carried_from.clone()
            && left.contains(&result.change)
        {
            let own = findings[&(origin, result.review)].clone();
            stored_results.push((result, own));
        }
    }
    Ok(stored_results)
}

/// The unanswered findings that held up the reviews behind `stored_results`, and that this change
/// does not have. A result from such a review must not be reused.
///
/// Say a review of `a.py` and `b.py` raised F1 in `b.py`, and this change has only `a.py`. Reusing
/// the result for `a.py` would let it converge without a part of what its reviewer said. Findings
/// on secrets do not matter here, since no reviewer raised them.
fn absent_findings(
    store: &LedgerStore,
    stored_results: &[StoredReading],
    matched: &MatchedFindings,
) -> Result<HashSet<FindingId>> {
    // An audit's finding belongs to its own file. An audit of `src/a.py` does not need the findings
    // that an audit of all of `src` has raised in `src/b.py`.
    if store.track.topic == Topic::Audit {
        return Ok(HashSet::new());
    }
    let mut numbers = HashSet::<FindingId>::from_iter(
        stored_results.iter().flat_map(|(_, findings)| findings).copied(),
    );
    numbers.retain(|number| !matched.finding_matches.contains_key(number));
    let findings = store.findings(&Vec::from_iter(numbers))?;
    Ok(findings
        .iter()
        .filter(|finding| finding.settlement.is_none() && !finding.is_on_secret())
        .map(|finding| finding.number)
        .collect())
}

impl EarlierReadsLookup<'_> {
    /// What each reviewer has read, with the edits since for each file that needs a review.
    pub fn earlier_reads(&self) -> Result<HashMap<ReviewerId, EarlierReads>> {
        let mut earlier_reads: HashMap<ReviewerId, EarlierReads> = HashMap::new();
        if self.due.is_empty() {
            return Ok(earlier_reads);
        }
        let due = HashMap::<_, _>::from_iter(
            self.due.iter().map(|file| (self.files[*file].path(), *file)),
        );
        let mut latest: HashMap<(ReviewerId, usize), (StoredVerdict, FileChange)> = HashMap::new();
        for EarlierRead { result, verdict, has_raised } in self.relevant_reads()? {
            let reviewer = verdict.reviewer.clone();
            let reads = earlier_reads.entry(reviewer.clone()).or_default();
            reads.has_raised |= has_raised;
            let Some(&file) = due.get(&result.change.path) else { continue };
            let (earlier, now) = (result.change, &self.files[file].change);
            if earlier == *now {
                reads.has_read.insert(file);
            } else if (&earlier.old, &earlier.renamed_from) == (&now.old, &now.renamed_from) {
                let edit = FileChange { old: earlier.new, ..self.files[file].with_former_name() };
                latest.insert((reviewer, file), (verdict, edit));
            }
        }
        latest.retain(|(_, file), _| self.files[*file].omitted.is_none());
        let changes = Vec::from_iter(latest.values().map(|(_, edit)| edit.clone()));
        let patches = self.repo.patches_between_versions(&changes)?;
        for (((reviewer, file), (verdict, _)), patch) in latest.into_iter().zip(patches) {
            let Some((diff, notes)) = patch else { continue };
            let edits = Edits::new(verdict, &diff, notes);
            // Edits that are larger than the file's whole diff mostly undo abandoned work, as after
            // `git stash`. The diff is then sent instead, unless the edits may hold a fix to rule
            // on.
            if self.checks_fixes || edits.changed_lines <= self.files[file].changed_lines {
                earlier_reads.entry(reviewer).or_default().edits.insert(file, Arc::new(edits));
            }
        }
        Ok(earlier_reads)
    }

    /// The files that were read on this branch, or in a review that raised a finding of this
    /// change, oldest first. Another branch may have changed the same file in quite another way, so
    /// what was read there is no starting point for this one.
    fn relevant_reads(&self) -> Result<Vec<EarlierRead>> {
        let Self { store, matched, .. } = *self;
        let mut stored: Vec<StoredReading> =
            store.readings_of(&Vec::from_iter(self.files.iter().map(ShownFile::path)))?;
        let absent = absent_findings(store, &stored, matched)?;
        stored.retain(|(_, findings)| !findings.iter().any(|number| absent.contains(number)));
        let due = Vec::from_iter(self.due.iter().map(|file| self.files[*file].path().clone()));
        stored.extend(store.passes_of(&due)?.into_iter().map(|pass| (pass, Vec::new())));
        // A file that still needs the call across sections has not had all of its first round.
        stored
            .retain(|(result, _)| result.reading == FileStatus::Read && !result.awaits_cross_check);
        stored.sort_by_key(|(result, _)| result.review);

        let verdicts = store.reviews_of(stored.iter().map(|(result, _)| result))?;
        let verdicts =
            HashMap::<_, _>::from_iter(verdicts.iter().map(|verdict| (verdict.number, verdict)));
        let first_reviewer = self.request.first_reviewer();
        let mut reads = Vec::new();
        for (result, findings) in stored {
            let Some(&verdict) = verdicts.get(&result.review) else { continue };
            let Some(reviewer) = Reviewer::named(&verdict.reviewer.to_string()) else { continue };
            // A different model has not read the file, even under the same reviewer. `--model`
            // applies only to the first reviewer: a fallback runs with its default model.
            let is_first = first_reviewer == Some(reviewer);
            let model =
                reviewer.asked_model(self.request.options.model.as_deref().filter(|_| is_first));
            let has_raised = matched
                .findings
                .iter()
                .any(|own| !own.is_in_base && findings.contains(&own.number));
            let is_of_this_work = has_raised || verdict.branch.as_ref() == Some(&store.branch);
            if is_of_this_work && verdict.asked_model.as_deref() == model {
                reads.push(EarlierRead { result, verdict: verdict.clone(), has_raised });
            }
        }
        Ok(reads)
    }
}
