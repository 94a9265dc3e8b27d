//! What is shown only where there is room, and what is too large to show.

use std::collections::HashSet;

use super::ShownFile;
use crate::domain::change::FileChange;
use crate::domain::excerpt;
use crate::domain::path::RepoPath;
use crate::domain::skip::{self, Omission};

/// Shows the lock files that can be shown, and omits what is too large for calls of `call_bytes`.
/// One file may take `most_calls` of them. The files in `with_findings` are shown if they fit one.
pub fn fit(
    files: &mut [ShownFile],
    call_bytes: usize,
    most_calls: usize,
    with_findings: &HashSet<&RepoPath>,
) {
    let mut edited = Vec::new();
    for file in files.iter().filter(|file| file.omitted.is_none() && file.change.alters_content()) {
        edited.push(file.path().clone());
    }
    for file in files.iter_mut() {
        let fits = file.text.len() <= call_bytes;
        file.is_needed = fits && with_findings.contains(file.path());
        file.omitted = match file.omitted {
            Some(Omission::Lock) if !fits => Some(Omission::LargeLock),
            Some(Omission::Lock) if file.is_needed || !has_manifest_among(file, &edited) => None,
            None if !fits && file.change.new.is_none() => Some(Omission::Deleted),
            None | Some(Omission::PartOfSubmodule) if calls_for(file, call_bytes) > most_calls => {
                Some(when_too_large(&file.change))
            }
            as_it_is => as_it_is,
        };
    }
    limit_first_lines(files, call_bytes);
}

fn has_manifest_among(lock: &ShownFile, paths: &[RepoPath]) -> bool {
    paths.iter().any(|other| skip::is_manifest_of(lock.path(), other))
}

fn calls_for(file: &ShownFile, call_bytes: usize) -> usize {
    excerpt::parts(&file.text, 0..file.text.len(), call_bytes).len()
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
        files[file].omitted = Some(Omission::LargeLock);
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
