//! `receipt push`: makes the branch's receipt from the ledger, signs it, and adds it to a remote's
//! receipts.
//!
//! It then checks the branch as `gate --receipts` would, so that the user learns at once what CI
//! will say. [`push`] has the steps, [`make_receipt`] chooses what goes into the receipt, and
//! [`deliver`] sends it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::show::base_of_branch;
use crate::base::error::{Result, refuse};
use crate::base::limits::RECEIPT_BYTES;
use crate::base::roots::Roots;
use crate::base::text;
use crate::change::Oid;
use crate::finding::matching::Presence;
use crate::finding::{Finding, FindingId};
use crate::gate::result::GateResult;
use crate::gate::{self, receipts};
use crate::git::Repo;
use crate::git::history::BranchCommit;
use crate::git::receipts::RECEIPTS_REF;
use crate::ledger::FileResult;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::covering::chains::Chains;
use crate::ledger::covering::{PassLookup, drop_invalid, renamed_paths, uncovered};
use crate::ledger::matching::FindingMatcher;
use crate::ledger::store::LedgerStore;
use crate::receipt::fetched::{self, Fetched, FetchedReceipts};
use crate::receipt::keys::{self, OwnSignature, Signers};
use crate::receipt::{ReceiptInput, ReviewReceipt};
use crate::reviewer::project::Project;
use crate::sys::{interrupt, own_secrets};

/// A receipt's id is this many characters of the digest of its text.
const ID_LENGTH: usize = 16;
/// How often the push is tried. It is tried again only after losing to another person's push, so
/// this many people can push at once.
const MOST_ATTEMPTS: u32 = 30;
/// How long to wait when another push has locked the remote's ref.
const LOCK_WAIT: Duration = Duration::from_millis(100);

/// A receipt has the passes of single commits for at most this many of the branch's newest commits.
const MOST_COMMITS: usize = 200;

/// The arguments of `receipt push`. `None` means the default.
pub struct ReceiptRequest<'a> {
    pub remote: Option<&'a str>,
    pub base: Option<&'a str>,
    pub key: Option<&'a Path>,
}

#[derive(Serialize)]
pub struct PushedReceipt {
    /// The receipt's id. `None` if the ledger has nothing about this branch to sign.
    pub receipt: Option<String>,
    /// The remote did not have this receipt yet.
    pub is_new: bool,
    pub remote: String,
    pub base: String,
    /// What `gate --receipts` says of the branch after the push, assuming that the user is a
    /// signer.
    pub gate: GateResult,
}

/// A receipt that a remote has.
struct Delivered {
    id: String,
    is_new: bool,
}

pub fn push(
    repo: &Repo,
    store: &LedgerStore,
    request: &ReceiptRequest<'_>,
) -> Result<PushedReceipt> {
    let remote = match request.remote {
        Some(remote) => remote.to_owned(),
        None => repo.push_remote()?.ok_or_else(|| {
            refuse("this repository has no remote", "add one, or name one: `receipt push URL`")
        })?,
    };
    let base = base_of_branch(repo, store, request.base)?
        .ok_or_else(|| refuse("this branch has no known base", "name one with --base REF"))?
        .name;
    let (checked, tree) = receipts::branch_under_tip(repo, &base)?;
    if checked.changes.is_empty() {
        return Err(refuse(
            format!("no commit here changes anything against {}", text::one_line(&base)),
            "commit the reviewed change first, or name an earlier base with --base REF",
        ));
    }
    let commits = changes_of_commits(&checked)?;
    let chains = chains_by(PassLookup { store, checked: &checked, reviewer: None }, &commits)?;
    let matched = FindingMatcher { store, checked: &checked, wanted: &[] }.run()?;
    let findings = matched.findings.clone();
    let local = gate::check_with(store, &checked, &chains, matched)?;
    let receipt = make_receipt(store, &checked, &tree, &commits, chains, findings)?;
    let mut signers = Signers::of(checked.settings()?, &base)?;
    let mut delivered = None;
    if !receipt.passes.is_empty() || !receipt.denials.is_empty() || !receipt.findings.is_empty() {
        let body = stored_form(&receipt)?;
        let signature = keys::sign(repo, request.key, &body)?;
        signers.add_own(&signature.fingerprint, &base);
        delivered = Some(deliver(repo, &remote, &receipt, &body, &signature)?);
    }
    let is_new = delivered.as_ref().is_some_and(|delivered| delivered.is_new);
    let id = delivered.map(|delivered| delivered.id);

    // Colleagues' receipts may cover the rest of the branch, or hold it up.
    let remotes = repo.remotes_with_receipts(Some(&base), &[repo.push_address(&remote)?])?;
    let mut gate = receipts::judge(&checked, &tree, &base, signers, Fetched::of(repo, &remotes))?;
    gate.notes.extend(local.notes);
    Ok(PushedReceipt { receipt: id, is_new, remote: fetched::without_login(&remote), base, gate })
}

