//! The result of a call, with the evidence for what the reviewer read.
//!
//! The fields of [`Proven`] and [`Unusable`] are visible only inside the engine. A function that
//! takes a `Proven` can therefore rely on the engine's checks having been made.

use crate::base::error::{Failure, FailureKind, Result};
use crate::base::path::RepoPath;
use crate::change::FileChange;
use crate::ledger::{FileStatus, PartsRead};
use crate::reviewer::registry::Reviewer;
use crate::sandbox::confinement::Confinement;

/// The result of a call in which the model replied, and during which the files did not change. `A`
/// is the parsed reply.
pub enum Examined<A> {
    Proven(Proven<A>),
    Unusable(Unusable),
}

/// A valid reply from a reviewer that wrote nothing.
///
/// The reviewer also read the change before it replied, unless [`Evidence::unproven`] is set. Check
/// that field before you count anything but the findings.
pub struct Proven<A> {
    pub(super) answer: A,
    pub(super) evidence: Evidence,
}

/// A call that ended without a valid reply, or in which the reviewer replied without reading first.
pub struct Unusable {
    pub(super) failure: Failure,
    pub(super) evidence: Evidence,
}

/// Who was called, under what protection, and what reached their model.
pub struct Evidence {
    pub reviewer: Reviewer,
    /// The reviewer is the same CLI as the agent that runs rubber-duck, since no other could be
    /// used.
    pub is_same_vendor: bool,
    /// The model that the reviewer reported, or else the one that was asked for.
    pub model: Option<String>,
    /// The model that `--model` or the settings named, which may be an alias of `model`.
    pub asked_model: Option<String>,
    /// The reasoning effort. `None` if none was asked for, and the CLI does not say which it used.
    pub effort: Option<String>,
    /// The path of the file that holds the reviewer's output.
    pub capture: Option<String>,
    pub confinement: Option<Confinement>,
    /// A line for each protection that could not be applied.
    pub unenforced: Vec<String>,
    pub warnings: Vec<String>,
    /// The status of each file in the call: read, unread or skipped.
    pub readings: Vec<(FileChange, FileStatus)>,
    /// The part that this call got of a diff that is split over several calls. That file is
    /// `Unread` in `readings`, and the ledger marks it as read once it has every part.
    pub part: Option<(FileChange, PartsRead)>,
    /// If this is set, every file is `Unread` and no ruling counts. The findings are still kept,
    /// since they have cost a call.
    pub unproven: Option<Unproven>,
    /// The model could open no file, and so had only the prompt.
    pub had_no_tools: bool,
}

/// Why there is no proof that the model had the change when it replied.
#[derive(PartialEq)]
pub enum Unproven {
    /// The CLI compacted or cut the model's conversation, which may have dropped the diff.
    LostHistory,
    /// A call to a model's API failed after the model had reported findings. For example, the
    /// server counted too few tokens for the last request, so it may have cut the prompt.
    Failed(Failure),
}

impl<A> Examined<A> {
    /// Turns an unusable call into its failure.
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
    /// The paths of the call's files that have this status.
    pub fn files(&self, wanted: &FileStatus) -> Vec<&RepoPath> {
        let matching = self.readings.iter().filter(|(_, status)| status == wanted);
        matching.map(|(file, _)| &file.path).collect()
    }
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
