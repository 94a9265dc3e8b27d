//! `install` and `uninstall`: the hooks and the skill. Only our own files are ever replaced or
//! removed.

pub mod first_install;
pub mod hook;
pub mod last_run;
pub mod skill;
pub mod survey;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::domain::error::Result;
use crate::git::Repo;
use crate::sys::files;

/// The folder of the ledger, which all worktrees share. A file there must not be named `*.json`, or
/// it is taken for a ledger of format 1.
fn state_folder(repo: &Repo) -> PathBuf {
    repo.common_dir.join("rubber-duck")
}

fn put(path: &Path, content: &str, mode: u32) -> Result<()> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    files::replace(path, content.as_bytes())?;
    Ok(fs_err::set_permissions(path, std::fs::Permissions::from_mode(mode))?)
}
