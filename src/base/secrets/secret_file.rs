//! Finds the secrets in a file whose name marks it as secret, such as `.env` or `.netrc`.
//!
//! We do not hide the whole file, since a reviewer must see `DEBUG=true` or a new `AUTH_SERVER`.
//! Hosts, paths, flags and certificates stay visible. A value is hidden for either of two reasons:
//!
//! - It is assigned to a name that suggests a secret, such as `DB_PASSWORD`.
//! - It looks random, wherever it is in the file.
//!
//! The second half of this file finds the assignments, and where each value ends. They need not
//! start a line: `HOST=db PASSWORD=x`, `URL=https://host?password=x`, `LOGIN={"password":"x"}` and
//! `DB=${PASSWORD:-x}` each assign `x` to a password.

use super::{Found, look, names, range_in, url};
use crate::base::path::RepoPath;

const WHAT: &str = "a password or key";
/// A random word of at least this many characters is hidden on any line.
const LONG_WORD: usize = 20;
const SHORTEST_CONVINCING: usize = 12;
/// How deep we search for assignments inside values, as in `TOKEN=$(login --password=x)`.
const DEEPEST_NESTING: usize = 3;
/// Values that only switch something on or off, as in `AUTH=off`.
const FLAGS: &[&str] =
    &["true", "false", "yes", "no", "on", "off", "enabled", "disabled", "null", "none", "0", "1"];

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// Finds the secrets in `text`, the content of the file at `path`. They may overlap.
pub fn find_in_secret_file(path: &RepoPath, text: &str) -> Vec<Found> {
    let mut collector = Collector { text, found: Vec::new() };
    match path.file_name() {
        ".netrc" | "_netrc" => {
            let words = || text.split_whitespace();
            for (name, value) in words().zip(words().skip(1)) {
                if name == "password" {
                    collector.hide_named_value(name, value);
                }
            }
        }
        ".pgpass" => collector.scan_colon_fields(4),
        ".htpasswd" => collector.scan_colon_fields(1),
        name if (name.ends_with(".pem") || name.ends_with(".key")) && is_all_public(text) => {}
        // A file that is one long word is a key file, whatever the word looks like.
        _ if is_one_long_word(text.trim()) => collector.hide(text.trim(), false),
        _ => {
            collector.scan_assignments(text, DEEPEST_NESTING);
            // The base64 of a certificate looks random, but is public. This is true while we are
            // inside such a block.
            let mut is_public = false;
            for line in text.lines() {
                is_public = block_label(line).map_or(is_public && is_base64(line), is_public_label);
                if !is_public || !is_base64(line) {
                    collector.scan_random_words(line);
                }
            }
        }
    }
    // In this kind of file, even a weak password in a URL is hidden.
    for login in url::logins(text) {
        if look::without_reference(login.password).is_some() {
            collector.found.push(login.found_in(text));
        }
    }
    collector.found
}

/// Collects the secrets of `text`. Every value or line that its methods get must be a slice of it.
struct Collector<'t> {
    text: &'t str,
    found: Vec<Found>,
}