/// The bytes that are signed and pushed.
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

/// Adds the receipt on top of the remote's receipts, and never pushes by force. Nothing is pushed
/// if this signer's newest receipt for the change already says the same.
fn deliver(
    repo: &Repo,
    remote: &str,
    receipt: &ReviewReceipt,
    body: &[u8],
    signature: &OwnSignature,
) -> Result<Delivered> {
    let id = text::digest(body)[..ID_LENGTH].to_owned();
    let source = repo.push_address(remote)?;
    let mut tip = fetched::fetch(repo, &source)?;
    let fetched_receipts =
        FetchedReceipts::read(repo, tip.as_slice(), &receipt.files, &receipt.tree)?;
    let newest =
        fetched_receipts.signed.into_iter().find(|signed| signed.key == signature.fingerprint);
    if let Some(same) = newest.filter(|signed| signed.receipt.says_the_same_as(receipt)) {
        return Ok(Delivered { id: same.id, is_new: false });
    }
    let mut stderr = String::new();
    for _ in 0..MOST_ATTEMPTS {
        let commit = repo.add_receipt(tip.as_ref(), &id, body, &signature.bytes)?;
        let output = repo.push(remote, &commit, RECEIPTS_REF)?;
        if output.status.success() {
            repo.remember_receipts(&source, &commit)?;
            return Ok(Delivered { id, is_new: true });
        }
        stderr = output.stderr_text();
        let now = fetched::fetch(repo, &source)?;
        // If the ref has not moved and was not locked, no other push was in the way, and trying
        // again would not help.
        if now == tip && !stderr.contains("lock") {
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
            fetched::without_login(remote),
            text::one_line(&text::clip(&stderr, 600))
        ),
        format!("it must let you push {RECEIPTS_REF}; or name another remote, such as your fork"),
    ))
}

/// The change of each commit of the branch, the oldest first. The change of a merge commit is the
/// whole branch up to that commit.
fn changes_of_commits<'r>(checked: &CheckedChange<'r>) -> Result<Vec<CheckedChange<'r>>> {
    let (repo, base) = (checked.repo, checked.base()?);
    let mut commits = Vec::new();
    for BranchCommit { id, tree, parents } in
        repo.first_parents(base, checked.tip()?, MOST_COMMITS)?
    {
        let start = match parents.as_slice() {
            [parent] => Some(parent.clone()),
            _ => repo.merge_base(base, &id)?,
        };
        commits.extend(start.map(|start| CheckedChange::between(repo, &start, &tree)).transpose()?);
    }
    Ok(commits)
}

/// The chains of passes that cover the branch.
///
/// After a rebase or a merge, a file's change over the whole branch may not carry although each
/// commit's change does. Looking up each commit's passes carries and stores them, and they can then
/// form a chain.
fn chains_by(lookup: PassLookup<'_>, commits: &[CheckedChange<'_>]) -> Result<Chains> {
    let checked = lookup.checked;
    let chains = lookup.chains(&checked.changes)?;
    let left = uncovered(&checked.changes, &chains);
    if left.is_empty() && chains.values().flatten().all(|link| link.carried_from.is_none()) {
        return Ok(chains);
    }
    let paths: HashSet<_> = left.iter().map(|change| &change.path).collect();
    for commit in commits {
        if commit.changes.iter().any(|change| paths.contains(&change.path)) {
            PassLookup { checked: commit, ..lookup }.chains(&commit.changes)?;
        }
    }
    // The second lookup finds the carried passes as they were stored, so that a later push makes
    // the same receipt.
    lookup.chains(&checked.changes)
}

