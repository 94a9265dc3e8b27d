//! codex's MCP servers: the user's, which a review switches off, and ours.

use std::path::Path;

use serde::Deserialize;

use super::config::{self, Config, quoted};
use crate::base::error::{Failure, FailureKind, Result};
use crate::reviewer::program::{Invocation, probe};
use crate::reviewer::tools::mcp::{McpServer, SERVER};

/// codex would merge our entry with one of the user's that has the same name. Ours then takes this one.
const SPARE_NAME: &str = "duck_review";
const TOKEN_VARIABLE: &str = "RUBBER_DUCK_TOOLS_TOKEN";

#[derive(Deserialize)]
struct Listed {
    name: String,
    enabled: Option<bool>,
}

pub fn is_ours(name: &str) -> bool {
    name == SERVER || name == SPARE_NAME
}

/// The settings that leave codex no server but `ours`.
pub fn only(
    ours: Option<&McpServer>,
    timeout_seconds: u64,
    program: &Path,
    distrust: &str,
    invocation: &mut Invocation,
) -> Result<Vec<String>> {
    let configured = Config::load().effective();
    let configured =
        Vec::from_iter(config::entries(&configured, &["mcp_servers"]).map(|(name, _)| name));
    let own_name = if configured.iter().any(|name| *name == SERVER) { SPARE_NAME } else { SERVER };
    let entry = ours.map(|server| {
        invocation.command.env(TOKEN_VARIABLE, &server.token);
        // Without the last key, the tools would only be found by a search inside codex's script tool.
        format!(
            "mcp_servers.{own_name}={{url={},bearer_token_env_var=\"{TOKEN_VARIABLE}\",required=true,tool_timeout_sec={timeout_seconds},omit_tools_from=[\"deferred\",\"code_mode\"]}}",
            quoted(&server.url())
        )
    });
    let mut servers =
        list(program, [distrust].into_iter().chain(entry.as_deref())).unwrap_or_else(|| {
            let gap =
                "`codex mcp list` failed: only the MCP servers in config.toml are switched off";
            invocation.unenforced.push(gap.into());
            configured.iter().map(|name| Listed { name: (*name).clone(), enabled: None }).collect()
        });
    let mut own = servers.extract_if(.., |server| ours.is_some() && server.name == own_name);
    if own.any(|server| server.enabled == Some(false)) {
        return Err(Failure::new(
            FailureKind::ToolsDropped,
            "a requirement of its administrator disables our MCP server",
        ));
    }
    drop(own);
    Ok(disable(&servers).into_iter().chain(entry).collect())
}

/// The listing holds the servers' secrets, so it is never stored or shown.
fn list<'a>(program: &Path, settings: impl Iterator<Item = &'a str>) -> Option<Vec<Listed>> {
    let settings = settings.flat_map(|setting| ["-c", setting]);
    let output = probe(program, &Vec::from_iter(settings.chain(["mcp", "list", "--json"]))).ok()?;
    serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success())
}

fn disable(servers: &[Listed]) -> Vec<String> {
    let is_bare_key =
        |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let (bare, other): (Vec<_>, Vec<_>) =
        servers.iter().map(|server| &server.name).partition(is_bare_key);
    let other: Vec<String> =
        other.iter().map(|name| format!("{}={{enabled=false}}", quoted(name))).collect();
    // The table goes first, since it would replace the dotted keys before it.
    let table = (!other.is_empty()).then(|| format!("mcp_servers={{{}}}", other.join(",")));
    table
        .into_iter()
        .chain(bare.iter().map(|name| format!("mcp_servers.{name}.enabled=false")))
        .collect()
}
