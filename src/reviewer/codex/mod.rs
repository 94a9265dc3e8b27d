//! OpenAI's codex CLI.

pub mod adapter;
mod config;
mod constraints;
mod events;
mod home;
mod permissions;
mod switches;

use super::profile::{Profile, PromptLimit, ReviewerKind};

pub const NO_NETWORK_VARIABLE: &str = "CODEX_SANDBOX_NETWORK_DISABLED";
const PROJECT_CONFIG: &str = ".codex/config.toml";

static PROFILE: Profile = Profile {
    name: "codex",
    kind: ReviewerKind::Cli,
    capture_name: "review.jsonl",
    prompt_limit: PromptLimit::Characters(1 << 20),
    window_bytes: 600_000,
    needs_github_token: false,
    caller_variables: &[
        "CODEX_THREAD_ID",
        "CODEX_SESSION_ID",
        "CODEX_SANDBOX",
        "CODEX_CI",
        NO_NETWORK_VARIABLE,
    ],
    first_choice_as_caller: None,
    install: "npm install -g @openai/codex",
    login: "codex login",
    oldest_version: "0.177.3",
    home: ("CODEX_HOME", ".codex"),
    login_files: &["auth.json", "config.toml", ".env", ".credentials.json", LOANS],
    login_variables: &["OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"],
    project_settings: &[PROJECT_CONFIG],
    project_skills: ".codex/skills",
    uses_shared_skills: true,
    prices: None,
};

/// In the real home. It holds a folder for each login that is on loan.
pub const LOANS: &str = "rubber-duck-logins";
