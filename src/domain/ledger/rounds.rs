//! How a round of review changes the ledger.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{FileRecord, Ledger, Reading, Review, Run, RunEnding};
use crate::domain::change::FileChange;
use crate::domain::finding::{
    Content, Finding, FindingId, FixPlace, Severity, Sighting, Statement, Status,
};
use crate::domain::path::RepoPath;
use crate::domain::target::Kind;

/// What one call of a reviewer brought.
pub struct SectionReview {
    pub section: String,
    pub review: Review,
    pub readings: Vec<(FileChange, Reading)>,
    pub statements: Vec<Statement>,
    /// The findings that it was told to check.
    pub asked: Vec<FindingId>,
    /// It adds to an earlier review of the same content instead of replacing it.
    pub is_follow_up: bool,
}

impl Ledger {
    /// `--fresh`: forgets everything but open blocking findings, ids and the round count.
    pub fn forget(&mut self) {
        self.findings.retain(|finding| {
            finding.is_open() && finding.statement.severity == Severity::Blocking
        });
        self.findings.iter_mut().for_each(|finding| finding.marked_fixed = false);
        (self.decided, self.files, self.reviews, self.passes, self.run) = Default::default();
    }

    /// Takes over what is known of each old change for the new one, which is the same on
    /// another base. What the base did to a file, or to the tree, is no fix.
    pub fn carry(
        &mut self,
        pairs: &[(FileChange, FileChange)],
        changes: &[FileChange],
        content: &Content,
    ) {
        let records = self.records();
        let carried = pairs.iter().filter_map(|(old, new)| {
            Some(FileRecord { change: new.clone(), passed: false, ..(*records.get(old)?).clone() })
        });
        self.files.extend(carried.collect::<Vec<_>>());

        let as_reviewed =
            |change| pairs.iter().find(|(_, new)| new == change).map_or(change, |(old, _)| old);
        let before: HashSet<&FileChange> = changes.iter().map(as_reviewed).collect();
        let same_change = self.run.as_ref().filter(|run| {
            run.target.paths.is_everything() && run.files().collect::<HashSet<_>>() == before
        });
        for finding in &mut self.findings {
            let old = pairs
                .iter()
                .find(|(old, _)| finding.path() == Some(&old.path))
                .and_then(|(old, _)| old.new.as_ref());
            let is_seen = |seen: &Sighting| {
                same_change.is_some_and(|run| run.target.tree == seen.tree)
                    || !finding.marked_fixed
                        && finding.is_open()
                        && old.is_some_and(|old| seen.file.as_ref() == Some(&old.id))
            };
            if finding.sightings.iter().any(is_seen) {
                finding.sight(content);
            }
        }
    }

    /// Follows renamed files, and reopens a finding whose fix was undone.
    pub fn follow(&mut self, changes: &[FileChange], content: &Content) {
        for finding in &mut self.findings {
            if let Some(gone) = finding.path().filter(|path| !content.blobs.contains_key(path)) {
                let last_seen = finding.sightings.last().and_then(|seen| seen.file.as_ref());
                let is_successor = |change: &&FileChange| {
                    let same_bytes = change.old.is_none()
                        && last_seen.is_some()
                        && change.new.as_ref().map(|new| &new.id) == last_seen;
                    change.renamed_from.as_ref() == Some(gone) || same_bytes
                };
                if let Some(successor) = changes.iter().find(is_successor) {
                    finding.statement.path = Some(successor.path.clone());
                }
            }
            if finding.has_returned_in(content) {
                finding.reopen();
            }
        }
    }

    /// Whether another round may start.
    pub fn has_rounds_left(&self, max_rounds: u32) -> bool {
        self.rounds.converged || self.round() < max_rounds
    }

    pub fn begin(&mut self, mut run: Run, calls_reviewer: bool) {
        if !calls_reviewer {
            run.ending = Some(RunEnding::Completed);
        } else if self.has_rounds_left(run.max_rounds) {
            if std::mem::take(&mut self.rounds.converged) {
                self.rounds.restarted = self.rounds.serial;
            }
            run.round = Some(self.rounds.serial + 1);
        } else {
            run.ending = Some(RunEnding::RoundLimit);
        }
        if run.target.kind == Kind::Branch {
            self.open_branch.clone_from(&run.target.base_ref);
        }
        self.run = Some(run);
    }

    /// A run that failed is no round.
    pub fn end(&mut self, ending: RunEnding) {
        self.rounds.serial += u32::from(ending == RunEnding::Completed);
        if let Some(run) = &mut self.run {
            run.ending = Some(ending);
        }
    }

