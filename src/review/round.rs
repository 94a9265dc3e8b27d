//! Connects the calls of a round to the engine.
//!
//! A [`Round`] holds what all of one reviewer's calls need, and `running.rs` has its loop. A
//! [`SectionTask`] is one of those calls as a [`Task`] for the engine: it gives the instructions,
//! parses the verdict, and counts the cost.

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
use crate::engine::reviewer_files::PlaceFinder;
use crate::finding::details::FindingDetails;
use crate::finding::place::Location;
use crate::finding::verdict::{self, ReviewVerdict};
use crate::git::Repo;
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, panel};
use crate::reviewer::registry::Reviewer;
use crate::reviewer::spending::Spending;

/// One reviewer's part of a round. The threads that make its calls share it.
pub struct Round<'a> {
    pub shared: &'a Shared<'a>,
    pub request: &'a ReviewRequest,
    pub plan: &'a Plan,
    pub engine: &'a Engine<'a>,
    pub overview: Overview<'a>,
}

/// What all the reviewers of a round share.
pub struct Shared<'a> {
    pub repo: &'a Repo,
    pub store: &'a LedgerStore,
    pub observe: &'a Observer<'a>,
    /// The notes for the result on how the round went.
    pub notes: Mutex<Vec<String>>,
    /// How many calls `--max-calls` still allows beyond the planned ones.
    pub spare_calls: AtomicUsize,
    /// The first failure to write to the ledger. No reviewer starts a call after it, since that
    /// call's verdict would be lost too.
    pub failed_write: OnceLock<Failure>,
}

impl<'a> Round<'a> {
    /// A section's name for the user, such as `section "api"`. In a panel it includes the member.
    pub fn title(&self, name: &str) -> String {
        let is_only_section = self.plan.schedule.sections.len() == 1;
        panel::section_title(name, is_only_section, self.plan.member.as_ref())
    }

    /// Tells the user something now and in the result, unless it has been said already.
    pub fn note(&self, note: String) {
        let mut notes = self.shared.notes.lock().unwrap_or_else(PoisonError::into_inner);
        if !notes.contains(&note) {
            (self.shared.observe)(Update::Note(&note));
            notes.push(note);
        }
    }

    /// Fails if a write to the ledger has failed in this round.
    pub fn check_ledger(&self) -> Result<()> {
        self.shared.failed_write.get().cloned().map_or(Ok(()), Err)
    }

    /// Stops all further calls because a write to the ledger has failed. Returns the failure of the
    /// round.
    pub fn stop_calling(&self, cause: Failure) -> Failure {
        let failure = || Failure { kind: FailureKind::Crash, scope: Scope::Review, ..cause };
        self.shared.failed_write.get_or_init(failure).clone()
    }

    /// Takes `calls` from the spare calls. If there are too few, it adds a note about the section
    /// `name` and returns false.
    pub fn may_call(&self, calls: usize, name: &str) -> bool {
        let take = |spare: usize| spare.checked_sub(calls);
        let has_enough =
            self.shared.spare_calls.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).is_ok();
        if !has_enough {
            self.note(format!(
                "{} got no further call, which would go over --max-calls",
                self.title(name)
            ));
        }
        has_enough
    }
}

/// One call of a round, as a task for the engine.
pub struct SectionTask<'a> {
    pub round: &'a Round<'a>,
    pub assignment: &'a Assignment<'a>,
    /// The ledger just before the call, from which the prompt lists the earlier findings.
    pub ledger: &'a BranchLedger,
    /// Whether the call that `--max-calls` allowed for this task has been used. If it has not, a
    /// fallback reviewer can still use it.
    pub is_spent: Cell<bool>,
}

/// The parsed reply to a [`SectionTask`].
pub struct SectionReply {
    pub verdict: ReviewVerdict,
    /// The place of each of the verdict's findings, in the same order, checked against the reviewed
    /// files.
    locations: Vec<Location>,
}

impl SectionReply {
    /// The verdict's findings with their checked places, in the form that the ledger stores.
    pub fn findings(&self, reviewer: Reviewer) -> Vec<FindingDetails> {
        let located = self.verdict.findings.iter().zip(&self.locations);
        located.map(|(finding, at)| FindingDetails::new(finding, at, reviewer.id())).collect()
    }
}

impl Task for SectionTask<'_> {
    type Answer = SectionReply;

    fn schema(&self) -> &str {
        verdict::SCHEMA
    }

    fn instructions(&self, _reviewer: Reviewer, access: &Access) -> Result<String> {
        // A write to the ledger may have failed while this call waited for its turn or its
        // provider.
        self.round.check_ledger()?;
        Ok(self.assignment.instructions(&self.round.overview, access, self.ledger))
    }

    fn diff_command(&self) -> Option<&str> {
        Some(self.round.overview.diff_command)
    }

    fn rulings_wanted(&self) -> Vec<String> {
        self.assignment.to_rule_on().iter().map(|finding| finding.id.to_string()).collect()
    }

    fn parse(&self, answer: Value, places: &PlaceFinder<'_>) -> Result<SectionReply, String> {
        let mut verdict = ReviewVerdict::parse(answer)?;
        if self.round.request.target.kind == Kind::Plan {
            // A reproduction would keep failing however well the plan is revised.
            verdict.findings.iter_mut().for_each(|finding| finding.reproduction = None);
        }
        let locations =
            verdict.findings.iter().map(|finding| places.locate(&finding.place)).collect();
        Ok(SectionReply { verdict, locations })
    }

    fn show(&self, step: Step<'_>) {
        let section = &self.round.title(self.assignment.name());
        match step {
            Step::Notice(notice) => self.round.note(notice.to_string()),
            Step::Started(reviewer) => {
                (self.round.shared.observe)(Update::Started { section, reviewer })
            }
            Step::Calling(call) => (self.round.shared.observe)(Update::Calling { section, call }),
        }
    }

    fn may_repeat(&self) -> bool {
        let is_allowed = self.round.may_call(1, self.assignment.name());
        self.is_spent.set(!is_allowed);
        is_allowed
    }

    /// Stores the call and its cost, since a failed call costs money too.
    fn after_call(&self, call: &Spending) -> Result<()> {
        self.is_spent.set(true);
        let counted = self.round.shared.store.update(|ledger, _| {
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
        // Returning the error would end the call before its verdict is read, and the user would
        // never see that verdict.
        if let Err(cause) = counted {
            self.round.stop_calling(cause);
        }
        Ok(())
    }
}
