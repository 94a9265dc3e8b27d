//! The SQLite file: creating it, opening it, running statements, and explaining its errors.
//!
//! The advice for a damaged ledger is to move it aside, which loses its passes and findings. A
//! ledger that is only locked, read-only or on a full disk must never get that advice. So errors
//! are sorted here: damage becomes a refusal with the advice, and the rest are
//! `FailureKind::System`.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::Backup;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, TransactionBehavior, ffi};
use serde::de::DeserializeOwned;

use crate::base::command_line::word;
use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::base::text;

/// The format that this release writes. `schema.sql` sets the same number.
pub const VERSION: u32 = 4;
const SCHEMA: &str = include_str!("schema.sql");
/// How long to wait while another command has the file locked.
const LOCK_WAIT: Duration = Duration::from_secs(60);
/// The wait after a failure. A command that has waited for a lock in vain should not wait as long
/// again for each of its last writes.
const LOCK_WAIT_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Makes an empty ledger, unless another command just has. The file appears in one step with all
/// its tables, so a file without tables is known to be damaged.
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
        .map_err(|error| cannot_open(path, error))?;
    database.busy_timeout(LOCK_WAIT)?;
    let version: u32 = database
        .query_row("SELECT user_version FROM pragma_user_version, sqlite_schema", [], |row| {
            row.get(0)
        })
        .map_err(|error| cannot_open(path, error))?;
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

/// Runs a query, and parses the JSON in the first column of each row.
pub fn select<T: DeserializeOwned>(
    database: &Connection,
    sql: &str,
    values: impl Params,
) -> Result<Vec<T>> {
    let path = path_of(database);
    let mut statement = database.prepare_cached(sql).map_err(|error| classify(path, error))?;
    let mut rows = statement.query(values).map_err(|error| classify(path, error))?;
    let mut found = Vec::new();
    while let Some(row) = rows.next().map_err(|error| classify(path, error))? {
        let json = row.get_ref(0)?.as_str().map_err(|error| damaged(path, &error))?;
        found.push(serde_json::from_str(json).map_err(|error| damaged(path, &error))?);
    }
    Ok(found)
}

pub fn execute(database: &Connection, sql: &str, values: impl Params) -> Result<()> {
    let done = database.prepare_cached(sql).and_then(|mut statement| statement.execute(values));
    done.map(drop).map_err(|error| classify(path_of(database), error))
}

/// Runs `write` in a transaction that takes the write lock at once, so that no other command can
/// change what it has read. An error rolls everything back.
pub fn in_transaction<T>(
    database: &mut Connection,
    write: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    let attempt = |database: &mut Connection| {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = write(&transaction)?;
        transaction.commit()?;
        Ok(result)
    };
    attempt(database).map_err(|failure: Failure| match damage_behind(database, failure) {
        failure if failure.kind == FailureKind::System => unwritable(failure),
        failure => failure,
    })
}

pub fn from_newer_release(path: &Path, version: u64) -> Failure {
    let message = format!(
        "the ledger {} is from a newer rubber-duck (format {version}; this one reads {VERSION})",
        path.display()
    );
    refuse(message, "upgrade rubber-duck; the file is left as it is")
}

/// The failure for a ledger that does not open. One that is locked, or that the user may not read,
/// is not damaged, and must not be moved aside.
fn cannot_open(path: &Path, error: rusqlite::Error) -> Failure {
    match classify(path, error) {
        failure if failure.kind == FailureKind::System => {
            failure.context(format!("cannot open the ledger {}", path.display()))
        }
        damage => damage,
    }
}

pub fn unwritable(cause: Failure) -> Failure {
    cause.context("cannot store the result").with_hint(
        "make the git directory writable and free some space there, end whatever keeps the ledger locked, or run outside the sandbox that protects it",
    )
}

/// The failure for a damaged ledger, with the command that moves it aside.
pub fn damaged(path: &Path, cause: &impl Display) -> Failure {
    let [from, to] =
        [path, &unused_name_beside(path)].map(|path| word(path.as_os_str().as_encoded_bytes()));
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

/// A name for a damaged ledger that does not overwrite an earlier one.
fn unused_name_beside(path: &Path) -> PathBuf {
    let name = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".damaged-{number}"));
        PathBuf::from(name)
    };
    (1..u32::MAX).map(name).find(|name| !name.exists()).unwrap_or_else(|| name(0))
}

fn path_of(database: &Connection) -> &Path {
    Path::new(database.path().unwrap_or_default())
}

/// Turns an error of SQLite into damage or a system failure. rubber-duck's statements are fixed, so
/// a missing table, a value of the wrong type and a number that is used twice all mean damage.
fn classify(path: &Path, error: rusqlite::Error) -> Failure {
    let is_damage = error.sqlite_error().is_none_or(|error| {
        matches!(error.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            || [ffi::SQLITE_ERROR, ffi::SQLITE_CONSTRAINT_PRIMARYKEY]
                .contains(&error.extended_code.get())
    });
    if is_damage { damaged(path, &error) } else { Failure::system(error.to_string()) }
}

/// Returns the damage that caused `failure`, if a check of the file finds any, and otherwise
/// `failure` itself. A lost row is no error to SQLite, and shows only when the caller misses it.
pub fn damage_behind(database: &Connection, failure: Failure) -> Failure {
    if failure.kind != FailureKind::System {
        return failure;
    }
    let _ = database.busy_timeout(LOCK_WAIT_AFTER_FAILURE);
    find_damage(database).unwrap_or(failure)
}

/// The first damage in the file's pages, indexes or counters. `None` also if the check cannot run,
/// as when the file is locked.
pub fn find_damage(database: &Connection) -> Option<Failure> {
    let sql = "SELECT iif((SELECT count(*) FROM counters) = 1, integrity_check, 'its counters are lost') \
        FROM pragma_integrity_check(1)";
    let failure = match database.query_row(sql, [], |row| row.get::<_, String>(0)) {
        Ok(answer) if answer == "ok" => return None,
        Ok(answer) => damaged(path_of(database), &answer),
        Err(error) => classify(path_of(database), error),
    };
    (failure.kind != FailureKind::System).then_some(failure)
}
