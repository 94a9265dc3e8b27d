//! Whether a review has converged, and the passes that it gives when it has.
//!
//! The state is worked out from the file results and the findings each time that it is needed. So
//! rejecting the last open finding makes a review converge, with no further call.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::kept_flags::KeptFlags;
use super::{BranchLedger, FileStatus, RunEnding, StoredReview};
use crate::change::FileChange;
use crate::change::track::Track;
use crate::finding::Finding;

/// The state of a review. `BranchLedger::state` never gives `Done`, `Stale` or `Running`, which
/// depend on more than the stored review.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Converged,
    /// What a plan, an audit or a focused review has in place of `Converged`, since it gives no
    /// pass; see `Track`.
    Done,
    NoReview,
    /// The review failed or was killed, or a call that it needs has given no verdict.
    Failed,
    FindingsOpen,
    FilesUnread,
    /// The files have changed since the review.
    Stale,
    /// A question for the owner has no reply yet.
    NeedsAnswer,
    RoundLimit,
    Running,
}

impl State {
    /// The state that the user is told for a review on this track.
    pub fn on(self, track: &Track) -> Self {
        if self == Self::Converged && !track.is_main() { Self::Done } else { self }
    }
}

impl BranchLedger {
    /// The state of the latest review. It has converged if every file was read, skipped or waived,
    /// no call is still needed, and no finding holds the change up.
    pub fn state(&self) -> State {
        let Some(run) = &self.run else { return State::NoReview };
        match &run.ending {
            Some(RunEnding::Completed) => self.state_of_change(run),
            // Since the round was refused, the user may have answered or waived all that it was
            // for.
            Some(RunEnding::RoundLimit) if self.state_of_change(run) == State::Converged => {
                State::Converged
            }
            Some(RunEnding::RoundLimit) => State::RoundLimit,
            Some(RunEnding::StillFails) => match self.state_of_change(run) {
                // No reviewer was called, so the edited files have no results. That is no failure.
                State::Failed if self.is_held_up() => State::FindingsOpen,
                State::Failed => State::FilesUnread,
                state => state,
            },
            Some(RunEnding::Failed(_)) | None => State::Failed,
        }
    }

    /// The state by the file results and the findings alone, however the review ended.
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

    /// How many rounds have been completed since the count restarted.
    pub fn round(&self) -> u32 {
        self.branch.rounds.serial.saturating_sub(self.branch.rounds.restarted)
    }

    /// Turns the latest review's file results into passes if it has converged. `LedgerStore` calls
    /// this after every update, and nothing else makes a pass of a file that was read.
    pub fn grant_passes(&mut self) {
        let Some(run) = &self.run else { return };
        if self.state() == State::Converged {
            let current: HashSet<&FileChange> = run.files().collect();
            for result in self.files.iter_mut().filter(|result| current.contains(&result.change)) {
                // A member of a panel gets no pass for a file that it had to leave to the others.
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
