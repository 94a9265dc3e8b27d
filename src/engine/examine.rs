//! One call of a reviewer, from the choice of reviewer to the proof of what it read.

use std::collections::HashSet;

use serde_json::Value;

use super::proof::Unusable;
use super::roster::Choice;
use super::site::SavedDiff;
use super::{Evidence, Examined, Grounder, Notice, Proven, Roster, Site};
use crate::domain::change::FileDiff;
use crate::domain::coverage::{ChangedLines, Coverage};
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::ledger::Reading;
use crate::domain::roots::Roots;
use crate::domain::stream::Usage;
use crate::domain::{prompt, stream};
use crate::git::Repo;
use crate::reviewer::{Reviewer, Role};
use crate::run::Progress;
use crate::run::capture::Finished;
use crate::run::scratch::record::Protection;

/// What a reviewer is asked, and how its answer is read.
pub trait Task {
    type Answer;

    /// The JSON schema of the answer.
    fn schema(&self) -> &str;

    /// The prompt, which must include `reading`: how this reviewer gets at the diff.
    fn prompt(&self, reading: &str) -> String;

    /// The answer, or what is wrong with it.
    fn parse(&self, answer: Value, places: &Grounder<'_>) -> Result<Self::Answer, String>;

    fn show(&self, step: Step<'_>);

    /// Runs after every call, whatever its result, and before git runs again. An error ends the
    /// call.
    fn after_call(&self, usage: Option<&Usage>) -> Result<()>;
}

/// What is happening, for whoever shows progress.
pub enum Step<'a> {
    Notice(&'a Notice),
    Started(Reviewer),
    /// The reviewer has made this tool call.
    Calling(&'a str),
}

/// Examines the files of one change. Calls may run in parallel.
pub struct Engine<'a> {
    site: &'a Site,
    roster: &'a Roster,
    lines: ChangedLines,
    grounder: Grounder<'a>,
}

impl<'a> Engine<'a> {
    pub fn new(
        repo: &'a Repo,
        site: &'a Site,
        roster: &'a Roster,
        change: &'a [FileDiff],
    ) -> Result<Self> {
        let grounder = Grounder::new(repo, site.tree(), change, Roots::new([site.root()]))?;
        Ok(Self { site, roster, lines: ChangedLines::new(change), grounder })
    }

    /// Puts the task to the first reviewer that can run. A failure says nothing of the change:
    /// no model had its say, or the content changed meanwhile.
    pub fn examine<T: Task>(&self, task: &T, files: &[&FileDiff]) -> Result<Examined<T::Answer>> {
        let diff = self.site.save_diff(files)?;
        self.roster.call(&|notice| task.show(Step::Notice(notice)), |choice| {
            match self.run(task, choice, &diff) {
                Ok(finished) => self.prove(task, files, &finished),
                Err(failure) if is_bad_answer(&failure) => {
                    let evidence = self.nothing_read(choice.reviewer, files);
                    Ok(Examined::Unusable(Unusable { failure, evidence }))
                }
                Err(failure) => Err(failure),
            }
        })
    }

    /// Runs the reviewer, and then checks that the content is as it was.
    fn run(&self, task: &impl Task, choice: &Choice, diff: &SavedDiff) -> Result<Finished> {
        let advice = choice.reviewer.profile().reading_advice;
        let prompt = task.prompt(&prompt::reading_instructions(&diff.pieces, advice));
        let role = Role::review(task.schema())?;
        let job = choice.job(role, self.site.workdir(), self.site.readable(diff));
        task.show(Step::Started(choice.reviewer));
        let finished = job.run(&prompt, &self.site.temporary_roots(), |progress| {
            if let Progress::Calling(call) = progress {
                task.show(Step::Calling(&self.in_words(&call, diff)));
            }
        });
        task.after_call(finished.as_ref().ok().map(|finished| &finished.turn.usage))?;
        let touched = match &finished {
            Ok(finished) => finished.record.protection.changed_files.as_deref(),
            Err(failure) if failure.is_cancelled() => return finished,
            Err(_) => None,
        };
        self.site.check_unchanged(touched.unwrap_or_default())?;
        finished
    }

    /// A tool call for a progress line, which has no room for the paths of our own directories.
    fn in_words(&self, call: &str, diff: &SavedDiff) -> String {
        for (position, piece) in diff.pieces.iter().enumerate() {
            if call.contains(&*piece.to_string_lossy()) {
                return format!(
                    "reading the diff, piece {} of {}",
                    position + 1,
                    diff.pieces.len()
                );
            }
        }
        self.site.temporary_roots().strip(&Roots::new([self.site.root()]).strip(call))
    }

    fn prove<T: Task>(
        &self,
        task: &T,
        files: &[&FileDiff],
        finished: &Finished,
    ) -> Result<Examined<T::Answer>> {
        let evidence = self.evidence(files, finished)?;
        match finished.turn.review(|answer| task.parse(answer, &self.grounder)) {
            Ok(answer) if finished.turn.has_events => {
                Ok(Examined::Proven(Proven { answer, evidence }))
            }
            Ok(_) => {
                let cause = "a plain-text verdict carries no evidence of reading";
                let failure = Failure::new(FailureKind::NoVerdict, cause);
                Ok(Examined::Unusable(Unusable { failure, evidence }))
            }
            Err(failure) if failure.kind == FailureKind::NoVerdict => {
                Ok(Examined::Unusable(Unusable { failure, evidence }))
            }
            Err(failure) => Err(failure),
        }
    }

    /// The evidence of a call whose stream holds no answer, so that nothing counts as read.
    fn nothing_read(&self, reviewer: Reviewer, files: &[&FileDiff]) -> Evidence {
        Evidence {
            reviewer,
            is_same_vendor: self.roster.is_same_vendor(reviewer),
            model: None,
            capture: None,
            confinement: None,
            unenforced: Vec::new(),
            warnings: Vec::new(),
            readings: files
                .iter()
                .map(|file| (file.change.clone(), reading(file, false)))
                .collect(),
            opened: HashSet::new(),
        }
    }

    /// Works out what reached the model before its answer.
    fn evidence(&self, files: &[&FileDiff], finished: &Finished) -> Result<Evidence> {
        let mut coverage = Coverage::new(&self.lines, &self.site.root().to_string_lossy());
        finished.replay(&mut |call, output| coverage.observe(call, output))?;
        let mut readings = Vec::new();
        let mut opened = HashSet::new();
        for file in files {
            readings.push((file.change.clone(), reading(file, coverage.is_read(file.path()))));
            if coverage.is_opened(file.path()) {
                opened.insert(file.path().clone());
            }
        }
        let Protection { confinement, unenforced, warnings, .. } =
            finished.record.protection.clone();
        Ok(Evidence {
            reviewer: finished.capture.reviewer,
            is_same_vendor: self.roster.is_same_vendor(finished.capture.reviewer),
            model: finished.turn.model.clone(),
            capture: Some(finished.capture.file.display().to_string()),
            confinement,
            unenforced: unenforced.unwrap_or_default(),
            warnings,
            readings,
            opened,
        })
    }
}

fn reading(file: &FileDiff, is_read: bool) -> Reading {
    match &file.skipped {
        Some(why) => Reading::Skipped(why.clone()),
        None if is_read => Reading::Read,
        None => Reading::Unread,
    }
}

/// Whether the model had its say and gave no usable answer, as against an error of its service.
fn is_bad_answer(failure: &Failure) -> bool {
    failure.kind == FailureKind::NoVerdict
        && (!stream::is_error_event(failure) || failure.reason.contains("structured output"))
}
