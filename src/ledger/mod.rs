//! The ledger: what a clone remembers of its reviews, and above all their passes.
//!
//! **The problem.** The gate has to know, on every commit and without calling a model, whether this
//! exact change was reviewed. An approval of a commit or a branch would not do. It would be lost
//! with each squash or rebase, or else it would extend to code that was added after the review.
//!
//! **The remedy.** A *pass* approves one file's change from one exact version to another, where a
//! version is a blob and a mode. It names no commit and no branch. Each call stores a `FileResult`
//! for the files that it read. When the review converges, those results become passes. A file's
//! change is then covered by one pass, by a *chain* of passes that join end to end, or by a pass
//! that is *carried* to a new base on which the diff is the same. `covering` has the details.
//!
//! **A worked case.**
//!
//! 1. You edit `stats.py` from version A to B. The reviewer reads it and raises F1. The result for
//!    A to B is stored, but it is no pass, since F1 keeps the review from converging.
//! 2. You fix F1, which gives version C. The next round converges, and A to C gets a pass.
//! 3. A second reviewed commit takes the file from C to D. You squash the two. No review saw A to
//!    D, but the two passes form a chain, so the gate opens.
//! 4. `main` adds a line far from yours, which makes A into A2, and you rebase. Your diff is the
//!    same, and applying it to A2 gives exactly your new file, so the review is carried.
//! 5. A formatter changes one byte. No pass ends at that version, so the gate is shut.
//!
//! The gate also needs every finding of the change to be dealt with; `crate::finding` explains
//! those.
//!
//! **The files.** This one has `BranchLedger`, the part of the ledger that one command works on.
//!
//! - `store` loads a `BranchLedger` from SQLite, and saves it in one transaction.
//! - `rounds`, `recording` and `decisions` change it: at the start and the end of a round, after
//!   each call, and for `resolve`. `convergence` then decides whether there are new passes.
//! - `checked_change` describes the change that a command asks about, such as the staged files.
//!   `covering` finds its passes, and `matching` finds its findings.
//! - `secrets` raises the findings about added secrets, which need no reviewer.
//! - `panel` has what differs with several reviewers, and `kept_flags` the flags that a branch
//!   remembers between rounds.
//!
//! **Stored names.** These types are a stored format, so read "Stored formats" in
//! `docs/reference.md` before you change them. The keys and tables, and the fields named after
//! them, do not use the glossary's words:
//!
//! | Stored as | It means | Its type |
//! |---|---|---|
//! | `run` | A review | `StoredReview` |
//! | `review` | One call's verdict | `StoredVerdict` |
//! | `reading` | A file's status | `FileStatus` |

pub mod checked_change;
pub mod convergence;
pub mod covering;
pub mod decisions;
pub mod kept_flags;
pub mod matching;
pub mod panel;
pub mod recording;
mod rounds;
pub mod secrets;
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

/// The section name of the call that looks across the other sections. It cannot clash with a user's
/// section, whose name may have no space.
pub const CROSS_CHECK: &str = "across sections";
/// The value of `FileResult::review` for a file that was in no call. Verdicts count from 1.
pub const NO_REVIEW: u32 = 0;

/// The part of the ledger that one command works on: one track of a branch, its latest review, and
/// that review's files and findings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BranchLedger {
    pub counters: Counters,
    pub branch: BranchState,
    /// The branch's latest review.
    pub run: Option<StoredReview>,
    /// The results so far for the files of that review. In a panel, each member has its own.
    pub files: Vec<FileResult>,
    /// The findings of the reviewed change.
    pub findings: Vec<Finding>,
    /// Findings that the command has loaded or set aside, and that are no part of the review.
    pub other_findings: Vec<Finding>,
    /// The verdicts that the file results and the sections refer to.
    pub reviews: Vec<StoredVerdict>,
}

/// The highest numbers given out in the repository so far. None is ever reused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub finding: u32,
    /// The number of the latest `StoredVerdict`.
    pub review: u32,
    /// The number of the latest `StoredReview`, or of a later `ask`.
    pub run: u32,
}

/// What the ledger remembers for one track of one branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BranchState {
    /// A ref, or the name of a detached HEAD.
    pub name: String,
    #[serde(skip_serializing_if = "Track::is_main")]
    pub track: Track,
    /// Where to find the latest review that was started on this branch, if that is not `run`. A
    /// review of a plan is stored on another track, for instance, and one of `main..theirs` under
    /// another branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_elsewhere: Option<BranchTrack>,
    /// The id of the reflog entry that created the branch. If the branch is deleted and its name is
    /// used again, the new branch has another, and so does not inherit this state.
    pub birth: Option<String>,
    pub rounds: Rounds,
    /// The decisions: what the user has ruled out of scope with `resolve --decided`.
    pub decided: Vec<String>,
    /// The base branch of a review of the whole branch that has not converged yet. A bare `review`
    /// continues that review.
    pub open_branch: Option<String>,
    /// The latest `--base`.
    pub base: Option<String>,
    pub kept: KeptFlags,
    /// The number of the branch's latest review.
    pub run: Option<u32>,
}

