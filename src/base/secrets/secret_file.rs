//! The values in a file that is a secret by its name, such as `.env`.
//!
//! Two rules hide a value. Its name may call it a secret, as `DB_PASSWORD` does. Or a word may look random,
//! wherever it stands. Hosts, paths, flags and certificates stay, since a reviewer must see `DEBUG=true` or a
//! new `AUTH_SERVER`.
//!
//! Where a file such as `.env` gives a name a value, and how far that value goes.
//!
//! An assignment may stand anywhere: `HOST=db PASSWORD=x`, `URL=https://host?password=x`,
//! `LOGIN={"password":"x"}` and `DB=${PASSWORD:-x}` each give `x` to a password.

use super::{Found, look, names, range_in, url};
use crate::base::path::RepoPath;

const WHAT: &str = "a password or key";
/// A random word of so many characters is hidden on any line.
const LONG: usize = 20;
const SHORTEST_CONVINCING: usize = 12;
/// We look into so many values within values, as in `TOKEN=$(login --password=x)`.
const DEEPEST: usize = 3;
const FLAGS: &[&str] =
    &["true", "false", "yes", "no", "on", "off", "enabled", "disabled", "null", "none", "0", "1"];

pub fn find_in_secret_file(path: &RepoPath, text: &str) -> Vec<Found> {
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
        // A key file has only the key, whatever it looks like.
        _ if is_one_long_word(text.trim()) => values.hide(text.trim(), false),
        _ => {
            values.assignments(text, DEEPEST);
            let mut is_public = false;
            for line in text.lines() {
                is_public = block_label(line).map_or(is_public && is_base64(line), is_public_label);
                if !is_public || !is_base64(line) {
                    values.random_words(line);
                }
            }
        }
    }
    for login in url::logins(text) {
        if look::without_reference(login.password).is_some() {
            values.found.push(login.found_in(text));
        }
    }
    values.found
}

fn is_one_long_word(text: &str) -> bool {
    text.len() >= LONG
        && !text.trim_end_matches('=').contains(|c: char| c.is_whitespace() || "=:#".contains(c))
        && (!text.ends_with('=') || is_base64(text))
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

    fn assignments(&mut self, part: &str, depth: usize) {
        for Assignment { name, value } in assignments_in(part) {
            // `API_KEY_STRIPE` may hold a secret, and `AUTH_STRATEGY` does not. Only the value tells.
            let is_secret = names::ends_like_a_secret(name)
                || !value.contains([' ', ',', '=', '/']) && is_random_and_no_host(value);
            let is_hidden = is_secret && self.named(name, value);
            if !is_hidden && depth > 0 {
                self.assignments(value, depth - 1);
            }
        }
    }

    /// Hides the value of a secret's name, unless it plainly is none. Returns whether it did.
    fn named(&mut self, name: &str, value: &str) -> bool {
        let Some(value) = look::without_reference(value) else { return false };
        // `MAX_TOKENS=4096` is a count, and `DB_PASS=4096` is a password.
        let is_count = value.len() < 10
            && value.bytes().all(|byte| byte.is_ascii_digit())
            && !names::is_password_name(name);
        let is_flag = FLAGS.contains(&value.to_lowercase().as_str());
        let has_only_signs = !value.contains(char::is_alphanumeric);
        // The rules for keys and for URLs hide the secret part of these.
        let has_own_rule = value.starts_with("-----BEGIN") || url::is_url(value);
        if is_count || is_flag || has_only_signs || has_own_rule || look::is_path(value) {
            return false;
        }
        let is_hard = value.len() >= SHORTEST_CONVINCING
            && look::has_letter_and_digit(value)
            && !value.contains(char::is_whitespace)
            && !value.contains("${");
        self.hide(value, is_hard && !look::is_made_up(value));
        true
    }

    fn random_words(&mut self, line: &str) {
        // On a line such as `# The old password was …`, a short word is suspect too.
        let shortest = if names::mentions_a_secret(line) { 0 } else { LONG };
        // `&` parts the settings of a URL, and elsewhere it may be part of a password.
        let gaps = if line.contains("://") { ",;=&" } else { ",;=" };
        let is_gap = |c: char| c.is_whitespace() || QUOTES.contains(&c) || gaps.contains(c);
        let mut is_host = false;
        for word in line.split(is_gap).filter(|word| !word.is_empty()) {
            // In an address, a key may stand for the user, or lie in the path. Base64 is hidden whole.
            let is_address = word.contains("://")
                || look::is_path(word)
                || word.split_once('/').is_some_and(|(host, _)| look::is_dotted_name(host));
            for part in word.split(|c| is_address && "/?&#@:".contains(c)) {
                let is_exempt = is_host && !is_address && !word.contains('@');
                if part.len() >= shortest && is_random_and_no_host(part) && !is_exempt {
                    self.hide(part, false);
                }
            }
            // What follows `DB_HOST=` is a host, though its provider has made up the name.
            is_host = word.ends_with("HOST") || word.ends_with("_host");
        }
    }
}

fn is_random_and_no_host(word: &str) -> bool {
    look::is_random(word) && !look::is_dotted_name(word)
}

pub const QUOTES: [char; 3] = ['"', '\'', '`'];

pub struct Assignment<'t> {
    pub name: &'t str,
    /// It is without its quotes, and may have several lines.
    pub value: &'t str,
}

