//! GitHub's Copilot CLI.

mod events;
mod invocation;
mod terms;

use std::path::Path;

use serde_json::Value;

use super::call::{Call, CallEnd};
use super::profile::{Profile, PromptLimit, ReviewerKind};
use super::project::Project;
use super::stream::{Decoder, Usage};
use super::terms::Terms;
use super::{Adapter, Host, over_mcp, program};
use crate::base::error::{Failure, FailureKind, Result};
use crate::sys::files;

const USAGE_FILE: &str = "copilot-home/usage.json";

static PROFILE: Profile = Profile {
    name: "copilot",
    kind: ReviewerKind::Cli,
    capture_name: "review.out",
    // copilot states no limit but the model's context, and none is this large.
    prompt_limit: PromptLimit::Bytes(10_000_000),
    window_bytes: 280_000,
    needs_github_token: true,
    caller_variables: &["COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"],
    // Its own model may be the one that codex uses.
    first_choice_as_caller: Some("claude"),
    install: "npm install -g @github/copilot",
    login: "copilot login",
    oldest_version: "1.0.102",
    home: ("COPILOT_HOME", ".copilot"),
    login_files: &["config.json", "settings.json", "mcp-config.json", invocation::PROVIDERS],
    login_variables: &["COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"],
    project_settings: &[],
    project_skills: ".github/skills",
    uses_shared_skills: false,
    prices: None,
};

pub struct Copilot;

impl Adapter for Copilot {
    fn profile(&self) -> &Profile {
        &PROFILE
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<events::CopilotDecoder>::default()
    }

    fn terms(&self, project: &Project) -> Result<Terms> {
        terms::of(project)
    }

    fn version(&self) -> Result<String> {
        // A review runs the bundled version, where `--version` alone shows a downloaded one.
        program::version_with(&program::locate(&PROFILE)?, &["--no-auto-update", "--version"])
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let program = program::locate(&PROFILE)?;
        over_mcp::run(&PROFILE, call, host, |server| invocation::build(&program, call, server))
    }

    fn hidden_failure(&self, private: &Path) -> Option<Failure> {
        events::dropped_unsent_output(&private.join(invocation::HOME_FOLDER)).then(|| {
            let reason = "copilot dropped tool output that did not fit the model's context";
            Failure::new(FailureKind::NoVerdict, reason)
                .with_hint("review fewer files at once, or use a model with a larger context")
        })
    }

    fn log_shows_lost_history(&self, private: &Path) -> bool {
        events::lost_history(&private.join(invocation::HOME_FOLDER))
    }

    fn extra_usage(&self, private: &Path) -> Option<Usage> {
        let file = std::io::BufReader::new(files::open_regular(&private.join(USAGE_FILE)).ok()?);
        let totals: Value = serde_json::from_reader(file).ok()?;
        let models = totals["modelMetrics"].as_object()?;
        let sum = |key: &str| {
            models
                .values()
                .filter_map(|model| model["usage"][key].as_u64())
                .reduce(u64::saturating_add)
        };
        Some(Usage {
            input_tokens: sum("inputTokens"),
            cached_input_tokens: sum("cacheReadTokens"),
            output_tokens: sum("outputTokens"),
            ..Usage::default()
        })
    }
}
