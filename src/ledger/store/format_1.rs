//! Importing ledgers of format 1, which had a JSON file for each branch and worktree.
//!
//! Each file is imported once and left where it is. The table `migrated` lists those that are done.
//! Every file counted its findings and its verdicts from 1, so they get numbers that are unique in
//! the repository, and a finding keeps its old id as `former_id`. Findings are first converted to
//! the shape of format 2, from which `format_2` works out their edits.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::Connection;
use serde::Deserialize;

use super::database::{self, execute, in_transaction, select};
use super::format_2::{self, Checkout, Format2Fix, Format2Occurrence, Trail};
use super::rows::{self, RunSummary};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::target::Target;
use crate::change::track::Track;
use crate::change::{FileChange, FileState, Oid, Paths, Version};
use crate::finding::details::FindingDetails;
use crate::finding::{Finding, FindingId, RoundEffect, Settlement, Status};
use crate::git::Repo;
use crate::ledger::convergence::State;
use crate::ledger::kept_flags::KeptFlags;
use crate::ledger::{
    BranchLedger, BranchState, Counters, FileResult, NO_REVIEW, Rounds, StoredReview, StoredVerdict,
};
use crate::reviewer::stream::Usage;

/// Where a file of format 1 is.
pub struct OldSource {
    path: PathBuf,
    /// The name of its worktree's HEAD.
    worktree: String,
    modified: Timestamp,
}

/// The part of a file that says its format, for a file that does not parse as format 1.
#[derive(Deserialize)]
struct Header {
    version: u64,
}

/// The contents of a file of format 1.
#[derive(Deserialize)]
struct OldFile {
    version: u64,
    branch: String,
    ledger: OldLedger,
}

#[derive(Deserialize)]
struct OldLedger {
    last_finding: u32,
    rounds: Rounds,
    findings: Vec<OldFinding>,
    decided: Vec<String>,
    files: Vec<FileResult>,
    reviews: Vec<StoredVerdict>,
    /// The latest converged branch reviews, newest first.
    passes: Vec<OldBranchPass>,
    open_branch: Option<String>,
    run: Option<StoredReview>,
    #[serde(default)]
    kept: KeptFlags,
}

#[derive(Deserialize)]
struct OldBranchPass {
    target: Target,
}

#[derive(Deserialize)]
struct OldFinding {
    id: FindingId,
    #[serde(flatten)]
    details: FindingDetails,
    section: String,
    status: Status,
    reason: Option<String>,
    answer: Option<String>,
    marked_fixed: bool,
    /// Whether the finding's file was one of the changed files.
    was_in_change: bool,
    fix: Option<OldFix>,
    escalation: Option<String>,
    #[serde(rename = "sightings")]
    occurrences: Vec<OldOccurrence>,
    /// This and the next two fields are numbers of rounds, by `Rounds::serial`.
    raised_in: u32,
    repeated_in: Option<u32>,
    settled_in: Option<u32>,
    updated: Timestamp,
}

#[derive(Deserialize)]
struct OldOccurrence {
    tree: Oid,
    file: Option<Oid>,
}

#[derive(Deserialize)]
struct OldFix {
    /// It is `elsewhere` if the fix was in another file than the finding's.
    place: String,
    content: OldOccurrence,
}

impl OldSource {
    /// The file's name in the table `migrated`.
    fn name(&self) -> String {
        format!("{}/{}", self.worktree, self.path.file_name().unwrap_or_default().display())
    }

    /// Whether format 1 used this file for `branch` in the current worktree.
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
                });
            }
        }
    }
    sources.sort_by_key(|source| source.modified);
    sources
}

/// Imports the files that are not imported yet, in one transaction. A file that cannot be read is
/// an error only if it is that of `branch`, so it stops no other branch.
pub fn migrate(
    database: &mut Connection,
    repo: &Repo,
    branch: &str,
    sources: Vec<OldSource>,
) -> Result<()> {
    let mut pending = Vec::new();
    for source in sources {
        if is_migrated(database, &source)? {
            continue;
        }
        match fs_err::read(&source.path).map_err(Into::into).and_then(|json| source.parse(&json)) {
            Ok(file) => pending.push((source, file)),
            Err(failure) if source.is_of(repo, branch) => return Err(failure),
            Err(_) => {}
        }
    }
    if pending.is_empty() {
        return Ok(());
    }
    in_transaction(database, |database| {
        let mut counters = rows::counters(database)?;
        let highest = pending.iter().map(|(_, file)| file.ledger.last_finding).max().unwrap_or(0);
        let mut free_ids = FreeIds { after: counters.finding, taken: HashSet::new() };
        counters.finding = counters.finding.max(highest);
        rows::save_counters(database, &counters)?;
        for (source, file) in pending {
            // Another command may have been first.
            if !is_migrated(database, &source)? {
                import(database, repo, &source, file, &mut free_ids)?;
                execute(database, "INSERT INTO migrated VALUES (?)", [source.name()])?;
            }
        }
        Ok(())
    })
}

