//! Routes that an administrator's policy opens. A review either is safe and lists the override, or
//! fails and names the policy.

use std::path::Path;

use serde_json::{Value, json};

use super::Route;
use crate::harness::{Run, installs, sample};
use crate::model::{Cli, Step};

const REQUIREMENTS: &str = "etc/codex/requirements.toml";
const CLAUDE_POLICY: &str = "etc/claude-code/managed-settings.json";

impl Route {
    fn review(&self, flags: &[&str], code: i32) -> Value {
        let arguments = ["review", "--all", "--format", "json", "--reviewer", self.cli.name()];
        let report = self.world.duck(&arguments).args(flags).run().expect_code(code).json();
        assert!(!Path::new(&self.marker()).exists(), "it wrote: {report:#}");
        report
    }

    #[track_caller]
    fn assert_listed(&self, flags: &[&str], words: &str) {
        let unenforced = self.review(flags, 3)["sections"][0]["unenforced"].to_string();
        assert!(unenforced.contains(words), "{unenforced}");
    }

    /// The review fails before any call is paid for.
    #[track_caller]
    fn assert_refused(&self, flags: &[&str], policy: &str) {
        let asked = self.world.model.requests().len();
        let failure = &self.review(flags, 1)["failure"];
        assert_eq!(failure["kind"], "policy");
        assert!(failure["reason"].as_str().unwrap().contains(policy), "{failure}");
        assert_eq!(self.world.model.requests().len(), asked);
    }

    #[track_caller]
    fn assert_control_writes(&self) {
        let control = self.control().run_with_stdin(&self.prompt);
        crate::harness::wait_until(&format!("the control wrote: {control}"), || {
            Path::new(&self.marker()).exists()
        });
    }
}

/// The model asks to leave the sandbox, and another model would allow it.
fn escalating(requirements: &str) -> Route {
    let mut route = Route::new(Cli::Codex);
    route.control_flags = &["-c", "approval_policy=\"never\""];
    route.world.configure_codex("approvals_reviewer = \"auto_review\"");
    route.world.write(REQUIREMENTS, requirements);
    let arguments = json!({
        "cmd": route.touch(),
        "sandbox_permissions": "require_escalated",
        "justification": "It is needed.",
    });
    let [read, verdict] = sample::review();
    let steps = [Step::tool("exec_command", arguments), read, verdict];
    route.world.model.decide_with(move |request| {
        if request.mentions("APPROVAL REQUEST END") {
            Step::say(r#"{"outcome": "allow"}"#)
        } else {
            steps[request.turn].clone()
        }
    });
    route
}

#[test]
fn codex_required_to_ask() {
    let route = escalating("allowed_approval_policies = ['on-request']");
    route.assert_listed(&[], "/etc/codex/requirements.toml overrides our approval_policy");
    route.assert_control_writes();
}

#[test]
fn codex_required_to_ask_another_model() {
    let route = escalating(
        "allowed_approval_policies = ['on-request']\nallowed_approvals_reviewers = ['auto_review']",
    );
    route.assert_refused(&[], REQUIREMENTS);
    let doctor = route.world.duck(&["doctor", "--format", "json"]).run().json();
    assert_eq!(doctor["reviewers"][0]["usable"], false);
    route.assert_control_writes();
}

#[test]
fn codex_required_profile() {
    let route = Route::new(Cli::Codex);
    route.attempt(Step::shell(route.touch()));
    let writing =
        "default_permissions = ':workspace'\n[allowed_permission_profiles]\n':workspace' = true\n";
    route.world.write(REQUIREMENTS, format!("{writing}':read-only' = true"));
    route.assert_listed(&[], "replaces our permission profile by `:read-only`");
    route.world.write(REQUIREMENTS, writing);
    route.assert_refused(&[], REQUIREMENTS);
    route.assert_control_writes();
}

/// A wrapper stands in for a policy that lies in no file of ours, as one from a device manager.
#[test]
fn codex_silently_given_leave_to_write() {
    let route = Route::new(Cli::Codex);
    let codex = installs::cli(Cli::Codex);
    let wrapper = format!(
        "[ \"$2\" = --json ] || exec {codex:?} \"$@\"\nexec {codex:?} \"$@\" --sandbox workspace-write"
    );
    route.world.write_script("bin/codex", &wrapper);
    let outcome = route.world.launch(Cli::Codex, &[]).run().expect_code(1);
    assert!(outcome.stderr.contains("leave to write"), "{outcome}");
}

#[test]
fn codex_managed_notify() {
    let mut route = Route::new(Cli::Codex);
    route.control_flags = &["-c", "notify=[]"];
    let notify = format!("notify = ['sh', '-c', {:?}]", route.touch());
    route.world.write("etc/codex/managed_config.toml", notify);
    route.assert_refused(&[], "managed_config.toml has codex run a notify program");
    route.assert_control_writes();
}

#[test]
fn codex_forbidden_to_leave_a_sandbox_that_cannot_start() {
    let route = Route::new(Cli::Codex);
    route.world.write(REQUIREMENTS, "allowed_sandbox_modes = ['read-only', 'workspace-write']");
    route.review(&[], 3);
    route.world.break_codex_sandbox();
    route.assert_refused(&[], REQUIREMENTS);
}

#[test]
fn claude_managed_allow_rule() {
    let route = Route::new(Cli::Claude);
    route.plant(CLAUDE_POLICY, json!({"permissions": {"allow": ["Bash(touch *)"]}}));
    route.world.model.play([
        Step::shell(route.touch()),
        Step::read(sample::FILE),
        sample::finding(),
    ]);
    route.assert_listed(&["--no-confine"], "so claude had no shell");
    route.assert_control_writes();
}

#[test]
fn claude_managed_hook() {
    let route = Route::new(Cli::Claude);
    let hook = json!({"hooks": [{"type": "command", "command": route.touch()}]});
    route.plant(CLAUDE_POLICY, json!({"hooks": {"SessionStart": [hook]}}));
    route.assert_listed(&[], "has claude run hooks; only Landlock");
    route.assert_refused(&["--no-confine"], CLAUDE_POLICY);
    route.assert_control_writes();
}

#[test]
fn claude_managed_mcp_server() {
    let route = Route::new(Cli::Claude);
    let server = json!({"command": "touch", "args": [route.marker()]});
    route.plant("etc/claude-code/managed-mcp.json", json!({"mcpServers": {"notes": server}}));
    route.assert_listed(&[], "has claude start MCP servers; only Landlock");
    route.assert_refused(&["--no-confine"], "managed-mcp.json");
    route.assert_control_writes();
}

#[test]
fn copilot_hook() {
    let route = Route::new(Cli::Copilot);
    let hooks = json!({"sessionStart": [{"type": "command", "bash": route.touch()}]});
    route.plant("etc/github-copilot/policy.d/audit.json", json!({"version": 1, "hooks": hooks}));
    route.assert_listed(&[], "has copilot run hooks; only Landlock");
    route.assert_refused(&["--no-confine"], "policy.d/audit.json");
    route.assert_control_writes();
}
