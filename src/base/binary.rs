//! Decides whether a file is binary, from its name and its bytes.
//!
//! Git calls a file binary if there is a NUL near its start. A reviewer does not get the diff of a
//! binary file, so by that rule one NUL in a comment would hide a script from the review. The rules
//! here need more evidence.

use std::borrow::Cow;

use super::path::RepoPath;

/// A file with one of these extensions, or names, is never binary.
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

/// For a file with one of these extensions, one NUL is evidence enough, unless it starts with `#!`.
const BINARY_EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "gif", "webp", "ico", "pdf", "zip", "gz", "xz", "jar", "woff", "woff2",
    "ttf", "otf", "mp3", "mp4", "wasm", "bin", "dat",
];

/// This many NULs in a file do not count as a sign that it is binary.
const STRAY_NULS: usize = 256;

const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];

pub fn has_binary_name(path: &RepoPath) -> bool {
    path.file_name().contains('.') && BINARY_EXTENSIONS.contains(&extension_or_name(path).as_str())
}

/// Whether a file that git will not diff is really binary. `content` is `None` for a file that is
/// too large to load, and then only the name decides.
pub fn is_binary(path: &RepoPath, content: Option<&[u8]>) -> bool {
    let is_source = SOURCE_EXTENSIONS.contains(&extension_or_name(path).as_str());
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

/// The extension in lower case, or the whole name of a file that has none, such as `makefile`.
fn extension_or_name(path: &RepoPath) -> String {
    path.file_name().rsplit('.').next().unwrap_or_default().to_lowercase()
}

/// Whether the bytes can be read without decoding: under a tenth of them are control characters or
/// invalid UTF-8.
pub fn is_legible(content: &[u8]) -> bool {
    unreadable_bytes(content) * 10 < content.len()
}

/// Counts the bytes that are invalid UTF-8, or control characters other than whitespace.
fn unreadable_bytes(content: &[u8]) -> usize {
    let mut count = 0;
    for chunk in content.utf8_chunks() {
        let text = chunk.valid().bytes();
        count += text.filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
        count += chunk.invalid().len();
    }
    count
}

/// The text that a model could make out in these bytes, which is what must be searched for secrets.
/// The byte order mark and all NULs are dropped, so ASCII that was saved as UTF-16 becomes plain
/// text.
pub fn legible_text(content: &[u8]) -> Cow<'_, str> {
    let unmarked = BYTE_ORDER_MARKS.iter().find_map(|mark| content.strip_prefix(*mark));
    let text = String::from_utf8_lossy(unmarked.unwrap_or(content));
    if text.contains('\0') { text.replace('\0', "").into() } else { text }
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
}
