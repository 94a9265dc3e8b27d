//! What is shown only where there is room, and what is too large to show.

use std::collections::HashSet;

use super::ShownFile;
use crate::base::path::RepoPath;
use crate::change::skip::{self, Omission};
use crate::change::{FileChange, excerpt};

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
