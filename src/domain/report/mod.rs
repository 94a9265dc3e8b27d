//! The result of a review as it is shown; its JSON form is `schemas/review.json`.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::change::Oid;
use super::finding::{Development, Finding, Statement, Status};
use super::ledger::{
    DeniedFile, Ledger, PlannedCost, Reading, Review, Rubric, Run, RunEnding, Section, State,
};
use super::panel::{are_at_one_place, section_title};
use super::path::RepoPath;
use super::policy::Policy;
use super::skip::Omission;
use super::target::Kind;
use crate::domain::confinement::Confinement;
use crate::domain::error::{Failure, FailureKind};
use crate::domain::reviewer_id::ReviewerId;
use crate::domain::stream::Usage;

const ANOTHER_REVIEWER: &str = "--reviewer \"<another reviewer>\"";

#[derive(Serialize)]
pub struct Report {
    pub state: State,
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
    pub reviewer_calls: u32,
    pub usage: Usage,
    pub failure: Option<Failure>,
    pub notes: Vec<String>,
    /// The command to run next.
    pub next: String,
    #[serde(skip)]
    pub policy: Policy,
}

#[derive(Serialize)]
pub struct ShownTarget {
    pub kind: Kind,
    pub base: Oid,
    pub tree: Oid,
    pub description: String,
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
    pub summary: Option<String>,
    pub confinement: Option<Confinement>,
    pub unenforced: Vec<String>,
    pub failure: Option<Failure>,
    /// Its name, and in a panel whose it is.
    #[serde(skip)]
    pub title: String,
}

#[derive(Serialize)]
pub struct ShownFinding {
    pub id: String,
    #[serde(flatten)]
    pub statement: Statement,
    pub status: Status,
    pub marked_fixed: bool,
    pub needs_answer: bool,
    pub answer: Option<String>,
    pub reason: Option<String>,
    pub escalation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_as: Option<String>,
    /// The open findings of other reviewers at its place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub same_place: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_by: Option<ReviewerId>,
    /// Whether it needs its reviewer's name beside it.
    #[serde(skip)]
    pub is_of_panel: bool,
}

#[derive(Default, Serialize)]
pub struct Counts {
    pub new: usize,
    pub repeated: usize,
    pub closed: usize,
}

#[derive(Default, Serialize)]
pub struct ShownCoverage {
    pub read: Vec<RepoPath>,
    pub unread: Vec<RepoPath>,
    pub skipped: Vec<Excused>,
    pub waived: Vec<Excused>,
    /// The unread files that no call can take.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub too_large: Vec<RepoPath>,
    /// The unread files that the reviewer's own rules deny.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<DeniedFile>,
}

#[derive(PartialEq, Serialize)]
pub struct Excused {
    pub path: RepoPath,
    pub why: String,
}

/// How the reviewed content relates to the repository as it is now.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Standing {
    #[default]
    Current,
    Committed,
    Stale,
}

/// What the ledger cannot know.
#[derive(Default)]
pub struct RepoState {
    pub is_running: bool,
    pub standing: Standing,
    /// The id of the rubric that a review would get now.
    pub rubric: Option<String>,
    /// Edits that may be fixes, and are not staged.
    pub unstaged: Vec<RepoPath>,
}

impl Report {
    pub fn of(ledger: &Ledger, now: &RepoState) -> Self {
        let state = match ledger.state() {
            _ if now.is_running => State::Running,
            State::Converged | State::FilesUnread if now.standing == Standing::Stale => {
                State::Stale
            }
            state => state,
        };
        let mut report = Self {
            state,
            round: ledger.round() + u32::from(now.is_running),
            target: None,
            rubric: ShownRubric::default(),
            reviewers: Vec::new(),
            sections: Vec::new(),
            findings: shown_findings(&ledger.findings),
            counts: Counts::default(),
            coverage: ShownCoverage::default(),
            recorded_not_built: Vec::new(),
            planned: None,
            reviewer_calls: 0,
            usage: Usage::default(),
            failure: None,
            notes: Vec::new(),
            next: String::new(),
            policy: ledger.run.as_ref().map(|run| run.policy).unwrap_or_default(),
        };
        if let Some(run) = &ledger.run {
            report.describe(run, ledger, now);
        }
        report.notes.extend(unstaged_note(&now.unstaged));
        report.next = report.next_command(ledger.run.as_ref(), now);
        report
    }

