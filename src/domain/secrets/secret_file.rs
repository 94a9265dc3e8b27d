//! The values in a file that is a secret by its name, such as `.env`.
//!
//! A value is hidden if it is named like a secret, or if it is long. Hosts, paths, flags and certificates stay, since a
//! reviewer must see `DEBUG=true` or a new `DB_HOST`.

use super::names::{self, is_secret_name};
use super::{Found, look, range_in, url};
use crate::domain::path::RepoPath;

const WHAT: &str = "a password or key";
/// A word of so many characters is hidden whatever its name.
const LONG: usize = 20;
const SHORTEST_CONVINCING: usize = 12;
const FLAGS: &[&str] = &["true", "false", "yes", "no", "on", "off", "null", "none", "0", "1"];
const QUOTES: [char; 3] = ['"', '\'', '`'];

pub fn find(path: &RepoPath, text: &str) -> Vec<Found> {
    let mut values = Values { text, found: Vec::new() };
    match path.file_name() {
        ".netrc" | "_netrc" => {
            let words = || text.split_whitespace();
            for (name, value) in words().zip(words().skip(1)) {
                if name == "password" {
                    values.named(name, value);
                }
            }
        }
        ".pgpass" => values.after_colons(4),
        ".htpasswd" => values.after_colons(1),
        name if (name.ends_with(".pem") || name.ends_with(".key")) && is_all_public(text) => {}
        _ => {
            let mut is_public = false;
            for line in text.lines() {
                is_public = block_label(line).map_or(is_public && is_base64(line), is_public_label);
                if !is_public || !is_base64(line) {
                    values.line(line);
                }
            }
        }
    }
    let logins = url::logins(text).filter(|login| !look::is_reference(login.password));
    let logins = logins.filter(|login| !login.password.is_empty());
    values.found.extend(logins.map(|login| login.found_in(text)));
    values.found
}

/// What the PEM block holds that starts on this line, such as `CERTIFICATE`.
fn block_label(line: &str) -> Option<&str> {
    Some(line.split_once("-----BEGIN ")?.1)
}

fn is_public_label(label: &str) -> bool {
    ["CERTIFICATE", "PUBLIC KEY", "CRL", "PARAMETERS"].iter().any(|word| label.contains(word))
}

/// Whether it is a bundle of certificates or the like, with no key among them.
fn is_all_public(text: &str) -> bool {
    let mut labels = text.lines().filter_map(block_label).peekable();
    labels.peek().is_some() && labels.all(is_public_label)
}

fn is_base64(line: &str) -> bool {
    let mut digits = line.trim().trim_end_matches('=').bytes();
    digits.all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

/// Collects the secrets of `text`. Each method takes slices of it.
struct Values<'t> {
    text: &'t str,
    found: Vec<Found>,
}

impl Values<'_> {
    fn hide(&mut self, value: &str, is_convincing: bool) {
        self.found.push(Found::new(range_in(self.text, value), WHAT, is_convincing));
    }

    /// Each line has so many fields before its password.
    fn after_colons(&mut self, fields: usize) {
        for line in self.text.lines().filter(|line| !line.starts_with('#')) {
            if let Some(password) = line.splitn(fields + 1, ':').nth(fields) {
                self.named("password", password);
            }
        }
    }

    fn line(&mut self, line: &str) {
        // An old key is often kept in a comment.
        let line = line.trim().trim_start_matches(['#', ';', ' ']);
        match assignment(line.strip_prefix("export ").unwrap_or(line)) {
            Some((name, value)) if is_secret_name(name) => self.named(name, value),
            Some((name, _)) if names::words(name).last().is_some_and(|last| last == "host") => {}
            Some((_, value)) => value.split([' ', ',']).for_each(|word| self.unnamed(word)),
            // A key file has only the key, and a value in quotes may go on for lines.
            None if !line.contains(' ') => {
                self.unnamed(line.trim_end_matches(',').trim_matches(QUOTES))
            }
            None => {}
        }
    }

    fn named(&mut self, name: &str, value: &str) {
        // `MAX_TOKENS=4096` is a count, and `DB_PASS=4096` is a password.
        let is_count = value.len() < 10
            && value.bytes().all(|byte| byte.is_ascii_digit())
            && !name.to_lowercase().contains("pass");
        let is_flag = FLAGS.contains(&value.to_lowercase().as_str());
        let has_only_signs = !value.contains(char::is_alphanumeric);
        if is_count || is_flag || has_only_signs || value.starts_with("-----BEGIN") {
            return;
        }
        if value.contains("://") || look::is_reference(value) || look::is_path(value) {
            return self.unnamed(value);
        }
        let is_hard = value.len() >= SHORTEST_CONVINCING
            && look::has_letter_and_digit(value)
            && !value.contains(' ');
        self.hide(value, is_hard && !look::is_made_up(value));
    }

    fn unnamed(&mut self, word: &str) {
        if let Some((_, address)) = word.split_once("://") {
            // A key may stand for the user, or lie in the path or the query.
            let (authority, path) = address.split_at(address.find('/').unwrap_or(address.len()));
            let user = authority.rsplit_once('@').map(|(user, _)| user);
            user.into_iter().chain([path]).for_each(|part| self.random_words(part));
        } else if look::is_reference(word) || word.starts_with("--") {
            self.random_words(word);
        } else if word.len() >= LONG
            && word.contains(char::is_alphanumeric)
            && !look::is_path(word)
            && !look::is_dotted_name(word)
        {
            self.hide(word, false);
        }
    }

    fn random_words(&mut self, part: &str) {
        let words = part.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        for word in words.filter(|word| word.len() >= LONG && look::has_letter_and_digit(word)) {
            self.hide(word, false);
        }
    }
}

/// The name and the bare value of `NAME=value`, `name = "value"` or `"name": "value",`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let equals = line.find('=');
    let separator = [equals, line.find(": ")].into_iter().flatten().min()?;
    let (name, value) = (line[..separator].trim(), line[separator + 1..].trim());
    // The last line of base64 ends in `=`.
    if is_base64(line) && look::has_both_cases(name) || name.contains("://") {
        return None;
    }
    // In `//registry.example.org/:_authToken`, the name is what follows the host.
    let name = name.rsplit(':').next()?;
    let value = match value.strip_prefix(QUOTES) {
        Some(quoted) => until_quote(quoted, value.as_bytes()[0]),
        None => value.split(" #").next()?.trim_end(),
    };
    Some((name, value))
}

/// The text up to the quote that closes it. A quote after a backslash closes nothing.
fn until_quote(text: &str, quote: u8) -> &str {
    let mut is_escaped = false;
    for (at, byte) in text.bytes().enumerate() {
        if byte == quote && !is_escaped {
            return &text[..at];
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text
}
