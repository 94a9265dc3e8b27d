//! Works out what claude's settings allow in a review: its deny rules, its provider, who pays, and
//! what its administrator's policy overrides.
//!
//! claude calls that policy "managed settings", and no flag switches them off. So we read them
//! before the call, in [`ManagedSettings`], and adapt. For example, if they allow `Bash(make)`,
//! plan mode would let the model run `make`, so claude gets no shell at all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::settings::{self, HELPERS, Layer, variables};
use super::{LOCAL_SETTINGS, PROFILE};
use crate::base::error::{Failure, FailureKind, Result};
use crate::reviewer::constraints::{
    Account, CliConstraints, deny_rules_in, permissions, with_real_paths,
};
use crate::reviewer::project::{self, JsonSettings, Project};
use crate::reviewer::tools::mcp::SERVER;
use crate::reviewer::{over_mcp, services};
use crate::sandbox::confinement::Override;
use crate::sys::files;

/// Where an administrator puts claude's managed settings.
const MANAGED_DIRECTORY: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// The variables that make claude use a cloud's model service, each with that service's name.
const CLOUDS: &[(&str, &str)] = &[
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];

type Environment = BTreeMap<String, String>;

pub fn for_project(project: &Project) -> Result<CliConstraints> {
    let (layers, managed) = (settings::layers(project)?, ManagedSettings::load()?);
    let mut rules = Vec::new();
    for layer in &layers {
        rules.extend(deny_rules_in(&layer.settings, &layer.directory, &layer.source));
    }
    for (path, settings) in &managed.files {
        rules.extend(deny_rules_in(settings, &project.root, path));
    }

    // Compare two sets of settings: those that a review gives claude, which are the user's own and
    // the managed ones, and those that a plain `claude` would load in the checkout.
    let users = settings::kept_from_user(&layers);
    let managed_files = managed.files.iter().map(|(_, file)| file);
    let review_settings = Vec::from_iter([&users].into_iter().chain(managed_files.clone()));
    let plain = layers.iter().map(|layer| &layer.settings).chain(managed_files);
    let review_environment = environment(review_settings.iter().copied());
    Ok(CliConstraints {
        rules: with_real_paths(rules),
        has_shell: managed.file_allowing_commands().is_none(),
        overrides: managed.overrides(),
        own_tool_gaps: managed.own_tool_gaps(),
        forbids_our_tools: managed.forbids_our_tools(),
        reads_elsewhere: managed.reads_elsewhere(),
        obstacle: untrusted_provider(&layers, &environment(plain), &review_environment),
        needs_sandbox: None,
        needs_landlock: false,
        account: account(&review_settings, &review_environment),
    })
}

