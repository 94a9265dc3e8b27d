//! Chooses the reviewer for each call, and falls back to the next when one cannot work.
//!
//! Calls that run in parallel share one [`Roster`], so what one of them finds out applies to all.
//! If codex is out of quota, the first call to fail moves the roster on to claude, and no further
//! call tries codex. If a provider is only busy, the call is made again after a pause, and that
//! reviewer's [`Throttle`] lets fewer calls run at a time.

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

/// How often a waiting call checks whether it may start.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The installed reviewers in order of preference, and which of them is in use.
pub struct Roster {
    installed: Vec<Reviewer>,
    /// One for each of `installed`.
    throttles: Vec<Throttle>,
    /// The reviewers that would have been preferred to the first, but are not installed.
    pub passed_over: Vec<Reviewer>,
    /// The agent that runs rubber-duck, if it was detected and no reviewer was named.
    caller: Option<Reviewer>,
    options: Options,
    project: Project,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The index in `installed` of the reviewer in use.
    position: usize,
    /// That reviewer with its options, once a call has asked for it.
    choice: Option<Choice>,
    /// Once this is set, every further call fails with it and calls no model.
    stop: Option<Failure>,
}

/// The error when none of the candidate reviewers is installed.
pub struct NoneInstalled {
    pub looked_for: Vec<Reviewer>,
}

/// The reviewer in use, ready to be run.
#[derive(Clone)]
pub struct Choice {
    pub reviewer: Reviewer,
    /// Its index in `Roster::installed`.
    position: usize,
    pub options: Options,
    pub project: Project,
    learned: Arc<Learned>,
}

/// What the first call has found out about a reviewer, so that later calls need not find out again.
#[derive(Default)]
struct Learned {
    /// Whether the CLI's own sandbox works on this machine.
    own_sandbox: OnceLock<Result<Sandbox>>,
    /// Why the CLI cannot have rubber-duck's tools, and so uses its own.
    why_own_tools: OnceLock<String>,
}

/// What the user should know about who reviews.
pub enum Notice {
    /// `reviewer` cannot work, so `next` gets the remaining calls.
    Replaced {
        reviewer: Reviewer,
        failure: Failure,
        next: Reviewer,
        /// A model was named for `reviewer`, and does not apply to `next`.
        drops_model: bool,
    },
    /// The provider has rejected a call with a rate limit or an overload.
    Waiting { reviewer: Reviewer, failure: Failure, pause: Duration },
    /// The reviewer is the same CLI as the agent that runs rubber-duck, since no other can be used.
    SameVendor(Reviewer),
    /// The CLI cannot have rubber-duck's tools, so it is tried with its own.
    OwnTools { reviewer: Reviewer, why: String },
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
        // A reviewer that the user has defined sends the code to a server of their choice. It is
        // used only if it is named, or if no built-in reviewer is installed.
        let (caller, defined) =
            (caller::detect(), Reviewer::all().filter(|one| one.is_defined_by_user()));
        Self::among(Reviewer::built_in(), caller, options.clone(), project.clone())
            .or_else(|none| Self::among(defined, None, options, project).map_err(|_| none))
    }

    /// The roster for a double-check's fixer. Only CLIs can edit files.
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
        for reviewer in in_order_of_preference(candidates, caller) {
            if reviewer.adapter().is_installed() {
                installed.push(reviewer);
            } else if installed.is_empty() {
                passed_over.push(reviewer);
            }
        }
        if installed.is_empty() {
            return Err(NoneInstalled { looked_for: passed_over });
        }
        let throttles = installed.iter().map(|_| Throttle::default()).collect();
        Ok(Self {
            installed,
            throttles,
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

    /// Whether this reviewer is the agent that runs rubber-duck. False if the user has named it.
    pub fn is_same_vendor(&self, reviewer: Reviewer) -> bool {
        self.caller == Some(reviewer)
    }

    /// What to say before this reviewer is used, if anything.
    pub fn notice_for(&self, reviewer: Reviewer) -> Option<Notice> {
        if self.is_same_vendor(reviewer) { Some(Notice::SameVendor(reviewer)) } else { None }
    }

    /// Runs `attempt` with the reviewer in use.
    ///
    /// If the provider is only busy, the attempt is repeated after a pause, provided that
    /// `may_repeat` allows it. After any other failure, the failure's scope decides: `Call` fails
    /// only this call, `Reviewer` falls back to the next reviewer, and `Run` also fails every later
    /// call without calling a model.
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

    /// Like [`Self::call`], but returns `None` instead of calling any reviewer other than
    /// `reviewer`.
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
            let slot = self.throttles[choice.position].enter()?;
            // Another call may have replaced the reviewer while this one waited for its slot.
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
                Scope::Review => {
                    self.state().stop.get_or_insert(failure.clone());
                    return Err(failure);
                }
            }
        }
    }

    /// Whether `choice` is still valid: no parallel call has replaced the reviewer or stopped all
    /// calls.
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

    /// Falls back from the reviewer of `failed` to the next, or stops all calls if it was the last.
    fn replace(&self, failed: &Choice, failure: Failure, notify: &dyn Fn(&Notice)) {
        let mut state = self.state();
        // A parallel call has failed too, and has already moved on.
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

/// Sorts the reviewers for the agent `caller`. Its preferred reviewer comes first, and its own CLI
/// last, since another vendor's opinion is more independent. The rest keep their order.
fn in_order_of_preference(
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
    /// Why the CLI has to use its own tools, if a call has found that it does.
    pub(super) fn why_own_tools(&self) -> Option<&str> {
        self.learned.why_own_tools.get().map(String::as_str)
    }

    /// Switches the CLI to its own tools. Returns a notice only the first time.
    pub(super) fn switch_to_own_tools(&self, why: &str) -> Option<Notice> {
        self.learned.why_own_tools.set(why.to_owned()).ok()?;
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

/// Limits the calls of one reviewer. There is no limit until [`Slot::slow_down`] sets one.
#[derive(Default)]
struct Throttle(Mutex<ThrottleState>);

#[derive(Default)]
struct ThrottleState {
    running: usize,
    most_running: Option<usize>,
    /// Before this time no call starts.
    resume: Option<Instant>,
}

/// Permission for one call to run. Dropping it lets the next call start.
struct Slot<'a>(&'a Throttle);

impl Throttle {
    /// Waits until a call may start.
    fn enter(&self) -> Result<Slot<'_>> {
        while !interrupt::is_requested() {
            let mut state = self.state();
            if state.resume.is_none_or(|time| time <= Instant::now())
                && state.most_running.is_none_or(|most| state.running < most)
            {
                state.running += 1;
                return Ok(Slot(self));
            }
            drop(state);
            std::thread::sleep(POLL_INTERVAL);
        }
        Err(Failure::cancelled())
    }

    fn state(&self) -> MutexGuard<'_, ThrottleState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot<'_> {
    /// Lets no call start during `pause`, and afterwards half as many at a time as are running.
    fn slow_down(self, pause: Duration) {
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
