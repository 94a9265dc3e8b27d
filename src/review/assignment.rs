//! What one call of a reviewer is given.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::history::History;
use super::instructions::{Overview, Part, SectionSummary};
use super::plan::Plan;
use super::schedule::{PlannedCall, PlannedSection};
use crate::base::path::RepoPath;
use crate::change::prompt::Access;
use crate::change::shown::ShownFile;
use crate::finding::{Finding, FindingId};
use crate::ledger::{BranchLedger, CROSS_CHECK, FileResult};
use crate::reviewer::registry::Reviewer;

#[derive(Clone)]
pub struct Assignment<'a> {
    plan: &'a Plan,
    /// `None` for the call across sections.
    pub section: Option<&'a PlannedSection>,
    pub call: PlannedCall,
    pub purpose: CallPurpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallPurpose {
    Planned,
    /// A part of a call that was too much for its model.
    Smaller,
    /// It asks for the rulings that an answer has omitted.
    SentBack,
}

impl<'a> Assignment<'a> {
    /// The calls that this reviewer makes for a section, or with `None` across the sections.
    pub fn planned(
        plan: &'a Plan,
        section: Option<&'a PlannedSection>,
        reviewer: Option<Reviewer>,
    ) -> Vec<Self> {
        let calls = match section {
            Some(section) => plan.calls(section, reviewer),
            None => vec![plan.cross_check(reviewer)],
        };
        calls
            .into_iter()
            .map(|call| Self { plan, section, call, purpose: CallPurpose::Planned })
            .collect()
    }

    pub fn in_smaller_parts(&self) -> Vec<Self> {
        let halves = self.call.halved(self.plan.files()).into_iter();
        halves.map(|call| Self { call, purpose: CallPurpose::Smaller, ..*self }).collect()
    }

    pub fn sent_back(&self, omitted: Vec<FindingId>) -> Self {
        Self { call: PlannedCall::for_rulings(omitted), purpose: CallPurpose::SentBack, ..*self }
    }

    pub fn name(&self) -> &'a str {
        self.section.map_or(CROSS_CHECK, |section| &section.name)
    }

    fn files(&self) -> impl Iterator<Item = &'a ShownFile> {
        self.call.excerpts.iter().map(|excerpt| &self.plan.files()[excerpt.file])
    }

    /// The findings that it rules on, as they stood when the round began.
    pub fn to_rule_on(&self) -> Vec<&'a Finding> {
        let findings = &self.plan.ledger.findings;
        let find = |number: &FindingId| findings.iter().find(|finding| finding.number == *number);
        self.call.findings.iter().filter_map(find).collect()
    }

    /// The prompt up to the diff. `ledger` has what earlier calls have raised.
    pub fn instructions(
        &self,
        overview: &Overview<'_>,
        access: &Access,
        ledger: &BranchLedger,
    ) -> String {
        overview.instructions(
            access,
            self.call.method,
            &self.part(ledger),
            &self.history(ledger).render(),
        )
    }

    fn part<'l>(&self, ledger: &'l BranchLedger) -> Part<'l>
    where
        'a: 'l,
    {
        let (brief, excerpts) = (self.plan.brief(), &self.call.excerpts);
        if self.section.is_none() {
            return Part::CrossCheck(summaries(self.plan, ledger));
        }
        if excerpts.is_empty() {
            return Part::Rulings;
        }
        Part::Files {
            paths: self.files().flat_map(|file| file.change.paths()).collect(),
            is_whole_change: excerpts.len() + brief.excluded.len() >= brief.all_changes.len()
                && excerpts
                    .iter()
                    .all(|excerpt| excerpt.edits.is_none() && excerpt.is_whole(&brief.files)),
        }
    }

    fn history<'l>(&self, ledger: &'l BranchLedger) -> History<'l>
    where
        'a: 'l,
    {
        let paths: HashSet<&RepoPath> = self.files().map(ShownFile::path).collect();
        let mut others = Vec::from_iter(ledger.findings.iter().filter(|finding| {
            !finding.is_fixed
                && !self.call.findings.contains(&finding.number)
                && !self.plan.brief().deny_filter.covers_finding(finding)
        }));
        // Where there is no room for all, those in this call's files count most, and then the latest.
        others.sort_by_key(|finding| {
            Reverse((finding.path().is_some_and(|path| paths.contains(path)), finding.number))
        });
        let (open, settled) = others.into_iter().partition(|finding| finding.is_open());
        let replays = ledger.findings.iter().filter_map(|finding| {
            let reproduction = finding.details.reproduction.as_ref()?;
            Some((finding.number, reproduction.replay_on(&self.plan.content.tree)?.ending))
        });
        History {
            replays: replays.collect(),
            to_rule_on: self.to_rule_on(),
            open,
            settled,
            decided: &ledger.branch.decided,
            ..self.plan.empty_history()
        }
    }
}

/// What the reviewers of each section have concluded, in this round or an earlier one. That includes
/// the sections for which the call is owed, and which `PATH` arguments now leave out.
fn summaries<'a>(plan: &'a Plan, ledger: &'a BranchLedger) -> Vec<SectionSummary<'a>> {
    let mut records = ledger.records_of(plan.member.as_ref());
    let mut by_section: BTreeMap<&str, Vec<&FileResult>> = BTreeMap::new();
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
