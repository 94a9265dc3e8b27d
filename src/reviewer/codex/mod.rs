//! OpenAI's codex CLI.

mod config;
mod events;
mod home;
mod invocation;
mod permissions;
mod switches;
mod terms;

use std::path::Path;

use super::call::{Call, CallEnd, Sandbox};
use super::profile::{Profile, PromptLimit, ReviewerKind};
use super::program::{self, probe};
use super::project::Project;
use super::stream::{Decoder, Transcript, cause};
use super::terms::Terms;
use super::{Adapter, Host, over_mcp};
use crate::base::error::Result;
use crate::base::text;
use crate::sandbox::confinement::{BUBBLEWRAP_REFUSAL, SEATBELT_REFUSAL};
use crate::sys::process::Output;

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
    login_files: &["auth.json", "config.toml", ".env", ".credentials.json", home::LOANS],
    login_variables: &["OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"],
    project_settings: &[PROJECT_CONFIG],
    project_skills: ".codex/skills",
    uses_shared_skills: true,
    prices: None,
};

pub struct Codex;

impl Adapter for Codex {
    fn profile(&self) -> &Profile {
        &PROFILE
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<events::CodexDecoder>::default()
    }

    fn terms(&self, project: &Project) -> Result<Terms> {
        Ok(terms::of(project))
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let program = program::locate(&PROFILE)?;
        over_mcp::run(&PROFILE, call, host, |server| invocation::build(&program, call, server))
    }

    fn logged_in(&self) -> Option<bool> {
        let program = program::locate(&PROFILE).ok()?;
        let logged_in = probe(&program, &["login", "status"]).ok()?.status.success();
        // `login status` knows nothing of a provider's own key.
        let has_other_way = config::Config::load().effective().contains_key("model_provider")
            || std::env::var_os("CODEX_API_KEY").is_some();
        (logged_in || !has_other_way).then_some(logged_in)
    }

    fn sandbox(&self) -> Result<Sandbox> {
        let Ok(program) = program::locate(&PROFILE) else { return Ok(Sandbox::Absent) };
        let stderr = match in_sandbox(&program, &["true"]) {
            Ok(output) if output.status.success() => return Ok(Sandbox::Works),
            Ok(output) => output.stderr_text(),
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => format!("{error}"),
        };
        let refusal = |sign: &str| {
            stderr.lines().find_map(|line| Some(text::one_line(&line[line.find(sign)?..])))
        };
        Ok(match (refusal(BUBBLEWRAP_REFUSAL), refusal(SEATBELT_REFUSAL)) {
            (Some(line), _) => Sandbox::Refused(line),
            (None, Some(line)) => Sandbox::Nested(line),
            (None, None) => Sandbox::Unproven(
                cause::last_words(&stderr).unwrap_or_else(|| "no message".to_owned()),
            ),
        })
    }

    fn save_state(&self, private: &Path) -> Result<()> {
        home::keep_transcripts(private);
        home::take_login_back(private)
    }

    fn transcript(&self, session: Option<&str>) -> Result<Option<Transcript>> {
        session.map_or(Ok(None), events::read_transcript)
    }
}

/// Runs a command of ours in codex's read-only sandbox. No model is called.
fn in_sandbox(program: &Path, command: &[&str]) -> Result<Output> {
    let profile = permissions::for_probe(&config::Config::load());
    let settings = Vec::from_iter(profile.iter().flat_map(|setting| ["-c", setting]));
    probe(program, &[&settings, &["sandbox", "--"][..], command].concat())
}
