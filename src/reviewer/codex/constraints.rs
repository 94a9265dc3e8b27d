//! Works out what codex's configuration allows in a review: its deny rules, who pays, and which of
//! our settings its administrator's policy overrides.

use toml::{Table, Value};

use super::config::{self, Config, MANAGED, REQUIREMENTS, entries, value, word, words};
use super::permissions::{self, Permissions};
use super::{PROFILE, PROJECT_CONFIG, switches};
use crate::base::error::{Failure, FailureKind};
use crate::reviewer::constraints::{Account, CliConstraints, is_set, with_real_paths};
use crate::reviewer::project::Project;
use crate::reviewer::services;
use crate::reviewer::tools::mcp::SERVER;
use crate::sandbox::confinement::Override;

/// The features that run something outside codex's sandbox, where it could write.
const WRITING_FEATURES: &[&str] = &["hooks", "codex_hooks", "plugins", "apps"];

pub fn for_project(project: &Project) -> CliConstraints {
    let config = Config::load();
    let home = std::env::home_dir().unwrap_or_default();
    let users = Permissions::of_user(&config);
    let mut rules = users.rules(&project.root, &home);
    rules.extend(permissions::required_rules(&config, &home));
    for file in project.files_named(PROJECT_CONFIG) {
        let Ok(Ok(of_project)) = file.text().map(|text| text.parse()) else { continue };
        let user = config::merged(config.user.clone(), of_project);
        let profile = Permissions::of_user(&Config { user, ..config.clone() });
        // A project's file can only deny. So its allow rules are dropped, and with them the rule
        // for `/` that denies all that an allow list leaves out.
        let denials = profile.rules(&project.root, &home).into_iter();
        rules.extend(denials.filter(|rule| !rule.allows && rule.pattern() != "/"));
    }
    let forced = permissions::forced_profile(&config);
    let reads_elsewhere = forced
        .as_ref()
        .map(|forced| format!("{} lets us give it no profile of our own", forced.source));
    CliConstraints {
        rules: with_real_paths(rules),
        has_shell: true,
        overrides: overrides(&config),
        own_tool_gaps: Vec::new(),
        forbids_our_tools: forbids_our_tools(&config),
        reads_elsewhere,
        obstacle: forced.filter(|forced| forced.usable.is_none()).map(|forced| {
            let reason = format!(
                "{} allows codex no permission profile that cannot write and keeps the deny rules",
                forced.source
            );
            Failure::new(FailureKind::Policy, reason)
                .with_hint("use another reviewer, or ask the administrator to allow such a profile")
        }),
        needs_sandbox: needs_sandbox(&config, &users),
        needs_landlock: false,
        account: account(&config.effective()),
    }
}

/// Why codex cannot be given rubber-duck's tools in place of its own.
fn forbids_our_tools(config: &Config) -> Option<String> {
    let listed = config.requirements.get("mcp_servers");
    if listed.is_some_and(|servers| servers.get(SERVER).is_none()) {
        return Some(format!("{REQUIREMENTS} does not allow our MCP server"));
    }
    let environments = PROFILE.home_dir()?.join("environments.toml");
    let why = format!("{} would keep its own tools working beside ours", environments.display());
    environments.exists().then_some(why)
}

/// The overrides that the policy's files show before the call. codex reports others in its stream.
fn overrides(config: &Config) -> Vec<Override> {
    let Config { managed, requirements, .. } = config;
    let mut found = Vec::new();
    let mut add = |source: &str, what: &str, can_write: bool| {
        found.push(Override { what: format!("{source} {what}"), can_write });
    };
    // The policy file, if any, that keeps the setting `key` from having the value that we give it.
    // `allowed` is the requirement that lists the values which it may have.
    let overriding_file = |key: &str, allowed: &str, our_value: &str| {
        if managed.get(key).is_some_and(|set| set.as_str() != Some(our_value)) {
            return Some(MANAGED);
        }
        words(requirements, &[allowed])
            .filter(|list| !list.contains(&our_value))
            .map(|_| REQUIREMENTS)
    };
    // If codex only asks for approval, nobody answers. It can write if a model answers too.
    let asks = overriding_file("approval_policy", "allowed_approval_policies", "never");
    let approves = overriding_file("approvals_reviewer", "allowed_approvals_reviewers", "user");
    if let Some(source) = asks {
        add(source, "overrides our approval_policy", false);
    }
    if let Some(source) = approves {
        add(source, "overrides our approvals_reviewer", asks.is_some());
    }
    if word(managed, &["web_search"]).is_some_and(|mode| mode != "disabled") {
        add(MANAGED, "keeps web search on", false);
    }
    if words(managed, &["notify"]).is_some_and(|command| !command.is_empty()) {
        add(MANAGED, "has codex run a notify program", true);
    }
    for (name, server) in entries(managed, &["mcp_servers"]) {
        if server.get("enabled").and_then(Value::as_bool) == Some(true) {
            add(MANAGED, &format!("has codex start the MCP server {name}"), true);
        }
    }
    for (source, settings) in [(MANAGED, managed), (REQUIREMENTS, requirements)] {
        for (name, is_on) in entries(settings, &["features"]) {
            let can_write = WRITING_FEATURES.contains(&name.as_str());
            let is_disabled_by_us =
                can_write || switches::DISABLED_FEATURES.contains(&name.as_str());
            if is_disabled_by_us && is_on.as_bool() == Some(true) {
                add(source, &format!("keeps codex's feature `{name}` on"), can_write);
            }
        }
    }
    found
}

