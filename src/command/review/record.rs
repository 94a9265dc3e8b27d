//! Storing a proven review: the only way in which a reading or a finding enters the ledger.

use super::assignment::Assignment;
use super::round::Round;
use super::task::SectionAnswer;
use crate::domain::error::Result;
use crate::domain::finding::Statement;
use crate::domain::ledger::{Review, Rubric, SectionReview};
use crate::domain::skip::Omission;
use crate::engine::Proven;

pub fn record(
    round: &Round<'_>,
    proven: &Proven<SectionAnswer>,
    assignment: &Assignment<'_>,
    rubric: Rubric,
) -> Result<()> {
    let Round { store, request, plan, .. } = round;
    let (answer, evidence) = (proven.answer(), proven.evidence());
    let due = assignment.section.iter().flat_map(|section| &section.due);
    let locks = plan.files().iter().filter(|file| file.omitted == Some(Omission::Lock));
    // The plan was made for the first reviewer, and another may have taken over.
    let (lineup, reviewer) = (request.lineup(), evidence.reviewer.id());
    let mut asked = assignment.findings();
    for finding in plan.ledger.open_findings() {
        if !lineup.may_check(&reviewer, finding) {
            asked.retain(|number| *number != finding.number);
        }
    }
    let review = SectionReview {
        member: plan.member.clone(),
        locks_beside_manifests: locks.map(|file| file.change.clone()).collect(),
        section: assignment.name().to_owned(),
        readings: evidence.readings.clone(),
        part: evidence.part.clone(),
        due: due.map(|file| plan.files()[*file].change.clone()).collect(),
        statements: statements(proven),
        // The silence of a model that has lost its prompt shows no fix.
        asked: if evidence.lost_history { Vec::new() } else { asked },
        awaits_cross_check: plan.schedule.has_cross_check,
        review: Review {
            number: 0,
            reviewer,
            model: evidence.model.clone(),
            capture: evidence.capture.clone().unwrap_or_default(),
            summary: answer.summary.clone(),
            recorded_not_built: answer.recorded_not_built.clone(),
            thin: evidence.had_no_tools,
            confinement: evidence.confinement,
            unenforced: evidence.unenforced.clone(),
            rubric,
            context: request.context_digest(),
        },
    };
    let discarded =
        plan.ledger.other_findings.iter().filter(|finding| finding.is_forgotten_on(&store.branch));
    store.update_with(&Vec::from_iter(discarded.map(|finding| finding.number)), |ledger, now| {
        ledger.record(review, &plan.content, now);
        if assignment.section.is_none() && !evidence.lost_history {
            ledger.end_cross_check(plan.member.as_ref());
        }
        Ok(())
    })
}

fn statements(proven: &Proven<SectionAnswer>) -> Vec<Statement> {
    let mut statements = Vec::new();
    for (severity, remark, location) in &proven.answer().findings {
        statements.push(Statement {
            severity: *severity,
            place: remark.place.clone(),
            claim: remark.claim.clone(),
            evidence: remark.evidence.clone(),
            path: location.path.clone(),
            line: location.lines.map(|(first, _)| first),
            grounding: location.grounding,
            reviewer: proven.evidence().reviewer.id(),
        });
    }
    statements
}
