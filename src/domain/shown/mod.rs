//! A change as a reviewer is shown it.

pub mod patch;

use super::change::{FileChange, FileDiff};
use super::excerpt;
use super::path::RepoPath;
use super::skip::{self, Omission};
use super::text;

/// Of a deleted file, enough to tell what it was. A pointer fits whole.
const FIRST_LINES_BYTES: usize = 500;

#[derive(Clone, Debug)]
pub struct ShownFile {
    pub change: FileChange,
    /// Its diff, with nothing in it but text.
    pub text: String,
    pub omitted: Option<Omission>,
    /// The first and the last line of each stretch that a plain `git diff` shows.
    pub hunks: Vec<(u32, u32)>,
    /// The diff holds every line of the new file.
    pub is_whole: bool,
    /// The diff holds bytes that are not UTF-8.
    pub has_foreign_bytes: bool,
    is_lock: bool,
}

impl ShownFile {
    /// `new_size` is that of the new file. `remark` goes between the header and the first hunk.
    pub fn new(file: &FileDiff, new_size: usize, remark: Option<String>) -> Self {
        let is_named_only = file.skipped.is_some_and(|why| !has_text(why));
        Self {
            change: file.change.clone(),
            text: if is_named_only { String::new() } else { patch::as_text(file, remark) },
            omitted: file.skipped,
            hunks: patch::plain_hunks(file),
            is_whole: patch::new_bytes(file) == new_size,
            has_foreign_bytes: std::str::from_utf8(&file.patch).is_err(),
            is_lock: file.skipped == Some(Omission::Lock),
        }
    }

    pub fn path(&self) -> &RepoPath {
        &self.change.path
    }

    /// What goes into a prompt: all of the diff, its first lines, or nothing.
    pub fn shown_text(&self) -> &str {
        match self.omitted {
            None | Some(Omission::PartOfSubmodule) => &self.text,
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

    /// Whether it is an edited file of which the diff leaves something out.
    pub fn needs_opening(&self) -> bool {
        let FileChange { old, new, .. } = &self.change;
        self.omitted.is_none()
            && !self.is_whole
            && old.is_some()
            && new.as_ref().is_some_and(|new| new.is_regular())
            && self.change.alters_content()
    }

    pub fn is_too_large(&self) -> bool {
        self.omitted == Some(Omission::TooLarge)
    }

    /// Whether it is a deleted file that is shown whole only where there is room.
    pub fn is_spare_deletion(&self) -> bool {
        self.change.new.is_none() && self.omitted.is_none()
    }

    /// A modified file whose diff is one hunk with the given lines.
    #[cfg(test)]
    pub fn sample(path: &str, hunk: &str) -> Self {
        Self::new(&FileDiff::sample(path, hunk), usize::MAX, None)
    }
}

/// Whether a file that is omitted for this reason may yet be shown, in part or whole.
fn has_text(why: Omission) -> bool {
    matches!(why, Omission::Lock | Omission::LfsPointer | Omission::Deleted)
}

/// Shows the lock files that can be shown, and omits what is too large for calls of `call_bytes`.
/// One file may take `most_calls` of them.
pub fn fit(files: &mut [ShownFile], call_bytes: usize, most_calls: usize) {
    let mut edited = Vec::new();
    for file in files.iter().filter(|file| file.omitted.is_none() && file.change.alters_content()) {
        edited.push(file.path().clone());
    }
    let has_edited_manifest =
        |lock: &ShownFile| edited.iter().any(|other| skip::is_manifest_of(lock.path(), other));
    for file in files {
        let fits = file.text.len() <= call_bytes;
        let is_submodule = file.change.new.as_ref().is_some_and(|new| new.is_submodule());
        match file.omitted {
            Some(Omission::Lock) if fits && !has_edited_manifest(file) => file.omitted = None,
            None | Some(Omission::PartOfSubmodule) if is_submodule && !fits => {
                file.omitted = Some(Omission::LargeSubmodule);
            }
            None if file.change.new.is_none() && !fits => file.omitted = Some(Omission::Deleted),
            None if excerpt::parts(&file.text, 0..file.text.len(), call_bytes).len()
                > most_calls =>
            {
                file.omitted = Some(Omission::TooLarge);
                file.text = String::new();
            }
            _ => {}
        }
    }
}

/// Omits lock files among `chosen`, the largest first, until those files fit into one call.
pub fn omit_locks_without_room(files: &mut [ShownFile], chosen: &[usize], call_bytes: usize) {
    let mut used: usize = chosen.iter().map(|file| files[*file].least_bytes()).sum();
    let mut locks = chosen.to_vec();
    locks.retain(|file| files[*file].is_lock && files[*file].omitted.is_none());
    locks.sort_by_key(|file| files[*file].text.len());
    while used > call_bytes
        && let Some(file) = locks.pop()
    {
        used -= files[file].least_bytes();
        files[file].omitted = Some(Omission::Lock);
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
