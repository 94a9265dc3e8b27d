//! Works out which secrets a change adds.
//!
//! A secret is added if a changed file contains it after the change, and none of the changed files
//! did before. So a secret is not added when its line is edited, or when it moves to another file.

use std::collections::HashSet;

use super::{Fingerprint, mask};
use crate::base::binary;
use crate::base::path::RepoPath;

/// A secret at one place in a file.
#[derive(Clone, Debug)]
pub struct FileSecret {
    pub fingerprint: Fingerprint,
    pub path: RepoPath,
    /// Its first and last line.
    pub lines: (u32, u32),
    /// What it is, such as "a GitHub token".
    pub what: &'static str,
    pub(super) is_convincing: bool,
}

/// The secrets of a file, in order. A binary file has none, but a script with a stray NUL does not
/// count as binary.
pub fn in_file(path: &RepoPath, content: &[u8]) -> Vec<FileSecret> {
    if binary::is_binary(path, Some(content)) {
        return Vec::new();
    }
    let text = binary::legible_text(content);
    let mut found = mask::find_all(Some(path), &text);
    found.sort_by_key(|found| found.bytes().start);
    let breaks_in = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u32;
    let (mut line, mut position, mut end_of_convincing) = (1, 0, 0);
    let mut secrets = Vec::new();
    for found in found {
        let bytes = found.bytes();
        line += breaks_in(&text.as_bytes()[position..bytes.start]);
        position = bytes.start;
        // A token in `.env` is found both by its shape and by its name, and must count only once.
        let is_convincing = found.is_convincing && bytes.start >= end_of_convincing;
        if is_convincing {
            end_of_convincing = bytes.end;
        }
        secrets.push(FileSecret {
            fingerprint: found.fingerprint(&text),
            path: path.clone(),
            lines: (line, line + breaks_in(&text.as_bytes()[bytes])),
            what: found.what,
            is_convincing,
        });
    }
    secrets
}

/// The secrets of a change's files, grouped by what the change does to them.
#[derive(Clone, Default)]
pub struct ChangeSecrets {
    /// Each place at which the change adds a convincing secret, ordered by file and line.
    pub added: Vec<FileSecret>,
    /// The secrets that the files contain both before and after the change.
    pub kept: HashSet<Fingerprint>,
    /// The secrets that the files contain only before the change.
    pub removed: HashSet<Fingerprint>,
}

impl ChangeSecrets {
    /// Compares the secrets that the changed files contain before and after the change.
    pub fn between(before: Vec<FileSecret>, after: Vec<FileSecret>) -> Self {
        let before = HashSet::from_iter(before.into_iter().map(|secret| secret.fingerprint));
        let (kept, mut added): (Vec<_>, Vec<_>) =
            after.into_iter().partition(|secret| before.contains(&secret.fingerprint));
        let kept = HashSet::from_iter(kept.into_iter().map(|secret| secret.fingerprint));
        added.retain(|secret| secret.is_convincing);
        Self { added, removed: &before - &kept, kept }
    }
}

/// The claim of a finding about these secrets, which are all in one file.
pub fn claim(secrets: &[&FileSecret]) -> String {
    match secrets {
        [one] => format!("The change adds {}.", one.what),
        [first, ..] => {
            format!("The change adds {} secrets, such as {}.", secrets.len(), first.what)
        }
        [] => String::new(),
    }
}
