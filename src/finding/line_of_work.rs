//! A piece of work: where a change was reviewed, and whether another change goes on with it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::lines::Line;
use crate::change::Oid;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LineOfWork {
    /// The branch's ref. A detached HEAD has none, and neither has another branch's commit.
    pub branch: Option<String>,
    /// What tells the branch from a later one of the same name; see `BranchState::birth`.
    pub birth: Option<String>,
    /// The change's base. Ledger format 1 did not keep it.
    pub base: Option<Oid>,
    /// The last commit of the content.
    pub head: Option<Oid>,
    /// The content. A commit with this tree counts as the reviewed one.
    pub tree: Option<Oid>,
    /// The worktree, if the content goes beyond that commit.
    pub worktree: Option<String>,
    /// The latest entry in the reflog of that worktree's HEAD.
    pub reflog_entry: Option<String>,
}

/// The work of the change at hand, and what git has said of the commits and branches of other work.
#[derive(Clone, Default)]
pub struct GitContext {
    pub work: LineOfWork,
    /// The refs that the branch was renamed from.
    pub former_names: Vec<String>,
    /// The change's own commits, and their trees.
    pub commits: HashSet<Oid>,
    /// Reviewed commits that the base has.
    pub commits_in_base: HashSet<Oid>,
    /// The branches that point at the change's last commit.
    pub branches_at_head: HashSet<String>,
    /// The entries of HEAD's reflog after which HEAD has been at another commit.
    pub entries_left_behind: HashSet<String>,
}

impl LineOfWork {
    /// The reviewed commit, if all of the content was committed.
    pub fn commit(&self) -> Option<&Oid> {
        self.head.as_ref().filter(|_| self.worktree.is_none())
    }

    /// What is left of it for other branches: the reviewed commit.
    pub fn commit_alone(&self) -> Self {
        Self { head: self.commit().cloned(), tree: self.tree.clone(), ..Self::default() }
    }

    pub fn is_on_branch_of(&self, context: &GitContext) -> bool {
        let is_same_birth = self
            .birth
            .as_ref()
            .zip(context.work.birth.as_ref())
            .is_none_or(|(own, other)| own == other);
        is_same_birth && context.branch_names().any(|name| Some(name) == self.branch.as_ref())
    }

    /// Whether both are uncommitted in one worktree, on the same commit.
    pub fn is_in_worktree_of(&self, context: &GitContext) -> bool {
        self.worktree.is_some()
            && (&self.worktree, &self.head) == (&context.work.worktree, &context.work.head)
    }

    fn reviewed_commit(&self) -> impl Iterator<Item = &Oid> {
        self.commit().into_iter().chain(&self.tree)
    }

    /// Whether the reviewed commit is one of the change at hand.
    pub fn is_committed_in(&self, context: &GitContext) -> bool {
        self.reviewed_commit().any(|id| context.commits.contains(id))
    }

    /// Whether the change at hand goes on with this work.
    pub fn continues_in(&self, context: &GitContext) -> bool {
        let is_on_branch = self.is_on_branch_of(context);
        match self.commit() {
            _ if self.is_committed_in(context) => true,
            Some(commit) => is_on_branch && !context.commits_in_base.contains(commit),
            // A push of the commits below a staged edit has nothing of that edit.
            None if context.work.commit().is_some() => {
                is_on_branch && self.head != context.work.head
            }
            None => is_on_branch || self.is_in_worktree_of(context) && !self.has_head_left(context),
        }
    }

    /// Whether HEAD has only come back to its commit, as after `git commit; git switch -c other main`.
    /// Where there is no reflog, the branch still shows that.
    fn has_head_left(&self, context: &GitContext) -> bool {
        self.reflog_entry.as_ref().is_some_and(|entry| context.entries_left_behind.contains(entry))
            || self.branch.as_ref().is_some_and(|name| !context.branches_at_head.contains(name))
    }

    /// The keys under which a change that goes on with it finds it, if that has the same base or the
    /// reviewed commit.
    pub fn keys(&self) -> Vec<Line> {
        let on_base = self.branch.as_ref().zip(self.base.as_ref());
        let in_worktree = self.worktree.as_ref().zip(self.head.as_ref());
        let pairs = on_base.into_iter().chain(in_worktree);
        let pairs = pairs.map(|(name, commit)| Line::named(&[name, commit.as_str()]));
        pairs.chain(self.reviewed_commit().map(commit_key)).collect()
    }
}

impl GitContext {
    pub fn branch_names(&self) -> impl Iterator<Item = &String> {
        self.work.branch.iter().chain(&self.former_names)
    }

    /// The counterpart of `Work::keys`.
    pub fn keys(&self) -> Vec<Line> {
        let mut keys = self.work.keys();
        for name in &self.former_names {
            keys.extend(LineOfWork { branch: Some(name.clone()), ..self.work.clone() }.keys());
        }
        keys.extend(self.commits.iter().map(commit_key));
        keys
    }
}

fn commit_key(commit: &Oid) -> Line {
    Line::named(&["commit", commit.as_str()])
}
