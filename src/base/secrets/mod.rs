//! Finds secrets in a text, and masks them.
//!
//! There are three ways to recognise a secret:
//!
//! - By its shape, in any text: `tokens`, `private_key` and `url`.
//! - By its position, as a value in a file such as `.env`: `secret_file`.
//! - By its value, if a variable such as `NPM_TOKEN` or a setting has told us that value: `mask`.
//!
//! `names` and `look` have the heuristics that these share, for names and for values.
//!
//! The results have two uses. `mask` hides every suspect, since a wrong guess costs the reviewer
//! only one word. `added` lists the secrets that a change adds, which get a blocking finding. A
//! wrong guess there stops the user's commit, so it takes only those that are `is_convincing`.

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

/// The text that replaces a secret.
pub const MASK: &str = "[hidden]";

/// One secret in a text.
pub struct Found {
    /// Its byte ranges in the text. A private key has one for each of its lines.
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

    /// The range from the start of its first part to the end of its last.
    fn bytes(&self) -> Range<usize> {
        let ends = self.parts.first().zip(self.parts.last());
        ends.map_or(0..0, |(first, last)| first.start..last.end)
    }
}

/// The byte range of `part` within `text`. `part` must be a slice of `text`, and not a copy.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// A hash that identifies a secret without containing it. Someone could test guesses at a password
/// against it, so it stays in the ledger and is never printed or posted. Since ledgers store it,
/// the way it is computed must not change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(String);

impl Fingerprint {
    /// Hashes only letters and digits, so a key has the same fingerprint in a PEM file and in a
    /// JSON string.
    pub(super) fn of<'t>(parts: impl Iterator<Item = &'t str>) -> Self {
        let bytes = parts.flat_map(str::bytes).filter(u8::is_ascii_alphanumeric);
        Self(text::digest(Vec::from_iter(bytes))[..16].to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
