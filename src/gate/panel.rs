//! The gate's check of a panel. If the settings name one, every member is needed: a file is covered
//! only when each member's own passes cover it.
//!
//! For example, with `reviewer = ["codex", "claude"]` in the settings, a converged
//! `review --reviewer codex` does not open the gate. This file looks up each member's passes, and
//! `ledger::panel::cover` decides.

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

/// Works out which files the whole panel covers, and which members still have to read.
/// `by_any_reviewer` has the chains that the passes of all reviewers make together, and `chains_of`
/// gives the chains of one member. If the settings name no panel, `by_any_reviewer` is enough.
pub fn cover(
    checked: &CheckedChange<'_>,
    by_any_reviewer: &Chains,
    chains_of: impl Fn(&ReviewerId) -> Result<Chains>,
) -> Result<PanelCover> {
    let mut members = Vec::new();
    if !checked.changes.is_empty() {
        for member in checked.settings()?.panel() {
            let of_member =
                if by_any_reviewer.is_empty() { Chains::new() } else { chains_of(&member)? };
            members.push((member, of_member));
        }
    }
    let mut cover = panel::cover(&checked.changes, by_any_reviewer, &members);
    // No member has to read an excluded file.
    if !cover.gap.awaited.is_empty() {
        let exclusions = checked.settings()?.exclusions();
        let excluded = checked.changes.iter().filter(|change| exclusions.excludes(change));
        let excluded = HashSet::<_>::from_iter(excluded.map(|change| &change.path));
        cover.gap.retain(|_, file| !excluded.contains(file));
    }
    Ok(cover)
}

/// As `cover`, with the passes in this clone's ledger.
pub fn cover_by_ledger(store: &LedgerStore, checked: &CheckedChange<'_>) -> Result<PanelCover> {
    let chains_of = |reviewer: Option<&ReviewerId>| {
        PassLookup { store, checked, reviewer }.chains(&checked.changes)
    };
    cover(checked, &chains_of(None)?, |member| chains_of(Some(member)))
}

/// Stops listing a member as awaited for a file that it has read in a review that did not converge.
/// If codex has given its verdict and claude is down, neither has a pass, but only claude still has
/// to read. This changes the message, and does not open the gate.
pub fn drop_members_who_have_read(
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
        // The gate sees a rename as a deletion and an addition.
        let halves = record.change.without_rename().into_iter();
        read.extend(
            halves.filter(|half| changes.contains(half)).map(|half| (reviewer.clone(), half.path)),
        );
    }
    gap.retain(|member, file| !read.contains(&(member.clone(), file.clone())));
    Ok(())
}

/// Adds to the result which members still have to read, and which ones a deny rule kept from a
/// file.
pub fn add_to_result(
    result: &mut GateResult,
    checked: &CheckedChange<'_>,
    cover: PanelCover,
) -> Result<()> {
    let PanelCover { gap, denied, partly_passed, .. } = cover;
    result.notes.extend(wording::left_to_others(&denied));
    if !gap.awaited.is_empty() {
        result.notes.extend(wording::awaited(&gap.awaited, checked.settings()?.gate_settings()));
    }
    // The suggested command has to name the members. A plain `review` may reuse an earlier round's
    // `--reviewer`, or read other settings than the gate does. It would then find its own passes,
    // and call nobody.
    if result.uncovered.iter().any(|file| partly_passed.contains(file)) {
        result.review_flags += &gap.flags();
    }
    (result.awaited, result.denied) = (gap.awaited, denied);
    Ok(())
}

/// The members that the gate still waits for, although the latest review has converged. That
/// happens after `review --reviewer codex`, if the settings name codex and claude.
pub fn gap_after_review(
    repo: &Repo,
    store: &LedgerStore,
    ledger: &BranchLedger,
) -> Result<PanelGap> {
    let has_passed = ledger.state().on(&store.track) == State::Converged;
    let Some(run) = ledger.run.as_ref().filter(|_| has_passed) else {
        return Ok(PanelGap::default());
    };
    // Staged work goes to the commit hook next, even if it was reviewed together with its branch.
    // So it is checked as that hook would check it.
    let (target, is_staged) = (&run.target, run.target.source == Source::Index);
    let base = target.tip.as_ref().filter(|_| is_staged).unwrap_or(&target.base);
    // Git may have pruned a reviewed commit, and then no gate will ask about it.
    let Ok(settings) = Settings::committed(repo, Some(base)) else {
        return Ok(PanelGap::default());
    };
    if settings.panel().is_empty() || repo.is_stale(target)? {
        return Ok(PanelGap::default());
    }
    let checked = if is_staged {
        CheckedChange::staged(repo)
    } else {
        CheckedChange::of_target(repo, target)
    };
    let Ok(checked) = &checked else { return Ok(PanelGap::default()) };
    let PanelCover { mut gap, partly_passed, .. } = cover_by_ledger(store, checked)?;
    let reviewed = HashSet::<_>::from_iter(run.files().flat_map(|file| file.paths()));
    gap.retain(|_, file| reviewed.contains(file) && partly_passed.contains(file));
    Ok(gap)
}
