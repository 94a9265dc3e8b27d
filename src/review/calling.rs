//! Carries out a planned review: enters it in the ledger, runs its reviewers, and stores how it
//! ended.
//!
//! The members of a panel run in parallel, each with its own roster and files. Reproductions run
//! before and after them. Those of earlier findings are replayed first, because a script that still
//! fails saves the calls. Those of new findings run once their verdicts are stored.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use jiff::Timestamp;

use super::plan::Plan;
use super::replay::Replayer;
use super::request::{Observer, ReviewRequest, Update};
use super::round::{Round, Shared};
use super::round_plan::RoundPlan;
use crate::base::error::{Failure, Result, refuse};
use crate::change::Omission;
use crate::engine::examine::Engine;
use crate::engine::reviewer_files::ReviewerFiles;
use crate::engine::roster::{NoneInstalled, Roster};
use crate::finding::Finding;
use crate::finding::reproduction::{Outcome, Ran, Replay, Reproduction};
use crate::git::Repo;
use crate::ledger::store::LedgerStore;
use crate::ledger::{FileResult, PlannedCost, RunEnding};
use crate::report::formats::wording;
use crate::run::scratch::cleanup::OwnedScratch;
use crate::sys::interrupt;

/// A reviewer that has calls to make.
struct ActiveReviewer<'a> {
    request: &'a ReviewRequest,
    plan: &'a Plan,
    roster: Roster,
    /// Holds the snapshot, if the reviewer needs one.
    owned: OwnedScratch,
    /// The user's work tree, with `--in-place`.
    work_tree: Option<ReviewerFiles>,
}

/// Runs the reproductions of a review's findings, and stores the results.
struct Reproductions<'a> {
    repo: &'a Repo,
    store: &'a LedgerStore,
    round: &'a RoundPlan<'a>,
    observe: &'a Observer<'a>,
}

/// Enters the review in the ledger, calls the reviewers if they are needed and a round is left, and
/// stores how that ended.
///
/// A reviewer's failure is stored as the review's outcome, and is not an error here. An error means
/// that the review was refused before it began, or that the ledger could not be written.
pub fn run(
    repo: &Repo,
    store: &LedgerStore,
    round: &RoundPlan<'_>,
    observe: &Observer<'_>,
) -> Result<()> {
    if !round.calls_reviewer() || !round.has_rounds_left() {
        begin(store, round)?;
        observe(Update::Begun);
        observe(Update::Planned(PlannedCost::default()));
        return Ok(());
    }
    let (planned, (request, _)) = (round.cost(), round.first());
    request.check_cost(planned)?;
    let calling = round.parts.iter().filter(|(_, plan)| plan.calls_reviewer());
    let reviewers = calling
        .map(|(request, plan)| ActiveReviewer::new(repo, request, plan))
        .collect::<Result<Vec<_>>>()?;
    // Every refusal has to come before this point. From here on, a failure is stored as the
    // review's outcome.
    begin(store, round)?;
    observe(Update::Begun);

    let started = Instant::now();
    let notes = Mutex::new(reviewers.iter().flat_map(ActiveReviewer::notes).collect());
    let spare_calls = (request.max_calls.unwrap_or(usize::MAX) - planned.calls).into();
    let shared = Shared { repo, store, observe, notes, spare_calls, failed_write: OnceLock::new() };
    let reproductions = Reproductions { repo, store, round, observe };
    let result = reproductions.replay_earlier_ones().and_then(|still_fails| {
        observe(Update::Planned(if still_fails { PlannedCost::default() } else { planned }));
        if still_fails {
            return Ok(RunEnding::StillFails);
        }
        let called = review_in_parallel(reviewers, &shared);
        // Even if a call has failed, the others have stored findings whose reproductions can run.
        let tried = reproductions.run_new_ones();
        called.and(tried).map(|()| RunEnding::Completed)
    });
    // A round that has stored every verdict is complete, even if it could not store the cost of a
    // call.
    let failed_write = shared.failed_write.into_inner().filter(|_| result.is_err());
    let ended = store.update(|ledger, _| {
        ledger.end(failed_write.clone().map_or(result, Err).unwrap_or_else(RunEnding::Failed));
        if let Some(run) = &mut ledger.run {
            run.usage.duration_ms = started.elapsed().as_millis().try_into().ok();
            run.notes.extend(shared.notes.into_inner().unwrap_or_else(PoisonError::into_inner));
        }
        Ok(())
    });
    failed_write.map_or(ended.map_err(Failure::during_review), Err)
}

