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
//! Our own findings on secrets have a simpler rule, in `secret`. Those of a plan or of an audit hold up no
//! change at all.
//!
//! Every command asks `Finding::trace`, so they all give the same answer. A receipt carries that answer.
//!
//! What the base's settings let through the gate.

use serde::{Deserialize, Serialize};

use super::details::{FindingDetails, Impact};
use super::edit::{Edit, Sides};
use super::line_of_work::LineOfWork;
use super::lines::Line;
use super::loaded_change::{LoadedChange, ReviewedChange};
use super::{Finding, FindingOccurrence, Fix};
use crate::base::path::RepoPath;
use crate::change::track::Topic;
use crate::change::{FileChange, Oid};

/// The positions in `Sides`.
const BASE: usize = 0;
const NEW: usize = 1;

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
pub struct FindingMatch {
    pub presence: Presence,
    /// The finding's file in this change.
    pub path: Option<RepoPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateSettings {
    pub allow_waive: bool,
    pub fail_on: FailOn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailOn {
    #[default]
    Any,
    Medium,
    Blocking,
}

impl Finding {
    /// `None` if the finding has nothing to do with what is reviewed or gated, which has this topic.
    pub fn match_to(&self, loaded: &LoadedChange, topic: &Topic) -> Option<FindingMatch> {
        match (&self.topic, topic) {
            (Topic::Change, Topic::Change) => self.match_in_change(loaded),
            // A change may fix what an audit has found. But if it brings that very fault in, its own
            // reviewer has to raise it anew, and must not be told that it is on record.
            (Topic::Audit, Topic::Change) => self
                .match_in_change(loaded)
                .filter(|finding_match| finding_match.presence != Presence::Open),
            (own, _) if own == topic => self.match_in_files(loaded),
            _ => None,
        }
    }

    /// A plan and the files of an audit are reviewed as a change that adds them. A finding stays with its
    /// file until a reviewer rules it fixed, on whatever branch.
    fn match_in_files(&self, loaded: &LoadedChange) -> Option<FindingMatch> {
        if !self.paths().any(|path| loaded.is_changed(path)) {
            return None;
        }
        let presence = if self.fixes.is_empty() { Presence::Open } else { Presence::Fixed };
        self.match_in_change(loaded).or(Some(FindingMatch { presence, path: None }))
    }

    fn match_in_change(&self, loaded: &LoadedChange) -> Option<FindingMatch> {
        if self.is_on_secret() {
            return self.match_secret(loaded);
        }
        let in_base = self.occurrences.iter().rfind(|occurrence| occurrence.is_in(loaded, BASE));
        let mut own = self
            .occurrences
            .iter()
            .rev()
            .filter(|occurrence| !occurrence.is_inherited || in_base.is_none());
        if let Some((occurrence, file)) =
            own.find_map(|occurrence| Some((occurrence, occurrence.made_in(loaded)?)))
        {
            let path = file.or_else(|| occurrence.path_in(loaded));
            let is_fixed = self.fixes.iter().any(|fix| fix.is_in(loaded, NEW, path));
            let presence = if is_fixed { Presence::Fixed } else { Presence::Open };
            return Some(FindingMatch { presence, path: path.cloned() });
        }

        let is_in_this_work = self.stays_with_line_of_work(loaded);
        let path = in_base.or(self.occurrences.last())?.path_in(loaded);
        let has_fix = |side| self.fixes.iter().any(|fix| fix.is_in(loaded, side, path));
        let is_ruled_on = self.fixes.iter().any(|fix| fix.work.continues_in(&loaded.git_context));
        let presence = match in_base {
            _ if is_in_this_work && !is_ruled_on && !has_fix(NEW) => Presence::Open,
            None if is_ruled_on || is_in_this_work => Presence::Fixed,
            None => return None,
            Some(_) if has_fix(NEW) => Presence::Fixed,
            // The base is sound, so it is this change that brings the fault back.
            Some(occurrence) if has_fix(BASE) && occurrence.is_in(loaded, NEW) => Presence::Open,
            Some(_) if has_fix(BASE) => Presence::Fixed,
            Some(occurrence) if occurrence.is_rewritten(loaded) => Presence::RewrittenInBase,
            Some(_) => Presence::InBase,
        };
        Some(FindingMatch { presence, path: path.cloned() })
    }

    /// Rule 2. No ruling may ever come for a finding that is settled or needs no answer, so such a one
    /// stays only with a change that has the same base, or the reviewed commit.
    fn stays_with_line_of_work(&self, loaded: &LoadedChange) -> bool {
        let context = &loaded.git_context;
        let is_in_this_work = |work: &LineOfWork| {
            let is_same_change = work.base == context.work.base || work.is_committed_in(context);
            let was_never_committed = work.commit().is_none()
                && context.work.commit().is_some()
                && self.occurrences.iter().all(|occurrence| occurrence.is_discarded_in(loaded));
            work.continues_in(context)
                && (is_same_change || self.awaits_ruling() && !was_never_committed)
        };
        self.open_in.iter().any(is_in_this_work)
            && !loaded.changes.is_empty()
            && !self.occurrences.iter().any(|occurrence| occurrence.is_merged_into_base(loaded))
    }

    pub(super) fn awaits_ruling(&self) -> bool {
        self.settlement.is_none()
            && GateSettings::default().needs_answer(&self.details, self.is_late)
    }

    /// The lines by which it would be traced to another file, each with that file's blob. They must be
    /// looked up in the base first; see `LoadedChange::common_lines`.
    pub fn lines_in_other_files<'a>(
        &'a self,
        loaded: &'a LoadedChange,
    ) -> impl Iterator<Item = (&'a Oid, Line)> {
        let occurrences = self.occurrences.iter().filter(|_| !self.is_on_secret());
        let edits = occurrences.flat_map(|occurrence| &occurrence.edits);
        let moved = edits.filter(|edit| !edit.is_made_by(loaded.file_of(edit)));
        moved.flat_map(move |edit| {
            let blobs =
                loaded.other_files_that_make(edit).filter_map(|[_, new]| Some(&new.version?.id));
            blobs.flat_map(|blob| edit.added_lines().map(move |line| (blob, line)))
        })
    }

    /// Brings the finding into the change that it was traced in.
    pub fn follow(&mut self, finding_match: &FindingMatch) {
        self.is_fixed = finding_match.presence == Presence::Fixed;
        self.is_in_base =
            matches!(finding_match.presence, Presence::InBase | Presence::RewrittenInBase);
        if let Some(path) = &finding_match.path {
            self.details.move_to_file(path);
        }
    }
}

impl LoadedChange {
    /// The edit's file. If the change has none of that name, the base may have renamed it.
    fn file_of<'a>(&'a self, edit: &'a Edit) -> Sides<'a> {
        let own = self.file(&edit.path);
        if own.iter().any(|file| file.version.is_some()) {
            return own;
        }
        self.changed_files().find(|sides| edit.has_surroundings_in(sides[BASE])).unwrap_or(own)
    }

