//! Everything that configures a review: the settings, the team rules and the criteria.
//!
//! A change must not configure its own review. So whatever git tracks is read from the base
//! revision, and an edit to `REVIEW.md` or `.rubber-duck.toml` applies only once it is in the base.
//!
//! Settings:
//! - `settings`: the user's `config.toml` and the repository's `.rubber-duck.toml`.
//! - `signer`: one entry of the `signers` setting.
//! - `default_base`: which change and which base branch a command takes if none is named.
//!
//! What the reviewer is told to look for, all loaded by `load_guidance`:
//! - `team_rules`: the files that a project keeps for agents and review bots, such as `AGENTS.md`.
//!   To read one more tool's file, add a row to `RULE_FILES` in `team_rules/table.rs`.
//! - `criteria`: the `## Review Criteria` sections of skills.
//! - `guidance`: the team rules and the criteria together, and their text in a prompt.
//! - `denied_places`: keeps those that a deny rule matches out of the prompt.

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

/// Loads the team rules and the criteria for a change from `base` to `tree` that touches `paths`.
///
/// `names` chooses the skills whose criteria apply, and `None` means all. The caller must still set
/// `Guidance::room_for_rules`, which depends on the reviewer.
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