impl Collector<'_> {
    fn hide(&mut self, value: &str, is_convincing: bool) {
        self.found.push(Found::new(range_in(self.text, value), WHAT, is_convincing));
    }

    /// For a format such as `.pgpass`, in which each line has this many `fields` before its
    /// password, separated by colons.
    fn scan_colon_fields(&mut self, fields: usize) {
        for line in self.text.lines().filter(|line| !line.starts_with('#')) {
            if let Some(password) = line.splitn(fields + 1, ':').nth(fields) {
                self.hide_named_value("password", password);
            }
        }
    }

    /// Hides the values of the secrets' names in `part`. A value that stays visible is searched in
    /// turn, up to `depth` levels down.
    fn scan_assignments(&mut self, part: &str, depth: usize) {
        for Assignment { name, value } in assignments_in(part) {
            // The name alone does not always decide: `API_KEY_STRIPE` may hold a secret, and
            // `AUTH_STRATEGY` does not. For such names the value must look random.
            let is_secret = names::ends_like_a_secret(name)
                || !value.contains([' ', ',', '=', '/']) && is_random_and_no_host(value);
            let is_hidden = is_secret && self.hide_named_value(name, value);
            if !is_hidden && depth > 0 {
                self.scan_assignments(value, depth - 1);
            }
        }
    }

    /// Hides a value that is assigned to a secret's name, unless it is plainly no secret. Returns
    /// whether it was hidden.
    fn hide_named_value(&mut self, name: &str, value: &str) -> bool {
        let Some(value) = look::without_reference(value) else { return false };
        // `MAX_TOKENS=4096` is a count, and `DB_PASS=4096` is a password.
        let is_count = value.len() < 10
            && value.bytes().all(|byte| byte.is_ascii_digit())
            && !names::is_password_name(name);
        let is_flag = FLAGS.contains(&value.to_lowercase().as_str());
        let has_only_punctuation = !value.contains(char::is_alphanumeric);
        // `private_key` and `url` hide just the secret part of these.
        let has_own_rule = value.starts_with("-----BEGIN") || url::is_url(value);
        if is_count || is_flag || has_only_punctuation || has_own_rule || look::is_path(value) {
            return false;
        }
        let is_hard = value.len() >= SHORTEST_CONVINCING
            && look::has_letter_and_digit(value)
            && !value.contains(char::is_whitespace)
            && !value.contains("${");
        self.hide(value, is_hard && !look::is_made_up(value));
        true
    }

    /// Hides the words of the line that look random.
    fn scan_random_words(&mut self, line: &str) {
        // On a line such as `# The old password was …`, a short word is suspect too.
        let shortest = if names::mentions_a_secret(line) { 0 } else { LONG_WORD };
        // In a URL `&` separates the parameters. Elsewhere it may be part of a password.
        let gaps = if line.contains("://") { ",;=&" } else { ",;=" };
        let is_gap = |c: char| c.is_whitespace() || QUOTES.contains(&c) || gaps.contains(c);
        let mut is_host = false;
        for word in line.split(is_gap).filter(|word| !word.is_empty()) {
            // An address is checked part by part, since a key may be its user or a part of its
            // path. Any other word is checked in full, since base64 contains slashes too.
            let is_address = word.contains("://")
                || look::is_path(word)
                || word.split_once('/').is_some_and(|(host, _)| look::is_dotted_name(host));
            for part in word.split(|c| is_address && "/?&#@:".contains(c)) {
                let is_exempt = is_host && !is_address && !word.contains('@');
                if part.len() >= shortest && is_random_and_no_host(part) && !is_exempt {
                    self.hide(part, false);
                }
            }
            // The word after `DB_HOST=` is a host, even if its provider has generated a random
            // name.
            is_host = word.ends_with("HOST") || word.ends_with("_host");
        }
    }
}

fn is_random_and_no_host(word: &str) -> bool {
    look::is_random(word) && !look::is_dotted_name(word)
}

fn is_one_long_word(text: &str) -> bool {
    text.len() >= LONG_WORD
        && !text.trim_end_matches('=').contains(|c: char| c.is_whitespace() || "=:#".contains(c))
        && (!text.ends_with('=') || is_base64(text))
}

/// If a PEM block starts on this line, returns what follows `BEGIN`, such as `CERTIFICATE-----`.
fn block_label(line: &str) -> Option<&str> {
    Some(line.split_once("-----BEGIN ")?.1)
}

fn is_public_label(label: &str) -> bool {
    ["CERTIFICATE", "PUBLIC KEY", "CRL", "PARAMETERS"].iter().any(|word| label.contains(word))
}

/// Whether the text has PEM blocks, and all of them are public, as in a bundle of certificates.
fn is_all_public(text: &str) -> bool {
    let mut labels = text.lines().filter_map(block_label).peekable();
    labels.peek().is_some() && labels.all(is_public_label)
}

