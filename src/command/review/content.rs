//! The reviewed content, as far as its findings depend on it.

use std::collections::{HashMap, HashSet};

use super::briefing::Briefing;
use crate::command::tracing::Traced;
use crate::domain::change::{FileState, Paths};
use crate::domain::content::Content;
use crate::domain::error::Result;
use crate::domain::finding::spot::LineMap;
use crate::domain::finding::{Finding, Sighting, Spot};
use crate::domain::target::{Source, Target};
use crate::git::Repo;

/// The target's content. It has every file of the tree, since a new finding may name any.
pub fn new(repo: &Repo, target: &Target, briefing: &Briefing, traced: &Traced) -> Result<Content> {
    let mut present = traced.present.clone();
    let untouched = traced.traces.iter().filter(|(_, trace)| trace.is_untouched);
    present.files = repo.files(&target.tree, &[])?;
    for file in briefing.brief.with_excluded().map(|file| &file.change) {
        present.renames.extend(file.renamed_from.clone().map(|from| (from, file.path.clone())));
    }
    if matches!(target.source, Source::Index | Source::Disk) {
        present.home.reflog_entry = Some(repo.latest_reflog_entry()?);
    }
    Ok(Content {
        base: target.base.clone(),
        tree: target.tree.clone(),
        present,
        is_history: target.commit.is_some() && target.commit != repo.commit("HEAD")?,
        edits_since: HashMap::new(),
        untouched: untouched.map(|(number, _)| *number).collect(),
        spots: HashMap::new(),
    })
}

/// Works out what has changed since each of the findings was seen.
pub fn compare(repo: &Repo, content: &mut Content, findings: &[Finding]) -> Result<()> {
    let open = findings.iter().filter(|finding| finding.is_open());
    for seen in open.flat_map(|finding| &finding.sightings) {
        if seen.tree != content.tree && !content.edits_since.contains_key(&seen.tree) {
            content.edits_since.insert(seen.tree.clone(), edits_since(repo, seen, content));
        }
    }
    let mut moved = Vec::new();
    for finding in findings {
        let now = finding.path().and_then(|path| content.present.files.get(path));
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
        content.spots.insert(finding.number, Spot::of(finding.statement.lines(), map.as_ref()));
    }
    Ok(())
}

/// The files of either change that differ from `seen`. What the base did is no edit.
fn edits_since(repo: &Repo, seen: &Sighting, content: &Content) -> Vec<FileState> {
    let between = |from, to| repo.changes(from, to, &Paths::default());
    let present = &content.present;
    // With a tree that git has pruned, the change itself is all that is known to differ.
    let differences = between(&seen.tree, &content.tree)
        .unwrap_or_else(|_| present.changes.values().cloned().collect());
    let earlier =
        seen.base.as_ref().and_then(|base| between(base, &seen.tree).ok()).unwrap_or_default();
    let earlier =
        HashSet::<_>::from_iter(earlier.iter().chain(&seen.files).map(|change| &change.path));
    let mut edits = Vec::new();
    for change in differences {
        let then = FileState { path: change.path, version: change.old };
        let is_seen = present.has(&then)
            || seen.files.iter().any(|file| file.path == then.path && present.has(&file.outcome()));
        if !is_seen && (present.is_changed(&then.path) || earlier.contains(&then.path)) {
            edits.push(then);
        }
    }
    edits
}
