//! The result of a review, as `review` and `status` print it.
//!
//! A result is made in three steps:
//!
//! 1. [`Report::of`] builds a [`Report`] from the branch's part of the ledger and a [`RepoState`].
//!    The report is plain data, and includes the command to run next. `findings.rs` builds its list
//!    of findings.
//! 2. [`formats::report`] turns the report into a string in one output format.
//! 3. `cli::output::print_report` prints that string, and gives the exit code.
//!
//! Nothing in this folder reads a file, runs git or prints.
//!
//! **To add an output format**, follow the steps at the top of `formats/mod.rs`. **To add a
//! field**, note that `--format json` is a serialised `Report`: describe the field in
//! `schemas/review.json`, or mark it `#[serde(skip)]`.

pub mod findings;
pub mod formats;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::findings::{Counts, ShownFinding, UnstoredVerdict};
use crate::base::command_line::{file_name, pathspec, word};
use crate::base::error::{Failure, FailureKind};
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::target::{Kind, Target};
use crate::change::{Oid, Omission};
use crate::finding::matching::GateSettings;
use crate::finding::place::CurrentLines;
use crate::finding::{FindingId, Status};
use crate::ledger::convergence::State;
use crate::ledger::panel::{MemberFiles, PanelGap, section_title};
use crate::ledger::{
    BranchLedger, DeniedFile, FileStatus, PlannedCost, Rubric, RunEnding, Section, StoredReview,
    StoredVerdict,
};
use crate::reviewer::stream::Usage;
use crate::sandbox::confinement::Confinement;

/// A flag for a printed command, with a placeholder that the user fills in.
const ANOTHER_REVIEWER: &str = " --reviewer \"<another reviewer>\"";

/// Everything that any output format says about the latest review of a branch.
#[derive(Serialize)]
pub struct Report {
    pub state: State,
    /// Why this review gives no pass even if it converges. It is set for a plan, an audit and a
    /// focused review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_pass: Option<&'static str>,
    pub round: u32,
    /// `None` if the branch has had no review yet.
    pub target: Option<ShownTarget>,
    pub rubric: ShownRubric,
    /// The reviewers whose verdicts the result uses, including verdicts from earlier rounds.
    pub reviewers: Vec<ReviewerId>,
    pub sections: Vec<ShownSection>,
    pub findings: Vec<ShownFinding>,
    pub counts: Counts,
    pub coverage: ShownCoverage,
    /// The reviewers' side notes, which need no fix.
    pub recorded_not_built: Vec<String>,
    /// The number of calls and the size of the diff that the round planned to send.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<PlannedCost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    pub failure: Option<Failure>,
    /// Verdicts that could not be written to the ledger.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unstored: Vec<UnstoredVerdict>,
    pub notes: Vec<String>,
    /// The command to run next.
    pub next: String,
    /// The settings that decide which findings hold the change up, and whether a waiver is allowed.
    #[serde(skip)]
    pub gate_settings: GateSettings,
}

/// The change that was reviewed.
#[derive(Serialize)]
pub struct ShownTarget {
    pub kind: Kind,
    pub base: Oid,
    pub tree: Oid,
    pub description: String,
    /// The revision from which the review took the repository's settings.
    #[serde(skip)]
    pub trusted: Oid,
}

#[derive(Default, Serialize)]
pub struct ShownRubric {
    #[serde(flatten)]
    pub rubric: Rubric,
    /// Some file was reviewed under another rubric than a review would use now.
    pub changed: bool,
}

/// One section of the review. The fields that describe a call come from the section's latest
/// verdict, and are empty until every file of the section has a verdict.
#[derive(Serialize)]
pub struct ShownSection {
    pub name: String,
    pub files: Vec<RepoPath>,
    pub reviewer: Option<ReviewerId>,
    /// `pending`, `reviewed`, `thin` or `failed`.
    pub state: &'static str,
    /// The path of the file with the reviewer's output.
    pub capture: Option<String>,
    /// The reviewer had no tools, so it saw only the prompt.
    pub thin: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub summary: Option<String>,
    pub confinement: Option<Confinement>,
    /// The protections that could not be applied to the call.
    pub unenforced: Vec<String>,
    pub failure: Option<Failure>,
    /// What a message calls the section, such as `section "api"`. In a panel it includes the
    /// member.
    #[serde(skip)]
    pub title: String,
    /// The verdict is from the latest review, and was not reused from an earlier one.
    #[serde(skip)]
    pub is_fresh: bool,
}

