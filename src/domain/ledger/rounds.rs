//! How a round of review changes the ledger.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{
    CROSS_CHECK, FileRecord, KeptFlags, Ledger, PartsRead, Reading, Review, Run, RunEnding,
};
use crate::domain::change::FileChange;
use crate::domain::content::{Content, Present};
use crate::domain::finding::{
    Development, Finding, FindingId, Statement, Trace, assign_ids, repeated_findings,
};
use crate::domain::path::RepoPath;
use crate::domain::reviewer_id::ReviewerId;
use crate::domain::target::Kind;

/// What one call of a reviewer brought.
pub struct SectionReview {
    pub section: String,
    /// Its reviewer, if that is one of a panel.
    pub member: Option<ReviewerId>,
    pub review: Review,
    pub readings: Vec<(FileChange, Reading)>,
    /// What it was shown of the one file of which it had only a part.
    pub part: Option<(FileChange, PartsRead)>,
    /// The lock files that were skipped since their manifest has changed.
    pub locks_beside_manifests: Vec<FileChange>,
    /// The files that its section has to review in this round, in this call or another.
    pub due: Vec<FileChange>,
    pub statements: Vec<Statement>,
    /// The numbers of the findings that it was told to check.
    pub asked: Vec<FindingId>,
    /// Its round ends with a call across sections.
    pub awaits_cross_check: bool,
}

impl Ledger {
    /// Makes the findings those of the next run: the `traced` ones, by number, as they stand in
    /// its content, and for the record those that the work so far has fixed. `is_same_work` is
    /// `goes_on_in` of that content.
    pub fn take_findings(
        &mut self,
        traced: &HashMap<FindingId, Trace>,
        present: &Present,
        is_same_work: bool,
    ) {
        let earlier: HashSet<FindingId> =
            self.findings.iter().map(|finding| finding.number).collect();
        let mut all = std::mem::take(&mut self.findings);
        all.append(&mut self.other_findings);
        for mut finding in all {
            finding.development = None;
            let is_own = is_same_work && earlier.contains(&finding.number);
            if let Some(trace) = traced.get(&finding.number) {
                finding.follow(trace, present);
            } else if !is_own || finding.is_open() {
                continue;
            }
            let is_in_change = finding.paths().any(|path| present.is_changed(path));
            if is_own || finding.is_open() || !finding.is_fixed && is_in_change {
                self.findings.push(finding);
            } else {
                self.other_findings.push(finding);
            }
        }
        self.findings.sort_by_key(|finding| finding.number);
        assign_ids(self.findings.iter_mut().collect(), &self.branch.name);
    }

    /// `--fresh`: this branch forgets its decisions, its kept flags and every finding but the open
    /// blocking ones. Other branches keep them.
    pub fn forget(&mut self) {
        self.findings.iter_mut().for_each(|finding| finding.marked_fixed = false);
        for mut finding in
            self.findings.extract_if(.., |finding| finding.is_fixed || finding.can_be_forgotten())
        {
            if !finding.is_fixed {
                finding.forgotten_on.push(self.branch.name.clone());
            }
            self.other_findings.push(finding);
        }
        self.branch.decided.clear();
        self.branch.kept = KeptFlags::default();
        (self.run, self.files) = (None, Vec::new());
    }

    /// Whether `content` goes on with the change of the latest run, which has not converged or is
    /// the very same.
    pub fn goes_on_in(&self, content: &Content) -> bool {
        let Some(run) = &self.run else { return false };
        if self.branch.rounds.converged {
            return run.target.tree == content.tree;
        }
        run.files().flat_map(FileChange::paths).any(|path| content.present.is_changed(path))
    }

    /// Lets the count of rounds start again, for a change that has nothing to do with the last.
    pub fn restart_rounds(&mut self) {
        self.branch.rounds.restarted = self.branch.rounds.serial;
    }

    /// Whether another round may start.
    pub fn has_rounds_left(&self, max_rounds: u32) -> bool {
        self.branch.rounds.converged || self.round() < max_rounds
    }

    /// Makes `run` the latest. It is a round only if it calls a reviewer and one is left.
    pub fn begin(&mut self, mut run: Run, calls_reviewer: bool) {
        if !calls_reviewer {
            run.ending = Some(RunEnding::Completed);
        } else if self.has_rounds_left(run.max_rounds) {
            if std::mem::take(&mut self.branch.rounds.converged) {
                self.restart_rounds();
            }
            run.round = Some(self.branch.rounds.serial + 1);
        } else {
            run.ending = Some(RunEnding::RoundLimit);
        }
        let files: HashSet<&FileChange> = run.files().collect();
        let crossing =
            Vec::from_iter(run.sections.iter().filter(|section| section.name == CROSS_CHECK));
        self.clear_cross_check(|record| {
            files.contains(&record.change)
                && !crossing.iter().any(|section| section.member == record.member)
        });
        if run.target.kind == Kind::Branch {
            self.branch.open_branch.clone_from(&run.target.base_ref);
        }
        self.counters.run += 1;
        run.number = self.counters.run;
        self.branch.run = Some(run.number);
        self.run = Some(run);
    }

