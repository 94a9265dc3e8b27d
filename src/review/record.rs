//! Storing a proven review: the only way in which a reading or a reviewer's finding enters the ledger.

use super::assignment::Assignment;
use super::round::{Round, SectionAnswer};
use crate::base::error::Result;
use crate::engine::proof::Proven;
use crate::finding::details::FindingDetails;
use crate::finding::verdict::{Ruling, ruling_on};
use crate::finding::{Finding, FindingId};
use crate::ledger::recording::SectionReview;
use crate::ledger::{Rubric, StoredVerdict};

pub fn record(
    round: &Round<'_>,
    proven: &Proven<SectionAnswer>,
    assignment: &Assignment<'_>,
    rubric: Rubric,
) -> Result<()> {
    let Round { store, request, plan, .. } = round;
    let (answer, evidence) = (proven.answer(), proven.evidence());
    let due = assignment.section.iter().flat_map(|section| &section.due);
    let reviewer = evidence.reviewer.id();
    let reported = answer.said.findings.iter().zip(&answer.locations);
    // A pass that rests on an earlier reading has that reading's weaknesses too.
    let edits = assignment.call.excerpts.iter().filter_map(|excerpt| excerpt.edits.as_ref());
    let earlier = Vec::from_iter(edits.map(|edits| &edits.earlier));
    let mut unenforced = evidence.unenforced.clone();
    for gap in earlier.iter().flat_map(|review| &review.unenforced) {
        if !unenforced.contains(gap) {
            unenforced.push(gap.clone());
        }
    }
    let review = SectionReview {
        member: plan.member.clone(),
        section: assignment.name().to_owned(),
        readings: evidence.readings.clone(),
        part: evidence.part.clone(),
        due: due.map(|file| plan.files()[*file].change.clone()).collect(),
        all_details: reported
            .map(|(finding, at)| FindingDetails::new(finding, at, reviewer.clone()))
            .collect(),
        method: assignment.call.method,
        rulings: rulings(proven, assignment),
        awaits_cross_check: plan.schedule.has_cross_check,
        review: StoredVerdict {
            number: 0,
            reviewer,
            model: evidence.model.clone(),
            effort: evidence.effort.clone(),
            asked_model: evidence.asked_model.clone(),
            branch: Some(store.branch.clone()),
            capture: evidence.capture.clone().unwrap_or_default(),
            summary: answer.said.summary.clone(),
            recorded_not_built: answer.said.recorded_not_built.clone(),
            thin: evidence.had_no_tools || earlier.iter().any(|review| review.thin),
            confinement: evidence.confinement,
            unenforced,
            rubric,
            context: request.context_digest(),
        },
    };
    // These are not the run's, and the reviewer may have said them again.
    let is_said = |other: &&Finding| {
        let is_known = other.is_forgotten_on(&store.branch) || other.is_in_base;
        is_known && review.all_details.iter().any(|said| other.is_repeated_by(said, &plan.content))
    };
    let others = plan.ledger.other_findings.iter().filter(is_said);
    store.update_with(&Vec::from_iter(others.map(|finding| finding.number)), |ledger, now| {
        ledger.record(review, &plan.content, now);
        if assignment.section.is_none() && evidence.unproven.is_none() {
            ledger.end_cross_check(plan.member.as_ref());
        }
        Ok(())
    })
}

/// The rulings that count: those that were asked for, from a model that could see the code.
pub fn rulings(
    proven: &Proven<SectionAnswer>,
    assignment: &Assignment<'_>,
) -> Vec<(FindingId, Ruling)> {
    let evidence = proven.evidence();
    if evidence.unproven.is_some() || evidence.had_no_tools && assignment.call.excerpts.is_empty() {
        return Vec::new();
    }
    let given = &proven.answer().said.rulings;
    let asked = assignment.to_rule_on().into_iter();
    asked
        .filter_map(|finding| Some((finding.number, ruling_on(given, finding.id)?.clone())))
        .collect()
}
