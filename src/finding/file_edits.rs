//! Compares two versions of a file, and cuts `Edit`s out of the diff.
//!
//! `FileEdits::at` gives the edits for a finding on some lines, `whole` those for a finding on the
//! whole file, and `fix_parts` those of a fix. The module `edit` explains sites and anchors.

use std::collections::HashSet;
use std::ops::Range;

use similar::{Algorithm, DiffTag};

use super::edit::{Anchors, Edit, EditKind, EditedLine, Sides};
use super::lines::{FileLine, FileText, Line};

/// An edit stores at most this many of its lines, evenly spread.
const MOST_LINES: usize = 16;
/// Reviewers often miss a line by a few, so a finding takes an edit up to this many lines away. An
/// edit's neighbours come from the same number of lines on each side of it.
const NEAR_LINES: usize = 3;
/// An edit stores at most this many anchors above it, and as many below.
const MOST_ANCHORS: usize = 4;
/// A fix stores at most this many parts of each file's diff, those nearest to the finding.
const MOST_FIX_PARTS: usize = 24;

/// A line that the diff adds or removes. A line in which only whitespace changes counts as added.
#[derive(Clone, Copy)]
struct DiffLine {
    kind: EditKind,
    text: FileLine,
    /// The line's position in the new version, from 0. A removed line has the position of the line
    /// after the gap that it leaves.
    position: usize,
}

/// The diff of one file. It has no lines if either version is opaque, as a binary file is.
pub struct FileEdits<'a> {
    sides: Sides<'a>,
    lines: Vec<DiffLine>,
    /// For each line of the new version, whether the diff keeps it, whitespace aside.
    is_kept: Vec<bool>,
    /// The old exact form of each line in which only whitespace changes.
    respaced: Vec<Line>,
}

impl<'a> FileEdits<'a> {
    pub fn new(sides @ [old, new]: Sides<'a>) -> Self {
        let mut edits = Self {
            sides,
            lines: Vec::new(),
            is_kept: vec![false; new.lines().len()],
            respaced: Vec::new(),
        };
        if old.is_opaque() || new.is_opaque() {
            return edits;
        }
        let (old, new) = (old.lines(), new.lines());
        let [from, to] = [old, new].map(|lines| Vec::from_iter(lines.iter().map(|text| text.line)));
        for step in similar::capture_diff_slices(Algorithm::Myers, &from, &to) {
            let (tag, removed, added) = step.as_tag_tuple();
            let addition = |position: usize| DiffLine {
                kind: EditKind::Addition,
                text: new[position],
                position,
            };
            if tag == DiffTag::Equal {
                edits.is_kept[added.clone()].fill(true);
                for (before, position) in
                    old[removed].iter().zip(added).filter(|(before, at)| **before != new[*at])
                {
                    edits.lines.push(addition(position));
                    edits.respaced.push(before.exact);
                }
                continue;
            }
            let is_replaced = to[added.clone()].iter().any(|line| line.has_word());
            let kind = if is_replaced { EditKind::Replaced } else { EditKind::Removal };
            edits.lines.extend(old[removed].iter().map(|text| DiffLine {
                kind,
                text: *text,
                position: added.start,
            }));
            edits.lines.extend(added.map(addition));
        }
        edits
    }

    /// The index keys of the diff: each line that it adds or removes, including metadata lines.
    pub fn keys(&self) -> impl Iterator<Item = Line> {
        let [old, new] = self.sides.map(|file| Vec::from_iter(file.metadata_lines()));
        let mut metadata = [&old[..], &new[..]].concat();
        metadata.retain(|line| old.contains(line) != new.contains(line));
        // An edit stores a line's exact form only if the diff has the line on both sides, so only
        // such lines need that form as a key.
        let removed = self.lines.iter().filter(|changed| changed.kind != EditKind::Addition);
        let removed = HashSet::<_>::from_iter(removed.map(|changed| changed.text.line));
        let has_spaces = move |changed: &&DiffLine| {
            removed.contains(&changed.text.line)
                || changed.kind == EditKind::Addition && self.is_kept[changed.position]
        };
        let exact = self.lines.iter().filter(has_spaces).map(|changed| changed.text.exact);
        self.lines
            .iter()
            .map(|changed| changed.text.line)
            .chain(exact)
            .chain(self.respaced.iter().copied())
            .chain(metadata)
    }

