//! Makes one call of a reviewer, from choosing the reviewer to proving what it read.
//!
//! A command implements [`Task`] and calls [`Engine::examine`]. The [engine's overview](super)
//! explains the checks.

use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::Value;

use super::excerpt::{self, Excerpt};
use super::proof::{Evidence, Examined, Proven, Unproven, Unusable};
use super::reviewer_files::{PlaceFinder, ReviewerFiles};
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

/// What a reviewer is asked, and how its reply is parsed. `review`, `ask` and `double-check` each
/// have an implementation.
pub trait Task {
    /// The parsed reply.
    type Answer;

    /// The JSON schema of the reply.
    fn schema(&self) -> &str;

    /// The prompt without the diff, which the engine appends. An error ends the call before the
    /// model is called.
    fn instructions(&self, reviewer: Reviewer, access: &Access) -> Result<String>;

    /// The git command that the instructions give for printing the change. A CLI with a shell is
    /// allowed to run it.
    fn diff_command(&self) -> Option<&str> {
        None
    }

    /// The ids of the findings on which the reviewer has to rule. If a verdict omits one,
    /// rubber-duck's `verdict` tool returns it to the model to correct, once.
    fn rulings_wanted(&self) -> Vec<String> {
        Vec::new()
    }

    /// Parses the reply, or says what is wrong with it. `places` looks up the file and lines that a
    /// finding names.
    fn parse(&self, answer: Value, places: &PlaceFinder<'_>) -> Result<Self::Answer, String>;

    /// Reports progress to the user.
    fn show(&self, step: Step<'_>);

    /// Whether the engine may make the call again, after a rate limit or an overload, or after the
    /// CLI has dropped rubber-duck's tools. It is asked once for each retry.
    fn may_repeat(&self) -> bool {
        true
    }

    /// Receives the cost of every call, whatever its result. It runs before the engine runs git
    /// again. An error ends the call.
    fn after_call(&self, call: &Spending) -> Result<()>;
}

/// A progress event of one call.
pub enum Step<'a> {
    Notice(&'a Notice),
    Started(Reviewer),
    /// The reviewer's latest tool call or activity, such as "thinking".
    Calling(&'a str),
}

/// Makes the calls about one change. Threads may share it to make calls in parallel.
pub struct Engine<'a> {
    repo: &'a Repo,
    reviewer_files: &'a ReviewerFiles,
    roster: &'a Roster,
    base: &'a Oid,
    /// The commit against which renames are detected. It differs from `base` only for a plan or an
    /// audit, whose base is a commit that rubber-duck has made up.
    real_base: &'a Oid,
    files: &'a [ShownFile],
    place_finder: PlaceFinder<'a>,
    /// The old and new path of each rename in the whole change, of which `files` may be only a
    /// part.
    renames: OnceLock<Result<Vec<(RepoPath, RepoPath)>>>,
}

impl<'a> Engine<'a> {
    /// `files` are the diffs from `base` to the tree of `reviewer_files`.
    pub fn new(
        repo: &'a Repo,
        reviewer_files: &'a ReviewerFiles,
        roster: &'a Roster,
        [base, real_base]: [&'a Oid; 2],
        files: &'a [ShownFile],
    ) -> Self {
        let place_finder =
            PlaceFinder::new(repo, reviewer_files.tree(), files, reviewer_files.root());
        Self {
            repo,
            reviewer_files,
            roster,
            base,
            real_base,
            files,
            place_finder,
            renames: OnceLock::new(),
        }
    }

    /// Sends the task and the excerpts to the first reviewer that can run.
    ///
    /// An error says nothing about the change: no model replied, or the reply is void, for example
    /// because the files changed during the call.
    pub fn examine<T: Task>(&self, task: &T, excerpts: &[Excerpt]) -> Result<Examined<T::Answer>> {
        let notify = |notice: &Notice| task.show(Step::Notice(notice));
        self.roster
            .call(&notify, &|| task.may_repeat(), |choice| self.attempt(task, choice, excerpts))
    }

    /// Like [`Self::examine`], for a call that only suits `reviewer`, such as one that has just the
    /// edits since its last round. Returns `None` if the roster has fallen back to another
    /// reviewer.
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

    /// Makes the call with one reviewer, and judges the result.
    fn attempt<T: Task>(
        &self,
        task: &T,
        choice: &Choice,
        excerpts: &[Excerpt],
    ) -> Result<Examined<T::Answer>> {
        match self.run(task, choice, excerpts) {
            Ok(finished) => self.prove(task, choice, excerpts, &finished),
            Err(failure) if is_unusable_reply(&failure) => {
                let evidence = self.evidence_before_call(choice, excerpts);
                Ok(Examined::Unusable(Unusable { failure, evidence }))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Runs the reviewer. If the CLI turns out to drop rubber-duck's tools, it runs again with its
    /// own.
    fn run(&self, task: &impl Task, choice: &Choice, excerpts: &[Excerpt]) -> Result<Finished> {
        choice.reviewer.check_version()?;
        let constraints = choice.reviewer.constraints(&choice.project)?;
        self.check_deny_rules(choice, &constraints)?;
        match self.run_once(task, choice, &constraints, excerpts) {
            Err(failure) if failure.kind == FailureKind::ToolsDropped => {
                switch_to_own_tools(task, choice, &failure.reason);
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

    /// Chooses where the reviewer runs, and so which tools it reads with.
    ///
    /// A reviewer normally runs in an empty folder with rubber-duck's tools. A CLI gets its usual
    /// tools only with `--in-place`, or with `--allow-command` if it has a shell. If it cannot have
    /// rubber-duck's tools, it gets its own read-only ones, confined to a copy of the files.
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
        if let Some(policy) = &constraints.forbids_our_tools {
            switch_to_own_tools(task, choice, policy);
        }
        Ok(match choice.why_own_tools() {
            Some(_) => (Workdir::ServedFiles, Access::Files),
            None => (Workdir::Empty, Access::OurTools { can_run: can_run() }),
        })
    }

    /// Makes one call, and then checks that the files have not changed. Anything that would void
    /// the result and can be known beforehand is checked before the model is called.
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
        if let (Workdir::ServedFiles, Some(why)) = (&job.workdir, choice.why_own_tools()) {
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
        task.after_call(&spending(
            choice,
            usage,
            finished.as_ref().ok().map(|finished| &finished.turn),
        ))?;
        let touched = match &finished {
            Ok(finished) => finished.record.protection.changed_files.as_deref(),
            Err(failure) if failure.is_cancelled() => return finished,
            Err(_) => None,
        };
        self.reviewer_files.check_unchanged(touched.unwrap_or_default())?;
        finished
    }

    /// Fails if one of the reviewer's deny rules matches a file whose diff could be sent.
    fn check_deny_rules(&self, choice: &Choice, constraints: &CliConstraints) -> Result<()> {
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

    /// Decides whether a call that ended without an error has given a verdict that counts.
    fn prove<T: Task>(
        &self,
        task: &T,
        choice: &Choice,
        excerpts: &[Excerpt],
        finished: &Finished,
    ) -> Result<Examined<T::Answer>> {
        let failure = match finished.turn.review(|answer| task.parse(answer, &self.place_finder)) {
            Ok(_) if !finished.has_transcript => return Err(no_transcript(choice, finished)),
            Ok(answer) if finished.turn.has_events => {
                let evidence = self.evidence_of_verdict(choice, excerpts, finished);
                return Ok(Examined::Proven(Proven { answer, evidence }));
            }
            Ok(_) => Failure::new(
                FailureKind::NoVerdict,
                "a plain-text verdict carries no evidence of reading",
            ),
            Err(failure) if failure.kind == FailureKind::NoVerdict => failure,
            Err(failure) => return Err(failure),
        };
        let evidence = self.evidence_without_verdict(choice, excerpts, finished);
        Ok(Examined::Unusable(Unusable { failure, evidence }))
    }

    /// Evidence in which no file is read, and which has only what was known before the call.
    fn evidence_before_call(&self, choice: &Choice, excerpts: &[Excerpt]) -> Evidence {
        let reviewer = choice.reviewer;
        let mut readings = Vec::new();
        for file in excerpts.iter().map(|excerpt| &self.files[excerpt.file]) {
            readings
                .push((file.change.clone(), skipped_status(file).unwrap_or(FileStatus::Unread)));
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

    /// Evidence in which no file is read, with the model and the protection that the call reported.
    fn evidence_without_verdict(
        &self,
        choice: &Choice,
        excerpts: &[Excerpt],
        finished: &Finished,
    ) -> Evidence {
        let Protection { confinement, unenforced, warnings, .. } =
            finished.record.protection.clone();
        let unread = self.evidence_before_call(choice, excerpts);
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

    /// The evidence of a call that gave a verdict. A file is read if the prompt had its whole diff,
    /// unless the verdict is unproven.
    fn evidence_of_verdict(
        &self,
        choice: &Choice,
        excerpts: &[Excerpt],
        finished: &Finished,
    ) -> Evidence {
        let mut evidence = self.evidence_without_verdict(choice, excerpts, finished);
        evidence.unproven = match &finished.turn.unproven {
            Some(failure) => Some(Unproven::Failed(failure.clone())),
            None => finished.turn.lost_history.then_some(Unproven::LostHistory),
        };
        for (excerpt, (change, status)) in excerpts.iter().zip(&mut evidence.readings) {
            let file = &self.files[excerpt.file];
            let outcome = skipped_status(file).unwrap_or(FileStatus::Read);
            // A call that has only the edits completes the file only for the reviewer that read the
            // earlier version.
            let was_read_by_another = excerpt
                .edits
                .as_ref()
                .is_some_and(|edits| edits.earlier.reviewer != choice.reviewer.id());
            if evidence.unproven.is_some() || file.is_unreadable() || was_read_by_another {
                *status = FileStatus::Unread;
            } else if !excerpt.is_whole(self.files) {
                *status = FileStatus::Unread;
                let part = PartsRead::new(file.shown_text(), excerpt.span.clone(), outcome);
                evidence.part = Some((change.clone(), part));
            } else {
                *status = outcome;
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

/// What one call has cost. `turn` is `None` for a call that failed.
fn spending(choice: &Choice, mut usage: Usage, turn: Option<&Turn>) -> Spending {
    let Choice { reviewer, options, .. } = choice;
    let asked = reviewer.asked_model(options.model.as_deref());
    // A profile's prices are for its default model, and not for one that `--model` names.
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

/// Switches the CLI to its own tools for all further calls, and tells the user the first time.
fn switch_to_own_tools(task: &impl Task, choice: &Choice, why: &str) {
    if let Some(notice) = choice.switch_to_own_tools(why) {
        task.show(Step::Notice(&notice));
    }
}

/// The failure for a CLI whose transcript is missing. Only the transcript shows whether the model
/// still had the diff when it replied.
fn no_transcript(choice: &Choice, finished: &Finished) -> Failure {
    let (reviewer, capture) = (choice.reviewer, finished.capture.file.display());
    let reason = format!(
        "{reviewer} left no transcript, so a compaction of its history cannot be ruled out; its answer is in {capture}"
    );
    let hint =
        format!("see that {reviewer} can write to `sessions` in its home, or use another reviewer");
    Failure::new(FailureKind::Policy, reason).with_hint(hint)
}

/// The `Skipped` status, if the file is skipped. A file that is too large or denied is not skipped:
/// it still needs a review.
fn skipped_status(file: &ShownFile) -> Option<FileStatus> {
    match file.omitted {
        None | Some(Omission::TooLarge | Omission::Denied) => None,
        Some(why) => Some(FileStatus::Skipped(why.to_string())),
    }
}

/// Whether the model replied with nothing usable, as opposed to its provider reporting an error.
fn is_unusable_reply(failure: &Failure) -> bool {
    failure.kind == FailureKind::NoVerdict
        && (!judge::is_error_event(failure) || failure.reason.contains("structured output"))
}
