//! Telling a damaged ledger from one that is only locked, full or read-only, and the way out of it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, ffi};

use super::Store;
use super::database::select;
use crate::base::command_line::word;
use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::base::text;
use crate::finding::{Finding, FindingId};
use crate::ledger::{BranchState, FileRecord, Review};

/// A command that has waited out a lock does not wait as long again for each of its last writes.
const LOCK_WAIT_AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Store {
    /// Reads all of the ledger. Another command reads only its own rows, and so may miss damage.
    pub fn check(&self) -> Result<()> {
        self.query(|database| {
            if let Some(damage) = search(database) {
                return Err(damage);
            }
            let records = "SELECT json FROM passes UNION ALL SELECT json FROM readings";
            select::<FileRecord>(database, records, [])?;
            select::<Review>(database, "SELECT json FROM reviews", [])?;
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

pub fn damaged(path: &Path, cause: &impl Display) -> Failure {
    let [from, to] = [path, &aside(path)].map(|path| word(path.as_os_str().as_encoded_bytes()));
    refuse(
        format!(
            "the ledger {} is damaged: {}",
            path.display(),
            text::clip(&cause.to_string(), 200)
        ),
        format!(
            "restore it from a backup, or move it aside and review again, which forgets its passes and findings: `mv {from} {to}`"
        ),
    )
}

/// A name beside the ledger under which no earlier one is kept.
fn aside(path: &Path) -> PathBuf {
    let name = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".damaged-{number}"));
        PathBuf::from(name)
    };
    (1..u32::MAX).map(name).find(|name| !name.exists()).unwrap_or_else(|| name(0))
}

pub fn path_of(database: &Connection) -> &Path {
    Path::new(database.path().unwrap_or_default())
}

/// What an error of SQLite means for the ledger at `path`. Our statements are fixed, so a missing
/// table, a value of another type and a number that was given twice are all faults of the file.
pub fn explain(path: &Path, error: rusqlite::Error) -> Failure {
    let is_damage = error.sqlite_error().is_none_or(|error| {
        matches!(error.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            || [ffi::SQLITE_ERROR, ffi::SQLITE_CONSTRAINT_PRIMARYKEY]
                .contains(&error.extended_code.get())
    });
    if is_damage { damaged(path, &error) } else { Failure::system(error.to_string()) }
}

/// The damage that has caused `failure`, or else that failure. A lost row is no error to SQLite, and
/// shows only in what the caller then misses.
pub fn behind(database: &Connection, failure: Failure) -> Failure {
    if failure.kind != FailureKind::System {
        return failure;
    }
    let _ = database.busy_timeout(LOCK_WAIT_AFTER_FAILURE);
    search(database).unwrap_or(failure)
}

/// The first damage in the file's pages, indexes or counters.
fn search(database: &Connection) -> Option<Failure> {
    let sql = "SELECT iif((SELECT count(*) FROM counters) = 1, integrity_check, 'its counters are lost') \
        FROM pragma_integrity_check(1)";
    let failure = match database.query_row(sql, [], |row| row.get::<_, String>(0)) {
        Ok(answer) if answer == "ok" => return None,
        Ok(answer) => damaged(path_of(database), &answer),
        Err(error) => explain(path_of(database), error),
    };
    (failure.kind != FailureKind::System).then_some(failure)
}
