//! What one call of a reviewer is given.

use super::plan::{Plan, PlannedSection};
use crate::domain::change::FileDiff;
use crate::domain::finding::{Finding, FindingId};

pub struct Assignment<'a> {
    pub section: &'a PlannedSection,
    /// Positions in the plan's files.
    pub files: Vec<usize>,
    /// The open findings that the reviewer checks.
    pub findings: Vec<FindingId>,
    pub follow_up: Option<FollowUp>,
}

/// Why files get a second look.
#[derive(Clone, Copy, PartialEq)]
pub enum FollowUp {
    Unread,
    /// The reviewer opened none of the modified files.
    Thin,
}

impl FollowUp {
    pub fn for_prompt(self) -> &'static str {
        match self {
            Self::Unread => {
                "This is a follow-up. An earlier reviewer of this change left the files below unread."
            }
            Self::Thin => {
                "This is a follow-up. An earlier reviewer did not open the modified files below. Read the diff, then open each of them."
            }
        }
    }
}

impl<'a> Assignment<'a> {
    pub fn whole(section: &'a PlannedSection) -> Self {
        Self {
            section,
            files: section.files.clone(),
            findings: section.findings.clone(),
            follow_up: None,
        }
    }

    pub fn follow_up(
        section: &'a PlannedSection,
        files: Vec<usize>,
        plan: &Plan,
        why: FollowUp,
    ) -> Self {
        let mut assignment = Self { section, files, findings: Vec::new(), follow_up: Some(why) };
        for finding in plan.ledger.open_findings() {
            if assignment.may_hold_fix(finding, plan) {
                assignment.findings.push(finding.id);
            }
        }
        assignment
    }

    pub fn diffs<'p>(&self, plan: &'p Plan) -> Vec<&'p FileDiff> {
        self.files.iter().map(|file| &plan.files[*file]).collect()
    }

    /// Whether these files could hold the finding's fix. A fix outside the finding's own file
    /// may be in any file of its section.
    fn may_hold_fix(&self, finding: &Finding, plan: &Plan) -> bool {
        let own_file = finding.path().and_then(|path| plan.position(path));
        if own_file.is_some_and(|file| self.files.contains(&file)) {
            return true;
        }
        self.section.findings.contains(&finding.id) && (finding.marked_fixed || own_file.is_none())
    }
}
