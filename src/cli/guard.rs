//! `guard`: what the plugin's hook asks before Claude Code runs a shell command.

use std::path::PathBuf;

use serde::Deserialize;

use super::exit::Exit;
use super::output;
use crate::command::guard;
use crate::domain::error::{Context, Result};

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
    let bypass = guard::bypass_of_gate(&call.tool_input.command, &call.cwd)?;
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
