//! Installs and removes the two skills that teach a coding agent to use rubber-duck.
//!
//! The skills are compiled into the binary, and are written to the skill folder of every built-in
//! reviewer's CLI. rubber-duck recognises its own files by the `SIGNATURE` in them. If another file
//! is in the way, the command is refused before it changes anything.

use std::path::{Path, PathBuf};

use crate::base::error::{Context, Result, refuse};
use crate::config::criteria::SHARED_SKILLS;
use crate::hooks::{self, SIGNATURE};
use crate::reviewer::registry::Reviewer;
use crate::sys::files::{self, Installed};

/// The name and the text of each skill.
const SKILLS: [(&str, &str); 2] = [
    ("rubber-duck-review", include_str!("../../plugin/skills/rubber-duck-review/SKILL.md")),
    (
        "rubber-duck-double-check",
        include_str!("../../plugin/skills/rubber-duck-double-check/SKILL.md"),
    ),
];

/// What `add_missing` did with each file.
#[derive(Default)]
pub struct AddedSkills {
    pub installed: Vec<Installed>,
    /// The copies of rubber-duck's skills that have another text, and were left as they are.
    pub differing: Vec<PathBuf>,
}

/// Writes the skills into the project at `root`, or with `None` into the user's own folders. It
/// replaces earlier copies, and returns the files.
pub fn install(root: Option<&Path>) -> Result<Vec<Installed>> {
    let files = files_of_skills(root)?;
    // This fails if somebody else's skill is in the way.
    existing_copies(&files)?;
    files.iter().map(|(path, text)| files::put(path, text, 0o644)).collect()
}

/// Writes the skills that the user lacks, for `init`. A copy with another text may be from an
/// earlier release, or the user may have edited it. We cannot tell which, so only `install`
/// replaces it.
pub fn add_missing() -> Result<AddedSkills> {
    let files = files_of_skills(None)?;
    let existing = existing_copies(&files)?;
    let mut added = AddedSkills::default();
    for (path, text) in files {
        if existing.contains(&path) && fs_err::read(&path)? != text.as_bytes() {
            added.differing.push(path);
        } else {
            added.installed.push(files::put(&path, text, 0o644)?);
        }
    }
    Ok(added)
}

/// Removes the skills from the project at `root`, or with `None` from the user's own folders.
/// Returns the files that were removed.
pub fn uninstall(root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let paths = existing_copies(&files_of_skills(root)?)?;
    for path in &paths {
        files::optional(fs_err::remove_file(path))?;
        // The skill's folder is removed too, unless the user keeps something else in it.
        let _ = path.parent().map(std::fs::remove_dir);
    }
    Ok(paths)
}

/// The path of every skill file, with the text that belongs in it.
fn files_of_skills(root: Option<&Path>) -> Result<Vec<(PathBuf, &'static str)>> {
    let folder = |reviewer: Reviewer| {
        let profile = reviewer.profile();
        match (root, profile.uses_shared_skills) {
            (Some(root), true) => Some(root.join(SHARED_SKILLS)),
            (Some(root), false) => Some(root.join(profile.project_skills)),
            (None, true) => Some(std::env::home_dir()?.join(SHARED_SKILLS)),
            (None, false) => Some(profile.home_dir()?.join("skills")),
        }
    };
    let mut folders = Vec::new();
    for reviewer in Reviewer::built_in() {
        let folder = folder(reviewer).context("HOME is not set")?;
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    let in_folder =
        |folder: &PathBuf| SKILLS.map(|(name, text)| (folder.join(name).join("SKILL.md"), text));
    Ok(folders.iter().flat_map(in_folder).collect())
}

/// The paths that already hold a copy of rubber-duck's skill. Any other file at one of the paths is
/// an error.
fn existing_copies(skills: &[(PathBuf, &str)]) -> Result<Vec<PathBuf>> {
    let mut installed = Vec::new();
    for (path, _) in skills {
        if files::optional(path.symlink_metadata())?.is_none() {
            continue;
        }
        if !String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(SIGNATURE) {
            return Err(refuse(hooks::not_ours(path.display()), "move that skill aside first"));
        }
        installed.push(path.clone());
    }
    Ok(installed)
}
