//! Makes the absolute paths in a text relative, by removing known directories from their start.
//!
//! A reviewer cites a file by its path in a snapshot, such as `/tmp/x/repo/src/a.rs`. That snapshot
//! is deleted by the time the user reads the finding, so we print `src/a.rs`.

use std::path::Path;

use super::error::Failure;

/// The URL prefixes that may precede an absolute path. They are removed together with the root.
const URL_STARTS: &[&str] = &["file://localhost", "file://", "vscode://file", ""];

/// The absolute directories to remove. The first match wins, so a directory must come before any
/// that contains it.
#[derive(Default)]
pub struct Roots(Vec<String>);

impl Roots {
    pub fn new<'a>(directories: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut roots = Vec::new();
        for directory in directories {
            let directory = directory.to_string_lossy();
            roots.push(directory.to_string());
            // On macOS `/tmp` and `/var` are symlinks into `/private`, and a text may use either
            // spelling.
            if let Some(rest) = directory.strip_prefix("/private/") {
                roots.push(format!("/{rest}"));
            }
        }
        Self(roots)
    }

    /// Appends the `outer` roots, which are tried after these.
    pub fn and(mut self, outer: &Self) -> Self {
        self.0.extend_from_slice(&outer.0);
        self
    }

    /// Replaces `ROOT/name` with `name`, and `ROOT` alone with `.`.
    pub fn strip(&self, text: &str) -> String {
        let mut stripped = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(character) = rest.chars().next() {
            let Some(after_root) = self.after_root(rest) else {
                stripped.push(character);
                rest = &rest[character.len_utf8()..];
                continue;
            };
            rest = match after_path(after_root, "/") {
                // A diff header has `a/ROOT/name`, which must keep a slash to become `a/name`.
                Some(_) if stripped.ends_with(|c: char| c.is_ascii_alphanumeric()) => after_root,
                Some(name) if name.starts_with(|c: char| !c.is_whitespace()) => name,
                _ => {
                    stripped.push('.');
                    after_root
                }
            };
        }
        stripped
    }

    /// Applies `strip` to the failure's reason and hint.
    pub fn strip_from_failure(&self, failure: Failure) -> Failure {
        let hint = failure.hint.as_ref().map(|hint| self.strip(hint));
        Failure { reason: self.strip(&failure.reason), hint, ..failure }
    }

    /// If the text starts with one of the roots, returns what follows that root. `/tmp/repo-2` does
    /// not start with the root `/tmp/repo`.
    fn after_root<'t>(&self, text: &'t str) -> Option<&'t str> {
        let path = URL_STARTS.iter().find_map(|start| text.strip_prefix(start))?;
        for root in &self.0 {
            if let Some(rest) = after_path(path, root)
                && !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_')
            {
                return Some(rest);
            }
        }
        None
    }
}

/// If the text starts with `path`, returns what follows it. The text may percent-encode any byte,
/// write a slash as one or two backslashes, and escape a space with a backslash.
fn after_path<'t>(text: &'t str, path: &str) -> Option<&'t str> {
    let mut rest = text.as_bytes();
    for byte in path.bytes() {
        rest = match rest {
            [b'%', high, low, after @ ..] if hex_byte(*high, *low) == Some(byte) => after,
            [first, after @ ..] if *first == byte => after,
            [b'\\', b'\\', after @ ..] | [b'\\', after @ ..] if byte == b'/' => after,
            [b'\\', b' ', after @ ..] if byte == b' ' => after,
            _ => return None,
        };
    }
    text.get(text.len() - rest.len()..)
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_encode;
    use proptest::prelude::*;

    use super::*;
    use crate::base::path::IN_URL;

    #[test]
    fn every_spelling_of_a_root_goes_and_nothing_else() {
        let roots = Roots::new(["/private/my tmp/é/repo", "/private/my tmp/é"].map(Path::new));
        for (text, stripped) in [
            ("see /private/my tmp/é/repo/src/a.rs:2.", "see src/a.rs:2."),
            ("[f](</my tmp/é/repo/a.rs:2>)", "[f](<a.rs:2>)"),
            ("file:///private/my%20tmp/%c3%A9/repo/a%20b.rs#L2", "a%20b.rs#L2"),
            (r"\private\my tmp\é\repo\src\a.rs", r"src\a.rs"),
            (r"cat /private/my\ tmp/é/repo/a.rs", "cat a.rs"),
            ("cd /private/my tmp/é/repo && ls /private/my tmp/é/repo/", "cd . && ls ./"),
            ("--- a/private/my tmp/é/repo/a.rs", "--- a/a.rs"),
            ("/private/my tmp/é/repo-2/a.rs", "repo-2/a.rs"),
            ("file:///etc/passwd and /my tmp/éa", "file:///etc/passwd and /my tmp/éa"),
        ] {
            assert_eq!(roots.strip(text), stripped, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_path_below_a_root_becomes_relative_and_one_beside_it_stays(
            root in "(/r[aé %2.-]{0,4}){1,3}",
            name in "[aé][a/.]{0,4}",
            before in r"(see |\(|`)?",
        ) {
            let roots = Roots::new([Path::new(&root)]);
            let encoded = percent_encode(root.as_bytes(), IN_URL);
            for written in [root.clone(), format!("file://{encoded}"), root.replace('/', "\\")] {
                prop_assert_eq!(roots.strip(&format!("{before}{written}/{name}")), format!("{before}{name}"));
            }
            let beside = format!("{before}{root}x/{name}");
            prop_assert_eq!(roots.strip(&beside), beside);
        }
    }
}
