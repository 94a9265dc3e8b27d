//! What may pass and what must, worked out from the files' text alone.

use std::collections::{BTreeMap, BTreeSet};

pub const SLOTS: usize = 3;

/// A file is a few slots, far enough apart for git to merge them. `None` is no file.
pub type File = Option<[String; SLOTS]>;
pub type Tree = BTreeMap<String, [String; SLOTS]>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub path: String,
    pub old: File,
    pub new: File,
}

pub fn edits(old: &Tree, new: &Tree) -> Vec<Edit> {
    let edit = |path: &String| Edit {
        path: path.clone(),
        old: old.get(path).cloned(),
        new: new.get(path).cloned(),
    };
    let paths = BTreeSet::from_iter(old.keys().chain(new.keys()));
    paths.into_iter().map(edit).filter(|edit| edit.old != edit.new).collect()
}

impl Edit {
    /// What the same edit makes of another version of the file, if it applies there.
    fn replayed_on(&self, file: &File) -> Option<File> {
        let (Some(old), Some(new), Some(file)) = (&self.old, &self.new, file) else {
            return (self.old == *file).then(|| self.new.clone());
        };
        let mut result = file.clone();
        for slot in (0..SLOTS).filter(|slot| old[*slot] != new[*slot]) {
            if file[slot] != old[slot] {
                return None;
            }
            result[slot].clone_from(&new[slot]);
        }
        Some(Some(result))
    }

    /// Whether some of `steps` lead from its old version to its new one.
    fn is_made_of(&self, steps: &BTreeSet<Edit>, apply: fn(&Edit, &File) -> Option<File>) -> bool {
        let (mut reached, mut left) = (BTreeSet::new(), vec![self.old.clone()]);
        while let Some(file) = left.pop() {
            if reached.insert(file.clone()) {
                let own = steps.iter().filter(|step| step.path == self.path);
                left.extend(own.filter_map(|step| apply(step, &file)));
            }
        }
        reached.contains(&self.new)
    }
}

#[derive(Default)]
pub struct Oracle {
    /// Shown to a reviewer, or waived.
    pub seen: BTreeSet<Edit>,
    /// Part of a review that had nothing left open, or waived.
    pub converged: BTreeSet<Edit>,
    /// The files as converged branch reviews left them.
    pub branch_results: BTreeSet<(String, File)>,
    pub rejected: BTreeSet<String>,
    /// Reviews that only these bugs kept from converging.
    pub held_up: Vec<(Vec<Edit>, BTreeSet<String>)>,
}

impl Oracle {
    fn is_vouched_for(&self, edit: &Edit, by: &BTreeSet<Edit>, is_commit: bool) -> bool {
        edit.is_made_of(by, Edit::replayed_on)
            || is_commit && self.branch_results.contains(&(edit.path.clone(), edit.new.clone()))
    }

    /// Whether each line that the edit adds is in this diff, or was seen in an earlier round.
    pub fn is_completed_by(&self, edit: &Edit, diff: &str) -> bool {
        let Some(new) = &edit.new else { return true };
        (0..SLOTS).all(|slot| {
            let has_it = |file: &File| file.as_ref().is_some_and(|file| file[slot] == new[slot]);
            has_it(&edit.old)
                || new[slot].is_empty()
                || diff.contains(&format!("+={}\n", new[slot]))
                || self.seen.iter().any(|seen| seen.path == edit.path && has_it(&seen.new))
        })
    }

    /// The most that a review may call read.
    pub fn was_read(&self, edit: &Edit, is_commit: bool) -> bool {
        self.is_vouched_for(edit, &self.seen, is_commit)
    }

    /// The most that a gate may let through.
    pub fn may_pass(&self, edit: &Edit, is_commit: bool) -> bool {
        self.is_vouched_for(edit, &self.converged, is_commit)
    }

    /// The least that it must: a chain of edits that were each seen, just so, and have converged.
    pub fn must_pass(&self, edit: &Edit) -> bool {
        let passes = self.seen.intersection(&self.converged).cloned().collect();
        edit.is_made_of(&passes, |step, file| (step.old == *file).then(|| step.new.clone()))
    }

    pub fn reject(&mut self, bug: &str) {
        self.rejected.insert(bug.to_owned());
        for (edits, bugs) in &self.held_up {
            if bugs.is_subset(&self.rejected) {
                self.converged.extend(edits.iter().cloned());
            }
        }
    }
}
