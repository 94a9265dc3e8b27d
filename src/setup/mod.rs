//! `init`, `install` and `uninstall`: the hooks, the skill and a team's files. Only our own files are ever replaced or
//! removed.

pub mod doctor;
pub mod skill;
pub mod team;

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::git::Repo;
use crate::sys::files;

/// The folder of the ledger, which all worktrees share. A file there must not be named `*.json`, or
/// it is taken for a ledger of format 1.
pub fn state_folder(repo: &Repo) -> PathBuf {
    repo.common_dir.join("rubber-duck")
}

/// A place that now holds what we install.
pub struct Installed {
    pub place: String,
    /// It did not hold just that before.
    pub is_new: bool,
}

/// Writes the file, unless it has this content and mode already.
pub fn put(path: &Path, content: &str, mode: u32) -> Result<Installed> {
    let has_mode = path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o777 == mode);
    let is_new = !has_mode || fs_err::read(path)? != content.as_bytes();
    if is_new {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        files::replace(path, content.as_bytes())?;
        fs_err::set_permissions(path, std::fs::Permissions::from_mode(mode))?;
    }
    Ok(Installed { place: path.display().to_string(), is_new })
}