fn is_base64(line: &str) -> bool {
    let mut digits = line.trim().trim_end_matches('=').bytes();
    digits.all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

struct Assignment<'t> {
    name: &'t str,
    /// The value without its quotes. It may span several lines.
    value: &'t str,
}

/// Finds the assignments to names that may hold a secret. It does not search inside the values that
/// it returns.
fn assignments_in(text: &str) -> Vec<Assignment<'_>> {
    let mut found = Vec::new();
    let mut position = 0;
    for line in text.split_inclusive('\n') {
        let line_bytes = range_in(text, line);
        // An unclosed quote in a comment does not continue on the next line.
        let is_comment = line.trim_start().starts_with(['#', ';']);
        let end = if is_comment { line_bytes.end } else { text.len() };
        for (count, (at, _)) in line.match_indices(['=', ':']).enumerate() {
            let at = line_bytes.start + at;
            if at < position {
                continue;
            }
            let Some((name, syntax)) = name_at_end_of(&text[line_bytes.start..at]) else {
                continue;
            };
            let starts_the_line = count == 0 && syntax == Syntax::Word && !name.starts_with("--");
            let syntax = if starts_the_line { Syntax::Line } else { syntax };
            // In a database's connection string, `PWD` is a password and not a directory.
            if (names::is_secret_name(name) || name == "PWD")
                && let Some(value) = value_at_start_of(&text[at..end], syntax)
            {
                position = range_in(text, value).end;
                found.push(Assignment { name, value });
            }
        }
    }
    found
}

/// The syntax around an assignment, which decides where an unquoted value ends.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// The first assignment of its line, as in `PASSWORD=two words`.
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

/// The name of an assignment and its syntax, given the line up to the `=` or `:`.
fn name_at_end_of(text: &str) -> Option<(&str, Syntax)> {
    let text = text.trim_end();
    let unquoted = text.strip_suffix(QUOTES).map(|text| text.trim_end_matches('\\'));
    let text = unquoted.unwrap_or(text);
    let before = text.trim_end_matches(is_in_name);
    let syntax = match before.as_bytes() {
        _ if unquoted.is_some() => Syntax::Json,
        [.., b'?' | b'&'] => Syntax::Query,
        [_, .., b';'] => Syntax::List,
        [.., b'$', b'{'] => Syntax::Expansion,
        _ => Syntax::Word,
    };
    (before.len() < text.len()).then_some((&text[before.len()..], syntax))
}

/// The value of an assignment. `text` starts with the `=` or `:` after the name.
fn value_at_start_of(text: &str, syntax: Syntax) -> Option<&str> {
    let rest = match (text.as_bytes(), syntax) {
        ([b':', b'-' | b'=', ..], Syntax::Expansion) => &text[2..],
        // Outside JSON a colon needs a space after it, or `auth:8080` would be an assignment.
        ([b'=', ..] | [b':', b' ' | b'\t', ..], _) | (_, Syntax::Json) => &text[1..],
        _ => return None,
    };
    let value = rest.trim_start_matches([' ', '\t']);
    if let Some(quoted) = in_quotes(value) {
        return Some(quoted);
    }
    let until = |ends: &str| rest.split(|c| "\r\n".contains(c) || ends.contains(c)).next();
    let bare = match syntax {
        Syntax::Line => until("").map(before_comment_or_assignment),
        Syntax::Word if text.starts_with(':') => until("\"',"),
        Syntax::Word => until(" \t\"'"),
        Syntax::Query => until("& \t\"'"),
        Syntax::List => until(";\"'"),
        Syntax::Expansion => until("}"),
        // A number or an object is not masked, since the result would not be valid JSON.
        Syntax::Json => None,
    };
    bare.map(str::trim)
}

/// Cuts `two words # note` or `two words HOST=db` down to `two words`.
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

/// If the text starts with a quote, returns what is quoted. If the quote is never closed, that is
/// the rest of the line.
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
