//! `install skill` and `uninstall skill`.

use std::path::{Path, PathBuf};

use crate::config::criteria::SHARED_SKILLS;
use crate::domain::error::{Context, Result, refuse};
use crate::domain::hooks::own::{self, SIGNATURE};
use crate::reviewer::Reviewer;
use crate::sys::files;

const SKILL: &str = include_str!("../../../plugin/skills/rubber-duck-review/SKILL.md");
const SKILL_NAME: &str = "rubber-duck-review";

/// Writes the skill for the project at `root`, or else for the user, and gives its files.
pub fn install(root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let paths = paths(root)?;
    installed(&paths)?;
    paths.iter().try_for_each(|path| super::put(path, SKILL, 0o644))?;
    Ok(paths)
}

/// The files that were removed.
pub fn uninstall(root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let paths = installed(&paths(root)?)?;
    for path in &paths {
        files::optional(fs_err::remove_file(path))?;
        // The skill's folder goes too, unless the user keeps something in it.
        let _ = path.parent().map(std::fs::remove_dir);
    }
    Ok(paths)
}

fn paths(root: Option<&Path>) -> Result<Vec<PathBuf>> {
    let folder = |reviewer: Reviewer| {
        let profile = reviewer.profile();
        match (root, profile.uses_shared_skills) {
            (Some(root), true) => Some(root.join(SHARED_SKILLS)),
            (Some(root), false) => Some(root.join(profile.project_skills)),
            (None, true) => Some(std::env::home_dir()?.join(SHARED_SKILLS)),
            (None, false) => Some(profile.home_dir()?.join("skills")),
        }
    };
    let mut paths = Vec::new();
    for reviewer in Reviewer::built_in() {
        let path = folder(reviewer).context("HOME is not set")?.join(SKILL_NAME).join("SKILL.md");
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// The paths at which our skill is; somebody else's is an error.
fn installed(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut installed = Vec::new();
    for path in paths {
        if files::optional(path.symlink_metadata())?.is_none() {
            continue;
        }
        if !String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(SIGNATURE) {
            return Err(refuse(own::not_ours(path.display()), "move that skill aside first"));
        }
        installed.push(path.clone());
    }
    Ok(installed)
}
