//! Running one reviewer's sections side by side, and storing each call as it finishes.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use super::assignment::{Assignment, CallPurpose};
use super::record::{record, rulings};
use super::request::Update;
use super::round::{Round, SectionAnswer, SectionTask};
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

/// One section on its way through a round.
struct SectionProgress<'a> {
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

fn unstored(proven: &Proven<SectionAnswer>, assignment: &Assignment<'_>) -> UnstoredVerdict {
    let (SectionAnswer { said, locations }, evidence) = (proven.answer(), proven.evidence());
    let reviewer = evidence.reviewer.id();
    let mut findings = Vec::new();
    for (finding, location) in said.findings.iter().zip(locations) {
        findings.push(FindingDetails::new(finding, location, reviewer.clone()));
    }
    findings.sort_by_key(FindingDetails::harm);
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

    fn work(&self, section: Option<&'a PlannedSection>) -> Option<SectionProgress<'a>> {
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

    /// Does the work, and tries once more what failed by chance.
    fn finish(&self, mut works: Vec<SectionProgress<'a>>) -> Result<()> {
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
                    self.title(work.name)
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

    fn in_parallel(&self, works: Vec<&mut SectionProgress<'a>>, jobs: usize) {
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

    fn in_words(&self, work: &SectionProgress<'_>) -> String {
        if let Some(failure) = &work.failure {
            return format!("failed: {failure}");
        }
        let mut parts = Vec::from_iter(
            work.section.map(|section| count(section.due.len(), "file") + " reviewed"),
        );
        if work.is_unread {
            parts.push("not all read".to_owned());
        }
        parts.push(count(work.findings, "finding"));
        parts.join(", ")
    }

    /// Makes the calls that are left. After a failure, the failed one is the next.
    fn go_on(&self, work: &mut SectionProgress<'a>) -> Result<()> {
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
    fn hand_over(&self, work: &mut SectionProgress<'a>, is_spent: bool) -> Result<()> {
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
                let subject = self.title(assignment.name());
                self.note(format!("the verdict on {subject} was not stored; it is in {capture}"));
            }
            (self.observe)(Update::Unstored(&verdict));
            return Err(self.stop_calling(cause));
        }
        Ok(Called::Answered(Box::new(proven)))
    }
}
