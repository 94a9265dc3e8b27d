//! How one call's verdict changes the ledger.
//!
//! `BranchLedger::record` takes three steps. It enters the findings, stores a result for each file
//! of the call, and applies the rulings. Rulings come last because they depend on the other two: a
//! finding is not fixed if the same verdict raises it again, or if its fix was left unread.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{
    BranchLedger, CROSS_CHECK, FileResult, FileStatus, NO_REVIEW, PartsRead, StoredReview,
    StoredVerdict,
};
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::{FileChange, Omission, skip};
use crate::finding::details::FindingDetails;
use crate::finding::loaded_change::ReviewedChange;
use crate::finding::repeat::repeated_findings;
use crate::finding::verdict::Ruling;
use crate::finding::{Finding, FindingEvent, FindingId, RoundEffect};

/// A new finding names at most this many rejected or deferred ones at its place, the latest.
const MOST_BESIDE: usize = 3;

/// Everything that one call of a reviewer adds to the ledger.
pub struct SectionReview {
    pub section: String,
    /// The call's reviewer, if that is a member of a panel.
    pub member: Option<ReviewerId>,
    pub method: Method,
    /// The verdict. It gets its number when it is recorded.
    pub review: StoredVerdict,
    /// The status of each file that the call had.
    pub readings: Vec<(FileChange, FileStatus)>,
    /// If the call had only a part of a file's diff, that file and the part.
    pub part: Option<(FileChange, PartsRead)>,
    /// The files that the call's section has to review in this round, in this call or another.
    pub due: Vec<FileChange>,
    /// The findings that the reviewer reported.
    pub all_details: Vec<FindingDetails>,
    /// Each ruling that the reviewer was asked for and gave, with the number of its finding.
    pub rulings: Vec<(FindingId, Ruling)>,
    /// Whether the round ends with a call across sections.
    pub awaits_cross_check: bool,
}

/// Which instructions a call has: those for a first round, or for a later one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Find every defect.
    FirstRound,
    /// Rule on the fixes, and check what they may have broken.
    LaterRound,
}

impl BranchLedger {
    /// Enters one call's verdict on `change`.
    pub fn record(&mut self, mut call: SectionReview, change: &ReviewedChange, now: Timestamp) {
        let mut reviewed = Vec::from_iter(self.run.iter().flat_map(StoredReview::files).cloned());
        // A finding about the whole change is matched by most of its edits, by size. A lock file
        // would outweigh the rest, so it is left out unless there is nothing else.
        if !reviewed.iter().all(|file| skip::has_lock_name(&file.path)) {
            reviewed.retain(|file| !skip::has_lock_name(&file.path));
        }
        self.raise(std::mem::take(&mut call.all_details), &call, change, &reviewed, now);
        self.counters.review += 1;
        let verdict = StoredVerdict {
            number: self.counters.review,
            ..self.verdict_with_earlier_parts(&call)
        };
        self.reviews.push(verdict);
        self.store_file_results(&call, now);
        if call.due.is_empty() && call.section != CROSS_CHECK {
            self.link_latest_verdict(&call.section, call.member.as_ref());
        }
        self.take_rulings(&call, change, &reviewed, now);
    }

