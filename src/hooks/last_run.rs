//! When the gate last ran as each hook. That shows whether somebody else's script really gets to it.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use jiff::Timestamp;
use nix::libc;

use super::HookEvent;
use crate::git::Repo;
use crate::setup::state_folder;
use crate::sys::files;

/// Notes that the gate runs now. This is on the path of every commit, so it does not wait for the
/// disk, and it gives up quietly where it cannot write, as in a read-only git directory.
pub fn note(repo: &Repo, event: HookEvent) {
    let _ = std::fs::create_dir(state_folder(repo));
    let mut options = std::fs::File::options();
    // A FIFO in the file's place must not hang the commit, nor a link lead the write elsewhere.
    options
        .write(true)
        .create(true)
        .truncate(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW);
    if let Ok(mut file) = options.open(path(repo, event)) {
        let _ = file.write_all(format!("{:.0}\n", Timestamp::now()).as_bytes());
    }
}

pub fn read(repo: &Repo, event: HookEvent) -> Option<Timestamp> {
    files::read_text(&path(repo, event), "time").ok()?.trim().parse().ok()
}

fn path(repo: &Repo, event: HookEvent) -> PathBuf {
    state_folder(repo).join(format!("last-{}", event.name()))
}
