//! Running one reviewer's sections side by side, and storing each call as it finishes.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::assignment::{Assignment, CallPurpose};
use super::instructions::Overview;
use super::plan::Plan;
use super::record::{record, rulings};
use super::schedule::PlannedSection;
use super::task::{SectionAnswer, SectionTask};
use super::{Observer, ReviewRequest, Update};
use crate::base::error::{Failure, FailureKind, Result, Scope, refuse};
use crate::base::text::{self, count};
use crate::change::excerpt::{self, LEAST_PART_BYTES};
use crate::engine::examine::Engine;
use crate::engine::proof::{Proven, Unproven};
use crate::finding::answer::ruling_on;
use crate::finding::statement::Statement;
use crate::ledger::store::Store;
use crate::ledger::{CROSS_CHECK, panel};
use crate::report::findings::{UnstoredRuling, UnstoredVerdict};
use crate::reviewer::registry::Reviewer;
use crate::sys::interrupt;

pub struct Round<'a> {
    pub store: &'a Store,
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

/// One section on its way through a round.
struct Work<'a> {
    name: &'a str,
    /// `None` for the call across sections.
    section: Option<&'a PlannedSection>,
    /// The reviewer that its calls were planned for.
    reviewer: Reviewer,
    /// The calls that have yet to give a verdict, the next one first.
    left: Vec<Assignment<'a>>,
    findings: usize,
    is_unread: bool,
    failure: Option<Failure>,
}

/// How a call has ended, if not in a failure.
enum Called {
    Answered(Box<Proven<SectionAnswer>>),
    /// Another reviewer has taken over. The call may have been made, and paid for, before that.
    Replaced {
        is_spent: bool,
    },
}

impl<'a> Round<'a> {
    /// Reviews every section that needs it, and then what crosses them.
    pub fn run(&self) -> Result<()> {
        let schedule = &self.plan.schedule;
        self.finish(
            schedule.sections.iter().filter_map(|section| self.work(Some(section))).collect(),
        )?;
        if schedule.has_cross_check {
            self.finish(Vec::from_iter(self.work(None)))?;
        }
        Ok(())
    }

