//! An edit: some lines that a diff adds to one file, or removes from it, without their position.
//!
//! Whether another change makes the same edit is decided by counting, and needs no diff: a change adds
//! `tls = 0` if the file has that line more often after it than before. So the answer does not depend on
//! how a diff happens to align its hunks.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::lines::{FileLine, FileText, Line};
use super::spot::LineMap;
use crate::domain::path::RepoPath;

/// A longer edit is known by so many of its lines, evenly spread.
const MOST_LINES: usize = 16;
/// Reviewers often miss a line by a few. As many lines on each side are an edit's neighbours.
const NEAR_LINES: usize = 3;
/// In another file, added lines of this length are no coincidence. `except Exception as e:` is shorter.
const DISTINCTIVE: usize = 25;
/// Other lines are none if they have this length together with the neighbours that came along.
const DISTINCTIVE_WITH_NEIGHBOURS: usize = 40;

/// A file before a change, and after it.
pub type Sides<'a> = [FileText<'a>; 2];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: RepoPath,
    is_removal: bool,
    lines: Vec<EditedLine>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    neighbours: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct EditedLine {
    line: Line,
    /// How often the file had the line before the edit.
    before: usize,
    /// The joint at which the line was added, or which closed its gap, if the file had none like it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    joint: Option<Line>,
    /// The line has only moved within its file, so its count says nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_moved: bool,
}

/// A line of a file's diff.
#[derive(Clone, Copy)]
struct DiffLine {
    is_removal: bool,
    has_word: bool,
    edited: EditedLine,
    /// Its position in the new text. A removed line has that of the line after its gap.
    position: usize,
    /// The number of its hunk.
    hunk: usize,
    /// It was removed, and other lines took its place.
    is_replaced: bool,
}

/// The diff of one file, from which edits are cut.
pub struct FileEdits<'a> {
    sides: Sides<'a>,
    lines: Vec<DiffLine>,
}

impl<'a> FileEdits<'a> {
    pub fn new(sides @ [old, new]: Sides<'a>) -> Self {
        let mut lines = Vec::new();
        if old.is_opaque() || new.is_opaque() {
            return Self { sides, lines };
        }
        let map = LineMap::of(old.lines(), new.lines());
        for (hunk, (removed, added)) in map.hunks().enumerate() {
            let mut take = |is_removal: bool, own: FileLine, position: usize| {
                let (before, after) = (old.count(own.line), new.count(own.line));
                let joint =
                    Some(new.joint(position)).filter(|joint| new.has(*joint) && !old.has(*joint));
                let has_moved = if is_removal { after >= before } else { after <= before };
                let edited = EditedLine { line: own.line, before, joint, has_moved };
                let (has_word, is_replaced) = (own.has_word, is_removal && !added.is_empty());
                if !has_moved || joint.is_some() {
                    lines.push(DiffLine {
                        is_removal,
                        has_word,
                        edited,
                        position,
                        hunk,
                        is_replaced,
                    });
                }
            };
            old.lines()[removed].iter().for_each(|own| take(true, *own, added.start));
            added.clone().for_each(|position| take(false, new.lines()[position], position));
        }
        Self { sides, lines }
    }

    /// What a finding on these lines of the new text is about. Where lines were replaced, that is the
    /// new ones: another branch may replace the same old line with something else.
    pub fn at(&self, (first, last): (u32, u32)) -> Vec<Edit> {
        if self.lines.is_empty() || self.sides[1].version.is_none() {
            return self.whole();
        }
        let place = first.saturating_sub(1) as usize..last as usize;
        let own = self.lines.iter().filter(|line| !line.is_replaced);
        let mut near = Vec::from_iter(own.filter(|line| line.distance(&place) <= NEAR_LINES));
        keep_words(&mut near);
        let least = near.iter().map(|line| line.distance(&place)).min();
        near.retain(|line| Some(line.distance(&place)) == least);
        self.edits_of(&near)
    }

