//! The settings that we give codex.
//!
//! Keeping the reviewed repository from configuring codex.
//!
//! codex's MCP servers: the user's, which a review switches off, and ours.
//!
//! Keeping `$name` in a prompt from loading a skill.
//!
//! codex adds the body of each skill that a prompt mentions, even when skills are not listed and
//! the repository is untrusted. A prompt quotes the change, so a change can arrange for that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::WalkDir;

use super::PROFILE;
use super::config::{self, Config, quoted};
use crate::base::error::{Failure, FailureKind, Result};
use crate::change::prompt::before_diff;
use crate::git;
use crate::reviewer::call::Call;
use crate::reviewer::program::{Invocation, probe};
use crate::reviewer::tools::mcp::{McpServer, SERVER};

/// For every call. Each shuts a way to write, to ask somebody for leave, or to load the repository's text.
pub const SETTINGS: &[&str] = &[
    "approval_policy=\"never\"",
    "approvals_reviewer=\"user\"",
    "notify=[]",
    "agents.enabled=false",
    "web_search=\"disabled\"",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "allow_login_shell=false",
    // A model that codex does not know would get a quarter of this.
    "tool_output_token_limit=10000",
];

/// For a review by our prompt. They save turns, and bytes in each request.
pub const LEAN_SETTINGS: &[&str] = &[
    "tool_output_token_limit=64000",
    "tools.experimental_request_user_input.enabled=false",
    "include_permissions_instructions=false",
];

/// Off in every call.
pub const FEATURES: &[&str] = &[
    "hooks",
    "plugins",
    "apps",
    "goals",
    "sleep_tool",
    "unbounded_connection_retries",
    "multi_agent",
    "multi_agent_v2",
    "memories",
    // It would give commands every variable that the user's shell profile exports.
    "shell_snapshot",
];

/// Off in a review by our prompt.
pub const LEAN_FEATURES: &[&str] = &["view_image", "image_generation"];

/// The settings that switch these features off. Naming a feature that a later codex has dropped is fatal, so
/// it is asked which it has. If it does not say, all are named.
pub fn features_off(program: &Path, mut features: Vec<&str>) -> Vec<String> {
    let listing = probe(program, &["features", "list"]).map(|output| output.stdout_text());
    let listing = listing.unwrap_or_default();
    let listed = Vec::from_iter(listing.lines().filter_map(|line| line.split_whitespace().next()));
    if features.iter().any(|name| listed.contains(name)) {
        features.retain(|name| listed.contains(name));
    }
    features.iter().map(|name| format!("features.{name}=false")).collect()
}

/// The setting that marks the repository as untrusted. A subdirectory's own trust entry beats the
/// root's, and dotted keys are silently ignored, so every directory above `cwd` is named in one
/// inline table.
pub fn distrust_repository(cwd: &Path) -> String {
    let entry = |directory: &Path| {
        format!("{}={{trust_level=\"untrusted\"}}", quoted(&directory.to_string_lossy()))
    };
    let mut directories: Vec<_> = cwd.ancestors().map(Path::to_owned).collect();
    // A linked worktree inherits the trust of the main one.
    let repo = git::Repo::open(cwd).ok();
    let main = repo.and_then(|repo| repo.common_dir.parent().map(Path::to_owned));
    directories.extend(main.filter(|main| !cwd.starts_with(main)));
    format!(
        "projects={{{}}}",
        directories.iter().map(|directory| entry(directory)).collect::<Vec<_>>().join(",")
    )
}

/// codex would merge our entry with one of the user's that has the same name. Ours then takes this one.
const SPARE_NAME: &str = "duck_review";
const TOKEN_VARIABLE: &str = "RUBBER_DUCK_TOOLS_TOKEN";

#[derive(Deserialize)]
struct Listed {
    name: String,
    enabled: Option<bool>,
}

pub fn is_our_server(name: &str) -> bool {
    name == SERVER || name == SPARE_NAME
}

/// The settings that leave codex no server but `ours`.
pub fn only_server(
    ours: Option<&McpServer>,
    timeout_seconds: u64,
    program: &Path,
    distrust: &str,
    invocation: &mut Invocation,
) -> Result<Vec<String>> {
    let configured = Config::load().effective();
    let configured =
        Vec::from_iter(config::entries(&configured, &["mcp_servers"]).map(|(name, _)| name));
    let own_name = if configured.iter().any(|name| *name == SERVER) { SPARE_NAME } else { SERVER };
    let entry = ours.map(|server| {
        invocation.command.env(TOKEN_VARIABLE, &server.token);
        // Without the last key, the tools would only be found by a search inside codex's script tool.
        format!(
            "mcp_servers.{own_name}={{url={},bearer_token_env_var=\"{TOKEN_VARIABLE}\",required=true,tool_timeout_sec={timeout_seconds},omit_tools_from=[\"deferred\",\"code_mode\"]}}",
            quoted(&server.url())
        )
    });
    let mut servers =
        list(program, [distrust].into_iter().chain(entry.as_deref())).unwrap_or_else(|| {
            let gap =
                "`codex mcp list` failed: only the MCP servers in config.toml are switched off";
            invocation.unenforced.push(gap.into());
            configured.iter().map(|name| Listed { name: (*name).clone(), enabled: None }).collect()
        });
    let mut own = servers.extract_if(.., |server| ours.is_some() && server.name == own_name);
    if own.any(|server| server.enabled == Some(false)) {
        return Err(Failure::new(
            FailureKind::ToolsDropped,
            "a requirement of its administrator disables our MCP server",
        ));
    }
    drop(own);
    Ok(disable_servers(&servers).into_iter().chain(entry).collect())
}

