//! The adapter for OpenAI's codex CLI.
//!
//! - `adapter` builds the command line.
//! - `config` reads codex's configuration, and `constraints` works out what that allows.
//! - `switches` has the settings that turn off hooks, MCP servers, skills and the like.
//! - `permissions` decides what the model's commands may read and write.
//! - `home` decides where codex keeps its state and its login during a call.
//! - `events` decodes codex's output and its transcript.

pub mod adapter;
mod config;
mod constraints;
mod events;
mod home;
mod permissions;
mod switches;

use super::profile::{Profile, PromptLimit, ReviewerKind};

/// codex sets this for the commands that it runs in a sandbox without a network.
pub const NO_NETWORK_VARIABLE: &str = "CODEX_SANDBOX_NETWORK_DISABLED";
const PROJECT_CONFIG: &str = ".codex/config.toml";

/// A folder in the user's `CODEX_HOME`. It holds the copies of the login that running calls share,
/// as `home` explains.
const LOANS: &str = "rubber-duck-logins";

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
