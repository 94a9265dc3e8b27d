//! Fetches receipts from remotes, picks those that are relevant to a change, and checks their
//! signatures.
//!
//! A remote has the receipts of all branches, and checking a signature starts `ssh-keygen`. So the
//! receipts are parsed and filtered first, and only the relevant ones are verified.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::{IgnoredReceipt, NAMESPACE, ReviewReceipt, SignedReceipt, relevance};
use crate::base::error::Result;
use crate::base::limits::{RECEIPT_BYTES, SIGNATURE_BYTES};
use crate::base::text;
use crate::change::{FileChange, Oid};
use crate::git::Repo;
use crate::git::receipts::ReceiptFiles;
use crate::sys::signature;

/// The result of fetching from several remotes, of which some may fail.
#[derive(Default)]
pub struct Fetched {
    /// The newest commit of each remote's ref of receipts.
    pub tips: Vec<Oid>,
    /// One message for each remote that failed.
    pub notes: Vec<String>,
}

impl Fetched {
    pub fn of(repo: &Repo, remotes: &[String]) -> Self {
        let mut fetched = Self::default();
        for remote in remotes {
            match fetch(repo, remote) {
                Ok(tip) => fetched.tips.extend(tip),
                Err(failure) => fetched.notes.push(text::one_line(&failure.reason)),
            }
        }
        fetched
    }
}

/// The receipts that are relevant to one change.
#[derive(Default)]
pub struct FetchedReceipts {
    /// Those with a valid signature, the newest first. The caller must still check that each key is
    /// a signer's.
    pub signed: Vec<SignedReceipt>,
    /// Those that are not accepted. A receipt that cannot be parsed is always listed, since nobody
    /// can tell which change it is about.
    pub ignored: Vec<IgnoredReceipt>,
}

impl FetchedReceipts {
    /// Reads the receipts in the commits `tips` that are relevant to `changes`, and those that were
    /// made for exactly `tree`.
    pub fn read(repo: &Repo, tips: &[Oid], changes: &[FileChange], tree: &Oid) -> Result<Self> {
        let paths: HashSet<_> = changes.iter().map(|change| &change.path).collect();
        let mut fetched = Self::default();
        let (mut candidates, mut seen) = (Vec::new(), HashSet::new());
        for tip in tips {
            repo.visit_receipts(tip, |files, body| {
                // Several remotes may have the same receipt.
                if !seen.insert((files.body.clone(), files.signature.clone())) {
                    return;
                }
                let oversized = || format!("missing, or larger than {}", text::size(RECEIPT_BYTES));
                let parsed = body.ok_or_else(oversized);
                match parsed.and_then(|body| Ok((ReviewReceipt::parse(&body)?, body))) {
                    Ok((receipt, body)) => {
                        let shares_a_path = |file: &FileChange| {
                            file.paths().into_iter().any(|at| paths.contains(at))
                        };
                        if receipt.tree == *tree || receipt.changes().any(shares_a_path) {
                            candidates.push((files, body, receipt));
                        }
                    }
                    Err(why) => fetched.ignore(&files, why),
                }
            })?;
        }
        let receipts = Vec::from_iter(candidates.iter().map(|(_, _, receipt)| receipt));
        let relevance = relevance::which_are_relevant(&receipts, changes);
        for ((files, body, receipt), is_relevant) in candidates.into_iter().zip(relevance) {
            if is_relevant || receipt.tree == *tree {
                match signing_key(repo, &files, &body)? {
                    Ok(key) => fetched.signed.push(SignedReceipt { id: files.id, key, receipt }),
                    Err(why) => fetched.ignore(&files, why.to_owned()),
                }
            }
        }
        fetched.signed.sort_by_key(|signed| Reverse(signed.receipt.created));
        Ok(fetched)
    }

    fn ignore(&mut self, files: &ReceiptFiles, why: String) {
        self.ignored.push(IgnoredReceipt { id: files.id.clone(), why });
    }
}

/// Fetches a remote's receipts, and returns their newest commit if there are any. A URL may contain
/// a password, so the error gives the remote only as [`without_login`] does.
pub fn fetch(repo: &Repo, remote: &str) -> Result<Option<Oid>> {
    repo.fetch_receipts(remote).map_err(|failure| {
        let mut failure = failure.context(format!("cannot fetch from {}", without_login(remote)));
        failure.hint.get_or_insert("check that `git fetch` works there with no prompt".into());
        failure
    })
}

/// A remote as it may be printed: its name, or its URL without the user and the password.
pub fn without_login(remote: &str) -> String {
    let without_login = remote
        .split_once("://")
        .and_then(|(scheme, rest)| Some(format!("{scheme}://{}", rest.rsplit_once('@')?.1)));
    text::one_line(without_login.as_deref().unwrap_or(remote))
}

/// The fingerprint of the key that signed the receipt. The inner error says why the receipt has no
/// valid signature, and the outer one that it could not be checked.
fn signing_key(
    repo: &Repo,
    files: &ReceiptFiles,
    body: &[u8],
) -> Result<Result<String, &'static str>> {
    if files.signature.is_none() {
        return Ok(Err("unsigned"));
    }
    let stored = repo.blobs_up_to(SIGNATURE_BYTES, files.signature.as_slice())?.pop().flatten();
    let key = signature::signed_by(NAMESPACE, body, &stored.unwrap_or_default())?;
    Ok(key.ok_or("damaged (its signature does not fit it)"))
}
