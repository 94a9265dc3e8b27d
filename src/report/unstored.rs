//! A verdict that was paid for, and that the ledger did not take. It is printed once, and is no pass.

use serde::Serialize;

use crate::base::reviewer_id::ReviewerId;
use crate::finding::statement::Statement;

#[derive(Clone, Serialize)]
pub struct UnstoredVerdict {
    pub section: String,
    pub reviewer: ReviewerId,
    pub summary: String,
    /// They have no ids, since the ledger gives those.
    pub findings: Vec<Statement>,
    pub rulings: Vec<UnstoredRuling>,
    pub recorded_not_built: Vec<String>,
    /// The file that holds the reviewer's output.
    pub capture: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct UnstoredRuling {
    pub id: String,
    /// `fixed` or `holds`.
    pub ruling: &'static str,
    pub why: String,
}
