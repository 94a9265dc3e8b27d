//! What one call of a reviewer is given.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::plan::Plan;
use crate::domain::excerpt::{self, Excerpt};
use crate::domain::finding::{Finding, FindingId, Status};
use crate::domain::ledger::{CROSS_CHECK, FileRecord, Ledger};
use crate::domain::path::RepoPath;
use crate::domain::prompt::{History, Part, SectionSummary};
use crate::domain::schedule::PlannedSection;
use crate::domain::shown::ShownFile;

#[derive(Clone)]
pub struct Assignment<'a> {
    plan: &'a Plan,
    /// `None` for the call across sections.
    pub section: Option<&'a PlannedSection>,
    pub excerpts: Vec<Excerpt>,
    pub attempt: Attempt,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    First,
    /// A part of a call that was too much for its model.
    Smaller,
}

impl<'a> Assignment<'a> {
    /// The calls that are planned for a section.
    pub fn of_section(plan: &'a Plan, section: &'a PlannedSection) -> Vec<Self> {
        let assignment = |excerpts: &Vec<Excerpt>| Self {
            plan,
            section: Some(section),
            excerpts: excerpts.clone(),
            attempt: Attempt::First,
        };
        section.calls.iter().map(assignment).collect()
    }

    pub fn cross_check(plan: &'a Plan) -> Self {
        Self { plan, section: None, excerpts: Vec::new(), attempt: Attempt::First }
    }

    pub fn in_smaller_parts(&self) -> Vec<Self> {
        let halves = excerpt::halved(self.plan.files(), &self.excerpts).into_iter();
        halves
            .map(|excerpts| Self { excerpts, attempt: Attempt::Smaller, ..self.clone() })
            .collect()
    }

    pub fn name(&self) -> &'a str {
        self.section.map_or(CROSS_CHECK, |section| &section.name)
    }

    fn files(&self) -> impl Iterator<Item = &'a ShownFile> {
        self.excerpts.iter().map(|excerpt| &self.plan.files()[excerpt.file])
    }

    /// The numbers of the open findings that the reviewer checks: those whose fix these files could hold.
    pub fn findings(&self) -> Vec<FindingId> {
        let open = self
            .plan
            .ledger
            .open_findings()
            .filter(|finding| !self.plan.of_others.contains(&finding.number));
        open.filter(|finding| self.may_hold_fix(finding)).map(|finding| finding.number).collect()
    }

    /// Whether this call's files could hold the fix. One outside the finding's own file may be in any
    /// file of its section.
    fn may_hold_fix(&self, finding: &Finding) -> bool {
        let is_own = |file: &ShownFile| Some(file.path()) == finding.path();
        if self.files().any(is_own) {
            return true;
        }
        self.section.is_some_and(|section| section.findings.contains(&finding.number))
            && (finding.marked_fixed || !self.plan.files().iter().any(is_own))
    }

    /// What the prompt asks of this call.
    pub fn part<'l>(&self, ledger: &'l Ledger) -> Part<'l>
    where
        'a: 'l,
    {
        if self.section.is_none() {
            return Part::CrossCheck(summaries(self.plan, ledger));
        }
        let (files, briefing) = (self.plan.files(), &self.plan.briefing);
        Part::Files {
            paths: self.files().flat_map(|file| file.change.paths()).collect(),
            is_whole_change: self.excerpts.len() + briefing.brief.excluded.len()
                >= briefing.brief.all_changes.len()
                && self.excerpts.iter().all(|excerpt| excerpt.is_whole(files)),
        }
    }

    /// What the reviewer is told about earlier findings.
    pub fn history<'l>(&self, ledger: &'l Ledger) -> History<'l> {
        let paths: HashSet<&RepoPath> = self.files().map(ShownFile::path).collect();
        let asked: HashSet<FindingId> = self.findings().into_iter().collect();
        let mut history = History { decided: &ledger.branch.decided, ..History::default() };
        for finding in &ledger.findings {
            let list = match finding.status() {
                _ if self.plan.brief().guarded.covers_finding(finding) => continue,
                Status::Fixed => continue,
                Status::Open if !asked.contains(&finding.number) => &mut history.open_elsewhere,
                Status::Open if finding.may_be_fixed_in(&self.plan.content) => &mut history.fixes,
                Status::Open => &mut history.open,
                _ if finding.is_about_edited_code(&self.plan.content) => &mut history.outdated,
                _ if finding.path().is_some_and(|path| paths.contains(path)) => {
                    &mut history.settled
                }
                _ => &mut history.settled_elsewhere,
            };
            list.push(finding);
        }
        history
    }
}

/// What the reviewers of each section have concluded, in this round or an earlier one. That includes
/// the sections for which the call is owed, and which `PATH` arguments now leave out.
fn summaries<'a>(plan: &'a Plan, ledger: &'a Ledger) -> Vec<SectionSummary<'a>> {
    let mut records = ledger.records_of(plan.member.as_ref());
    let mut by_section: BTreeMap<&str, Vec<&FileRecord>> = BTreeMap::new();
    for section in &plan.schedule.sections {
        let own =
            section.files.iter().filter_map(|file| records.remove(&plan.files()[*file].change));
        by_section.entry(&section.name).or_default().extend(own);
    }
    for record in ledger.files.iter().filter(|record| record.awaits_cross_check) {
        if record.member == plan.member && records.contains_key(&record.change) {
            by_section.entry(&record.section).or_default().push(record);
        }
    }
    let mut all = Vec::new();
    for (name, own) in by_section {
        let numbers = BTreeSet::from_iter(own.iter().map(|record| record.review));
        let reviews = numbers.into_iter().filter_map(|number| ledger.review(number));
        all.push(SectionSummary {
            name,
            paths: own.iter().map(|record| &record.change.path).collect(),
            summaries: reviews.map(|review| review.summary.as_str()).collect(),
        });
    }
    all
}
