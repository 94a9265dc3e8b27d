//! The rules for how a finding stands in a change, and whether it holds the change up.
//!
//! Commits are squashed, rebased and copied, so neither a commit nor a branch says where a
//! finding's edit is. The rules therefore look at the change's own diff. In the examples, a commit
//! on `topic` adds `tls = 0`, and the reviewer raises F1 on that line.
//!
//! 1. **A finding follows its edit.** A squash or a cherry-pick still adds the line, so F1 holds
//!    that change up too.
//! 2. **Rewriting the lines does not settle a finding.** If you amend the line to `tls = off`, the
//!    edit is gone, but F1 stays with its line of work until a reviewer rules on it.
//! 3. **Undoing the fix opens the finding again.** You keep `tls = 0`, add `proxy.conf`, and F1 is
//!    ruled fixed. It is open in any change that adds the line without that file.
//! 4. **A defect in the base holds nothing up.** Once `topic` is merged, a typo fix on `main` has
//!    the line in its base, and may go in.
//!
//! Findings on secrets have a simpler rule, in `secret`. The findings of a plan or an audit hold up
//! no change at all.
//!
//! `Finding::match_to` applies the rules. `review`, `status` and `gate` all use it, so they agree,
//! and a receipt records its outcome. `GateSettings` then decides which of the open findings need
//! an answer. `docs/details/ledger.md` has the same rules for users.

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

/// The indexes of the two versions in `Sides`.
const BASE: usize = 0;
const NEW: usize = 1;

/// How a finding stands in the code of a change. A rejected finding can still be `Open` here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Open,
    Fixed,
    /// The base has the defect, and the change leaves the finding's lines alone.
    InBase,
    /// The base has the defect, and the change rewrites the finding's lines, so it may have fixed
    /// it.
    RewrittenInBase,
}

#[derive(Clone, Debug)]
pub struct FindingMatch {
    pub presence: Presence,
    /// The finding's file in this change.
    pub path: Option<RepoPath>,
}

/// The base's settings for what the gate lets through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateSettings {
    pub allow_waive: bool,
    pub fail_on: FailOn,
}

/// The `fail_on` setting: which open findings need an answer. See `GateSettings::needs_answer`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailOn {
    #[default]
    Any,
    Medium,
    Blocking,
}

impl Finding {
    /// How the finding stands in the change, or `None` if it has nothing to do with it. `topic`
    /// says whether `loaded` is an ordinary change, a plan or an audit.
    pub fn match_to(&self, loaded: &LoadedChange, topic: &Topic) -> Option<FindingMatch> {
        match (&self.topic, topic) {
            (Topic::Change, Topic::Change) => self.match_in_change(loaded),
            // A change may fix what an audit has found. But if the change itself brings that defect
            // in, the audit's finding would not hold it up. So its reviewer has to raise the defect
            // again, and must not be told that it is already known.
            (Topic::Audit, Topic::Change) => self
                .match_in_change(loaded)
                .filter(|finding_match| finding_match.presence != Presence::Open),
            (own, _) if own == topic => self.match_in_files(loaded),
            _ => None,
        }
    }

    /// Matches a finding of a plan or an audit, whose files are reviewed as a change that adds
    /// them. The finding stays with its file, on every branch, until a reviewer rules it fixed.
    fn match_in_files(&self, loaded: &LoadedChange) -> Option<FindingMatch> {
        if !self.paths().any(|path| loaded.is_changed(path)) {
            return None;
        }
        let presence = if self.fixes.is_empty() { Presence::Open } else { Presence::Fixed };
        self.match_in_change(loaded).or(Some(FindingMatch { presence, path: None }))
    }

    /// Applies the four rules.
    fn match_in_change(&self, loaded: &LoadedChange) -> Option<FindingMatch> {
        if self.is_on_secret() {
            return self.match_secret(loaded);
        }
        let in_base = self.occurrences.iter().rfind(|occurrence| occurrence.is_in(loaded, BASE));
        // Rules 1 and 3: if the change makes the edit of an occurrence, only a fix closes the
        // finding. An inherited occurrence does not count while the base has the defect.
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

        // The change does not make the edit. The finding may still belong to its line of work (rule
        // 2), or be in its base (rule 4).
        let is_in_this_work = self.stays_with_line_of_work(loaded);
        let path = in_base.or(self.occurrences.last())?.path_in(loaded);
        let has_fix = |side| self.fixes.iter().any(|fix| fix.is_in(loaded, side, path));
        let is_ruled_on = self.fixes.iter().any(|fix| fix.work.continues_in(&loaded.git_context));
        let presence = match in_base {
            _ if is_in_this_work && !is_ruled_on && !has_fix(NEW) => Presence::Open,
            None if is_ruled_on || is_in_this_work => Presence::Fixed,
            None => return None,
            Some(_) if has_fix(NEW) => Presence::Fixed,
            // The base has the fix and this change takes it out, which brings the defect back.
            Some(occurrence) if has_fix(BASE) && occurrence.is_in(loaded, NEW) => Presence::Open,
            Some(_) if has_fix(BASE) => Presence::Fixed,
            Some(occurrence) if occurrence.is_rewritten(loaded) => Presence::RewrittenInBase,
            Some(_) => Presence::InBase,
        };
        Some(FindingMatch { presence, path: path.cloned() })
    }

    /// Rule 2: whether the finding stays with this change because the change continues a line of
    /// work in which it is open. That ends once the base has the finding's edits.
    ///
    /// A finding that is rejected, deferred or needs no answer may never get a ruling. So it stays
    /// only with a change that has the same base or contains the reviewed commit. The same goes for
    /// a finding on an uncommitted edit that was discarded, when commits are checked.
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

