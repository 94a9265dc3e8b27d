//! What the engine vouches for. The fields are closed to other modules, so none can forge it.

use crate::domain::change::FileChange;
use crate::domain::confinement::Confinement;
use crate::domain::error::{Failure, Result};
use crate::domain::ledger::{PartsRead, Reading};
use crate::domain::path::RepoPath;
use crate::reviewer::Reviewer;

/// `Evidence::lost_history` in words.
pub const LOST_HISTORY: &str = "the reviewer's history was compacted or cut";

/// A call in which the model had its say, on content that did not change.
pub enum Examined<A> {
    Proven(Proven<A>),
    Unusable(Unusable),
}

/// A valid answer from a reviewer that read before it answered, and wrote nothing.
pub struct Proven<A> {
    pub(super) answer: A,
    pub(super) evidence: Evidence,
}

/// A call that ended without a valid answer, or with one that no reading came before.
pub struct Unusable {
    pub(super) failure: Failure,
    pub(super) evidence: Evidence,
}

/// Who was called, under what protection, and what reached their model.
pub struct Evidence {
    pub reviewer: Reviewer,
    /// It is the caller's own CLI, used for want of another.
    pub is_same_vendor: bool,
    pub model: Option<String>,
    /// What `--model` or the settings named.
    pub asked_model: Option<String>,
    /// `None` if none was asked for, and the CLI does not say which it used.
    pub effort: Option<String>,
    /// The file that holds the stream.
    pub capture: Option<String>,
    pub confinement: Option<Confinement>,
    pub unenforced: Vec<String>,
    pub warnings: Vec<String>,
    /// One for each file of the call.
    pub readings: Vec<(FileChange, Reading)>,
    /// What the call had of a file that is split over several. That file's reading is `Unread`.
    pub part: Option<(FileChange, PartsRead)>,
    /// The model's history was compacted or cut, so the diff may have been gone when it answered.
    /// Every reading is then `Unread`.
    pub lost_history: bool,
    /// The model could open no file, and so had only the prompt.
    pub had_no_tools: bool,
}

impl<A> Examined<A> {
    pub fn proven(self) -> Result<Proven<A>> {
        match self {
            Self::Proven(proven) => Ok(proven),
            Self::Unusable(unusable) => Err(unusable.failure),
        }
    }

    pub fn answer(&self) -> Result<&A, &Failure> {
        match self {
            Self::Proven(proven) => Ok(&proven.answer),
            Self::Unusable(unusable) => Err(&unusable.failure),
        }
    }

    pub fn evidence(&self) -> &Evidence {
        match self {
            Self::Proven(proven) => &proven.evidence,
            Self::Unusable(unusable) => &unusable.evidence,
        }
    }
}

impl<A> Proven<A> {
    pub fn answer(&self) -> &A {
        &self.answer
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }
}

impl Evidence {
    /// The files with this reading.
    pub fn files(&self, wanted: &Reading) -> Vec<&RepoPath> {
        let matching = self.readings.iter().filter(|(_, reading)| reading == wanted);
        matching.map(|(file, _)| &file.path).collect()
    }
}