fn is_migrated(database: &Connection, source: &OldSource) -> Result<bool> {
    let sql = "SELECT json_quote(file) FROM migrated WHERE file = ?";
    Ok(!select::<String>(database, sql, [source.name()])?.is_empty())
}

/// Gives imported findings their numbers. A finding keeps its old id as its number, unless the
/// ledger had given that out before or another imported finding has taken it.
struct FreeIds {
    /// The highest number that the ledger had given out before this import.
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

/// Imports one file: its findings, its converged reviews of branches, its file results, its latest
/// review and the state of its branch.
fn import(
    database: &Connection,
    repo: &Repo,
    source: &OldSource,
    OldFile { branch, ledger: mut old, .. }: OldFile,
    free_ids: &mut FreeIds,
) -> Result<()> {
    let name = if branch == "HEAD" { source.worktree.clone() } else { branch };
    let checkout =
        Checkout { branch: name.clone(), worktree: source.worktree.clone(), reflog_entry: None };
    let before = BranchLedger { counters: rows::counters(database)?, ..BranchLedger::default() };
    let mut ledger = before.clone();

    let mut with_trails = Vec::new();
    for old_finding in &old.findings {
        let number = free_ids.number_for(old_finding.id, &mut ledger.counters);
        with_trails.push(old.finding(repo, old_finding, number, &checkout));
    }
    let targets =
        old.passes.iter().map(|pass| &pass.target).chain(old.run.iter().map(|run| &run.target));
    let converted = format_2::with_edits(repo, with_trails, &Vec::from_iter(targets.cloned()))?;
    for (old_finding, finding) in old.findings.iter().zip(converted) {
        rows::save_finding(database, &finding)?;
        if old.was_shown_by_status(old_finding) {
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
            spent: Vec::new(),
            round: 0,
            question: None,
        };
        rows::save_summary(database, &summary)?;
    }

    renumber_verdicts(&mut old, &mut ledger.counters);
    ledger.counters.run += 1;
    let number = ledger.counters.run;
    for result in &mut old.files {
        result.passed |= result.reading.is_waived();
        if result.is_worth_sharing() {
            rows::save_file_result(database, result, number, &name, &Track::default())?;
        }
    }
    let own: HashSet<&FileChange> = old.run.iter().flat_map(StoredReview::files).collect();
    old.files.retain(|result| own.contains(&result.change) || result.awaits_cross_check);
    let mut called = Vec::new();
    for reviewer in old.files.iter().filter_map(|result| result.reviewer.clone()) {
        if !called.contains(&reviewer) {
            called.push(reviewer);
        }
    }
    ledger.run =
        old.run.map(|run| StoredReview { number, started: source.modified, called, ..run });
    (ledger.files, ledger.reviews) = (old.files, old.reviews);

    // The branch may have had a file in another worktree too.
    let earlier = rows::stored_branch(database, &name)?.unwrap_or_default();
    ledger.branch = BranchState {
        name,
        rounds: old.rounds,
        open_branch: old.open_branch,
        kept: old.kept,
        run: ledger.run.as_ref().map(|run| run.number).or(earlier.run),
        ..earlier
    };
    old.decided.iter().for_each(|text| ledger.rule_out(text));
    rows::save_branch(database, &ledger.branch)?;
    rows::save_review(database, &before, &ledger)
}

impl OldLedger {
    /// Whether `status` listed the finding under format 1.
    fn was_shown_by_status(&self, old: &OldFinding) -> bool {
        let touched = old.repeated_in.max(old.settled_in).unwrap_or(0).max(old.raised_in);
        let is_in_run = self.run_files().any(|file| Some(&file.path) == old.details.path.as_ref());
        old.status == Status::Open
            || touched > self.rounds.restarted
            || is_in_run && old.status != Status::Fixed
    }

    fn run_files(&self) -> impl Iterator<Item = &FileChange> {
        self.run.iter().flat_map(StoredReview::files)
    }

    /// Converts a finding, with its status in this ledger's latest review. Its occurrences and
    /// fixes are returned apart, in the shape of format 2.
    fn finding(
        &self,
        repo: &Repo,
        old: &OldFinding,
        number: FindingId,
        checkout: &Checkout,
    ) -> (Finding, Trail) {
        let occurrences = Vec::from_iter(
            old.occurrences
                .iter()
                .map(|occurrence| self.occurrence(repo, old, occurrence, checkout)),
        );
        let reason = old.reason.clone().unwrap_or_default();
        let fixes = Vec::from_iter(
            old.fix.iter().map(|fix| self.fix(repo, old, fix, &occurrences, checkout)),
        );
        let finding = Finding {
            former_id: Some(old.id),
            stated_in: old.occurrences.last().and_then(|occurrence| occurrence.file.clone()),
            settlement: match old.status {
                Status::Rejected => Some(Settlement::Rejected(reason)),
                Status::Deferred => Some(Settlement::Deferred(reason)),
                Status::Open | Status::Fixed => None,
            },
            answer: old.answer.clone(),
            marked_fixed: old.marked_fixed,
            escalation: old.escalation.clone(),
            is_fixed: old.status == Status::Fixed,
            round_effect: self.round_effect(old),
            ..Finding::new(number, old.details.clone(), &old.section, &checkout.branch, old.updated)
        };
        (finding, Trail { occurrences, fixes })
    }

