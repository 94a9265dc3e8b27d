//! `doctor`: what is installed, how well it can be confined here and whether the gate is live,
//! with no model call.

use std::path::Path;

use serde::Serialize;

use super::install::survey::survey;
use crate::domain::confinement::Confinement;
use crate::domain::error::Result;
use crate::domain::hooks::HookEvent;
use crate::engine::{Health, Roster};
use crate::git::Repo;
use crate::reviewer::{Reviewer, Sandbox, caller, program};
use crate::run::Options;
use crate::sys::confine::{self, Landlock};
use crate::sys::process;

/// `patch-id --verbatim` and `merge-tree --write-tree`.
const OLDEST_GIT: (u32, u32) = (2, 39);

#[derive(Serialize)]
pub struct Diagnosis {
    /// Git and at least one reviewer are usable.
    pub ready: bool,
    pub reviewers: Vec<Tool>,
    pub git: Tool,
    pub gh: Tool,
    pub landlock: bool,
    /// Empty outside a repository. They have no part in `ready`.
    pub hooks: Vec<HookHealth>,
    /// Problems that belong to no one tool.
    pub problems: Vec<Problem>,
    /// What a review would say about its reviewer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Tool {
    pub name: &'static str,
    pub installed: bool,
    pub version: Option<String>,
    pub logged_in: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Confinement>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct HookHealth {
    pub event: HookEvent,
    /// Whether git, started from this shell, would run the gate.
    pub live: bool,
    /// The file, or the key of git's config, that names the gate.
    pub through: Option<String>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    pub problem: String,
    pub fix: String,
}

fn problem(problem: impl Into<String>, fix: impl Into<String>) -> Problem {
    Problem { problem: problem.into(), fix: fix.into() }
}

pub fn diagnose() -> Diagnosis {
    let landlock = confine::landlock() != Landlock::Unavailable;
    let reviewers: Vec<Tool> = std::thread::scope(|scope| {
        let checks: Vec<_> =
            Reviewer::all().map(|name| scope.spawn(move || reviewer(name, landlock))).collect();
        checks.into_iter().filter_map(|check| check.join().ok()).collect()
    });
    let mut problems = Vec::new();
    if caller::blocks_network() {
        problems.push(problem("the calling sandbox has no network", caller::NO_NETWORK_HINT));
    }
    if let Err(error) = tempfile::tempdir() {
        problems.push(problem(
            format!("the temporary directory is not writable: {error}"),
            "export TMPDIR=<a writable directory>",
        ));
    }
    let git = git();
    let mut has_reviewer = false;
    let mut notes = Vec::new();
    if let Ok(roster) = Roster::new(None, Options::default(), Default::default())
        && let Some(reviewer) = first_usable(&roster, &reviewers)
    {
        has_reviewer = true;
        notes.extend(roster.notice_for(reviewer).map(|notice| notice.to_string()));
    }
    Diagnosis {
        ready: has_reviewer && git.problems.is_empty() && problems.is_empty(),
        reviewers,
        git,
        gh: gh(),
        landlock,
        hooks: hooks(),
        problems,
        notes,
    }
}

fn hooks() -> Vec<HookHealth> {
    let Ok(Some(repo)) = Repo::find(Path::new(".")) else { return Vec::new() };
    [HookEvent::PreCommit, HookEvent::PrePush].map(|event| hook(&repo, event)).into()
}

fn hook(repo: &Repo, event: HookEvent) -> HookHealth {
    let wire =
        survey(repo, event).and_then(|setup| setup.best_wire().ok_or_else(|| setup.absence()));
    let (through, faults) = match wire {
        Ok(wire) => (Some(wire.through), [wire.fault, wire.off_here]),
        Err(failure) => (None, [Some(failure), None]),
    };
    let problems: Vec<Problem> = faults
        .into_iter()
        .flatten()
        .map(|fault| problem(fault.reason, fault.hint.unwrap_or_else(|| "run this again".into())))
        .collect();
    HookHealth { event, live: problems.is_empty(), through, problems }
}

/// The reviewer that a `review` would end up with.
fn first_usable(roster: &Roster, tools: &[Tool]) -> Option<Reviewer> {
    for reviewer in roster.installed() {
        let tool = tools.iter().find(|tool| tool.name == reviewer.name())?;
        if tool.version.is_some() && tool.logged_in != Some(false) {
            return Some(*reviewer);
        }
    }
    None
}

/// A tool's entry. `version` is `None` for a tool that is not installed, and `install` is the fix
/// for that.
fn tool(name: &'static str, version: Option<Result<String>>, install: &str) -> Tool {
    let mut tool = Tool {
        name,
        installed: version.is_some(),
        version: None,
        logged_in: None,
        confinement: None,
        problems: Vec::new(),
    };
    match version {
        None => tool.problems.push(problem("not installed", install)),
        Some(Ok(version)) => tool.version = Some(version),
        Some(Err(failure)) => tool.problems.push(problem(failure.reason, install)),
    }
    tool
}

fn program_tool(name: &'static str, install: &str) -> Tool {
    tool(name, process::find(name).map(|path| program::version(&path)), install)
}

fn reviewer(reviewer: Reviewer, landlock: bool) -> Tool {
    let profile = reviewer.profile();
    if !reviewer.adapter().is_installed() {
        return tool(profile.name, None, profile.install);
    }
    let health = match Health::check(reviewer) {
        Ok(health) => health,
        Err(failure) => return tool(profile.name, Some(Err(failure)), profile.install),
    };
    let mut tool = tool(profile.name, Some(Ok(health.version)), profile.install);
    tool.logged_in = health.logged_in;
    if tool.logged_in == Some(false) {
        tool.problems.push(problem("not logged in", profile.login));
    }
    tool.confinement = Some(health.confinement);
    match health.sandbox {
        Sandbox::Refused(line) => tool.problems.push(problem(
            format!("its sandbox cannot start ({line}), so it reviews a copy"),
            "allow user namespaces: sudo sysctl -w user.max_user_namespaces=15000 kernel.apparmor_restrict_unprivileged_userns=0",
        )),
        Sandbox::Unproven(words) => tool.problems.push(problem(format!("its sandbox probe fails: {words}"), profile.install)),
        Sandbox::Absent if !landlock && cfg!(target_os = "linux") => {
            tool.problems.push(problem("only its flags keep it from writing", "boot Linux 6.2 or later with landlock in its lsm= list"));
        }
        Sandbox::Absent | Sandbox::Works => {}
    }
    tool
}

fn git() -> Tool {
    let install = "install git 2.39 or later: apt install git, or brew install git";
    let mut tool = program_tool("git", install);
    let mut numbers = tool
        .version
        .iter()
        .flat_map(|version| version.split('.'))
        .map_while(|part| part.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|version| version < OLDEST_GIT) {
        tool.problems.push(problem("too old", install));
    }
    tool
}

fn gh() -> Tool {
    let mut tool =
        program_tool("gh", "only double-check needs it: apt install gh, or brew install gh");
    if tool.version.is_some()
        && let Some(program) = process::find("gh")
    {
        // `auth token` asks no server. Its output is a secret, and goes nowhere.
        let mut command = process::command(program);
        let answer =
            process::run(command.args(["auth", "token"]), b"", std::time::Duration::from_secs(15));
        tool.logged_in = answer.ok().map(|output| output.status.success());
    }
    if tool.logged_in == Some(false) {
        tool.problems
            .push(problem("not logged in, which only double-check needs", "gh auth login"));
    }
    tool
}
