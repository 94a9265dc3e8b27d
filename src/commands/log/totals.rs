//! What each model has cost, and what became of its findings.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::finding::statement::Impact;
use crate::finding::{Finding, Status};
use crate::ledger::convergence::State;
use crate::ledger::store::runs::RunSummary;
use crate::reviewer::stream::Usage;

#[derive(Default, Serialize)]
pub struct ModelTotals {
    pub reviewer: String,
    /// `None` if the reviewer has not named it, or an earlier release has not stored it.
    pub model: Option<String>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    /// How many changes have converged in a round of this model's.
    pub converged: u32,
    /// The mean number of rounds that those took.
    pub rounds_to_converge: Option<f64>,
    pub fixed: ByImpact,
    pub rejected: ByImpact,
    pub deferred: ByImpact,
    pub open: ByImpact,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct ByImpact {
    pub high: usize,
    pub medium: usize,
    pub low: usize,
}

impl ByImpact {
    pub fn all(self) -> usize {
        self.high + self.medium + self.low
    }
}

/// What became of the findings that one reviewer raised, with any model.
#[derive(Default, Serialize)]
pub struct ReviewerTotals {
    pub reviewer: String,
    pub fixed: usize,
    pub rejected: usize,
    pub deferred: usize,
    pub open: usize,
}

type ModelName = (String, Option<String>);

pub fn by_model(runs: &[RunSummary], findings: &[Finding]) -> Vec<ModelTotals> {
    let mut totals: BTreeMap<ModelName, ModelTotals> = BTreeMap::new();
    let mut rounds: BTreeMap<ModelName, u32> = BTreeMap::new();
    for run in runs {
        let mut names = Vec::new();
        for (name, calls, usage) in shares(run) {
            let own = totals.entry(name.clone()).or_default();
            own.reviewer_calls += calls;
            own.usage.add(&Usage { duration_ms: None, ..usage.clone() });
            let has_converged = run.state.on(&run.target.track()) == State::Converged;
            if has_converged && run.round > 0 && !names.contains(&name) {
                own.converged += 1;
                *rounds.entry(name.clone()).or_default() += run.round;
            }
            names.push(name);
        }
    }
    for finding in findings {
        let name = (finding.statement.reviewer.to_string(), finding.model.clone());
        let own = totals.entry(name).or_default();
        let by_impact = match finding.status() {
            Status::Fixed => &mut own.fixed,
            Status::Rejected => &mut own.rejected,
            Status::Deferred => &mut own.deferred,
            Status::Open => &mut own.open,
        };
        *match finding.statement.counted_impact() {
            Impact::High => &mut by_impact.high,
            Impact::Medium => &mut by_impact.medium,
            Impact::Low => &mut by_impact.low,
        } += 1;
    }
    let named = |(name, own): (ModelName, ModelTotals)| {
        let mean = rounds.get(&name).map(|all| f64::from(*all) / f64::from(own.converged));
        ModelTotals { reviewer: name.0, model: name.1, rounds_to_converge: mean, ..own }
    };
    totals.into_iter().map(named).collect()
}

/// The calls and the usage of each model in a run. Earlier releases stored only those of the whole run.
fn shares(run: &RunSummary) -> Vec<(ModelName, u32, &Usage)> {
    if run.spent.is_empty() {
        let reviewers = Vec::from_iter(run.reviewers.iter().map(ToString::to_string)).join(", ");
        return vec![((reviewers, None), run.reviewer_calls, &run.usage)];
    }
    let spent = run.spent.iter();
    spent
        .map(|own| ((own.reviewer.to_string(), own.model.clone()), own.calls, &own.usage))
        .collect()
}

pub fn by_reviewer(runs: &[RunSummary], findings: &[Finding]) -> Vec<ReviewerTotals> {
    let called = runs.iter().flat_map(|run| &run.reviewers);
    let mut totals =
        BTreeMap::from_iter(called.map(|id| (id.to_string(), ReviewerTotals::default())));
    for of_model in by_model(&[], findings) {
        let own = totals.entry(of_model.reviewer).or_default();
        own.fixed += of_model.fixed.all();
        own.rejected += of_model.rejected.all();
        own.deferred += of_model.deferred.all();
        own.open += of_model.open.all();
    }
    totals.into_iter().map(|(reviewer, own)| ReviewerTotals { reviewer, ..own }).collect()
}
