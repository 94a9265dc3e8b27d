//! Recognises what an error means from the words that a CLI or a provider has used for it.
//!
//! The cause decides what happens next. For example, "rate limit" is worth a wait, and "credit
//! balance" is not. All reviewers share this one table, since a CLI often passes on its provider's
//! message.

use crate::base::error::FailureKind;
use crate::base::text;
use crate::sandbox::confinement::{BUBBLEWRAP_REFUSAL, SEATBELT_REFUSAL};

/// Why a CLI or a provider has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The CLI will not give rubber-duck's tools to its model.
    ToolsDropped,
    /// The provider could not read the tool call that its model wrote.
    FlawedCall,
    /// The model cannot call tools.
    NoTools,
    /// The model or its provider has declined the task, for example under a usage policy.
    Refusal,
    /// The CLI or the provider does not accept one of our flags or settings, or the model's name.
    RejectedFlag,
    /// The request does not fit the context window, or another limit on its size.
    TooLarge,
    Overloaded,
    /// The money has run out, so no wait helps.
    Spent,
    /// A quota is used up. That often lasts for hours, so we wait only if the error names a time.
    Allowance,
    /// Too much was asked in a short time.
    RateLimit,
    /// The message says that a limit is for a long period, such as "weekly". That alone is not a
    /// failure.
    LongPeriod,
    Login,
    /// A sandbox could not start, or has denied something that the CLI needs.
    Sandbox,
}

/// The phrases that indicate each cause, in lower case. If an error matches several causes, the
/// first row counts.
const SIGNS: &[(Cause, &[&str])] = &[
    (
        Cause::ToolsDropped,
        &[
            "cannot dynamically configure mcp servers",
            "--mcp-config is disabled",
            "required mcp server",
        ],
    ),
    (
        Cause::FlawedCall,
        &[
            "tool_use_failed",
            "output_parse_failed",
            "json_validate_failed",
            "malformed_function_call",
            "error parsing tool call",
            "failed to parse tool call",
            "failed to parse input at pos",
        ],
    ),
    (
        Cause::NoTools,
        &[
            "does not support tools",
            "enable-auto-tool-choice",
            "support tool use",
            "tools param requires",
        ],
    ),
    (
        Cause::Refusal,
        &[
            "cybersecurity risk",
            "input was flagged",
            "cyber_policy",
            "stop_reason: refusal",
            "usage policy",
            "content_filter",
            "content management policy",
            "content_policy_violation",
        ],
    ),
    (
        Cause::RejectedFlag,
        &[
            "requires a newer version",
            "cannot be used with",
            "unknown option",
            "unexpected argument",
            "unrecognized option",
            "unrecognized subcommand",
            "unknown feature flag",
            "unknown configuration",
            "unknown config",
            "invalid command format",
            "error: invalid value",
            "is invalid. allowed choices",
            "model_not_found",
            "model is not supported",
            "is not available. to see available models",
        ],
    ),
    (
        Cause::TooLarge,
        &[
            "context window",
            "context is too large",
            "prompt is too long",
            "context length",
            "context_length",
            "context size",
            "context limit",
            "request too large",
            "request_too_large",
            "maximum number of tokens",
            "exceeds the limit of",
            "exceeds the model's prompt budget",
        ],
    ),
    (
        Cause::Overloaded,
        &[
            "at capacity",
            "overloaded",
            "(529)",
            "http 529",
            "error: 529",
            "status 529",
            "status: 529",
        ],
    ),
    (
        Cause::Spent,
        &[
            "insufficient_quota",
            "insufficient balance",
            "insufficient credits",
            "credit balance",
            "out of credits",
            "billing_",
            "spend cap",
            "spend_limit",
            "spend limit",
            "spending limit",
            "budget_exceeded",
            "budget has been exceeded",
            "http 402",
        ],
    ),
    (Cause::Allowance, &["usage limit", "quota", "hit your limit"]),
    (
        Cause::RateLimit,
        &[
            "rate limit",
            "rate_limit",
            "resource_exhausted",
            "too many requests",
            "limit reached",
            "(429)",
            "http 429",
            "error: 429",
            "status 429",
            "status: 429",
        ],
    ),
    (Cause::LongPeriod, &["resets", "daily", "weekly", "monthly"]),
    (
        Cause::Login,
        &[
            "unauthorized",
            "not logged in",
            "authentication",
            "failed to authenticate",
            "re-authenticate",
            "could not load credentials",
            "/login",
            "api key",
            "sign in again",
            "log in again",
            "http 401",
            "status 401",
            "missing environment variable",
            "requires a local model provider",
            "copilot_provider_base_url",
        ],
    ),
    (
        Cause::Sandbox,
        &[
            "bwrap:",
            "bubblewrap",
            "sandbox_apply",
            "read-only file system",
            "eacces",
            "erofs",
            "permission denied",
            "operation not permitted",
        ],
    ),
];

impl Cause {
    pub fn kind(self) -> Option<FailureKind> {
        Some(match self {
            Self::ToolsDropped => FailureKind::ToolsDropped,
            Self::FlawedCall => FailureKind::NoVerdict,
            Self::Refusal => FailureKind::Refusal,
            Self::RejectedFlag => FailureKind::RejectedFlag,
            Self::TooLarge => FailureKind::TooLarge,
            Self::Overloaded => FailureKind::Overloaded,
            Self::Spent | Self::Allowance | Self::RateLimit => FailureKind::Quota,
            Self::Login => FailureKind::Login,
            Self::Sandbox => FailureKind::Sandbox,
            Self::NoTools | Self::LongPeriod => return None,
        })
    }
}

/// Each cause that the message indicates, in the order of the table.
pub fn named_in(words: &str) -> Vec<Cause> {
    // A full disk is not a provider's quota.
    let words = words.to_lowercase().replace("disk quota", "");
    let rows = SIGNS.iter().filter(|(_, signs)| signs.iter().any(|sign| words.contains(sign)));
    rows.map(|(cause, _)| *cause).collect()
}

/// The kind of failure that a CLI's message indicates.
pub fn classify(words: &str) -> Option<FailureKind> {
    named_in(words).into_iter().find_map(Cause::kind)
}

/// The line in which a sandbox says why it does not start, if `output` ends with one.
pub fn sandbox_refusal(output: &str) -> Option<String> {
    let line = output.trim_end().lines().next_back()?;
    let is_refusal = line.starts_with(BUBBLEWRAP_REFUSAL) || line.starts_with(SEATBELT_REFUSAL);
    is_refusal.then(|| text::clip(line, 200))
}

/// Up to three lines of a CLI's stderr that say why it stopped. They start at the first line with a
/// known cause, or else they are the last three.
pub fn last_words(stderr: &str) -> Option<String> {
    let lines: Vec<&str> = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("WARNING: proceeding"))
        .collect();
    let first_with_cause = lines.iter().position(|line| classify(line).is_some());
    let shown = &lines[first_with_cause.unwrap_or(lines.len().saturating_sub(3))..];
    (!shown.is_empty()).then(|| text::clip(&shown[..shown.len().min(3)].join(" "), 400))
}
