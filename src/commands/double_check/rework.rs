//! `--rework`: fixes what the latest trusted review asks for, before the usual stages run.
//!
//! The fix is pushed, a note is posted, and only then are both labels removed, so that the stages
//! treat the pull request as new. If that cannot be done, a comment asks for a person and the
//! double-check ends as `blocked`. [`super::rules::rework`] decides which review to work on.

use super::failure::{blocked, not_pushed};
use super::fix::FixerEdits;
use super::folder::Stage;
use super::head::HeadGuard;
use super::rules::ending::{Label, LabelStep};
use super::rules::rework::{self, FixerReply, NEEDS_HUMAN, ReworkStep};
use super::rules::{REWORK_NOTE, comment, sanitize};
use super::session::Session;
use super::workspace::{LiveHead, PullChange};
use super::{prompts, rights};
use crate::base::error::{FailureKind, Result};
use crate::change::Oid;
use crate::github::types::{Comment, Discussion, Pull};
use crate::sys::own_secrets;

/// Names the review in the fix's commit message. If the process dies between the push and the note,
/// the next rework sees this trailer on the head and does not fix again.
const TRAILER: &str = "Rework-of-review";

/// Does the rework. A head that moves in the meantime ends it as `blocked`, with no second try.
pub fn rework(session: &Session<'_>) -> Result<()> {
    match fix_and_clear_labels(session) {
        Err(moved) if moved.kind == FailureKind::HeadMoved => {
            Err(blocked(format!("during the rework {moved}")))
        }
        ended => ended,
    }
}

fn fix_and_clear_labels(session: &Session<'_>) -> Result<()> {
    let Session { github, workspace, trust, config, .. } = session;
    let LiveHead { pull, head } = LiveHead::read(github, workspace)?;
    let discussion = github.discussion()?;
    let mut change = workspace.fetch_change(&pull, &head)?;
    let needs_work = pull.has_label(Label::NeedsWork.name(config));
    match rework::next_step(&discussion, trust, needs_work) {
        ReworkStep::Done => return Ok(()),
        ReworkStep::Wait => return Err(blocked(format!("a {NEEDS_HUMAN} comment stands"))),
        ReworkStep::AskForHuman(why) => return ask_for_human(session, change, why),
        _ if session.is_dry_run => {
            session.note("a dry run reworks nothing, and reviews the head as it is");
            return Ok(());
        }
        ReworkStep::Resume => {}
        ReworkStep::Fix(review) => {
            rights::require(session, &pull, &head)?;
            session.enter(Stage::Fix);
            let commit = match fix_items(session, &pull, &head, review, &discussion) {
                Ok(commit) => commit,
                Err(failure) if failure.kind == FailureKind::NotPushed => {
                    return ask_for_human(session, change, &failure.reason);
                }
                Err(failure) => return Err(failure),
            };
            if let Some(commit) = &commit {
                change = workspace.fetch_change(&pull, commit)?;
            }
            let hidden_line = rework::note_line(trust, review);
            let note = comment::rework_note(&hidden_line, commit.as_ref());
            session.folder.hand_off(Stage::Fix, &note)?;
            session.folder.set_aside("rework")?;
            let is_this_comment = |found: &&Comment| {
                trust.hidden_line(found, REWORK_NOTE).is_some()
                    && found.body.starts_with(&hidden_line)
            };
            HeadGuard::new(session, change.clone()).comment_once(
                |_| note.clone(),
                |comments, _| comments.iter().find(is_this_comment).cloned(),
            )?;
        }
    }
    let mut guard = HeadGuard::new(session, change);
    guard.change_label(LabelStep::Remove(Label::Checked))?;
    guard.change_label(LabelStep::Remove(Label::NeedsWork))
}

/// Returns the pushed commit with the fixes, or `None` if the review asks for no change to the
/// code.
fn fix_items(
    session: &Session<'_>,
    pull: &Pull,
    head: &Oid,
    review: &Comment,
    discussion: &Discussion,
) -> Result<Option<Oid>> {
    let trailer = format!("{TRAILER}: {}", review.id);
    let message = session.workspace.repo.commit_message(head)?;
    if message.lines().any(|line| line == trailer) {
        return Ok(Some(head.clone()));
    }
    if let Some(why) = rights::push_obstacle(session, pull) {
        return Err(not_pushed(why));
    }
    let edit =
        FixerEdits::make(session, head, &prompts::rework(review, discussion), session.reviewer)?;
    match FixerReply::of(&edit.reply) {
        FixerReply::NeedsHuman => Err(not_pushed(format!("the fixer said: {}", edit.reply))),
        FixerReply::NoCodeItems if edit.tree.is_none() => Ok(None),
        _ => {
            let message = format!("Rework what the latest review asks for\n\n{trailer}");
            edit.deliver(session, pull, head, &message).map(Some)
        }
    }
}

/// Posts a `NEEDS HUMAN` comment, unless this is a dry run, and always returns an error.
fn ask_for_human(session: &Session<'_>, change: PullChange, why: &str) -> Result<()> {
    if !session.is_dry_run {
        let before = session.github.comments()?.last().map_or(0, |comment| comment.id);
        let is_this_comment = |found: &&Comment| {
            found.id > before && session.trust.is_trusted(found) && rework::asks_for_human(found)
        };
        HeadGuard::new(session, change).comment_once(
            |_| comment::needs_human(&own_secrets::mask().text(why)),
            |comments, _| comments.iter().find(is_this_comment).cloned(),
        )?;
    }
    Err(blocked(format!("the rework needs a person: {}", sanitize::line(why))))
}
