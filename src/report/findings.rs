//! The findings of a report and their counts, as data. `formats/findings.rs` puts them into words.

use std::collections::HashMap;

use serde::Serialize;

use crate::base::reviewer_id::ReviewerId;
use crate::finding::details::{FindingDetails, Impact};
use crate::finding::place::CurrentLines;
use crate::finding::reproduction::{Outcome, Ran};
use crate::finding::{Finding, FindingId, RoundEffect, Status};
use crate::ledger::panel::are_at_one_place;
use crate::ledger::{BranchLedger, RunEnding};

/// A finding as the output gives it. `review`, `status`, `show`, `gate` and `log` all use this
/// type, so its fields are keys in the JSON of each of them.
#[derive(Serialize)]
pub struct ShownFinding {
    pub id: String,
    #[serde(flatten)]
    pub details: FindingDetails,
    pub status: Status,
    /// A later round raised it, and not a first round.
    pub late: bool,
    /// The user has run `resolve --fixed`, and no reviewer has ruled on that yet.
    pub marked_fixed: bool,
    /// It is a question for the owner, who has not replied yet.
    pub needs_answer: bool,
    /// The owner's reply to the question.
    pub answer: Option<String>,
    /// Why it was rejected or deferred.
    pub reason: Option<String>,
    /// The words with which a reviewer called it blocking after it was deferred. Only a finding
    /// from a ledger of format 1 has them.
    pub escalation: Option<String>,
    /// The reason of the latest ruling, if that was `holds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds_because: Option<String>,
    /// The replay of its reproduction, if that failed and the latest review therefore called no
    /// reviewer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_fails: Option<Ran>,
    /// Its lines on disk are no longer those that the reviewer saw.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    /// The task that will fix it later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<String>,
    /// The words with which a reviewer raised it again after it was rejected or deferred.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_as: Option<String>,
    /// The ids of the open findings that other reviewers raised at the same place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub same_place: Vec<String>,
    /// The ids of the rejected and deferred findings at the same place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub beside_settled: Vec<String>,
    /// The reviewer that ruled it fixed, if that is not the one that raised it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_by: Option<ReviewerId>,
    /// A member of a panel raised it, so the output says which one.
    #[serde(skip)]
    pub is_of_panel: bool,
    /// The latest round raised it or ruled on it, or the user has answered it since.
    #[serde(skip)]
    pub is_of_this_round: bool,
    /// The change's base already has the defect, so the finding holds nothing up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_base: bool,
    /// The number of its first line in the work tree, which edits may have moved.
    #[serde(skip)]
    pub line_on_disk: Option<u32>,
}

impl ShownFinding {
    /// Whether it is open, and is not about a defect that the base already has.
    pub fn is_open_in_change(&self) -> bool {
        self.status == Status::Open && !self.in_base
    }

    /// A finding with only these three facts. Every other field is empty or false.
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

#[derive(Default, Serialize)]
pub struct Counts {
    /// How many findings the latest round raised for the first time.
    pub new: usize,
    /// How many the latest round found to be still there.
    pub repeated: usize,
    /// How many the latest round ruled fixed.
    pub closed: usize,
    /// This and the next two count the open findings by impact, except those that the base already
    /// has.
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

/// A verdict that a reviewer gave and that could not be written to the ledger, for instance because
/// the disk is full. It is printed so that the call is not wasted, but it gives no pass.
#[derive(Clone, Serialize)]
pub struct UnstoredVerdict {
    pub section: String,
    pub reviewer: ReviewerId,
    pub summary: String,
    /// These have no ids, since an id is assigned when a finding is stored.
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
                && other.is_rejected_or_deferred()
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

fn is_of_this_round(finding: &Finding, ledger: &BranchLedger) -> bool {
    finding.round_effect.is_some()
        || ledger.run.as_ref().is_some_and(|run| finding.updated >= run.started)
}

/// The finding's failed replay, if the latest review called no reviewer because of such a failure.
fn failed_replay<'f>(finding: &'f Finding, ledger: &BranchLedger) -> Option<&'f Ran> {
    let run = ledger.run.as_ref().filter(|run| run.ending == Some(RunEnding::StillFails))?;
    let ran = finding.details.reproduction.as_ref()?.replay_on(&run.target.tree)?;
    (finding.is_open() && !finding.marked_fixed && ran.ending.outcome() == Outcome::Fails)
        .then_some(ran)
}