/// The assignments to the names that may hold a secret. None of them lies in the value of another.
fn assignments_in(text: &str) -> Vec<Assignment<'_>> {
    let mut found = Vec::new();
    let mut position = 0;
    for line in text.split_inclusive('\n') {
        let line_bytes = range_in(text, line);
        // A quote in a comment does not go on in the next line.
        let is_comment = line.trim_start().starts_with(['#', ';']);
        let end = if is_comment { line_bytes.end } else { text.len() };
        for (count, (at, _)) in line.match_indices(['=', ':']).enumerate() {
            let at = line_bytes.start + at;
            if at < position {
                continue;
            }
            let Some((name, place)) = name_at_end_of(&text[line_bytes.start..at]) else { continue };
            let owns_the_line = count == 0 && place == Place::Word && !name.starts_with("--");
            let place = if owns_the_line { Place::Line } else { place };
            // In a database's connection string, `PWD` is no directory.
            if (names::is_secret_name(name) || name == "PWD")
                && let Some(value) = value_at_start_of(&text[at..end], place)
            {
                position = range_in(text, value).end;
                found.push(Assignment { name, value });
            }
        }
    }
    found
}

/// Where an assignment stands. That decides what ends a value with no quotes.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It is the first of its line, as in `PASSWORD=two words`.
    Line,
    /// `HOST=db PASSWORD=x` or `OPTIONS=--password=x`.
    Word,
    /// `?user=me&password=x`.
    Query,
    /// `Server=db;Password=x;`.
    List,
    /// `${PASSWORD:-x}`.
    Expansion,
    /// `"password": "x"`.
    Json,
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_-.".contains(letter)
}

fn name_at_end_of(text: &str) -> Option<(&str, Place)> {
    let text = text.trim_end();
    let unquoted = text.strip_suffix(QUOTES).map(|text| text.trim_end_matches('\\'));
    let text = unquoted.unwrap_or(text);
    let before = text.trim_end_matches(is_in_name);
    let place = match before.as_bytes() {
        _ if unquoted.is_some() => Place::Json,
        [.., b'?' | b'&'] => Place::Query,
        [_, .., b';'] => Place::List,
        [.., b'$', b'{'] => Place::Expansion,
        _ => Place::Word,
    };
    (before.len() < text.len()).then_some((&text[before.len()..], place))
}

/// `text` starts with the `=` or `:` after a name.
fn value_at_start_of(text: &str, place: Place) -> Option<&str> {
    let rest = match (text.as_bytes(), place) {
        ([b':', b'-' | b'=', ..], Place::Expansion) => &text[2..],
        // Any other colon is that of `auth:8080`.
        ([b'=', ..] | [b':', b' ' | b'\t', ..], _) | (_, Place::Json) => &text[1..],
        _ => return None,
    };
    let value = rest.trim_start_matches([' ', '\t']);
    if let Some(quoted) = in_quotes(value) {
        return Some(quoted);
    }
    let until = |ends: &str| rest.split(|c| "\r\n".contains(c) || ends.contains(c)).next();
    let bare = match place {
        Place::Line => until("").map(before_comment_or_assignment),
        Place::Word if text.starts_with(':') => until("\"',"),
        Place::Word => until(" \t\"'"),
        Place::Query => until("& \t\"'"),
        Place::List => until(";\"'"),
        Place::Expansion => until("}"),
        // A number or an object must stay, or the file would be JSON no more.
        Place::Json => None,
    };
    bare.map(str::trim)
}

/// Of `two words # note` or `two words HOST=db`, it is `two words`.
fn before_comment_or_assignment(text: &str) -> &str {
    let ends_value = |word: &&str| {
        let name = word.split_once('=').filter(|(_, value)| !value.trim_matches('=').is_empty());
        let is_variable = |name: &str| {
            name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_') && !name.is_empty()
        };
        word.starts_with('#') || name.is_some_and(|(name, _)| is_variable(name))
    };
    let end = text.split([' ', '\t']).skip(1).find(ends_value);
    end.map_or(text, |word| &text[..range_in(text, word).start])
}

/// What stands in the quotes with which the text starts. If they never close, it is the rest of the line.
fn in_quotes(text: &str) -> Option<&str> {
    // JSON inside a quoted value has a backslash before each quote.
    if let Some(inside) = text.strip_prefix("\\\"") {
        let line_end = |end: &usize| inside[*end..].starts_with('\n');
        let mut ends = inside.match_indices(['"', '\n']).map(|(at, _)| at);
        let end = ends.find(|end| line_end(end) || inside[..*end].ends_with('\\'));
        return Some(inside[..end.unwrap_or(inside.len())].trim_end_matches('\\'));
    }
    let inside = text.strip_prefix(QUOTES)?;
    let quote = text.as_bytes()[0];
    let mut is_escaped = false;
    for (at, byte) in inside.bytes().enumerate() {
        if byte == quote && !is_escaped {
            // A shell joins the pieces of `'it'\''s'`.
            let rest = &inside[at + 1..];
            let is_joined = rest.starts_with(|c: char| c.is_alphanumeric() || "\\\"'".contains(c));
            let joined = is_joined.then(|| rest.split(char::is_whitespace).next()).flatten();
            return Some(&inside[..joined.map_or(at, |joined| at + 1 + joined.len())]);
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    inside.lines().next()
}
