//! Builds the [`ReviewedChange`]: the change, with what the user has edited since each finding.
//!
//! A finding can be fixed only if something was edited after the reviewer reported it. Say F1 was
//! reported in one tree, and the user has since edited `stats.py` and rebased. [`compare`] lists
//! `stats.py` as edited, and leaves out the files that differ only because of the rebase. It also
//! works out where F1's lines are now.

use std::collections::{BTreeMap, HashMap};

use crate::base::error::Result;
use crate::change::target::Target;
use crate::change::{FileChange, Oid};
use crate::finding::lines::{FileLine, FileText};
use crate::finding::loaded_change::{EditedFile, LoadedChange, ReviewedChange};
use crate::finding::matching::Presence;
use crate::finding::place::{CurrentLines, LineMap};
use crate::finding::{Finding, FindingOccurrence};
use crate::git::Repo;
use crate::git::history::Differences;
use crate::git::versions::read_lines;
use crate::ledger::matching::MatchedFindings;
use crate::ledger::store::LedgerStore;

/// The target's change, not yet compared with any finding. `loaded` must list every file of the
/// tree, since a new finding may name any of them.
pub fn new(
    repo: &Repo,
    store: &LedgerStore,
    target: &Target,
    matched: &MatchedFindings,
    mut loaded: LoadedChange,
) -> Result<ReviewedChange> {
    let head = repo.commit(store.tip_name())?;
    let earlier = target.commit.as_ref().filter(|commit| head.as_ref() != Some(commit));
    // A finding on an earlier commit of the branch is tied to the branch, so that it is still found
    // after a squash.
    if let Some((commit, head)) = earlier.zip(head.as_ref())
        && store.branch.starts_with("refs/")
        && repo.merge_base(commit, head)?.as_ref() == Some(commit)
    {
        loaded.git_context.work.branch = Some(store.branch.clone());
    }
    loaded.git_context.work.birth = store.birth()?;
    loaded.git_context.work.tree = Some(target.tree.clone());
    if loaded.git_context.work.worktree.is_some() {
        loaded.git_context.work.reflog_entry = repo.latest_reflog_entry()?;
    }
    let since_base = |change: &FileChange| EditedFile {
        path: change.path.clone(),
        then: change.old.clone(),
        base_then: change.old.clone(),
    };
    let rewritten = matched
        .finding_matches
        .iter()
        .filter(|(_, finding_match)| finding_match.presence == Presence::RewrittenInBase);
    Ok(ReviewedChange {
        base: target.base.clone(),
        tree: target.tree.clone(),
        is_history: earlier.is_some(),
        edits_since: HashMap::new(),
        own_edits: loaded.changes.values().map(since_base).collect(),
        rewritten: rewritten.map(|(number, _)| *number).collect(),
        current_lines_of_findings: HashMap::new(),
        loaded,
    })
}

/// Works out what has been edited since each open finding was reported.
///
/// It also reads every file version that storing a ruling will need. Once the review is cancelled
/// we can run no more git commands, and a call that has finished must still be stored.
pub fn compare(repo: &Repo, reviewed: &mut ReviewedChange, findings: &[Finding]) -> Result<()> {
    let open = findings.iter().filter(|finding| finding.is_open() && !finding.is_in_base);
    let occurrences = Vec::from_iter(open.flat_map(|finding| &finding.occurrences));
    let others = Vec::from_iter(
        occurrences.iter().copied().filter(|occurrence| occurrence.tree != reviewed.tree),
    );
    let revisions =
        others.iter().flat_map(|occurrence| occurrence.base.iter().chain([&occurrence.tree]));
    let mut differences = HashMap::new();
    if !others.is_empty() {
        differences = repo.differences_from(&reviewed.tree, &revisions.collect(), &[])?;
    }
    for occurrence in &others {
        if !reviewed.edits_since.contains_key(&occurrence.tree) {
            let edits = edits_since(occurrence, &others, &differences, reviewed);
            reviewed.edits_since.insert(occurrence.tree.clone(), edits);
        }
    }
    let ReviewedChange { edits_since, loaded, .. } = reviewed;
    let mut versions =
        Vec::from_iter(occurrences.iter().filter_map(|occurrence| occurrence.own.clone()?.version));
    for EditedFile { path, then, base_then } in edits_since.values().flatten() {
        versions.extend(
            [then.as_ref(), base_then.as_ref(), loaded.files.get(path)]
                .into_iter()
                .flatten()
                .cloned(),
        );
    }
    read_lines(repo, loaded, versions.iter())?;
    edits_since.values_mut().for_each(|files| files.retain(|file| !is_only_rebased(file, loaded)));
    find_current_lines(repo, reviewed, findings)
}

