//! One finding over its life: raised, repeated, answered, fixed.

mod follow;
mod likeness;
mod repeat;
mod sighting;
pub mod spot;
mod trace;

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::repeat::repeated_findings;
pub use self::sighting::{Fix, Home, Sighting};
pub use self::spot::{Hunk, Spot};
pub use self::trace::{Ancestry, Trace, Tracer};
use super::change::Oid;
use super::path::RepoPath;
use super::place::Grounding;
use crate::domain::reviewer_id::ReviewerId;

const QUESTION: &str = "ask the owner:";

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

    /// The `[F3]` that starts a repeat, and the text after it.
    pub fn split_tag(claim: &str) -> (Option<Self>, &str) {
        let tagged = claim.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        match tagged.and_then(|(tag, rest)| Some((Self::parse(tag)?, rest))) {
            Some((id, rest)) => (Some(id), rest.trim()),
            None => (None, claim.trim()),
        }
    }
}

impl fmt::Display for FindingId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("F{}", self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Blocking,
    NonBlocking,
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

/// What a reviewer said, with its place checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub severity: Severity,
    #[serde(rename = "where")]
    pub place: String,
    pub claim: String,
    pub evidence: String,
    pub path: Option<RepoPath>,
    pub line: Option<u32>,
    pub grounding: Grounding,
    pub reviewer: ReviewerId,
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
pub enum Development {
    New,
    Repeated,
    Closed,
}

/// A finding of the repository. The fields that are not stored say how it stands in one content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Unique in the repository.
    pub number: FindingId,
    /// Its id in a ledger of format 1, where each branch counted from F1.
    pub former_id: Option<FindingId>,
    #[serde(flatten)]
    pub statement: Statement,
    /// The blob to which the statement's line belongs.
    pub stated_in: Option<Oid>,
    pub section: String,
    /// The branch on which it was raised.
    pub branch: String,
    pub settlement: Option<Settlement>,
    /// The owner's reply to a question.
    pub answer: Option<String>,
    /// The user says that it was fixed in another file; a review has yet to agree.
    pub marked_fixed: bool,
    pub was_in_change: bool,
    /// The words in which a reviewer raised it again after it had been settled.
    pub repeated_as: Option<String>,
    /// From format 1: the words in which it came back as blocking after it had been deferred.
    pub escalation: Option<String>,
    pub sightings: Vec<Sighting>,
    pub fixes: Vec<Fix>,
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

    /// What the user knows it by; see `assign_ids`.
    #[serde(skip)]
    pub id: FindingId,
    #[serde(skip)]
    pub is_fixed: bool,
    #[serde(skip)]
    pub development: Option<Development>,
}

/// What the user says about a finding.
#[derive(Clone, Debug)]
pub enum Decision {
    Fixed,
    Settle(Settlement),
    Answer(String),
    Reopen,
}

impl Finding {
    /// An open finding that nobody has seen in any content yet.
    pub fn new(
        number: FindingId,
        statement: Statement,
        section: &str,
        branch: &str,
        now: Timestamp,
    ) -> Self {
        Self {
            number,
            former_id: None,
            statement,
            stated_in: None,
            section: section.to_owned(),
            branch: branch.to_owned(),
            settlement: None,
            answer: None,
            marked_fixed: false,
            was_in_change: false,
            repeated_as: None,
            escalation: None,
            sightings: Vec::new(),
            fixes: Vec::new(),
            forgotten_on: Vec::new(),
            replaces: None,
            updated: now,
            is_of_panel: false,
            checked_by: None,
            id: number,
            is_fixed: false,
            development: None,
        }
    }

    pub fn path(&self) -> Option<&RepoPath> {
        self.statement.path.as_ref()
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

    fn is_question(&self) -> bool {
        let start = self.statement.claim.trim_start_matches(['*', '`', ' ']).get(..QUESTION.len());
        self.statement.severity == Severity::Blocking
            && start.is_some_and(|start| start.eq_ignore_ascii_case(QUESTION))
    }

    pub fn awaits_answer(&self) -> bool {
        self.is_open() && self.is_question() && self.answer.is_none()
    }

    /// Whether `--fresh` discards it. A fixed one stays, so that undoing its fix still opens it.
    pub fn can_be_forgotten(&self) -> bool {
        self.settlement.is_some() || self.statement.severity == Severity::NonBlocking
    }

    pub fn is_forgotten_on(&self, branch: &str) -> bool {
        self.can_be_forgotten() && self.forgotten_on.iter().any(|name| name == branch)
    }

    /// Applies the user's decision. The error says what to do instead.
    pub fn decide(&mut self, decision: &Decision) -> Result<(), String> {
        let id = self.id;
        match decision {
            Decision::Reopen => {
                if self.is_fixed {
                    // The user has seen it in the content that a reviewer thought fixed.
                    self.sightings.extend(self.fixes.drain(..).map(|fix| fix.content));
                }
                self.unsettle();
                self.is_fixed = false;
            }
            Decision::Answer(_) if !self.is_question() => {
                return Err(format!("{id} is no question: use --fixed, --reject or --defer"));
            }
            Decision::Answer(answer) => self.answer = Some(answer.clone()),
            _ if self.awaits_answer() => {
                return Err(format!(
                    "{id} is a question for the owner: record their reply with --answer first"
                ));
            }
            Decision::Fixed if self.is_fixed => {}
            Decision::Fixed => {
                self.unsettle();
                self.marked_fixed = true;
            }
            Decision::Settle(_) if self.is_fixed => {
                return Err(format!("{id} is already fixed: --reopen it first"));
            }
            Decision::Settle(Settlement::Deferred(_))
                if self.statement.severity == Severity::Blocking && !self.is_question() =>
            {
                return Err(format!(
                    "{id} is blocking and cannot be deferred: fix it, --reject it with the reason, or name the task that will fix it with --follow-up"
                ));
            }
            Decision::Settle(settlement) => {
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
        fn an_id_comes_back_from_its_text_and_from_its_tag(number: u32, claim in r"[a \[\]F1]{0,6}") {
            let id = FindingId(number);
            prop_assert_eq!(FindingId::parse(&id.to_string()), Some(id));
            let tagged = format!(" [{id}]{claim}");
            prop_assert_eq!(FindingId::split_tag(&tagged), (Some(id), claim.trim()));
        }

        #[test]
        fn nothing_but_an_f_and_digits_is_an_id(text in "[Ff]?[1F+ ,１-]{0,4}") {
            let is_id = matches!(text.to_uppercase().replace('1', "").as_str(), "F") && text.starts_with(['F', 'f']) && text.len() > 1;
            prop_assert_eq!(FindingId::parse(&text).is_some(), is_id);
            let claim = format!("[{text}] words");
            prop_assert_eq!(FindingId::split_tag(&claim).1, if is_id { "words" } else { &claim });
        }
    }
}