    /// What a finding on the whole file is about.
    pub fn whole(&self) -> Vec<Edit> {
        if self.sides[1].version.is_none() {
            return self.beside_text(false);
        }
        let mut own = Vec::from_iter(self.lines.iter().filter(|line| !line.is_replaced));
        keep_words(&mut own);
        let mut edits = self.edits_of(&own);
        edits.extend(self.beside_text(!edits.is_empty()));
        edits
    }

    /// The diff in the parts of which a fix may lose none, at most `most` and the nearest to `line` first:
    /// each added line, and what each hunk removes. One `else:` that is back does not undo a removal. All
    /// parts have the new path, since that is where they can be found.
    pub fn parts(&self, line: Option<u32>, most: usize) -> Vec<Edit> {
        let [old, new] = self.sides;
        let place = line.map_or(0..0, |line| line.saturating_sub(1) as usize..line as usize);
        let mut own = Vec::from_iter(&self.lines);
        keep_words(&mut own);
        let is_one_part =
            |one: &&DiffLine, next: &&DiffLine| next.is_removal && one.hunk == next.hunk;
        let mut parts = Vec::from_iter(own.chunk_by(is_one_part));
        parts.sort_by_key(|part| part[0].distance(&place));
        let in_lines = parts.iter().take(most).flat_map(|part| self.edits_of(part));
        let mut edits = Vec::from_iter(in_lines.map(|edit| Edit {
            path: new.path.clone(),
            neighbours: Vec::new(),
            ..edit
        }));
        // A file may be renamed again without harm to a fix in its lines.
        let is_only_renamed = old.path != new.path && old.mode() == new.mode();
        if edits.is_empty() || !is_only_renamed {
            edits.extend(self.beside_text(!edits.is_empty()));
        }
        edits
    }

    /// One edit of the lines that are added, and one of those that are removed.
    fn edits_of(&self, lines: &[&DiffLine]) -> Vec<Edit> {
        let [old, new] = self.sides;
        let mut edits = Vec::new();
        for (is_removal, file) in [(false, new), (true, old)] {
            let own = Vec::from_iter(lines.iter().filter(|line| line.is_removal == is_removal));
            let (Some(first), Some(last)) = (own.first(), own.last()) else { continue };
            let end = last.position + usize::from(!is_removal);
            let above = new.lines()[..first.position].iter().rev().take(NEAR_LINES);
            let around = above.chain(new.lines()[end..].iter().take(NEAR_LINES));
            edits.push(Edit {
                path: file.path.clone(),
                is_removal,
                lines: spread(&own, MOST_LINES).map(|line| line.edited).collect(),
                neighbours: around.filter(|own| own.has_word).map(|own| own.line).collect(),
            });
        }
        edits
    }

    /// The edits that are no lines of text. A new file is known by its content, unless it is empty.
    fn beside_text(&self, has_lines: bool) -> Vec<Edit> {
        let [old, new] = self.sides;
        let single = |file: FileText<'_>, line: Option<Line>, is_removal: bool| {
            let before = usize::from(is_removal);
            let lines = vec![EditedLine { line: line?, before, joint: None, has_moved: false }];
            Some(Edit { path: file.path.clone(), is_removal, lines, neighbours: Vec::new() })
        };
        let (Some(before), Some(after)) = (old.version, new.version) else {
            return Vec::from_iter(match new.version {
                None => single(old, old.name(), true),
                Some(_) if has_lines => None,
                Some(_) if new.is_opaque() => single(new, new.id(), false),
                Some(_) => single(new, new.name(), false),
            });
        };
        let differences = [
            (old.path != new.path, new.name()),
            (before.mode != after.mode, new.mode()),
            (before.id != after.id && !has_lines, new.id()),
        ];
        let made = differences.into_iter().filter(|(differs, _)| *differs);
        made.filter_map(|(_, line)| single(new, line, false)).collect()
    }
}

