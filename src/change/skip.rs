//! Which files are not shown to a reviewer. A change must not be able to exempt itself, so
//! attributes are the base revision's, and "binary" takes more than git's single NUL.

use super::{Attributes, FileChange, FileDiff, Omission};
use crate::base::path::RepoPath;

const LOCK_FILES: &[&str] = &[
    "Cargo.lock",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "yarn.lock",
    "pnpm-lock.yaml",
    "bun.lock",
    "bun.lockb",
    "deno.lock",
    "poetry.lock",
    "Pipfile.lock",
    "uv.lock",
    "pdm.lock",
    "pixi.lock",
    "Gemfile.lock",
    "composer.lock",
    "go.sum",
    "go.work.sum",
    "flake.lock",
    "mix.lock",
    "pubspec.lock",
    "Podfile.lock",
    "Package.resolved",
    "packages.lock.json",
    "gradle.lockfile",
    ".terraform.lock.hcl",
];

const MINIFIED: &[&str] = &[".min.js", ".min.css", ".js.map", ".css.map"];

/// How every file starts that git-crypt has encrypted.
const CIPHERTEXT_START: &[u8] = b"\0GITCRYPT\0";

/// Why the file needs no reading, if its attributes alone say so.
pub fn by_attributes(change: &FileChange, attributes: Attributes) -> Option<Omission> {
    let is_regular = change.new.as_ref().is_none_or(|version| version.is_regular());
    attributes.omission().filter(|_| is_regular)
}

pub fn is_lock_file(file: &FileDiff) -> bool {
    let FileDiff { change, patch, .. } = file;
    change.new.as_ref().is_none_or(|version| version.is_regular())
        && change.paths().into_iter().all(has_lock_name)
        && !is_script(change, patch)
}

pub fn has_lock_name(path: &RepoPath) -> bool {
    LOCK_FILES.contains(&path.file_name())
}

pub fn is_ciphertext(content: &[u8]) -> bool {
    content.starts_with(CIPHERTEXT_START)
}

/// Whether the patch holds nothing but the lines of Git LFS pointers.
pub fn is_lfs_pointer(file: &FileDiff) -> bool {
    let mut lines = 0;
    for line in file.hunk_lines().filter(|line| !line.starts_with(b"@@")) {
        let text = String::from_utf8_lossy(line.get(1..).unwrap_or_default());
        if !is_pointer_line(text.trim_end()) {
            return false;
        }
        lines += 1;
    }
    lines >= 3
}

fn is_pointer_line(line: &str) -> bool {
    match line.split_once(' ') {
        Some(("version", url)) => url == "https://git-lfs.github.com/spec/v1",
        Some(("oid", id)) => id
            .strip_prefix("sha256:")
            .is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit())),
        Some(("size", size)) => size.parse::<u64>().is_ok(),
        _ => false,
    }
}

pub fn is_minified(path: &RepoPath) -> bool {
    MINIFIED.iter().any(|end| path.file_name().ends_with(end))
}

fn is_script(change: &FileChange, patch: &[u8]) -> bool {
    change.new.as_ref().is_some_and(|version| version.mode == "100755")
        || memchr::memmem::find(patch, b"@@\n+#!").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renaming_to_a_lock_file_exempts_nothing() {
        let mut file = FileDiff::sample("web/yarn.lock", "");
        assert!(is_lock_file(&file));
        let script = b"@@ -0,0 +1 @@\n+#!/bin/sh".to_vec();
        assert!(!is_lock_file(&FileDiff { patch: script, ..file.clone() }));
        file.change.renamed_from = Some("auth.py".into());
        assert!(!is_lock_file(&file));
    }
}
