//! claude's command line: plan mode, four tools, and no settings but ours.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::policy::ManagedSettings;
use super::{PROFILE, settings};
use crate::domain::error::Result;
use crate::domain::read_rules::ReadRule;
use crate::reviewer::capabilities::{Capabilities, flags_in_help};
use crate::reviewer::program::{Input, Invocation};
use crate::reviewer::{Call, Role};
use crate::sys::files;

/// Enough for the largest file that `Read` takes, 256 KB.
const READ_TOKENS: &str = "200000";

pub fn build(program: &Path, call: &Call<'_>) -> Result<Invocation> {
    let capabilities =
        Capabilities::of(program, || flags_in_help(program, &["--help"], "--permission-mode"));
    let mut invocation = Invocation::new(program, call, Input::never_a_command(call.prompt));
    let (mode, tools) = match call.role {
        Role::Review { .. } => ("plan", "Read,Grep,Glob"),
        Role::Fix => ("acceptEdits", "Read,Grep,Glob,Edit,Write"),
    };
    let tools = if call.terms.has_shell { &format!("Bash,{tools}") } else { tools };
    let has_managed_servers = ManagedSettings::load()?.servers.is_some();
    invocation.command.args([
        "-p",
        "--permission-mode",
        mode,
        "--verbose",
        "--output-format",
        "stream-json",
    ]);
    if let Role::Review { schema, .. } = call.role {
        invocation.option("--json-schema", Some(schema));
    }

    let mut add = |alternatives: &[&[&str]], loss: Option<&str>| {
        let is_known = |arguments: &&&[&str]| capabilities.has(arguments[0].trim_end_matches('='));
        match alternatives.iter().find(is_known) {
            Some(arguments) => drop(invocation.command.args(*arguments)),
            None => invocation.unenforced.extend(
                loss.map(|loss| format!("this claude lacks {}: {loss}", alternatives[0][0])),
            ),
        }
    };
    add(&[&["--tools", tools]], Some("tools that write are only held back by plan mode"));
    add(
        &[&["--restricted"], &["--setting-sources="]],
        Some("the repository's and the user's settings apply"),
    );
    add(
        &[&["--safe-mode"], &["--disable-slash-commands"]],
        Some("skills and plugins are not switched off"),
    );
    // Beside an administrator's list of servers, claude rejects this flag.
    if !has_managed_servers {
        add(&[&["--strict-mcp-config"]], Some("MCP servers are not switched off"));
    }
    add(&[&["--no-session-persistence"]], None);
    if matches!(call.role, Role::Fix) {
        add(&[&["--permission-prompts", "none"]], None);
    }
    if !capabilities.has("--safe-mode") {
        invocation.command.envs([
            ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
            ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
        ]);
        invocation.unenforced.push("this claude lacks --safe-mode: hooks, instruction files and skills are switched off one by one instead".into());
    }

    let file = call.private.join("claude-settings.json");
    let layers = settings::layers(call.project)?;
    let settings =
        settings::for_reviewer(&layers, call.project, denied(call), call.effort.is_some());
    files::write_private(&file, serde_json::to_vec(&settings)?)?;
    invocation.option("--settings", Some(file));
    invocation.option("--disallowedTools", has_managed_servers.then_some("mcp__*"));
    if call.terms.has_shell {
        admit_commands(call, &mut invocation);
    } else {
        invocation.command.args(["--disallowedTools", "Bash"]);
    }
    for directory in call.readable {
        invocation.option("--add-dir", Some(directory));
    }
    if let Some(text) = call.system_text() {
        invocation.option("--system-prompt", capabilities.has("--system-prompt").then_some(text));
        invocation.command.env("CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS", READ_TOKENS);
    }
    invocation.option("--model", call.model);
    invocation.option("--effort", call.effort);

    invocation.command.envs([
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ]);
    // Some versions refuse to start under another claude.
    invocation
        .command
        .env_remove("CLAUDECODE")
        .env_remove("CLAUDE_CODE_CHILD_SESSION")
        .env_remove("CLAUDE_CODE_TMPDIR");
    if call.effort.is_some() {
        invocation.command.env_remove(settings::EFFORT_VARIABLE);
    }
    if let Some(home) = PROFILE.home_dir() {
        // A login is refreshed in place, so the real directory stays writable.
        let _ = files::create_private_dir(&home);
        invocation.writable.push(home);
    }
    if !capabilities.has("--safe-mode") {
        invocation.writable.extend(state_file());
    }
    Ok(invocation)
}

fn admit_commands(call: &Call<'_>, invocation: &mut Invocation) {
    for command in call.commands {
        // In a rule `*` is a wildcard, which would admit `--output=`.
        if command.contains('*') {
            invocation.unenforced.push(format!(
                "`{command}` was not admitted: claude would read its * as a wildcard"
            ));
        } else {
            invocation.option("--allowedTools", Some(format!("Bash({command})")));
        }
    }
}

/// The rules by their absolute paths, which also reach the copies of the checkout, and the keys.
fn denied(call: &Call<'_>) -> Vec<String> {
    let rules = call.rules.0.iter().filter(|rule| rule.always_denies()).map(ReadRule::pattern);
    let places = rules.chain(call.keys.iter().map(|place| place.display().to_string()));
    places.flat_map(|place| [format!("Read(/{place})"), format!("Read(/{place}/**)")]).collect()
}

/// `~/.claude.json`, created if need be. Older versions hang at the start when they cannot save it.
fn state_file() -> Option<PathBuf> {
    let file = files::home_or(PROFILE.home.0, "")?.join(".claude.json");
    let created = File::options().write(true).create_new(true).mode(0o600).open(&file);
    // If it cannot be made, claude could not have made it either.
    let _ = created.and_then(|mut empty| empty.write_all(b"{}"));
    Some(file)
}
