//! Google's Gemini CLI.

use std::path::Path;

use super::{AcpAdapter, AgentStart, KnownAgent, ignored_by};
use crate::base::error::Result;
use crate::reviewer::call::Call;
use crate::reviewer::profile::Profile;
use crate::reviewer::program::Invocation;
use crate::reviewer::services::Service;
use crate::reviewer::tools::READ_BYTES;
use crate::reviewer::tools::mcp::SERVER;
use crate::reviewer::tools::specs::TOOL_NAMES;
use crate::sys::files;

const IGNORE_FILE: &str = ".geminiignore";
const TOOL_PREFIX: &str = "mcp_duck_";
/// It compresses no history before the window is full, and runs none of the user's hooks, which could
/// rewrite the prompt.
const SETTINGS: &str =
    r#"{"model": {"compressionThreshold": 1}, "hooksConfig": {"enabled": false}}"#;

pub static GEMINI: AcpAdapter = AcpAdapter {
    profile: Profile {
        name: "gemini",
        window_bytes: 160_000,
        caller_variables: &["GEMINI_CLI"],
        install: "npm install -g @google/gemini-cli",
        login: "gemini",
        // The variable names the parent of its folder.
        home: ("GEMINI_CLI_HOME", ""),
        login_files: &[
            ".gemini/oauth_creds.json",
            ".gemini/gemini-credentials.json",
            ".gemini/.env",
        ],
        project_settings: &[IGNORE_FILE],
        ..Profile::WITH_OUR_TOOLS
    },
    start: AgentStart::Known(KnownAgent {
        set_up,
        deny_rules: |project| ignored_by(IGNORE_FILE, project),
        tool_prefix: TOOL_PREFIX,
        tool_advice: "",
        // Past 256 KiB it shrinks earlier results, and gives no sign.
        history_bytes: 240_000,
        read_bytes: READ_BYTES,
        needs: &[Service::Google],
    }),
};

fn set_up(invocation: &mut Invocation, call: &Call<'_>, folder: &Path) -> Result<()> {
    let policy = call.private.join("policy.toml");
    files::write_private(&policy, only_our_tools())?;
    files::create_private_dir(&folder.join(".gemini"))?;
    files::write_private(&folder.join(".gemini/settings.json"), SETTINGS)?;
    let command = &mut invocation.command;
    command.args(["--acp", "--approval-mode", "default", "--extensions", "none"]);
    command.args(["--allowed-mcp-server-names", SERVER, "--policy"]).arg(policy);
    // In a folder that it does not trust it starts no MCP server, and in its sandbox it cannot reach ours.
    command.envs([("GEMINI_CLI_TRUST_WORKSPACE", "true"), ("GEMINI_SANDBOX", "false")]);
    invocation.option("--model", call.model);
    invocation.writable.extend(GEMINI.profile.home_dir().map(|home| home.join(".gemini")));
    Ok(())
}

/// The policy that denies all tools but ours. Each needs a rule of its own: with one for the whole
/// server, every call is denied.
fn only_our_tools() -> String {
    let rule = |tool: &str, decision: &str, priority: u32| {
        format!(
            "[[rule]]\ntoolName = \"{tool}\"\ndecision = \"{decision}\"\npriority = {priority}\n"
        )
    };
    let allowed = TOOL_NAMES.map(|name| rule(&format!("{TOOL_PREFIX}{name}"), "allow", 999));
    rule("*", "deny", 998) + &allowed.concat()
}
