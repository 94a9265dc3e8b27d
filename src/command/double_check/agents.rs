//! The rosters of reviewers and fixers.

use super::Session;
use crate::domain::change::FileChange;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::path::RepoPath;
use crate::engine::{Notice, Roster};
use crate::reviewer::Reviewer;
use crate::run::Options;

pub fn reviewers(session: &Session<'_>) -> Result<Roster> {
    roster(session, session.reviewer, session.options.clone())
}

/// The fixer that the user has named, or else `reviewer`, or else the usual choice.
pub fn fixers(session: &Session<'_>, reviewer: Option<Reviewer>) -> Result<Roster> {
    let named = session.request.fixer.or(session.config.fixer).or(reviewer);
    let first_reviewer = reviewers(session).ok().map(|roster| roster.first());
    if named.is_none() || named == first_reviewer {
        roster(session, named, session.options.clone())
    } else {
        roster(session, named, session.options.for_another_reviewer())
    }
}

fn roster(session: &Session<'_>, named: Option<Reviewer>, options: Options) -> Result<Roster> {
    Roster::new(named, options, session.project.clone()).map_err(|none| {
        Failure::new(FailureKind::Missing, format!("not installed: {}", none.names()))
            .with_hint("`rubber-duck doctor` shows how to install a reviewer")
    })
}

/// The paths of the changed files that some reviewer's rules deny. Such a reviewer is used only if
/// the files are not shown anyway.
pub fn denied_paths<'a>(
    session: &Session<'_>,
    changes: impl Iterator<Item = &'a FileChange>,
) -> Vec<&'a RepoPath> {
    let Ok(roster) = reviewers(session) else { return Vec::new() };
    let project = &session.project;
    let terms =
        roster.installed().iter().filter_map(|reviewer| reviewer.adapter().terms(project).ok());
    let rules = Vec::from_iter(terms.map(|terms| terms.rules));
    let is_denied = |change: &&FileChange| {
        rules.iter().any(|rules| rules.of_change(&project.root, change).is_some())
    };
    changes.filter(is_denied).flat_map(FileChange::paths).collect()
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
