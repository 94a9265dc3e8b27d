//! The sections of a round, and what each has still to review and to rule on.
//!
//! The calls in which one reviewer gets one section, and whether they are a first or a later round.
//!
//! A full review of the same code finds new nits every time, so a loop of full reviews does not end.
//! A reviewer that has read a file therefore gets only the edits since, and is told to check those.
//! Say round 1 reads a new file of 400 lines and raises F1, and the author rewrites one line. Round 2
//! is then one call with that line, its context and F1. Had the author also added 200 lines, they would
//! be shown as edits too, but reviewed by the method of a first round.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::Omission;
use crate::change::sections::{self, Member};
use crate::change::shown::{self, ShownFile};
use crate::engine::excerpt::{self, Edits, Excerpt};
use crate::finding::loaded_change::ReviewedChange;
use crate::finding::matching::GateSettings;
use crate::finding::{Finding, FindingId};
use crate::ledger::recording::Method;
use crate::ledger::{BranchLedger, FileResult, FileStatus, NO_REVIEW};

/// What a schedule is made from, beside the files.
pub struct Constraints<'a> {
    pub ledger: &'a BranchLedger,
    pub content: &'a ReviewedChange,
    /// The section that each file had in an earlier round.
    pub earlier: HashMap<RepoPath, String>,
    /// The section that `--section` gives each file.
    pub chosen: HashMap<RepoPath, String>,
    pub call_bytes: usize,
    /// Review again what has been reviewed.
    pub all: bool,
    /// A reviewer that was named, and gets what it has not seen.
    pub named: Option<&'a ReviewerId>,
    /// That reviewer, if it is one of a panel.
    pub member: Option<&'a ReviewerId>,
    /// The findings on which the reviewer is to rule.
    pub to_rule_on: Vec<&'a Finding>,
    pub policy: GateSettings,
    /// Whether `PATH` arguments leave part of the change out.
    pub is_limited: bool,
}

pub struct Schedule {
    pub sections: Vec<PlannedSection>,
    /// Whether the round ends with a call across the sections.
    pub has_cross_check: bool,
}

#[derive(Default)]
pub struct PlannedSection {
    pub name: String,
    /// Positions in the change's files.
    pub files: Vec<usize>,
    /// Those that go to a reviewer. The others are reviewed, and are not paid for again.
    pub due: Vec<usize>,
    /// The numbers of the findings on which its reviewer rules.
    pub findings: Vec<FindingId>,
    /// What a reviewer that is new to the change is shown of the files that are due.
    pub excerpts: Vec<Excerpt>,
}

impl PlannedSection {
    pub fn is_called(&self) -> bool {
        !self.excerpts.is_empty() || !self.findings.is_empty()
    }
}

impl Schedule {
    /// Also decides which deleted files are shown whole.
    pub fn new(files: &mut [ShownFile], constraints: &Constraints<'_>) -> Self {
        let by_change = constraints.ledger.records_of(constraints.member);
        let records = Vec::from_iter(files.iter().map(|file| by_change.get(&file.change).copied()));
        let mut is_due = Vec::new();
        for (file, record) in files.iter_mut().zip(&records) {
            let is_unseen = constraints.named.zip(*record).is_some_and(|(named, record)| {
                // A waiver stands for every member of a panel.
                let is_excused = constraints.member.is_some() && record.reading.is_waived();
                record.reviewer.as_ref() != Some(named) && !is_excused
            });
            let is_new = constraints.all || is_unseen || lacks_review(file, *record);
            is_due.push(is_new && !file.is_unreadable() && !file.is_encrypted());
            if !is_new && file.is_spare_deletion() && record.is_some_and(is_skipped) {
                file.omitted = Some(Omission::Deleted);
            }
        }
        let whole = split(files, &is_due, constraints, |file| file.shown_text().len());
        let cut = split(files, &is_due, constraints, ShownFile::least_bytes);
        let mut sections = if called(&cut) < called(&whole) { cut } else { whole };
        assign_findings(&mut sections, files, constraints);

        for section in &mut sections {
            shown::fill_with_deletions(files, &section.due, constraints.call_bytes);
            let excerpts = &mut section.excerpts;
            for &file in &section.due {
                let parts = records[file].and_then(|record| record.parts.as_ref());
                match parts.and_then(|parts| parts.missing_of(files[file].shown_text())) {
                    Some(spans) if !constraints.all => {
                        excerpts.extend(spans.into_iter().map(|span| Excerpt::part(file, span)));
                    }
                    _ => excerpts.push(Excerpt::whole(files, file)),
                }
            }
        }
        let has_cross_check =
            called(&sections) >= 2 || owes_cross_check(&sections, &records, constraints);
        Self { sections, has_cross_check }
    }
}

