//! How `resolve` changes the ledger: answers to findings, waivers and decisions.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::{BranchLedger, FileResult, FileStatus};
use crate::finding::details::Impact;
use crate::finding::matching::{FindingMatch, Presence};
use crate::finding::{Finding, FindingId, UserAnswer};

/// The findings that an answer is for.
pub enum Chosen {
    Ids(Vec<RangeInclusive<FindingId>>),
    /// The change's open findings of this impact, but never a blocking one.
    Impact(Impact),
}

impl BranchLedger {
    /// Applies the user's answer to every chosen finding, and returns those findings.
    ///
    /// `matched` has each finding's match in the current change, by number. The user may have
    /// edited that change since the latest review. After an error, only some of the findings may
    /// have been changed, so the caller must not store the ledger.
    pub fn decide(
        &mut self,
        chosen: &Chosen,
        answer: &UserAnswer,
        matched: &HashMap<FindingId, FindingMatch>,
        now: Timestamp,
    ) -> Result<Vec<Finding>, String> {
        for finding in &mut self.other_findings {
            match matched.get(&finding.number) {
                Some(finding_match) => finding.follow(finding_match),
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
            // The user may have undone the fix since the review.
            finding.is_fixed &= matched
                .get(&finding.number)
                .is_none_or(|finding_match| finding_match.presence == Presence::Fixed);
            finding.apply_answer(answer)?;
            finding.log(answer.into(), now);
        }
        Ok(findings.into_iter().map(|finding| finding.clone()).collect())
    }

    /// Enters a waiver as the result of a file of the latest review, for each member of a panel. A
    /// file that was read or skipped keeps its result.
    pub fn take_waiver(&mut self, waiver: &FileResult) {
        let Some(run) = &self.run else { return };
        if !run.files().any(|file| *file == waiver.change) {
            return;
        }
        for member in run.members() {
            let mut result =
                FileResult { is_derived: true, member: member.cloned(), ..waiver.clone() };
            match self.files.iter_mut().find(|known| known.is_for(&waiver.change, member)) {
                Some(known)
                    if matches!(known.reading, FileStatus::Unread | FileStatus::Waived(_)) =>
                {
                    (result.section, result.review) = (known.section.clone(), known.review);
                    result.awaits_cross_check = known.awaits_cross_check;
                    *known = result;
                }
                Some(_) => {}
                None => self.files.push(result),
            }
        }
    }

    /// Adds a decision, unless the branch has it already.
    pub fn rule_out(&mut self, text: &str) {
        if !self.branch.decided.iter().any(|known| known == text) {
            self.branch.decided.push(text.to_owned());
        }
    }
}

/// Keeps the findings in these ranges. Both ends of each range must exist.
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
        let details = &finding.details;
        finding.is_open()
            && !finding.is_in_base
            && !details.is_blocking()
            && details.counted_impact() == impact
    });
    if findings.is_empty() {
        return Err(format!(
            "this change has no open finding of {} impact that is not blocking; `rubber-duck status` lists them, and a blocking one is answered by its id",
            impact.name()
        ));
    }
    Ok(())
}
