//! The user's MCP servers, which a review switches off.

use std::path::Path;

use serde::Deserialize;

use super::config::{self, quoted};
use crate::reviewer::program::probe;

pub fn names(program: &Path, distrust: &str, unenforced: &mut Vec<String>) -> Vec<String> {
    #[derive(Deserialize)]
    struct Server {
        name: String,
    }
    // The listing holds the servers' secrets, so it is never stored or shown.
    let listing = probe(program, &["-c", distrust, "mcp", "list", "--json"])
        .ok()
        .filter(|output| output.status.success());
    if let Some(servers) =
        listing.and_then(|output| serde_json::from_slice::<Vec<Server>>(&output.stdout).ok())
    {
        return servers.into_iter().map(|server| server.name).collect();
    }
    unenforced.push(
        "`codex mcp list` failed: only the MCP servers in config.toml are switched off".into(),
    );
    let settings = config::Config::load().effective();
    config::entries(&settings, &["mcp_servers"]).map(|(name, _)| name.clone()).collect()
}

pub fn disable(names: &[String]) -> Vec<String> {
    let is_bare_key =
        |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let (bare, other): (Vec<_>, Vec<_>) = names.iter().partition(is_bare_key);
    let other: Vec<String> =
        other.iter().map(|name| format!("{}={{enabled=false}}", quoted(name))).collect();
    // The table goes first, since it would replace the dotted keys before it.
    let table = (!other.is_empty()).then(|| format!("mcp_servers={{{}}}", other.join(",")));
    table
        .into_iter()
        .chain(bare.iter().map(|name| format!("mcp_servers.{name}.enabled=false")))
        .collect()
}
