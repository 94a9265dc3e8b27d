//! `gate --receipts`: the gate for CI and for colleagues, who do not have the author's ledger.
//!
//! It asks the same two questions as the local gate, but takes the passes and the findings from the
//! signed receipts on the remote. Only the receipts of signers count.

use std::collections::BTreeSet;

use super::panel;
use super::result::{GateResult, UsedReceipt};
use crate::base::error::{Result, refuse};
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::Oid;
use crate::config::settings::Settings;
use crate::finding::Status;
use crate::finding::details::Severity;
use crate::git::Repo;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::covering::chains::Chains;
use crate::ledger::covering::{drop_invalid, linked};
use crate::receipt::fetched::{self, Fetched, FetchedReceipts};
use crate::receipt::keys::Signers;
use crate::receipt::{IgnoredReceipt, ReceiptFinding, SignedReceipt, relevance};
use crate::report::findings::ShownFinding;

/// Fetches the receipts, and checks the branch's whole change. `from` lists more remotes to fetch
/// from, such as a fork.
pub fn check(repo: &Repo, base: &str, from: &[String]) -> Result<GateResult> {
    let (checked, tree) = branch_under_tip(repo, base)?;
    let signers = Signers::of(checked.settings()?, base)?;
    let remotes = repo.remotes_with_receipts(Some(base), from)?;
    let Some((first, others)) = remotes.split_first() else {
        return Err(refuse(
            "this repository has no remote to fetch receipts from",
            "name one with --from URL, or leave out --receipts to use this clone's own reviews",
        ));
    };
    // A failed fetch from the first remote is an error, since a receipt there may have an open
    // finding. For the others it is only a note.
    let tip = fetched::fetch(repo, first)?;
    let mut fetched = Fetched::of(repo, others);
    fetched.tips.extend(tip);
    judge(&checked, &tree, base, signers, fetched)
}

/// The branch's change and its tree. The settings come from the tip of the base branch and not from
/// the merge base, so that branching from an old commit cannot bring back a revoked key.
pub fn branch_under_tip<'r>(repo: &'r Repo, base: &str) -> Result<(CheckedChange<'r>, Oid)> {
    let target = repo.branch(base)?;
    let settings = Settings::of_tip(repo, &repo.named_commit(base)?)?;
    Ok((CheckedChange::of_target(repo, &target)?.under(settings), target.tree))
}

/// Checks the branch against receipts that are already fetched. `tree` is the tree of its last
/// commit.
pub fn judge(
    checked: &CheckedChange<'_>,
    tree: &Oid,
    base: &str,
    signers: Signers,
    Fetched { tips, notes }: Fetched,
) -> Result<GateResult> {
    let mut fetched_receipts = FetchedReceipts::read(checked.repo, &tips, &checked.changes, tree)?;
    let strangers =
        fetched_receipts.signed.extract_if(.., |signed| signers.name_of(&signed.key).is_none());
    fetched_receipts.ignored.extend(strangers.map(|SignedReceipt { id, key, .. }| {
        let why = format!("signed by {key}, which is not in `signers` on {}", text::one_line(base));
        IgnoredReceipt { id, why }
    }));

    // Each pass gets its receipt's position as its `review`, so that a chain leads back to the
    // receipts that it used.
    let numbered = (0..).zip(&fetched_receipts.signed);
    let mut passes = Vec::from_iter(numbered.flat_map(|(at, signed)| signed.receipt.records(at)));
    drop_invalid(checked, &mut passes)?;
    let chains_of = |reviewer: Option<&ReviewerId>| {
        let listed = passes.iter().filter(|pass| pass.counts_for(reviewer));
        linked(checked, &checked.changes, &Vec::from_iter(listed.cloned()))
    };
    let mut chains = chains_of(None)?;
    let cover = panel::cover(checked, &chains, |member| chains_of(Some(member)))?;
    let mut result = GateResult::of_chains(checked, &cover.chains)?;
    chains.extend(cover.chains.clone());
    panel::add_to_result(&mut result, checked, cover)?;
    result.notes.extend(notes);
    add_findings(&mut result, checked, &fetched_receipts.signed, &chains, &signers)?;
    let used = BTreeSet::from_iter(chains.values().flatten().map(|link| link.review as usize));
    result.receipts.extend(used.into_iter().map(|at| &fetched_receipts.signed[at]).map(|signed| {
        UsedReceipt {
            id: signed.id.clone(),
            signer: signers.name_of(&signed.key).unwrap_or_default().to_owned(),
            key: signed.key.clone(),
            reviews: signed.receipt.reviews.clone(),
        }
    }));
    result.ignored_receipts = fetched_receipts.ignored;
    result.notes.extend(signers.notes);
    Ok(result)
}

/// Adds the receipts' findings that apply to this change, and shuts the gate if one of them holds
/// it up.
fn add_findings(
    result: &mut GateResult,
    checked: &CheckedChange<'_>,
    receipts: &[SignedReceipt],
    chains: &Chains,
    signers: &Signers,
) -> Result<()> {
    let gate_settings = checked.settings()?.gate_settings();
    let mut holding_up = BTreeSet::new();
    let mut relevant = relevance::relevant_findings(receipts, &checked.changes, chains);
    // A fixed finding is open again if the branch is back at a tree from before the fix, for
    // instance because somebody dropped the commit with the fix.
    let is_undone = |finding: &ReceiptFinding| {
        checked.tree.as_ref().is_some_and(|tree| finding.open_at.contains(tree))
    };
    for signed in receipts {
        // That does not apply if the same signer has since pushed a receipt for exactly this tree.
        let is_outdated = receipts.iter().any(|other| {
            other.key == signed.key
                && Some(&other.receipt.tree) == checked.tree.as_ref()
                && other.receipt.created > signed.receipt.created
        });
        for finding in
            signed.receipt.findings.iter().filter(|finding| is_undone(finding) && !is_outdated)
        {
            relevant.retain(|(other, listed)| {
                (&other.key, &listed.id, &listed.claim)
                    != (&signed.key, &finding.id, &finding.claim)
            });
            relevant.push((signed, finding));
        }
    }
    for (signed, finding) in relevant {
        let status = if is_undone(finding) { Status::Open } else { finding.outcome };
        let list = match status {
            Status::Open => &mut result.findings,
            Status::Deferred if finding.follow_up.is_some() => &mut result.follow_ups,
            Status::Rejected if finding.severity == Severity::Blocking => &mut result.rejected,
            Status::Fixed | Status::Deferred | Status::Rejected => continue,
        };
        let shown = ShownFinding { status, ..finding.into() };
        if shown.status == Status::Open && gate_settings.needs_answer(&shown.details, shown.late) {
            holding_up.extend(signers.name_of(&signed.key));
        }
        list.push(shown);
    }
    result.pass &= holding_up.is_empty();
    result.notes.extend(holding_up.into_iter().map(|signer| {
        format!("A finding that is open in a receipt by {signer} stays open until they push a newer receipt, or until the file is changed and reviewed in full, with `review --all`.")
    }));
    Ok(())
}