/// The listing holds the servers' secrets, so it is never stored or shown.
fn list<'a>(program: &Path, settings: impl Iterator<Item = &'a str>) -> Option<Vec<Listed>> {
    let settings = settings.flat_map(|setting| ["-c", setting]);
    let output = probe(program, &Vec::from_iter(settings.chain(["mcp", "list", "--json"]))).ok()?;
    serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success())
}

fn disable_servers(servers: &[Listed]) -> Vec<String> {
    let is_bare_key =
        |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let (bare, other): (Vec<_>, Vec<_>) =
        servers.iter().map(|server| &server.name).partition(is_bare_key);
    let other: Vec<String> =
        other.iter().map(|name| format!("{}={{enabled=false}}", quoted(name))).collect();
    // The table goes first, since it would replace the dotted keys before it.
    let table = (!other.is_empty()).then(|| format!("mcp_servers={{{}}}", other.join(",")));
    table
        .into_iter()
        .chain(bare.iter().map(|name| format!("mcp_servers.{name}.enabled=false")))
        .collect()
}

const PROJECT_FOLDERS: [&str; 2] = [".agents/skills", ".codex/skills"];
/// Deeper than codex looks for a SKILL.md.
const DEEPEST: usize = 8;
/// The setting is one argument, and Linux limits that to 128 KiB.
const NAME_BYTES: usize = 60_000;

/// The setting that switches off the repository's skills, and for our own prompt every skill that
/// it mentions.
pub fn disable_skills(call: &Call<'_>) -> Option<String> {
    if !call.prompt.contains('$') {
        return None;
    }
    let mut folders = project_folders(call.cwd);
    let mut entries = Vec::new();
    if call.is_our_prompt || before_diff(call.prompt).is_some() {
        let (named, is_complete) = by_name(call.prompt);
        entries = named;
        // `[$any](path)` finds a skill by its path, whatever its name.
        if !is_complete || call.prompt.contains("[$") && call.prompt.contains("SKILL.md") {
            folders.extend(user_folders());
        }
    }
    for skill in folders.into_iter().flat_map(skills_in) {
        entries.push(format!("{{path={},enabled=false}}", quoted(&skill.to_string_lossy())));
    }
    (!entries.is_empty()).then(|| format!("skills.config=[{}]", entries.join(",")))
}

/// An entry for each `$name`, and whether all had room. A name reaches a skill wherever it lies,
/// also one that codex unpacks as it starts. Those are lowercase words, so such names go first.
fn by_name(prompt: &str) -> (Vec<String>, bool) {
    let mut names = BTreeSet::new();
    for after_sign in prompt.split('$').skip(1) {
        let is_part = |c: char| c.is_ascii_alphanumeric() || "_-:".contains(c);
        let name = after_sign.split(|c| !is_part(c)).next().unwrap_or_default();
        // In `$name: text` the colon ends the name, and in `$plugin:name` it does not.
        names.extend([name, name.split(':').next().unwrap_or_default()]);
    }
    names.remove("");
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| !name.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    let mut entries = Vec::new();
    let mut bytes = 0;
    for name in names {
        let entry = format!("{{name=\"{name}\",enabled=false}}");
        bytes += entry.len();
        if bytes > NAME_BYTES {
            return (entries, false);
        }
        entries.push(entry);
    }
    (entries, true)
}

fn project_folders(cwd: &Path) -> Vec<PathBuf> {
    let above_root = cwd.ancestors().position(|directory| directory.join(".git").exists());
    let directories = cwd.ancestors().take(above_root.unwrap_or(0) + 1);
    directories.flat_map(|directory| PROJECT_FOLDERS.map(|folder| directory.join(folder))).collect()
}

fn user_folders() -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::from("/etc/codex/skills")];
    folders.extend(PROFILE.home_dir().map(|home| home.join("skills")));
    folders.extend(std::env::home_dir().map(|home| home.join(".agents/skills")));
    folders
}

fn skills_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).follow_links(true).max_depth(DEEPEST).into_iter();
    let skills =
        entries.flatten().filter(|entry| entry.file_name().eq_ignore_ascii_case("SKILL.md"));
    skills.map(walkdir::DirEntry::into_path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn each_mention_is_switched_off_and_no_text_adds_a_setting(
            mentions in prop::collection::vec(("[a-zA-Z0-9_-]{1,6}(:[a-z]{1,3})?", r#"["\\ \né}$]["\\,=}\]a]{0,5}"#), 0..6),
        ) {
            let prompt = String::from_iter(mentions.iter().map(|(name, after)| format!("${name}{after}")));
            let (entries, is_complete) = by_name(&prompt);
            let settings: toml::Table = format!("config = [{}]", entries.join(",")).parse().unwrap();
            let mut names = Vec::new();
            for entry in settings["config"].as_array().unwrap() {
                prop_assert_eq!(entry["enabled"].as_bool(), Some(false));
                names.push(entry["name"].as_str().unwrap());
            }
            prop_assert!(is_complete && mentions.iter().all(|(name, _)| names.contains(&name.as_str())));
        }
    }
}
