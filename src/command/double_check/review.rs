//! Stage 02: one read-only review in a clean context, repeated once if it cannot be used.

use std::path::PathBuf;

use super::folder::Stage;
use super::rules::answer::{self, Answer, Origin};
use super::rules::comment::{Fixes, ReviewSummary};
use super::rules::review::Assessment;
use super::rules::sanitize;
use super::setup::{Checkouts, Setup};
use super::{Session, agents, prompts};
use crate::config::criteria;
use crate::domain::change::FileDiff;
use crate::domain::coverage::{ChangedLines, Coverage};
use crate::domain::error::{Context, Failure, FailureKind, Result};
use crate::domain::prompt::Criterion;
use crate::domain::{pieces, stream, text};
use crate::git::snapshot::Seal;
use crate::reviewer::{Reviewer, Role};
use crate::run::capture::Finished;
use crate::run::{self, Job, Options, Workdir};

/// The review, and the CLI that gave it. An error means that nothing may be written.
pub fn review(session: &Session<'_>, setup: &Setup) -> Result<(ReviewSummary, Reviewer)> {
    let checkouts = setup.checkouts.as_ref().context("set-up checked nothing out")?;
    let (repo, change) = (&session.workspace.repo, &setup.change);
    let directory = session.workspace.fresh_path("pieces")?;
    let reading = Reading {
        session,
        setup,
        checkouts,
        criteria: criteria::collect(
            repo,
            &change.base_tip,
            &change.head,
            session.criteria.as_deref(),
        )?,
        pieces: run::write_pieces(&directory, "change", &pieces::cut(setup.in_scope()))?,
        readable: vec![
            directory,
            session.folder.path(Stage::Setup),
            checkouts.merge_base.root().to_owned(),
        ],
        seal: checkouts.head.seal()?,
    };
    agents::first_available(session, session.reviewer, |reviewer, options| {
        let first = reading.attempt(reviewer, &options, None);
        let objection = match &first {
            Ok(attempt) => attempt.flaw.clone().or_else(|| reading.unruled(attempt)),
            Err(error) if error.kind.is_transient() => {
                Some(format!("it ended without an answer ({error})"))
            }
            Err(_) => None,
        };
        let attempt = match objection {
            Some(why) => {
                session.note(&format!("repeating the review: {why}"));
                let earlier = first.ok().and_then(|attempt| attempt.answer);
                reading.attempt(reviewer, &options, Some((&why, earlier.as_ref())))?
            }
            None => first?,
        };
        Ok((reading.summary(reviewer, attempt), reviewer))
    })
}

struct Reading<'a> {
    session: &'a Session<'a>,
    setup: &'a Setup,
    checkouts: &'a Checkouts,
    criteria: Vec<Criterion>,
    pieces: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    seal: Seal,
}

/// A run of the reviewer that came to an end of its own.
#[derive(Default)]
struct Attempt {
    answer: Option<Answer>,
    flaw: Option<String>,
    read: Vec<String>,
    model: Option<String>,
    confinement: Option<String>,
}

