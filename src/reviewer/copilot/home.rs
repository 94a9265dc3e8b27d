//! A private COPILOT_HOME that holds the user's sign-in, provider and model, and nothing else.
//!
//! No flag switches off hooks, MCP servers or saved trust; a home without them does.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::PROFILE;
use crate::domain::error::{Result, refuse};
use crate::sys::files;

pub const NAME: &str = "copilot-home";

/// The user's own model providers. Without it the review would go to GitHub's instead.
const PROVIDERS: &str = "providers.json";

/// In lowercase without underscores, since versions spell them both ways.
const KEPT: &[&str] = &[
    "loggedinusers",
    "lastloggedinuser",
    "authtokens",
    "copilottokens",
    "storetokenplaintext",
    "model",
    "reasoningeffort",
    "effortlevel",
    "contexttier",
    "autotier",
    "proxyurl",
    "proxykerberosserviceprincipal",
];

pub fn prepare(private: &Path) -> Result<PathBuf> {
    let home = private.join(NAME);
    files::create_private_dir(&home)?;
    let users = |name| PROFILE.home_dir().map(|real| real.join(name)).filter(|file| file.exists());
    if let Some(providers) = users(PROVIDERS) {
        files::write_private(&home.join(PROVIDERS), fs_err::read(providers)?)?;
    }
    for name in ["config.json", "settings.json"] {
        let Some(file) = users(name) else { continue };
        let kept = kept_settings(&files::read_text(&file, "copilot's settings file")?).ok_or_else(
            || {
                refuse(
                    format!("{} is not a JSON object", file.display()),
                    "mend the file; it may hold copilot's sign-in",
                )
            },
        )?;
        files::write_private(&home.join(name), serde_json::to_vec(&kept)?)?;
    }
    Ok(home)
}

fn kept_settings(text: &str) -> Option<Map<String, Value>> {
    // copilot heads its own file with comment lines.
    let json: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut settings: Map<String, Value> =
        if json.trim().is_empty() { Map::new() } else { serde_json::from_str(&json).ok()? };
    settings.retain(|key, _| KEPT.contains(&key.replace('_', "").to_lowercase().as_str()));
    Some(settings)
}
