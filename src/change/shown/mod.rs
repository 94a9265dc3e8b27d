//! The text that a reviewer gets for each changed file.
//!
//! `git::shown` builds a `ShownFile` for each file, with the help of this folder:
//!
//! - `patch`: parses a patch, and writes it with line numbers.
//! - `masking`: hides the secrets in a patch.
//! - `notebook`: compares the cells of a Jupyter notebook in place of its JSON.
//! - `sources`: reduces a large lock file to the lines that matter.
//!
//! The functions in this file then fit those texts into calls. Deleted files and lock files are
//! shortened if space is short. Any other file is sent in full, or marked as too large.

pub mod masking;
pub mod notebook;
pub mod patch;
pub mod sources;

use std::collections::HashSet;
use std::path::Path;

use super::deny_rules::{DenyRule, DenyRules};
use super::{FileChange, FileDiff, Omission, sections, skip};
use crate::base::path::RepoPath;
use crate::base::text;

/// How much of a shortened file is sent: enough to tell what a deleted file was, and all of an LFS
/// pointer.
const FIRST_LINES_BYTES: usize = 500;

/// One changed file, prepared for a prompt.
#[derive(Clone, Debug)]
pub struct ShownFile {
    pub change: FileChange,
    /// Its diff as printable text, with secrets masked. `shown_text` says how much of it is sent.
    pub text: String,
    /// Why the reviewer does not get all of the diff, if it does not.
    pub omitted: Option<Omission>,
    /// The first and last line of each hunk of a plain `git diff`.
    pub hunks: Vec<(u32, u32)>,
    /// How many lines the diff adds or removes.
    pub changed_lines: usize,
    /// Whether the diff contains bytes that are not UTF-8.
    pub has_foreign_bytes: bool,
    /// For a submodule, the files inside it whose diffs are part of `text`.
    pub inner_paths: Vec<RepoPath>,
    /// Its old name, if it was renamed but is presented as a new file.
    pub moved_from: Option<RepoPath>,
    /// For a lock file, the shorter text that replaces its diff if that does not fit.
    pub new_sources: Option<String>,
    /// Whether a finding is about this file, and its diff fits into a call. It is then sent in full
    /// even if it was deleted.
    has_finding: bool,
}

impl ShownFile {
    /// `remarks` go between the header and the first hunk.
    pub fn new(file: &FileDiff, remarks: Vec<String>) -> Self {
        Self {
            change: file.change.clone(),
            text: if is_named_only(file) { String::new() } else { patch::as_text(file, remarks) },
            omitted: file.skipped,
            hunks: patch::plain_hunks(file),
            changed_lines: patch::changed_lines(&file.patch),
            has_foreign_bytes: std::str::from_utf8(&file.patch).is_err(),
            inner_paths: Vec::new(),
            moved_from: None,
            new_sources: None,
            has_finding: false,
        }
    }

    pub fn path(&self) -> &RepoPath {
        &self.change.path
    }

    /// Its change as a rename, even if it is presented as a new file.
    pub fn with_former_name(&self) -> FileChange {
        let renamed_from = self.change.renamed_from.clone().or(self.moved_from.clone());
        FileChange { renamed_from, ..self.change.clone() }
    }

    /// What goes into a prompt: all of the diff, its first lines, or nothing.
    pub fn shown_text(&self) -> &str {
        match self.omitted {
            None | Some(Omission::PartOfSubmodule | Omission::LargeLock) => &self.text,
            Some(
                Omission::Deleted
                | Omission::LfsPointer
                | Omission::Submodule
                | Omission::LargeSubmodule,
            ) => self.first_lines(),
            Some(_) => "",
        }
    }

    fn first_lines(&self) -> &str {
        let header = self.text.find("\n@@").unwrap_or(self.text.len());
        text::first_lines(&self.text, header + FIRST_LINES_BYTES)
    }

    /// The size of its diff in a prompt, if a deleted file is cut to its first lines.
    pub fn least_bytes(&self) -> usize {
        if self.is_spare_deletion() { self.first_lines().len() } else { self.shown_text().len() }
    }

    pub fn is_too_large(&self) -> bool {
        self.omitted == Some(Omission::TooLarge)
    }

    /// Whether it needs a review, and no call can give it one.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.omitted, Some(Omission::TooLarge | Omission::Denied))
    }

    /// Whether it is git-crypt's ciphertext, which is skipped with no call.
    pub fn is_encrypted(&self) -> bool {
        self.omitted == Some(Omission::Encrypted)
    }

    /// The rule that denies this file, or a file inside this submodule, in the checkout at `root`.
    /// `None` if no line of the file would be sent anyway.
    pub fn denial<'a>(&self, rules: &'a DenyRules, root: &Path) -> Option<&'a DenyRule> {
        if self.shown_text().is_empty() {
            return None;
        }
        let inner = || self.inner_paths.iter().find_map(|path| rules.of_file(root, path));
        rules.of_change(root, &self.with_former_name()).or_else(inner)
    }

    /// Drops all that a reviewer could get of the file, because of a deny rule.
    pub fn deny(&mut self) {
        (self.omitted, self.text) = (Some(Omission::Denied), String::new());
        self.new_sources = None;
    }

    /// Whether it is a deleted file that is sent in full only if the call has space to spare.
    pub fn is_spare_deletion(&self) -> bool {
        self.change.new.is_none() && self.omitted.is_none() && !self.has_finding
    }

    /// A modified file whose diff is one hunk with the given lines.
    #[cfg(test)]
    pub fn sample(path: &str, hunk: &str) -> Self {
        Self::new(&FileDiff::sample(path, hunk), Vec::new())
    }
}