impl DiffLine {
    /// How many lines it is from the place. A gap touches the line before it and the line after it.
    fn distance(&self, place: &Range<usize>) -> usize {
        let first = self.position.saturating_sub(usize::from(self.is_removal));
        place.start.saturating_sub(self.position).max((first + 1).saturating_sub(place.end))
    }
}

/// Leaves out blank lines and brackets, which every change has, unless there is nothing else.
fn keep_words(lines: &mut Vec<&DiffLine>) {
    if lines.iter().any(|line| line.has_word) {
        lines.retain(|line| line.has_word);
    }
}

/// At most `most` of the items, evenly spread.
pub fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}

impl Edit {
    /// The length of its lines together.
    pub fn length(&self) -> usize {
        self.length_of(|_| true)
    }

    fn length_of(&self, counts: impl Fn(&EditedLine) -> bool) -> usize {
        self.lines.iter().filter(|own| counts(own)).map(|own| own.line.length()).sum()
    }

    /// Whether something is true of more than half of it, by length.
    fn mostly(&self, is_true: impl Fn(&EditedLine) -> bool) -> bool {
        2 * self.length_of(is_true) > self.length()
    }

    /// The lines and the joints of which a change must add or remove one to make or to undo it.
    pub fn keys(&self) -> impl Iterator<Item = Line> {
        self.lines.iter().flat_map(|own| [Some(own.line), self.telling_joint(own)]).flatten()
    }

    /// A closed gap is no proof of a removal while the line may be back in another place.
    fn telling_joint(&self, own: &EditedLine) -> Option<Line> {
        own.joint.filter(|_| own.has_moved || !self.is_removal)
    }

    /// Whether the diff of this file makes the edit.
    pub fn is_made(&self, [old, new]: Sides<'_>) -> bool {
        let gains = |line: Line| new.count(line) > old.count(line);
        let loses = |line: Line| new.count(line) < old.count(line);
        self.mostly(|own| {
            let is_counted = if self.is_removal { loses(own.line) } else { gains(own.line) };
            is_counted && !own.has_moved || self.telling_joint(own).is_some_and(gains)
        })
    }

    /// Whether the diff of another file makes it, and not by coincidence.
    pub fn is_made_elsewhere(&self, sides @ [old, new]: Sides<'_>) -> bool {
        let came_along = |line: &&Line| match self.is_removal {
            true => new.has(**line),
            false => new.count(**line) > old.count(**line),
        };
        let company: usize =
            self.neighbours.iter().filter(came_along).map(|line| line.length()).sum();
        let is_distinctive = !self.is_removal && self.length() >= DISTINCTIVE
            || company > 0 && company + self.length() >= DISTINCTIVE_WITH_NEIGHBOURS;
        is_distinctive && self.is_made(sides)
    }

    fn has_line_in(&self, own: &EditedLine, file: FileText<'_>) -> bool {
        let count = file.count(own.line);
        let is_counted = if self.is_removal { count < own.before } else { count > own.before };
        is_counted && !own.has_moved || self.telling_joint(own).is_some_and(|joint| file.has(joint))
    }

    /// Whether this version of its file has the edit.
    pub fn is_in(&self, file: FileText<'_>) -> bool {
        self.mostly(|own| self.has_line_in(own, file))
    }

    /// Whether this version has it, and beside the same lines. A base that has gained a `return None` in
    /// another function does not pass this test.
    pub fn is_surely_in(&self, file: FileText<'_>) -> bool {
        self.mostly(|own| {
            self.has_line_in(own, file) && own.joint.is_none_or(|joint| file.has(joint))
        })
    }

    /// Whether the diff of its file takes back one of its lines.
    pub fn is_rewritten(&self, [old, new]: Sides<'_>) -> bool {
        self.lines.iter().any(|own| self.has_line_in(own, old) && !self.has_line_in(own, new))
    }
}
