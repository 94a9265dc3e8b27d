//! The push gate's check of what the pushed commits add and remove again: a file, or a secret.
//!
//! The push's diff shows neither, yet anyone who fetches can read both. `change::removed_again`
//! decides which versions of files that concerns, and this file looks up their passes.

use std::collections::HashSet;

use super::result::GateResult;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::base::secrets::Fingerprint;
use crate::base::text;
use crate::change::removed_again::{CommitEdit, added_paths, hidden_secrets, hidden_versions};
use crate::change::skip::Exclusions;
use crate::change::{FileChange, Oid, Version};
use crate::finding::keys::secret_key;
use crate::ledger::checked_change::{CheckedChange, Landing};
use crate::ledger::covering::PassLookup;
use crate::ledger::store::LedgerStore;
use crate::ledger::{FileStatus, panel};
use crate::report::ExemptFile;

/// Checks the files that the commits after `starts` add and remove again, and adds them to
/// `result`, which is the result for `checked`. Returns the files that shut the gate.
pub fn add_files_removed_again(
    result: &mut GateResult,
    store: &LedgerStore,
    mut checked: CheckedChange<'_>,
    starts: &[Oid],
) -> Result<Vec<RepoPath>> {
    let edits = checked.repo.commit_edits(checked.tip()?, starts)?;
    let added = Vec::from_iter(added_paths(&edits).into_iter().cloned());
    let mut versions = hidden_versions(&edits, &checked.changes, &checked.before(&added)?);
    let exclusions = checked.settings()?.exclusions();
    versions.retain(|edit| !exclusions.excludes(&edit.change));
    let mut unreviewed = Vec::new();
    for (edit, secrets) in edits_that_hide_secrets(&checked, &edits, &exclusions)? {
        versions.push(edit);
        if has_unsettled_finding(store, &secrets)? {
            unreviewed.push(edit);
        }
    }
    if versions.is_empty() {
        return Ok(Vec::new());
    }

    // A converged review of the whole branch never saw these files, so it must not cover them.
    // `PassLookup` uses such a review only for a commit or a push.
    checked.landing = Landing::Other;
    let changes = HashSet::<_>::from_iter(versions.iter().flat_map(|edit| edit.ways_to_cover()));
    let changes = Vec::from_iter(changes);
    let chains_of = |reviewer: Option<&ReviewerId>| {
        PassLookup { store, checked: &checked, reviewer }.chains(&changes)
    };
    let mut members = Vec::new();
    for member in checked.settings()?.panel() {
        let of_member = chains_of(Some(&member))?;
        members.push((member, of_member));
    }
    let chains = panel::cover(&changes, &chains_of(None)?, &members).chains;
    let mut counted = HashSet::<_>::from_iter(checked.changes.iter().map(|change| &change.path));
    for edit in versions {
        let path = &edit.change.path;
        result.files += usize::from(counted.insert(path));
        match edit.ways_to_cover().iter().find_map(|change| chains.get(change)) {
            Some(chain) => {
                chain.iter().for_each(|link| list_if_exempt(result, path, &link.reading))
            }
            None => unreviewed.push(edit),
        }
    }
    Ok(shut_for_removed_files(result, &unreviewed))
}

/// Whether the user has yet to settle a finding on one of these secrets. The version that adds the
/// secret may have a pass all the same, from a waiver. A fix does not count here, since the history
/// keeps the secret.
fn has_unsettled_finding(store: &LedgerStore, secrets: &[Fingerprint]) -> Result<bool> {
    let numbers = store.findings_under(&Vec::from_iter(secrets.iter().map(secret_key)))?;
    Ok(store.findings(&numbers)?.iter().any(|finding| finding.settlement.is_none()))
}

/// The edits that add secrets which a later commit of the push takes out again, with those secrets.
fn edits_that_hide_secrets<'e>(
    checked: &CheckedChange<'_>,
    edits: &'e [CommitEdit],
    exclusions: &Exclusions,
) -> Result<Vec<(&'e CommitEdit, Vec<Fingerprint>)>> {
    // A file that only one commit touches ends as that commit leaves it, and need not be read.
    let at_tip = HashSet::<_>::from_iter(checked.changes.iter().filter_map(new_version));
    let mut earlier = Vec::from_iter(edits.iter().filter(|edit| {
        new_version(&edit.change).is_some_and(|version| !at_tip.contains(&version))
    }));
    earlier.retain(|edit| !exclusions.excludes(&edit.change));
    let versions = Vec::from_iter(earlier.iter().filter_map(|edit| new_version(&edit.change)));
    let mut with_secrets =
        Vec::from_iter(earlier.into_iter().zip(checked.repo.secrets_in(&versions)?));
    with_secrets.retain(|(_, secrets)| !secrets.is_empty());
    if with_secrets.is_empty() {
        return Ok(Vec::new());
    }

    let net = checked.repo.secrets_of(&checked.changes, exclusions)?;
    let paths = Vec::from_iter(with_secrets.iter().map(|(edit, _)| edit.change.path.clone()));
    let at_base = checked.before(&paths)?;
    let mut hiding = Vec::new();
    for (edit, after) in with_secrets {
        // A merge may bring in a secret that its first parent lacks and the base has.
        let path = &edit.change.path;
        let old = edit.change.old.iter().chain(at_base.get(path));
        let old = Vec::from_iter(old.map(|version| (path, version)));
        let secrets = hidden_secrets(checked.repo.secrets_in(&old)?.concat(), after, &net);
        if !secrets.is_empty() {
            hiding.push((edit, secrets));
        }
    }
    Ok(hiding)
}

fn new_version(change: &FileChange) -> Option<(&RepoPath, &Version)> {
    Some((&change.path, change.new.as_ref()?))
}

/// Lists the file as skipped or waived, if its pass is of that kind.
fn list_if_exempt(result: &mut GateResult, path: &RepoPath, status: &FileStatus) {
    let (list, why) = match status {
        FileStatus::Skipped(why) => (&mut result.skipped, why),
        FileStatus::Waived(why) => (&mut result.waived, why),
        FileStatus::Read | FileStatus::Unread => return,
    };
    if !list.iter().any(|file| file.path == *path) {
        list.push(ExemptFile { path: path.clone(), why: why.clone() });
    }
}

/// Shuts the gate if there are `unreviewed` edits, and returns their paths.
fn shut_for_removed_files(result: &mut GateResult, unreviewed: &[&CommitEdit]) -> Vec<RepoPath> {
    let Some(first) = unreviewed.first() else { return Vec::new() };
    let mut paths = Vec::from_iter(unreviewed.iter().map(|edit| edit.change.path.clone()));
    paths.sort();
    paths.dedup();
    result.pass = false;
    result.uncovered.extend(paths.iter().cloned());
    result.uncovered.sort();
    result.uncovered.dedup();
    result.notes.push(format!(
        "The pushed history would contain unreviewed versions of {}: these commits add the file, or a \
         secret in it, and remove it again. Squash or drop those commits, or review each, starting \
         with `rubber-duck review --commit {}`.",
        text::some_of(&paths),
        first.commit.short()
    ));
    paths
}