/// A branch's count of rounds. The current change has had `serial - restarted` of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    /// How many rounds were ever completed.
    pub serial: u32,
    /// The value of `serial` when the count last restarted for a new change.
    pub restarted: u32,
    /// Whether the change has converged, so that the next round restarts the count.
    pub converged: bool,
}

/// What became of one exact change to one file in a review. With `passed` set, it is a pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileResult {
    pub change: FileChange,
    pub section: String,
    /// Whether the file was read.
    pub reading: FileStatus,
    /// The number of the verdict of the call that had the file, or `NO_REVIEW`.
    pub review: u32,
    /// The reviewer of that call.
    #[serde(default)]
    pub reviewer: Option<ReviewerId>,
    /// Whether this is a pass: its review has converged, or it is a waiver.
    pub passed: bool,
    /// Whether it only represents passes that are stored already, such as a chain, within one
    /// review. It is then never stored as a pass of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_derived: bool,
    /// The change that was really reviewed, if this result was carried from it to a new base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried_from: Option<FileChange>,
    pub updated: Timestamp,
    /// How much has been read so far of an unread file whose diff takes several calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<PartsRead>,
    /// Whether the file was reviewed in one of several sections, and the call across them has yet
    /// to give a verdict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_cross_check: bool,
    /// The member of a panel for whom this result counts in its review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<ReviewerId>,
}

/// Whether a reviewer got a file's diff. It is stored under the key `reading`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileStatus {
    Read,
    Unread,
    /// The reviewer was told about the file without getting all its diff. The text is from
    /// `Omission::words`.
    Skipped(String),
    /// The user has waived the file, for this reason.
    Waived(String),
}

impl FileStatus {
    pub fn is_waived(&self) -> bool {
        matches!(self, Self::Waived(_))
    }
}

/// The parts of one file's diff that were in calls with a verdict, so that none is sent twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartsRead {
    /// A digest of the diff. Another version of git may give another diff for the same change, and
    /// the spans would not fit that one.
    diff: String,
    length: usize,
    /// The byte ranges of the diff that have been read.
    spans: Vec<Range<usize>>,
    /// The status that the file gets once no part is missing.
    outcome: FileStatus,
}

/// What is kept of one call that gave a verdict, apart from its findings and rulings. The ledger
/// calls it a `review`: it is in the table `reviews`, and fields named `review` have its number.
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
    /// The branch on which the call was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The path of the file with the reviewer's output, or empty if there was none.
    pub capture: String,
    pub summary: String,
    pub recorded_not_built: Vec<String>,
    /// Whether the reviewer had no tools, and so saw nothing but the prompt.
    pub thin: bool,
    pub confinement: Option<Confinement>,
    /// The protections that could not be applied to the call.
    pub unenforced: Vec<String>,
    pub rubric: Rubric,
    /// A digest of the `--context` that the reviewer had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

/// The instructions that a reviewer was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rubric {
    /// A digest of the prompt template, the criteria, the team rules and the decisions.
    pub id: String,
    /// A digest of the template alone.
    pub template: String,
    pub criteria: Vec<String>,
    pub decisions: Vec<String>,
    /// The files that the team rules came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RepoPath>,
}

/// One `review` command. The ledger calls it a `run`: it is in the table `runs`, and fields named
/// `run` have it or its number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredReview {
    #[serde(default)]
    pub number: u32,
    #[serde(default)]
    pub started: Timestamp,
    /// The gate's settings, as they applied to this review.
    #[serde(default)]
    pub policy: GateSettings,
    /// The reviewers that it called.
    #[serde(default)]
    pub called: Vec<ReviewerId>,
    pub target: Target,
    pub sections: Vec<Section>,
    /// The `--criteria` flag, so that the rubric can be worked out again.
    pub criteria: Option<Vec<String>>,
    /// The number of the last verdict that was stored before this review began. A verdict with a
    /// higher number is the review's own, and not reused from an earlier one.
    #[serde(default)]
    pub reviews_before: u32,
    pub max_rounds: u32,
    /// The limit that it would have had without `--max-rounds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usual_max_rounds: Option<u32>,
    /// Its round's number by `Rounds::serial`, if it calls a reviewer.
    pub round: Option<u32>,
    /// `None` while the review is running, and after it was killed.
    pub ending: Option<RunEnding>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    /// The same calls and usage, broken down by model.
    #[serde(default)]
    pub spent: Vec<Spending>,
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned: Option<PlannedCost>,
    /// The sections that `--section` has named, in this round or an earlier one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chosen_sections: Vec<String>,
    /// Changed files that `exclude` matches. They are in no section, and never get a pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<FileChange>,
    /// Files whose diff is too large to be reviewed.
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
    /// Where the deny rule is written.
    pub rule: String,
    /// Whether the deny rule keeps this one reviewer from the whole project. Any other deny rule
    /// applies to every reviewer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole_project: bool,
}