/// Why codex may not run without its own sandbox, under Landlock alone.
fn needs_sandbox(config: &Config, users: &Permissions) -> Option<String> {
    let modes = words(&config.requirements, &["allowed_sandbox_modes"]);
    let is_required = modes.is_some_and(|modes| !modes.contains(&"danger-full-access"))
        || words(&config.requirements, &["permissions", "filesystem", "deny_read"])
            .is_some_and(|places| !places.is_empty());
    let forced = permissions::forced_profile(config).map(|forced| forced.source);
    if let Some(source) = forced.or(is_required.then_some(REQUIREMENTS)) {
        return Some(format!("{source} forbids codex to run without it"));
    }
    let name = &users.name;
    users.is_allow_list().then(|| format!("only it can hold codex to the profile `{name}`"))
}

/// Works out how codex logs in with the provider that `settings` choose.
fn account(settings: &Table) -> Account {
    let name = word(settings, &["model_provider"]).unwrap_or("openai");
    let provider = |key: &str| value(settings, &["model_providers", name, key]);
    let login = PROFILE.home_dir().and_then(|home| std::fs::read(home.join("auth.json")).ok());
    let login: Option<serde_json::Value> =
        login.and_then(|json| serde_json::from_slice(&json).ok());
    let store = word(settings, &["cli_auth_credentials_store"]);
    let has_subscription = login.as_ref().is_some_and(|login| login["tokens"].is_object());
    let uses_openai_login =
        name == "openai" || provider("requires_openai_auth").and_then(Value::as_bool) == Some(true);
    let has_key = uses_openai_login && is_set("CODEX_API_KEY");

    let key_variable = provider("env_key").and_then(Value::as_str);
    // codex loads this file, which may set the variable.
    let has_env_file = PROFILE.home_dir().is_some_and(|home| home.join(".env").exists());

    let payer = match key_variable {
        Some(variable) => Some(format!("the API key in {variable}")),
        None if !uses_openai_login => Some(format!("the account at the provider `{name}`")),
        None if has_key => Some("the API key in CODEX_API_KEY".to_owned()),
        None if has_subscription => Some("the ChatGPT subscription".to_owned()),
        None => login.as_ref().map(|_| "the API key of `codex login`".to_owned()),
    };
    let headers = entries(settings, &["model_providers", name, "env_http_headers"]);
    let headers = headers.filter_map(|(_, variable)| variable.as_str());
    let helper = provider("auth").map(Value::to_string);
    Account {
        payer,
        warning: (has_key && has_subscription).then(|| {
            "codex bills the API key in CODEX_API_KEY, not your ChatGPT subscription; unset it to use the subscription".to_owned()
        }),
        needs: services::services_named_in(&format!("{name} {}", helper.as_deref().unwrap_or_default())),
        missing_key: key_variable.filter(|name| !is_set(name) && !has_env_file).map(str::to_owned),
        variables: key_variable.into_iter().chain(headers).map(str::to_owned).collect(),
        helper: helper.map(|_| "the provider's `auth` command"),
        uses_keyring: store == Some("keyring") || store == Some("auto") && login.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each override can write.
    fn effects(managed: &str, requirements: &str) -> Vec<bool> {
        let (managed, requirements) = (managed.parse().unwrap(), requirements.parse().unwrap());
        let config = Config { managed, requirements, ..Config::default() };
        overrides(&config).iter().map(|found| found.can_write).collect()
    }

    #[test]
    fn approvals_let_codex_write_only_if_it_must_ask_and_a_model_answers() {
        let asks = "allowed_approval_policies = ['on-request']";
        assert_eq!(effects("", asks), [false]);
        assert_eq!(effects("approvals_reviewer = 'auto_review'", ""), [false]);
        assert_eq!(effects("approvals_reviewer = 'auto_review'", asks), [false, true]);
        assert!(
            effects("approval_policy = 'never'", "allowed_approvals_reviewers = ['user']")
                .is_empty()
        );
    }

    #[test]
    fn what_runs_outside_the_sandbox_can_write() {
        assert_eq!(effects("notify = ['log']\nmcp_servers.a.enabled = true", ""), [true, true]);
        assert_eq!(effects("", "features = { hooks = true, memories = true }"), [true, false]);
        assert!(
            effects("notify = []\nmcp_servers.a.command = 'a'", "features.hooks = false")
                .is_empty()
        );
    }
}
