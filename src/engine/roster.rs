//! Who reviews, and who takes over when they cannot.
//!
//! Holding calls back after a provider has turned one away.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::base::error::{Failure, Result, Scope};
use crate::reviewer::backoff::Backoff;
use crate::reviewer::call::Role;
use crate::reviewer::caller;
use crate::reviewer::constraints::Sandbox;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::job::{Job, Workdir};
use crate::run::options::Options;
use crate::sys::interrupt;

/// The installed reviewers in order of preference. Calls in parallel share one, so a failure
/// that would meet them all is paid for once.
pub struct Roster {
    installed: Vec<Reviewer>,
    /// One for each that is installed.
    paces: Vec<Pace>,
    /// The preferred reviewers before the first that is installed.
    pub passed_over: Vec<Reviewer>,
    /// The CLI that called, unless a reviewer was named.
    caller: Option<Reviewer>,
    options: Options,
    project: Project,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The position of the reviewer in use.
    position: usize,
    /// That reviewer, once it has been chosen.
    choice: Option<Choice>,
    /// The failure after which no call is started.
    stop: Option<Failure>,
}

/// Why there is no roster.
pub struct NoneInstalled {
    pub looked_for: Vec<Reviewer>,
}

/// The reviewer in use, ready to be run.
#[derive(Clone)]
pub struct Choice {
    pub reviewer: Reviewer,
    position: usize,
    pub options: Options,
    pub project: Project,
    learned: Arc<Learned>,
}

/// What the first call has found out about a reviewer, so that the others need not.
#[derive(Default)]
struct Learned {
    own_sandbox: OnceLock<Result<Sandbox>>,
    /// Why it does not get our tools.
    drops_our_tools: OnceLock<String>,
}

/// What the user should know about who reviews.
pub enum Notice {
    Replaced {
        reviewer: Reviewer,
        failure: Failure,
        next: Reviewer,
        drops_model: bool,
    },
    /// Its provider has turned a call away for now.
    Waiting {
        reviewer: Reviewer,
        failure: Failure,
        pause: Duration,
    },
    /// The caller's own CLI is used, since no other can be.
    SameVendor(Reviewer),
    /// Something keeps our tools from a CLI, so it is tried with its own.
    OwnTools {
        reviewer: Reviewer,
        why: String,
    },
}

impl Roster {
    /// A `named` reviewer is the only one, and so is never replaced.
    pub fn new(
        named: Option<Reviewer>,
        options: Options,
        project: Project,
    ) -> Result<Self, NoneInstalled> {
        if named.is_some() {
            return Self::among(named.into_iter(), None, options, project);
        }
        // Code goes to a server of the user's choice only by name, or for want of any other reviewer.
        let (caller, defined) =
            (caller::detect(), Reviewer::all().filter(|one| one.is_defined_by_user()));
        Self::among(Reviewer::built_in(), caller, options.clone(), project.clone())
            .or_else(|none| Self::among(defined, None, options, project).map_err(|_| none))
    }

    /// The usual choice among those that can edit files.
    pub fn of_fixers(options: Options, project: Project) -> Result<Self, NoneInstalled> {
        Self::among(Reviewer::clis(), caller::detect(), options, project)
    }

    fn among(
        candidates: impl Iterator<Item = Reviewer>,
        caller: Option<Reviewer>,
        options: Options,
        project: Project,
    ) -> Result<Self, NoneInstalled> {
        let mut installed = Vec::new();
        let mut passed_over = Vec::new();
        for reviewer in preference(candidates, caller) {
            if reviewer.adapter().is_installed() {
                installed.push(reviewer);
            } else if installed.is_empty() {
                passed_over.push(reviewer);
            }
        }
        if installed.is_empty() {
            return Err(NoneInstalled { looked_for: passed_over });
        }
        let paces = installed.iter().map(|_| Pace::default()).collect();
        Ok(Self {
            installed,
            paces,
            passed_over,
            caller,
            options,
            project,
            state: Mutex::default(),
        })
    }

    pub fn first(&self) -> Reviewer {
        self.installed[0]
    }

    /// In the order in which they are tried.
    pub fn installed(&self) -> &[Reviewer] {
        &self.installed
    }

