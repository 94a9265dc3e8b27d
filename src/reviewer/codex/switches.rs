//! The `-c` settings that switch off what codex would otherwise load or run in a review.
//!
//! - Fixed lists turn off approvals, hooks, sub-agents, web search and the like.
//! - [`distrust_repository`] keeps the reviewed repository from configuring codex.
//! - [`only_our_server`] turns off the user's MCP servers, and adds rubber-duck's.
//! - [`disable_skills`] keeps a `$name` in the prompt from loading a skill.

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

/// The settings for every call. They close the ways to write, to ask somebody for permission, and
/// to load instructions from the repository.
pub const SETTINGS: &[&str] = &[
    "approval_policy=\"never\"",
    "approvals_reviewer=\"user\"",
    "notify=[]",
    "agents.enabled=false",
    "web_search=\"disabled\"",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "allow_login_shell=false",
    // Without this, a model that codex does not know would get a quarter as much.
    "tool_output_token_limit=10000",
];

/// Further settings for a review with rubber-duck's prompt. They save turns, and bytes in each
/// request.
pub const LEAN_SETTINGS: &[&str] = &[
    "tool_output_token_limit=64000",
    "tools.experimental_request_user_input.enabled=false",
    "include_permissions_instructions=false",
];

/// The features that are off in every call.
pub const DISABLED_FEATURES: &[&str] = &[
    "hooks",
    "plugins",
    "apps",
    "goals",
    "sleep_tool",
    "unbounded_connection_retries",
    "multi_agent",
    "multi_agent_v2",
    "memories",
    // This feature would give commands every variable that the user's shell profile exports.
    "shell_snapshot",
];

/// Further features that are off in a review with rubber-duck's prompt.
pub const LEAN_FEATURES: &[&str] = &["view_image", "image_generation"];

/// The name of our MCP server if the user has a server with its usual name. codex would merge two
/// entries of one name.
const SPARE_SERVER_NAME: &str = "duck_review";
/// The variable in which codex gets the token for our MCP server.
const TOKEN_VARIABLE: &str = "RUBBER_DUCK_TOOLS_TOKEN";

/// Where codex looks for skills in each directory of a project.
const PROJECT_SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".codex/skills"];
/// This is deeper than codex looks for a `SKILL.md`.
const SKILL_SEARCH_DEPTH: usize = 8;
/// The most bytes of entries that disable a skill by name. The setting is one argument, which Linux
/// limits to 128 KiB.
const SKILL_NAME_BYTES: usize = 60_000;

/// The settings that switch these features off.
///
/// codex fails on a feature that it does not have, and a later version may drop one. So we ask it
/// for its list, and name only the features on that list. If it gives no list, we name them all.
pub fn features_off(program: &Path, mut features: Vec<&str>) -> Vec<String> {
    let listing = probe(program, &["features", "list"]).map(|output| output.stdout_text());
    let listing = listing.unwrap_or_default();
    let listed = Vec::from_iter(listing.lines().filter_map(|line| line.split_whitespace().next()));
    if features.iter().any(|name| listed.contains(name)) {
        features.retain(|name| listed.contains(name));
    }
    features.iter().map(|name| format!("features.{name}=false")).collect()
}

/// The setting that marks the repository as untrusted, so that codex loads none of its settings.
///
/// A subdirectory's own trust entry overrides the root's, so `cwd` and every directory above it are
/// listed. They go into one inline table, since codex silently ignores dotted keys here.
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

/// One entry of `codex mcp list --json`.
#[derive(Deserialize)]
struct ListedServer {
    name: String,
    enabled: Option<bool>,
}

pub fn is_our_server(name: &str) -> bool {
    name == SERVER || name == SPARE_SERVER_NAME
}

