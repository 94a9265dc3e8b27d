//! `resolve`: the user's word on findings.

use std::collections::HashMap;

use crate::base::error::{Result, misuse};
use crate::finding::rule::Presence;
use crate::finding::{Decision, Finding, FindingId};
use crate::git::Repo;
use crate::ledger::decisions::Chosen;
use crate::ledger::gated::Gated;
use crate::ledger::store::Store;
use crate::ledger::tracing::Tracing;
use crate::review::status::present_work;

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
    let mut traces = HashMap::new();
    if gated.has_commits() {
        // Something else may be staged on top of the reviewed branch.
        traces = Tracing { store, gated: &Gated::staged(repo)?, wanted }.run()?.traces;
    }
    for (number, trace) in (Tracing { store, gated, wanted }).run()?.traces {
        if traces.get(&number).is_none_or(|staged| staged.presence != Presence::Open) {
            traces.insert(number, trace);
        }
    }
    // A single id may be any finding that `log --open` lists. A range takes no other change's along.
    let single =
        ranges.iter().filter(|range| range.start() == range.end()).map(|range| *range.start());
    let numbers = Vec::from_iter(traces.keys().copied().chain(single));
    store.update_with(&numbers, |ledger, now| {
        ledger.decide(chosen, decision, &traces, now).map_err(misuse)
    })
}
