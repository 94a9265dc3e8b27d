//! The part of the user's settings that a reviewer keeps: login, provider and model.
//!
//! claude is told to load no settings file, which drops allow rules and hooks along with
//! these, so they are handed back in a private file.

use serde_json::{Map, Value};

use super::PROFILE;
use crate::domain::error::{Result, refuse};
use crate::sys::{files, process};

const KEPT: &[&str] = &[
    "env",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "model",
    "modelOverrides",
    "effortLevel",
    "alwaysThinkingEnabled",
];

/// Variables that would undo what the launch sets.
const OURS: &[&str] = &[
    "TMPDIR",
    "CLAUDE_CODE_TMPDIR",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
];

pub const EFFORT_VARIABLE: &str = "CLAUDE_CODE_EFFORT_LEVEL";

pub fn of_user() -> Result<Map<String, Value>> {
    let file =
        PROFILE.home_dir().map(|home| home.join("settings.json")).filter(|file| file.exists());
    let Some(file) = file else { return Ok(Map::new()) };
    let text = files::read_text(&file, "claude's settings file")?;
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    // Going on without it could send the review to another provider than the user chose.
    serde_json::from_str(&text).map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        refuse(
            format!("{} is not a JSON object ({place})", file.display()),
            "mend the file; it may hold claude's login",
        )
    })
}

pub fn for_reviewer(mut user: Map<String, Value>, effort_is_given: bool) -> Map<String, Value> {
    // A deny rule only ever takes away, and may guard the user's secrets.
    let denied = user.get("permissions").and_then(|rules| rules.get("deny")).cloned();
    user.retain(|key, _| KEPT.contains(&key.as_str()));
    if let Some(Value::Object(variables)) = user.get_mut("env") {
        variables.retain(|name, _| {
            let name = name.as_str();
            let is_overridden = OURS.contains(&name) || effort_is_given && name == EFFORT_VARIABLE;
            !(is_overridden || name.starts_with("GIT_") || process::GITHUB_TOKENS.contains(&name))
        });
    }
    if let Some(denied) = denied {
        user.insert("permissions".into(), serde_json::json!({ "deny": denied }));
    }
    user.insert("disableAllHooks".into(), true.into());
    // Otherwise plan mode lets a classifier, or the user's allow rules, admit any command.
    user.insert("useAutoModeDuringPlan".into(), false.into());
    user.insert("bashOutputMaxChars".into(), 120_000.into());
    user
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn login_and_deny_rules_stay_while_allow_rules_hooks_and_github_tokens_go() {
        let user = json!({
            "apiKeyHelper": "helper", "hooks": {}, "enableAllProjectMcpServers": true,
            "env": {"CLAUDE_CODE_USE_BEDROCK": "1", "GH_TOKEN": "t", EFFORT_VARIABLE: "low"},
            "permissions": {"allow": ["Bash"], "deny": ["Read(.env)"], "defaultMode": "bypassPermissions"},
        });
        let kept = Value::from(for_reviewer(user.as_object().unwrap().clone(), true));
        assert_eq!(kept["apiKeyHelper"], "helper");
        assert_eq!(kept["env"], json!({"CLAUDE_CODE_USE_BEDROCK": "1"}));
        assert_eq!(kept["permissions"], json!({"deny": ["Read(.env)"]}));
        assert!(kept.get("hooks").or(kept.get("enableAllProjectMcpServers")).is_none());
    }
}
