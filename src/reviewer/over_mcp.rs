//! Giving codex, claude or copilot our tools in place of its own.
//!
//! The CLI starts in an empty folder, and our MCP server is all that its model can read with. Its login,
//! its provider and the form of its answer stay as they are.
//!
//! A company's policy can drop an MCP server in silence. The CLI then still asks its model and exits 0, with
//! a verdict for which nothing was read. So we look at the policy's files before we pay (`CliConstraints`), and here
//! we also require that the CLI has asked for our tools. In both cases the engine falls back on the CLI's
//! own file tools.

use std::time::Duration;

use serde_json::{Value, json};

use super::Host;
use super::call::{Call, CallEnd, Tools};
use super::profile::Profile;
use super::program::Invocation;
use super::project::JsonSettings;
use super::tools::journal::CallJournal;
use super::tools::mcp::{self, McpServer, McpState, SERVER, SharedMcpState};
use super::tools::{READ_BYTES, Toolbox};
use crate::base::error::{Failure, FailureKind, Result};
use crate::sys::files;

/// Runs the program that `build` describes. `build` gets our server if the call uses our tools.
pub fn run(
    profile: &Profile,
    call: &Call<'_>,
    host: &mut dyn Host,
    build: impl FnOnce(Option<&McpServer>) -> Result<Invocation>,
) -> Result<CallEnd> {
    if !matches!(call.tools, Tools::Ours(_)) {
        return host.run_program(build(None)?);
    }
    let mut toolbox = Toolbox::open(call)?;
    toolbox.takes_verdict = false;
    // The largest diff leaves a third of the model's history free. A model that reads more than fits has
    // its history compacted, which voids the call.
    let history_bytes = call.window_bytes.unwrap_or(profile.window_bytes).saturating_mul(3) / 2;
    toolbox.room =
        history_bytes.saturating_sub(call.prompt.len()).max(READ_BYTES.min(history_bytes / 3));
    let journal = CallJournal::new(Box::new(std::io::sink()) as _, None);
    let mcp_state = SharedMcpState::new(McpState { toolbox, journal });
    let server = McpServer::start(&mcp_state)?;
    let mut invocation = build(Some(&server))?;
    mcp::exempt_from_proxy(&mut invocation.command);
    Ok(match host.run_program(invocation)? {
        CallEnd::Exited(0) | CallEnd::Lingered if !server.is_asked_within(Duration::ZERO) => {
            CallEnd::Stopped(Failure::new(
                FailureKind::ToolsDropped,
                "it never asked for our tools",
            ))
        }
        end => end,
    })
}

/// Writes the file that names our server to claude or copilot, and gives its path. An argument would show
/// the token to every user of the machine.
pub fn config_file(call: &Call<'_>, server: &McpServer, mut entry: Value) -> Result<String> {
    entry["type"] = "http".into();
    entry["timeout"] = call.tool_timeout_ms().into();
    entry["url"] = server.url().into();
    entry["headers"] = json!({"Authorization": server.authorization()});
    let file = call.private.join("mcp.json");
    files::write_private(&file, json!({"mcpServers": {SERVER: entry}}).to_string())?;
    Ok(file.display().to_string())
}

/// Whether these managed settings of claude or copilot list the MCP servers in a way that leaves ours out.
pub fn is_barred_by(settings: &JsonSettings) -> bool {
    // The port differs for each call, so only a pattern with a wildcard for it can mean our server.
    let is_our_url = |pattern: &str| {
        globset::Glob::new(pattern)
            .is_ok_and(|glob| glob.compile_matcher().is_match("http://127.0.0.1:1/mcp"))
    };
    let is_ours = |entry: &Value| {
        entry["serverName"] == SERVER || entry["serverUrl"].as_str().is_some_and(is_our_url)
    };
    let has_ours = |key: &str| Some(settings.get(key)?.as_array()?.iter().any(is_ours));
    has_ours("allowedMcpServers") == Some(false) || has_ours("deniedMcpServers") == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reviewer::project;

    #[test]
    fn a_list_bars_our_server_unless_it_has_our_name_or_our_address() {
        for (settings, is_barred) in [
            ("{}", false),
            (r#"{"allowedMcpServers": []}"#, true),
            (
                r#"{"allowedMcpServers": [{"serverName": "jira"}, {"serverUrl": "https://*"}]}"#,
                true,
            ),
            (r#"{"allowedMcpServers": [{"serverName": "duck"}]}"#, false),
            (r#"{"allowedMcpServers": [{"serverUrl": "http://127.0.0.1:*/mcp"}]}"#, false),
            (r#"{"deniedMcpServers": [{"serverName": "jira"}]}"#, false),
            (r#"{"deniedMcpServers": [{"serverUrl": "http://*"}]}"#, true),
        ] {
            assert_eq!(
                is_barred_by(&project::parse_json_settings(settings).unwrap()),
                is_barred,
                "{settings}"
            );
        }
    }
}
