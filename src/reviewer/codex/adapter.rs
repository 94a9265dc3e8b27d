//! Builds codex's command line, and probes its sandbox and its login.
//!
//! codex reads either with rubber-duck's tools, or with its own shell inside its own sandbox. Most
//! of the command line is `-c` settings from `switches` and `permissions`, which close the ways
//! around those two. Where codex's sandbox cannot start, codex runs without it, and the monitor
//! confines it with Landlock.

use std::path::Path;

use super::config::{self, quoted};
use super::permissions::{self, in_sandbox};
use super::switches::{self, DISABLED_FEATURES, LEAN_FEATURES, LEAN_SETTINGS, SETTINGS};
use super::{PROFILE, constraints, events, home};
use crate::base::error::Result;
use crate::base::text;
use crate::finding::reproduction::with_required_fields;
use crate::reviewer::call::{Call, CallEnd, Role};
use crate::reviewer::constraints::{CliConstraints, Sandbox};
use crate::reviewer::profile::Profile;
use crate::reviewer::program::{self, Input, Invocation, probe};
use crate::reviewer::project::Project;
use crate::reviewer::stream::{Decoder, Transcript, cause};
use crate::reviewer::tools::mcp::McpServer;
use crate::reviewer::{Adapter, Host, over_mcp};
use crate::sandbox::confinement::{BUBBLEWRAP_REFUSAL, SEATBELT_REFUSAL};
use crate::sys::files;

/// Added to the system text when codex has its shell. Raising `tool_output_token_limit` is not
/// enough to get a command's long output: the model has to ask for it too.
const LONG_OUTPUT_ADVICE: &str = "Output is cut at 10,000 tokens unless you ask for more. To read several files at once, give the command `max_output_tokens: 64000`, and if it runs in a script, start that with the line `// @exec: {\"max_output_tokens\": 64000}`.\n";

pub struct Codex;

impl Adapter for Codex {
    fn profile(&self) -> &Profile {
        &PROFILE
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<events::CodexDecoder>::default()
    }

    fn constraints(&self, project: &Project) -> Result<CliConstraints> {
        Ok(constraints::for_project(project))
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let program = program::locate(&PROFILE)?;
        over_mcp::run(&PROFILE, call, host, |server| build(&program, call, server))
    }

    fn logged_in(&self) -> Option<bool> {
        let program = program::locate(&PROFILE).ok()?;
        let logged_in = probe(&program, &["login", "status"]).ok()?.status.success();
        // `login status` does not know of an API key in a variable or of another provider's, so its
        // "no" proves nothing if there may be one.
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

/// `server` is our MCP server, if the call uses rubber-duck's tools.
fn build(program: &Path, call: &Call<'_>, server: Option<&McpServer>) -> Result<Invocation> {
    let mut invocation = Invocation::new(program, call, Input::Prompt(call.prompt.to_owned()));
    invocation.command.args(["exec", "--json", "--ignore-rules", "--skip-git-repo-check"]);
    invocation.change_dir_by_flag("--cd", call);
    permissions::grant_access(program, call, &mut invocation)?;
    if let Role::Review { schema, .. } = call.role {
        let file = call.private.join("schema.json");
        files::write_private(
            &file,
            with_required_fields(&serde_json::from_str(schema)?).to_string(),
        )?;
        invocation.option("--output-schema", Some(file));
    }
    invocation.option("-m", call.model);

    let distrust = switches::distrust_repository(call.cwd);
    let mut settings = switches::only_our_server(
        server,
        call.tool_timeout_ms() / 1000,
        program,
        &distrust,
        &mut invocation,
    )?;
    settings.push(distrust);
    settings.extend(SETTINGS.iter().map(ToString::to_string));
    settings.extend(call.effort.map(|effort| format!("model_reasoning_effort={}", quoted(effort))));
    settings.extend(switches::disable_skills(call));
    let mut features = DISABLED_FEATURES.to_vec();
    if let Some(text) = call.system_text() {
        let file = call.private.join("instructions.md");
        files::write_private(
            &file,
            if server.is_some() { text } else { text + LONG_OUTPUT_ADVICE },
        )?;
        settings.push(format!("model_instructions_file={}", quoted(&file.to_string_lossy())));
        settings.extend(LEAN_SETTINGS.iter().map(ToString::to_string));
        features.extend(LEAN_FEATURES);
    }
    if server.is_some() {
        // It takes both of these to switch codex's own tools off. Without the feature, the model
        // still has `apply_patch`, whose errors reveal what any file contains, and a policy can
        // keep the feature on. The variable makes both tools fail, but they are still offered.
        features.push("shell_tool");
        invocation.command.env("CODEX_EXEC_SERVER_URL", "none");
        invocation.writable.extend(home::state_paths()?);
    } else {
        settings.extend(only_listed_variables());
    }
    settings.extend(switches::features_off(program, features));
    invocation.command.args(settings.iter().flat_map(|setting| ["-c", setting])).arg("-");

    // Without codex's sandbox, the model's commands can write wherever codex can.
    if matches!(call.sandbox, Sandbox::Refused(_)) {
        home::use_temporary_home(call, &mut invocation)?;
        invocation.writable.extend(["/dev/ptmx", "/dev/pts"].map(Into::into));
    }
    Ok(invocation)
}

/// The settings that give the model's commands only the variables on our allow list.
fn only_listed_variables() -> Vec<String> {
    // A shell's start-up file would export more variables. zsh always reads `$ZDOTDIR/.zshenv`. In
    // codex's sandbox, bash mistakes its stdin for a network connection, and then reads `~/.bashrc`
    // unless `SHLVL` says that it is a nested shell.
    const NO_START_UP_FILE: [(&str, &str); 2] = [("ZDOTDIR", "/var/empty"), ("SHLVL", "1")];
    let names =
        program::variables_for_commands().into_iter().chain(NO_START_UP_FILE.map(|(name, _)| name));
    let list = format!("include_only=[{}]", Vec::from_iter(names.map(quoted)).join(","));
    let values = NO_START_UP_FILE.map(|(name, value)| format!("set.{name}={}", quoted(value)));
    [list].into_iter().chain(values).map(|key| format!("shell_environment_policy.{key}")).collect()
}
