//! Finds the files that the commits of a push add and then remove again.
//!
//! Say that one commit adds `.env` and the next deletes it. The push's diff is empty, yet anyone
//! who fetches can read the file. So each version of such a file needs a pass of its own.
//!
//! The same goes for a version that adds a secret which a later commit takes out again.

use std::collections::{HashMap, HashSet};

use super::{FileChange, Oid, Version};
use crate::base::path::RepoPath;
use crate::base::secrets::Fingerprint;
use crate::base::secrets::added::{ChangeSecrets, FileSecret};

/// What one commit does to one file. A merge has an edit only where it differs from all its
/// parents.
pub struct CommitEdit {
    pub commit: Oid,
    /// The change against the commit's first parent.
    pub change: FileChange,
    /// Whether no parent has the file.
    pub is_addition: bool,
}

impl CommitEdit {
    /// The two changes for which a pass covers this version: the commit's own edit, and the
    /// addition of the version as a new file.
    pub fn ways_to_cover(&self) -> [FileChange; 2] {
        [self.change.clone(), FileChange { old: None, ..self.change.clone() }]
    }
}

pub fn added_paths(edits: &[CommitEdit]) -> HashSet<&RepoPath> {
    edits.iter().filter(|edit| edit.is_addition).map(|edit| &edit.change.path).collect()
}

/// The edits that create a version of such a file which the push's diff does not show.
///
/// `net` is that diff, from the base to the tip. `at_base` has the base's versions of the
/// `added_paths`.
pub fn hidden_versions<'e>(
    edits: &'e [CommitEdit],
    net: &[FileChange],
    at_base: &HashMap<RepoPath, Version>,
) -> Vec<&'e CommitEdit> {
    let changed_to = net.iter().filter(|change| change.new.is_some()).map(|change| &change.path);
    let at_an_end = HashSet::<_>::from_iter(changed_to.chain(at_base.keys()));
    let deletions =
        edits.iter().map(|edit| &edit.change).chain(net).filter(|change| change.new.is_none());
    let deleted = HashSet::<_>::from_iter(deletions.map(|change| &change.path));
    let mut paths = added_paths(edits);
    // `git merge -s ours` drops a file with no commit that deletes it.
    paths.retain(|path| deleted.contains(path) || !at_an_end.contains(path));

    // A version that the base or the net diff also has is already published, or is checked by the
    // gate anyway. That is the case after a plain `git mv`, or the revert of a deletion.
    let ends = net.iter().flat_map(|change| [&change.old, &change.new]).flatten();
    let known = HashSet::<_>::from_iter(ends.chain(at_base.values()).map(|version| &version.id));
    let is_hidden = |change: &FileChange| {
        paths.contains(&change.path)
            && change.new.as_ref().is_some_and(|new| !known.contains(&new.id))
    };
    edits.iter().filter(|edit| is_hidden(&edit.change)).collect()
}

/// The secrets that a commit adds and that the push's diff does not show.
///
/// `after` has the secrets of the commit's file, and `before` those that it had earlier. `net`
/// is what the push's diff does to secrets. A secret that the base or the tip has is left out: it
/// is published already, or gets its finding from a review of that diff.
pub fn hidden_secrets(
    before: Vec<FileSecret>,
    after: Vec<FileSecret>,
    net: &ChangeSecrets,
) -> Vec<Fingerprint> {
    let is_at_an_end = |secret: &Fingerprint| {
        net.kept.contains(secret)
            || net.removed.contains(secret)
            || net.added.iter().any(|added| added.fingerprint == *secret)
    };
    let added = ChangeSecrets::between(before, after).added;
    added
        .into_iter()
        .map(|secret| secret.fingerprint)
        .filter(|secret| !is_at_an_end(secret))
        .collect()
}
