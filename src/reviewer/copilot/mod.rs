//! The adapter for GitHub's Copilot CLI.
//!
//! This file has copilot's profile, and works out what its administrator's policy allows and how it
//! logs in. `adapter` builds the command line, and `events` decodes copilot's output and its
//! session log.

pub mod adapter;
mod events;

use std::path::Path;

use super::constraints::{
    Account, CliConstraints, deny_rules_in, is_set, permissions, with_real_paths,
};
use super::over_mcp;
use super::profile::{Profile, PromptLimit, ReviewerKind};
use super::project::{self, Project};
use super::services::{self, Service};
use crate::base::error::Result;
use crate::sandbox::confinement::Override;

/// Where copilot writes its token counts, relative to the call's private directory.
const USAGE_FILE: &str = "copilot-home/usage.json";

/// The file with the user's own model providers. Without it, the review would go to GitHub's.
const PROVIDERS: &str = "providers.json";
/// The folder in which an administrator defines hooks.
const HOOKS: &str = "/etc/github-copilot/policy.d";
const MANAGED: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GitHubCopilot/managed-settings.json"
} else {
    "/etc/github-copilot/managed-settings.json"
};
/// The variable that names a key helper: a command from which copilot gets a provider's API key.
const KEY_COMMAND: &str = "COPILOT_PROVIDER_API_KEY_COMMAND";

static PROFILE: Profile = Profile {
    name: "copilot",
    kind: ReviewerKind::Cli,
    capture_name: "review.out",
    // copilot states no limit but the model's context window, and none is this large.
    prompt_limit: PromptLimit::Bytes(10_000_000),
    window_bytes: 280_000,
    needs_github_token: true,
    caller_variables: &["COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"],
    // copilot's model may be the one that codex uses, so codex might be no second opinion.
    first_choice_as_caller: Some("claude"),
    install: "npm install -g @github/copilot",
    login: "copilot login",
    oldest_version: "1.0.102",
    home: ("COPILOT_HOME", ".copilot"),
    login_files: &["config.json", "settings.json", "mcp-config.json", PROVIDERS],
    login_variables: &["COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"],
    project_settings: &[],
    project_skills: ".github/skills",
    uses_shared_skills: false,
    prices: None,
};

fn constraints_of(project: &Project) -> Result<CliConstraints> {
    let mut overrides = Vec::new();
    for file in project::json_files_in(Path::new(HOOKS)) {
        if project::has_hooks(&project::read_json_settings(&file, "copilot")?) {
            overrides.push(Override::writing(format!("{} has copilot run hooks", file.display())));
        }
    }
    let managed = project::read_json_settings(Path::new(MANAGED), "copilot")?;
    let rules = with_real_paths(deny_rules_in(&managed, &project.root, MANAGED));
    let forbids_our_tools = over_mcp::forbids_our_server(&managed)
        .then(|| format!("{MANAGED} does not allow our MCP server"));
    let allows_files = permissions(&managed, "allow").any(|rule| rule.starts_with("Read"));
    let reads_elsewhere =
        allows_files.then(|| format!("{MANAGED} allows it to read further files"));
    Ok(CliConstraints {
        rules,
        overrides,
        forbids_our_tools,
        reads_elsewhere,
        account: account(),
        ..CliConstraints::default()
    })
}

/// Works out how copilot logs in.
fn account() -> Account {
    let command = std::env::var(KEY_COMMAND).unwrap_or_default();
    let providers =
        PROFILE.home_dir().and_then(|real| std::fs::read_to_string(real.join(PROVIDERS)).ok());
    let has_providers = providers.is_some();
    let named =
        services::services_named_in(&format!("{command} {}", providers.unwrap_or_default()));
    let token =
        ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"].into_iter().find(|name| is_set(name));
    let has_own_provider = is_set("COPILOT_PROVIDER_BASE_URL");
    let payer = match token {
        _ if has_own_provider => Some("the account at COPILOT_PROVIDER_BASE_URL".to_owned()),
        // Which provider is billed depends on the model.
        _ if has_providers => None,
        Some(variable) => Some(format!("the Copilot plan of the token in {variable}")),
        None => Some("the Copilot plan of the GitHub sign-in".to_owned()),
    };
    Account {
        payer,
        helper: (!command.is_empty()).then_some(KEY_COMMAND),
        // copilot falls back to gh's login.
        needs: [named, vec![Service::GitHub]].concat(),
        uses_keyring: true,
        ..Account::default()
    }
}
