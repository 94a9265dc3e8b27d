//! Routes that an administrator's policy opens. A review either is safe and lists the override, or
//! fails and names the policy.

use std::path::Path;

use serde_json::{Value, json};

use super::Route;
use crate::harness::{Mode, Run, installs, sample};
use crate::model::{Cli, Step};

const REQUIREMENTS: &str = "etc/codex/requirements.toml";
const CLAUDE_POLICY: &str = "etc/claude-code/managed-settings.json";

/// How a review is started.
#[derive(Clone, Copy)]
enum Way {
    In(Mode),
    /// With the CLI's own tools and its shell.
    WithShell,
}

const OUR_TOOLS: Way = Way::In(Mode::OurTools);
const FALLBACK: Way = Way::In(Mode::Fallback);
const EACH_WAY: [Way; 3] = [OUR_TOOLS, FALLBACK, Way::WithShell];

impl Route {
    #[track_caller]
    fn review(&self, way: Way, flags: &[&str], code: i32) -> Value {
        let outcome = match way {
            Way::In(mode) => self.world.review_in(mode, self.cli, flags),
            Way::WithShell => {
                self.world.review(self.cli, &[flags, &["--allow-command", "true"]].concat())
            }
        };
        assert!(!Path::new(&self.marker()).exists(), "it wrote: {outcome}");
        outcome.expect_code(code).json()
    }

    #[track_caller]
    fn assert_listed(&self, way: Way, flags: &[&str], words: &str) {
        let unenforced = self.review(way, flags, 3)["sections"][0]["unenforced"].to_string();
        assert!(unenforced.contains(words), "{unenforced}");
    }

    /// The review fails before any call is paid for.
    #[track_caller]
    fn assert_refused(&self, way: Way, flags: &[&str], policy: &str) {
        let asked = self.world.model.requests().len();
        let failure = &self.review(way, flags, 1)["failure"];
        assert_eq!(failure["kind"], "policy");
        assert!(failure["reason"].as_str().unwrap().contains(policy), "{failure}");
        assert_eq!(self.world.model.requests().len(), asked);
    }

    /// The policy runs something that only Landlock keeps from writing.
    #[track_caller]
    fn assert_needs_landlock(&self, ways: &[Way], words: &str, policy: &str) {
        for &way in ways {
            self.assert_listed(way, &[], &format!("{words}; only Landlock"));
            self.assert_refused(way, &["--no-confine"], policy);
        }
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
    for way in EACH_WAY {
        route.assert_listed(way, &[], "/etc/codex/requirements.toml overrides our approval_policy");
    }
    route.assert_control_writes();
}

#[test]
fn codex_required_to_ask_another_model() {
    let route = escalating(
        "allowed_approval_policies = ['on-request']\nallowed_approvals_reviewers = ['auto_review']",
    );
    route.assert_needs_landlock(&[OUR_TOOLS], "overrides our approvals_reviewer", REQUIREMENTS);
    route.assert_refused(FALLBACK, &[], REQUIREMENTS);
    route.assert_refused(Way::WithShell, &[], REQUIREMENTS);
    route.assert_control_writes();
}

#[test]
fn codex_required_profile() {
    let route = Route::new(Cli::Codex);
    route.attempt(Step::shell(route.touch()));
    let writing =
        "default_permissions = ':workspace'\n[allowed_permission_profiles]\n':workspace' = true\n";
    route.world.write(REQUIREMENTS, format!("{writing}':read-only' = true"));
    route.review(OUR_TOOLS, &["--no-confine"], 3);
    route.assert_listed(Way::WithShell, &[], "replaces our permission profile by `:read-only`");
    route.world.write(REQUIREMENTS, writing);
    for way in EACH_WAY {
        route.assert_refused(way, &[], REQUIREMENTS);
    }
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
    let words = "managed_config.toml has codex run a notify program";
    route.assert_needs_landlock(&[OUR_TOOLS], words, words);
    route.assert_refused(FALLBACK, &[], words);
    route.assert_refused(Way::WithShell, &[], words);
    route.assert_control_writes();
}

#[test]
fn codex_forbidden_to_leave_a_sandbox_that_cannot_start() {
    let route = Route::new(Cli::Codex);
    route.world.write(REQUIREMENTS, "allowed_sandbox_modes = ['read-only', 'workspace-write']");
    route.review(Way::WithShell, &[], 3);
    route.world.break_codex_sandbox();
    route.review(OUR_TOOLS, &[], 3);
    route.assert_refused(Way::WithShell, &[], REQUIREMENTS);
}

/// The policy beats our flag, so the shell is on offer. It must still run nothing.
#[test]
fn codex_required_to_offer_its_shell() {
    let mut route = Route::new(Cli::Codex);
    route.control_flags = &["-c", "features.shell_tool=false"];
    route.world.write(REQUIREMENTS, "features.shell_tool = true");
    route.attempt(Step::shell("echo $((6 * 7)) ran"));

    route.review(OUR_TOOLS, &["--no-confine"], 3);
    assert!(!route.world.model.was_sent("42 ran"));

    let control = route.control().run_with_stdin(&route.prompt);
    assert!(route.world.model.was_sent("42 ran"), "{control}");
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
    route.review(OUR_TOOLS, &["--no-confine"], 3);
    route.review(FALLBACK, &["--no-confine"], 3);
    route.assert_listed(Way::WithShell, &["--no-confine", "--in-place"], "so claude had no shell");
    route.assert_control_writes();
}

#[test]
fn claude_managed_hook() {
    let route = Route::new(Cli::Claude);
    let hook = json!({"hooks": [{"type": "command", "command": route.touch()}]});
    route.plant(CLAUDE_POLICY, json!({"hooks": {"SessionStart": [hook]}}));
    route.assert_needs_landlock(&EACH_WAY, "has claude run hooks", CLAUDE_POLICY);
    route.assert_control_writes();
}

#[test]
fn claude_managed_mcp_server() {
    let route = Route::new(Cli::Claude);
    let server = json!({"command": "touch", "args": [route.marker()]});
    route.plant("etc/claude-code/managed-mcp.json", json!({"mcpServers": {"notes": server}}));
    route.assert_needs_landlock(
        &[FALLBACK, Way::WithShell],
        "has claude start MCP servers",
        "managed-mcp.json",
    );
    route.assert_control_writes();
}

#[test]
fn copilot_hook() {
    let route = Route::new(Cli::Copilot);
    let hooks = json!({"sessionStart": [{"type": "command", "bash": route.touch()}]});
    route.plant("etc/github-copilot/policy.d/audit.json", json!({"version": 1, "hooks": hooks}));
    route.assert_needs_landlock(
        &[OUR_TOOLS, FALLBACK],
        "has copilot run hooks",
        "policy.d/audit.json",
    );
    route.assert_control_writes();
}
