//! The gate: whether exactly this change has been reviewed, and may go in. It calls no model.
//!
//! The gate asks two questions. Do passes cover every changed file that is not excluded? And is the
//! change free of findings that hold it up? It is open if both answers are yes. The ledger answers
//! them with the same code that `review` uses, so the two commands agree.
//!
//! - This file checks the staged change or a branch against the ledger.
//! - `push.rs` checks the refs of a push.
//! - `receipts.rs` checks a branch against signed receipts instead of the ledger.
//! - `panel.rs` requires passes from each member, if the settings name a panel.
//! - `result.rs` has the result, and its output formats.
//!
//! The flags of the command are in `commands/gate.rs`.

pub mod panel;
pub mod push;
pub mod receipts;
mod removed_again;
pub mod result;

use std::collections::HashSet;

use self::result::GateResult;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::FileChange;
use crate::config::settings::Settings;
use crate::finding::matching::Presence;
use crate::finding::{Finding, Status};
use crate::git::Repo;
use crate::ledger::checked_change::{CheckedChange, Landing};
use crate::ledger::convergence::State;
use crate::ledger::covering::chains::Chains;
use crate::ledger::matching::{FindingMatcher, MatchedFindings};
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, StoredReview};
use crate::report::findings::ShownFinding;
use crate::report::formats::terminal;
use crate::report::unstaged_note;
use crate::sys::both;

/// Checks the staged change. `is_hook` says whether git's commit hook is running the gate.
pub fn staged(repo: &Repo, store: &LedgerStore, is_hook: bool) -> Result<GateResult> {
    // The hook runs on every commit, so it has to be fast. Git lists the staged files while the
    // ledger is opened and the settings are read.
    let (opened, (settings, checked)) =
        both(|| store.open(), || both(|| Settings::of_head(repo), || CheckedChange::staged(repo)));
    let mut checked = opened.and(checked)?;
    // HEAD's settings apply only if HEAD is the base, which it is not in a merge. An error in them
    // can be dropped here, since they are loaded again if they are needed.
    if let (Landing::Commit, Ok(settings)) = (checked.landing, settings) {
        checked = checked.under(settings);
    }
    let result = check(store, &checked)?;
    // A commit that changes no file, such as a reworded message, adds nothing that an open finding
    // could be about.
    let is_harmless = is_hook && result.files == 0 && !repo.is_merging();
    Ok(GateResult { pass: result.pass || is_harmless, ..result })
}

/// Checks only whether passes cover the staged change, and ignores its findings.
pub fn staged_coverage(repo: &Repo, store: &LedgerStore) -> Result<GateResult> {
    let checked = &CheckedChange::staged(repo)?;
    GateResult::of_chains(checked, &panel::cover_by_ledger(store, checked)?.chains)
}

/// Checks the branch's whole change since its merge base with `base`.
pub fn branch(repo: &Repo, store: &LedgerStore, base: &str) -> Result<GateResult> {
    check(store, &CheckedChange::of_target(repo, &repo.branch(base)?)?)
}

/// Checks any change against the ledger.
pub fn check(store: &LedgerStore, checked: &CheckedChange<'_>) -> Result<GateResult> {
    // Git reads the changed files for the findings while the ledger is asked for passes.
    let (matched, cover) = both(
        || FindingMatcher { store, checked, wanted: &[] }.run(),
        || panel::cover_by_ledger(store, checked),
    );
    let mut cover = cover?;
    panel::drop_members_who_have_read(store, checked, &mut cover.gap)?;
    let mut result = check_with(store, checked, &cover.chains, matched?)?;
    panel::add_to_result(&mut result, checked, cover)?;
    Ok(result)
}

/// The second half of `check`, for a caller that already has the change's chains of passes and its
/// findings. It accepts the chains as they are, without asking which member of a panel they are
/// from.
pub fn check_with(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    chains: &Chains,
    matched: MatchedFindings,
) -> Result<GateResult> {
    let mut result = GateResult::of_chains(checked, chains)?;
    if !result.pass {
        result.notes.extend(checked.carry_note());
    }
    let is_held_up = add_findings(&mut result, checked, matched)?;
    if !result.pass {
        add_round_limit(&mut result, &store.read()?, checked, is_held_up);
    }
    Ok(result)
}

/// If the change has used up its rounds, a plain `review` would be refused. This adds
/// `--max-rounds` to the suggested command, and a note to ask the owner.
fn add_round_limit(
    result: &mut GateResult,
    ledger: &BranchLedger,
    checked: &CheckedChange<'_>,
    is_held_up: bool,
) {
    let changed = HashSet::<_>::from_iter(checked.changes.iter().map(|change| &change.path));
    let mut reviewed = ledger.run.iter().flat_map(StoredReview::files).flat_map(FileChange::paths);
    // The count of rounds is irrelevant if the latest review was of an unrelated change.
    if is_held_up || reviewed.any(|path| changed.contains(path)) {
        result.review_flags = ledger.flag_for_another_round();
    }
    if !result.review_flags.is_empty() && ledger.state() == State::RoundLimit {
        result.notes.push(
            "The round limit is reached, so ask the owner before another round with --max-rounds."
                .to_owned(),
        );
    }
}

/// Adds the change's findings to the result. If one of them holds the change up, this shuts the
/// gate and returns true.
fn add_findings(
    result: &mut GateResult,
    checked: &CheckedChange<'_>,
    matched: MatchedFindings,
) -> Result<bool> {
    let MatchedFindings { findings, finding_matches } = matched;
    let mut open = Vec::new();
    for finding in findings {
        let shown = ShownFinding::from(&finding);
        match (finding_matches[&finding.number].presence, finding.status()) {
            (Presence::Open, Status::Open) => {
                result.findings.push(shown);
                open.push(finding);
            }
            (Presence::Open, Status::Rejected) if finding.details.is_blocking() => {
                result.rejected.push(shown)
            }
            (Presence::Open, _) if finding.follow_up().is_some() => result.follow_ups.push(shown),
            (Presence::RewrittenInBase, Status::Open) => result.notes.push(format!(
                "Open from an earlier change, so it holds nothing up: {}",
                terminal::finding_line(&shown)
            )),
            _ => {}
        }
    }
    if open.is_empty() {
        return Ok(false);
    }
    let gate_settings = checked.settings()?.gate_settings();
    open.retain(|finding| gate_settings.is_held_up_by(finding));
    result.pass &= open.is_empty();
    // The staged change is being checked, so the user may have forgotten to stage a fix.
    if checked.tree.is_none() {
        let unstaged = unstaged_fixes(checked.repo, &open)?;
        result.notes.extend(unstaged_note(&unstaged, &checked.repo.current_directory()));
    }
    Ok(!open.is_empty())
}

/// The files with unstaged edits that could be the fix of an open finding.
pub fn unstaged_fixes(repo: &Repo, findings: &[Finding]) -> Result<Vec<RepoPath>> {
    let open = || findings.iter().filter(|finding| finding.is_open() && !finding.is_in_base);
    if open().next().is_none() {
        return Ok(Vec::new());
    }
    let mut paths = repo.unstaged()?;
    // After `resolve --fixed` the fix may be in any file, even a new one.
    if open().any(|finding| finding.marked_fixed) {
        paths.extend(repo.untracked()?);
    } else {
        paths.retain(|path| open().any(|finding| finding.paths().any(|other| other == path)));
    }
    Ok(paths)
}
