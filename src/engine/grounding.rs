//! Finding the place that a finding names in the reviewed content.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::domain::change::{FileDiff, Oid};
use crate::domain::error::Result;
use crate::domain::path::RepoPath;
use crate::domain::place::{Grounding, Place};
use crate::git::Repo;

pub struct Grounder<'a> {
    repo: &'a Repo,
    tree: &'a Oid,
    changed: &'a [FileDiff],
    in_tree: Vec<RepoPath>,
    /// The reviewer's working directory, which an absolute path starts with.
    root: String,
    line_counts: Mutex<HashMap<RepoPath, Option<usize>>>,
}

/// A place, checked against the content.
pub struct Location {
    pub path: Option<RepoPath>,
    pub line: Option<u32>,
    pub grounding: Grounding,
}

impl<'a> Grounder<'a> {
    /// For the change of the files `changed` that gave `tree`, a tree or a commit.
    pub fn new(repo: &'a Repo, tree: &'a Oid, changed: &'a [FileDiff], root: &str) -> Result<Self> {
        let in_tree = repo.files(tree, &[])?.into_keys().collect();
        Ok(Self {
            repo,
            tree,
            changed,
            in_tree,
            root: root.to_owned(),
            line_counts: Mutex::default(),
        })
    }

    pub fn locate(&self, written: &str) -> Location {
        let place = Place::parse(written, &self.root, |path| self.known(path));
        let grounding = match &place.path {
            Some(path) => place.ground(self.diff_of(path), || self.line_count(path)),
            None => Grounding::NotFound,
        };
        Location { path: place.path, line: place.lines.map(|(first, _)| first), grounding }
    }

    fn known(&self, path: &RepoPath) -> Option<RepoPath> {
        if self.diff_of(path).is_some() || self.in_tree.contains(path) {
            return Some(path.clone());
        }
        let mut named = self.changed.iter().filter(|file| file.path().file_name() == path.as_str());
        match (named.next(), named.next()) {
            (Some(only), None) => Some(only.path().clone()),
            _ => None,
        }
    }

    fn diff_of(&self, path: &RepoPath) -> Option<&FileDiff> {
        self.changed.iter().find(|file| file.path() == path)
    }

    fn line_count(&self, path: &RepoPath) -> Option<usize> {
        let mut counts = self.line_counts.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(path.clone()).or_insert_with(|| {
            let content = self.repo.file_at(self.tree, path).ok()??;
            Some(content.split_inclusive(|byte| *byte == b'\n').count())
        })
    }
}
