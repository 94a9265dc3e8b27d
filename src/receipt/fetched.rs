//! The fetched receipts that bear on one change, each with its signature checked.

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

/// The last commit of each remote's receipts, and a note on each remote that failed.
#[derive(Default)]
pub struct Fetched {
    pub tips: Vec<Oid>,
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

#[derive(Default)]
pub struct FetchedReceipts {
    /// The newest first. Whether a key is a signer's is left to the caller.
    pub signed: Vec<SignedReceipt>,
    /// Those that cannot be read are here whatever they are about, since nobody can tell.
    pub ignored: Vec<IgnoredReceipt>,
}

impl FetchedReceipts {
    /// Reads the receipts in `tips` that bear on `changes`, and those of exactly `tree`.
    pub fn read(repo: &Repo, tips: &[Oid], changes: &[FileChange], tree: &Oid) -> Result<Self> {
        let paths: HashSet<_> = changes.iter().map(|change| &change.path).collect();
        let mut fetched = Self::default();
        let (mut candidates, mut seen) = (Vec::new(), HashSet::new());
        for tip in tips {
            repo.visit_receipts(tip, |files, body| {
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

/// Fetches a remote's receipts. An address may hold a password, so no message repeats it.
pub fn fetch(repo: &Repo, remote: &str) -> Result<Option<Oid>> {
    repo.fetch_receipts(remote).map_err(|failure| {
        let mut failure = failure.context(format!("cannot fetch from {}", shown(remote)));
        failure.hint.get_or_insert("check that `git fetch` works there with no prompt".into());
        failure
    })
}

/// A remote's name, or its address without the user and the password.
pub fn shown(remote: &str) -> String {
    let without_login = remote
        .split_once("://")
        .and_then(|(scheme, rest)| Some(format!("{scheme}://{}", rest.rsplit_once('@')?.1)));
    text::one_line(without_login.as_deref().unwrap_or(remote))
}

/// The fingerprint of the key that signed the receipt, or why there is none.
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
