//! The part of the repository's ledger that one command works on: a branch, its latest run, and
//! that run's files and findings.
//!
//! These types are a stored format: see `docs/reference.md` before changing them.

pub mod checked_change;
pub mod convergence;
pub mod covering;
pub mod decisions;
pub mod kept_flags;
pub mod matching;
pub mod panel;
pub mod recording;
mod rounds;
pub mod store;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::kept_flags::KeptFlags;
use crate::base::error::Failure;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::target::Target;
use crate::change::track::{BranchTrack, Track};
use crate::change::{FileChange, Oid};
use crate::finding::matching::GateSettings;
use crate::finding::{Finding, FindingId};
use crate::reviewer::spending::Spending;
use crate::reviewer::stream::Usage;
use crate::sandbox::confinement::Confinement;

/// The section of the call that looks across the others. No user can choose a name with a space.
pub const CROSS_CHECK: &str = "across sections";
/// The review number of a file that no call has had.
pub const NO_REVIEW: u32 = 0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BranchLedger {
    pub counters: Counters,
    pub branch: BranchState,
    /// The branch's latest `review` command.
    pub run: Option<StoredReview>,
    /// One record for each file of that run's change that has one; in a panel, for each member.
    pub files: Vec<FileResult>,
    /// The findings of that change.
    pub findings: Vec<Finding>,
    /// Findings that are not the run's, which the command has asked for.
    pub other_findings: Vec<Finding>,
    pub reviews: Vec<StoredVerdict>,
}

/// The highest numbers given in the repository so far. None is ever reused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub finding: u32,
    pub review: u32,
    pub run: u32,
}

/// What stays with one track of one branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BranchState {
    /// A ref, or the name of a detached HEAD.
    pub name: String,
    #[serde(skip_serializing_if = "Track::is_main")]
    pub track: Track,
    /// Where the latest review is that was started on this branch, if it is not this one's `run`. It may
    /// have been of a plan, for instance, or of another branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_elsewhere: Option<BranchTrack>,
    /// The reflog entry that made the branch. A later one of the same name has another.
    pub birth: Option<String>,
    pub rounds: Rounds,
    /// What the user has ruled out of scope.
    pub decided: Vec<String>,
    /// The base of a branch review that has not converged.
    pub open_branch: Option<String>,
    /// The latest `--base`.
    pub base: Option<String>,
    pub kept: KeptFlags,
    /// The number of its latest run.
    pub run: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    /// Rounds completed in all.
    pub serial: u32,
    /// The serial at which the count last restarted.
    pub restarted: u32,
    pub converged: bool,
}

/// What became of one exact change to one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileResult {
    pub change: FileChange,
    pub section: String,
    pub reading: FileStatus,
    pub review: u32,
    /// Whose call it was in.
    #[serde(default)]
    pub reviewer: Option<ReviewerId>,
    /// It is a pass: it was part of a converged review, or is a waiver.
    pub passed: bool,
    /// It only stands for passes, in one run, and so is never stored as one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_derived: bool,
    /// The reviewed change of which this one is a rebase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried_from: Option<FileChange>,
    pub updated: Timestamp,
    /// Of an unread file that takes several calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<PartsRead>,
    /// It was reviewed beside other sections, and the call across them is still owed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_cross_check: bool,
    /// The member of a panel for whom it stands in its run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<ReviewerId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileStatus {
    Read,
    Unread,
    Skipped(String),
    Waived(String),
}

impl FileStatus {
    pub fn is_waived(&self) -> bool {
        matches!(self, Self::Waived(_))
    }
}

/// The bytes of one file's diff that calls with a verdict have had, so that none is paid for twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartsRead {
    /// A digest of the diff. Another version of git may give another for the same content.
    diff: String,
    length: usize,
    spans: Vec<Range<usize>>,
    /// The file's reading once no part is missing.
    outcome: FileStatus,
}

