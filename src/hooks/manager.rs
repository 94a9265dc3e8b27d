//! The programs that generate a repository's hooks, and the lines that each needs for the gate.

use std::path::Path;

use super::by_hand::script_place;
use super::{HookEvent, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookManager {
    Husky,
    Lefthook,
    PreCommit,
}

impl HookManager {
    pub fn name(self) -> &'static str {
        match self {
            Self::Husky => "husky",
            Self::Lefthook => "lefthook",
            Self::PreCommit => "pre-commit",
        }
    }

    /// The manager that a hook hands over to. Husky is known by its directory instead.
    pub fn called_by(hook: &str) -> Option<Self> {
        let code = || hook.lines().filter(|line| !line.trim_start().starts_with('#'));
        [("lefthook run", Self::Lefthook), ("hook-impl", Self::PreCommit)]
            .into_iter()
            .find(|(call, _)| code().any(|line| line.contains(call)))
            .map(|(_, manager)| manager)
    }

    /// The command that generates the hook which reads `file`, a path in the work tree.
    pub(super) fn generator(self, event: HookEvent, file: &Path) -> String {
        match (self, file.parent()) {
            (Self::Husky, Some(folder)) if folder != Path::new(".husky") => {
                format!("npx husky {}", quoted(folder))
            }
            (Self::Husky, _) => "npx husky".to_owned(),
            (Self::Lefthook, _) => "lefthook install".to_owned(),
            (Self::PreCommit, _) => format!("pre-commit install --hook-type {}", event.name()),
        }
    }

    /// The variable with which a shell switches the manager off.
    pub fn switch(self) -> &'static str {
        match self {
            Self::Husky => "HUSKY",
            Self::Lefthook => "LEFTHOOK",
            Self::PreCommit => "SKIP",
        }
    }

    /// Whether this value of the `switch` keeps the gate from running.
    pub fn is_switched_off(self, value: &str, event: HookEvent) -> bool {
        match self {
            Self::Husky => value == "0",
            Self::Lefthook => value == "0" || value == "false",
            Self::PreCommit => value.split(',').any(|id| id.trim() == event.pre_commit_id()),
        }
    }

    /// What to add to the manager's file, which has this path in the work tree and holds `text`.
    /// `None` for husky, whose files are shell scripts.
    pub(super) fn yaml(self, event: HookEvent, file: &Path, text: &str) -> Option<String> {
        match self {
            Self::Husky => None,
            Self::Lefthook => Some(lefthook_lines(event, file)),
            Self::PreCommit => Some(pre_commit_lines(event, text)),
        }
    }

    /// Where in that file the gate goes.
    pub(super) fn place(self, event: HookEvent) -> &'static str {
        match (self, event) {
            (Self::Husky, _) => script_place(event),
            (Self::Lefthook, HookEvent::PreCommit) => {
                "merged with any `pre-commit:` section; the gate goes after any formatter, so leave \
                 `parallel` off"
            }
            (Self::Lefthook, HookEvent::PrePush) => "merged with any `pre-push:` section",
            (Self::PreCommit, _) => "at the end of `repos:`, after any formatter",
        }
    }

    /// Whether a gate in the manager's file learns of everything that git does. Of `git push origin a b`,
    /// pre-commit tells its entries only about `a`.
    pub fn tells_all_of(self, event: HookEvent) -> bool {
        (self, event) != (Self::PreCommit, HookEvent::PrePush)
    }
}

/// Lefthook runs commands in the order of their names. It skips a pre-push command when the
/// checked-out branch has no files to push, unless the command has `files` of its own and uses them.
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

/// Indented like the other entries of `repos`. `verbose` shows what an open gate has to say.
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
