//! Makes one reviewer's calls, several sections at a time, and stores each verdict as it arrives.
//!
//! The calls of one section run in order, and the call across sections comes after all of them.
//! When a call goes wrong, this file decides what happens next:
//!
//! - After a stall, a crash or no verdict, the section is tried once more.
//! - If the diff was too much for the model, the call is split into smaller ones.
//! - If the verdict omits a ruling, one more call asks for it.
//! - If the roster falls back to another reviewer, the section is planned again for that one.
//!
//! Each of these extra calls counts against `--max-calls`.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use super::assignment::{Assignment, CallPurpose};
use super::record::{record, rulings};
use super::request::Update;
use super::round::{Round, SectionReply, SectionTask};
use super::schedule::PlannedSection;
use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::base::text::{self, count};
use crate::change::sections::LEAST_PART_BYTES;
use crate::engine::excerpt;
use crate::engine::proof::{Proven, Unproven};
use crate::finding::details::FindingDetails;
use crate::finding::verdict::ruling_on;
use crate::report::findings::{UnstoredRuling, UnstoredVerdict};
use crate::reviewer::registry::Reviewer;
use crate::sys::interrupt;

/// The state of one section while its calls are made.
struct SectionProgress<'a> {
    name: &'a str,
    /// `None` for the call across sections.
    section: Option<&'a PlannedSection>,
    /// The reviewer that its calls were planned for.
    reviewer: Reviewer,
    /// The calls that have yet to give a verdict, the next one first.
    left: Vec<Assignment<'a>>,
    /// How many findings its calls have reported.
    findings: usize,
    /// A verdict was unproven, and no further call makes up for it.
    is_unread: bool,
    failure: Option<Failure>,
}

/// How a call ended, unless it failed.
enum CallOutcome {
    Answered(Box<Proven<SectionReply>>),
    /// The roster has fallen back to another reviewer.
    Replaced {
        /// The failed attempt has used up the call that `--max-calls` allowed for it.
        is_spent: bool,
    },
}

impl<'a> Round<'a> {
    /// Reviews every section that needs it, and then makes the call across sections.
    pub fn run(&self) -> Result<()> {
        let schedule = &self.plan.schedule;
        let start = |section| self.start_section(Some(section));
        self.review_sections(schedule.sections.iter().filter_map(start).collect())?;
        if schedule.has_cross_check {
            self.review_sections(Vec::from_iter(self.start_section(None)))?;
        }
        Ok(())
    }

    /// The planned calls of a section, or with `None` the call across sections. Returns `None` if
    /// there are no calls to make.
    fn start_section(&self, section: Option<&'a PlannedSection>) -> Option<SectionProgress<'a>> {
        let reviewer = self.engine.reviewer_in_use();
        let left = Assignment::planned(self.plan, section, Some(reviewer));
        let name = left.first()?.name();
        Some(SectionProgress {
            name,
            section,
            reviewer,
            left,
            findings: 0,
            is_unread: false,
            failure: None,
        })
    }

    /// Makes the calls of these sections, and retries once each that had a transient failure. The
    /// failures that remain are stored, and the first is returned.
    fn review_sections(&self, mut sections: Vec<SectionProgress<'a>>) -> Result<()> {
        self.in_parallel(sections.iter_mut().collect(), self.request.jobs);
        let mut again = Vec::new();
        for progress in &mut sections {
            if let Some(failure) = &progress.failure
                && failure.kind.is_transient()
                && self.shared.failed_write.get().is_none()
                && self.may_call(1, progress.name)
            {
                self.note(format!(
                    "{} failed ({failure}) and was tried again",
                    self.title(progress.name)
                ));
                again.push(progress);
            }
        }
        // A stall often means a saturated backend, so fewer sections run at a time in the retry.
        self.in_parallel(again, (self.request.jobs / 2).max(1));

        let Some(first) = sections.iter().find_map(|progress| progress.failure.clone()) else {
            return Ok(());
        };
        self.check_ledger()?;
        self.shared.store.update(|ledger, _| {
            let all_stored = ledger.run.iter_mut().flat_map(|run| &mut run.sections);
            for stored in all_stored.filter(|section| section.member == self.plan.member) {
                let progress = sections.iter().find(|progress| progress.name == stored.name);
                stored.failure = progress.and_then(|progress| progress.failure.clone());
            }
            Ok(())
        })?;
        Err(if interrupt::is_requested() { Failure::cancelled() } else { first })
    }

    /// Makes the remaining calls of each section, on at most `jobs` threads.
    fn in_parallel(&self, sections: Vec<&mut SectionProgress<'a>>, jobs: usize) {
        let threads = jobs.min(sections.len());
        let queue = Mutex::new(sections.into_iter());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let take_all = || {
            while let Some(progress) = next() {
                progress.failure = self.make_calls(progress).err();
                (self.shared.observe)(Update::Ended {
                    section: &self.title(progress.name),
                    result: &self.describe_end(progress),
                });
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // A thread that cannot be started only makes the review slower.
                let _ = std::thread::Builder::new().spawn_scoped(scope, take_all);
            }
            take_all();
        });
    }

    /// How a section has ended, for the progress line.
    fn describe_end(&self, progress: &SectionProgress<'_>) -> String {
        if let Some(failure) = &progress.failure {
            return format!("failed: {failure}");
        }
        let mut parts = Vec::from_iter(
            progress.section.map(|section| count(section.due.len(), "file") + " reviewed"),
        );
        if progress.is_unread {
            parts.push("not all read".to_owned());
        }
        parts.push(count(progress.findings, "finding"));
        parts.join(", ")
    }

