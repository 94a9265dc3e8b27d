//! The failures that only `double-check` has.

use crate::base::error::{Failure, FailureKind};
use crate::change::Oid;

/// A deliberate stop until a person acts.
pub fn blocked(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Blocked, reason)
}

/// Whether the run ends as `blocked` and not as `failed`.
pub fn is_blocked(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Blocked | FailureKind::Unreachable)
}

/// Turns a failure to reach the pull request into a block. One that the user can mend, or has
/// asked for, stays as it is.
pub fn unreachable(what: &str, cause: Failure) -> Failure {
    match cause.kind {
        FailureKind::SetUp | FailureKind::Login | FailureKind::Cancelled => cause,
        _ => {
            let failure = Failure::new(FailureKind::Unreachable, format!("{what}: {cause}"));
            Failure { hint: cause.hint, ..failure }
        }
    }
}

pub fn head_moved(head: &Oid) -> Failure {
    Failure::new(FailureKind::HeadMoved, format!("the head moved to a different change ({head})"))
}

/// Why a fix was not pushed. The run goes on, and its comment gives the reason.
pub fn not_pushed(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::NotPushed, reason)
}

/// Turns a failure on the way to a push into [`not_pushed`], unless it must end the run.
pub fn not_pushed_because(what: &str, cause: Failure) -> Failure {
    match cause.kind {
        FailureKind::Cancelled | FailureKind::Wrote => cause,
        _ => not_pushed(format!("{what}: {cause}")),
    }
}

pub fn unverified(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Unverified, reason)
}
