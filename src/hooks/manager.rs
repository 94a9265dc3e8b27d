//! Hook managers, and the instructions for adding the gate by hand.
//!
//! A manager (husky, lefthook or pre-commit) generates a repository's hooks from files of its own,
//! and would displace a hook that we wrote. So the gate belongs in the manager's file. We never
//! edit such a file, or somebody else's hook. `install hook` prints the lines to add, and says
//! where.

use std::path::{Path, PathBuf};

use super::{HookEvent, quoted};
use crate::base::error::{Failure, refuse};

/// A block that works in both the commit hook and the push hook, so that the user can paste the
/// same text into each.
const FOR_BOTH_SCRIPTS: &str = r#"case "${0##*/}" in
  pre-push*) rubber-duck gate --pre-push "$@" || exit ;;
  *) rubber-duck gate || exit ;;
esac
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookManager {
    Husky,
    Lefthook,
    PreCommit,
}

/// What the user must add by hand to get the gate for one event.
pub struct Addition {
    pub event: HookEvent,
    /// Why `install hook` does not add it.
    pub reason: String,
    pub file: PathBuf,
    /// The lines for a manager's YAML file. `None` if the file is a shell script.
    pub yaml: Option<String>,
    /// Where in the file the lines go, and what to do afterwards.
    pub advice: String,
}

impl HookManager {
    pub fn name(self) -> &'static str {
        match self {
            Self::Husky => "husky",
            Self::Lefthook => "lefthook",
            Self::PreCommit => "pre-commit",
        }
    }

    /// The manager that a hook with this text runs. Husky is recognised by its directory instead.
    pub fn called_by(hook: &str) -> Option<Self> {
        let code = || hook.lines().filter(|line| !line.trim_start().starts_with('#'));
        [("lefthook run", Self::Lefthook), ("hook-impl", Self::PreCommit)]
            .into_iter()
            .find(|(call, _)| code().any(|line| line.contains(call)))
            .map(|(_, manager)| manager)
    }

    /// The command with which the manager generates its git hook. `file` is the manager's file for
    /// the event, relative to the root.
    pub(super) fn generate_command(self, event: HookEvent, file: &Path) -> String {
        match (self, file.parent()) {
            (Self::Husky, Some(folder)) if folder != Path::new(".husky") => {
                format!("npx husky {}", quoted(folder))
            }
            (Self::Husky, _) => "npx husky".to_owned(),
            (Self::Lefthook, _) => "lefthook install".to_owned(),
            (Self::PreCommit, _) => format!("pre-commit install --hook-type {}", event.name()),
        }
    }

    /// The environment variable that switches the manager off, or some of its hooks.
    pub fn switch_variable(self) -> &'static str {
        match self {
            Self::Husky => "HUSKY",
            Self::Lefthook => "LEFTHOOK",
            Self::PreCommit => "SKIP",
        }
    }

    /// Whether this value of the `switch_variable` keeps the gate from running.
    pub fn is_switched_off(self, value: &str, event: HookEvent) -> bool {
        match self {
            Self::Husky => value == "0",
            Self::Lefthook => value == "0" || value == "false",
            Self::PreCommit => value.split(',').any(|id| id.trim() == event.pre_commit_id()),
        }
    }

    /// The lines to add to the manager's `file`, which is relative to the root and contains `text`.
    /// `None` for husky, whose files are shell scripts.
    pub(super) fn yaml(self, event: HookEvent, file: &Path, text: &str) -> Option<String> {
        match self {
            Self::Husky => None,
            Self::Lefthook => Some(lefthook_lines(event, file)),
            Self::PreCommit => Some(pre_commit_lines(event, text)),
        }
    }

    /// Tells the user where in the manager's file the lines go.
    pub(super) fn position_in_file(self, event: HookEvent) -> &'static str {
        match (self, event) {
            (Self::Husky, _) => position_in_script(event),
            (Self::Lefthook, HookEvent::PreCommit) => {
                "merged with any `pre-commit:` section; the gate goes after any formatter, so leave \
                 `parallel` off"
            }
            (Self::Lefthook, HookEvent::PrePush) => "merged with any `pre-push:` section",
            (Self::PreCommit, _) => "at the end of `repos:`, after any formatter",
        }
    }

    /// Whether a gate in the manager's file learns of everything that git does. For
    /// `git push origin a b`, pre-commit tells its entries only about `a`.
    pub fn reports_everything(self, event: HookEvent) -> bool {
        (self, event) != (Self::PreCommit, HookEvent::PrePush)
    }
}

/// The entry for lefthook's file. Lefthook runs commands in the order of their names, so `zz-` puts
/// the gate last. It skips a pre-push command when the checked-out branch has no files to push,
/// unless the command has `files` of its own and uses them.
fn lefthook_lines(event: HookEvent, file: &Path) -> String {
    let gate = event.gate_command();
    let keys = match event {
        HookEvent::PreCommit => vec![format!("run: {gate}")],
        HookEvent::PrePush => vec![
            "# Names this very file, so that lefthook skips no push for lack of files.".to_owned(),
            format!("files: echo {}", quoted(file)),
            format!("run: \"{gate} '{{1}}' '{{2}}' # {{files}}\""),
            "use_stdin: true".to_owned(),
        ],
    };
    let keys: String = keys.iter().map(|key| format!("      {key}\n")).collect();
    format!("{}:\n  commands:\n    zz-rubber-duck:\n{keys}", event.name())
}

/// The entry for pre-commit's file, indented like the other entries of `repos` in `text`. Without
/// `verbose`, pre-commit would hide what an open gate prints.
fn pre_commit_lines(event: HookEvent, text: &str) -> String {
    let first_entry = text
        .lines()
        .skip_while(|line| !line.starts_with("repos:"))
        .find(|line| line.trim_start().starts_with('-'));
    let margin = " ".repeat(first_entry.map_or(2, |line| line.len() - line.trim_start().len()));
    let gate = event.gate_command();
    [
        "- repo: local",
        "  hooks:",
        &format!("    - id: {}", event.pre_commit_id()),
        &format!("      name: {gate}"),
        &format!("      entry: {gate}"),
        "      language: system",
        "      pass_filenames: false",
        "      always_run: true",
        "      verbose: true",
        &format!("      stages: [{}]", event.name()),
    ]
    .map(|line| format!("{margin}{line}\n"))
    .concat()
}

/// Returns one block of text to paste, and for each addition a refusal that says where it goes.
///
/// The block is for only one kind of file. Say that lefthook runs the commit hook, and git lfs has
/// written the push hook. The block is then lefthook's YAML, and the refusal for the push hook
/// quotes the line for that script.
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

/// Tells the user where in a shell script the gate goes.
pub(super) fn position_in_script(event: HookEvent) -> &'static str {
    match event {
        HookEvent::PreCommit => "after any formatter and before any `exit` or `exec`",
        HookEvent::PrePush => {
            "before any `exit` or `exec`; if another command there reads stdin, as git lfs does, \
             save it with `refs=$(cat)` and pipe it to both"
        }
    }
}
