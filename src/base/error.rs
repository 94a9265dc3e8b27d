//! `Failure`, the error type of the whole crate.
//!
//! A failure's kind and scope are for the code: they decide the exit code, whether a call is
//! retried, and whether another reviewer is tried. Its reason and hint are for the user.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// An error. Ledgers and launch records store it without its scope, so a failure that is read back
/// has the usual scope of its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFailure")]
pub struct Failure {
    pub kind: FailureKind,
    #[serde(skip)]
    pub scope: Scope,
    pub reason: String,
    /// What the user should do next, if trying again cannot help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

/// How much of a review a failure stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only this call has failed. The other calls continue.
    Call,
    /// This reviewer cannot work at present, so the review falls back to the next one.
    Reviewer,
    /// The review starts no further call.
    Review,
}

/// What went wrong. The names are stored, and printed in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The command or the set-up is wrong.
    SetUp,
    /// Git, the disk or the operating system failed. It is stored as `crash`.
    #[serde(rename(serialize = "crash"), skip_deserializing)]
    System,
    /// The reviewer is not available, as when it is too old or its server cannot be reached.
    Missing,
    TooLarge,
    Login,
    Quota,
    Overloaded,
    /// The model's provider refuses to reply to this prompt.
    Refusal,
    /// A policy or a rule of the user's keeps this reviewer from reviewing as we promise.
    Policy,
    /// The reviewer's CLI does not accept a flag that we passed.
    RejectedFlag,
    /// A sandbox is broken or in the way: ours, the reviewer's or the calling agent's.
    Sandbox,
    Stall,
    Cancelled,
    /// A file that had to stay unchanged was written to.
    Wrote,
    /// The call ended without a usable verdict.
    NoVerdict,
    /// A CLI has run without rubber-duck's tools. The engine then repeats the call, so no result
    /// has this kind.
    ToolsDropped,

    // These five end only a `double-check`, and are never stored.
    /// A person has to act first.
    Blocked,
    /// The pull request's head or base cannot be read or fetched.
    Unreachable,
    /// The pull request's change is no longer the one that was reviewed.
    HeadMoved,
    /// A fix was not pushed.
    NotPushed,
    /// What was posted is not what GitHub shows afterwards.
    Unverified,

    /// Any other failure. A stored kind that this release does not know is also read as this.
    #[serde(other)]
    Crash,
}

impl FailureKind {
    /// The words with which a reason of this kind starts, as in `quota: …`.
    fn label(self) -> Option<&'static str> {
        match self {
            Self::Login => Some("login"),
            Self::Quota => Some("quota"),
            Self::Overloaded => Some("overloaded"),
            Self::Refusal => Some("refused by the provider"),
            Self::Policy => Some("policy"),
            Self::RejectedFlag => Some("rejected flag"),
            Self::Sandbox => Some("sandbox"),
            Self::Stall => Some("stalled"),
            Self::Cancelled => Some("cancelled"),
            Self::Wrote => Some("reviewer wrote"),
            Self::NoVerdict => Some("no verdict"),
            Self::TooLarge => Some("too large"),
            _ => None,
        }
    }

    /// The scope that a failure of this kind has unless `Failure::with_scope` sets another.
    fn usual_scope(self) -> Scope {
        match self {
            Self::System | Self::Crash | Self::Stall | Self::NoVerdict => Scope::Call,
            Self::TooLarge | Self::Refusal => Scope::Call,
            Self::Missing | Self::Login | Self::Quota | Self::Overloaded | Self::Policy => {
                Scope::Reviewer
            }
            _ => Scope::Review,
        }
    }

    /// Whether the same call might succeed on a second try.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::System | Self::Crash | Self::Stall | Self::NoVerdict)
    }
}

