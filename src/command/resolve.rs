//! `resolve`: the user's word on findings.

use std::collections::HashMap;

use super::gated::Gated;
use super::status::present_work;
use super::store::Store;
use super::tracing::Tracing;
use crate::domain::error::{Result, misuse};
use crate::domain::finding::{Decision, Finding, FindingId};
use crate::domain::ledger::Chosen;
use crate::git::Repo;

/// A range names at most so many findings beyond those that the change shows.
const MOST_NAMED: usize = 1_000;

/// Decides on findings of the latest run, and on those that have come here with their change.
pub fn decide(
    repo: &Repo,
    store: &Store,
    chosen: &Chosen,
    decision: &Decision,
) -> Result<Vec<Finding>> {
    let ledger = store.read()?;
    let gated = &present_work(repo, ledger.run.as_ref())?;
    let ranges = match chosen {
        Chosen::Ids(ranges) => ranges.as_slice(),
        Chosen::Impact(_) => &[],
    };
    let named = ranges.iter().flat_map(|range| range.start().0..=range.end().0);
    let wanted = &Vec::from_iter(named.take(MOST_NAMED).map(FindingId));
    let tracing = Tracing { store, gated, unreviewed: &gated.changes, wanted };
    let mut findings = tracing.run(ledger.files.iter())?.findings;
    if gated.has_commits() {
        // Something else may be staged on top of the reviewed branch.
        let gated = &Gated::staged(repo)?;
        let staged = Tracing { gated, unreviewed: &gated.changes, ..tracing }.run([].iter())?;
        findings.splice(..0, staged.findings);
    }
    let fixed_now =
        HashMap::from_iter(findings.iter().map(|finding| (finding.number, finding.is_fixed)));
    let numbers = Vec::from_iter(fixed_now.keys().copied());
    store.update_with(&numbers, |ledger, now| {
        ledger.decide(chosen, decision, &fixed_now, now).map_err(misuse)
    })
}
