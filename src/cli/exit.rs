//! The exit codes. Every command returns an [`Exit`], and only [`Exit::code`] turns one into a
//! number.
//!
//! Scripts and agents depend on these numbers, which `docs/reference.md` lists.

use crate::base::error::FailureKind;
use crate::ledger::convergence::State;

/// How a command ended.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    /// The command did its job, and says nothing about whether a change may go in.
    Done,
    /// `review` or `status` printed a review in this state.
    Review(State),
    /// The answer of `gate`, which `receipt push` and `guard` give too.
    Gate {
        is_open: bool,
    },
    /// `show --run` replayed reproductions. `passes` says whether all of them succeeded.
    Replay {
        passes: bool,
    },
    Doctor {
        is_ready: bool,
    },
    /// The pull request verdict of `double-check`.
    PullRequest {
        is_ready: bool,
    },
    Failed(FailureKind),
}

const SUCCESS: u8 = 0;
const NO_REVIEW: u8 = 1;
const USAGE: u8 = 2;
const NEEDS_WORK: u8 = 3;
const NEEDS_PERSON: u8 = 4;
const RUNNING: u8 = 5;

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => SUCCESS,

            Self::Review(State::Converged | State::Done) => SUCCESS,
            Self::Review(State::NoReview | State::Failed) => NO_REVIEW,
            Self::Review(State::FindingsOpen | State::FilesUnread | State::Stale) => NEEDS_WORK,
            Self::Review(State::NeedsAnswer | State::RoundLimit) => NEEDS_PERSON,
            Self::Review(State::Running) => RUNNING,

            Self::Replay { passes: true } => SUCCESS,
            Self::Replay { passes: false } => NEEDS_WORK,

            Self::Gate { is_open: true } => SUCCESS,
            Self::Gate { is_open: false } => NEEDS_WORK,

            Self::Doctor { is_ready: true } => SUCCESS,
            Self::Doctor { is_ready: false } => USAGE,

            Self::PullRequest { is_ready: true } => SUCCESS,
            Self::PullRequest { is_ready: false } => NEEDS_WORK,

            Self::Failed(FailureKind::SetUp | FailureKind::System) => USAGE,
            Self::Failed(FailureKind::Blocked | FailureKind::Unreachable) => NEEDS_PERSON,
            Self::Failed(_) => NO_REVIEW,
        }
    }
}
