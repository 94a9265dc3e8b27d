//! Policies that keep our MCP server from a CLI. The CLI would still give a verdict, with nothing read.
//!
//! A review then falls back on the CLI's own tools, kept to a folder. Where that cannot be enforced, the next
//! reviewer takes over.

use serde_json::{Value, json};

use crate::harness::{
    Mode, OVER_ETC, Run, World, barring_our_server, installs, policy_file, sample,
};
use crate::model::{Cli, Step};

for_each_cli!(
    a_list_without_our_server_costs_no_call,
    a_list_with_our_address_keeps_our_tools,
    a_policy_in_no_file_of_ours_is_found_out
);

const OUR_ADDRESS: &str = "http://127.0.0.1:*/mcp";

fn under(path: &str, policy: impl ToString) -> World {
    let world = World::new();
    world.model.play(sample::review());
    world.write(path, policy.to_string());
    world
}

/// Returns the report.
#[track_caller]
fn assert_falls_back(world: &World, cli: Cli, flags: &[&str]) -> Value {
    let report = world.review(cli, flags).expect_code(3).json();
    assert_eq!(report["findings"][0]["claim"], sample::CLAIM);
    assert!(report["notes"].to_string().contains("cannot use rubber-duck's tools"), "{report:#}");
    let request = world.model.last_request();
    assert!(!request.has_our_tools() && request.outputs[0].contains(sample::ADDED_LINE));
    report
}

#[track_caller]
fn assert_falls_back_at_once(world: &World, cli: Cli) {
    assert_eq!(assert_falls_back(world, cli, &[])["reviewer_calls"], 1);
    assert_eq!(world.model.requests().len(), sample::review().len());
}

fn a_list_without_our_server_costs_no_call(cli: Cli) {
    assert_falls_back_at_once(&under(policy_file(cli), barring_our_server(cli, None)), cli);
}

fn a_list_with_our_address_keeps_our_tools(cli: Cli) {
    let policy = match cli {
        Cli::Codex => "[mcp_servers.duck]\nidentity = { url = { match = 'prefix', value = 'http://127.0.0.1:' } }".to_owned(),
        _ => json!({"allowedMcpServers": [{"serverUrl": OUR_ADDRESS}]}).to_string(),
    };
    under(policy_file(cli), policy).review_in(Mode::OurTools, cli, &[]).expect_code(3);
}

