//! What has changed inside a submodule.
//!
//! Git's diff of a submodule is only two commit ids, which tell a reviewer nothing. So if the
//! submodule's commits are available locally, the diff between them is added to the prompt.

use std::collections::HashSet;

use super::shown::DiffRequest;
use super::{Repo, fields};
use crate::base::error::{FailureKind, Result};
use crate::base::path::RepoPath;
use crate::change::shown::{self, ShownFile};
use crate::change::skip::Exclusions;
use crate::change::{Oid, Omission, Paths};

impl Repo {
    /// Appends to `file` the diff between the old and the new commit of the submodule at `path`. It
    /// marks `file` as omitted if those commits are not available, or if the diff is too large.
    pub(super) fn add_inner_diff(
        &self,
        file: &mut ShownFile,
        path: &RepoPath,
        outer: DiffRequest<'_>,
    ) -> Result<()> {
        let mut commits = Vec::new();
        for version in [&file.change.old, &file.change.new].into_iter().flatten() {
            if version.is_submodule() {
                commits.push(version.id.clone());
            }
        }
        let (Some(inner), Some(tree)) = (self.submodule_with(path, &commits)?, commits.pop())
        else {
            file.omitted = Some(Omission::Submodule);
            return Ok(());
        };
        // A new submodule has no old commit, so all of its files are added.
        let base = &commits.pop().map_or_else(|| inner.empty_tree(), Ok)?;
        let exclusions = &Exclusions::default();
        let request = DiffRequest { base, tree: &tree, attributes_from: base, exclusions, ..outer };
        let mut files = match inner.shown_files_under(request, &Paths::default(), Some(file.path()))
        {
            Ok(files) => files,
            Err(failure) if failure.is_cancelled() => return Err(failure),
            Err(failure) => {
                let is_over_a_limit = failure.kind == FailureKind::SetUp;
                file.omitted = Some(if is_over_a_limit {
                    shown::when_too_large(&file.change)
                } else {
                    Omission::Submodule
                });
                return Ok(());
            }
        };
        shown::fit_locks_and_minified(&mut files, outer.call_bytes);
        shown::fit(&mut files, outer.most_bytes, 1, &HashSet::new());
        if files.iter().any(ShownFile::is_too_large) {
            file.omitted = Some(shown::when_too_large(&file.change));
            return Ok(());
        }
        file.text += "(what changed inside this submodule follows)\n";
        for inside in files {
            file.text += inside.shown_text();
            file.inner_paths
                .extend(inside.change.paths().into_iter().chain(&inside.inner_paths).cloned());
            file.has_foreign_bytes |= inside.has_foreign_bytes;
            if let Some(why) = inside.omitted {
                file.text += &format!("(not shown: {}: {why})\n", inside.path());
                file.omitted = Some(Omission::PartOfSubmodule);
            }
        }
        Ok(())
    }

    /// The repository of the submodule at `path`, if it has all of `commits`. It need not be
    /// checked out, since git keeps it under `.git/modules`.
    fn submodule_with(&self, path: &RepoPath, commits: &[Oid]) -> Result<Option<Self>> {
        let path = path.to_path_buf();
        let checkout = self.root.join(&path);
        let mut candidates = Vec::new();
        if checkout.join(".git").exists() {
            candidates.extend(Self::open(&checkout).ok());
        }
        for parent in [&self.git_dir, &self.common_dir] {
            let git_dir = parent.join("modules").join(&path);
            if git_dir.is_dir() {
                candidates.push(Self::of_git_dir(&git_dir, git_dir.clone()));
            }
        }
        for candidate in candidates {
            let mut has_all = true;
            for commit in commits {
                has_all &= candidate.commit(commit.as_str())?.is_some();
            }
            if has_all {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// The submodules whose checkout has uncommitted edits or untracked files. No diff of this
    /// repository contains those.
    pub fn edited_submodules(&self) -> Result<Vec<RepoPath>> {
        let status = ["status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=none"];
        let listing =
            self.configured_git(&[], &status).args(["--untracked-files=normal"]).bytes()?;
        let mut edited = Vec::new();
        for entry in fields(&listing) {
            let words: Vec<&[u8]> = entry.splitn(9, |byte| *byte == b' ').collect();
            // A submodule's third word is `S<c><m><u>`. `m` marks edits and `u` untracked files,
            // and each is a dot otherwise.
            if let [b"1", _, [b'S', _, inside @ ..], _, _, _, _, _, path] = words[..]
                && inside != b".."
            {
                edited.push(RepoPath::from_bytes(path));
            }
        }
        Ok(edited)
    }
}
