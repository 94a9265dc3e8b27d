//! `review`: one round, from a target to its entry in the ledger. `ask` briefs its reviewer alike.

pub mod ask;
mod assignment;
pub mod brief;
mod calling;
pub mod deny_filter;
mod history;
pub mod instructions;
pub mod plan;
mod prior_results;
mod record;
pub mod replay;
pub mod request;
mod reviewed_change;
mod round;
pub mod round_plan;
mod running;
pub mod schedule;
pub mod status;

use jiff::Timestamp;

use self::assignment::Assignment;
use self::instructions::{AnswerForm, Overview};
use self::plan::Plan;
use self::request::{Observer, ReviewRequest, Update};
use self::round_plan::RoundPlan;
use crate::base::error::Result;
use crate::change::prompt::Access;
use crate::engine::excerpt;
use crate::gate::panel;
use crate::git::Repo;
use crate::ledger::convergence::State;
use crate::ledger::store::LedgerStore;
use crate::report::{RepoState, Report};
use crate::sys::interrupt;

/// Runs the round and stores it. `None` when another review of this branch is running.
pub fn review(
    repo: &Repo,
    store: &LedgerStore,
    requests: &[ReviewRequest],
    observe: &Observer<'_>,
) -> Result<Option<Report>> {
    interrupt::catch()?;
    let Some(claim) = store.claim()? else { return Ok(None) };
    let observe = &|update: Update<'_>| {
        match &update {
            Update::Started { section, reviewer } => {
                claim.tell(&format!("{section}: {reviewer} has started"))
            }
            Update::Calling { section, call } => claim.tell(&format!("{section}: {call}")),
            Update::Ended { section, result } => claim.tell(&format!("{section}: {result}")),
            Update::Begun | Update::Paying(_) | Update::Note(_) | Update::Unstored(_) => {}
        }
        observe(update);
    };
    let round = RoundPlan::new(repo, store, requests)?;
    calling::run(repo, store, &round, observe)?;
    let (request, plan) = round.first();
    let mut ledger = store.read()?;
    let rubric = Some(plan.brief().guidance.rubric(&ledger.branch.decided).id);
    // After a signal git can no longer be run, which only a pass needs: it then counts as stale.
    let mut now = RepoState { rubric, directory: repo.current_directory(), ..RepoState::default() };
    if !interrupt::is_requested() || ledger.state() == State::Converged {
        now.standing = status::standing(repo, store, &ledger, &request.target)?;
        status::update_findings(repo, store, &mut ledger, now.standing)?;
        now.panel_gap = panel::gap_after_run(repo, store, &ledger)?;
        now.unstaged = status::unstaged_fixes_of(repo, &ledger)?;
        now.on_disk = status::lines_on_disk(repo, &ledger)?;
    }
    Ok(Some(status::report(&ledger, &now)))
}

/// The name of each section that is called, and the prompt of each of its calls. That of the call
/// across sections is among them only when it needs no other call's summary. They ask for the
/// launcher's verdict, since that is where a printed prompt goes.
pub fn prompts<'p>(request: &ReviewRequest, plan: &'p Plan) -> Vec<(&'p str, String)> {
    let access = match request.first_constraints() {
        Some((reviewer, _)) if !reviewer.is_cli() => Access::OurToolsWithVerdict { can_run: false },
        Some((_, constraints)) if !constraints.has_shell => Access::Files,
        _ => Access::Shell,
    };
    let sections = plan.schedule.sections.iter();
    let mut calls = Vec::from_iter(
        sections.flat_map(|section| Assignment::planned(plan, Some(section), plan.reviewer)),
    );
    if calls.is_empty() && plan.schedule.has_cross_check {
        calls = Assignment::planned(plan, None, plan.reviewer);
    }
    let overview =
        Overview { answer_form: AnswerForm::LaunchersVerdict, ..plan.briefing.overview(request) };
    let mut prompts = Vec::new();
    for assignment in calls {
        let instructions = assignment.instructions(&overview, &access, &plan.ledger);
        let excerpts = &assignment.call.excerpts;
        prompts.push((
            assignment.name(),
            excerpt::with_diff(&instructions, Timestamp::now(), plan.files(), excerpts),
        ));
    }
    prompts
}
