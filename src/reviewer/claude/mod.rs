//! Anthropic's Claude Code.

mod events;
mod invocation;
mod settings;
mod terms;

use std::io::IsTerminal;

use super::call::{Call, CallEnd};
use super::profile::{Profile, PromptLimit, ReviewerKind};
use super::program::{self, probe};
use super::project::Project;
use super::stream::Decoder;
use super::terms::{Terms, is_set};
use super::{Adapter, Host, over_mcp};
use crate::base::error::Result;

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

pub struct Claude;

impl Adapter for Claude {
    fn profile(&self) -> &Profile {
        &PROFILE
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<events::ClaudeDecoder>::default()
    }

    fn terms(&self, project: &Project) -> Result<Terms> {
        terms::of(project)
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let program = program::locate(&PROFILE)?;
        over_mcp::run(&PROFILE, call, host, |server| invocation::build(&program, call, server))
    }

    fn is_caller(&self) -> bool {
        // An IDE's extension sets CLAUDECODE in a person's terminal too, along with its port.
        let is_person = is_set("CLAUDE_CODE_SSE_PORT") || std::io::stdin().is_terminal();
        PROFILE.caller_variables.iter().copied().any(is_set) || is_set("CLAUDECODE") && !is_person
    }

    fn logged_in(&self) -> Option<bool> {
        let program = program::locate(&PROFILE).ok()?;
        let output = probe(&program, &["auth", "status"]).ok()?;
        serde_json::from_slice::<serde_json::Value>(&output.stdout).ok()?["loggedIn"].as_bool()
    }
}