    /// The file whose diff makes the edit, by its new path.
    fn file_that_makes<'a>(&'a self, edit: &'a Edit) -> Option<&'a RepoPath> {
        let own = Some(self.file_of(edit)).filter(|sides| edit.is_made_by(*sides));
        own.or_else(|| self.other_files_that_make(edit).next()).map(|sides| sides[NEW].path)
    }

    fn other_files_that_make<'a>(&'a self, edit: &'a Edit) -> impl Iterator<Item = Sides<'a>> {
        let is_common = |line: Line| {
            self.common_lines.contains(&line) || self.changed_files().any(|[old, _]| old.has(line))
        };
        self.changed_files().filter(move |sides| edit.is_made_elsewhere(*sides, is_common))
    }
}

impl FindingOccurrence {
    /// Whether something is true of one of its edits. For a finding about the whole change, it must be
    /// true of most of them.
    fn has_edits_that(&self, is_true: impl Fn(&Edit) -> bool) -> bool {
        if !self.is_about_whole_change {
            return self.edits.iter().any(is_true);
        }
        let size: usize =
            self.edits.iter().filter(|edit| is_true(edit)).map(|edit| edit.size).sum();
        2 * size > self.edits.iter().map(|edit| edit.size).sum()
    }

    /// `Some` if the change makes its edit. That holds the file which now has the finding's own lines,
    /// if they are among those made.
    fn made_in<'a>(&'a self, loaded: &'a LoadedChange) -> Option<Option<&'a RepoPath>> {
        self.has_edits_that(|edit| loaded.file_that_makes(edit).is_some())
            .then(|| self.own_edits().find_map(|edit| loaded.file_that_makes(edit)))
    }

