//! The hooks that `install hook` writes, and how a later release knows them.

use std::path::Path;

use super::{HookEvent, quoted};

/// In the hook and in the skill.
pub const SIGNATURE: &str = "Installed by `rubber-duck install`";

/// The hook file. It tries `program` first, since a GUI's PATH may lack the binary, and fails if it
/// finds none, since a binary that has moved must not open the gate.
pub fn script(event: HookEvent, program: Option<&Path>) -> String {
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
pub fn is_script(text: &str, event: HookEvent) -> bool {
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
    format!("{place} is not ours, so it is left as it is")
}
