//! `receipt show`: the receipts of one commit's content.

use serde::Serialize;

use crate::base::error::Result;
use crate::change::{Oid, Paths};
use crate::config::default_base;
use crate::config::settings::Settings;
use crate::git::Repo;
use crate::git::refs::Base;
use crate::ledger::store::LedgerStore;
use crate::receipt::fetched::{self, FetchedReceipts};
use crate::receipt::keys::Signers;
use crate::receipt::{IgnoredReceipt, SignedReceipt};

#[derive(Serialize)]
pub struct ShownReceipts {
    /// The newest first.
    pub receipts: Vec<ShownReceipt>,
    pub ignored_receipts: Vec<IgnoredReceipt>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct ShownReceipt {
    /// `None` if the base does not list the key in `signers`.
    pub signer: Option<String>,
    #[serde(flatten)]
    pub signed: SignedReceipt,
}

pub fn show(
    repo: &Repo,
    revision: &str,
    base: Option<&str>,
    from: &[String],
) -> Result<ShownReceipts> {
    let commit = repo.named_commit(revision)?;
    let base = base_of_branch(repo, &LedgerStore::of(repo)?, base)?.map(|base| base.name);
    let base_tip = base.as_deref().map(|name| repo.named_commit(name)).transpose()?;
    let (mut tips, mut notes) = (Vec::new(), Vec::new());
    for remote in repo.remotes_with_receipts(base.as_deref(), from)? {
        match fetched::fetch(repo, &remote) {
            Ok(tip) => tips.extend(tip),
            Err(failure) => {
                notes.push(format!("Newer receipts may be missing: {}", failure.reason));
                tips.extend(repo.fetched_receipts(&remote)?);
            }
        }
    }
    let tree = repo.tree_of(&commit)?;
    let start = start_of(repo, &commit, base_tip.as_ref())?;
    let fetched_receipts = FetchedReceipts::read(
        repo,
        &tips,
        &repo.changes(&start, &tree, &Paths::default())?,
        &tree,
    )?;
    let signers = match base.zip(base_tip) {
        Some((name, tip)) => Signers::of(&Settings::of_tip(repo, &tip)?, &name)?,
        None => Signers::default(),
    };
    let shown = |signed: SignedReceipt| ShownReceipt {
        signer: signers.name_of(&signed.key).map(str::to_owned),
        signed,
    };
    let receipts = fetched_receipts.signed.into_iter().map(shown).collect();
    notes.extend(signers.notes);
    Ok(ShownReceipts { receipts, ignored_receipts: fetched_receipts.ignored, notes })
}

/// Where the commit's branch left the base. For one that has been merged, its first parent.
fn start_of(repo: &Repo, commit: &Oid, base: Option<&Oid>) -> Result<Oid> {
    if let Some(base) = base
        && let Some(fork) = repo.merge_base(base, commit)?
        && fork != *commit
    {
        return Ok(fork);
    }
    repo.commit(&format!("{commit}^"))?.map_or_else(|| repo.empty_tree(), Ok)
}

/// The base that a colleague would check this branch against. A commit that was once given as
/// `--base` is not that, since it leaves out the start of the branch.
pub fn base_of_branch(
    repo: &Repo,
    store: &LedgerStore,
    named: Option<&str>,
) -> Result<Option<Base>> {
    if let Some(name) = named {
        return Ok(Some(Base::named(name)));
    }
    let remembered = store.read()?.branch.base.filter(|name| Oid::parse(name).is_none());
    default_base::behind_branch(repo, remembered.as_deref())
}
