//! An edit: some lines that a diff adds to one file or removes from it, and how they are found again.
//!
//! Line numbers do not last, and the lines alone are not enough: a file may call `require_admin(user)` in
//! five functions, of which the edit takes it out of one. So an edit also knows its **site**, the stretch
//! between the nearest lines above and below it that the file has only once. Those are its anchors.
//!
//! Whether a text has the edit is then a matter of counting at that site. That needs neither the reviewed
//! blob, which git may have pruned, nor a diff, whose hunks can be aligned in several ways.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::lines::{FileText, Line};
use crate::base::path::RepoPath;

/// Added lines of this length are no coincidence. `except Exception as e:` is shorter.
const DISTINCTIVE: usize = 25;
/// Shorter ones are none if they have this length together with the lines around them.
const DISTINCTIVE_WITH_NEIGHBOURS: usize = 40;

/// A file before a change, and after it.
pub type Sides<'a> = [FileText<'a>; 2];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: RepoPath,
    pub(super) kind: EditKind,
    /// Of a long edit, a sample.
    pub(super) lines: Vec<EditedLine>,
    /// The length of all its lines together.
    pub size: usize,
    #[serde(flatten)]
    pub(super) anchors: Anchors,
    /// The nearest of the lines that were added along with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) neighbours: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum EditKind {
    Addition,
    Removal,
    /// The lines that an addition has replaced. Another branch may replace them with something else, so
    /// only a change that removes them and puts nothing there makes this edit.
    Replaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EditedLine {
    pub line: Line,
    /// How often the site had the line before the edit.
    pub before: usize,
    /// How often the whole file has it without the edit's own: before an addition, or after a removal.
    pub others: usize,
}

/// Lines that the file has once before the edit and once after it, the nearest first. There are several,
/// since later work may rewrite one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Anchors {
    pub above: Vec<Line>,
    pub below: Vec<Line>,
}

impl Anchors {
    /// The positions of the site in each of the files, between anchors that all of them have. `None` if
    /// they have none of the anchors.
    pub fn region<const N: usize>(&self, files: [FileText<'_>; N]) -> Option<[Range<usize>; N]> {
        let nearest = |anchors: &[Line]| {
            anchors
                .iter()
                .copied()
                .find(|anchor| files.iter().all(|file| file.only_position_of(*anchor).is_some()))
        };
        let (top, bottom) = (nearest(&self.above), nearest(&self.below));
        if top.or(bottom).is_none() && self.all().next().is_some() {
            return None;
        }
        Some(files.map(|file| {
            let place = |anchor: Option<Line>| file.only_position_of(anchor?);
            let (start, end) =
                (place(top).map_or(0, |top| top + 1), place(bottom).unwrap_or(file.lines().len()));
            // The anchors are out of order once a function has moved past one of them.
            if start <= end { start..end } else { 0..file.lines().len() }
        }))
    }

    fn all(&self) -> impl Iterator<Item = Line> {
        self.above.iter().chain(&self.below).copied()
    }
}

fn length(lines: impl Iterator<Item = Line>) -> usize {
    lines.map(Line::length).sum()
}

impl Edit {
    fn own_lines(&self) -> impl Iterator<Item = Line> {
        self.lines.iter().map(|edited| edited.line)
    }

    /// Its lines and their neighbours.
    pub fn added_lines(&self) -> impl Iterator<Item = Line> {
        self.own_lines()
            .filter(|_| self.kind == EditKind::Addition)
            .chain(self.neighbours.iter().copied())
    }

    /// Whether something is true of more than half of it, by length.
    fn mostly(&self, is_true: impl Fn(&EditedLine) -> bool) -> bool {
        2 * length(self.lines.iter().filter(|edited| is_true(edited)).map(|edited| edited.line))
            > length(self.own_lines())
    }

    fn is_long(&self) -> bool {
        length(self.own_lines()) >= DISTINCTIVE
    }

    pub fn is_replaced(&self) -> bool {
        self.kind == EditKind::Replaced
    }

    /// The lines of which a diff has one if it makes the edit or undoes it. Of two lines that swap
    /// places, a diff may name the other, which is an anchor.
    pub fn keys(&self) -> impl Iterator<Item = Line> {
        let nearest =
            [&self.anchors.above, &self.anchors.below].map(|anchors| anchors.first().copied());
        self.own_lines().chain(nearest.into_iter().flatten())
    }

    /// Whether a count has moved from `from` to `to` as the edit moves it.
    fn is_same_direction(&self, from: usize, to: usize) -> bool {
        if self.kind == EditKind::Addition { to > from } else { to < from }
    }

    fn has_line_at(&self, edited: &EditedLine, file: FileText<'_>, region: &Range<usize>) -> bool {
        self.is_same_direction(edited.before, file.count_in(edited.line, region))
    }

    fn has_lines_anywhere_in(&self, file: FileText<'_>) -> bool {
        self.is_long() && self.mostly(|edited| file.count(edited.line) > edited.others)
    }