    pub fn record(&mut self, outcome: SectionReview, content: &Content, now: Timestamp) {
        let round = self.rounds.serial + 1;
        for statement in outcome.statements {
            self.raise(statement, &outcome.section, content, now);
        }
        self.last_review += 1;
        self.reviews.push(Review { number: self.last_review, ..outcome.review });
        self.store_readings(&outcome.section, &outcome.readings, outcome.is_follow_up, now);

        let records = self.records();
        let is_unread = |file: &&FileChange| {
            records.get(file).is_none_or(|record| record.reading == Reading::Unread)
        };
        let files = outcome.readings.iter().map(|(file, _)| file);
        let unread: HashSet<&RepoPath> = files.filter(is_unread).map(|file| &file.path).collect();
        let asked: HashSet<FindingId> = outcome.asked.into_iter().collect();
        let mut repaired = HashSet::new();
        // A repeat was sighted above, so it may not be fixed in this content.
        for finding in self
            .findings
            .iter_mut()
            .filter(|finding| asked.contains(&finding.id) && finding.may_be_fixed_in(content))
        {
            let place = finding.fix_place(content);
            let saw_the_fix = match (place, finding.path()) {
                (FixPlace::OwnFile, Some(path)) if content.changed.contains(path) => {
                    !unread.contains(path)
                }
                _ => unread.is_empty(),
            };
            if saw_the_fix {
                finding.close(content, round);
                finding.updated = now;
                repaired.extend(finding.path().filter(|_| place != FixPlace::Elsewhere).cloned());
                self.passes.clear();
            }
        }
        // What passed before the bug was known must not pass again.
        let is_current = |change: &FileChange| {
            change.new.as_ref().map(|new| &new.id) == content.blobs.get(&change.path)
        };
        self.files
            .retain(|record| !repaired.contains(&record.change.path) || is_current(&record.change));
    }

    fn store_readings(
        &mut self,
        section: &str,
        readings: &[(FileChange, Reading)],
        is_follow_up: bool,
        now: Timestamp,
    ) {
        let paths: HashSet<&RepoPath> = readings.iter().map(|(file, _)| &file.path).collect();
        let mut earlier: HashMap<FileChange, FileRecord> = self
            .files
            .extract_if(.., |record| paths.contains(&record.change.path))
            .map(|record| (record.change.clone(), record))
            .collect();
        for (change, reading) in readings {
            let before = earlier.remove(change);
            let reading = match before.as_ref().map(|record| &record.reading) {
                Some(kept)
                    if *reading == Reading::Unread
                        && (is_follow_up || matches!(kept, Reading::Waived(_))) =>
                {
                    kept
                }
                _ => reading,
            };
            self.files.push(FileRecord {
                change: change.clone(),
                section: section.to_owned(),
                reading: reading.clone(),
                review: self.last_review,
                passed: before.as_ref().is_some_and(|record| record.passed),
                updated: now,
            });
        }
        // Other versions stay only if they converged; going back to any other needs a review.
        self.files.extend(earlier.into_values().filter(|record| record.passed));
    }

    /// A statement repeats a finding only by its tag, or by equal path and claim.
    fn raise(
        &mut self,
        mut statement: Statement,
        section: &str,
        content: &Content,
        now: Timestamp,
    ) {
        let round = self.rounds.serial + 1;
        let (tag, claim) = FindingId::split_tag(&statement.claim);
        let by_tag = self.findings.iter().position(|finding| Some(finding.id) == tag);
        let is_same = |finding: &Finding| {
            finding.statement.claim == claim && finding.statement.path == statement.path
        };
        let known = by_tag.or_else(|| self.findings.iter().position(is_same));
        statement.claim = claim.to_owned();
        let position = known.unwrap_or_else(|| {
            self.last_finding += 1;
            self.findings.push(Finding {
                id: FindingId(self.last_finding),
                was_in_change: statement
                    .path
                    .as_ref()
                    .is_some_and(|path| content.changed.contains(path)),
                statement: statement.clone(),
                section: section.to_owned(),
                status: Status::Open,
                reason: None,
                answer: None,
                marked_fixed: false,
                fix: None,
                escalation: None,
                sightings: Vec::new(),
                raised_in: round,
                repeated_in: None,
                settled_in: None,
                updated: now,
            });
            self.findings.len() - 1
        });
        let finding = &mut self.findings[position];
        finding.repeated_in = (finding.raised_in != round).then_some(round);
        finding.updated = now;
        if finding.status == Status::Deferred && statement.severity < finding.statement.severity {
            finding.escalation = Some(statement.claim);
        }
        if matches!(finding.status, Status::Open | Status::Fixed) {
            finding.reopen();
            finding.statement.severity = finding.statement.severity.min(statement.severity);
            if statement.path == finding.statement.path {
                (finding.statement.place, finding.statement.line, finding.statement.grounding) =
                    (statement.place, statement.line, statement.grounding);
            }
        }
        finding.sight(content);
    }
}