/// Whether the reviewer gets only the file's name, and no line of its patch.
pub fn is_named_only(file: &FileDiff) -> bool {
    !matches!(file.skipped, None | Some(Omission::LfsPointer | Omission::Deleted))
}

/// A note for the user that lists the files whose diffs are sent but are not UTF-8.
pub fn encoding_note<'a>(files: impl IntoIterator<Item = &'a ShownFile>) -> Option<String> {
    let mut paths = Vec::new();
    for file in files {
        if file.has_foreign_bytes && !file.shown_text().is_empty() {
            paths.push(file.path().to_string());
        }
    }
    if paths.is_empty() {
        return None;
    }
    Some(format!(
        "not UTF-8, so the reviewer is shown some bytes as \\xNN and may not understand them: {}",
        paths.join(", ")
    ))
}

/// Shortens or omits the files that are too large, given that a call takes `call_bytes` of diff and
/// one file may take `most_calls`. A deleted file in `with_findings` is sent in full if it fits
/// into one call.
pub fn fit(
    files: &mut [ShownFile],
    call_bytes: usize,
    most_calls: usize,
    with_findings: &HashSet<&RepoPath>,
) {
    fit_locks_and_minified(files, call_bytes);
    for file in files.iter_mut() {
        let fits = file.text.len() <= call_bytes;
        file.has_finding = fits && with_findings.contains(file.path());
        file.omitted = match file.omitted {
            None if !fits && file.change.new.is_none() => Some(Omission::Deleted),
            None | Some(Omission::PartOfSubmodule | Omission::LargeLock)
                if calls_for(file, call_bytes) > most_calls =>
            {
                Some(when_too_large(&file.change))
            }
            as_it_is => as_it_is,
        };
    }
    limit_first_lines(files, call_bytes);
}

/// A lock file or a minified file is not worth several calls. If it does not fit into one, this
/// shortens the lock file, and marks the minified file as too large.
pub fn fit_locks_and_minified(files: &mut [ShownFile], call_bytes: usize) {
    for file in files.iter_mut().filter(|file| file.change.new.is_some()) {
        let fits = file.omitted.is_none() && file.text.len() <= call_bytes;
        if !fits {
            shorten_lock(file);
        }
        if !fits && file.omitted.is_none() && skip::is_minified(file.path()) {
            file.omitted = Some(Omission::TooLarge);
        }
    }
}

/// If the file is a lock file, replaces its diff with the lines that name a new source.
fn shorten_lock(file: &mut ShownFile) {
    if let Some(text) = file.new_sources.take() {
        (file.omitted, file.text) = (Some(Omission::LargeLock), text);
    }
}

fn calls_for(file: &ShownFile, call_bytes: usize) -> usize {
    sections::parts(&file.text, 0..file.text.len(), call_bytes).len()
}

/// The omission for a file that is too large for its calls. A new submodule is only skipped, since
/// it is another project's whole code, like a vendored directory.
pub fn when_too_large(change: &FileChange) -> Omission {
    if change.old.is_none() && change.new.as_ref().is_some_and(|new| new.is_submodule()) {
        Omission::LargeSubmodule
    } else {
        Omission::TooLarge
    }
}

/// Limits the space that the first lines of deleted files take together, so that deleting a large
/// directory does not cost many calls. The files beyond that limit are only named.
fn limit_first_lines(files: &mut [ShownFile], call_bytes: usize) {
    let is_deletion =
        |file: &ShownFile| file.is_spare_deletion() || file.omitted == Some(Omission::Deleted);
    let others: usize =
        files.iter().filter(|file| !is_deletion(file)).map(ShownFile::least_bytes).sum();
    let mut room = if others < call_bytes * 3 / 4 { call_bytes - others } else { call_bytes / 2 };
    for file in files.iter_mut().filter(|file| is_deletion(file)) {
        match room.checked_sub(file.least_bytes()) {
            Some(left) => room = left,
            None => (file.omitted, file.text) = (Some(Omission::Deleted), String::new()),
        }
    }
}

/// For a review that has only one call. Shortens the lock files among `chosen`, the largest first,
/// until all the chosen files fit into that call. `chosen` are indices into `files`.
pub fn shorten_locks_without_room(files: &mut [ShownFile], chosen: &[usize], call_bytes: usize) {
    let mut used: usize = chosen.iter().map(|file| files[*file].least_bytes()).sum();
    let mut locks = chosen.to_vec();
    locks.retain(|file| {
        let ShownFile { new_sources, text, .. } = &files[*file];
        new_sources.as_ref().is_some_and(|short| short.len() < text.len())
    });
    locks.sort_by_key(|file| files[*file].text.len());
    while used > call_bytes
        && let Some(file) = locks.pop()
    {
        used -= files[file].least_bytes();
        shorten_lock(&mut files[file]);
        used += files[file].least_bytes();
    }
}

/// Uses the spare space of one call, whose files are `chosen`, for deleted files. Each is first cut
/// to its first lines. Then as many as fit into `call_bytes` are restored in full, the smallest
/// first.
pub fn fill_with_deletions(files: &mut [ShownFile], chosen: &[usize], call_bytes: usize) {
    let mut deleted = chosen.to_vec();
    deleted.retain(|file| files[*file].is_spare_deletion());
    deleted.sort_by_key(|file| files[*file].text.len());
    for &file in &deleted {
        files[file].omitted = Some(Omission::Deleted);
    }
    let used: usize = chosen.iter().map(|file| files[*file].shown_text().len()).sum();
    let mut room = call_bytes.saturating_sub(used);
    for file in deleted {
        let file = &mut files[file];
        if let Some(left) = room.checked_sub(file.text.len() - file.shown_text().len()) {
            room = left;
            file.omitted = None;
        }
    }
}
