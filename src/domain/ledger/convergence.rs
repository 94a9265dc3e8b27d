//! The one definition of convergence, and what the gate may let through because of it.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{FileRecord, Ledger, Pass, Reading, RunEnding};
use crate::domain::change::FileChange;
use crate::domain::finding::Finding;
use crate::domain::path::RepoPath;

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const KEPT_FILES: usize = 2_000;
const CARRY_ATTEMPTS: usize = 2;
const KEPT_PASSES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Converged,
    NoReview,
    Failed,
    FindingsOpen,
    FilesUnread,
    Stale,
    NeedsAnswer,
    RoundLimit,
    Running,
}

impl Ledger {
    /// The state of the latest run's content. Converged means that every file was read,
    /// skipped or waived, and that every finding is fixed, rejected or deferred.
    pub fn state(&self) -> State {
        let Some(run) = &self.run else { return State::NoReview };
        let records = self.records();
        let readings: Option<Vec<&Reading>> =
            run.files().map(|file| Some(&records.get(file)?.reading)).collect();
        let unconverged = match (&run.ending, readings) {
            (Some(RunEnding::RoundLimit), _) => return State::RoundLimit,
            (None | Some(RunEnding::Failed(_)), _) | (_, None) => return State::Failed,
            _ if self.findings.iter().any(Finding::awaits_answer) => return State::NeedsAnswer,
            _ if self.open_findings().next().is_some() => State::FindingsOpen,
            (_, Some(readings)) if readings.contains(&&Reading::Unread) => State::FilesUnread,
            _ => return State::Converged,
        };
        if self.round() >= run.max_rounds { State::RoundLimit } else { unconverged }
    }

    /// The number of the latest completed round since the count restarted.
    pub fn round(&self) -> u32 {
        self.rounds.serial.saturating_sub(self.rounds.restarted)
    }

    /// The changes that no converged review covered with exactly their content and mode.
    pub fn uncovered(&self, changes: Vec<FileChange>) -> Vec<FileChange> {
        let passed = self.files.iter().filter(|record| record.passed);
        let passed: HashSet<FileChange> =
            passed.flat_map(|record| record.change.without_rename()).collect();
        changes.into_iter().filter(|change| !passed.contains(change)).collect()
    }

    /// For each change with no record of its own, the recorded ones that it may be a rebase of.
    pub fn carry_candidates<'a>(
        &self,
        changes: &'a [FileChange],
        is_usable: fn(&FileRecord) -> bool,
    ) -> Vec<(&FileChange, &'a FileChange)> {
        let mut by_path: HashMap<&RepoPath, Vec<&FileChange>> = HashMap::new();
        for record in self.files.iter().filter(|record| is_usable(record)) {
            by_path.entry(&record.change.path).or_default().push(&record.change);
        }
        let mut candidates = Vec::new();
        for new in changes {
            let recorded = by_path
                .get(&new.path)
                .filter(|recorded| !recorded.contains(&new))
                .into_iter()
                .flatten();
            // The next edit of a reviewed file is the usual case, and needs no look from git.
            let plausible = recorded
                .take_while(|old| old.new != new.old)
                .filter(|old| old.old != new.old && old.new != new.new);
            candidates.extend(plausible.take(CARRY_ATTEMPTS).map(|old| (*old, new)));
        }
        candidates
    }

    /// Draws the consequences of any change to the ledger. The gate relies on nothing else:
    /// content is marked as passed only here, and only when `state` says converged.
    pub fn settle(&mut self, now: Timestamp) {
        let converged = self.state() == State::Converged;
        let has_open_findings = self.open_findings().next().is_some();
        let Some(run) = &self.run else { return };
        let current: HashSet<&FileChange> = run.files().collect();
        for record in self.files.iter_mut().filter(|record| current.contains(&record.change)) {
            // A run that merely failed takes no earlier pass away.
            record.passed = converged
                || record.passed && !has_open_findings && record.reading != Reading::Unread;
            record.updated = now;
        }
        if converged || has_open_findings {
            self.passes.retain(|pass| {
                (&pass.target.base, &pass.target.tree) != (&run.target.base, &run.target.tree)
            });
            self.rounds.converged = converged;
        }
        if converged {
            self.open_branch = None;
            if run.target.base_ref.is_some() {
                self.passes.insert(
                    0,
                    Pass { target: run.target.clone(), files: run.files().cloned().collect() },
                );
            }
        }

        let is_recent = |updated: Timestamp| now.duration_since(updated) < KEPT_FOR;
        self.passes.truncate(KEPT_PASSES);
        self.findings.retain(|finding| finding.is_open() || is_recent(finding.updated));
        self.files.sort_by_key(|record| std::cmp::Reverse(record.updated));
        self.files.truncate(KEPT_FILES + current.len());
        self.files.retain(|record| is_recent(record.updated));
        let used: HashSet<u32> = self.files.iter().map(|record| record.review).collect();
        self.reviews.retain(|review| used.contains(&review.number));
    }
}
