//! What the engine vouches for. The fields are closed to other modules, so none can forge it.

use crate::base::error::{Failure, FailureKind, Result};
use crate::base::path::RepoPath;
use crate::change::FileChange;
use crate::ledger::{FileStatus, PartsRead};
use crate::reviewer::registry::Reviewer;
use crate::sandbox::confinement::Confinement;

/// A call in which the model had its say, on content that did not change.
pub enum Examined<A> {
    Proven(Proven<A>),
    Unusable(Unusable),
}

/// A valid answer from a reviewer that wrote nothing. It read before it answered, unless the evidence says
/// that this is `unproven`.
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
    pub readings: Vec<(FileChange, FileStatus)>,
    /// What the call had of a file that is split over several. That file's reading is `Unread`.
    pub part: Option<(FileChange, PartsRead)>,
    /// If set, every reading is `Unread` and no ruling counts. The findings have been paid for, and are kept.
    pub unproven: Option<Unproven>,
    /// The model could open no file, and so had only the prompt.
    pub had_no_tools: bool,
}

/// Why nothing shows that the model had the change when it answered.
#[derive(PartialEq)]
pub enum Unproven {
    /// A CLI or an agent compacted or cut the model's history.
    LostHistory,
    /// The call of a model's API failed after the model had reported findings. For example, the server
    /// counted too few tokens for the request that brought the verdict.
    Failed(Failure),
}

impl Unproven {
    pub fn failure(&self) -> Failure {
        match self {
            Self::LostHistory => {
                Failure::new(FailureKind::NoVerdict, "the reviewer's history was compacted or cut")
            }
            Self::Failed(failure) => failure.clone(),
        }
    }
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
    pub fn files(&self, wanted: &FileStatus) -> Vec<&RepoPath> {
        let matching = self.readings.iter().filter(|(_, reading)| reading == wanted);
        matching.map(|(file, _)| &file.path).collect()
    }
}
