//! The kind of a failure, from the words that the CLI used for it.

use crate::domain::error::FailureKind;

const SIGNS: &[(FailureKind, &[&str])] = &[
    (
        FailureKind::ToolsDropped,
        &[
            "cannot dynamically configure mcp servers",
            "--mcp-config is disabled",
            "required mcp server",
        ],
    ),
    (
        FailureKind::Refusal,
        &[
            "cybersecurity risk",
            "cyber_policy",
            "stop_reason: refusal",
            "usage policy",
            "content_filter",
            "content management policy",
            "content_policy_violation",
        ],
    ),
    (
        FailureKind::RejectedFlag,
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
        FailureKind::TooLarge,
        &[
            "context window",
            "context is too large",
            "prompt is too long",
            "context_length_exceeded",
            "exceeds the limit of",
            "exceeds the model's prompt budget",
        ],
    ),
    (
        FailureKind::Overloaded,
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
        FailureKind::Quota,
        &[
            "usage limit",
            "rate limit",
            "rate_limit",
            "quota",
            "too many requests",
            "hit your limit",
            "limit reached",
            "credit balance",
            "out of credits",
            "billing_error",
            "(429)",
            "http 429",
            "error: 429",
            "status 429",
            "status: 429",
            "http 402",
            "spend cap",
        ],
    ),
    (
        FailureKind::Login,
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
        FailureKind::Sandbox,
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

pub fn classify(words: &str) -> Option<FailureKind> {
    let words = words.to_lowercase().replace("disk quota", "");
    SIGNS
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| words.contains(sign)))
        .map(|(kind, _)| *kind)
}

/// The line in which bubblewrap says why it does not start, if `output` ends with one.
pub fn bubblewrap_refusal(output: &str) -> Option<String> {
    let line = output.trim_end().lines().next_back()?;
    line.starts_with("bwrap: ").then(|| crate::domain::text::clip(line, 200))
}

/// The lines of a CLI's stderr that say why it stopped.
pub fn last_words(stderr: &str) -> Option<String> {
    let lines: Vec<&str> = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("WARNING: proceeding"))
        .collect();
    let telling = lines.iter().position(|line| classify(line).is_some());
    let shown = &lines[telling.unwrap_or(lines.len().saturating_sub(3))..];
    (!shown.is_empty())
        .then(|| crate::domain::text::clip(&shown[..shown.len().min(3)].join(" "), 400))
}
