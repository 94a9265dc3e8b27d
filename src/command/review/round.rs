//! Running a round's sections side by side, and storing each as it finishes.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::call::{Assignment, Tree};
use super::plan::{Need, Plan, PlannedSection};
use super::{Observer, ReviewRequest, Update};
use crate::command::store::Store;
use crate::domain::coverage::ChangedLines;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::ledger::{Reading, SectionReview};
use crate::domain::text::count;
use crate::engine::roster::Roster;
use crate::engine::site::Site;
use crate::git::Repo;
use crate::sys::interrupt;

pub struct Round<'a> {
    pub repo: &'a Repo,
    pub store: &'a Store,
    pub request: &'a ReviewRequest,
    pub plan: &'a Plan,
    pub site: &'a Site,
    pub roster: &'a Roster,
    pub observe: &'a Observer<'a>,
    pub lines: ChangedLines,
    /// Listed only once a finding names a file outside the change.
    pub tree: OnceLock<Tree>,
    pub calls: AtomicUsize,
}

impl<'a> Round<'a> {
    pub fn new(
        repo: &'a Repo,
        store: &'a Store,
        request: &'a ReviewRequest,
        plan: &'a Plan,
        site: &'a Site,
        roster: &'a Roster,
        observe: &'a Observer<'a>,
    ) -> Self {
        let lines = ChangedLines::new(&plan.files);
        Self {
            repo,
            store,
            request,
            plan,
            site,
            roster,
            observe,
            lines,
            tree: OnceLock::new(),
            calls: AtomicUsize::new(0),
        }
    }

    pub fn run(&self) -> Result<()> {
        let due: Vec<&PlannedSection> =
            self.plan.sections.iter().filter(|section| section.need != Need::Nothing).collect();
        let (transient, mut failed): (Vec<_>, Vec<_>) = self
            .in_parallel(&due, self.request.jobs)
            .into_iter()
            .partition(|(_, failure)| failure.kind.is_transient());
        for (section, failure) in &transient {
            self.note(format!("section {} failed ({failure}) and was tried again", section.name));
        }
        // A stall is often a saturated backend, so fewer run side by side this time.
        let again: Vec<&PlannedSection> =
            transient.into_iter().map(|(section, _)| section).collect();
        failed.extend(self.in_parallel(&again, (self.request.jobs / 2).max(1)));

        let Some((_, first)) = failed.first() else { return Ok(()) };
        self.store.update(|ledger, _| {
            for stored in ledger.run.iter_mut().flat_map(|run| &mut run.sections) {
                stored.failure = failed
                    .iter()
                    .find(|(section, _)| section.name == stored.name)
                    .map(|(_, failure)| failure.clone());
            }
            Ok(())
        })?;
        Err(if interrupt::is_requested() { Failure::cancelled() } else { first.clone() })
    }

    pub fn note(&self, note: String) {
        (self.observe)(Update::Note(&note));
        self.roster.note(note);
    }

    /// The sections that failed.
    fn in_parallel<'s>(
        &self,
        sections: &[&'s PlannedSection],
        jobs: usize,
    ) -> Vec<(&'s PlannedSection, Failure)> {
        let next = AtomicUsize::new(0);
        let results: Vec<OnceLock<Result<()>>> = sections.iter().map(|_| OnceLock::new()).collect();
        let work = || {
            while let Some((section, slot)) =
                sections.iter().zip(&results).nth(next.fetch_add(1, Ordering::Relaxed))
            {
                let result = self.section(section);
                let said = result.clone().unwrap_or_else(|failure| format!("failed: {failure}"));
                (self.observe)(Update::Ended { section: &section.name, result: &said });
                let _ = slot.set(result.map(drop));
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..jobs.min(sections.len()) {
                // With fewer threads than asked for, the work only takes longer.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        sections
            .iter()
            .zip(results)
            .filter_map(|(section, result)| Some((*section, result.into_inner()?.err()?)))
            .collect()
    }

    /// Reviews the section, follows up once on what was left unread, and says how it went.
    fn section(&self, section: &PlannedSection) -> Result<String> {
        let first = match &section.need {
            Need::Unread(files) => Assignment::follow_up(section, files.clone(), self.plan, false),
            _ => Assignment::whole(section),
        };
        let outcome = self.call(&first)?;
        let is_thin = outcome.review.thin;
        let mut findings = outcome.statements.len();
        let mut unread = self.keep(&first, outcome)?;

        let modified = |file: &usize| is_thin && self.plan.files[*file].needs_opening();
        let again: Vec<usize> = first
            .files
            .iter()
            .copied()
            .filter(|file| unread.contains(file) || modified(file))
            .collect();
        if !again.is_empty() && first.follow_up.is_none() {
            let second = Assignment::follow_up(section, again, self.plan, is_thin);
            match self.call(&second) {
                Ok(outcome) => {
                    findings += outcome.statements.len();
                    let still = self.keep(&second, outcome)?;
                    unread.retain(|file| still.contains(file));
                }
                Err(failure)
                    if matches!(failure.kind, FailureKind::Cancelled | FailureKind::Wrote) =>
                {
                    return Err(failure);
                }
                Err(failure) => self
                    .note(format!("the follow-up of section {} failed: {failure}", section.name)),
            }
        }
        let unread =
            if unread.is_empty() { String::new() } else { format!(", {} unread", unread.len()) };
        Ok(format!("{}{unread}, {}", count(first.files.len(), "file"), count(findings, "finding")))
    }

    /// Stores the outcome at once, so that a crash loses no finished call; returns the unread files.
    fn keep(&self, assignment: &Assignment<'_>, outcome: SectionReview) -> Result<Vec<usize>> {
        self.store.update(|ledger, now| {
            ledger.record(outcome, &self.plan.content, now);
            let records = ledger.records();
            let is_unread = |file: &usize| {
                records
                    .get(&self.plan.files[*file].change)
                    .is_none_or(|record| record.reading == Reading::Unread)
            };
            Ok(assignment.files.iter().copied().filter(is_unread).collect())
        })
    }
}