    fn work(&self, section: Option<&'a PlannedSection>) -> Option<Work<'a>> {
        let reviewer = self.engine.reviewer_in_use();
        let left = Assignment::planned(self.plan, section, Some(reviewer));
        let name = left.first()?.name();
        Some(Work { name, section, reviewer, left, findings: 0, is_unread: false, failure: None })
    }

    /// A section's name, and in a panel whose it is.
    pub fn title(&self, name: &str) -> String {
        panel::section_title(name, self.plan.member.as_ref())
    }

    /// The same, as the subject of a sentence.
    fn subject(&self, name: &str) -> String {
        let kind = if name == CROSS_CHECK { "the call" } else { "section" };
        format!("{kind} {}", self.title(name))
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

    /// Does the work, and tries once more what failed by chance.
    fn finish(&self, mut works: Vec<Work<'a>>) -> Result<()> {
        self.in_parallel(works.iter_mut().collect(), self.request.jobs);
        let mut again = Vec::new();
        for work in &mut works {
            if let Some(failure) = &work.failure
                && failure.kind.is_transient()
                && self.failed_write.get().is_none()
                && self.may_call(1, work.name)
            {
                self.note(format!(
                    "{} failed ({failure}) and was tried again",
                    self.subject(work.name)
                ));
                again.push(work);
            }
        }
        // A stall is often a saturated backend, so fewer run side by side this time.
        self.in_parallel(again, (self.request.jobs / 2).max(1));

        let Some(first) = works.iter().find_map(|work| work.failure.clone()) else { return Ok(()) };
        self.check_ledger()?;
        self.store.update(|ledger, _| {
            let sections = ledger.run.iter_mut().flat_map(|run| &mut run.sections);
            for stored in sections.filter(|section| section.member == self.plan.member) {
                let own = works.iter().find(|work| work.name == stored.name);
                stored.failure = own.and_then(|work| work.failure.clone());
            }
            Ok(())
        })?;
        Err(if interrupt::is_requested() { Failure::cancelled() } else { first })
    }

    fn in_parallel(&self, works: Vec<&mut Work<'a>>, jobs: usize) {
        let threads = jobs.min(works.len());
        let queue = Mutex::new(works.into_iter());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let take_all = || {
            while let Some(work) = next() {
                work.failure = self.go_on(work).err();
                (self.observe)(Update::Ended {
                    section: &self.title(work.name),
                    result: &self.in_words(work),
                });
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // With fewer threads than asked for, the work only takes longer.
                let _ = std::thread::Builder::new().spawn_scoped(scope, take_all);
            }
            take_all();
        });
    }

    fn in_words(&self, work: &Work<'_>) -> String {
        if let Some(failure) = &work.failure {
            return format!("failed: {failure}");
        }
        let mut parts =
            Vec::from_iter(work.section.map(|section| count(section.due.len(), "file")));
        if work.is_unread {
            parts.push("not all read".to_owned());
        }
        parts.push(count(work.findings, "finding"));
        parts.join(", ")
    }

    /// Makes the calls that are left. After a failure, the failed one is the next.
    fn go_on(&self, work: &mut Work<'a>) -> Result<()> {
        while let Some(assignment) = work.left.first() {
            let next = match self.call(assignment, work.reviewer) {
                Ok(Called::Answered(proven)) => {
                    work.findings += proven.answer().said.findings.len();
                    let next = self.after_verdict(assignment, &proven)?;
                    work.is_unread |= proven.evidence().unproven.is_some() && next.is_empty();
                    next
                }
                Ok(Called::Replaced { is_spent }) => {
                    self.hand_over(work, is_spent)?;
                    continue;
                }
                Err(failure) => self.after_failure(assignment, failure)?,
            };
            work.left.splice(..1, next);
        }
        Ok(())
    }

    /// Gives the work to the reviewer that has taken over. If that one has read more or less of the
    /// change before, it gets the section anew: the edits alone mean nothing to a newcomer.
    fn hand_over(&self, work: &mut Work<'a>, is_spent: bool) -> Result<()> {
        let next = self.engine.reviewer_in_use();
        let [old, new] = [work.reviewer, next]
            .map(|reviewer| Assignment::planned(self.plan, work.section, Some(reviewer)));
        let is_same = old.iter().map(|one| &one.call).eq(new.iter().map(|one| &one.call));
        let allowed = work.left.len() - usize::from(is_spent);
        if !is_same {
            work.left = new;
        }
        work.reviewer = next;
        if self.may_call(work.left.len().saturating_sub(allowed), work.name) {
            return Ok(());
        }
        Err(refuse(
            format!("{next} did not take over, since that would go over --max-calls"),
            format!("allow more calls, or start with it: --reviewer {next}"),
        ))
    }

    /// The further calls that a verdict calls for.
    fn after_verdict(
        &self,
        assignment: &Assignment<'a>,
        proven: &Proven<SectionAnswer>,
    ) -> Result<Vec<Assignment<'a>>> {
        let (name, subject) = (assignment.name(), self.subject(assignment.name()));
        let lost = match &proven.evidence().unproven {
            Some(Unproven::Failed(failure)) => {
                self.note(format!(
                    "the verdict on {subject} is unproven, so its findings are kept but it gives no pass"
                ));
                return self.after_failure(assignment, failure.clone());
            }
            Some(lost) if assignment.section.is_none() => return Err(lost.failure()),
            Some(lost) if !assignment.call.excerpts.is_empty() => lost.failure(),
            _ => return Ok(Vec::from_iter(self.ask_again(assignment, proven))),
        };
        let (why, parts) = (lost.cause(), assignment.in_smaller_parts());
        if assignment.purpose == CallPurpose::Planned && self.may_call(parts.len(), name) {
            self.note(format!("in {subject} {why}, so it was tried again in smaller parts"));
            return Ok(parts);
        }
        self.note(format!(
            "in {subject} {why}, so its findings are kept but its files are unread; lower `section_kb`, or use a model with a larger window"
        ));
        Ok(Vec::new())
    }

