//! One reviewer's round: what its calls share, and each call as a task for the engine.
//!
//! One call of a round, as a task for the engine.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use serde_json::Value;

use super::assignment::Assignment;
use super::instructions::Overview;
use super::plan::Plan;
use super::request::{Observer, ReviewRequest, Update};
use crate::base::error::{Failure, FailureKind, Result, Scope};
use crate::change::prompt::Access;
use crate::change::target::Kind;
use crate::engine::examine::{Engine, Step, Task};
use crate::engine::reviewer_files::Grounder;
use crate::finding::place::Location;
use crate::finding::verdict::{self, ReviewVerdict};
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, panel};
use crate::reviewer::registry::Reviewer;
use crate::reviewer::spending::Spending;

pub struct Round<'a> {
    pub store: &'a LedgerStore,
    pub request: &'a ReviewRequest,
    pub plan: &'a Plan,
    pub engine: &'a Engine<'a>,
    pub overview: Overview<'a>,
    pub observe: &'a Observer<'a>,
    /// What the result will say about how the round went.
    pub notes: &'a Mutex<Vec<String>>,
    /// The calls beyond the planned ones that `--max-calls` leaves.
    pub spare_calls: &'a AtomicUsize,
    /// The first write that the ledger did not take. No reviewer starts a call after it, since that
    /// call's verdict would be lost too.
    pub failed_write: &'a OnceLock<Failure>,
}

impl<'a> Round<'a> {
    /// A section's name, and in a panel whose it is.
    pub fn title(&self, name: &str) -> String {
        panel::section_title(
            name,
            self.plan.schedule.sections.len() == 1,
            self.plan.member.as_ref(),
        )
    }

    pub fn note(&self, note: String) {
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        if !notes.contains(&note) {
            (self.observe)(Update::Note(&note));
            notes.push(note);
        }
    }

    /// Fails if the ledger has refused a write in this round.
    pub fn check_ledger(&self) -> Result<()> {
        self.failed_write.get().cloned().map_or(Ok(()), Err)
    }

    /// Notes that the ledger has refused a write, and returns the failure of the round.
    pub fn stop_calling(&self, cause: Failure) -> Failure {
        let failure = || Failure { kind: FailureKind::Crash, scope: Scope::Run, ..cause };
        self.failed_write.get_or_init(failure).clone()
    }

    /// Takes so many of the spare calls, or notes that there are not enough.
    pub fn may_call(&self, calls: usize, name: &str) -> bool {
        let take = |spare: usize| spare.checked_sub(calls);
        let has_enough =
            self.spare_calls.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).is_ok();
        if !has_enough {
            self.note(format!(
                "{} got no further call, which would go over --max-calls",
                self.title(name)
            ));
        }
        has_enough
    }
}

pub struct SectionTask<'a> {
    pub round: &'a Round<'a>,
    pub assignment: &'a Assignment<'a>,
    /// The source of what the reviewer is told about earlier findings.
    pub ledger: &'a BranchLedger,
    /// Whether the call that `--max-calls` has allowed for it has been made.
    pub is_spent: Cell<bool>,
}

pub struct SectionAnswer {
    pub said: ReviewVerdict,
    /// The place of each of its findings, checked against the content.
    pub locations: Vec<Location>,
}

impl Task for SectionTask<'_> {
    type Answer = SectionAnswer;

    fn schema(&self) -> &str {
        verdict::SCHEMA
    }

    fn instructions(&self, _reviewer: Reviewer, access: &Access) -> Result<String> {
        // A call may have waited for its turn, or for its provider, while the ledger failed.
        self.round.check_ledger()?;
        Ok(self.assignment.instructions(&self.round.overview, access, self.ledger))
    }

    fn diff_command(&self) -> Option<&str> {
        Some(self.round.overview.diff_command)
    }

    fn rulings_wanted(&self) -> Vec<String> {
        self.assignment.to_rule_on().iter().map(|finding| finding.id.to_string()).collect()
    }

    fn parse(&self, answer: Value, places: &Grounder<'_>) -> Result<SectionAnswer, String> {
        let mut said = ReviewVerdict::parse(answer)?;
        if self.round.request.target.kind == Kind::Plan {
            // A script would go on failing however well the plan is revised.
            said.findings.iter_mut().for_each(|finding| finding.reproduction = None);
        }
        let locations = said.findings.iter().map(|finding| places.locate(&finding.place)).collect();
        Ok(SectionAnswer { said, locations })
    }

    fn show(&self, step: Step<'_>) {
        let section = &self.round.title(self.assignment.name());
        match step {
            Step::Notice(notice) => self.round.note(notice.to_string()),
            Step::Started(reviewer) => (self.round.observe)(Update::Started { section, reviewer }),
            Step::Calling(call) => (self.round.observe)(Update::Calling { section, call }),
        }
    }

    fn may_repeat(&self) -> bool {
        let is_allowed = self.round.may_call(1, self.assignment.name());
        self.is_spent.set(!is_allowed);
        is_allowed
    }

    /// Counts the call and its cost, since a failed one is paid for too.
    fn after_call(&self, call: &Spending) -> Result<()> {
        self.is_spent.set(true);
        let counted = self.round.store.update(|ledger, _| {
            if let Some(run) = &mut ledger.run {
                run.reviewer_calls += 1;
                if !run.called.contains(&call.reviewer) {
                    run.called.push(call.reviewer.clone());
                }
                run.usage.add(&call.usage);
                call.add_to(&mut run.spent);
            }
            Ok(())
        });
        // An error here would end the call before its verdict is read.
        if let Err(cause) = counted {
            self.round.stop_calling(cause);
        }
        Ok(())
    }
}
