//! Reviews a change: plans the calls, makes them, and stores what they prove.
//!
//! # One review, from the request to the stored result
//!
//! Say round 1 has read `stats.py` and raised F1. You fix one line, stage it, and run `review`.
//!
//! 1. The command line and the settings become a [`ReviewRequest`] ([`request`]), or one for each
//!    member of a panel. [`review`] takes the branch's review lock.
//! 2. [`plan`] works out what one reviewer has to do. It calls no model and stores nothing.
//!    - [`brief`] gathers the diff, the team rules, the criteria and the commit messages.
//!      [`deny_filter`] takes out the files that the reviewer must not see.
//!    - [`prior_results`] asks the ledger which files need no new review, which findings the change
//!      has (F1), and which version of `stats.py` the reviewer has already read.
//!    - [`reviewed_change`] finds what you have edited since F1 was raised.
//!    - [`schedule`] groups the files into sections, and the sections' work into calls. Here that
//!      is one call of a later round, with your one-line edit and F1 to rule on.
//! 3. [`round_plan`] joins the plans of all reviewers. `--dry-run` prints it and stops here.
//! 4. [`calling`] refuses what cannot work, and enters the review in the ledger. If F1 has a
//!    reproduction, [`replay`] runs it first: while it still fails, no reviewer is called.
//! 5. [`running`] makes one reviewer's calls, several sections at a time, and retries or splits
//!    those that fail. Each call is an [`assignment`], whose prompt comes from [`instructions`]
//!    and, for earlier findings, [`history`]. [`round`] turns it into a task for the
//!    [engine](crate::engine), which calls the reviewer and proves the verdict.
//! 6. [`record`] stores each proven verdict as soon as it arrives: `stats.py` is read, and F1 is
//!    fixed. [`calling`] then runs the reproductions of any new findings, and stores how the review
//!    ended. The ledger decides whether it has converged, and grants the passes.
//! 7. [`status`] compares the stored review with the repository as it is now, and builds the
//!    report. The `status` command does only this step.
//!
//! [`ask`] uses the same brief for a single question, and [`prompts`] prints the prompts of a plan
//! without sending them.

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
pub mod reviewed_change;
mod round;
pub mod round_plan;
mod running;
pub mod schedule;
pub mod status;

use jiff::Timestamp;

use self::assignment::Assignment;
use self::instructions::{Overview, VerdictForm};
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

/// Runs one review, stores it, and returns its report. `requests` has one request for each
/// reviewer. Returns `None` if another review of this branch is running.
pub fn review(
    repo: &Repo,
    store: &LedgerStore,
    requests: &[ReviewRequest],
    observe: &Observer<'_>,
) -> Result<Option<Report>> {
    interrupt::catch()?;
    let Some(lock) = store.lock_for_review()? else { return Ok(None) };
    // The lock also carries the latest activity, which `status` prints while the review runs.
    let observe = &|update: Update<'_>| {
        match &update {
            Update::Started { section, reviewer } => {
                lock.tell(&format!("{section}: {reviewer} has started"))
            }
            Update::Calling { section, call } => lock.tell(&format!("{section}: {call}")),
            Update::Ended { section, result } => lock.tell(&format!("{section}: {result}")),
            Update::Begun | Update::Planned(_) | Update::Note(_) | Update::Unstored(_) => {}
        }
        observe(update);
    };
    let round = RoundPlan::new(repo, store, requests)?;
    calling::run(repo, store, &round, observe)?;
    let (request, plan) = round.first();
    let mut ledger = store.read()?;
    let rubric = Some(plan.brief().guidance.rubric(&ledger.branch.decided).id);
    // After a signal we can run no more git commands. Only a converged review needs them, to show
    // that it is still current, so only for that one do we try.
    let mut now = RepoState { rubric, directory: repo.current_directory(), ..RepoState::default() };
    if !interrupt::is_requested() || ledger.state() == State::Converged {
        now.freshness = status::freshness(repo, store, &ledger, &request.target)?;
        status::update_findings(repo, store, &mut ledger, now.freshness)?;
        now.panel_gap = panel::gap_after_review(repo, store, &ledger)?;
        now.unstaged = status::unstaged_fixes_of(repo, &ledger)?;
        now.on_disk = status::lines_on_disk(repo, &ledger)?;
    }
    Ok(Some(status::report(&ledger, &now)))
}

/// The prompts that `rubber-duck prompt` prints, each with the name of its section.
///
/// The call across sections needs the summaries of the other calls, so its prompt is included only
/// if it is the only call. The prompts ask for the launcher's verdict, since a printed prompt is
/// meant for the launcher.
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
        Overview { verdict_form: VerdictForm::Launcher, ..plan.briefing.overview(request) };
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
