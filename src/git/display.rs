//! Keeping the user's diff programs away from a reviewer's own `git diff`.
//!
//! They would change what it reads, and they run whatever the repository configures.

use std::path::Path;

use anyhow::Result;

use super::{Git, fields};

/// Git has no way to unset `diff.external`, so this takes its place and prints a plain diff.
const PLAIN_DIFF: &str = r#"f() { printf "diff --git a/%s b/%s\n%s" "$1" "${8:-$1}" "$9"; diff -u -L "a/$1" -L "b/${8:-$1}" "$2" "$5"; true; }; f"#;

/// The variables that a reviewer needs in `directory`; none unless such a program is set.
pub fn neutral_environment(directory: &Path) -> Result<Vec<(&'static str, String)>> {
    let programs = r"^(diff\.external|diff\..*\.(command|textconv)|core\.fsmonitor)$";
    let mut git = Git::at(
        directory,
        &["config", "-z", "--show-scope", "--name-only", "--get-regexp", programs],
    );
    crate::sys::process::remove_env(&mut git.command, |name| name.starts_with("GIT_"));
    let output = git.attempt()?.stdout;
    let mut environment = Vec::new();
    let mut overrides = Vec::new();
    for [scope, key] in fields(&output).collect::<Vec<_>>().as_chunks().0 {
        let key = String::from_utf8_lossy(key);
        match (*scope, key.rsplit('.').next()) {
            (b"command", _) => {}
            (_, Some("fsmonitor")) => overrides.push((key, "false")),
            (b"local" | b"worktree", Some("textconv")) => overrides.push((key, "cat")),
            (b"local" | b"worktree", _) => overrides.push((key, PLAIN_DIFF)),
            // Leaving the file out needs no temporary file, which codex's sandbox would refuse.
            (b"global", Some("external" | "command")) => {
                environment.push(("GIT_CONFIG_GLOBAL", "/dev/null".to_owned()))
            }
            (_, Some("external" | "command")) => {
                environment.push(("GIT_CONFIG_NOSYSTEM", "1".to_owned()))
            }
            _ => {}
        }
    }
    if !overrides.is_empty() {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let pairs: Vec<String> = overrides
            .iter()
            .map(|(key, value)| format!("{}={}", quoted(key), quoted(value)))
            .collect();
        environment.push(("GIT_CONFIG_PARAMETERS", pairs.join(" ")));
    }
    Ok(environment)
}