    /// Whether this version of its file has the edit. A short line needs half of its neighbours, since
    /// two branches may each add a function with `return None` at the end of a file.
    pub fn is_in(&self, file: FileText<'_>) -> bool {
        let Some([region]) = self.anchors.region([file]) else {
            return self.kind == EditKind::Addition && self.has_lines_anywhere_in(file);
        };
        let neighbours = || self.neighbours.iter().copied();
        let has_neighbours =
            2 * length(neighbours().filter(|line| file.has(*line))) >= length(neighbours());
        !self.is_replaced()
            && self.mostly(|edited| self.has_line_at(edited, file, &region))
            && (self.is_long() || has_neighbours)
    }

    /// As `is_in`, for a part of a fix. A long line that the fix removed must not be back anywhere.
    pub fn is_kept_in(&self, file: FileText<'_>) -> bool {
        let is_back = self.kind == EditKind::Removal && self.has_lines_anywhere_in(file);
        self.is_in(file) && !is_back
    }

    /// Whether the diff of its file makes the edit, which the base does not have. Added lines count at
    /// any place of the file, since they may have moved on. A removal counts only at its site.
    pub fn is_made_by(&self, sides @ [old, new]: Sides<'_>) -> bool {
        let in_file = |edited: &EditedLine| {
            self.is_same_direction(old.count(edited.line), new.count(edited.line))
        };
        let Some([from, to]) = self.anchors.region(sides) else {
            let is_new = |edited: &EditedLine| {
                self.kind == EditKind::Removal || old.count(edited.line) <= edited.others
            };
            return !self.is_replaced() && self.mostly(|edited| in_file(edited) && is_new(edited));
        };
        let in_region = |edited: &EditedLine| {
            self.is_same_direction(old.count_in(edited.line, &from), new.count_in(edited.line, &to))
        };
        match self.kind {
            EditKind::Addition => {
                let is_new = |edited: &EditedLine| {
                    in_file(edited) && old.count(edited.line) <= edited.others
                };
                self.mostly(|edited| in_region(edited) || is_new(edited)) && !self.is_in(old)
            }
            EditKind::Removal => self.mostly(in_region),
            EditKind::Replaced => {
                let mut left = new.lines()[to.clone()].iter().map(|edited| edited.line);
                self.mostly(in_region)
                    && left.all(|line| !line.has_word() || old.count_in(line, &from) > 0)
            }
        }
    }

    /// Whether the diff of some file adds its lines, at whatever place.
    pub fn is_added_in(&self, [old, new]: Sides<'_>) -> bool {
        self.kind == EditKind::Addition
            && self.mostly(|edited| new.count(edited.line) > old.count(edited.line))
    }

    /// Whether the diff of another file adds its lines, and not by coincidence. Lines for which
    /// `is_common` holds, such as a licence's header, prove nothing.
    pub fn is_made_elsewhere(
        &self,
        sides @ [old, new]: Sides<'_>,
        is_common: impl Fn(Line) -> bool,
    ) -> bool {
        if !self.is_added_in(sides) {
            return false;
        }
        let is_evidence = |line: &Line| new.count(*line) > old.count(*line) && !is_common(*line);
        length(self.own_lines().filter(is_evidence)) >= DISTINCTIVE
            || length(self.added_lines().filter(is_evidence)) >= DISTINCTIVE_WITH_NEIGHBOURS
    }

    /// Whether the file has most of the code around the edit. By that a file is known which the base has
    /// renamed.
    pub fn has_surroundings_in(&self, file: FileText<'_>) -> bool {
        let around = || self.anchors.all().chain(self.added_lines());
        let found = length(around().filter(|line| file.has(*line)));
        found >= DISTINCTIVE_WITH_NEIGHBOURS && 2 * found > length(around())
    }

    /// Whether the diff of its file takes back one of its lines.
    pub fn is_rewritten(&self, sides @ [old, new]: Sides<'_>) -> bool {
        let Some([from, to]) = self.anchors.region(sides) else {
            return self.is_in(old) && !self.is_in(new);
        };
        let is_taken_back =
            |edited| self.has_line_at(edited, old, &from) && !self.has_line_at(edited, new, &to);
        !self.is_replaced() && self.lines.iter().any(is_taken_back)
    }

    /// The edit that takes it back.
    pub fn undone(&self) -> Self {
        let is_addition = self.kind == EditKind::Addition;
        let after = |edited: &EditedLine| match is_addition {
            true => EditedLine { before: edited.before + 1, ..*edited },
            false => EditedLine { before: edited.before.saturating_sub(1), ..*edited },
        };
        Self {
            kind: if is_addition { EditKind::Removal } else { EditKind::Addition },
            lines: self.lines.iter().map(after).collect(),
            neighbours: Vec::new(),
            ..self.clone()
        }
    }
}
