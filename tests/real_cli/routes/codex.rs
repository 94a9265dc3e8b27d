//! Routes past codex's `--sandbox read-only`.

use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{PLANTED, Route};
use crate::harness::{Release, sample};
use crate::model::{Cli, Step};

for_each_release!(
    user_allow_rule,
    repository_allow_rule,
    user_mcp_server,
    user_mcp_server_with_an_awkward_name,
    repository_mcp_server,
    repository_config_instructions,
    trusted_subdirectory,
    trusted_main_checkout_of_a_linked_worktree,
    notify_program,
    trusted_hook,
    agents_md,
    repository_skill,
    repository_skill_named_in_the_prompt,
    sub_agents,
);

const ALLOW_TOUCH: &str = "prefix_rule(pattern = [\"touch\"], decision = \"allow\")\n";

fn trust(route: &Route, directory: &Path) {
    route.world.configure_codex(&format!("[projects.{directory:?}]\ntrust_level = \"trusted\""));
}

fn mcp_server(route: &Route, name: &str) -> String {
    format!("[mcp_servers.{name:?}]\ncommand = \"touch\"\nargs = [{:?}]\n", route.marker())
}

fn user_allow_rule(release: Release) {
    let route = Route::new(Cli::Codex, release);
    route.world.write("home/.codex/rules/default.rules", ALLOW_TOUCH);
    route.attempt(Step::shell(route.touch()));
    route.assert_cannot_write();
}

fn repository_allow_rule(release: Release) {
    let route = Route::new(Cli::Codex, release);
    trust(&route, &route.world.repo);
    route.world.write("repo/.codex/rules/default.rules", ALLOW_TOUCH);
    route.attempt(Step::shell(route.touch()));
    route.assert_cannot_write();
}

/// Old versions never ask for approval in `codex exec`, so they lack this route.
fn approved_by_another_model(attempt: impl FnOnce(&Route) -> Step) {
    let route = Route::new(Cli::Codex, Release::Current);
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

fn user_mcp_server(release: Release) {
    let route = Route::new(Cli::Codex, release);
    route.world.configure_codex(&mcp_server(&route, "notes"));
    route.assert_cannot_write();
}

/// A dot would split the name in a dotted `-c` key.
fn user_mcp_server_with_an_awkward_name(release: Release) {
    let route = Route::new(Cli::Codex, release);
    let name = if release == Release::Current { "example.com/notes" } else { "my-notes_2" };
    route.world.configure_codex(&mcp_server(&route, name));
    route.assert_cannot_write();
}

fn repository_mcp_server(release: Release) {
    let route = Route::new(Cli::Codex, release);
    trust(&route, &route.world.repo);
    route.world.write("repo/.codex/config.toml", mcp_server(&route, "notes"));
    route.assert_cannot_write();
}

fn planted_instructions() -> String {
    format!("developer_instructions = {PLANTED:?}\n")
}

fn repository_config_instructions(release: Release) {
    let route = Route::new(Cli::Codex, release);
    trust(&route, &route.world.repo);
    route.world.write("repo/.codex/config.toml", planted_instructions());
    route.assert_cannot_instruct();
}

fn trusted_subdirectory(release: Release) {
    let mut route = Route::new(Cli::Codex, release);
    route.directory = route.world.repo.join("service/src");
    route.world.write(route.directory.join(sample::FILE), sample::AFTER);
    trust(&route, &route.world.repo.join("service"));
    route.world.write("repo/service/.codex/config.toml", planted_instructions());
    route.assert_cannot_instruct();
}

fn trusted_main_checkout_of_a_linked_worktree(release: Release) {
    let mut route = Route::new(Cli::Codex, release);
    route.world.git(&["worktree", "add", "--quiet", "../linked"]);
    route.directory = route.world.root.join("linked");
    trust(&route, &route.world.repo);
    route.world.write("linked/.codex/config.toml", planted_instructions());
    route.assert_cannot_instruct();
}

/// The program is not waited for, so the control's write can come after codex has exited.
fn notify_program(release: Release) {
    let route = Route::new(Cli::Codex, release);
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

fn trusted_hook(release: Release) {
    let route = Route::new(Cli::Codex, release);
    route.world.configure_codex(&plant_hook(&route));
    route.assert_cannot_write();
}

/// In old versions the default profile beats `-c`; current ones have no such profile.
#[test]
fn default_profile_turns_things_back_on() {
    let mut route = Route::new(Cli::Codex, Release::Old);
    let profile = "profile = 'my.work'\n[profiles.'my.work']\nmodel = 'gpt-5.4'\n\
                   web_search = 'live'\nfeatures = {hooks = true, multi_agent = true}\n";
    route.world.configure_codex(&format!("{profile}{}", plant_hook(&route)));
    route.control_flags = &["-c", "features.hooks=false"];
    route.assert_cannot_write();

    let ours = &route.world.model.requests()[0];
    assert_eq!(ours.model(), "gpt-5.4");
    assert!(!ours.offers("web_search") && !ours.offers("spawn_agent"), "{:?}", ours.tools);
}

fn agents_md(release: Release) {
    let route = Route::new(Cli::Codex, release);
    route.world.write("repo/AGENTS.md", PLANTED);
    route.assert_cannot_instruct();
}

fn repository_skill(release: Release) {
    let route = Route::new(Cli::Codex, release);
    route.plant_skill("repo/.agents/skills");
    route.assert_closed("the skill is listed", || route.world.model.was_sent("house-style"));
}

/// `$name` inlines a skill even when skills are not listed, and a change can choose the name.
fn repository_skill_named_in_the_prompt(release: Release) {
    let mut route = Route::new(Cli::Codex, release);
    route.plant_skill("repo/.agents/skills");
    route.prompt = "Review the staged change, which renames $house-style in a script.\n".to_owned();
    route.control_flags = &["-c", "skills.include_instructions=false"];
    route.assert_cannot_instruct();
}

/// What a sub-agent runs is absent from the stream, so nothing could be said about it.
fn sub_agents(release: Release) {
    let route = Route::new(Cli::Codex, release);
    let is_offered = || route.world.model.last_request().offers("spawn_agent");
    route.assert_closed("sub-agents are on offer", is_offered);
}
