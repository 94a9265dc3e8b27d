//! claude's command line: our tools or four of its own, and no settings but ours.

use std::io::IsTerminal;
use std::path::Path;

use serde_json::json;

use super::constraints::ManagedSettings;
use super::{PROFILE, events, settings};
use crate::base::error::Result;
use crate::change::deny_rules::DenyRule;
use crate::reviewer::call::{Call, CallEnd, Role, Tools};
use crate::reviewer::constraints::{self, CliConstraints, is_set};
use crate::reviewer::profile::Profile;
use crate::reviewer::program::{self, Input, Invocation, probe};
use crate::reviewer::project::{JsonSettings, Project};
use crate::reviewer::stream::Decoder;
use crate::reviewer::tools::mcp::{McpServer, SERVER};
use crate::reviewer::{Adapter, Host, over_mcp};
use crate::sys::{files, process};

/// Enough for the largest file that `Read` takes, 256 KB.
const READ_TOKENS: &str = "200000";

pub fn build(program: &Path, call: &Call<'_>, server: Option<&McpServer>) -> Result<Invocation> {
    let mut invocation = Invocation::new(program, call, Input::never_a_command(call.prompt));
    invocation.command.args(["-p", "--verbose", "--output-format", "stream-json"]);
    invocation.command.args(["--restricted", "--no-session-persistence"]);
    match call.role {
        Role::Review { schema, .. } => invocation.option("--json-schema", Some(schema)),
        Role::Fix => invocation.option("--permission-prompts", Some("none")),
    }
    let layers = settings::layers(call.project)?;
    let mut settings =
        settings::for_reviewer(&layers, call.project, denied(call), call.effort.is_some());
    match server {
        Some(server) => give_our_tools(call, server, &mut settings, &mut invocation)?,
        None => keep_own_tools(call, &mut invocation)?,
    }
    let file = call.private.join("claude-settings.json");
    files::write_private(&file, serde_json::to_vec(&settings)?)?;
    invocation.option("--settings", Some(file));
    if let Some(text) = call.system_text() {
        invocation.option("--system-prompt", Some(text));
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
    Ok(invocation)
}

/// `--safe-mode` would drop our server too, so what it switches off is switched off piece by piece.
fn give_our_tools(
    call: &Call<'_>,
    server: &McpServer,
    settings: &mut JsonSettings,
    invocation: &mut Invocation,
) -> Result<()> {
    settings::admit_our_server(settings);
    let command = &mut invocation.command;
    command.args(["--permission-mode", "dontAsk", "--tools", "", "--disable-slash-commands"]);
    command.args([
        "--strict-mcp-config",
        "--mcp-config",
        &over_mcp::config_file(call, server, json!({}))?,
    ]);
    command.args(["--allowedTools", &format!("mcp__{SERVER}")]);
    command
        .envs([("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"), ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1")]);
    // A claude that runs in safe mode hands that down to whatever it starts, and so to us.
    command.env_remove(settings::SAFE_MODE_VARIABLE);
    Ok(())
}

fn keep_own_tools(call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let managed = ManagedSettings::load()?;
    let (mode, tools) = match call.role {
        Role::Review { .. } => ("plan", "Read,Grep,Glob"),
        Role::Fix => ("acceptEdits", "Read,Grep,Glob,Edit,Write"),
    };
    let tools = if call.has_shell() { &format!("Bash,{tools}") } else { tools };
    invocation.command.args(["--safe-mode", "--permission-mode", mode, "--tools", tools]);
    // Beside an administrator's list of servers, claude rejects `--strict-mcp-config`.
    match managed.servers {
        Some(_) => invocation.command.args(["--disallowedTools", "mcp__*"]),
        None => invocation.command.arg("--strict-mcp-config"),
    };
    if call.has_shell() {
        admit_commands(call, invocation);
        withhold_variables(call, invocation)?;
    } else {
        invocation.command.args(["--disallowedTools", "Bash"]);
    }
    for directory in call.readable {
        invocation.option("--add-dir", Some(directory));
    }
    if managed.dropping_our_rules().is_some() && matches!(call.tools, Tools::Own) {
        invocation.hidden = constraints::denied_places(call.rules)?;
    }
    // These two folders are this call's alone, so their files can be moved.
    invocation.gets_files_late =
        matches!(call.role, Role::Fix) || matches!(call.tools, Tools::KeptToFolder);
    Ok(())
}

/// claude has no allow list of variables, but its shell runs this file before each command. By then the
/// shell also has the variables from claude's settings, and those that `~/.bashrc` exports.
fn withhold_variables(call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let allowed = program::variables_for_commands().join("|");
    let script = format!(
        r#"for name in $(/usr/bin/env | while IFS== read -r name value; do
    case $name in ({allowed}|''|[0-9]*|*[!A-Za-z0-9_]*) ;; (*) echo "$name" ;; esac
done); do
    unset "$name" 2>/dev/null || :
done
"#
    );
    let file = call.private.join("withheld-variables.sh");
    files::write_private(&file, script)?;
    // No shell can unset a name such as `npm.token`, and claude has no use for it.
    process::remove_env(&mut invocation.command, |name| {
        name.starts_with(|c: char| c.is_ascii_digit())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    });
    invocation.command.env("CLAUDE_ENV_FILE", file);
    Ok(())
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
    let rules = call.rules.0.iter().filter(|rule| rule.always_denies()).map(DenyRule::pattern);
    let places = rules.chain(call.keys.iter().map(|place| place.display().to_string()));
    places.flat_map(|place| [format!("Read(/{place})"), format!("Read(/{place}/**)")]).collect()
}

pub struct Claude;

impl Adapter for Claude {
    fn profile(&self) -> &Profile {
        &PROFILE
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<events::ClaudeDecoder>::default()
    }

    fn constraints(&self, project: &Project) -> Result<CliConstraints> {
        crate::reviewer::claude::constraints::of(project)
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let program = program::locate(&PROFILE)?;
        over_mcp::run(&PROFILE, call, host, |server| build(&program, call, server))
    }

    fn is_caller(&self) -> bool {
        // An IDE's extension sets CLAUDECODE in a person's terminal too, along with its port.
        let is_person = is_set("CLAUDE_CODE_SSE_PORT") || std::io::stdin().is_terminal();
        PROFILE.caller_variables.iter().copied().any(is_set) || is_set("CLAUDECODE") && !is_person
    }

    fn logged_in(&self) -> Option<bool> {
        let program = program::locate(&PROFILE).ok()?;
        let output = probe(&program, &["auth", "status"]).ok()?;
        serde_json::from_slice::<serde_json::Value>(&output.stdout).ok()?["loggedIn"].as_bool()
    }
}
