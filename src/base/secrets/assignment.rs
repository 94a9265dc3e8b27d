//! Where a file such as `.env` gives a name a value, and how far that value goes.
//!
//! An assignment may stand anywhere: `HOST=db PASSWORD=x`, `URL=https://host?password=x`,
//! `LOGIN={"password":"x"}` and `DB=${PASSWORD:-x}` each give `x` to a password.

use super::range_in;

pub const QUOTES: [char; 3] = ['"', '\'', '`'];

pub struct Assignment<'t> {
    pub name: &'t str,
    /// It is without its quotes, and may have several lines.
    pub value: &'t str,
}

/// The assignments to the names that are `wanted`. None of them lies in the value of another.
pub fn find<'t>(text: &'t str, wanted: impl Fn(&str) -> bool) -> Vec<Assignment<'t>> {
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
            if wanted(name)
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
