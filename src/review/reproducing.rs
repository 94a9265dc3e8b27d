//! The reproductions of a round. Those of earlier findings are replayed before a call is paid for, and those
//! of new findings are run once their verdict is stored.

use super::replay::Replayer;
use super::round_plan::RoundPlan;
use super::{Observer, Update};
use crate::base::error::Result;
use crate::finding::Finding;
use crate::finding::reproduction::{Outcome, Ran, Replay, Reproduction};
use crate::git::Repo;
use crate::ledger::store::Store;
use crate::sys::interrupt;

pub struct Reproducing<'a> {
    pub repo: &'a Repo,
    pub store: &'a Store,
    pub round: &'a RoundPlan<'a>,
    pub observe: &'a Observer<'a>,
}

impl Reproducing<'_> {
    /// Replays those that we saw fail, of the findings that hold the change up and may since be fixed. It
    /// gives true if one still fails and the user has not asked for the reviewer all the same.
    pub fn finds_a_failure(&self) -> Result<bool> {
        let (request, plan) = self.round.first();
        let due = Vec::from_iter(plan.ledger.open_findings().filter(|finding| {
            finding.statement.is_reproduced() == Some(true)
                && request.policy.is_held_up_by(finding)
                && request.policy.wants_ruling_on(finding, &plan.content)
        }));
        let results = self.run(&due, |reproduction, ran| {
            reproduction.replay = Some(Replay { tree: request.target.tree.clone(), ran });
        })?;
        let stops = |(finding, outcome): &(&Finding, Outcome)| {
            *outcome == Outcome::Fails && !finding.marked_fixed
        };
        Ok(results.iter().any(stops) && !request.all && !request.fresh)
    }

    /// Runs those that this round's reviewers have written. An older one that was never run stays so, since it
    /// was written for other content.
    pub fn try_new_ones(&self) -> Result<()> {
        let (before, ledger) = (&self.round.first().1.ledger, self.store.read()?);
        let is_older = |finding: &Finding| {
            let earlier = before.findings.iter().find(|own| own.number == finding.number);
            earlier.is_some_and(|own| own.statement.reproduction == finding.statement.reproduction)
        };
        let due = Vec::from_iter(ledger.open_findings().filter(|finding| {
            finding.development.is_some()
                && finding.statement.is_reproduced().is_none()
                && !is_older(finding)
        }));
        self.run(&due, Reproduction::set_first_run).map(drop)
    }

    /// Runs the script of each finding that has one, and stores what `keep` makes of the result. A script
    /// that cannot be run costs a note, and never the review.
    fn run<'f>(
        &self,
        findings: &[&'f Finding],
        keep: impl Fn(&mut Reproduction, Ran),
    ) -> Result<Vec<(&'f Finding, Outcome)>> {
        let (request, plan) = self.round.first();
        let (sides, guarded) =
            ([request.target.trusted(), &request.target.tree], &plan.brief().guarded);
        let mut replayer = Replayer::new(self.repo, sides, guarded, &request.options);
        let mut outcomes = Vec::new();
        for finding in
            findings.iter().filter(|_| !request.options.no_run && !interrupt::is_requested())
        {
            let Some(Reproduction { script, .. }) = &finding.statement.reproduction else {
                continue;
            };
            (self.observe)(Update::Calling {
                section: &finding.id.to_string(),
                call: "run its reproduction",
            });
            let ran = replayer.run(script);
            outcomes.extend(ran.as_ref().map(|ran| (*finding, ran.ending.outcome())));
            self.store.update(|ledger, _| {
                let stored =
                    ledger.findings.iter_mut().find(|stored| stored.number == finding.number);
                match (ran, stored.and_then(|stored| stored.statement.reproduction.as_mut())) {
                    (Ok(ran), Some(reproduction)) => keep(reproduction, ran),
                    (Ok(_), None) => {}
                    (Err(failure), _) => {
                        let note =
                            format!("the reproduction of {} was not run: {failure}", finding.id);
                        ledger.run.iter_mut().for_each(|run| run.notes.push(note.clone()));
                    }
                }
                Ok(())
            })?;
        }
        Ok(outcomes)
    }
}
