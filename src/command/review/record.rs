//! Storing a proven review: the only way in which a reading or a finding enters the ledger.

use super::Plan;
use super::assignment::{Assignment, FollowUp};
use super::task::SectionAnswer;
use crate::command::store::Store;
use crate::domain::error::Result;
use crate::domain::finding::Statement;
use crate::domain::ledger::{Reading, Review, Rubric, SectionReview};
use crate::engine::{Evidence, Proven};

/// What a stored call leaves to do.
pub struct Recorded {
    /// The assignment's files that are still unread, as positions in the plan's files.
    pub unread: Vec<usize>,
    pub is_thin: bool,
    pub findings: usize,
}

pub fn record(
    store: &Store,
    proven: &Proven<SectionAnswer>,
    assignment: &Assignment<'_>,
    plan: &Plan,
    rubric: Rubric,
) -> Result<Recorded> {
    let (answer, evidence) = (proven.answer(), proven.evidence());
    let is_thin = is_thin(evidence, assignment, plan);
    let review = SectionReview {
        section: assignment.section.name.clone(),
        readings: evidence.readings.clone(),
        statements: statements(proven),
        asked: assignment.findings.clone(),
        is_follow_up: assignment.follow_up.is_some(),
        review: Review {
            number: 0,
            reviewer: evidence.reviewer.id(),
            model: evidence.model.clone(),
            capture: evidence.capture.clone().unwrap_or_default(),
            summary: answer.summary.clone(),
            recorded_not_built: answer.recorded_not_built.clone(),
            thin: is_thin,
            confinement: evidence.confinement,
            unenforced: evidence.unenforced.clone(),
            rubric,
        },
    };
    store.update(|ledger, now| {
        ledger.record(review, &plan.content, now);
        let records = ledger.records();
        let mut unread = Vec::new();
        for &file in &assignment.files {
            let record = records.get(&plan.files[file].change);
            if record.is_none_or(|record| record.reading == Reading::Unread) {
                unread.push(file);
            }
        }
        Ok(Recorded { unread, is_thin, findings: answer.findings.len() })
    })
}

/// Whether the call had modified files, and the reviewer opened none of them.
fn is_thin(evidence: &Evidence, assignment: &Assignment<'_>, plan: &Plan) -> bool {
    // Such a follow-up says nothing of the modified files that were opened before it.
    if assignment.follow_up == Some(FollowUp::Unread) {
        return false;
    }
    let mut modified = assignment.diffs(plan);
    modified.retain(|file| file.needs_opening());
    !modified.is_empty() && !modified.iter().any(|file| evidence.opened.contains(file.path()))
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
            line: location.line,
            grounding: location.grounding,
            reviewer: proven.evidence().reviewer.id(),
        });
    }
    statements
}
