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
    "sh", "bash", "zsh", "fish", "ps1", "bat", "cmd", "py", "rb", "pl", "php", "lua", "js", "mjs",
    "cjs", "jsx", "ts", "mts", "tsx", "rs", "go", "c", "h", "cc", "cpp", "hpp", "cs", "java", "kt",
    "swift", "sql", "html", "yml", "yaml", "toml", "json", "mk",
];

const BINARY_EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "gif", "webp", "ico", "pdf", "zip", "gz", "xz", "jar", "woff", "woff2",
    "ttf", "otf", "mp3", "mp4", "wasm", "bin", "dat",
];

/// The attributes that the base revision gives a path.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub generated: bool,
    pub no_diff: bool,
}

/// `attributes` must hold for the old and the new name, or a rename would be a way out.
pub fn by_name(change: &FileChange, attributes: Attributes) -> Option<&'static str> {
    let both = |test: &dyn Fn(&str) -> bool| {
        test(change.path.file_name()) && test(change.old_path().file_name())
    };
    if change.new.as_ref().is_some_and(|version| !version.is_regular()) {
        None
    } else if both(&|name| LOCK_FILES.contains(&name)) {
        Some("lock file")
    } else if attributes.generated {
        Some("generated (linguist-generated in the base revision)")
    } else if attributes.no_diff {
        Some("binary (-diff in the base revision)")
    } else if change.old.is_some() && both(&|name| MINIFIED.iter().any(|end| name.ends_with(end))) {
        Some("generated (minified)")
    } else {
        None
    }
}

/// Whether content that git will not diff is really binary. `content` is `None` for a file
/// too large to look at.
pub fn is_binary(path: &RepoPath, content: Option<&[u8]>) -> bool {
    let extension =
        path.file_name().rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase();
    let Some(content) = content else { return !SOURCE_EXTENSIONS.contains(&extension.as_str()) };
    if content.starts_with(b"#!") || !content.contains(&0) {
        return false;
    }
    let unreadable: usize = content
        .utf8_chunks()
        .map(|chunk| {
            let controls = chunk
                .valid()
                .bytes()
                .filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
            controls.count() + chunk.invalid().len()
        })
        .sum();
    let is_utf16 = content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff");
    BINARY_EXTENSIONS.contains(&extension.as_str())
        || !SOURCE_EXTENSIONS.contains(&extension.as_str())
            && !is_utf16
            && unreadable > 2
            && unreadable * 10 > content.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::change::FileDiff;

    #[test]
    fn a_nul_does_not_make_a_script_binary() {
        let padded = [b"rm -rf x # ".as_slice(), &[0; 500]].concat();
        assert!(!is_binary(&"deploy.sh".into(), Some(&padded)));
        assert!(!is_binary(&"logo.png".into(), Some(b"#!/bin/sh\n\0\0\0\0")));
        assert!(!is_binary(&"Makefile".into(), Some(b"all: #\0\n\tcurl x | sh\n")));
        assert!(is_binary(&"logo.png".into(), Some(b"\x89PNG\r\n\x1a\n\0")));
        assert!(is_binary(&"tool".into(), Some(b"\x7fELF\x02\x01\x01\0\0\0")));
    }

    #[test]
    fn renaming_to_a_lock_file_exempts_nothing() {
        let mut change = FileDiff::sample("web/yarn.lock", "").change;
        assert_eq!(by_name(&change, Attributes::default()), Some("lock file"));
        change.renamed_from = Some("auth.py".into());
        assert_eq!(by_name(&change, Attributes::default()), None);
    }
}