    /// Whether this is the caller's own CLI, and was not named.
    pub fn is_same_vendor(&self, reviewer: Reviewer) -> bool {
        self.caller == Some(reviewer)
    }

    /// What to say before this reviewer is used, if anything.
    pub fn notice_for(&self, reviewer: Reviewer) -> Option<Notice> {
        if self.is_same_vendor(reviewer) { Some(Notice::SameVendor(reviewer)) } else { None }
    }

    /// Runs `attempt` with the reviewer in use. The scope of a failure decides what follows: it
    /// is this call's result, the next reviewer tries, or every later call fails unpaid. A
    /// provider that is only busy is waited for first, if `may_repeat` allows the further call.
    pub fn call<T>(
        &self,
        notify: &dyn Fn(&Notice),
        may_repeat: &dyn Fn() -> bool,
        mut attempt: impl FnMut(&Choice) -> Result<T>,
    ) -> Result<T> {
        loop {
            if let Some(result) = self.call_only(self.in_use(), notify, may_repeat, &mut attempt)? {
                return Ok(result);
            }
        }
    }

    /// The reviewer that the next call goes to.
    pub fn in_use(&self) -> Reviewer {
        self.installed[self.state().position]
    }

    /// As `call`, but `None` once another reviewer has taken over from this one.
    pub fn call_only<T>(
        &self,
        reviewer: Reviewer,
        notify: &dyn Fn(&Notice),
        may_repeat: &dyn Fn() -> bool,
        mut attempt: impl FnMut(&Choice) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut backoff = Backoff::default();
        loop {
            if interrupt::is_requested() {
                return Err(Failure::cancelled());
            }
            let choice = self.choose(notify)?;
            if choice.reviewer != reviewer {
                return Ok(None);
            }
            let slot = self.paces[choice.position].enter()?;
            if !self.is_in_use(&choice) {
                continue;
            }
            let failure = match attempt(&choice) {
                Ok(result) => return Ok(Some(result)),
                Err(failure) => failure,
            };
            if let Some(pause) = backoff.pause_after(&failure)
                && !choice.reviewer.adapter().waits_for_provider()
                && self.is_in_use(&choice)
                && may_repeat()
            {
                slot.slow_down(pause);
                notify(&Notice::Waiting { reviewer: choice.reviewer, failure, pause });
                continue;
            }
            match failure.scope {
                Scope::Call => return Err(failure),
                Scope::Reviewer => self.replace(&choice, failure, notify),
                Scope::Run => {
                    self.state().stop.get_or_insert(failure.clone());
                    return Err(failure);
                }
            }
        }
    }

    /// Whether no call in parallel has replaced the reviewer, or stopped the run.
    fn is_in_use(&self, choice: &Choice) -> bool {
        let state = self.state();
        state.stop.is_none() && state.position == choice.position
    }

    fn choose(&self, notify: &dyn Fn(&Notice)) -> Result<Choice> {
        let mut state = self.state();
        if let Some(failure) = &state.stop {
            return Err(failure.clone());
        }
        if let Some(choice) = &state.choice {
            return Ok(choice.clone());
        }
        let reviewer = self.installed[state.position];
        let options = match state.position {
            0 => self.options.clone(),
            _ => self.options.for_another_reviewer(),
        };
        let choice = Choice {
            reviewer,
            position: state.position,
            options,
            project: self.project.clone(),
            learned: Arc::default(),
        };
        state.choice = Some(choice.clone());
        if let Some(notice) = self.notice_for(reviewer) {
            notify(&notice);
        }
        Ok(choice)
    }