    /// What this ledger's latest round did to the finding.
    fn round_effect(&self, old: &OldFinding) -> Option<RoundEffect> {
        let round = self.run.as_ref()?.round?;
        if old.raised_in == round {
            Some(RoundEffect::New)
        } else if old.repeated_in == Some(round) {
            Some(RoundEffect::Repeated)
        } else if old.status == Status::Fixed && old.settled_in == Some(round) {
            Some(RoundEffect::Closed)
        } else {
            None
        }
    }

    fn occurrence(
        &self,
        repo: &Repo,
        old: &OldFinding,
        occurrence: &OldOccurrence,
        checkout: &Checkout,
    ) -> Format2Occurrence {
        let own = old.details.path.as_ref().map(|path| self.state(repo, path, occurrence));
        let files = match &own {
            Some(own) if old.was_in_change => vec![self.change_to(own)],
            _ => self.run_files().map(FileChange::at_new_path).collect(),
        };
        Format2Occurrence {
            base: None,
            tree: occurrence.tree.clone(),
            files,
            own,
            home: checkout.clone(),
        }
    }

    /// Converts a fix. One in another file consists of all that differs from the finding's last
    /// occurrence, if git still has both trees.
    fn fix(
        &self,
        repo: &Repo,
        old: &OldFinding,
        fix: &OldFix,
        occurrences: &[Format2Occurrence],
        checkout: &Checkout,
    ) -> Format2Fix {
        let mut content = self.occurrence(repo, old, &fix.content, checkout);
        let mut undone_by =
            Vec::from_iter(occurrences.iter().filter_map(|occurrence| occurrence.own.clone()));
        content.files = Vec::from_iter(content.own.iter().map(|own| self.change_to(own)));
        if fix.place == "elsewhere" {
            let edits = occurrences
                .last()
                .map(|occurrence| repo.changes(&occurrence.tree, &content.tree, &Paths::default()));
            content.files = edits.and_then(Result::ok).unwrap_or_default();
            let before = |edit: &FileChange| FileState {
                path: edit.path.clone(),
                version: edit.old.clone(),
            };
            undone_by = content.files.iter().map(before).collect();
        }
        Format2Fix { content, undone_by }
    }

    /// The file's version in an occurrence. Format 1 kept no mode, so that comes from the tree. If
    /// git has pruned the tree, a regular file is assumed.
    fn state(&self, repo: &Repo, path: &RepoPath, occurrence: &OldOccurrence) -> FileState {
        let in_tree = repo
            .files(&occurrence.tree, std::slice::from_ref(path))
            .unwrap_or_default()
            .remove(path);
        let guessed = || Some(Version { mode: "100644".to_owned(), id: occurrence.file.clone()? });
        FileState { path: path.clone(), version: in_tree.or_else(guessed) }
    }

    /// The change that led to this version of a file. The old version comes from the stored changes
    /// of that path, preferably from one that ends at this version.
    fn change_to(&self, file: &FileState) -> FileChange {
        let recorded = self.files.iter().map(|result| &result.change);
        let known = self.run_files().chain(recorded).filter(|change| change.path == file.path);
        let nearest = known.min_by_key(|change| change.new != file.version);
        let old = nearest.and_then(|change| change.at_new_path().old);
        FileChange { path: file.path.clone(), renamed_from: None, old, new: file.version.clone() }
    }
}

/// Gives the verdicts numbers that are unique in the repository, and each file result its reviewer.
/// A file of format 1 counted its verdicts from 1, and only they named a reviewer.
fn renumber_verdicts(old: &mut OldLedger, counters: &mut Counters) {
    let mut renumbered = HashMap::new();
    old.reviews.sort_by_key(|review| review.number);
    for review in &mut old.reviews {
        counters.review += 1;
        renumbered.insert(review.number, (counters.review, review.reviewer.clone()));
        review.number = counters.review;
    }
    for result in &mut old.files {
        let (number, reviewer) = renumbered.get(&result.review).cloned().unzip();
        (result.review, result.reviewer) = (number.unwrap_or(NO_REVIEW), reviewer);
    }
    for section in old.run.iter_mut().flat_map(|run| &mut run.sections) {
        section.review = section.review.and_then(|number| Some(renumbered.get(&number)?.0));
    }
}
