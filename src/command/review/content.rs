//! The reviewed content, as far as its findings depend on it.

use std::collections::HashMap;

use crate::command::store::Store;
use crate::command::tracing::{Traced, read_lines};
use crate::domain::change::{FileChange, Oid, Paths};
use crate::domain::content::{Content, EditedFile, Present};
use crate::domain::error::Result;
use crate::domain::finding::lines::{FileLine, FileText};
use crate::domain::finding::spot::LineMap;
use crate::domain::finding::{Finding, Presence, Sighting, Spot};
use crate::domain::target::Target;
use crate::git::Repo;
use crate::git::reflog::ReflogEntry;

/// The target's content. It has every file of the tree, since a new finding may name any.
pub fn new(
    repo: &Repo,
    store: &Store,
    target: &Target,
    traced: &Traced,
    mut present: Present,
) -> Result<Content> {
    present.files = repo.files(&target.tree, &[])?;
    let head = repo.commit("HEAD")?;
    let earlier = target.commit.as_ref().filter(|commit| head.as_ref() != Some(commit));
    // A finding on an earlier commit of the branch stays with the branch through a squash.
    if let Some((commit, head)) = earlier.zip(head.as_ref())
        && store.branch.starts_with("refs/")
        && repo.merge_base(commit, head)?.as_ref() == Some(commit)
    {
        let work = &mut present.surroundings.work;
        work.branch = Some(store.branch.clone());
        work.birth = store.origin()?.birth.as_ref().map(ReflogEntry::id);
    }
    if present.surroundings.work.worktree.is_some() {
        present.surroundings.work.reflog_entry = repo.latest_reflog_entry()?;
    }
    let since_base = |change: &FileChange| EditedFile {
        path: change.path.clone(),
        then: change.old.clone(),
        base_then: change.old.clone(),
    };
    let rewritten =
        traced.traces.iter().filter(|(_, trace)| trace.presence == Presence::RewrittenInBase);
    Ok(Content {
        base: target.base.clone(),
        tree: target.tree.clone(),
        is_history: earlier.is_some(),
        edits_since: HashMap::new(),
        own_edits: present.changes.values().map(since_base).collect(),
        rewritten: rewritten.map(|(number, _)| *number).collect(),
        spots: HashMap::new(),
        present,
    })
}

/// Works out what has changed since each of the findings was seen, and reads all that a ruling will need:
/// git cannot be run once the review is cancelled, and a finished call is still stored then.
pub fn compare(repo: &Repo, content: &mut Content, findings: &[Finding]) -> Result<()> {
    let open = findings.iter().filter(|finding| finding.is_open() && !finding.is_in_base);
    let sightings = Vec::from_iter(open.flat_map(|finding| &finding.sightings));
    for seen in &sightings {
        if seen.tree != content.tree && !content.edits_since.contains_key(&seen.tree) {
            content
                .edits_since
                .insert(seen.tree.clone(), edits_since(repo, seen, &sightings, content));
        }
    }
    let Content { edits_since, present, .. } = content;
    let mut versions =
        Vec::from_iter(sightings.iter().filter_map(|seen| seen.own.clone()?.version));
    for EditedFile { path, then, base_then } in edits_since.values().flatten() {
        versions.extend(
            [then.as_ref(), base_then.as_ref(), present.files.get(path)]
                .into_iter()
                .flatten()
                .cloned(),
        );
    }
    read_lines(repo, present, versions.iter())?;
    edits_since.values_mut().for_each(|files| files.retain(|file| !is_only_rebased(file, present)));
    find_spots(repo, content, findings)
}

fn find_spots(repo: &Repo, content: &mut Content, findings: &[Finding]) -> Result<()> {
    let mut moved: Vec<(&Finding, &Oid, Oid)> = Vec::new();
    for finding in findings {
        let now = finding.path().and_then(|path| content.present.files.get(path));
        if let Some((then, now)) = finding.stated_in.as_ref().zip(now)
            && *then != now.id
        {
            moved.push((finding, then, now.id.clone()));
        }
    }
    let lines = repo.lines_of(moved.iter().flat_map(|(_, then, now)| [*then, now]))?;
    let mut maps = HashMap::new();
    for (finding, then, now) in &moved {
        let map = maps.entry((*then, now)).or_insert_with(|| {
            Some(LineMap::of(lines.get(*then)?.in_order(), lines.get(now)?.in_order()))
        });
        content.spots.insert(finding.number, Spot::of(finding.statement.lines(), map.as_ref()));
    }
    Ok(())
}

/// The files of either change that differ from `seen`.
fn edits_since(
    repo: &Repo,
    seen: &Sighting,
    all: &[&Sighting],
    content: &Content,
) -> Vec<EditedFile> {
    let between = |from, to| repo.changes(from, to, &Paths::default()).ok();
    let present = &content.present;
    // Of a tree that git has pruned, only the files that its findings have noted are known.
    let noted = all
        .iter()
        .filter(|other| other.tree == seen.tree)
        .flat_map(|other| other.files.iter().cloned());
    let earlier = seen
        .base
        .as_ref()
        .and_then(|base| between(base, &seen.tree))
        .unwrap_or_else(|| noted.collect());
    let earlier = HashMap::<_, _>::from_iter(earlier.iter().map(|change| (&change.path, change)));
    let then = between(&seen.tree, &content.tree).map_or_else(
        || {
            let unknown =
                present.changes.values().filter(|change| !earlier.contains_key(&change.path));
            let unknown = unknown.map(|change| (change.path.clone(), change.old.clone()));
            unknown
                .chain(earlier.values().map(|change| (change.path.clone(), change.new.clone())))
                .collect()
        },
        |differences| {
            Vec::from_iter(differences.into_iter().map(|change| (change.path, change.old)))
        },
    );
    let mut edits = Vec::new();
    for (path, then) in then {
        let own = earlier.get(&path);
        if present.files.get(&path) != then.as_ref() && (own.is_some() || present.is_changed(&path))
        {
            let base_then = own.map_or(then.clone(), |change| change.old.clone());
            edits.push(EditedFile { path, then, base_then });
        }
    }
    edits
}

/// Whether the change does to the file just what it did before, and only the base has edited it.
fn is_only_rebased(file: &EditedFile, present: &Present) -> bool {
    let EditedFile { path, then, base_then } = file;
    let before = [base_then, then].map(|version| present.text(path, version.as_ref()));
    let now =
        [present.in_base(path), present.files.get(path)].map(|version| present.text(path, version));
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
