//! `review`: one round, from a target to its entry in the ledger.

mod assignment;
mod plan;
mod record;
mod round;
mod task;

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

pub use self::plan::{Need, Plan};
use self::round::Round;
use super::status;
use super::store::Store;
use crate::domain::error::{Failure, Result, refuse};
use crate::domain::ledger::{Ledger, RunEnding, State};
use crate::domain::prompt::{self, Criterion};
use crate::domain::report::{RepoState, Report, Standing};
use crate::domain::target::{Kind, Source, Target};
use crate::engine::{Engine, NoneInstalled, Roster, Site};
use crate::git::Repo;
use crate::git::target::Selection;
use crate::reviewer::Reviewer;
use crate::run::Options;
use crate::run::scratch::owned::OwnedScratch;
use crate::sys::interrupt;

pub const DEFAULT_JOBS: usize = 3;
pub const DEFAULT_MAX_ROUNDS: u32 = 5;

/// What to review and how, with flags and settings already merged.
pub struct ReviewRequest {
    pub target: Target,
    /// A reviewer that was named, and so is never replaced.
    pub reviewer: Option<Reviewer>,
    pub options: Options,
    /// Section names with a pathspec each; the first match wins.
    pub sections: Vec<(String, String)>,
    pub jobs: usize,
    pub context: Option<String>,
    /// The `--criteria` flag, and the criteria that apply.
    pub criteria_flag: Option<Vec<String>>,
    pub criteria: Vec<Criterion>,
    pub in_place: bool,
    pub all: bool,
    pub fresh: bool,
    pub max_rounds: u32,
    /// What the user should know about how this request came about.
    pub notes: Vec<String>,
}

/// What is happening, for whoever shows progress.
pub enum Update<'a> {
    /// The content is pinned and the run is in the ledger; nothing can refuse it any more.
    Begun,
    Note(&'a str),
    Started {
        section: &'a str,
        reviewer: Reviewer,
    },
    Calling {
        section: &'a str,
        call: &'a str,
    },
    Ended {
        section: &'a str,
        result: &'a str,
    },
}

pub type Observer<'a> = dyn Fn(Update<'_>) + Sync + 'a;

/// The branch review that a `review` with no target goes on with: one that has not converged, or
/// whose converged content is still staged.
pub fn continued(repo: &Repo, ledger: &Ledger) -> Result<Option<Selection>> {
    let Some(base) = continued_base(repo, ledger) else { return Ok(None) };
    if repo.commit(base)?.is_none() || repo.is_merging() {
        return Ok(None);
    }
    Ok(Some(Selection::BaseAndIndex(base.clone())))
}

fn continued_base<'l>(repo: &Repo, ledger: &'l Ledger) -> Option<&'l String> {
    let latest = ledger.run.as_ref().map(|run| &run.target);
    let latest_branch = latest.filter(|target| target.kind == Kind::Branch);
    if let Some(base) = &ledger.open_branch
        && (latest_branch.is_some() || ledger.has_open_findings())
    {
        return Some(base);
    }
    let target = latest_branch?;
    if target.source == Source::Index && repo.index_holds(&target.tree) {
        return target.base_ref.as_ref();
    }
    None
}

/// Runs the round and stores it. `None` when another review of this branch is running.
pub fn review(
    repo: &Repo,
    store: &Store,
    request: &ReviewRequest,
    observe: &Observer<'_>,
) -> Result<Option<Report>> {
    interrupt::catch()?;
    let Some(_claim) = store.claim()? else { return Ok(None) };
    let plan = Plan::new(repo, request, store.read()?)?;
    if plan.calls_reviewer() && plan.ledger.has_rounds_left(request.max_rounds) {
        run_round(repo, store, request, &plan, observe)?;
    } else {
        begin(store, request, &plan, observe)?;
    }
    let ledger = store.read()?;
    let rubric = Some(prompt::rubric(&request.criteria, &ledger.decided).id);
    // After a signal git can no longer be run, which only a pass needs: it then counts as stale.
    let standing = if interrupt::is_requested() && ledger.state() != State::Converged {
        Standing::Current
    } else {
        status::standing(repo, &ledger, &request.target)?
    };
    Ok(Some(status::report(&ledger, &RepoState { is_running: false, standing, rubric })))
}

/// Enters the run in the ledger. From here on a failure is the run's stored ending.
fn begin(
    store: &Store,
    request: &ReviewRequest,
    plan: &Plan,
    observe: &Observer<'_>,
) -> Result<()> {
    store.update(|ledger, _| {
        plan.apply(ledger);
        ledger.begin(plan.run(request), plan.calls_reviewer());
        Ok(())
    })?;
    observe(Update::Begun);
    Ok(())
}

/// Calls the reviewers and stores how that ended. Whatever can be refused is refused first.
fn run_round(
    repo: &Repo,
    store: &Store,
    request: &ReviewRequest,
    plan: &Plan,
    observe: &Observer<'_>,
) -> Result<()> {
    let target = &request.target;
    let roster = roster(request)?;
    let owned = OwnedScratch::create()?;
    let mut work_tree = None;
    let mut diff_command = target.snapshot_diff();
    if request.in_place {
        let reviewed = plan.content.changed.clone();
        work_tree =
            Some(Site::in_work_tree(repo, &owned.scratch, &target.tree, &plan.files, reviewed)?);
        diff_command = target.in_place_diff(repo.commit("HEAD")?.as_ref());
    }
    begin(store, request, plan, observe)?;

    let started = Instant::now();
    let mut notes = Vec::new();
    for missing in &roster.passed_over {
        notes.push(format!("{missing} is not installed, so {} reviews", roster.first()));
    }
    let notes = Mutex::new(notes);
    let site = match work_tree {
        Some(site) => Ok(site),
        None => {
            Site::check_out(repo, &owned.scratch, &target.tree, target.head.as_ref(), &plan.files)
        }
    };
    let result = site.and_then(|site| {
        let engine = &Engine::new(repo, &site, &roster, &plan.files)?;
        Round { store, request, plan, engine, diff_command, observe, notes: &notes }.run()
    });
    drop(owned);
    store.update(|ledger, _| {
        ledger.end(match result {
            Ok(()) => RunEnding::Completed,
            Err(failure) => RunEnding::Failed(failure),
        });
        if let Some(run) = &mut ledger.run {
            run.usage.duration_ms = started.elapsed().as_millis().try_into().ok();
            run.notes.extend(notes.into_inner().unwrap_or_else(PoisonError::into_inner));
        }
        Ok(())
    })
}

/// The request's reviewers, if one is installed and can take the criteria and the context.
fn roster(request: &ReviewRequest) -> Result<Roster> {
    let roster = Roster::new(request.reviewer, request.options.clone())
        .map_err(|none| no_reviewer(request.reviewer, &none))?;
    request.options.check()?;
    let given =
        prompt::criteria(&request.criteria) + request.context.as_deref().unwrap_or_default();
    roster.first().profile().check_prompt_size(&given)?;
    Ok(roster)
}

fn no_reviewer(named: Option<Reviewer>, none: &NoneInstalled) -> Failure {
    if let Some(named) = named {
        return named.profile().not_installed();
    }
    let install = none.looked_for[0].profile().install;
    refuse(
        format!("no reviewer is installed (looked for {})", none.names()),
        format!("install one, for instance with `{install}`, or name another with --reviewer"),
    )
}
