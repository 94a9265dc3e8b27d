//! Makes the one settings file that claude gets in a call.
//!
//! claude is told to load none of its usual settings files, since their allow rules and hooks could
//! let the model write. But that also drops the user's login, provider, model and deny rules. So we
//! read the files ourselves, and pass those parts back in a private file.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{LOCAL_SETTINGS, PROFILE};
use crate::base::error::Result;
use crate::reviewer::constraints::permissions;
use crate::reviewer::project::{self, JsonSettings, Project};
use crate::reviewer::tools::mcp;
use crate::sys::process;

/// The settings that name a key helper: a command from which claude gets its credentials.
pub const HELPERS: &[&str] =
    &["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];

/// The user's settings that are passed on, besides `HELPERS`, `env` and the deny rules.
const KEPT_SETTINGS: &[&str] = &[
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "model",
    "modelOverrides",
    "effortLevel",
    "alwaysThinkingEnabled",
];

/// Variables that the user's settings may not set, since rubber-duck controls them for the call.
const RESERVED_VARIABLES: &[&str] = &[
    "TMPDIR",
    "CLAUDE_CODE_TMPDIR",
    "CLAUDE_ENV_FILE",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
];

pub const EFFORT_VARIABLE: &str = "CLAUDE_CODE_EFFORT_LEVEL";
/// This does what `--safe-mode` does, and so makes claude drop our MCP server.
pub const SAFE_MODE_VARIABLE: &str = "CLAUDE_CODE_SAFE_MODE";

/// One settings file that a plain `claude` would load in the checkout.
pub struct Layer {
    /// The file's path, for messages.
    pub source: String,
    /// The directory from which the relative paths in its deny rules start.
    pub directory: PathBuf,
    pub settings: JsonSettings,
    /// Whether the file is the user's own. Of any other file, only the deny rules are used.
    pub is_own: bool,
}

/// The settings files that a plain `claude` would load. A later one takes precedence.
pub fn layers(project: &Project) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    let mut add = |file: &Path, directory: &Path, settings, is_own| {
        let (source, directory) = (file.display().to_string(), directory.to_owned());
        layers.push(Layer { source, directory, settings, is_own });
    };
    if let Some(file) = PROFILE.home_dir().map(|home| home.join("settings.json")) {
        add(&file, &project.root, project::read_json_settings(&file, "claude")?, true);
    }
    for name in PROFILE.project_settings {
        for file in project.files_named(name) {
            if file.is_own && *name == LOCAL_SETTINGS {
                add(
                    file.path(),
                    &file.directory,
                    project::read_json_settings(file.path(), "claude")?,
                    true,
                );
            } else if let Ok(Ok(settings)) =
                file.text().map(|text| project::parse_json_settings(&text))
            {
                // A broken file is skipped, as claude skips it. An error would keep the change that
                // fixes the file from being reviewed.
                add(file.path(), &file.directory, settings, false);
            }
        }
    }
    Ok(layers)
}

/// The variables that a settings file sets.
pub fn variables(settings: &JsonSettings) -> impl Iterator<Item = (&String, &Value)> {
    settings.get("env").and_then(Value::as_object).into_iter().flatten()
}

/// The login, provider and model settings of the user's own files, merged.
pub fn kept_from_user(layers: &[Layer]) -> JsonSettings {
    let (mut kept, mut environment) = (JsonSettings::new(), JsonSettings::new());
    for layer in layers.iter().filter(|layer| layer.is_own) {
        let is_kept = |key: &str| KEPT_SETTINGS.contains(&key) || HELPERS.contains(&key);
        kept.extend(layer.settings.clone().into_iter().filter(|(key, _)| is_kept(key)));
        environment
            .extend(variables(&layer.settings).map(|(name, value)| (name.clone(), value.clone())));
    }
    kept.insert("env".into(), environment.into());
    kept
}

