//! Keeping the reviewed repository from configuring codex.

use std::path::Path;

use super::config::quoted;

/// The setting that marks the repository as untrusted. A subdirectory's own trust entry beats the
/// root's, and dotted keys are silently ignored, so every directory above `cwd` is named in one
/// inline table.
pub fn distrust(cwd: &Path) -> String {
    let entry = |directory: &Path| {
        format!("{}={{trust_level=\"untrusted\"}}", quoted(&directory.to_string_lossy()))
    };
    let mut directories: Vec<_> = cwd.ancestors().map(Path::to_owned).collect();
    // A linked worktree inherits the trust of the main one.
    let repo = crate::git::Repo::open(cwd).ok();
    let main = repo.and_then(|repo| repo.common_dir.parent().map(Path::to_owned));
    directories.extend(main.filter(|main| !cwd.starts_with(main)));
    format!(
        "projects={{{}}}",
        directories.iter().map(|directory| entry(directory)).collect::<Vec<_>>().join(",")
    )
}