    /// The edits that a finding on these lines of the new version is about: the changed lines among
    /// them, or else the nearest ones within `NEAR_LINES`. There may be none.
    ///
    /// For a deleted file, or a diff with no lines, this is the same as `whole`.
    pub fn at(&self, (first, last): (u32, u32)) -> Vec<Edit> {
        if self.lines.is_empty() || self.sides[1].version.is_none() {
            return self.whole();
        }
        let place = first.saturating_sub(1) as usize..last as usize;
        let mut near =
            Vec::from_iter(self.lines.iter().filter(|line| line.distance(&place) <= NEAR_LINES));
        drop_wordless_lines(&mut near);
        // Replaced lines must not decide what is nearest. Their gap also touches the line above it,
        // so they would seem nearer than the new lines that took their place.
        let not_replaced = near.iter().filter(|line| line.kind != EditKind::Replaced);
        let least = not_replaced.map(|line| line.distance(&place)).min();
        near.retain(|line| Some(line.distance(&place)) <= least);
        self.edits_of(&near)
    }

    /// The edits that a finding on the whole file is about.
    pub fn whole(&self) -> Vec<Edit> {
        let mut edits =
            self.edits_of(&self.significant_lines(|line| line.kind != EditKind::Replaced));
        edits.extend(self.metadata_edits(!edits.is_empty()));
        edits
    }

    /// Splits the diff into the parts of a fix, all of which must stay for the fix to be in place.
    ///
    /// Each added line is one part. The lines that a hunk removes are one part together, so that a
    /// single `else:` that comes back does not undo the removal. Only the `MOST_FIX_PARTS` parts
    /// nearest to `line` are kept, and edits of the file's metadata follow them. The parts have the
    /// file's new path, since that is where they will be looked for.
    pub fn fix_parts(&self, line: Option<u32>) -> Vec<Edit> {
        let [old, new] = self.sides;
        let place = line.map_or(0..0, |line| line.saturating_sub(1) as usize..line as usize);
        let lines = self.significant_lines(|_| true);
        let is_one_part = |one: &&DiffLine, next: &&DiffLine| {
            next.kind != EditKind::Addition
                && (one.kind, one.position) == (next.kind, next.position)
        };
        let mut parts = Vec::from_iter(lines.chunk_by(is_one_part));
        parts.sort_by_key(|part| part[0].distance(&place));
        let as_part = |edit: Edit| Edit {
            path: new.path.clone(),
            kind: if edit.is_replaced() { EditKind::Removal } else { edit.kind },
            neighbours: Vec::new(),
            ..edit
        };
        let mut edits = Vec::from_iter(
            parts.iter().take(MOST_FIX_PARTS).flat_map(|part| self.edits_of(part)).map(as_part),
        );
        // A rename is no part of a fix that also edits lines, so a further rename does not undo it.
        let is_only_renamed = old.path != new.path && old.mode() == new.mode();
        if edits.is_empty() || !is_only_renamed {
            edits.extend(self.metadata_edits(!edits.is_empty()));
        }
        edits
    }

    /// The chosen lines, without those that `drop_wordless_lines` drops. A deleted file has none.
    fn significant_lines(&self, is_chosen: impl Fn(&&DiffLine) -> bool) -> Vec<&DiffLine> {
        let is_there = self.sides[1].version.is_some();
        let mut lines = Vec::from_iter(self.lines.iter().filter(is_chosen).filter(|_| is_there));
        drop_wordless_lines(&mut lines);
        lines
    }

    /// Groups the lines into one edit for each `EditKind` among them.
    fn edits_of(&self, lines: &[&DiffLine]) -> Vec<Edit> {
        let of_kind = |kind| {
            self.edit_of(&Vec::from_iter(lines.iter().copied().filter(|line| line.kind == kind)))
        };
        [EditKind::Addition, EditKind::Removal, EditKind::Replaced]
            .into_iter()
            .filter_map(of_kind)
            .collect()
    }

    /// Builds an edit from lines of one kind. Returns `None` if they change no line's count at the
    /// site, as when they only move within it.
    fn edit_of(&self, lines: &[&DiffLine]) -> Option<Edit> {
        let ([old, new], first, last) = (self.sides, lines.first()?, lines.last()?);
        let is_addition = first.kind == EditKind::Addition;
        let above = (0..first.position).rev();
        let below = last.position + usize::from(is_addition)..new.lines().len();
        let anchors =
            Anchors { above: self.anchors(above.clone()), below: self.anchors(below.clone()) };
        let [from, to] = anchors.region(self.sides)?;
        let counted = |line: Line| {
            let (before, after) = (old.count_in(line, &from), new.count_in(line, &to));
            let others = if is_addition { old.count(line) } else { new.count(line) };
            (before != after && is_addition == (after > before)).then_some(EditedLine {
                line,
                before,
                others,
            })
        };
        let edited = |changed: &&DiffLine| {
            counted(changed.text.line).or_else(|| counted(changed.text.exact))
        };
        let around = above.take(NEAR_LINES).chain(below.take(NEAR_LINES));
        let added = around.filter(|position| is_addition && !self.is_kept[*position]);
        Some(Edit {
            path: if is_addition { new.path } else { old.path }.clone(),
            kind: first.kind,
            lines: spread(lines, MOST_LINES).filter_map(edited).collect(),
            size: lines.iter().map(|changed| changed.text.line.length()).sum(),
            neighbours: added
                .map(|position| new.lines()[position].line)
                .filter(|line| line.has_word())
                .collect(),
            anchors,
        })
        .filter(|edit| !edit.lines.is_empty())
    }

