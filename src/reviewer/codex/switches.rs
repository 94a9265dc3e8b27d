//! The settings that we give codex, and which of them the installed version accepts.

use std::collections::BTreeSet;
use std::path::Path;

use crate::reviewer::capabilities::flags_in_help;
use crate::reviewer::program::probe;

/// Versions that reject this take `features.multi_agent`, which newer ones ignore.
pub const NO_SUB_AGENTS: &str = "agents.enabled=false";

/// Among the capabilities of a codex that has permission profiles.
pub const PROFILES: &str = "default_permissions";

/// Each setting, and what is lost on a version that rejects it.
pub const SETTINGS: &[(&str, &str)] = &[
    ("approval_policy=\"never\"", "automatic approval of escalations is not switched off"),
    ("approvals_reviewer=\"user\"", "another model may approve an escalation"),
    ("notify=[]", "the notify program is not switched off"),
    (NO_SUB_AGENTS, "sub-agents are not switched off"),
    ("web_search=\"disabled\"", "web search is not switched off"),
    ("project_doc_max_bytes=0", "the repository's AGENTS.md is not switched off"),
    ("skills.include_instructions=false", "the repository's skills are not switched off"),
    ("allow_login_shell=false", "the login profile can change the reviewer's environment"),
    // A model that codex does not know would get a quarter of this.
    ("tool_output_token_limit=10000", "long tool output may be cut early"),
];

/// For a review by our prompt. A version that rejects one is only dearer.
pub const LEAN_SETTINGS: &[&str] = &[
    "tool_output_token_limit=64000",
    "tools.experimental_request_user_input.enabled=false",
    "features.view_image=false",
    "features.image_generation=false",
    "include_permissions_instructions=false",
];

/// Switched off where they exist; naming one that does not is fatal.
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
];

/// The flags, settings and features that this codex has.
pub fn ask(program: &Path) -> Option<BTreeSet<String>> {
    let mut known = flags_in_help(program, &["exec", "--help"], "--sandbox")?;
    if known.is_empty() {
        return Some(known);
    }
    // Listing features loads the configuration, so it also shows whether settings are accepted.
    let features_with = |settings: &[&str]| {
        let arguments: Vec<&str> = settings
            .iter()
            .flat_map(|setting| ["-c", setting])
            .chain(["features", "list"])
            .collect();
        probe(program, &arguments)
            .ok()
            .map(|output| output.status.success().then(|| output.stdout_text()))
    };
    let all: Vec<&str> =
        SETTINGS.iter().map(|(setting, _)| setting).chain(LEAN_SETTINGS).copied().collect();
    let (listing, accepted) = match features_with(&all)? {
        Some(listing) => (listing, all),
        None => {
            let listing = features_with(&[])??;
            let verdicts: Option<Vec<_>> =
                all.iter().map(|setting| features_with(&[setting])).collect();
            (
                listing,
                all.into_iter()
                    .zip(verdicts?)
                    .filter(|(_, verdict)| verdict.is_some())
                    .map(|(setting, _)| setting)
                    .collect(),
            )
        }
    };
    known.extend(accepted.into_iter().map(str::to_owned));
    // A codex that does not know the setting ignores it, and one that does misses the profile.
    if features_with(&["default_permissions=\"absent\""])?.is_none() {
        known.insert(PROFILES.to_owned());
    }
    let listed: Vec<&str> =
        listing.lines().filter_map(|line| line.split_whitespace().next()).collect();
    let is_listing = FEATURES.iter().any(|name| listed.contains(name));
    known.extend(
        FEATURES
            .iter()
            .filter(|name| !is_listing || listed.contains(name))
            .map(|name| format!("features.{name}")),
    );
    Some(known)
}
