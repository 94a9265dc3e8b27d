//! `receipt show`: fetches the receipts, and finds those that are about one commit's change.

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

/// What `receipt show` prints.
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

/// The receipts for the change that leads to `revision`. If a remote cannot be reached, the
/// receipts that were last fetched from it are used, with a note.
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

/// Where the commit's change starts: at its merge base with `base`. If the commit is already
/// merged, or there is no base, it starts at the first parent.
fn start_of(repo: &Repo, commit: &Oid, base: Option<&Oid>) -> Result<Oid> {
    if let Some(base) = base
        && let Some(fork) = repo.merge_base(base, commit)?
        && fork != *commit
    {
        return Ok(fork);
    }
    repo.commit(&format!("{commit}^"))?.map_or_else(|| repo.empty_tree(), Ok)
}

/// The base branch that a colleague would check this branch against, unless `named` gives one. A
/// remembered `--base` is ignored if it is a commit id, since it would leave out the start of the
/// branch.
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
