//! The rosters of reviewers and fixers.

use super::Session;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::engine::{Notice, Roster};
use crate::reviewer::Reviewer;
use crate::run::Options;

pub fn reviewers(session: &Session<'_>) -> Result<Roster> {
    roster(session.reviewer, session.options.clone())
}

/// The fixer that the user has named, or else `reviewer`, or else the usual choice.
pub fn fixers(session: &Session<'_>, reviewer: Option<Reviewer>) -> Result<Roster> {
    let named = session.request.fixer.or(session.config.fixer).or(reviewer);
    let first_reviewer = reviewers(session).ok().map(|roster| roster.first());
    if named.is_none() || named == first_reviewer {
        roster(named, session.options.clone())
    } else {
        roster(named, session.options.for_another_reviewer())
    }
}

fn roster(named: Option<Reviewer>, options: Options) -> Result<Roster> {
    Roster::new(named, options).map_err(|none| {
        Failure::new(FailureKind::Missing, format!("not installed: {}", none.names()))
            .with_hint("`rubber-duck doctor` shows how to install a reviewer")
    })
}

/// Tells the user who runs.
pub fn show(session: &Session<'_>, notice: &Notice) {
    match notice {
        Notice::Replaced { reviewer, failure, next, .. } => {
            session.note(&format!("{reviewer} cannot run ({failure}); moving on to {next}"));
        }
        Notice::Waiting { .. } | Notice::SameVendor(_) => session.note(&notice.to_string()),
    }
}