    /// The call that asks once more for the rulings that an answer has omitted.
    fn ask_again(
        &self,
        assignment: &Assignment<'a>,
        proven: &Proven<SectionAnswer>,
    ) -> Option<Assignment<'a>> {
        let given = rulings(proven, assignment);
        let mut omitted = assignment.to_rule_on();
        omitted.retain(|finding| !given.iter().any(|(number, _)| *number == finding.number));
        if omitted.is_empty() {
            return None;
        }
        let evidence = proven.evidence();
        // Our own tools have sent the answer back within the call, which costs less than another.
        let was_sent_back =
            assignment.purpose == CallPurpose::SentBack || !evidence.reviewer.is_cli();
        if !was_sent_back && self.may_call(1, assignment.name()) {
            return Some(
                assignment.sent_back(omitted.iter().map(|finding| finding.number).collect()),
            );
        }
        let ids = text::some_of(&Vec::from_iter(omitted.iter().map(|finding| finding.id)));
        self.note(if evidence.had_no_tools && assignment.call.excerpts.is_empty() {
            format!("{} cannot rule on {ids} with neither tools nor a diff; `review --all` shows it the change", evidence.reviewer)
        } else {
            format!("{} gave no ruling on {ids}, so the next review asks again", evidence.reviewer)
        });
        None
    }

    /// The calls that take the place of a failed one, or else its failure.
    fn after_failure(
        &self,
        assignment: &Assignment<'a>,
        failure: Failure,
    ) -> Result<Vec<Assignment<'a>>> {
        let name = assignment.name();
        let subject = self.subject(name);
        match (assignment.purpose, failure.kind) {
            (CallPurpose::Planned, FailureKind::TooLarge) => {
                let parts = assignment.in_smaller_parts();
                let may_help =
                    excerpt::bytes(&assignment.call.excerpts) > LEAST_PART_BYTES && parts.len() > 1;
                if !may_help || !self.may_call(parts.len(), name) {
                    return Err(failure);
                }
                self.note(format!(
                    "{subject} failed ({failure}) and was tried again in smaller parts"
                ));
                Ok(parts)
            }
            _ => Err(failure),
        }
    }

    /// Takes so many of the spare calls, or notes that there are not enough.
    pub fn may_call(&self, calls: usize, name: &str) -> bool {
        let take = |spare: usize| spare.checked_sub(calls);
        let has_enough =
            self.spare_calls.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).is_ok();
        if !has_enough {
            self.note(format!(
                "{} got no further call, which would go over --max-calls",
                self.subject(name)
            ));
        }
        has_enough
    }

    /// Makes one call and stores it at once, so that a crash loses no finished call.
    fn call(&self, assignment: &Assignment<'_>, reviewer: Reviewer) -> Result<Called> {
        self.check_ledger()?;
        // A later call is told what the calls before it have raised.
        let ledger = &self.store.read()?;
        let task = SectionTask { round: self, assignment, ledger, is_spent: Cell::new(false) };
        let Some(examined) = self.engine.examine_by(reviewer, &task, &assignment.call.excerpts)?
        else {
            return Ok(Called::Replaced { is_spent: task.is_spent.get() });
        };
        let proven = examined.proven()?;
        for warning in &proven.evidence().warnings {
            self.note(warning.clone());
        }
        let rubric = self.overview.guidance.rubric(&ledger.branch.decided);
        if let Err(cause) = record(self, &proven, assignment, rubric) {
            let verdict = unstored(&proven, assignment);
            // A review in the background prints nothing, but its notes may yet reach the ledger.
            if let Some(capture) = &verdict.capture {
                let subject = self.subject(assignment.name());
                self.note(format!("the verdict on {subject} was not stored; it is in {capture}"));
            }
            (self.observe)(Update::Unstored(&verdict));
            return Err(self.stop_calling(cause));
        }
        Ok(Called::Answered(Box::new(proven)))
    }
}

fn unstored(proven: &Proven<SectionAnswer>, assignment: &Assignment<'_>) -> UnstoredVerdict {
    let (SectionAnswer { said, locations }, evidence) = (proven.answer(), proven.evidence());
    let reviewer = evidence.reviewer.id();
    let mut findings = Vec::new();
    for (finding, location) in said.findings.iter().zip(locations) {
        findings.push(Statement::new(finding, location, reviewer.clone()));
    }
    findings.sort_by_key(Statement::harm);
    let rulings = assignment.to_rule_on().into_iter().filter_map(|finding| {
        let given = ruling_on(&said.rulings, finding.id)?;
        let ruling = if given.is_fixed() { "fixed" } else { "holds" };
        Some(UnstoredRuling { id: finding.id.to_string(), ruling, why: given.why.clone() })
    });
    UnstoredVerdict {
        section: assignment.name().to_owned(),
        reviewer,
        summary: said.summary.clone(),
        findings,
        rulings: rulings.collect(),
        recorded_not_built: said.recorded_not_built.clone(),
        capture: evidence.capture.clone(),
    }
}