    /// Records the fix of each finding that is ruled fixed, unless that fix was left unread. A
    /// finding that holds gets an occurrence in this change, so no reviewer is asked about it again
    /// until the user edits something.
    fn take_rulings(
        &mut self,
        call: &SectionReview,
        change: &ReviewedChange,
        reviewed: &[FileChange],
        now: Timestamp,
    ) {
        let results = self.records_of(call.member.as_ref());
        let is_unread = |file: &&FileChange| {
            results.get(file).is_none_or(|result| result.reading == FileStatus::Unread)
        };
        let unread: HashSet<&RepoPath> =
            call.due.iter().filter(is_unread).map(|file| &file.path).collect();
        for (number, ruling) in &call.rulings {
            let own = self.findings.iter_mut().find(|finding| finding.number == *number);
            // The user may have rejected or deferred it while the reviewer worked.
            let Some(finding) = own.filter(|finding| !finding.is_rejected_or_deferred()) else {
                continue;
            };
            let (reviewer, why) = (call.review.reviewer.clone(), ruling.why.clone());
            if !ruling.is_fixed() {
                // Two members of a panel may both be asked. `holds` wins, even if the other has
                // already ruled `fixed`.
                if std::mem::take(&mut finding.is_fixed) {
                    finding.fixes.pop();
                }
                finding.move_into(change);
                finding.note_occurrence(change, reviewed);
                finding.round_effect = Some(RoundEffect::Repeated);
                finding.log(FindingEvent::RuledHolds { reviewer, why }, now);
                continue;
            }
            let saw_the_fix = if finding.is_fixed_in_own_files(change) {
                !finding.details.files().iter().any(|path| unread.contains(path))
            } else {
                unread.is_empty()
            };
            // A finding that this verdict also raised again has an occurrence in this very tree, so
            // `may_be_fixed_in` is false for it.
            if saw_the_fix && finding.may_be_fixed_in(change) {
                finding.note_fix(change, reviewed);
                finding.checked_by =
                    Some(reviewer.clone()).filter(|checker| *checker != finding.details.reviewer);
                finding.round_effect = Some(RoundEffect::Closed);
                finding.log(FindingEvent::RuledFixed { reviewer, why }, now);
            }
        }
    }

    /// Enters each reported finding as a new one, or as the repeat of a known one. The most harmful
    /// gets the lowest id.
    fn raise(
        &mut self,
        mut all_details: Vec<FindingDetails>,
        call: &SectionReview,
        change: &ReviewedChange,
        reviewed: &[FileChange],
        now: Timestamp,
    ) {
        all_details.sort_by_key(FindingDetails::harm);
        let mut distinct = HashSet::new();
        all_details.retain(|one| distinct.insert((one.claim.clone(), one.place.clone())));
        // The caller has loaded the findings outside the review that this verdict repeats. Those
        // that `--fresh` has not discarded are the base's, and join the review.
        let of_base =
            self.other_findings.extract_if(.., |other| !other.is_forgotten_on(&self.branch.name));
        self.findings.extend(of_base.map(|finding| Finding { is_in_base: true, ..finding }));
        // The findings of two members of a panel are not merged, so that each member checks the fix
        // of its own.
        let members = self
            .run
            .iter()
            .flat_map(StoredReview::members)
            .filter(|member| *member != call.member.as_ref());
        let others = Vec::from_iter(members.flatten());
        let can_be_repeated = |finding: &Finding| {
            finding.is_rejected_or_deferred() || !others.contains(&&finding.details.reviewer)
        };
        let repeated = repeated_findings(&all_details, &self.findings, can_be_repeated, change);
        // What is left in `other_findings` has been discarded by `--fresh`.
        let discarded = repeated_findings(&all_details, &self.other_findings, |_| true, change);
        for ((details, position), discarded) in all_details.into_iter().zip(repeated).zip(discarded)
        {
            let position = position.unwrap_or_else(|| {
                let replaces = discarded.map(|position| self.other_findings[position].number);
                let finding = Finding { replaces, ..self.new_finding(&details, call, change, now) };
                self.findings.push(finding);
                self.findings.len() - 1
            });
            let finding = &mut self.findings[position];
            finding.round_effect.get_or_insert(RoundEffect::Repeated);
            finding.is_late &= call.method == Method::LaterRound;
            finding.log(FindingEvent::Raised { reviewer: details.reviewer.clone() }, now);
            finding.restate(details, change);
            finding.note_occurrence(change, reviewed);
        }
    }

    fn new_finding(
        &mut self,
        details: &FindingDetails,
        call: &SectionReview,
        change: &ReviewedChange,
        now: Timestamp,
    ) -> Finding {
        self.counters.finding += 1;
        let number = FindingId(self.counters.finding);
        let settled =
            self.findings.iter().rev().filter(|finding| finding.is_rejected_or_deferred());
        let beside =
            settled.filter(|finding| details.path.is_some() && finding.is_at(details, change));
        Finding {
            topic: self.branch.track.topic.clone(),
            model: call.review.model.clone(),
            is_of_panel: call.member.is_some(),
            is_late: call.method == Method::LaterRound,
            beside_settled: beside.take(MOST_BESIDE).map(|finding| finding.number).collect(),
            round_effect: Some(RoundEffect::New),
            ..Finding::new(number, details.clone(), &call.section, &self.branch.name, now)
        }
    }

