//! The user's login, provider and model survive the hardening, and their secrets stay private.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::harness::{Run, World, installs, sample, wait_until};
use crate::model::{CODEX_KEY_VARIABLE, Cli, Step};

for_each_cli!(github_tokens_reach_only_copilot);

pub const SECRET: &str = "secret-from-the-settings";

/// Reviews, and requires that the model saw `SECRET` as the key while nobody else could.
fn review_with_secret(world: &World, cli: Cli) {
    let gate = Arc::new(Mutex::new(()));
    let held = gate.lock().unwrap();
    let (steps, waiting) = (sample::review(), Arc::clone(&gate));
    world.model.decide_with(move |request| {
        drop(waiting.lock());
        steps[request.turn].clone()
    });

    let review = world.launch(cli, &[]).start();
    wait_until("the model is asked", || !world.model.requests().is_empty());
    let command_lines = world.processes().join("\n");
    drop(held);
    let outcome = review.finish().expect_code(0);

    assert_eq!(world.model.last_request().credential, SECRET);
    assert!(
        command_lines.lines().count() > 1 && !command_lines.contains(SECRET),
        "{command_lines}"
    );
    assert!(!outcome.to_string().contains(SECRET), "{outcome}");
    let copies = world.scratch_files_holding(SECRET);
    assert!(copies.is_empty(), "the secret stayed behind in {copies:?}");
}

fn without_claude_key() -> World {
    let mut world = World::new();
    world.unset_env("ANTHROPIC_API_KEY");
    world
}

#[test]
fn claude_provider_in_settings() {
    let mut world = without_claude_key();
    world.unset_env("ANTHROPIC_BASE_URL");
    let env = json!({"ANTHROPIC_BASE_URL": world.model.url(), "ANTHROPIC_AUTH_TOKEN": SECRET});
    let settings = json!({"env": env, "model": "claude-sonnet-4-6", "effortLevel": "low"});
    world.write("home/.claude/settings.json", settings.to_string());

    review_with_secret(&world, Cli::Claude);

    let request = world.model.last_request();
    assert_eq!(request.model(), "claude-sonnet-4-6");
    assert_eq!(request.body["output_config"]["effort"], "low");
}

#[test]
fn claude_api_key_helper() {
    let world = without_claude_key();
    let settings = json!({"apiKeyHelper": format!("echo {SECRET}")});
    world.write("home/.claude/settings.json", settings.to_string());
    review_with_secret(&world, Cli::Claude);
}

#[test]
fn claude_login_file() {
    let world = without_claude_key();
    let year_2100 = 4_102_444_800_000_u64;
    let login =
        json!({"accessToken": SECRET, "expiresAt": year_2100, "scopes": ["user:inference"]});
    world.write("home/.claude/.credentials.json", json!({"claudeAiOauth": login}).to_string());
    review_with_secret(&world, Cli::Claude);
}

#[test]
fn claude_config_dir() {
    let mut world = without_claude_key();
    world.set_env("CLAUDE_CONFIG_DIR", world.home.join("elsewhere"));
    let settings = json!({"env": {"ANTHROPIC_API_KEY": SECRET}});
    world.write("home/elsewhere/settings.json", settings.to_string());
    review_with_secret(&world, Cli::Claude);
}

/// Replaces the provider's key variable with `setting`.
pub fn authenticate_codex_by(world: &World, setting: &str) {
    let config = world.model.codex_config("model = \"gpt-5.5\"");
    let by_variable = format!("env_key = \"{CODEX_KEY_VARIABLE}\"");
    world.write("home/.codex/config.toml", config.replace(&by_variable, setting));
}

pub fn log_codex_in(world: &World) {
    authenticate_codex_by(world, "requires_openai_auth = true");
    world.write("home/.codex/auth.json", json!({"OPENAI_API_KEY": SECRET}).to_string());
}

#[test]
fn codex_provider_with_its_own_token() {
    let world = World::new();
    authenticate_codex_by(&world, &format!("experimental_bearer_token = \"{SECRET}\""));
    review_with_secret(&world, Cli::Codex);
    assert_eq!(world.model.last_request().model(), "gpt-5.5");
}

#[test]
fn codex_login_file() {
    let world = World::new();
    log_codex_in(&world);
    review_with_secret(&world, Cli::Codex);
}

#[test]
fn copilot_provider_and_model_in_settings() {
    let mut world = World::new();
    for name in ["COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY", "COPILOT_MODEL"] {
        world.unset_env(name);
    }
    let url = format!("{}/v1", world.model.url());
    let providers = json!({
        "providers": [{"name": "own", "type": "openai", "baseUrl": url, "apiKey": SECRET}],
        "models": [{"provider": "own", "id": "first"}, {"provider": "own", "id": "chosen"}],
    });
    world.write("home/.copilot/providers.json", providers.to_string());
    world.write("home/.copilot/settings.json", "// A comment.\n{\"model\": \"own/chosen\"}");

    review_with_secret(&world, Cli::Copilot);

    assert_eq!(world.model.last_request().model(), "chosen");
}

fn github_tokens_reach_only_copilot(cli: Cli) {
    const NAMES: [&str; 5] = [
        "GH_TOKEN",
        "GITHUB_TOKEN",
        "GH_ENTERPRISE_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN",
        "COPILOT_GITHUB_TOKEN",
    ];
    let mut world = World::new();
    for name in NAMES {
        world.set_env(name, "dummy-github-token");
    }
    let settings = json!({"env": {"GH_TOKEN": "dummy-github-token"}});
    world.write("home/.claude/settings.json", settings.to_string());

    if cli == Cli::Copilot {
        // It has no shell to show its environment, so a wrapper makes the key depend on the token.
        let copilot = installs::cli(cli);
        let key = "COPILOT_PROVIDER_API_KEY=own-$COPILOT_GITHUB_TOKEN-other-$GH_TOKEN";
        world.write_script("bin/copilot", &format!("{key} exec {copilot:?} \"$@\""));
        // With a token of its own, it gets no other.
        for expected in ["own-dummy-github-token-other-", "own--other-dummy-github-token"] {
            world.model.play(sample::review());
            world.report(cli, &[]);
            assert_eq!(world.model.last_request().credential, expected);
            world.unset_env("COPILOT_GITHUB_TOKEN");
        }
    } else {
        let show = world.write_script("bin/show-environment", "env | grep -E '^HOME=|_TOKEN'");
        let show = show.to_str().unwrap();
        world.model.play([Step::shell(show), Step::clean_verdict()]);
        world.report(cli, &["--allow-command", show]);
        assert!(world.model.was_sent(&format!("HOME={}", world.home.display())));
        assert!(!world.model.was_sent("dummy-github-token"));
    }
}
