//! The one failure type. Its kind and scope decide what happens next; its reason and hint are
//! for the user.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why something gave no result. Ledgers and launch records store it, without its scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFailure")]
pub struct Failure {
    pub kind: FailureKind,
    #[serde(skip)]
    pub scope: Scope,
    pub reason: String,
    /// The next step, where trying again cannot help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

/// How far a failure reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only this call failed. The others go on.
    Call,
    /// This reviewer cannot work now. The next one takes over.
    Reviewer,
    /// No further call is started.
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The command or the set-up is wrong.
    SetUp,
    /// Git, the disk or the operating system failed.
    #[serde(rename(serialize = "crash"), skip_deserializing)]
    System,
    Missing,
    TooLarge,
    Login,
    Quota,
    Overloaded,
    /// The provider will not answer this content.
    Refusal,
    /// A policy or a rule of the user's keeps this reviewer from reviewing as promised.
    Policy,
    RejectedFlag,
    Sandbox,
    Stall,
    Cancelled,
    /// Something was written that had to stay as it was.
    Wrote,
    NoVerdict,
    /// A CLI has run without our tools. The engine then makes the call again, so no result has this kind.
    ToolsDropped,

    // These five end only a `double-check`, and are never stored.
    /// A person has to act first.
    Blocked,
    /// The pull request's head or base cannot be read or fetched.
    Unreachable,
    /// The pull request now holds another change than the reviewed one.
    HeadMoved,
    /// A fix was not pushed.
    NotPushed,
    /// What was posted is not what GitHub shows afterwards.
    Unverified,

    /// Also stands for a stored kind that this release does not know.
    #[serde(other)]
    Crash,
}

impl FailureKind {
    /// The words with which a reason of this kind starts.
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

    fn usual_scope(self) -> Scope {
        match self {
            Self::System | Self::Crash | Self::Stall | Self::NoVerdict => Scope::Call,
            Self::TooLarge | Self::Refusal => Scope::Call,
            Self::Missing | Self::Login | Self::Quota | Self::Overloaded | Self::Policy => {
                Scope::Reviewer
            }
            _ => Scope::Run,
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

    /// Puts what was being done before the reason. A cancellation needs no such explanation.
    pub fn context(self, what: impl fmt::Display) -> Self {
        if self.is_cancelled() {
            return self;
        }
        Self { reason: format!("{what}: {}", self.reason), ..self }
    }

    /// Turns a failure of the system into a crash, for a command that may have paid for a review
    /// by then. The exit code of the former says that nothing was paid.
    pub fn during_review(self) -> Self {
        match self.kind {
            FailureKind::System => Self { kind: FailureKind::Crash, ..self },
            _ => self,
        }
    }
}

/// A failure of the set-up, with the next step.
pub fn refuse(reason: impl Into<String>, hint: impl Into<String>) -> Failure {
    misuse(reason).with_hint(hint)
}

/// A failure of the set-up whose reason already says what to do.
pub fn misuse(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::SetUp, reason)
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

/// Lets `?` turn a library's error, with its causes, into a failure of the system.
impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut reason = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            reason += &format!(": {cause}");
        }
        Self::system(reason)
    }
}

/// Says what was being done when an error came, or a value was absent.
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
        assert_eq!(read("set_up"), (FailureKind::SetUp, Scope::Run));
        assert_eq!(read("crash"), (FailureKind::Crash, Scope::Call));
        assert_eq!(read("a_later_kind"), (FailureKind::Crash, Scope::Call));
    }

    #[test]
    fn context_keeps_the_kind_and_the_hint() {
        let failure = Err::<(), _>(refuse("no such file", "create it")).context("cannot start");
        assert_eq!(failure, Err(refuse("cannot start: no such file", "create it")));
    }
}
