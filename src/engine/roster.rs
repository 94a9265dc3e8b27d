//! Who reviews, and who takes over when they cannot.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::command::review::ReviewRequest;
use crate::domain::error::{Failure, Result, Scope, refuse};
use crate::domain::{prompt, verdict};
use crate::reviewer::{Reviewer, Role};
use crate::run::{Job, Options, Workdir};

pub struct Roster(Mutex<RosterState>);

struct RosterState {
    /// In order of preference; the first is in use.
    waiting: Vec<Reviewer>,
    options: Options,
    /// The first's job, once its sandbox has been probed.
    job: Option<Job>,
    /// Why the last one left.
    exhausted: Option<Failure>,
    notes: Vec<String>,
}

impl Roster {
    pub fn new(request: &ReviewRequest) -> Result<Self> {
        let wanted = Reviewer::candidates(request.reviewer);
        let Some(position) = wanted.iter().position(|reviewer| reviewer.find().is_some()) else {
            if let Some(named) = request.reviewer {
                return Err(named.not_found());
            }
            let names: Vec<&str> = wanted.iter().map(|reviewer| reviewer.name()).collect();
            let hint = format!(
                "install one, for instance with `{}`, or name another with --reviewer",
                wanted[0].profile().install
            );
            return Err(refuse(
                format!("no reviewer is installed (looked for {})", names.join(", ")),
                hint,
            ));
        };
        request.options.check()?;
        let given =
            prompt::criteria(&request.criteria) + request.context.as_deref().unwrap_or_default();
        wanted[position].check_prompt_size(&given)?;
        let notes = wanted[..position]
            .iter()
            .map(|missing| format!("{missing} is not installed, so {} reviews", wanted[position]))
            .collect();
        let waiting = wanted.into_iter().filter(|reviewer| reviewer.find().is_some()).collect();
        Ok(Self(Mutex::new(RosterState {
            waiting,
            options: request.options.clone(),
            job: None,
            exhausted: None,
            notes,
        })))
    }

    fn state(&self) -> MutexGuard<'_, RosterState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The job for the reviewer in use, or the failure that left nobody.
    pub fn job(&self, workdir: Workdir) -> Result<Job> {
        let mut state = self.state();
        let job = match (&state.exhausted, &state.job) {
            (Some(failure), _) => return Err(failure.clone()),
            (None, Some(job)) => job.clone(),
            (None, None) => Job::new(
                state.waiting[0],
                Role::review(verdict::SCHEMA)?,
                state.options.clone(),
                workdir,
            )?,
        };
        Ok(state.job.insert(job).clone())
    }

    /// Stops using a reviewer that cannot run. Returns what to say if another takes over.
    pub fn give_up_on(&self, reviewer: Reviewer, failure: &Failure) -> Option<String> {
        let mut state = self.state();
        // Sections in parallel meet the same failure; the first has dealt with it.
        if state.waiting[0] != reviewer {
            return None;
        }
        if state.waiting.len() == 1 || failure.scope != Scope::Reviewer {
            state.exhausted = Some(failure.clone());
            return None;
        }
        state.waiting.remove(0);
        state.job = None;
        let (model, _) = (state.options.model.take(), state.options.effort.take());
        let own_model = if model.is_some() { " with its own default model" } else { "" };
        let note = format!(
            "{reviewer} cannot review ({failure}), so {} takes over{own_model}",
            state.waiting[0]
        );
        state.notes.push(note.clone());
        Some(note)
    }

    pub fn note(&self, note: String) {
        self.state().notes.push(note);
    }

    pub fn into_notes(self) -> Vec<String> {
        std::mem::take(&mut self.state().notes)
    }
}
