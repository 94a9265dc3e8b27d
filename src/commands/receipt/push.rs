//! `receipt push`: signs what the ledger knows of the branch, and adds it to a remote's receipts.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::{base_of_branch, make};
use crate::base::error::{Result, refuse};
use crate::base::limits::RECEIPT_BYTES;
use crate::base::text;
use crate::gate::{self, GateResult, receipts};
use crate::git::Repo;
use crate::git::receipts::RECEIPTS_REF;
use crate::ledger::store::Store;
use crate::ledger::tracing::Tracing;
use crate::receipt::ReviewReceipt;
use crate::receipt::key::{self, OwnSignature};
use crate::receipt::shelf::{self, Fetched, Shelf};
use crate::receipt::signers::Signers;
use crate::sys::interrupt;

const ID_LENGTH: usize = 16;
/// An attempt is lost only to another person's push, so this many can push at once.
const MOST_ATTEMPTS: u32 = 30;
const LOCK_WAIT: Duration = Duration::from_millis(100);

pub struct ReceiptRequest<'a> {
    pub remote: Option<&'a str>,
    pub base: Option<&'a str>,
    pub key: Option<&'a Path>,
}

#[derive(Serialize)]
pub struct PushedReceipt {
    /// `None` if the ledger has nothing on this branch to vouch for.
    pub receipt: Option<String>,
    /// The remote did not have it yet.
    pub is_new: bool,
    pub remote: String,
    pub base: String,
    /// What `gate --receipts` now says of the branch, if the user's key is a signer's.
    pub gate: GateResult,
}

pub fn push(repo: &Repo, store: &Store, request: &ReceiptRequest<'_>) -> Result<PushedReceipt> {
    let remote = match request.remote {
        Some(remote) => remote.to_owned(),
        None => repo.push_remote()?.ok_or_else(|| {
            refuse("this repository has no remote", "add one, or name one: `receipt push URL`")
        })?,
    };
    let base = base_of_branch(repo, store, request.base)?
        .ok_or_else(|| refuse("this branch has no known base", "name one with --base REF"))?
        .name;
    let (gated, tree) = receipts::branch_under_tip(repo, &base)?;
    if gated.changes.is_empty() {
        return Err(refuse(
            format!("no commit here changes anything against {}", text::one_line(&base)),
            "commit the reviewed change first, or name an earlier base with --base REF",
        ));
    }
    let commits = make::commits(&gated)?;
    let chains = make::chains(store, &gated, &commits)?;
    let traced = Tracing { store, gated: &gated, wanted: &[] }.run()?;
    let findings = traced.findings.clone();
    let local = gate::check_with(store, &gated, &chains, traced)?;
    let receipt = make::receipt(store, &gated, &tree, &commits, chains, findings)?;
    let mut signers = Signers::of(gated.settings()?, &base)?;
    let mut delivered = None;
    if !receipt.passes.is_empty() || !receipt.denials.is_empty() || !receipt.findings.is_empty() {
        let body = stored_form(&receipt)?;
        let signature = key::sign(repo, request.key, &body)?;
        signers.add_own(&signature.fingerprint, &base);
        delivered = Some(deliver(repo, &remote, &receipt, &body, &signature)?);
    }
    let is_new = delivered.as_ref().is_some_and(|delivered| delivered.is_new);
    let id = delivered.map(|delivered| delivered.id);

    // Colleagues' receipts may cover the rest of the branch, or hold it up.
    let remotes = repo.remotes_with_receipts(Some(&base), &[repo.push_address(&remote)?])?;
    let mut gate = receipts::judge(&gated, &tree, &base, signers, Fetched::of(repo, &remotes))?;
    gate.notes.extend(local.notes);
    Ok(PushedReceipt { receipt: id, is_new, remote: shelf::shown(&remote), base, gate })
}

fn stored_form(receipt: &ReviewReceipt) -> Result<Vec<u8>> {
    let body = serde_json::to_string(receipt)? + "\n";
    if body.len() > RECEIPT_BYTES {
        return Err(refuse(
            format!("the receipt would be larger than {}", text::size(RECEIPT_BYTES)),
            "push one for each part of the branch, with --base at the part's start",
        ));
    }
    Ok(body.into_bytes())
}

/// A receipt that a remote has.
struct Delivered {
    id: String,
    is_new: bool,
}

/// Adds the receipt on top of whatever the remote has, never by force.
fn deliver(
    repo: &Repo,
    remote: &str,
    receipt: &ReviewReceipt,
    body: &[u8],
    signature: &OwnSignature,
) -> Result<Delivered> {
    let id = text::digest(body)[..ID_LENGTH].to_owned();
    let source = repo.push_address(remote)?;
    let mut tip = shelf::fetch(repo, &source)?;
    let shelf = Shelf::read(repo, tip.as_slice(), &receipt.files, &receipt.tree)?;
    let last_word = shelf.signed.into_iter().find(|signed| signed.key == signature.fingerprint);
    if let Some(same) = last_word.filter(|signed| signed.receipt.says_the_same_as(receipt)) {
        return Ok(Delivered { id: same.id, is_new: false });
    }
    let mut words = String::new();
    for _ in 0..MOST_ATTEMPTS {
        let commit = repo.add_receipt(tip.as_ref(), &id, body, &signature.bytes)?;
        let output = repo.push(remote, &commit, RECEIPTS_REF)?;
        if output.status.success() {
            repo.remember_receipts(&source, &commit)?;
            return Ok(Delivered { id, is_new: true });
        }
        words = output.stderr_text();
        let now = shelf::fetch(repo, &source)?;
        if now == tip && !words.contains("lock") {
            break;
        }
        if now == tip {
            interrupt::sleep(LOCK_WAIT);
        }
        tip = now;
    }
    Err(refuse(
        format!(
            "{} did not take the receipt: {}",
            shelf::shown(remote),
            text::one_line(&text::clip(&words, 600))
        ),
        format!("it must let you push {RECEIPTS_REF}; or name another remote, such as your fork"),
    ))
}
