//! Paths inside a repository.
//!
//! Git allows almost any bytes in a file's name, but JSON, SQLite's text and prompts need UTF-8. A
//! lossy conversion could give two files the same name. So `RepoPath` keeps such a name in git's
//! quoted form, as in `"caf\351"`, from which the exact bytes can be recovered.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde::{Deserialize, Serialize};

use super::text;

/// The bytes of a path that are percent-encoded in a URL.
pub const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The bytes that git's quoted form writes as a backslash and one character, with that character.
const ESCAPES: &[(u8, u8)] = &[
    (7, b'a'),
    (8, b'b'),
    (9, b't'),
    (10, b'n'),
    (11, b'v'),
    (12, b'f'),
    (13, b'r'),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

/// A path relative to the repository's root. The string is the path itself, or git's quoted form if
/// the path is not UTF-8 or starts and ends with a quote of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RepoPath(String);

impl RepoPath {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes) {
            Ok(name) if !is_quoted(name) => Self(name.to_owned()),
            _ => Self(quote(bytes, true)),
        }
    }

    /// Parses a path as git or a model wrote it, which may be in the quoted form.
    pub fn from_written(text: &str) -> Self {
        Self::from_bytes(&unquote(text))
    }

    /// Normalises a path that is relative to the root, so `a/../b` becomes `b`. Returns `None` if
    /// the path is absolute, leaves the repository, or is the root itself.
    pub fn inside(path: &Path) -> Option<Self> {
        let mut plain = PathBuf::new();
        for component in path.components() {
            match component {
                Component::Normal(name) => plain.push(name),
                Component::CurDir => {}
                Component::ParentDir if plain.pop() => {}
                _ => return None,
            }
        }
        let bytes = plain.as_os_str().as_encoded_bytes();
        (!bytes.is_empty()).then(|| Self::from_bytes(bytes))
    }

    /// The stored string, which may be the quoted form.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path's real bytes, unquoted.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        unquote(&self.0)
    }

    pub fn to_os_string(&self) -> OsString {
        OsString::from_vec(self.bytes().into_owned())
    }

    pub fn to_path_buf(&self) -> PathBuf {
        self.to_os_string().into()
    }

    /// This path relative to `directory`, which is itself relative to the root. Seen from `docs`,
    /// `src/a.rs` is `../src/a.rs`.
    pub fn seen_from(&self, directory: &Path) -> Self {
        let file = self.to_path_buf();
        let mut relative = PathBuf::new();
        for above in directory.ancestors() {
            if let Ok(rest) = file.strip_prefix(above) {
                relative.push(rest);
                break;
            }
            relative.push("..");
        }
        Self::from_bytes(relative.as_os_str().as_encoded_bytes())
    }

    /// The part before the last slash. It is empty for a file in the root.
    pub fn directory(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(directory, _)| directory)
    }

    /// The last component. For a quoted path it has no quotes, but keeps escapes such as `\351`.
    pub fn file_name(&self) -> &str {
        let path = if is_quoted(&self.0) { &self.0[1..self.0.len() - 1] } else { &self.0 };
        path.rsplit('/').next().unwrap_or_default()
    }

    /// The path with a `prefix` such as `a/`, as git spells it in a diff header. `quote_non_ascii`
    /// is git's `core.quotePath`.
    pub fn in_diff_header(&self, prefix: &str, quote_non_ascii: bool) -> String {
        let bytes = [prefix.as_bytes(), &self.bytes()].concat();
        let is_special = |byte: &u8| {
            byte.is_ascii_control() || b"\"\\".contains(byte) || quote_non_ascii && !byte.is_ascii()
        };
        match std::str::from_utf8(&bytes) {
            Ok(plain) if !bytes.iter().any(is_special) => plain.to_owned(),
            _ => quote(&bytes, quote_non_ascii),
        }
    }
}

impl From<&str> for RepoPath {
    fn from(name: &str) -> Self {
        Self::from_bytes(name.as_bytes())
    }
}

/// Always one printable line: a name with a control character is written in the quoted form.
impl fmt::Display for RepoPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.contains(['\n', '\t']) || text::printable(&self.0) != self.0 {
            formatter.pad(&quote(&self.bytes(), true))
        } else {
            formatter.pad(&self.0)
        }
    }
}

/// The root and every directory above one of `paths`, the outer ones first.
pub fn folders_above<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> BTreeSet<PathBuf> {
    let mut directories = BTreeSet::from([PathBuf::new()]);
    for path in paths {
        directories.extend(path.to_path_buf().ancestors().skip(1).map(Path::to_owned));
    }
    directories
}

/// The paths that files with these `names` would have in each of the `folders_above`. For
/// `src/a.rs` and `AGENTS.md`, they are `AGENTS.md` and `src/AGENTS.md`.
pub fn above<'a>(paths: impl IntoIterator<Item = &'a RepoPath>, names: &[&str]) -> Vec<RepoPath> {
    let mut found = Vec::new();
    for directory in folders_above(paths) {
        found.extend(names.iter().filter_map(|name| RepoPath::inside(&directory.join(name))));
    }
    found
}

fn is_quoted(text: &str) -> bool {
    text.len() >= 2 && text.starts_with('"') && text.ends_with('"')
}

fn quote(bytes: &[u8], quote_non_ascii: bool) -> String {
    let mut quoted = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match ESCAPES.iter().find(|(byte, _)| char::from(*byte) == character) {
                Some((_, letter)) => quoted.extend(['\\', char::from(*letter)]),
                None if character.is_ascii_control()
                    || quote_non_ascii && !character.is_ascii() =>
                {
                    push_octal(&mut quoted, character.encode_utf8(&mut [0; 4]).as_bytes());
                }
                None => quoted.push(character),
            }
        }
        push_octal(&mut quoted, chunk.invalid());
    }
    quoted + "\""
}

fn push_octal(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(text, "\\{byte:03o}");
    }
}

fn unquote(text: &str) -> Cow<'_, [u8]> {
    if !is_quoted(text) {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut rest = &text.as_bytes()[1..text.len() - 1];
    let mut bytes = Vec::new();
    loop {
        let (byte, tail) = match rest {
            [] => return Cow::Owned(bytes),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', tail @ ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), tail)
            }
            [b'\\', letter, tail @ ..] => {
                let known = ESCAPES.iter().find(|(_, known)| known == letter);
                (known.map_or(*letter, |(byte, _)| *byte), tail)
            }
            [byte, tail @ ..] => (*byte, tail),
        };
        bytes.push(byte);
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn any_name_survives_storage_and_display(
            name in prop::collection::vec(prop::sample::select(b"a\"\\\n 07\xc3\xa9\xff".as_slice()), 1..8)
        ) {
            let path = RepoPath::from_bytes(&name);
            prop_assert_eq!(path.bytes(), name.as_slice());
            prop_assert!(!path.to_string().contains('\n'));
            prop_assert_eq!(RepoPath::from_written(&path.to_string()), path);
        }
    }

    #[test]
    fn headers_are_spelled_as_git_spells_them() {
        let path = RepoPath::from("é x");
        assert_eq!(path.in_diff_header("a/", true), r#""a/\303\251 x""#);
        assert_eq!(path.in_diff_header("a/", false), "a/é x");
    }

    #[test]
    fn a_file_has_its_name_in_a_directory_that_is_not_utf_8() {
        assert_eq!(RepoPath::from_bytes(b"caf\xe9/server.pem").file_name(), "server.pem");
        assert_eq!(RepoPath::from_bytes(b".env.caf\xe9").file_name(), r".env.caf\351");
    }
}
