//! copilot's command line: three reading tools, no shell, and a home of its own.

use std::path::{Path, PathBuf};

use super::{USAGE_FILE, home};
use crate::domain::error::Result;
use crate::reviewer::capabilities::{Capabilities, flags_in_help};
use crate::reviewer::program::{Input, Invocation};
use crate::reviewer::{Call, Role};
use crate::sys::{files, process};

/// Each flag, and what is lost on a version without it.
const FLAGS: &[(&str, Option<&str>)] = &[
    ("--no-custom-instructions", Some("the repository's instruction files are loaded")),
    ("--disallow-temp-dir", Some("the temporary directory is readable")),
    ("--no-ask-user", None),
    ("--no-auto-update", None),
];

/// By default `view` gives nothing of a file over 20 KiB.
const VIEW_BYTES: &str = "256000";

pub fn build(program: &Path, call: &Call<'_>) -> Result<Invocation> {
    let capabilities = Capabilities::of(program, || {
        // Without the flag, a newer version that copilot has downloaded would answer.
        flags_in_help(program, &["--no-auto-update", "--help"], "--deny-tool")
            .or_else(|| flags_in_help(program, &["--help"], "--deny-tool"))
    });
    let mut invocation = Invocation::new(program, call, Input::never_a_command(call.prompt));
    // Older versions know the search tool by only one of its two names, depending on the model.
    let reading =
        if capabilities.has("--usage-output-file") { "view,rg,glob" } else { "view,rg,grep,glob" };
    let (editing, writes) = match call.role {
        Role::Review { .. } => ("", "--deny-tool=write"),
        Role::Fix => (",edit,create,apply_patch", "--allow-tool=write"),
    };
    invocation.command.args([
        "--output-format",
        "json",
        &format!("--available-tools={reading}{editing}"),
        writes,
    ]);
    invocation.command.args(["--deny-tool=shell", "--disable-builtin-mcps"]);
    for (flag, loss) in FLAGS {
        if capabilities.has(flag) {
            invocation.command.arg(flag);
        } else {
            invocation
                .unenforced
                .extend(loss.map(|loss| format!("this copilot lacks {flag}: {loss}")));
        }
    }
    for directory in call.readable {
        invocation.option("--add-dir", Some(directory));
    }
    let usage_file = capabilities.has("--usage-output-file").then(|| call.private.join(USAGE_FILE));
    invocation.option("--usage-output-file", usage_file);
    invocation.option("--model", call.model);
    invocation.option(
        if capabilities.has("--reasoning-effort") { "--reasoning-effort" } else { "--effort" },
        call.effort,
    );

    let grants_trust = |name: &str| {
        name.starts_with("GITHUB_COPILOT_PROMPT_MODE_")
            || matches!(name, "COPILOT_ALLOW_ALL" | "COPILOT_CUSTOM_INSTRUCTIONS_DIRS")
    };
    process::remove_env(&mut invocation.command, grants_trust);
    if call.is_our_prompt {
        invocation.command.env("COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES", VIEW_BYTES);
    }
    let home = home::prepare(call.private)?;
    invocation.command.env("COPILOT_HOME", &home);
    invocation.writable.push(home);
    if let Some(cache) = package_cache() {
        let _ = files::create_private_dir(&cache);
        invocation.writable.push(cache);
    }
    Ok(invocation)
}

/// Where the first run of a version unpacks itself.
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
