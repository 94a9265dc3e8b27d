//! Every decision of `double-check`, and every text that it posts. Nothing here touches a
//! file, a process, the clock or the environment.

pub mod answer;
pub mod comment;
pub mod ending;
#[cfg(test)]
mod forgery_tests;
pub mod history;
pub mod inline;
pub mod review;
pub mod rework;
pub mod sanitize;
pub mod scope;
pub mod verdict_line;

/// How a verdict's visible text starts.
pub const TITLE: &str = "## Double-check: ";

/// The kinds of marker that head our review, and each of its comments.
pub const INLINE_REVIEW: &str = "inline-review";
pub const INLINE_FINDING: &str = "inline-finding";

/// The kind of marker that heads the note of a rework whose items were dealt with.
pub const REWORK_NOTE: &str = "rework";
