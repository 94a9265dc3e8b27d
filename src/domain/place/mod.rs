//! A finding's `where`, as a model writes it, checked against the content.

mod lines;
mod mentions;
mod named;
mod spellings;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::lines::LineRange;
pub use self::mentions::KnownFiles;
use self::mentions::{Doubt, Fit, Mention, mentions};
pub use self::named::NamedPlace;
use self::spellings::{narrowed, spellings};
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
    /// Finds the file that the text is about, and its lines. Where it names no known file, the
    /// path is its first word, if that looks like one.
    pub fn parse(written: &str, files: &KnownFiles) -> Self {
        let (text, found) = best_spelling(written, files);
        match main_mention(&text, &found) {
            Some(mention) => {
                Self { path: Some(mention.path.clone()), lines: lines_of(mention, &text, &found) }
            }
            None => Self::in_unknown_file(&text),
        }
    }

    /// Every file that the text names. `None` if it names none, or if anything in it could mean
    /// another file than these.
    pub fn certain_files<'a>(written: &str, files: &'a KnownFiles) -> Option<Vec<&'a RepoPath>> {
        let (mut rest, found) = best_spelling(written, files);
        main_mention(&rest, &found)?;
        for mention in found.iter().rev() {
            if mention.doubt != Doubt::None || mention.fit == Fit::AfterOtherDirectories {
                return None;
            }
            rest.replace_range(mention.span.clone(), " ");
        }
        let mut after_signs = rest.split(['.', '/']).skip(1);
        if after_signs.any(|part| part.starts_with(char::is_alphabetic)) {
            return None;
        }
        Some(found.iter().map(|mention| mention.path).collect())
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

    /// `hunks` are those of the file, if it has changed. `line_count` is its length in the reviewed tree, if it is there.
    pub fn ground(
        &self,
        hunks: Option<&[(u32, u32)]>,
        line_count: impl FnOnce() -> Option<usize>,
    ) -> Grounding {
        let Some((first, last)) = self.lines else {
            return match hunks {
                Some(_) => Grounding::InDiff,
                None => line_count().map_or(Grounding::NotFound, |_| Grounding::InTree),
            };
        };
        if hunks.into_iter().flatten().any(|(start, end)| first <= *end && last >= *start) {
            Grounding::InDiff
        } else if line_count().is_some_and(|count| first as usize <= count) {
            Grounding::InTree
        } else {
            Grounding::NotFound
        }
    }
}

/// The spelling in which most of the text is file names, and those names.
fn best_spelling<'a>(written: &str, files: &'a KnownFiles) -> (String, Vec<Mention<'a>>) {
    let written = text::start(written.trim(), LONGEST);
    let mut best = (written.to_owned(), Vec::new());
    let mut most_explained = 0;
    for text in spellings(written) {
        let found = mentions(&text, files);
        let explained = found.iter().map(|mention| mention.span.len()).sum();
        if explained > most_explained {
            best = (text, found);
            most_explained = explained;
        }
    }
    best
}

/// The mention that the text is about: the first of a changed file, or else the first. A finding
/// in a changed file closes only once that file changes again, so this order is the safe one.
fn main_mention<'m, 'a>(text: &str, found: &'m [Mention<'a>]) -> Option<&'m Mention<'a>> {
    let mut named = Vec::new();
    let mut mere_words = Vec::new();
    for (position, mention) in found.iter().enumerate() {
        let is_label = found.get(position + 1).is_some_and(|next| is_label_of(mention, next, text));
        if is_label || mention.doubt == Doubt::Ambiguous {
            continue;
        }
        let is_named_as_file = looks_like_path(&text[mention.span.clone()])
            || lines::right_after(&text[mention.span.end..]).is_some();
        // A word such as `test` is a file's name somewhere in most trees.
        if is_named_as_file || mention.is_changed && mention.fit == Fit::Whole {
            named.push(mention);
        } else if mention.is_changed || mention.fit == Fit::Whole {
            mere_words.push(mention);
        }
    }
    let changed = named.iter().find(|mention| mention.is_changed);
    changed.or(named.first()).or(mere_words.first()).copied()
}

/// Whether the two are the label and the target of one link: `[a.rs](src/a.rs)`.
fn is_label_of(label: &Mention<'_>, target: &Mention<'_>, text: &str) -> bool {
    text[label.span.end..target.span.start].contains("](")
        && label.path.written_name() == target.path.written_name()
}

fn looks_like_path(word: &str) -> bool {
    word.trim_end_matches('.').contains(['.', '/'])
}

fn lines_of(mention: &Mention<'_>, text: &str, found: &[Mention<'_>]) -> Option<LineRange> {
    let (before, after) = (&text[..mention.span.start], &text[mention.span.end..]);
    let direct = lines::right_after(after).or_else(|| lines::after_symbol(after));
    if direct.is_some() && !lines::may_be_a_count(after) {
        return direct;
    }
    // A link's label may hold the line: `[a.rs:12](src/a.rs)`.
    let name = mention.path.written_name();
    if let Some((_, after_label)) = before.rsplit_once(name)
        && let Some(lines) = lines::right_after(after_label)
    {
        return Some(lines);
    }
    // Lines beside the name of another file are that file's.
    let mut others = found.iter().filter(|other| other.path.written_name() != name);
    let follows_another = others.clone().any(|other| other.span.start < mention.span.start);
    let start = if follows_another { mention.span.start } else { 0 };
    let next_file = others.find(|other| other.span.start > mention.span.start);
    lines::in_words(&text[start..next_file.map_or(text.len(), |other| other.span.start)]).or(direct)
}
