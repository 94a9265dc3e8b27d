//! The secrets that a change adds.
//!
//! A secret is added if a changed file has it now, and none of the changed files had it before. So a
//! secret whose line is edited, or which moves to another file, is not.

use std::collections::HashSet;

use super::{Fingerprint, mask};
use crate::base::binary;
use crate::base::path::RepoPath;

/// A secret at one place in a file.
#[derive(Clone, Debug)]
pub struct FileSecret {
    pub fingerprint: Fingerprint,
    pub path: RepoPath,
    /// The first and the last.
    pub lines: (u32, u32),
    /// What it is, such as "a GitHub token".
    pub what: &'static str,
    pub(super) is_convincing: bool,
}

/// The secrets of a file, from its top down. A binary file has none, but a script with a stray NUL is no binary.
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
        // A token in `.env` is found by its shape and by its name, and counts once.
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

/// What a change does to secrets.
#[derive(Clone, Default)]
pub struct ChangeSecrets {
    /// Each place at which it adds a convincing one, by file and line.
    pub added: Vec<FileSecret>,
    /// Those that the base has, and the content too.
    pub kept: HashSet<Fingerprint>,
    /// Those that only the base has.
    pub removed: HashSet<Fingerprint>,
}

impl ChangeSecrets {
    /// From the secrets of the changed files in the base, and in the content.
    pub fn between(before: Vec<FileSecret>, after: Vec<FileSecret>) -> Self {
        let before = HashSet::from_iter(before.into_iter().map(|secret| secret.fingerprint));
        let (kept, mut added): (Vec<_>, Vec<_>) =
            after.into_iter().partition(|secret| before.contains(&secret.fingerprint));
        let kept = HashSet::from_iter(kept.into_iter().map(|secret| secret.fingerprint));
        added.retain(|secret| secret.is_convincing);
        Self { added, removed: &before - &kept, kept }
    }
}

/// The claim of a finding on these secrets, which lie in one file.
pub fn claim(secrets: &[&FileSecret]) -> String {
    match secrets {
        [one] => format!("The change adds {}.", one.what),
        [first, ..] => {
            format!("The change adds {} secrets, such as {}.", secrets.len(), first.what)
        }
        [] => String::new(),
    }
}
