//! The ledger on disk: one SQLite file that all branches and worktrees of a clone share.
//!
//! A command changes it through `LedgerStore::update`, which loads a `BranchLedger`, lets the
//! command change that, grants any passes and saves it, all in one transaction. The file is opened
//! and migrated on first use. A command that only reads does not create it, unless there are files
//! of format 1 to import.
//!
//! - `schema.sql` has the tables, and `database` opens the file and explains its errors.
//! - `rows` loads and saves a `BranchLedger`. `queries` has the lookups across all branches.
//! - `lock` allows one running review on each branch.
//! - `format_1` and `format_2` migrate what earlier releases stored.

mod database;
mod format_1;
mod format_2;
mod lock;
#[cfg(test)]
mod migration_tests;
pub mod queries;
pub mod rows;

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use jiff::Timestamp;
use rusqlite::Connection;

use self::database::in_transaction;
use super::convergence::State;
use super::{BranchLedger, BranchState};
use crate::base::error::{FailureKind, Result};
use crate::change::target::{Subject, Target};
use crate::change::track::{BranchTrack, Track};
use crate::finding::{FindingId, assign_ids};
use crate::git::Repo;
use crate::git::reflog::{BranchOrigin, ReflogEntry};

/// A handle on the ledger, for one track of one branch.
pub struct LedgerStore {
    repo: Repo,
    /// A ref, the name of a detached HEAD, or the last commit of a range that ends at no branch.
    pub branch: String,
    pub track: Track,
    /// The handle for the main track of the checked-out branch, unless this is that handle.
    checked_out: Option<Box<Self>>,
    path: PathBuf,
    /// Git is asked for this once, since it cannot be run after a signal, when the review still has
    /// to be stored.
    origin: OnceLock<BranchOrigin>,
    database: Mutex<Option<Opened>>,
}

struct Opened {
    connection: Connection,
    storage: Storage,
}

/// What an open connection is connected to.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Disk,
    /// An empty ledger in memory. There is no file yet, and only a write makes one.
    Missing,
    /// A migrated copy in memory. The file has an earlier format, and cannot be written.
    Copy,
}

impl LedgerStore {
    /// The handle for the main track of the checked-out branch. It opens nothing yet.
    pub fn of(repo: &Repo) -> Result<Self> {
        Ok(Self::of_branch(repo, repo.branch_name()?))
    }

    pub fn of_branch(repo: &Repo, branch: String) -> Self {
        let path = repo.common_dir.join("rubber-duck/ledger.sqlite");
        Self {
            repo: repo.clone(),
            branch,
            track: Track::default(),
            checked_out: None,
            path,
            origin: OnceLock::new(),
            database: Mutex::new(None),
        }
    }

    /// The handle under which a review of the target is stored. A review of `main..theirs` is
    /// stored as if `theirs` were checked out, so it leaves the rounds of the user's own change
    /// alone.
    pub fn for_target(self, target: &Target) -> Result<Self> {
        let other = match &target.subject {
            Some(Subject::Range { to, .. }) => {
                self.repo.branch_named(to)?.or(target.commit.as_ref().map(ToString::to_string))
            }
            _ => None,
        };
        let branch = other.unwrap_or_else(|| self.branch.clone());
        Ok(self.switched_to(BranchTrack { branch, track: target.track() }))
    }

    /// The handle for the latest review that was started on this branch, which may be stored on
    /// another track or branch.
    pub fn of_latest_review(self) -> Result<Self> {
        let origin = self.origin()?;
        let state = self.query(|database| self.branch_state(database, origin))?;
        Ok(match state.latest_elsewhere {
            // The branch may have been renamed since.
            Some(latest) if origin.former_names.contains(&latest.branch) => {
                let branch = self.branch.clone();
                self.switched_to(BranchTrack { branch, ..latest })
            }
            Some(latest) => self.switched_to(latest),
            None => self,
        })
    }

    /// As `of_latest_review` if that review has the finding, and otherwise the handle for the
    /// checked-out branch.
    pub fn with_finding(self, id: FindingId) -> Result<Self> {
        let latest = self.of_latest_review()?;
        if latest.checked_out.is_none() || latest.read()?.findings.iter().any(|own| own.id == id) {
            return Ok(latest);
        }
        Self::of(&latest.repo)
    }

    fn switched_to(self, BranchTrack { branch, track }: BranchTrack) -> Self {
        if branch == self.branch && track.is_main() {
            return self;
        }
        let other = Self::of_branch(&self.repo, branch);
        Self { track, checked_out: Some(Box::new(self)), ..other }
    }

    /// The revision that names the last commit of this handle's branch.
    pub fn tip_name(&self) -> &str {
        let is_other = self.checked_out.as_ref().is_some_and(|own| own.branch != self.branch);
        if is_other { &self.branch } else { "HEAD" }
    }

    /// Opens the ledger, and migrates it from an earlier format. Every other method does so when it
    /// has to, so this is only for getting it done early.
    pub fn open(&self) -> Result<()> {
        self.with_database(false, |_| Ok(()))
    }

    /// Loads the branch and its latest review.
    pub fn read(&self) -> Result<BranchLedger> {
        self.read_with(&[])
    }

    /// As `read`, and also loads these findings. Those that are not the review's go into
    /// `other_findings`.
    pub fn read_with(&self, numbers: &[FindingId]) -> Result<BranchLedger> {
        let origin = self.origin()?;
        self.query(|database| self.load(database, origin, numbers))
    }

