//! Builds claude's command line.
//!
//! claude runs with `--restricted`, and gets a settings file from us in place of its usual ones. It
//! reads either with rubber-duck's tools, or with its own `Read`, `Grep`, `Glob` and perhaps `Bash`
//! in plan mode. A fixer also gets `Edit` and `Write`.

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

/// A limit on the output of claude's `Read` tool that is enough for the largest file it takes, 256
/// KB.
const READ_TOKENS: &str = "200000";

pub struct Claude;

impl Adapter for Claude {
    fn profile(&self) -> &Profile {
        &PROFILE
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<events::ClaudeDecoder>::default()
    }

    fn constraints(&self, project: &Project) -> Result<CliConstraints> {
        super::constraints::for_project(project)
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

/// `server` is our MCP server, if the call uses rubber-duck's tools.
fn build(program: &Path, call: &Call<'_>, server: Option<&McpServer>) -> Result<Invocation> {
    let mut invocation = Invocation::new(program, call, Input::never_a_command(call.prompt));
    invocation.command.args(["-p", "--verbose", "--output-format", "stream-json"]);
    invocation.command.args(["--restricted", "--no-session-persistence"]);
    match call.role {
        Role::Review { schema, .. } => invocation.option("--json-schema", Some(schema)),
        Role::Fix => invocation.option("--permission-prompts", Some("none")),
    }
    let layers = settings::layers(call.project)?;
    let mut settings =
        settings::for_reviewer(&layers, call.project, deny_entries(call), call.effort.is_some());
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
    // Some versions of claude refuse to start if they find the variables of another claude.
    invocation
        .command
        .env_remove("CLAUDECODE")
        .env_remove("CLAUDE_CODE_CHILD_SESSION")
        .env_remove("CLAUDE_CODE_TMPDIR");
    if call.effort.is_some() {
        invocation.command.env_remove(settings::EFFORT_VARIABLE);
    }
    if let Some(home) = PROFILE.home_dir() {
        // claude refreshes its login in place, so its real config directory stays writable.
        let _ = files::create_private_dir(&home);
        invocation.writable.push(home);
    }
    Ok(invocation)
}

/// Gives claude our MCP server and no other tool. `--safe-mode` would drop that server too, so the
/// things that it switches off are switched off one by one.
fn give_our_tools(
    call: &Call<'_>,
    server: &McpServer,
    settings: &mut JsonSettings,
    invocation: &mut Invocation,
) -> Result<()> {
    settings::allow_our_server(settings);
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
    // If a claude in safe mode runs rubber-duck, we have inherited this variable from it.
    command.env_remove(settings::SAFE_MODE_VARIABLE);
    Ok(())
}

/// Leaves claude its own file tools, and its shell if the call allows one.
fn keep_own_tools(call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let managed = ManagedSettings::load()?;
    let (mode, tools) = match call.role {
        Role::Review { .. } => ("plan", "Read,Grep,Glob"),
        Role::Fix => ("acceptEdits", "Read,Grep,Glob,Edit,Write"),
    };
    let tools = if call.has_shell() { &format!("Bash,{tools}") } else { tools };
    invocation.command.args(["--safe-mode", "--permission-mode", mode, "--tools", tools]);
    // claude rejects `--strict-mcp-config` if its administrator has listed the MCP servers.
    match managed.servers {
        Some(_) => invocation.command.args(["--disallowedTools", "mcp__*"]),
        None => invocation.command.arg("--strict-mcp-config"),
    };
    if call.has_shell() {
        allow_commands(call, invocation);
        withhold_variables(call, invocation)?;
    } else {
        invocation.command.args(["--disallowedTools", "Bash"]);
    }
    for directory in call.readable {
        invocation.option("--add-dir", Some(directory));
    }
    // Under this policy claude ignores our deny rules, so Landlock has to enforce them.
    if managed.file_ignoring_our_rules().is_some() && matches!(call.tools, Tools::Own) {
        invocation.hidden = constraints::denied_places(call.rules)?;
    }
    // claude has no flag to change its directory. A fixer's checkout and the fallback's folder
    // belong to this call alone, so their files can be held back until claude has started.
    invocation.gets_files_late =
        matches!(call.role, Role::Fix) || matches!(call.tools, Tools::KeptToFolder);
    Ok(())
}

/// Keeps all variables but the allowed ones from the model's commands.
///
/// claude has no allow list of variables, but its shell runs `CLAUDE_ENV_FILE` before each command,
/// so we unset the others there. That also catches the variables from claude's settings and those
/// that `~/.bashrc` exports, since the shell has them by then.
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

/// Adds an allow rule for each of the call's exact commands.
fn allow_commands(call: &Call<'_>, invocation: &mut Invocation) {
    for command in call.commands {
        // In an allow rule `*` is a wildcard, which would also match an argument like `--output=`.
        if command.contains('*') {
            invocation.unenforced.push(format!(
                "`{command}` was not admitted: claude would read its * as a wildcard"
            ));
        } else {
            invocation.option("--allowedTools", Some(format!("Bash({command})")));
        }
    }
}

/// Entries for `permissions.deny` that hide the denied paths and the user's credentials. The paths
/// are absolute, which claude writes as `//path`, so they also reach the copies of the checkout.
fn deny_entries(call: &Call<'_>) -> Vec<String> {
    let rules = call.rules.0.iter().filter(|rule| rule.always_denies()).map(DenyRule::pattern);
    let paths = rules.chain(call.keys.iter().map(|place| place.display().to_string()));
    paths.flat_map(|place| [format!("Read(/{place})"), format!("Read(/{place}/**)")]).collect()
}
