//! One finding over its life: raised, answered, ruled on.

pub mod details;
mod edit;
mod file_edits;
mod fix;
pub mod keys;
pub mod launcher_verdict;
pub mod line_of_work;
pub mod lines;
pub mod loaded_change;
pub mod matching;
pub mod occurrence;
pub mod place;
pub mod repeat;
pub mod reproduction;
mod secret;
pub mod verdict;

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::details::FindingDetails;
use self::edit::Edit;
use self::line_of_work::LineOfWork;
use self::lines::Line;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::base::secrets::Fingerprint;
use crate::change::track::Topic;
use crate::change::{FileChange, FileState, Oid};

/// A finding of the repository. The fields that are not stored say how it stands in one content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Unique in the repository.
    pub number: FindingId,
    /// Its id in a ledger of format 1, where each branch counted from F1.
    pub former_id: Option<FindingId>,
    #[serde(flatten)]
    pub details: FindingDetails,
    /// The blob to which the statement's line belongs.
    pub stated_in: Option<Oid>,
    pub section: String,
    /// The branch on which it was raised.
    pub branch: String,
    #[serde(default, skip_serializing_if = "Topic::is_change")]
    pub topic: Topic,
    /// The model that raised it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub settlement: Option<Settlement>,
    /// The owner's reply to a question.
    pub answer: Option<String>,
    /// The user says that it was fixed in another file; a review has yet to agree.
    pub marked_fixed: bool,
    /// The words in which a reviewer raised it again after it had been settled.
    pub repeated_as: Option<String>,
    /// From format 1: the words in which it came back as blocking after it had been deferred.
    pub escalation: Option<String>,
    #[serde(rename = "sightings")]
    pub occurrences: Vec<FindingOccurrence>,
    pub fixes: Vec<Fix>,
    /// The work in which it has been open, and has not been ruled fixed since.
    pub open_in: Vec<LineOfWork>,
    /// The branches on which `--fresh` has discarded it.
    pub forgotten_on: Vec<String>,
    /// The discarded finding that it repeats. Branches that have that one do not need this too.
    pub replaces: Option<FindingId>,
    pub updated: Timestamp,
    /// A member of a panel raised it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_panel: bool,
    /// The reviewer that last checked its fix, if that is not the one that raised it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked_by: Option<ReviewerId>,
    /// A later round raised it, so it needs no answer if its impact is low.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
    /// The numbers of the settled findings that were at its place when it was raised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside_settled: Vec<FindingId>,
    /// The oldest entry first. Earlier releases stored none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    /// The secrets that it is about, if it is our own finding and no reviewer's; see `secret`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<Fingerprint>,

    /// What the user knows it by; see `assign_ids`.
    #[serde(skip)]
    pub id: FindingId,
    #[serde(skip)]
    pub is_fixed: bool,
    #[serde(skip)]
    pub round_effect: Option<RoundEffect>,
    /// The change's base already has the fault, so it holds nothing up.
    #[serde(skip)]
    pub is_in_base: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingOccurrence {
    /// `None` if ledger format 1 did not keep it.
    pub base: Option<Oid>,
    pub tree: Oid,
    /// The file that the finding names.
    pub own: Option<FileState>,
    /// What the change does at the finding's places, or else in all.
    pub edits: Vec<Edit>,
    /// The changes of the files that have those edits.
    pub files: Vec<FileChange>,
    /// None of its places has an edit, as when the change breaks a caller that it does not touch.
    pub is_about_whole_change: bool,
    /// The lines at its place, if it is about the whole change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quoted: Vec<Line>,
    /// The base had the fault already, and this change has only rewritten its lines.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inherited: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// The fix is there only where all of these are.
    pub edits: Vec<Edit>,
    /// The work in which a reviewer ruled the finding fixed.
    pub work: LineOfWork,
    /// The finding's place in the content that was ruled on. It becomes a sighting if the user disagrees.
    pub content: FindingOccurrence,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct FindingId(pub u32);

impl FindingId {
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text
            .strip_prefix(['F', 'f'])
            .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        digits.parse().ok().map(Self)
    }
}

impl fmt::Display for FindingId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("F{}", self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Open,
    Fixed,
    Rejected,
    Deferred,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Fixed => "fixed",
            Self::Rejected => "rejected",
            Self::Deferred => "deferred",
        }
    }
}

