//! `receipt push`: signs what the ledger knows of the branch, and adds it to a remote's receipts.
//!
//! The receipt of a branch, from the ledger.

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
use crate::ledger::covering::{PassLookup, drop_lapsed, renamed_paths, uncovered};
use crate::ledger::matching::FindingMatcher;
use crate::ledger::store::LedgerStore;
use crate::receipt::fetched::{self, Fetched, FetchedReceipts};
use crate::receipt::keys::{self, OwnSignature, Signers};
use crate::receipt::{ReceiptInput, ReviewReceipt};
use crate::reviewer::project::Project;
use crate::sys::{interrupt, own_secrets};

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
    let commits = self::commits(&checked)?;
    let chains = self::chains(store, &checked, &commits)?;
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
    Ok(PushedReceipt { receipt: id, is_new, remote: fetched::shown(&remote), base, gate })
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
    let mut tip = fetched::fetch(repo, &source)?;
    let fetched_receipts =
        FetchedReceipts::read(repo, tip.as_slice(), &receipt.files, &receipt.tree)?;
    let last_word =
        fetched_receipts.signed.into_iter().find(|signed| signed.key == signature.fingerprint);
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
        let now = fetched::fetch(repo, &source)?;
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
            fetched::shown(remote),
            text::one_line(&text::clip(&words, 600))
        ),
        format!("it must let you push {RECEIPTS_REF}; or name another remote, such as your fork"),
    ))
}

/// How many of a branch's newest commits get passes of their own.
const MOST_COMMITS: usize = 200;

/// The change of each commit of the branch, the oldest first. For a merge, that is the whole branch
/// up to it.
pub fn commits<'r>(checked: &CheckedChange<'r>) -> Result<Vec<CheckedChange<'r>>> {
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

/// The chains by which anyone's passes cover the branch.
pub fn chains(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    commits: &[CheckedChange<'_>],
) -> Result<Chains> {
    chains_by(PassLookup { store, checked, reviewer: None }, commits)
}

/// Where the branch does not carry over a rebase or a merge as a whole, each commit's passes are
/// carried and stored, and then make a chain.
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
    // Asked again, so that the receipt has the stored carries that any later push would find.
    lookup.chains(&checked.changes)
}

/// The receipt of the branch. These `chains` cover it.
pub fn make_receipt(
    store: &LedgerStore,
    checked: &CheckedChange<'_>,
    tree: &Oid,
    commits: &[CheckedChange<'_>],
    chains: Chains,
    mut findings: Vec<Finding>,
) -> Result<ReviewReceipt> {
    let mut passes = passes(PassLookup { store, checked, reviewer: None }, commits, chains)?;
    // One member's passes go in even while another's are missing, since a colleague may have those.
    for member in &checked.settings()?.panel() {
        let lookup = PassLookup { store, checked, reviewer: Some(member) };
        passes.extend(self::passes(lookup, commits, chains_by(lookup, commits)?)?);
    }
    let denials = Vec::from_iter(passes.extract_if(.., |pass| pass.is_denial()));
    // What the base has is not for this receipt to say.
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
        scrub: &scrubber(checked.repo)?,
    };
    Ok(input.receipt(Timestamp::now()))
}

/// The passes that cover the branch, and those between its commits. The latter still cover what is
/// left of it once its first commits have been merged.
fn passes(
    lookup: PassLookup<'_>,
    commits: &[CheckedChange<'_>],
    chains: Chains,
) -> Result<Vec<FileResult>> {
    let checked = lookup.checked;
    let mut passes = Vec::from_iter(chains.into_values().flatten());
    let steps = commits.iter().flat_map(|commit| &commit.changes);
    let had: HashSet<_> = HashSet::from_iter(
        steps
            .chain(&checked.changes)
            .flat_map(|change| [(&change.path, &change.old), (&change.path, &change.new)]),
    );
    // A rename holds only with the passes of the file under each of its names.
    let moved: HashSet<_> = renamed_paths(&passes).into_iter().collect();
    let mut around = lookup.passes_around(&checked.changes)?;
    let earlier = earlier_carries(&passes, &around);
    around.retain(|FileResult { change, .. }| {
        change.paths().into_iter().any(|path| moved.contains(path))
            || had.contains(&(change.old_path(), &change.old))
                && had.contains(&(&change.path, &change.new))
    });
    around.extend(earlier);
    drop_lapsed(checked, &mut around)?;
    passes.extend(around);
    Ok(passes)
}

/// The carries that led to those in `passes`. By them, a colleague's finding on the content before
/// an earlier rebase is known to be on this one.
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

/// For each fixed finding, the trees of the branch's commits up to which it would be open.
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
        for (number, own) in &mut trees {
            let is_open = finding_matches
                .get(number)
                .is_some_and(|finding_match| finding_match.presence == Presence::Open);
            own.extend(is_open.then(|| tree.clone()));
        }
    }
    Ok(trees)
}

fn scrubber(repo: &Repo) -> Result<impl Fn(&str) -> String> {
    let mask = own_secrets::mask_with(crate::reviewer::keys::known_secrets(&Project::here()?));
    let mut places = vec![repo.root.clone(), repo.common_dir.clone(), std::env::temp_dir()];
    places.extend(std::env::home_dir().filter(|home| home.parent().is_some()));
    places.sort_by_key(|place| std::cmp::Reverse(place.as_os_str().len()));
    let roots = Roots::new(places.iter().map(|place| place.components().as_path()));
    Ok(move |text: &str| roots.strip(&mask.eagerly(text)))
}
