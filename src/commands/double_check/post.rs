//! Stage 04: posts the verdict, checks that GitHub shows it, and writes the report file.
//!
//! The order is the verdict's comment, a notice if the verdict is `needs-work`, the inline
//! comments, and the labels. The comment and the labels are then read back, and only after that is
//! the double-check a success. The inline comments merely repeat findings of the main comment, so
//! an error from GitHub there is noted and does not end the double-check.

use std::path::PathBuf;

use super::failure::unverified;
use super::folder::Stage;
use super::head::HeadGuard;
use super::publication::{Journal, Publication};
use super::rules::comment;
use super::rules::ending::{Ending, Label, LabelStep};
use super::rules::history::Trust;
use super::rules::inline::Threads;
use super::rules::review::ReviewSummary;
use super::rules::verdict_line::PostedVerdict;
use super::session::Session;
use super::workspace::PullChange;
use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::base::text::count;
use crate::github::Write;
use crate::github::transport::Attempts;
use crate::github::types::{Comment, InlineComment};

/// A publication that is on GitHub, as read back from there.
pub struct Posted {
    pub publication: Publication,
    pub comment_url: String,
    pub report: PathBuf,
    /// The text of the success marker. It is made only here, after the read-back.
    pub outcome: String,
}

/// What a dry run would have written to GitHub.
pub struct DryRun {
    pub publication: Publication,
    pub comments: Vec<String>,
    pub inline: Vec<InlineComment>,
    /// The label changes in order, each such as `add double-checked`.
    pub label_changes: Vec<String>,
    pub report: PathBuf,
}

impl Publication {
    fn comment(&self, trust: &Trust) -> String {
        match self.summary() {
            Some(summary) => summary.comment(self.posted_verdict(), trust),
            None => {
                self.posted_verdict().lines(&trust.prefix, trust.pr)
                    + &comment::carry_note(self.posted_verdict())
            }
        }
    }

    fn notice(&self, session: &Session<'_>) -> Option<String> {
        let repo = session.github.repo.to_string();
        comment::notice(self.ending(), self.posted_verdict(), &session.trust, &repo)
    }

    fn outcome(&self, session: &Session<'_>) -> String {
        let (findings, fixes) = self
            .summary()
            .map_or((0, 0), |summary| (summary.review.items.len(), summary.fixes_pushed()));
        self.ending().outcome(&session.pull_name(), findings, fixes)
    }

    /// Writes the stage's handoff and the report file, each starting with `result`.
    fn report(&self, session: &Session<'_>, result: &str) -> Result<PathBuf> {
        let Session { folder, github, .. } = session;
        let body = match self.summary() {
            Some(summary) => summary.report(self.posted_verdict()),
            None => comment::carry_note(self.posted_verdict()),
        };
        let report = format!("# Double-check of {}\n\n{result}\n{body}", session.pull_name());
        let path = folder.write_report(&github.repo, github.number, &report)?;
        folder.hand_off(Stage::Post, &format!("{result}- report: {}\n", path.display()))?;
        Ok(path)
    }
}

/// Works out what [`publish`] would write, and writes only the report file.
pub fn dry_run(session: &Session<'_>, publication: Publication) -> Result<DryRun> {
    let Session { github, trust, config, .. } = session;
    let existing = github.comments()?;
    let verdict_comment = (trust.find_posted(&existing, publication.posted_verdict()).is_none())
        .then(|| publication.comment(trust));
    let notice = match posted_notice(trust, publication.ending(), &existing) {
        Some(_) => None,
        None => publication.notice(session),
    };
    let describe = |step: &LabelStep| match *step {
        LabelStep::Add(label) => format!("add {}", label.name(config)),
        LabelStep::Remove(label) => format!("remove {}", label.name(config)),
    };
    Ok(DryRun {
        comments: verdict_comment.into_iter().chain(notice).collect(),
        inline: planned_threads(session, &publication)?,
        label_changes: publication.ending().label_steps().iter().map(describe).collect(),
        report: publication.report(session, "- dry run: nothing was posted\n")?,
        publication,
    })
}

/// Posts the publication, provided that the pull request still contains `change`.
pub fn publish(
    session: &Session<'_>,
    change: PullChange,
    publication: &Publication,
) -> Result<Posted> {
    let journal = Journal::of(&session.github);
    let _lock = journal.lock(session.github.timeouts().longest_wait)?;
    let posted = post_and_verify(session, HeadGuard::new(session, change), &journal, publication);
    // Keep the journal only if the next double-check could finish this one. After these failures it
    // would fail in the same way again.
    let is_over = match &posted {
        Ok(_) => true,
        Err(failure) => matches!(
            failure.kind,
            FailureKind::HeadMoved | FailureKind::Unverified | FailureKind::Blocked
        ),
    };
    if is_over {
        journal.clear();
    }
    posted
}