/// What the user says about a finding.
#[derive(Clone, Debug)]
pub enum UserAnswer {
    Fixed,
    Settle(Settlement),
    Answer(String),
    Reopen,
}

/// The user's last word on a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settlement {
    Rejected(String),
    Deferred(String),
    /// With the task that will fix it.
    FollowUp(String),
}

/// What a round did to a finding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundEffect {
    New,
    Repeated,
    Closed,
}

/// One entry of a finding's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: FindingEvent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum FindingEvent {
    Raised { reviewer: ReviewerId },
    RuledHolds { reviewer: ReviewerId, why: String },
    RuledFixed { reviewer: ReviewerId, why: String },
    Rejected { why: String },
    Deferred { why: String },
    FollowUp { task: String },
    Answered { answer: String },
    MarkedFixed,
    Reopened,
}

impl From<&UserAnswer> for FindingEvent {
    fn from(answer: &UserAnswer) -> Self {
        match answer.clone() {
            UserAnswer::Fixed => Self::MarkedFixed,
            UserAnswer::Settle(Settlement::Rejected(why)) => Self::Rejected { why },
            UserAnswer::Settle(Settlement::Deferred(why)) => Self::Deferred { why },
            UserAnswer::Settle(Settlement::FollowUp(task)) => Self::FollowUp { task },
            UserAnswer::Answer(reply) => Self::Answered { answer: reply },
            UserAnswer::Reopen => Self::Reopened,
        }
    }
}

impl Finding {
    /// An open finding that nobody has seen in any content yet.
    pub fn new(
        number: FindingId,
        details: FindingDetails,
        section: &str,
        branch: &str,
        now: Timestamp,
    ) -> Self {
        Self {
            number,
            former_id: None,
            details,
            stated_in: None,
            section: section.to_owned(),
            branch: branch.to_owned(),
            topic: Topic::Change,
            model: None,
            settlement: None,
            answer: None,
            marked_fixed: false,
            repeated_as: None,
            escalation: None,
            occurrences: Vec::new(),
            fixes: Vec::new(),
            open_in: Vec::new(),
            forgotten_on: Vec::new(),
            replaces: None,
            updated: now,
            is_of_panel: false,
            checked_by: None,
            is_late: false,
            beside_settled: Vec::new(),
            history: Vec::new(),
            secrets: BTreeSet::new(),
            id: number,
            is_fixed: false,
            round_effect: None,
            is_in_base: false,
        }
    }

    /// The finding as it is shown apart from any change: under its number, and fixed once any content has
    /// fixed it.
    pub fn out_of_context(self) -> Self {
        let is_fixed = self.settlement.is_none() && !self.fixes.is_empty();
        Self { id: self.number, is_fixed, ..self }
    }

    /// Whether some branch has had it since its last ruling `fixed` there.
    pub fn is_open_on_a_branch(&self) -> bool {
        self.open_in.iter().any(|work| work.branch.is_some())
    }

    pub fn path(&self) -> Option<&RepoPath> {
        self.details.path.as_ref()
    }

    pub fn status(&self) -> Status {
        match self.settlement {
            _ if self.is_fixed => Status::Fixed,
            None => Status::Open,
            Some(Settlement::Rejected(_)) => Status::Rejected,
            Some(Settlement::Deferred(_) | Settlement::FollowUp(_)) => Status::Deferred,
        }
    }

