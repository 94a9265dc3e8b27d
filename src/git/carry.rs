//! Whether a change is still the one that was reviewed, after a rebase or a merge from its base.

use super::{Repo, version};
use crate::base::error::{Context, Result};
use crate::change::Oid;

/// A change as the two commits, or trees, that it lies between.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub base: &'a Oid,
    pub head: &'a Oid,
}

/// What git makes of a merge by itself.
pub struct Merged {
    /// With conflict markers in it, unless the merge is clean.
    pub tree: Oid,
    pub is_clean: bool,
}

impl Repo {
    /// The change's patch-id. `None` for an empty change, which is the same as no other.
    pub fn patch_id(&self, span: Span<'_>) -> Result<Option<Oid>> {
        let diff =
            self.git(&["diff-tree", "-r", "-p", "-M", "--full-index", "--ignore-submodules=none"]);
        let patch = diff.args([span.base.as_str(), span.head.as_str()]).bytes()?;
        let printed = self.git(&["patch-id", "--verbatim"]).input(patch).text()?;
        Ok(printed.split(' ').next().and_then(Oid::parse))
    }

    /// The tree that the old change gives on a new base; `None` if it conflicts there.
    pub fn replay(&self, old: Span<'_>, new_base: &Oid) -> Result<Option<Oid>> {
        let merged = self.merge_onto(old, new_base)?;
        Ok(merged.is_clean.then_some(merged.tree))
    }

    pub(super) fn merge_onto(&self, old: Span<'_>, new_base: &Oid) -> Result<Merged> {
        // Commits made for the purpose fix the merge base, which git 2.39 has no flag for.
        let fork = self.stand_in_commit(old.base, &[])?;
        let [ours, theirs] = [new_base, old.head].map(|side| self.stand_in_commit(side, &[&fork]));
        self.merge(&ours?, &theirs?)
    }

    /// Whether the patch-ids are equal, and the old change replayed on the new base gives exactly
    /// the new tree. The id alone is no proof: a line moved to a function's twin keeps it.
    pub fn is_same_change(&self, old: Span<'_>, new: Span<'_>) -> Result<bool> {
        if !version::can_merge()? {
            return Ok(false);
        }
        // Git prunes unreachable objects in time, and a change that is gone cannot be compared.
        for id in [old.base, old.head] {
            if self.resolve(&format!("{id}^{{tree}}"))?.is_none() {
                return Ok(false);
            }
        }
        let id = self.patch_id(old)?;
        Ok(id.is_some()
            && id == self.patch_id(new)?
            && self.replay(old, new.base)? == Some(self.tree_of(new.head)?))
    }

    pub fn merge(&self, ours: &Oid, theirs: &Oid) -> Result<Merged> {
        let merge = self.git(&[
            "-c",
            "merge.conflictStyle=merge",
            "merge-tree",
            "--write-tree",
            "--allow-unrelated-histories",
        ]);
        let output = merge.args([ours.as_str(), theirs.as_str()]).attempt()?;
        let tree = output.stdout_text().lines().next().and_then(Oid::parse);
        let tree = tree.with_context(|| format!("git merge-tree: {}", output.stderr_text()))?;
        Ok(Merged { tree, is_clean: output.status.success() })
    }

    /// An unreferenced commit of a tree, or of a commit's tree, with the same id every time.
    pub fn stand_in_commit(&self, content: &Oid, parents: &[&Oid]) -> Result<Oid> {
        let mut git = self.git(&[
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "rubber-duck",
            &format!("{content}^{{tree}}"),
        ]);
        for role in ["AUTHOR", "COMMITTER"] {
            for (field, value) in [
                ("NAME", "rubber-duck"),
                ("EMAIL", "rubber-duck@invalid"),
                ("DATE", "@946684800 +0000"),
            ] {
                git = git.env(&format!("GIT_{role}_{field}"), value);
            }
        }
        git.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()])).oid()
    }
}
