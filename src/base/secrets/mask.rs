//! Replaces the secrets in a text with `[hidden]`, before the text is sent, posted or logged.
//!
//! `Mask` hides whatever the other files of this folder find. A password has no recognisable shape,
//! though, so a mask can also be given known secrets to search for. `secrets_in_variable` and
//! `secrets_in_settings` pick those from the environment and from a CLI's settings.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use memchr::memmem::Finder;
use serde_json::Value;

use super::names::{is_only_a_key, is_secret, is_secret_name};
use super::{Fingerprint, Found, MASK, look, private_key, range_in, secret_file, tokens, url};
use crate::base::path::RepoPath;

/// The shortest known secret that is masked. A shorter one would occur in any text by chance.
const SHORTEST_KNOWN: usize = 6;
/// How often a text is scanned. A token that directly follows another secret starts a word only
/// after that secret is hidden, so one scan is not always enough.
const MOST_SCANS: usize = 8;

/// A variable's value that has a letter and a digit counts as a secret from this length on.
const SHORTEST_MIXED: usize = 8;
/// The same for any other value. `POSTGRES_PASSWORD=postgres` must not hide that word in all code.
const SHORTEST_PLAIN: usize = 16;

/// Hides secrets. It keeps every line break, quote and escape, so line numbers stay valid and JSON
/// stays JSON. Masking a text for a second time changes nothing.
#[derive(Default)]
pub struct Mask {
    known: Vec<Finder<'static>>,
}

impl Mask {
    /// `known` are secrets that may have no recognisable shape, such as the value of `NPM_TOKEN`.
    /// Each is also found as it is escaped in a JSON string.
    pub fn new(known: impl IntoIterator<Item = String>) -> Self {
        let mut spellings = Vec::new();
        for secret in known {
            if secret.len() >= SHORTEST_KNOWN && !MASK.contains(&secret) && !secret.contains(MASK) {
                let json = serde_json::Value::from(secret.as_str()).to_string();
                spellings.extend([json[1..json.len() - 1].to_owned(), secret]);
            }
        }
        spellings.sort();
        spellings.dedup();
        Self { known: spellings.iter().map(|secret| Finder::new(secret).into_owned()).collect() }
    }

    /// Masks any text, such as a prompt or a model's reply. The result is borrowed if there is no
    /// secret.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.hide(None, text, &HashSet::new())
    }

    /// As `text`, but each secret in `spared` stays as it is.
    pub fn text_except<'t>(&self, text: &'t str, spared: &HashSet<Fingerprint>) -> Cow<'t, str> {
        self.hide(None, text, spared)
    }

    /// The fingerprints of the known secrets that occur in these bytes.
    pub fn known_in(&self, content: &[u8]) -> impl Iterator<Item = Fingerprint> {
        self.known.iter().filter(|known| known.find(content).is_some()).map(fingerprint)
    }

    /// Masks the whole content of a file. If its name is like `.env`, more is hidden than by
    /// `text`. The result is borrowed if there is no secret.
    pub fn file<'t>(&self, path: &RepoPath, text: &'t str) -> Cow<'t, str> {
        self.hide(Some(path), text, &HashSet::new())
    }

    /// As `file`, under each name that the file has in a change. The values of `.env` are still
    /// secrets after it is renamed to `config.txt`.
    pub fn file_with_names<'t, 'n>(
        &self,
        names: impl IntoIterator<Item = &'n RepoPath>,
        text: &'t str,
    ) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for name in names {
            if let Cow::Owned(masked) = self.file(name, &text) {
                text = masked.into();
            }
        }
        text
    }

    /// As `text`, for a program's output or a patch. Bytes that are not UTF-8 stay as they are.
    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            masked.extend_from_slice(self.text(chunk.valid()).as_bytes());
            masked.extend_from_slice(chunk.invalid());
        }
        masked
    }

    /// As `text`, but it also hides every login in a URL and every word that could be a key, which
    /// includes commit ids. That suits a provider's error message, which may quote a part of a key.
    /// It would ruin code.
    pub fn eagerly(&self, text: &str) -> String {
        let text = self.text(text);
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_*".contains(c));
        let keys = words.filter(|word| look::has_random_run(word) || word.starts_with("sk-"));
        let logins = url::logins(&text).map(|login| login.whole);
        replace(&text, keys.chain(logins).map(|part| range_in(&text, part)).collect())
    }

    fn hide<'t>(
        &self,
        path: Option<&RepoPath>,
        text: &'t str,
        spared: &HashSet<Fingerprint>,
    ) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for _ in 0..MOST_SCANS {
            let mut found = find_all(path, &text);
            found.retain(|found| spared.is_empty() || !spared.contains(&found.fingerprint(&text)));
            let mut secrets = Vec::from_iter(found.into_iter().flat_map(|found| found.parts));
            let is_spared =
                |known: &Finder<'_>| !spared.is_empty() && spared.contains(&fingerprint(known));
            for known in self.known.iter().filter(|known| !is_spared(known)) {
                let starts = known.find_iter(text.as_bytes());
                secrets.extend(starts.map(|start| start..start + known.needle().len()));
            }
            if secrets.is_empty() {
                break;
            }
            let masked = replace(&text, secrets);
            if masked == text {
                break;
            }
            text = masked.into();
        }
        text
    }
}

