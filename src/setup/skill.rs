//! `install skill`, `uninstall skill`, and the skills of `init`.

use std::path::{Path, PathBuf};

use crate::base::error::{Context, Result, refuse};
use crate::config::criteria::SHARED_SKILLS;
use crate::hooks::{self, SIGNATURE};
use crate::reviewer::registry::Reviewer;
use crate::sys::files::{self, Installed};

const SKILLS: [(&str, &str); 2] = [
    ("rubber-duck-review", include_str!("../../plugin/skills/rubber-duck-review/SKILL.md")),
    (
        "rubber-duck-double-check",
        include_str!("../../plugin/skills/rubber-duck-double-check/SKILL.md"),
    ),
];

/// Writes the skills for the project at `root`, or else for the user, and gives their files.
pub fn install(root: Option<&Path>) -> Result<Vec<Installed>> {
    let files = files_of_skills(root)?;
    installed(&files)?;
    files.iter().map(|(path, text)| files::put(path, text, 0o644)).collect()
}

/// What `init` has done about the user's skills.
#[derive(Default)]
pub struct AddedSkills {
    pub installed: Vec<Installed>,
    /// The files that hold another text of our skill, and were left as they are.
    pub differing: Vec<PathBuf>,
}

/// Writes the skills that the user lacks. One with another text may be of an earlier release, or the user
/// may have edited it. We cannot tell which, so only `install` replaces it.
pub fn add_missing() -> Result<AddedSkills> {
    let files = files_of_skills(None)?;
    let loaded = installed(&files)?;
    let mut done = AddedSkills::default();
    for (path, text) in files {
        if loaded.contains(&path) && fs_err::read(&path)? != text.as_bytes() {
            done.differing.push(path);
        } else {
            done.installed.push(files::put(&path, text, 0o644)?);
        }
    }
    Ok(done)
}

/// The files that were removed.
pub fn uninstall(root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let paths = installed(&files_of_skills(root)?)?;
    for path in &paths {
        files::optional(fs_err::remove_file(path))?;
        // The skill's folder goes too, unless the user keeps something in it.
        let _ = path.parent().map(std::fs::remove_dir);
    }
    Ok(paths)
}

/// Each path, with what belongs there.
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

/// The paths at which our skill is; somebody else's is an error.
fn installed(skills: &[(PathBuf, &str)]) -> Result<Vec<PathBuf>> {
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