    /// Moves on from the reviewer of `failed`, or stops if it was the last.
    fn replace(&self, failed: &Choice, failure: Failure, notify: &dyn Fn(&Notice)) {
        let mut state = self.state();
        // A call in parallel has met the same failure, and has moved on already.
        if state.position != failed.position {
            return;
        }
        let Some(&next) = self.installed.get(state.position + 1) else {
            state.stop.get_or_insert(failure);
            return;
        };
        state.position += 1;
        state.choice = None;
        let drops_model = failed.options.model.is_some();
        notify(&Notice::Replaced { reviewer: failed.reviewer, failure, next, drops_model });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The reviewers in their order, but the caller's first choice first and its own CLI last.
fn preference(
    reviewers: impl Iterator<Item = Reviewer>,
    caller: Option<Reviewer>,
) -> Vec<Reviewer> {
    let first_choice = caller.and_then(|caller| caller.profile().first_choice_as_caller);
    let mut order = Vec::from_iter(reviewers);
    order
        .sort_by_key(|reviewer| (Some(*reviewer) == caller, Some(reviewer.name()) != first_choice));
    order
}

impl Choice {
    /// Why the reviewer does not get our tools, if that is known.
    pub(super) fn drops_our_tools(&self) -> Option<&str> {
        self.learned.drops_our_tools.get().map(String::as_str)
    }

    /// Notes that it does not. The notice comes only the first time.
    pub(super) fn fall_back(&self, why: &str) -> Option<Notice> {
        self.learned.drops_our_tools.set(why.to_owned()).ok()?;
        Some(Notice::OwnTools { reviewer: self.reviewer, why: why.to_owned() })
    }

    /// A job whose reviewer runs in `workdir`.
    pub fn job(&self, role: Role, workdir: Workdir) -> Result<Job> {
        let Self { reviewer, options, project, .. } = self.clone();
        let sandbox = match workdir {
            Workdir::Empty => reviewer.sandbox_with_our_tools()?,
            _ => self.learned.own_sandbox.get_or_init(|| reviewer.adapter().sandbox()).clone()?,
        };
        Ok(Job {
            reviewer,
            role,
            options,
            sandbox,
            workdir,
            project,
            diff_command: None,
            versions: None,
            run_setup: None,
        })
    }
}

impl NoneInstalled {
    pub fn names(&self) -> String {
        let names: Vec<&str> = self.looked_for.iter().map(|reviewer| reviewer.name()).collect();
        names.join(", ")
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replaced { reviewer, failure, next, drops_model } => {
                let model = if *drops_model { " with its own default model" } else { "" };
                write!(
                    formatter,
                    "{reviewer} cannot review ({failure}), so {next} takes over{model}"
                )
            }
            Self::Waiting { reviewer, failure, pause } => write!(
                formatter,
                "{reviewer}'s provider is busy ({failure}), so the call is made again in {:.0} s, with fewer at a time",
                pause.as_secs_f64().ceil()
            ),
            Self::OwnTools { reviewer, why } => write!(
                formatter,
                "{reviewer} cannot use rubber-duck's tools ({why}), so it uses its own, on a copy of the files that it may read"
            ),
            Self::SameVendor(reviewer) => write!(
                formatter,
                "{reviewer} is also the agent that asked for this review, so this opinion is from the same vendor; another reviewer would give a more independent one"
            ),
        }
    }
}

/// How often a call that is held back looks again.
const TICK: Duration = Duration::from_millis(50);

/// The calls of one reviewer. None is held back until `slow_down`.
#[derive(Default)]
pub struct Pace(Mutex<PaceState>);

#[derive(Default)]
struct PaceState {
    running: usize,
    most_running: Option<usize>,
    /// Before this time no call starts.
    resume: Option<Instant>,
}

/// A call that is running. Dropping it makes room for the next.
pub struct Slot<'a>(&'a Pace);

impl Pace {
    /// Waits until a call may start.
    pub fn enter(&self) -> Result<Slot<'_>> {
        while !interrupt::is_requested() {
            let mut state = self.state();
            if state.resume.is_none_or(|time| time <= Instant::now())
                && state.most_running.is_none_or(|most| state.running < most)
            {
                state.running += 1;
                return Ok(Slot(self));
            }
            drop(state);
            std::thread::sleep(TICK);
        }
        Err(Failure::cancelled())
    }

    fn state(&self) -> MutexGuard<'_, PaceState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot<'_> {
    /// Starts no call during the pause, and after it half as many at a time.
    pub fn slow_down(self, pause: Duration) {
        let mut state = self.0.state();
        let half = (state.running / 2).max(1);
        state.most_running = Some(state.most_running.map_or(half, |most| most.min(half)));
        state.resume = state.resume.max(Some(Instant::now() + pause));
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.state().running -= 1;
    }
}
