//! `doctor`: what is installed and how well it can be confined here, with no model call.

use serde::Serialize;

use crate::domain::stream::cause;
use crate::domain::text;
use crate::reviewer::{Reviewer, Sandbox, probe};
use crate::sys::confine::{self, Confinement, Landlock};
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
    /// Problems that belong to no one tool.
    pub problems: Vec<Problem>,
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
        let checks = Reviewer::ALL.map(|name| scope.spawn(move || reviewer(name, landlock)));
        checks.into_iter().filter_map(|check| check.join().ok()).collect()
    });
    let mut problems = Vec::new();
    if Reviewer::caller_blocks_network() {
        problems
            .push(problem("the calling sandbox has no network", crate::reviewer::NO_NETWORK_HINT));
    }
    if let Err(error) = tempfile::tempdir() {
        problems.push(problem(
            format!("the temporary directory is not writable: {error}"),
            "export TMPDIR=<a writable directory>",
        ));
    }
    let git = git();
    let has_reviewer =
        reviewers.iter().any(|tool| tool.version.is_some() && tool.logged_in != Some(false));
    Diagnosis {
        ready: has_reviewer && git.problems.is_empty() && problems.is_empty(),
        reviewers,
        git,
        gh: gh(),
        landlock,
        problems,
    }
}

fn tool(name: &'static str, install: &str) -> Tool {
    let program = process::find(name);
    let mut tool = Tool {
        name,
        installed: program.is_some(),
        version: None,
        logged_in: None,
        confinement: None,
        problems: Vec::new(),
    };
    match program.map(|program| probe(&program, &["--version"])) {
        None => tool.problems.push(problem("not installed", install)),
        Some(Ok(output)) if output.status.success() => {
            let printed = output.stdout_text();
            let number = printed
                .split_whitespace()
                .find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
            tool.version = Some(text::clip(number.unwrap_or("unknown").trim_end_matches('.'), 40));
        }
        Some(Ok(output)) => {
            let words = cause::last_words(&output.stderr_text())
                .unwrap_or_else(|| output.status.to_string());
            tool.problems.push(problem(format!("it does not start: {words}"), install));
        }
        Some(Err(error)) => tool.problems.push(problem(format!("{error}"), install)),
    }
    tool
}

fn reviewer(reviewer: Reviewer, landlock: bool) -> Tool {
    let profile = reviewer.profile();
    let mut tool = tool(profile.name, profile.install);
    let Some(program) = reviewer.find().filter(|_| tool.version.is_some()) else { return tool };
    tool.logged_in = reviewer.adapter().logged_in(&program);
    if tool.logged_in == Some(false) {
        tool.problems.push(problem("not logged in", profile.login));
    }
    let sandbox = reviewer
        .adapter()
        .sandbox(&program)
        .unwrap_or_else(|error| Sandbox::Unproven(error.to_string()));
    tool.confinement = Some(sandbox.confinement(landlock));
    match sandbox {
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
    let mut tool = tool("git", install);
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
    let mut tool = tool("gh", "only double-check needs it: apt install gh, or brew install gh");
    if let Some(program) = process::find("gh").filter(|_| tool.version.is_some()) {
        // `auth token` asks no server. Its output is a secret, and goes nowhere.
        let mut command = std::process::Command::new(program);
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
