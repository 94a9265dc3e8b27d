//! The calls in which one reviewer gets one section, and whether they are a first or a later round.
//!
//! A full review of the same code finds new nits every time, so a loop of full reviews does not end.
//! A reviewer that has read a file therefore gets only the edits since, and is told to check those.
//! Say round 1 reads a new file of 400 lines and raises F1, and the author rewrites one line. Round 2
//! is then one call with that line, its context and F1. Had the author also added 200 lines, they would
//! be shown as edits too, but reviewed by the method of a first round.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::change::shown::ShownFile;
use crate::engine::excerpt::{self, Edits, Excerpt};
use crate::finding::FindingId;
use crate::ledger::recording::Method;

/// A later round takes so many added or removed lines that no finding explains. It takes no more than
/// that in files which the reviewer has not read.
const LINES_WITHOUT_FINDING: usize = 50;
/// Each finding that the author has worked on explains so many more.
const LINES_FOR_EACH_FINDING: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedCall {
    pub method: Method,
    pub excerpts: Vec<Excerpt>,
    /// The numbers of the findings that it rules on.
    pub findings: Vec<FindingId>,
}

/// What one reviewer has read of the change in earlier rounds. Files are known by their position.
#[derive(Default)]
pub struct Memory {
    /// For each file of which it has read an earlier version on the same base, the edits since.
    pub edits: HashMap<usize, Arc<Edits>>,
    /// The files that it has read just as they are now.
    pub has_read: HashSet<usize>,
    /// It took part in a round that raised a finding of this change, on whatever base.
    pub has_raised: bool,
}

/// What a section has for a reviewer to do.
pub struct Workload<'a> {
    pub files: &'a [ShownFile],
    /// What a reviewer that is new to the change has to be shown.
    pub excerpts: &'a [Excerpt],
    /// The findings to rule on, in groups that each fit a prompt.
    pub groups: Vec<Vec<FindingId>>,
    /// How many of those have had one of their own files edited, or are marked as fixed.
    pub worked_on: usize,
    pub call_bytes: usize,
}

impl Workload<'_> {
    /// The last call with a diff rules on the first group. Each further group takes a call with no diff.
    pub fn calls(self, memory: &Memory) -> Vec<PlannedCall> {
        let mut excerpts =
            Vec::from_iter(self.excerpts.iter().map(
                |excerpt| match memory.edits.get(&excerpt.file) {
                    Some(edits) => Excerpt::of_edits(excerpt.file, edits),
                    None => excerpt.clone(),
                },
            ));
        // Several missing parts of one file have all become its edits.
        excerpts.dedup();
        let method = self.method(&excerpts, memory);
        let shares = excerpt::into_calls(self.files, &excerpts, self.call_bytes);
        let mut groups = self.groups.into_iter();
        let first_group = if shares.is_empty() { None } else { groups.next() };
        let mut calls = PlannedCall::in_turn(method, shares, first_group.unwrap_or_default());
        calls.extend(groups.map(PlannedCall::for_rulings));
        calls
    }

    fn method(&self, excerpts: &[Excerpt], memory: &Memory) -> Method {
        let knows_change = excerpts.iter().any(|excerpt| excerpt.edits.is_some())
            || !self.groups.is_empty() && memory.has_raised;
        let (mut in_edits, mut in_new_files) = (0, 0);
        for excerpt in excerpts.iter().filter(|excerpt| !memory.has_read.contains(&excerpt.file)) {
            let file = &self.files[excerpt.file];
            match &excerpt.edits {
                Some(edits) => in_edits += edits.changed_lines,
                None if file.omitted.is_none() => in_new_files += file.changed_lines,
                None => {}
            }
        }
        let explained = LINES_WITHOUT_FINDING + self.worked_on * LINES_FOR_EACH_FINDING;
        let is_new_work =
            in_new_files > LINES_WITHOUT_FINDING || in_edits + in_new_files > explained;
        if knows_change && !is_new_work { Method::LaterRound } else { Method::FirstRound }
    }
}

impl PlannedCall {
    /// A call with no diff, in which the reviewer reads the code with its tools.
    pub fn for_rulings(findings: Vec<FindingId>) -> Self {
        Self { method: Method::LaterRound, excerpts: Vec::new(), findings }
    }

    /// The same work as calls of about half the size, if it can be split.
    pub fn halved(&self, files: &[ShownFile]) -> Vec<Self> {
        Self::in_turn(self.method, excerpt::halved(files, &self.excerpts), self.findings.clone())
    }

    /// A call for each share of the diff. The last one rules on the findings, since the whole fix has been
    /// read by then.
    fn in_turn(method: Method, shares: Vec<Vec<Excerpt>>, findings: Vec<FindingId>) -> Vec<Self> {
        let call = |excerpts| Self { method, excerpts, findings: Vec::new() };
        let mut calls = Vec::from_iter(shares.into_iter().map(call));
        if let Some(last) = calls.last_mut() {
            last.findings = findings;
        }
        calls
    }
}