impl Reading<'_> {
    /// `repeat` is why the first attempt was not used, and what it answered.
    fn attempt(
        &self,
        reviewer: Reviewer,
        options: &Options,
        repeat: Option<(&str, Option<&Answer>)>,
    ) -> Result<Attempt> {
        let Self { session, setup, checkouts, .. } = self;
        let prompt =
            prompts::review(session, setup, reviewer, &self.pieces, &self.criteria, repeat)?;
        let place = Workdir::Prepared(checkouts.head.root().to_owned());
        let mut job = Job::new(reviewer, Role::review(answer::SCHEMA)?, options.clone(), place)?;
        job.readable = self.readable.clone();
        session.note(&format!("{reviewer} is reviewing at tier {}", setup.floor.tier.name()));
        let git_settings = session.workspace.git_settings()?;
        let finished = job.run(&prompt, drop);
        if !finished.as_ref().is_err_and(Failure::is_cancelled) {
            session.expect_git_settings(&git_settings)?;
        }
        if let Some(path) = checkouts.head.first_change(&self.seal, &checkouts.head_tree)? {
            let failure = Failure::new(FailureKind::Wrote, format!("{} changed", path.display()));
            return Err(
                failure.with_hint("`rubber-duck doctor` shows what confines the reviewer here")
            );
        }
        match finished {
            Ok(finished) => self.judge(&finished),
            Err(error) if is_bad_answer(&error) => {
                Ok(Attempt { flaw: Some(format!("{error}")), ..Attempt::default() })
            }
            Err(error) => Err(error),
        }
    }

    fn judge(&self, finished: &Finished) -> Result<Attempt> {
        let lines = ChangedLines::new(&self.setup.files);
        let mut coverage = Coverage::new(&lines, &self.checkouts.head.root().to_string_lossy());
        finished.replay(&mut |call, output| coverage.observe(call, output))?;
        let (read, unread): (Vec<_>, Vec<_>) =
            self.to_read().partition(|file| coverage.is_read(file.path()));
        let (answer, flaw) = match finished
            .proven(|answer| Answer::check(answer, &self.setup.earlier.items))
        {
            Ok(answer) => {
                let flaw = self.contradiction(&answer);
                (Some(answer), flaw)
            }
            Err(failure) if failure.kind == FailureKind::NoVerdict => (None, Some(failure.reason)),
            Err(failure) => return Err(failure),
        };
        let left_unread = (!unread.is_empty()).then(|| {
            let listed = text::clip(&names(unread.iter().copied()).join(", "), 1000);
            format!("{} left unread: {listed}", text::count(unread.len(), "file"))
        });
        let protection = &finished.record.protection;
        let gaps = protection.unenforced.iter().flatten();
        gaps.for_each(|gap| self.session.note(&format!("not enforced: {gap}")));
        Ok(Attempt {
            answer,
            flaw: flaw
                .into_iter()
                .chain(left_unread)
                .reduce(|one, other| format!("{one}; {other}")),
            read: names(read),
            model: finished.turn.model.clone(),
            confinement: protection.confinement.map(|confinement| confinement.name().to_owned()),
        })
    }

    fn to_read(&self) -> impl Iterator<Item = &FileDiff> {
        self.setup.in_scope().filter(|file| file.skipped.is_none())
    }

    /// Where the answer does not fit what the reviewer was given.
    fn contradiction(&self, answer: &Answer) -> Option<String> {
        let Setup { discussion, earlier, .. } = self.setup;
        let mut missing = self.setup.findings_to_rule_on();
        missing.retain(|id| !answer.rules_on(id));
        let nothing_was_raised =
            earlier.items.is_empty() && prompts::remarks(discussion, |_| true).is_empty();
        if !missing.is_empty() {
            Some(format!("no ruling on the first review's {}", Vec::from_iter(missing).join(", ")))
        } else if nothing_was_raised
            && answer.items.iter().any(|item| item.origin == Origin::FirstReview)
        {
            Some("an item has origin first_review, but nobody has raised anything".to_owned())
        } else {
            None
        }
    }

    /// Worth the repeat, but no flaw: such items simply stay open.
    fn unruled(&self, attempt: &Attempt) -> Option<String> {
        let unruled = self.setup.earlier.unruled(attempt.answer.as_ref()?);
        let ids: Vec<&str> = unruled.iter().map(|item| item.id.as_str()).collect();
        (!ids.is_empty()).then(|| format!("no ruling on the open items {}", ids.join(", ")))
    }

    fn summary(&self, reviewer: Reviewer, attempt: Attempt) -> ReviewSummary {
        let Setup { floor, earlier, .. } = self.setup;
        let review = match (attempt.answer, attempt.flaw) {
            (Some(answer), None) => Assessment::of(answer, floor.tier, earlier),
            (answer, flaw) => {
                Assessment::flawed(answer, flaw.unwrap_or_default(), floor.tier, earlier)
            }
        };
        let mut unread = names(self.to_read());
        unread.retain(|name| !attempt.read.contains(name));
        let skipped = (self.setup.in_scope())
            .filter_map(|file| Some(format!("{} ({})", file.path(), file.skipped.as_ref()?)));
        ReviewSummary {
            review,
            reviewer: attempt
                .model
                .map_or(reviewer.to_string(), |model| format!("{reviewer} ({model})")),
            confinement: attempt.confinement.unwrap_or_else(|| "unknown".to_owned()),
            scope: self.setup.scope_in_words(),
            first_review: self.setup.freshness(),
            read: attempt.read,
            unread,
            skipped: skipped.collect(),
            fixes: Fixes::default(),
        }
    }
}

fn names<'a>(files: impl IntoIterator<Item = &'a FileDiff>) -> Vec<String> {
    files.into_iter().map(|file| sanitize::line(&file.path().to_string())).collect()
}

/// Whether the model had its say and gave no usable answer. An error of its service says
/// nothing about the pull request, so it must not put a label on it.
fn is_bad_answer(failure: &Failure) -> bool {
    failure.kind == FailureKind::NoVerdict
        && (!stream::is_error_event(failure) || failure.reason.contains("structured output"))
}
