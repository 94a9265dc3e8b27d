//! Reads a repository's hooks and the files of its hook manager into a `HookSetup`.
//!
//! This file does the reading, so that `setup` can make its decisions without touching the disk.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::manager::HookManager;
use super::setup::{HookSetup, ManagerSetup, only_one_ref};
use super::{HookEvent, HookFile};
use crate::base::error::{Failure, Result, refuse};
use crate::base::text;
use crate::git::Repo;
use crate::sys::{files, process};

const PRE_COMMIT_FILE: &str = ".pre-commit-config.yaml";
const LEFTHOOK_STEMS: [&str; 3] = ["lefthook", ".lefthook", ".config/lefthook"];

/// Reads everything that decides what git runs for this event.
pub fn survey(repo: &Repo, event: HookEvent) -> Result<HookSetup> {
    let hooks_path = repo.hooks_path()?;
    let path = hooks_path.directory.as_ref().map(|directory| directory.join(event.name()));
    let root = repo.root.clone();
    let mut setup = HookSetup {
        event,
        root: repo.root.clone(),
        hooks_path,
        hook: path.as_deref().and_then(read_hook_file),
        legacy: None,
        set_aside: displaced_hooks(repo, event, path.as_deref()),
        config_hooks: repo.config_hooks(event.name())?,
        managed: None,
        can_run: Box::new(move |program| {
            if program.contains('/') {
                return is_executable(&root.join(program));
            }
            process::find(program).is_some()
        }),
    };
    // pre-commit runs the `.legacy` file, so a hook that it has renamed to that is not displaced.
    if let Some(path) = setup.legacy_path() {
        setup.legacy = read_hook_file(&path);
        setup.set_aside.retain(|hook| hook.path != path);
    }
    setup.managed = find_manager(&setup);
    Ok(setup)
}

/// Returns a warning if our hook starts another binary than this one, such as one that an earlier
/// install left behind. That binary may be unable to read our ledger, and would then keep the gate
/// shut whatever is reviewed.
pub fn stale_binary(setup: &HookSetup) -> Option<Failure> {
    let program = super::program_of(&setup.own_hook()?.text)?;
    let path = Path::new(&program);
    if !is_executable(path) || is_this_binary(path) {
        return None;
    }
    let reason = format!("the hook runs another rubber-duck than this one: {program}");
    Some(refuse(reason, setup.event.install_command()))
}

/// For a push gate that runs as an entry of pre-commit's config, and so sees only the first ref of
/// a push. Returns that problem, unless another working hook gives the gate the whole push.
pub fn blind_spot(repo: &Repo) -> Result<Option<Failure>> {
    let entry = survey(repo, HookEvent::PrePush)?.best_entry();
    let sees_all = entry.is_some_and(|entry| entry.fault.is_none() && entry.blind_spot.is_none());
    Ok((!sees_all).then(only_one_ref))
}

pub fn is_this_binary(path: &Path) -> bool {
    let this = std::env::current_exe().and_then(|this| this.canonicalize());
    matches!((this, path.canonicalize()), (Ok(this), Ok(other)) if this == other)
}

/// Returns `None` only if nothing is at `path`. Something unreadable, such as a dangling symlink,
/// gives an empty text. A compiled hook is decoded lossily.
fn read_hook_file(path: &Path) -> Option<HookFile> {
    path.symlink_metadata().ok()?;
    let bytes = files::open_regular(path).and_then(|_| std::fs::read(path)).unwrap_or_default();
    let text = text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
    Some(HookFile { path: path.to_owned(), text, is_executable: is_executable(path) })
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Finds our hooks other than the one at `active`, which is where git looks. pre-commit renames an
/// existing hook to `.legacy`, lefthook renames it to `.old`, and husky points git at another
/// directory.
fn displaced_hooks(repo: &Repo, event: HookEvent, active: Option<&Path>) -> Vec<HookFile> {
    let usual = repo.common_dir.join("hooks").join(event.name());
    let renamed = ["legacy", "old"].map(|ending| active.unwrap_or(&usual).with_extension(ending));
    let is_active =
        active.is_some_and(|path| path.canonicalize().ok() == usual.canonicalize().ok());
    let hooks = renamed.into_iter().chain((!is_active).then_some(usual));
    hooks
        .filter_map(|path| read_hook_file(&path))
        .filter(|hook| super::is_own_script(&hook.text, event))
        .collect()
}

/// The manager that git starts, or else the first one whose configuration is in the work tree.
fn find_manager(setup: &HookSetup) -> Option<ManagerSetup> {
    let directory = setup.hooks_path.directory.as_deref();
    // Husky generates its hooks in a folder `_`, beside the user's own scripts.
    let husky_folder = directory.filter(|path| path.ends_with("_")).and_then(Path::parent);
    let started = started_manager(setup, husky_folder.is_some());

    let usual_folder = setup.root.join(".husky");
    let folder = husky_folder.unwrap_or(&usual_folder);
    let paths = |manager| match manager {
        HookManager::Husky => vec![folder.join(setup.event.name())],
        HookManager::Lefthook => lefthook_files(&setup.root),
        HookManager::PreCommit => vec![setup.root.join(PRE_COMMIT_FILE)],
    };
    let is_configured = |manager: &HookManager| match manager {
        HookManager::Husky => folder.is_dir(),
        _ => paths(*manager).iter().any(|path| path.exists()),
    };
    let all = [HookManager::Husky, HookManager::Lefthook, HookManager::PreCommit];
    let manager = started.or_else(|| all.into_iter().find(is_configured))?;

    let paths = paths(manager);
    let files: Vec<HookFile> = paths
        .iter()
        .filter(|path| !is_other_format(path))
        .filter_map(|path| read_hook_file(path))
        .collect();
    let path = match files.first() {
        Some(file) => file.path.clone(),
        // Lefthook is configured in another format than YAML. See `is_other_format`.
        None if paths.iter().any(|path| path.exists()) => setup.root.join("lefthook-local.yml"),
        None => paths.into_iter().next()?,
    };
    let switch = std::env::var(manager.switch_variable()).unwrap_or_default();
    let is_switched_off = manager.is_switched_off(&switch, setup.event);
    Some(ManagerSetup { manager, path, files, is_generated: started.is_some(), is_switched_off })
}

/// The manager that a hook file or a hook in git's config starts.
fn started_manager(setup: &HookSetup, is_in_husky_folder: bool) -> Option<HookManager> {
    if let Some(hook) = &setup.hook
        && !super::is_own_script(&hook.text, setup.event)
    {
        if is_in_husky_folder {
            return Some(HookManager::Husky);
        }
        if let Some(manager) = HookManager::called_by(&hook.text) {
            return Some(manager);
        }
    }
    let mut enabled = setup.config_hooks.iter().filter(|hook| hook.disabled_by.is_none());
    enabled.find_map(|hook| HookManager::called_by(&hook.command))
}

/// Every path from which lefthook reads its configuration, the shared files before the personal
/// ones.
fn lefthook_files(root: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for personal in ["", "-local"] {
        for stem in LEFTHOOK_STEMS {
            let endings = ["yml", "yaml", "toml", "json", "jsonc"];
            paths.extend(endings.map(|ending| root.join(format!("{stem}{personal}.{ending}"))));
        }
    }
    paths
}

/// Whether the file is in another format than YAML. The lines that we suggest are YAML, so they
/// then go into `lefthook-local.yml`, which lefthook merges with a shared file of any format.
fn is_other_format(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending != "yml" && ending != "yaml")
}
