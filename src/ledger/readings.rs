//! What the ledger holds of each file: read, in parts or whole, or left out and why.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::recording::SectionReview;
use super::{FileRecord, Ledger, NO_REVIEW, Reading, Review};
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::FileChange;
use crate::change::skip::Omission;

/// The bytes of one file's diff that calls with a verdict have had, so that none is paid for twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartsRead {
    /// A digest of the diff. Another version of git may give another for the same content.
    diff: String,
    length: usize,
    spans: Vec<Range<usize>>,
    /// The file's reading once no part is missing.
    outcome: Reading,
}

impl PartsRead {
    pub fn new(diff: &str, span: Range<usize>, outcome: Reading) -> Self {
        Self { diff: text::digest(diff), length: diff.len(), spans: vec![span], outcome }
    }

    /// The spans of `diff` that no call has had, if these are parts of it.
    pub fn missing_of(&self, diff: &str) -> Option<Vec<Range<usize>>> {
        (self.diff == text::digest(diff)).then(|| self.missing())
    }

    fn missing(&self) -> Vec<Range<usize>> {
        let mut spans = self.spans.clone();
        spans.push(self.length..self.length);
        spans.sort_by_key(|span| span.start);
        let mut missing = Vec::new();
        let mut reached = 0;
        for span in spans {
            if span.start > reached {
                missing.push(reached..span.start);
            }
            reached = reached.max(span.end);
        }
        missing
    }

    fn joined(mut self, earlier: Option<&Self>) -> Self {
        if let Some(earlier) = earlier
            && earlier.diff == self.diff
        {
            self.spans.extend_from_slice(&earlier.spans);
        }
        self
    }
}

impl FileRecord {
    /// A record of a file that no call has had.
    pub fn new(change: &FileChange, section: &str, reading: Reading, now: Timestamp) -> Self {
        Self {
            change: change.clone(),
            section: section.to_owned(),
            passed: reading.is_waived(),
            reading,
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

    /// Whether another run could save a call with it.
    pub fn is_worth_sharing(&self) -> bool {
        !self.is_derived && (self.reading != Reading::Unread || self.parts.is_some())
    }

    /// Whether it is the same for every reviewer, since none was asked: a waiver, or skipped ciphertext.
    pub fn needs_no_reviewer(&self) -> bool {
        self.reading.is_waived() || self.skip_by_attribute() == Some(Omission::Encrypted)
    }

    /// Why it was skipped, if that rests on an attribute of the base.
    pub fn skip_by_attribute(&self) -> Option<Omission> {
        match &self.reading {
            Reading::Skipped(why) => Omission::by_attribute(why),
            _ => None,
        }
    }
}

impl Ledger {
    /// Enters a file that no call gets: as unread if none can take it, or as skipped if it is ciphertext.
    pub fn enter_without_call(
        &mut self,
        change: &FileChange,
        reading: Reading,
        section: &str,
        member: Option<&ReviewerId>,
        now: Timestamp,
    ) {
        if !self.files.iter().any(|record| record.is_for(change, member)) {
            let record = FileRecord::new(change, section, reading, now);
            self.files.push(FileRecord { member: member.cloned(), ..record });
        }
    }

    /// The call's review, with what was said of the earlier parts of its file. A file leads to one
    /// review only.
    pub(super) fn with_earlier_parts(&self, call: &SectionReview) -> Review {
        let mut review = call.review.clone();
        if let Some((change, _)) = &call.part
            && let Some(record) =
                self.files.iter().find(|record| record.is_for(change, call.member.as_ref()))
            && record.parts.is_some()
            && let Some(earlier) = self.review(record.review)
        {
            review.summary = format!("{}\n{}", earlier.summary, review.summary);
            review.recorded_not_built.splice(..0, earlier.recorded_not_built.iter().cloned());
            review.thin &= earlier.thin;
        }
        review
    }

    /// Replaces the records of the call's files. "Unread" does not undo a waiver. A file in parts
    /// is read once none is missing.
    pub(super) fn store_readings(&mut self, call: &SectionReview, now: Timestamp) {
        let own: HashSet<&FileChange> = call.readings.iter().map(|(file, _)| file).collect();
        let mut earlier: HashMap<FileChange, FileRecord> = self
            .files
            .extract_if(.., |record| own.contains(&record.change) && record.member == call.member)
            .map(|record| (record.change.clone(), record))
            .collect();
        for (change, reading) in &call.readings {
            let before = earlier.remove(change);
            let mut reading = reading.clone();
            let mut parts = before.as_ref().and_then(|record| record.parts.clone());
            if let Some((_, part)) = call.part.as_ref().filter(|(file, _)| file == change) {
                let all = part.clone().joined(parts.as_ref());
                if all.missing().is_empty() {
                    reading = all.outcome.clone();
                }
                parts = Some(all);
            }
            let record = match before {
                Some(before) if reading == Reading::Unread && before.reading.is_waived() => {
                    FileRecord { parts, ..before }
                }
                _ => FileRecord {
                    reviewer: Some(call.review.reviewer.clone()),
                    parts: if reading == Reading::Unread { parts } else { None },
                    ..FileRecord::new(change, &call.section, reading, now)
                },
            };
            self.files.push(FileRecord {
                review: self.counters.review,
                awaits_cross_check: call.awaits_cross_check,
                member: call.member.clone(),
                ..record
            });
        }
    }
}
