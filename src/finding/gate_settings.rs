//! What the base's settings let through the gate.

use serde::{Deserialize, Serialize};

use super::Finding;
use super::details::{FindingDetails, Impact};
use super::loaded_change::ReviewedChange;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateSettings {
    pub allow_waive: bool,
    pub fail_on: FailOn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailOn {
    #[default]
    Any,
    Medium,
    Blocking,
}

impl Default for GateSettings {
    fn default() -> Self {
        Self { allow_waive: true, fail_on: FailOn::Any }
    }
}

impl GateSettings {
    /// Whether the finding keeps its change from converging.
    pub fn is_held_up_by(self, finding: &Finding) -> bool {
        finding.is_open()
            && !finding.is_in_base
            && self.needs_answer(&finding.details, finding.is_late)
    }

    /// A blocking finding always needs an answer. A low one that a later round raised never does,
    /// since each fix would otherwise bring a new nit, and the loop would not end.
    pub fn needs_answer(self, details: &FindingDetails, is_late: bool) -> bool {
        match (self.fail_on, details.counted_impact()) {
            _ if details.is_blocking() => true,
            (FailOn::Blocking, _) => false,
            (FailOn::Medium, impact) => impact != Impact::Low,
            (FailOn::Any, impact) => impact != Impact::Low || !is_late,
        }
    }

    /// Whether a ruling on the finding is worth a call that would otherwise not be made.
    pub fn is_worth_a_call(self, finding: &Finding) -> bool {
        self.is_held_up_by(finding) || finding.marked_fixed
    }

    /// Whether a review of `content` asks for a ruling on the finding.
    ///
    /// One that holds nothing up must not add to every prompt. It is asked about when its file is edited
    /// in its own change, and in a later change only when its very lines are.
    pub fn wants_ruling_on(self, finding: &Finding, content: &ReviewedChange) -> bool {
        let may_have_been_meant = finding.is_in_base
            || finding.is_edited_at_its_places(content)
                && (finding.was_seen_on_base_of(content) || finding.is_about_edited_code(content));
        finding.may_be_fixed_in(content) && (self.is_worth_a_call(finding) || may_have_been_meant)
    }
}
