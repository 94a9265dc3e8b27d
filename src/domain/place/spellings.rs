//! Undoing the encodings and escapes in which models write a path.

use percent_encoding::percent_decode_str;

use crate::domain::path::RepoPath;

/// The text as written, and then with each encoding undone. A file's real name may look encoded,
/// so no one spelling can replace the others.
pub fn spellings(text: &str) -> Vec<String> {
    let decoded = percent_decode_str(text).decode_utf8_lossy().into_owned();
    let with_slashes = decoded.replace("\\\\", "/").replace('\\', "/");
    let mut all = vec![
        text.to_owned(),
        unquoted(text),
        decoded.clone(),
        unescaped(&decoded),
        with_slashes.clone(),
        narrowed(&with_slashes),
    ];
    all.dedup();
    all
}

/// With full-width letters, digits and signs as ASCII.
pub fn narrowed(text: &str) -> String {
    text.chars().map(narrow).collect()
}

fn narrow(character: char) -> char {
    match character {
        '！'..='～' => char::from_u32(u32::from(character) - 0xFEE0).unwrap_or(character),
        '\u{3000}' => ' ',
        _ => character,
    }
}

/// With git's quoted form, `"caf\303\251"`, as the name itself.
fn unquoted(text: &str) -> String {
    match (text.find('"'), text.rfind('"')) {
        (Some(first), Some(last)) if first < last => {
            let name = RepoPath::from_written(&text[first..=last]);
            format!("{}{}{}", &text[..first], name.as_str(), &text[last + 1..])
        }
        _ => text.to_owned(),
    }
}

/// Without the backslashes of Markdown's `\_` and a shell's `\ `.
fn unescaped(text: &str) -> String {
    let mut plain = String::new();
    for character in text.chars() {
        if plain.ends_with('\\') && (character == ' ' || character.is_ascii_punctuation()) {
            plain.pop();
        }
        plain.push(character);
    }
    plain
}
