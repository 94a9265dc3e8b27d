//! The work of `install hook` and `uninstall hook`.
//!
//! We write and remove only our own hooks. Where the gate belongs in somebody else's file, the
//! result tells the user what to add or to take out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::setup::{HookSetup, Placement};
use super::survey::{is_this_binary, survey};
use super::{HookEvent, manager, marks};
use crate::base::error::{Context, Failure, Result};
use crate::git::{Repo, jj};
use crate::sys::files::{self, Installed};
use crate::sys::process;

/// What `install` has done, and what is left for the user.
#[derive(Default)]
pub struct HookInstallation {
    /// The files and config sections that contain our own hooks.
    pub installed: Vec<Installed>,
    /// Other people's files and config keys that already mention the gate.
    pub found: Vec<String>,
    pub notes: Vec<String>,
    /// Why an event still has no gate, and what to do about it.
    pub refusals: Vec<Failure>,
    /// The text for the user to paste where the refusals say. It may be empty.
    pub block: String,
}

/// What `uninstall` has done, and what is left for the user.
#[derive(Default)]
pub struct HookRemoval {
    pub removed: Vec<String>,
    /// The places that still mention the gate, because we did not write them.
    pub refusals: Vec<Failure>,
}

/// Installs the gate for each event. A refusal for one event does not stop the other.
///
/// `is_direct` ignores a manager that the project configures but git does not start. That is for a
/// contributor who does not use the project's manager.
pub fn install(repo: &Repo, events: &[HookEvent], is_direct: bool) -> Result<HookInstallation> {
    marks::mark_first_install(repo)?;
    let (mut done, mut additions) = (HookInstallation::default(), Vec::new());
    for &event in events {
        let mut setup = survey(repo, event)?;
        setup.managed.take_if(|managed| is_direct && !managed.is_generated);
        let written = match setup.placement() {
            Ok(Placement::File(path)) => write_script(repo, event, &path),
            Ok(Placement::GitConfig) => write_config(repo, event),
            Ok(Placement::AlreadyThere(entry)) => {
                done.found.push(entry.location);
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
    // Both events often have the same problem, such as a setting that switches all hooks off.
    done.refusals.dedup();
    done.notes.extend(jj::note(&repo.root));
    let mut said = HashSet::new();
    done.notes.retain(|note| said.insert(note.clone()));
    Ok(done)
}

/// Removes our own hooks for each event, including those that a manager has displaced.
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
        done.refusals.extend(survey(repo, event)?.leftover_refusal());
    }
    Ok(done)
}

fn write_script(repo: &Repo, event: HookEvent, path: &Path) -> Result<Installed> {
    files::put(path, &super::own_script(event, program_for(repo, path)?.as_deref()), 0o755)
}

fn write_config(repo: &Repo, event: HookEvent) -> Result<Installed> {
    repo.add_config_hook(&super::config_name(event), event.name(), &super::config_command(event))?;
    Ok(Installed { place: config_place(event), is_new: true })
}

fn config_place(event: HookEvent) -> String {
    format!("hook.{} in git's config", super::config_name(event))
}

/// The path of this binary, to write into the hook. `None` if the hook lies in a work tree, since
/// it may then be committed and run on other machines.
fn program_for(repo: &Repo, hook: &Path) -> Result<Option<PathBuf>> {
    let directory = hook.parent().unwrap_or(hook);
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
    let main_tree = if repo.common_dir.ends_with(".git") { repo.common_dir.parent() } else { None };
    let is_in_a_tree =
        main_tree.into_iter().chain([&*repo.root]).any(|tree| directory.starts_with(tree));
    if is_in_a_tree && !directory.starts_with(&repo.common_dir) {
        return Ok(None);
    }
    let program = stable_path()?;
    program.to_str().context("the path of this binary is not UTF-8")?;
    Ok(Some(program))
}

/// The path of this binary, by its link on PATH if it has one. An upgrade may put the new binary
/// somewhere else and keep the old one, but it updates the link.
fn stable_path() -> Result<PathBuf> {
    match process::find("rubber-duck") {
        Some(link) if is_this_binary(&link) => Ok(link),
        _ => Ok(std::env::current_exe()?),
    }
}

/// What the user should know about a gate that is installed.
fn notes(setup: &HookSetup) -> Vec<String> {
    let mut notes = Vec::new();
    if setup.own_hook().is_some() {
        if setup.hooks_path.is_shared() {
            let shared =
                "core.hooksPath is set globally, so the gate runs in your other repositories too";
            notes.push(shared.to_owned());
        }
        // Setting a manager up later may displace our hook. pre-commit's push hook is the
        // exception: it keeps running the hook that it finds, and that is where we want the gate.
        let rival =
            setup.managed.iter().filter(|managed| managed.manager.reports_everything(setup.event));
        notes.extend(rival.filter(|managed| !managed.is_generated).map(|managed| {
            let name = managed.manager.name();
            format!("{name} may displace this hook; run `rubber-duck doctor` after setting it up")
        }));
    }
    let Some(entry) = setup.best_entry() else { return notes };
    if !entry.is_ours {
        notes.push("to be sure that the gate works there, commit or push once; `rubber-duck doctor` then says when it last ran".to_owned());
    }
    if let Some(Failure { reason, hint: Some(cure), .. }) = entry.fault.or(entry.off_in_this_shell)
    {
        notes.push(format!("{reason}: {cure}"));
    }
    notes
}
