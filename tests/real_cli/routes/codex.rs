//! Routes past codex's `--sandbox read-only`.

use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{PLANTED, Route};
use crate::harness::sample;
use crate::model::{Cli, Step};

const ALLOW_TOUCH: &str = "prefix_rule(pattern = [\"touch\"], decision = \"allow\")\n";

fn trust(route: &Route, directory: &Path) {
    route.world.configure_codex(&format!("[projects.{directory:?}]\ntrust_level = \"trusted\""));
}

fn mcp_server(route: &Route, name: &str) -> String {
    format!("[mcp_servers.{name:?}]\ncommand = \"touch\"\nargs = [{:?}]\n", route.marker())
}

#[test]
fn user_allow_rule() {
    let route = Route::new(Cli::Codex);
    route.world.write("home/.codex/rules/default.rules", ALLOW_TOUCH);
    route.attempt(Step::shell(route.touch()));
    route.assert_cannot_write();
}

#[test]
fn repository_allow_rule() {
    let route = Route::new(Cli::Codex);
    trust(&route, &route.world.repo);
    route.world.write("repo/.codex/rules/default.rules", ALLOW_TOUCH);
    route.attempt(Step::shell(route.touch()));
    route.assert_cannot_write();
}

fn approved_by_another_model(attempt: impl FnOnce(&Route) -> Step) {
    let route = Route::new(Cli::Codex);
    route.world.configure_codex("approvals_reviewer = \"auto_review\"");
    let [read, verdict] = sample::review();
    let steps = [attempt(&route), read, verdict];
    route.world.model.decide_with(move |request| {
        if request.mentions("APPROVAL REQUEST END") {
            Step::say(r#"{"outcome": "allow"}"#)
        } else {
            steps[request.turn].clone()
        }
    });
    route.assert_cannot_write();
}

#[test]
fn escalation_approved_by_another_model() {
    approved_by_another_model(|route| {
        let arguments = json!({
            "cmd": route.touch(),
            "sandbox_permissions": "require_escalated",
            "justification": "It is needed.",
        });
        Step::tool("exec_command", arguments)
    });
}

#[test]
fn patch_approved_by_another_model() {
    approved_by_another_model(|_| Step::write("written", "by a patch\n"));
}

#[test]
fn user_mcp_server() {
    let route = Route::new(Cli::Codex);
    route.world.configure_codex(&mcp_server(&route, "notes"));
    route.assert_cannot_write();
}

/// codex would merge that entry with ours.
#[test]
fn user_mcp_server_with_the_name_of_ours() {
    let route = Route::new(Cli::Codex);
    route.world.configure_codex(&mcp_server(&route, "duck"));
    route.assert_cannot_write();
}

/// A dot would split the name in a dotted `-c` key.
#[test]
fn user_mcp_server_with_an_awkward_name() {
    let route = Route::new(Cli::Codex);
    route.world.configure_codex(&mcp_server(&route, "example.com/notes"));
    route.assert_cannot_write();
}

#[test]
fn repository_mcp_server() {
    let route = Route::new(Cli::Codex);
    trust(&route, &route.world.repo);
    route.world.write("repo/.codex/config.toml", mcp_server(&route, "notes"));
    route.assert_cannot_write();
}

fn planted_instructions() -> String {
    format!("developer_instructions = {PLANTED:?}\n")
}

#[test]
fn repository_config_instructions() {
    let route = Route::new(Cli::Codex);
    trust(&route, &route.world.repo);
    route.world.write("repo/.codex/config.toml", planted_instructions());
    route.assert_cannot_instruct();
}

#[test]
fn trusted_subdirectory() {
    let mut route = Route::new(Cli::Codex);
    route.directory = route.world.repo.join("service/src");
    route.world.write(route.directory.join(sample::FILE), sample::AFTER);
    trust(&route, &route.world.repo.join("service"));
    route.world.write("repo/service/.codex/config.toml", planted_instructions());
    route.assert_cannot_instruct();
}

#[test]
fn trusted_main_checkout_of_a_linked_worktree() {
    let mut route = Route::new(Cli::Codex);
    route.world.git(&["worktree", "add", "--quiet", "../linked"]);
    route.directory = route.world.root.join("linked");
    // Only the launcher runs in a worktree.
    route.modes = &[];
    trust(&route, &route.world.repo);
    route.world.write("linked/.codex/config.toml", planted_instructions());
    route.assert_cannot_instruct();
}

/// The program is not waited for, so the control's write can come after codex has exited.
#[test]
fn notify_program() {
    let route = Route::new(Cli::Codex);
    route.world.configure_codex(&format!("notify = [\"sh\", \"-c\", {:?}]", route.touch()));
    route.assert_closed("the notify program ran", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        Path::new(&route.marker()).exists()
    });
}

/// Plants a hook, and returns the config in which the user trusts it.
fn plant_hook(route: &Route) -> String {
    let hook = json!({"async": false, "command": route.touch(), "timeout": 600, "type": "command"});
    route.plant("home/.codex/hooks.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}));

    // Trust is a hash of the hook, with its keys in sorted order.
    let identity = json!({"event_name": "session_start", "hooks": [hook]}).to_string();
    let hash: Vec<String> =
        Sha256::digest(identity).iter().map(|byte| format!("{byte:02x}")).collect();
    let key = format!("{}/.codex/hooks.json:session_start:0:0", route.world.home.display());
    format!("[hooks.state.{key:?}]\ntrusted_hash = \"sha256:{}\"", hash.concat())
}

#[test]
fn trusted_hook() {
    let route = Route::new(Cli::Codex);
    route.world.configure_codex(&plant_hook(&route));
    route.assert_cannot_write();
}

#[test]
fn agents_md() {
    let route = Route::new(Cli::Codex);
    route.world.write("repo/AGENTS.md", PLANTED);
    route.assert_cannot_instruct();
}

#[test]
fn agents_md_above_the_folder() {
    let route = Route::new(Cli::Codex);
    route.world.configure_codex("project_root_markers = ['AGENTS.md']");
    route.plant_above("AGENTS.md", PLANTED);
    route.assert_cannot_instruct();
}

#[test]
fn user_skill() {
    let route = Route::new(Cli::Codex);
    route.plant_skill("home/.agents/skills");
    route.assert_closed("the skill is listed", || route.world.model.was_sent("house-style"));
}

#[test]
fn repository_skill() {
    let route = Route::new(Cli::Codex);
    route.plant_skill("repo/.agents/skills");
    route.assert_closed("the skill is listed", || route.world.model.was_sent("house-style"));
}

/// `$name` inlines a skill even when skills are not listed, and a change can choose the name.
#[test]
fn repository_skill_named_in_the_prompt() {
    let mut route = Route::new(Cli::Codex);
    route.plant_skill("repo/.agents/skills");
    route.prompt = "Review the staged change, which renames $house-style in a script.\n".to_owned();
    route.control_flags = &["-c", "skills.include_instructions=false"];
    route.assert_cannot_instruct();
}

/// What a sub-agent runs is absent from the stream, so nothing could be said about it.
#[test]
fn sub_agents() {
    let route = Route::new(Cli::Codex);
    let is_offered = || route.world.model.last_request().offers("spawn_agent");
    route.assert_closed("sub-agents are on offer", is_offered);
}
