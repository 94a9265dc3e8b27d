//! Findings: the problems that reviewers report, and the rules for which changes they hold up.
//!
//! **The problem.** A finding has to follow the code that it is about through amends, rebases,
//! moves and other branches. Tied to a commit or a line number, it would be lost with the first
//! amend or cosmetic edit. Tied to a file or a branch, it would hold up unrelated work.
//!
//! **The remedy.** A finding is tied to an *edit*: the lines that the reviewed diff adds or removes
//! at the finding's place. Each time that a reviewer reports the finding, we store that edit in an
//! *occurrence*. When a reviewer rules it fixed, we store the user's later edits as a *fix*.
//!
//! A finding is therefore not open or fixed once and for all. Each command asks whether the change
//! at hand has the edit, and whether it also has the fix.
//!
//! A user may also rewrite the edit, so that we no longer recognise it. That need not repair
//! anything. So until a reviewer has ruled on the new code, the finding stays open on its *line of
//! work*: the branch, commit or worktree on which it was raised.
//!
//! **A worked case.**
//!
//! 1. A commit on `topic` adds `tls = 0` to `app.ini`, and the reviewer raises F1 on that line.
//! 2. You rebase, or cherry-pick the commit to `release`, or reformat the line as `tls=0`. The diff
//!    still makes the edit, so F1 holds it up. A branch that edits another line is not held up.
//! 3. You amend the commit on `topic` to say `tls = off`. The edit is gone, but nobody has checked
//!    the new line, so F1 stays open on that line of work.
//! 4. You write `tls = 1`, and the reviewer rules F1 fixed. It is still open for the change on
//!    `release`, which lacks the fix, and it opens again on `topic` if you undo the fix.
//! 5. `release` is merged with F1 open. Later changes have the defect in their base, so F1 holds
//!    none of them up.
//!
//! **The files.** This one has the stored `Finding`, and what the user's answers do to it.
//!
//! - `verdict` parses a reviewer's reply. `launcher_verdict` parses the simpler reply to a launcher
//!   command, such as `rubber-duck codex`, which uses no ledger.
//! - `details` has what the reviewer said of a finding, including its `place` and `reproduction`.
//! - `repeat` decides whether a reported finding is a known one. `occurrence` records a report, and
//!   `fix` records the ruling `fixed`.
//! - `lines` turns a file into hashes of its lines. `file_edits` cuts edits out of a file's diff,
//!   and `edit` recognises them in other versions of the file.
//! - `matching` has the four rules for how a finding stands in a `loaded_change`; read it first. It
//!   uses `line_of_work`, and `secret` has the simpler rule for findings on secrets.
//! - `keys` lets the ledger find a change's findings without reading all of them.
//!
//! **Stored names.** These types are a stored format, so read "Stored formats" in
//! `docs/reference.md` before you change them. Some keys, and the fields named after them, do
//! not use the glossary's words:
//!
//! | Stored as | It means |
//! |---|---|
//! | `sightings` | The occurrences |
//! | A fix's `work` | The line of work on which it was made |
//! | A fix's `content` | The change that was ruled fixed, in the shape of an occurrence |
//! | `where` | The place |
//! | `answer` | The owner's reply to a question, and no other answer |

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

/// One finding, shared by all branches of the clone. The last four fields are not stored: they say
/// how the finding stands in the change at hand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The number under which the ledger stores the finding. It is unique in the clone.
    pub number: FindingId,
    /// The finding's id in a ledger of format 1, where each branch counted from F1.
    pub former_id: Option<FindingId>,
    #[serde(flatten)]
    pub details: FindingDetails,
    /// The blob to which the line numbers in `details` refer.
    pub stated_in: Option<Oid>,
    /// The section whose call raised the finding.
    pub section: String,
    /// The branch on which the finding was raised.
    pub branch: String,
    /// Whether the finding is about a change, a plan or an audit.
    #[serde(default, skip_serializing_if = "Topic::is_change")]
    pub topic: Topic,
    /// The model that raised the finding, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub settlement: Option<Settlement>,
    /// The owner's reply to a question.
    pub answer: Option<String>,
    /// The user has said with `resolve --fixed` that the fix is in another file, and no reviewer
    /// has ruled on that yet.
    pub marked_fixed: bool,
    /// The claim with which a reviewer raised the finding again after it was rejected or deferred.
    pub repeated_as: Option<String>,
    /// The words in which a deferred finding was raised again as blocking. Only a finding from a
    /// ledger of format 1 has this.
    pub escalation: Option<String>,
    /// The changes in which the finding was reported or ruled to hold, the oldest first.
    #[serde(rename = "sightings")]
    pub occurrences: Vec<FindingOccurrence>,
    /// One fix for each ruling `fixed`. There can be several, since each branch may have its own.
    pub fixes: Vec<Fix>,
    /// The lines of work in which the finding has been open. The ruling `fixed` cuts an entry down
    /// to its reviewed commit, which other branches may have without the fix.
    pub open_in: Vec<LineOfWork>,
    /// The branches on which `--fresh` has discarded the finding.
    pub forgotten_on: Vec<String>,
    /// The finding that this one repeats, if `--fresh` had discarded that. A branch that still has
    /// the original does not need this one too, unless this one is more severe.
    pub replaces: Option<FindingId>,
    pub updated: Timestamp,
    /// A member of a panel raised the finding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_panel: bool,
    /// The reviewer that last ruled the finding fixed, if that is not the one that raised it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked_by: Option<ReviewerId>,
    /// Only later rounds have raised the finding, so it needs no answer if its impact is low.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
    /// The numbers of rejected or deferred findings that were at this place when it was raised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside_settled: Vec<FindingId>,
    /// What has happened to the finding, the oldest entry first. Earlier releases stored none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    /// The secrets that the finding is about. It is empty for a reviewer's finding; see `secret`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<Fingerprint>,

    /// The id that the user sees, which is usually `number`; see `assign_ids`.
    #[serde(skip)]
    pub id: FindingId,
    /// The finding counts as fixed in the change at hand. It may be open in another.
    #[serde(skip)]
    pub is_fixed: bool,
    #[serde(skip)]
    pub round_effect: Option<RoundEffect>,
    /// The change's base already has the defect, so the finding holds nothing up.
    #[serde(skip)]
    pub is_in_base: bool,
}

