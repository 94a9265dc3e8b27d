//! Stage 04: the comment, its findings inline, and the labels, read back; then the report.

use std::path::PathBuf;

use super::failure::unverified;
use super::folder::Stage;
use super::head::HeadGuard;
use super::publication::Publication;
use super::rules::comment;
use super::rules::ending::{Ending, Label, LabelStep};
use super::rules::history::Trust;
use super::rules::receipt::Receipt;
use super::session::Session;
use super::threads;
use super::workspace::PullChange;
use crate::base::error::{Context, FailureKind, Result};
use crate::github::types::{Comment, InlineComment};

/// A publication that is on GitHub, as read back from there.
pub struct Posted {
    pub publication: Publication,
    pub comment_url: String,
    pub report: PathBuf,
    /// The words of the success marker, which nothing else can produce.
    pub outcome: String,
}

impl Publication {
    fn comment(&self, trust: &Trust) -> String {
        match self.summary() {
            Some(summary) => summary.comment(self.receipt(), trust),
            None => {
                self.receipt().lines(&trust.prefix, trust.pr) + &comment::carry_note(self.receipt())
            }
        }
    }

    fn notice(&self, session: &Session<'_>) -> Option<String> {
        let repo = session.github.repo.to_string();
        comment::notice(self.ending(), self.receipt(), &session.trust, &repo)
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
            Some(summary) => summary.report(self.receipt()),
            None => comment::carry_note(self.receipt()),
        };
        let report = format!("# Double-check of {}\n\n{result}\n{body}", session.pull_name());
        let path = folder.write_report(&github.repo, github.number, &report)?;
        folder.hand_off(Stage::Post, &format!("{result}- report: {}\n", path.display()))?;
        Ok(path)
    }
}

/// What would be posted, and where.
pub struct DryRun {
    pub publication: Publication,
    pub comments: Vec<String>,
    pub inline: Vec<InlineComment>,
    /// Such as `add double-checked`, in order.
    pub label_changes: Vec<String>,
    pub report: PathBuf,
}

pub fn dry_run(session: &Session<'_>, publication: Publication) -> Result<DryRun> {
    let Session { github, trust, config, .. } = session;
    let existing = github.comments()?;
    let curated = (trust.posted(&existing, publication.receipt()).is_none())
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
        comments: curated.into_iter().chain(notice).collect(),
        inline: threads::planned(session, &publication)?,
        label_changes: publication.ending().label_steps().iter().map(describe).collect(),
        report: publication.report(session, "- dry run: nothing was posted\n")?,
        publication,
    })
}

pub fn publish(
    session: &Session<'_>,
    change: PullChange,
    publication: &Publication,
) -> Result<Posted> {
    let _lock = session.journal.lock(session.github.timeouts().longest_wait)?;
    let posted = post_and_verify(session, HeadGuard::new(session, change), publication);
    // Only an interrupted ending is worth finishing; these would fail in the same way again.
    let is_over = match &posted {
        Ok(_) => true,
        Err(failure) => matches!(
            failure.kind,
            FailureKind::HeadMoved | FailureKind::Unverified | FailureKind::Blocked
        ),
    };
    if is_over {
        session.journal.end();
    }
    posted
}

fn post_and_verify(
    session: &Session<'_>,
    mut guard: HeadGuard<'_>,
    concluded: &Publication,
) -> Result<Posted> {
    let Session { trust, journal, config, .. } = session;
    let ending = concluded.ending();
    let mut publication = concluded.clone();
    let curated = guard.comment_once(
        |change| {
            publication = concluded.bound_to(change);
            journal.save(&publication);
            publication.comment(trust)
        },
        |comments, body| {
            trust.posted(comments, &Receipt::read(body, &trust.prefix, trust.pr)?).cloned()
        },
    )?;
    if let Some(notice) = publication.notice(session) {
        guard.comment_once(
            |_| notice.clone(),
            |comments, _| posted_notice(trust, ending, comments),
        )?;
    }
    threads::update(session, &mut guard, &publication)?;
    while let Some(step) = ending.label_steps().get(publication.steps_done) {
        guard.change_label(*step)?;
        publication.steps_done += 1;
        journal.save(&publication);
    }

    let comments = session.github.comments()?;
    let pull = guard.confirm();
    if pull.as_ref().is_err_and(|failure| failure.kind == FailureKind::HeadMoved)
        && ending.label_steps().contains(&LabelStep::Add(Label::Checked))
    {
        guard.withdraw_promotion().context("a push overtook the label, which is still on")?;
    }
    let pull = pull?;
    if trust.posted(&comments, publication.receipt()).is_none() {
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
        curated.html_url,
        labels.join(", ")
    );
    let report = publication.report(session, &result)?;
    Ok(Posted { publication, comment_url: curated.html_url, report, outcome })
}

fn posted_notice(trust: &Trust, ending: Ending, comments: &[Comment]) -> Option<Comment> {
    let kind = ending.notice()?;
    comments.iter().find(|comment| trust.marker(comment, kind).is_some()).cloned()
}
