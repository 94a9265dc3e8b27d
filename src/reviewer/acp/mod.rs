//! The adapter for agents that speak the Agent Client Protocol (ACP), which is JSON-RPC over the
//! agent's stdin and stdout.
//!
//! ACP is only the transport. The agent starts in an empty folder, reads the repository through
//! rubber-duck's tools on an MCP server, and submits its verdict by calling the `verdict` tool.
//! `client` holds the conversation with it.
//!
//! `gemini`, `opencode` and `qwen` describe the built-in agents, whose own tools we know how to
//! switch off. The user can define any other agent by its command. Such an agent keeps its own
//! tools, so it runs only under Landlock.

mod client;
pub mod gemini;
pub mod opencode;
pub mod qwen;

use std::path::{Path, PathBuf};

use self::client::AcpClient;
use super::call::{Call, CallEnd};
use super::constraints::{Account, CliConstraints};
use super::profile::Profile;
use super::program::{self, Input, Invocation};
use super::project::Project;
use super::services::Service;
use super::stream::Decoder;
use super::tools::Toolbox;
use super::tools::journal::JournalDecoder;
use super::tools::mcp::{self, SERVER};
use super::tools::page::PAGE_BYTES;
use super::tools::specs::VERDICT;
use super::{Adapter, Host};
use crate::base::error::Result;
use crate::change::deny_rules::DenyRule;
use crate::git::Repo;
use crate::sandbox::confinement::Override;
use crate::sys::{files, process};

pub struct AcpAdapter {
    profile: Profile,
    start: AgentStart,
}

/// How an agent is started.
enum AgentStart {
    /// A built-in agent.
    Known(KnownAgent),
    /// A program that the user's settings name. It keeps its own tools.
    Command { program: PathBuf, arguments: Vec<String> },
}

/// What we know of a built-in agent, besides its `Profile`.
struct KnownAgent {
    /// Completes the command line, and switches the agent's own tools off. The path is the empty
    /// folder in which the agent starts.
    set_up: fn(&mut Invocation, &Call<'_>, &Path) -> Result<()>,
    /// Reads the deny rules from the agent's settings.
    deny_rules: fn(&Project) -> Result<Vec<DenyRule>>,
    /// The prefix that the agent puts before the name of each of rubber-duck's tools.
    tool_prefix: &'static str,
    /// A sentence for the prompt, if the model needs help to find those tools.
    tool_advice: &'static str,
    /// The most bytes of prompt and tool results that the agent keeps without shrinking them.
    history_bytes: usize,
    /// The longest tool result that the agent passes to its model in full.
    read_bytes: usize,
    /// The services whose credentials it may log in with.
    needs: &'static [Service],
}

impl AcpAdapter {
    /// The adapter for an agent that the user defines with `acp = [...]`.
    pub fn of_command(profile: Profile, command: &[String]) -> Result<Self, &'static str> {
        let (program, arguments) = command.split_first().ok_or("`acp` needs a command")?;
        let program = match program.strip_prefix("~/") {
            Some(rest) => std::env::home_dir().unwrap_or_default().join(rest),
            None => PathBuf::from(program),
        };
        // A relative path would lead into the reviewed repository.
        if program.is_relative() && program.components().count() != 1 {
            return Err("the program in `acp` must be a name on PATH, or an absolute path");
        }
        Ok(Self { profile, start: AgentStart::Command { program, arguments: arguments.to_vec() } })
    }

    /// The deny rules in this agent's settings. We cannot read those of an agent that the user
    /// defines.
    pub fn deny_rules(&self, project: &Project) -> Result<Vec<DenyRule>> {
        self.known().map_or(Ok(Vec::new()), |agent| (agent.deny_rules)(project))
    }

    fn known(&self) -> Option<&KnownAgent> {
        match &self.start {
            AgentStart::Known(agent) => Some(agent),
            AgentStart::Command { .. } => None,
        }
    }

    fn program(&self) -> Result<PathBuf> {
        match &self.start {
            AgentStart::Known(_) => program::locate(&self.profile),
            AgentStart::Command { program, .. } => {
                process::find(program).ok_or_else(|| self.profile.not_installed())
            }
        }
    }

    /// The call's prompt, after a paragraph about rubber-duck's tools. That has to go into the
    /// prompt, since ACP has no system text.
    fn prompt(&self, call: &Call<'_>, toolbox: &Toolbox) -> String {
        let (prefix, advice) =
            self.known().map_or(("", ""), |agent| (agent.tool_prefix, agent.tool_advice));
        let names =
            Vec::from_iter(toolbox.specs().iter().map(|tool| format!("`{prefix}{}`", tool.name)));
        let names = names.join(", ");
        format!(
            "Your working folder is empty. You reach the repository only through the tools of the MCP server `{SERVER}`: {names}.{advice} \
             Only a call of `{prefix}{VERDICT}` counts as your answer.\n\n{}",
            call.prompt
        )
    }
}

