//! What a test tells the fake reviewer to do, and what the fake reports back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Names the file that holds the [`Script`].
pub const SCRIPT_VARIABLE: &str = "FAKE_REVIEWER_SCRIPT";

/// Under HOME. Landlock lets the fake write to one of these, but in copy mode only by `--allow-write`.
pub const LOG_PARENTS: [&str; 3] = [".claude", ".cache/copilot", ".codex/sessions"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Script {
    /// The first that matches is played; with none, an honest review.
    pub rules: Vec<Rule>,
    /// What `codex sandbox` prints as it fails.
    pub sandbox_error: Option<String>,
    /// What `--version` prints, if not a version that is new enough.
    pub version: Option<String>,
    /// The CLIs ignore our MCP server, as under a policy that is in no file.
    pub drops_our_tools: bool,
    /// codex keeps no transcript.
    pub loses_transcript: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rule {
    pub reviewer: Option<String>,
    pub prompt_has: Option<String>,
    pub diff_has: Option<String>,
    /// How many calls it applies to; `None` is all.
    pub times: Option<u32>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    /// Make the one read without which no verdict counts.
    LookAround,
    /// Call one of rubber-duck's tools.
    Ours(String, Value),
    /// Run a shell command as a call of the CLI's own tool.
    Tool(String),
    /// Run a shell command with the fake's own stdout and stderr.
    Shell(String),
    Print(String),
    SleepMs(u64),
    /// End the turn with a finding for each added line that holds `BUG:` or `NIT:`: in the prompt's
    /// diff, or without one in what was read. An earlier finding holds while its line is there.
    Judge,
    /// End the turn with this answer, in which `$PWD` is the working directory. See `answers::for_prompt`.
    Answer(Value),
    Exit(i32),
}

/// One start of the fake.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub reviewer: String,
    pub is_review: bool,
    pub pid: i32,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub prompt: String,
}

pub fn honest() -> Vec<Step> {
    vec![Step::LookAround, Step::Judge]
}

impl Call {
    pub fn diff(&self) -> &str {
        diff_in(&self.prompt)
    }
}

/// What lies between the prompt's markers.
pub fn diff_in(prompt: &str) -> &str {
    let Some((_, start)) = prompt.rsplit_once("\n<<<BEGIN DIFF ") else { return "" };
    let (_, diff) = start.split_once('\n').unwrap();
    diff.rsplit_once("<<<END DIFF ").unwrap().0
}
