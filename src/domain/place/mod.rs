//! A finding's `where`, as a model writes it, checked against the content.

mod lines;
mod mentions;
mod spellings;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::lines::LineRange;
pub use self::mentions::KnownFiles;
use self::mentions::{Mention, MentionKind, mentions};
use self::spellings::{narrowed, spellings};
use super::change::FileDiff;
use super::path::RepoPath;
use super::text;

/// Characters of a place that are looked at. More is prose.
const LONGEST: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grounding {
    InDiff,
    InTree,
    NotFound,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub path: Option<RepoPath>,
    pub lines: Option<LineRange>,
}

impl Place {
    /// Finds the first known file that the text names, and its lines. Where it names none, the
    /// path is its first word, if that looks like one.
    pub fn parse(written: &str, files: &KnownFiles) -> Self {
        let written = text::start(written.trim(), LONGEST);
        match find(written, files) {
            Some((mention, lines)) => Self { path: Some(mention.path.clone()), lines },
            None => Self::in_unknown_file(written),
        }
    }

    /// The known file that the text names, if it could mean no other.
    pub fn certain_file<'a>(written: &str, files: &'a KnownFiles) -> Option<&'a RepoPath> {
        let (mention, _) = find(text::start(written.trim(), LONGEST), files)?;
        if mention.has_rival { None } else { Some(mention.path) }
    }

    fn in_unknown_file(written: &str) -> Self {
        let text = narrowed(written);
        let target = text.split_once("](").map_or(text.as_str(), |(_, target)| target);
        let target = target.trim_start_matches(['`', '<', '(', '*']).trim_start_matches("file://");
        let end = target.find(|c: char| c.is_whitespace() || ":#,;()`>*の".contains(c));
        let (name, after) = target.split_at(end.unwrap_or(target.len()));
        if !looks_like_path(name) {
            return Self::default();
        }
        let path = RepoPath::from_written(name.strip_prefix("./").unwrap_or(name));
        Self { path: Some(path), lines: lines::right_after(after) }
    }

    /// `line_count` is the file's length in the reviewed tree, if it is there.
    pub fn ground(
        &self,
        diff: Option<&FileDiff>,
        line_count: impl FnOnce() -> Option<usize>,
    ) -> Grounding {
        let Some((first, last)) = self.lines else {
            return match diff {
                Some(_) => Grounding::InDiff,
                None => line_count().map_or(Grounding::NotFound, |_| Grounding::InTree),
            };
        };
        if diff.is_some_and(|diff| touches_a_hunk(diff, first, last)) {
            Grounding::InDiff
        } else if line_count().is_some_and(|count| first as usize <= count) {
            Grounding::InTree
        } else {
            Grounding::NotFound
        }
    }
}

/// The main mention and its lines, in the spelling in which most of the text is file names.
fn find<'a>(written: &str, files: &'a KnownFiles) -> Option<(Mention<'a>, Option<LineRange>)> {
    let mut best = None;
    let mut most_explained = 0;
    for text in spellings(written) {
        let found = mentions(&text, files);
        let explained = found.iter().map(|mention| mention.span.len()).sum();
        if explained > most_explained
            && let Some(mention) = main_mention(&text, &found)
        {
            best = Some((mention.clone(), lines_of(mention, &text, &found)));
            most_explained = explained;
        }
    }
    best
}

/// The mention that the text is about: the first, unless that is a mere word or a link's label.
fn main_mention<'m, 'a>(text: &str, found: &'m [Mention<'a>]) -> Option<&'m Mention<'a>> {
    let mut mere_word = None;
    for (position, mention) in found.iter().enumerate() {
        let name = &text[mention.span.clone()];
        if found.get(position + 1).is_some_and(|next| is_label_of(mention, next, text)) {
            continue;
        }
        if looks_like_path(name) || lines::right_after(&text[mention.span.end..]).is_some() {
            return Some(mention);
        }
        // A word such as `test` is a file's name somewhere in most trees.
        if mention.kind != MentionKind::TailOfUnchanged {
            mere_word = mere_word.or(Some(mention));
        }
    }
    mere_word
}

/// Whether the two are the label and the target of one link: `[a.rs](src/a.rs)`.
fn is_label_of(label: &Mention<'_>, target: &Mention<'_>, text: &str) -> bool {
    text[label.span.end..target.span.start].contains("](")
        && label.path.file_name() == target.path.file_name()
}

fn looks_like_path(word: &str) -> bool {
    word.trim_end_matches('.').contains(['.', '/'])
}

fn lines_of(mention: &Mention<'_>, text: &str, found: &[Mention<'_>]) -> Option<LineRange> {
    let (before, after) = (&text[..mention.span.start], &text[mention.span.end..]);
    if let Some(lines) = lines::right_after(after).or_else(|| lines::after_symbol(after)) {
        return Some(lines);
    }
    // A link's label may hold the line: `[a.rs:12](src/a.rs)`.
    let name = mention.path.file_name();
    if let Some((_, after_label)) = before.rsplit_once(name)
        && let Some(lines) = lines::right_after(after_label)
    {
        return Some(lines);
    }
    // Lines that come after the name of another file are that file's.
    let mut others = found.iter().filter(|other| other.path.file_name() != name);
    let next_file = others.find(|other| other.span.start > mention.span.start);
    lines::in_words(&text[..next_file.map_or(text.len(), |other| other.span.start)])
}

fn touches_a_hunk(diff: &FileDiff, first: u32, last: u32) -> bool {
    hunks(diff).any(|(start, length)| first < start.saturating_add(length.max(1)) && last >= start)
}

/// The start and length of each hunk in the new file; in the old one, if it was deleted.
fn hunks(diff: &FileDiff) -> impl Iterator<Item = (u32, u32)> {
    let side = if diff.change.new.is_some() { 2 } else { 1 };
    diff.hunk_lines().filter(|line| line.starts_with(b"@@ ")).filter_map(move |line| {
        let range =
            std::str::from_utf8(line.split(|byte| *byte == b' ').nth(side)?.get(1..)?).ok()?;
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse().ok()?, length.parse().ok()?))
    })
}
