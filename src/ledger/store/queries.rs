//! Lookups and small writes that go straight to the ledger's tables, without loading a
//! `BranchLedger`: for passes, for findings, and for the log of reviews.

use rusqlite::params;

use super::LedgerStore;
use super::database::{execute, find_damage, select};
use super::rows::{
    RunSummary, counters, findings_by_numbers, pass_key, save_counters, save_pass, save_summary,
    verdicts,
};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::FileChange;
use crate::change::target::Target;
use crate::finding::line_of_work::LineOfWork;
use crate::finding::lines::Line;
use crate::finding::{Finding, FindingId};
use crate::ledger::{BranchState, FileResult, StoredVerdict};

/// How many of the latest converged reviews of branches can cover a commit or a push.
const MOST_BRANCH_REVIEWS: u32 = 50;

/// A file result that is no pass yet, and the findings that keep its review from converging.
pub type StoredReading = (FileResult, Vec<FindingId>);

impl LedgerStore {
    /// For each change, the passes and denials that lead straight from its old version to its new
    /// one. No change may be a rename.
    pub fn direct_passes(&self, changes: &[FileChange]) -> Result<Vec<Vec<FileResult>>> {
        let sql = "SELECT json FROM passes WHERE path = ? AND old = ? AND new = ?";
        self.query(|database| {
            changes
                .iter()
                .map(|change| select(database, sql, pass_key(change, &self.track)))
                .collect()
        })
    }