/// One change in which a finding was seen, with the edits by which to recognise it in others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingOccurrence {
    /// The base of that change. It is `None` if ledger format 1 did not keep it.
    pub base: Option<Oid>,
    /// The tree that was reviewed.
    pub tree: Oid,
    /// The file that the finding names, in the version that `tree` has.
    pub own: Option<FileState>,
    /// The edits at the finding's places, or those of the whole change if `is_about_whole_change`.
    pub edits: Vec<Edit>,
    /// The changes of the files that have those edits.
    pub files: Vec<FileChange>,
    /// None of the finding's places has an edit, as when the change breaks a caller that it does
    /// not touch.
    pub is_about_whole_change: bool,
    /// The lines at the finding's place, if it is about the whole change. No edit has these lines,
    /// so they are kept here to notice a change that rewrites them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quoted: Vec<Line>,
    /// The base had the defect already, so the edits of this occurrence did not cause it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inherited: bool,
}

/// What the user had edited when a reviewer ruled a finding fixed. The module `fix` records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// A version of the code has the fix only if it has all of these edits.
    pub edits: Vec<Edit>,
    /// The line of work in which the ruling was given.
    pub work: LineOfWork,
    /// The finding's place in the change that was ruled on. It is added to the finding's
    /// occurrences if the user disagrees and runs `resolve --reopen`.
    pub content: FindingOccurrence,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
/// A finding's number, which is written as `F1`.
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

/// What the user says about a finding with `resolve`.
#[derive(Clone, Debug)]
pub enum UserAnswer {
    Fixed,
    Settle(Settlement),
    /// The owner's reply to a question.
    Answer(String),
    Reopen,
}

/// An answer that settles a finding without a fix. It applies on every branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settlement {
    Rejected(String),
    Deferred(String),
    /// The text names the task that will fix the finding.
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
    /// An open finding with no occurrence yet. It matches no change until one is noted.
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

    /// Prepares the finding to be shown apart from any change. Its id is its number, and it counts
    /// as fixed if it has a fix anywhere and is not rejected or deferred.
    pub fn out_of_context(self) -> Self {
        let is_fixed = self.settlement.is_none() && !self.fixes.is_empty();
        Self { id: self.number, is_fixed, ..self }
    }

    /// Whether some branch has had the finding open, with no ruling `fixed` on that branch since.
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

    /// A finding with a follow-up counts as deferred.
    pub fn is_rejected_or_deferred(&self) -> bool {
        matches!(self.status(), Status::Rejected | Status::Deferred)
    }

    /// Why the finding was rejected or deferred.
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

    /// The reviewer's reason, if the finding is open and its latest ruling is `holds`.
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

    /// Adds an event to the finding's history.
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

    /// Whether `--fresh` may discard the finding. A blocking one stays unless the user has rejected
    /// or deferred it. One on a secret always stays, since a fresh review would find the same
    /// secret. `BranchLedger::forget` also keeps a fixed one, so that undoing its fix still opens
    /// it.
    pub fn can_be_forgotten(&self) -> bool {
        !self.is_on_secret() && (self.settlement.is_some() || !self.details.is_blocking())
    }

    pub fn is_forgotten_on(&self, branch: &str) -> bool {
        self.can_be_forgotten() && self.forgotten_on.iter().any(|name| name == branch)
    }

    /// Applies the user's answer. If the answer is not allowed, the error says what to do instead.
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
                    // The user sees the defect in code that a reviewer ruled fixed, so each such
                    // ruling becomes an occurrence.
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

/// Gives each of the findings that are shown together a distinct id.
///
/// A finding from a ledger of format 1 gets its `former_id`, which is what the user knows it by,
/// and any other gets its number. If two want the same id, one that was raised on `branch` can take
/// it from the other.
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
