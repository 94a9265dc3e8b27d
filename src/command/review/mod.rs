//! `review`: one round, from a target to its entry in the ledger.

mod assignment;
mod briefing;
mod content;
mod guarded;
mod known;
mod notes;
mod plan;
mod record;
mod round;
mod task;

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use self::assignment::Assignment;
pub use self::plan::Plan;
use self::round::Round;
use super::status;
use super::store::Store;
use crate::domain::change::{FileChange, Paths};
use crate::domain::error::{Failure, Result, refuse};
use crate::domain::exclusions::Exclusions;
use crate::domain::ledger::{KeptFlags, Ledger, PlannedCost, RunEnding, State};
use crate::domain::path::RepoPath;
use crate::domain::policy::Policy;
use crate::domain::prompt::{self, Access};
use crate::domain::render::wording;
use crate::domain::report::{RepoState, Report};
use crate::domain::target::{Kind, Source, Target};
use crate::domain::text;
use crate::engine::{Engine, NoneInstalled, Roster, Site};
use crate::git::Repo;
use crate::git::target::Selection;
use crate::reviewer::{Project, Reviewer, Terms};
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
    pub project: Project,
    /// Section names with a pathspec each; the first match wins.
    pub sections: Vec<(String, String)>,
    pub jobs: usize,
    /// The flags that last, as given now or in an earlier round.
    pub kept: KeptFlags,
    /// Whether `--base` is given now, which the branch then remembers.
    pub gives_base: bool,
    /// Whether `--context` is given now.
    pub gives_context: bool,
    /// The skills whose criteria apply; `None` is all.
    pub criteria: Option<Vec<String>>,
    pub language: Option<String>,
    pub exclusions: Exclusions,
    pub policy: Policy,
    pub section_bytes: usize,
    pub window_bytes: Option<usize>,
    pub max_calls: Option<usize>,
    pub in_place: bool,
    pub all: bool,
    pub fresh: bool,
    pub max_rounds: u32,
    /// What the user should know about how this request came about.
    pub notes: Vec<String>,
}

impl ReviewRequest {
    pub fn roster(&self) -> Result<Roster, NoneInstalled> {
        Roster::new(self.reviewer, self.options.clone(), self.project.clone())
    }

    /// The reviewer that a plan is made for, if its settings can be read.
    fn first_reviewer(&self) -> Option<(Reviewer, Terms)> {
        let reviewer = self.reviewer.or_else(|| Some(self.roster().ok()?.first()))?;
        Some((reviewer, reviewer.adapter().terms(&self.project).ok()?))
    }

    fn context_digest(&self) -> Option<String> {
        self.kept.context.as_ref().map(text::digest)
    }

    /// Refuses a round that plans more calls than `--max-calls`.
    pub fn check_cost(&self, planned: PlannedCost) -> Result<()> {
        match self.max_calls {
            Some(most) if planned.calls > most => Err(refuse(
                format!(
                    "this review takes {planned}, and the limit is {}",
                    text::count(most, "call")
                ),
                format!(
                    "allow it with --max-calls {}, review a part by naming paths, or `exclude` what needs no review",
                    planned.calls
                ),
            )),
            _ => Ok(()),
        }
    }
}

/// What is happening, for whoever shows progress.
pub enum Update<'a> {
    /// The content is pinned and the run is in the ledger; nothing can refuse it any more.
    Begun(PlannedCost),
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
    if let Some(base) = &ledger.branch.open_branch
        && (latest_branch.is_some() || ledger.is_held_up())
    {
        return Some(base);
    }
    let target = latest_branch?;
    if target.source == Source::Index && repo.index_holds(&target.tree) {
        return target.base_ref.as_ref();
    }
    None
}