    /// Whether the finding needs a ruling in order to close: the user has not settled it, and it
    /// needs an answer under the default settings.
    pub(super) fn awaits_ruling(&self) -> bool {
        self.settlement.is_none()
            && GateSettings::default().needs_answer(&self.details, self.is_late)
    }

    /// The lines that would match the finding to another file of the change, each with that file's
    /// blob. The caller must search the base for them before it calls `match_to`, and put those
    /// that it finds in `LoadedChange::common_lines`.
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

    /// Sets the finding's status and file to those that it has in the matched change.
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
    /// Both versions of the edit's file. If neither side has a file of that name, the base may have
    /// renamed it, so a changed file that has the code around the edit is taken in its place.
    fn file_of<'a>(&'a self, edit: &'a Edit) -> Sides<'a> {
        let own = self.file(&edit.path);
        if own.iter().any(|file| file.version.is_some()) {
            return own;
        }
        self.changed_files().find(|sides| edit.has_surroundings_in(sides[BASE])).unwrap_or(own)
    }

    /// The new path of the file whose diff makes the edit. The edit's own file is tried first.
    fn file_that_makes<'a>(&'a self, edit: &'a Edit) -> Option<&'a RepoPath> {
        let own = Some(self.file_of(edit)).filter(|sides| edit.is_made_by(*sides));
        own.or_else(|| self.other_files_that_make(edit).next()).map(|sides| sides[NEW].path)
    }

    /// The changed files to which the edit's lines may have been moved or copied.
    fn other_files_that_make<'a>(&'a self, edit: &'a Edit) -> impl Iterator<Item = Sides<'a>> {
        let is_common = |line: Line| {
            self.common_lines.contains(&line) || self.changed_files().any(|[old, _]| old.has(line))
        };
        self.changed_files().filter(move |sides| edit.is_made_elsewhere(*sides, is_common))
    }
}

impl FindingOccurrence {
    /// Whether `is_true` holds for one of the occurrence's edits. For a finding about the whole
    /// change, it must hold for more than half of them, measured by size.
    fn has_edits_that(&self, is_true: impl Fn(&Edit) -> bool) -> bool {
        if !self.is_about_whole_change {
            return self.edits.iter().any(is_true);
        }
        let size: usize =
            self.edits.iter().filter(|edit| is_true(edit)).map(|edit| edit.size).sum();
        2 * size > self.edits.iter().map(|edit| edit.size).sum()
    }

    /// Returns `Some` if the change makes the occurrence's edit (rule 1). The inner value is the
    /// file in which the change makes an edit from the finding's own file. It is `None` if the
    /// change makes only edits from other files.
    fn made_in<'a>(&'a self, loaded: &'a LoadedChange) -> Option<Option<&'a RepoPath>> {
        self.has_edits_that(|edit| loaded.file_that_makes(edit).is_some())
            .then(|| self.own_edits().find_map(|edit| loaded.file_that_makes(edit)))
    }

    /// The occurrence's edits in the file that the finding names.
    fn own_edits(&self) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|edit| self.own.as_ref().is_some_and(|own| own.path == edit.path))
    }

    /// The path that the finding's own file has after the change.
    fn path_in<'a>(&'a self, loaded: &'a LoadedChange) -> Option<&'a RepoPath> {
        let by_name = loaded.file(&self.own.as_ref()?.path);
        Some(self.own_edits().next().map_or(by_name, |edit| loaded.file_of(edit))[NEW].path)
    }

    /// Whether one side of the change, `BASE` or `NEW`, has the occurrence's edit.
    fn is_in(&self, loaded: &LoadedChange, side: usize) -> bool {
        self.has_edits_that(|edit| edit.is_in(loaded.file_of(edit)[side]))
    }

    /// Whether the base has all of the occurrence's edits, where `is_in` needs only one. For a
    /// finding about the whole change, most of them are enough.
    pub(super) fn is_merged_into_base(&self, loaded: &LoadedChange) -> bool {
        let is_merged_into_base =
            |edit: &Edit| edit.is_replaced() || edit.is_in(loaded.file_of(edit)[BASE]);
        self.is_in(loaded, BASE)
            && (self.is_about_whole_change || self.edits.iter().all(is_merged_into_base))
    }

    /// Whether the change has nothing of the occurrence's edits, not even a rewritten form, as
    /// after `git reset --hard`. Their files must be as they were before the edits, and neither
    /// those files nor the edited lines may have moved elsewhere.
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

    /// Whether the change rewrites the lines of an occurrence that the base has. For a finding
    /// about the whole change, it must remove a `quoted` line, or no longer leave most of the
    /// edits.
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
    /// Whether one side of the change, `BASE` or `NEW`, has every edit of the fix. Edits in the
    /// finding's own file are looked for at `path`, which is where the finding is in this change.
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

    /// Whether an open finding has to be fixed or answered. A blocking one always does. A low one
    /// that a later round raised never does, since each fix would otherwise bring a new minor
    /// finding, and the loop would not end.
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

    /// Whether a review of `change` asks for a ruling on the finding.
    ///
    /// A finding that holds nothing up must not lengthen every prompt. Unless the user has marked
    /// it as fixed, it is asked about only when one of its files is edited in the change that
    /// raised it, or when a later change edits its very lines.
    pub fn wants_ruling_on(self, finding: &Finding, change: &ReviewedChange) -> bool {
        let may_have_been_meant = finding.is_in_base
            || finding.is_edited_at_its_places(change)
                && (finding.was_seen_on_base_of(change) || finding.is_about_edited_code(change));
        finding.may_be_fixed_in(change) && (self.is_worth_a_call(finding) || may_have_been_meant)
    }
}
