//! Findings on their lines. The comment has them all, so a fault here costs only a note.

use super::head::HeadGuard;
use super::publication::Publication;
use super::rules::inline::Threads;
use super::rules::receipt::Receipt;
use super::rules::summary::ReviewSummary;
use super::session::Session;
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::text::count;
use crate::github::Write;
use crate::github::transport::Attempts;
use crate::github::types::{Comment, InlineComment};

/// Posts the findings that have no thread yet, and resolves the threads that are done with.
pub fn update(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    publication: &Publication,
) -> Result<()> {
    let Some(summary) = publication.summary() else { return Ok(()) };
    let inline = match post(session, guard, summary, publication.receipt()) {
        Ok(inline) => Ok(inline),
        Err(failure) => {
            note_or_fail(session, "the findings are only in the comment", failure)?;
            session.github.inline_comments()
        }
    };
    inline
        .and_then(|inline| resolve(session, guard, summary, &inline))
        .or_else(|failure| note_or_fail(session, "our threads stay open", failure))
}

fn resolve(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    summary: &ReviewSummary,
    inline: &[Comment],
) -> Result<()> {
    let done_with = Threads::of(inline, &session.trust).done_with(summary);
    if done_with.is_empty() {
        return Ok(());
    }
    guard.confirm()?;
    let threads = session.github.resolve_threads(&done_with)?;
    if threads > 0 {
        session.note(&format!("resolved {}", count(threads, "thread")));
    }
    Ok(())
}

/// What `update` would post.
pub fn planned(session: &Session<'_>, publication: &Publication) -> Result<Vec<InlineComment>> {
    let Some(summary) = publication.summary() else { return Ok(Vec::new()) };
    let inline = session.github.inline_comments()?;
    let review = Threads::of(&inline, &session.trust).review(summary, publication.receipt());
    Ok(review.map(|review| review.comments).unwrap_or_default())
}

/// Posts the review, and returns the inline comments that were there before. An unanswered POST may
/// have been stored, so every attempt looks first.
fn post(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    summary: &ReviewSummary,
    receipt: &Receipt,
) -> Result<Vec<Comment>> {
    let mut attempts = Attempts::default();
    loop {
        let inline = session.github.inline_comments()?;
        let threads = Threads::of(&inline, &session.trust);
        let Some(review) = threads.review(summary, receipt) else { return Ok(inline) };
        guard.confirm()?;
        if session.github.write(&Write::Review(&review), &mut attempts)? {
            return Ok(inline);
        }
    }
}

/// Notes a fault of GitHub or of the system with its `consequence`. Any other failure ends the run.
fn note_or_fail(session: &Session<'_>, consequence: &str, failure: Failure) -> Result<()> {
    if !matches!(failure.kind, FailureKind::Crash | FailureKind::System) {
        return Err(failure);
    }
    session.note(&format!("{consequence}: {failure}"));
    Ok(())
}