/// The receipt of the branch, not yet signed. `chains` are those that the passes of all reviewers
/// make for it.
fn make_receipt(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    tree: &Oid,
    commits: &[CheckedChange<'_>],
    chains: Chains,
    mut findings: Vec<Finding>,
) -> Result<ReviewReceipt> {
    let mut passes =
        passes_to_publish(PassLookup { store, checked, reviewer: None }, commits, chains)?;
    // One member's passes go in even if another's are missing, since a colleague may have those.
    for member in &checked.settings()?.panel() {
        let lookup = PassLookup { store, checked, reviewer: Some(member) };
        passes.extend(passes_to_publish(lookup, commits, chains_by(lookup, commits)?)?);
    }
    let denials = Vec::from_iter(passes.extract_if(.., |pass| pass.is_denial()));
    // A defect that the base already has is not part of this change.
    findings.retain(|finding| !finding.is_in_base);
    let input = ReceiptInput {
        base: checked.base()?,
        tree,
        files: &checked.changes,
        reviews: &store.reviews_of(&passes)?,
        findings: &findings,
        open_at: &open_at(store, checked, &findings)?,
        passes: &passes,
        denials: &denials,
        scrub: &text_scrubber(checked.repo)?,
    };
    Ok(input.receipt(Timestamp::now()))
}

/// The passes that cover the branch, and the passes between the versions that its commits have. The
/// latter still cover the rest of the branch once its first commits have been merged.
fn passes_to_publish(
    lookup: PassLookup<'_>,
    commits: &[CheckedChange<'_>],
    chains: Chains,
) -> Result<Vec<FileResult>> {
    let checked = lookup.checked;
    let mut passes = Vec::from_iter(chains.into_values().flatten());
    let steps = commits.iter().flat_map(|commit| &commit.changes);
    let on_branch: HashSet<_> = HashSet::from_iter(
        steps
            .chain(&checked.changes)
            .flat_map(|change| [(&change.path, &change.old), (&change.path, &change.new)]),
    );
    // A renamed file is covered only together with its passes under each of its names.
    let moved: HashSet<_> = renamed_paths(&passes).into_iter().collect();
    let mut around = lookup.passes_around(&checked.changes)?;
    let earlier = earlier_carries(&passes, &around);
    around.retain(|FileResult { change, .. }| {
        change.paths().into_iter().any(|path| moved.contains(path))
            || on_branch.contains(&(change.old_path(), &change.old))
                && on_branch.contains(&(&change.path, &change.new))
    });
    around.extend(earlier);
    drop_invalid(checked, &mut around)?;
    passes.extend(around);
    Ok(passes)
}

/// The passes in `known` from earlier rebases, which led to the carried ones in `passes`. They link
/// the versions of a file across those rebases, so a colleague's finding from before them is still
/// matched to this change.
fn earlier_carries(passes: &[FileResult], known: &[FileResult]) -> Vec<FileResult> {
    let mut others = Vec::from_iter(known.iter().filter(|pass| pass.carried_from.is_some()));
    let mut origins = Vec::from_iter(passes.iter().filter_map(|pass| pass.carried_from.as_ref()));
    let mut earlier = Vec::new();
    while let Some(origin) = origins.pop() {
        for pass in others.extract_if(.., |pass| pass.change.outcome() == origin.outcome()) {
            origins.extend(&pass.carried_from);
            earlier.push(pass.clone());
        }
    }
    earlier
}

/// For each fixed finding, the trees of the branch's commits at which it is still open. If somebody
/// drops the commit with the fix, the gate recognises the tree and counts the finding as open.
fn open_at(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    findings: &[Finding],
) -> Result<HashMap<FindingId, Vec<Oid>>> {
    let (repo, base) = (checked.repo, checked.base()?);
    let fixed = findings.iter().filter(|finding| finding.is_fixed);
    let mut trees = HashMap::from_iter(fixed.map(|finding| (finding.number, Vec::new())));
    if trees.is_empty() {
        return Ok(trees);
    }
    for BranchCommit { id, tree, .. } in repo.first_parents(base, checked.tip()?, MOST_COMMITS)? {
        let Some(start) = repo.merge_base(base, &id)? else { continue };
        let finding_matches = FindingMatcher {
            store,
            checked: &CheckedChange::pushed(repo, &start, &id)?,
            wanted: &[],
        }
        .run()?
        .finding_matches;
        for (number, open_trees) in &mut trees {
            let is_open = finding_matches
                .get(number)
                .is_some_and(|finding_match| finding_match.presence == Presence::Open);
            open_trees.extend(is_open.then(|| tree.clone()));
        }
    }
    Ok(trees)
}

/// A function that takes secrets and local paths out of a text, since a receipt is published.
fn text_scrubber(repo: &Repo) -> Result<impl Fn(&str) -> String> {
    let mask = own_secrets::mask_with(crate::reviewer::keys::known_secrets(&Project::here()?));
    let mut places = vec![repo.root.clone(), repo.common_dir.clone(), std::env::temp_dir()];
    places.extend(std::env::home_dir().filter(|home| home.parent().is_some()));
    places.sort_by_key(|place| std::cmp::Reverse(place.as_os_str().len()));
    let roots = Roots::new(places.iter().map(|place| place.components().as_path()));
    Ok(move |text: &str| roots.strip(&mask.eagerly(text)))
}
