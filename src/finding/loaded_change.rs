//! What the rules for findings need to know about a change, read from git beforehand.
//!
//! `LoadedChange` is enough to match findings, so the gate needs no more. A review wraps it in a
//! `ReviewedChange`, which adds what the user has edited since each finding was seen.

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

/// A change with the lines of its files. `FindingMatcher` loads it.
#[derive(Clone, Default)]
pub struct LoadedChange {
    /// The whole change, even if `PATH` arguments limit the review. A rename is entered as a
    /// deletion and an addition.
    pub changes: BTreeMap<RepoPath, FileChange>,
    /// The version of each file after the change. It has at least the changed files that still
    /// exist, and the files on which findings depend.
    pub files: HashMap<RepoPath, Version>,
    /// The old and the new path of each renamed file, under both of them.
    renames: HashMap<RepoPath, [RepoPath; 2]>,
    /// The lines of each blob that has been read, or `None` for a blob that is not text.
    pub blobs: HashMap<Oid, Option<Arc<BlobLines>>>,
    /// Lines that the base is known to have in some file. Finding one of them in another file does
    /// not show that a finding's edit has moved there.
    pub common_lines: HashSet<Line>,
    /// The secrets that the change adds, keeps and removes. The gate leaves this empty while no
    /// finding is about a secret.
    pub secrets: ChangeSecrets,
    pub git_context: GitContext,
}

impl LoadedChange {
    /// Takes the changes, which may include renames. The caller adds the blobs and the rest.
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

    /// The file before and after the change. For a renamed file, `path` may be either of its paths.
    pub fn file<'a>(&'a self, path: &'a RepoPath) -> Sides<'a> {
        let [old, new] = self.renames.get(path).map_or([path, path], <[RepoPath; 2]>::each_ref);
        [self.text(old, self.in_base(old)), self.text(new, self.files.get(new))]
    }

    /// As `file`, but `None` if the change does not touch the file.
    pub fn changed_file(&self, path: &RepoPath) -> Option<Sides<'_>> {
        self.changes.get(path).map(|change| self.file(&change.path))
    }

    /// Both versions of each changed file. A renamed file comes only once.
    pub fn changed_files(&self) -> impl Iterator<Item = Sides<'_>> {
        let files = self.changes.keys().map(|path| (path, self.file(path)));
        files.filter(|(path, [_, new])| *path == new.path).map(|(_, sides)| sides)
    }
}

/// A file that the user has edited since an earlier tree, such as that of an occurrence.
#[derive(Clone)]
pub struct EditedFile {
    pub path: RepoPath,
    /// The file's version in that tree.
    pub then: Option<Version>,
    /// The file's version in the base on which that tree was reviewed.
    pub base_then: Option<Version>,
}

/// The change under review. `review::reviewed_change` builds it.
pub struct ReviewedChange {
    pub base: Oid,
    pub tree: Oid,
    pub loaded: LoadedChange,
    /// The review is of a commit other than the branch's latest. Such a review cannot show that the
    /// work as it stands is fixed.
    pub is_history: bool,
    /// For each other tree in which an open finding was seen, the files edited since.
    pub edits_since: HashMap<Oid, Vec<EditedFile>>,
    /// The files that the user has edited since the base.
    pub own_edits: Vec<EditedFile>,
    /// The numbers of the base's findings whose very lines the change rewrites.
    pub rewritten: HashSet<FindingId>,
    /// Where each finding's lines are in `tree`, by its number, if its file has changed.
    pub current_lines_of_findings: HashMap<FindingId, CurrentLines>,
}
