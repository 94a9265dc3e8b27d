//! The SQLite file: making it, opening it, and reading JSON from it.

use std::path::Path;
use std::time::Duration;

use rusqlite::backup::Backup;
use rusqlite::{Connection, OpenFlags, Params};
use serde::de::DeserializeOwned;

use super::damage::{damaged, explain, path_of};
use crate::base::error::{Failure, FailureKind, Result, refuse};

pub const VERSION: u32 = 4;
const SCHEMA: &str = include_str!("schema.sql");
const LOCK_WAIT: Duration = Duration::from_secs(60);

/// Makes an empty ledger, unless another command just has. It appears in one step, so a file with
/// no tables is a damaged one.
pub fn create(path: &Path) -> Result<()> {
    let make = || -> Result<()> {
        let directory = path.parent().unwrap_or(path);
        fs_err::create_dir_all(directory)?;
        let new = tempfile::Builder::new().prefix(".new-").tempfile_in(directory)?;
        Connection::open(new.path())?.execute_batch(&format!("BEGIN; {SCHEMA} COMMIT;"))?;
        match new.persist_noclobber(path) {
            Err(error) if !path.exists() => Err(error.into()),
            _ => Ok(()),
        }
    };
    make().map_err(unwritable)
}

/// An empty ledger that is never stored.
pub fn in_memory() -> Result<Connection> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(SCHEMA)?;
    Ok(database)
}

/// Opens the ledger. If the file cannot be written, SQLite opens it for reading.
pub fn open(path: &Path) -> Result<Connection> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
        .map_err(|error| unopened(path, error))?;
    database.busy_timeout(LOCK_WAIT)?;
    let version: u32 = database
        .query_row("SELECT user_version FROM pragma_user_version, sqlite_schema", [], |row| {
            row.get(0)
        })
        .map_err(|error| unopened(path, error))?;
    if version > VERSION {
        return Err(from_newer_release(path, version.into()));
    }
    Ok(database)
}

/// Whether the ledger needs no migration.
pub fn is_current(database: &Connection) -> Result<bool> {
    Ok(database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? == VERSION)
}

/// A copy of the ledger that is never stored.
pub fn copy_in_memory(database: &Connection) -> Result<Connection> {
    let mut copy = Connection::open_in_memory()?;
    Backup::new(database, &mut copy)?.step(-1)?;
    Ok(copy)
}

/// A ledger that is locked, or that the user may not read, is not damaged, and must not be moved aside.
fn unopened(path: &Path, error: rusqlite::Error) -> Failure {
    match explain(path, error) {
        failure if failure.kind == FailureKind::System => {
            failure.context(format!("cannot open the ledger {}", path.display()))
        }
        damage => damage,
    }
}

/// The JSON in the first column of each row.
pub fn select<T: DeserializeOwned>(
    database: &Connection,
    sql: &str,
    values: impl Params,
) -> Result<Vec<T>> {
    let path = path_of(database);
    let mut statement = database.prepare_cached(sql).map_err(|error| explain(path, error))?;
    let mut rows = statement.query(values).map_err(|error| explain(path, error))?;
    let mut found = Vec::new();
    while let Some(row) = rows.next().map_err(|error| explain(path, error))? {
        let json = row.get_ref(0)?.as_str().map_err(|error| damaged(path, &error))?;
        found.push(serde_json::from_str(json).map_err(|error| damaged(path, &error))?);
    }
    Ok(found)
}

pub fn execute(database: &Connection, sql: &str, values: impl Params) -> Result<()> {
    let done = database.prepare_cached(sql).and_then(|mut statement| statement.execute(values));
    done.map(drop).map_err(|error| explain(path_of(database), error))
}

pub fn from_newer_release(path: &Path, version: u64) -> Failure {
    let message = format!(
        "the ledger {} is from a newer rubber-duck (format {version}; this one reads {VERSION})",
        path.display()
    );
    refuse(message, "upgrade rubber-duck; the file is left as it is")
}

pub fn unwritable(cause: Failure) -> Failure {
    cause.context("cannot store the result").with_hint(
        "make the git directory writable and free some space there, end whatever keeps the ledger locked, or run outside the sandbox that protects it",
    )
}
