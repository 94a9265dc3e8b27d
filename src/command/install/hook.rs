//! `install hook` and `uninstall hook`.

use std::path::{Path, PathBuf};

use super::survey::{is_this_binary, survey};
use crate::domain::error::{Context, Failure, Result};
use crate::domain::hooks::setup::{HookSetup, Placement};
use crate::domain::hooks::{HookEvent, own};
use crate::git::Repo;
use crate::sys::{files, process};

pub enum HookOutcome {
    /// The gate is in `place`: put there now, or found there.
    InPlace { place: String, is_new: bool, notes: Vec<String> },
    /// The user adds these lines to a manager's file, as the refusal says.
    ByHand { refusal: Failure, lines: String },
}

pub struct HookRemoval {
    pub removed: Vec<String>,
    /// What is left, because it is somebody else's.
    pub refusal: Option<Failure>,
}

/// `is_direct` passes over a manager that git does not start, as a contributor who does not use it wants.
pub fn install(repo: &Repo, event: HookEvent, is_direct: bool) -> Result<HookOutcome> {
    let mut setup = survey(repo, event)?;
    setup.managed.take_if(|managed| is_direct && !managed.is_generated);
    let (place, is_new) = match setup.placement()? {
        Placement::ByHand { refusal, lines } => return Ok(HookOutcome::ByHand { refusal, lines }),
        Placement::AlreadyThere(wire) => (wire.through, false),
        Placement::File(path) => {
            super::put(&path, &own::script(event, program(repo, &path)?.as_deref()), 0o755)?;
            (path.display().to_string(), true)
        }
        Placement::GitConfig => {
            repo.add_config_hook(&own::config_name(event), event, &own::config_command(event))?;
            (config_place(event), true)
        }
    };
    Ok(HookOutcome::InPlace { place, is_new, notes: notes(&survey(repo, event)?) })
}

pub fn uninstall(repo: &Repo, event: HookEvent) -> Result<HookRemoval> {
    let setup = survey(repo, event)?;
    let mut removed = Vec::new();
    for hook in setup.own_hook().into_iter().chain(&setup.set_aside) {
        files::optional(fs_err::remove_file(&hook.path))?;
        removed.push(hook.path.display().to_string());
    }
    if setup.has_own_config_hook() && repo.remove_config_hook(&own::config_name(event))? {
        removed.push(config_place(event));
    }
    let left = survey(repo, event)?;
    let mut refusal = left.remainder();
    if refusal.is_none() && removed.is_empty() {
        refusal = left.foreign_hook();
    }
    Ok(HookRemoval { removed, refusal })
}

fn config_place(event: HookEvent) -> String {
    format!("hook.{} in git's config", own::config_name(event))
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
                "core.hooksPath is set globally, so this hook gates your other repositories too";
            notes.push(shared.to_owned());
        }
        notes.extend(setup.managed.iter().map(|managed| {
            let name = managed.manager.name();
            format!("{name} may displace this hook; run `rubber-duck doctor` after setting it up")
        }));
    }
    if let Some(Failure { reason, hint: Some(cure), .. }) =
        setup.best_wire().and_then(|wire| wire.fault.or(wire.off_here))
    {
        notes.push(format!("{reason}: {cure}"));
    }
    notes
}