fn is_skipped(record: &FileResult) -> bool {
    matches!(record.reading, FileStatus::Skipped(_))
}

fn lacks_review(file: &ShownFile, record: Option<&FileResult>) -> bool {
    let Some(record) = record else { return true };
    match record.reading {
        FileStatus::Unread => true,
        // Such as a submodule whose commits have been fetched since.
        FileStatus::Skipped(_) => {
            !record.passed && file.omitted.is_none() && !file.is_spare_deletion()
        }
        FileStatus::Read | FileStatus::Waived(_) => false,
    }
}

fn called(sections: &[PlannedSection]) -> usize {
    sections.iter().filter(|section| !section.due.is_empty()).count()
}

/// The sections, when a file that is due takes `bytes` of a call.
fn split(
    files: &[ShownFile],
    is_due: &[bool],
    constraints: &Constraints<'_>,
    bytes: fn(&ShownFile) -> usize,
) -> Vec<PlannedSection> {
    let Constraints { earlier, chosen, call_bytes, .. } = constraints;
    let mut members = Vec::new();
    for (file, is_due) in files.iter().zip(is_due) {
        let weight = match is_due {
            _ if file.is_unreadable() => usize::MAX,
            true => bytes(file),
            false => 0,
        };
        let section = earlier.get(file.path()).or(earlier.get(file.change.old_path()));
        members.push(Member { path: file.path(), weight, section: section.map(String::as_str) });
    }
    keep_to_one_section(&mut members, files, constraints);
    for member in &mut members {
        member.section = chosen.get(member.path).map(String::as_str).or(member.section);
    }
    let mut planned = Vec::new();
    for (name, own) in sections::split(&members, *call_bytes) {
        let due = own.iter().copied().filter(|file| is_due[*file]).collect();
        planned.push(PlannedSection { name, files: own, due, ..PlannedSection::default() });
    }
    save_calls_without_diff(&mut planned, &members, chosen);
    planned
}

