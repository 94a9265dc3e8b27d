//! Replacing the secrets in a text, before it is sent, posted or logged.

use std::borrow::Cow;

use super::{MASK, SHORTEST};
use crate::domain::path::RepoPath;

/// Masking keeps the number of lines, and a second masking changes nothing.
#[derive(Default)]
pub struct Mask {
    /// The longest first, since one may hold another.
    known: Vec<String>,
}

impl Mask {
    /// `known` are secrets that no shape gives away, such as the value of `NPM_TOKEN`.
    pub fn new(known: impl IntoIterator<Item = String>) -> Self {
        let mut known = Vec::from_iter(known.into_iter().filter(|secret| secret.len() >= SHORTEST));
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { known }
    }

    /// Any text, such as a prompt or a model's answer. It is borrowed if it holds no secret.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for secret in &self.known {
            if text.contains(secret) {
                text = text.replace(secret, MASK).into();
            }
        }
        text
    }

    /// The whole content of a file. It is borrowed if it holds no secret.
    pub fn file<'t>(&self, _path: &RepoPath, text: &'t str) -> Cow<'t, str> {
        self.text(text)
    }
}
