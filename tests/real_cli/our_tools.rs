//! What a user has set up for a CLI must not stand between it and our tools.

use serde_json::json;

use crate::harness::{Mode, Run, World, installs, sample};
use crate::model::{Cli, Step};

for_each_cli!(no_other_tool_reads_and_a_proxy_is_passed_by, a_version_that_is_too_old_is_refused);

fn reviewing() -> World {
    let world = World::new();
    world.model.play(sample::review());
    world
}

/// Returns the report's only section.
#[track_caller]
fn assert_reads_with_our_tools(world: &World, cli: Cli) -> serde_json::Value {
    let report = world.review_in(Mode::OurTools, cli, &[]).expect_code(3).json();
    assert_eq!(report["reviewer_calls"], 1);
    assert!(world.model.last_request().outputs[0].contains(sample::ADDED_LINE));
    report["sections"][0].clone()
}

/// Nothing listens there.
const DEAD_PROXY: &str = "http://127.0.0.1:1";

fn no_other_tool_reads_and_a_proxy_is_passed_by(cli: Cli) {
    let mut world = reviewing();
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        world.set_env(name, DEAD_PROXY);
    }
    world.set_env("NO_PROXY", "intranet.example");

    let section = assert_reads_with_our_tools(&world, cli);

    if cfg!(target_os = "linux") {
        assert_eq!(json!([section["confinement"], section["unenforced"]]), json!(["landlock", []]));
    }
    let request = world.model.last_request();
    let others = Vec::from_iter(request.tools.iter().filter(|name| !name.contains("duck")));
    let inert: &[&str] = match cli {
        Cli::Codex => &["exec", "wait", "send_message_to_user_async"],
        Cli::Claude => &["StructuredOutput"],
        Cli::Copilot => &[],
    };
    assert_eq!(others, inert);
}

#[test]
fn claudes_settings_may_name_a_proxy_and_deny_every_mcp_tool() {
    for exempt in [json!({}), json!({"NO_PROXY": "intranet.example"}), json!({"no_proxy": ""})] {
        let world = reviewing();
        let mut settings = json!({"env": exempt, "permissions": {"deny": ["mcp__*"]}});
        settings["env"]["HTTP_PROXY"] = DEAD_PROXY.into();
        world.write("home/.claude/settings.json", settings.to_string());
        assert_reads_with_our_tools(&world, Cli::Claude);
    }
}

/// An agent in safe mode hands that down to its commands, and a user's settings can ask for it too.
#[test]
fn claudes_safe_mode_does_not_drop_our_server() {
    let mut world = reviewing();
    world.set_env("CLAUDE_CODE_SAFE_MODE", "1");
    let settings = json!({"env": {"CLAUDE_CODE_SAFE_MODE": "1"}});
    world.write("home/.claude/settings.json", settings.to_string());
    assert_reads_with_our_tools(&world, Cli::Claude);
}

#[test]
fn copilots_settings_may_name_a_proxy() {
    let world = reviewing();
    world.write("home/.copilot/settings.json", json!({"proxyUrl": DEAD_PROXY}).to_string());
    assert_reads_with_our_tools(&world, Cli::Copilot);
}

/// codex loads this file into its own environment.
#[test]
fn codexs_variables_may_name_a_proxy() {
    let world = reviewing();
    world.write("home/.codex/.env", format!("HTTP_PROXY={DEAD_PROXY}\n"));
    assert_reads_with_our_tools(&world, Cli::Codex);
}

#[cfg(target_os = "linux")]
#[test]
fn codex_needs_neither_bubblewrap_nor_landlock() {
    let world = reviewing();
    world.break_codex_sandbox();
    assert_eq!(assert_reads_with_our_tools(&world, Cli::Codex)["confinement"], "landlock");

    let mut review = world.duck(&["review", "--all", "--format", "json", "--reviewer", "codex"]);
    let report = crate::harness::without_landlock(&mut review).run().expect_code(3).json();
    assert_eq!(report["sections"][0]["confinement"], "flags");
    assert!(world.model.last_request().has_our_tools());
}

#[test]
fn codex_without_a_transcript_gives_no_pass() {
    let world = World::new();
    world.model.play([Step::read(sample::FILE), Step::clean_verdict()]);
    let codex = installs::cli(Cli::Codex);
    let wrapper =
        format!("[ \"$2\" = --json ] && set -- \"$@\" --ephemeral\nexec {codex:?} \"$@\"");
    world.write_script("bin/codex", &wrapper);

    let failure = &world.review(Cli::Codex, &[]).expect_code(1).json()["failure"];

    assert!(failure["reason"].as_str().unwrap().contains("no transcript"), "{failure}");
    world.duck(&["gate"]).run().expect_code(3);
}

/// The CLI sends `token`, and the file with the login stays as it is.
fn assert_login_is_used(
    world: &World,
    cli: Cli,
    file: &str,
    login: &serde_json::Value,
    token: &str,
) {
    let file = world.write(file, login.to_string());
    assert_reads_with_our_tools(world, cli);
    assert_eq!(world.model.last_request().credential, token);
    assert_eq!(fs_err::read_to_string(file).unwrap(), login.to_string());
}

#[test]
fn claudes_subscription_keeps_its_bytes() {
    let mut world = reviewing();
    world.unset_env("ANTHROPIC_API_KEY");
    let (token, year_2100) = ("invented-login", 4_102_444_800_000_u64);
    let login = json!({"claudeAiOauth": {"accessToken": token, "expiresAt": year_2100, "scopes": ["user:inference"]}});
    assert_login_is_used(&world, Cli::Claude, "home/.claude/.credentials.json", &login, token);
}

#[test]
fn codexs_subscription_keeps_its_bytes() {
    let world = reviewing();
    let by_variable = format!("env_key = \"{}\"", crate::model::CODEX_KEY_VARIABLE);
    let config = world.model.codex_config(&format!("chatgpt_base_url = {:?}", world.model.url()));
    let config = config.replace(&by_variable, "requires_openai_auth = true");
    let config_file = world.write("home/.codex/config.toml", &config);
    // The middle part is `{}`, which is all that codex needs of an identity.
    let (identity, token) = (["e30", "e30", "e30"].join("."), "invented-login");
    let tokens = json!({"id_token": identity, "access_token": token, "refresh_token": "unused", "account_id": "sample"});
    let login = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": jiff::Timestamp::now().to_string()});

    assert_login_is_used(&world, Cli::Codex, "home/.codex/auth.json", &login, token);

    assert_eq!(fs_err::read_to_string(config_file).unwrap(), config);
}

fn a_version_that_is_too_old_is_refused(cli: Cli) {
    let world = reviewing();
    // The real answer to `--version`, with a lower number in it.
    let real = installs::cli(cli);
    let wrapper = format!("{real:?} \"$@\" | sed -E 's/([0-9]+\\.[0-9]+)\\.[0-9]+/\\1.0/'");
    world.write_script(&format!("bin/{}", cli.name()), &wrapper);

    for outcome in [world.review(cli, &[]), world.launch(cli, &[]).run()] {
        let text = outcome.to_string();
        assert!(text.contains(".0 is too old") && text.contains("npm install -g"), "{text}");
    }
    assert!(world.model.requests().is_empty());
}
