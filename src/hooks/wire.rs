//! The places that name the gate, and what keeps git from getting to each.

use super::setup::{HookSetup, Managed};
use super::{ConfigHook, HookEvent, HookFile, own, quoted};
use crate::base::error::{Failure, refuse};

/// A place that names the gate.
pub struct Wire {
    /// The file, or the key of git's config.
    pub through: String,
    /// Whether `install hook` wrote it. Only then do we know that it runs the gate and obeys it.
    pub is_ours: bool,
    /// Why the user's ordinary git does not get to this place, with the cure.
    pub fault: Option<Failure>,
    /// Why git does not get there from this shell, with the cure.
    pub off_here: Option<Failure>,
    /// What the gate does not get to see this way, with the cure.
    pub blind_spot: Option<Failure>,
}

impl HookSetup {
    /// The way that comes closest to working.
    pub fn best_wire(&self) -> Option<Wire> {
        let wires = self.wires().into_iter();
        wires
            .min_by_key(|wire| [&wire.fault, &wire.blind_spot, &wire.off_here].map(Option::is_some))
    }

    pub(super) fn wires(&self) -> Vec<Wire> {
        let mut wires = Vec::new();
        wires.extend(self.hook.iter().filter_map(|hook| self.script_wire(hook)));
        wires.extend(self.config_hooks.iter().filter_map(|hook| self.config_wire(hook)));
        if let Some((hook, legacy)) = self.hook.as_ref().zip(self.legacy.as_ref()) {
            let wire = self.script_wire(legacy);
            wires.extend(
                wire.map(|wire| Wire { fault: not_executable(hook).or(wire.fault), ..wire }),
            );
        }
        if let Some(managed) = &self.managed {
            wires.extend(managed.files.iter().filter_map(|file| self.managed_wire(managed, file)));
        }
        wires
    }

    fn script_wire(&self, hook: &HookFile) -> Option<Wire> {
        if !self.event.is_named_in(&hook.text) {
            return None;
        }
        let through = hook.path.display().to_string();
        let is_ours = own::is_script(&hook.text, self.event);
        let missing = is_ours.then(|| self.missing_binary(&through, own::program(&hook.text)));
        let fault = not_executable(hook).or(missing.flatten());
        Some(Wire { through, is_ours, fault, off_here: self.off_in_shell(), blind_spot: None })
    }

    fn config_wire(&self, hook: &ConfigHook) -> Option<Wire> {
        if !self.event.is_named_in(&hook.command) {
            return None;
        }
        let through = format!("hook.{}.command in git's config", hook.name);
        let is_ours = own::is_config_command(&hook.command, self.event);
        let disabled = hook.disabled_by.as_ref().map(|key| {
            let cure = format!("git config {} true", quoted(key.as_ref()));
            refuse(format!("it is switched off: {key} is false"), cure)
        });
        let missing = is_ours.then(|| self.missing_binary(&through, None));
        Some(Wire {
            through,
            is_ours,
            fault: disabled.or(missing.flatten()),
            off_here: None,
            blind_spot: None,
        })
    }

    fn managed_wire(&self, managed: &Managed, file: &HookFile) -> Option<Wire> {
        if !self.event.is_named_in(&file.text) {
            return None;
        }
        let (manager, through) = (managed.manager, file.path.display().to_string());
        let fault = match &self.hook {
            Some(hook) if managed.is_generated => not_executable(hook),
            None if managed.is_generated => None,
            _ if self.hooks_path.directory.is_none() => Some(self.switched_off()),
            _ => Some(refuse(
                format!(
                    "{through} names the gate, but {} has not generated its hook",
                    manager.name()
                ),
                manager.generator(self.event, self.relative(&managed.path)),
            )),
        };
        let switched_off = managed.is_switched_off.then(|| {
            let switch = manager.switch();
            refuse(format!("{switch} switches it off in this shell"), format!("unset {switch}"))
        });
        let off_in_shell = if self.hook.is_some() { self.off_in_shell() } else { None };
        let blind_spot = (!manager.tells_all_of(self.event)).then(only_one_ref);
        Some(Wire {
            through,
            is_ours: false,
            fault,
            off_here: off_in_shell.or(switched_off),
            blind_spot,
        })
    }

    /// Says so if a hook of ours finds no binary. It tries `program`, and then the PATH.
    fn missing_binary(&self, through: &str, program: Option<String>) -> Option<Failure> {
        match program {
            _ if (self.can_run)("rubber-duck") => None,
            Some(program) if (self.can_run)(&program) => None,
            Some(program) => Some(refuse(
                format!("{through} runs {program}, which is gone"),
                self.event.install_command(),
            )),
            None => Some(refuse(
                format!("{through} runs rubber-duck, which is not on PATH"),
                "export PATH=<the directory of rubber-duck>:$PATH",
            )),
        }
    }

    /// Hooks in git's config run all the same, so this holds only for files.
    fn off_in_shell(&self) -> Option<Failure> {
        self.hooks_path.is_off_in_shell.then(|| {
            refuse(
                "this shell switches hooks off, by setting core.hooksPath in the environment",
                "commit and push from another shell, or run `rubber-duck gate` before each commit",
            )
        })
    }
}

/// What is wrong with a push gate that is an entry in pre-commit's file.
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
