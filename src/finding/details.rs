//! What a reviewer has said about one finding: its place, claim and evidence, and how harmful it
//! is.

use serde::{Deserialize, Serialize};

use super::place::{Grounding, NamedPlace};
use super::reproduction::Reproduction;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;

/// A blocking finding whose claim starts with these words is a question for the owner. A finding
/// that was stored with no `kind` has no other mark of that.
const QUESTION: &str = "ask the owner:";

/// Whether a finding is blocking. The worse comes first, so `Blocking` compares as the smaller.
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
    /// The change rebuilds what one of the project's third-party libraries does.
    Library,
    /// Only the project's owner can decide it.
    Question,
}

/// What a reviewer said about a finding, with its place checked against the reviewed files.
///
/// A field with a serde default is missing from the findings that earlier releases stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingDetails {
    pub severity: Severity,
    #[serde(default)]
    pub impact: Option<Impact>,
    #[serde(default)]
    pub kind: Option<FindingKind>,
    /// The place as it is shown, such as `stats.py:9-12`.
    #[serde(rename = "where")]
    pub place: String,
    pub claim: String,
    pub evidence: String,
    /// The fix that the reviewer suggests.
    #[serde(default)]
    pub fix: String,
    pub path: Option<RepoPath>,
    pub line: Option<u32>,
    #[serde(default)]
    pub end_line: Option<u32>,
    /// Further places with the same defect, each as `path:line`.
    #[serde(default)]
    pub also_at: Vec<String>,
    pub grounding: Grounding,
    pub reviewer: ReviewerId,
    #[serde(flatten)]
    pub reproduction: Option<Reproduction>,
}

impl FindingDetails {
    /// Whether the reproduction failed when rubber-duck ran it. `None` if none was run.
    pub fn is_reproduced(&self) -> Option<bool> {
        self.reproduction.as_ref()?.reproduced
    }

    pub fn is_blocking(&self) -> bool {
        self.severity == Severity::Blocking
    }

    /// The finding's impact, or medium if it was stored without one.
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

    /// The finding's file, unless the reviewed files have no such place.
    pub fn found_path(&self) -> Option<&RepoPath> {
        self.path.as_ref().filter(|_| self.grounding != Grounding::NotFound)
    }

    /// The first and the last line.
    pub fn lines(&self) -> Option<(u32, u32)> {
        self.line.map(|first| (first, self.end_line.unwrap_or(first)))
    }

    /// The file that the finding names, and the files of its further places.
    pub fn files(&self) -> Vec<RepoPath> {
        let further = self.also_at.iter().filter_map(|place| NamedPlace::from_label(place).path());
        self.path.iter().cloned().chain(further).collect()
    }

    /// Moves the finding to these lines of its file, and updates `place` to match.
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
