//! The one definition of convergence, and the passes that come of it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::kept_flags::KeptFlags;
use super::{BranchLedger, FileStatus, RunEnding, StoredReview};
use crate::change::FileChange;
use crate::change::track::Track;
use crate::finding::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Converged,
    /// What a result says in place of `Converged` where that is no pass; see `Track`.
    Done,
    NoReview,
    Failed,
    FindingsOpen,
    FilesUnread,
    Stale,
    NeedsAnswer,
    RoundLimit,
    Running,
}

impl State {
    /// The state as the user is told it.
    pub fn on(self, track: &Track) -> Self {
        if self == Self::Converged && !track.is_main() { Self::Done } else { self }
    }
}

impl BranchLedger {
    /// The state of the latest run's content. Converged means that every file was read,
    /// skipped or waived, that no call is owed, and that no finding holds it up.
    pub fn state(&self) -> State {
        let Some(run) = &self.run else { return State::NoReview };
        match &run.ending {
            Some(RunEnding::Completed) => self.state_of_change(run),
            // The user may since have answered or waived all that the refused round was for.
            Some(RunEnding::RoundLimit) if self.state_of_change(run) == State::Converged => {
                State::Converged
            }
            Some(RunEnding::RoundLimit) => State::RoundLimit,
            Some(RunEnding::StillFails) => match self.state_of_change(run) {
                // The new content has no readings, though nothing went wrong.
                State::Failed if self.is_held_up() => State::FindingsOpen,
                State::Failed => State::FilesUnread,
                state => state,
            },
            Some(RunEnding::Failed(_)) | None => State::Failed,
        }
    }

    fn state_of_change(&self, run: &StoredReview) -> State {
        let results = self.records();
        let mut has_unread_files = false;
        for file in run.files() {
            let Some(result) = results.get(file) else { return State::Failed };
            if result.awaits_cross_check {
                return State::Failed;
            }
            has_unread_files |= result.reading == FileStatus::Unread;
        }
        let has_open_findings = self.is_held_up();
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
        self.branch.rounds.serial.saturating_sub(self.branch.rounds.restarted)
    }

    /// Makes passes of the run's files if it has converged. It runs after every change to the
    /// ledger, and nothing else makes a pass of a reading.
    pub fn grant_passes(&mut self) {
        let Some(run) = &self.run else { return };
        if self.state() == State::Converged {
            let current: HashSet<&FileChange> = run.files().collect();
            for result in self.files.iter_mut().filter(|result| current.contains(&result.change)) {
                // A member of a panel may have left a file to the others.
                result.passed = result.reading != FileStatus::Unread;
            }
            self.branch.rounds.converged = true;
            self.branch.open_branch = None;
            self.branch.kept = KeptFlags::default();
        } else if self.is_held_up() {
            self.branch.rounds.converged = false;
        }
    }
}