/// The progress of a review that is still running.
#[derive(Clone, Default, Serialize)]
pub struct Running {
    pub seconds: u64,
    /// The latest thing that it did, such as a reviewer's tool call.
    pub activity: Option<String>,
    /// How long ago that was.
    pub quiet_seconds: u64,
}

/// Which changed files the reviewer got, and which it did not.
#[derive(Default, Serialize)]
pub struct ShownCoverage {
    pub read: Vec<RepoPath>,
    pub unread: Vec<RepoPath>,
    pub skipped: Vec<ExemptFile>,
    pub waived: Vec<ExemptFile>,
    /// The unread files whose diff is too large to send.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub too_large: Vec<RepoPath>,
    /// The unread files that a deny rule forbids the reviewer to read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<DeniedFile>,
    /// The members of the settings' panel that this review left out, with the files that each still
    /// has to read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<MemberFiles>,
}

/// A file that was skipped or waived, and the reason.
#[derive(PartialEq, Serialize)]
pub struct ExemptFile {
    pub path: RepoPath,
    pub why: String,
}

/// Whether a review still describes the files in the repository.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ReviewFreshness {
    /// The reviewed files are unchanged.
    #[default]
    Current,
    /// The reviewed change was staged, and has been committed since.
    Committed,
    /// The files have changed since the review.
    Stale,
}

/// The facts about the repository that a report needs and the ledger does not store. The caller
/// collects them, since that takes git and the file system.
#[derive(Default)]
pub struct RepoState {
    pub running: Option<Running>,
    pub freshness: ReviewFreshness,
    /// The members of the settings' panel that the gate still waits for, although the review has
    /// converged without them.
    pub panel_gap: PanelGap,
    /// The id of the rubric that a review would get now.
    pub rubric: Option<String>,
    /// The current directory, relative to the repository's root. A printed command has to work
    /// there.
    pub directory: PathBuf,
    /// The files with unstaged edits that may be the fix of an open finding.
    pub unstaged: Vec<RepoPath>,
    /// Where the lines of each open finding are in the work tree. The key is `Finding::number`.
    pub on_disk: HashMap<FindingId, CurrentLines>,
}

impl Report {
    /// The report of the branch's latest review.
    pub fn of(ledger: &BranchLedger, now: &RepoState) -> Self {
        let state = match ledger.state() {
            _ if now.running.is_some() => State::Running,
            State::Converged if !now.panel_gap.awaited.is_empty() => State::FilesUnread,
            State::Converged | State::FilesUnread if now.freshness == ReviewFreshness::Stale => {
                State::Stale
            }
            state => state.on(&ledger.branch.track),
        };
        let mut report = Self {
            state,
            no_pass: ledger.branch.track.why_no_pass(),
            round: ledger.round() + u32::from(now.running.is_some()),
            target: None,
            rubric: ShownRubric::default(),
            reviewers: Vec::new(),
            sections: Vec::new(),
            findings: findings::shown(ledger, &now.on_disk),
            counts: Counts::of(ledger),
            running: now.running.clone(),
            coverage: ShownCoverage::default(),
            recorded_not_built: Vec::new(),
            planned: None,
            reviewer_calls: 0,
            usage: Usage::default(),
            failure: None,
            unstored: Vec::new(),
            notes: Vec::new(),
            next: String::new(),
            gate_settings: ledger.gate_settings(),
        };
        if let Some(run) = &ledger.run {
            report.add_review(run, ledger, now);
        }
        report.notes.extend(unstaged_note(&now.unstaged, &now.directory));
        report.next = next_command(&report, ledger, now);
        report
    }

