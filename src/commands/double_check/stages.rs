//! `double-check`: the second review of a pull request, from set-up to label.
//!
//! Models only judge and fix. Heads, scope, verdict, labels and markers are decided in [`rules`];
//! the stages here carry that out, strictly in order, in at most two cycles.

use std::cell::{Cell, RefCell};

use super::failure::{blocked, head_moved, is_blocked};
use super::folder::Stage;
use super::post::{self, DryRun, Posted};
use super::publication::{Journal, Publication};
use super::repeat::{self, Repeated};
use super::rules::ending::MarkerPrefix;
use super::rules::review::{Fixes, PullVerdict, Pushed};
use super::rules::sanitize;
use super::session::{Cost, DoubleCheckRequest, MarkerState, Session};
use super::setup::{FirstCycle, Setup};
use super::workspace::LiveHead;
use super::{fix, review, rework, rights};
use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::config::settings::DoubleCheckSettings;
use crate::sys::own_secrets;

pub enum Outcome {
    Posted(Posted),
    DryRun(DryRun),
    Repeated(Repeated),
}

impl Outcome {
    pub fn verdict(&self) -> PullVerdict {
        match self {
            Self::Posted(posted) => posted.publication.ending().verdict(),
            Self::DryRun(planned) => planned.publication.ending().verdict(),
            Self::Repeated(repeated) => repeated.verdict(),
        }
    }
}

pub struct Conclusion {
    pub outcome: Result<Outcome>,
    /// The last line to print. A dry run that went well has none, and nor has a repeated verdict.
    pub marker: Option<String>,
    pub cost: Cost,
}

/// Runs all stages. `note` is told what is going on, a line at a time.
pub fn run(request: &DoubleCheckRequest, note: &dyn Fn(&str)) -> Conclusion {
    let mask = own_secrets::mask();
    let note = |words: &str| note(&sanitize::line(&mask.text(words)));
    let marker_state = MarkerState {
        stage: Cell::new(Stage::Setup),
        prefix: RefCell::new(DoubleCheckSettings::default().marker_prefix),
    };
    let cost = RefCell::default();
    let outcome = Session::open(request, &marker_state, &cost, &note)
        .and_then(|session| drive(&session))
        .map_err(|failure| Failure { reason: mask.text(&failure.reason).into_owned(), ..failure })
        .map_err(Failure::during_review);
    let prefix = marker_state.prefix.take();
    let marker_prefix = MarkerPrefix { prefix: &prefix, nonce: request.nonce.as_deref() };
    let marker = match &outcome {
        Ok(Outcome::Posted(posted)) => Some(marker_prefix.success(&posted.outcome)),
        Ok(Outcome::DryRun(_) | Outcome::Repeated(_)) => None,
        Err(failure) if is_blocked(failure) => Some(marker_prefix.blocked(&failure.reason)),
        Err(failure) => Some(marker_prefix.failed(marker_state.stage.get() as u8, &failure.reason)),
    };
    Conclusion { outcome, marker, cost: cost.take() }
}

fn drive(session: &Session<'_>) -> Result<Outcome> {
    if let Some(head) = &session.request.verdict_of {
        return repeat::of_head(session, head).map(Outcome::Repeated);
    }
    if let Some(posted) = finish_interrupted(session)? {
        return Ok(Outcome::Posted(posted));
    }
    if session.request.repeat {
        if let Some(repeated) = repeat::of_live_head(session)? {
            return Ok(Outcome::Repeated(repeated));
        }
        session.note("this change has no verdict to repeat");
    }
    if session.request.rework {
        rework::rework(session)?;
    }
    let mut cycle = Cycle { session, is_restart: false, first_cycle: None, pushed: None };
    loop {
        let moved = match cycle.run() {
            Err(failure) if failure.kind == FailureKind::HeadMoved => failure,
            ended => return ended,
        };
        if std::mem::replace(&mut cycle.is_restart, true) {
            return Err(blocked(format!("{moved} a second time")));
        }
        session.note(&format!("{moved}; starting over, once"));
        session.folder.restart()?;
    }
}