/// Enters the review in the ledger. If a deny rule forbids a reviewer the whole project, that is
/// stored for each file, so that the gate does not wait for this member of a panel.
fn begin(store: &LedgerStore, round: &RoundPlan<'_>) -> Result<()> {
    let (mut denials, now) = (Vec::new(), Timestamp::now());
    for (_, plan) in &round.parts {
        // Any narrower rule denies its files to every member, so it exempts none of them.
        let is_forbidden = plan.brief().deny_filter.denies_whole_project();
        let Some(reviewer) = plan.reviewer.filter(|_| is_forbidden) else { continue };
        let denied = plan.files().iter().filter(|file| file.omitted == Some(Omission::Denied));
        denials.extend(denied.map(|file| FileResult::denial(&file.change, reviewer.id(), now)));
    }
    if !denials.is_empty() {
        store.add_passes(&denials)?;
    }
    round.begin(store)
}

/// Runs the reviewers in parallel, and returns the first failure. One reviewer's failure does not
/// stop the others, since their stored verdicts save calls in the next review.
fn review_in_parallel(mut reviewers: Vec<ActiveReviewer<'_>>, shared: &Shared<'_>) -> Result<()> {
    let Some(last) = reviewers.pop() else { return Ok(()) };
    std::thread::scope(|scope| {
        let start = |reviewer| {
            std::thread::Builder::new()
                .spawn_scoped(scope, move || ActiveReviewer::review(reviewer, shared))
        };
        let others = Vec::from_iter(reviewers.into_iter().map(start));
        let result = last.review(shared);
        for thread in others {
            thread?.join().map_err(|_| Failure::system("a reviewer's thread has crashed"))??;
        }
        result
    })
}

impl<'a> ActiveReviewer<'a> {
    /// Prepares the reviewer. This makes every check that can refuse the review.
    fn new(repo: &Repo, request: &'a ReviewRequest, plan: &'a Plan) -> Result<Self> {
        let roster = roster(request)?;
        roster.first().profile().check_prompt_size(&plan.briefing.shared_text(request))?;
        let owned = OwnedScratch::create()?;
        let mut work_tree = None;
        if request.in_place {
            let (tree, changed) =
                (&request.target.tree, plan.reviewed.loaded.changes.keys().cloned());
            work_tree = Some(ReviewerFiles::in_work_tree(
                repo,
                &owned.scratch,
                tree,
                plan.files(),
                changed.collect(),
            )?);
        }
        Ok(Self { request, plan, roster, owned, work_tree })
    }

    /// A note for each preferred reviewer that is not installed.
    fn notes(&self) -> impl Iterator<Item = String> {
        let (passed_over, first) = (self.roster.passed_over.iter(), self.roster.first());
        passed_over.map(move |missing| format!("{missing} is not installed, so {first} reviews"))
    }

    /// Makes all of this reviewer's calls.
    fn review(self, shared: &Shared<'_>) -> Result<()> {
        let Self { request, plan, roster, owned, work_tree } = self;
        let reviewer_files =
            work_tree.unwrap_or_else(|| plan.briefing.reviewer_files(&owned.scratch, request));
        let bases = request.target.bases();
        let engine = &Engine::new(shared.repo, &reviewer_files, &roster, bases, plan.files());
        let overview = plan.briefing.overview(request);
        let result = Round { shared, request, plan, engine, overview }.run();
        result.map_err(|failure| match &plan.member {
            Some(member) => failure.context(member),
            None => failure,
        })
    }
}

