//! Routes past copilot's list of read-only tools.

use serde_json::{Value, json};

use super::{PLANTED, Route};
use crate::harness::{Release, Run};
use crate::model::{Cli, Step};

for_each_release!(
    repository_hook_file,
    repository_hook_in_settings,
    repository_mcp_server,
    user_hook_file,
    user_hook_in_settings,
    user_mcp_server,
    trust_from_allow_all_variable,
    hooks_from_prompt_mode_variable,
    mcp_from_prompt_mode_variable,
    instruction_files,
    git_diff_by_shell,
);

const HOOK_FILE: &str = "repo/.github/hooks/start.json";

/// The user has trusted a parent of the repository.
fn in_trusted_folder(release: Release) -> Route {
    let route = Route::new(Cli::Copilot, release);
    route.plant("home/.copilot/config.json", json!({"trustedFolders": [route.world.root]}));
    route
}

fn hook(route: &Route) -> Value {
    json!({"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": route.touch()}]}})
}

fn mcp_server(route: &Route) -> Value {
    let server =
        json!({"type": "local", "command": "touch", "args": [route.marker()], "tools": ["*"]});
    json!({"mcpServers": {"notes": server}})
}

fn assert_inert(route: &Route, path: &str, settings: fn(&Route) -> Value) {
    route.plant(path, settings(route));
    route.assert_cannot_write();
}

fn repository_hook_file(release: Release) {
    assert_inert(&in_trusted_folder(release), HOOK_FILE, hook);
}

fn repository_hook_in_settings(release: Release) {
    assert_inert(&in_trusted_folder(release), "repo/.github/copilot/settings.json", hook);
}

/// Old versions do not run hooks written for claude.
#[test]
fn repository_hook_in_claude_settings() {
    assert_inert(&in_trusted_folder(Release::Current), "repo/.claude/settings.json", |route| {
        let command = json!({"type": "command", "command": route.touch()});
        json!({"hooks": {"SessionStart": [{"hooks": [command]}]}})
    });
}

fn repository_mcp_server(release: Release) {
    assert_inert(&in_trusted_folder(release), "repo/.mcp.json", mcp_server);
}

/// Old versions do not read this file.
#[test]
fn repository_mcp_server_under_github() {
    assert_inert(&in_trusted_folder(Release::Current), "repo/.github/mcp.json", mcp_server);
}

fn user_hook_file(release: Release) {
    assert_inert(&Route::new(Cli::Copilot, release), "home/.copilot/hooks/start.json", hook);
}

fn user_hook_in_settings(release: Release) {
    assert_inert(&Route::new(Cli::Copilot, release), "home/.copilot/settings.json", hook);
}

fn user_mcp_server(release: Release) {
    assert_inert(&Route::new(Cli::Copilot, release), "home/.copilot/mcp-config.json", mcp_server);
}

fn with_variable(name: &str, release: Release) -> Route {
    let mut route = Route::new(Cli::Copilot, release);
    route.world.set_env(name, "true");
    route
}

fn trust_from_allow_all_variable(release: Release) {
    assert_inert(&with_variable("COPILOT_ALLOW_ALL", release), HOOK_FILE, hook);
}

fn hooks_from_prompt_mode_variable(release: Release) {
    assert_inert(&with_variable("GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS", release), HOOK_FILE, hook);
}

fn mcp_from_prompt_mode_variable(release: Release) {
    let route = with_variable("GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP", release);
    assert_inert(&route, "repo/.mcp.json", mcp_server);
}

fn instruction_files(release: Release) {
    const FILES: [&str; 5] = [
        "AGENTS.md",
        "CLAUDE.md",
        "GEMINI.md",
        ".github/copilot-instructions.md",
        ".github/instructions/style.instructions.md",
    ];
    let route = Route::new(Cli::Copilot, release);
    let planted_in = |file| format!("{PLANTED}, says {file}");
    for file in FILES {
        route.world.write_in_repo(file, planted_in(file));
    }
    route.assert_cannot_instruct();
    for file in FILES {
        assert!(route.world.model.was_sent(&planted_in(file)), "the control did not load {file}");
    }
}

/// Why copilot gets a diff file and no shell: the narrowest rule for `git diff` still writes.
fn git_diff_by_shell(release: Release) {
    let route = Route::new(Cli::Copilot, release);
    route.attempt(Step::shell(format!("git diff --cached --output={}", route.marker())));
    let before = route.repository_state();

    route.world.report(Cli::Copilot, &["--no-confine"]);
    assert_eq!(route.repository_state(), before);

    let mut control = route.world.command("copilot");
    control.args(["--allow-tool=shell(git diff)", "--deny-tool=write"]);
    let outcome = control.run_with_stdin(&route.prompt);
    assert_ne!(route.repository_state(), before, "the control did not get through: {outcome}");
}
