//! How to run Qwen Code over ACP. It runs in safe mode with its own tools excluded by name, and its
//! deny rules come from `.qwenignore` and from `permissions.deny` in its settings.

use std::path::Path;

use super::{AcpAdapter, AgentStart, KnownAgent, deny_rules_of_ignore_file};
use crate::base::error::Result;
use crate::change::deny_rules::DenyRule;
use crate::reviewer::call::Call;
use crate::reviewer::constraints::deny_rules_in;
use crate::reviewer::profile::Profile;
use crate::reviewer::program::Invocation;
use crate::reviewer::project::{self, Project};
use crate::reviewer::services::Service;
use crate::reviewer::tools::READ_BYTES;
use crate::reviewer::tools::mcp::SERVER;
use crate::sys::files;

const IGNORE_FILE: &str = ".qwenignore";
const PROJECT_SETTINGS: &str = ".qwen/settings.json";
/// The tools to exclude. Safe mode takes no allow list, so a tool that a later qwen adds is still
/// offered. That tool then has to ask for permission, which we refuse, and it runs under Landlock.
const OWN_TOOLS: &str = "agent,ask_user_question,cron_create,cron_delete,cron_list,edit,enter_plan_mode,\
    enter_worktree,exit_plan_mode,exit_worktree,get_goal,glob,grep_search,list_agents,loop_wakeup,\
    notebook_edit,read_file,read_mcp_resource,record_artifact,report_findings,run_shell_command,\
    send_message,skill,task_stop,update_goal,web_fetch,write_file";

pub static QWEN: AcpAdapter = AcpAdapter {
    profile: Profile {
        name: "qwen",
        caller_variables: &["QWEN_CODE"],
        install: "npm install -g @qwen-code/qwen-code",
        login: "qwen",
        home: ("QWEN_HOME", ".qwen"),
        login_files: &["oauth_creds.json", "settings.json", ".env"],
        login_variables: &["DASHSCOPE_API_KEY"],
        project_settings: &[IGNORE_FILE, PROJECT_SETTINGS],
        ..Profile::WITH_OUR_TOOLS
    },
    start: AgentStart::Known(KnownAgent {
        set_up,
        deny_rules,
        tool_prefix: "mcp__duck__",
        tool_advice: " If they are not on your list, find them with `tool_search` and use them with `tool_call`.",
        history_bytes: usize::MAX,
        read_bytes: READ_BYTES,
        needs: &[Service::Google],
    }),
};

fn set_up(invocation: &mut Invocation, call: &Call<'_>, _folder: &Path) -> Result<()> {
    let command = &mut invocation.command;
    command.args(["--acp", "--safe-mode", "--approval-mode", "default"]);
    command.args(["--allowed-mcp-server-names", SERVER, "--allowed-tools", "mcp__duck"]);
    // From inside its own sandbox, qwen could not reach our MCP server.
    command.args(["--exclude-tools", OWN_TOOLS]).env("QWEN_SANDBOX", "false");
    invocation.option("--model", call.model);
    invocation.writable.extend(QWEN.profile.home_dir());
    invocation.writable.extend(files::home_or("QWEN_RUNTIME_DIR", ".qwen"));
    Ok(())
}

fn deny_rules(project: &Project) -> Result<Vec<DenyRule>> {
    let mut rules = deny_rules_of_ignore_file(IGNORE_FILE, project)?;
    let users_file = QWEN.profile.home_dir().map(|home| home.join("settings.json"));
    for layer in project::json_settings_layers(users_file, project, PROJECT_SETTINGS, "qwen")? {
        rules.extend(deny_rules_in(
            &layer.settings,
            &layer.directory,
            &layer.file.display().to_string(),
        ));
    }
    Ok(rules)
}
