//! The content that is gated or reviewed, as far as findings depend on it.

use std::collections::{HashMap, HashSet};

use super::change::{FileChange, FileState, Oid, Version};
use super::finding::{FindingId, Home, Spot};
use super::path::RepoPath;

/// What a finding is traced into.
#[derive(Clone, Default)]
pub struct Present {
    /// The whole change, whatever the `PATH` arguments, with a rename as two changes.
    pub changes: HashMap<RepoPath, FileChange>,
    /// At least the changed files, and those that findings rest on.
    pub files: HashMap<RepoPath, Version>,
    /// The same files in the last commit.
    pub committed: HashMap<RepoPath, Version>,
    /// The new path of each renamed file.
    pub renames: HashMap<RepoPath, RepoPath>,
    /// For a changed file, the version that the same change gave on an earlier base.
    pub before_rebase: HashMap<RepoPath, Version>,
    pub home: Home,
}

impl Present {
    pub fn state(&self, path: &RepoPath) -> FileState {
        FileState { path: path.clone(), version: self.files.get(path).cloned() }
    }

    /// Whether the file is as `state` has it, but for what a rebase did.
    pub fn has(&self, FileState { path, version }: &FileState) -> bool {
        self.files.get(path) == version.as_ref()
            || version.is_some() && self.before_rebase.get(path) == version.as_ref()
    }

    pub fn is_changed(&self, path: &RepoPath) -> bool {
        self.changes.contains_key(path)
    }

    /// Whether the file has changed, to just this content.
    pub fn holds(&self, change: &FileChange) -> bool {
        self.is_changed(&change.path) && self.has(&change.outcome())
    }

    pub fn is_uncommitted(&self, path: &RepoPath) -> bool {
        self.files.get(path) != self.committed.get(path)
    }

    /// The home of content with these files.
    pub fn home_of(&self, files: &[FileChange]) -> Home {
        let mut home = self.home.clone();
        if !files.iter().any(|file| self.is_uncommitted(&file.path)) {
            home.reflog_entry = None;
        }
        home
    }

    /// The file's change, which is from its version to the same if it has none.
    pub fn change_of(&self, path: &RepoPath) -> FileChange {
        self.changes.get(path).cloned().unwrap_or_else(|| {
            let version = self.files.get(path).cloned();
            FileChange {
                path: path.clone(),
                renamed_from: None,
                old: version.clone(),
                new: version,
            }
        })
    }
}

/// The content under review.
pub struct Content {
    pub base: Oid,
    pub tree: Oid,
    pub present: Present,
    /// An earlier commit, which says nothing of whether the work as it stands is fixed.
    pub is_history: bool,
    /// For each other tree in which a finding was seen, the files that the user has changed since,
    /// as they were then.
    pub edits_since: HashMap<Oid, Vec<FileState>>,
    /// The numbers of the findings whose trace is untouched.
    pub untouched: HashSet<FindingId>,
    /// Where the lines of each finding are now, if its file has changed.
    pub spots: HashMap<FindingId, Spot>,
}
