//! The result of a review as it is shown; its JSON form is `schemas/review.json`.
//!
//! The command that a result ends with.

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

#[derive(Serialize)]
pub struct Report {
    pub state: State,
    /// Why this review gives no pass, however it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_pass: Option<&'static str>,
    pub round: u32,
    pub target: Option<ShownTarget>,
    pub rubric: ShownRubric,
    pub reviewers: Vec<ReviewerId>,
    pub sections: Vec<ShownSection>,
    pub findings: Vec<ShownFinding>,
    pub counts: Counts,
    pub coverage: ShownCoverage,
    pub recorded_not_built: Vec<String>,
    /// What the round set out to pay for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<PlannedCost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    pub failure: Option<Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unstored: Vec<UnstoredVerdict>,
    pub notes: Vec<String>,
    /// The command to run next.
    pub next: String,
    #[serde(skip)]
    pub policy: GateSettings,
}

#[derive(Serialize)]
pub struct ShownTarget {
    pub kind: Kind,
    pub base: Oid,
    pub tree: Oid,
    pub description: String,
    /// The revision that its settings come from.
    #[serde(skip)]
    pub trusted: Oid,
}

#[derive(Default, Serialize)]
pub struct ShownRubric {
    #[serde(flatten)]
    pub rubric: Rubric,
    /// The instructions are no longer those that some file was reviewed under.
    pub changed: bool,
}

#[derive(Serialize)]
pub struct ShownSection {
    pub name: String,
    pub files: Vec<RepoPath>,
    pub reviewer: Option<ReviewerId>,
    pub state: &'static str,
    pub capture: Option<String>,
    pub thin: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub summary: Option<String>,
    pub confinement: Option<Confinement>,
    pub unenforced: Vec<String>,
    pub failure: Option<Failure>,
    /// Its name, and in a panel whose it is.
    #[serde(skip)]
    pub title: String,
    /// The latest run made a call for it.
    #[serde(skip)]
    pub is_fresh: bool,
}

/// How far a review that is running has come.
#[derive(Clone, Default, Serialize)]
pub struct Running {
    pub seconds: u64,
    /// The latest thing that it did, such as a reviewer's tool call.
    pub activity: Option<String>,
    /// How long ago that was.
    pub quiet_seconds: u64,
}

#[derive(Default, Serialize)]
pub struct ShownCoverage {
    pub read: Vec<RepoPath>,
    pub unread: Vec<RepoPath>,
    pub skipped: Vec<ExemptFile>,
    pub waived: Vec<ExemptFile>,
    /// The unread files that no call can take.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub too_large: Vec<RepoPath>,
    /// The unread files that the reviewer's own rules deny.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<DeniedFile>,
    /// The members of the settings' panel that the review has left out, with their unread files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<MemberFiles>,
}

#[derive(PartialEq, Serialize)]
pub struct ExemptFile {
    pub path: RepoPath,
    pub why: String,
}

/// How the reviewed content relates to the repository as it is now.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ReviewFreshness {
    #[default]
    Current,
    Committed,
    Stale,
}

/// What the ledger cannot know.
#[derive(Default)]
pub struct RepoState {
    pub running: Option<Running>,
    pub standing: ReviewFreshness,
    /// Who has yet to read, if the content is still that of a run which has converged without them.
    pub panel_gap: PanelGap,
    /// The id of the rubric that a review would get now.
    pub rubric: Option<String>,
    /// The current directory, from the root. A printed command has to work there.
    pub directory: PathBuf,
    /// Edits that may be fixes, and are not staged.
    pub unstaged: Vec<RepoPath>,
    /// Where the lines of each open finding are on disk, by its number.
    pub on_disk: HashMap<FindingId, CurrentLines>,
}

