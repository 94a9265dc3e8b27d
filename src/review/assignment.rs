//! One call of a round, with what it needs to write its instructions.
//!
//! The schedule says which diff and which findings a call has. An [`Assignment`] adds what depends
//! on the ledger at the moment of the call: the findings that earlier calls have raised, and for
//! the call across sections, the summary of each section.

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

/// One call that a reviewer is to make.
#[derive(Clone)]
pub struct Assignment<'a> {
    plan: &'a Plan,
    /// `None` for the call across sections.
    pub section: Option<&'a PlannedSection>,
    pub call: PlannedCall,
    pub purpose: CallPurpose,
}

/// Why a call is made. Only a `Planned` call may be split, and a call for omitted rulings is not
/// followed by another, so the extra calls come to an end.
#[derive(Clone, Copy, PartialEq)]
pub enum CallPurpose {
    Planned,
    /// A part of a call that was too much for its model.
    Smaller,
    /// The call asks for the rulings that a verdict has omitted.
    OmittedRulings,
}

impl<'a> Assignment<'a> {
    /// The calls that `reviewer` makes for a section, or with `None` the call across sections.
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

    /// The same work as calls of about half the size.
    pub fn in_smaller_parts(&self) -> Vec<Self> {
        let halves = self.call.halved(self.plan.files()).into_iter();
        halves.map(|call| Self { call, purpose: CallPurpose::Smaller, ..*self }).collect()
    }

    /// A call with no diff that asks for the `omitted` rulings.
    pub fn for_omitted_rulings(&self, omitted: Vec<FindingId>) -> Self {
        Self {
            call: PlannedCall::for_rulings(omitted),
            purpose: CallPurpose::OmittedRulings,
            ..*self
        }
    }

    /// The name of the call's section.
    pub fn name(&self) -> &'a str {
        self.section.map_or(CROSS_CHECK, |section| &section.name)
    }

    fn files(&self) -> impl Iterator<Item = &'a ShownFile> {
        self.call.excerpts.iter().map(|excerpt| &self.plan.files()[excerpt.file])
    }

    /// The findings on which the call rules, as they were when the round began.
    pub fn to_rule_on(&self) -> Vec<&'a Finding> {
        let findings = &self.plan.ledger.findings;
        let find = |number: &FindingId| findings.iter().find(|finding| finding.number == *number);
        self.call.findings.iter().filter_map(find).collect()
    }

    /// The prompt without the diff. `ledger` has the findings that earlier calls have raised.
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
                && !self.plan.brief().deny_filter.denies_finding(finding)
        }));
        // The prompt may have no space for all, so those in this call's files come first, and then
        // the most recent.
        others.sort_by_key(|finding| {
            Reverse((finding.path().is_some_and(|path| paths.contains(path)), finding.number))
        });
        let (open, settled) = others.into_iter().partition(|finding| finding.is_open());
        let replays = ledger.findings.iter().filter_map(|finding| {
            let reproduction = finding.details.reproduction.as_ref()?;
            Some((finding.number, reproduction.replay_on(&self.plan.reviewed.tree)?.ending))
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

/// What the reviewer concluded about each section, in this round or an earlier one, for the call
/// across sections. That includes sections outside the `PATH` arguments that still need this call.
fn summaries<'a>(plan: &'a Plan, ledger: &'a BranchLedger) -> Vec<SectionSummary<'a>> {
    let mut results = ledger.records_of(plan.member.as_ref());
    let mut by_section: BTreeMap<&str, Vec<&FileResult>> = BTreeMap::new();
    for section in &plan.schedule.sections {
        let own =
            section.files.iter().filter_map(|file| results.remove(&plan.files()[*file].change));
        by_section.entry(&section.name).or_default().extend(own);
    }
    for result in ledger.files.iter().filter(|result| result.awaits_cross_check) {
        if result.member == plan.member && results.contains_key(&result.change) {
            by_section.entry(&result.section).or_default().push(result);
        }
    }
    let mut all = Vec::new();
    for (name, own) in by_section {
        let numbers = BTreeSet::from_iter(own.iter().map(|result| result.review));
        let verdicts = numbers.into_iter().filter_map(|number| ledger.review(number));
        all.push(SectionSummary {
            name,
            paths: own.iter().map(|result| &result.change.path).collect(),
            summaries: verdicts.map(|verdict| verdict.summary.as_str()).collect(),
        });
    }
    all
}
