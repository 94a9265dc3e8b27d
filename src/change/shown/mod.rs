//! A change as a reviewer is shown it.
//!
//! What is shown only where there is room, and what is too large to show.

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

/// How much of a deleted file is shown: enough to tell what it was. An LFS pointer fits whole.
const FIRST_LINES_BYTES: usize = 500;

#[derive(Clone, Debug)]
pub struct ShownFile {
    pub change: FileChange,
    /// Its diff, with nothing in it but text, and with its secrets hidden.
    pub text: String,
    pub omitted: Option<Omission>,
    /// The first and the last line of each stretch that a plain `git diff` shows.
    pub hunks: Vec<(u32, u32)>,
    /// How many lines the diff adds or removes.
    pub changed_lines: usize,
    /// The diff holds bytes that are not UTF-8.
    pub has_foreign_bytes: bool,
    /// For a submodule, the files in it that its text shows.
    pub inner_paths: Vec<RepoPath>,
    /// Its old name, where a rename is shown as a deletion and this addition.
    pub moved_from: Option<RepoPath>,
    /// For a lock file, the text that takes the place of a diff that does not fit.
    pub new_sources: Option<String>,
    /// A finding rests on it, so it is shown whole even if it was deleted.
    is_needed: bool,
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
            is_needed: false,
        }
    }

    pub fn path(&self) -> &RepoPath {
        &self.change.path
    }

    /// Its change, as a rename also where it is shown as an addition.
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

    /// The size of its diff in a prompt, if a deleted file shows only its first lines.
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

    /// The rule that denies something that is shown of it, in the checkout at `root`.
    pub fn denial<'a>(&self, rules: &'a DenyRules, root: &Path) -> Option<&'a DenyRule> {
        if self.shown_text().is_empty() {
            return None;
        }
        let inner = || self.inner_paths.iter().find_map(|path| rules.of_file(root, path));
        rules.of_change(root, &self.with_former_name()).or_else(inner)
    }

    pub fn deny(&mut self) {
        (self.omitted, self.text) = (Some(Omission::Denied), String::new());
    }

    /// Whether it is a deleted file that is shown whole only where there is room.
    pub fn is_spare_deletion(&self) -> bool {
        self.change.new.is_none() && self.omitted.is_none() && !self.is_needed
    }

    /// A modified file whose diff is one hunk with the given lines.
    #[cfg(test)]
    pub fn sample(path: &str, hunk: &str) -> Self {
        Self::new(&FileDiff::sample(path, hunk), Vec::new())
    }
}

/// Whether no line of the file's patch can get into a prompt.
pub fn is_named_only(file: &FileDiff) -> bool {
    !matches!(file.skipped, None | Some(Omission::LfsPointer | Omission::Deleted))
}

/// What the user should know about the encodings of the files.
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

/// Omits what is too large for calls of `call_bytes`. One file may take `most_calls` of them. The
/// deleted files in `with_findings` are shown whole if they fit one.
pub fn fit(
    files: &mut [ShownFile],
    call_bytes: usize,
    most_calls: usize,
    with_findings: &HashSet<&RepoPath>,
) {
    fit_locks_and_minified(files, call_bytes);
    for file in files.iter_mut() {
        let fits = file.text.len() <= call_bytes;
        file.is_needed = fits && with_findings.contains(file.path());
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

/// A lock file or a minified one is shown if its diff fits into one call. It is not worth several.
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

/// If it is a lock file, leaves only the lines that name a new source.
fn shorten_lock(file: &mut ShownFile) {
    if let Some(text) = file.new_sources.take() {
        (file.omitted, file.text) = (Some(Omission::LargeLock), text);
    }
}

fn calls_for(file: &ShownFile, call_bytes: usize) -> usize {
    sections::parts(&file.text, 0..file.text.len(), call_bytes).len()
}

/// What becomes of a file that is too large for its calls. A new submodule is another project's
/// whole code, as a vendored one is.
pub fn when_too_large(change: &FileChange) -> Omission {
    if change.old.is_none() && change.new.as_ref().is_some_and(|new| new.is_submodule()) {
        Omission::LargeSubmodule
    } else {
        Omission::TooLarge
    }
}

/// Leaves only the name of the deleted files whose first lines alone would take further calls.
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

/// For a review that has only one call: shortens the lock files among `chosen`, the largest first,
/// until those files fit into it together.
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

/// Shows the first lines of the deleted files among `chosen`, and then each whole for which
/// `call_bytes` leaves room, the smallest first.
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
