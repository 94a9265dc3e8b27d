//! Finding the known files that a text names, by their whole path or by its tail.

use std::cmp::Reverse;
use std::ops::Range;

use crate::domain::path::RepoPath;

/// The files that a place can be in.
#[derive(Default)]
pub struct KnownFiles {
    pub changed: Vec<RepoPath>,
    pub unchanged: Vec<RepoPath>,
}

#[derive(Clone)]
pub struct Mention<'a> {
    /// Where in the text the file is named.
    pub span: Range<usize>,
    pub path: &'a RepoPath,
    pub is_changed: bool,
    pub fit: Fit,
    pub doubt: Doubt,
}

/// How the written path fits the file's. The surest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Whole,
    /// Its first directories are left out.
    Tail,
    /// It follows directories that the tree does not have, as in another checkout or a URL.
    AfterOtherDirectories,
}

/// Whether the same words also fit another file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    None,
    /// Yes, but less well.
    Some,
    /// Yes, and just as well.
    Ambiguous,
}

/// Each place in the text that names a file, with the file that it fits best.
pub fn mentions<'a>(text: &str, files: &'a KnownFiles) -> Vec<Mention<'a>> {
    let mut candidates = Vec::new();
    for path in &files.changed {
        candidates.extend(occurrences(text, path, true));
    }
    for path in &files.unchanged {
        candidates.extend(occurrences(text, path, false));
    }
    candidates.sort_by_key(|mention| {
        (mention.span.start, Reverse(mention.span.end), mention.fit, !mention.is_changed)
    });

    let mut found = Vec::new();
    let mut taken_until = 0;
    for rivals in candidates.chunk_by(|one, other| one.span == other.span) {
        let best = &rivals[0];
        // It is a part of a longer name.
        if best.span.start < taken_until {
            continue;
        }
        taken_until = best.span.end;
        let doubt = match rivals.get(1) {
            None => Doubt::None,
            Some(second) if second.fit == best.fit && second.is_changed == best.is_changed => {
                Doubt::Ambiguous
            }
            Some(_) => Doubt::Some,
        };
        found.push(Mention { doubt, ..best.clone() });
    }
    found
}

/// Each occurrence of the file's name, with as many of its directories as are written.
fn occurrences<'a>(text: &str, path: &'a RepoPath, is_changed: bool) -> Vec<Mention<'a>> {
    let mut found = Vec::new();
    for (name_start, name) in text.match_indices(path.written_name()) {
        let end = name_start + name.len();
        if ends_name(name, &text[end..])
            && let Some((start, fit)) = fit(&text[..end], path.as_str())
        {
            found.push(Mention { span: start..end, path, is_changed, fit, doubt: Doubt::None });
        }
    }
    found
}

/// How the end of the text fits the path, and where that part starts.
fn fit(text: &str, path: &str) -> Option<(usize, Fit)> {
    if let Some(before) = text.strip_suffix(path) {
        if starts_name(before, path) {
            return Some((before.len(), Fit::Whole));
        }
        // A bare name after a relative directory is more likely another file: `vendor/util.py`.
        if before.ends_with('/') && (path.contains('/') || ends_in_absolute_path(before)) {
            return Some((before.len(), Fit::AfterOtherDirectories));
        }
    }
    for (slash, _) in path.match_indices('/') {
        let tail = &path[slash + 1..];
        if let Some(before) = text.strip_suffix(tail)
            && starts_name(before, tail)
        {
            return Some((before.len(), Fit::Tail));
        }
    }
    None
}

fn ends_in_absolute_path(text: &str) -> bool {
    last_path(text).starts_with('/')
}

/// The characters at the end of the text that a path can hold.
fn last_path(text: &str) -> &str {
    let before = text.trim_end_matches(|c: char| c.is_alphanumeric() || "._-/%".contains(c));
    &text[before.len()..]
}

/// Whether `name` is not the rest of a longer name or path. It may follow `./`, `.../`, and a
/// diff's `a/` or `b/`.
fn starts_name(before: &str, name: &str) -> bool {
    if let Some(directory) = before.strip_suffix('/') {
        let prefix = last_path(directory);
        return prefix == "a" || prefix == "b" || prefix.trim_matches(['.', '/']).is_empty();
    }
    // Markdown's emphasis.
    let before = before.trim_end_matches('_');
    match (before.chars().next_back(), name.chars().next()) {
        (Some(last), Some(first)) => !".-\\%".contains(last) && !continues(first, last),
        _ => true,
    }
}

/// Whether `name` is not the start of a longer name or path.
fn ends_name(name: &str, after: &str) -> bool {
    let mut following = after.chars();
    match (name.chars().next_back(), following.next()) {
        (_, Some('/')) => false,
        // A full stop ends a sentence, but `.bak` makes another name.
        (_, Some('.' | '-' | '_')) => !following.next().is_some_and(|c| c.is_ascii_alphanumeric()),
        (Some(last), Some(next)) => !continues(last, next),
        _ => true,
    }
}

/// Whether `neighbour` belongs to the same word as `edge`, a name's first or last character.
/// Japanese has no spaces, so there a word ends at a particle or where the script changes.
fn continues(edge: char, neighbour: char) -> bool {
    match neighbour {
        'ぁ'..='ゟ' => false,
        '\u{3000}'.. => {
            neighbour.is_alphanumeric()
                && !edge.is_ascii()
                && is_katakana(edge) == is_katakana(neighbour)
        }
        _ => neighbour.is_alphanumeric(),
    }
}

fn is_katakana(character: char) -> bool {
    ('゠'..='ヿ').contains(&character)
}