/// How many calls a round plans, and how much diff they send. Retries are not included.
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

/// How a review ended. `Completed` does not mean that it converged; see `BranchLedger::state`.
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

/// A group of changed files that go to the reviewer together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub files: Vec<FileChange>,
    pub failure: Option<Failure>,
    /// The number of the verdict of a call that no file's result refers to: the call across
    /// sections, or a call that only asked for rulings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<u32>,
    /// The member of a panel whose section this is. Each has its own sections for the whole change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<ReviewerId>,
}

impl BranchState {
    /// Remembers the latest `--base`. A commit id, such as the push gate suggests, does not replace
    /// the name of a branch.
    pub fn remember_base(&mut self, base: &str) {
        if Oid::parse(base).is_none()
            || self.base.as_deref().is_none_or(|known| Oid::parse(known).is_some())
        {
            self.base = Some(base.to_owned());
        }
    }
}

impl StoredReview {
    /// The files under review, each once. Every member of a panel has them all, so only the first
    /// member's sections are read.
    pub fn files(&self) -> impl Iterator<Item = &FileChange> {
        let first = self.sections.first().and_then(|section| section.member.as_ref());
        let sections = self.sections.iter().filter(move |section| section.member.as_ref() == first);
        sections.flat_map(|section| &section.files)
    }

    /// The members of the review's panel, or a single `None` if it had no panel.
    pub fn members(&self) -> Vec<Option<&ReviewerId>> {
        let mut members =
            Vec::from_iter(self.sections.iter().map(|section| section.member.as_ref()));
        members.dedup();
        if members.is_empty() { vec![None] } else { members }
    }

    /// Ranks a member's result by how far it is from giving its file a pass. A file that is denied
    /// to this member ranks lowest, so that the other members' results decide.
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
    /// The result for each file. In a panel it is the weakest of the members' results, and a file
    /// has none until every member has one.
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

    /// The results of one member of a panel, or with `None` those of a review without a panel.
    pub fn records_of(&self, member: Option<&ReviewerId>) -> HashMap<&FileChange, &FileResult> {
        let own = self.files.iter().filter(|result| result.member.as_ref() == member);
        own.map(|result| (&result.change, result)).collect()
    }

    /// The verdict with this number, if it is loaded.
    pub fn review(&self, number: u32) -> Option<&StoredVerdict> {
        self.reviews.iter().find(|verdict| verdict.number == number)
    }

    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_open())
    }

    /// The gate's settings in the latest review.
    pub fn gate_settings(&self) -> GateSettings {
        self.run.as_ref().map(|run| run.policy).unwrap_or_default()
    }

    /// The numbers of the open findings that keep the change from converging.
    pub fn holding_up(&self) -> impl Iterator<Item = FindingId> {
        let settings = self.gate_settings();
        let findings = self.findings.iter().filter(move |finding| settings.is_held_up_by(finding));
        findings.map(|finding| finding.number)
    }

    pub fn is_held_up(&self) -> bool {
        self.holding_up().next().is_some()
    }

    pub fn all_findings(&mut self) -> Vec<&mut Finding> {
        self.findings.iter_mut().chain(&mut self.other_findings).collect()
    }

    /// Whether the user has named this section with `--section`.
    pub fn is_chosen_section(&self, name: &str) -> bool {
        self.run.iter().flat_map(|run| &run.chosen_sections).any(|chosen| chosen == name)
    }

    /// The section that each file had in earlier rounds, so that the next round can keep it there.
    /// The sections of a change that has converged and been committed do not apply to the next
    /// change.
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

    /// The spans of `diff` that were in no call yet. `None` if these are parts of another diff.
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

    /// Adds the spans of `earlier`, if those are of the same diff.
    fn joined(mut self, earlier: Option<&Self>) -> Self {
        if let Some(earlier) = earlier
            && earlier.diff == self.diff
        {
            self.spans.extend_from_slice(&earlier.spans);
        }
        self
    }
}