/// Finds the secrets that have a recognisable shape. If the text is the content of a file such as
/// `.env` at `path`, it also finds that file's secret values. The results may overlap.
pub fn find_all(path: Option<&RepoPath>, text: &str) -> Vec<Found> {
    let mut found = private_key::find(text);
    found.extend(tokens::find(text));
    found.extend(url::find(text));
    if let Some(path) = path.filter(|path| is_secret(path)) {
        found.extend(secret_file::find_in_secret_file(path, text));
    }
    found
}

fn fingerprint(known: &Finder<'_>) -> Fingerprint {
    Fingerprint::of([&*String::from_utf8_lossy(known.needle())].into_iter())
}

/// Replaces each of the `secrets` with `MASK`, except for the line breaks, quotes and escapes in
/// it. Secrets that overlap or touch share one mask.
fn replace(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::with_capacity(text.len());
    let (mut position, mut is_after_mask) = (0, false);
    for secret in secrets {
        // An escape is copied whole, even if a secret seems to start inside it.
        while position < secret.end {
            let rest = &text[position..];
            let kept = kept_length(rest);
            let length = kept.unwrap_or_else(|| rest.chars().next().map_or(1, char::len_utf8));
            if kept.is_some() || position < secret.start {
                masked.push_str(&rest[..length]);
                is_after_mask = false;
            } else if !is_after_mask {
                masked.push_str(MASK);
                is_after_mask = true;
            }
            position += length;
        }
    }
    masked + &text[position..]
}

/// If the text starts with a line break, a quote or a JSON escape, returns the length of that.
fn kept_length(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [b'\\', b'u', rest @ ..]
            if rest.get(..4).is_some_and(|code| code.iter().all(u8::is_ascii_hexdigit)) =>
        {
            Some(6)
        }
        [b'\n' | b'\r' | b'"' | b'\'' | b'`' | b'\\', ..] => Some(1),
        _ => None,
    }
}

/// The secrets in one environment variable: its value if its name suggests a secret, and the
/// password of any URL in it.
pub fn secrets_in_variable(name: &str, value: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    for login in url::logins(value) {
        let decoded = percent_encoding::percent_decode_str(login.password).decode_utf8_lossy();
        secrets.extend([login.password.to_owned(), decoded.into_owned()]);
    }
    // `SONAR_PROJECT_KEY=payments_service` must not hide that name in every path and import.
    let is_label = is_only_a_key(name) && look::is_identifier(value);
    if is_secret_name(name) && !is_label {
        match serde_json::from_str(value) {
            Ok(settings @ Value::Object(_)) => {
                secrets.extend(secrets_in_settings(&settings, false))
            }
            _ => secrets.push(value.to_owned()),
        }
    }
    // A text may quote only a part of the value, such as one line of a private key or the token of
    // `Authorization: Bearer TOKEN`.
    let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
    let words = secrets.iter().flat_map(|secret| secret.split([' ', '\n', ',', '=']));
    let mut secrets = Vec::from_iter(
        lines
            .chain(words.filter(|word| look::has_letter_and_digit(word)))
            .filter(|secret| is_distinctive(secret))
            .map(str::to_owned),
    );
    secrets.sort();
    secrets.dedup();
    secrets
}

/// Whether the value is unusual enough that a text would not contain it by chance.
fn is_distinctive(value: &str) -> bool {
    let shortest = if look::has_letter_and_digit(value) { SHORTEST_MIXED } else { SHORTEST_PLAIN };
    value.len() >= shortest
        && !value.starts_with("-----")
        && !look::is_filler(value)
        && !look::is_path(value)
        && !look::is_dotted_name(value)
}

/// The strings in `settings` that lie, at any depth, under a name that suggests a secret.
/// `is_under_secret_name` says whether `settings` itself does.
pub fn secrets_in_settings(settings: &Value, is_under_secret_name: bool) -> Vec<String> {
    match settings {
        Value::String(text) if is_under_secret_name => vec![text.clone()],
        Value::Array(items) => {
            items.iter().flat_map(|item| secrets_in_settings(item, is_under_secret_name)).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, value)| {
                secrets_in_settings(value, is_under_secret_name || is_secret_name(name))
            })
            .collect(),
        _ => Vec::new(),
    }
}
