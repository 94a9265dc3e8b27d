//! The settings that we give codex.

use std::path::Path;

use crate::reviewer::program::probe;

/// For every call. Each shuts a way to write, to ask somebody for leave, or to load the repository's text.
pub const SETTINGS: &[&str] = &[
    "approval_policy=\"never\"",
    "approvals_reviewer=\"user\"",
    "notify=[]",
    "agents.enabled=false",
    "web_search=\"disabled\"",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "allow_login_shell=false",
    // A model that codex does not know would get a quarter of this.
    "tool_output_token_limit=10000",
];

/// For a review by our prompt. They save turns, and bytes in each request.
pub const LEAN_SETTINGS: &[&str] = &[
    "tool_output_token_limit=64000",
    "tools.experimental_request_user_input.enabled=false",
    "include_permissions_instructions=false",
];

/// Off in every call.
pub const FEATURES: &[&str] = &[
    "hooks",
    "plugins",
    "apps",
    "goals",
    "sleep_tool",
    "unbounded_connection_retries",
    "multi_agent",
    "multi_agent_v2",
    "memories",
    // It would give commands every variable that the user's shell profile exports.
    "shell_snapshot",
];

/// Off in a review by our prompt.
pub const LEAN_FEATURES: &[&str] = &["view_image", "image_generation"];

/// The settings that switch these features off. Naming a feature that a later codex has dropped is fatal, so
/// it is asked which it has. If it does not say, all are named.
pub fn features_off(program: &Path, mut features: Vec<&str>) -> Vec<String> {
    let listing = probe(program, &["features", "list"]).map(|output| output.stdout_text());
    let listing = listing.unwrap_or_default();
    let listed = Vec::from_iter(listing.lines().filter_map(|line| line.split_whitespace().next()));
    if features.iter().any(|name| listed.contains(name)) {
        features.retain(|name| listed.contains(name));
    }
    features.iter().map(|name| format!("features.{name}=false")).collect()
}
