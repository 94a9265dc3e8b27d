//! The one rule for which findings hold a change up.
//!
//! A finding is about an edit. Commits are squashed, rebased and copied, so neither a commit nor a branch
//! says where that edit is. The rule therefore looks at the change's own diff:
//!
//! 1. The finding holds up any change that makes its edit.
//! 2. If its lines are rewritten, it stays with its work until a reviewer rules on it.
//! 3. Where the edit is and its fix is not, the finding is open.
//! 4. What the base already has holds nothing up.
//!
//! Say that a commit on `topic` sets `tls = 0`, and F1 is raised on that line. A squash or a cherry-pick
//! still adds the line, so F1 holds it up (1). `tls = off` on `topic` does not, but nobody has ruled on
//! that yet (2). Once `topic` is merged, a typo fix on `main` has the line in its base, and is free (4).
//!
//! Every command asks `Finding::trace`, so they all give the same answer.

use super::edit::{Edit, Sides};
use super::lines::Line;
use super::{Finding, Fix, Sighting};
use crate::domain::content::Present;
use crate::domain::path::RepoPath;

/// How a finding stands in a change. The user's decision on it plays no part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Open,
    Fixed,
    /// The base has the fault, and the change leaves its lines alone.
    InBase,
    /// The base has the fault, and the change rewrites its lines.
    RewrittenInBase,
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub presence: Presence,
    /// The finding's file in this change.
    pub path: Option<RepoPath>,
}

/// The positions in `Sides`.
const BASE: usize = 0;
const CONTENT: usize = 1;

impl Finding {
    /// `None` if the finding has nothing to do with the change.
    pub fn trace(&self, present: &Present) -> Option<Trace> {
        let in_base = self.sightings.iter().rfind(|seen| seen.is_in(present, BASE));
        let mut own =
            self.sightings.iter().rev().filter(|seen| !seen.is_inherited || in_base.is_none());
        if let Some((seen, file)) = own.find_map(|seen| Some((seen, seen.made_in(present)?))) {
            let path = file.or_else(|| seen.path_in(present));
            let is_fixed = self.fixes.iter().any(|fix| fix.is_in(present, CONTENT, path));
            let presence = if is_fixed { Presence::Fixed } else { Presence::Open };
            return Some(Trace { presence, path: path.cloned() });
        }

        let path = in_base.or(self.sightings.last())?.path_in(present);
        let has_fix = |side| self.fixes.iter().any(|fix| fix.is_in(present, side, path));
        let is_ruled_on = self.fixes.iter().any(|fix| fix.work.goes_on_in(&present.surroundings));
        let presence = match in_base {
            _ if self.stays_with_its_work(present) && !is_ruled_on && !has_fix(CONTENT) => {
                Presence::Open
            }
            None if is_ruled_on || self.stays_with_its_work(present) => Presence::Fixed,
            None => return None,
            Some(_) if has_fix(CONTENT) => Presence::Fixed,
            // The base is sound, so it is this change that brings the fault back.
            Some(seen) if has_fix(BASE) && seen.is_in(present, CONTENT) => Presence::Open,
            Some(_) if has_fix(BASE) => Presence::Fixed,
            Some(seen) if seen.is_rewritten(present) => Presence::RewrittenInBase,
            Some(_) => Presence::InBase,
        };
        Some(Trace { presence, path: path.cloned() })
    }

    /// Rule 2. On a branch that lives for years, the work is over once the change has another base and no
    /// longer edits the finding's files.
    fn stays_with_its_work(&self, present: &Present) -> bool {
        let here = &present.surroundings;
        let mut files = self.sightings.iter().flat_map(|seen| &seen.files);
        let edits_its_files = files.any(|file| {
            file.paths().into_iter().any(|path| present.is_changed(path))
                && present.file(&file.path)[CONTENT].version != file.old.as_ref()
        });
        let is_under_way = self.open_in.iter().any(|work| {
            let has_commit = work.commit().is_some_and(|commit| here.commits.contains(commit));
            work.goes_on_in(here) && (edits_its_files || has_commit || work.base == here.work.base)
        });
        let has_landed = self.sightings.iter().any(|seen| seen.has_landed(present));
        is_under_way && !has_landed && !present.changes.is_empty()
    }

    /// Brings the finding into the change that it was traced in.
    pub fn follow(&mut self, trace: &Trace) {
        self.is_fixed = trace.presence == Presence::Fixed;
        self.is_in_base = matches!(trace.presence, Presence::InBase | Presence::RewrittenInBase);
        if let Some(path) = &trace.path {
            self.statement.move_to_file(path);
        }
    }

