//! `status`: the latest review, held against the content and the rubric as they are now.

use super::gate;
use super::store::Store;
use crate::config::guidance;
use crate::config::settings::Settings;
use crate::domain::change::FileChange;
use crate::domain::error::Result;
use crate::domain::ledger::{Ledger, Run, State};
use crate::domain::report::{RepoState, Report, Standing};
use crate::domain::target::{Source, Target};
use crate::git::Repo;
use crate::reviewer::Reviewer;
use crate::run::scratch::purge::purge;

pub fn status(repo: &Repo, store: &Store) -> Result<Report> {
    let mut is_running = store.is_running();
    let mut ledger = store.read()?;
    if !is_running && ledger.run.as_ref().is_some_and(|run| run.ending.is_none()) {
        // It may have begun just now; if it was killed, this is the time to clean up after it.
        is_running = store.is_running();
        ledger = store.read()?;
        purge();
    }
    if let Some(run) = &mut ledger.run
        && run.target.source == Source::Disk
    {
        // The next command must also spare a secret that has come since.
        run.target.secrets = repo.untracked_secrets()?;
    }
    let mut now = RepoState { is_running, ..RepoState::default() };
    if !is_running && let Some(run) = &ledger.run {
        // Criteria that can no longer be read are not the ones that the review had.
        now.rubric = Some(present_rubric(repo, &ledger, run).unwrap_or_default());
        now.standing = standing(repo, &ledger, &run.target)?;
    }
    Ok(report(&ledger, &now))
}

/// The report, with its reviewers in the registry's order.
pub fn report(ledger: &Ledger, now: &RepoState) -> Report {
    let mut report = Report::of(ledger, now);
    report.reviewers.sort_by_key(|id| Reviewer::all().position(|known| known.id() == *id));
    report
}

/// The id of the rubric that `run` would get now.
fn present_rubric(repo: &Repo, ledger: &Ledger, run: &Run) -> Result<String> {
    let Target { base, tree, .. } = &run.target;
    let settings = Settings::load(repo, base, tree)?;
    let names = run.criteria.clone().or(settings.criteria.map(|names| names.to_vec()));
    let paths = Vec::from_iter(run.files().flat_map(FileChange::paths));
    Ok(guidance::load(repo, base, tree, &paths, names.as_deref())?.rubric(&ledger.decided).id)
}

/// Whether the reviewed content is still there, has been committed, or has changed.
pub fn standing(repo: &Repo, ledger: &Ledger, target: &Target) -> Result<Standing> {
    if repo.is_stale(target)? {
        return Ok(Standing::Stale);
    }
    if target.source != Source::Index
        || !target.paths.is_everything()
        || ledger.state() != State::Converged
    {
        return Ok(Standing::Current);
    }
    // The index is as it was, but HEAD may have moved under it.
    let result = gate::staged(repo, ledger)?;
    if !result.pass {
        Ok(Standing::Stale)
    } else if result.files == 0 && !repo.is_merging() {
        Ok(Standing::Committed)
    } else {
        Ok(Standing::Current)
    }
}
