//! Records that a finding was seen in a change: the edits that it is about, and the line of work.
//!
//! The edits are those at the finding's places. If no place has one, as when the change breaks a
//! caller that it does not touch, the finding is tied to the edits of the whole change.

use super::file_edits::{FileEdits, spread};
use super::line_of_work::LineOfWork;
use super::loaded_change::{LoadedChange, ReviewedChange};
use super::place::NamedPlace;
use super::{Finding, FindingOccurrence};
use crate::base::path::RepoPath;
use crate::change::{FileChange, Oid};

/// An occurrence takes edits from at most this many places. For a finding about the whole change,
/// it takes them from at most this many files, evenly spread.
const MOST_FILES: usize = 20;
/// The most lines that `FindingOccurrence::quoted` keeps.
const MOST_QUOTED: usize = 16;

/// A file with a first and a last line, or with none if the whole file is meant.
type FilePlace = (RepoPath, Option<(u32, u32)>);

/// A change in which a reviewer has seen a finding.
pub struct OccurrenceSource<'a> {
    pub base: Option<&'a Oid>,
    pub tree: &'a Oid,
    pub loaded: &'a LoadedChange,
    /// The files that were under review.
    pub reviewed: &'a [FileChange],
}

impl OccurrenceSource<'_> {
    /// Builds the occurrence of a finding whose own place is `place`, with further ones in
    /// `also_at`.
    pub fn occurrence(&self, place: Option<FilePlace>, also_at: &[String]) -> FindingOccurrence {
        let loaded = self.loaded;
        let further = also_at.iter().map(|label| NamedPlace::from_label(label));
        let further = further.filter_map(|place| Some((place.path()?, place.lines())));
        let mut edits = Vec::new();
        for (path, lines) in place.iter().cloned().chain(further).take(MOST_FILES) {
            let Some(file) = loaded.changed_file(&path).map(FileEdits::new) else { continue };
            edits.extend(lines.map_or_else(|| file.whole(), |lines| file.at(lines)));
        }
        let (is_about_whole_change, mut quoted) = (edits.is_empty(), Vec::new());
        if is_about_whole_change {
            for file in spread(self.reviewed, MOST_FILES) {
                edits.extend(FileEdits::new(loaded.file(&file.path)).whole());
            }
            if let Some((path, Some((first, last)))) = &place {
                let [_, file] = loaded.file(path);
                let lines = file
                    .lines()
                    .iter()
                    .take(*last as usize)
                    .skip((*first as usize).saturating_sub(1));
                quoted.extend(
                    lines.filter(|own| own.line.has_word()).take(MOST_QUOTED).map(|own| own.line),
                );
            }
        }
        let mut files =
            Vec::from_iter(edits.iter().filter_map(|edit| loaded.changes.get(&edit.path).cloned()));
        files.dedup();
        FindingOccurrence {
            base: self.base.cloned(),
            tree: self.tree.clone(),
            own: place.map(|(path, _)| loaded.state(&path)),
            edits,
            files,
            is_about_whole_change,
            quoted,
            is_inherited: false,
        }
    }
}

impl Finding {
    /// Every path that the finding, its occurrences and its fixes refer to. A path may repeat.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        let reported = self.occurrences.iter().flat_map(|occurrence| {
            occurrence
                .own
                .iter()
                .map(|own| &own.path)
                .chain(occurrence.files.iter().map(|file| &file.path))
        });
        let fixed = self.fixes.iter().flat_map(|fix| &fix.edits).map(|edit| &edit.path);
        self.path().into_iter().chain(reported).chain(fixed)
    }

    /// The occurrence that the finding would have in `change`. `reviewed` has the files under
    /// review.
    pub(super) fn occurrence(
        &self,
        change: &ReviewedChange,
        reviewed: &[FileChange],
    ) -> FindingOccurrence {
        let ReviewedChange { base, tree, loaded, .. } = change;
        let place = self.path().map(|path| (path.clone(), self.lines_in(change)));
        let source = OccurrenceSource { base: Some(base), tree, loaded, reviewed };
        FindingOccurrence {
            is_inherited: self.is_in_base,
            ..source.occurrence(place, &self.details.also_at)
        }
    }

    /// Records that the finding was reported in `change`, or was ruled to hold there.
    pub fn note_occurrence(&mut self, change: &ReviewedChange, reviewed: &[FileChange]) {
        self.marked_fixed = false;
        let occurrence = self.occurrence(change, reviewed);
        self.occurrences.retain(|known| *known != occurrence);
        self.occurrences.push(occurrence);
        self.note_line_of_work(&change.loaded);
    }

    /// Records that the finding is open in this change's line of work, so that it stays there if
    /// its lines are rewritten. A finding that is fixed or in the base gets no new entry.
    pub fn note_line_of_work(&mut self, loaded: &LoadedChange) {
        let context = &loaded.git_context;
        if self.is_in_base {
            // The finding's edit has been committed, so mark the branch's uncommitted work as
            // committed too. Otherwise every later staged change of the branch would continue it.
            let uncommitted = self.open_in.iter_mut().filter(|work| work.commit().is_none());
            for work in uncommitted.filter(|work| work.is_on_branch_of(context)) {
                (work.head, work.worktree) = (context.work.base.clone(), None);
            }
        }
        if self.is_fixed || self.is_in_base {
            return;
        }
        // The finding is open here although this work had a fix, so the fix has been undone. The
        // earlier ruling must no longer count for this work.
        for fix in self.fixes.iter_mut().filter(|fix| fix.work.continues_in(context)) {
            fix.work = LineOfWork::default();
        }
        // This entry replaces those of uncommitted work that has become this change, by being
        // committed or taken to a new branch.
        let has_become_this = |work: &LineOfWork| {
            work.is_in_worktree_of(context)
                || work.commit().is_none() && work.is_on_branch_of(context)
        };
        self.open_in.retain(|work| *work != context.work && !has_become_this(work));
        self.open_in.push(context.work.clone());
    }

    /// Whether the finding has an occurrence on the same base as `change`.
    pub fn was_seen_on_base_of(&self, change: &ReviewedChange) -> bool {
        self.occurrences.iter().any(|occurrence| occurrence.base.as_ref() == Some(&change.base))
    }
}