/// The variables that claude would have: those of this process, overridden by the `env` of each
/// settings file in turn. A variable that is empty, `0` or `false` counts as not set.
fn environment<'a>(files: impl Iterator<Item = &'a JsonSettings>) -> Environment {
    let mut all = Environment::new();
    for (name, value) in std::env::vars_os() {
        all.insert(name.to_string_lossy().into(), value.to_string_lossy().into());
    }
    for (name, value) in files.flat_map(variables) {
        all.insert(name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
    all.retain(|_, value| !["", "0", "false"].contains(&value.as_str()));
    all
}

/// A failure if a plain `claude` would take its provider from a file that is not the user's own.
///
/// We cannot obey such a file, since it could send the user's API key anywhere. We cannot ignore it
/// either, since the code would then go to another provider than the project has chosen.
fn untrusted_provider(
    layers: &[Layer],
    plain: &Environment,
    in_review: &Environment,
) -> Option<Failure> {
    let chooses_provider = |name: &str| {
        name.starts_with("ANTHROPIC_") && name.ends_with("_BASE_URL")
            || CLOUDS.iter().any(|(variable, _)| *variable == name)
    };
    for layer in layers.iter().rev().filter(|layer| !layer.is_own) {
        let mut names = variables(&layer.settings).map(|(name, _)| name);
        if let Some(name) =
            names.find(|name| chooses_provider(name) && plain.get(*name) != in_review.get(*name))
        {
            let reason = format!(
                "{} chooses claude's provider with {name}, and only your own settings may",
                layer.source
            );
            return Some(Failure::new(FailureKind::Policy, reason).with_hint(format!(
                "if you trust it, copy its `env` into a {LOCAL_SETTINGS} that git ignores, or use another reviewer"
            )));
        }
    }
    None
}

/// Works out how claude logs in. A cloud takes precedence over an API key, and an API key over a
/// subscription. Of the `files`, the last takes precedence.
fn account(files: &[&JsonSettings], environment: &Environment) -> Account {
    let command = |key: &str| {
        let strongest = files.iter().rev().find_map(|file| file.get(key).and_then(Value::as_str));
        strongest.filter(|command| !command.is_empty())
    };
    let cloud = CLOUDS.iter().find(|(variable, _)| environment.contains_key(*variable));
    let variable = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"]
        .into_iter()
        .find(|variable| environment.contains_key(*variable));
    let key = match variable {
        Some(variable) => Some(format!("the API key in {variable}")),
        None => command("apiKeyHelper").map(|_| "the API key of apiKeyHelper".to_owned()),
    };
    let has_subscription = || environment.contains_key("CLAUDE_CODE_OAUTH_TOKEN") || is_logged_in();
    let (payer, warning) = match (cloud, key) {
        (Some((_, name)), _) => (Some(format!("the {name} account")), None),
        (None, Some(key)) => {
            let warning = has_subscription().then(|| {
                format!(
                    "claude bills {key}, not your subscription; remove it to use the subscription"
                )
            });
            (Some(key), warning)
        }
        (None, None) => (has_subscription().then(|| "the Claude subscription".to_owned()), None),
    };
    let mut words = Vec::from_iter(HELPERS.iter().filter_map(|key| command(key)));
    words.extend(cloud.map(|(variable, _)| *variable));
    Account {
        payer,
        warning,
        helper: HELPERS.iter().copied().find(|key| command(key).is_some()),
        needs: services::services_named_in(&words.join(" ")),
        ..Account::default()
    }
}

/// Whether claude is logged in with a subscription. On macOS that login is in the keychain, and
/// only claude's state file shows that it exists.
fn is_logged_in() -> bool {
    let (file, sign) = if cfg!(target_os = "macos") {
        (
            files::home_or(PROFILE.home.0, "").map(|home| home.join(".claude.json")),
            "\"oauthAccount\"",
        )
    } else {
        (PROFILE.home_dir().map(|home| home.join(".credentials.json")), "\"claudeAiOauth\"")
    };
    file.and_then(|file| std::fs::read_to_string(file).ok()).is_some_and(|text| text.contains(sign))
}

/// The policy of claude's administrator.
#[derive(Default)]
pub struct ManagedSettings {
    /// Each file's path and settings. A later file takes precedence over an earlier one.
    files: Vec<(String, JsonSettings)>,
    /// The path of `managed-mcp.json` if it exists, and whether it lists any server. With that
    /// file, claude starts the listed MCP servers and no others.
    pub servers: Option<(PathBuf, bool)>,
}

impl ManagedSettings {
    pub fn load() -> Result<Self> {
        let directory = Path::new(MANAGED_DIRECTORY);
        let mut paths = vec![directory.join("managed-settings.json")];
        paths.extend(project::json_files_in(&directory.join("managed-settings.d")));
        // claude caches here the policy that the organisation's server last sent.
        paths.extend(PROFILE.home_dir().map(|home| home.join("remote-settings.json")));
        let mut managed = Self::default();
        for path in paths {
            managed
                .files
                .push((path.display().to_string(), project::read_json_settings(&path, "claude")?));
        }
        let file = directory.join("managed-mcp.json");
        if file.exists() {
            let settings = project::read_json_settings(&file, "claude")?;
            let servers = settings.get("mcpServers").and_then(|servers| servers.as_object());
            managed.servers = Some((file, servers.is_some_and(|servers| !servers.is_empty())));
        }
        Ok(managed)
    }

    /// The path of the first file whose settings satisfy `test`.
    fn file_where(&self, test: impl Fn(&JsonSettings) -> bool) -> Option<&str> {
        self.files.iter().find(|(_, settings)| test(settings)).map(|(path, _)| path.as_str())
    }

    /// The path of the first file that sets `key` to `true`.
    fn file_enabling(&self, key: &str) -> Option<&str> {
        self.file_where(|settings| settings.get(key).is_some_and(|value| value == true))
    }

    /// The file, if any, by which plan mode would run commands that we have not allowed. claude
    /// then gets no shell.
    fn file_allowing_commands(&self) -> Option<&str> {
        let allows_commands = |settings: &JsonSettings| {
            let sandbox = settings.get("sandbox").filter(|sandbox| sandbox["enabled"] == true);
            permissions(settings, "allow").any(|rule| rule.starts_with("Bash") || rule == "*")
                || sandbox.is_some_and(|sandbox| sandbox["autoAllowBashIfSandboxed"] != false)
        };
        self.file_where(allows_commands).or(self.file_enabling("useAutoModeDuringPlan"))
    }

    /// The file, if any, that makes claude ignore every permission rule but its administrator's.
    pub fn file_ignoring_our_rules(&self) -> Option<&str> {
        self.file_enabling("allowManagedPermissionRulesOnly")
    }

    /// Why claude would not start our MCP server, or not call its tools.
    fn forbids_our_tools(&self) -> Option<String> {
        if let Some((path, _)) = &self.servers {
            return Some(format!("{} allows no other MCP server", path.display()));
        }
        let matches_our_server =
            |rule: &str| rule == "mcp__*" || rule.starts_with(&format!("mcp__{SERVER}"));
        let listing =
            |list| self.file_where(|settings| permissions(settings, list).any(matches_our_server));
        let path = self
            .file_enabling("disableSideloadFlags")
            .or(self.file_where(over_mcp::forbids_our_server))
            .or(listing("deny"))
            .or(self.file_ignoring_our_rules().filter(|_| listing("allow").is_none()))?;
        Some(format!("{path} does not allow our MCP server"))
    }

    /// Why claude's file tools could read outside the directories that we give it.
    fn reads_elsewhere(&self) -> Option<String> {
        let path = self.file_where(|settings| {
            permissions(settings, "additionalDirectories").next().is_some()
        })?;
        Some(format!("{path} opens further directories"))
    }

    /// The lines for `unenforced` in a call in which claude works with its own tools.
    fn own_tool_gaps(&self) -> Vec<String> {
        let no_shell = self
            .file_allowing_commands()
            .map(|path| format!("{path} admits commands that could write, so claude had no shell"));
        let no_rules = self.file_ignoring_our_rules().map(|path| {
            format!(
                "{path} has claude ignore our permission rules, so only Landlock hides denied files"
            )
        });
        no_shell.into_iter().chain(no_rules).collect()
    }

    /// The programs that the policy has claude run whatever our flags say: hooks and MCP servers.
    fn overrides(&self) -> Vec<Override> {
        let mut found = Vec::new();
        if let Some(path) = self.file_where(project::has_hooks)
            && self.file_enabling("disableAllHooks").is_none()
        {
            found.push(Override::writing(format!("{path} has claude run hooks")));
        }
        if let Some((path, true)) = &self.servers {
            found.push(Override::writing(format!(
                "{} has claude start MCP servers",
                path.display()
            )));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Whether claude keeps its shell, and whether each override can write.
    fn effects(settings: &str) -> (bool, Vec<bool>) {
        let files = vec![("policy".to_owned(), project::parse_json_settings(settings).unwrap())];
        let managed = ManagedSettings { files, servers: None };
        let effects = managed.overrides().iter().map(|found| found.can_write).collect();
        (managed.file_allowing_commands().is_none(), effects)
    }

    #[test]
    fn allowed_commands_cost_the_shell_and_hooks_can_write() {
        for allowing in [
            r#"{"permissions": {"allow": ["Bash(npm run *)"]}}"#,
            r#"{"sandbox": {"enabled": true}}"#,
            r#"{"useAutoModeDuringPlan": true}"#,
        ] {
            assert_eq!(effects(allowing), (false, vec![]), "{allowing}");
        }
        assert_eq!(effects(r#"{"hooks": {"Stop": [{}]}}"#), (true, vec![true]));
        for idle in [
            r#"{"hooks": {"Stop": [{}]}, "disableAllHooks": true}"#,
            r#"{"hooks": {"Stop": []}, "permissions": {"allow": ["Read"], "deny": ["Bash(rm *)"]}}"#,
            r#"{"sandbox": {"enabled": true, "autoAllowBashIfSandboxed": false}}"#,
        ] {
            assert_eq!(effects(idle), (true, vec![]), "{idle}");
        }
    }

    /// Settings that allow commands.
    const ALLOWING: &[&str] = &[
        r#""permissions": {"allow": [1, "Read", "Bash(make)"]}"#,
        r#""sandbox": {"enabled": true}"#,
        r#""useAutoModeDuringPlan": true"#,
    ];
    const HOOK: &str = r#""hooks": {"Start": [], "Stop": [{}]}"#;
    const IDLE: &[&str] = &[
        r#""permissions": {"allow": ["Read"], "deny": ["Bash"]}"#,
        r#""permissions": []"#,
        r#""sandbox": {"enabled": false}"#,
        r#""sandbox": "on""#,
        r#""useAutoModeDuringPlan": false"#,
        r#""hooks": {"Stop": []}"#,
        r#""disableAllHooks": false"#,
    ];

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn no_managed_file_hides_the_commands_or_the_hooks_of_another(
            settings in prop::collection::vec(prop::sample::select([ALLOWING, &[HOOK], IDLE].concat()), 0..5),
        ) {
            let file = |setting: &&str| (String::new(), project::parse_json_settings(&format!("{{{setting}}}")).unwrap());
            let managed = ManagedSettings { files: settings.iter().map(file).collect(), servers: None };
            let allows_commands = settings.iter().any(|setting| ALLOWING.contains(setting));
            prop_assert_eq!(managed.file_allowing_commands().is_some(), allows_commands);
            prop_assert_eq!(managed.overrides().iter().any(|found| found.can_write), settings.contains(&HOOK));
        }
    }
}
