//! What claude's settings mean for a review: its rules, its provider, and who pays.

use std::collections::BTreeMap;

use serde_json::Value;

use super::policy::ManagedSettings;
use super::settings::{self, HELPERS, Layer, variables};
use super::{LOCAL_SETTINGS, PROFILE};
use crate::base::error::{Failure, FailureKind, Result};
use crate::reviewer::json_settings::JsonSettings;
use crate::reviewer::keys;
use crate::reviewer::project::Project;
use crate::reviewer::terms::{Account, Terms, read_rules, with_real_paths};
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

pub fn of(project: &Project) -> Result<Terms> {
    let (layers, managed) = (settings::layers(project)?, ManagedSettings::load()?);
    let mut rules = Vec::new();
    for layer in &layers {
        rules.extend(read_rules(&layer.settings, &layer.directory, &layer.source));
    }
    for (path, settings) in &managed.files {
        rules.extend(read_rules(settings, &project.root, path));
    }

    let users = settings::of_user(&layers);
    let managed_files = managed.files.iter().map(|(_, file)| file);
    let ours = Vec::from_iter([&users].into_iter().chain(managed_files.clone()));
    let plain = layers.iter().map(|layer| &layer.settings).chain(managed_files);
    let our_environment = environment(ours.iter().copied());
    Ok(Terms {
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
        missing_key: None,
        variables: Vec::new(),
        helper: HELPERS.iter().copied().find(|key| command(key).is_some()),
        needs: keys::services_named_in(&words.join(" ")),
        uses_keyring: false,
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
