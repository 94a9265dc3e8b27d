//! A line of work: where a change was reviewed, and whether another change continues it.
//!
//! Once a finding's lines are rewritten, the diff no longer shows which change the finding belongs
//! to. Rule 2 of `matching` then goes by the branch, the commit and the worktree of the review.
//!
//! Say F1 is raised on a staged edit on `topic`, and you rewrite the line. Your next change on
//! `topic` continues that work. So does the staged change after `git switch -c other`, since it is
//! in the same worktree on the same commit. But if you commit on `topic` and then start `other`
//! from `main`, the work has stayed behind on `topic`, and F1 does not follow you.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::lines::Line;
use crate::change::Oid;

/// Where one change was reviewed or gated. The default value is continued by no change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LineOfWork {
    /// The branch's ref. It is `None` for a detached HEAD, and for a commit of another branch.
    pub branch: Option<String>,
    /// Tells the branch apart from a later one of the same name; see `BranchState::birth`.
    pub birth: Option<String>,
    /// The change's base. Ledger format 1 did not keep it.
    pub base: Option<Oid>,
    /// The change's last commit, or for an uncommitted change the commit that it sits on.
    pub head: Option<Oid>,
    /// The reviewed tree. Any commit with this tree counts as the reviewed commit.
    pub tree: Option<Oid>,
    /// The worktree, if the change has edits that are not committed.
    pub worktree: Option<String>,
    /// The latest entry in the reflog of that worktree's HEAD, at the time of the review.
    pub reflog_entry: Option<String>,
}

/// The line of work of the change at hand, and the facts from git that are needed to compare other
/// lines of work with it. `FindingMatcher` fills it in.
#[derive(Clone, Default)]
pub struct GitContext {
    pub work: LineOfWork,
    /// The refs that the branch was renamed from.
    pub former_names: Vec<String>,
    /// The ids of the change's own commits, and of their trees.
    pub commits: HashSet<Oid>,
    /// The reviewed commits that the change's base contains.
    pub commits_in_base: HashSet<Oid>,
    /// The branches that point at the change's last commit.
    pub branches_at_head: HashSet<String>,
    /// The entries of HEAD's reflog after which HEAD has been at another commit.
    pub entries_left_behind: HashSet<String>,
}

impl LineOfWork {
    /// The reviewed commit, or `None` if the change had uncommitted edits.
    pub fn commit(&self) -> Option<&Oid> {
        self.head.as_ref().filter(|_| self.worktree.is_none())
    }

    /// A copy with only the reviewed commit and tree. Only a change that contains one continues it.
    pub fn commit_alone(&self) -> Self {
        Self { head: self.commit().cloned(), tree: self.tree.clone(), ..Self::default() }
    }

    /// Whether this work was on the branch of the change at hand. A renamed branch is the same
    /// branch, while a new one with the name of a deleted one is not.
    pub fn is_on_branch_of(&self, context: &GitContext) -> bool {
        let is_same_birth = self
            .birth
            .as_ref()
            .zip(context.work.birth.as_ref())
            .is_none_or(|(own, other)| own == other);
        is_same_birth && context.branch_names().any(|name| Some(name) == self.branch.as_ref())
    }

    /// Whether this work and the change at hand are uncommitted in one worktree, on the same
    /// commit.
    pub fn is_in_worktree_of(&self, context: &GitContext) -> bool {
        self.worktree.is_some()
            && (&self.worktree, &self.head) == (&context.work.worktree, &context.work.head)
    }

    /// The ids by which the reviewed commit is recognised: its own, and that of its tree.
    fn reviewed_commit(&self) -> impl Iterator<Item = &Oid> {
        self.commit().into_iter().chain(&self.tree)
    }

    /// Whether the reviewed commit is among the commits of the change at hand.
    pub fn is_committed_in(&self, context: &GitContext) -> bool {
        self.reviewed_commit().any(|id| context.commits.contains(id))
    }

    /// Whether the change at hand continues this work.
    pub fn continues_in(&self, context: &GitContext) -> bool {
        let is_on_branch = self.is_on_branch_of(context);
        match self.commit() {
            _ if self.is_committed_in(context) => true,
            // The commit may have been amended or rebased. Once the base has it, the work is over.
            Some(commit) => is_on_branch && !context.commits_in_base.contains(commit),
            // This work was uncommitted, and commits are being checked. If the branch has not
            // moved, they are the commits below the edit, and have nothing of it.
            None if context.work.commit().is_some() => {
                is_on_branch && self.head != context.work.head
            }
            None => is_on_branch || self.is_in_worktree_of(context) && !self.has_head_left(context),
        }
    }

    /// Whether HEAD has left the commit since the review, and has only come back to it, as after
    /// `git commit; git switch -c other main`. Where there is no reflog, the sign of this is that
    /// the work's branch no longer points at the commit.
    fn has_head_left(&self, context: &GitContext) -> bool {
        self.reflog_entry.as_ref().is_some_and(|entry| context.entries_left_behind.contains(entry))
            || self.branch.as_ref().is_some_and(|name| !context.branches_at_head.contains(name))
    }

    /// The index keys of this work. They are shared by a change that continues it on the same base,
    /// in the same worktree, or with the reviewed commit.
    pub fn keys(&self) -> Vec<Line> {
        let on_base = self.branch.as_ref().zip(self.base.as_ref());
        let in_worktree = self.worktree.as_ref().zip(self.head.as_ref());
        let pairs = on_base.into_iter().chain(in_worktree);
        let pairs = pairs.map(|(name, commit)| Line::named(&[name, commit.as_str()]));
        pairs.chain(self.reviewed_commit().map(commit_key)).collect()
    }
}

impl GitContext {
    /// The branch's ref, and the refs that it was renamed from.
    pub fn branch_names(&self) -> impl Iterator<Item = &String> {
        self.work.branch.iter().chain(&self.former_names)
    }

    /// The keys that the change looks up to find the findings listed under `LineOfWork::keys`.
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
