//! Running a round's sections side by side, and storing each as it finishes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::assignment::{Assignment, FollowUp};
use super::plan::{Need, Plan, PlannedSection};
use super::record::{Recorded, record};
use super::task::SectionTask;
use super::{Observer, ReviewRequest, Update};
use crate::command::store::Store;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::prompt;
use crate::domain::text::count;
use crate::engine::Engine;
use crate::sys::interrupt;

pub struct Round<'a> {
    pub store: &'a Store,
    pub request: &'a ReviewRequest,
    pub plan: &'a Plan,
    pub engine: &'a Engine<'a>,
    /// The command that shows the whole change where the reviewers run.
    pub diff_command: String,
    pub observe: &'a Observer<'a>,
    /// What the result will say about how the round went.
    pub notes: &'a Mutex<Vec<String>>,
}

type Failed<'s> = Vec<(&'s PlannedSection, Failure)>;

impl Round<'_> {
    /// Reviews every section that needs it, and tries once more those that failed by chance.
    pub fn run(&self) -> Result<()> {
        let due: Vec<&PlannedSection> =
            self.plan.sections.iter().filter(|section| section.need != Need::Nothing).collect();
        let mut failed = Vec::new();
        let mut again = Vec::new();
        for (section, failure) in self.in_parallel(&due, self.request.jobs) {
            if failure.kind.is_transient() {
                self.note(format!(
                    "section {} failed ({failure}) and was tried again",
                    section.name
                ));
                again.push(section);
            } else {
                failed.push((section, failure));
            }
        }
        // A stall is often a saturated backend, so fewer run side by side this time.
        failed.extend(self.in_parallel(&again, (self.request.jobs / 2).max(1)));

        let Some((_, first)) = failed.first() else { return Ok(()) };
        self.store_failures(&failed)?;
        Err(if interrupt::is_requested() { Failure::cancelled() } else { first.clone() })
    }

    pub fn note(&self, note: String) {
        (self.observe)(Update::Note(&note));
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).push(note);
    }

    fn store_failures(&self, failed: &Failed<'_>) -> Result<()> {
        self.store.update(|ledger, _| {
            for stored in ledger.run.iter_mut().flat_map(|run| &mut run.sections) {
                let own = failed.iter().find(|(section, _)| section.name == stored.name);
                stored.failure = own.map(|(_, failure)| failure.clone());
            }
            Ok(())
        })
    }

    /// Reviews the sections, `jobs` at a time, and returns those that failed.
    fn in_parallel<'s>(&self, sections: &[&'s PlannedSection], jobs: usize) -> Failed<'s> {
        let next = AtomicUsize::new(0);
        let failures = vec![OnceLock::new(); sections.len()];
        let work = || self.take_sections(sections, &next, &failures);
        std::thread::scope(|scope| {
            for _ in 1..jobs.min(sections.len()) {
                // With fewer threads than asked for, the work only takes longer.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        let mut failed = Vec::new();
        for (section, failure) in sections.iter().zip(failures) {
            if let Some(failure) = failure.into_inner() {
                failed.push((*section, failure));
            }
        }
        failed
    }

    /// Reviews the next section that no thread has taken, until none is left.
    fn take_sections(
        &self,
        sections: &[&PlannedSection],
        next: &AtomicUsize,
        failures: &[OnceLock<Failure>],
    ) {
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(section) = sections.get(position) else { return };
            let result = match self.section(section) {
                Ok(summary) => summary,
                Err(failure) => format!("failed: {}", failures[position].get_or_init(|| failure)),
            };
            (self.observe)(Update::Ended { section: &section.name, result: &result });
        }
    }

    /// Reviews the section, follows up once on what was left unread, and says how it went.
    fn section(&self, section: &PlannedSection) -> Result<String> {
        let first = match &section.need {
            Need::Unread(files) => {
                Assignment::follow_up(section, files.clone(), self.plan, FollowUp::Unread)
            }
            _ => Assignment::whole(section),
        };
        let mut recorded = self.call(&first)?;
        if let Some(second) = self.follow_up(&first, &recorded) {
            match self.call(&second) {
                Ok(more) => {
                    recorded.findings += more.findings;
                    recorded.unread.retain(|file| more.unread.contains(file));
                }
                Err(failure)
                    if matches!(failure.kind, FailureKind::Cancelled | FailureKind::Wrote) =>
                {
                    return Err(failure);
                }
                Err(failure) => {
                    self.note(format!(
                        "the follow-up of section {} failed: {failure}",
                        section.name
                    ));
                }
            }
        }
        let mut summary = count(first.files.len(), "file");
        if !recorded.unread.is_empty() {
            summary += &format!(", {} unread", recorded.unread.len());
        }
        Ok(format!("{summary}, {}", count(recorded.findings, "finding")))
    }

    /// The second call, for the files that the first left unread or unopened.
    fn follow_up<'s>(&self, first: &Assignment<'s>, recorded: &Recorded) -> Option<Assignment<'s>> {
        let mut files = Vec::new();
        for &file in &first.files {
            let is_unopened = recorded.is_thin && self.plan.files[file].needs_opening();
            if is_unopened || recorded.unread.contains(&file) {
                files.push(file);
            }
        }
        if files.is_empty() || first.follow_up.is_some() {
            return None;
        }
        let why = if recorded.is_thin { FollowUp::Thin } else { FollowUp::Unread };
        Some(Assignment::follow_up(first.section, files, self.plan, why))
    }

    /// Makes one call and stores it at once, so that a crash loses no finished call.
    fn call(&self, assignment: &Assignment<'_>) -> Result<Recorded> {
        // A follow-up must know the tags of what its section's first call has just raised.
        let ledger = match assignment.follow_up {
            Some(_) => &self.store.read()?,
            None => &self.plan.ledger,
        };
        let task = SectionTask { round: self, assignment, ledger };
        let proven = self.engine.examine(&task, &assignment.diffs(self.plan))?.proven()?;
        for warning in &proven.evidence().warnings {
            self.note(warning.clone());
        }
        let rubric = prompt::rubric(&self.request.criteria, &ledger.decided);
        record(self.store, &proven, assignment, self.plan, rubric)
    }
}
