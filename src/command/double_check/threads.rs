//! Findings on their lines. The comment has them all, so a fault here costs only a note.

use super::Session;
use super::head::HeadGuard;
use super::publication::Publication;
use super::rules::inline::Threads;
use super::rules::receipt::Receipt;
use super::rules::summary::ReviewSummary;
use crate::domain::error::{FailureKind, Result};
use crate::domain::text::count;
use crate::github::{Attempts, InlineComment, Write};

/// Posts the findings that have no thread yet, and resolves the threads that are done with.
pub fn update(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    publication: &Publication,
) -> Result<()> {
    let Some(summary) = publication.summary() else { return Ok(()) };
    let posted = post(session, guard, summary, publication.receipt());
    or_note(session, "the findings are only in the comment", posted)?;
    let resolved = resolve(session, guard, summary);
    or_note(session, "our threads stay open", resolved)
}

fn resolve(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    summary: &ReviewSummary,
) -> Result<()> {
    let inline = session.github.inline_comments()?;
    let done_with = Threads::of(&inline, &session.trust).done_with(summary);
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

/// An unanswered POST may have been stored, so every attempt looks first.
fn post(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    summary: &ReviewSummary,
    receipt: &Receipt,
) -> Result<()> {
    let mut attempts = Attempts::default();
    loop {
        let inline = session.github.inline_comments()?;
        let threads = Threads::of(&inline, &session.trust);
        let Some(review) = threads.review(summary, receipt) else { return Ok(()) };
        guard.confirm()?;
        if session.github.write(&Write::Review(&review), &mut attempts)? {
            return Ok(());
        }
    }
}

fn or_note(session: &Session<'_>, consequence: &str, result: Result<()>) -> Result<()> {
    match result {
        Err(failure) if matches!(failure.kind, FailureKind::Crash | FailureKind::System) => {
            session.note(&format!("{consequence}: {failure}"));
            Ok(())
        }
        other => other,
    }
}
