//! Builds copilot's command line and its private config directory.
//!
//! copilot reads either with rubber-duck's tools, or with its own `view`, `rg` and `glob`. A fixer
//! also gets the tools that edit. copilot never gets a shell.
//!
//! No flag switches off the user's hooks, MCP servers or trusted folders. So each call gets a
//! `COPILOT_HOME` of its own, which has the user's sign-in, provider and model and nothing else.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{PROFILE, PROVIDERS, USAGE_FILE, events};
use crate::base::error::{Failure, FailureKind, Result};
use crate::reviewer::call::{Call, CallEnd, Role, Tools};
use crate::reviewer::constraints::{self, CliConstraints};
use crate::reviewer::profile::Profile;
use crate::reviewer::program::{self, Input, Invocation};
use crate::reviewer::project::{self, Project};
use crate::reviewer::stream::{Decoder, Usage};
use crate::reviewer::tools::mcp::{McpServer, SERVER};
use crate::reviewer::{Adapter, Host, over_mcp};
use crate::sys::confine::{self, Landlock};
use crate::sys::{files, process};

/// The flags for every call.
const FLAGS: &[&str] = &[
    "--deny-tool=shell",
    "--disable-builtin-mcps",
    "--no-custom-instructions",
    "--disallow-temp-dir",
    "--no-ask-user",
    "--no-auto-update",
];

/// The largest tool result that the model gets in full. By default, it gets only a preview of one
/// over 20 KiB.
const RESULT_BYTES: &str = "256000";

/// These characters have a meaning in `--deny-tool`, so a path with one of them cannot go there.
const SPECIAL_IN_RULES: [char; 10] = [',', '(', ')', '[', ']', '{', '}', '*', '?', '\\'];

