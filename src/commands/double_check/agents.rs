//! The rosters of reviewers and fixers.

use super::session::Session;
use crate::base::error::{Failure, FailureKind, Result};
use crate::engine::roster::{NoneInstalled, Notice, Roster};
use crate::review::guarded::Guarded;
use crate::reviewer::registry::Reviewer;

pub fn reviewers(session: &Session<'_>) -> Result<Roster> {
    Roster::new(session.reviewer, session.options.clone(), session.project.clone()).map_err(missing)
}

/// The fixer that the user has named, or else `reviewer` if it can edit, or else the usual choice.
pub fn fixers(session: &Session<'_>, reviewer: Option<Reviewer>) -> Result<Roster> {
    let can_edit = |reviewer: &Reviewer| reviewer.is_cli();
    let named = session.request.fixer.or(session.config.fixer).or(reviewer.filter(can_edit));
    let first_reviewer = reviewers(session).ok().map(|roster| roster.first()).filter(can_edit);
    let options = if first_reviewer.is_some() && (named.is_none() || named == first_reviewer) {
        session.options.clone()
    } else {
        session.options.for_another_reviewer()
    };
    match named {
        Some(_) => Roster::new(named, options, session.project.clone()),
        None => Roster::of_fixers(options, session.project.clone()),
    }
    .map_err(missing)
}

fn missing(none: NoneInstalled) -> Failure {
    Failure::new(FailureKind::Missing, format!("not installed: {}", none.names()))
        .with_hint("`rubber-duck doctor` shows how to install a reviewer")
}

/// What deny rules keep from the first reviewer.
pub fn guarded(session: &Session<'_>) -> Guarded {
    Guarded::new(reviewers(session).ok().map(|roster| roster.first()), &session.project)
}

/// Tells the user who runs.
pub fn show(session: &Session<'_>, notice: &Notice) {
    match notice {
        Notice::Replaced { reviewer, failure, next, .. } => {
            session.note(&format!("{reviewer} cannot run ({failure}); moving on to {next}"));
        }
        _ => session.note(&notice.to_string()),
    }
}
