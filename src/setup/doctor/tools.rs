//! Checks each program that rubber-duck uses: the reviewers, git and gh. No check here calls a
//! model.

use serde::Serialize;

use super::trial::Trial;
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::text;
use crate::engine::health::Health;
use crate::engine::roster::Notice;
use crate::git::version;
use crate::reviewer::constraints::Sandbox;
use crate::reviewer::program;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::options::Options;
use crate::sandbox::confinement::{BUBBLEWRAP_FIX, Confinement, NOT_NESTED};
use crate::sys::confine::{self, Landlock};
use crate::sys::process;

/// What `doctor` knows about one program, or about a reviewer that is an API.
#[derive(Default, Serialize)]
pub struct Tool {
    pub name: &'static str,
    pub installed: bool,
    /// No problem was found that would make its work fail. It may still have lesser `problems`.
    pub usable: bool,
    pub version: Option<String>,
    /// `None` if that could not be checked, or does not apply.
    pub logged_in: Option<bool>,
    /// The login that is billed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Confinement>,
    pub problems: Vec<Problem>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The result of its sample review, with `doctor --live`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Trial>,
}

impl Tool {
    /// `version` is `None` for a tool that is not installed, and `install` is the fix for that.
    fn new(name: &'static str, version: Option<Result<String>>, install: &str) -> Self {
        let mut tool = Self { name, installed: version.is_some(), usable: true, ..Self::default() };
        match version {
            None => tool.rule_out(problem("not installed", install)),
            Some(Ok(version)) => tool.version = Some(version),
            Some(Err(failure)) => tool.rule_out(problem(failure.reason, install)),
        }
        tool
    }

    fn of_program(name: &'static str, install: &str) -> Self {
        Self::new(name, process::find(name).map(|path| program::version(&path)), install)
    }

    /// Adds a problem that makes the tool unusable.
    fn rule_out(&mut self, problem: Problem) {
        self.usable = false;
        self.problems.push(problem);
    }

    /// Adds the result of a sample review. What that real call showed replaces what the checks only
    /// expected.
    pub(super) fn add_trial(&mut self, trial: Trial) {
        self.confinement = trial.confinement.or(self.confinement);
        match &trial.failure {
            Some(failure) => {
                if failure.kind == FailureKind::Login {
                    self.logged_in = Some(false);
                }
                self.rule_out(failure.clone().into());
            }
            None => self.logged_in = Some(true),
        }
        for note in trial.unenforced.iter().map(|gap| not_enforced(gap)) {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        self.live = Some(trial);
    }
}

/// Something that is wrong, and what the user can do about it.
#[derive(Serialize)]
pub struct Problem {
    pub problem: String,
    pub fix: String,
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        problem(failure.reason, failure.hint.unwrap_or_else(|| "run this again".into()))
    }
}

pub fn problem(problem: impl Into<String>, fix: impl Into<String>) -> Problem {
    Problem { problem: problem.into(), fix: fix.into() }
}

fn not_enforced(gap: &str) -> String {
    format!("not enforced: {gap}")
}

pub fn reviewer(reviewer: Reviewer, project: &Project, options: &Options) -> Tool {
    let profile = reviewer.profile();
    if !reviewer.adapter().is_installed() {
        return Tool::new(profile.name, None, profile.install);
    }
    let health = match Health::check(reviewer, project, options) {
        Ok(health) => health,
        Err(failure) => return Tool::new(profile.name, Some(Err(failure)), profile.install),
    };
    let mut tool = Tool::new(profile.name, Some(Ok(health.version)), profile.install);
    tool.logged_in = health.logged_in;
    if tool.logged_in == Some(false) {
        tool.rule_out(problem("not logged in", profile.login));
    }
    tool.payer = health.account.payer;
    tool.notes.extend(health.account.warning);
    tool.notes.extend(health.barred.map(|why| Notice::OwnTools { reviewer, why }.to_string()));
    tool.confinement = Some(health.confinement);
    match health.overrides {
        Ok(overrides) => tool.notes.extend(overrides.iter().map(|gap| not_enforced(gap))),
        Err(failure) => tool.rule_out(failure.into()),
    }
    let lacks_landlock = cfg!(target_os = "linux") && confine::landlock() == Landlock::Unavailable;
    tool.problems.extend(match health.sandbox {
        Sandbox::Refused(line) if tool.usable => Some(problem(
            format!("its sandbox cannot start ({line}), so the launcher and the fixer work in a copy; `review` needs no sandbox"),
            BUBBLEWRAP_FIX,
        )),
        Sandbox::Nested(line) if tool.usable => Some(problem(
            format!("its sandbox cannot start ({line}), so the launcher and the fixer cannot use it; `review` needs no sandbox"),
            NOT_NESTED,
        )),
        Sandbox::Unproven(words) => {
            Some(problem(format!("its sandbox probe fails: {words}"), profile.install))
        }
        _ if lacks_landlock && health.confinement == Confinement::Flags => Some(problem(
            "only its flags keep it from writing",
            "boot Linux 6.2 or later with landlock in its lsm= list",
        )),
        _ => None,
    });
    tool
}

pub fn git() -> Tool {
    let mut tool = Tool::of_program("git", version::UPDATE);
    let installed = tool.version.clone().unwrap_or_default();
    if text::is_version_before(&installed, version::OLDEST) {
        tool.rule_out(problem("too old", version::UPDATE));
    } else if text::is_version_before(&installed, version::OLDEST_FOR_MERGES) {
        let limits = "too old for double-check, for reusing a review after a rebase, and for reviewing only your own part of a merge";
        tool.problems.push(problem(limits, version::UPDATE));
    }
    tool
}

pub fn gh() -> Tool {
    let mut tool =
        Tool::of_program("gh", "only double-check needs it: apt install gh, or brew install gh");
    if tool.version.is_some()
        && let Some(program) = process::find("gh")
    {
        // `gh auth token` asks no server. It prints a secret, so only its exit status is used.
        let mut command = process::command(program);
        let answer =
            process::run(command.args(["auth", "token"]), b"", std::time::Duration::from_secs(15));
        tool.logged_in = answer.ok().map(|output| output.status.success());
    }
    if tool.logged_in == Some(false) {
        tool.rule_out(problem("not logged in, which only double-check needs", "gh auth login"));
    }
    tool
}
