//! How to run Google's Gemini CLI over ACP. A policy file of ours denies it every tool but
//! rubber-duck's, and its deny rules come from `.geminiignore`.

use std::path::Path;

use super::{AcpAdapter, AgentStart, KnownAgent, deny_rules_of_ignore_file};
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
/// With these, gemini does not compact the conversation before the context window is full. It also
/// runs none of the user's hooks, which could rewrite the prompt.
const SETTINGS: &str =
    r#"{"model": {"compressionThreshold": 1}, "hooksConfig": {"enabled": false}}"#;

pub static GEMINI: AcpAdapter = AcpAdapter {
    profile: Profile {
        name: "gemini",
        window_bytes: 160_000,
        caller_variables: &["GEMINI_CLI"],
        install: "npm install -g @google/gemini-cli",
        login: "gemini",
        // The variable names the parent of `.gemini`, and not that folder itself.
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
        deny_rules: |project| deny_rules_of_ignore_file(IGNORE_FILE, project),
        tool_prefix: TOOL_PREFIX,
        tool_advice: "",
        // Past 256 KiB, gemini shrinks earlier tool results and does not say so.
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
    // gemini starts no MCP server in a folder that it does not trust, and from inside its own
    // sandbox it could not reach our server.
    command.envs([("GEMINI_CLI_TRUST_WORKSPACE", "true"), ("GEMINI_SANDBOX", "false")]);
    invocation.option("--model", call.model);
    invocation.writable.extend(GEMINI.profile.home_dir().map(|home| home.join(".gemini")));
    Ok(())
}

/// The policy file that denies every tool but rubber-duck's. Each of those needs an entry of its
/// own: with one entry for the whole server, gemini denies every call.
fn only_our_tools() -> String {
    let rule = |tool: &str, decision: &str, priority: u32| {
        format!(
            "[[rule]]\ntoolName = \"{tool}\"\ndecision = \"{decision}\"\npriority = {priority}\n"
        )
    };
    let allowed = TOOL_NAMES.map(|name| rule(&format!("{TOOL_PREFIX}{name}"), "allow", 999));
    rule("*", "deny", 998) + &allowed.concat()
}
