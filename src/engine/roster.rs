//! Who reviews, and who takes over when they cannot.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};

use crate::command::review::Request;
use crate::domain::error::{Failure, refuse};
use crate::domain::{prompt, verdict};
use crate::reviewer::{Reviewer, Role};
use crate::run::{Job, Options, Place};

pub struct Panel(Mutex<Seats>);

struct Seats {
    /// In order of preference; the first is in use.
    waiting: Vec<Reviewer>,
    options: Options,
    /// The first's job, once its sandbox has been probed.
    job: Option<Job>,
    /// Why the last one left.
    exhausted: Option<Failure>,
    notes: Vec<String>,
}

impl Panel {
    pub fn convene(request: &Request) -> Result<Self> {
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
            bail!(refuse(
                format!("no reviewer is installed (looked for {})", names.join(", ")),
                hint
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
        Ok(Self(Mutex::new(Seats {
            waiting,
            options: request.options.clone(),
            job: None,
            exhausted: None,
            notes,
        })))
    }

    fn seats(&self) -> MutexGuard<'_, Seats> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The job for the reviewer in use, or the failure that left nobody.
    pub fn job(&self, place: Place) -> Result<Job> {
        let mut seats = self.seats();
        let job = match (&seats.exhausted, &seats.job) {
            (Some(failure), _) => bail!(failure.clone()),
            (None, Some(job)) => job.clone(),
            (None, None) => Job::new(
                seats.waiting[0],
                Role::review(verdict::SCHEMA)?,
                seats.options.clone(),
                place,
            )?,
        };
        Ok(seats.job.insert(job).clone())
    }

    /// Stops using a reviewer that cannot run. Returns what to say if another takes over.
    pub fn dismiss(&self, reviewer: Reviewer, failure: &Failure) -> Option<String> {
        let mut seats = self.seats();
        // Sections in parallel meet the same failure; the first has dealt with it.
        if seats.waiting[0] != reviewer {
            return None;
        }
        if seats.waiting.len() == 1 || !failure.kind.is_unavailable() {
            seats.exhausted = Some(failure.clone());
            return None;
        }
        seats.waiting.remove(0);
        seats.job = None;
        let (model, _) = (seats.options.model.take(), seats.options.effort.take());
        let own_model = if model.is_some() { " with its own default model" } else { "" };
        let note = format!(
            "{reviewer} cannot review ({failure}), so {} takes over{own_model}",
            seats.waiting[0]
        );
        seats.notes.push(note.clone());
        Some(note)
    }

    pub fn note(&self, note: String) {
        self.seats().notes.push(note);
    }

    pub fn into_notes(self) -> Vec<String> {
        std::mem::take(&mut self.seats().notes)
    }
}
