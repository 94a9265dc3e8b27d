//! One finding over its life: raised, repeated, answered, fixed.

use std::collections::{HashMap, HashSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::change::{FileChange, Oid};
use super::path::RepoPath;
use super::place::Grounding;
use crate::domain::reviewer_id::ReviewerId;

const QUESTION: &str = "ask the owner:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// Content in which a reviewer saw the finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub tree: Oid,
    pub file: Option<Oid>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub place: FixPlace,
    /// The content in which a reviewer no longer saw the finding.
    pub content: Sighting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixPlace {
    OwnFile,
    Elsewhere,
    /// Its file left the change, perhaps only into a stash.
    Withdrawn,
}

/// The content under review, as far as findings depend on it.
pub struct Content {
    pub tree: Oid,
    /// Every changed path, those outside a review's `PATH` arguments included.
    pub changed: HashSet<RepoPath>,
    /// The blobs of at least the changed files and of those that findings name.
    pub blobs: HashMap<RepoPath, Oid>,
    /// An earlier commit, which says nothing of whether the work as it stands is fixed.
    pub is_history: bool,
}

impl Content {
    /// Whether the file has changed, to just this content.
    pub fn holds(&self, change: &FileChange) -> bool {
        self.changed.contains(&change.path)
            && change.new.as_ref().map(|new| &new.id) == self.blobs.get(&change.path)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: FindingId,
    #[serde(flatten)]
    pub statement: Statement,
    pub section: String,
    pub status: Status,
    /// Why it was rejected or deferred.
    pub reason: Option<String>,
    /// The owner's reply to a question.
    pub answer: Option<String>,
    /// The user says that it was fixed in another file; a review has yet to agree.
    pub marked_fixed: bool,
    pub was_in_change: bool,
    /// How it came to be fixed, while it is.
    pub fix: Option<Fix>,
    /// The words in which it came back as blocking after it had been deferred.
    pub escalation: Option<String>,
    pub sightings: Vec<Sighting>,
    /// Serial numbers of rounds.
    pub raised_in: u32,
    pub repeated_in: Option<u32>,
    pub settled_in: Option<u32>,
    pub updated: Timestamp,
}

/// What the user says about a finding.
#[derive(Clone, Debug)]
pub enum Decision {
    Fixed,
    Reject(String),
    Defer(String),
    Answer(String),
    Reopen,
}

impl Finding {
    /// An open finding that nobody has seen in any content yet.
    pub fn new(
        id: FindingId,
        statement: Statement,
        section: &str,
        content: &Content,
        round: u32,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            was_in_change: statement
                .path
                .as_ref()
                .is_some_and(|path| content.changed.contains(path)),
            statement,
            section: section.to_owned(),
            status: Status::Open,
            reason: None,
            answer: None,
            marked_fixed: false,
            fix: None,
            escalation: None,
            sightings: Vec::new(),
            raised_in: round,
            repeated_in: None,
            settled_in: None,
            updated: now,
        }
    }

    pub fn path(&self) -> Option<&RepoPath> {
        self.statement.path.as_ref()
    }

    pub fn is_open(&self) -> bool {
        self.status == Status::Open
    }

    pub fn is_question(&self) -> bool {
        let start = self.statement.claim.trim_start_matches(['*', '`', ' ']).get(..QUESTION.len());
        self.statement.severity == Severity::Blocking
            && start.is_some_and(|start| start.eq_ignore_ascii_case(QUESTION))
    }

    pub fn awaits_answer(&self) -> bool {
        self.is_open() && self.is_question() && self.answer.is_none()
    }

    pub fn sighting(&self, content: &Content) -> Sighting {
        Sighting {
            tree: content.tree.clone(),
            file: self.path().and_then(|path| content.blobs.get(path)).cloned(),
        }
    }

    /// Notes that the finding is present in `content`.
    pub fn sight(&mut self, content: &Content) {
        let sighting = self.sighting(content);
        if !self.sightings.contains(&sighting) {
            self.sightings.push(sighting);
        }
    }

    fn seen_in_tree(&self, content: &Content) -> bool {
        self.sightings.iter().any(|seen| seen.tree == content.tree)
    }

    fn own_file_changed(&self, content: &Content) -> bool {
        let now = self.sighting(content).file;
        self.sightings.iter().all(|seen| seen.file != now)
    }

    /// Whether a review of `content` that no longer raises it shows it fixed. The same bytes
    /// never do: a model that misses a bug the second time has not repaired it.
    pub fn may_be_fixed_in(&self, content: &Content) -> bool {
        if !self.is_open()
            || self.awaits_answer()
            || content.is_history
            || self.seen_in_tree(content)
        {
            return false;
        }
        self.marked_fixed || !self.was_in_change || self.own_file_changed(content)
    }

    fn is_in_change(&self, content: &Content) -> bool {
        self.path().is_some_and(|path| content.changed.contains(path))
    }

    /// Where the fix lies, if `content` holds one.
    pub fn fix_place(&self, content: &Content) -> FixPlace {
        if !self.own_file_changed(content) {
            FixPlace::Elsewhere
        } else if self.was_in_change && !self.is_in_change(content) {
            FixPlace::Withdrawn
        } else {
            FixPlace::OwnFile
        }
    }

    pub fn close(&mut self, content: &Content, round: u32) {
        self.fix = Some(Fix { place: self.fix_place(content), content: self.sighting(content) });
        (self.status, self.marked_fixed, self.settled_in) = (Status::Fixed, false, Some(round));
    }

    /// Whether its fix was undone, or its file is back and must be looked at again.
    pub fn has_returned_in(&self, content: &Content) -> bool {
        let Some(fix) = &self.fix else { return false };
        if content.is_history {
            return false;
        }
        let file_is_back = match fix.place {
            FixPlace::OwnFile => !self.own_file_changed(content),
            FixPlace::Withdrawn => true,
            FixPlace::Elsewhere => false,
        };
        self.seen_in_tree(content) || file_is_back && self.is_in_change(content)
    }

    pub fn reopen(&mut self) {
        (self.status, self.reason, self.marked_fixed, self.settled_in) =
            (Status::Open, None, false, None);
        (self.fix, self.escalation) = (None, None);
    }

    /// Applies the user's decision. The error says what to do instead.
    pub fn decide(&mut self, decision: &Decision, round: u32) -> Result<(), String> {
        let id = self.id;
        let (status, why) = match decision {
            Decision::Reopen => {
                // The user has seen it in the content that a reviewer thought fixed.
                self.sightings.extend(self.fix.take().map(|fix| fix.content));
                self.reopen();
                return Ok(());
            }
            Decision::Answer(_) if !self.is_question() => {
                return Err(format!("{id} is no question: use --fixed, --reject or --defer"));
            }
            Decision::Answer(answer) => {
                self.answer = Some(answer.clone());
                return Ok(());
            }
            _ if self.awaits_answer() => {
                return Err(format!(
                    "{id} is a question for the owner: record their reply with --answer first"
                ));
            }
            Decision::Fixed => {
                if self.status != Status::Fixed {
                    self.reopen();
                    self.marked_fixed = true;
                }
                return Ok(());
            }
            _ if self.status == Status::Fixed => {
                return Err(format!("{id} is already fixed: --reopen it first"));
            }
            Decision::Defer(_)
                if self.statement.severity == Severity::Blocking && !self.is_question() =>
            {
                return Err(format!(
                    "{id} is blocking and cannot be deferred: fix it, or --reject it with the reason"
                ));
            }
            Decision::Defer(why) => (Status::Deferred, why),
            Decision::Reject(why) => (Status::Rejected, why),
        };
        (self.status, self.reason, self.marked_fixed, self.settled_in) =
            (status, Some(why.clone()), false, Some(round));
        Ok(())
    }
}
