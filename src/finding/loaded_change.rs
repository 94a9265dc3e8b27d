//! The change that is gated or reviewed, as far as findings depend on it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::FindingId;
use super::edit::Sides;
use super::line_of_work::GitContext;
use super::lines::{BlobLines, FileText, Line};
use super::place::CurrentLines;
use crate::base::path::RepoPath;
use crate::base::secrets::added::ChangeSecrets;
use crate::change::{FileChange, FileState, Oid, Version};

/// The change in which findings are traced.
#[derive(Clone, Default)]
pub struct LoadedChange {
    /// The whole change, whatever the `PATH` arguments, with a rename as two changes.
    pub changes: BTreeMap<RepoPath, FileChange>,
    /// The content: at least the changed files, and those that findings depend on.
    pub files: HashMap<RepoPath, Version>,
    /// The old and the new path of each renamed file, under both of them.
    renames: HashMap<RepoPath, [RepoPath; 2]>,
    /// The lines of each blob that has been read. One that is no text has `None`.
    pub blobs: HashMap<Oid, Option<Arc<BlobLines>>>,
    /// Lines that the base is known to have in some file, so that finding them in another proves nothing.
    pub common_lines: HashSet<Line>,
    /// It is empty where nothing depends on it: outside a review, while no finding is about a secret.
    pub secrets: ChangeSecrets,
    pub git_context: GitContext,
}

impl LoadedChange {
    /// The changes may hold renames.
    pub fn new(changes: &[FileChange]) -> Self {
        let mut loaded = Self::default();
        for change in changes {
            if change.renamed_from.is_some() {
                let paths = change.paths().map(RepoPath::clone);
                loaded.renames.extend(paths.clone().map(|path| (path, paths.clone())));
            }
            loaded.files.extend(change.new.clone().map(|new| (change.path.clone(), new)));
            loaded
                .changes
                .extend(change.without_rename().into_iter().map(|half| (half.path.clone(), half)));
        }
        loaded
    }

    pub fn state(&self, path: &RepoPath) -> FileState {
        FileState { path: path.clone(), version: self.files.get(path).cloned() }
    }

    pub fn is_changed(&self, path: &RepoPath) -> bool {
        self.changes.contains_key(path)
    }

    /// The file's version in the base.
    pub fn in_base(&self, path: &RepoPath) -> Option<&Version> {
        self.changes.get(path).map_or_else(|| self.files.get(path), |change| change.old.as_ref())
    }

    pub fn text<'a>(&'a self, path: &'a RepoPath, version: Option<&'a Version>) -> FileText<'a> {
        FileText {
            path,
            version,
            blob: version.and_then(|version| self.blobs.get(&version.id)?.as_deref()),
        }
    }

    /// The file in the base and in the content. A renamed file has either of its paths.
    pub fn file<'a>(&'a self, path: &'a RepoPath) -> Sides<'a> {
        let [old, new] = self.renames.get(path).map_or([path, path], <[RepoPath; 2]>::each_ref);
        [self.text(old, self.in_base(old)), self.text(new, self.files.get(new))]
    }

    /// As `file`, if the change has it.
    pub fn changed_file(&self, path: &RepoPath) -> Option<Sides<'_>> {
        self.changes.get(path).map(|change| self.file(&change.path))
    }

    pub fn changed_files(&self) -> impl Iterator<Item = Sides<'_>> {
        let files = self.changes.keys().map(|path| (path, self.file(path)));
        files.filter(|(path, [_, new])| *path == new.path).map(|(_, sides)| sides)
    }
}

/// A file that the user has edited since some earlier content.
#[derive(Clone)]
pub struct EditedFile {
    pub path: RepoPath,
    /// Its version in that content.
    pub then: Option<Version>,
    /// Its version in the base of that content.
    pub base_then: Option<Version>,
}

/// The content under review.
pub struct ReviewedChange {
    pub base: Oid,
    pub tree: Oid,
    pub loaded: LoadedChange,
    /// An earlier commit, which says nothing of whether the work as it stands is fixed.
    pub is_history: bool,
    /// For each other tree in which an open finding was seen, what the user has edited since.
    pub edits_since: HashMap<Oid, Vec<EditedFile>>,
    /// What the user has edited since the base.
    pub own_edits: Vec<EditedFile>,
    /// The numbers of the base's findings whose very lines the change rewrites.
    pub rewritten: HashSet<FindingId>,
    /// Where the lines of each finding are now, if its file has changed.
    pub current_lines_of_findings: HashMap<FindingId, CurrentLines>,
}