impl Failure {
    /// A failure whose reason starts with the label of its kind.
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        match kind.label() {
            Some(label) => Self::unlabelled(kind, format!("{label}: {}", cause.into())),
            None => Self::unlabelled(kind, cause),
        }
    }

    /// A failure with exactly this reason.
    pub fn unlabelled(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self { kind, scope: kind.usual_scope(), reason: reason.into(), hint: None }
    }

    pub fn system(reason: impl Into<String>) -> Self {
        Self::new(FailureKind::System, reason)
    }

    pub fn cancelled() -> Self {
        Self::new(FailureKind::Cancelled, "a signal ended the review")
    }

    /// The reason without the label of its kind.
    pub fn cause(&self) -> &str {
        let unlabelled = self.kind.label().and_then(|label| self.reason.strip_prefix(label));
        unlabelled.and_then(|rest| rest.strip_prefix(": ")).unwrap_or(&self.reason)
    }

    pub fn is_cancelled(&self) -> bool {
        self.kind == FailureKind::Cancelled
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn with_scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Prefixes the reason with what was being done. A cancellation is left as it is, since it
    /// needs no explanation.
    pub fn context(self, what: impl fmt::Display) -> Self {
        if self.is_cancelled() {
            return self;
        }
        Self { reason: format!("{what}: {}", self.reason), ..self }
    }

    /// Turns a `System` failure into a `Crash`, for a command that may already have called a model.
    /// `System` exits with code 2, which tells the user that no call was paid for.
    pub fn during_review(self) -> Self {
        match self.kind {
            FailureKind::System => Self { kind: FailureKind::Crash, ..self },
            _ => self,
        }
    }
}

/// A `SetUp` failure, with a hint that says what to do.
pub fn refuse(reason: impl Into<String>, hint: impl Into<String>) -> Failure {
    misuse(reason).with_hint(hint)
}

/// A `SetUp` failure whose reason already says what to do.
pub fn misuse(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::SetUp, reason)
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

/// Lets `?` turn a library's error, with its chain of causes, into a `System` failure.
impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut reason = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            reason += &format!(": {cause}");
        }
        Self::system(reason)
    }
}

/// Adds what was being done to an error. On an `Option`, it turns `None` into a `System` failure.
pub trait Context<T>: Sized {
    fn with_context<W: fmt::Display>(self, what: impl FnOnce() -> W) -> Result<T>;

    fn context(self, what: impl fmt::Display) -> Result<T> {
        self.with_context(|| what)
    }
}

impl<T, E: Into<Failure>> Context<T> for Result<T, E> {
    fn with_context<W: fmt::Display>(self, what: impl FnOnce() -> W) -> Result<T> {
        self.map_err(|error| error.into().context(what()))
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<W: fmt::Display>(self, what: impl FnOnce() -> W) -> Result<T> {
        self.ok_or_else(|| Failure::system(what().to_string()))
    }
}

/// A `Failure` as it is stored, which is without its scope.
#[derive(Deserialize)]
struct StoredFailure {
    kind: FailureKind,
    reason: String,
    hint: Option<String>,
}

impl From<StoredFailure> for Failure {
    fn from(stored: StoredFailure) -> Self {
        Self { hint: stored.hint, ..Self::unlabelled(stored.kind, stored.reason) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_failure_has_the_released_keys_and_kinds() {
        let stored = serde_json::to_value(Failure::system("disk full")).unwrap();
        assert_eq!(stored, json!({"kind": "crash", "reason": "disk full"}));

        let read = |kind| {
            let stored = json!({"kind": kind, "reason": "why", "later": 1});
            let failure: Failure = serde_json::from_value(stored).unwrap();
            (failure.kind, failure.scope)
        };
        assert_eq!(read("quota"), (FailureKind::Quota, Scope::Reviewer));
        assert_eq!(read("set_up"), (FailureKind::SetUp, Scope::Review));
        assert_eq!(read("crash"), (FailureKind::Crash, Scope::Call));
        assert_eq!(read("a_later_kind"), (FailureKind::Crash, Scope::Call));
    }

    #[test]
    fn context_keeps_the_kind_and_the_hint() {
        let failure = Err::<(), _>(refuse("no such file", "create it")).context("cannot start");
        assert_eq!(failure, Err(refuse("cannot start: no such file", "create it")));
    }
}
