//! Whether some content has the change on which a finding was raised, or grew from it, and
//! whether the same is true of a fix.

use super::{Finding, Fix, Sighting};
use crate::domain::change::{FileChange, FileState};
use crate::domain::content::Present;
use crate::domain::error::Result;
use crate::domain::path::RepoPath;

/// What only git's history can tell. `file` is one of the files of `seen`. Its content counts as
/// it was seen, and as its worktree committed it next.
pub trait Ancestry {
    /// Whether a commit of this branch, since rewritten or not, gave the file that content.
    fn is_in_history(&self, seen: &Sighting, file: &FileChange) -> Result<bool>;

    /// Whether a commit that only other branches have did.
    fn is_on_another_branch(&self, seen: &Sighting, file: &FileChange) -> Result<bool>;

    /// Whether a commit anywhere gave the file the version `now`, after one that gave it that
    /// content. That is how a squash is known.
    fn has_led_to(&self, seen: &Sighting, file: &FileChange, now: &FileState) -> Result<bool>;

    /// Every path of the change that was reviewed, in order.
    fn reviewed_paths(&self, seen: &Sighting) -> Result<Vec<RepoPath>>;
}

/// How a finding comes to be in some content.
pub struct Trace {
    seen: Sighting,
    /// The fix that holds there.
    fix: Option<Fix>,
}

impl Finding {
    /// Whether a file with which it was seen is here byte for byte, and no fix is. That takes no
    /// history.
    pub fn is_plainly_in(&self, present: &Present) -> bool {
        let mut files = self.sightings.iter().flat_map(|seen| &seen.files).map(FileChange::outcome);
        let is_here = |fix: &Fix| {
            !fix.is_undone_in(present)
                && fix.content.files.iter().all(|file| present.has(&file.outcome()))
        };
        files.any(|file| present.has(&file) || new_name(&file, present).is_some())
            && !self.fixes.iter().any(is_here)
    }

    /// `None` if the finding has nothing to do with this content.
    pub fn trace(&self, present: &Present, ancestry: &impl Ancestry) -> Result<Option<Trace>> {
        let Some(seen) = self.origin(present, ancestry)? else { return Ok(None) };
        let mut trace = Trace { seen: seen.clone(), fix: None };
        for fix in self.fixes.iter().rev() {
            if fix.holds_in(present, ancestry)? {
                trace.fix = Some(fix.clone());
                break;
            }
        }
        Ok(Some(trace))
    }

    /// The sighting that this content has, or else the latest from which it grew.
    fn origin(&self, present: &Present, ancestry: &impl Ancestry) -> Result<Option<&Sighting>> {
        let is_here =
            |file: &FileChange| present.holds(file) || new_name(&file.outcome(), present).is_some();
        if let Some(seen) = self.sightings.iter().rfind(|seen| seen.files.iter().any(is_here)) {
            return Ok(Some(seen));
        }
        for seen in self.sightings.iter().rev() {
            for file in &seen.files {
                if grew_from(seen, file, present, ancestry)? {
                    return Ok(Some(seen));
                }
            }
        }
        let Some(last) = self.sightings.last() else { return Ok(None) };
        let is_left = !self.fixes.iter().any(|fix| fix.content.home.worktree == last.home.worktree)
            && is_rest_of_change(last, present, ancestry)?;
        Ok(is_left.then_some(last))
    }

    /// Takes on how it stands in this content, and notes that it has come here, so that it also
    /// follows the next edits.
    pub fn follow(&mut self, Trace { seen, fix }: &Trace, present: &Present) {
        self.is_fixed = fix.is_some();
        if let Some(own) = &seen.own {
            self.statement.path = Some(own.path.clone());
        }
        if let Some(fix) = fix {
            let mut later = fix.clone();
            for file in &mut later.content.files {
                *file = present.changes.get(&file.path).unwrap_or(file).clone();
            }
            later.content.home = present.home_of(&later.content.files);
            if !self.fixes.iter().any(|known| known.content.files == later.content.files) {
                self.fixes.push(later);
            }
            return;
        }
        let mut here = seen.clone();
        for file in &mut here.files {
            let was_own = here.own.as_ref().is_some_and(|own| own.path == file.path);
            let moved = new_name(&file.outcome(), present).or(present.renames.get(&file.path));
            let Some(path) = moved.or(present.holds(file).then_some(&file.path)).cloned() else {
                continue;
            };
            // An edit that came with a rename may be the fix, so the seen version stays.
            let version =
                if present.holds(file) { present.state(&path).version } else { file.new.clone() };
            *file = FileChange { new: version, ..present.change_of(&path) };
            here.home = present.home_of(std::slice::from_ref(file));
            if was_own {
                here.own = Some(file.outcome());
                self.statement.path = Some(path);
            }
        }
        self.enter(here);
    }
}

impl Fix {
    fn is_undone_in(&self, present: &Present) -> bool {
        self.undone_by.iter().any(|file| present.has(file) || new_name(file, present).is_some())
    }

    fn holds_in(&self, present: &Present, ancestry: &impl Ancestry) -> Result<bool> {
        if self.is_undone_in(present) {
            return Ok(false);
        }
        for file in &self.content.files {
            if !present.has(&file.outcome()) && !grew_from(&self.content, file, present, ancestry)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Whether the present version of `file` comes from the one that was seen: through commits, or
/// through uncommitted edits in the same worktree.
fn grew_from(
    seen: &Sighting,
    file: &FileChange,
    present: &Present,
    ancestry: &impl Ancestry,
) -> Result<bool> {
    let committed = present.committed.get(&file.path);
    if committed != file.old.as_ref() && ancestry.is_in_history(seen, file)? {
        return Ok(true);
    }
    // A fix that took the file out of the change has no edits to grow.
    if file.old == file.new || !present.is_changed(&file.path) {
        return Ok(false);
    }
    let is_edit = seen.home.worktree == present.home.worktree && present.is_uncommitted(&file.path);
    Ok(is_edit && !ancestry.is_on_another_branch(seen, file)?
        || ancestry.has_led_to(seen, file, &present.state(&file.path))?)
}

/// Whether the finding's files have left the change, and other files of it are still uncommitted
/// in its worktree. The fault may lie in those.
fn is_rest_of_change(seen: &Sighting, present: &Present, ancestry: &impl Ancestry) -> Result<bool> {
    if seen.base.is_none() {
        return Ok(seen.home.branch == present.home.branch);
    }
    let mut uncommitted =
        present.changes.keys().filter(|path| present.is_uncommitted(path)).peekable();
    if seen.home.worktree != present.home.worktree || uncommitted.peek().is_none() {
        return Ok(false);
    }
    let reviewed = ancestry.reviewed_paths(seen)?;
    if !uncommitted.any(|path| reviewed.binary_search(path).is_ok()) {
        return Ok(false);
    }
    for file in &seen.files {
        if ancestry.is_on_another_branch(seen, file)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The path under which the change adds the very bytes of `file`, which itself is gone.
fn new_name<'p>(file: &FileState, present: &'p Present) -> Option<&'p RepoPath> {
    let id = &file.version.as_ref().filter(|version| !version.id.is_empty_blob())?.id;
    if present.files.contains_key(&file.path) {
        return None;
    }
    let additions = present.changes.values().filter(|change| change.old.is_none());
    let same = additions.filter(|change| change.new.as_ref().is_some_and(|new| new.id == *id));
    same.map(|change| &change.path).min()
}
