//! `gate`: whether exactly this content has converged. It calls no model and writes nothing.

mod lapsed;

use std::collections::HashSet;

use serde::Serialize;

use self::lapsed::{added_by_rename_alone, without_lapsed_skips};
use crate::command::store::Store;
use crate::config::settings::Settings;
use crate::domain::change::{FileChange, Oid, Paths};
use crate::domain::error::{Context, Result};
use crate::domain::finding::{Finding, FixPlace};
use crate::domain::ledger::{Ledger, Pass};
use crate::domain::path::RepoPath;
use crate::domain::report::ShownFinding;
use crate::git::Repo;

/// See `schemas/gate.json`.
#[derive(Serialize)]
pub struct GateResult {
    pub pass: bool,
    /// How many files the commit or the branch changes.
    pub files: usize,
    /// Those that no converged review covered with exactly this content.
    pub uncovered: Vec<RepoPath>,
    pub findings: Vec<ShownFinding>,
    /// The result was carried over a rebase or a merge from the base.
    pub carried: bool,
    /// The files that need no review, since the base's `exclude` covers them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<RepoPath>,
}

/// Checks the staged change, or with `base` the branch's.
pub fn gate(repo: &Repo, base: Option<&str>, is_hook: bool) -> Result<GateResult> {
    let store = Store::of(repo)?;
    // The hook runs on every commit, so git works while the ledger is parsed.
    let (ledger, gated) = std::thread::scope(|scope| {
        let ledger = scope.spawn(|| store.read());
        let gated = Gated::of(repo, base);
        (ledger.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), gated)
    });
    let (ledger, (gated, changes)) = (ledger?, gated?);
    let result = check(repo, &ledger, &gated, changes)?;
    // Rewording a commit adds nothing that an open finding could be about.
    let is_harmless = is_hook && base.is_none() && result.files == 0 && !repo.is_merging();
    Ok(GateResult { pass: result.pass || is_harmless, ..result })
}

/// Checks the staged change against a ledger that is already at hand.
pub fn staged(repo: &Repo, ledger: &Ledger) -> Result<GateResult> {
    let (gated, changes) = Gated::of(repo, None)?;
    check(repo, ledger, &gated, changes)
}

fn check(
    repo: &Repo,
    ledger: &Ledger,
    gated: &Gated,
    changes: Vec<FileChange>,
) -> Result<GateResult> {
    let mut findings = Vec::new();
    for finding in &ledger.findings {
        if finding.is_open() || has_returned(repo, finding, gated, &changes) {
            findings.push(ShownFinding::from(finding));
        }
    }
    let files = changes.len();
    let ledger = &without_lapsed_skips(repo, ledger, gated, &changes)?;
    let unseen = added_by_rename_alone(repo, ledger, gated, &changes)?;
    let mut uncovered = ledger.uncovered(changes);
    uncovered.extend(unseen);
    if gated.tree.is_none() && !repo.is_merging() {
        for pass in &ledger.passes {
            excuse_by_branch_review(repo, pass, &mut uncovered);
        }
    }
    let carried = carry(repo, ledger, gated, &mut uncovered)?;
    let excluded = take_excluded(repo, gated, &mut uncovered)?;
    let uncovered: Vec<RepoPath> = uncovered.into_iter().map(|change| change.path).collect();
    Ok(GateResult {
        pass: findings.is_empty() && uncovered.is_empty(),
        files,
        uncovered,
        findings,
        carried,
        excluded,
    })
}

/// Takes out the files that the base excludes, and returns them.
fn take_excluded(
    repo: &Repo,
    gated: &Gated,
    uncovered: &mut Vec<FileChange>,
) -> Result<Vec<RepoPath>> {
    if uncovered.is_empty() {
        return Ok(Vec::new());
    }
    let exclusions = Settings::committed(repo, Some(&gated.base_id(repo)?))?.exclusions();
    Ok(uncovered
        .extract_if(.., |change| exclusions.cover(change))
        .map(|change| change.path)
        .collect())
}