/// The flags that an earlier round left, unless that change was given up for an unrelated one.
pub fn kept_flags(repo: &Repo, ledger: &Ledger, target: &Target) -> Result<KeptFlags> {
    let Some(run) = &ledger.run else { return Ok(KeptFlags::default()) };
    if ledger.branch.kept.is_empty() || ledger.is_held_up() || run.target.base == target.base {
        return Ok(ledger.branch.kept.clone());
    }
    let earlier: HashSet<&RepoPath> = run.files().flat_map(FileChange::paths).collect();
    let changes = repo.changes(&target.base, &target.tree, &Paths::default())?;
    let is_related = changes.iter().any(|change| earlier.contains(&change.path));
    Ok(if is_related { ledger.branch.kept.clone() } else { KeptFlags::default() })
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
    let plan = Plan::new(repo, store, request)?;
    if plan.calls_reviewer() && plan.ledger.has_rounds_left(request.max_rounds) {
        run_round(repo, store, request, &plan, observe)?;
    } else {
        begin(store, request, &plan, observe)?;
    }
    let ledger = store.read()?;
    let rubric = Some(plan.briefing.guidance.rubric(&ledger.branch.decided).id);
    // After a signal git can no longer be run, which only a pass needs: it then counts as stale.
    let mut now = RepoState { rubric, ..RepoState::default() };
    if !interrupt::is_requested() || ledger.state() == State::Converged {
        now.standing = status::standing(repo, store, &ledger, &request.target)?;
        now.unstaged = status::unstaged_fixes_of(repo, &ledger)?;
    }
    Ok(Some(status::report(&ledger, &now)))
}

/// The name of each section that is called, and the prompt of each of its calls. That of the call
/// across sections is among them only when it needs no other call's summary.
pub fn prompts<'p>(request: &ReviewRequest, plan: &'p Plan) -> Vec<(&'p str, String)> {
    let access = match request.first_reviewer() {
        Some((reviewer, _)) if reviewer.uses_our_tools() => Access::OurTools,
        Some((_, terms)) if !terms.has_shell => Access::BaseFiles("<a temporary directory>".into()),
        _ => Access::Shell,
    };
    let sections = plan.schedule.sections.iter();
    let mut calls =
        Vec::from_iter(sections.flat_map(|section| Assignment::of_section(plan, section)));
    if calls.is_empty() && plan.schedule.has_cross_check {
        calls.push(Assignment::cross_check(plan));
    }
    let overview = plan.briefing.overview(request);
    let mut prompts = Vec::new();
    for call in calls {
        let instructions =
            overview.instructions(&access, &call.part(&plan.ledger), &call.history(&plan.ledger));
        prompts.push((call.name(), prompt::with_diff(&instructions, plan.files(), &call.excerpts)));
    }
    prompts
}

/// Enters the run in the ledger. From here on a failure is the run's stored ending.
fn begin(
    store: &Store,
    request: &ReviewRequest,
    plan: &Plan,
    observe: &Observer<'_>,
) -> Result<()> {
    plan.begin(store, request)?;
    let is_allowed = plan.ledger.has_rounds_left(request.max_rounds);
    observe(Update::Begun(if is_allowed { plan.schedule.cost() } else { PlannedCost::default() }));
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
    let planned = plan.schedule.cost();
    request.check_cost(planned)?;
    let roster = roster(request, plan)?;
    let owned = OwnedScratch::create()?;
    let mut work_tree = None;
    if request.in_place {
        let reviewed = plan.content.present.changes.keys().cloned().collect();
        work_tree =
            Some(Site::in_work_tree(repo, &owned.scratch, &target.tree, plan.files(), reviewed)?);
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
            let changes = plan.files().iter().map(|file| &file.change);
            Site::check_out(
                repo,
                &owned.scratch,
                &target.tree,
                target.head.as_ref(),
                changes,
                &plan.briefing.denied_paths(),
            )
        }
    };
    let result = site.and_then(|site| {
        let engine = &Engine::new(repo, &site, &roster, &target.base, plan.files())?;
        let overview = plan.briefing.overview(request);
        let spare_calls = (request.max_calls.unwrap_or(usize::MAX) - planned.calls).into();
        Round { store, request, plan, engine, overview, observe, notes: &notes, spare_calls }.run()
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

/// The request's reviewers, if one is installed and can take what every prompt holds.
fn roster(request: &ReviewRequest, plan: &Plan) -> Result<Roster> {
    let roster = request.roster().map_err(|none| no_reviewer(request, &none))?;
    request.options.check()?;
    roster.first().profile().check_prompt_size(&plan.briefing.shared_text(request))?;
    Ok(roster)
}

fn no_reviewer(request: &ReviewRequest, none: &NoneInstalled) -> Failure {
    let install = none.looked_for[0].profile().install;
    let mut failure = match request.reviewer {
        Some(named) => named.profile().not_installed(),
        None => refuse(
            format!("no reviewer is installed (looked for {})", none.names()),
            format!("install one, for instance with `{install}`, or name another with --reviewer"),
        ),
    };
    if let Some((hint, waiver)) = failure.hint.as_mut().zip(wording::waiver_hint(request.policy)) {
        *hint += &format!(". {waiver}");
    }
    failure
}
