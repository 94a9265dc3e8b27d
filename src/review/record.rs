//! Stores a proven verdict in the ledger.
//!
//! This is the only way for a file to be marked as read, or for a reviewer's finding or ruling to
//! be stored. It takes a [`Proven`], which only the engine can construct.

use super::assignment::Assignment;
use super::round::{Round, SectionReply, Shared};
use crate::base::error::Result;
use crate::engine::proof::Proven;
use crate::finding::verdict::{Ruling, ruling_on};
use crate::finding::{Finding, FindingId};
use crate::ledger::recording::SectionReview;
use crate::ledger::{Rubric, StoredVerdict};

/// Stores the verdict of one call, with its files' results, findings and rulings, in one
/// transaction.
pub fn record(
    round: &Round<'_>,
    proven: &Proven<SectionReply>,
    assignment: &Assignment<'_>,
    rubric: Rubric,
) -> Result<()> {
    let Round { shared: Shared { store, .. }, request, plan, .. } = round;
    let (answer, evidence) = (proven.answer(), proven.evidence());
    let due = assignment.section.iter().flat_map(|section| &section.due);
    // If this call got only edits, the pass depends on the earlier calls too, and so inherits their
    // missing protections.
    let edits = assignment.call.excerpts.iter().filter_map(|excerpt| excerpt.edits.as_ref());
    let earlier = Vec::from_iter(edits.map(|edits| &edits.earlier));
    let mut unenforced = evidence.unenforced.clone();
    for gap in earlier.iter().flat_map(|verdict| &verdict.unenforced) {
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
        all_details: answer.findings(evidence.reviewer),
        method: assignment.call.method,
        rulings: rulings(proven, assignment),
        awaits_cross_check: plan.schedule.has_cross_check,
        review: StoredVerdict {
            number: 0,
            reviewer: evidence.reviewer.id(),
            model: evidence.model.clone(),
            effort: evidence.effort.clone(),
            asked_model: evidence.asked_model.clone(),
            branch: Some(store.branch.clone()),
            capture: evidence.capture.clone().unwrap_or_default(),
            summary: answer.verdict.summary.clone(),
            recorded_not_built: answer.verdict.recorded_not_built.clone(),
            thin: evidence.had_no_tools || earlier.iter().any(|verdict| verdict.thin),
            confinement: evidence.confinement,
            unenforced,
            rubric,
            context: request.context_digest(),
        },
    };
    // The review has left out the findings that `--fresh` discarded, and those about the base. Load
    // the ones that the reviewer has reported again, so that the ledger recognises them.
    let is_reported_again = |other: &&Finding| {
        let is_known = other.is_forgotten_on(&store.branch) || other.is_in_base;
        is_known && review.all_details.iter().any(|new| other.is_repeated_by(new, &plan.reviewed))
    };
    let others = plan.ledger.other_findings.iter().filter(is_reported_again);
    store.update_with(&Vec::from_iter(others.map(|finding| finding.number)), |ledger, now| {
        ledger.record(review, &plan.reviewed, now);
        if assignment.section.is_none() && evidence.unproven.is_none() {
            ledger.end_cross_check(plan.member.as_ref());
        }
        Ok(())
    })
}

/// The rulings that count: those that were asked for, in a proven verdict, from a model that had
/// tools or a diff with which to see the code.
pub fn rulings(
    proven: &Proven<SectionReply>,
    assignment: &Assignment<'_>,
) -> Vec<(FindingId, Ruling)> {
    let evidence = proven.evidence();
    if evidence.unproven.is_some() || evidence.had_no_tools && assignment.call.excerpts.is_empty() {
        return Vec::new();
    }
    let given = &proven.answer().verdict.rulings;
    let asked = assignment.to_rule_on().into_iter();
    asked
        .filter_map(|finding| Some((finding.number, ruling_on(given, finding.id)?.clone())))
        .collect()
}
