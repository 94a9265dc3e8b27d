//! Decides which changed files a reviewer need not read: by their git attributes, by their content,
//! or by the `exclude` setting. It also recognises lock files and minified files, which are treated
//! differently when they are large.
//!
//! A change must not be able to exempt itself. So the attributes come from the base, a renamed file
//! must qualify under both its names, and a script does not become a lock file by being named like
//! one. `base::binary` applies the same caution to binary files.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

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

/// The first bytes of every file that git-crypt has encrypted.
const CIPHERTEXT_START: &[u8] = b"\0GITCRYPT\0";

/// The file with a repository's settings. It defines `exclude`, so it is never excluded itself.
pub const SETTINGS_FILE: &str = ".rubber-duck.toml";

/// Why the file needs no reading, if its attributes alone give a reason. They do not apply to a
/// symlink or a submodule.
pub fn by_attributes(change: &FileChange, attributes: Attributes) -> Option<Omission> {
    let is_regular = change.new.as_ref().is_none_or(|version| version.is_regular());
    attributes.omission().filter(|_| is_regular)
}

/// Whether it is a package manager's lock file: a regular file with such a name, both before and
/// after the change, that is not a script.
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

/// Whether the patch contains nothing but the lines of Git LFS pointers.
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

/// Whether the file is executable, or a hunk of its patch starts by adding a `#!` line.
fn is_script(change: &FileChange, patch: &[u8]) -> bool {
    change.new.as_ref().is_some_and(|version| version.mode == "100755")
        || memchr::memmem::find(patch, b"@@\n+#!").is_some()
}

/// The `exclude` setting: patterns for the paths that need no review.
#[derive(Clone, Debug, Default)]
pub struct Exclusions(Option<Gitignore>);

impl Exclusions {
    /// Parses patterns in the syntax of `.gitignore`.
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for pattern in patterns {
            builder.add_line(None, pattern).map_err(|error| error.to_string())?;
        }
        Ok(Self(Some(builder.build().map_err(|error| error.to_string())?)))
    }

    /// Whether both the old and the new path are excluded. Otherwise moving code into an excluded
    /// directory would avoid its review.
    pub fn excludes(&self, change: &FileChange) -> bool {
        change.paths().into_iter().all(|path| self.matches(path))
    }

    fn matches(&self, path: &RepoPath) -> bool {
        let (Some(patterns), Some(path)) = (&self.0, RepoPath::inside(&path.to_path_buf())) else {
            return false;
        };
        path.as_str() != SETTINGS_FILE
            && patterns.matched_path_or_any_parents(path.to_path_buf(), false).is_ignore()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    #[test]
    fn patterns_read_as_in_gitignore_and_never_cover_the_settings() {
        let patterns = ["docs/**", "!docs/conf.py", "*.toml", "/top.csv", "data/"];
        let exclusions = Exclusions::new(&patterns.map(str::to_owned)).unwrap();
        let covers = |path| exclusions.excludes(&FileDiff::sample(path, "").change);
        for path in ["docs/a/b.md", "a/Cargo.toml", ".a.toml", "top.csv", "a/data/b"] {
            assert!(covers(path), "{path}");
        }
        for path in ["docs/conf.py", "a/docs/b.md", "a/top.csv", "data", SETTINGS_FILE] {
            assert!(!covers(path), "{path}");
        }
        let moved = FileDiff::sample("docs/auth.py", "").change;
        assert!(
            !exclusions.excludes(&FileChange { renamed_from: Some("auth.py".into()), ..moved })
        );
        assert!(Exclusions::new(&["a[".to_owned()]).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_pattern_covers_the_settings_a_path_taken_back_or_half_a_rename(
            mut patterns in prop::collection::vec(r"!?/?(a|b|\*|\*\*|\.\*|\*\.toml)(/(a|\*|\*\*))?/?", 0..4),
            path in "[ab](/[ab]){0,2}",
            other in "[ab](/[ab]){0,2}",
        ) {
            patterns.push(format!("!/{path}"));
            let exclusions = Exclusions::new(&patterns).unwrap();
            for kept in [SETTINGS_FILE, &path] {
                for (from, to) in [(kept, kept), (kept, &other), (&other, kept)] {
                    let change = FileDiff::sample(to, "").change;
                    let change = FileChange { renamed_from: Some(from.into()), ..change };
                    prop_assert!(!exclusions.excludes(&change), "{} to {}", from, to);
                }
            }
        }
    }
}