    /// Notes that the review stored last was the call across sections, and gave a verdict.
    pub fn end_cross_check(&mut self, member: Option<&ReviewerId>) {
        for section in self.run.iter_mut().flat_map(|run| &mut run.sections) {
            if section.name == CROSS_CHECK && section.member.as_ref() == member {
                section.review = Some(self.counters.review);
            }
        }
        self.clear_cross_check(|record| record.member.as_ref() == member);
    }

    fn clear_cross_check(&mut self, is_cleared: impl Fn(&FileRecord) -> bool) {
        for record in self.files.iter_mut().filter(|record| is_cleared(record)) {
            record.awaits_cross_check = false;
        }
    }

    /// Ends the latest run. One that failed does not count as a round.
    pub fn end(&mut self, ending: RunEnding) {
        if ending == RunEnding::Completed {
            self.branch.rounds.serial += 1;
        }
        if let Some(run) = &mut self.run {
            run.ending = Some(ending);
        }
    }

    /// Stores one call: its findings, its readings, and the fixes that it confirms.
    pub fn record(&mut self, mut call: SectionReview, content: &Content, now: Timestamp) {
        self.raise(std::mem::take(&mut call.statements), &call, content, now);
        self.counters.review += 1;
        let review = Review { number: self.counters.review, ..self.with_earlier_parts(&call) };
        self.reviews.push(review);
        self.store_readings(&call, now);

        let records = self.records_of(call.member.as_ref());
        let mut unread = HashSet::new();
        for file in &call.due {
            if records.get(file).is_none_or(|record| record.reading == Reading::Unread) {
                unread.insert(&file.path);
            }
        }
        self.close_fixed(&call, &unread, content, now);
    }

    /// Closes the findings that the reviewer was asked about and no longer raises, unless it
    /// left their fix `unread`.
    fn close_fixed(
        &mut self,
        call: &SectionReview,
        unread: &HashSet<&RepoPath>,
        content: &Content,
        now: Timestamp,
    ) {
        for finding in &mut self.findings {
            // One that was raised again has just been seen in this content, and so is not fixed.
            if !call.asked.contains(&finding.number) || !finding.may_be_fixed_in(content) {
                continue;
            }
            let saw_the_fix = match finding.path() {
                Some(path) if finding.is_fixed_in_own_file(content) => !unread.contains(path),
                _ => unread.is_empty(),
            };
            if saw_the_fix {
                finding.close(content);
                finding.checked_by = Some(call.review.reviewer.clone())
                    .filter(|checker| *checker != finding.statement.reviewer);
                (finding.development, finding.updated) = (Some(Development::Closed), now);
            }
        }
    }

    /// Enters each statement as a new finding, or as the repeat of a known one. The other findings
    /// are those that `--fresh` has discarded.
    fn raise(
        &mut self,
        said: Vec<Statement>,
        call: &SectionReview,
        content: &Content,
        now: Timestamp,
    ) {
        let statements = without_tags(said);
        // What two members of a panel say stays apart, so that each checks the fix of its own.
        let members =
            self.run.iter().flat_map(Run::members).filter(|member| *member != call.member.as_ref());
        let others = Vec::from_iter(members.flatten());
        let can_be_repeated = |finding: &Finding| {
            finding.is_settled() || !others.contains(&&finding.statement.reviewer)
        };
        let repeated = repeated_findings(&statements, &self.findings, can_be_repeated, content);
        let mut shown = Vec::from_iter(call.readings.iter().map(|(file, _)| file.clone()));
        if shown.is_empty() {
            shown.extend(self.run.iter().flat_map(Run::files).cloned());
        }
        let discarded = repeated_findings(&statements, &self.other_findings, |_| true, content);
        for (((_, statement), position), discarded) in
            statements.into_iter().zip(repeated).zip(discarded)
        {
            let position = position.unwrap_or_else(|| {
                self.counters.finding += 1;
                let number = FindingId(self.counters.finding);
                let mut finding =
                    Finding::new(number, statement.clone(), &call.section, &self.branch.name, now);
                finding.was_in_change =
                    finding.path().is_some_and(|path| content.present.is_changed(path));
                finding.is_of_panel = call.member.is_some();
                finding.replaces = discarded.map(|position| self.other_findings[position].number);
                finding.development = Some(Development::New);
                self.findings.push(finding);
                self.findings.len() - 1
            });
            let finding = &mut self.findings[position];
            if finding.development != Some(Development::New) {
                finding.development = Some(Development::Repeated);
            }
            finding.updated = now;
            finding.restate(statement, content);
            finding.sight(content, &shown);
        }
    }
}

/// Each statement's tag, and the statement without it. What is said twice of one place counts once.
fn without_tags(said: Vec<Statement>) -> Vec<(Option<FindingId>, Statement)> {
    let mut statements: Vec<(Option<FindingId>, Statement)> = Vec::new();
    for mut statement in said {
        let (tag, claim) = FindingId::split_tag(&statement.claim);
        statement.claim = claim.to_owned();
        let is_same = |(_, other): &(_, Statement)| {
            (&other.claim, &other.place) == (&statement.claim, &statement.place)
        };
        if !statements.iter().any(is_same) {
            statements.push((tag, statement));
        }
    }
    statements
}
