//! The review of one section, as a task for the engine.

use serde_json::Value;

use super::Update;
use super::assignment::{Assignment, FollowUp};
use super::round::Round;
use crate::domain::error::Result;
use crate::domain::finding::Severity;
use crate::domain::ledger::Ledger;
use crate::domain::prompt::Prompt;
use crate::domain::stream::Usage;
use crate::domain::verdict::{self, Remark, Verdict};
use crate::engine::{Grounder, Location, Step, Task};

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

    fn prompt(&self, reading: &str) -> String {
        let Round { request, plan, diff_command, .. } = self.round;
        let files = self.assignment.diffs(plan);
        let prompt = Prompt {
            description: &request.target.description,
            diff_command,
            files: &files,
            is_partial: files.len() < plan.content.changed.len(),
            in_snapshot: !request.in_place,
            reading: Some(reading),
            follow_up: self.assignment.follow_up.map(FollowUp::for_prompt),
            criteria: &request.criteria,
            context: request.context.as_deref(),
            history: &plan.history(self.ledger, &files, &self.assignment.findings),
        };
        prompt.render()
    }

    fn parse(&self, answer: Value, places: &Grounder<'_>) -> Result<SectionAnswer, String> {
        let Verdict { blocking, non_blocking, recorded_not_built, summary } =
            Verdict::from_answer(answer)?;
        let mut findings = Vec::new();
        for (severity, remarks) in
            [(Severity::Blocking, blocking), (Severity::NonBlocking, non_blocking)]
        {
            for remark in remarks {
                let location = places.locate(&remark.place);
                findings.push((severity, remark, location));
            }
        }
        Ok(SectionAnswer { findings, recorded_not_built, summary })
    }

    fn show(&self, step: Step<'_>) {
        let section = &self.assignment.section.name;
        match step {
            Step::Notice(notice) => self.round.note(notice.to_string()),
            Step::Started(reviewer) => (self.round.observe)(Update::Started { section, reviewer }),
            Step::Calling(call) => (self.round.observe)(Update::Calling { section, call }),
        }
    }

    /// Counts the call and its cost, since a failed one is paid for too.
    fn after_call(&self, usage: Option<&Usage>) -> Result<()> {
        self.round.store.update(|ledger, _| {
            if let Some(run) = &mut ledger.run {
                run.reviewer_calls += 1;
                if let Some(usage) = usage {
                    run.usage.add(usage);
                }
            }
            Ok(())
        })
    }
}
