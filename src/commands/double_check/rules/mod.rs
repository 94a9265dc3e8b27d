//! The decisions of `double-check`, and the texts that it posts. Nothing here touches a file, a
//! process, the clock or the environment.
//!
//! - [`scope`]: how much to review, and at which tier.
//! - [`answer`]: the reviewer's reply and its items, which are a double-check's findings.
//! - [`review`]: the verdict that follows from those items.
//! - [`ending`]: the label changes and the marker that follow from the verdict.
//! - [`comment`] and [`inline`]: the comments, and the findings that are posted on their lines.
//! - [`verdict_line`]: the hidden lines in which a comment stores a verdict.
//! - [`history`]: what earlier comments say, and whose are trusted.
//! - [`rework`]: which review a rework answers.
//! - [`sanitize`]: making untrusted text safe to print and to post.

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

/// The kind of hidden line that heads the GitHub review with the inline comments.
pub const INLINE_REVIEW: &str = "inline-review";
/// The kind of hidden line that heads each inline comment.
pub const INLINE_FINDING: &str = "inline-finding";

/// The kind of hidden line that heads the note which says that a rework is done.
pub const REWORK_NOTE: &str = "rework";
