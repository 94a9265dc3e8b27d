//! Migrating a ledger of format 2 or 3.
//!
//! Those formats tied a finding to whole versions of files, and format 4 ties it to edits. This
//! works out each finding's edits from the stored versions, once.
//!
//! If git has pruned a version, its lines are unknown, so the edit is "the file becomes this very
//! blob". The finding then still holds up exactly those bytes, and stays with its branch.

use std::collections::HashMap;

use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::database::{self, select};
use super::rows;
use crate::base::error::Result;
use crate::change::target::{Source, Target};
use crate::change::{FileChange, FileState, Oid, Version};
use crate::finding::line_of_work::LineOfWork;
use crate::finding::loaded_change::LoadedChange;
use crate::finding::occurrence::OccurrenceSource;
use crate::finding::place::LineMap;
use crate::finding::{Finding, FindingOccurrence, Fix};
use crate::git::Repo;
use crate::git::versions::read_lines;

/// How many findings have the lines of their files in memory at once.
const BATCH: usize = 200;

/// Turns the tables of formats 2 and 3 into those of format 4.
const NEW_TABLES: &str = "
    DROP TABLE finding_paths;
    DROP INDEX unsettled_findings;
    ALTER TABLE findings DROP COLUMN is_settled;
    ALTER TABLE findings DROP COLUMN fixed;
    CREATE TABLE finding_keys (key INTEGER, finding INTEGER, PRIMARY KEY (key, finding)) WITHOUT ROWID;
    CREATE INDEX keys_of_finding ON finding_keys (finding);
    ALTER TABLE migrated DROP COLUMN stamp;
    ALTER TABLE migrated DROP COLUMN digest;
    ALTER TABLE migrated DROP COLUMN numbers;";

/// A finding's occurrences and fixes, as formats 2 and 3 stored them.
#[derive(Deserialize)]
pub struct Trail {
    #[serde(rename = "sightings")]
    pub occurrences: Vec<Format2Occurrence>,
    pub fixes: Vec<Format2Fix>,
}

/// An occurrence, as whole versions of files.
#[derive(Deserialize)]
pub struct Format2Occurrence {
    pub base: Option<Oid>,
    pub tree: Oid,
    /// The changed files that the finding was tied to.
    pub files: Vec<FileChange>,
    /// The file that the finding names.
    pub own: Option<FileState>,
    pub home: Checkout,
}

/// A fix, as whole versions of files.
#[derive(Deserialize)]
pub struct Format2Fix {
    /// The files as they were when the finding was ruled fixed.
    pub content: Format2Occurrence,
    /// The defective versions. Going back to one of them undid the fix.
    pub undone_by: Vec<FileState>,
}

/// The branch and the worktree in which a review was made.
#[derive(Clone, Deserialize)]
pub struct Checkout {
    /// A ref, or the name of a detached HEAD.
    pub branch: String,
    pub worktree: String,
    pub reflog_entry: Option<String>,
}

/// Brings the ledger to the current format, unless another command just has.
pub fn upgrade(database: &Connection, repo: &Repo) -> Result<()> {
    if database::is_current(database)? {
        return Ok(());
    }
    database.execute_batch(NEW_TABLES)?;
    let mut old = Vec::new();
    for mut stored in select::<Value>(database, "SELECT json FROM findings", [])? {
        let trail = Trail::deserialize(&stored)?;
        for list in ["sightings", "fixes", "open_in"] {
            stored[list] = json!([]);
        }
        old.push((Finding::deserialize(stored)?, trail));
    }
    let targets: Vec<Target> =
        select(database, "SELECT json_extract(json, '$.target') FROM runs ORDER BY number", [])?;
    for finding in with_edits(repo, old, &targets)? {
        rows::save_finding(database, &finding)?;
    }
    Ok(database.pragma_update(None, "user_version", database::VERSION)?)
}