/// One call of a reviewer that gave a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredVerdict {
    pub number: u32,
    pub reviewer: ReviewerId,
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// What `--model` or the settings named, which may be an alias of `model`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_model: Option<String>,
    /// The branch on which it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    pub capture: String,
    pub summary: String,
    pub recorded_not_built: Vec<String>,
    /// The reviewer had the prompt, and opened no file.
    pub thin: bool,
    pub confinement: Option<Confinement>,
    pub unenforced: Vec<String>,
    pub rubric: Rubric,
    /// A digest of the `--context` that the reviewer had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

/// The instructions that a review was held to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rubric {
    /// A digest of the template, the text of the criteria and the rules, and the decisions.
    pub id: String,
    /// A digest of the template alone.
    pub template: String,
    pub criteria: Vec<String>,
    pub decisions: Vec<String>,
    /// The project's files of rules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RepoPath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredReview {
    #[serde(default)]
    pub number: u32,
    #[serde(default)]
    pub started: Timestamp,
    #[serde(default)]
    pub policy: GateSettings,
    /// The reviewers that it called.
    #[serde(default)]
    pub called: Vec<ReviewerId>,
    pub target: Target,
    pub sections: Vec<Section>,
    /// The `--criteria` flag, so that the rubric can be worked out again.
    pub criteria: Option<Vec<String>>,
    /// The number of the last review that was stored before it began.
    #[serde(default)]
    pub reviews_before: u32,
    pub max_rounds: u32,
    /// The limit that it would have had without `--max-rounds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usual_max_rounds: Option<u32>,
    /// The serial of the round that it is, if it calls a reviewer.
    pub round: Option<u32>,
    /// `None` while it runs, and after it was killed.
    pub ending: Option<RunEnding>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    /// The calls and the usage again, for each model.
    #[serde(default)]
    pub spent: Vec<Spending>,
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned: Option<PlannedCost>,
    /// The sections that `--section` has named, in this round or an earlier one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chosen_sections: Vec<String>,
    /// Changed files that `exclude` covers. They are in no section, and never get a pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<FileChange>,
    /// Files that no call can take.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub too_large: Vec<RepoPath>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<DeniedFile>,
}

/// A changed file that a deny rule keeps from the reviewer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeniedFile {
    pub path: RepoPath,
    pub reviewer: ReviewerId,
    /// Where the rule is.
    pub rule: String,
    /// The rule keeps just this reviewer from the whole project. Any other rule holds for every reviewer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole_project: bool,
}

/// What a round sets out to pay for. Retries come on top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlannedCost {
    pub calls: usize,
    pub diff_bytes: usize,
}

impl fmt::Display for PlannedCost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (calls, size) = (text::count(self.calls, "call"), text::size(self.diff_bytes));
        write!(formatter, "{calls}, {size} of diff")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEnding {
    Completed,
    Failed(Failure),
    /// It was not allowed to start another round.
    RoundLimit,
    /// The reproduction of a finding still failed, so no reviewer was called.
    StillFails,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub files: Vec<FileChange>,
    pub failure: Option<Failure>,
    /// The review of a call that had no files to lead to it: the one across sections, or one for
    /// rulings alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<u32>,
    /// In a panel, each member has sections of its own for the whole change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<ReviewerId>,
}

impl BranchState {
    /// Notes the latest `--base`. A commit id, as in the push gate's hint, does not replace a name.
    pub fn remember_base(&mut self, base: &str) {
        if Oid::parse(base).is_none()
            || self.base.as_deref().is_none_or(|known| Oid::parse(known).is_some())
        {
            self.base = Some(base.to_owned());
        }
    }
}

impl StoredReview {
    pub fn files(&self) -> impl Iterator<Item = &FileChange> {
        let first = self.sections.first().and_then(|section| section.member.as_ref());
        let sections = self.sections.iter().filter(move |section| section.member.as_ref() == first);
        sections.flat_map(|section| &section.files)
    }

    /// The members of its panel, or else a single `None`.
    pub fn members(&self) -> Vec<Option<&ReviewerId>> {
        let mut members =
            Vec::from_iter(self.sections.iter().map(|section| section.member.as_ref()));
        members.dedup();
        if members.is_empty() { vec![None] } else { members }
    }

