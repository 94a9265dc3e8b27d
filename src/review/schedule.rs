//! Divides a review into sections, and each section into calls.
//!
//! A [`Schedule`] says which files need a review, groups them into sections, and gives each finding
//! that needs a ruling to one section. That is the same whichever reviewer makes the calls. A
//! [`Workload`] then turns one section into the calls for one reviewer, and decides whether they
//! are a first or a later round.
//!
//! Later rounds exist because a full review of the same code finds new low findings every time, so
//! a loop of full reviews does not end. A reviewer that has read a file therefore gets only the
//! edits since, and is told to check those. Say round 1 reads a new file of 400 lines and raises
//! F1, and the author rewrites one line. Round 2 is then one call with that line, its context and
//! F1. Had the author also added 200 lines, they would be sent as edits too, but with the
//! instructions of a first round.
//!
//! Throughout, a file is identified by its index in the change's list of `ShownFile`s.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::Omission;
use crate::change::sections::{self, FileToSplit};
use crate::change::shown::{self, ShownFile};
use crate::engine::excerpt::{self, Edits, Excerpt};
use crate::finding::loaded_change::ReviewedChange;
use crate::finding::matching::GateSettings;
use crate::finding::{Finding, FindingId};
use crate::ledger::recording::Method;
use crate::ledger::{BranchLedger, FileResult, FileStatus, NO_REVIEW};

/// The most added or removed lines that a later round takes with no finding to explain them. It is
/// also the most in files that the reviewer has not read. Anything larger is new work, and gets a
/// first round.
const LINES_WITHOUT_FINDING: usize = 50;
/// Each finding that the author has worked on raises the first of those limits by this much.
const LINES_FOR_EACH_FINDING: usize = 30;

/// The sections of a review.
pub struct Schedule {
    pub sections: Vec<PlannedSection>,
    /// Whether the round ends with a call across the sections.
    pub has_cross_check: bool,
}

/// A group of files that go to the reviewer together.
#[derive(Default)]
pub struct PlannedSection {
    pub name: String,
    /// All of the section's files.
    pub files: Vec<usize>,
    /// The files that are sent to the reviewer, in ascending order. The others keep their earlier
    /// result.
    pub due: Vec<usize>,
    /// The findings on which the section's reviewer rules.
    pub findings: Vec<FindingId>,
    /// The diff of the `due` files, as a reviewer gets it that has not read an earlier version.
    pub excerpts: Vec<Excerpt>,
}

/// What a schedule is made from, besides the files.
pub struct ScheduleInput<'a> {
    pub ledger: &'a BranchLedger,
    pub reviewed: &'a ReviewedChange,
    /// The section that each file had in an earlier round.
    pub earlier: HashMap<RepoPath, String>,
    /// The section that `--section` gives each file.
    pub chosen: HashMap<RepoPath, String>,
    pub call_bytes: usize,
    /// `--all`: review every file again.
    pub all: bool,
    /// The reviewer that has to read every file itself, if there is one.
    pub named: Option<&'a ReviewerId>,
    /// That reviewer, if it is a member of a panel.
    pub member: Option<&'a ReviewerId>,
    /// The findings on which the reviewer is to rule.
    pub to_rule_on: Vec<&'a Finding>,
    pub gate_settings: GateSettings,
    /// Whether `PATH` arguments leave part of the change out.
    pub is_limited: bool,
}

impl PlannedSection {
    /// Whether the section needs at least one call.
    pub fn is_called(&self) -> bool {
        !self.excerpts.is_empty() || !self.findings.is_empty()
    }
}

impl Schedule {
    /// Makes the schedule. It also marks in `files` which deleted files are sent in full, and which
    /// only with their first lines.
    pub fn new(files: &mut [ShownFile], input: &ScheduleInput<'_>) -> Self {
        let by_change = input.ledger.records_of(input.member);
        let results = Vec::from_iter(files.iter().map(|file| by_change.get(&file.change).copied()));
        let mut is_due = Vec::new();
        for (file, result) in files.iter_mut().zip(&results) {
            let was_read_by_another = input.named.zip(*result).is_some_and(|(named, result)| {
                // A waiver counts for every member of a panel.
                let is_waived_for_all = input.member.is_some() && result.reading.is_waived();
                result.reviewer.as_ref() != Some(named) && !is_waived_for_all
            });
            let is_new = input.all || was_read_by_another || lacks_review(file, *result);
            is_due.push(is_new && !file.is_unreadable() && !file.is_encrypted());
            if !is_new && file.is_spare_deletion() && result.is_some_and(is_skipped) {
                file.omitted = Some(Omission::Deleted);
            }
        }
        // Deleted files are counted in full, unless cutting them to their first lines saves a
        // section.
        let whole = split(files, &is_due, input, |file| file.shown_text().len());
        let cut = split(files, &is_due, input, ShownFile::least_bytes);
        let mut sections =
            if sections_to_review(&cut) < sections_to_review(&whole) { cut } else { whole };
        assign_findings(&mut sections, files, input);

        for section in &mut sections {
            shown::fill_with_deletions(files, &section.due, input.call_bytes);
            let excerpts = &mut section.excerpts;
            for &file in &section.due {
                // If earlier calls have read some parts of a large diff, send only the others.
                let parts = results[file].and_then(|result| result.parts.as_ref());
                match parts.and_then(|parts| parts.missing_of(files[file].shown_text())) {
                    Some(spans) if !input.all => {
                        excerpts.extend(spans.into_iter().map(|span| Excerpt::part(file, span)));
                    }
                    _ => excerpts.push(Excerpt::whole(files, file)),
                }
            }
        }
        let has_cross_check = sections_to_review(&sections) >= 2
            || still_needs_cross_check(&sections, &results, input);
        Self { sections, has_cross_check }
    }
}

