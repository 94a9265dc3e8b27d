//! The commits that a clone had at its very first `install hook`.
//!
//! Nobody could have had them gated, so a first push takes them without a review. The mark is made once
//! and never moves. Otherwise `install hook` would be a way to get any commit past the gate.
//!
//! When the gate last ran as each hook. That shows whether somebody else's script really gets to it.

use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use jiff::Timestamp;
use nix::libc;

use super::HookEvent;
use super::survey::survey;
use crate::base::error::{Context, Result};
use crate::change::Oid;
use crate::git::Repo;
use crate::sys::files;

/// Makes the mark, unless there is one. Call it before a hook is written.
pub fn mark_first_install(repo: &Repo) -> Result<()> {
    if first_install_file(repo).symlink_metadata().is_ok() {
        return Ok(());
    }
    // Earlier releases made no mark. If one of them installed the gate, nothing tells which commits
    // came before that, so none counts.
    let tips = if has_had_gate(repo)? { Vec::new() } else { repo.all_tips()? };
    write(repo, &tips)
}

/// As `mark`, but only in a clone that has had the gate. Call it before a hook is removed, since that hook
/// may be the only sign of an earlier release's install.
pub fn mark_first_install_if_gated(repo: &Repo) -> Result<()> {
    if has_had_gate(repo)? { mark_first_install(repo) } else { Ok(()) }
}

/// The latest of those commits. A mark that is missing or damaged excuses none.
pub fn tips_at_first_install(repo: &Repo) -> Vec<Oid> {
    let mut text = String::new();
    let _ = files::open_regular(&first_install_file(repo))
        .and_then(|mut file| file.read_to_string(&mut text));
    text.lines().filter_map(Oid::parse).collect()
}

fn has_had_gate(repo: &Repo) -> Result<bool> {
    for event in HookEvent::ALL {
        let setup = survey(repo, event)?;
        if setup.best_wire().is_some()
            || !setup.set_aside.is_empty()
            || last_run(repo, event).is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn write(repo: &Repo, tips: &[Oid]) -> Result<()> {
    let (folder, path) = (state_folder(repo), first_install_file(repo));
    let write = || -> std::io::Result<()> {
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().prefix(".new-").tempfile_in(&folder)?;
        file.write_all(String::from_iter(tips.iter().map(|tip| format!("{tip}\n"))).as_bytes())?;
        match file.persist_noclobber(&path) {
            // Another install may have been quicker.
            Err(error) if !path.exists() => Err(error.into()),
            _ => Ok(()),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn first_install_file(repo: &Repo) -> PathBuf {
    state_folder(repo).join("first-install")
}

/// Notes that the gate runs now. This is on the path of every commit, so it does not wait for the
/// disk, and it gives up quietly where it cannot write, as in a read-only git directory.
pub fn note_run(repo: &Repo, event: HookEvent) {
    let _ = std::fs::create_dir(state_folder(repo));
    let mut options = std::fs::File::options();
    // A FIFO in the file's place must not hang the commit, nor a link lead the write elsewhere.
    options
        .write(true)
        .create(true)
        .truncate(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW);
    if let Ok(mut file) = options.open(last_run_file(repo, event)) {
        let _ = file.write_all(format!("{:.0}\n", Timestamp::now()).as_bytes());
    }
}

pub fn last_run(repo: &Repo, event: HookEvent) -> Option<Timestamp> {
    files::read_text(&last_run_file(repo, event), "time").ok()?.trim().parse().ok()
}

fn last_run_file(repo: &Repo, event: HookEvent) -> PathBuf {
    state_folder(repo).join(format!("last-{}", event.name()))
}

/// The folder of the ledger, which all worktrees share. A file there must not be named `*.json`, or
/// it is taken for a ledger of format 1.
pub fn state_folder(repo: &Repo) -> PathBuf {
    repo.common_dir.join("rubber-duck")
}
