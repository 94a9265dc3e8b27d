//! `install` and `uninstall`: the pre-commit hook and the skill. Only our own files are ever
//! replaced or removed.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::config::criteria::SHARED_SKILLS;
use crate::domain::error::{Context, Result, refuse};
use crate::git::Repo;
use crate::reviewer::Reviewer;
use crate::sys::files;

const SKILL: &str = include_str!("../../references/SKILL.md");
const SKILL_NAME: &str = "rubber-duck-review";
/// In both files, so that a later version knows them as ours.
const SIGNATURE: &str = "Installed by `rubber-duck install`";

/// A file that we put in place.
pub struct InstalledFile {
    pub path: PathBuf,
    content: String,
    mode: u32,
    /// What to do when somebody else's file is there.
    if_foreign: &'static str,
}

pub fn hook(repo: &Repo) -> Result<Vec<InstalledFile>> {
    let program = std::env::current_exe()?;
    let program =
        shlex::try_quote(program.to_str().context("the path of this binary is not UTF-8")?)?;
    // A GUI's PATH may lack the binary, and a binary that has moved must not open the gate.
    let content = format!(
        "#!/bin/sh\n# {SIGNATURE}; remove it with `rubber-duck uninstall hook`.\n\
         duck={program}\n[ -x \"$duck\" ] || duck=rubber-duck\nexec \"$duck\" gate\n"
    );
    let if_foreign = "add the line `rubber-duck gate || exit` to that hook yourself";
    Ok(vec![InstalledFile {
        path: repo.hooks_dir()?.join("pre-commit"),
        content,
        mode: 0o755,
        if_foreign,
    }])
}

/// The skill's files for the project at `root`, or else for the user.
pub fn skill(root: Option<&Path>) -> Result<Vec<InstalledFile>> {
    let folder = |reviewer: Reviewer| {
        let profile = reviewer.profile();
        match (root, profile.uses_shared_skills) {
            (Some(root), true) => Some(root.join(SHARED_SKILLS)),
            (Some(root), false) => Some(root.join(profile.project_skills)),
            (None, true) => Some(std::env::home_dir()?.join(SHARED_SKILLS)),
            (None, false) => Some(profile.home_dir()?.join("skills")),
        }
    };
    let item = |reviewer| {
        Ok(InstalledFile {
            path: folder(reviewer).context("HOME is not set")?.join(SKILL_NAME).join("SKILL.md"),
            content: SKILL.to_owned(),
            mode: 0o644,
            if_foreign: "move that skill aside first",
        })
    };
    Reviewer::all().map(item).collect()
}

impl InstalledFile {
    /// Whether our file is there; somebody else's is an error. A hook of ours that was
    /// extended by hand has become theirs.
    fn is_installed(&self) -> Result<bool> {
        if files::optional(self.path.symlink_metadata())?.is_none() {
            return Ok(false);
        }
        let present =
            String::from_utf8_lossy(&std::fs::read(&self.path).unwrap_or_default()).into_owned();
        let is_extended =
            self.mode & 0o100 != 0 && present.lines().count() != self.content.lines().count();
        if !present.contains(SIGNATURE) || is_extended {
            return Err(refuse(
                format!("{} is not ours, so it is left as it is", self.path.display()),
                self.if_foreign,
            ));
        }
        Ok(true)
    }
}

pub fn install(items: &[InstalledFile]) -> Result<()> {
    items.iter().try_for_each(|item| item.is_installed().map(drop))?;
    for item in items {
        fs_err::create_dir_all(item.path.parent().unwrap_or(&item.path))?;
        files::replace(&item.path, item.content.as_bytes())?;
        fs_err::set_permissions(&item.path, std::fs::Permissions::from_mode(item.mode))?;
    }
    Ok(())
}

/// The files that were removed.
pub fn uninstall(items: &[InstalledFile]) -> Result<Vec<&Path>> {
    let installed: Vec<bool> =
        items.iter().map(InstalledFile::is_installed).collect::<Result<_>>()?;
    let paths: Vec<&Path> = items
        .iter()
        .zip(installed)
        .filter(|(_, installed)| *installed)
        .map(|(item, _)| &*item.path)
        .collect();
    for path in &paths {
        files::optional(fs_err::remove_file(path))?;
        // The skill's folder goes too, unless the user keeps something in it.
        let _ =
            path.parent().filter(|folder| folder.ends_with(SKILL_NAME)).map(std::fs::remove_dir);
    }
    Ok(paths)
}