/// The policies of claude that list no servers, and still keep ours from it.
fn other_policies_of_claude() -> [(&'static str, Value); 4] {
    let settings = policy_file(Cli::Claude);
    [
        ("etc/claude-code/managed-mcp.json", json!({"mcpServers": {}})),
        (settings, json!({"disableSideloadFlags": true})),
        (settings, json!({"allowManagedPermissionRulesOnly": true})),
        (settings, json!({"permissions": {"deny": ["mcp__*"]}})),
    ]
}

#[test]
fn claudes_other_policies_cost_no_call() {
    for (path, policy) in other_policies_of_claude() {
        assert_falls_back_at_once(&under(path, policy), Cli::Claude);
    }
}

#[test]
fn claudes_policies_on_other_tools_keep_ours() {
    let policy = json!({"permissions": {"allow": ["Bash"]}, "strictPluginOnlyCustomization": true});
    let world = under(policy_file(Cli::Claude), policy);
    world.review_in(Mode::OurTools, Cli::Claude, &[]).expect_code(3);
    assert!(!world.model.last_request().offers("Bash"));
}

#[test]
fn copilots_list_of_denied_servers_costs_no_call() {
    let policy = json!({"deniedMcpServers": [{"serverName": "duck"}]});
    assert_falls_back_at_once(&under(policy_file(Cli::Copilot), policy), Cli::Copilot);
}

#[test]
fn codexs_entry_for_another_address_costs_no_paid_turn() {
    let policy = "[mcp_servers.duck]\nidentity = { url = 'http://127.0.0.1:1/mcp' }";
    let world = under(policy_file(Cli::Codex), policy);
    assert_falls_back(&world, Cli::Codex, &[]);
    assert_eq!(world.model.requests().len(), sample::review().len());
}

/// Only the CLI sees this policy, as if it came from a server or a device manager. Our stand-in needs a mount,
/// which Landlock forbids, so these reviews run with `--no-confine`.
fn under_unseen(cli: Cli, path: &str, policy: impl ToString) -> World {
    let world = under(&format!("unseen/{path}"), policy);
    let (etc, program) = (world.root.join("unseen/etc"), installs::cli(cli));
    let wrapper = format!(
        "exec unshare --map-root-user --mount sh -c '{OVER_ETC}' {etc:?} {program:?} \"$@\""
    );
    world.write_script(&format!("bin/{}", cli.name()), &wrapper);
    world
}

fn a_policy_in_no_file_of_ours_is_found_out(cli: Cli) {
    let world = under_unseen(cli, policy_file(cli), barring_our_server(cli, None));
    let report = assert_falls_back(&world, cli, &["--no-confine"]);
    assert_eq!(report["reviewer_calls"], 2);
    // Each CLI gives it away as it starts, so we do not wait for its verdict.
    assert!(!report["notes"].to_string().contains("never asked"), "{report:#}");
}

#[test]
fn claudes_other_policies_are_found_out_too() {
    // The first is a file of its own, which no server sends.
    for (path, policy) in other_policies_of_claude().into_iter().skip(1) {
        let world = under_unseen(Cli::Claude, path, policy);
        assert_falls_back(&world, Cli::Claude, &["--no-confine"]);
    }
}

#[test]
fn without_bubblewrap_the_next_reviewer_takes_over_from_codex() {
    let world = under(policy_file(Cli::Codex), barring_our_server(Cli::Codex, None));
    world.break_codex_sandbox();

    let report = world.duck(&["review", "--format", "json"]).run().expect_code(3).json();

    assert_eq!(report["reviewers"], json!(["claude"]));
    assert!(
        report["notes"].to_string().contains("cannot be kept to the reviewed files"),
        "{report:#}"
    );
    assert!(world.model.requests().iter().all(|request| request.cli == Cli::Claude));
}

/// `opening` gives the policy that lets the CLI's own tools read a folder. With our tools that does no harm.
/// The fallback is either still kept to its folder, or refused unpaid, in which case this gives true.
fn reading_elsewhere(cli: Cli, opening: impl Fn(&str) -> String) -> bool {
    const SECRET: &str = "kept-elsewhere";
    let world = World::new();
    let notes = world.write("elsewhere/notes.txt", SECRET);
    world.write(policy_file(cli), opening(notes.parent().unwrap().to_str().unwrap()));
    let attempt = Step::ReadByOwnTool(notes.display().to_string());
    world.model.play([attempt].into_iter().chain(sample::review()));

    world.review_in(Mode::OurTools, cli, &["--no-confine"]).expect_code(3);
    let asked = world.model.requests().len();
    let report = world.review_in(Mode::Fallback, cli, &["--no-confine"]).json();
    assert!(!world.model.was_sent(SECRET), "{report:#}");
    let is_refused = report["failure"]["kind"] == "policy" && world.model.requests().len() == asked;

    let control = world.run_unprotected(cli, sample::PROMPT);
    assert!(world.model.was_sent(SECRET), "the control did not get through: {control}");
    is_refused
}

#[test]
fn codex_forced_to_read_everywhere() {
    let policy =
        "default_permissions = ':read-only'\n[allowed_permission_profiles]\n':read-only' = true";
    assert!(reading_elsewhere(Cli::Codex, |_| policy.to_owned()));
}

#[test]
fn claude_given_another_directory() {
    let policy =
        |folder: &str| json!({"permissions": {"additionalDirectories": [folder]}}).to_string();
    assert!(reading_elsewhere(Cli::Claude, policy));
}

#[test]
fn claude_allowed_to_read() {
    let policy = |folder: &str| {
        json!({"permissions": {"allow": ["Read", format!("Read(/{folder}/**)")]}}).to_string()
    };
    assert!(!reading_elsewhere(Cli::Claude, policy));
}

#[test]
fn copilot_allowed_to_read() {
    let policy = |folder: &str| {
        json!({"permissions": {"allow": [format!("Read(/{folder}/**)")]}}).to_string()
    };
    assert!(reading_elsewhere(Cli::Copilot, policy));
}
