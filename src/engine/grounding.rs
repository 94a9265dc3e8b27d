//! Finding the place that a finding names in the reviewed content.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::domain::path::RepoPath;
use crate::domain::place::{Grounding, KnownFiles, NamedPlace, Place};
use crate::domain::roots::Roots;
use crate::domain::shown::ShownFile;
use crate::git::Repo;

pub struct Grounder<'a> {
    repo: &'a Repo,
    tree: &'a Oid,
    changed: &'a [ShownFile],
    pub(super) files: KnownFiles,
    /// The directory that an absolute path starts with.
    root: Roots,
    line_counts: Mutex<HashMap<RepoPath, Option<usize>>>,
}

/// A place, checked against the content.
pub struct Location {
    pub path: Option<RepoPath>,
    /// The first and the last.
    pub lines: Option<(u32, u32)>,
    pub grounding: Grounding,
}

impl<'a> Grounder<'a> {
    /// For the change of the files `changed` that gave `tree`, a tree or a commit.
    pub fn new(
        repo: &'a Repo,
        tree: &'a Oid,
        changed: &'a [ShownFile],
        root: Roots,
    ) -> Result<Self> {
        let files = known_files(repo, tree, changed.iter().map(ShownFile::path))?;
        Ok(Self { repo, tree, changed, files, root, line_counts: Mutex::default() })
    }

    pub fn locate(&self, named: &NamedPlace) -> Location {
        let named = NamedPlace { path: self.root.strip(&named.path), ..named.clone() };
        let place = Place { path: named.path(), lines: named.lines() };
        let grounding = match &place.path {
            Some(path) => place.ground(self.hunks_of(path), || self.line_count(path)),
            None => Grounding::NotFound,
        };
        Location { path: place.path, lines: place.lines, grounding }
    }

    fn hunks_of(&self, path: &RepoPath) -> Option<&[(u32, u32)]> {
        self.changed.iter().find(|file| file.path() == path).map(|file| file.hunks.as_slice())
    }

    fn line_count(&self, path: &RepoPath) -> Option<usize> {
        let mut counts = self.line_counts.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(path.clone()).or_insert_with(|| {
            let content = self.repo.file_at(self.tree, path).ok()??;
            Some(content.split_inclusive(|byte| *byte == b'\n').count())
        })
    }
}

/// The files that a place may name: the `changed` ones, and the others of `tree`.
pub fn known_files<'a>(
    repo: &Repo,
    tree: &Oid,
    changed: impl Iterator<Item = &'a RepoPath> + Clone,
) -> Result<KnownFiles> {
    let mut unchanged = repo.files(tree, &[])?;
    for path in changed.clone() {
        unchanged.remove(path);
    }
    Ok(KnownFiles {
        changed: changed.cloned().collect(),
        unchanged: unchanged.into_keys().collect(),
    })
}