    /// The keys under which the ledger lists the finding. A change in which it is more than `InBase` or
    /// `Fixed` has one of them among `Present::keys`, so the other findings are never read.
    pub fn keys(&self) -> Vec<Line> {
        let fixes = self.fixes.iter().flat_map(|fix| &fix.edits);
        let edits = self.sightings.iter().flat_map(|seen| &seen.edits).chain(fixes);
        let mut keys = Vec::from_iter(edits.flat_map(Edit::keys));
        keys.extend(self.sightings.iter().flat_map(|seen| &seen.quoted));
        keys.extend(self.paths().map(path_key));
        keys.extend(self.marked_fixed.then(marked_key));
        keys.extend(self.fixes.iter().flat_map(|fix| fix.work.keys()));
        for work in &self.open_in {
            keys.extend(work.keys());
            if let Some(branch) = work.branch.as_ref().filter(|_| !self.is_laid_to_rest()) {
                keys.extend(self.paths().map(|path| branch_key(branch, path)));
            }
        }
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// Whether the user has settled it, and no gate has to list it.
    fn is_laid_to_rest(&self) -> bool {
        self.settlement.is_some() && !self.statement.is_blocking()
    }
}

impl Present {
    /// The keys of the findings that the change may have; see `Finding::keys`.
    pub fn keys(&self) -> Vec<Line> {
        let mut keys = self.surroundings.keys();
        for [old, new] in self.changed_files() {
            keys.extend(new.surplus_over(old).chain(old.surplus_over(new)));
            if old.is_opaque() || new.is_opaque() {
                keys.push(path_key(new.path));
            }
        }
        for branch in self.surroundings.branch_names() {
            keys.extend(self.changes.keys().map(|path| branch_key(branch, path)));
        }
        keys
    }

    /// The further keys of what a reviewer may be told: all findings in the changed files, and those
    /// for which the user wants a ruling.
    pub fn keys_for_review(&self) -> impl Iterator<Item = Line> {
        self.changes.keys().map(path_key).chain([marked_key()])
    }

    /// The file whose diff makes the edit, by its new path.
    fn maker_of(&self, edit: &Edit) -> Option<&RepoPath> {
        let own = self.changed_file(&edit.path);
        if let Some(sides) = own.filter(|sides| edit.is_made(*sides)) {
            return (!edit.is_surely_in(sides[BASE])).then_some(sides[CONTENT].path);
        }
        let [_, other] = self.changed_files().find(|sides| edit.is_made_elsewhere(*sides))?;
        // Lines that one file gains and another loses have only moved, and the base has them.
        let has_moved = self.changed_files().any(|[old, new]: Sides<'_>| edit.is_made([new, old]));
        (!has_moved && !edit.is_surely_in(self.file(&edit.path)[BASE])).then_some(other.path)
    }
}

fn path_key(path: &RepoPath) -> Line {
    Line::named(&["path", path.as_str()])
}

fn branch_key(branch: &str, path: &RepoPath) -> Line {
    Line::named(&[branch, path.as_str()])
}

fn marked_key() -> Line {
    Line::named(&["marked as fixed"])
}

impl Sighting {
    /// Whether something is true of one of its edits. For a finding about the whole change, it must be
    /// true of most of them.
    fn has_edits_that(&self, are_so: impl Fn(&Edit) -> bool) -> bool {
        if !self.is_about_whole_change {
            return self.edits.iter().any(are_so);
        }
        let length: usize = self.edits.iter().filter(|edit| are_so(edit)).map(Edit::length).sum();
        2 * length > self.edits.iter().map(Edit::length).sum()
    }

    /// `Some` if the change makes its edit. That holds the file which now has the finding's own lines,
    /// if they are among those made.
    fn made_in<'p>(&self, present: &'p Present) -> Option<Option<&'p RepoPath>> {
        let is_own = |edit: &&Edit| self.own.as_ref().is_some_and(|own| own.path == edit.path);
        self.has_edits_that(|edit| present.maker_of(edit).is_some())
            .then(|| self.edits.iter().filter(is_own).find_map(|edit| present.maker_of(edit)))
    }

    /// Its own file, under the name that the change gives it.
    fn path_in<'a>(&'a self, present: &'a Present) -> Option<&'a RepoPath> {
        Some(present.file(&self.own.as_ref()?.path)[CONTENT].path)
    }

    fn is_in(&self, present: &Present, side: usize) -> bool {
        self.has_edits_that(|edit| edit.is_in(present.file(&edit.path)[side]))
    }

    /// Whether the base has all of its edits beyond doubt, or of a whole change most.
    pub(super) fn has_landed(&self, present: &Present) -> bool {
        let has_landed = |edit: &Edit| edit.is_surely_in(present.file(&edit.path)[BASE]);
        self.has_edits_that(has_landed)
            && (self.is_about_whole_change || self.edits.iter().all(has_landed))
    }

    fn is_rewritten(&self, present: &Present) -> bool {
        if !self.is_about_whole_change {
            return self.edits.iter().any(|edit| edit.is_rewritten(present.file(&edit.path)));
        }
        let loses_quoted_line = self.own.as_ref().is_some_and(|own| {
            let [old, new] = present.file(&own.path);
            self.quoted.iter().any(|line| new.count(*line) < old.count(*line))
        });
        loses_quoted_line || !self.is_in(present, CONTENT)
    }
}

impl Fix {
    /// Whether the base or the content has every edit of the fix. Those in the finding's own file are looked
    /// for where the finding is now, which is `path`.
    fn is_in(&self, present: &Present, side: usize, path: Option<&RepoPath>) -> bool {
        let own = self.content.own.as_ref().map(|own| &own.path);
        let is_there = |edit: &Edit| {
            let path = path.filter(|_| own == Some(&edit.path)).unwrap_or(&edit.path);
            edit.is_in(present.file(path)[side])
        };
        !self.edits.is_empty() && self.edits.iter().all(is_there)
    }
}
