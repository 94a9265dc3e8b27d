//! An edit, which is the lines that a diff adds or removes at one place, and how to find it again.
//!
//! Line numbers do not last, and the text of the lines is not enough either. So an edit also stores
//! its **anchors**, the nearest lines above and below it that the file has only once. The stretch
//! between the anchors is the edit's **site**. To see whether a file has the edit, we count the
//! edit's lines at that site.
//!
//! Say that five functions call `require_admin(user)`, and a change removes the call from
//! `delete_user`. The anchors are `def delete_user(user):` above and `db.delete(user)` below, and
//! the site had the call once. Any version with no call between those anchors has the edit,
//! wherever the function has moved. A version that lacks the call in another function does not.
//!
//! Counting needs neither the reviewed blob, which git may have pruned, nor a diff, whose hunks can
//! be aligned in several ways. All lengths here are in bytes, without whitespace.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::lines::{FileText, Line};
use crate::base::path::RepoPath;

/// Added lines of this total length are unlikely to appear twice by chance. A stock line such as
/// `except Exception as e:` is shorter.
const DISTINCTIVE: usize = 25;
/// Shorter lines are distinctive too if they reach this length with the lines around them.
const DISTINCTIVE_WITH_NEIGHBOURS: usize = 40;

/// A file before a change, and after it.
pub type Sides<'a> = [FileText<'a>; 2];

/// The lines of one kind that a diff adds or removes at one place. `FileEdits` builds edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: RepoPath,
    pub(super) kind: EditKind,
    /// The edit's lines, or a sample of them if there are many.
    pub(super) lines: Vec<EditedLine>,
    /// The total length of the edit's lines, including those that the sample leaves out.
    pub size: usize,
    #[serde(flatten)]
    pub(super) anchors: Anchors,
    /// For an addition, the lines just above and below it that the same diff adds. They help to
    /// recognise an edit that is too short to be distinctive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) neighbours: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum EditKind {
    Addition,
    Removal,
    /// The old lines that an addition has replaced. Another branch may replace them with something
    /// harmless, so a change makes this edit only if it removes them and puts nothing there.
    Replaced,
}

/// One line of an edit, with the counts to compare another version of the file with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EditedLine {
    pub line: Line,
    /// How often the site had the line before the edit.
    pub before: usize,
    /// How many copies of the line the whole file has apart from the edit. They are counted before
    /// an addition, or after a removal.
    pub others: usize,
}

/// The lines that mark an edit's site, the nearest first. The file has each of them exactly once,
/// both before and after the edit. Each side keeps several, since later work may rewrite one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Anchors {
    pub above: Vec<Line>,
    pub below: Vec<Line>,
}

impl Anchors {
    /// The site in each of the files, between the nearest anchors that all of the files have
    /// exactly once. On a side with no such anchor, the site runs to the start or the end of the
    /// file.
    ///
    /// Returns `None` if the edit has anchors but none of them can be used.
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
            // The anchors are out of order if a function has moved past one of them. The whole file
            // then counts as the site.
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

    /// The lines that the edit adds, and its `neighbours`.
    pub fn added_lines(&self) -> impl Iterator<Item = Line> {
        self.own_lines()
            .filter(|_| self.kind == EditKind::Addition)
            .chain(self.neighbours.iter().copied())
    }

    /// Whether `is_true` holds for more than half of the edit's lines, measured by length.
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

    /// The index keys of the edit. A diff that makes or undoes the edit adds or removes at least
    /// one of these lines. They include the nearest anchors: when two lines swap places, a diff may
    /// show either one as moved, and the other one is an anchor.
    pub fn keys(&self) -> impl Iterator<Item = Line> {
        let nearest =
            [&self.anchors.above, &self.anchors.below].map(|anchors| anchors.first().copied());
        self.own_lines().chain(nearest.into_iter().flatten())
    }

    /// Whether a line's count, in going from `from` to `to`, moves as this edit moves it: up for an
    /// addition, and down otherwise.
    fn is_same_direction(&self, from: usize, to: usize) -> bool {
        if self.kind == EditKind::Addition { to > from } else { to < from }
    }

    /// Whether the line's count at the site shows the edit: it is higher than before an addition,
    /// or lower than before a removal.
    fn has_line_at(&self, edited: &EditedLine, file: FileText<'_>, region: &Range<usize>) -> bool {
        self.is_same_direction(edited.before, file.count_in(edited.line, region))
    }

    /// Whether the edit is distinctive, and the file has more copies of most of its lines than
    /// `EditedLine::others` accounts for.
    fn has_lines_anywhere_in(&self, file: FileText<'_>) -> bool {
        self.is_long() && self.mostly(|edited| file.count(edited.line) > edited.others)
    }

    /// Whether this version of the edit's file has the edit. If the anchors are gone, only a
    /// distinctive addition can still be found. A `Replaced` edit is never found.
    ///
    /// A short edit also needs half of its neighbours, since two branches may each add a function
    /// with `return None` at the end of a file.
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

    /// As `is_in`, for a part of a fix. In addition, distinctive lines that the fix removed must
    /// not have come back anywhere in the file.
    pub fn is_kept_in(&self, file: FileText<'_>) -> bool {
        let is_back = self.kind == EditKind::Removal && self.has_lines_anywhere_in(file);
        self.is_in(file) && !is_back
    }

    /// Whether the diff between these versions of the edit's file makes the edit, so that the edit
    /// is the change's own and not the base's.
    ///
    /// Added lines count anywhere in the file, since they may have been moved. A removal counts
    /// only at its site, unless the anchors are gone.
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

    /// Whether the edit is an addition, and this file's diff adds most of its lines at any place.
    pub fn is_added_in(&self, [old, new]: Sides<'_>) -> bool {
        self.kind == EditKind::Addition
            && self.mostly(|edited| new.count(edited.line) > old.count(edited.line))
    }

    /// Whether the diff of another file adds the edit's lines, and they are too distinctive for
    /// that to be chance. Lines for which `is_common` holds, such as a licence header, prove
    /// nothing.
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

    /// Whether the file has most of the edit's anchors and added lines. This recognises the edit's
    /// file after the base has renamed it.
    pub fn has_surroundings_in(&self, file: FileText<'_>) -> bool {
        let around = || self.anchors.all().chain(self.added_lines());
        let found = length(around().filter(|line| file.has(*line)));
        found >= DISTINCTIVE_WITH_NEIGHBOURS && 2 * found > length(around())
    }

    /// Whether the diff of the edit's file takes back at least one of the edit's lines.
    pub fn is_rewritten(&self, sides @ [old, new]: Sides<'_>) -> bool {
        let Some([from, to]) = self.anchors.region(sides) else {
            return self.is_in(old) && !self.is_in(new);
        };
        let is_taken_back =
            |edited| self.has_line_at(edited, old, &from) && !self.has_line_at(edited, new, &to);
        !self.is_replaced() && self.lines.iter().any(is_taken_back)
    }

    /// The opposite edit: a removal for an addition, and an addition for a removal.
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
