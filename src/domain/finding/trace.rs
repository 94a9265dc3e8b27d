//! Whether some content has the change on which a finding was raised, or grew from it, and
//! whether the same is true of a fix. Bytes answer first, then lines, and last git's history.

use std::rc::Rc;

use super::likeness::{FixFate, Likeness, fix_fate, likeness};
use super::{Finding, Fix, Sighting};
use crate::domain::change::{FileChange, FileState, Version};
use crate::domain::content::Present;
use crate::domain::error::Result;
use crate::domain::path::RepoPath;

/// The most files of one sighting that are followed through edits, and the most new files that are
/// tried as the new name of each.
const MOST_FOLLOWED: usize = 20;

/// What only git can tell. `file` is one of the files of `seen`. In a commit, its content counts as
/// it was seen, and as its worktree committed it next.
pub trait Ancestry {
    /// `None` for a blob that git has pruned, or that is too large to compare.
    fn text(&self, version: &Version) -> Result<Option<Rc<[u8]>>>;

    /// Whether a commit of this branch, since rewritten or not, gave the file that content.
    fn is_in_history(&self, seen: &Sighting, file: &FileChange) -> Result<bool>;

    /// Whether the stash did, or a commit that only other branches have.
    fn is_elsewhere(&self, seen: &Sighting, file: &FileChange) -> Result<bool>;

    /// Whether it was seen uncommitted, and its worktree has neither committed nor put it away since.
    fn has_stayed(&self, seen: &Sighting, file: &FileChange) -> Result<bool>;

    /// Every path of the change that was reviewed, in order.
    fn reviewed_paths(&self, seen: &Sighting) -> Result<Vec<RepoPath>>;
}

/// How a finding comes to be in some content.
#[derive(Clone)]
pub struct Trace {
    pub(super) seen: Sighting,
    /// The file of `seen` that is known only by its lines, and its new path.
    pub(super) moved: Option<(RepoPath, RepoPath)>,
    pub(super) standing: TraceStanding,
    /// Its file is not in the change, and has all the lines that were seen. Whatever else differs
    /// there, as after a rebase, is no fix.
    pub is_untouched: bool,
}

impl Trace {
    fn open(seen: &Sighting, moved: Option<(RepoPath, RepoPath)>) -> Self {
        Self { seen: seen.clone(), moved, standing: TraceStanding::Open, is_untouched: false }
    }
}

#[derive(Clone)]
pub(super) enum TraceStanding {
    Open,
    /// The lines of a fix are there.
    Fixed,
    /// The content grew from this fix, whose lines have been edited since.
    FixedByGrowth(Box<Fix>),
}

pub struct Tracer<'a> {
    pub present: &'a Present,
    pub ancestry: &'a dyn Ancestry,
    /// Also follow a change of which no line is left. That takes several calls of git.
    pub is_thorough: bool,
}

impl Finding {
    /// Whether a file with which it was seen is here byte for byte, or half of a fix is, and no whole fix.
    pub fn is_plainly_in(&self, present: &Present) -> bool {
        let mut files = self.sightings.iter().flat_map(|seen| &seen.files).map(FileChange::outcome);
        let has_half_a_fix = self.fixes.iter().any(|fix| {
            fix.is_exactly_undone_in(present)
                && fix.content.files.iter().any(|file| present.holds(file))
        });
        (has_half_a_fix
            || files.any(|file| present.has(&file) || new_name(&file, present).is_some()))
            && !self.fixes.iter().any(|fix| fix.is_exactly_in(present))
    }

    /// The versions whose text a trace is likely to compare, so that they can be fetched together.
    pub fn compared_versions<'a>(&'a self, present: &'a Present) -> Vec<&'a Version> {
        let mut versions = Vec::new();
        for seen in self.sightings.iter().chain(self.fixes.iter().map(|fix| &fix.content)) {
            for file in seen.files.iter().take(MOST_FOLLOWED) {
                let now = present.files.get(&file.path);
                if now != file.old.as_ref() {
                    versions
                        .extend([file.old.as_ref(), file.new.as_ref(), now].into_iter().flatten());
                }
            }
        }
        versions
    }
}

impl Fix {
    fn is_exactly_undone_in(&self, present: &Present) -> bool {
        self.undone_by.iter().any(|file| present.has(file) || new_name(file, present).is_some())
    }