    fn describe(&mut self, run: &Run, ledger: &Ledger, now: &RepoState) {
        let target = &run.target;
        self.target = Some(ShownTarget {
            kind: target.kind,
            base: target.base.clone(),
            tree: target.tree.clone(),
            description: target.description.clone(),
        });
        (self.reviewer_calls, self.usage, self.notes) =
            (run.reviewer_calls, run.usage.clone(), run.notes.clone());
        self.planned = run.planned;
        self.failure = match &run.ending {
            Some(RunEnding::Failed(failure)) => Some(failure.clone()),
            None if !now.is_running => {
                let reason = "the review was killed before it ended; finished sections are kept";
                let hint = "run it again, without --background if a sandbox ends every process with its command";
                Some(Failure::new(FailureKind::Crash, reason).with_hint(hint))
            }
            _ => None,
        };
        if now.standing == Standing::Stale && self.state != State::Stale {
            self.notes.push("the content has changed since this review".to_owned());
        }
        let count = |development| {
            ledger
                .findings
                .iter()
                .filter(|finding| finding.development == Some(development))
                .count()
        };
        self.counts = Counts {
            new: count(Development::New),
            repeated: count(Development::Repeated),
            closed: count(Development::Closed),
        };

        let by_member = run.members().into_iter().map(|member| (member, ledger.records_of(member)));
        let by_member = HashMap::<_, _>::from_iter(by_member);
        let reviews: HashMap<u32, &Review> =
            ledger.reviews.iter().map(|review| (review.number, review)).collect();
        let mut used: Vec<&Review> = Vec::new();
        for section in &run.sections {
            let records = &by_member[&section.member.as_ref()];
            let mut own: Vec<Option<&Review>> = section
                .files
                .iter()
                .map(|file| reviews.get(&records.get(file)?.review).copied())
                .collect();
            own.extend(section.review.map(|number| reviews.get(&number).copied()));
            self.sections.push(shown_section(section, &own));
            used.extend(own.into_iter().flatten());
        }
        self.coverage = ShownCoverage::of(run, ledger);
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

    fn next_command(&self, run: Option<&Run>, now: &RepoState) -> String {
        let Some(run) = run else {
            return if now.is_running { "rubber-duck status --wait" } else { "rubber-duck review" }
                .to_owned();
        };
        let review = run
            .target
            .review_command(self.findings.iter().any(|finding| finding.status == Status::Open));
        let first = |test: fn(&&ShownFinding) -> bool| {
            self.findings.iter().find(test).map(|finding| finding.id.as_str())
        };
        let failure_kind = self.failure.as_ref().map(|failure| failure.kind);
        match self.state {
            State::Running => "rubber-duck status --wait".to_owned(),
            State::Converged if now.standing == Standing::Committed => "git status".to_owned(),
            State::Converged => run.target.landing_command(),
            State::NeedsAnswer => format!(
                "rubber-duck resolve {} --answer \"<the owner's reply>\"",
                first(|finding| finding.needs_answer).unwrap_or_default()
            ),
            State::FilesUnread if self.coverage.first_denied().is_some() => {
                let part =
                    run.target.limited_to(self.coverage.denied.iter().map(|file| &file.path));
                format!("{} {ANOTHER_REVIEWER}", part.review_command(false))
            }
            State::FilesUnread => match self.coverage.first_unreadable() {
                Some(path) if self.policy.allow_waive => waiver_command(path),
                _ => review,
            },
            State::Failed if failure_kind == Some(FailureKind::Refusal) => {
                format!("{review} {ANOTHER_REVIEWER}")
            }
            State::RoundLimit => format!("{review} --max-rounds {}", self.round + 1),
            _ => review,
        }
    }
}

fn waiver_command(path: &RepoPath) -> String {
    format!("rubber-duck resolve {} --waive \"<why it needs no review>\"", as_argument(path))
}

fn as_argument(path: &RepoPath) -> String {
    let name = path.to_string();
    let name = if name.starts_with('-') { format!("./{name}") } else { name };
    shlex::try_quote(&name).unwrap_or_default().into_owned()
}

pub fn unstaged_note(paths: &[RepoPath]) -> Option<String> {
    let names = Vec::from_iter(paths.iter().map(as_argument)).join(" ");
    (!paths.is_empty()).then(|| {
        format!("edits on disk are not staged, so they count for nothing yet; if they are the fix: git add {names}")
    })
}

impl ShownCoverage {
    fn of(run: &Run, ledger: &Ledger) -> Self {
        let mut coverage = Self::default();
        let records = ledger.records();
        for file in run.files() {
            let path = file.path.clone();
            match records.get(file).map(|record| &record.reading) {
                Some(Reading::Read) => coverage.read.push(path),
                Some(Reading::Skipped(why)) => {
                    coverage.skipped.push(Excused { path, why: why.clone() })
                }
                Some(Reading::Waived(why)) => {
                    coverage.waived.push(Excused { path, why: why.clone() })
                }
                Some(Reading::Unread) | None => {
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
            coverage.skipped.push(Excused { path: file.path.clone(), why });
        }
        coverage
    }

    /// The first unread file, if another review could read none of them.
    pub fn first_unreadable(&self) -> Option<&RepoPath> {
        if self.has_only_unreadable_left() { self.too_large.first() } else { None }
    }

    /// The same, if it takes another reviewer.
    pub fn first_denied(&self) -> Option<&DeniedFile> {
        if self.has_only_unreadable_left() { self.denied.first() } else { None }
    }

    /// Whether every unread file is too large or denied.
    fn has_only_unreadable_left(&self) -> bool {
        self.too_large.len() + self.denied.len() == self.unread.len()
    }
}

/// A section as it is shown. `own` is the review behind each of the section's files.
fn shown_section(section: &Section, own: &[Option<&Review>]) -> ShownSection {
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
        summary: latest.map(|review| review.summary.clone()),
        confinement: latest.and_then(|review| review.confinement),
        unenforced: latest.map(|review| review.unenforced.clone()).unwrap_or_default(),
        failure: section.failure.clone(),
        title: section_title(&section.name, section.member.as_ref()),
    }
}

fn shown_findings(findings: &[Finding]) -> Vec<ShownFinding> {
    let show = |finding| {
        let beside = findings.iter().filter(|other| are_at_one_place(finding, other));
        ShownFinding {
            same_place: beside.map(|other| other.id.to_string()).collect(),
            ..finding.into()
        }
    };
    let mut by_id = Vec::from_iter(findings);
    by_id.sort_by_key(|finding| finding.id);
    by_id.into_iter().map(show).collect()
}

impl From<&Finding> for ShownFinding {
    fn from(finding: &Finding) -> Self {
        Self {
            id: finding.id.to_string(),
            statement: finding.statement.clone(),
            status: finding.status(),
            marked_fixed: finding.marked_fixed,
            needs_answer: finding.awaits_answer(),
            answer: finding.answer.clone(),
            reason: finding.reason(),
            follow_up: finding.follow_up().map(str::to_owned),
            repeated_as: finding.repeated_as.clone(),
            escalation: finding.escalation.clone(),
            same_place: Vec::new(),
            checked_by: if finding.is_fixed { finding.checked_by.clone() } else { None },
            is_of_panel: finding.is_of_panel,
        }
    }
}