    pub fn is_open(&self) -> bool {
        self.status() == Status::Open
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.status(), Status::Rejected | Status::Deferred)
    }

    /// Why it was rejected or deferred.
    pub fn reason(&self) -> Option<String> {
        if self.is_fixed {
            return None;
        }
        match self.settlement.as_ref()? {
            Settlement::Rejected(why) | Settlement::Deferred(why) => Some(why.clone()),
            Settlement::FollowUp(task) => Some(format!("on the follow-up {task}")),
        }
    }

    pub fn follow_up(&self) -> Option<&str> {
        match &self.settlement {
            Some(Settlement::FollowUp(task)) if !self.is_fixed => Some(task),
            _ => None,
        }
    }

    /// Why it still holds, if that was the latest ruling and it is open.
    pub fn holds_because(&self) -> Option<&str> {
        for entry in self.history.iter().rev() {
            match &entry.event {
                FindingEvent::RuledHolds { why, .. } if self.is_open() => return Some(why),
                FindingEvent::RuledFixed { .. } => return None,
                _ => {}
            }
        }
        None
    }

    /// Adds to its history.
    pub fn log(&mut self, event: FindingEvent, now: Timestamp) {
        self.history.push(HistoryEntry { time: now, event });
        self.updated = now;
    }

    /// Whether the change has to wait for the owner's reply.
    pub fn awaits_answer(&self) -> bool {
        self.is_unanswered_question() && !self.is_in_base
    }

    fn is_unanswered_question(&self) -> bool {
        self.is_open() && self.details.is_question() && self.answer.is_none()
    }

    /// Whether `--fresh` discards it. A fixed one stays, so that undoing its fix still opens it. So does
    /// a rejected secret: a fresh look would find just the same.
    pub fn can_be_forgotten(&self) -> bool {
        !self.is_on_secret() && (self.settlement.is_some() || !self.details.is_blocking())
    }

    pub fn is_forgotten_on(&self, branch: &str) -> bool {
        self.can_be_forgotten() && self.forgotten_on.iter().any(|name| name == branch)
    }

    /// Applies the user's decision. The error says what to do instead.
    pub fn apply_answer(&mut self, answer: &UserAnswer) -> Result<(), String> {
        let id = self.id;
        match answer {
            UserAnswer::Reopen if self.is_on_secret() && self.is_fixed => {
                return Err(format!(
                    "{id} is about a secret, and reopens by itself when a change adds that secret"
                ));
            }
            UserAnswer::Fixed if self.is_on_secret() && !self.is_fixed => {
                return Err(format!(
                    "{id} is about a secret, so no reviewer checks its fix: take the secret out of the change and run `rubber-duck review`, or --reject it if it is a fixture"
                ));
            }
            UserAnswer::Reopen => {
                if self.is_fixed {
                    // The user has seen it in the content that a reviewer thought fixed.
                    for Fix { content, work, .. } in self.fixes.drain(..) {
                        self.occurrences.push(content);
                        self.open_in.push(work);
                    }
                }
                self.unsettle();
                self.is_fixed = false;
            }
            UserAnswer::Answer(_) if !self.details.is_question() => {
                return Err(format!("{id} is not a question: use --fixed, --reject or --defer"));
            }
            UserAnswer::Answer(reply) => self.answer = Some(reply.clone()),
            _ if self.is_unanswered_question() => {
                return Err(format!(
                    "{id} is a question for the owner: record their reply with --answer first"
                ));
            }
            UserAnswer::Fixed if self.is_fixed => {}
            UserAnswer::Fixed => {
                self.unsettle();
                self.marked_fixed = true;
            }
            UserAnswer::Settle(_) if self.is_fixed => {
                return Err(format!("{id} is already fixed: --reopen it first"));
            }
            UserAnswer::Settle(Settlement::Deferred(_))
                if self.details.is_blocking() && !self.details.is_question() =>
            {
                return Err(format!(
                    "{id} is blocking and cannot be deferred: fix it, --reject it with the reason, or name the task that will fix it with --follow-up"
                ));
            }
            UserAnswer::Settle(settlement) => {
                self.unsettle();
                self.settlement = Some(settlement.clone());
            }
        }
        Ok(())
    }

    fn unsettle(&mut self) {
        (self.settlement, self.repeated_as, self.escalation) = (None, None, None);
        self.marked_fixed = false;
    }
}

/// Gives each of the findings that are shown together an id of its own: its number, or its former
/// id. Where two want the same, the one that was raised on `branch` has it.
pub fn assign_ids(mut findings: Vec<&mut Finding>, branch: &str) {
    findings.iter_mut().for_each(|finding| finding.id = finding.number);
    for position in 0..findings.len() {
        let Some(former) = findings[position].former_id else { continue };
        match findings.iter().position(|other| other.id == former) {
            None => findings[position].id = former,
            Some(holder) if findings[position].branch == branch => {
                findings[holder].id = findings[position].id;
                findings[position].id = former;
            }
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn an_id_comes_back_from_its_text(number: u32) {
            prop_assert_eq!(FindingId::parse(&FindingId(number).to_string()), Some(FindingId(number)));
        }

        #[test]
        fn nothing_but_an_f_and_digits_is_an_id(text in "[Ff]?[1F+ ,１-]{0,4}") {
            let is_id = matches!(text.to_uppercase().replace('1', "").as_str(), "F") && text.starts_with(['F', 'f']) && text.len() > 1;
            prop_assert_eq!(FindingId::parse(&text).is_some(), is_id);
        }
    }
}
