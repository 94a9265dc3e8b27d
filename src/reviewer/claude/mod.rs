//! The adapter for Anthropic's Claude Code.
//!
//! - `adapter` builds the command line.
//! - `settings` reads the user's and the project's settings, and makes the one settings file that
//!   claude gets in their place.
//! - `constraints` works out what those settings and the administrator's policy allow.
//! - `events` decodes claude's output.

pub mod adapter;
mod constraints;
mod events;
mod settings;

use super::profile::{Profile, PromptLimit, ReviewerKind};

/// The one file of a project that can hold the user's own settings, if git does not track it.
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

static PROFILE: Profile = Profile {
    name: "claude",
    kind: ReviewerKind::Cli,
    capture_name: "review.jsonl",
    prompt_limit: PromptLimit::Bytes(10_000_000),
    window_bytes: 500_000,
    needs_github_token: false,
    caller_variables: &["CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_ENTRYPOINT"],
    first_choice_as_caller: None,
    install: "npm install -g @anthropic-ai/claude-code",
    login: "claude auth login",
    oldest_version: "2.1.358",
    home: ("CLAUDE_CONFIG_DIR", ".claude"),
    login_files: &[
        ".credentials.json",
        "settings.json",
        "backups",
        ".claude.json",
        "~/.claude.json",
        "~/.claude.json.backup",
    ],
    login_variables: &[
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_FOUNDRY_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
    ],
    project_settings: &[".claude/settings.json", LOCAL_SETTINGS],
    project_skills: ".claude/skills",
    uses_shared_skills: false,
    prices: None,
};
