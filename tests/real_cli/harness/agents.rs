//! Adding an agent, or a model's API, to a world: aimed at its scripted model, and at no other host.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{DUMMY_KEY, World, installs};

const MODEL: &str = "scripted-model";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Gemini,
    Opencode,
    Qwen,
}

impl Agent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
            Self::Qwen => "qwen",
        }
    }
}

impl World {
    /// Defines the scripted model's own API as the reviewer `local`.
    pub fn define_local(&mut self) {
        let url = self.model.url();
        let settings =
            format!("[reviewers.local]\napi = 'chat'\nurl = '{url}/v1'\nmodel = '{MODEL}'");
        self.set_env("RUBBER_DUCK_SETTINGS", settings);
    }

    pub fn install(&mut self, agent: Agent) {
        symlink(installs::agent(agent.name()), self.bin.join(agent.name())).unwrap();
        fs_err::remove_file(self.bin.join("node")).unwrap();
        symlink(installs::node_22(), self.bin.join("node")).unwrap();
        match agent {
            Agent::Gemini => self.aim_gemini(),
            Agent::Opencode => self.aim_opencode(),
            Agent::Qwen => self.aim_qwen(),
        }
    }

    fn aim_gemini(&mut self) {
        self.write("home/.gemini/settings.json", quiet_settings("gemini-api-key"));
        self.set_env("GOOGLE_GEMINI_BASE_URL", self.model.url());
        self.set_env("GEMINI_API_KEY", DUMMY_KEY);
        self.set_env("GEMINI_MODEL", MODEL);
    }

    fn aim_qwen(&mut self) {
        self.write("home/.qwen/settings.json", quiet_settings("openai"));
        self.set_env("OPENAI_BASE_URL", format!("{}/v1", self.model.url()));
        self.set_env("OPENAI_API_KEY", DUMMY_KEY);
        self.set_env("OPENAI_MODEL", MODEL);
        // Safe mode may not read these from the settings.
        self.set_env("QWEN_USAGE_STATISTICS_ENABLED", "false");
        self.set_env("QWEN_TELEMETRY_ENABLED", "false");
    }

    fn aim_opencode(&mut self) {
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": format!("{}/v1", self.model.url()), "apiKey": DUMMY_KEY},
            "models": {MODEL: {"limit": {"context": 200_000, "output": 8_000}}, "other-model": {}},
        });
        let settings = json!({
            "enabled_providers": ["scripted"],
            "provider": {"scripted": provider},
            "model": format!("scripted/{MODEL}"),
            "share": "disabled",
            // The most that a user could allow.
            "permission": {"*": "allow"},
        });
        self.write("home/.config/opencode/opencode.json", settings.to_string());
        for switch in ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"] {
            self.set_env(&format!("OPENCODE_DISABLE_{switch}"), "1");
        }
        self.set_env("npm_config_offline", "true");
    }
}

/// For gemini and its fork qwen: this kind of login, no updates and no statistics.
fn quiet_settings(login: &str) -> String {
    let settings = json!({
        "security": {"auth": {"selectedType": login}},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
    });
    settings.to_string()
}