/// The settings that switch off every MCP server that codex knows, and add `ours` if it is given.
/// `distrust` is the setting from [`distrust_repository`].
///
/// This fails if codex reports that a policy disables our server.
pub fn only_our_server(
    ours: Option<&McpServer>,
    timeout_seconds: u64,
    program: &Path,
    distrust: &str,
    invocation: &mut Invocation,
) -> Result<Vec<String>> {
    let configured = Config::load().effective();
    let configured =
        Vec::from_iter(config::entries(&configured, &["mcp_servers"]).map(|(name, _)| name));
    let own_name =
        if configured.iter().any(|name| *name == SERVER) { SPARE_SERVER_NAME } else { SERVER };
    let entry = ours.map(|server| {
        invocation.command.env(TOKEN_VARIABLE, &server.token);
        // Without `omit_tools_from`, the model would find the tools only by a search from inside
        // codex's script tool.
        format!(
            "mcp_servers.{own_name}={{url={},bearer_token_env_var=\"{TOKEN_VARIABLE}\",required=true,tool_timeout_sec={timeout_seconds},omit_tools_from=[\"deferred\",\"code_mode\"]}}",
            quoted(&server.url())
        )
    });
    let mut servers = list_servers(program, [distrust].into_iter().chain(entry.as_deref()))
        .unwrap_or_else(|| {
            let gap =
                "`codex mcp list` failed: only the MCP servers in config.toml are switched off";
            invocation.unenforced.push(gap.into());
            configured
                .iter()
                .map(|name| ListedServer { name: (*name).clone(), enabled: None })
                .collect()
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

/// Asks codex which MCP servers it has under these settings. The output contains the servers'
/// secrets, so it is never stored or printed.
fn list_servers<'a>(
    program: &Path,
    settings: impl Iterator<Item = &'a str>,
) -> Option<Vec<ListedServer>> {
    let settings = settings.flat_map(|setting| ["-c", setting]);
    let output = probe(program, &Vec::from_iter(settings.chain(["mcp", "list", "--json"]))).ok()?;
    serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success())
}

fn disable_servers(servers: &[ListedServer]) -> Vec<String> {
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

/// The setting that switches off the repository's skills and, if the prompt is rubber-duck's, every
/// skill that it mentions.
///
/// codex adds the body of each skill that a prompt mentions as `$name`, even when skills are not
/// listed and the repository is untrusted. Our prompt quotes the change, so a change with `$deploy`
/// in a comment would load the user's skill `deploy`.
pub fn disable_skills(call: &Call<'_>) -> Option<String> {
    if !call.prompt.contains('$') {
        return None;
    }
    let mut folders = project_skill_folders(call.cwd);
    let mut entries = Vec::new();
    // A user may also pass a printed prompt of ours, with its diff, to the launcher.
    if call.is_our_prompt || before_diff(call.prompt).is_some() {
        let (named, is_complete) = entries_for_mentioned_skills(call.prompt);
        entries = named;
        // Disable the user's skills by path too if some names did not fit, or if the prompt may
        // have `[$any](path)`, which finds a skill by its path whatever its name.
        if !is_complete || call.prompt.contains("[$") && call.prompt.contains("SKILL.md") {
            folders.extend(user_skill_folders());
        }
    }
    for skill in folders.into_iter().flat_map(skills_in) {
        entries.push(format!("{{path={},enabled=false}}", quoted(&skill.to_string_lossy())));
    }
    (!entries.is_empty()).then(|| format!("skills.config=[{}]", entries.join(",")))
}

/// An entry that disables each `$name` in the prompt, and whether all of them fitted.
///
/// An entry by name reaches a skill wherever it lies, even a built-in one that codex unpacks as it
/// starts. Those have lowercase names, so such names go first.
fn entries_for_mentioned_skills(prompt: &str) -> (Vec<String>, bool) {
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
        if bytes > SKILL_NAME_BYTES {
            return (entries, false);
        }
        entries.push(entry);
    }
    (entries, true)
}

/// The skill folders of `cwd` and of each directory above it, up to the root of the repository.
fn project_skill_folders(cwd: &Path) -> Vec<PathBuf> {
    let above_root = cwd.ancestors().position(|directory| directory.join(".git").exists());
    let directories = cwd.ancestors().take(above_root.unwrap_or(0) + 1);
    directories
        .flat_map(|directory| PROJECT_SKILL_FOLDERS.map(|folder| directory.join(folder)))
        .collect()
}

fn user_skill_folders() -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::from("/etc/codex/skills")];
    folders.extend(PROFILE.home_dir().map(|home| home.join("skills")));
    folders.extend(std::env::home_dir().map(|home| home.join(".agents/skills")));
    folders
}

fn skills_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).follow_links(true).max_depth(SKILL_SEARCH_DEPTH).into_iter();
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
            let (entries, is_complete) = entries_for_mentioned_skills(&prompt);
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
