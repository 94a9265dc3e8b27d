//! One call of a reviewer, from the choice of reviewer to the proof of what it read.

use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::Value;

use super::excerpt::{self, Excerpt};
use super::proof::{Evidence, Examined, Proven, Unproven, Unusable};
use super::reviewer_files::{Grounder, ReviewerFiles};
use super::roster::{Choice, Notice, Roster};
use crate::base::error::{Failure, FailureKind, Result, Scope};
use crate::base::path::RepoPath;
use crate::change::prompt::Access;
use crate::change::shown::ShownFile;
use crate::change::skip::SETTINGS_FILE;
use crate::change::{Oid, Omission};
use crate::finding::reproduction;
use crate::git::Repo;
use crate::ledger::{FileStatus, PartsRead};
use crate::reviewer::call::Role;
use crate::reviewer::constraints::CliConstraints;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::spending::Spending;
use crate::reviewer::stream::Usage;
use crate::reviewer::stream::judge::{self, Turn};
use crate::reviewer::tools::tool_files::Versions;
use crate::run::capture::Finished;
use crate::run::job::{Job, Outcome, Workdir};
use crate::run::scratch::record::Protection;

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

    /// The ids on which the answer has to rule. Our `verdict` tool sends an answer back once if it omits one.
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
    fn after_call(&self, call: &Spending) -> Result<()>;
}

/// What is happening, for whoever shows progress.
pub enum Step<'a> {
    Notice(&'a Notice),
    Started(Reviewer),
    /// The reviewer has made this tool call, or is doing this, such as "thinking".
    Calling(&'a str),
}

/// Examines the files of one change. Calls may run in parallel.
pub struct Engine<'a> {
    repo: &'a Repo,
    reviewer_files: &'a ReviewerFiles,
    roster: &'a Roster,
    base: &'a Oid,
    /// Where the files had their former names. It is `base`, unless we have made that one up.
    real_base: &'a Oid,
    files: &'a [ShownFile],
    grounder: Grounder<'a>,
    /// Those of the whole change, of which `files` may be only a part.
    renames: OnceLock<Result<Vec<(RepoPath, RepoPath)>>>,
}

