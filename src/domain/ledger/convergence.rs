//! The one definition of convergence, and what the gate may let through because of it.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{FileRecord, KeptFlags, Ledger, Pass, Reading, Run, RunEnding};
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
    /// skipped or waived, that no call is owed, and that every finding is fixed, rejected or deferred.
    pub fn state(&self) -> State {
        let Some(run) = &self.run else { return State::NoReview };
        match &run.ending {
            Some(RunEnding::Completed) => {}
            Some(RunEnding::RoundLimit) => return State::RoundLimit,
            Some(RunEnding::Failed(_)) | None => return State::Failed,
        }
        let records = self.records();
        let mut has_unread_files = false;
        for file in run.files() {
            let Some(record) = records.get(file) else { return State::Failed };
            if record.awaits_cross_check {
                return State::Failed;
            }
            has_unread_files |= record.reading == Reading::Unread;
        }
        let has_open_findings = self.has_open_findings();
        if self.findings.iter().any(Finding::awaits_answer) {
            State::NeedsAnswer
        } else if !has_open_findings && !has_unread_files {
            State::Converged
        } else if self.round() >= run.max_rounds {
            State::RoundLimit
        } else if has_open_findings {
            State::FindingsOpen
        } else {
            State::FilesUnread
        }
    }

    /// The number of the latest completed round since the count restarted.
    pub fn round(&self) -> u32 {
        self.rounds.serial.saturating_sub(self.rounds.restarted)
    }

    /// The changes that no converged review covered with exactly their content and mode.
    pub fn uncovered(&self, mut changes: Vec<FileChange>) -> Vec<FileChange> {
        let mut passed = HashSet::new();
        for record in &self.files {
            if record.passed {
                passed.extend(record.change.without_rename());
            }
        }
        changes.retain(|change| !passed.contains(change));
        changes
    }

    /// Each of the `changes` that has no pass of its own and is the new half of a passed rename,
    /// paired with that rename.
    pub fn covered_only_by_renames<'c>(
        &self,
        changes: &'c [FileChange],
    ) -> Vec<(&'c FileChange, &FileChange)> {
        let mut renames: HashMap<&RepoPath, Vec<&FileChange>> = HashMap::new();
        let passed =
            || self.files.iter().filter(|record| record.passed).map(|record| &record.change);
        for rename in passed().filter(|change| change.renamed_from.is_some()) {
            renames.entry(&rename.path).or_default().push(rename);
        }
        let mut pairs = Vec::new();
        for addition in changes.iter().filter(|change| change.old.is_none()) {
            for rename in renames.get(&addition.path).into_iter().flatten() {
                if rename.new == addition.new && !passed().any(|change| change == addition) {
                    pairs.push((addition, *rename));
                }
            }
        }
        pairs
    }

    /// For each change with no record of its own, the recorded ones that it may be a rebase of.
    pub fn carry_candidates<'a>(
        &self,
        changes: &'a [FileChange],
        is_usable: fn(&FileRecord) -> bool,
    ) -> Vec<(&FileChange, &'a FileChange)> {
        let mut by_path: HashMap<&RepoPath, Vec<&FileChange>> = HashMap::new();
        for record in &self.files {
            if is_usable(record) {
                by_path.entry(&record.change.path).or_default().push(&record.change);
            }
        }
        let mut candidates = Vec::new();
        for new in changes {
            if let Some(recorded) = by_path.get(&new.path)
                && !recorded.contains(&new)
            {
                for old in possible_origins(new, recorded) {
                    candidates.push((old, new));
                }
            }
        }
        candidates
    }

    /// Marks the latest run's files as passed if it has converged, and prunes old entries. It runs
    /// after every change to the ledger, and nothing else makes a pass.
    pub fn settle(&mut self, now: Timestamp) {
        let Some(run) = self.run.clone() else { return };
        self.mark_passed(&run, now);
        self.prune(run.files().count(), now);
    }

    fn mark_passed(&mut self, run: &Run, now: Timestamp) {
        let converged = self.state() == State::Converged;
        let has_open_findings = self.has_open_findings();
        let current: HashSet<&FileChange> = run.files().collect();
        for record in &mut self.files {
            if !current.contains(&record.change) {
                continue;
            }
            // A run that merely failed takes no earlier pass away.
            if converged {
                record.passed = true;
            } else if has_open_findings || record.reading == Reading::Unread {
                record.passed = false;
            }
            record.updated = now;
        }
        let target = &run.target;
        if converged || has_open_findings {
            self.passes
                .retain(|pass| pass.target.base != target.base || pass.target.tree != target.tree);
            self.rounds.converged = converged;
        }
        if converged {
            self.open_branch = None;
            self.kept = KeptFlags::default();
            if target.base_ref.is_some() {
                self.passes.insert(
                    0,
                    Pass { target: target.clone(), files: run.files().cloned().collect() },
                );
            }
        }
    }

    /// Drops what is old, but never an open finding or one of the `current_files` newest files.
    fn prune(&mut self, current_files: usize, now: Timestamp) {
        self.passes.truncate(KEPT_PASSES);
        self.findings
            .retain(|finding| finding.is_open() || now.duration_since(finding.updated) < KEPT_FOR);
        self.files.sort_by_key(|record| std::cmp::Reverse(record.updated));
        self.files.truncate(KEPT_FILES + current_files);
        self.files.retain(|record| now.duration_since(record.updated) < KEPT_FOR);
        let mut used: HashSet<u32> = self.files.iter().map(|record| record.review).collect();
        let sections = self.run.iter().flat_map(|run| &run.sections);
        used.extend(sections.filter_map(|section| section.review));
        self.reviews.retain(|review| used.contains(&review.number));
    }
}

/// The few recorded changes of a file, newest first, that `new` could be a rebase of.
fn possible_origins<'r>(new: &FileChange, recorded: &[&'r FileChange]) -> Vec<&'r FileChange> {
    let mut origins = Vec::new();
    for &old in recorded {
        // `new` is the next edit of a reviewed file, which is usual and needs no look from git.
        if old.new == new.old || origins.len() == CARRY_ATTEMPTS {
            break;
        }
        if old.old != new.old && old.new != new.new {
            origins.push(old);
        }
    }
    origins
}