    /// The first `MOST_ANCHORS` lines at these positions of the new version that can be anchors.
    fn anchors(&self, positions: impl Iterator<Item = usize>) -> Vec<Line> {
        let kept = positions.filter(|position| self.is_kept[*position]);
        let is_anchor = |line: &Line| {
            line.has_word() && self.sides.iter().all(|file| file.only_position_of(*line).is_some())
        };
        kept.map(|position| self.sides[1].lines()[position].line)
            .filter(is_anchor)
            .take(MOST_ANCHORS)
            .collect()
    }

    /// The edits that are not lines of text, such as a deletion, a rename or a new mode.
    ///
    /// `has_lines` says whether the caller has found edits in the text. If not, a changed file or a
    /// new binary file is recognised by its blob's id, and a new empty file by its name.
    fn metadata_edits(&self, has_lines: bool) -> Vec<Edit> {
        let [old, new] = self.sides;
        let single = |file: FileText<'_>, line: Option<Line>, kind: EditKind| {
            let (line, is_removal) = (line?, kind == EditKind::Removal);
            let removed: usize = self
                .lines
                .iter()
                .filter(|_| is_removal)
                .map(|changed| changed.text.line.length())
                .sum();
            Some(Edit {
                path: file.path.clone(),
                kind,
                lines: vec![EditedLine { line, before: usize::from(is_removal), others: 0 }],
                size: line.length() + removed,
                anchors: Anchors::default(),
                neighbours: Vec::new(),
            })
        };
        let gained = |line: Option<Line>| single(new, line, EditKind::Addition);
        let (Some(before), Some(after)) = (old.version, new.version) else {
            return Vec::from_iter(match new.version {
                None => single(old, old.existence(), EditKind::Removal),
                Some(_) if has_lines => None,
                Some(_) if new.is_opaque() => gained(new.id()),
                Some(_) => gained(new.name()),
            });
        };
        let differences = [
            (old.path != new.path, new.name()),
            (before.mode != after.mode, new.mode()),
            (before.id != after.id && !has_lines, new.id()),
        ];
        differences
            .into_iter()
            .filter(|(differs, _)| *differs)
            .filter_map(|(_, line)| gained(line))
            .collect()
    }
}

impl DiffLine {
    /// How many lines lie from this one to the place, or 0 if it is within the place. The gap of a
    /// removed line touches both the line before it and the line after it.
    fn distance(&self, place: &Range<usize>) -> usize {
        let first = self.position.saturating_sub(usize::from(self.kind != EditKind::Addition));
        place.start.saturating_sub(self.position).max((first + 1).saturating_sub(place.end))
    }
}

/// Drops blank lines and lines of brackets, which every change has, unless there is nothing else.
fn drop_wordless_lines(lines: &mut Vec<&DiffLine>) {
    if lines.iter().any(|changed| changed.text.line.has_word()) {
        lines.retain(|changed| changed.text.line.has_word());
    }
}

/// At most `most` of the items, evenly spread.
pub fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::text;
    use crate::change::{Oid, Version};
    use crate::finding::lines::BlobLines;

    /// A file with few different lines, so that most repeat and some differ only in whitespace.
    const TEXT: &str = "( ?([a-f]|a long line that is no coincidence|\\}|)\r?\n){0,12}";

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        /// Otherwise a finding would be lost on its own change, or could never be fixed.
        #[test]
        fn each_edit_is_found_in_the_diff_that_it_was_cut_from(old in TEXT, new in TEXT, line in 1..14_u32) {
            prop_assume!(old != new);
            let path = "a".into();
            let files = [&old, &new].map(|text| {
                let version = Version { mode: "100644".into(), id: Oid::parse(&text::digest(text)).unwrap() };
                (version, BlobLines::new(text.as_bytes()))
            });
            let sides = files.each_ref().map(|(version, blob)| FileText { path: &path, version: Some(version), blob: Some(blob) });
            let edits = FileEdits::new(sides);
            let keys = Vec::from_iter(edits.keys());
            for edit in [edits.at((line, line)), edits.whole()].concat().iter().filter(|edit| !edit.is_replaced()) {
                prop_assert!(edit.is_made_by(sides) && edit.is_in(sides[1]) && !edit.is_in(sides[0]), "{edit:?}");
                prop_assert!(edit.keys().any(|key| keys.contains(&key)));
            }
            let parts = edits.fix_parts(Some(line));
            prop_assert!(!parts.is_empty());
            for part in parts {
                prop_assert!(part.is_kept_in(sides[1]) && !part.is_kept_in(sides[0]), "{part:?}");
            }
        }
    }
}
