//! What a reviewer has said of one finding, and how harmful that is.

use serde::{Deserialize, Serialize};

use super::place::{Grounding, NamedPlace};
use super::reproduction::Reproduction;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;

/// The spec marks a question by this start of its claim. A finding that was stored with no `kind`
/// has no other mark.
const QUESTION: &str = "ask the owner:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Blocking,
    NonBlocking,
}

/// What happens to a user if the finding ships. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    High,
    Medium,
    Low,
}

impl Impact {
    pub fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Defect,
    Upkeep,
    /// A third party's library, which the project has already, does this job.
    Library,
    /// Only the project's owner can decide it.
    Question,
}

/// What a reviewer said, with its place checked. Findings of earlier releases were stored without the
/// fields that have a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingDetails {
    pub severity: Severity,
    #[serde(default)]
    pub impact: Option<Impact>,
    #[serde(default)]
    pub kind: Option<FindingKind>,
    #[serde(rename = "where")]
    pub place: String,
    pub claim: String,
    pub evidence: String,
    #[serde(default)]
    pub fix: String,
    pub path: Option<RepoPath>,
    pub line: Option<u32>,
    #[serde(default)]
    pub end_line: Option<u32>,
    /// Further places with the same fault, each as `path:line`.
    #[serde(default)]
    pub also_at: Vec<String>,
    pub grounding: Grounding,
    pub reviewer: ReviewerId,
    #[serde(flatten)]
    pub reproduction: Option<Reproduction>,
}

impl FindingDetails {
    /// Whether we saw its reproduction fail. `None` if we have run none.
    pub fn is_reproduced(&self) -> Option<bool> {
        self.reproduction.as_ref()?.reproduced
    }

    pub fn is_blocking(&self) -> bool {
        self.severity == Severity::Blocking
    }

    /// Its impact. One that was stored without any counts as medium.
    pub fn counted_impact(&self) -> Impact {
        self.impact.unwrap_or(Impact::Medium)
    }

    /// The key by which findings are sorted: the blocking ones first, and then by impact.
    pub fn harm(&self) -> (Severity, Impact) {
        (self.severity, self.counted_impact())
    }

    pub fn is_question(&self) -> bool {
        let start = self.claim.trim_start_matches(['*', '`', ' ']).get(..QUESTION.len());
        self.kind == Some(FindingKind::Question)
            || self.is_blocking() && start.is_some_and(|start| start.eq_ignore_ascii_case(QUESTION))
    }

    /// Its file, unless the reviewed content has no such place.
    pub fn found_path(&self) -> Option<&RepoPath> {
        self.path.as_ref().filter(|_| self.grounding != Grounding::NotFound)
    }

    /// The first and the last line.
    pub fn lines(&self) -> Option<(u32, u32)> {
        self.line.map(|first| (first, self.end_line.unwrap_or(first)))
    }

    /// Its own file, and those of its further places.
    pub fn files(&self) -> Vec<RepoPath> {
        let further = self.also_at.iter().filter_map(|place| NamedPlace::from_label(place).path());
        self.path.iter().cloned().chain(further).collect()
    }

    /// Puts it at these lines of its file.
    pub fn move_to(&mut self, (first, last): (u32, u32)) {
        (self.line, self.end_line) = (Some(first), Some(last));
        self.relabel();
    }

    pub fn move_to_file(&mut self, path: &RepoPath) {
        if self.path.as_ref() != Some(path) {
            self.path = Some(path.clone());
            self.relabel();
        }
    }

    fn relabel(&mut self) {
        let (Some(path), (first, last)) = (&self.path, self.lines().unwrap_or_default()) else {
            return;
        };
        let path = path.as_str().to_owned();
        self.place = NamedPlace { path, start_line: first.into(), end_line: last.into() }.label();
    }
}
