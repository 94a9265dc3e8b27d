//! What the user says with `resolve`.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::{FileRecord, Ledger, Reading};
use crate::finding::rule::{Presence, Trace};
use crate::finding::statement::Impact;
use crate::finding::{Decision, Finding, FindingId};

/// The findings that a decision is about.
pub enum Chosen {
    Ids(Vec<RangeInclusive<FindingId>>),
    /// The change's open findings of this impact, but never a blocking one.
    Impact(Impact),
}

impl Ledger {
    /// Applies the decision to every chosen finding, and returns those. `traced` says by number how the
    /// findings stand in the content as it is now, which may not be the run's. On an error the ledger must
    /// be discarded.
    pub fn decide(
        &mut self,
        chosen: &Chosen,
        decision: &Decision,
        traced: &HashMap<FindingId, Trace>,
        now: Timestamp,
    ) -> Result<Vec<Finding>, String> {
        for finding in &mut self.other_findings {
            match traced.get(&finding.number) {
                Some(trace) => finding.follow(trace),
                None => finding.is_fixed = finding.clone().out_of_context().is_fixed,
            }
        }
        let mut findings = self.all_findings();
        match chosen {
            Chosen::Ids(ranges) => keep_named(&mut findings, ranges)?,
            Chosen::Impact(impact) => keep_impact(&mut findings, *impact)?,
        }
        findings.sort_by_key(|finding| finding.id);
        for finding in &mut findings {
            finding.is_fixed &=
                traced.get(&finding.number).is_none_or(|trace| trace.presence == Presence::Fixed);
            finding.decide(decision)?;
            finding.log(decision.into(), now);
        }
        Ok(findings.into_iter().map(|finding| finding.clone()).collect())
    }

    /// Lets a waiver stand for a file that the run has left unread.
    pub fn take_waiver(&mut self, waiver: &FileRecord) {
        let Some(run) = &self.run else { return };
        if !run.files().any(|file| *file == waiver.change) {
            return;
        }
        for member in run.members() {
            let mut record =
                FileRecord { is_derived: true, member: member.cloned(), ..waiver.clone() };
            match self.files.iter_mut().find(|known| known.is_for(&waiver.change, member)) {
                Some(known) if matches!(known.reading, Reading::Unread | Reading::Waived(_)) => {
                    (record.section, record.review) = (known.section.clone(), known.review);
                    record.awaits_cross_check = known.awaits_cross_check;
                    *known = record;
                }
                Some(_) => {}
                None => self.files.push(record),
            }
        }
    }

    pub fn rule_out(&mut self, text: &str) {
        if !self.branch.decided.iter().any(|known| known == text) {
            self.branch.decided.push(text.to_owned());
        }
    }
}

fn keep_named(
    findings: &mut Vec<&mut Finding>,
    ranges: &[RangeInclusive<FindingId>],
) -> Result<(), String> {
    let mut ends = ranges.iter().flat_map(|range| [range.start(), range.end()]);
    if let Some(unknown) = ends.find(|id| !findings.iter().any(|finding| finding.id == **id)) {
        return Err(format!(
            "there is no finding {unknown} on this change; `rubber-duck status` lists them"
        ));
    }
    findings.retain(|finding| ranges.iter().any(|range| range.contains(&finding.id)));
    Ok(())
}

fn keep_impact(findings: &mut Vec<&mut Finding>, impact: Impact) -> Result<(), String> {
    findings.retain(|finding| {
        let statement = &finding.statement;
        finding.is_open()
            && !finding.is_in_base
            && !statement.is_blocking()
            && statement.counted_impact() == impact
    });
    if findings.is_empty() {
        return Err(format!(
            "this change has no open finding of {} impact that is not blocking; `rubber-duck status` lists them, and a blocking one is answered by its id",
            impact.name()
        ));
    }
    Ok(())
}
