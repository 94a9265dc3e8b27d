//! One call of a round, as a task for the engine.

use serde_json::Value;

use super::Update;
use super::assignment::Assignment;
use super::round::Round;
use crate::domain::error::Result;
use crate::domain::finding::Severity;
use crate::domain::ledger::Ledger;
use crate::domain::prompt::Access;
use crate::domain::stream::Usage;
use crate::domain::verdict::{self, Remark, Verdict};
use crate::engine::{Grounder, Location, Step, Task};
use crate::reviewer::Reviewer;

pub struct SectionTask<'a> {
    pub round: &'a Round<'a>,
    pub assignment: &'a Assignment<'a>,
    /// The source of what the reviewer is told about earlier findings.
    pub ledger: &'a Ledger,
}

/// A verdict with the place of each finding checked.
pub struct SectionAnswer {
    pub findings: Vec<(Severity, Remark, Location)>,
    pub recorded_not_built: Vec<String>,
    pub summary: String,
}

impl Task for SectionTask<'_> {
    type Answer = SectionAnswer;

    fn schema(&self) -> &str {
        verdict::SCHEMA
    }

    fn instructions(&self, _reviewer: Reviewer, access: &Access) -> Result<String> {
        let (part, history) =
            (self.assignment.part(self.ledger), self.assignment.history(self.ledger));
        Ok(self.round.overview.instructions(access, &part, &history))
    }

    fn diff_command(&self) -> Option<&str> {
        Some(self.round.overview.diff_command)
    }

    fn parse(&self, answer: Value, places: &Grounder<'_>) -> Result<SectionAnswer, String> {
        let Verdict { blocking, non_blocking, recorded_not_built, summary } =
            Verdict::from_answer(answer)?;
        let mut findings = Vec::new();
        for (severity, remarks) in
            [(Severity::Blocking, blocking), (Severity::NonBlocking, non_blocking)]
        {
            for remark in remarks {
                let location =
                    places.locate(&crate::domain::place::NamedPlace::from_label(&remark.place));
                findings.push((severity, remark, location));
            }
        }
        Ok(SectionAnswer { findings, recorded_not_built, summary })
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
        self.round.may_call(1, self.assignment.name())
    }

    /// Counts the call and its cost, since a failed one is paid for too.
    fn after_call(&self, reviewer: Reviewer, usage: Option<&Usage>) -> Result<()> {
        self.round.store.update(|ledger, _| {
            if let Some(run) = &mut ledger.run {
                run.reviewer_calls += 1;
                if !run.called.contains(&reviewer.id()) {
                    run.called.push(reviewer.id());
                }
                if let Some(usage) = usage {
                    run.usage.add(usage);
                }
            }
            Ok(())
        })
    }
}
