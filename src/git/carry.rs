//! Decides whether a change is still the one that was reviewed, after a rebase or a merge from its
//! base branch. If it is, the review is carried to the new base.
//!
//! Two changes are the same if both of these are true:
//!
//! 1. Their patch-ids are equal, so their diffs are the same except for line numbers.
//! 2. Merging the old change onto the new base gives exactly the new files.
//!
//! The patch-id alone is no proof. If two functions have the same body, adding a line to either of
//! them gives the same id.
//!
//! `is_same_change` compares two whole changes. `are_same_file_changes` compares file by file, so
//! that a file's pass carries however the commits around it were split, squashed or edited. It
//! takes the same few git commands for any number of files.

use std::collections::{BTreeSet, HashMap};

use super::{Repo, version};
use crate::base::error::{Context, Result};
use crate::base::path::RepoPath;
use crate::change::{FileChange, Oid, Version};

/// A change, given as the two commits or trees that it lies between.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub base: &'a Oid,
    pub head: &'a Oid,
}

/// The result of a merge that git has made with no help from the user.
pub struct Merged {
    /// The merged files, with conflict markers in them unless the merge is clean.
    pub tree: Oid,
    pub is_clean: bool,
}

/// A reviewed change and a current change of one file, which may turn out to be the same.
struct Comparison<'a> {
    /// Its position among the pairs, which is also its file name in the trees of `flat_trees`.
    number: usize,
    /// The old and the new version in the reviewed change, then those in the current change.
    versions: [&'a Version; 4],
}

impl Repo {
    /// The change's patch-id. An empty change has none, and so never counts as the same as another.
    pub fn patch_id(&self, span: Span<'_>) -> Result<Option<Oid>> {
        let diff =
            self.git(&["diff-tree", "-r", "-p", "-M", "--full-index", "--ignore-submodules=none"]);
        let patch = diff.args([span.base.as_str(), span.head.as_str()]).bytes()?;
        let printed = self.git(&["patch-id", "--verbatim"]).input(patch).text()?;
        Ok(printed.split(' ').next().and_then(Oid::parse))
    }

    /// The tree that results from applying the change `old` to `new_base`, or `None` if it
    /// conflicts.
    pub fn apply_to_base(&self, old: Span<'_>, new_base: &Oid) -> Result<Option<Oid>> {
        let merged = self.merge_onto(old, new_base)?;
        Ok(merged.is_clean.then_some(merged.tree))
    }

    fn merge_onto(&self, old: Span<'_>, new_base: &Oid) -> Result<Merged> {
        // Git 2.39 has no flag to name the merge base. So both sides become synthetic commits whose
        // only parent has the tree of the old base.
        let fork = self.synthetic_commit(old.base, &[])?;
        let [ours, theirs] = [new_base, old.head].map(|side| self.synthetic_commit(side, &[&fork]));
        self.merge(&ours?, &theirs?)
    }

    /// Whether the two changes are the same, by the two conditions at the top of this file. It is
    /// false if the installed git is too old to tell.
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
            && self.apply_to_base(old, new.base)? == Some(self.tree_of(new.head)?))
    }

    /// Merges two commits without touching the index or the work tree. It needs
    /// `version::can_merge`.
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

    /// Creates a commit with the tree of `revision`, which is a tree or a commit. No ref points at
    /// it. Its author, date and message are fixed, so the same arguments always give the same id.
    pub fn synthetic_commit(&self, revision: &Oid, parents: &[&Oid]) -> Result<Oid> {
        let mut git = self.git(&[
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "rubber-duck",
            &format!("{revision}^{{tree}}"),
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

    /// For each pair of a reviewed change and a current one, whether they are the same change. It
    /// is `None` where the installed git is too old to tell.
    ///
    /// Only edits and renames of regular files can be the same. The pairs go through three filters,
    /// the cheapest first.
    pub fn are_same_file_changes(
        &self,
        pairs: &[(&FileChange, &FileChange)],
    ) -> Result<Vec<Option<bool>>> {
        let mut answers = vec![Some(false); pairs.len()];
        let mut candidates = Vec::new();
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
                    candidates.push(Comparison { number, versions: [from, to, new_from, new_to] });
                }
            }
        }
        self.keep_equal_growth(&mut candidates)?;
        if !candidates.is_empty() && !version::can_merge()? {
            for comparison in candidates {
                answers[comparison.number] = None;
            }
            return Ok(answers);
        }
        self.keep_equal_patch_ids(&mut candidates)?;
        self.keep_exact_merges(&mut candidates)?;
        for comparison in candidates {
            answers[comparison.number] = Some(true);
        }
        Ok(answers)
    }

    /// Keeps the pairs whose two changes alter the file's size by the same number of bytes. Equal
    /// patches do, so this rules most pairs out without a diff. A pair is also dropped if git has
    /// pruned one of its blobs.
    fn keep_equal_growth(&self, candidates: &mut Vec<Comparison<'_>>) -> Result<()> {
        let versions = candidates.iter().flat_map(|comparison| comparison.versions);
        let ids = Vec::from_iter(BTreeSet::from_iter(versions.map(|version| version.id.clone())));
        let sizes = HashMap::<_, _>::from_iter(ids.iter().zip(self.blob_sizes(&ids)?));
        candidates.retain(|comparison| {
            match comparison.versions.map(|version| sizes.get(&version.id).copied().flatten()) {
                [Some(from), Some(to), Some(new_from), Some(new_to)] => {
                    to + new_from == new_to + from
                }
                _ => false,
            }
        });
        Ok(())
    }

    fn keep_equal_patch_ids(&self, candidates: &mut Vec<Comparison<'_>>) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        let [from, to, new_from, new_to] = self.flat_trees(candidates)?;
        let old_ids = self.patch_ids(Span { base: &from, head: &to })?;
        let new_ids = self.patch_ids(Span { base: &new_from, head: &new_to })?;
        candidates.retain(|Comparison { number, .. }| {
            old_ids.contains_key(number) && old_ids.get(number) == new_ids.get(number)
        });
        Ok(())
    }

    /// Keeps the pairs for which the reviewed change, merged onto the current base, gives exactly
    /// the current file. A file that conflicts comes out with markers or unchanged, and so is
    /// dropped.
    fn keep_exact_merges(&self, candidates: &mut Vec<Comparison<'_>>) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        let [from, to, new_from, _] = self.flat_trees(candidates)?;
        let replayed = self.merge_onto(Span { base: &from, head: &to }, &new_from)?;
        let files = self.files(&replayed.tree, &[])?;
        candidates.retain(|Comparison { number, versions }| {
            files.get(&RepoPath::from(number.to_string().as_str())) == Some(versions[3])
        });
        Ok(())
    }

    /// Builds four trees, one for each position in `Comparison::versions`. Each has a file for
    /// every comparison, named by its number, so that one git command can diff or merge all of
    /// them.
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
        // `patch-id` prints one id for each commit. So each file's patch gets a `commit` line
        // before it, with the file's number in place of a commit id.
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
