//! Taking the files of format 1 into the ledger. They stay where they are, and one that an older
//! release has written since is taken in again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::Deserialize;

use super::database::{self, execute, select};
use super::format_1::{OldFile, OldLedger};
use super::runs::{self, RunSummary};
use super::{branches, findings, in_transaction, passes};
use crate::domain::change::FileChange;
use crate::domain::error::Result;
use crate::domain::finding::{FindingId, Home};
use crate::domain::ledger::{BranchState, Counters, Ledger, NO_REVIEW, Run, State};
use crate::domain::stream::Usage;
use crate::domain::text;
use crate::git::Repo;

pub struct OldSource {
    path: PathBuf,
    /// The name of its worktree's HEAD.
    worktree: String,
    modified: Timestamp,
    /// Its size and time, which spare every later command from reading it.
    stamp: String,
}

#[derive(Deserialize)]
struct Migrated {
    stamp: String,
    digest: String,
    /// The number of each of its findings, by its id.
    numbers: BTreeMap<u32, FindingId>,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

impl OldSource {
    fn name(&self) -> String {
        format!("{}/{}", self.worktree, self.path.file_name().unwrap_or_default().display())
    }

    /// Whether it is the file that format 1 used for this branch here.
    fn is_of(&self, repo: &Repo, branch: &str) -> bool {
        let branch = if branch.starts_with("refs/") { branch } else { "HEAD" };
        self.path.starts_with(repo.git_dir.join("rubber-duck"))
            && self.name().ends_with(&format!("-{}.json", &text::digest(branch)[..12]))
    }

