//! The receipt of a branch, from the ledger.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::base::error::Result;
use crate::base::roots::Roots;
use crate::change::Oid;
use crate::finding::rule::Presence;
use crate::finding::{Finding, FindingId};
use crate::git::Repo;
use crate::git::history::BranchCommit;
use crate::ledger::FileRecord;
use crate::ledger::coverage::Chains;
use crate::ledger::covering::lapsed::drop_lapsed;
use crate::ledger::covering::{Covering, renamed_paths, uncovered};
use crate::ledger::gated::Gated;
use crate::ledger::store::Store;
use crate::ledger::tracing::Tracing;
use crate::receipt::ReviewReceipt;
use crate::receipt::making::Vouching;
use crate::reviewer::keys;
use crate::reviewer::project::Project;
use crate::sys::own_secrets;

/// How many of a branch's newest commits get passes of their own.
const MOST_COMMITS: usize = 200;

/// The change of each commit of the branch, the oldest first. For a merge, that is the whole branch
/// up to it.
pub fn commits<'r>(gated: &Gated<'r>) -> Result<Vec<Gated<'r>>> {
    let (repo, base) = (gated.repo, gated.base()?);
    let mut commits = Vec::new();
    for BranchCommit { id, tree, parents } in
        repo.first_parents(base, gated.tip()?, MOST_COMMITS)?
    {
        let start = match parents.as_slice() {
            [parent] => Some(parent.clone()),
            _ => repo.merge_base(base, &id)?,
        };
        commits.extend(start.map(|start| Gated::between(repo, &start, &tree)).transpose()?);
    }
    Ok(commits)
}

/// The chains by which anyone's passes cover the branch.
pub fn chains(store: &Store, gated: &Gated<'_>, commits: &[Gated<'_>]) -> Result<Chains> {
    chains_by(Covering { store, gated, reviewer: None }, commits)
}

/// Where the branch does not carry over a rebase or a merge as a whole, each commit's passes are
/// carried and stored, and then make a chain.
fn chains_by(covering: Covering<'_>, commits: &[Gated<'_>]) -> Result<Chains> {
    let gated = covering.gated;
    let chains = covering.chains(&gated.changes)?;
    let left = uncovered(&gated.changes, &chains);
    if left.is_empty() && chains.values().flatten().all(|link| link.carried_from.is_none()) {
        return Ok(chains);
    }
    let paths: HashSet<_> = left.iter().map(|change| &change.path).collect();
    for commit in commits {
        if commit.changes.iter().any(|change| paths.contains(&change.path)) {
            Covering { gated: commit, ..covering }.chains(&commit.changes)?;
        }
    }
    // Asked again, so that the receipt has the stored carries that any later push would find.
    covering.chains(&gated.changes)
}

/// The receipt of the branch. These `chains` cover it.
pub fn receipt(
    store: &Store,
    gated: &Gated<'_>,
    tree: &Oid,
    commits: &[Gated<'_>],
    chains: Chains,
    mut findings: Vec<Finding>,
) -> Result<ReviewReceipt> {
    let mut passes = passes(Covering { store, gated, reviewer: None }, commits, chains)?;
    // One member's passes go in even while another's are missing, since a colleague may have those.
    for member in &gated.settings()?.panel() {
        let covering = Covering { store, gated, reviewer: Some(member) };
        passes.extend(self::passes(covering, commits, chains_by(covering, commits)?)?);
    }
    let denials = Vec::from_iter(passes.extract_if(.., |pass| pass.is_denial()));
    // What the base has is not for this receipt to say.
    findings.retain(|finding| !finding.is_in_base);
    let vouching = Vouching {
        base: gated.base()?,
        tree,
        files: &gated.changes,
        reviews: &store.reviews_of(&passes)?,
        findings: &findings,
        open_at: &open_at(store, gated, &findings)?,
        passes: &passes,
        denials: &denials,
        scrub: &scrubber(gated.repo)?,
    };
    Ok(vouching.receipt(Timestamp::now()))
}

/// The passes that cover the branch, and those between its commits. The latter still cover what is
/// left of it once its first commits have been merged.
fn passes(
    covering: Covering<'_>,
    commits: &[Gated<'_>],
    chains: Chains,
) -> Result<Vec<FileRecord>> {
    let gated = covering.gated;
    let mut passes = Vec::from_iter(chains.into_values().flatten());
    let steps = commits.iter().flat_map(|commit| &commit.changes);
    let had: HashSet<_> = HashSet::from_iter(
        steps
            .chain(&gated.changes)
            .flat_map(|change| [(&change.path, &change.old), (&change.path, &change.new)]),
    );
    // A rename holds only with the passes of the file under each of its names.
    let moved: HashSet<_> = renamed_paths(&passes).into_iter().collect();
    let mut around = covering.passes_around(&gated.changes)?;
    let earlier = earlier_carries(&passes, &around);
    around.retain(|FileRecord { change, .. }| {
        change.paths().into_iter().any(|path| moved.contains(path))
            || had.contains(&(change.old_path(), &change.old))
                && had.contains(&(&change.path, &change.new))
    });
    around.extend(earlier);
    drop_lapsed(gated, &mut around)?;
    passes.extend(around);
    Ok(passes)
}

/// The carries that led to those in `passes`. By them, a colleague's finding on the content before
/// an earlier rebase is known to be on this one.
fn earlier_carries(passes: &[FileRecord], known: &[FileRecord]) -> Vec<FileRecord> {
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
    store: &Store,
    gated: &Gated<'_>,
    findings: &[Finding],
) -> Result<HashMap<FindingId, Vec<Oid>>> {
    let (repo, base) = (gated.repo, gated.base()?);
    let fixed = findings.iter().filter(|finding| finding.is_fixed);
    let mut trees = HashMap::from_iter(fixed.map(|finding| (finding.number, Vec::new())));
    if trees.is_empty() {
        return Ok(trees);
    }
    for BranchCommit { id, tree, .. } in repo.first_parents(base, gated.tip()?, MOST_COMMITS)? {
        let Some(start) = repo.merge_base(base, &id)? else { continue };
        let traces =
            Tracing { store, gated: &Gated::pushed(repo, &start, &id)?, wanted: &[] }.run()?.traces;
        for (number, own) in &mut trees {
            let is_open = traces.get(number).is_some_and(|trace| trace.presence == Presence::Open);
            own.extend(is_open.then(|| tree.clone()));
        }
    }
    Ok(trees)
}

fn scrubber(repo: &Repo) -> Result<impl Fn(&str) -> String> {
    let mask = own_secrets::mask_with(keys::known_secrets(&Project::here()?));
    let mut places = vec![repo.root.clone(), repo.common_dir.clone(), std::env::temp_dir()];
    places.extend(std::env::home_dir().filter(|home| home.parent().is_some()));
    places.sort_by_key(|place| std::cmp::Reverse(place.as_os_str().len()));
    let roots = Roots::new(places.iter().map(|place| place.components().as_path()));
    Ok(move |text: &str| roots.strip(&mask.eagerly(text)))
}
