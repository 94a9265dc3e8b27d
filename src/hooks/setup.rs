//! Decides what one event's hooks mean for the gate. `survey` has read them, so this file is pure.
//!
//! It answers two questions. `placement` tells `install hook` where the gate belongs. `best_entry`
//! tells whether a hook already mentions the gate, and what keeps git from running it. For example,
//! `lefthook.yml` may list the gate while nobody has run `lefthook install` in this clone.

use std::path::{Path, PathBuf};

use super::manager::{Addition, HookManager, position_in_script};
use super::{HookEvent, HookFile, quoted};
use crate::base::error::{Failure, Result, refuse};
use crate::git::hooks::{ConfigHook, HooksPath};

/// Everything that decides what git runs for one event in one repository.
pub struct HookSetup {
    pub event: HookEvent,
    pub root: PathBuf,
    pub hooks_path: HooksPath,
    /// The hook file that git finds for the event.
    pub hook: Option<HookFile>,
    /// The file `<event>.legacy`, if pre-commit generated `hook`. pre-commit runs that file first,
    /// and gives it all of git's input.
    pub legacy: Option<HookFile>,
    /// Our own hooks that never run, because a manager has renamed them or git no longer looks in
    /// `.git/hooks`.
    pub set_aside: Vec<HookFile>,
    pub config_hooks: Vec<ConfigHook>,
    pub managed: Option<ManagerSetup>,
    /// Whether a program, given by its name or its path, can be started. It is a function so that
    /// this file need not touch the disk.
    pub can_run: Box<dyn Fn(&str) -> bool>,
}

/// The hook manager that this repository uses, and its files.
pub struct ManagerSetup {
    pub manager: HookManager,
    /// The file in which the gate belongs. It need not exist.
    pub path: PathBuf,
    /// The manager's files for this event that exist.
    pub files: Vec<HookFile>,
    /// Whether git has a hook that starts the manager.
    pub is_generated: bool,
    /// Whether a variable such as `HUSKY=0` switches the manager off in this shell.
    pub is_switched_off: bool,
}

/// A hook file, a manager's file or a hook in git's config that mentions the gate. Each of its
/// problems is a `Failure` whose hint says how to fix it.
pub struct HookEntry {
    /// The file's path, or the key in git's config, for printing.
    pub location: String,
    /// Whether `install hook` wrote it. Only then do we know that it runs the gate, and fails when
    /// the gate is shut.
    pub is_ours: bool,
    /// Why the user's ordinary git does not run the gate through this entry, such as a hook file
    /// that is not executable.
    pub fault: Option<Failure>,
    /// Why git does not run it from this shell, such as `HUSKY=0`.
    pub off_in_this_shell: Option<Failure>,
    /// What the gate does not get to see through this entry.
    pub blind_spot: Option<Failure>,
}

/// What `install hook` should do for one event.
pub enum Placement {
    /// Nothing, since somebody else's file or config already has the gate.
    AlreadyThere(HookEntry),
    /// Write our hook to this file, or renew it there.
    File(PathBuf),
    /// Add a hook to git's config.
    GitConfig,
    /// Tell the user what to add to a file that we did not write.
    ByHand(Addition),
}

impl HookSetup {
    /// Decides where the gate belongs. It fails if the user must fix something first.
    pub fn placement(&self) -> Result<Placement> {
        if let Some(hook) = self.own_hook() {
            return Ok(Placement::File(hook.path.clone()));
        }
        if let Some(hook) = self.scripts().find(|hook| hook.text.contains(super::SIGNATURE)) {
            let hint = "it was edited by hand: remove it to get a new one, or see with \
                        `rubber-duck doctor` when the gate last ran";
            return Err(refuse(super::not_ours(hook.path.display()), hint));
        }
        if let Some(entry) = self.best_entry().filter(|entry| entry.blind_spot.is_none()) {
            return match entry.fault {
                Some(fault) => Err(fault),
                None => Ok(Placement::AlreadyThere(entry)),
            };
        }
        if self.hooks_path.directory.is_none() && self.config_hooks.is_empty() {
            return Err(self.switched_off());
        }
        if let Some(managed) = self.manager_in_charge() {
            return Ok(Placement::ByHand(self.addition_for(managed)));
        }
        // Our hook goes into pre-commit's `.legacy` file, into git's config if that has hooks
        // already, or else into the usual file. If a script is there already, the user adds to it.
        let (script, path) = match self.legacy_path() {
            Some(path) => (&self.legacy, Some(path)),
            None if !self.config_hooks.is_empty() => (&self.hook, None),
            None => {
                let directory = self.hooks_path.directory.as_ref();
                (&self.hook, directory.map(|directory| directory.join(self.event.name())))
            }
        };
        Ok(match (script, path) {
            (Some(foreign), _) => Placement::ByHand(self.addition_to(foreign)),
            (None, Some(path)) => Placement::File(path),
            (None, None) => Placement::GitConfig,
        })
    }

