//! Runs the stages of a double-check in order, and makes the marker.
//!
//! One trip through the stages is a cycle. If the head moves to a different change during the first
//! cycle, because the author has pushed or because a fix was pushed, a second cycle reviews the new
//! head. If it moves again, the double-check ends as `blocked`.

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

/// How a double-check ended, if it reached a verdict.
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

/// Everything that is printed at the end.
pub struct Conclusion {
    pub outcome: Result<Outcome>,
    /// The last line to print. A successful dry run has none, and nor has a repeated verdict.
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

/// Takes the shortcuts that need no review, does the rework if asked to, and then runs the cycles.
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

/// Completes a double-check that died after it had posted its comment, without a second review.
///
/// `None` unless the journal has a publication for the current head and change, and GitHub has its
/// comment.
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
    // A later comment may ask for more work, so it calls for a new review.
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

/// One trip through the stages, and what the first cycle hands to the second.
struct Cycle<'a> {
    session: &'a Session<'a>,
    /// This is the second cycle.
    is_restart: bool,
    first_cycle: Option<FirstCycle>,
    /// The fix that the first cycle has pushed.
    pushed: Option<Pushed>,
}

impl Cycle<'_> {
    /// Fails with `HeadMoved` when the pull request no longer contains the reviewed change.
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

    /// Stages 02 and 03. After pushing a fix it fails with `HeadMoved`, so that the second cycle
    /// reviews the fix.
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
            // An unreliable review is posted only to put the needs-work label on, and here that
            // label is on already.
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
            // An item counts as fixed only if this review, of the pushed fix, has discarded it.
            pushed.items.retain(|id| review.discards(id));
            fixes.pushed = Some(pushed);
        }
        publication.set_fixes(fixes);
        Ok(publication)
    }
}
