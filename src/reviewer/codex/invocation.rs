//! codex's command line: its read-only sandbox, and every way around that sandbox shut.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::{access, config, home, repository, skills};
use crate::domain::error::Result;
use crate::reviewer::capabilities::{Capabilities, flags_in_help};
use crate::reviewer::program::{Input, Invocation, probe};
use crate::reviewer::{Call, Role, Sandbox};
use crate::sys::files;

/// Versions that reject this take `features.multi_agent`, which newer ones ignore.
const NO_SUB_AGENTS: &str = "agents.enabled=false";

/// Among the capabilities of a codex that has permission profiles.
const PROFILES: &str = "default_permissions";

/// Each setting, and what is lost on a version that rejects it.
const SETTINGS: &[(&str, &str)] = &[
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
const LEAN_SETTINGS: &[&str] = &[
    "tool_output_token_limit=64000",
    "tools.experimental_request_user_input.enabled=false",
    "features.view_image=false",
    "features.image_generation=false",
    "include_permissions_instructions=false",
];

/// The setting alone does not raise the cut on tool output: the model has to ask for it too.
const LONG_OUTPUT_ADVICE: &str = "Output is cut at 10,000 tokens unless you ask for more. To read several files at once, give the command `max_output_tokens: 64000`, and if it runs in a script, start that with the line `// @exec: {\"max_output_tokens\": 64000}`.\n";

/// Switched off where they exist; naming one that does not is fatal.
pub(super) const FEATURES: &[&str] = &[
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

pub fn build(program: &Path, call: &Call<'_>) -> Result<Invocation> {
    let capabilities = Capabilities::of(program, || ask(program));
    let mut invocation = Invocation::new(program, call, Input::Prompt(call.prompt.to_owned()));
    invocation.command.args(["exec", "--json"]);
    access::grant(call, capabilities.surely_has(PROFILES), &mut invocation)?;
    if let Role::Review { schema } = call.role {
        let file = call.private.join("schema.json");
        files::write_private(&file, schema)?;
        invocation.option("--output-schema", Some(file));
    }
    if capabilities.has("--ignore-rules") {
        invocation.command.arg("--ignore-rules");
    } else {
        invocation.unenforced.push(
            "this codex lacks --ignore-rules: an allow rule runs its command outside the sandbox"
                .into(),
        );
    }
    if capabilities.has("--skip-git-repo-check") {
        invocation.command.arg("--skip-git-repo-check");
    }
    invocation.option("-m", call.model);

    let distrust = repository::distrust(call.cwd);
    let mut settings = vec![distrust.clone()];
    for (setting, loss) in SETTINGS {
        if capabilities.has(setting) {
            settings.push((*setting).to_owned());
        } else if *setting != NO_SUB_AGENTS || !capabilities.has("features.multi_agent") {
            invocation.unenforced.push(format!("this codex rejects {setting}: {loss}"));
        }
    }
    let features =
        FEATURES.iter().map(|name| format!("features.{name}")).filter(|key| capabilities.has(key));
    settings.extend(features.map(|key| format!("{key}=false")));
    settings.extend(disable_servers(&mcp_servers(program, &distrust, &mut invocation.unenforced)));
    settings.extend(call.effort.map(|effort| format!("model_reasoning_effort={}", quoted(effort))));
    settings.extend(skills::disable(call));
    if let Some(text) = call.system_text() {
        let file = call.private.join("instructions.md");
        files::write_private(&file, text + LONG_OUTPUT_ADVICE)?;
        settings.push(format!("model_instructions_file={}", quoted(&file.to_string_lossy())));
        let accepted = LEAN_SETTINGS.iter().filter(|setting| capabilities.has(setting));
        settings.extend(accepted.map(ToString::to_string));
    }
    settings.extend(repeat_in_default_profile(&settings));
    invocation.command.args(settings.iter().flat_map(|setting| ["-c", setting])).arg("-");

    if matches!(call.sandbox, Sandbox::Refused(_)) {
        home::prepare(call, &mut invocation)?;
        invocation.writable.extend(["/dev/ptmx", "/dev/pts"].map(Into::into));
    }
    Ok(invocation)
}

pub(super) fn quoted(text: &str) -> String {
    // A JSON string is a TOML basic string.
    serde_json::Value::from(text).to_string()
}

/// Repeats our settings for the user's default profile. In the versions that have a default
/// profile, what it sets beats `-c`.
fn repeat_in_default_profile(settings: &[String]) -> Option<String> {
    const PROFILE_KEYS: [&str; 5] = [
        "approval_policy=",
        "approvals_reviewer=",
        "web_search=",
        "model_reasoning_effort=",
        "features.",
    ];
    let name = quoted(config::of_user().get("profile")?.as_str()?);
    let is_profile_key = |setting: &&str| PROFILE_KEYS.iter().any(|key| setting.starts_with(key));
    let repeated: Vec<&str> = settings.iter().map(String::as_str).filter(is_profile_key).collect();
    Some(format!("profiles={{{name}={{{}}}}}", repeated.join(",")))
}

fn mcp_servers(program: &Path, distrust: &str, unenforced: &mut Vec<String>) -> Vec<String> {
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

fn disable_servers(names: &[String]) -> Vec<String> {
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

fn ask(program: &Path) -> Option<BTreeSet<String>> {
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