    /// Its edits in the file that the finding names.
    fn own_edits(&self) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|edit| self.own.as_ref().is_some_and(|own| own.path == edit.path))
    }

    /// Its own file, under the name that the change gives it.
    fn path_in<'a>(&'a self, loaded: &'a LoadedChange) -> Option<&'a RepoPath> {
        let by_name = loaded.file(&self.own.as_ref()?.path);
        Some(self.own_edits().next().map_or(by_name, |edit| loaded.file_of(edit))[NEW].path)
    }

    fn is_in(&self, loaded: &LoadedChange, side: usize) -> bool {
        self.has_edits_that(|edit| edit.is_in(loaded.file_of(edit)[side]))
    }

    /// Whether the base has all of its edits, or of a whole change most.
    pub(super) fn is_merged_into_base(&self, loaded: &LoadedChange) -> bool {
        let is_merged_into_base =
            |edit: &Edit| edit.is_replaced() || edit.is_in(loaded.file_of(edit)[BASE]);
        self.is_in(loaded, BASE)
            && (self.is_about_whole_change || self.edits.iter().all(is_merged_into_base))
    }

    /// Whether the change has nothing of the edit, not even rewritten, as after `git reset --hard`. Its
    /// files are as they were before it, and neither they nor its lines can have moved.
    fn is_discarded_in(&self, loaded: &LoadedChange) -> bool {
        let adds_a_file = loaded.changes.values().any(|change| change.old.is_none());
        let is_as_before = |file: &FileChange| {
            loaded.files.get(&file.path) == file.old.as_ref()
                && (file.old.is_some() || !adds_a_file)
        };
        let has_moved = |edit: &Edit| {
            loaded
                .changed_files()
                .any(|sides| sides[NEW].path != &edit.path && edit.is_added_in(sides))
        };
        self.files.iter().all(is_as_before) && !self.edits.iter().any(has_moved)
    }

    fn is_rewritten(&self, loaded: &LoadedChange) -> bool {
        if !self.is_about_whole_change {
            return self.edits.iter().any(|edit| edit.is_rewritten(loaded.file_of(edit)));
        }
        let loses_quoted_line = self.own.as_ref().is_some_and(|own| {
            let [old, new] = loaded.file(&own.path);
            self.quoted.iter().any(|line| new.count(*line) < old.count(*line))
        });
        loses_quoted_line || !self.is_in(loaded, NEW)
    }
}

impl Fix {
    /// Whether the base or the content has every edit of the fix. Those in the finding's own file are looked
    /// for where the finding is now, which is `path`.
    fn is_in(&self, loaded: &LoadedChange, side: usize, path: Option<&RepoPath>) -> bool {
        let own = self.content.own.as_ref().map(|own| &own.path);
        let is_there = |edit: &Edit| {
            let path = path.filter(|_| own == Some(&edit.path)).unwrap_or(&edit.path);
            edit.is_kept_in(loaded.file(path)[side])
        };
        !self.edits.is_empty() && self.edits.iter().all(is_there)
    }
}

impl Default for GateSettings {
    fn default() -> Self {
        Self { allow_waive: true, fail_on: FailOn::Any }
    }
}

impl GateSettings {
    /// Whether the finding keeps its change from converging.
    pub fn is_held_up_by(self, finding: &Finding) -> bool {
        finding.is_open()
            && !finding.is_in_base
            && self.needs_answer(&finding.details, finding.is_late)
    }

    /// A blocking finding always needs an answer. A low one that a later round raised never does,
    /// since each fix would otherwise bring a new nit, and the loop would not end.
    pub fn needs_answer(self, details: &FindingDetails, is_late: bool) -> bool {
        match (self.fail_on, details.counted_impact()) {
            _ if details.is_blocking() => true,
            (FailOn::Blocking, _) => false,
            (FailOn::Medium, impact) => impact != Impact::Low,
            (FailOn::Any, impact) => impact != Impact::Low || !is_late,
        }
    }

    /// Whether a ruling on the finding is worth a call that would otherwise not be made.
    pub fn is_worth_a_call(self, finding: &Finding) -> bool {
        self.is_held_up_by(finding) || finding.marked_fixed
    }

    /// Whether a review of `content` asks for a ruling on the finding.
    ///
    /// One that holds nothing up must not add to every prompt. It is asked about when its file is edited
    /// in its own change, and in a later change only when its very lines are.
    pub fn wants_ruling_on(self, finding: &Finding, change: &ReviewedChange) -> bool {
        let may_have_been_meant = finding.is_in_base
            || finding.is_edited_at_its_places(change)
                && (finding.was_seen_on_base_of(change) || finding.is_about_edited_code(change));
        finding.may_be_fixed_in(change) && (self.is_worth_a_call(finding) || may_have_been_meant)
    }
}
