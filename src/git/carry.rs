//! Whether a change is still the one that was reviewed, after a rebase or a merge from its base.
//!
//! `is_same_change` for files one by one, so that a result carries however the commits around a
//! file were split, squashed or edited. Any number of files takes the same few calls of git.

use std::collections::{BTreeSet, HashMap};

use super::{Repo, version};
use crate::base::error::{Context, Result};
use crate::base::path::RepoPath;
use crate::change::{FileChange, Oid, Version};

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

/// The versions of two changes: the reviewed one from and to, and the present one from and to.
struct Comparison<'a> {
    /// Its position among the pairs, and its file name in the trees that are made for it.
    number: usize,
    versions: [&'a Version; 4],
}

impl Repo {
    /// For each pair of a reviewed change and a present one, whether they are the same change.
    /// `None` where it takes a newer git to tell.
    pub fn are_same_file_changes(
        &self,
        pairs: &[(&FileChange, &FileChange)],
    ) -> Result<Vec<Option<bool>>> {
        let mut answers = vec![Some(false); pairs.len()];
        let mut left = Vec::new();
        for (number, (old, new)) in pairs.iter().enumerate() {
            let versions = [&old.old, &old.new, &new.old, &new.new]
                .map(|version| version.as_ref().filter(|version| version.is_regular()));
            if let [Some(from), Some(to), Some(new_from), Some(new_to)] = versions
                && old.renamed_from == new.renamed_from
            {
                // A bare rename has no patch, and so no id.
                if from == to {
                    answers[number] = Some(new_from == new_to);
                } else {
                    left.push(Comparison { number, versions: [from, to, new_from, new_to] });
                }
            }
        }
        self.keep_equal_growth(&mut left)?;
        if !left.is_empty() && !version::can_merge()? {
            for comparison in left {
                answers[comparison.number] = None;
            }
            return Ok(answers);
        }
        self.keep_equal_patch_ids(&mut left)?;
        self.keep_exact_replays(&mut left)?;
        for comparison in left {
            answers[comparison.number] = Some(true);
        }
        Ok(answers)
    }

    /// Equal patches add as many bytes, which rules most pairs out without a diff. A blob that git
    /// has pruned has no size, and then nothing carries.
    fn keep_equal_growth(&self, left: &mut Vec<Comparison<'_>>) -> Result<()> {
        let versions = left.iter().flat_map(|comparison| comparison.versions);
        let ids = Vec::from_iter(BTreeSet::from_iter(versions.map(|version| version.id.clone())));
        let sizes = HashMap::<_, _>::from_iter(ids.iter().zip(self.blob_sizes(&ids)?));
        left.retain(|comparison| {
            match comparison.versions.map(|version| sizes.get(&version.id).copied().flatten()) {
                [Some(from), Some(to), Some(new_from), Some(new_to)] => {
                    to + new_from == new_to + from
                }
                _ => false,
            }
        });
        Ok(())
    }

    fn keep_equal_patch_ids(&self, left: &mut Vec<Comparison<'_>>) -> Result<()> {
        if left.is_empty() {
            return Ok(());
        }
        let [from, to, new_from, new_to] = self.flat_trees(left)?;
        let old_ids = self.patch_ids(Span { base: &from, head: &to })?;
        let new_ids = self.patch_ids(Span { base: &new_from, head: &new_to })?;
        left.retain(|Comparison { number, .. }| {
            old_ids.contains_key(number) && old_ids.get(number) == new_ids.get(number)
        });
        Ok(())
    }

    /// A file that conflicts comes out with markers, or as it was, and so is not kept.
    fn keep_exact_replays(&self, left: &mut Vec<Comparison<'_>>) -> Result<()> {
        if left.is_empty() {
            return Ok(());
        }
        let [from, to, new_from, _] = self.flat_trees(left)?;
        let replayed = self.merge_onto(Span { base: &from, head: &to }, &new_from)?;
        let files = self.files(&replayed.tree, &[])?;
        left.retain(|Comparison { number, versions }| {
            files.get(&RepoPath::from(number.to_string().as_str())) == Some(versions[3])
        });
        Ok(())
    }

    /// Four trees, each with one of the versions of every comparison.
    fn flat_trees(&self, comparisons: &[Comparison<'_>]) -> Result<[Oid; 4]> {
        let tree = |side: usize| {
            let mut entries = String::new();
            for Comparison { number, versions } in comparisons {
                let Version { mode, id } = versions[side];
                entries += &format!("{mode} blob {id}\t{number}\n");
            }
            self.git(&["mktree"]).input(entries).oid()
        };
        Ok([tree(0)?, tree(1)?, tree(2)?, tree(3)?])
    }

    /// The patch-id of each file that differs between two flat trees, by its number.
    fn patch_ids(&self, span: Span<'_>) -> Result<HashMap<usize, String>> {
        let diff = self.git(&["diff-tree", "-p", "--no-renames", "--full-index"]);
        let patch = diff.args([span.base.as_str(), span.head.as_str()]).bytes()?;
        // `patch-id` gives one id for each commit, so each file poses as one, named by its number.
        let mut commits = Vec::new();
        for line in patch.split_inclusive(|byte| *byte == b'\n') {
            if let Some(names) = line.strip_prefix(b"diff --git a/") {
                let names = String::from_utf8_lossy(names);
                let number = names.split(' ').next().unwrap_or_default();
                let width = span.base.as_str().len();
                commits.extend(format!("commit {number:0>width$}\n").bytes());
            }
            commits.extend(line);
        }
        let printed = self.git(&["patch-id", "--verbatim"]).input(commits).text()?;
        let entry = |line: &str| {
            let (id, number) = line.split_once(' ')?;
            Some((number.parse().ok()?, id.to_owned()))
        };
        Ok(printed.lines().filter_map(entry).collect())
    }
}
