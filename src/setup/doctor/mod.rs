//! The checks of `doctor`: which programs are installed, how well a reviewer can be confined here,
//! and whether git runs the gate. `init` uses them too, to find a reviewer.
//!
//! [`diagnose`] calls no model. It checks the machine, the settings and the hooks in this file, and
//! each program in `tools.rs`. For `doctor --live`, `trial.rs` then has each reviewer review a
//! small sample. `commands/doctor.rs` prints the result.

pub mod tools;
pub mod trial;

use std::path::Path;

use jiff::Timestamp;
use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use self::tools::{Problem, Tool, problem};
use self::trial::Trial;
use crate::base::error::{Failure, Result};
use crate::config::settings::Settings;
use crate::engine::roster::Roster;
use crate::git::{READ_ONLY_HINT, Repo};
use crate::hooks::survey::{stale_binary, survey};
use crate::hooks::{HookEvent, marks};
use crate::ledger::store::LedgerStore;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::{caller, shims};
use crate::run::options::Options;
use crate::sys::confine::{self, Landlock};
use crate::sys::interrupt;

/// Everything that `doctor` found. It is also the JSON of that command.
#[derive(Serialize)]
pub struct Diagnosis {
    /// Whether a review should work, as far as was checked. Git and the reviewers that `review`
    /// would call are usable, and `problems` is empty.
    pub ready: bool,
    pub version: &'static str,
    /// The operating system, its release and the architecture.
    pub system: String,
    pub reviewers: Vec<Tool>,
    pub git: Tool,
    pub gh: Tool,
    /// Whether the kernel has Landlock, with which a reviewer is kept from writing.
    pub landlock: bool,
    /// This does not affect `ready`, since a reviewer that cannot run the code still reads it.
    pub run: RunHealth,
    /// Empty outside a repository. The hooks do not affect `ready`.
    pub hooks: Vec<HookHealth>,
    /// The problems that are not about one program, such as invalid settings.
    pub problems: Vec<Problem>,
    /// Notes for the user, such as which reviewer a review would use and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip)]
    pub project: Project,
    #[serde(skip)]
    settings: Settings,
    /// The reviewers that the settings name.
    #[serde(skip)]
    named: Vec<Reviewer>,
}

/// Whether reviewers can run the code here.
#[derive(Serialize)]
pub struct RunHealth {
    /// The name of the sandbox, if running the code is allowed and the sandbox has passed its
    /// self-test.
    pub sandbox: Option<&'static str>,
    pub problems: Vec<Problem>,
}

impl RunHealth {
    fn of(options: &Options) -> Self {
        match options.run_setup() {
            Ok(setup) => Self { sandbox: Some(setup.enforcer.name()), problems: Vec::new() },
            Err(failure) => Self { sandbox: None, problems: vec![failure.into()] },
        }
    }
}

/// Whether one git hook runs the gate.
#[derive(Serialize)]
pub struct HookHealth {
    pub event: HookEvent,
    /// Whether git, started from this shell, runs a hook that mentions the gate.
    pub live: bool,
    /// The file, or the key of git's config, that mentions the gate.
    pub through: Option<String>,
    /// Whether `install hook` wrote that entry. Somebody else's script may mention the gate and
    /// never run it, so for such a script only `last_ran` shows that it works.
    pub ours: bool,
    /// When the gate last ran as this hook, in any worktree.
    pub last_ran: Option<Timestamp>,
    pub problems: Vec<Problem>,
}

/// Runs every check that calls no model. Like a review it first resolves shims, which may start
/// this command again from the beginning.
pub fn diagnose() -> Diagnosis {
    let shim_failure = shims::resolve(|_| Ok(Vec::new())).err();
    let repo = Repo::find(Path::new(".")).ok().flatten();
    let mut problems = Vec::from_iter(shim_failure.map(Problem::from));
    problems.extend(environment_problems(repo.as_ref()));
    problems.extend(repo.iter().filter_map(ledger_problem));
    let (settings, project) = settings_and_project(repo.as_ref()).unwrap_or_else(|failure| {
        problems.push(failure.into());
        Default::default()
    });
    let named = settings.reviewers().unwrap_or_else(|failure| {
        problems.push(failure.into());
        Vec::new()
    });
    let options = settings.fill(Options::default(), None);
    let reviewers =
        in_parallel(Reviewer::all(), |reviewer| tools::reviewer(reviewer, &project, &options));
    let mut diagnosis = Diagnosis {
        ready: false,
        version: env!("CARGO_PKG_VERSION"),
        system: system(),
        reviewers,
        git: tools::git(),
        gh: tools::gh(),
        landlock: confine::landlock() != Landlock::Unavailable,
        run: RunHealth::of(&options),
        hooks: repo.iter().flat_map(hooks).collect(),
        problems,
        notes: Vec::new(),
        project,
        settings,
        named,
    };
    diagnosis.conclude();
    diagnosis
}

impl Diagnosis {
    /// The reviewers that `try_reviewers` would call: every usable one, if git is usable too.
    pub fn to_try(&self) -> Vec<Reviewer> {
        let is_usable = |reviewer: &Reviewer| self.git.usable && self.is_usable(*reviewer);
        Reviewer::all().filter(is_usable).collect()
    }

