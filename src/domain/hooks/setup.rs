//! One event's hooks in one repository, and where the gate belongs among them.

use std::path::{Path, PathBuf};

use super::manager::{HookManager, script_line, script_place};
use super::wire::Wire;
use super::{ConfigHook, HookEvent, HookFile, HooksPath, own};
use crate::domain::error::{Failure, Result, refuse};

pub struct HookSetup {
    pub event: HookEvent,
    pub root: PathBuf,
    pub hooks_path: HooksPath,
    /// The file that git finds for the event.
    pub hook: Option<HookFile>,
    /// Our own hooks that git does not find: renamed by a manager, or left in `.git/hooks`.
    pub set_aside: Vec<HookFile>,
    pub config_hooks: Vec<ConfigHook>,
    pub managed: Option<Managed>,
    /// Whether a program, by its name or its path, can be started.
    pub can_run: Box<dyn Fn(&str) -> bool>,
}

/// A manager that this repository uses.
pub struct Managed {
    pub manager: HookManager,
    /// The file in which the gate belongs. It need not exist.
    pub path: PathBuf,
    /// All of its files that exist.
    pub files: Vec<HookFile>,
    /// Whether git has a hook that starts it.
    pub is_generated: bool,
    /// Whether its variable switches it off in this shell.
    pub is_switched_off: bool,
}

/// What `install hook` is to do.
pub enum Placement {
    AlreadyThere(Wire),
    File(PathBuf),
    GitConfig,
    /// The user adds these lines to a manager's file, as the refusal says.
    ByHand {
        refusal: Failure,
        lines: String,
    },
}

impl HookSetup {
    pub fn placement(&self) -> Result<Placement> {
        if let Some(hook) = self.own_hook() {
            return Ok(Placement::File(hook.path.clone()));
        }
        if let Some(hook) = self.hook.as_ref().filter(|hook| hook.text.contains(own::SIGNATURE)) {
            let hint = "it was edited by hand: remove it to get a new one, or see with \
                        `rubber-duck doctor` when the gate last ran";
            return Err(refuse(own::not_ours(hook.path.display()), hint));
        }
        if let Some(wire) = self.best_wire() {
            return match wire.fault {
                Some(fault) => Err(fault),
                None => Ok(Placement::AlreadyThere(wire)),
            };
        }
        match (self.manager_in_charge(), &self.hook, &self.hooks_path.directory) {
            (_, _, None) if self.config_hooks.is_empty() => Err(self.switched_off()),
            (Some(managed), ..) => Ok(self.by_hand(managed)),
            (None, Some(hook), _) => Err(refuse(
                own::not_ours(hook.path.display()),
                format!(
                    "add `{}` to that hook yourself, {}; unless the hook has `set -e`, the command \
                     before it needs `|| exit` too",
                    script_line(self.event),
                    script_place(self.event)
                ),
            )),
            (None, None, Some(directory)) if self.config_hooks.is_empty() => {
                Ok(Placement::File(directory.join(self.event.name())))
            }
            (None, None, _) => Ok(Placement::GitConfig),
        }
    }

    /// The manager, unless git runs somebody's own hook in place of the generated one.
    fn manager_in_charge(&self) -> Option<&Managed> {
        self.managed.as_ref().filter(|managed| managed.is_generated || self.hook.is_none())
    }

    fn by_hand(&self, managed: &Managed) -> Placement {
        let Managed { manager, path, .. } = managed;
        let file = managed.files.iter().find(|file| file.path == *path);
        let text = file.map_or("", |file| &file.text);
        let mut hint =
            format!("add what follows to {}, {}", path.display(), manager.place(self.event));
        if !managed.is_generated {
            hint += &format!("; then run `{}`", manager.generator(self.event, self.relative(path)));
            hint += &format!(
                ". If you do not use {}: `{} --direct`",
                manager.name(),
                self.event.install_command()
            );
        }
        let reason = format!("not installed: {} manages the hooks here", manager.name());
        Placement::ByHand {
            refusal: refuse(reason, hint),
            lines: manager.lines(self.event, self.relative(path), text),
        }
    }

    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// Why the gate does not run, where nothing names it.
    pub fn absence(&self) -> Failure {
        let reason = match (self.set_aside.first(), self.manager_in_charge(), &self.hook) {
            _ if self.hooks_path.directory.is_none() => return self.switched_off(),
            (Some(ours), ..) => format!("displaced: git does not run {}", ours.path.display()),
            (None, Some(managed), _) => format!("not installed in {}", managed.path.display()),
            (None, None, Some(hook)) => format!("{} does not name the gate", hook.path.display()),
            (None, None, None) => "not installed".to_owned(),
        };
        refuse(reason, self.event.install_command())
    }

    pub(super) fn switched_off(&self) -> Failure {
        let scope = self.hooks_path.scope.as_deref().unwrap_or("local");
        refuse(
            format!(
                "hooks are switched off: core.hooksPath is empty or /dev/null in git's {scope} config"
            ),
            format!("git config --{scope} --unset-all core.hooksPath"),
        )
    }

    /// Why `uninstall hook` cannot finish, once our own hooks are gone.
    pub fn remainder(&self) -> Option<Failure> {
        let wire = self.wires().into_iter().next()?;
        Some(refuse(
            own::not_ours(&wire.through),
            format!("take `{}` out of it yourself", self.event.gate_command()),
        ))
    }

    /// The refusal to remove a hook that neither we nor a manager wrote.
    pub fn foreign_hook(&self) -> Option<Failure> {
        if self.manager_in_charge().is_some() {
            return None;
        }
        let hook = self.hook.as_ref()?;
        Some(refuse(
            own::not_ours(hook.path.display()),
            "remove it yourself if you no longer want it",
        ))
    }

    pub fn own_hook(&self) -> Option<&HookFile> {
        self.hook.as_ref().filter(|hook| own::is_script(&hook.text, self.event))
    }

    /// Whether git's config has our section, as we wrote it.
    pub fn has_own_config_hook(&self) -> bool {
        let (name, command) = (own::config_name(self.event), own::config_command(self.event));
        self.config_hooks.iter().any(|hook| hook.name == name && hook.command == command)
    }
}
