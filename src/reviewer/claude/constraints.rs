//! What claude's settings mean for a review: its rules, its provider, and who pays.
//!
//! The settings of claude's administrator, which no flag switches off.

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

/// The variables that send claude to a cloud's own service, each with its name.
const CLOUDS: &[(&str, &str)] = &[
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];

type Environment = BTreeMap<String, String>;

pub fn of(project: &Project) -> Result<CliConstraints> {
    let (layers, managed) = (settings::layers(project)?, ManagedSettings::load()?);
    let mut rules = Vec::new();
    for layer in &layers {
        rules.extend(deny_rules_in(&layer.settings, &layer.directory, &layer.source));
    }
    for (path, settings) in &managed.files {
        rules.extend(deny_rules_in(settings, &project.root, path));
    }

    let users = settings::of_user(&layers);
    let managed_files = managed.files.iter().map(|(_, file)| file);
    let ours = Vec::from_iter([&users].into_iter().chain(managed_files.clone()));
    let plain = layers.iter().map(|layer| &layer.settings).chain(managed_files);
    let our_environment = environment(ours.iter().copied());
    Ok(CliConstraints {
        rules: with_real_paths(rules),
        has_shell: managed.admitting_commands().is_none(),
        overrides: managed.overrides(),
        own_tool_gaps: managed.own_tool_gaps(),
        bars_our_tools: managed.bars_our_tools(),
        reads_elsewhere: managed.reads_elsewhere(),
        obstacle: other_provider(&layers, &environment(plain), &our_environment),
        needs_sandbox: None,
        needs_landlock: false,
        account: account(&ours, &our_environment),
    })
}

/// Our own variables, and on top of them those of each settings file.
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

/// A refusal, if a plain `claude` would take its provider from a file that is not the user's own.
/// Such a file could send the user's key anywhere, and without it the code goes to the wrong place.
fn other_provider(layers: &[Layer], plain: &Environment, ours: &Environment) -> Option<Failure> {
    let chooses_provider = |name: &str| {
        name.starts_with("ANTHROPIC_") && name.ends_with("_BASE_URL")
            || CLOUDS.iter().any(|(variable, _)| *variable == name)
    };
    for layer in layers.iter().rev().filter(|layer| !layer.is_own) {
        let mut names = variables(&layer.settings).map(|(name, _)| name);
        if let Some(name) =
            names.find(|name| chooses_provider(name) && plain.get(*name) != ours.get(*name))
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

/// Whether claude has a subscription's login. On macOS that is in the keychain, and only its state
/// file tells.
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

const DIRECTORY: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

#[derive(Default)]
pub struct ManagedSettings {
    /// Each file's path and settings, the weakest first.
    pub files: Vec<(String, JsonSettings)>,
    /// The file that fixes claude's MCP servers, and whether it names any.
    pub servers: Option<(PathBuf, bool)>,
}

impl ManagedSettings {
    pub fn load() -> Result<Self> {
        let directory = Path::new(DIRECTORY);
        let mut paths = vec![directory.join("managed-settings.json")];
        paths.extend(project::json_files_in(&directory.join("managed-settings.d")));
        // What the organisation's server last sent.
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

    fn with(&self, test: impl Fn(&JsonSettings) -> bool) -> Option<&str> {
        self.files.iter().find(|(_, settings)| test(settings)).map(|(path, _)| path.as_str())
    }

    fn with_true(&self, key: &str) -> Option<&str> {
        self.with(|settings| settings.get(key).is_some_and(|value| value == true))
    }

    /// The file by which plan mode would admit commands that we have not. claude then gets no shell.
    pub fn admitting_commands(&self) -> Option<&str> {
        let admits = |settings: &JsonSettings| {
            let sandbox = settings.get("sandbox").filter(|sandbox| sandbox["enabled"] == true);
            permissions(settings, "allow").any(|rule| rule.starts_with("Bash") || rule == "*")
                || sandbox.is_some_and(|sandbox| sandbox["autoAllowBashIfSandboxed"] != false)
        };
        self.with(admits).or(self.with_true("useAutoModeDuringPlan"))
    }

    /// The file by which claude ignores every permission rule but its administrator's.
    pub fn dropping_our_rules(&self) -> Option<&str> {
        self.with_true("allowManagedPermissionRulesOnly")
    }

    /// What keeps claude from starting our MCP server, or from calling its tools.
    pub fn bars_our_tools(&self) -> Option<String> {
        if let Some((path, _)) = &self.servers {
            return Some(format!("{} allows no other MCP server", path.display()));
        }
        let names_ours =
            |rule: &str| rule == "mcp__*" || rule.starts_with(&format!("mcp__{SERVER}"));
        let listing = |list| self.with(|settings| permissions(settings, list).any(names_ours));
        let path = self
            .with_true("disableSideloadFlags")
            .or(self.with(over_mcp::is_barred_by))
            .or(listing("deny"))
            .or(self.dropping_our_rules().filter(|_| listing("allow").is_none()))?;
        Some(format!("{path} does not allow our MCP server"))
    }

    /// What lets claude's file tools leave the directories that we name.
    pub fn reads_elsewhere(&self) -> Option<String> {
        let path =
            self.with(|settings| permissions(settings, "additionalDirectories").next().is_some())?;
        Some(format!("{path} opens further directories"))
    }

    pub fn own_tool_gaps(&self) -> Vec<String> {
        let no_shell = self
            .admitting_commands()
            .map(|path| format!("{path} admits commands that could write, so claude had no shell"));
        let no_rules = self.dropping_our_rules().map(|path| {
            format!(
                "{path} has claude ignore our permission rules, so only Landlock hides denied files"
            )
        });
        no_shell.into_iter().chain(no_rules).collect()
    }

    pub fn overrides(&self) -> Vec<Override> {
        let mut found = Vec::new();
        if let Some(path) = self.with(project::has_hooks)
            && self.with_true("disableAllHooks").is_none()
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
        (managed.admitting_commands().is_none(), effects)
    }

    #[test]
    fn admitted_commands_cost_the_shell_and_hooks_can_write() {
        for admitting in [
            r#"{"permissions": {"allow": ["Bash(npm run *)"]}}"#,
            r#"{"sandbox": {"enabled": true}}"#,
            r#"{"useAutoModeDuringPlan": true}"#,
        ] {
            assert_eq!(effects(admitting), (false, vec![]), "{admitting}");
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

    /// Settings that admit commands.
    const ADMITTING: &[&str] = &[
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
            settings in prop::collection::vec(prop::sample::select([ADMITTING, &[HOOK], IDLE].concat()), 0..5),
        ) {
            let file = |setting: &&str| (String::new(), project::parse_json_settings(&format!("{{{setting}}}")).unwrap());
            let managed = ManagedSettings { files: settings.iter().map(file).collect(), servers: None };
            let admits = settings.iter().any(|setting| ADMITTING.contains(setting));
            prop_assert_eq!(managed.admitting_commands().is_some(), admits);
            prop_assert_eq!(managed.overrides().iter().any(|found| found.can_write), settings.contains(&HOOK));
        }
    }
}
