//! Which files need no reading. A change must not be able to exempt itself, so attributes
//! are the base revision's, and "binary" takes more than git's single NUL.

use super::change::FileChange;
use super::path::RepoPath;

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

/// This many NULs in a file do not count as a sign that it is binary.
const STRAY_NULS: usize = 256;

/// The attributes that the base revision gives a path.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub generated: bool,
    pub no_diff: bool,
}

/// Why the file needs no reading, if its name or its attributes say so. Each reason must hold for
/// the old and the new name, or a rename would be a way out.
pub fn by_name(change: &FileChange, patch: &[u8], attributes: Attributes) -> Option<&'static str> {
    let names = [change.path.file_name(), change.old_path().file_name()];
    if change.new.as_ref().is_some_and(|version| !version.is_regular()) {
        None
    } else if !is_script(change, patch) && names.iter().all(|name| LOCK_FILES.contains(name)) {
        Some("lock file")
    } else if attributes.generated {
        Some("generated (linguist-generated in the base revision)")
    } else if attributes.no_diff {
        Some("binary (-diff in the base revision)")
    } else if change.old.is_some() && names.into_iter().all(is_minified) {
        Some("generated (minified)")
    } else {
        None
    }
}

fn is_minified(name: &str) -> bool {
    MINIFIED.iter().any(|end| name.ends_with(end))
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
    use crate::domain::change::FileDiff;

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
        let mut change = FileDiff::sample("web/yarn.lock", "").change;
        assert_eq!(by_name(&change, b"", Attributes::default()), Some("lock file"));
        assert_eq!(by_name(&change, b"@@ -0,0 +1 @@\n+#!/bin/sh", Attributes::default()), None);
        change.renamed_from = Some("auth.py".into());
        assert_eq!(by_name(&change, b"", Attributes::default()), None);
    }
}
