//! Detects Jujutsu (jj), which stores its commits in git but runs none of git's hooks.
//!
//! A jj workspace that has a `.git` can be reviewed, but no hook runs the gate there. A workspace
//! without a `.git` cannot be reviewed at all.

use std::path::{Path, PathBuf};

use crate::base::error::{Failure, refuse};

const NO_HOOKS: &str = "jj runs no git hooks, so nothing gates `jj commit` or `jj git push`. Review with \
    `rubber-duck review --worktree`, and run `rubber-duck gate --base REF` before you push";

/// The root of the jj workspace that contains `directory`. It is `None` if there is none, or if a
/// git work tree inside that workspace contains `directory`.
pub(super) fn workspace_of(directory: &Path) -> Option<PathBuf> {
    let directory = directory.canonicalize().ok()?;
    let has = |folder: &Path, name: &str| folder.join(name).exists();
    let nearest = directory.ancestors().find(|folder| has(folder, ".jj") || has(folder, ".git"))?;
    has(nearest, ".jj").then(|| nearest.to_owned())
}

/// The error for a workspace that is not a git work tree, such as one from `jj workspace add`.
pub(super) fn without_git(workspace: &Path) -> Failure {
    refuse(
        format!("{} is a jj workspace with no git work tree of its own", workspace.display()),
        "run this in a workspace that has both `.jj` and `.git`, after `jj new CHANGE` there",
    )
}

/// A warning that jj bypasses the gate, if `directory` is in a jj workspace.
pub fn note(directory: &Path) -> Option<String> {
    let workspace = workspace_of(directory)?;
    if workspace.join(".git").exists() {
        return Some(NO_HOOKS.to_owned());
    }
    Some(format!("{NO_HOOKS}. Both need a workspace that has a `.git`, and this one has none"))
}
