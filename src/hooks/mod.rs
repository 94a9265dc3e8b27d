//! How the gate is wired into git: which files name it, and what to do where none does.
//!
//! We know our own hooks by their exact text. Anybody else's file is only searched for the gate's
//! name, since nothing but running a script tells what it does.
//!
//! The hooks that `install hook` writes, and how a later release knows them.

pub mod bypass;
pub mod install;
mod manager;
pub mod marks;
mod setup;
pub mod survey;

use std::path::{Path, PathBuf};

use serde::Serialize;

/// A hook, or a manager's configuration, as it is on disk.
pub struct HookFile {
    pub path: PathBuf,
    pub text: String,
    pub is_executable: bool,
}

/// A path as one word of a command.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), String::from)
}

/// In the hook and in the skill.
pub const SIGNATURE: &str = "Installed by `rubber-duck install`";

/// The hook file. It tries `program` first, since a GUI's PATH may lack the binary, and fails if it
/// finds none, since a binary that has moved must not open the gate.
pub fn own_script(event: HookEvent, program: Option<&Path>) -> String {
    with_word(event, program.map(quoted).as_deref(), event.script_arguments())
}

fn with_word(event: HookEvent, program: Option<&str>, arguments: &str) -> String {
    let flag = event.flag();
    let start = match program {
        Some(word) => format!("duck={word}\n[ -x \"$duck\" ] || duck=rubber-duck\nexec \"$duck\""),
        None => "exec rubber-duck".to_owned(),
    };
    format!(
        "#!/bin/sh\n# {SIGNATURE}; remove it with `rubber-duck uninstall hook{flag}`.\n\
         {start} gate{flag}{arguments}\n"
    )
}

/// Whether `text` is our hook, for any program. One that was edited by hand has become theirs.
pub fn is_own_script(text: &str, event: HookEvent) -> bool {
    // The push hook of an older release hands no arguments on.
    let mut forms = [event.script_arguments(), ""].into_iter();
    forms.any(|arguments| text.lines().eq(with_word(event, program_word(text), arguments).lines()))
}

/// The program that our hook tries first.
pub fn program(text: &str) -> Option<String> {
    shlex::split(program_word(text)?)?.pop()
}

fn program_word(text: &str) -> Option<&str> {
    text.lines().find_map(|line| line.strip_prefix("duck="))
}

/// The name of our section in git's config.
pub fn config_name(event: HookEvent) -> String {
    format!("rubber-duck-{}", event.name())
}

/// Git appends the hook's arguments to the command, unless a `#` drops them.
pub fn config_command(event: HookEvent) -> String {
    match event {
        HookEvent::PreCommit => without_arguments(event),
        HookEvent::PrePush => event.gate_command(),
    }
}

fn without_arguments(event: HookEvent) -> String {
    format!("{} #", event.gate_command())
}

/// Whether the command in git's config is ours. An older release dropped the arguments of a push too.
pub fn is_config_command(command: &str, event: HookEvent) -> bool {
    command == config_command(event) || command == without_arguments(event)
}

pub fn not_ours(place: impl std::fmt::Display) -> String {
    format!("{place} was not written by rubber-duck, so it is left as it is")
}

/// The moments at which the gate can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    PreCommit,
    PrePush,
}

impl HookEvent {
    pub const ALL: [Self; 2] = [Self::PreCommit, Self::PrePush];

    pub fn name(self) -> &'static str {
        match self {
            Self::PreCommit => "pre-commit",
            Self::PrePush => "pre-push",
        }
    }

    /// What selects this event in `gate`, `install hook` and `uninstall hook`.
    pub fn flag(self) -> &'static str {
        match self {
            Self::PreCommit => "",
            Self::PrePush => " --pre-push",
        }
    }

    pub fn gate_command(self) -> String {
        format!("rubber-duck gate{}", self.flag())
    }

    /// How a shell script hands git's arguments on to the gate. Those of a push name its remote.
    pub fn script_arguments(self) -> &'static str {
        match self {
            Self::PreCommit => "",
            Self::PrePush => " \"$@\"",
        }
    }

    pub fn install_command(self) -> String {
        format!("rubber-duck install hook{}", self.flag())
    }

    /// The id of this event's entry in `.pre-commit-hooks.yaml`.
    pub fn pre_commit_id(self) -> &'static str {
        match self {
            Self::PreCommit => "rubber-duck-gate",
            Self::PrePush => "rubber-duck-gate-push",
        }
    }

    /// Whether a line of `text`, comments aside, names the gate for this event.
    pub fn is_named_in(self, text: &str) -> bool {
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        let lines = lines.map(|line| line.split(" #").next().unwrap_or_default());
        lines.map(|line| line.replace(['"', '\''], "")).any(|line| {
            // `$duck` is how a copy of our own hook says it.
            let has_command = line.contains("rubber-duck gate") || line.contains("$duck gate");
            let is_for_event = line.contains("--pre-push") == (self == Self::PrePush);
            let has_id = line.split([' ', ',', '}']).any(|word| word == self.pre_commit_id());
            has_command && is_for_event && !line.contains("--base") || has_id
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hooks::HookEvent::{PreCommit, PrePush};

    #[test]
    fn a_line_names_the_gate_for_one_event_at_most() {
        for (line, expected) in [
            ("lint && rubber-duck gate || exit # not --pre-push", Some(PreCommit)),
            ("\"/a b/rubber-duck\" gate", Some(PreCommit)),
            ("exec \"$duck\" gate --pre-push", Some(PrePush)),
            ("[ $# = 2 ] && rubber-duck gate --pre-push", Some(PrePush)),
            ("  run: \"rubber-duck gate --pre-push # {files}\"", Some(PrePush)),
            ("  - id: rubber-duck-gate", Some(PreCommit)),
            ("  - {id: 'rubber-duck-gate-push'}", Some(PrePush)),
            ("  # rubber-duck gate", None),
            ("rubber-duck gate --base origin/main", None),
            ("rubber-duck review", None),
        ] {
            let named = HookEvent::ALL.into_iter().filter(|event| event.is_named_in(line));
            assert_eq!(Vec::from_iter(named), Vec::from_iter(expected), "{line}");
        }
    }
}
