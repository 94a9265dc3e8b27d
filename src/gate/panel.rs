//! A panel that the settings name is needed whole: the passes of each member have to cover a file.

use std::collections::HashSet;

use super::result::GateResult;
use crate::base::error::Result;
use crate::base::reviewer_id::ReviewerId;
use crate::change::target::Source;
use crate::config::settings::Settings;
use crate::git::Repo;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::convergence::State;
use crate::ledger::covering::PassLookup;
use crate::ledger::covering::chains::Chains;
use crate::ledger::panel::{self, PanelCover, PanelGap};
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, FileStatus};
use crate::report::formats::wording;

/// What is left of `anyones` chains once the panel is asked. `chains_of` gives those of one member.
pub fn cover(
    checked: &CheckedChange<'_>,
    anyones: &Chains,
    chains_of: impl Fn(&ReviewerId) -> Result<Chains>,
) -> Result<PanelCover> {
    let mut members = Vec::new();
    if !checked.changes.is_empty() {
        for member in checked.settings()?.panel() {
            let own = if anyones.is_empty() { Chains::new() } else { chains_of(&member)? };
            members.push((member, own));
        }
    }
    let mut cover = panel::cover(&checked.changes, anyones, &members);
    if !cover.gap.awaited.is_empty() {
        let exclusions = checked.settings()?.exclusions();
        let excluded = checked.changes.iter().filter(|change| exclusions.cover(change));
        let excluded = HashSet::<_>::from_iter(excluded.map(|change| &change.path));
        cover.gap.retain(|_, file| !excluded.contains(file));
    }
    Ok(cover)
}

/// As `cover`, by this clone's ledger.
pub fn cover_by_ledger(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    anyones: &Chains,
) -> Result<PanelCover> {
    cover(checked, anyones, |member| {
        PassLookup { store, checked, reviewer: Some(member) }.chains(&checked.changes)
    })
}

/// Stops waiting for a member that has read a file in a review that did not converge. If codex has
/// answered and claude is down, neither has a pass, but only claude has yet to read.
pub fn spare_those_who_have_read(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    gap: &mut PanelGap,
) -> Result<()> {
    if gap.awaited.is_empty() {
        return Ok(());
    }
    let changes = HashSet::<_>::from_iter(&checked.changes);
    let mut read = HashSet::new();
    let paths = Vec::from_iter(checked.changes.iter().map(|change| &change.path));
    for (record, _) in store.readings_of(&paths)? {
        let Some(reviewer) = record.reviewer.filter(|_| record.reading != FileStatus::Unread)
        else {
            continue;
        };
        let halves = record.change.without_rename().into_iter();
        read.extend(
            halves.filter(|half| changes.contains(half)).map(|half| (reviewer.clone(), half.path)),
        );
    }
    gap.retain(|member, file| !read.contains(&(member.clone(), file.clone())));
    Ok(())
}

/// Says in the result who has yet to read, and whom a deny rule has left out.
pub fn add(result: &mut GateResult, checked: &CheckedChange<'_>, cover: PanelCover) -> Result<()> {
    let PanelCover { gap, denied, partly_passed, .. } = cover;
    result.notes.extend(wording::left_to_others(&denied));
    if !gap.awaited.is_empty() {
        result.notes.extend(wording::awaited(&gap.awaited, checked.settings()?.policy()));
    }
    // A bare `review` may go on with an earlier round's `--reviewer`, or with other settings than
    // those that the gate reads. It would then find its own passes, and call nobody.
    if result.uncovered.iter().any(|file| partly_passed.contains(file)) {
        result.review_flags += &gap.flags();
    }
    (result.awaited, result.denied) = (gap.awaited, denied);
    Ok(())
}

/// The members for whom the gate still waits, though the latest run has converged. That is so after
/// `review --reviewer codex`, if the settings name codex and claude.
pub fn gap_after_run(repo: &Repo, store: &LedgerStore, ledger: &BranchLedger) -> Result<PanelGap> {
    let has_passed = ledger.state().on(&store.track) == State::Converged;
    let Some(run) = ledger.run.as_ref().filter(|_| has_passed) else {
        return Ok(PanelGap::default());
    };
    // What is staged meets the commit gate next, also where it was reviewed with its branch.
    let (target, is_staged) = (&run.target, run.target.source == Source::Index);
    let base = target.tip.as_ref().filter(|_| is_staged).unwrap_or(&target.base);
    if Settings::committed(repo, Some(base))?.panel().is_empty() || repo.is_stale(target)? {
        return Ok(PanelGap::default());
    }
    let checked = if is_staged {
        CheckedChange::staged(repo)
    } else {
        CheckedChange::of_target(repo, target)
    };
    // Git may have pruned a reviewed commit, and then no gate will ask about it.
    let Ok(checked) = &checked else { return Ok(PanelGap::default()) };
    let anyones = PassLookup { store, checked, reviewer: None }.chains(&checked.changes)?;
    let PanelCover { mut gap, partly_passed, .. } = cover_by_ledger(store, checked, &anyones)?;
    let reviewed = HashSet::<_>::from_iter(run.files().flat_map(|file| file.paths()));
    gap.retain(|_, file| reviewed.contains(file) && partly_passed.contains(file));
    Ok(gap)
}
