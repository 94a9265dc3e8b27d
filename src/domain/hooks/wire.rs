//! The ways from git to the gate, and what breaks each.

use super::manager::{HookManager, script_line, script_place};
use super::setup::{HookSetup, Managed};
use super::{ConfigHook, HookEvent, HookFile, Mention, own, quoted, shell};
use crate::domain::error::{Failure, refuse};

const GETS_ARGUMENTS: &str = "git appends the remote to it, which the gate refuses";

/// A place that names the gate.
pub struct Wire {
    /// The file, or the key of git's config.
    pub through: String,
    pub is_commented_out: bool,
    /// Why the user's ordinary git does not get to the gate this way, with the cure.
    pub fault: Option<Failure>,
    /// Why git does not get there from this shell, with the cure.
    pub off_here: Option<Failure>,
}

impl HookSetup {
    /// The way that comes closest to working.
    pub fn best_wire(&self) -> Option<Wire> {
        let wires = self.wires().into_iter();
        wires.min_by_key(|wire| (wire.fault.is_some(), wire.off_here.is_some()))
    }

    pub(super) fn wires(&self) -> Vec<Wire> {
        let mut wires = Vec::new();
        wires.extend(self.hook.iter().filter_map(|hook| self.script_wire(hook)));
        wires.extend(self.config_hooks.iter().filter_map(|hook| self.config_wire(hook)));
        let Some(managed) = &self.managed else { return wires };
        wires.extend(managed.files.iter().filter_map(|file| self.managed_wire(managed, file)));
        // pre-commit goes on running the hook that it renamed.
        if managed.manager == HookManager::PreCommit
            && managed.is_generated
            && let Some(hook) = &self.hook
        {
            let legacy = hook.path.with_extension("legacy");
            let renamed = self.set_aside.iter().find(|ours| ours.path == legacy);
            let wire = renamed.and_then(|ours| self.script_wire(ours));
            wires.extend(
                wire.map(|wire| Wire { fault: not_executable(hook).or(wire.fault), ..wire }),
            );
        }
        wires
    }

    fn script_wire(&self, hook: &HookFile) -> Option<Wire> {
        let mut mention = shell::read(&hook.text, self.event, false)?;
        // Our hook falls back on the PATH, so its own path matters only without that.
        if own::is_script(&hook.text, self.event) && !(self.can_run)("rubber-duck") {
            mention = own::program(&hook.text).map_or(mention, |path| Mention::Runs(Some(path)));
        }
        let cure =
            format!("write `{}` {}", script_line(self.event), script_place(self.event, &hook.text));
        let wire = self.wire(hook.path.display().to_string(), mention, cure);
        Some(Wire {
            fault: not_executable(hook).or(wire.fault),
            off_here: self.off_in_shell(),
            ..wire
        })
    }

    fn config_wire(&self, hook: &ConfigHook) -> Option<Wire> {
        let mut mention = shell::read(&hook.command, self.event, false)?;
        if self.event == HookEvent::PrePush && hook.command.trim_end().ends_with("--pre-push") {
            mention = Mention::Flawed(GETS_ARGUMENTS);
        }
        let key = format!("hook.{}.command", hook.name);
        let cure = format!("git config {key} '{}'", own::config_command(self.event));
        let wire = self.wire(format!("{key} in git's config"), mention, cure);
        let disabled = hook.disabled_by.as_ref().map(|key| {
            refuse(format!("it is switched off: {key} is false"), format!("git config {key} true"))
        });
        Some(Wire { fault: disabled.or(wire.fault), ..wire })
    }

    fn managed_wire(&self, managed: &Managed, file: &HookFile) -> Option<Wire> {
        let manager = managed.manager;
        let mention = manager.read(&file.text, self.event)?;
        let cure = format!(
            "take the gate out of that file, and add it as `{}` then says",
            self.event.install_command()
        );
        let wire = self.wire(file.path.display().to_string(), mention, cure);
        let hook_fault = match &self.hook {
            Some(hook) if managed.is_generated => not_executable(hook),
            None if managed.is_generated => None,
            _ if self.hooks_path.directory.is_none() => Some(self.switched_off()),
            _ => Some(refuse(
                format!(
                    "{} names the gate, but {} has not generated its hook",
                    wire.through,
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
        let off_here = off_in_shell.or(switched_off);
        Some(Wire { fault: wire.fault.or(hook_fault), off_here, ..wire })
    }

    /// A wire with the faults that its own text has. `cure` mends a flawed call.
    fn wire(&self, through: String, mention: Mention, cure: String) -> Wire {
        let fault = match &mention {
            Mention::CommentedOut => Some(refuse(
                format!("the gate is commented out in {through}"),
                "take the `#` off its lines there",
            )),
            Mention::Flawed(why) => {
                Some(refuse(format!("{through} names the gate, but {why}"), cure))
            }
            Mention::Runs(Some(program)) if !(self.can_run)(program) => {
                Some(self.missing_program(&through, program))
            }
            Mention::Runs(_) => None,
        };
        Wire { through, is_commented_out: mention == Mention::CommentedOut, fault, off_here: None }
    }

    fn missing_program(&self, through: &str, program: &str) -> Failure {
        if !program.contains('/') {
            let reason = format!("{through} runs {program}, which is not on PATH");
            return refuse(reason, "export PATH=<the directory of rubber-duck>:$PATH");
        }
        let cure = match self.own_hook() {
            Some(_) => self.event.install_command(),
            None => "correct the path there".to_owned(),
        };
        refuse(format!("{through} runs {program}, which is gone"), cure)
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

fn not_executable(hook: &HookFile) -> Option<Failure> {
    (!hook.is_executable).then(|| {
        let reason = format!("{} is not executable", hook.path.display());
        refuse(reason, format!("chmod +x {}", quoted(&hook.path)))
    })
}
