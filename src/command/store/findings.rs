//! The stored findings. None is ever removed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::Store;
use super::database::{execute, select};
use crate::domain::error::Result;
use crate::domain::finding::{Finding, FindingId};
use crate::domain::ledger::Ledger;
use crate::domain::path::RepoPath;

impl Store {
    /// The findings that may be in a change of these paths, in order: those that depend on one of
    /// them, and those that are unsettled and were not fixed before `fixed_since`.
    pub fn findings_near<'p>(
        &self,
        paths: impl Iterator<Item = &'p RepoPath>,
        fixed_since: Timestamp,
    ) -> Result<Vec<Finding>> {
        self.query(|database| {
            let unsettled = "SELECT json FROM findings WHERE NOT is_settled AND fixed IS NULL \
                UNION ALL SELECT json FROM findings WHERE NOT is_settled AND fixed > ?";
            let mut found: Vec<Finding> = select(database, unsettled, [fixed_since.as_second()])?;
            let by_path = "SELECT json FROM findings WHERE number IN \
                (SELECT finding FROM finding_paths WHERE path IN (SELECT value FROM json_each(?)))";
            found.extend(select(
                database,
                by_path,
                [serde_json::to_string(&Vec::from_iter(paths))?],
            )?);
            let by_number = BTreeMap::from_iter(found.into_iter().map(|one| (one.number, one)));
            Ok(by_number.into_values().collect())
        })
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
    let fixed = (!finding.fixes.is_empty()).then(|| finding.updated.as_second());
    let values = params![
        finding.number.0,
        finding.settlement.is_some(),
        fixed,
        serde_json::to_string(finding)?
    ];
    execute(database, "REPLACE INTO findings VALUES (?, ?, ?, ?)", values)?;
    for path in finding.paths() {
        let values = params![path.as_str(), finding.number.0];
        execute(database, "INSERT OR IGNORE INTO finding_paths VALUES (?, ?)", values)?;
    }
    Ok(())
}
