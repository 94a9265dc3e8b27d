//! The reviewed content, as far as its findings depend on it.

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

/// The target's content. `present` must have every file of the tree, since a new finding may name any.
pub fn new(
    repo: &Repo,
    store: &LedgerStore,
    target: &Target,
    matched: &MatchedFindings,
    mut loaded: LoadedChange,
) -> Result<ReviewedChange> {
    let head = repo.commit(store.tip_name())?;
    let earlier = target.commit.as_ref().filter(|commit| head.as_ref() != Some(commit));
    // A finding on an earlier commit of the branch stays with the branch through a squash.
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

/// Works out what has changed since each of the findings was seen, and reads all that a ruling will need:
/// git cannot be run once the review is cancelled, and a finished call is still stored then.
pub fn compare(repo: &Repo, content: &mut ReviewedChange, findings: &[Finding]) -> Result<()> {
    let open = findings.iter().filter(|finding| finding.is_open() && !finding.is_in_base);
    let occurrences = Vec::from_iter(open.flat_map(|finding| &finding.occurrences));
    let others =
        Vec::from_iter(occurrences.iter().copied().filter(|seen| seen.tree != content.tree));
    let revisions = others.iter().flat_map(|seen| seen.base.iter().chain([&seen.tree]));
    let mut differences = HashMap::new();
    if !others.is_empty() {
        differences = repo.differences_from(&content.tree, &revisions.collect(), &[])?;
    }
    for seen in &others {
        if !content.edits_since.contains_key(&seen.tree) {
            let edits = edits_since(seen, &others, &differences, content);
            content.edits_since.insert(seen.tree.clone(), edits);
        }
    }
    let ReviewedChange { edits_since, loaded, .. } = content;
    let mut versions =
        Vec::from_iter(occurrences.iter().filter_map(|seen| seen.own.clone()?.version));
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
    find_current_lines(repo, content, findings)
}

fn find_current_lines(
    repo: &Repo,
    content: &mut ReviewedChange,
    findings: &[Finding],
) -> Result<()> {
    let mut moved: Vec<(&Finding, &Oid, Oid)> = Vec::new();
    for finding in findings {
        let now = finding.path().and_then(|path| content.loaded.files.get(path));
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
        content
            .current_lines_of_findings
            .insert(finding.number, CurrentLines::of(finding.details.lines(), map.as_ref()));
    }
    Ok(())
}

/// The files of either change that differ from `seen`. `differences` are those of each sighting's tree and
/// base from the content, unless git has pruned it.
fn edits_since(
    seen: &FindingOccurrence,
    all: &[&FindingOccurrence],
    differences: &HashMap<Oid, Differences>,
    content: &ReviewedChange,
) -> Vec<EditedFile> {
    let loaded = &content.loaded;
    let Some(then) = differences.get(&seen.tree) else {
        return edits_since_pruned(seen, all, content);
    };
    let in_base = seen.base.as_ref().and_then(|base| differences.get(base));
    let mut edits = Vec::new();
    for (path, then) in BTreeMap::from_iter(then) {
        let noted = seen.files.iter().find(|file| file.path == *path).map(|file| file.old.clone());
        let listed = in_base
            .map(|files| files.get(path).cloned().unwrap_or(loaded.files.get(path).cloned()));
        let base_then = listed.or(noted).unwrap_or(then.clone());
        if base_then != *then || loaded.is_changed(path) {
            edits.push(EditedFile { path: path.clone(), then: then.clone(), base_then });
        }
    }
    edits
}

/// As `edits_since`, for a tree of which only the files are known that its findings have noted.
fn edits_since_pruned(
    seen: &FindingOccurrence,
    all: &[&FindingOccurrence],
    content: &ReviewedChange,
) -> Vec<EditedFile> {
    let mut edits =
        BTreeMap::from_iter(content.own_edits.iter().map(|file| (&file.path, file.clone())));
    for FileChange { path, old, new, .. } in
        all.iter().filter(|other| other.tree == seen.tree).flat_map(|other| &other.files)
    {
        edits.insert(
            path,
            EditedFile { path: path.clone(), then: new.clone(), base_then: old.clone() },
        );
    }
    edits.retain(|path, file| content.loaded.files.get(*path) != file.then.as_ref());
    // On the same base, another tree means that the user has edited something.
    if edits.is_empty() && seen.base.as_ref() == Some(&content.base) {
        return content.own_edits.clone();
    }
    edits.into_values().collect()
}

/// Whether the change does to the file just what it did before, and only the base has edited it.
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