/// The call's `COPILOT_HOME`, in its private directory.
const HOME_FOLDER: &str = "copilot-home";
/// The user's settings that a call keeps. They are listed in lowercase and without underscores,
/// since versions of copilot have saved them both in camel case and in snake case.
const KEPT_SETTINGS: &[&str] = &[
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

pub struct Copilot;

impl Adapter for Copilot {
    fn profile(&self) -> &Profile {
        &PROFILE
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<events::CopilotDecoder>::default()
    }

    fn constraints(&self, project: &Project) -> Result<CliConstraints> {
        super::constraints_of(project)
    }

    fn version(&self) -> Result<String> {
        // A review runs the bundled version, while `--version` alone would show a downloaded
        // update.
        program::version_with(&program::locate(&PROFILE)?, &["--no-auto-update", "--version"])
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let program = program::locate(&PROFILE)?;
        over_mcp::run(&PROFILE, call, host, |server| build(&program, call, server))
    }

    fn hidden_failure(&self, private: &Path) -> Option<Failure> {
        events::dropped_unsent_output(&private.join(HOME_FOLDER)).then(|| {
            let reason = "copilot dropped tool output that did not fit the model's context";
            Failure::new(FailureKind::NoVerdict, reason)
                .with_hint("review fewer files at once, or use a model with a larger context")
        })
    }

    fn log_shows_lost_history(&self, private: &Path) -> bool {
        events::lost_history(&private.join(HOME_FOLDER))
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

/// `server` is our MCP server, if the call uses rubber-duck's tools.
fn build(program: &Path, call: &Call<'_>, server: Option<&McpServer>) -> Result<Invocation> {
    let mut invocation = Invocation::new(program, call, Input::never_a_command(call.prompt));
    invocation.change_dir_by_flag("-C", call);
    let may_search = !matches!(call.tools, Tools::Own) || hide_denied_paths(call, &mut invocation)?;
    let reading = if may_search { "view,rg,glob" } else { "view,glob" };
    let (tools, writes) = match call.role {
        _ if server.is_some() => (SERVER.to_owned(), "--deny-tool=write"),
        Role::Review { .. } => (reading.to_owned(), "--deny-tool=write"),
        Role::Fix => (format!("{reading},edit,create,apply_patch"), "--allow-tool=write"),
    };
    invocation.command.args([
        "--output-format",
        "json",
        &format!("--available-tools={tools}"),
        writes,
    ]);
    invocation.command.args(FLAGS);
    if let Some(server) = server {
        let file = over_mcp::config_file(call, server, json!({"tools": ["*"]}))?;
        invocation.option("--additional-mcp-config", Some(format!("@{file}")));
        invocation.command.arg(format!("--allow-tool={SERVER}"));
    }
    for directory in call.readable {
        invocation.option("--add-dir", Some(directory));
    }
    invocation.option("--usage-output-file", Some(call.private.join(USAGE_FILE)));
    invocation.option("--model", call.model);
    invocation.option("--reasoning-effort", call.effort);

    let grants_trust = |name: &str| {
        name.starts_with("GITHUB_COPILOT_PROMPT_MODE_")
            || matches!(name, "COPILOT_ALLOW_ALL" | "COPILOT_CUSTOM_INSTRUCTIONS_DIRS")
    };
    process::remove_env(&mut invocation.command, grants_trust);
    if call.is_our_prompt {
        invocation.command.env("COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES", RESULT_BYTES);
    }
    let home = prepare_home(call.private)?;
    invocation.command.env("COPILOT_HOME", &home);
    invocation.writable.push(home);
    if let Some(cache) = package_cache() {
        let _ = files::create_private_dir(&cache);
        invocation.writable.push(cache);
    }
    Ok(invocation)
}

/// Keeps copilot's own tools from the denied paths, and returns whether it may still have `rg`.
///
/// Landlock hides the paths where it is available. Elsewhere `--deny-tool` does, but `rg` ignores
/// that flag, so copilot loses its search. If a path cannot be written in that flag, it is left to
/// Landlock all the same, and the monitor fails the call for the lack of it.
fn hide_denied_paths(call: &Call<'_>, invocation: &mut Invocation) -> Result<bool> {
    // copilot resolves a symlink before it looks at its deny rules.
    let places = constraints::denied_places(call.rules)?.into_iter();
    let places = Vec::from_iter(places.map(|place| place.canonicalize().unwrap_or(place)));
    let fits_a_rule =
        |place: &PathBuf| place.to_str().is_some_and(|path| !path.contains(SPECIAL_IN_RULES));
    if places.is_empty()
        || confine::landlock() != Landlock::Unavailable
        || !places.iter().all(fits_a_rule)
    {
        invocation.hidden = places;
        return Ok(true);
    }
    for place in places {
        let pattern = if place.is_dir() { place.join("**") } else { place };
        let rule = |kind| format!("--deny-tool={kind}({})", pattern.display());
        invocation.command.args(["read", "write"].map(rule));
    }
    invocation
        .unenforced
        .push("without Landlock copilot's search would reach denied files, so it had none".into());
    Ok(false)
}

/// The directory into which each version of copilot unpacks itself when it first runs.
fn package_cache() -> Option<PathBuf> {
    let mut chosen =
        ["COPILOT_PKG_CACHE_HOME", "COPILOT_CACHE_HOME"].into_iter().filter_map(std::env::var_os);
    let default = || {
        if cfg!(target_os = "macos") {
            return Some(std::env::home_dir()?.join("Library/Caches/copilot"));
        }
        Some(files::home_or("XDG_CACHE_HOME", ".cache")?.join("copilot"))
    };
    chosen.find(|path| !path.is_empty()).map(PathBuf::from).or_else(default)
}

/// Creates the call's `COPILOT_HOME`, and returns its path.
fn prepare_home(private: &Path) -> Result<PathBuf> {
    let home = private.join(HOME_FOLDER);
    files::create_private_dir(&home)?;
    let users = |name| PROFILE.home_dir().map(|real| real.join(name)).filter(|file| file.exists());
    if let Some(providers) = users(PROVIDERS) {
        files::write_private(&home.join(PROVIDERS), fs_err::read(providers)?)?;
    }
    for name in ["config.json", "settings.json"] {
        let Some(file) = users(name) else { continue };
        let mut settings = project::read_json_settings(&file, "copilot")?;
        settings
            .retain(|key, _| KEPT_SETTINGS.contains(&key.replace('_', "").to_lowercase().as_str()));
        files::write_private(&home.join(name), serde_json::to_vec(&settings)?)?;
    }
    Ok(home)
}