impl Report {
    pub fn of(ledger: &BranchLedger, now: &RepoState) -> Self {
        let state = match ledger.state() {
            _ if now.running.is_some() => State::Running,
            State::Converged if !now.panel_gap.awaited.is_empty() => State::FilesUnread,
            State::Converged | State::FilesUnread if now.standing == ReviewFreshness::Stale => {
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
            policy: ledger.policy(),
        };
        if let Some(run) = &ledger.run {
            report.describe(run, ledger, now);
        }
        report.notes.extend(unstaged_note(&now.unstaged, &now.directory));
        report.next = next_command(&report, ledger, now);
        report
    }

    /// The result of a round that `failure` has kept from storing these verdicts. `ledger` is what can
    /// still be read, and may not know that the round has ended.
    pub fn of_unstored(
        mut ledger: BranchLedger,
        now: &RepoState,
        failure: Failure,
        unstored: Vec<UnstoredVerdict>,
    ) -> Self {
        ledger.end(RunEnding::Failed(failure.clone()));
        Self { state: State::Failed, failure: Some(failure), unstored, ..Self::of(&ledger, now) }
    }

    fn describe(&mut self, run: &StoredReview, ledger: &BranchLedger, now: &RepoState) {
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
        // A commit gate that only waits for a member makes the content look stale too.
        let is_awaited = self.state == State::FilesUnread && !now.panel_gap.awaited.is_empty();
        if now.standing == ReviewFreshness::Stale && self.state != State::Stale && !is_awaited {
            self.notes.push("the files have changed since this review".to_owned());
        }
        let by_member = run.members().into_iter().map(|member| (member, ledger.records_of(member)));
        let by_member = HashMap::<_, _>::from_iter(by_member);
        let reviews: HashMap<u32, &StoredVerdict> =
            ledger.reviews.iter().map(|review| (review.number, review)).collect();
        let mut used: Vec<&StoredVerdict> = Vec::new();
        for section in &run.sections {
            let records = &by_member[&section.member.as_ref()];
            let mut own: Vec<Option<&StoredVerdict>> = section
                .files
                .iter()
                .map(|file| reviews.get(&records.get(file)?.review).copied())
                .collect();
            own.extend(section.review.map(|number| reviews.get(&number).copied()));
            self.sections.push(shown_section(section, &own, run));
            used.extend(own.into_iter().flatten());
        }
        let awaited = if is_awaited { &now.panel_gap.awaited[..] } else { &[] };
        self.coverage = ShownCoverage::of(run, ledger, awaited);
        used.sort_by_key(|review| review.number);
        used.dedup_by_key(|review| review.number);
        for review in &used {
            if !self.reviewers.contains(&review.reviewer) {
                self.reviewers.push(review.reviewer.clone());
            }
        }
        let mut listed = HashSet::new();
        self.recorded_not_built = used
            .iter()
            .flat_map(|review| &review.recorded_not_built)
            .filter(|item| listed.insert(*item))
            .cloned()
            .collect();
        if let Some(latest) = used.last() {
            let changed = now
                .rubric
                .as_ref()
                .is_some_and(|id| used.iter().any(|review| review.rubric.id != *id));
            self.rubric = ShownRubric { rubric: latest.rubric.clone(), changed };
        }
    }

    /// Where a format that needs a file puts a finding whose place was not found.
    pub fn first_file(&self) -> Option<&RepoPath> {
        self.sections.iter().flat_map(|section| &section.files).next()
    }

    /// Leaves what the running round has brought so far, for the command that has just started it.
    /// A review that has already ended keeps its whole result.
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

    /// The first unread file, if another review could read none of them.
    pub fn first_unreadable(&self) -> Option<&RepoPath> {
        let denied = self.first_denied().map(|file| &file.path);
        self.too_large.first().filter(|_| self.has_only_unreadable_left()).or(denied)
    }

    /// The same, if it is denied.
    pub fn first_denied(&self) -> Option<&DeniedFile> {
        if self.has_only_unreadable_left() { self.denied.first() } else { None }
    }

    /// Whether what is left is unread only because this reviewer may not work in the project.
    pub fn needs_another_reviewer(&self) -> bool {
        self.first_denied().is_some() && self.denied.iter().all(|file| file.whole_project)
    }

    /// Whether every unread file is too large or denied.
    fn has_only_unreadable_left(&self) -> bool {
        self.too_large.len() + self.denied.len() == self.unread.len()
    }
}

/// A section as it is shown. `own` is the review behind each of the section's files.
fn shown_section(
    section: &Section,
    own: &[Option<&StoredVerdict>],
    run: &StoredReview,
) -> ShownSection {
    let is_reviewed = own.iter().all(Option::is_some);
    let latest =
        if is_reviewed { own.iter().flatten().max_by_key(|review| review.number) } else { None };
    let thin = latest.is_some_and(|review| review.thin);
    ShownSection {
        name: section.name.clone(),
        files: section.files.iter().map(|file| file.path.clone()).collect(),
        reviewer: latest.map(|review| review.reviewer.clone()).or(section.member.clone()),
        state: match latest {
            _ if section.failure.is_some() => "failed",
            None => "pending",
            Some(_) if thin => "thin",
            Some(_) => "reviewed",
        },
        capture: latest.map(|review| review.capture.clone()),
        thin,
        model: latest.and_then(|review| review.model.clone()),
        effort: latest.and_then(|review| review.effort.clone()),
        is_fresh: latest.is_some_and(|review| review.number > run.reviews_before),
        summary: latest.map(|review| review.summary.clone()),
        confinement: latest.and_then(|review| review.confinement),
        unenforced: latest.map(|review| review.unenforced.clone()).unwrap_or_default(),
        failure: section.failure.clone(),
        title: section_title(
            &section.name,
            run.sections.iter().all(|other| other.name == section.name),
            section.member.as_ref(),
        ),
    }
}

const ANOTHER_REVIEWER: &str = " --reviewer \"<another reviewer>\"";

pub fn next_command(report: &Report, ledger: &BranchLedger, now: &RepoState) -> String {
    if report.state == State::Running {
        return "rubber-duck status --wait".to_owned();
    }
    let Some(run) = &ledger.run else { return "rubber-duck review".to_owned() };
    let more_rounds = ledger.flag_for_another_round();
    let needs_fixes = report.findings.iter().any(|finding| finding.status == Status::Open);
    // The fix of a focused review's finding goes to a full review, which the change needs in any case.
    let full = Target { focus: None, ..run.target.clone() };
    let is_focus_over = run.target.track().topic.is_change()
        && matches!(report.state, State::Done | State::FindingsOpen);
    let target = if is_focus_over { &full } else { &run.target };
    // Only the main track remembers the base of a branch.
    let base = if run.target.focus.is_some() { target.base_flag() } else { String::new() };
    let review = |flags: &str| {
        target.review_command(needs_fixes, &format!("{base}{more_rounds}{flags}"), &now.directory)
    };
    // At the round limit too, another round would not read a file that is denied or too large.
    let has_only_files_left = report.state == State::FilesUnread
        || report.state == State::RoundLimit && !ledger.is_held_up();
    let coverage = &report.coverage;
    match report.state {
        State::Converged if now.standing == ReviewFreshness::Committed => "git status".to_owned(),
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
            Some(path) if report.policy.allow_waive => waiver_command(path, &now.directory),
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

pub fn unstaged_note(paths: &[RepoPath], directory: &Path) -> Option<String> {
    let name = |path: &RepoPath| word(pathspec(path, directory));
    let names = Vec::from_iter(paths.iter().map(name)).join(" ");
    (!paths.is_empty()).then(|| {
        format!("edits on disk are not staged, so they were not checked; if they are the fix: git add {names}")
    })
}
