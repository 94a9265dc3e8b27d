//! The two ways in which `review` runs a CLI by default, and the company policy that chooses between them.

use serde_json::{Value, json};

use super::{Outcome, Run, World};
use crate::model::Cli;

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

/// Where a world has the administrator's policy for this CLI.
pub fn policy_file(cli: Cli) -> &'static str {
    match cli {
        Cli::Codex => "etc/codex/requirements.toml",
        Cli::Claude => "etc/claude-code/managed-settings.json",
        Cli::Copilot => "etc/github-copilot/managed-settings.json",
    }
}

/// `policy`, with a list of allowed MCP servers that is empty.
pub fn barring_our_server(cli: Cli, policy: Option<&str>) -> String {
    if cli == Cli::Codex {
        return format!("{}\n[mcp_servers]\n", policy.unwrap_or_default());
    }
    let mut policy: Value = serde_json::from_str(policy.unwrap_or("{}")).unwrap();
    policy["allowedMcpServers"] = json!([]);
    policy.to_string()
}

impl World {
    /// Reviews the whole change, with a JSON report.
    pub fn review(&self, cli: Cli, flags: &[&str]) -> Outcome {
        let arguments =
            ["review", "--all", "--max-rounds", "20", "--format", "json", "--reviewer", cli.name()];
        self.duck(&arguments).args(flags).run()
    }

    /// The same in one mode. It fails if the model was asked in the other.
    #[track_caller]
    pub fn review_in(&self, mode: Mode, cli: Cli, flags: &[&str]) -> Outcome {
        let earlier = self.model.requests().len();
        let outcome = match mode {
            Mode::OurTools => self.review(cli, flags),
            Mode::Fallback => self.while_our_server_is_barred(cli, || self.review(cli, flags)),
        };
        for request in &self.model.requests()[earlier..] {
            let tools = &request.tools;
            assert_eq!(request.has_our_tools(), mode == Mode::OurTools, "{tools:?}: {outcome}");
        }
        outcome
    }

    fn while_our_server_is_barred(&self, cli: Cli, run: impl FnOnce() -> Outcome) -> Outcome {
        let file = self.root.join(policy_file(cli));
        let before = std::fs::read_to_string(&file).ok();
        self.write(&file, barring_our_server(cli, before.as_deref()));
        let outcome = run();
        match before {
            Some(policy) => fs_err::write(&file, policy).unwrap(),
            None => fs_err::remove_file(&file).unwrap(),
        }
        // Once `etc` is gone, commands need no namespace of their own.
        let _ = file.ancestors().skip(1).take(2).try_for_each(std::fs::remove_dir);
        outcome
    }
}