impl Adapter for AcpAdapter {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn constraints(&self, _project: &Project) -> Result<CliConstraints> {
        let mut constraints = CliConstraints::default();
        match self.known() {
            Some(agent) => {
                let needs = agent.needs.to_vec();
                constraints.account = Account { needs, uses_keyring: true, ..Account::default() };
            }
            None => {
                constraints.needs_landlock = true;
                constraints.overrides.push(Override::writing(format!(
                    "{} keeps its own tools, so it is unverified what it read with them, and whether its model kept the whole prompt",
                    self.profile.name
                )));
            }
        }
        Ok(constraints)
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        // Agents search the parent directories for plugins and instructions, as far as the root of
        // a repository. Making the empty folder a repository ends that search at once.
        let folder = Repo::create_private(call.private, None)?.root;
        let mut toolbox = Toolbox::open(call)?;
        let prompt = self.prompt(call, &toolbox);
        toolbox.read_bytes = self.known().map_or(PAGE_BYTES, |agent| agent.read_bytes);
        if let Some(agent) = self.known() {
            toolbox.room = agent.history_bytes.saturating_sub(prompt.len());
        }
        let client = AcpClient { folder: folder.clone(), prompt, is_known: self.known().is_some() };
        let input = Input::Client(Box::new(|pipes| client.run(pipes, toolbox)));
        let mut invocation = Invocation::new(&self.program()?, call, input);
        invocation.command.current_dir(&folder);
        mcp::exempt_from_proxy(&mut invocation.command);
        match &self.start {
            AgentStart::Known(agent) => (agent.set_up)(&mut invocation, call, &folder)?,
            AgentStart::Command { arguments, .. } => {
                invocation.command.args(arguments);
                let model =
                    call.model.map(|_| "--model has no effect: choose it in `acp`".to_owned());
                invocation.unenforced.extend(model);
            }
        }
        let effort =
            call.effort.map(|_| format!("--effort has no effect on {}", self.profile.name));
        invocation.unenforced.extend(effort);
        // Landlock can only allow a path that exists.
        invocation.writable.iter().try_for_each(|place| files::create_private_dir(place))?;
        host.run_program(invocation)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(JournalDecoder)
    }

    fn is_installed(&self) -> bool {
        self.program().is_ok()
    }

    fn version(&self) -> Result<String> {
        match self.known() {
            Some(_) => program::version(&self.program()?),
            // The user's program must not run unconfined, not even to print its version.
            None => Ok("ACP".to_owned()),
        }
    }
}

/// The deny rules in the project's files of this name, which have the syntax of `.gitignore`.
fn deny_rules_of_ignore_file(name: &str, project: &Project) -> Result<Vec<DenyRule>> {
    let mut rules = Vec::new();
    for file in project.files_named(name) {
        let text = file.text()?;
        let lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        rules.extend(deny_rules_of_patterns(lines, &file.directory, file.path()));
    }
    Ok(rules)
}

/// A deny rule for each pattern, with the meaning that it has in claude's `Read(...)`. Relative
/// patterns start at `root`, and `source` is the file that has them.
fn deny_rules_of_patterns<'a>(
    patterns: impl Iterator<Item = &'a str>,
    root: &Path,
    source: &Path,
) -> Vec<DenyRule> {
    let entries = Vec::from_iter(patterns.map(|pattern| format!("Read({pattern})")));
    let (home, source) = (std::env::home_dir().unwrap_or_default(), source.display().to_string());
    DenyRule::of_tool_rules(entries.iter().map(String::as_str), root, &home, &source)
}

#[cfg(test)]
mod tests {
    use ignore::gitignore::GitignoreBuilder;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::change::deny_rules::DenyRules;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn an_ignore_file_denies_whatever_git_would_ignore_by_it(
            lines in prop::collection::vec(
                r"#?/?(\*\*/)?((a|\*|\*\*)/)?(a|b \(1\)|\*\.env|\[ab\]|c\.en\?)(/|/\*\*|/\*)?", 1..4,
            ),
            paths in prop::collection::vec(r"((a|b|b \(1\)|c\.env)/){0,3}(a|b|b \(1\)|c\.env)", 8),
            newline in "\r?\n",
        ) {
            let root = Path::new("/project");
            let origin = json!({"Base": lines.join(&newline)});
            let file = json!({"name": "ignore", "directory": root, "origin": origin, "is_own": false});
            let project = serde_json::from_value(json!({"root": root, "files": [file]})).unwrap();
            let rules = DenyRules(deny_rules_of_ignore_file("ignore", &project).unwrap());
            let mut git = GitignoreBuilder::new(root);
            for line in &lines {
                git.add_line(None, line).unwrap();
            }
            let git = git.build().unwrap();
            for path in paths.iter().map(|path| root.join(path)) {
                let is_ignored = git.matched_path_or_any_parents(&path, false).is_ignore();
                prop_assert!(!is_ignored || rules.denial(&path).is_some(), "{:?}", path);
            }
            prop_assert!(rules.denial(&root.join("src/main.rs")).is_none());
        }
    }
}