    fn parse(&self, json: &[u8]) -> Result<OldFile> {
        let parsed = serde_json::from_slice::<OldFile>(json);
        let version = match &parsed {
            Ok(file) => Some(file.version),
            Err(_) => serde_json::from_slice::<Header>(json).ok().map(|header| header.version),
        };
        match version {
            Some(version @ 2..) => Err(database::from_newer_release(&self.path, version)),
            _ => parsed.map_err(|error| database::damaged(&self.path, &error)),
        }
    }
}

/// The files of every worktree, the oldest first.
pub fn old_files(repo: &Repo) -> Vec<OldSource> {
    let mut sources = Vec::new();
    for git_dir in repo.git_dirs() {
        for entry in std::fs::read_dir(git_dir.join("rubber-duck")).into_iter().flatten().flatten()
        {
            let path = entry.path();
            if path.extension().is_some_and(|extension| extension == "json")
                && let Ok(file) = entry.metadata()
                && file.is_file()
            {
                sources.push(OldSource {
                    path,
                    worktree: repo.worktree_head(&git_dir),
                    modified: Timestamp::from_second(file.mtime()).unwrap_or_default(),
                    stamp: format!("{} {} {}", file.len(), file.mtime(), file.mtime_nsec()),
                });
            }
        }
    }
    sources.sort_by_key(|source| source.modified);
    sources
}

/// Takes in what is new, in one transaction. A file that cannot be read stops only its own branch.
pub fn migrate(
    database: &mut Connection,
    repo: &Repo,
    branch: &str,
    sources: Vec<OldSource>,
) -> Result<()> {
    let (mut pending, mut touched) = (Vec::new(), Vec::new());
    for source in sources {
        let earlier = migrated(database, &source)?;
        if earlier.as_ref().is_some_and(|earlier| earlier.stamp == source.stamp) {
            continue;
        }
        let read = || -> Result<_> {
            let json = fs_err::read(&source.path)?;
            Ok((text::digest(&json), source.parse(&json)?))
        };
        match read() {
            Ok((digest, _)) if earlier.is_some_and(|earlier| earlier.digest == digest) => {
                touched.push(source)
            }
            Ok((digest, file)) => pending.push((source, digest, file)),
            Err(failure) if source.is_of(repo, branch) => return Err(failure),
            Err(_) => {}
        }
    }
    for source in touched {
        // Where this cannot be written, the file is only read again next time.
        let _ = execute(
            database,
            "UPDATE migrated SET stamp = ? WHERE file = ?",
            [&source.stamp, &source.name()],
        );
    }
    if pending.is_empty() {
        return Ok(());
    }
    in_transaction(database, |database| {
        let mut counters = runs::counters(database)?;
        let highest =
            pending.iter().map(|(_, _, file)| file.ledger.last_finding).max().unwrap_or(0);
        let mut free_ids = FreeIds { after: counters.finding, taken: HashSet::new() };
        counters.finding = counters.finding.max(highest);
        runs::save_counters(database, &counters)?;
        for (source, digest, file) in pending {
            let earlier = migrated(database, &source)?;
            // Another command may have been first.
            if earlier.as_ref().is_some_and(|earlier| earlier.digest == digest) {
                continue;
            }
            let mut numbers = earlier.map(|earlier| earlier.numbers).unwrap_or_default();
            take_in(database, repo, &source, file, &mut numbers, &mut free_ids)?;
            let values =
                params![source.name(), source.stamp, digest, serde_json::to_string(&numbers)?];
            execute(database, "REPLACE INTO migrated VALUES (?, ?, ?, ?)", values)?;
        }
        Ok(())
    })
}

fn migrated(database: &Connection, source: &OldSource) -> Result<Option<Migrated>> {
    let sql = "SELECT json_object('stamp', stamp, 'digest', digest, 'numbers', json(numbers)) \
        FROM migrated WHERE file = ?";
    Ok(select(database, sql, [source.name()])?.pop())
}

/// The old ids that can serve as numbers: each once, and none that the ledger had given before.
struct FreeIds {
    after: u32,
    taken: HashSet<FindingId>,
}

impl FreeIds {
    fn number_for(&mut self, id: FindingId, counters: &mut Counters) -> FindingId {
        if id.0 > self.after && id.0 <= counters.finding && self.taken.insert(id) {
            return id;
        }
        counters.finding += 1;
        self.taken.insert(FindingId(counters.finding));
        FindingId(counters.finding)
    }
}

fn take_in(
    database: &Connection,
    repo: &Repo,
    source: &OldSource,
    OldFile { branch, ledger: mut old, .. }: OldFile,
    numbers: &mut BTreeMap<u32, FindingId>,
    free_ids: &mut FreeIds,
) -> Result<()> {
    let name = if branch == "HEAD" { source.worktree.clone() } else { branch };
    let home = Home { branch: name.clone(), worktree: source.worktree.clone(), reflog_entry: None };
    let before = Ledger { counters: runs::counters(database)?, ..Ledger::default() };
    let mut ledger = before.clone();

    for old_finding in &old.findings {
        let id = old_finding.id;
        let number =
            *numbers.entry(id.0).or_insert_with(|| free_ids.number_for(id, &mut ledger.counters));
        let finding = old.finding(repo, old_finding, number, &home);
        let known = findings::by_numbers(database, &[number])?.pop();
        if known.is_none_or(|known| known.updated < finding.updated) {
            findings::save(database, &finding)?;
        }
        if old.shows(old_finding) {
            ledger.findings.push(finding);
        }
    }
    for pass in old.passes.drain(..).rev() {
        ledger.counters.run += 1;
        let summary = RunSummary {
            number: ledger.counters.run,
            started: source.modified,
            branch: name.clone(),
            target: pass.target,
            state: State::Converged,
            has_ended: true,
            reviewers: Vec::new(),
            reviewer_calls: 0,
            usage: Usage::default(),
        };
        runs::save_summary(database, &summary)?;
    }

    renumber_reviews(&mut old, &mut ledger.counters);
    ledger.counters.run += 1;
    let number = ledger.counters.run;
    for record in &mut old.files {
        record.passed |= record.reading.is_waived();
        if record.is_worth_sharing() {
            passes::save(database, record, number, &name)?;
        }
    }
    let own: HashSet<&FileChange> = old.run.iter().flat_map(Run::files).collect();
    old.files.retain(|record| own.contains(&record.change) || record.awaits_cross_check);
    let mut called = Vec::new();
    for reviewer in old.files.iter().filter_map(|record| record.reviewer.clone()) {
        if !called.contains(&reviewer) {
            called.push(reviewer);
        }
    }
    ledger.run = old.run.map(|run| Run { number, started: source.modified, called, ..run });
    (ledger.files, ledger.reviews) = (old.files, old.reviews);

    // The branch may have had a file in another worktree too.
    let earlier = branches::stored(database, &name)?.unwrap_or_default();
    ledger.branch = BranchState {
        name,
        rounds: old.rounds,
        open_branch: old.open_branch,
        kept: old.kept,
        run: ledger.run.as_ref().map(|run| run.number).or(earlier.run),
        ..earlier
    };
    old.decided.iter().for_each(|text| ledger.rule_out(text));
    branches::save(database, &ledger.branch)?;
    runs::save(database, &before, &ledger)
}

/// Gives the reviews numbers of the repository, and each record its reviewer. A file of format 1
/// counted its reviews from 1, and only they named a reviewer.
fn renumber_reviews(old: &mut OldLedger, counters: &mut Counters) {
    let mut renumbered = HashMap::new();
    old.reviews.sort_by_key(|review| review.number);
    for review in &mut old.reviews {
        counters.review += 1;
        renumbered.insert(review.number, (counters.review, review.reviewer.clone()));
        review.number = counters.review;
    }
    for record in &mut old.files {
        let (number, reviewer) = renumbered.get(&record.review).cloned().unzip();
        (record.review, record.reviewer) = (number.unwrap_or(NO_REVIEW), reviewer);
    }
    for section in old.run.iter_mut().flat_map(|run| &mut run.sections) {
        section.review = section.review.and_then(|number| Some(renumbered.get(&number)?.0));
    }
}
