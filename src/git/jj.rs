//! Jujutsu, which keeps its commits in git but runs none of git's hooks.

use std::path::{Path, PathBuf};

use crate::base::error::{Failure, refuse};

const NO_HOOKS: &str = "jj runs no git hooks, so nothing gates `jj commit` or `jj git push`. Review with \
    `rubber-duck review --worktree`, and run `rubber-duck gate --base REF` before you push";

/// The root of the jj workspace that `directory` is in, unless a git work tree starts below that.
pub(super) fn workspace_of(directory: &Path) -> Option<PathBuf> {
    let directory = directory.canonicalize().ok()?;
    let has = |place: &Path, name: &str| place.join(name).exists();
    let nearest = directory.ancestors().find(|place| has(place, ".jj") || has(place, ".git"))?;
    has(nearest, ".jj").then(|| nearest.to_owned())
}

/// For a workspace that is no git work tree, as `jj workspace add` makes it.
pub(super) fn without_git(workspace: &Path) -> Failure {
    refuse(
        format!("{} is a jj workspace with no git work tree of its own", workspace.display()),
        "run this in a workspace that has both `.jj` and `.git`, after `jj new CHANGE` there",
    )
}

/// What a user of jj in `directory` must know.
pub fn note(directory: &Path) -> Option<String> {
    let workspace = workspace_of(directory)?;
    if workspace.join(".git").exists() {
        return Some(NO_HOOKS.to_owned());
    }
    Some(format!("{NO_HOOKS}. Both need a workspace that has a `.git`, and this one has none"))
}
