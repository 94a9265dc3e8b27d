//! Removing old scratch directories, and only ours.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use super::record::LaunchRecord;
use super::{PREFIX, PROMPT_PREFIX, Scratch, has_marker, is_own_directory, temp_dir};
use crate::sys::files;

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// Removes old directories, and cleans up after killed reviews. Returns what could not be done;
/// none of it is fatal.
pub fn purge() -> Vec<String> {
    let mut problems = Vec::new();
    for entry in std::fs::read_dir(temp_dir()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if !name.as_bytes().starts_with(PREFIX.as_bytes()) {
            continue;
        }
        // A directory entry's metadata is the link's own, never its target's.
        let Some(metadata) = entry.metadata().ok().filter(is_own_directory) else { continue };
        let scratch = Scratch::at(&entry.path());
        if !name.as_bytes().starts_with(PROMPT_PREFIX.as_bytes()) {
            problems.extend(scratch.recover());
        }
        let is_old = metadata
            .modified()
            .ok()
            .and_then(|time| time.elapsed().ok())
            .is_some_and(|age| age > KEPT_FOR);
        if is_old
            && is_ours(scratch.path())
            && !files::is_locked(&scratch.lock())
            && let Err(error) = files::remove_tree(scratch.path())
        {
            problems.push(format!("{} not removed: {error}", scratch.path().display()));
        }
    }
    problems
}

fn is_ours(directory: &Path) -> bool {
    has_marker(directory)
        || matches!(LaunchRecord::read(&Scratch::at(directory)), Ok(Some(_)))
        || std::fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none())
}