/// Converts each trail into occurrences and fixes with edits, and returns the findings with those.
/// `targets` are the targets of the stored reviews, the oldest first. They are needed for the
/// commits, which a trail does not have.
pub fn with_edits(
    repo: &Repo,
    mut old: Vec<(Finding, Trail)>,
    targets: &[Target],
) -> Result<Vec<Finding>> {
    let mut by_tree: HashMap<&Oid, Vec<&Target>> = HashMap::new();
    targets.iter().for_each(|target| by_tree.entry(&target.tree).or_default().push(target));
    let work_of = |occurrence: &Format2Occurrence| {
        let mut own = by_tree.get(&occurrence.tree).into_iter().flatten().copied();
        occurrence.work(
            own.find(|target| occurrence.base.as_ref().is_none_or(|base| *base == target.base)),
        )
    };
    for batch in old.chunks_mut(BATCH) {
        let mut read = LoadedChange::default();
        read_lines(repo, &mut read, batch.iter().flat_map(|(_, trail)| trail.versions()))?;
        for (finding, Trail { occurrences, fixes }) in batch {
            for occurrence in &*occurrences {
                finding.occurrences.push(occurrence.occurrence(finding, &read));
                let mut work = work_of(occurrence);
                if fixes.iter().any(|fix| fix.content.home.branch == occurrence.home.branch) {
                    work = work.commit_alone();
                }
                if work != LineOfWork::default() && !finding.open_in.contains(&work) {
                    finding.open_in.push(work);
                }
            }
            for fix in &*fixes {
                finding.fixes.push(fix.fix(finding, work_of(&fix.content), &read));
            }
        }
    }
    Ok(old.into_iter().map(|(finding, _)| finding).collect())
}

impl Trail {
    /// Every version of a file whose lines the conversion needs.
    fn versions(&self) -> impl Iterator<Item = &Version> {
        let contents = || self.occurrences.iter().chain(self.fixes.iter().map(|fix| &fix.content));
        let changed = contents()
            .flat_map(|occurrence| &occurrence.files)
            .flat_map(|file| [&file.old, &file.new]);
        let faulty = self.fixes.iter().flat_map(|fix| &fix.undone_by);
        let states = contents().filter_map(|occurrence| occurrence.own.as_ref()).chain(faulty);
        changed.chain(states.map(|state| &state.version)).flatten()
    }
}

impl Format2Occurrence {
    fn work(&self, target: Option<&Target>) -> LineOfWork {
        let is_committed =
            target.is_some_and(|target| matches!(target.source, Source::Head | Source::Commit));
        let head = target.and_then(|target| {
            target.commit.as_ref().or(target.tip.as_ref()).or(target.head.as_ref())
        });
        LineOfWork {
            branch: Some(self.home.branch.clone()).filter(|name| name.starts_with("refs/")),
            base: self.base.clone().or(target.map(|target| target.base.clone())),
            head: head.cloned(),
            tree: Some(self.tree.clone()),
            worktree: (!is_committed).then(|| self.home.worktree.clone()),
            reflog_entry: self.home.reflog_entry.clone(),
            birth: None,
        }
    }

    /// The finding's lines in this occurrence's version of its file.
    fn lines(&self, finding: &Finding, read: &LoadedChange) -> Option<(u32, u32)> {
        let stated = finding.details.lines()?;
        let here = self.own.as_ref()?.version.as_ref().map(|version| &version.id);
        let texts = [finding.stated_in.as_ref(), here].map(|id| read.blobs.get(id?)?.as_deref());
        match texts {
            [Some(then), Some(now)] => {
                Some(LineMap::of(then.in_order(), now.in_order()).follow(stated).lines)
            }
            _ => Some(stated),
        }
    }

    fn occurrence(&self, finding: &Finding, read: &LoadedChange) -> FindingOccurrence {
        let mut loaded = LoadedChange::new(&self.files);
        loaded.files.extend(self.own.clone().and_then(|own| Some((own.path, own.version?))));
        loaded.blobs.clone_from(&read.blobs);
        let place = self.own.as_ref().map(|own| (own.path.clone(), self.lines(finding, read)));
        let source = OccurrenceSource {
            base: self.base.as_ref(),
            tree: &self.tree,
            loaded: &loaded,
            reviewed: &self.files,
        };
        source.occurrence(place, &finding.details.also_at)
    }
}

impl Format2Fix {
    fn fix(&self, finding: &Finding, work: LineOfWork, read: &LoadedChange) -> Fix {
        let mut edits = Vec::new();
        for FileState { path, version } in &self.undone_by {
            let Some(fixed) = self.content.files.iter().find(|file| file.path == *path) else {
                continue;
            };
            let lines = self.content.lines(finding, read).filter(|_| finding.path() == Some(path));
            let sides = [version, &fixed.new].map(|version| read.text(path, version.as_ref()));
            edits.extend(Fix::edits_in(sides, lines.map(|(first, _)| first)));
        }
        Fix { edits, work, content: self.content.occurrence(finding, read) }
    }
}