    /// The report of a round whose verdicts could not be stored because of `failure`. `ledger` is
    /// whatever could still be read, so it may not say that the round has ended.
    pub fn of_unstored(
        mut ledger: BranchLedger,
        now: &RepoState,
        failure: Failure,
        unstored: Vec<UnstoredVerdict>,
    ) -> Self {
        ledger.end(RunEnding::Failed(failure.clone()));
        Self { state: State::Failed, failure: Some(failure), unstored, ..Self::of(&ledger, now) }
    }

    /// Fills in the fields that describe `run`, the branch's latest review.
    fn add_review(&mut self, run: &StoredReview, ledger: &BranchLedger, now: &RepoState) {
        let target = &run.target;
        self.target = Some(ShownTarget {
            kind: target.kind,
            base: target.base.clone(),
            tree: target.tree.clone(),
            description: target.description.clone(),
            trusted: target.trusted().clone(),
        });
        (self.reviewer_calls, self.usage, self.notes) =
            (run.reviewer_calls, run.usage.clone(), run.notes.clone());
        self.planned = run.planned;
        self.failure = match &run.ending {
            Some(RunEnding::Failed(failure)) => Some(failure.clone()),
            None if now.running.is_none() => {
                let reason = "the review was killed before it ended; finished sections are kept";
                let hint = "run it again, without --background if a sandbox ends every process with its command";
                Some(Failure::new(FailureKind::Crash, reason).with_hint(hint))
            }
            _ => None,
        };
        // A staged change counts as stale if the gate finds one of its files uncovered. That is
        // also the case while the gate only waits for a member of the panel, and then no file has
        // changed.
        let is_awaited = self.state == State::FilesUnread && !now.panel_gap.awaited.is_empty();
        if now.freshness == ReviewFreshness::Stale && self.state != State::Stale && !is_awaited {
            self.notes.push("the files have changed since this review".to_owned());
        }
        let by_member = run.members().into_iter().map(|member| (member, ledger.records_of(member)));
        let by_member = HashMap::<_, _>::from_iter(by_member);
        let verdicts: HashMap<u32, &StoredVerdict> =
            ledger.reviews.iter().map(|verdict| (verdict.number, verdict)).collect();
        let mut used_verdicts: Vec<&StoredVerdict> = Vec::new();
        for section in &run.sections {
            let records = &by_member[&section.member.as_ref()];
            let mut section_verdicts: Vec<Option<&StoredVerdict>> = section
                .files
                .iter()
                .map(|file| verdicts.get(&records.get(file)?.review).copied())
                .collect();
            section_verdicts.extend(section.review.map(|number| verdicts.get(&number).copied()));
            self.sections.push(shown_section(section, &section_verdicts, run));
            used_verdicts.extend(section_verdicts.into_iter().flatten());
        }
        let awaited = if is_awaited { &now.panel_gap.awaited[..] } else { &[] };
        self.coverage = ShownCoverage::of(run, ledger, awaited);
        used_verdicts.sort_by_key(|verdict| verdict.number);
        used_verdicts.dedup_by_key(|verdict| verdict.number);
        for verdict in &used_verdicts {
            if !self.reviewers.contains(&verdict.reviewer) {
                self.reviewers.push(verdict.reviewer.clone());
            }
        }
        let mut listed = HashSet::new();
        self.recorded_not_built = used_verdicts
            .iter()
            .flat_map(|verdict| &verdict.recorded_not_built)
            .filter(|item| listed.insert(*item))
            .cloned()
            .collect();
        if let Some(latest) = used_verdicts.last() {
            let changed = now
                .rubric
                .as_ref()
                .is_some_and(|id| used_verdicts.iter().any(|verdict| verdict.rubric.id != *id));
            self.rubric = ShownRubric { rubric: latest.rubric.clone(), changed };
        }
    }

    /// The first reviewed file. A format that needs a file for every finding uses this one for a
    /// finding whose place was not found.
    pub fn first_file(&self) -> Option<&RepoPath> {
        self.sections.iter().flat_map(|section| &section.files).next()
    }

