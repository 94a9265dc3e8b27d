//! Finding secrets in a text, and hiding them.
//!
//! A secret gives itself away in one of three ways:
//!
//! - By its shape, in any text: `tokens`, `private_key` and `url`.
//! - By its place, as a value in a file such as `.env`: `secret_file`.
//! - By being ours, as the value of a variable such as `NPM_TOKEN`: `known`.
//!
//! `Mask` hides all of them. A wrong guess there costs a reviewer one word. A change that adds a secret is
//! blocked, and a wrong guess there costs the user a commit, so only a secret that `is_convincing` counts.

pub mod added;
mod look;
pub mod mask;
pub mod names;
mod private_key;
mod secret_file;
#[cfg(test)]
mod tests;
pub mod tokens;
mod url;

use std::ops::Range;

use self::added::Fingerprint;
use self::names::is_secret;
use super::path::RepoPath;

/// What stands in the place of a secret.
pub const MASK: &str = "[hidden]";

/// One secret in a text.
pub struct Found {
    /// Its bytes. A private key has one part for each of its lines.
    parts: Vec<Range<usize>>,
    /// What it is, such as "a GitHub token".
    what: &'static str,
    /// Nothing suggests that it is a placeholder, a local test's password, or public by design.
    is_convincing: bool,
}

impl Found {
    fn new(bytes: Range<usize>, what: &'static str, is_convincing: bool) -> Self {
        Self { parts: vec![bytes], what, is_convincing }
    }

    fn fingerprint(&self, text: &str) -> Fingerprint {
        Fingerprint::of(self.parts.iter().map(|part| &text[part.clone()]))
    }

    /// From the start of its first part to the end of its last.
    fn bytes(&self) -> Range<usize> {
        let ends = self.parts.first().zip(self.parts.last());
        ends.map_or(0..0, |(first, last)| first.start..last.end)
    }
}

/// The secrets that show by their shape, or by their place if the text is the file at `path`. They may overlap.
fn find(path: Option<&RepoPath>, text: &str) -> Vec<Found> {
    let mut found = private_key::find(text);
    found.extend(tokens::find(text));
    found.extend(url::find(text));
    if let Some(path) = path.filter(|path| is_secret(path)) {
        found.extend(secret_file::find_in_secret_file(path, text));
    }
    found
}

/// Where `part`, which must be a slice of `text`, lies in it.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
