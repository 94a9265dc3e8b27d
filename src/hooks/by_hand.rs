//! What the user adds to a file that is not ours, and how we tell them.

use std::path::PathBuf;

use super::HookEvent;
use crate::base::error::{Failure, refuse};

/// One text for two scripts, so that whoever pastes it need not pick lines from it.
const FOR_BOTH_SCRIPTS: &str = r#"case "${0##*/}" in
  pre-push*) rubber-duck gate --pre-push "$@" || exit ;;
  *) rubber-duck gate || exit ;;
esac
"#;

/// What one event still needs.
pub struct Addition {
    pub event: HookEvent,
    /// Why `install hook` does not do it.
    pub reason: String,
    pub file: PathBuf,
    /// The lines for a manager's YAML file. `None` if the file is a shell script.
    pub yaml: Option<String>,
    /// Where in the file the lines go, and what to do afterwards.
    pub advice: String,
}

/// One block to paste, and for each addition a refusal that says where it goes.
///
/// A block is for one kind of file. If lefthook runs the commit hook and git lfs has written the push
/// hook, the block is lefthook's YAML, and the line for the script stands in its refusal.
pub fn instructions(additions: &[Addition]) -> (String, Vec<Failure>) {
    let yaml_file = additions.iter().find(|one| one.yaml.is_some()).map(|one| &one.file);
    let is_in_block = |one: &Addition| yaml_file.is_none_or(|file| *file == one.file);
    let block = match (yaml_file, additions) {
        (None, [only]) => script_line(only.event) + "\n",
        (None, [_, _]) => FOR_BOTH_SCRIPTS.to_owned(),
        _ => additions
            .iter()
            .filter(|one| is_in_block(one))
            .flat_map(|one| one.yaml.clone())
            .collect(),
    };
    let refusal = |one: &Addition| {
        let lines = match one.yaml {
            _ if is_in_block(one) => "what follows".to_owned(),
            None => format!("`{}`", script_line(one.event)),
            Some(_) => format!("what `{}` prints", one.event.install_command()),
        };
        let gated = if one.event == HookEvent::PrePush { "pushes" } else { "commits" };
        let hint =
            format!("to gate {gated}, add {lines} to {}, {}", one.file.display(), one.advice);
        refuse(&one.reason, hint)
    };
    (block, additions.iter().map(refusal).collect())
}

fn script_line(event: HookEvent) -> String {
    format!("{}{} || exit", event.gate_command(), event.script_arguments())
}

/// Where in a shell script the gate goes.
pub(super) fn script_place(event: HookEvent) -> &'static str {
    match event {
        HookEvent::PreCommit => "after any formatter and before any `exit` or `exec`",
        HookEvent::PrePush => {
            "before any `exit` or `exec`; if another command there reads stdin, as git lfs does, \
             save it with `refs=$(cat)` and pipe it to both"
        }
    }
}