    /// Keeps only what the running round has produced so far. `review --background` calls this, so
    /// that the findings of the round before do not look like its result. A review that has already
    /// ended keeps its whole result.
    pub fn drop_earlier_rounds(&mut self) {
        if self.state != State::Running {
            return;
        }
        self.findings.retain(|finding| finding.is_of_this_round);
        self.counts = Counts::default();
        self.recorded_not_built.clear();
        for section in self.sections.iter_mut().filter(|section| !section.is_fresh) {
            section.summary = None;
        }
    }
}

impl ShownCoverage {
    fn of(run: &StoredReview, ledger: &BranchLedger, awaited: &[MemberFiles]) -> Self {
        let mut coverage = Self { awaited: awaited.to_vec(), ..Self::default() };
        // A file counts as unread while a member of the panel still has to read it.
        let mut records = ledger.records();
        let unread = HashSet::<_>::from_iter(awaited.iter().flat_map(|member| &member.files));
        records.retain(|file, _| !file.paths().iter().any(|path| unread.contains(path)));
        for file in run.files() {
            let path = file.path.clone();
            match records.get(file).map(|record| &record.reading) {
                Some(FileStatus::Read) => coverage.read.push(path),
                Some(FileStatus::Skipped(why)) => {
                    coverage.skipped.push(ExemptFile { path, why: why.clone() })
                }
                Some(FileStatus::Waived(why)) => {
                    coverage.waived.push(ExemptFile { path, why: why.clone() })
                }
                Some(FileStatus::Unread) | None => {
                    if run.too_large.contains(&path) {
                        coverage.too_large.push(path.clone());
                    }
                    coverage
                        .denied
                        .extend(run.denied.iter().find(|denied| denied.path == path).cloned());
                    coverage.unread.push(path);
                }
            }
        }
        for file in &run.excluded {
            let why = Omission::Excluded.to_string();
            coverage.skipped.push(ExemptFile { path: file.path.clone(), why });
        }
        coverage
    }

    /// An unread file that is too large or denied, if every unread file is. Reviewing again would
    /// then not help.
    pub fn first_unreadable(&self) -> Option<&RepoPath> {
        let denied = self.first_denied().map(|file| &file.path);
        self.too_large.first().filter(|_| self.has_only_unreadable_left()).or(denied)
    }

    /// The first denied file, if every unread file is too large or denied.
    pub fn first_denied(&self) -> Option<&DeniedFile> {
        if self.has_only_unreadable_left() { self.denied.first() } else { None }
    }

    /// Whether reviewing again would not help, and each denied file is denied only because this
    /// reviewer may not work in the project. Another reviewer could then read those.
    pub fn needs_another_reviewer(&self) -> bool {
        self.first_denied().is_some() && self.denied.iter().all(|file| file.whole_project)
    }

    /// Whether every unread file is too large or denied.
    fn has_only_unreadable_left(&self) -> bool {
        self.too_large.len() + self.denied.len() == self.unread.len()
    }
}

/// `section_verdicts` has the verdict for each of the section's files, or `None` for a file that
/// has none yet. A call with no files, such as the one across sections, adds its verdict too.
fn shown_section(
    section: &Section,
    section_verdicts: &[Option<&StoredVerdict>],
    run: &StoredReview,
) -> ShownSection {
    let is_reviewed = section_verdicts.iter().all(Option::is_some);
    let latest = if is_reviewed {
        section_verdicts.iter().flatten().max_by_key(|verdict| verdict.number)
    } else {
        None
    };
    let thin = latest.is_some_and(|verdict| verdict.thin);
    ShownSection {
        name: section.name.clone(),
        files: section.files.iter().map(|file| file.path.clone()).collect(),
        reviewer: latest.map(|verdict| verdict.reviewer.clone()).or(section.member.clone()),
        state: match latest {
            _ if section.failure.is_some() => "failed",
            None => "pending",
            Some(_) if thin => "thin",
            Some(_) => "reviewed",
        },
        capture: latest.map(|verdict| verdict.capture.clone()),
        thin,
        model: latest.and_then(|verdict| verdict.model.clone()),
        effort: latest.and_then(|verdict| verdict.effort.clone()),
        is_fresh: latest.is_some_and(|verdict| verdict.number > run.reviews_before),
        summary: latest.map(|verdict| verdict.summary.clone()),
        confinement: latest.and_then(|verdict| verdict.confinement),
        unenforced: latest.map(|verdict| verdict.unenforced.clone()).unwrap_or_default(),
        failure: section.failure.clone(),
        title: section_title(
            &section.name,
            run.sections.iter().all(|other| other.name == section.name),
            section.member.as_ref(),
        ),
    }
}

