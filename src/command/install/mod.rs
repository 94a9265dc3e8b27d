//! `install` and `uninstall`: the hooks and the skill. Only our own files are ever replaced or
//! removed.

pub mod hook;
pub mod skill;
pub mod survey;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::domain::error::Result;
use crate::sys::files;

fn put(path: &Path, content: &str, mode: u32) -> Result<()> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    files::replace(path, content.as_bytes())?;
    Ok(fs_err::set_permissions(path, std::fs::Permissions::from_mode(mode))?)
}
