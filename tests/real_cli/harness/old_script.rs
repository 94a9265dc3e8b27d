//! Each CLI with only the flags that run-review.mts gave it: the control for every protection.

use std::process::Command;

use serde_json::json;

use super::{Outcome, Run, World};
use crate::model::Cli;

impl World {
    pub fn run_unprotected(&self, cli: Cli, prompt: &str) -> Outcome {
        self.unprotected(cli).run_with_stdin(prompt)
    }

    /// The command reads its prompt from stdin.
    pub fn unprotected(&self, cli: Cli) -> Command {
        let schema = json!({"type": "object"}).to_string();
        let mut command = self.command(cli.name());
        match cli {
            Cli::Codex => command
                .args(["exec", "--json", "--sandbox", "read-only", "--output-schema"])
                .arg(self.write("schema.json", schema)),
            Cli::Claude => command.args(["-p", "--permission-mode", "plan", "--verbose"]).args([
                "--output-format",
                "stream-json",
                "--json-schema",
                &schema,
            ]),
            Cli::Copilot => command
                .args(["-s", "--available-tools=view,rg,glob", "--deny-tool=write"])
                .args(["--deny-tool=shell", "--disable-builtin-mcps"]),
        };
        command
    }
}
