//! What the base's settings let through the gate.

use serde::{Deserialize, Serialize};

use super::finding::{Finding, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub allow_waive: bool,
    pub fail_on: FailOn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailOn {
    #[default]
    Any,
    Blocking,
}

impl Default for Policy {
    fn default() -> Self {
        Self { allow_waive: true, fail_on: FailOn::Any }
    }
}

impl Policy {
    /// Whether the finding keeps its change from converging.
    pub fn is_held_up_by(self, finding: &Finding) -> bool {
        finding.is_open() && self.fails_on(finding.statement.severity)
    }

    pub fn fails_on(self, severity: Severity) -> bool {
        self.fail_on == FailOn::Any || severity == Severity::Blocking
    }
}
