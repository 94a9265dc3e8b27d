//! One call of a reviewer, from the choice of reviewer to the proof of what it read.

use jiff::Timestamp;
use serde_json::Value;

use super::proof::Unusable;
use super::roster::Choice;
use super::{Evidence, Examined, Grounder, Notice, Proven, Roster, Site};
use crate::domain::change::Oid;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::excerpt::Excerpt;
use crate::domain::exclusions::SETTINGS_FILE;
use crate::domain::ledger::{PartsRead, Reading};
use crate::domain::prompt::{self, Access};
use crate::domain::roots::Roots;
use crate::domain::shown::ShownFile;
use crate::domain::skip::Omission;
use crate::domain::stream::{self, Usage};
use crate::git::Repo;
use crate::reviewer::{Reviewer, Role, Terms, Versions};
use crate::run::capture::Finished;
use crate::run::scratch::record::Protection;
use crate::run::{Job, Progress, Workdir};

/// What a reviewer is asked, and how its answer is read.
pub trait Task {
    type Answer;

    /// The JSON schema of the answer.
    fn schema(&self) -> &str;

    /// The prompt up to the diff, which the engine adds. An error ends the call unpaid.
    fn instructions(&self, reviewer: Reviewer, access: &Access) -> Result<String>;

    /// The command that the instructions name for showing the change, so that it is admitted.
    fn diff_command(&self) -> Option<&str> {
        None
    }

    /// The ids on which the answer has to rule. Our own tools send an answer back once if it omits one.
    fn rulings_wanted(&self) -> Vec<String> {
        Vec::new()
    }

