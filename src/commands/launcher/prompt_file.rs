//! Which prompt files a launch accepts.
//!
//! A predictable path in a shared directory lets another agent replace the prompt before it
//! is read, so the file must be in a minted directory or in the work tree under review.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::libc;

use crate::base::error::{Result, refuse};
use crate::git::Repo;
use crate::run::scratch;
use crate::sys::files;

const HINT: &str =
    "run `rubber-duck prepare <section>` and write the prompt to the path that it prints";

pub fn read(path: &Path) -> Result<String> {
    let name = format!("prompt file {}", path.display());
    let absolute = std::path::absolute(path).map_err(|error| files::unreadable(&name, &error))?;
    let directory = absolute.parent().unwrap_or(&absolute);
    if !scratch::is_prompt_dir(directory) && !is_in_work_tree(directory)? {
        let message = "prompt file must live in a directory minted by `rubber-duck prepare`, or in the git work tree under review";
        return Err(refuse(format!("{message}: {}", path.display()), HINT));
    }
    let linked =
        || refuse(format!("{name} must be a regular file, not a symlink or hard link"), HINT);
    // Checked on the open file, so that it cannot be swapped between the check and the read.
    let file = match File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
    {
        Ok(file) => file,
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return Err(linked()),
        Err(error) => return Err(files::unreadable(&name, &error)),
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.nlink() > 1 {
        return Err(linked());
    }
    let prompt = files::read_text_from(file, &name)?;
    if prompt.trim().is_empty() {
        return Err(refuse(
            format!("prompt file is empty: {}", path.display()),
            "write the review request into it first",
        ));
    }
    Ok(prompt)
}

fn is_in_work_tree(directory: &Path) -> Result<bool> {
    let (Some(repo), Ok(directory)) = (Repo::find(Path::new("."))?, directory.canonicalize())
    else {
        return Ok(false);
    };
    Ok(directory.starts_with(&repo.root) && !directory.starts_with(&repo.git_dir))
}
