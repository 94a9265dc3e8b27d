//! `install hook` and `uninstall hook`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::setup::{HookSetup, Placement};
use super::survey::{is_this_binary, survey};
use super::{HookEvent, manager, marks};
use crate::base::error::{Context, Failure, Result};
use crate::git::{Repo, jj};
use crate::sys::files::{self, Installed};
use crate::sys::process;

#[derive(Default)]
pub struct HookInstallation {
    /// The places that hold our own hooks.
    pub installed: Vec<Installed>,
    /// The places that named the gate already.
    pub found: Vec<String>,
    pub notes: Vec<String>,
    /// Why an event still has no gate, and what to do about it.
    pub refusals: Vec<Failure>,
    /// What the user pastes where the refusals say. It may be empty.
    pub block: String,
}

#[derive(Default)]
pub struct HookRemoval {
    pub removed: Vec<String>,
    /// What still names the gate, because it is somebody else's.
    pub refusals: Vec<Failure>,
}

/// Does what can be done for each event, whatever stands in the way of another. `is_direct` passes
/// over a manager that git does not start, as a contributor who does not use it wants.
pub fn install(repo: &Repo, events: &[HookEvent], is_direct: bool) -> Result<HookInstallation> {
    marks::mark_first_install(repo)?;
    let (mut done, mut additions) = (HookInstallation::default(), Vec::new());
    for &event in events {
        let mut setup = survey(repo, event)?;
        setup.managed.take_if(|managed| is_direct && !managed.is_generated);
        let written = match setup.placement() {
            Ok(Placement::File(path)) => write_script(repo, event, &path),
            Ok(Placement::GitConfig) => write_config(repo, event),
            Ok(Placement::AlreadyThere(wire)) => {
                done.found.push(wire.through);
                done.notes.extend(notes(&setup));
                continue;
            }
            Ok(Placement::ByHand(addition)) => {
                additions.push(addition);
                continue;
            }
            Err(refusal) => Err(refusal),
        };
        match written {
            Ok(place) => {
                done.installed.push(place);
                done.notes.extend(notes(&survey(repo, event)?));
            }
            Err(refusal) => done.refusals.push(refusal),
        }
    }
    let (block, refusals) = manager::instructions(&additions);
    done.block = block;
    done.refusals.extend(refusals);
    // Much holds for both events, such as a setting that switches all hooks off.
    done.refusals.dedup();
    done.notes.extend(jj::note(&repo.root));
    let mut said = HashSet::new();
    done.notes.retain(|note| said.insert(note.clone()));
    Ok(done)
}

pub fn uninstall(repo: &Repo, events: &[HookEvent]) -> Result<HookRemoval> {
    marks::mark_first_install_if_gated(repo)?;
    let mut done = HookRemoval::default();
    for &event in events {
        let setup = survey(repo, event)?;
        for hook in setup.own_hook().into_iter().chain(&setup.set_aside) {
            files::optional(fs_err::remove_file(&hook.path))?;
            done.removed.push(hook.path.display().to_string());
        }
        if setup.has_own_config_hook() && repo.remove_config_hook(&super::config_name(event))? {
            done.removed.push(config_place(event));
        }
        done.refusals.extend(survey(repo, event)?.remainder());
    }
    Ok(done)
}

fn write_script(repo: &Repo, event: HookEvent, path: &Path) -> Result<Installed> {
    files::put(path, &super::own_script(event, program(repo, path)?.as_deref()), 0o755)
}

fn write_config(repo: &Repo, event: HookEvent) -> Result<Installed> {
    repo.add_config_hook(&super::config_name(event), event.name(), &super::config_command(event))?;
    Ok(Installed { place: config_place(event), is_new: true })
}

fn config_place(event: HookEvent) -> String {
    format!("hook.{} in git's config", super::config_name(event))
}

/// The path of this binary, unless the hook lies in a work tree and may be committed.
fn program(repo: &Repo, hook: &Path) -> Result<Option<PathBuf>> {
    let directory = hook.parent().unwrap_or(hook);
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
    let main_tree = if repo.common_dir.ends_with(".git") { repo.common_dir.parent() } else { None };
    let is_in_a_tree =
        main_tree.into_iter().chain([&*repo.root]).any(|tree| directory.starts_with(tree));
    if is_in_a_tree && !directory.starts_with(&repo.common_dir) {
        return Ok(None);
    }
    let program = lasting_path()?;
    program.to_str().context("the path of this binary is not UTF-8")?;
    Ok(Some(program))
}

/// This binary, by its link on PATH if it has one. An upgrade may put the new binary somewhere
/// else and keep the old one, but it moves the link.
fn lasting_path() -> Result<PathBuf> {
    match process::find("rubber-duck") {
        Some(link) if is_this_binary(&link) => Ok(link),
        _ => Ok(std::env::current_exe()?),
    }
}

/// What the user should know of a gate that is in place.
fn notes(setup: &HookSetup) -> Vec<String> {
    let mut notes = Vec::new();
    if setup.own_hook().is_some() {
        if setup.hooks_path.is_shared() {
            let shared =
                "core.hooksPath is set globally, so the gate runs in your other repositories too";
            notes.push(shared.to_owned());
        }
        // pre-commit goes on running a push hook that it finds, and that is where we want ours.
        let rival =
            setup.managed.iter().filter(|managed| managed.manager.tells_all_of(setup.event));
        notes.extend(rival.filter(|managed| !managed.is_generated).map(|managed| {
            let name = managed.manager.name();
            format!("{name} may displace this hook; run `rubber-duck doctor` after setting it up")
        }));
    }
    let Some(wire) = setup.best_wire() else { return notes };
    if !wire.is_ours {
        notes.push("to be sure that the gate works there, commit or push once; `rubber-duck doctor` then says when it last ran".to_owned());
    }
    if let Some(Failure { reason, hint: Some(cure), .. }) = wire.fault.or(wire.off_here) {
        notes.push(format!("{reason}: {cure}"));
    }
    notes
}
