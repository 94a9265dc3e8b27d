//! The failures that only `double-check` has.

use crate::base::error::{Failure, FailureKind};
use crate::change::Oid;

/// A deliberate stop until a person acts.
pub fn blocked(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Blocked, reason)
}

/// Whether the double-check ends with the status `blocked` rather than `failed`.
pub fn is_blocked(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Blocked | FailureKind::Unreachable)
}

/// Turns a failure to read or fetch the pull request into one that ends as `blocked`. A failure
/// that the user can fix (the set-up, a login) or has asked for (Ctrl-C) keeps its kind.
pub fn unreachable(what: &str, cause: Failure) -> Failure {
    match cause.kind {
        FailureKind::SetUp | FailureKind::Login | FailureKind::Cancelled => cause,
        _ => {
            let failure = Failure::new(FailureKind::Unreachable, format!("{what}: {cause}"));
            Failure { hint: cause.hint, ..failure }
        }
    }
}

/// The pull request no longer contains the change that was reviewed. The stages start over once on
/// this failure.
pub fn head_moved(head: &Oid) -> Failure {
    Failure::new(FailureKind::HeadMoved, format!("the head moved to a different change ({head})"))
}

/// Says why a fix was not pushed. This does not end the double-check, whose comment gives the
/// reason.
pub fn not_pushed(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::NotPushed, reason)
}

/// Turns a failure on the way to a push into [`not_pushed`]. A cancellation and a forbidden write
/// keep their kind, since they must end the double-check.
pub fn not_pushed_because(what: &str, cause: Failure) -> Failure {
    match cause.kind {
        FailureKind::Cancelled | FailureKind::Wrote => cause,
        _ => not_pushed(format!("{what}: {cause}")),
    }
}

/// What was posted is not what GitHub shows when it is read back.
pub fn unverified(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Unverified, reason)
}