impl<'a> Engine<'a> {
    /// `files` are the change from `base` to the site's content.
    pub fn new(
        repo: &'a Repo,
        reviewer_files: &'a ReviewerFiles,
        roster: &'a Roster,
        [base, real_base]: [&'a Oid; 2],
        files: &'a [ShownFile],
    ) -> Self {
        let grounder = Grounder::new(repo, reviewer_files.tree(), files, reviewer_files.root());
        Self {
            repo,
            reviewer_files,
            roster,
            base,
            real_base,
            files,
            grounder,
            renames: OnceLock::new(),
        }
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

    /// Runs the reviewer. If it turns out not to take our tools, it runs again with its own.
    fn run(&self, task: &impl Task, choice: &Choice, excerpts: &[Excerpt]) -> Result<Finished> {
        choice.reviewer.check_version()?;
        let constraints = choice.reviewer.constraints(&choice.project)?;
        self.check_rules(choice, &constraints)?;
        match self.run_once(task, choice, &constraints, excerpts) {
            Err(failure) if failure.kind == FailureKind::ToolsDropped => {
                fall_back(task, choice, &failure.reason);
                if !task.may_repeat() {
                    return Err(
                        Failure::new(FailureKind::Policy, failure.reason).with_scope(Scope::Call)
                    );
                }
                self.run_once(task, choice, &constraints, excerpts)
            }
            result => result,
        }
    }

    /// Where the reviewer runs, and so what it reads with. A CLI gets its own tools as the user knows them
    /// only by `--in-place`, or by `--allow-command` if it has a shell.
    fn workdir(
        &self,
        task: &impl Task,
        choice: &Choice,
        constraints: &CliConstraints,
    ) -> Result<(Workdir, Access)> {
        let can_run = || choice.options.run_setup().is_ok();
        if !choice.reviewer.is_cli() {
            return Ok((Workdir::Empty, Access::OurToolsWithVerdict { can_run: can_run() }));
        }
        if self.reviewer_files.is_in_place()
            || constraints.has_shell && !choice.options.allow_commands.is_empty()
        {
            if !self.reviewer_files.is_in_place() {
                constraints.check_temp_dir()?;
            }
            let access = if constraints.has_shell { Access::Shell } else { Access::Files };
            return Ok((self.reviewer_files.checkout(self.repo)?, access));
        }
        if let Some(policy) = &constraints.bars_our_tools {
            fall_back(task, choice, policy);
        }
        Ok(match choice.drops_our_tools() {
            Some(_) => (Workdir::ServedFiles, Access::Files),
            None => (Workdir::Empty, Access::OurTools { can_run: can_run() }),
        })
    }

    /// Makes one call, and then checks that the content is as it was. Whatever shows that the review would
    /// not count is checked before anything is paid for.
    fn run_once(
        &self,
        task: &impl Task,
        choice: &Choice,
        constraints: &CliConstraints,
        excerpts: &[Excerpt],
    ) -> Result<Finished> {
        let (workdir, access) = self.workdir(task, choice, constraints)?;
        let (repo, tree, base) =
            (self.repo.clone(), self.reviewer_files.tree().clone(), self.base.clone());
        let renames = self.renames.get_or_init(|| repo.renames(self.real_base, &tree)).clone()?;
        let schema = reproduction::schema_for(task.schema(), access.can_run())?;
        let job = Job {
            diff_command: task.diff_command().map(str::to_owned),
            versions: Some(Versions { repo, tree, base, renames }),
            run_setup: access.can_run().then(|| choice.options.run_setup()).transpose()?,
            ..choice.job(Role::review(&schema, task.rulings_wanted())?, workdir)?
        };
        if let (Workdir::ServedFiles, Some(why)) = (&job.workdir, choice.drops_our_tools()) {
            constraints.check_folder(&job.sandbox, why)?;
        }
        constraints.check(&job.sandbox, job.sandbox.confinement(job.options.uses_landlock()))?;
        let instructions = task.instructions(choice.reviewer, &access)?;
        let prompt = excerpt::with_diff(&instructions, Timestamp::now(), self.files, excerpts);
        task.show(Step::Started(choice.reviewer));
        let Outcome { usage, finished } =
            job.run(&prompt, &self.reviewer_files.temporary_roots(), |call| {
                task.show(Step::Calling(&self.reviewer_files.root().strip(call)));
            });
        task.after_call(&spending(choice, usage, finished.as_ref().ok().map(|own| &own.turn)))?;
        let touched = match &finished {
            Ok(finished) => finished.record.protection.changed_files.as_deref(),
            Err(failure) if failure.is_cancelled() => return finished,
            Err(_) => None,
        };
        self.reviewer_files.check_unchanged(touched.unwrap_or_default())?;
        finished
    }

    /// Fails if a file that may be shown is one that the reviewer's own rules deny.
    fn check_rules(&self, choice: &Choice, constraints: &CliConstraints) -> Result<()> {
        for file in self.files {
            if let Some(rule) = file.denial(&constraints.rules, &choice.project.root) {
                let reviewer = choice.reviewer;
                let reason =
                    format!("{} keeps {reviewer} from reading {}", rule.source, file.path());
                let hint = match constraints.rules.denial(&choice.project.root) {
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

    fn prove<T: Task>(
        &self,
        task: &T,
        choice: &Choice,
        excerpts: &[Excerpt],
        finished: &Finished,
    ) -> Result<Examined<T::Answer>> {
        let failure = match finished.turn.review(|answer| task.parse(answer, &self.grounder)) {
            Ok(_) if !finished.has_transcript => return Err(no_transcript(choice, finished)),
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
            readings.push((file.change.clone(), skip_of(file).unwrap_or(FileStatus::Unread)));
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
            unproven: None,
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
    /// verdict is unproven.
    fn evidence(&self, choice: &Choice, excerpts: &[Excerpt], finished: &Finished) -> Evidence {
        let mut evidence = self.of_run(choice, excerpts, finished);
        evidence.unproven = match &finished.turn.unproven {
            Some(failure) => Some(Unproven::Failed(failure.clone())),
            None => finished.turn.lost_history.then_some(Unproven::LostHistory),
        };
        for (excerpt, (change, reading)) in excerpts.iter().zip(&mut evidence.readings) {
            let file = &self.files[excerpt.file];
            let outcome = skip_of(file).unwrap_or(FileStatus::Read);
            // Edits complete the reading of the reviewer that had the earlier version, and of no other.
            let lacks_start = excerpt
                .edits
                .as_ref()
                .is_some_and(|edits| edits.earlier.reviewer != choice.reviewer.id());
            if evidence.unproven.is_some() || file.is_unreadable() || lacks_start {
                *reading = FileStatus::Unread;
            } else if !excerpt.is_whole(self.files) {
                *reading = FileStatus::Unread;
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

/// What one call has cost. A call that failed has no `turn`.
fn spending(choice: &Choice, mut usage: Usage, turn: Option<&Turn>) -> Spending {
    let Choice { reviewer, options, .. } = choice;
    let asked = reviewer.asked_model(options.model.as_deref());
    // The prices are those of the reviewer's own model, and not of one that `--model` names.
    if let Some(prices) = reviewer.profile().prices.filter(|_| asked == reviewer.asked_model(None))
    {
        usage.cost_usd = prices.cost_of(&usage).or(usage.cost_usd);
    }
    Spending {
        reviewer: reviewer.id(),
        model: turn.and_then(|turn| turn.model.clone()).or(asked.map(str::to_owned)),
        effort: turn.and_then(|turn| turn.effort.clone()).or(options.effort.clone()),
        calls: 1,
        usage,
    }
}

fn fall_back(task: &impl Task, choice: &Choice, why: &str) {
    if let Some(notice) = choice.fall_back(why) {
        task.show(Step::Notice(&notice));
    }
}

/// Only the transcript shows whether the model still had the diff when it answered.
fn no_transcript(choice: &Choice, finished: &Finished) -> Failure {
    let (reviewer, capture) = (choice.reviewer, finished.capture.file.display());
    let reason = format!(
        "{reviewer} left no transcript, so a compaction of its history cannot be ruled out; its answer is in {capture}"
    );
    let hint =
        format!("see that {reviewer} can write to `sessions` in its home, or use another reviewer");
    Failure::new(FailureKind::Policy, reason).with_hint(hint)
}

fn skip_of(file: &ShownFile) -> Option<FileStatus> {
    match file.omitted {
        None | Some(Omission::TooLarge | Omission::Denied) => None,
        Some(why) => Some(FileStatus::Skipped(why.to_string())),
    }
}

/// Whether the model had its say and gave no usable answer, as against an error of its service.
fn is_bad_answer(failure: &Failure) -> bool {
    failure.kind == FailureKind::NoVerdict
        && (!judge::is_error_event(failure) || failure.reason.contains("structured output"))
}
