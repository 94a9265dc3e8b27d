//! Several reviewers on one change: who checks which fix, and which findings belong together.

use super::finding::Finding;
use super::reviewer_id::ReviewerId;

/// Two reviewers seldom name the very same line for one defect.
const NEAR_LINES: u32 = 2;

/// Who reviews in one run.
#[derive(Clone, Debug, Default)]
pub struct Lineup {
    /// Two or more that each review the whole change; empty if there is only one.
    pub panel: Vec<ReviewerId>,
    /// Whether `--reviewer` has named them, now or in an earlier round.
    pub is_named: bool,
}

impl Lineup {
    /// Whether this reviewer's ruling can close the finding. A reviewer that missed a defect would
    /// miss a bad fix too, so only the user can put one in the place of a panel's member.
    pub fn may_check(&self, reviewer: &ReviewerId, finding: &Finding) -> bool {
        let raiser = &finding.statement.reviewer;
        reviewer == raiser
            || !self.panel.contains(raiser) && (self.is_named || !finding.is_of_panel)
    }
}

/// Whether both are open, and different reviewers have raised them at one place.
pub fn are_at_one_place(one: &Finding, other: &Finding) -> bool {
    let (first, second) = (&one.statement, &other.statement);
    let is_near = match (first.line, second.line) {
        (Some(first), Some(second)) => first.abs_diff(second) <= NEAR_LINES,
        (first, second) => first == second,
    };
    one.is_open()
        && other.is_open()
        && first.reviewer != second.reviewer
        && first.path.is_some()
        && first.path == second.path
        && is_near
}

/// A section's name, and in a panel whose it is.
pub fn section_title(name: &str, member: Option<&ReviewerId>) -> String {
    member.map_or_else(|| name.to_owned(), |member| format!("{name} ({member})"))
}
