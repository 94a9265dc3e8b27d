//! `guard`: a hidden command that stops an agent from going around the gate.
//!
//! The plugin's hook runs it before Claude Code runs a shell command. It exits with code 3 if that
//! command would skip a gate that is installed, as `git commit --no-verify` does. `hooks/bypass.rs`
//! recognises such commands.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::error::{Context, Result};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::git::Repo;
use crate::hooks::bypass::{Bypass, bypasses};
use crate::hooks::survey::survey;

/// The part that we need of the JSON that Claude Code gives a `PreToolUse` hook.
#[derive(Deserialize)]
struct ToolUse {
    cwd: PathBuf,
    tool_input: ToolInput,
}

#[derive(Deserialize)]
struct ToolInput {
    command: String,
}

pub fn guard() -> Result<Exit> {
    let call: ToolUse = serde_json::from_reader(std::io::stdin().lock())
        .context("stdin is not what Claude Code gives a PreToolUse hook for Bash")?;
    let bypass = bypass_of_gate(&call.tool_input.command, &call.cwd)?;
    if let Some(bypass) = &bypass {
        output::note(&format!(
            "Not run: `{}` would go around the rubber-duck gate in this repository's {} hook.",
            bypass.word,
            bypass.event.name()
        ));
        output::note(
            "Leave it out, and the gate says what to review. If the gate cannot be passed, or another hook is in the way, ask the user, who can run the command themselves.",
        );
    }
    Ok(Exit::Gate { is_open: bypass.is_none() })
}

/// The first part of `script` that would skip a hook in which the gate is installed. The script
/// starts in `directory`.
fn bypass_of_gate(script: &str, directory: &Path) -> Result<Option<Bypass>> {
    for bypass in bypasses(script) {
        let named = match (bypass.directory.strip_prefix("~"), std::env::home_dir()) {
            (Ok(below), Some(home)) => home.join(below),
            _ => directory.join(&bypass.directory),
        };
        // We cannot expand a variable such as `$ROOT`, but it most likely means the current
        // repository.
        let place = if named.to_string_lossy().contains('$') { directory } else { &named };
        let repo = if place.is_dir() { Repo::found_by_git(place)? } else { None };
        let setup = repo.map(|repo| survey(&repo, bypass.event)).transpose()?;
        if setup.and_then(|setup| setup.best_entry()).is_some_and(|entry| entry.fault.is_none()) {
            return Ok(Some(bypass));
        }
    }
    Ok(None)
}
