//! Finding the place that a finding names in the reviewed content.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::base::path::RepoPath;
use crate::base::roots::Roots;
use crate::change::Oid;
use crate::change::shown::ShownFile;
use crate::finding::place::{Grounding, Location, NamedPlace};
use crate::git::Repo;

pub struct Grounder<'a> {
    repo: &'a Repo,
    tree: &'a Oid,
    changed: &'a [ShownFile],
    /// The directory that an absolute path starts with.
    root: Roots,
    line_counts: Mutex<HashMap<RepoPath, Option<usize>>>,
}

impl<'a> Grounder<'a> {
    /// For the change of the files `changed` that gave `tree`, a tree or a commit.
    pub fn new(repo: &'a Repo, tree: &'a Oid, changed: &'a [ShownFile], root: Roots) -> Self {
        Self { repo, tree, changed, root, line_counts: Mutex::default() }
    }

    pub fn locate(&self, named: &NamedPlace) -> Location {
        let named = NamedPlace { path: self.root.strip(&named.path), ..named.clone() };
        let Some(path) = named.path() else {
            return Location { path: None, lines: None, grounding: Grounding::NotFound };
        };
        let lines = named.lines();
        let grounding = Grounding::of(lines, self.hunks_of(&path), || self.line_count(&path));
        Location { path: Some(path), lines, grounding }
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