/// The request's roster. Refuses the request if no reviewer is installed, or if its options are
/// invalid.
pub fn roster(request: &ReviewRequest) -> Result<Roster> {
    let roster = request.roster().map_err(|none| no_reviewer(request, &none))?;
    request.options.check()?;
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
    if let Some((hint, waiver)) =
        failure.hint.as_mut().zip(wording::waiver_hint(request.gate_settings))
    {
        *hint += &format!(". {waiver}");
    }
    failure
}

impl Reproductions<'_> {
    /// Replays the reproductions that have failed before, for the findings that hold the change up
    /// and may have been fixed since.
    ///
    /// Returns true if one still fails, so that no reviewer need be called. The user can ask for
    /// the reviewer all the same, with `--all` or `--fresh`, or by marking the finding as fixed.
    fn replay_earlier_ones(&self) -> Result<bool> {
        let (request, plan) = self.round.first();
        let due = Vec::from_iter(plan.ledger.open_findings().filter(|finding| {
            finding.details.is_reproduced() == Some(true)
                && request.gate_settings.is_held_up_by(finding)
                && request.gate_settings.wants_ruling_on(finding, &plan.reviewed)
        }));
        let results = self.run(&due, |reproduction, ran| {
            reproduction.replay = Some(Replay { tree: request.target.tree.clone(), ran });
        })?;
        let stops = |(finding, outcome): &(&Finding, Outcome)| {
            *outcome == Outcome::Fails && !finding.marked_fixed
        };
        Ok(results.iter().any(stops) && !request.all && !request.fresh)
    }

    /// Runs the reproductions that this round's reviewers have written. An older one that was never
    /// run is left alone, since it was written for another version of the files.
    fn run_new_ones(&self) -> Result<()> {
        let (before, ledger) = (&self.round.first().1.ledger, self.store.read()?);
        let is_older = |finding: &Finding| {
            let earlier = before.findings.iter().find(|old| old.number == finding.number);
            earlier.is_some_and(|old| old.details.reproduction == finding.details.reproduction)
        };
        let due = Vec::from_iter(ledger.open_findings().filter(|finding| {
            finding.round_effect.is_some()
                && finding.details.is_reproduced().is_none()
                && !is_older(finding)
        }));
        self.run(&due, Reproduction::set_first_run).map(drop)
    }

    /// Runs the script of each finding that has one, and has `keep` store the result. A script that
    /// cannot be run adds a note, and never fails the review.
    fn run<'f>(
        &self,
        findings: &[&'f Finding],
        keep: impl Fn(&mut Reproduction, Ran),
    ) -> Result<Vec<(&'f Finding, Outcome)>> {
        let (request, plan) = self.round.first();
        let (sides, deny_filter) =
            ([request.target.trusted(), &request.target.tree], &plan.brief().deny_filter);
        let mut replayer = Replayer::new(self.repo, sides, deny_filter, &request.options);
        let mut outcomes = Vec::new();
        for finding in
            findings.iter().filter(|_| !request.options.no_run && !interrupt::is_requested())
        {
            let Some(Reproduction { script, .. }) = &finding.details.reproduction else {
                continue;
            };
            (self.observe)(Update::Calling {
                section: &finding.id.to_string(),
                call: "run its reproduction",
            });
            let ran = replayer.run(script);
            outcomes.extend(ran.as_ref().map(|ran| (*finding, ran.ending.outcome())));
            self.store.update(|ledger, _| {
                let stored =
                    ledger.findings.iter_mut().find(|stored| stored.number == finding.number);
                match (ran, stored.and_then(|stored| stored.details.reproduction.as_mut())) {
                    (Ok(ran), Some(reproduction)) => keep(reproduction, ran),
                    (Ok(_), None) => {}
                    (Err(failure), _) => {
                        let note =
                            format!("the reproduction of {} was not run: {failure}", finding.id);
                        ledger.run.iter_mut().for_each(|run| run.notes.push(note.clone()));
                    }
                }
                Ok(())
            })?;
        }
        Ok(outcomes)
    }
}