    /// The answer, or what is wrong with it.
    fn parse(&self, answer: Value, places: &Grounder<'_>) -> Result<Self::Answer, String>;

    fn show(&self, step: Step<'_>);

    /// Whether a call that the provider has turned away may be made again.
    fn may_repeat(&self) -> bool {
        true
    }

    /// Runs after every call, whatever its result, and before git runs again. An error ends the
    /// call.
    fn after_call(&self, reviewer: Reviewer, usage: Option<&Usage>) -> Result<()>;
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
    repo: &'a Repo,
    site: &'a Site,
    roster: &'a Roster,
    base: &'a Oid,
    files: &'a [ShownFile],
    grounder: Grounder<'a>,
}

impl<'a> Engine<'a> {
    /// `files` are the change from `base` to the site's content.
    pub fn new(
        repo: &'a Repo,
        site: &'a Site,
        roster: &'a Roster,
        base: &'a Oid,
        files: &'a [ShownFile],
    ) -> Self {
        let grounder = Grounder::new(repo, site.tree(), files, Roots::new([site.root()]));
        Self { repo, site, roster, base, files, grounder }
    }

    /// Puts the task and the excerpts to the first reviewer that can run. A failure says nothing
    /// of the change: no model had its say, or the content changed meanwhile.
    pub fn examine<T: Task>(&self, task: &T, excerpts: &[Excerpt]) -> Result<Examined<T::Answer>> {
        let notify = |notice: &Notice| task.show(Step::Notice(notice));
        self.roster
            .call(&notify, &|| task.may_repeat(), |choice| self.attempt(task, choice, excerpts))
    }

    /// As `examine`, for work that was prepared for one reviewer. `None` once another has taken over.
    pub fn examine_by<T: Task>(
        &self,
        reviewer: Reviewer,
        task: &T,
        excerpts: &[Excerpt],
    ) -> Result<Option<Examined<T::Answer>>> {
        let notify = |notice: &Notice| task.show(Step::Notice(notice));
        let attempt = |choice: &Choice| self.attempt(task, choice, excerpts);
        self.roster.call_only(reviewer, &notify, &|| task.may_repeat(), attempt)
    }

    pub fn reviewer_in_use(&self) -> Reviewer {
        self.roster.in_use()
    }

    fn attempt<T: Task>(
        &self,
        task: &T,
        choice: &Choice,
        excerpts: &[Excerpt],
    ) -> Result<Examined<T::Answer>> {
        match self.run(task, choice, excerpts) {
            Ok(finished) => self.prove(task, choice, excerpts, &finished),
            Err(failure) if is_bad_answer(&failure) => {
                let evidence = self.nothing_read(choice, excerpts);
                Ok(Examined::Unusable(Unusable { failure, evidence }))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Runs the reviewer, and then checks that the content is as it was.
    fn run(&self, task: &impl Task, choice: &Choice, excerpts: &[Excerpt]) -> Result<Finished> {
        let terms = choice.terms()?;
        self.check_rules(choice, &terms)?;
        let uses_our_tools = choice.reviewer.uses_our_tools();
        if matches!(self.site.workdir(), Workdir::Prepared(_)) && !uses_our_tools {
            terms.check_temp_dir()?;
        }
        let mut readable = self.site.readable();
        let mut access = Access::Shell;
        let mut versions = None;
        if uses_our_tools {
            let base_files = self.site.base_files(self.repo, self.files)?;
            versions = Some(Versions {
                tree: self.site.tree().clone(),
                base: self.base.clone(),
                head_files: self.site.head_files(self.repo)?,
                base_files,
            });
            access = Access::OurTools;
        } else if !terms.has_shell {
            let directory = self.site.base_files(self.repo, self.files)?;
            if !readable.contains(&directory) {
                readable.push(directory.clone());
            }
            access = Access::BaseFiles(directory);
        }
        let instructions = task.instructions(choice.reviewer, &access)?;
        let prompt = prompt::with_diff(&instructions, Timestamp::now(), self.files, excerpts);
        let role = Role::review(task.schema(), task.rulings_wanted())?;
        let job = Job {
            diff_command: task.diff_command().map(str::to_owned),
            versions,
            ..choice.job(role, self.site.workdir(), readable)
        };
        task.show(Step::Started(choice.reviewer));
        let finished = job.run(&prompt, &self.site.temporary_roots(), |progress| {
            if let Progress::Calling(call) = progress {
                task.show(Step::Calling(&self.without_roots(&call)));
            }
        });
        task.after_call(
            choice.reviewer,
            finished.as_ref().ok().map(|finished| &finished.turn.usage),
        )?;
        let touched = match &finished {
            Ok(finished) => finished.record.protection.changed_files.as_deref(),
            Err(failure) if failure.is_cancelled() => return finished,
            Err(_) => None,
        };
        self.site.check_unchanged(touched.unwrap_or_default())?;
        finished
    }

    /// Fails if a file that may be shown is one that the reviewer's own rules deny.
    fn check_rules(&self, choice: &Choice, terms: &Terms) -> Result<()> {
        for file in self.files {
            if let Some(rule) = file.denial(&terms.rules, &choice.project.root) {
                let reviewer = choice.reviewer;
                let reason =
                    format!("{} keeps {reviewer} from reading {}", rule.source, file.path());
                let hint = match terms.rules.denial(&choice.project.root) {
                    Some(_) => "the rule covers the whole project: use another reviewer".to_owned(),
                    None => format!(
                        "the rule holds for every reviewer: `exclude` the file in the base's {SETTINGS_FILE}, or change the rule"
                    ),
                };
                return Err(Failure::new(FailureKind::Policy, reason).with_hint(hint));
            }
        }
        Ok(())
    }

    /// A tool call with its paths as the repository has them.
    fn without_roots(&self, call: &str) -> String {
        self.site.temporary_roots().strip(&Roots::new([self.site.root()]).strip(call))
    }

    fn prove<T: Task>(
        &self,
        task: &T,
        choice: &Choice,
        excerpts: &[Excerpt],
        finished: &Finished,
    ) -> Result<Examined<T::Answer>> {
        let failure = match finished.turn.review(|answer| task.parse(answer, &self.grounder)) {
            Ok(answer) if finished.turn.has_events => {
                let evidence = self.evidence(choice, excerpts, finished);
                return Ok(Examined::Proven(Proven { answer, evidence }));
            }
            Ok(_) => Failure::new(
                FailureKind::NoVerdict,
                "a plain-text verdict carries no evidence of reading",
            ),
            Err(failure) if failure.kind == FailureKind::NoVerdict => failure,
            Err(failure) => return Err(failure),
        };
        let evidence = self.of_run(choice, excerpts, finished);
        Ok(Examined::Unusable(Unusable { failure, evidence }))
    }

    /// The evidence of a call that gave no verdict, so that nothing counts as read.
    fn nothing_read(&self, choice: &Choice, excerpts: &[Excerpt]) -> Evidence {
        let reviewer = choice.reviewer;
        let mut readings = Vec::new();
        for file in excerpts.iter().map(|excerpt| &self.files[excerpt.file]) {
            readings.push((file.change.clone(), skip_of(file).unwrap_or(Reading::Unread)));
        }
        Evidence {
            reviewer,
            is_same_vendor: self.roster.is_same_vendor(reviewer),
            model: choice.options.model.clone(),
            asked_model: reviewer.asked_model(choice.options.model.as_deref()).map(str::to_owned),
            effort: choice.options.effort.clone(),
            capture: None,
            confinement: None,
            unenforced: Vec::new(),
            warnings: Vec::new(),
            readings,
            part: None,
            lost_history: false,
            had_no_tools: false,
        }
    }

    /// The same, with what is known of a run that ended well.
    fn of_run(&self, choice: &Choice, excerpts: &[Excerpt], finished: &Finished) -> Evidence {
        let Protection { confinement, unenforced, warnings, .. } =
            finished.record.protection.clone();
        let unread = self.nothing_read(choice, excerpts);
        Evidence {
            model: finished.turn.model.clone().or(unread.model.clone()),
            effort: finished.turn.effort.clone().or(unread.effort.clone()),
            capture: Some(finished.capture.file.display().to_string()),
            confinement,
            unenforced: unenforced.unwrap_or_default(),
            warnings,
            ..unread
        }
    }

    /// The evidence of a call that gave a verdict. What its prompt held is read, unless the
    /// model's history lost it on the way.
    fn evidence(&self, choice: &Choice, excerpts: &[Excerpt], finished: &Finished) -> Evidence {
        let mut evidence = self.of_run(choice, excerpts, finished);
        match finished.lost_history() {
            Some(lost_history) => evidence.lost_history = lost_history,
            None => evidence.unenforced.push(format!(
                "{} left no transcript, so a compaction of its history cannot be ruled out",
                evidence.reviewer
            )),
        }
        for (excerpt, (change, reading)) in excerpts.iter().zip(&mut evidence.readings) {
            let file = &self.files[excerpt.file];
            let outcome = skip_of(file).unwrap_or(Reading::Read);
            // Edits complete the reading of the reviewer that had the earlier version, and of no other.
            let lacks_start = excerpt
                .edits
                .as_ref()
                .is_some_and(|edits| edits.earlier.reviewer != choice.reviewer.id());
            if evidence.lost_history || file.is_unreadable() || lacks_start {
                *reading = Reading::Unread;
            } else if !excerpt.is_whole(self.files) {
                *reading = Reading::Unread;
                let part = PartsRead::new(file.shown_text(), excerpt.span.clone(), outcome);
                evidence.part = Some((change.clone(), part));
            } else {
                *reading = outcome;
            }
        }
        evidence.had_no_tools = finished.turn.had_no_tools;
        if evidence.had_no_tools {
            let gap =
                format!("{}'s model has no tools, so it had only the prompt", evidence.reviewer);
            evidence.unenforced.push(gap);
        }
        evidence
    }
}

fn skip_of(file: &ShownFile) -> Option<Reading> {
    match file.omitted {
        None | Some(Omission::TooLarge | Omission::Denied) => None,
        Some(why) => Some(Reading::Skipped(why.to_string())),
    }
}

/// Whether the model had its say and gave no usable answer, as against an error of its service.
fn is_bad_answer(failure: &Failure) -> bool {
    failure.kind == FailureKind::NoVerdict
        && (!stream::is_error_event(failure) || failure.reason.contains("structured output"))
}