    /// The manager in whose file the gate belongs. There is none if git runs somebody's own hook in
    /// place of the generated one, or if the manager would hide a part of a push from the gate.
    fn manager_in_charge(&self) -> Option<&ManagerSetup> {
        let managed = self.managed.as_ref()?;
        let is_started = managed.is_generated || self.hook.is_none();
        (is_started && managed.manager.reports_everything(self.event)).then_some(managed)
    }

    /// The path of the `legacy` script, which need not exist. `None` unless pre-commit generated
    /// the hook.
    pub fn legacy_path(&self) -> Option<PathBuf> {
        let hook = self.hook.as_ref()?;
        // `HookManager::called_by` would not do here. Another program may use pre-commit's command,
        // and yet not run the `.legacy` file.
        let is_pre_commits = hook.text.contains("# File generated by pre-commit");
        is_pre_commits.then(|| hook.path.with_extension("legacy"))
    }

    /// The hook files that run for the event.
    fn scripts(&self) -> impl Iterator<Item = &HookFile> {
        self.hook.iter().chain(&self.legacy)
    }

    /// The instructions for adding the gate to somebody else's script.
    fn addition_to(&self, script: &HookFile) -> Addition {
        Addition {
            event: self.event,
            reason: super::not_ours(script.path.display()),
            file: script.path.clone(),
            yaml: None,
            advice: format!(
                "{}; unless the hook has `set -e`, the command before the gate needs `|| exit` too",
                position_in_script(self.event)
            ),
        }
    }

