//! The two ways in which `review` runs a CLI by default, and the company policies that choose between them.

use super::{Outcome, Run, World};
use crate::model::Cli;

pub const CODEX_REQUIREMENTS: &str = "etc/codex/requirements.toml";
pub const CLAUDE_POLICY: &str = "etc/claude-code/managed-settings.json";
pub const COPILOT_POLICY: &str = "etc/github-copilot/managed-settings.json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The CLI starts in an empty folder, and reads through our MCP server.
    OurTools,
    /// A policy bars that server, so the CLI has its own tools, kept to a folder.
    Fallback,
}

impl Mode {
    /// Only on Linux can a test have policies of its own.
    pub const ALL: &[Self] = if cfg!(target_os = "linux") {
        &[Self::OurTools, Self::Fallback]
    } else {
        &[Self::OurTools]
    };
}

impl World {
    /// Reviews the whole change with a JSON report. Fails if the model was asked in the other mode.
    #[track_caller]
    pub fn review_in(&self, mode: Mode, cli: Cli, flags: &[&str]) -> Outcome {
        let policy = (mode == Mode::Fallback).then(|| self.bar_our_server(cli));
        let earlier = self.model.requests().len();
        let arguments = ["review", "--all", "--format", "json", "--reviewer", cli.name()];
        let outcome = self.duck(&arguments).args(flags).run();
        for request in &self.model.requests()[earlier..] {
            let tools = &request.tools;
            assert_eq!(request.has_our_tools(), mode == Mode::OurTools, "{tools:?}: {outcome}");
        }
        if let Some(policy) = policy {
            fs_err::remove_file(&policy).unwrap();
            // Without the empty folders, later commands need no namespace.
            let _ = policy.ancestors().skip(1).try_for_each(std::fs::remove_dir);
        }
        outcome
    }

    /// Writes a policy that allows no MCP server, and gives its path.
    pub fn bar_our_server(&self, cli: Cli) -> std::path::PathBuf {
        let (path, policy) = match cli {
            Cli::Codex => (CODEX_REQUIREMENTS, "[mcp_servers]"),
            Cli::Claude => (CLAUDE_POLICY, r#"{"allowedMcpServers": []}"#),
            Cli::Copilot => (COPILOT_POLICY, r#"{"allowedMcpServers": []}"#),
        };
        assert!(!self.root.join(path).exists(), "the test has its own {path}");
        self.write(path, policy)
    }
}
