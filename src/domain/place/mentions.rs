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
    pub kind: MentionKind,
    /// Whether the same words could also mean another file, if less surely.
    pub has_rival: bool,
}

/// The surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MentionKind {
    WholePath,
    TailOfChanged,
    TailOfUnchanged,
}

/// Each file that the text names beyond doubt, in the text's order.
pub fn mentions<'a>(text: &str, files: &'a KnownFiles) -> Vec<Mention<'a>> {
    let mut candidates = Vec::new();
    for path in &files.changed {
        candidates.extend(occurrences(text, path, MentionKind::TailOfChanged));
    }
    for path in &files.unchanged {
        candidates.extend(occurrences(text, path, MentionKind::TailOfUnchanged));
    }
    candidates.sort_by_key(|mention| (mention.span.start, Reverse(mention.span.end), mention.kind));

    let mut found = Vec::new();
    let mut taken_until = 0;
    for rivals in candidates.chunk_by(|one, other| one.span == other.span) {
        let best = &rivals[0];
        // It is a part of a longer name.
        if best.span.start < taken_until {
            continue;
        }
        taken_until = best.span.end;
        let is_ambiguous = rivals.get(1).is_some_and(|second| second.kind == best.kind);
        if !is_ambiguous {
            found.push(Mention { has_rival: rivals.len() > 1, ..best.clone() });
        }
    }
    found
}

/// Each occurrence of the file's name, with as many of its directories as are written.
fn occurrences<'a>(text: &str, path: &'a RepoPath, as_tail: MentionKind) -> Vec<Mention<'a>> {
    let whole = path.as_str();
    let mut found = Vec::new();
    for (start, name) in text.match_indices(path.file_name()) {
        let end = start + name.len();
        if !ends_name(name, &text[end..]) {
            continue;
        }
        let tails = whole.match_indices('/').map(|(slash, _)| &whole[slash + 1..]);
        for tail in std::iter::once(whole).chain(tails) {
            if let Some(before) = text[..end].strip_suffix(tail)
                && starts_name(before, tail)
            {
                let kind = if tail == whole { MentionKind::WholePath } else { as_tail };
                found.push(Mention { span: before.len()..end, path, kind, has_rival: false });
                break;
            }
        }
    }
    found
}

/// Whether `name` is not the rest of a longer name or path. It may follow `./`, `.../`, and a
/// diff's `a/` or `b/`.
fn starts_name(before: &str, name: &str) -> bool {
    if let Some(directory) = before.strip_suffix('/') {
        let is_in_path = |c: char| c.is_alphanumeric() || "._-/%".contains(c);
        let prefix = &directory[directory.trim_end_matches(is_in_path).len()..];
        return prefix == "a" || prefix == "b" || prefix.trim_matches(['.', '/']).is_empty();
    }
    match (before.chars().next_back(), name.chars().next()) {
        (Some(last), Some(first)) => !"._-\\%".contains(last) && !continues(first, last),
        _ => true,
    }
}

/// Whether `name` is not the start of a longer name or path.
fn ends_name(name: &str, after: &str) -> bool {
    let mut following = after.chars();
    match (name.chars().next_back(), following.next()) {
        (_, Some('/' | '_')) => false,
        // A full stop ends a sentence, but `.bak` makes another name.
        (_, Some('.' | '-')) => !following.next().is_some_and(|c| c.is_ascii_alphanumeric()),
        (Some(last), Some(next)) => !continues(last, next),
        _ => true,
    }
}

/// Whether `neighbour` belongs to the same word as `edge`, a name's first or last character.
/// Japanese has no spaces, so there a word ends at a particle or where the script changes.
fn continues(edge: char, neighbour: char) -> bool {
    match neighbour {
        'ぁ'..='ゟ' => false,
        '\u{3000}'.. => neighbour.is_alphanumeric() && !edge.is_ascii(),
        _ => neighbour.is_alphanumeric(),
    }
}