/// Completes a run that died after its comment was posted, without a second review.
fn finish_interrupted(session: &Session<'_>) -> Result<Option<Posted>> {
    let Session { github, workspace, trust, .. } = session;
    if session.is_dry_run {
        return Ok(None);
    }
    let Some(publication) = Journal::of(github).unfinished() else { return Ok(None) };
    let LiveHead { pull, head } = LiveHead::read(github, workspace)?;
    let change = workspace.fetch_change(&pull, &head)?;
    let posted_verdict = publication.posted_verdict();
    if posted_verdict.head != head
        || posted_verdict.patch_id != change.patch_id
        || posted_verdict.verdict != Some(publication.ending().verdict())
    {
        return Ok(None);
    }
    let discussion = github.discussion()?;
    let Some(posted) = trust.find_posted(&discussion.comments, posted_verdict) else {
        return Ok(None);
    };
    // What was said since, such as a new request for work, calls for a new review.
    if trust.has_trusted_comment_after(posted, &discussion) {
        return Ok(None);
    }
    session.note("finishing an interrupted run, whose comment is posted");
    session.enter(Stage::Post);
    rights::provide_labels(session)?;
    match post::publish(session, change, &publication) {
        Err(failure) if failure.kind == FailureKind::HeadMoved => Ok(None),
        posted => posted.map(Some),
    }
}

/// One pass through the stages, and what the first hands to the second.
struct Cycle<'a> {
    session: &'a Session<'a>,
    is_restart: bool,
    first_cycle: Option<FirstCycle>,
    pushed: Option<Pushed>,
}

impl Cycle<'_> {
    /// Fails with `HeadMoved` when the pull request no longer holds the reviewed change.
    fn run(&mut self) -> Result<Outcome> {
        let session = self.session;
        session.enter(Stage::Setup);
        let setup = Setup::run(session, self.first_cycle.take())?;
        let publication = match Publication::carried(&setup) {
            Some(carried) => carried,
            None => self.review_and_fix(&setup)?,
        };
        session.enter(Stage::Post);
        if session.is_dry_run {
            post::dry_run(session, publication).map(Outcome::DryRun)
        } else {
            post::publish(session, setup.change, &publication).map(Outcome::Posted)
        }
    }

    fn review_and_fix(&mut self, setup: &Setup) -> Result<Publication> {
        let session = self.session;
        rights::require(session, &setup.pull, &setup.change.head)?;
        session.enter(Stage::Review);
        let secrets = session.added_secrets(&setup.change.merge_base, &setup.change.head)?;
        let attempt = review::review(session, setup)?;
        let mut publication = Publication::reviewed(&attempt, setup, &secrets);
        let posted_verdict = publication.posted_verdict();
        let summary = publication.summary().context("the review has no summary")?;
        let review = &summary.review;
        session.folder.hand_off(Stage::Review, &summary.handoff(posted_verdict))?;
        let items = review.items.iter().filter(|item| !item.is_secret_item()).cloned().collect();
        self.first_cycle = Some(FirstCycle { posted_verdict: posted_verdict.clone(), items });

        let mut fixes = Fixes::default();
        match &review.flaw {
            // The label that failing closed would add is on already.
            Some(flaw) if setup.is_recheck => {
                return Err(Failure::new(FailureKind::NoVerdict, flaw));
            }
            None if !review.to_fix().is_empty() => {
                session.enter(Stage::Fix);
                let reviewer = attempt.examined.evidence().reviewer;
                fixes = fix::fix(session, setup, review, reviewer, self.is_restart)?;
            }
            _ => {}
        }
        if let Some(pushed) = fixes.pushed {
            let moved = head_moved(&pushed.commit);
            self.pushed = Some(pushed);
            return Err(moved);
        }
        if let Some(mut pushed) = self.pushed.take() {
            // A fix counts once this review has found its item resolved.
            pushed.items.retain(|id| review.discards(id));
            fixes.pushed = Some(pushed);
        }
        publication.set_fixes(fixes);
        Ok(publication)
    }
}
