//! The findings that the gate lists, and those that shut it.

use super::GateResult;
use crate::command::covering::Chains;
use crate::command::gated::Gated;
use crate::command::status::unstaged_fixes;
use crate::command::store::Store;
use crate::command::tracing::Tracing;
use crate::domain::change::FileChange;
use crate::domain::error::Result;
use crate::domain::finding::Finding;
use crate::domain::ledger::Reading;
use crate::domain::report::{ShownFinding, unstaged_note};

/// Adds the change's findings to the result, and returns whether one of them holds the change up.
pub fn add(
    result: &mut GateResult,
    store: &Store,
    gated: &Gated<'_>,
    chains: &Chains,
) -> Result<bool> {
    let mut unreviewed = gated.changes.clone();
    unreviewed.retain(|change| !is_read(change, chains));
    let tracing = Tracing { store, gated, unreviewed: &unreviewed, wanted: &[] };
    let mut findings = tracing.run(chains.values().flatten())?.findings;
    let on_follow_ups = findings.iter().filter(|finding| finding.follow_up().is_some());
    result.follow_ups = on_follow_ups.map(ShownFinding::from).collect();
    findings.retain(Finding::is_open);
    result.findings = findings.iter().map(ShownFinding::from).collect();
    if !findings.is_empty() {
        let policy = gated.settings()?.policy();
        findings.retain(|finding| policy.is_held_up_by(finding));
        result.pass &= findings.is_empty();
        if gated.tree.is_none() {
            result.notes.extend(unstaged_note(
                &unstaged_fixes(gated.repo, &findings)?,
                &gated.repo.current_directory(),
            ));
        }
    }
    Ok(!findings.is_empty())
}

/// Whether passes cover the change, and none of them is a skip or a waiver.
fn is_read(change: &FileChange, chains: &Chains) -> bool {
    chains.get(change).is_some_and(|chain| chain.iter().all(|link| link.reading == Reading::Read))
}