fn post_and_verify(
    session: &Session<'_>,
    mut guard: HeadGuard<'_>,
    journal: &Journal,
    concluded: &Publication,
) -> Result<Posted> {
    let Session { trust, config, .. } = session;
    let ending = concluded.ending();
    let mut publication = concluded.clone();
    let verdict_comment = guard.comment_once(
        |change| {
            // The change may have been rebased since the review.
            publication = concluded.bound_to(change);
            journal.save(&publication);
            publication.comment(trust)
        },
        |comments, body| {
            trust
                .find_posted(comments, &PostedVerdict::read(body, &trust.prefix, trust.pr)?)
                .cloned()
        },
    )?;
    if let Some(notice) = publication.notice(session) {
        guard.comment_once(
            |_| notice.clone(),
            |comments, _| posted_notice(trust, ending, comments),
        )?;
    }
    update_threads(session, &mut guard, &publication)?;
    while let Some(step) = ending.label_steps().get(publication.steps_done) {
        guard.change_label(*step)?;
        publication.steps_done += 1;
        journal.save(&publication);
    }

    // Read everything back. A push between the last check of the head and the label would leave the
    // checked label on unreviewed code, so the label is taken off again in that case.
    let comments = session.github.comments()?;
    let pull = guard.confirm();
    if pull.as_ref().is_err_and(|failure| failure.kind == FailureKind::HeadMoved)
        && ending.label_steps().contains(&LabelStep::Add(Label::Checked))
    {
        guard.withdraw_checked_label().context("a push overtook the label, which is still on")?;
    }
    let pull = pull?;
    if trust.find_posted(&comments, publication.posted_verdict()).is_none() {
        return Err(unverified("the comment was edited, deleted or overruled after it was posted"));
    }
    for (label, is_wanted) in ending.final_labels() {
        let name = label.name(config);
        if pull.has_label(name) != *is_wanted {
            let state = if *is_wanted { "missing" } else { "still on" };
            return Err(unverified(format!("the label {name} is {state} when read back")));
        }
    }

    let outcome = publication.outcome(session);
    let labels: Vec<&str> = pull.labels.iter().map(|label| label.name.as_str()).collect();
    let result = format!(
        "- result: {outcome}\n- live head: {}\n- comment: {}\n- labels: {}\n",
        guard.change.head,
        verdict_comment.html_url,
        labels.join(", ")
    );
    let report = publication.report(session, &result)?;
    Ok(Posted { publication, comment_url: verdict_comment.html_url, report, outcome })
}

/// The notice of this ending, if the pull request has it already.
fn posted_notice(trust: &Trust, ending: Ending, comments: &[Comment]) -> Option<Comment> {
    let kind = ending.notice()?;
    comments.iter().find(|comment| trust.hidden_line(comment, kind).is_some()).cloned()
}

/// Posts the findings that have no thread yet, and resolves the threads whose finding is gone.
fn update_threads(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    publication: &Publication,
) -> Result<()> {
    let Some(summary) = publication.summary() else { return Ok(()) };
    let inline = match post_inline_review(session, guard, summary, publication.posted_verdict()) {
        Ok(inline) => Ok(inline),
        Err(failure) => {
            note_or_fail(session, "the findings are only in the comment", failure)?;
            session.github.inline_comments()
        }
    };
    inline
        .and_then(|inline| resolve_threads(session, guard, summary, &inline))
        .or_else(|failure| note_or_fail(session, "our threads stay open", failure))
}

/// Posts the inline comments as one GitHub review, and returns those that were there before. A POST
/// that got no response may still have been stored, so every attempt lists them first.
fn post_inline_review(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    summary: &ReviewSummary,
    posted_verdict: &PostedVerdict,
) -> Result<Vec<Comment>> {
    let mut attempts = Attempts::default();
    loop {
        let inline = session.github.inline_comments()?;
        let threads = Threads::of(&inline, &session.trust);
        let Some(review) = threads.review(summary, posted_verdict) else { return Ok(inline) };
        guard.confirm()?;
        if session.github.write(&Write::Review(&review), &mut attempts)? {
            return Ok(inline);
        }
    }
}

fn resolve_threads(
    session: &Session<'_>,
    guard: &mut HeadGuard<'_>,
    summary: &ReviewSummary,
    inline: &[Comment],
) -> Result<()> {
    let to_resolve = Threads::of(inline, &session.trust).to_resolve(summary);
    if to_resolve.is_empty() {
        return Ok(());
    }
    guard.confirm()?;
    let threads = session.github.resolve_threads(&to_resolve)?;
    if threads > 0 {
        session.note(&format!("resolved {}", count(threads, "thread")));
    }
    Ok(())
}

/// The inline comments that [`update_threads`] would post.
fn planned_threads(session: &Session<'_>, publication: &Publication) -> Result<Vec<InlineComment>> {
    let Some(summary) = publication.summary() else { return Ok(Vec::new()) };
    let inline = session.github.inline_comments()?;
    let review = Threads::of(&inline, &session.trust).review(summary, publication.posted_verdict());
    Ok(review.map(|review| review.comments).unwrap_or_default())
}

/// Prints an error of GitHub or of the system as a note, with its `consequence`. Any other failure,
/// such as a moved head, is returned and ends the stage.
fn note_or_fail(session: &Session<'_>, consequence: &str, failure: Failure) -> Result<()> {
    if !matches!(failure.kind, FailureKind::Crash | FailureKind::System) {
        return Err(failure);
    }
    session.note(&format!("{consequence}: {failure}"));
    Ok(())
}