fn is_skipped(result: &FileResult) -> bool {
    matches!(result.reading, FileStatus::Skipped(_))
}

/// Whether the file still needs a review, given its stored result.
fn lacks_review(file: &ShownFile, result: Option<&FileResult>) -> bool {
    let Some(result) = result else { return true };
    match result.reading {
        FileStatus::Unread => true,
        // A file that was skipped may have a diff by now, such as a submodule whose commits have
        // been fetched since.
        FileStatus::Skipped(_) => {
            !result.passed && file.omitted.is_none() && !file.is_spare_deletion()
        }
        FileStatus::Read | FileStatus::Waived(_) => false,
    }
}

/// How many sections have files to review.
fn sections_to_review(sections: &[PlannedSection]) -> usize {
    sections.iter().filter(|section| !section.due.is_empty()).count()
}

/// Groups the files into sections. `bytes` gives the space that a file takes in a call if it needs
/// a review.
fn split(
    files: &[ShownFile],
    is_due: &[bool],
    input: &ScheduleInput<'_>,
    bytes: fn(&ShownFile) -> usize,
) -> Vec<PlannedSection> {
    let ScheduleInput { earlier, chosen, call_bytes, .. } = input;
    let mut members = Vec::new();
    for (file, is_due) in files.iter().zip(is_due) {
        let weight = match is_due {
            // No call can take the file, so it must not share a section with others.
            _ if file.is_unreadable() => usize::MAX,
            true => bytes(file),
            false => 0,
        };
        let section = earlier.get(file.path()).or(earlier.get(file.change.old_path()));
        members.push(FileToSplit {
            path: file.path(),
            weight,
            section: section.map(String::as_str),
        });
    }
    keep_to_one_section(&mut members, files, input);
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
    members: &mut [FileToSplit<'_>],
    files: &[ShownFile],
    input: &ScheduleInput<'_>,
) {
    let ScheduleInput { ledger, call_bytes, .. } = *input;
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

/// Saves the call of a section that has no diff to send, such as one with only binary files. Its
/// files move to the smallest section that is called anyway. A section that `--section` has chosen
/// stays.
fn save_calls_without_diff(
    sections: &mut Vec<PlannedSection>,
    members: &[FileToSplit<'_>],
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

/// Gives each finding that needs a ruling to the section that most likely has its fix, and makes
/// sure that the reviewer gets the files with that fix.
fn assign_findings(
    sections: &mut [PlannedSection],
    files: &[ShownFile],
    input: &ScheduleInput<'_>,
) {
    let (reviewed, gate_settings) = (input.reviewed, input.gate_settings);
    let positions: HashMap<&RepoPath, usize> = files.iter().map(ShownFile::path).zip(0..).collect();
    let mut findings = input.to_rule_on.clone();
    // Findings that are worth a call go first, and of those the ones whose own file was edited.
    // They decide which sections are called, and the others can then join those calls.
    findings.sort_by_cached_key(|finding| {
        (!gate_settings.is_worth_a_call(finding), !finding.own_file_changed(reviewed))
    });
    for finding in findings {
        let own_file = finding.path().and_then(|path| positions.get(path)).copied();
        let is_out_of_reach = match own_file {
            Some(file) => files[file].is_unreadable(),
            None => {
                input.is_limited
                    && finding.path().is_some_and(|path| reviewed.loaded.is_changed(path))
            }
        };
        if is_out_of_reach {
            continue;
        }
        let own_edit = own_file.filter(|_| finding.own_file_changed(reviewed));
        let edited = match own_edit {
            Some(file) => vec![file],
            None => {
                let edits = finding.edits(reviewed).iter();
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
        let Some(section) = best
            .filter(|section| !section.due.is_empty() || gate_settings.is_worth_a_call(finding))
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

/// Whether an earlier round's call across sections never gave a verdict, and is still needed. It is
/// needed if the change still has several sections, or if `PATH` arguments may hide some.
fn still_needs_cross_check(
    sections: &[PlannedSection],
    results: &[Option<&FileResult>],
    input: &ScheduleInput<'_>,
) -> bool {
    let mut names = HashSet::new();
    for section in sections {
        for file in &section.files {
            if section.due.binary_search(file).is_ok() {
                names.insert(&section.name);
            } else if let Some(result) = results[*file]
                && result.review != NO_REVIEW
            {
                names.insert(&result.section);
            }
        }
    }
    results.iter().flatten().any(|result| result.awaits_cross_check)
        && (names.len() >= 2 || input.is_limited)
}

/// One call: its instructions (first or later round), its diff, and the findings to rule on.
#[derive(Clone, Debug, PartialEq)]
pub struct PlannedCall {
    pub method: Method,
    pub excerpts: Vec<Excerpt>,
    pub findings: Vec<FindingId>,
}

/// What one reviewer has read of the change in earlier rounds.
#[derive(Default)]
pub struct EarlierReads {
    /// For each file of which the reviewer has read an earlier version on the same base, the edits
    /// since.
    pub edits: HashMap<usize, Arc<Edits>>,
    /// The files that the reviewer has read exactly as they are now.
    pub has_read: HashSet<usize>,
    /// The reviewer took part in a review that raised a finding of this change, on any base.
    pub has_raised: bool,
}

/// What a section has for a reviewer to do.
pub struct Workload<'a> {
    pub files: &'a [ShownFile],
    /// The diff for a reviewer that has not read an earlier version.
    pub excerpts: &'a [Excerpt],
    /// The findings to rule on, in groups that each fit a prompt.
    pub groups: Vec<Vec<FindingId>>,
    /// How many of those findings have had one of their files edited, or are marked as fixed.
    pub worked_on: usize,
    pub call_bytes: usize,
}

impl Workload<'_> {
    /// The calls for one reviewer, given what it has read before. The last call with a diff rules
    /// on the first group of findings, and each further group gets a call with no diff.
    pub fn calls(self, reads: &EarlierReads) -> Vec<PlannedCall> {
        let mut excerpts =
            Vec::from_iter(self.excerpts.iter().map(
                |excerpt| match reads.edits.get(&excerpt.file) {
                    Some(edits) => Excerpt::of_edits(excerpt.file, edits),
                    None => excerpt.clone(),
                },
            ));
        // Several missing parts of one file have each been replaced by the same edits.
        excerpts.dedup();
        let method = self.method(&excerpts, reads);
        let shares = excerpt::into_calls(self.files, &excerpts, self.call_bytes);
        let mut groups = self.groups.into_iter();
        let first_group = if shares.is_empty() { None } else { groups.next() };
        let mut calls = PlannedCall::in_turn(method, shares, first_group.unwrap_or_default());
        calls.extend(groups.map(PlannedCall::for_rulings));
        calls
    }

    /// A later round if the reviewer knows the change, and the new lines are few enough to be
    /// fixes.
    fn method(&self, excerpts: &[Excerpt], reads: &EarlierReads) -> Method {
        let knows_change = excerpts.iter().any(|excerpt| excerpt.edits.is_some())
            || !self.groups.is_empty() && reads.has_raised;
        let (mut in_edits, mut in_new_files) = (0, 0);
        for excerpt in excerpts.iter().filter(|excerpt| !reads.has_read.contains(&excerpt.file)) {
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
    /// A call that has no diff and only asks for rulings. The reviewer reads the code with its
    /// tools.
    pub fn for_rulings(findings: Vec<FindingId>) -> Self {
        Self { method: Method::LaterRound, excerpts: Vec::new(), findings }
    }

    /// The same work as calls of about half the size, if it can be split.
    pub fn halved(&self, files: &[ShownFile]) -> Vec<Self> {
        Self::in_turn(self.method, excerpt::halved(files, &self.excerpts), self.findings.clone())
    }

    /// A call for each share of the diff. The last one rules on the findings, since the whole fix
    /// has been read by then.
    fn in_turn(method: Method, shares: Vec<Vec<Excerpt>>, findings: Vec<FindingId>) -> Vec<Self> {
        let call = |excerpts| Self { method, excerpts, findings: Vec::new() };
        let mut calls = Vec::from_iter(shares.into_iter().map(call));
        if let Some(last) = calls.last_mut() {
            last.findings = findings;
        }
        calls
    }
}