    /// How far a record is from letting its file pass. A file that one member must not read is left
    /// to the others.
    fn weakness(&self, result: &FileResult) -> (bool, u8) {
        let is_denied = |denied: &DeniedFile| {
            denied.path == result.change.path && result.member.as_ref() == Some(&denied.reviewer)
        };
        let rank = match result.reading {
            FileStatus::Unread if self.denied.iter().any(is_denied) => 0,
            FileStatus::Read => 1,
            FileStatus::Skipped(_) => 2,
            FileStatus::Waived(_) => 3,
            FileStatus::Unread => 4,
        };
        (result.awaits_cross_check, rank)
    }
}

impl BranchLedger {
    /// The record of each file. Of a panel it is the weakest, and none until every member has one.
    pub fn records(&self) -> HashMap<&FileChange, &FileResult> {
        let Some(run) = &self.run else { return self.records_of(None) };
        let mut members = run.members().into_iter().map(|member| self.records_of(member));
        let mut weakest = members.next().unwrap_or_default();
        for others in members {
            weakest.retain(|change, _| others.contains_key(change));
            for (change, result) in &mut weakest {
                if run.weakness(others[change]) > run.weakness(result) {
                    *result = others[change];
                }
            }
        }
        weakest
    }

    /// The records of one member of a panel, or with `None` of a run that has no panel.
    pub fn records_of(&self, member: Option<&ReviewerId>) -> HashMap<&FileChange, &FileResult> {
        let own = self.files.iter().filter(|result| result.member.as_ref() == member);
        own.map(|result| (&result.change, result)).collect()
    }

    pub fn review(&self, number: u32) -> Option<&StoredVerdict> {
        self.reviews.iter().find(|verdict| verdict.number == number)
    }

    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_open())
    }

    /// That of the latest run.
    pub fn policy(&self) -> GateSettings {
        self.run.as_ref().map(|run| run.policy).unwrap_or_default()
    }

    /// The open findings that keep the change from converging.
    pub fn holding_up(&self) -> impl Iterator<Item = FindingId> {
        let settings = self.policy();
        let findings = self.findings.iter().filter(move |finding| settings.is_held_up_by(finding));
        findings.map(|finding| finding.number)
    }

    pub fn is_held_up(&self) -> bool {
        self.holding_up().next().is_some()
    }

    pub fn all_findings(&mut self) -> Vec<&mut Finding> {
        self.findings.iter_mut().chain(&mut self.other_findings).collect()
    }

    pub fn is_chosen_section(&self, name: &str) -> bool {
        self.run.iter().flat_map(|run| &run.chosen_sections).any(|chosen| chosen == name)
    }

    /// The section of each file of the work in progress. A change that has converged and been
    /// committed does not shape the next.
    pub fn sections_by_path(&self, target: &Target) -> HashMap<RepoPath, String> {
        let mut sections = HashMap::new();
        for result in self.files.iter().filter(|result| !result.passed) {
            sections.insert(result.change.path.clone(), result.section.clone());
        }
        if let Some(run) = &self.run
            && (!self.branch.rounds.converged || run.target.base == target.base)
        {
            for Section { name, files, .. } in &run.sections {
                sections.extend(files.iter().map(|file| (file.path.clone(), name.clone())));
            }
        }
        sections
    }
}

impl PartsRead {
    pub fn new(diff: &str, span: Range<usize>, outcome: FileStatus) -> Self {
        Self { diff: text::digest(diff), length: diff.len(), spans: vec![span], outcome }
    }

    /// The spans of `diff` that no call has had, if these are parts of it.
    pub fn missing_of(&self, diff: &str) -> Option<Vec<Range<usize>>> {
        (self.diff == text::digest(diff)).then(|| self.missing())
    }

    fn missing(&self) -> Vec<Range<usize>> {
        let mut spans = self.spans.clone();
        spans.push(self.length..self.length);
        spans.sort_by_key(|span| span.start);
        let mut missing = Vec::new();
        let mut reached = 0;
        for span in spans {
            if span.start > reached {
                missing.push(reached..span.start);
            }
            reached = reached.max(span.end);
        }
        missing
    }

    fn joined(mut self, earlier: Option<&Self>) -> Self {
        if let Some(earlier) = earlier
            && earlier.diff == self.diff
        {
            self.spans.extend_from_slice(&earlier.spans);
        }
        self
    }
}