    /// Makes the section's remaining calls. After an error, the failed call is still the first in
    /// `left`, so a retry starts with it.
    fn make_calls(&self, progress: &mut SectionProgress<'a>) -> Result<()> {
        while let Some(assignment) = progress.left.first() {
            let next = match self.call(assignment, progress.reviewer) {
                Ok(CallOutcome::Answered(proven)) => {
                    progress.findings += proven.answer().verdict.findings.len();
                    let next = self.after_verdict(assignment, &proven)?;
                    progress.is_unread |= proven.evidence().unproven.is_some() && next.is_empty();
                    next
                }
                Ok(CallOutcome::Replaced { is_spent }) => {
                    self.hand_over(progress, is_spent)?;
                    continue;
                }
                Err(failure) => self.after_failure(assignment, failure)?,
            };
            progress.left.splice(..1, next);
        }
        Ok(())
    }

    /// Gives the section to the reviewer that the roster has fallen back to.
    ///
    /// If that reviewer needs other calls, the section starts again. For example, the edits since
    /// round 1 mean nothing to a reviewer that did not take part in it.
    fn hand_over(&self, progress: &mut SectionProgress<'a>, is_spent: bool) -> Result<()> {
        let next = self.engine.reviewer_in_use();
        let [old, new] = [progress.reviewer, next]
            .map(|reviewer| Assignment::planned(self.plan, progress.section, Some(reviewer)));
        let is_same = old.iter().map(|one| &one.call).eq(new.iter().map(|one| &one.call));
        let allowed = progress.left.len() - usize::from(is_spent);
        if !is_same {
            progress.left = new;
        }
        progress.reviewer = next;
        if self.may_call(progress.left.len().saturating_sub(allowed), progress.name) {
            return Ok(());
        }
        Err(refuse(
            format!("{next} did not take over, since that would go over --max-calls"),
            format!("allow more calls, or start with it: --reviewer {next}"),
        ))
    }

    /// The further calls that a verdict makes necessary: smaller ones if the model lost a part of
    /// its conversation, or one for omitted rulings.
    fn after_verdict(
        &self,
        assignment: &Assignment<'a>,
        proven: &Proven<SectionReply>,
    ) -> Result<Vec<Assignment<'a>>> {
        let (name, subject) = (assignment.name(), self.title(assignment.name()));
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

    /// The call that asks once more for the rulings that a verdict has omitted. If there is to be
    /// no such call, the user gets a note.
    fn ask_again(
        &self,
        assignment: &Assignment<'a>,
        proven: &Proven<SectionReply>,
    ) -> Option<Assignment<'a>> {
        let given = rulings(proven, assignment);
        let mut omitted = assignment.to_rule_on();
        omitted.retain(|finding| !given.iter().any(|(number, _)| *number == finding.number));
        if omitted.is_empty() {
            return None;
        }
        let evidence = proven.evidence();
        // A reviewer that is not a CLI has been asked again already: the `verdict` tool returned
        // the verdict within the call, which costs less than another call.
        let was_asked_again =
            assignment.purpose == CallPurpose::OmittedRulings || !evidence.reviewer.is_cli();
        if !was_asked_again && self.may_call(1, assignment.name()) {
            return Some(
                assignment
                    .for_omitted_rulings(omitted.iter().map(|finding| finding.number).collect()),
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

    /// Smaller calls to replace one that was too large. Any other failure is returned as it is.
    fn after_failure(
        &self,
        assignment: &Assignment<'a>,
        failure: Failure,
    ) -> Result<Vec<Assignment<'a>>> {
        let name = assignment.name();
        let subject = self.title(name);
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

    /// Makes one call and stores it at once, so that a crash loses no finished call.
    fn call(&self, assignment: &Assignment<'_>, reviewer: Reviewer) -> Result<CallOutcome> {
        self.check_ledger()?;
        // A later call is told what the calls before it have raised.
        let ledger = &self.shared.store.read()?;
        let task = SectionTask { round: self, assignment, ledger, is_spent: Cell::new(false) };
        let Some(examined) = self.engine.examine_by(reviewer, &task, &assignment.call.excerpts)?
        else {
            return Ok(CallOutcome::Replaced { is_spent: task.is_spent.get() });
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
                let subject = self.title(assignment.name());
                self.note(format!("the verdict on {subject} was not stored; it is in {capture}"));
            }
            (self.shared.observe)(Update::Unstored(&verdict));
            return Err(self.stop_calling(cause));
        }
        Ok(CallOutcome::Answered(Box::new(proven)))
    }
}

/// A verdict that the ledger did not take, in a form that can still be printed.
fn unstored(proven: &Proven<SectionReply>, assignment: &Assignment<'_>) -> UnstoredVerdict {
    let (verdict, evidence) = (&proven.answer().verdict, proven.evidence());
    let mut findings = proven.answer().findings(evidence.reviewer);
    findings.sort_by_key(FindingDetails::harm);
    let rulings = assignment.to_rule_on().into_iter().filter_map(|finding| {
        let given = ruling_on(&verdict.rulings, finding.id)?;
        let ruling = if given.is_fixed() { "fixed" } else { "holds" };
        Some(UnstoredRuling { id: finding.id.to_string(), ruling, why: given.why.clone() })
    });
    UnstoredVerdict {
        section: assignment.name().to_owned(),
        reviewer: evidence.reviewer.id(),
        summary: verdict.summary.clone(),
        findings,
        rulings: rulings.collect(),
        recorded_not_built: verdict.recorded_not_built.clone(),
        capture: evidence.capture.clone(),
    }
}