    /// Has each of those reviewers review the sample, which costs one call each, and updates the
    /// diagnosis.
    pub fn try_reviewers(&mut self) -> Result<()> {
        interrupt::catch()?;
        let first = self.roster().map(|roster| roster.first());
        let trials = in_parallel(self.to_try().into_iter(), |reviewer| {
            let mut options = self.settings.fill(Options::default(), Some(reviewer));
            // The settings' model and effort are meant for the reviewer that a review would start
            // with.
            if Some(reviewer) != first {
                options = options.for_another_reviewer();
            }
            (reviewer, Trial::run(reviewer, options, &self.project))
        });
        for (reviewer, trial) in trials {
            if let Some(tool) = self.reviewers.iter_mut().find(|tool| tool.name == reviewer.name())
            {
                tool.add_trial(trial);
            }
        }
        self.conclude();
        Ok(())
    }

    /// The reviewers that `review` would choose from. `None` if none of them is installed.
    fn roster(&self) -> Option<Roster> {
        Roster::new(self.named.first().copied(), Options::default(), self.project.clone()).ok()
    }

    fn is_usable(&self, reviewer: Reviewer) -> bool {
        self.reviewers.iter().any(|tool| tool.name == reviewer.name() && tool.usable)
    }

    /// The reviewer that a `review` would use, after falling back from any that cannot work.
    fn first_usable(&self, roster: &Roster) -> Option<Reviewer> {
        roster.installed().iter().copied().find(|reviewer| self.is_usable(*reviewer))
    }

    /// The reviewer that a `review` would use. If none is usable, it is the first that the review
    /// would try.
    pub fn reviewer(&self) -> Option<&Tool> {
        let roster = self.roster()?;
        let reviewer = self.first_usable(&roster).unwrap_or(roster.first());
        self.reviewers.iter().find(|tool| tool.name == reviewer.name())
    }

    /// Works out `ready` and the notes from the results so far.
    fn conclude(&mut self) {
        let roster = self.roster();
        let reviewer = roster.as_ref().and_then(|roster| self.first_usable(roster));
        let unusable =
            Vec::from_iter(self.named.iter().copied().filter(|one| !self.is_usable(*one)));
        self.ready = reviewer.is_some()
            && unusable.is_empty()
            && self.git.usable
            && self.problems.is_empty();
        let notice = roster.as_ref().zip(reviewer).and_then(|(roster, one)| roster.notice_for(one));
        self.notes = Vec::from_iter(notice.map(|notice| notice.to_string()));
        for named in unusable {
            self.notes.push(format!("the settings name {named}, so no other reviewer takes over"));
        }
        if caller::check_route().is_err() {
            self.notes.push(
                "there is no network here, so only a model on this machine can be reached".into(),
            );
        }
    }
}

fn in_parallel<T: Send>(
    reviewers: impl Iterator<Item = Reviewer>,
    check: impl Fn(Reviewer) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let check = &check;
        let checks = Vec::from_iter(reviewers.map(|reviewer| scope.spawn(move || check(reviewer))));
        checks.into_iter().filter_map(|check| check.join().ok()).collect()
    })
}

fn system() -> String {
    let release = nix::sys::utsname::uname().map(|name| name.release().display().to_string());
    format!("{} {} {}", std::env::consts::OS, release.unwrap_or_default(), std::env::consts::ARCH)
}

/// The problems of this process's environment that would stop any review, such as an agent's
/// sandbox without a network.
fn environment_problems(repo: Option<&Repo>) -> Vec<Problem> {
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
    if repo.is_some_and(|repo| access(&repo.common_dir, AccessFlags::W_OK).is_err()) {
        problems.push(problem("the git directory is not writable", READ_ONLY_HINT));
    }
    problems
}

/// What is wrong with the repository's ledger, if it has one.
fn ledger_problem(repo: &Repo) -> Option<Problem> {
    LedgerStore::of(repo).and_then(|store| store.check()).err().map(Problem::from)
}

/// The settings and the project that a review of the staged change would use.
fn settings_and_project(repo: Option<&Repo>) -> Result<(Settings, Project)> {
    let settings = match repo {
        Some(repo) => {
            let head = repo.commit("HEAD")?.map_or_else(|| repo.empty_tree(), Ok)?;
            Settings::load(repo, &head, &head)?
        }
        None => Settings::of_user()?,
    };
    settings.fill(Options::default(), None).check()?;
    Ok((settings, Project::here()?))
}

fn hooks(repo: &Repo) -> [HookHealth; 2] {
    HookEvent::ALL.map(|event| hook_health(repo, event))
}

fn hook_health(repo: &Repo, event: HookEvent) -> HookHealth {
    let last_ran = marks::last_run(repo, event);
    let absent = |failure: Failure| HookHealth {
        event,
        live: false,
        through: None,
        ours: false,
        last_ran,
        problems: vec![failure.into()],
    };
    let setup = match survey(repo, event) {
        Ok(setup) => setup,
        Err(failure) => return absent(failure),
    };
    let Some(entry) = setup.best_entry() else { return absent(setup.absence()) };
    let live = entry.fault.is_none() && entry.off_in_this_shell.is_none();
    let failures = [entry.fault, entry.off_in_this_shell, entry.blind_spot, stale_binary(&setup)]
        .into_iter()
        .flatten();
    HookHealth {
        event,
        live,
        through: Some(entry.location),
        ours: entry.is_ours,
        last_ran,
        problems: failures.map(Problem::from).collect(),
    }
}
