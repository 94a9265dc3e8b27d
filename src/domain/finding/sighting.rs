//! The content in which a finding was seen, and that in which it was fixed.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::Finding;
use crate::domain::change::{FileChange, FileState, Oid};
use crate::domain::content::Content;
use crate::domain::path::RepoPath;

/// A finding outside the change goes with this many of the files that its reviewer was shown.
const MOST_FILES: usize = 200;

/// Where some content was reviewed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Home {
    /// A ref, or the name of a detached HEAD.
    pub branch: String,
    /// The name by which any worktree knows that one's HEAD.
    pub worktree: String,
    /// For uncommitted content, the latest entry of that HEAD's reflog then. What the worktree
    /// commits next has grown from the content, whatever was edited in between.
    pub reflog_entry: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// `None` if format 1 did not keep it. The finding then stays on its branch until it is fixed.
    pub base: Option<Oid>,
    pub tree: Oid,
    /// The part of the change that the finding goes with. Of a fix, what it rests on.
    pub files: Vec<FileChange>,
    /// The file that the finding names.
    pub own: Option<FileState>,
    pub home: Home,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// The content in which a reviewer ruled the finding fixed.
    pub content: Sighting,
    /// The fix is undone wherever one of these is back.
    pub undone_by: Vec<FileState>,
}

impl Finding {
    /// Every path on which it depends.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        let contents = self.sightings.iter().chain(self.fixes.iter().map(|fix| &fix.content));
        contents.flat_map(|seen| {
            let own = seen.own.iter().map(|own| &own.path);
            own.chain(seen.files.iter().map(|file| &file.path))
        })
    }

    fn sighting(&self, content: &Content, files: Vec<FileChange>) -> Sighting {
        Sighting {
            base: Some(content.base.clone()),
            tree: content.tree.clone(),
            own: self.path().map(|path| content.present.state(path)),
            home: content.present.home_of(&files),
            files,
        }
    }

    /// Notes that a reviewer, who was `shown` these files, sees the finding in `content`.
    pub fn sight(&mut self, content: &Content, shown: &[FileChange]) {
        let change_of = |path: &RepoPath| content.present.changes.get(path).cloned();
        let files = if self.path().and_then(change_of).is_some() {
            let mut listed = HashSet::new();
            let own = self.statement.files().into_iter().filter(|path| listed.insert(path.clone()));
            own.filter_map(|path| change_of(&path)).take(MOST_FILES).collect()
        } else {
            shown.iter().take(MOST_FILES).map(FileChange::at_new_path).collect()
        };
        self.marked_fixed = false;
        self.enter(self.sighting(content, files));
    }

    /// Makes `sighting` the latest. Edits in its worktree now grow from it, and not from a fix.
    pub(super) fn enter(&mut self, sighting: Sighting) {
        for fix in &mut self.fixes {
            if fix.content.home.worktree == sighting.home.worktree {
                fix.content.home = Home::default();
            }
        }
        self.sightings.retain(|known| {
            (&known.tree, &known.files, &known.home.worktree)
                != (&sighting.tree, &sighting.files, &sighting.home.worktree)
        });
        self.sightings.push(sighting);
    }

    /// What the user has changed since the finding was last seen. Nothing, if it was ever seen in
    /// just this content.
    pub fn edits<'c>(&self, content: &'c Content) -> &'c [FileState] {
        let mut latest: &[FileState] = &[];
        for seen in &self.sightings {
            latest = content.edits_since.get(&seen.tree).map_or(&[], Vec::as_slice);
            if latest.is_empty() {
                break;
            }
        }
        latest
    }

    pub fn own_file_changed(&self, content: &Content) -> bool {
        let mut seen = self.sightings.iter().filter_map(|seen| seen.own.as_ref());
        !content.untouched.contains(&self.number)
            && self
                .path()
                .is_some_and(|path| !seen.any(|own| own.path == *path && content.present.has(own)))
    }

    /// Whether a ruling on `content` could close it. The same bytes never can: a model that misses a
    /// bug the second time has not repaired it.
    pub fn may_be_fixed_in(&self, content: &Content) -> bool {
        if !self.is_open() || self.awaits_answer() || content.is_history {
            return false;
        }
        self.own_file_changed(content) || !self.edits(content).is_empty()
    }

    /// Whether a reviewer has seen it in a change from the base that this content has.
    pub fn was_seen_on_base_of(&self, content: &Content) -> bool {
        self.sightings.iter().any(|seen| seen.base.as_ref() == Some(&content.base))
    }

    /// Whether a file of one of its places has been edited since it was last seen.
    pub fn is_edited_at_its_places(&self, content: &Content) -> bool {
        let own = self.statement.files();
        self.own_file_changed(content)
            || self
                .edits(content)
                .iter()
                .any(|file| Some(&file.path) != self.path() && own.contains(&file.path))
    }

    /// Whether its fix, if `content` holds one, is an edit of its own files and no more.
    pub fn is_fixed_in_own_files(&self, content: &Content) -> bool {
        !self.marked_fixed
            && self.is_edited_at_its_places(content)
            && self.path().is_some_and(|path| content.present.is_changed(path))
    }

    /// Records the fix, and the versions that would undo it. Those are all versions of its own files in
    /// which it was ever seen: a fix of one place that drew `holds` is still half of the whole. If the latest
    /// edits lie elsewhere, or the user says that the fix does, the fix rests on those too.
    pub fn close(&mut self, content: &Content) {
        let own = self.statement.files();
        let mut undone_by = Vec::new();
        for seen in &self.sightings {
            let main = seen.own.iter().filter(|file| {
                Some(&file.path) == self.path()
                    && !content.untouched.contains(&self.number)
                    && !content.present.has(file)
            });
            let edits = content.edits_since.get(&seen.tree).into_iter().flatten();
            let further =
                edits.filter(|file| Some(&file.path) != self.path() && own.contains(&file.path));
            undone_by.extend(main.chain(further).cloned());
        }
        if self.marked_fixed || !self.is_edited_at_its_places(content) {
            undone_by.extend_from_slice(self.edits(content));
        }
        let mut paths = Vec::from_iter(undone_by.iter().map(|file| &file.path));
        paths.sort();
        paths.dedup();
        let files = paths.into_iter().map(|path| content.present.change_of(path)).collect();
        self.fixes.push(Fix { content: self.sighting(content, files), undone_by });
        (self.is_fixed, self.marked_fixed) = (true, false);
    }
}
