//! The repository's ledger on disk: one SQLite file that all branches and worktrees share.

mod branches;
mod claim;
mod damage;
mod database;
mod findings;
mod format_1;
mod format_2;
mod migration;
#[cfg(test)]
mod migration_tests;
mod passes;
mod runs;

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use jiff::Timestamp;
use rusqlite::{Connection, TransactionBehavior};

pub use self::passes::StoredReading;
pub use self::runs::RunSummary;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::finding::{FindingId, assign_ids};
use crate::domain::ledger::{BranchState, Ledger, State};
use crate::git::Repo;
use crate::git::reflog::{BranchOrigin, ReflogEntry};

/// The ledger, as one branch uses it.
pub struct Store {
    repo: Repo,
    /// A ref, or the name of a detached HEAD.
    pub branch: String,
    path: PathBuf,
    /// Asked of git once, since git cannot be run after a signal.
    origin: OnceLock<BranchOrigin>,
    database: Mutex<Option<Opened>>,
}

struct Opened {
    connection: Connection,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Disk,
    /// There is no file yet, and only a write makes one.
    Nowhere,
    /// The file is of an earlier format and cannot be written, so a copy was migrated.
    Copy,
}

impl Store {
    pub fn of(repo: &Repo) -> Result<Self> {
        Ok(Self::of_branch(repo, repo.branch_name()?))
    }

    pub fn of_branch(repo: &Repo, branch: String) -> Self {
        let path = repo.common_dir.join("rubber-duck/ledger.sqlite");
        Self {
            repo: repo.clone(),
            branch,
            path,
            origin: OnceLock::new(),
            database: Mutex::new(None),
        }
    }

    /// Opens the ledger, and migrates it from an earlier format. Every other method does so at need.
    pub fn open(&self) -> Result<()> {
        self.with_database(false, |_| Ok(()))
    }

    /// The branch and its latest run.
    pub fn read(&self) -> Result<Ledger> {
        self.read_with(&[])
    }

    /// As `read`, with the findings of these numbers beside the run's.
    pub fn read_with(&self, numbers: &[FindingId]) -> Result<Ledger> {
        let origin = self.origin()?;
        self.query(|database| self.load(database, origin, numbers))
    }

    /// Reads, changes and stores the ledger in one transaction. An error stores nothing.
    pub fn update<T>(&self, change: impl FnOnce(&mut Ledger, Timestamp) -> Result<T>) -> Result<T> {
        self.update_with(&[], change)
    }

    /// As `update`, with the findings of these numbers beside the run's.
    pub fn update_with<T>(
        &self,
        numbers: &[FindingId],
        change: impl FnOnce(&mut Ledger, Timestamp) -> Result<T>,
    ) -> Result<T> {
        let origin = self.origin()?;
        self.write(|database| {
            let before = self.load(database, origin, numbers)?;
            let (mut ledger, now) = (before.clone(), Timestamp::now());
            let result = change(&mut ledger, now)?;
            ledger.settle();
            if ledger.branch.decided != before.branch.decided {
                branches::hand_down_decisions(database, &self.repo)?;
            }
            branches::save(database, &ledger.branch)?;
            branches::remove(database, &origin.former_names)?;
            runs::save(database, &before, &ledger)?;
            for number in findings::save_changed(database, &before, &ledger)? {
                settle_runs_held_up_by(database, number)?;
            }
            if ledger.branch.run != before.branch.run {
                runs::prune(database, now)?;
            }
            Ok(result)
        })
    }

    fn load(
        &self,
        database: &Connection,
        origin: &BranchOrigin,
        numbers: &[FindingId],
    ) -> Result<Ledger> {
        let mut ledger =
            runs::load(database, branches::find(database, &self.repo, &self.branch, origin)?)?;
        ledger.other_findings = findings::by_numbers(database, numbers)?;
        ledger
            .other_findings
            .retain(|other| ledger.findings.iter().all(|own| own.number != other.number));
        assign_ids(ledger.all_findings(), &self.branch);
        Ok(ledger)
    }

    /// See `BranchState::birth`.
    pub fn birth(&self) -> Result<Option<String>> {
        Ok(self.origin()?.birth.as_ref().map(ReflogEntry::id))
    }

    /// Where the branch came from.
    pub fn origin(&self) -> Result<&BranchOrigin> {
        if let Some(origin) = self.origin.get() {
            return Ok(origin);
        }
        let is_branch = self.branch.starts_with("refs/");
        let origin =
            if is_branch { self.repo.origin_of(&self.branch)? } else { BranchOrigin::default() };
        Ok(self.origin.get_or_init(|| origin))
    }

    fn query<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with_database(false, |database| {
            let result = read(&*database.transaction()?);
            result.map_err(|failure| match damage::behind(database, failure) {
                failure if failure.kind == FailureKind::System => {
                    failure.context(format!("cannot read the ledger {}", self.path.display()))
                }
                failure => failure,
            })
        })
    }

    fn write<T>(&self, write: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with_database(true, |database| in_transaction(database, write))
    }

    fn with_database<T>(
        &self,
        writes: bool,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let still_serves = |opened: &Opened| match opened.place {
            Place::Disk => true,
            Place::Nowhere => !writes && !self.path.exists(),
            Place::Copy => !writes,
        };
        let opened = slot.take().filter(still_serves).map_or_else(|| self.connect(writes), Ok)?;
        work(&mut slot.insert(opened).connection)
    }

    fn connect(&self, writes: bool) -> Result<Opened> {
        let old_files = migration::old_files(&self.repo);
        if !self.path.exists() && (writes || !old_files.is_empty()) {
            let created = database::create(&self.path);
            // With a git directory that cannot be written, a reader migrates into memory.
            if writes {
                created?;
            }
        }
        let (mut connection, mut place) = match self.path.exists() {
            true => (database::open(&self.path)?, Place::Disk),
            false => (database::in_memory()?, Place::Nowhere),
        };
        let upgrade = |database: &Connection| format_2::upgrade(database, &self.repo);
        if !database::is_current(&connection)?
            && let Err(failure) = in_transaction(&mut connection, upgrade)
        {
            if writes {
                return Err(failure);
            }
            (connection, place) = (database::copy_in_memory(&connection)?, Place::Copy);
            upgrade(&connection)?;
        }
        migration::migrate(&mut connection, &self.repo, &self.branch, old_files)?;
        Ok(Opened { connection, place })
    }
}

fn in_transaction<T>(
    database: &mut Connection,
    write: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    let attempt = |database: &mut Connection| {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = write(&transaction)?;
        transaction.commit()?;
        Ok(result)
    };
    attempt(database).map_err(|failure: Failure| match damage::behind(database, failure) {
        failure if failure.kind == FailureKind::System => database::unwritable(failure),
        failure => failure,
    })
}

/// Stores the passes of each run that converges now that the finding is settled. A decision holds for
/// every branch that has the change.
fn settle_runs_held_up_by(database: &Connection, finding: FindingId) -> Result<()> {
    for summary in runs::held_up_by(database, finding)? {
        let own = branches::stored(database, &summary.branch)?
            .filter(|branch| branch.run == Some(summary.number));
        let is_latest = own.is_some();
        let earlier = BranchState {
            name: summary.branch,
            run: Some(summary.number),
            ..BranchState::default()
        };
        let before = runs::load(database, own.unwrap_or(earlier))?;
        if before.state() == State::Converged {
            let mut ledger = before.clone();
            ledger.settle();
            runs::save(database, &before, &ledger)?;
            if is_latest {
                branches::save(database, &ledger.branch)?;
            }
        }
    }
    Ok(())
}