/// The command that the user should run next, in a form that can be pasted into a shell in the
/// current directory. Every result ends with one, since an agent follows it.
fn next_command(report: &Report, ledger: &BranchLedger, now: &RepoState) -> String {
    if report.state == State::Running {
        return "rubber-duck status --wait".to_owned();
    }
    let Some(run) = &ledger.run else { return "rubber-duck review".to_owned() };
    let more_rounds = ledger.flag_for_another_round();
    let needs_fixes = report.findings.iter().any(|finding| finding.status == Status::Open);
    // After a focused review of a change, the next one has no focus. The change needs a full review
    // in any case, and that review also checks the fixes.
    let full = Target { focus: None, ..run.target.clone() };
    let is_focus_over = run.target.track().topic.is_change()
        && matches!(report.state, State::Done | State::FindingsOpen);
    let target = if is_focus_over { &full } else { &run.target };
    // A focused review is on a track of its own, and only the main track remembers `--base`.
    let base = if run.target.focus.is_some() { target.base_flag() } else { String::new() };
    let review = |flags: &str| {
        target.review_command(needs_fixes, &format!("{base}{more_rounds}{flags}"), &now.directory)
    };
    // The round limit is included, since one more round would not read a file that is denied or too
    // large either.
    let has_only_files_left = report.state == State::FilesUnread
        || report.state == State::RoundLimit && !ledger.is_held_up();
    let coverage = &report.coverage;
    match report.state {
        State::Converged if now.freshness == ReviewFreshness::Committed => "git status".to_owned(),
        State::Converged => run.target.landing_command(),
        State::Done if is_focus_over => {
            full.review_command(false, &full.base_flag(), &now.directory)
        }
        State::Done if target.kind == Kind::Audit => "rubber-duck log --open".to_owned(),
        State::Done => "rubber-duck review".to_owned(),
        _ if !coverage.awaited.is_empty() => {
            let flags = target.base_flag() + &now.panel_gap.flags();
            target.review_command(false, &flags, &now.directory)
        }
        State::NeedsAnswer => {
            let question = report.findings.iter().find(|finding| finding.needs_answer);
            let id = question.map_or("", |finding| &finding.id);
            format!("rubber-duck resolve {id} --answer \"<the owner's reply>\"")
        }
        _ if has_only_files_left && coverage.needs_another_reviewer() => {
            let denied = coverage.denied.iter().map(|file| &file.path);
            let part = run.target.limited_to(denied, &now.directory);
            part.review_command(false, &format!("{more_rounds}{ANOTHER_REVIEWER}"), &now.directory)
        }
        _ if has_only_files_left => match coverage.first_unreadable() {
            Some(path) if report.gate_settings.allow_waive => waiver_command(path, &now.directory),
            _ => review(""),
        },
        _ if report
            .failure
            .as_ref()
            .is_some_and(|failure| failure.kind == FailureKind::Refusal) =>
        {
            review(ANOTHER_REVIEWER)
        }
        _ => review(""),
    }
}

fn waiver_command(path: &RepoPath, directory: &Path) -> String {
    // An argument has to be UTF-8, so any other name is given in git's quoted form, from the root.
    let name = String::from_utf8(file_name(path, directory)).unwrap_or(path.as_str().to_owned());
    format!("rubber-duck resolve {} --waive \"<why it needs no review>\"", word(name))
}

/// The note for a user who may have fixed a finding and forgotten to stage the fix. `None` if there
/// are no `paths`.
pub fn unstaged_note(paths: &[RepoPath], directory: &Path) -> Option<String> {
    let name = |path: &RepoPath| word(pathspec(path, directory));
    let names = Vec::from_iter(paths.iter().map(name)).join(" ");
    (!paths.is_empty()).then(|| {
        format!("edits on disk are not staged, so they were not checked; if they are the fix: git add {names}")
    })
}
