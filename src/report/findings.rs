//! The findings of a result, and their counts.

use std::collections::HashMap;

use serde::Serialize;

use crate::base::reviewer_id::ReviewerId;
use crate::finding::details::{FindingDetails, Impact};
use crate::finding::place::CurrentLines;
use crate::finding::reproduction::{Outcome, Ran};
use crate::finding::{Finding, FindingId, RoundEffect, Status};
use crate::ledger::panel::are_at_one_place;
use crate::ledger::{BranchLedger, RunEnding};

#[derive(Serialize)]
pub struct ShownFinding {
    pub id: String,
    #[serde(flatten)]
    pub details: FindingDetails,
    pub status: Status,
    /// A later round raised it.
    pub late: bool,
    pub marked_fixed: bool,
    pub needs_answer: bool,
    pub answer: Option<String>,
    pub reason: Option<String>,
    pub escalation: Option<String>,
    /// The reason of the latest ruling, if that was `holds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds_because: Option<String>,
    /// The replay of its reproduction that has kept the latest run from calling a reviewer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_fails: Option<Ran>,
    /// Its lines on disk are no longer those that the reviewer saw.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_as: Option<String>,
    /// The open findings of other reviewers at its place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub same_place: Vec<String>,
    /// The rejected and deferred findings at its place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub beside_settled: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_by: Option<ReviewerId>,
    /// Whether it needs its reviewer's name beside it.
    #[serde(skip)]
    pub is_of_panel: bool,
    /// The latest round, or the user since then, has raised it, ruled on it or answered it.
    #[serde(skip)]
    pub is_of_this_round: bool,
    /// The change's base already has the fault, so it holds nothing up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_base: bool,
    /// Where an editor finds its first line now.
    #[serde(skip)]
    pub line_on_disk: Option<u32>,
}

#[derive(Default, Serialize)]
pub struct Counts {
    /// What the latest round did.
    pub new: usize,
    pub repeated: usize,
    pub closed: usize,
    /// The open findings by impact.
    pub high: usize,
    pub medium: usize,
    pub low: usize,
    /// The findings that were fixed, rejected or deferred before the latest round.
    pub settled_earlier: usize,
}

impl Counts {
    pub fn of(ledger: &BranchLedger) -> Self {
        let mut counts = Self::default();
        for finding in &ledger.findings {
            match finding.round_effect {
                Some(RoundEffect::New) => counts.new += 1,
                Some(RoundEffect::Repeated) => counts.repeated += 1,
                Some(RoundEffect::Closed) => counts.closed += 1,
                None => {}
            }
            match finding.details.counted_impact() {
                _ if !finding.is_open() => {
                    counts.settled_earlier += usize::from(!is_of_this_round(finding, ledger))
                }
                _ if finding.is_in_base => {}
                Impact::High => counts.high += 1,
                Impact::Medium => counts.medium += 1,
                Impact::Low => counts.low += 1,
            }
        }
        counts
    }
}

fn is_of_this_round(finding: &Finding, ledger: &BranchLedger) -> bool {
    finding.round_effect.is_some()
        || ledger.run.as_ref().is_some_and(|run| finding.updated >= run.started)
}

fn failed_replay<'f>(finding: &'f Finding, ledger: &BranchLedger) -> Option<&'f Ran> {
    let run = ledger.run.as_ref().filter(|run| run.ending == Some(RunEnding::StillFails))?;
    let ran = finding.details.reproduction.as_ref()?.replay_on(&run.target.tree)?;
    (finding.is_open() && !finding.marked_fixed && ran.ending.outcome() == Outcome::Fails)
        .then_some(ran)
}

/// The ledger's findings in the order of their ids.
pub fn shown(
    ledger: &BranchLedger,
    on_disk: &HashMap<FindingId, CurrentLines>,
) -> Vec<ShownFinding> {
    let open = Vec::from_iter(ledger.open_findings());
    let show = |finding: &Finding| {
        let current_lines = on_disk.get(&finding.number);
        let same_place = open.iter().filter(|other| are_at_one_place(finding, other));
        let beside = ledger.findings.iter().filter(|other| {
            finding.is_open()
                && other.is_settled()
                && finding.beside_settled.contains(&other.number)
        });
        ShownFinding {
            same_place: same_place.map(|other| other.id.to_string()).collect(),
            beside_settled: beside.map(|other| other.id.to_string()).collect(),
            edited: current_lines.is_some_and(|current_lines| current_lines.is_edited),
            line_on_disk: current_lines.map(|current_lines| current_lines.lines.0),
            is_of_this_round: is_of_this_round(finding, ledger),
            still_fails: failed_replay(finding, ledger).cloned(),
            ..finding.into()
        }
    };
    let mut listed = Vec::from_iter(&ledger.findings);
    listed.sort_by_key(|finding| finding.id);
    listed.into_iter().map(show).collect()
}

impl ShownFinding {
    /// A finding of which no more is known than this.
    pub fn new(id: String, details: FindingDetails, status: Status) -> Self {
        Self {
            id,
            details,
            status,
            late: false,
            marked_fixed: false,
            needs_answer: false,
            answer: None,
            reason: None,
            escalation: None,
            holds_because: None,
            still_fails: None,
            edited: false,
            follow_up: None,
            repeated_as: None,
            same_place: Vec::new(),
            beside_settled: Vec::new(),
            checked_by: None,
            is_of_panel: false,
            is_of_this_round: false,
            in_base: false,
            line_on_disk: None,
        }
    }
}

impl From<&Finding> for ShownFinding {
    fn from(finding: &Finding) -> Self {
        Self {
            late: finding.is_late,
            in_base: finding.is_in_base && !finding.is_fixed,
            marked_fixed: finding.marked_fixed,
            needs_answer: finding.awaits_answer(),
            answer: finding.answer.clone(),
            reason: finding.reason(),
            holds_because: finding.holds_because().map(str::to_owned),
            follow_up: finding.follow_up().map(str::to_owned),
            repeated_as: finding.repeated_as.clone(),
            escalation: finding.escalation.clone(),
            checked_by: if finding.is_fixed { finding.checked_by.clone() } else { None },
            is_of_panel: finding.is_of_panel,
            ..Self::new(finding.id.to_string(), finding.details.clone(), finding.status())
        }
    }
}

#[derive(Clone, Serialize)]
pub struct UnstoredVerdict {
    pub section: String,
    pub reviewer: ReviewerId,
    pub summary: String,
    /// They have no ids, since the ledger gives those.
    pub findings: Vec<FindingDetails>,
    pub rulings: Vec<UnstoredRuling>,
    pub recorded_not_built: Vec<String>,
    /// The file that holds the reviewer's output.
    pub capture: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct UnstoredRuling {
    pub id: String,
    /// `fixed` or `holds`.
    pub ruling: &'static str,
    pub why: String,
}
