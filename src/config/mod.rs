//! What configures a review: settings, criteria and the project's rules.

pub mod criteria;
pub mod default_base;
pub mod denied_places;
pub mod guidance;
pub mod settings;
pub mod signer;
mod team_rules;

use self::denied_places::DeniedPlaces;
use self::guidance::Guidance;
use self::team_rules::reading;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::Oid;
use crate::git::Repo;

/// For the change of `paths` that gave `tree`. `names` picks some skills; `None` is all. The caller
/// sets the room for the rules, which depends on the reviewer.
pub fn load_guidance(
    repo: &Repo,
    base: &Oid,
    tree: &Oid,
    paths: &[&RepoPath],
    names: Option<&[String]>,
    denied: DeniedPlaces<'_>,
) -> Result<Guidance> {
    let (criteria, mut notes) = criteria::collect(repo, base, tree, paths, names, denied)?;
    let rules = reading::collect(repo, base, paths, denied, &mut notes)?;
    Ok(Guidance { criteria, rules, notes, ..Guidance::default() })
}