    /// Whether a pass ends at the new version of any of these changes.
    pub fn has_pass_to_any(&self, changes: &[FileChange]) -> Result<bool> {
        let sql = "SELECT 'true' FROM passes WHERE path = ? AND new = ? LIMIT 1";
        self.query(|database| {
            for [path, _, new] in changes.iter().map(|change| pass_key(change, &self.track)) {
                if !select::<bool>(database, sql, [path, new])?.is_empty() {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// All passes of these paths, between whichever versions.
    pub fn passes_of(&self, paths: &[RepoPath]) -> Result<Vec<FileResult>> {
        let mut passes = self.passes_and_denials_of(paths)?;
        passes.retain(|pass| !pass.is_denial());
        Ok(passes)
    }

    /// As `passes_of`, with the denials too; see `FileResult::denial`.
    pub fn passes_and_denials_of(&self, paths: &[RepoPath]) -> Result<Vec<FileResult>> {
        let sql = "SELECT DISTINCT json FROM passes WHERE path IN (SELECT value FROM json_each(?))";
        self.query(|database| select(database, sql, [self.path_keys(paths)?]))
    }

    /// The results for these paths that are no passes yet, from the reviews of any branch.
    pub fn readings_of(&self, paths: &[&RepoPath]) -> Result<Vec<StoredReading>> {
        let sql = "SELECT '[' || readings.json || ',' || holding_up || ']' \
            FROM readings JOIN runs ON number = run WHERE path IN (SELECT value FROM json_each(?))";
        self.query(|database| select(database, sql, [self.path_keys(paths.iter().copied())?]))
    }

    /// A JSON list of the names under which these paths are stored on this handle's track.
    fn path_keys<'p>(&self, paths: impl IntoIterator<Item = &'p RepoPath>) -> Result<String> {
        let keys = Vec::from_iter(paths.into_iter().map(|path| self.track.key(path.as_str())));
        Ok(serde_json::to_string(&keys)?)
    }

    /// Each waiver, with the branch on which it was given.
    pub fn waivers(&self) -> Result<Vec<(FileResult, String)>> {
        let sql = "SELECT DISTINCT '[' || json || ',' || json_quote(waived_on) || ']' \
            FROM passes WHERE waived_on IS NOT NULL";
        self.query(|database| select(database, sql, []))
    }

    /// Stores waivers, denials, or passes that were carried over a rebase.
    pub fn add_passes(&self, passes: &[FileResult]) -> Result<()> {
        self.write(|database| {
            passes.iter().try_for_each(|pass| save_pass(database, pass, &self.branch, &self.track))
        })
    }

    /// Removes the waivers that were given for these changes on this branch.
    pub fn remove_waivers<'c>(&self, changes: impl Iterator<Item = &'c FileChange>) -> Result<()> {
        let sql = "DELETE FROM passes WHERE path = ? AND old = ? AND new = ? AND waived_on = ?";
        self.write(|database| {
            for [path, old, new] in changes
                .flat_map(FileChange::without_rename)
                .map(|half| pass_key(&half, &self.track))
            {
                execute(database, sql, params![path, old, new, self.branch])?;
            }
            Ok(())
        })
    }

    pub fn has_findings(&self) -> Result<bool> {
        let sql = "SELECT json_quote(number) FROM findings LIMIT 1";
        self.query(|database| Ok(!select::<FindingId>(database, sql, [])?.is_empty()))
    }

    /// The numbers of the findings that are listed under one of the keys.
    pub fn findings_under(&self, keys: &[Line]) -> Result<Vec<FindingId>> {
        let sql = "SELECT DISTINCT json_quote(finding) FROM json_each(?) CROSS JOIN finding_keys ON finding_keys.key = value";
        self.query(|database| select(database, sql, [serde_json::to_string(keys)?]))
    }

    /// As `findings_under`, with the lines of work in which each finding is open.
    pub fn lines_of_work_under(&self, keys: &[Line]) -> Result<Vec<(FindingId, Vec<LineOfWork>)>> {
        let sql = "SELECT json_array(number, json -> '$.open_in') FROM findings WHERE number IN \
            (SELECT finding FROM json_each(?) CROSS JOIN finding_keys ON finding_keys.key = value)";
        self.query(|database| select(database, sql, [serde_json::to_string(keys)?]))
    }

    pub fn findings(&self, numbers: &[FindingId]) -> Result<Vec<Finding>> {
        self.query(|database| findings_by_numbers(database, numbers))
    }

    pub fn every_finding(&self) -> Result<Vec<Finding>> {
        self.query(|database| select(database, "SELECT json FROM findings ORDER BY number", []))
    }

    /// The summary of every review and `ask`, the latest first.
    pub fn runs(&self) -> Result<Vec<RunSummary>> {
        self.query(|database| {
            select(database, "SELECT json FROM runs ORDER BY started DESC, number DESC", [])
        })
    }

    /// Stores the summary of a command that is no review, such as `ask`, under the next number.
    pub fn add_to_log(&self, summary: RunSummary) -> Result<()> {
        self.write(|database| {
            let mut counters = counters(database)?;
            counters.run += 1;
            save_counters(database, &counters)?;
            save_summary(database, &RunSummary { number: counters.run, ..summary })
        })
    }

    /// The targets of the latest converged reviews of whole branches, the latest first.
    pub fn converged_branch_reviews(&self) -> Result<Vec<Target>> {
        if !self.track.is_main() {
            return Ok(Vec::new());
        }
        let sql = "SELECT json_extract(json, '$.target') FROM runs WHERE is_branch_pass ORDER BY number DESC LIMIT ?";
        self.query(|database| select(database, sql, [MOST_BRANCH_REVIEWS]))
    }

    /// The verdicts that these file results refer to.
    pub fn reviews_of<'r>(
        &self,
        results: impl IntoIterator<Item = &'r FileResult>,
    ) -> Result<Vec<StoredVerdict>> {
        self.query(|database| verdicts(database, results.into_iter().map(|result| result.review)))
    }

    /// Reads all of the ledger, so that `doctor` finds any damage. Other commands read only the
    /// rows that they need, and so may miss it.
    pub fn check(&self) -> Result<()> {
        self.query(|database| {
            if let Some(damage) = find_damage(database) {
                return Err(damage);
            }
            let results = "SELECT json FROM passes UNION ALL SELECT json FROM readings";
            select::<FileResult>(database, results, [])?;
            select::<StoredVerdict>(database, "SELECT json FROM reviews", [])?;
            select::<BranchState>(database, "SELECT json FROM branches", [])?;
            select::<Finding>(database, "SELECT json FROM findings", [])?;
            select::<FindingId>(database, "SELECT json_quote(finding) FROM finding_keys LIMIT 1", [])?;
            let of_runs = "SELECT holding_up FROM runs UNION ALL SELECT detail FROM runs WHERE detail NOTNULL";
            select::<serde::de::IgnoredAny>(database, of_runs, []).map(drop)
        })?;
        self.runs()?;
        self.read().map(drop)
    }
}