/// What is gated, resolved no further than the usual case needs.
struct Gated {
    base: String,
    /// `None` for the index.
    tree: Option<Oid>,
}

impl Gated {
    fn base_id(&self, repo: &Repo) -> Result<Oid> {
        match Oid::parse(&self.base) {
            Some(id) => Ok(id),
            None => repo.resolve(&self.base)?.context("HEAD names no commit"),
        }
    }

    fn of(repo: &Repo, base: Option<&str>) -> Result<(Self, Vec<FileChange>)> {
        if let Some(name) = base {
            let branch = repo.branch(name)?;
            let changes = repo.changes(&branch.base, &branch.tree, &Paths::default())?;
            return Ok((Self { base: branch.base.to_string(), tree: Some(branch.tree) }, changes));
        }
        let mut base = repo.automatic_merge()?.map_or("HEAD".to_owned(), |merge| merge.to_string());
        let changes = match repo.staged_changes(&base) {
            Err(_) if repo.commit("HEAD")?.is_none() => {
                base = repo.empty_tree()?.to_string();
                repo.staged_changes(&base)?
            }
            changes => changes?,
        };
        Ok((Self { base, tree: None }, changes))
    }
}

/// Drops the files to which the index gives the content that a converged branch review covered,
/// as long as the branch has the merge base that it had then.
fn excuse_by_branch_review(repo: &Repo, pass: &Pass, uncovered: &mut Vec<FileChange>) {
    let Some(name) = &pass.target.base_ref else { return };
    if uncovered.is_empty()
        || !repo.branch(name).is_ok_and(|branch| branch.base == pass.target.base)
    {
        return;
    }
    // The reviewed tree may have been pruned since, and then it covers nothing.
    let Ok(differing) = repo.staged_changes(pass.target.tree.as_str()) else { return };
    let differing: HashSet<&RepoPath> = differing.iter().map(|change| &change.path).collect();
    let reviewed: HashSet<&RepoPath> =
        pass.files.iter().flat_map(|file| [file.old_path(), &file.path]).collect();
    uncovered.retain(|change| {
        let was_reviewed = pass.target.paths.is_everything() || reviewed.contains(&change.path);
        !was_reviewed || differing.contains(&change.path)
    });
}

/// Drops the files whose reviewed change is the same on this base, and says if there were any.
fn carry(
    repo: &Repo,
    ledger: &Ledger,
    gated: &Gated,
    uncovered: &mut Vec<FileChange>,
) -> Result<bool> {
    let before = uncovered.len();
    let paths: HashSet<&RepoPath> = uncovered.iter().map(|change| &change.path).collect();
    if !ledger.files.iter().any(|record| record.passed && paths.contains(&record.change.path)) {
        return Ok(false);
    }
    let mut changes = repo.changes_with_renames(&gated.base, gated.tree.as_ref())?;
    changes.retain(|change| paths.contains(&change.path));
    let candidates = ledger.carry_candidates(&changes, |record| record.passed);
    for ((_, new), is_same) in candidates.iter().zip(repo.are_same_file_changes(&candidates)?) {
        if is_same {
            let halves = new.without_rename();
            uncovered.retain(|change| !halves.contains(change));
        }
    }
    Ok(uncovered.len() < before)
}

/// Whether a finding that was fixed in another file is back, because the gated content is one in
/// which it was seen.
fn has_returned(repo: &Repo, finding: &Finding, gated: &Gated, changes: &[FileChange]) -> bool {
    let was_fixed_elsewhere =
        finding.fix.as_ref().is_some_and(|fix| fix.place == FixPlace::Elsewhere);
    if !was_fixed_elsewhere || changes.is_empty() {
        return false;
    }
    if finding.was_in_change && !changes.iter().any(|change| Some(&change.path) == finding.path()) {
        return false;
    }
    finding.sightings.iter().any(|seen| match &gated.tree {
        Some(tree) => *tree == seen.tree,
        None => repo.index_holds(&seen.tree),
    })
}
