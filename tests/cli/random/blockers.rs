//! Which blockers must hold a change up and which must not, worked out from the files' text alone.

use std::collections::BTreeMap;

use super::oracle::{SLOTS, Tree};

/// What a slot holds at first. A slot with no line at all has lost its guard.
pub fn guard(slot: usize) -> String {
    format!("guard {slot}")
}

/// A fault that the histories plant, by the claim that a reviewer makes of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A line that is the same fault in any file.
    Long(String),
    /// A line that is the same fault only in its file.
    Short {
        path: String,
        line: String,
    },
    Removal {
        path: String,
        slot: usize,
    },
}

pub fn long_line(serial: u32) -> String {
    format!("BUG: the total of order {serial} is divided by zero.")
}

pub fn short_line(serial: u32) -> String {
    format!("!{serial}")
}

impl Fault {
    /// The fault that a slot has.
    pub fn at(path: &str, slot: usize, text: &str) -> Option<Self> {
        let (path, line) = (path.to_owned(), text.to_owned());
        match text.chars().next() {
            None => Some(Self::Removal { path, slot }),
            Some('B') => Some(Self::Long(line)),
            Some('!') => Some(Self::Short { path, line }),
            _ => None,
        }
    }

    pub fn claim(&self) -> String {
        format!("{self:?}").replace('"', "")
    }

    /// Every fault of the tree, with its file and its slot.
    pub fn all_in(tree: &Tree) -> impl Iterator<Item = (Self, &String, usize)> {
        let slots = tree
            .iter()
            .flat_map(|(path, slots)| (0..SLOTS).map(move |slot| (path, slot, &slots[slot])));
        slots.filter_map(|(path, slot, text)| Some((Self::at(path, slot, text)?, path, slot)))
    }

    fn files_in<'t>(&self, tree: &'t Tree) -> Vec<&'t String> {
        Self::all_in(tree).filter(|(fault, ..)| fault == self).map(|(_, path, _)| path).collect()
    }

    pub fn is_in(&self, tree: &Tree) -> bool {
        !self.files_in(tree).is_empty()
    }

    fn takes_its_guard(&self, old: &Tree, new: &Tree) -> bool {
        let Self::Removal { path, slot } = self else { return false };
        let has_guard =
            |tree: &Tree| tree.get(path).is_some_and(|slots| slots[*slot] == guard(*slot));
        has_guard(old) && !has_guard(new)
    }

    /// Whether the change from `old` to `new` brings it.
    pub fn is_brought(&self, old: &Tree, new: &Tree) -> bool {
        let is_removal = matches!(self, Self::Removal { .. });
        self.is_in(new) && !self.is_in(old) && is_removal == self.takes_its_guard(old, new)
    }
}

/// Where a change is gated or reviewed.
#[derive(Clone, Debug, PartialEq)]
pub struct Desk {
    pub worktree: String,
    pub branch: String,
    /// For a staged change, the commit below it.
    pub head: Option<String>,
}

/// A fault that a reviewer has reported, and that the user has not rejected.
pub struct Blocker {
    pub path: String,
    /// Where each review was that had it open.
    pub seen_at: Vec<Desk>,
    /// A reviewer has ruled it fixed somewhere, since the fault was gone there.
    pub was_fixed: bool,
}

#[derive(Debug, PartialEq)]
pub enum Duty {
    /// The change must be held up, by the rule of this number.
    Holds(u8),
    /// The base has the fault.
    Inherited,
    /// The change has nothing to do with it.
    Foreign,
}

pub type Blockers = BTreeMap<Fault, Blocker>;

impl Blocker {
    /// What the gate owes for the change from `old` to `new`. `None` where the text alone does not tell.
    pub fn duty(&self, fault: &Fault, [old, new]: [&Tree; 2], desk: &Desk) -> Option<Duty> {
        if fault.is_brought(old, new) {
            return Some(Duty::Holds(if self.was_fixed { 3 } else { 1 }));
        }
        if fault.files_in(old) == [&self.path] && fault.files_in(new) == [&self.path] {
            return Some(Duty::Inherited);
        }
        if desk.head.is_none()
            || fault.is_in(old)
            || fault.is_in(new)
            || fault.takes_its_guard(old, new)
        {
            return None;
        }
        // A line in the guard's place may be the fix, and rule 3 then depends on what else was edited with it.
        if self.was_fixed && matches!(fault, Fault::Removal { .. }) {
            return None;
        }
        if self.seen_at.last() == Some(desk) && !self.was_fixed && old != new {
            return Some(Duty::Holds(2));
        }
        let is_apart = |seen: &Desk| {
            seen.branch != desk.branch && (seen.worktree != desk.worktree || seen.head != desk.head)
        };
        self.seen_at.iter().all(is_apart).then_some(Duty::Foreign)
    }
}
