//! The rosters of reviewers and fixers.

use super::Session;
use crate::domain::change::FileChange;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::path::RepoPath;
use crate::engine::{NoneInstalled, Notice, Roster};
use crate::reviewer::Reviewer;

pub fn reviewers(session: &Session<'_>) -> Result<Roster> {
    Roster::new(session.reviewer, session.options.clone(), session.project.clone()).map_err(missing)
}

/// The fixer that the user has named, or else `reviewer` if it can edit, or else the usual choice.
pub fn fixers(session: &Session<'_>, reviewer: Option<Reviewer>) -> Result<Roster> {
    let can_edit = |reviewer: &Reviewer| !reviewer.uses_our_tools();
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

/// The paths of the changed files that some reviewer's rules deny. Such a reviewer is used only if
/// the files are not shown anyway.
pub fn denied_paths<'a>(
    session: &Session<'_>,
    changes: impl Iterator<Item = &'a FileChange>,
) -> Vec<&'a RepoPath> {
    let Ok(roster) = reviewers(session) else { return Vec::new() };
    let project = &session.project;
    let terms = roster.installed().iter().filter_map(|reviewer| reviewer.terms(project).ok());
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
        _ => session.note(&notice.to_string()),
    }
}
