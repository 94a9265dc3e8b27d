//! `doctor`: what is installed, how well it can be confined here and whether the gate is live. Only
//! a trial calls a model.
//!
//! What `doctor` says of each hook.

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
use crate::reviewer::caller;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::options::Options;
use crate::sys::confine::{self, Landlock};
use crate::sys::interrupt;

#[derive(Serialize)]
pub struct Diagnosis {
    /// Git and a reviewer that `review` would call are usable, as far as was checked.
    pub ready: bool,
    pub version: &'static str,
    pub system: String,
    pub reviewers: Vec<Tool>,
    pub git: Tool,
    pub gh: Tool,
    pub landlock: bool,
    /// It has no part in `ready`: without it a review goes on by reading.
    pub run: RunHealth,
    /// Empty outside a repository. They have no part in `ready`.
    pub hooks: Vec<HookHealth>,
    /// Problems that belong to no one tool.
    pub problems: Vec<Problem>,
    /// What a review would say about its reviewer.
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
    /// The sandbox that has passed its test, if running is on.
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

/// `earlier` is what has gone wrong before the diagnosis began.
pub fn diagnose(earlier: Option<Failure>) -> Diagnosis {
    let repo = Repo::find(Path::new(".")).ok().flatten();
    let mut problems = Vec::from_iter(earlier.map(Problem::from));
    problems.extend(surroundings(repo.as_ref()));
    problems.extend(repo.iter().filter_map(ledger));
    let (settings, project) = configuration(repo.as_ref()).unwrap_or_else(|failure| {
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
    /// The reviewers that a trial would call.
    pub fn to_try(&self) -> Vec<Reviewer> {
        let is_usable = |reviewer: &Reviewer| self.git.usable && self.is_usable(*reviewer);
        Reviewer::all().filter(is_usable).collect()
    }

    /// Makes one paid call of each.
    pub fn try_reviewers(&mut self) -> Result<()> {
        interrupt::catch()?;
        let first = self.roster().map(|roster| roster.first());
        let trials = in_parallel(self.to_try().into_iter(), |reviewer| {
            let mut options = self.settings.fill(Options::default(), Some(reviewer));
            if Some(reviewer) != first {
                options = options.for_another_reviewer();
            }
            (reviewer, Trial::run(reviewer, options, &self.project))
        });
        for (reviewer, trial) in trials {
            if let Some(tool) = self.reviewers.iter_mut().find(|tool| tool.name == reviewer.name())
            {
                tool.add(trial);
            }
        }
        self.conclude();
        Ok(())
    }

    fn roster(&self) -> Option<Roster> {
        Roster::new(self.named.first().copied(), Options::default(), self.project.clone()).ok()
    }

    fn is_usable(&self, reviewer: Reviewer) -> bool {
        self.reviewers.iter().any(|tool| tool.name == reviewer.name() && tool.usable)
    }

    /// The reviewer that a `review` would end up with.
    fn first_usable(&self, roster: &Roster) -> Option<Reviewer> {
        roster.installed().iter().copied().find(|reviewer| self.is_usable(*reviewer))
    }

    /// The reviewer that a `review` would end up with, or else the first that it would try.
    pub fn reviewer(&self) -> Option<&Tool> {
        let roster = self.roster()?;
        let reviewer = self.first_usable(&roster).unwrap_or(roster.first());
        self.reviewers.iter().find(|tool| tool.name == reviewer.name())
    }

    /// Works out `ready`, by the reviewer that a `review` would end up with.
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

/// What the place in which we run would keep any review from.
fn surroundings(repo: Option<&Repo>) -> Vec<Problem> {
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
fn ledger(repo: &Repo) -> Option<Problem> {
    LedgerStore::of(repo).and_then(|store| store.check()).err().map(Problem::from)
}

/// What a review of the staged change would run with.
fn configuration(repo: Option<&Repo>) -> Result<(Settings, Project)> {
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

#[derive(Serialize)]
pub struct HookHealth {
    pub event: HookEvent,
    /// Whether git, started from this shell, gets to a place that names the gate.
    pub live: bool,
    /// The file, or the key of git's config, that names the gate.
    pub through: Option<String>,
    /// Whether `install hook` wrote that place. Of any other, only `last_ran` shows that it works.
    pub ours: bool,
    /// When the gate last ran as this hook, in any worktree.
    pub last_ran: Option<Timestamp>,
    pub problems: Vec<Problem>,
}

pub fn hooks(repo: &Repo) -> [HookHealth; 2] {
    HookEvent::ALL.map(|event| hook(repo, event))
}

fn hook(repo: &Repo, event: HookEvent) -> HookHealth {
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
    let Some(wire) = setup.best_wire() else { return absent(setup.absence()) };
    let live = wire.fault.is_none() && wire.off_here.is_none();
    let faults =
        [wire.fault, wire.off_here, wire.blind_spot, stale_binary(&setup)].into_iter().flatten();
    HookHealth {
        event,
        live,
        through: Some(wire.through),
        ours: wire.is_ours,
        last_ran,
        problems: faults.map(Problem::from).collect(),
    }
}
