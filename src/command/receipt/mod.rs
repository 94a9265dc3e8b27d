//! Receipts, which take a pass from the author's clone to colleagues and to CI.

pub mod key;
mod make;
pub mod push;
pub mod shelf;
pub mod show;
pub mod signers;

use super::base;
use super::store::Store;
use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::git::Repo;
use crate::git::base::Base;

/// A signature made for any other purpose, such as a commit's, is none for a receipt.
const NAMESPACE: &str = "rubber-duck-receipt";

/// The base that a colleague would check this branch against. A commit that was once given as
/// `--base` is not that, since it leaves out the start of the branch.
fn base_of_branch(repo: &Repo, store: &Store, named: Option<&str>) -> Result<Option<Base>> {
    if let Some(name) = named {
        return Ok(Some(Base::named(name)));
    }
    let remembered = store.read()?.branch.base.filter(|name| Oid::parse(name).is_none());
    base::behind_branch(repo, remembered.as_deref())
}
