//! The two errors that callers branch on. Everything else is `anyhow` context.

use serde::{Deserialize, Serialize};

/// The call or the set-up is wrong, and no review was attempted.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    pub hint: Option<String>,
}

pub fn refuse(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Refusal { message: message.into(), hint: Some(hint.into()) }.into()
}

/// A refusal whose message already says what to do.
pub fn misuse(message: impl Into<String>) -> anyhow::Error {
    Refusal { message: message.into(), hint: None }.into()
}

/// A review was attempted and gave nothing usable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    pub kind: FailureKind,
    pub reason: String,
    /// What to do instead, where launching again cannot help.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Missing,
    /// A refusal that came only once the run had begun.
    SetUp,
    TooLarge,
    Login,
    Quota,
    RejectedFlag,
    Sandbox,
    Stall,
    Cancelled,
    Wrote,
    NoVerdict,
    #[serde(other)]
    Crash,
}

impl FailureKind {
    fn label(self) -> Option<&'static str> {
        match self {
            Self::Login => Some("login"),
            Self::Quota => Some("quota"),
            Self::RejectedFlag => Some("rejected flag"),
            Self::Sandbox => Some("sandbox"),
            Self::Stall => Some("stalled"),
            Self::Cancelled => Some("cancelled"),
            Self::Wrote => Some("reviewer wrote"),
            Self::NoVerdict => Some("no verdict"),
            Self::TooLarge => Some("too large"),
            Self::Missing | Self::SetUp | Self::Crash => None,
        }
    }

    /// Whether the same reviewer might succeed on a second launch.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Stall | Self::Crash | Self::NoVerdict)
    }

    /// Whether this reviewer cannot run here and now, though another might.
    pub fn is_unavailable(self) -> bool {
        matches!(self, Self::Missing | Self::Login | Self::Quota)
    }
}

impl Failure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        let reason = match kind.label() {
            Some(label) => format!("{label}: {cause}"),
            None => cause,
        };
        Self { kind, reason, hint: None }
    }

    pub fn cancelled() -> Self {
        Self::new(FailureKind::Cancelled, "a signal ended the review")
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Any error as a failure; one that already is keeps its kind.
    pub fn from_error(error: &anyhow::Error) -> Self {
        if let Some(failure) = error.downcast_ref::<Self>() {
            return failure.clone();
        }
        let refusal = error.downcast_ref::<Refusal>();
        let kind = if refusal.is_some() { FailureKind::SetUp } else { FailureKind::Crash };
        Self {
            hint: refusal.and_then(|refusal| refusal.hint.clone()),
            ..Self::new(kind, format!("{error:#}"))
        }
    }
}
