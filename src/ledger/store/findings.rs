//! The stored findings. None is ever removed.

use rusqlite::{Connection, params};

use super::Store;
use super::database::{execute, select};
use crate::base::error::Result;
use crate::finding::lines::Line;
use crate::finding::work::Work;
use crate::finding::{Finding, FindingId};
use crate::ledger::Ledger;

impl Store {
    pub fn has_findings(&self) -> Result<bool> {
        let sql = "SELECT json_quote(number) FROM findings LIMIT 1";
        self.query(|database| Ok(!select::<FindingId>(database, sql, [])?.is_empty()))
    }

    /// The numbers of the findings that are listed under one of the keys.
    pub fn findings_under(&self, keys: &[Line]) -> Result<Vec<FindingId>> {
        let sql = "SELECT DISTINCT json_quote(finding) FROM json_each(?) CROSS JOIN finding_keys ON finding_keys.key = value";
        self.query(|database| select(database, sql, [serde_json::to_string(keys)?]))
    }

    /// As `findings_under`, each with the work in which it is open.
    pub fn work_under(&self, keys: &[Line]) -> Result<Vec<(FindingId, Vec<Work>)>> {
        let sql = "SELECT json_array(number, json -> '$.open_in') FROM findings WHERE number IN \
            (SELECT finding FROM json_each(?) CROSS JOIN finding_keys ON finding_keys.key = value)";
        self.query(|database| select(database, sql, [serde_json::to_string(keys)?]))
    }

    pub fn findings(&self, numbers: &[FindingId]) -> Result<Vec<Finding>> {
        self.query(|database| by_numbers(database, numbers))
    }

    pub fn every_finding(&self) -> Result<Vec<Finding>> {
        self.query(|database| select(database, "SELECT json FROM findings ORDER BY number", []))
    }
}

pub fn by_numbers(database: &Connection, numbers: &[FindingId]) -> Result<Vec<Finding>> {
    let sql = "SELECT json FROM findings WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number";
    select(database, sql, [serde_json::to_string(numbers)?])
}

/// Returns the numbers of those that have just been settled.
pub fn save_changed(
    database: &Connection,
    before: &Ledger,
    after: &Ledger,
) -> Result<Vec<FindingId>> {
    let mut settled = Vec::new();
    for finding in after.findings.iter().chain(&after.other_findings) {
        let mut earlier = before.findings.iter().chain(&before.other_findings);
        let earlier = earlier.find(|earlier| earlier.number == finding.number);
        if earlier != Some(finding) {
            save(database, finding)?;
        }
        if finding.settlement.is_some()
            && earlier.is_some_and(|earlier| earlier.settlement.is_none())
        {
            settled.push(finding.number);
        }
    }
    Ok(settled)
}

pub fn save(database: &Connection, finding: &Finding) -> Result<()> {
    let number = finding.number.0;
    execute(
        database,
        "REPLACE INTO findings VALUES (?, ?)",
        params![number, serde_json::to_string(finding)?],
    )?;
    execute(database, "DELETE FROM finding_keys WHERE finding = ?", [number])?;
    let values = params![number, serde_json::to_string(&finding.keys())?];
    execute(database, "INSERT INTO finding_keys SELECT value, ? FROM json_each(?)", values)
}
