//! A private COPILOT_HOME that holds the user's sign-in, provider and model, and nothing else.
//!
//! No flag switches off hooks, MCP servers or saved trust; a home without them does.

use std::path::{Path, PathBuf};

use super::PROFILE;
use crate::base::error::Result;
use crate::reviewer::json_settings;
use crate::sys::files;

pub const NAME: &str = "copilot-home";

/// The user's own model providers. Without it the review would go to GitHub's instead.
pub const PROVIDERS: &str = "providers.json";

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
        let mut settings = json_settings::read(&file, "copilot")?;
        settings.retain(|key, _| KEPT.contains(&key.replace('_', "").to_lowercase().as_str()));
        files::write_private(&home.join(name), serde_json::to_vec(&settings)?)?;
    }
    Ok(home)
}
