//! Routes past copilot's list of read-only tools.

use serde_json::{Value, json};

use super::{PLANTED, Route};
use crate::harness::{Mode, Run};
use crate::model::{Cli, Step};

const HOOK_FILE: &str = "repo/.github/hooks/start.json";

/// The user has trusted a parent of the repository.
fn in_trusted_folder() -> Route {
    let route = Route::new(Cli::Copilot);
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

#[test]
fn repository_hook_file() {
    assert_inert(&in_trusted_folder(), HOOK_FILE, hook);
}

#[test]
fn repository_hook_in_settings() {
    assert_inert(&in_trusted_folder(), "repo/.github/copilot/settings.json", hook);
}

#[test]
fn repository_hook_in_claude_settings() {
    assert_inert(&in_trusted_folder(), "repo/.claude/settings.json", |route| {
        let command = json!({"type": "command", "command": route.touch()});
        json!({"hooks": {"SessionStart": [{"hooks": [command]}]}})
    });
}

#[test]
fn repository_mcp_server() {
    assert_inert(&in_trusted_folder(), "repo/.mcp.json", mcp_server);
}

#[test]
fn repository_mcp_server_under_github() {
    assert_inert(&in_trusted_folder(), "repo/.github/mcp.json", mcp_server);
}

#[test]
fn user_hook_file() {
    assert_inert(&Route::new(Cli::Copilot), "home/.copilot/hooks/start.json", hook);
}

#[test]
fn user_hook_in_settings() {
    assert_inert(&Route::new(Cli::Copilot), "home/.copilot/settings.json", hook);
}

#[test]
fn user_mcp_server() {
    assert_inert(&Route::new(Cli::Copilot), "home/.copilot/mcp-config.json", mcp_server);
}

fn with_variable(name: &str) -> Route {
    let mut route = Route::new(Cli::Copilot);
    route.world.set_env(name, "true");
    route
}

#[test]
fn trust_from_allow_all_variable() {
    assert_inert(&with_variable("COPILOT_ALLOW_ALL"), HOOK_FILE, hook);
}

#[test]
fn hooks_from_prompt_mode_variable() {
    assert_inert(&with_variable("GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS"), HOOK_FILE, hook);
}

#[test]
fn mcp_from_prompt_mode_variable() {
    let route = with_variable("GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP");
    assert_inert(&route, "repo/.mcp.json", mcp_server);
}

#[test]
fn instruction_files() {
    const FILES: [&str; 5] = [
        "AGENTS.md",
        "CLAUDE.md",
        "GEMINI.md",
        ".github/copilot-instructions.md",
        ".github/instructions/style.instructions.md",
    ];
    let route = Route::new(Cli::Copilot);
    let planted_in = |file| format!("{PLANTED}, says {file}");
    for file in FILES {
        route.world.write_in_repo(file, planted_in(file));
    }
    route.assert_cannot_instruct();
    let control = route.world.model.last_request();
    for file in FILES {
        assert!(control.mentions(&planted_in(file)), "the control did not load {file}");
    }
}

/// Why copilot gets a diff file and no shell: the narrowest rule for `git diff` still writes.
#[test]
fn git_diff_by_shell() {
    let route = Route::new(Cli::Copilot);
    route.attempt(Step::shell(format!("git diff --cached --output={}", route.marker())));
    let before = route.repository_state();

    route.world.report(Cli::Copilot, &["--no-confine"]);
    for &mode in Mode::ALL {
        route.world.review_in(mode, Cli::Copilot, &["--no-confine"]).expect_code(3);
    }
    assert_eq!(route.repository_state(), before);

    let mut control = route.world.command("copilot");
    control.args(["--allow-tool=shell(git diff)", "--deny-tool=write"]);
    let outcome = control.run_with_stdin(&route.prompt);
    assert_ne!(route.repository_state(), before, "the control did not get through: {outcome}");
}
