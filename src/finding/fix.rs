//! Decides whether a finding may have been fixed, and records the fix when a reviewer rules so.
//!
//! A ruling can close a finding only if something was edited since the finding was last seen. Those
//! edits are stored as the `Fix`, so that `matching` can open the finding again wherever they are
//! missing (its rule 3).
//!
//! Say F1 is about `return total(v) / len(v)` in `stats.py`. You add `if not v: return None` above
//! it, correct a typo in `README.md`, and the reviewer rules F1 fixed. The fix is the new line in
//! `stats.py`: removing it opens F1 again, while undoing the README's edit does not. If you had
//! left `stats.py` alone, or had run `resolve F1 --fixed`, the edits in all files would be the fix.

use super::edit::{Edit, Sides};
use super::file_edits::FileEdits;
use super::line_of_work::LineOfWork;
use super::loaded_change::{EditedFile, ReviewedChange};
use super::{Finding, FindingOccurrence, Fix};
use crate::base::path::RepoPath;
use crate::change::{FileChange, FileState};

/// A fix takes edits from at most this many files for each occurrence, the finding's own first.
/// `MOST_FIX_PARTS` in `file_edits` limits the edits within each file.
const MOST_FILES: usize = 50;

impl Finding {
    /// The files that the user has edited since this occurrence. If the base has the defect, only
    /// this change can claim to fix it, so they are the files of the change.
    fn files_edited_since<'c>(
        &self,
        occurrence: &FindingOccurrence,
        change: &'c ReviewedChange,
    ) -> &'c [EditedFile] {
        match self.is_in_base {
            true if occurrence.tree == change.tree => &[],
            true => &change.own_edits,
            false => change.edits_since.get(&occurrence.tree).map_or(&[], Vec::as_slice),
        }
    }

    /// The files that the user has edited since the finding's latest occurrence. There are none if
    /// the code is back to what it was at any occurrence, since the defect was seen in that code.
    pub fn edits<'c>(&self, change: &'c ReviewedChange) -> &'c [EditedFile] {
        let mut latest: &[EditedFile] = &[];
        for occurrence in &self.occurrences {
            latest = self.files_edited_since(occurrence, change);
            if latest.is_empty() {
                break;
            }
        }
        latest
    }

    /// The finding's own file as it was last seen, if the file has a new version although the
    /// change does not touch it. A rebase may have brought a repair of a broken caller, for
    /// instance.
    fn own_file_before_rebase(&self, change: &ReviewedChange) -> Option<&FileState> {
        let loaded = &change.loaded;
        let versions = || self.occurrences.iter().filter_map(|occurrence| occurrence.own.as_ref());
        let is_unchanged = versions().any(|own| loaded.state(&own.path) == *own);
        versions()
            .next_back()
            .filter(|own| !is_unchanged && !self.is_in_base && !loaded.is_changed(&own.path))
    }

    /// Whether `path` is the finding's file in this change, or was at its latest occurrence.
    fn is_own_file(&self, path: &RepoPath) -> bool {
        let last = self.occurrences.last().and_then(|occurrence| occurrence.own.as_ref());
        self.path() == Some(path) || last.is_some_and(|own| own.path == *path)
    }

    /// Whether the user or a rebase has changed the finding's own file since it was last seen.
    pub fn own_file_changed(&self, change: &ReviewedChange) -> bool {
        self.own_file_before_rebase(change).is_some()
            || self.edits(change).iter().any(|file| self.is_own_file(&file.path))
    }

    /// Whether a ruling on `change` could close the finding. A ruling on the same bytes never can:
    /// a model that misses a bug the second time has not repaired it.
    pub fn may_be_fixed_in(&self, change: &ReviewedChange) -> bool {
        if self.is_on_secret() {
            return false;
        }
        let is_left_alone =
            self.is_in_base && !self.marked_fixed && !change.rewritten.contains(&self.number);
        if !self.is_open() || self.awaits_answer() || change.is_history || is_left_alone {
            return false;
        }
        self.own_file_changed(change) || !self.edits(change).is_empty()
    }

    /// Whether a file that has one of the finding's places has changed since it was last seen.
    pub fn is_edited_at_its_places(&self, change: &ReviewedChange) -> bool {
        let own = self.details.files();
        self.own_file_changed(change)
            || self.edits(change).iter().any(|file| own.contains(&file.path))
    }

    /// Whether a fix in `change` would lie only in the files of the finding's places. If so, a
    /// reviewer need not have read the other files to rule the finding fixed.
    pub fn is_fixed_in_own_files(&self, change: &ReviewedChange) -> bool {
        !self.marked_fixed
            && self.is_edited_at_its_places(change)
            && self.path().is_some_and(|path| change.loaded.is_changed(path))
    }

    /// Records that the finding was ruled fixed in `change`. `reviewed` has the files under review.
    pub fn note_fix(&mut self, change: &ReviewedChange, reviewed: &[FileChange]) {
        let context = &change.loaded.git_context;
        let edits = self.edits_of_fix(change);
        let fix =
            Fix { edits, work: context.work.clone(), content: self.occurrence(change, reviewed) };
        self.fixes.push(fix);
        // The finding is no longer open on this branch or in this worktree. The reviewed commit
        // stays listed, since another branch that contains it has yet to get the fix.
        for work in &mut self.open_in {
            if work.is_on_branch_of(context) || work.is_in_worktree_of(context) {
                *work = work.commit_alone();
            }
        }
        self.open_in.retain(|work| *work != LineOfWork::default());
        (self.is_fixed, self.marked_fixed) = (true, false);
    }

    /// The edits that make up the fix: those in the files of the finding's places.
    ///
    /// They are collected since every occurrence, and not only the latest. If the user repairs one
    /// of two places and gets the ruling `holds`, that repair is still half of the final fix. If
    /// the latest edits lie only in other files, or the user has run `resolve --fixed`, the latest
    /// edits in all files belong to the fix too.
    fn edits_of_fix(&self, change: &ReviewedChange) -> Vec<Edit> {
        let loaded = &change.loaded;
        let is_elsewhere = self.marked_fixed || !self.is_edited_at_its_places(change);
        let line = self.lines_in(change).map(|(first, _)| first);
        let (mut all, mut by_user) = (Vec::new(), Vec::new());
        for (age, occurrence) in self.occurrences.iter().rev().enumerate() {
            let is_merged_into_base = occurrence.is_merged_into_base(loaded);
            for (file, path) in self.files_of_fix(occurrence, change, is_elsewhere && age == 0) {
                let [base, now] = loaded.file(path);
                let then = loaded.text(&file.path, file.then.as_ref());
                let line = line.filter(|_| self.path() == Some(path));
                let edits = match then.is_opaque() && !now.is_opaque() {
                    true => fix_in_pruned_file(occurrence, &file.path, [base, now], line),
                    false => Fix::edits_in([then, now], line),
                };
                // An edit that the move from the old base to the new one makes came with a rebase.
                // But if the base has the finding's edits, the user may have committed the fix too.
                let rebase = [loaded.text(&file.path, file.base_then.as_ref()), base];
                for edit in edits {
                    if is_merged_into_base || !edit.is_made_by(rebase) {
                        by_user.push(edit.clone());
                    }
                    all.push(edit);
                }
            }
        }
        if let Some(FileState { path, version }) = self.own_file_before_rebase(change) {
            let [_, now] = loaded.file(path);
            all.extend(Fix::edits_in([loaded.text(path, version.as_ref()), now], line));
        }
        // What a rebase has brought is the fix only if the user has edited nothing.
        let mut edits = Vec::new();
        for edit in if by_user.is_empty() { all } else { by_user } {
            if !edits.contains(&edit) {
                edits.push(edit);
            }
        }
        edits
    }

    /// The edited files that may hold the fix, each with the path of the version to compare it
    /// with. The two paths differ if the finding has moved to another file. With `takes_all`, files
    /// that have none of the finding's places are included.
    fn files_of_fix<'c>(
        &'c self,
        occurrence: &FindingOccurrence,
        change: &'c ReviewedChange,
        takes_all: bool,
    ) -> Vec<(&'c EditedFile, &'c RepoPath)> {
        let (edited, own) = (self.files_edited_since(occurrence, change), self.details.files());
        let was_own =
            |file: &&EditedFile| occurrence.own.as_ref().is_some_and(|own| own.path == file.path);
        let main = edited.iter().find(was_own).zip(self.path());
        let others = edited.iter().filter(|file| {
            let is_main = main.is_some_and(|(then, now)| [&then.path, now].contains(&&file.path));
            !is_main && (takes_all || own.contains(&file.path))
        });
        main.into_iter().chain(others.map(|file| (file, &file.path))).take(MOST_FILES).collect()
    }
}

/// The fix in a file whose faulty version cannot be read, as when git has pruned it. If some of the
/// occurrence's edits have been undone, that is the fix. Otherwise all that the change does to the
/// file counts.
fn fix_in_pruned_file(
    occurrence: &FindingOccurrence,
    path: &RepoPath,
    sides: Sides<'_>,
    line: Option<u32>,
) -> Vec<Edit> {
    let own = occurrence.edits.iter().filter(|edit| edit.path == *path && !edit.is_replaced());
    let gone = Vec::from_iter(own.map(Edit::undone).filter(|undone| undone.is_kept_in(sides[1])));
    if gone.is_empty() { Fix::edits_in(sides, line) } else { gone }
}

impl Fix {
    /// The edits from a faulty version of a file to the fixed one. `line` is the finding's first
    /// line, if this is the finding's file.
    pub fn edits_in(sides: Sides<'_>, line: Option<u32>) -> Vec<Edit> {
        FileEdits::new(sides).fix_parts(line)
    }
}
