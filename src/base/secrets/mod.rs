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

use serde::{Deserialize, Serialize};

use super::text;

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

/// Where `part`, which must be a slice of `text`, lies in it.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Tells one secret from another without holding it. A guess at a password could be checked against it, so
/// it stays in the ledger, and is never printed or posted. It is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(String);

impl Fingerprint {
    /// Only letters and digits count, so a key is the same in a PEM file and in a JSON string.
    pub(super) fn of<'t>(parts: impl Iterator<Item = &'t str>) -> Self {
        let bytes = parts.flat_map(str::bytes).filter(u8::is_ascii_alphanumeric);
        Self(text::digest(Vec::from_iter(bytes))[..16].to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
