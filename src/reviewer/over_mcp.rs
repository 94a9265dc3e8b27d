//! Runs codex, claude or copilot with rubber-duck's tools in place of its own.
//!
//! The CLI starts in an empty folder, and its model can read only through an MCP server that we run
//! on loopback. The CLI keeps its login, its provider and its own way of giving a verdict.
//!
//! A company's policy can drop an MCP server silently. The CLI then still calls its model and exits
//! with code 0, with a verdict for which nothing was read. There are two defences. The adapters
//! read the policy's files before the call (see `CliConstraints::forbids_our_tools`), and [`run`]
//! fails a call in which the CLI never asked for the list of our tools. In both cases the engine
//! falls back to the CLI's own file tools.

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

/// Runs the program that `build` describes. If the call uses rubber-duck's tools, this starts the
/// MCP server first and passes it to `build`.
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
    // Limit what the tools return to what the context window can take. If the model read more, the
    // CLI would compact the conversation, and the call would give no pass. Even the largest diff
    // leaves a third of the space free.
    let history_bytes = call.window_bytes.unwrap_or(profile.window_bytes).saturating_mul(3) / 2;
    toolbox.room =
        history_bytes.saturating_sub(call.prompt.len()).max(READ_BYTES.min(history_bytes / 3));
    // The CLI's own stream reports each tool call, so the server's journal is discarded.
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

/// Writes the MCP config that tells claude or copilot about our server, and returns its path.
/// `entry` holds any further fields that the CLI needs. It is a file because an argument would show
/// the server's token to every user of the machine.
pub fn config_file(call: &Call<'_>, server: &McpServer, mut entry: Value) -> Result<String> {
    entry["type"] = "http".into();
    entry["timeout"] = call.tool_timeout_ms().into();
    entry["url"] = server.url().into();
    entry["headers"] = json!({"Authorization": server.authorization()});
    let file = call.private.join("mcp.json");
    files::write_private(&file, json!({"mcpServers": {SERVER: entry}}).to_string())?;
    Ok(file.display().to_string())
}

/// Whether these managed settings of claude or copilot forbid our MCP server, by leaving it out of
/// `allowedMcpServers` or by listing it in `deniedMcpServers`.
pub fn forbids_our_server(settings: &JsonSettings) -> bool {
    // The port differs for each call, so only a pattern with a wildcard for the port can match.
    let is_our_url = |pattern: &str| {
        globset::Glob::new(pattern)
            .is_ok_and(|glob| glob.compile_matcher().is_match("http://127.0.0.1:1/mcp"))
    };
    let is_our_server = |entry: &Value| {
        entry["serverName"] == SERVER || entry["serverUrl"].as_str().is_some_and(is_our_url)
    };
    let lists_our_server =
        |key: &str| Some(settings.get(key)?.as_array()?.iter().any(is_our_server));
    lists_our_server("allowedMcpServers") == Some(false)
        || lists_our_server("deniedMcpServers") == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reviewer::project;

    #[test]
    fn a_list_bars_our_server_unless_it_has_our_name_or_our_address() {
        for (settings, is_forbidden) in [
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
                forbids_our_server(&project::parse_json_settings(settings).unwrap()),
                is_forbidden,
                "{settings}"
            );
        }
    }
}
