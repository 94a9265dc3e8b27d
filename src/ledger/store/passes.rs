//! The stored passes, which are never pruned, and the readings that are no passes yet. Each track has its
//! own, and only those of the main track open a gate.

use rusqlite::{Connection, params};

use super::Store;
use super::database::{execute, select};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::track::Track;
use crate::change::{FileChange, Version};
use crate::finding::FindingId;
use crate::ledger::FileRecord;

/// A reading, and the findings that keep its run from converging.
pub type StoredReading = (FileRecord, Vec<FindingId>);

impl Store {
    /// For each change, which is no rename, the passes that lead straight from its old version to
    /// its new one.
    pub fn direct_passes(&self, changes: &[FileChange]) -> Result<Vec<Vec<FileRecord>>> {
        let sql = "SELECT json FROM passes WHERE path = ? AND old = ? AND new = ?";
        self.query(|database| {
            changes.iter().map(|change| select(database, sql, key(change, &self.track))).collect()
        })
    }

    /// Whether a pass ends at the new version of any of these changes.
    pub fn has_pass_to_any(&self, changes: &[FileChange]) -> Result<bool> {
        let sql = "SELECT 'true' FROM passes WHERE path = ? AND new = ? LIMIT 1";
        self.query(|database| {
            for [path, _, new] in changes.iter().map(|change| key(change, &self.track)) {
                if !select::<bool>(database, sql, [path, new])?.is_empty() {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    pub fn passes_of(&self, paths: &[RepoPath]) -> Result<Vec<FileRecord>> {
        let mut passes = self.passes_and_denials_of(paths)?;
        passes.retain(|pass| !pass.is_denial());
        Ok(passes)
    }

    /// See `FileRecord::denial`.
    pub fn passes_and_denials_of(&self, paths: &[RepoPath]) -> Result<Vec<FileRecord>> {
        let sql = "SELECT DISTINCT json FROM passes WHERE path IN (SELECT value FROM json_each(?))";
        self.query(|database| select(database, sql, [self.keys_of(paths)?]))
    }

    pub fn readings_of(&self, paths: &[&RepoPath]) -> Result<Vec<StoredReading>> {
        let sql = "SELECT '[' || readings.json || ',' || holding_up || ']' \
            FROM readings JOIN runs ON number = run WHERE path IN (SELECT value FROM json_each(?))";
        self.query(|database| select(database, sql, [self.keys_of(paths.iter().copied())?]))
    }

    /// A JSON list of the names that these paths have on the store's track.
    fn keys_of<'p>(&self, paths: impl IntoIterator<Item = &'p RepoPath>) -> Result<String> {
        let keys = Vec::from_iter(paths.into_iter().map(|path| self.track.key(path.as_str())));
        Ok(serde_json::to_string(&keys)?)
    }

    /// Each waiver, with the branch on which it was given.
    pub fn waivers(&self) -> Result<Vec<(FileRecord, String)>> {
        let sql = "SELECT DISTINCT '[' || json || ',' || json_quote(waived_on) || ']' \
            FROM passes WHERE waived_on IS NOT NULL";
        self.query(|database| select(database, sql, []))
    }

    /// Stores waivers, denials, or passes that were carried over a rebase.
    pub fn add_passes(&self, passes: &[FileRecord]) -> Result<()> {
        self.write(|database| {
            passes.iter().try_for_each(|pass| save_pass(database, pass, &self.branch, &self.track))
        })
    }

    /// Takes back what was waived of these changes on this branch.
    pub fn remove_waivers<'c>(&self, changes: impl Iterator<Item = &'c FileChange>) -> Result<()> {
        let sql = "DELETE FROM passes WHERE path = ? AND old = ? AND new = ? AND waived_on = ?";
        self.write(|database| {
            for [path, old, new] in
                changes.flat_map(FileChange::without_rename).map(|half| key(&half, &self.track))
            {
                execute(database, sql, params![path, old, new, self.branch])?;
            }
            Ok(())
        })
    }
}

/// Stores the record of a run on `branch` as a pass, or else as a reading.
pub fn save(
    database: &Connection,
    record: &FileRecord,
    run: u32,
    branch: &str,
    track: &Track,
) -> Result<()> {
    let [path, old, new] = key(&record.change, track);
    let variant = digest(&(&record.change.renamed_from, &record.reviewer))?;
    if record.passed {
        let sql = "DELETE FROM readings WHERE path = ? AND old = ? AND new = ? AND variant = ?";
        execute(database, sql, params![path, old, new, variant])?;
        return save_pass(database, record, branch, track);
    }
    let values = params![path, old, new, variant, run, serde_json::to_string(record)?];
    execute(database, "REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?)", values)
}

fn save_pass(database: &Connection, pass: &FileRecord, branch: &str, track: &Track) -> Result<()> {
    let waived_on = pass.reading.is_waived().then_some(branch);
    let variant = digest(&(pass.change.paths(), &pass.reviewer, &pass.reading, waived_on))?;
    let json = serde_json::to_string(pass)?;
    for [path, old, new] in pass.change.without_rename().iter().map(|half| key(half, track)) {
        let values = params![path, old, new, variant, waived_on, json];
        execute(database, "REPLACE INTO passes VALUES (?, ?, ?, ?, ?, ?)", values)?;
    }
    Ok(())
}

fn key(change: &FileChange, track: &Track) -> [String; 3] {
    let side = |version: &Option<Version>| {
        version.as_ref().map(|Version { mode, id }| format!("{mode} {id}")).unwrap_or_default()
    };
    [track.key(change.path.as_str()), side(&change.old), side(&change.new)]
}

fn digest(value: &impl serde::Serialize) -> Result<String> {
    Ok(text::digest(serde_json::to_vec(value)?)[..16].to_owned())
}
