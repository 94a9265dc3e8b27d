//! `--repeat` and `--verdict-of`: reports the verdict that a pull request already has, without
//! calling a model or writing to GitHub.

use super::failure::blocked;
use super::rules::ending::Label;
use super::rules::review::{PullVerdict, secret_items};
use super::rules::verdict_line::PostedVerdict;
use super::session::Session;
use super::setup;
use super::workspace::{LiveHead, PullChange};
use crate::base::error::Result;
use crate::change::Oid;
use crate::git::carry::Span;
use crate::github::types::Pull;

/// A verdict that an earlier double-check has posted for this same change.
pub struct Repeated {
    pub posted_verdict: PostedVerdict,
    pub comment_url: String,
}

impl Repeated {
    pub fn verdict(&self) -> PullVerdict {
        if self.posted_verdict.is_ready() { PullVerdict::Ready } else { PullVerdict::NeedsWork }
    }
}

/// The verdict of the current head. `None` if the change needs a review.
pub fn of_live_head(session: &Session<'_>) -> Result<Option<Repeated>> {
    let LiveHead { pull, head } = LiveHead::read(&session.github, &session.workspace)?;
    verdict_for(session, &pull, &head)
}

/// The verdict of the commit `wanted`, which must still be the head. A merge queue asks for this.
/// It never leads to a review, so a missing verdict ends as `blocked`.
pub fn of_head(session: &Session<'_>, wanted: &Oid) -> Result<Repeated> {
    let LiveHead { pull, head } = LiveHead::read(&session.github, &session.workspace)?;
    let (name, at) = (session.pull_name(), wanted.short());
    if head != *wanted {
        return Err(blocked(format!("{name} is no longer at {at}, but at {}", head.short())));
    }
    verdict_for(session, &pull, &head)?.ok_or_else(|| {
        blocked(format!("{name} has no verdict of a trusted login for its change at {at}"))
            .with_hint("run its job again, with a token that may post the verdict. It also needs a new one once its base has taken in some of its commits")
    })
}

/// The latest posted verdict, if it applies to the change at `head`.
fn verdict_for(session: &Session<'_>, pull: &Pull, head: &Oid) -> Result<Option<Repeated>> {
    let Session { github, workspace, trust, config, .. } = session;
    let comments = github.comments()?;
    // A complete `needs-work` verdict also applies at another head, or an empty commit would get a
    // bad change another chance with the model. A `ready` verdict has to be carried to the new head
    // instead, which a plain double-check does without a call.
    let may_repeat =
        |prior: &PostedVerdict| prior.head == *head || !prior.is_ready() && prior.is_complete();
    let latest = trust
        .latest_verdict(&comments)
        .filter(|(_, prior)| prior.verdict.is_some() && may_repeat(prior));
    let Some((comment, prior)) = latest else { return Ok(None) };
    // The same head on another base is a different change.
    let change = workspace.fetch_change(pull, head)?;
    let Some(base) = setup::reviewed_base(session, pull, &prior, &change)? else {
        return Ok(None);
    };
    if !workspace.repo.is_same_change(Span { base: &base, head: &prior.head }, change.span())?
        || are_secrets_now_fixtures(session, pull, &prior, &change)?
    {
        return Ok(None);
    }
    let needs_work = Label::NeedsWork.name(config);
    if prior.is_ready() && pull.has_label(needs_work) {
        let reason = format!("{} has a ready verdict, but also {needs_work}", session.pull_name());
        return Err(blocked(reason).with_hint("take the label off, or have it reviewed again"));
    }
    Ok(Some(Repeated { posted_verdict: prior, comment_url: comment.html_url.clone() }))
}

/// Whether all open items of `prior` were about secrets, and the description has since declared all
/// such files to be fixtures. No other edit of the description leads to a new review.
fn are_secrets_now_fixtures(
    session: &Session<'_>,
    pull: &Pull,
    prior: &PostedVerdict,
    change: &PullChange,
) -> Result<bool> {
    let open = prior.open_items();
    if open.is_empty() || !open.iter().all(|item| item.is_secret_item()) {
        return Ok(false);
    }
    let added = session.added_secrets(&change.merge_base, &change.head)?;
    Ok(!secret_items(&added, &pull.body).iter().any(|(item, _)| item.is_must_fix()))
}