    /// Enters a file that goes into no call, unless it has a result already. It is unread if it is
    /// too large or denied, and skipped if it is encrypted.
    pub fn enter_without_call(
        &mut self,
        change: &FileChange,
        status: FileStatus,
        section: &str,
        member: Option<&ReviewerId>,
        now: Timestamp,
    ) {
        if !self.files.iter().any(|result| result.is_for(change, member)) {
            let result = FileResult::new(change, section, status, now);
            self.files.push(FileResult { member: member.cloned(), ..result });
        }
    }

    /// The call's verdict, merged with the verdict on the earlier parts of its file. A file's
    /// result can refer to only one verdict, so the earlier summary would otherwise be lost.
    fn verdict_with_earlier_parts(&self, call: &SectionReview) -> StoredVerdict {
        let mut verdict = call.review.clone();
        if let Some((change, _)) = &call.part
            && let Some(result) =
                self.files.iter().find(|result| result.is_for(change, call.member.as_ref()))
            && result.parts.is_some()
            && let Some(earlier) = self.review(result.review)
        {
            verdict.summary = format!("{}\n{}", earlier.summary, verdict.summary);
            verdict.recorded_not_built.splice(..0, earlier.recorded_not_built.iter().cloned());
            verdict.thin &= earlier.thin;
        }
        verdict
    }

    /// Replaces the results of the call's files. An unread file keeps its waiver, if it has one. A
    /// file that is sent in parts stays unread until no part is missing.
    fn store_file_results(&mut self, call: &SectionReview, now: Timestamp) {
        let own: HashSet<&FileChange> = call.readings.iter().map(|(file, _)| file).collect();
        let mut earlier: HashMap<FileChange, FileResult> = self
            .files
            .extract_if(.., |result| own.contains(&result.change) && result.member == call.member)
            .map(|result| (result.change.clone(), result))
            .collect();
        for (change, status) in &call.readings {
            let before = earlier.remove(change);
            let mut status = status.clone();
            let mut parts = before.as_ref().and_then(|result| result.parts.clone());
            if let Some((_, part)) = call.part.as_ref().filter(|(file, _)| file == change) {
                let all = part.clone().joined(parts.as_ref());
                if all.missing().is_empty() {
                    status = all.outcome.clone();
                }
                parts = Some(all);
            }
            let result = match before {
                Some(before) if status == FileStatus::Unread && before.reading.is_waived() => {
                    FileResult { parts, ..before }
                }
                _ => FileResult {
                    reviewer: Some(call.review.reviewer.clone()),
                    parts: if status == FileStatus::Unread { parts } else { None },
                    ..FileResult::new(change, &call.section, status, now)
                },
            };
            self.files.push(FileResult {
                review: self.counters.review,
                awaits_cross_check: call.awaits_cross_check,
                member: call.member.clone(),
                ..result
            });
        }
    }
}

impl FileResult {
    /// A result that refers to no call. It is a pass only if it is a waiver.
    pub fn new(change: &FileChange, section: &str, status: FileStatus, now: Timestamp) -> Self {
        Self {
            change: change.clone(),
            section: section.to_owned(),
            passed: status.is_waived(),
            reading: status,
            review: NO_REVIEW,
            reviewer: None,
            is_derived: false,
            carried_from: None,
            updated: now,
            parts: None,
            awaits_cross_check: false,
            member: None,
        }
    }

    pub fn is_for(&self, change: &FileChange, member: Option<&ReviewerId>) -> bool {
        self.change == *change && self.member.as_ref() == member
    }

    /// Whether another review could save a call with this result.
    pub fn is_worth_sharing(&self) -> bool {
        !self.is_derived && (self.reading != FileStatus::Unread || self.parts.is_some())
    }

    /// Whether the result is the same for every reviewer, since none was asked. That is so for a
    /// waiver, and for a file that was skipped as encrypted.
    pub fn needs_no_reviewer(&self) -> bool {
        self.reading.is_waived() || self.skip_by_attribute() == Some(Omission::Encrypted)
    }

    /// Why the file was skipped, if the reason is a git attribute in the base.
    pub fn skip_by_attribute(&self) -> Option<Omission> {
        match &self.reading {
            FileStatus::Skipped(why) => Omission::by_attribute(why),
            _ => None,
        }
    }
}