    /// The instructions for adding the gate to a manager's file.
    fn addition_for(&self, managed: &ManagerSetup) -> Addition {
        let ManagerSetup { manager, path, .. } = managed;
        let file = managed.files.iter().find(|file| file.path == *path);
        let text = file.map_or("", |file| &file.text);
        let mut advice = manager.position_in_file(self.event).to_owned();
        if !managed.is_generated {
            advice += &format!(
                "; then run `{}`. If you do not use {}: `{} --direct`",
                manager.generate_command(self.event, self.relative(path)),
                manager.name(),
                self.event.install_command()
            );
        }
        Addition {
            event: self.event,
            reason: format!(
                "the {} hook is not installed: {} manages the hooks here",
                self.event.name(),
                manager.name()
            ),
            file: path.clone(),
            yaml: manager.yaml(self.event, self.relative(path), text),
            advice,
        }
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// Explains why the gate does not run, when there is no entry for it.
    pub fn absence(&self) -> Failure {
        let reason = match (self.set_aside.first(), self.manager_in_charge(), &self.hook) {
            _ if self.hooks_path.directory.is_none() => return self.switched_off(),
            (Some(own), ..) => format!("displaced: git does not run {}", own.path.display()),
            (None, Some(managed), _) => format!("not installed in {}", managed.path.display()),
            (None, None, Some(hook)) => {
                format!("{} does not mention the gate", hook.path.display())
            }
            (None, None, None) => "not installed".to_owned(),
        };
        refuse(reason, self.event.install_command())
    }

    fn switched_off(&self) -> Failure {
        let scope = self.hooks_path.scope.as_deref().unwrap_or("local");
        refuse(
            format!(
                "hooks are switched off: core.hooksPath is empty or /dev/null in git's {scope} config"
            ),
            format!("git config --{scope} --unset-all core.hooksPath"),
        )
    }

    /// Reports an entry that the user must remove by hand. `uninstall hook` asks after it has
    /// removed our own hooks.
    pub fn leftover_refusal(&self) -> Option<Failure> {
        let entry = self.entries().into_iter().next()?;
        Some(refuse(
            super::not_ours(&entry.location),
            format!("take `{}` out of it yourself", self.event.gate_command()),
        ))
    }

    /// The hook file for this event that we wrote, unless it was edited or displaced.
    pub fn own_hook(&self) -> Option<&HookFile> {
        self.scripts().find(|hook| super::is_own_script(&hook.text, self.event))
    }

    /// Whether git's config has our section, as we wrote it.
    pub fn has_own_config_hook(&self) -> bool {
        let name = super::config_name(self.event);
        self.config_hooks
            .iter()
            .any(|hook| hook.name == name && super::is_config_command(&hook.command, self.event))
    }

    /// The entry that comes closest to working, or `None` if nothing mentions the gate.
    pub fn best_entry(&self) -> Option<HookEntry> {
        let entries = self.entries().into_iter();
        entries.min_by_key(|entry| {
            [&entry.fault, &entry.blind_spot, &entry.off_in_this_shell].map(Option::is_some)
        })
    }

    /// Every place that mentions the gate for this event.
    fn entries(&self) -> Vec<HookEntry> {
        let mut entries = Vec::new();
        entries.extend(self.hook.iter().filter_map(|hook| self.script_entry(hook)));
        entries.extend(self.config_hooks.iter().filter_map(|hook| self.config_entry(hook)));
        if let Some((hook, legacy)) = self.hook.as_ref().zip(self.legacy.as_ref()) {
            // The `.legacy` file runs only if pre-commit's own hook does.
            let entry = self.script_entry(legacy);
            entries.extend(
                entry.map(|entry| HookEntry {
                    fault: not_executable(hook).or(entry.fault),
                    ..entry
                }),
            );
        }
        if let Some(managed) = &self.managed {
            entries
                .extend(managed.files.iter().filter_map(|file| self.managed_entry(managed, file)));
        }
        entries
    }

    fn script_entry(&self, hook: &HookFile) -> Option<HookEntry> {
        if !self.event.is_named_in(&hook.text) {
            return None;
        }
        let location = hook.path.display().to_string();
        let is_ours = super::is_own_script(&hook.text, self.event);
        let missing =
            is_ours.then(|| self.missing_binary(&location, super::program_of(&hook.text)));
        let fault = not_executable(hook).or(missing.flatten());
        Some(HookEntry {
            location,
            is_ours,
            fault,
            off_in_this_shell: self.off_in_shell(),
            blind_spot: None,
        })
    }

    fn config_entry(&self, hook: &ConfigHook) -> Option<HookEntry> {
        if !self.event.is_named_in(&hook.command) {
            return None;
        }
        let location = format!("hook.{}.command in git's config", hook.name);
        let is_ours = super::is_config_command(&hook.command, self.event);
        let disabled = hook.disabled_by.as_ref().map(|key| {
            let fix = format!("git config {} true", quoted(key.as_ref()));
            refuse(format!("it is switched off: {key} is false"), fix)
        });
        let missing = is_ours.then(|| self.missing_binary(&location, None));
        Some(HookEntry {
            location,
            is_ours,
            fault: disabled.or(missing.flatten()),
            off_in_this_shell: None,
            blind_spot: None,
        })
    }

    fn managed_entry(&self, managed: &ManagerSetup, file: &HookFile) -> Option<HookEntry> {
        if !self.event.is_named_in(&file.text) {
            return None;
        }
        let (manager, location) = (managed.manager, file.path.display().to_string());
        let fault = match &self.hook {
            Some(hook) if managed.is_generated => not_executable(hook),
            None if managed.is_generated => None,
            _ if self.hooks_path.directory.is_none() => Some(self.switched_off()),
            _ => Some(refuse(
                format!(
                    "{location} mentions the gate, but {} has not generated its hook",
                    manager.name()
                ),
                manager.generate_command(self.event, self.relative(&managed.path)),
            )),
        };
        let switched_off = managed.is_switched_off.then(|| {
            let switch = manager.switch_variable();
            refuse(format!("{switch} switches it off in this shell"), format!("unset {switch}"))
        });
        let off_in_shell = if self.hook.is_some() { self.off_in_shell() } else { None };
        let blind_spot = (!manager.reports_everything(self.event)).then(only_one_ref);
        Some(HookEntry {
            location,
            is_ours: false,
            fault,
            off_in_this_shell: off_in_shell.or(switched_off),
            blind_spot,
        })
    }

    /// Returns the problem if our hook would find no binary. The hook tries `program`, and then
    /// PATH.
    fn missing_binary(&self, location: &str, program: Option<String>) -> Option<Failure> {
        match program {
            _ if (self.can_run)("rubber-duck") => None,
            Some(program) if (self.can_run)(&program) => None,
            Some(program) => Some(refuse(
                format!("{location} runs {program}, which is gone"),
                self.event.install_command(),
            )),
            None => Some(refuse(
                format!("{location} runs rubber-duck, which is not on PATH"),
                "export PATH=<the directory of rubber-duck>:$PATH",
            )),
        }
    }

    /// Returns the problem if this shell's environment switches hook files off. Hooks in git's
    /// config still run then.
    fn off_in_shell(&self) -> Option<Failure> {
        self.hooks_path.is_off_in_shell.then(|| {
            refuse(
                "this shell switches hooks off, by setting core.hooksPath in the environment",
                "commit and push from another shell, or run `rubber-duck gate` before each commit",
            )
        })
    }
}

/// The problem of a push gate that is an entry in pre-commit's config.
pub fn only_one_ref() -> Failure {
    refuse(
        "pre-commit shows the gate only the first ref of a push, so it cannot check any other",
        HookEvent::PrePush.install_command(),
    )
}

fn not_executable(hook: &HookFile) -> Option<Failure> {
    (!hook.is_executable).then(|| {
        let reason = format!("{} is not executable", hook.path.display());
        refuse(reason, format!("chmod +x {}", quoted(&hook.path)))
    })
}
