//! Settings that keep the reviewed repository from configuring or instructing codex.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::invocation::quoted;

const SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".codex/skills"];
/// Deeper than codex looks for a SKILL.md.
const SKILL_DEPTH: usize = 8;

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

/// The setting that switches the repository's skills off. `$name` in a prompt inlines that skill
/// even when skills are not listed and the repository is untrusted. A prompt quotes file names and
/// pull requests, so a change can arrange for that.
pub fn disable_skills(cwd: &Path) -> Option<String> {
    let above_root = cwd.ancestors().position(|directory| directory.join(".git").exists());
    let directories = cwd.ancestors().take(above_root.unwrap_or(0) + 1);
    let entries: Vec<String> = directories
        .flat_map(|directory| SKILL_FOLDERS.map(|folder| directory.join(folder)))
        .flat_map(skills_in)
        .map(|skill| format!("{{path={},enabled=false}}", quoted(&skill.to_string_lossy())))
        .collect();
    (!entries.is_empty()).then(|| format!("skills.config=[{}]", entries.join(",")))
}

fn skills_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).follow_links(true).max_depth(SKILL_DEPTH).into_iter();
    let skills =
        entries.flatten().filter(|entry| entry.file_name().eq_ignore_ascii_case("SKILL.md"));
    skills.map(walkdir::DirEntry::into_path)
}