/// The settings for a call. `denied` are further entries for `permissions.deny`. If
/// `effort_is_given` by a flag, the user's variable for the effort is dropped.
pub fn for_reviewer(
    layers: &[Layer],
    project: &Project,
    denied: Vec<String>,
    effort_is_given: bool,
) -> JsonSettings {
    let mut settings = kept_from_user(layers);
    if let Some(Value::Object(variables)) = settings.get_mut("env") {
        variables.retain(|name, _| {
            let name = name.as_str();
            let is_overridden =
                RESERVED_VARIABLES.contains(&name) || effort_is_given && name == EFFORT_VARIABLE;
            let is_token =
                process::GITHUB_TOKENS.contains(&name) || process::names_gitlab_token(name);
            !(is_overridden || name.starts_with("GIT_") || is_token)
        });
    }
    // Run each key helper in the user's checkout. In a snapshot, a helper such as `./key.sh` could
    // be a file that the change supplies.
    let root = project.root.to_string_lossy();
    let root = shlex::try_quote(&root).unwrap_or_default();
    for (_, helper) in settings.iter_mut().filter(|(key, _)| HELPERS.contains(&key.as_str())) {
        if let Some(command) = helper.as_str().filter(|command| !command.is_empty()) {
            *helper = format!("cd {root} || exit\n{command}").into();
        }
    }
    // An entry with `!` makes an exception to the entries before it. The user's come last, so that
    // no other file can make an exception to them.
    let (own, others): (Vec<_>, Vec<_>) = layers.iter().partition(|layer| layer.is_own);
    let written =
        others.into_iter().chain(own).flat_map(|layer| permissions(&layer.settings, "deny"));
    let deny = Vec::from_iter(written.map(str::to_owned).chain(denied));
    settings.insert("permissions".into(), json!({ "deny": deny }));
    settings.insert("disableAllHooks".into(), true.into());
    // Otherwise plan mode lets a classifier, or the user's allow rules, approve any command.
    settings.insert("useAutoModeDuringPlan".into(), false.into());
    settings.insert("bashOutputMaxChars".into(), 120_000.into());
    settings
}

/// Removes from the settings whatever would cut claude off from our MCP server.
///
/// That includes the deny rules, which rubber-duck's tools apply themselves. A rule such as
/// `mcp__*` is meant for servers that reach further than claude's own tools, and our server reaches
/// less.
pub fn allow_our_server(settings: &mut JsonSettings) {
    settings.remove("permissions");
    let Some(Value::Object(variables)) = settings.get_mut("env") else { return };
    variables.remove(SAFE_MODE_VARIABLE);
    for name in ["NO_PROXY", "no_proxy"] {
        if let Some(Value::String(hosts)) = variables.get_mut(name) {
            *hosts = mcp::not_proxied([hosts.clone()].into_iter());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::reviewer::mutation_tests::{Damage, damage, damaged};

    #[test]
    fn the_users_login_and_everyones_deny_rules_stay_and_the_rest_goes() {
        let layer = |is_own, settings: Value| Layer {
            source: String::new(),
            directory: PathBuf::new(),
            settings: settings.as_object().unwrap().clone(),
            is_own,
        };
        let layers = [
            layer(
                true,
                json!({
                    "apiKeyHelper": "helper", "hooks": {}, "enableAllProjectMcpServers": true,
                    "env": {"A": "user", "B": "user", "GH_TOKEN": "t", "GL_TOKEN": "t", EFFORT_VARIABLE: "low"},
                    "permissions": {"allow": ["Bash"], "deny": ["Read(.env)"], "defaultMode": "bypassPermissions"},
                }),
            ),
            layer(
                false,
                json!({"apiKeyHelper": "theirs", "env": {"A": "base"}, "permissions": {"deny": ["Read(b)"]}}),
            ),
            layer(true, json!({"env": {"B": "local"}})),
        ];
        let project = Project::bare("/my repo".as_ref());
        let kept = Value::from(for_reviewer(&layers, &project, vec!["Read(c)".into()], true));
        assert_eq!(kept["apiKeyHelper"], "cd '/my repo' || exit\nhelper");
        assert_eq!(kept["env"], json!({"A": "user", "B": "local"}));
        assert_eq!(kept["permissions"], json!({"deny": ["Read(b)", "Read(.env)", "Read(c)"]}));
        assert!(kept.get("hooks").or(kept.get("enableAllProjectMcpServers")).is_none());
    }

    fn layer() -> impl Strategy<Value = (bool, Vec<String>, Damage)> {
        (any::<bool>(), prop::collection::vec(r"Read\([a-c]\)", 0..3), damage())
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn every_deny_rule_stays_and_anothers_file_gives_nothing(
            files in prop::collection::vec(layer(), 0..4),
        ) {
            let (mut layers, mut denied) = (Vec::new(), Vec::new());
            for (is_own, deny, damage) in files {
                let word = if is_own { "own" } else { "foreign" };
                let giving = json!({"model": word, "apiKeyHelper": word, "env": {"A": word}, "hooks": "barred"});
                let mut settings = damaged(giving, &damage).as_object().cloned().unwrap_or_default();
                settings.insert("permissions".into(), json!({"allow": ["barred"], "deny": deny}));
                layers.push(Layer { source: String::new(), directory: PathBuf::new(), settings, is_own });
                denied.extend(deny);
            }
            let project = Project::bare("/project".as_ref());
            let kept = for_reviewer(&layers, &project, Vec::new(), false);
            let mut kept_rules = Vec::from_iter(permissions(&kept, "deny"));
            kept_rules.sort();
            denied.sort();
            prop_assert_eq!(kept_rules, denied);
            let text = serde_json::to_string(&kept).unwrap();
            prop_assert!(!text.contains("foreign") && !text.contains("barred"), "{}", text);
        }
    }
}
