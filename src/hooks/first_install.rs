//! The commits that a clone had at its very first `install hook`.
//!
//! Nobody could have had them gated, so a first push takes them without a review. The mark is made once
//! and never moves. Otherwise `install hook` would be a way to get any commit past the gate.

use std::io::{Read, Write};
use std::path::PathBuf;

use super::survey::survey;
use super::{HookEvent, last_run};
use crate::base::error::{Context, Result};
use crate::change::Oid;
use crate::git::Repo;
use crate::setup::state_folder;
use crate::sys::files;

/// Makes the mark, unless there is one. Call it before a hook is written.
pub fn mark(repo: &Repo) -> Result<()> {
    if path(repo).symlink_metadata().is_ok() {
        return Ok(());
    }
    // Earlier releases made no mark. If one of them installed the gate, nothing tells which commits
    // came before that, so none counts.
    let tips = if has_had_gate(repo)? { Vec::new() } else { repo.all_tips()? };
    write(repo, &tips)
}

/// As `mark`, but only in a clone that has had the gate. Call it before a hook is removed, since that hook
/// may be the only sign of an earlier release's install.
pub fn mark_if_gated(repo: &Repo) -> Result<()> {
    if has_had_gate(repo)? { mark(repo) } else { Ok(()) }
}

/// The latest of those commits. A mark that is missing or damaged excuses none.
pub fn tips(repo: &Repo) -> Vec<Oid> {
    let mut text = String::new();
    let _ = files::open_regular(&path(repo)).and_then(|mut file| file.read_to_string(&mut text));
    text.lines().filter_map(Oid::parse).collect()
}

fn has_had_gate(repo: &Repo) -> Result<bool> {
    for event in HookEvent::ALL {
        let setup = survey(repo, event)?;
        if setup.best_wire().is_some()
            || !setup.set_aside.is_empty()
            || last_run::read(repo, event).is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn write(repo: &Repo, tips: &[Oid]) -> Result<()> {
    let (folder, path) = (state_folder(repo), path(repo));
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

fn path(repo: &Repo) -> PathBuf {
    state_folder(repo).join("first-install")
}