/// Puts the files into one section if they fit, new ones included. Several earlier sections merge
/// only when the whole change fits, and the user has chosen none of them.
fn keep_to_one_section(
    members: &mut [Member<'_>],
    files: &[ShownFile],
    constraints: &Constraints<'_>,
) {
    let Constraints { ledger, call_bytes, .. } = *constraints;
    let mut ordinary = Vec::from_iter(members.iter_mut().filter(|file| file.weight <= call_bytes));
    let known = BTreeSet::from_iter(ordinary.iter().filter_map(|file| file.section));
    let fits = if known.len() == 1 {
        ordinary.iter().map(|file| file.weight).sum::<usize>() <= call_bytes
    } else {
        files.iter().map(ShownFile::least_bytes).sum::<usize>() <= call_bytes
            && !known.iter().any(|name| ledger.is_chosen_section(name))
    };
    if fits && let Some(name) = known.first() {
        ordinary.iter_mut().for_each(|file| file.section = Some(name));
    }
}

/// Moves the files of a call that would only name them to a section that is called anyway.
fn save_calls_without_diff(
    sections: &mut Vec<PlannedSection>,
    members: &[Member<'_>],
    chosen: &HashMap<RepoPath, String>,
) {
    let weight = |section: &PlannedSection| -> usize {
        section.due.iter().map(|file| members[*file].weight).sum()
    };
    let candidates = (0..sections.len()).filter(|number| !sections[*number].due.is_empty());
    let lightest = candidates.min_by_key(|number| {
        let weight = weight(&sections[*number]);
        (weight == 0, weight)
    });
    let Some(host) = lightest else { return };
    for number in 0..sections.len() {
        let section = &mut sections[number];
        if number == host
            || weight(section) > 0
            || chosen.values().any(|name| *name == section.name)
        {
            continue;
        }
        let moved = std::mem::take(&mut section.due);
        section.files.retain(|file| moved.binary_search(file).is_err());
        let host = &mut sections[host];
        for list in [&mut host.files, &mut host.due] {
            list.extend(&moved);
            list.sort_unstable();
        }
    }
    sections.retain(|section| !section.files.is_empty());
}

/// Gives each finding that needs a ruling to the section that is likeliest to hold its fix, and has the
/// reviewer shown that fix.
fn assign_findings(
    sections: &mut [PlannedSection],
    files: &[ShownFile],
    constraints: &Constraints<'_>,
) {
    let (content, policy) = (constraints.content, constraints.policy);
    let positions: HashMap<&RepoPath, usize> = files.iter().map(ShownFile::path).zip(0..).collect();
    let mut findings = constraints.to_rule_on.clone();
    // Those whose own file was edited decide which sections are called, so they go first.
    findings.sort_by_cached_key(|finding| {
        (!policy.is_worth_a_call(finding), !finding.own_file_changed(content))
    });
    for finding in findings {
        let own_file = finding.path().and_then(|path| positions.get(path)).copied();
        let is_out_of_reach = match own_file {
            Some(file) => files[file].is_unreadable(),
            None => {
                constraints.is_limited
                    && finding.path().is_some_and(|path| content.loaded.is_changed(path))
            }
        };
        if is_out_of_reach {
            continue;
        }
        let own_edit = own_file.filter(|_| finding.own_file_changed(content));
        let edited = match own_edit {
            Some(file) => vec![file],
            None => {
                let edits = finding.edits(content).iter();
                edits.filter_map(|file| positions.get(&file.path)).copied().collect()
            }
        };
        let edited_in = |section: &PlannedSection| {
            Vec::from_iter(edited.iter().filter(|file| section.files.contains(file)).copied())
        };
        let readable =
            sections.iter_mut().filter(|section| !files[section.files[0]].is_unreadable());
        let best = readable.min_by_key(|section| {
            (edited_in(section).is_empty(), section.due.is_empty(), section.name != finding.section)
        });
        let Some(section) =
            best.filter(|section| !section.due.is_empty() || policy.is_worth_a_call(finding))
        else {
            continue;
        };
        section.findings.push(finding.number);
        if own_edit.is_some() || section.due.is_empty() {
            section.due.extend(edited_in(section));
            section.due.sort_unstable();
            section.due.dedup();
        }
    }
}

/// Whether an earlier round's call across sections never gave a verdict, and the change still has
/// something for it to cross.
fn owes_cross_check(
    sections: &[PlannedSection],
    records: &[Option<&FileResult>],
    constraints: &Constraints<'_>,
) -> bool {
    let mut names = HashSet::new();
    for section in sections {
        for file in &section.files {
            if section.due.binary_search(file).is_ok() {
                names.insert(&section.name);
            } else if let Some(record) = records[*file]
                && record.review != NO_REVIEW
            {
                names.insert(&record.section);
            }
        }
    }
    records.iter().flatten().any(|record| record.awaits_cross_check)
        && (names.len() >= 2 || constraints.is_limited)
}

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