    /// Loads the branch's part of the ledger, lets `change` alter it, grants any passes and saves
    /// it, in one transaction. An error stores nothing.
    pub fn update<T>(
        &self,
        change: impl FnOnce(&mut BranchLedger, Timestamp) -> Result<T>,
    ) -> Result<T> {
        self.update_with(&[], change)
    }

    /// As `update`, and also loads these findings, as `read_with` does.
    pub fn update_with<T>(
        &self,
        numbers: &[FindingId],
        change: impl FnOnce(&mut BranchLedger, Timestamp) -> Result<T>,
    ) -> Result<T> {
        let origin = self.origin()?;
        let checked_out = self.checked_out.as_deref();
        let checked_out = checked_out.map(|own| own.origin().map(|at| (own, at))).transpose()?;
        self.write(|database| {
            let before = self.load(database, origin, numbers)?;
            let (mut ledger, now) = (before.clone(), Timestamp::now());
            let result = change(&mut ledger, now)?;
            ledger.grant_passes();
            if ledger.branch.decided != before.branch.decided {
                rows::hand_down_decisions(database, &self.repo)?;
            }
            rows::save_branch(database, &ledger.branch)?;
            rows::remove_branches(database, &origin.former_names, &self.track)?;
            rows::save_review(database, &before, &ledger)?;
            for number in rows::save_changed_findings(database, &before, &ledger)? {
                grant_passes_held_up_by(database, number)?;
            }
            // A new review has begun. If it is stored under another branch or track, leave a
            // pointer to it with the checked-out branch, for `of_latest_review`.
            if ledger.branch.run != before.branch.run {
                rows::prune(database, now)?;
                if let Some((own, origin)) = checked_out {
                    let here =
                        BranchTrack { branch: self.branch.clone(), track: self.track.clone() };
                    let state = own.branch_state(database, origin)?;
                    rows::save_branch(
                        database,
                        &BranchState { latest_elsewhere: Some(here), ..state },
                    )?;
                }
            }
            Ok(result)
        })
    }

    fn branch_state(&self, database: &Connection, origin: &BranchOrigin) -> Result<BranchState> {
        rows::find_branch(database, &self.repo, &self.branch, &self.track, origin)
    }

    fn load(
        &self,
        database: &Connection,
        origin: &BranchOrigin,
        numbers: &[FindingId],
    ) -> Result<BranchLedger> {
        let mut ledger = rows::load_review(database, self.branch_state(database, origin)?)?;
        ledger.other_findings = rows::findings_by_numbers(database, numbers)?;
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

    /// Runs `read` in a read transaction.
    fn query<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with_database(false, |database| {
            let result = read(&*database.transaction()?);
            result.map_err(|failure| match database::damage_behind(database, failure) {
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

    /// Runs `work` on the connection. It connects again if a ledger in memory will not do any more:
    /// for a write, or because another command has created the file.
    fn with_database<T>(
        &self,
        writes: bool,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let still_serves = |opened: &Opened| match opened.storage {
            Storage::Disk => true,
            Storage::Missing => !writes && !self.path.exists(),
            Storage::Copy => !writes,
        };
        let opened = slot.take().filter(still_serves).map_or_else(|| self.connect(writes), Ok)?;
        work(&mut slot.insert(opened).connection)
    }

    /// Opens the ledger, and creates or migrates it as needed.
    fn connect(&self, writes: bool) -> Result<Opened> {
        let old_files = format_1::old_files(&self.repo);
        if !self.path.exists() && (writes || !old_files.is_empty()) {
            let created = database::create(&self.path);
            // If the git directory cannot be written, a command that only reads goes on in memory.
            if writes {
                created?;
            }
        }
        let (mut connection, mut storage) = match self.path.exists() {
            true => (database::open(&self.path)?, Storage::Disk),
            false => (database::in_memory()?, Storage::Missing),
        };
        let upgrade = |database: &Connection| format_2::upgrade(database, &self.repo);
        if !database::is_current(&connection)?
            && let Err(failure) = in_transaction(&mut connection, upgrade)
        {
            if writes {
                return Err(failure);
            }
            (connection, storage) = (database::copy_in_memory(&connection)?, Storage::Copy);
            upgrade(&connection)?;
        }
        format_1::migrate(&mut connection, &self.repo, &self.branch, old_files)?;
        Ok(Opened { connection, storage })
    }
}

/// Stores the passes of each review that converges now that the user has rejected or deferred this
/// finding. An answer applies on every branch, so the review may be another branch's, or an earlier
/// one.
fn grant_passes_held_up_by(database: &Connection, finding: FindingId) -> Result<()> {
    for summary in rows::reviews_held_up_by(database, finding)? {
        let track = summary.target.track();
        let own = rows::stored_branch(database, &track.key(&summary.branch))?
            .filter(|branch| branch.run == Some(summary.number));
        let is_latest = own.is_some();
        let earlier = BranchState {
            name: summary.branch,
            track,
            run: Some(summary.number),
            ..BranchState::default()
        };
        let before = rows::load_review(database, own.unwrap_or(earlier))?;
        if before.state() == State::Converged {
            let mut ledger = before.clone();
            ledger.grant_passes();
            rows::save_review(database, &before, &ledger)?;
            if is_latest {
                rows::save_branch(database, &ledger.branch)?;
            }
        }
    }
    Ok(())
}
