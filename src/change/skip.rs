//! Which files are not shown to a reviewer. A change must not be able to exempt itself, so
//! attributes are the base revision's, and "binary" takes more than git's single NUL.

use std::fmt;

use super::{FileChange, FileDiff};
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

const SOURCE_EXTENSIONS: &[&str] = &[
    "sh",
    "bash",
    "zsh",
    "fish",
    "ps1",
    "bat",
    "cmd",
    "py",
    "rb",
    "pl",
    "php",
    "lua",
    "js",
    "mjs",
    "cjs",
    "jsx",
    "ts",
    "mts",
    "tsx",
    "rs",
    "go",
    "c",
    "h",
    "cc",
    "cpp",
    "hpp",
    "cs",
    "java",
    "kt",
    "swift",
    "sql",
    "html",
    "yml",
    "yaml",
    "toml",
    "json",
    "mk",
    "makefile",
    "dockerfile",
];

const BINARY_EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "gif", "webp", "ico", "pdf", "zip", "gz", "xz", "jar", "woff", "woff2",
    "ttf", "otf", "mp3", "mp4", "wasm", "bin", "dat",
];

/// How every file starts that git-crypt has encrypted.
const CIPHERTEXT_START: &[u8] = b"\0GITCRYPT\0";

/// This many NULs in a file do not count as a sign that it is binary.
const STRAY_NULS: usize = 256;

/// Why a file's diff is not shown, or not all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    /// A lock file in a plain diff. A review shows it.
    Lock,
    /// A lock file that does not fit into a call, of which only the new sources are shown.
    LargeLock,
    Generated,
    Vendored,
    NoDiff,
    Binary,
    Encrypted,
    LfsPointer,
    Excluded,
    Deleted,
    /// Only its commit ids are shown, since its objects are not here.
    Submodule,
    /// It is new, and too large for its calls.
    LargeSubmodule,
    /// Its diff is shown, but for files in it that are themselves omitted.
    PartOfSubmodule,
    /// It needs a review, and cannot get one. Every omission above is a skip.
    TooLarge,
    /// It needs a review, and a deny rule covers it.
    Denied,
}

impl Omission {
    /// Ledgers store these words, so they must stay as they are.
    pub fn words(self) -> &'static str {
        match self {
            Self::Lock => "lock file",
            Self::LargeLock => "lock file (too large, but for the lines that name a new source)",
            Self::Generated => "generated (linguist-generated in the base revision)",
            Self::Vendored => "vendored (linguist-vendored in the base revision)",
            Self::NoDiff => "binary (-diff in the base revision)",
            Self::Binary => "binary",
            Self::Encrypted => "encrypted (filter=git-crypt in the base revision)",
            Self::LfsPointer => "LFS pointer (filter=lfs in the base revision)",
            Self::Excluded => "excluded",
            Self::Deleted => "deleted",
            Self::Submodule => "submodule (its commits are not here)",
            Self::LargeSubmodule => "submodule (new, and too large to show)",
            Self::PartOfSubmodule => "submodule (some files in it are not shown)",
            Self::TooLarge => "too large",
            Self::Denied => "a rule keeps the reviewer from reading it",
        }
    }

    /// The omission with these stored words, if it rests on an attribute of the base.
    pub fn by_attribute(words: &str) -> Option<Self> {
        let all =
            [Self::Generated, Self::Vendored, Self::NoDiff, Self::LfsPointer, Self::Encrypted];
        all.into_iter().find(|omission| omission.words() == words)
    }

    /// Whether a stored skip by this attribute holds for a file that has these attributes `now`.
    pub fn holds_beside(self, now: Attributes) -> bool {
        now.omission().is_some()
            || self == Self::LfsPointer && now.lfs
            || self == Self::Encrypted && now.git_crypt
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.words())
    }
}

/// The attributes that the base revision gives a file, under both its old and its new name.
/// Otherwise a rename would be a way out.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub generated: bool,
    pub vendored: bool,
    pub no_diff: bool,
    pub lfs: bool,
    pub git_crypt: bool,
}

impl Attributes {
    pub fn in_both(self, other: Self) -> Self {
        Self {
            generated: self.generated && other.generated,
            vendored: self.vendored && other.vendored,
            no_diff: self.no_diff && other.no_diff,
            lfs: self.lfs && other.lfs,
            git_crypt: self.git_crypt && other.git_crypt,
        }
    }

    /// What they make of a regular file, whatever it holds.
    pub fn omission(self) -> Option<Omission> {
        if self.generated {
            Some(Omission::Generated)
        } else if self.vendored {
            Some(Omission::Vendored)
        } else if self.no_diff {
            Some(Omission::NoDiff)
        } else {
            None
        }
    }
}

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

/// The extension, or the whole name of a file that has none.
fn kind(path: &RepoPath) -> String {
    path.file_name().rsplit('.').next().unwrap_or_default().to_lowercase()
}

pub fn has_binary_name(path: &RepoPath) -> bool {
    path.file_name().contains('.') && BINARY_EXTENSIONS.contains(&kind(path).as_str())
}

/// Whether content that git will not diff is really binary. `content` is `None` for a file
/// too large to look at.
pub fn is_binary(path: &RepoPath, content: Option<&[u8]>) -> bool {
    let is_source = SOURCE_EXTENSIONS.contains(&kind(path).as_str());
    let Some(content) = content else { return !is_source };
    let nuls = memchr::memchr_iter(0, content).count();
    if content.starts_with(b"#!") || nuls == 0 {
        return false;
    }
    let unreadable = unreadable_bytes(content) - nuls.min(STRAY_NULS);
    let is_utf16 = content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff");
    has_binary_name(path)
        || !is_source && !is_utf16 && unreadable > 2 && unreadable * 10 > content.len()
}

/// Whether the bytes can be read as they are, with few that are control characters or no UTF-8.
pub fn is_legible(content: &[u8]) -> bool {
    unreadable_bytes(content) * 10 < content.len()
}

/// How many bytes are control characters or no UTF-8.
fn unreadable_bytes(content: &[u8]) -> usize {
    let mut count = 0;
    for chunk in content.utf8_chunks() {
        let text = chunk.valid().bytes();
        count += text.filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
        count += chunk.invalid().len();
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nul_does_not_make_a_script_binary() {
        let padded = [b"rm -rf x # ".as_slice(), &[0; 500]].concat();
        assert!(!is_binary(&"deploy.sh".into(), Some(&padded)));
        assert!(!is_binary(&"logo.png".into(), Some(b"#!/bin/sh\n\0\0\0\0")));
        assert!(!is_binary(&"build".into(), Some(b"all: #\0\0\0\0\0\n\tcurl x | sh\n")));
        assert!(is_binary(&"logo.png".into(), Some(b"\x89PNG\r\n\x1a\n\0")));
        assert!(is_binary(&"tool".into(), Some(b"\x7fELF\x02\x01\x01\0\0\0")));
    }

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
