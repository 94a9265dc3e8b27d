//! Two small records about the hooks, kept as files beside the ledger.
//!
//! `first-install` lists the tips of the clone's history at its very first `install hook`. The gate
//! could not have checked those commits, so the first push to an empty remote needs no review for
//! them. The file is written once and never updated. Otherwise running `install hook` again would
//! get any commit past the gate.
//!
//! `last-pre-commit` and `last-pre-push` hold the time at which the gate last ran as that hook. We
//! do not interpret other people's scripts, so this is how `doctor` shows that one really reaches
//! the gate.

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

/// Writes the `first-install` file, unless it exists. Call this before a hook is written.
pub fn mark_first_install(repo: &Repo) -> Result<()> {
    if first_install_file(repo).symlink_metadata().is_ok() {
        return Ok(());
    }
    // Earlier releases did not write the file. If one of them installed the gate, we cannot tell
    // which commits came before that, so none is exempt.
    let tips = if has_had_gate(repo)? { Vec::new() } else { repo.all_tips()? };
    write_first_install(repo, &tips)
}

/// As `mark_first_install`, but only in a clone that has had the gate. Call this before a hook is
/// removed, since that hook may be the only sign that an earlier release installed the gate.
pub fn mark_first_install_if_gated(repo: &Repo) -> Result<()> {
    if has_had_gate(repo)? { mark_first_install(repo) } else { Ok(()) }
}

/// The commits that `first-install` lists. If the file is missing or damaged, no commit is exempt.
pub fn tips_at_first_install(repo: &Repo) -> Vec<Oid> {
    let mut text = String::new();
    let _ = files::open_regular(&first_install_file(repo))
        .and_then(|mut file| file.read_to_string(&mut text));
    text.lines().filter_map(Oid::parse).collect()
}

/// Whether there is any sign that the gate is or was installed in this clone.
fn has_had_gate(repo: &Repo) -> Result<bool> {
    for event in HookEvent::ALL {
        let setup = survey(repo, event)?;
        if setup.best_entry().is_some()
            || !setup.set_aside.is_empty()
            || last_run(repo, event).is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn write_first_install(repo: &Repo, tips: &[Oid]) -> Result<()> {
    let (folder, path) = (state_folder(repo), first_install_file(repo));
    let write = || -> std::io::Result<()> {
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().prefix(".new-").tempfile_in(&folder)?;
        file.write_all(String::from_iter(tips.iter().map(|tip| format!("{tip}\n"))).as_bytes())?;
        match file.persist_noclobber(&path) {
            // If the file exists, another `install hook` has just written it, which is fine.
            Err(error) if !path.exists() => Err(error.into()),
            _ => Ok(()),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn first_install_file(repo: &Repo) -> PathBuf {
    state_folder(repo).join("first-install")
}

/// Records that the gate is running as this hook. This happens on every commit, so it does not wait
/// for the disk. It ignores errors, as in a read-only git directory.
pub fn note_run(repo: &Repo, event: HookEvent) {
    let _ = std::fs::create_dir(state_folder(repo));
    let mut options = std::fs::File::options();
    // A FIFO at this path must not hang the commit, and a symlink must not redirect the write.
    options
        .write(true)
        .create(true)
        .truncate(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW);
    if let Ok(mut file) = options.open(last_run_file(repo, event)) {
        let _ = file.write_all(format!("{:.0}\n", Timestamp::now()).as_bytes());
    }
}

/// When the gate last ran as this hook, if it ever did.
pub fn last_run(repo: &Repo, event: HookEvent) -> Option<Timestamp> {
    files::read_text(&last_run_file(repo, event), "time").ok()?.trim().parse().ok()
}

fn last_run_file(repo: &Repo, event: HookEvent) -> PathBuf {
    state_folder(repo).join(format!("last-{}", event.name()))
}

/// The ledger's folder, which all worktrees share. A file there must not be named `*.json`, or it
/// would be taken for a ledger of format 1.
fn state_folder(repo: &Repo) -> PathBuf {
    repo.common_dir.join("rubber-duck")
}
