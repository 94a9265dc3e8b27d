//! `gate --receipts`: the local gate's rules, with signed receipts in place of the ledger.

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
use crate::ledger::covering::{drop_lapsed, linked};
use crate::receipt::fetched::{self, Fetched, FetchedReceipts};
use crate::receipt::keys::Signers;
use crate::receipt::{IgnoredReceipt, ReceiptFinding, SignedReceipt, relevance};
use crate::report::findings::ShownFinding;

/// Checks the branch's whole change. `from` are further remotes to ask, such as a fork.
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
    // The first must answer, since a receipt there may hold an open finding.
    let tip = fetched::fetch(repo, first)?;
    let mut fetched = Fetched::of(repo, others);
    fetched.tips.extend(tip);
    judge(&checked, &tree, base, signers, fetched)
}

/// The branch's change and its tree, under the settings at the tip of `base`, so that an old branch
/// point brings back no revoked key.
pub fn branch_under_tip<'r>(repo: &'r Repo, base: &str) -> Result<(CheckedChange<'r>, Oid)> {
    let target = repo.branch(base)?;
    let settings = Settings::of_tip(repo, &repo.named_commit(base)?)?;
    Ok((CheckedChange::of_target(repo, &target)?.under(settings), target.tree))
}

/// What the fetched receipts say of the branch, whose content is `tree`.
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

    let numbered = (0..).zip(&fetched_receipts.signed);
    let mut passes = Vec::from_iter(numbered.flat_map(|(at, signed)| signed.receipt.records(at)));
    drop_lapsed(checked, &mut passes)?;
    let chains_of = |reviewer: Option<&ReviewerId>| {
        let own = passes.iter().filter(|pass| pass.counts_for(reviewer));
        linked(checked, &checked.changes, &Vec::from_iter(own.cloned()))
    };
    let mut chains = chains_of(None)?;
    let cover = panel::cover(checked, &chains, |member| chains_of(Some(member)))?;
    let mut result = GateResult::of_chains(checked, &cover.chains)?;
    chains.extend(cover.chains.clone());
    panel::add(&mut result, checked, cover)?;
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

fn add_findings(
    result: &mut GateResult,
    checked: &CheckedChange<'_>,
    receipts: &[SignedReceipt],
    chains: &Chains,
    signers: &Signers,
) -> Result<()> {
    let policy = checked.settings()?.policy();
    let mut holding_up = BTreeSet::new();
    let mut standing = relevance::standing_findings(receipts, &checked.changes, chains);
    let is_undone = |finding: &ReceiptFinding| {
        checked.tree.as_ref().is_some_and(|tree| finding.open_at.contains(tree))
    };
    for signed in receipts {
        // A receipt of just this content is the signer's newer word.
        let is_outdated = receipts.iter().any(|other| {
            other.key == signed.key
                && Some(&other.receipt.tree) == checked.tree.as_ref()
                && other.receipt.created > signed.receipt.created
        });
        for finding in
            signed.receipt.findings.iter().filter(|finding| is_undone(finding) && !is_outdated)
        {
            standing.retain(|(other, own)| {
                (&other.key, &own.id, &own.claim) != (&signed.key, &finding.id, &finding.claim)
            });
            standing.push((signed, finding));
        }
    }
    for (signed, finding) in standing {
        let status = if is_undone(finding) { Status::Open } else { finding.outcome };
        let list = match status {
            Status::Open => &mut result.findings,
            Status::Deferred if finding.follow_up.is_some() => &mut result.follow_ups,
            Status::Rejected if finding.severity == Severity::Blocking => &mut result.rejected,
            Status::Fixed | Status::Deferred | Status::Rejected => continue,
        };
        let shown = ShownFinding { status, ..finding.into() };
        if shown.status == Status::Open && policy.needs_answer(&shown.details, shown.late) {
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