    fn is_exactly_in(&self, present: &Present) -> bool {
        !self.is_exactly_undone_in(present)
            && self.content.files.iter().all(|file| present.has(&file.outcome()))
    }
}

impl Tracer<'_> {
    /// `None` if the finding has nothing to do with this content.
    pub fn trace(&self, finding: &Finding) -> Result<Option<Trace>> {
        let mut undecided = Vec::new();
        let mut is_fixed = false;
        for fix in finding.fixes.iter().rev() {
            match self.fate(fix)? {
                FixFate::Kept => is_fixed = true,
                FixFate::Unknown => undecided.push(fix),
                FixFate::Undone => {}
            }
        }
        let Some(mut trace) = self.origin(finding, is_fixed)? else { return Ok(None) };
        if is_fixed {
            trace.standing = TraceStanding::Fixed;
            return Ok(Some(trace));
        }
        if let [file] = &trace.seen.files[..]
            && finding.path() == Some(&file.path)
            && !self.present.is_changed(&file.path)
        {
            trace.is_untouched =
                self.likeness(file, &file.path, finding.statement.line)? == Likeness::All;
        }
        for fix in undecided {
            if self.grew_from_fix(fix)? {
                trace.standing = TraceStanding::FixedByGrowth(Box::new(fix.clone()));
                break;
            }
        }
        Ok(Some(trace))
    }

    /// The sighting that this content has, or else the latest from which it grew.
    fn origin(&self, finding: &Finding, is_fixed: bool) -> Result<Option<Trace>> {
        let present = self.present;
        let is_here =
            |file: &FileChange| present.holds(file) || new_name(&file.outcome(), present).is_some();
        if let Some(seen) = finding.sightings.iter().rfind(|seen| seen.files.iter().any(is_here)) {
            return Ok(Some(Trace::open(seen, None)));
        }
        let Some(last) = finding.sightings.last() else { return Ok(None) };
        if is_fixed {
            return Ok(Some(Trace::open(last, None)));
        }
        for seen in finding.sightings.iter().rev() {
            for file in seen.files.iter().take(MOST_FOLLOWED) {
                let is_own_file = finding.path() == Some(&file.path);
                let line = if is_own_file { finding.statement.line } else { None };
                let likeness = self.likeness(file, &file.path, line)?;
                // Once it has been fixed, code that is gone is not looked for.
                let is_worth_asking = present.has(&file.outcome())
                    || self.is_thorough && (finding.fixes.is_empty() || likeness != Likeness::None);
                if likeness >= Likeness::Most
                    || is_worth_asking && self.grew_from(seen, file, likeness)?
                {
                    return Ok(Some(Trace::open(seen, None)));
                }
                if let Some(path) = self.moved_to(seen, file, line)? {
                    return Ok(Some(Trace::open(seen, Some((file.path.clone(), path.clone())))));
                }
            }
        }
        let is_fixed_there =
            finding.fixes.iter().any(|fix| fix.content.home.worktree == last.home.worktree);
        if !is_fixed_there && self.is_rest_of_change(last)? {
            return Ok(Some(Trace::open(last, None)));
        }
        Ok(None)
    }

    /// Whether the present version of `file` comes from the one that was seen: through commits, or
    /// through uncommitted edits in the same worktree.
    fn grew_from(&self, seen: &Sighting, file: &FileChange, likeness: Likeness) -> Result<bool> {
        let Self { present, ancestry, .. } = *self;
        if present.committed.get(&file.path) != file.old.as_ref()
            && ancestry.is_in_history(seen, file)?
        {
            return Ok(true);
        }
        // A fix that took the file out of the change has no edits to grow.
        if file.old == file.new
            || seen.home.worktree != present.home.worktree
            || !present.is_uncommitted(&file.path)
        {
            return Ok(false);
        }
        Ok(ancestry.has_stayed(seen, file)?
            || likeness != Likeness::None && !ancestry.is_elsewhere(seen, file)?)
    }

    /// The new file that has most lines of `file`, which itself is gone. Only where it was seen,
    /// since new files elsewhere often start from the same boilerplate.
    fn moved_to(
        &self,
        seen: &Sighting,
        file: &FileChange,
        line: Option<u32>,
    ) -> Result<Option<&RepoPath>> {
        let Present { files, changes, home, .. } = self.present;
        if files.contains_key(&file.path)
            || seen.home.worktree != home.worktree && seen.home.branch != home.branch
        {
            return Ok(None);
        }
        let mut added = Vec::from_iter(
            changes.values().filter(|change| change.old.is_none()).map(|change| &change.path),
        );
        added.sort();
        for path in added.into_iter().take(MOST_FOLLOWED) {
            if self.likeness(file, path, line)? >= Likeness::Most
                && (seen.home.branch == home.branch || !self.ancestry.is_elsewhere(seen, file)?)
            {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Whether the finding's files have left the change, and other files of it are still uncommitted
    /// in its worktree. The fault may lie in those.
    fn is_rest_of_change(&self, seen: &Sighting) -> Result<bool> {
        let Self { present, ancestry, .. } = *self;
        if seen.base.is_none() {
            return Ok(seen.home.branch == present.home.branch);
        }
        let uncommitted =
            Vec::from_iter(present.changes.keys().filter(|path| present.is_uncommitted(path)));
        let Some(file) = seen.files.first() else { return Ok(false) };
        if seen.home.worktree != present.home.worktree
            || uncommitted.is_empty()
            || !ancestry.has_stayed(seen, file)?
        {
            return Ok(false);
        }
        let reviewed = ancestry.reviewed_paths(seen)?;
        Ok(uncommitted.iter().any(|path| reviewed.binary_search(path).is_ok())
            && !ancestry.is_elsewhere(seen, file)?)
    }

    /// Undone if one of its files is, and kept if all are.
    fn fate(&self, fix: &Fix) -> Result<FixFate> {
        if fix.is_exactly_undone_in(self.present) {
            return Ok(FixFate::Undone);
        }
        let mut fates = Vec::new();
        for file in &fix.content.files {
            if self.present.has(&file.outcome()) {
                // That a file is not in a change says nothing: most changes lack it.
                fates.push(if file.old == file.new { FixFate::Unknown } else { FixFate::Kept });
                continue;
            }
            let faulty = fix.undone_by.iter().rfind(|faulty| faulty.path == file.path);
            let faulty = faulty.map_or(&file.old, |faulty| &faulty.version);
            let texts = self.texts([
                faulty.as_ref(),
                file.new.as_ref(),
                self.present.files.get(&file.path),
            ])?;
            fates.push(match texts {
                Some([faulty, fixed, now]) => fix_fate([&faulty, &fixed, &now]),
                None => FixFate::Unknown,
            });
        }
        if fates.contains(&FixFate::Undone) {
            Ok(FixFate::Undone)
        } else if fates.is_empty() || fates.contains(&FixFate::Unknown) {
            Ok(FixFate::Unknown)
        } else {
            Ok(FixFate::Kept)
        }
    }

    fn grew_from_fix(&self, fix: &Fix) -> Result<bool> {
        for file in &fix.content.files {
            if !self.present.has(&file.outcome())
                && !self.grew_from(&fix.content, file, self.likeness(file, &file.path, None)?)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How much of the change `file` the present file at `path` has.
    fn likeness(&self, file: &FileChange, path: &RepoPath, line: Option<u32>) -> Result<Likeness> {
        let now = self.present.files.get(path);
        if now == file.old.as_ref() {
            return Ok(Likeness::None);
        }
        match self.texts([file.old.as_ref(), file.new.as_ref(), now])? {
            Some([old, new, now]) => Ok(likeness([&old, &new, &now], line)),
            None => Ok(Likeness::Unknown),
        }
    }

    /// The three texts, if all can be had. That of an absent file is empty.
    fn texts(&self, versions: [Option<&Version>; 3]) -> Result<Option<[Rc<[u8]>; 3]>> {
        let mut texts = Vec::new();
        for version in versions {
            match version {
                Some(version) => texts.extend(self.ancestry.text(version)?),
                None => texts.push(Rc::default()),
            }
        }
        Ok(texts.try_into().ok())
    }
}

/// The path under which the change adds the very bytes of `file`, which itself is gone.
pub(super) fn new_name<'p>(file: &FileState, present: &'p Present) -> Option<&'p RepoPath> {
    let id = &file.version.as_ref().filter(|version| !version.id.is_empty_blob())?.id;
    if present.files.contains_key(&file.path) {
        return None;
    }
    let additions = present.changes.values().filter(|change| change.old.is_none());
    let same = additions.filter(|change| change.new.as_ref().is_some_and(|new| new.id == *id));
    same.map(|change| &change.path).min()
}
