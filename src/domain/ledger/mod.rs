//! Everything remembered about the reviews of one branch in one worktree.
//!
//! These types are a stored format: see `docs/ledger.md` before changing them.

mod convergence;
mod decisions;
mod rounds;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::convergence::State;
pub use self::rounds::SectionReview;
use super::change::FileChange;
use super::finding::Finding;
use super::path::RepoPath;
use super::target::Target;
use crate::domain::confinement::Confinement;
use crate::domain::error::Failure;
use crate::domain::reviewer_id::ReviewerId;
use crate::domain::stream::Usage;

pub const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The highest finding id and review number given so far; neither is ever reused.
    pub last_finding: u32,
    pub last_review: u32,
    pub rounds: Rounds,
    pub findings: Vec<Finding>,
    /// What the user has ruled out of scope.
    pub decided: Vec<String>,
    pub files: Vec<FileRecord>,
    pub reviews: Vec<Review>,
    /// The latest converged branch reviews, newest first.
    pub passes: Vec<Pass>,
    /// The base of a branch review that has not converged.
    pub open_branch: Option<String>,
    /// The latest `review` command.
    pub run: Option<Run>,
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
pub struct FileRecord {
    pub change: FileChange,
    pub section: String,
    pub reading: Reading,
    pub review: u32,
    /// It was part of a converged review, so the gate lets it through.
    pub passed: bool,
    pub updated: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Read,
    Unread,
    Skipped(String),
    Waived(String),
}

/// One call of a reviewer that gave a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub number: u32,
    pub reviewer: ReviewerId,
    pub model: Option<String>,
    pub capture: String,
    pub summary: String,
    pub recorded_not_built: Vec<String>,
    /// The reviewer saw the diff, but opened none of the modified files.
    pub thin: bool,
    pub confinement: Option<Confinement>,
    pub unenforced: Vec<String>,
    pub rubric: Rubric,
}

/// The instructions that a review was held to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rubric {
    /// A digest of the template, the criteria's text and the decisions.
    pub id: String,
    /// A digest of the template alone.
    pub template: String,
    pub criteria: Vec<String>,
    pub decisions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    pub target: Target,
    pub files: Vec<FileChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub target: Target,
    pub sections: Vec<Section>,
    /// The `--criteria` flag, so that the rubric can be worked out again.
    pub criteria: Option<Vec<String>>,
    pub max_rounds: u32,
    /// The serial of the round that it is, if it calls a reviewer.
    pub round: Option<u32>,
    /// `None` while it runs, and after it was killed.
    pub ending: Option<RunEnding>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEnding {
    Completed,
    Failed(Failure),
    /// It was not allowed to start another round.
    RoundLimit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub files: Vec<FileChange>,
    pub failure: Option<Failure>,
}

impl Run {
    pub fn files(&self) -> impl Iterator<Item = &FileChange> {
        self.sections.iter().flat_map(|section| &section.files)
    }
}

impl Ledger {
    pub fn records(&self) -> HashMap<&FileChange, &FileRecord> {
        self.files.iter().map(|record| (&record.change, record)).collect()
    }

    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_open())
    }

    pub fn has_open_findings(&self) -> bool {
        self.findings.iter().any(Finding::is_open)
    }

    /// The section of each file of the work in progress. A change that has converged and been
    /// committed does not shape the next.
    pub fn sections_by_path(&self, target: &Target) -> HashMap<RepoPath, String> {
        let unfinished = self
            .files
            .iter()
            .filter(|record| !record.passed)
            .map(|record| (&record.change, &record.section));
        let run =
            self.run.iter().filter(|run| !self.rounds.converged || run.target.base == target.base);
        let planned = run
            .flat_map(|run| &run.sections)
            .flat_map(|section| section.files.iter().map(|file| (file, &section.name)));
        unfinished.chain(planned).map(|(file, name)| (file.path.clone(), name.clone())).collect()
    }
}