/// Notes where the lines of each finding are now, if its file has changed since it was reported.
fn find_current_lines(
    repo: &Repo,
    reviewed: &mut ReviewedChange,
    findings: &[Finding],
) -> Result<()> {
    let mut moved: Vec<(&Finding, &Oid, Oid)> = Vec::new();
    for finding in findings {
        let now = finding.path().and_then(|path| reviewed.loaded.files.get(path));
        if let Some((then, now)) = finding.stated_in.as_ref().zip(now)
            && *then != now.id
        {
            moved.push((finding, then, now.id.clone()));
        }
    }
    let texts = repo.texts(moved.iter().flat_map(|(_, then, now)| [*then, now]))?;
    let mut maps = HashMap::new();
    for (finding, then, now) in &moved {
        let map = maps
            .entry((*then, now))
            .or_insert_with(|| Some(LineMap::between(texts.get(*then)?, texts.get(now)?)));
        reviewed
            .current_lines_of_findings
            .insert(finding.number, CurrentLines::of(finding.details.lines(), map.as_ref()));
    }
    Ok(())
}

/// The files that differ from the tree in which a finding was reported, and that belong to the
/// change as it was then or as it is now.
///
/// `differences` says how each such tree, and its base, differs from the reviewed tree. It has no
/// entry for one that git has pruned.
fn edits_since(
    occurrence: &FindingOccurrence,
    all: &[&FindingOccurrence],
    differences: &HashMap<Oid, Differences>,
    reviewed: &ReviewedChange,
) -> Vec<EditedFile> {
    let loaded = &reviewed.loaded;
    let Some(then) = differences.get(&occurrence.tree) else {
        return edits_since_pruned(occurrence, all, reviewed);
    };
    let in_base = occurrence.base.as_ref().and_then(|base| differences.get(base));
    let mut edits = Vec::new();
    for (path, then) in BTreeMap::from_iter(then) {
        let noted =
            occurrence.files.iter().find(|file| file.path == *path).map(|file| file.old.clone());
        let listed = in_base
            .map(|files| files.get(path).cloned().unwrap_or(loaded.files.get(path).cloned()));
        // The file's version in the earlier base comes from git, or else from what the finding has
        // stored. If neither knows, assume that the earlier change did not touch the file.
        let base_then = listed.or(noted).unwrap_or(then.clone());
        if base_then != *then || loaded.is_changed(path) {
            edits.push(EditedFile { path: path.clone(), then: then.clone(), base_then });
        }
    }
    edits
}

/// Like `edits_since`, for a tree that git has pruned. All that is known of it are the file
/// versions that its findings have stored.
fn edits_since_pruned(
    occurrence: &FindingOccurrence,
    all: &[&FindingOccurrence],
    reviewed: &ReviewedChange,
) -> Vec<EditedFile> {
    let mut edits =
        BTreeMap::from_iter(reviewed.own_edits.iter().map(|file| (&file.path, file.clone())));
    for FileChange { path, old, new, .. } in
        all.iter().filter(|other| other.tree == occurrence.tree).flat_map(|other| &other.files)
    {
        edits.insert(
            path,
            EditedFile { path: path.clone(), then: new.clone(), base_then: old.clone() },
        );
    }
    edits.retain(|path, file| reviewed.loaded.files.get(*path) != file.then.as_ref());
    // On the same base, another tree means that the user has edited something.
    if edits.is_empty() && occurrence.base.as_ref() == Some(&reviewed.base) {
        return reviewed.own_edits.clone();
    }
    edits.into_values().collect()
}

/// Whether the change makes the same edits to the file as before, so that the file differs only
/// because the base has changed.
fn is_only_rebased(file: &EditedFile, loaded: &LoadedChange) -> bool {
    let EditedFile { path, then, base_then } = file;
    let before = [base_then, then].map(|version| loaded.text(path, version.as_ref()));
    let now =
        [loaded.in_base(path), loaded.files.get(path)].map(|version| loaded.text(path, version));
    let are_texts = before.iter().chain(&now).all(|text| text.blob.is_some());
    are_texts
        && before[0].version != now[0].version
        && before[1].mode() == now[1].mode()
        && hunks(before) == hunks(now)
}

/// The lines that each hunk removes and adds.
fn hunks([old, new]: [FileText<'_>; 2]) -> Vec<(&[FileLine], &[FileLine])> {
    let (old, new) = (old.lines(), new.lines());
    LineMap::of(old, new).hunks().map(|(removed, added)| (&old[removed], &new[added])).collect()
}
