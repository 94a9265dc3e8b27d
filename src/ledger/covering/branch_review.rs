//! Lets a converged review of a whole branch cover the commit or the push that brings the reviewed
//! files.
//!
//! Say that a branch has taken a file from A to B. You stage a fix, which makes it C, and `review
//! --base main` gives A to C a pass. The commit of that fix is B to C, for which there is no pass.
//! It is covered all the same, because the branch ends up exactly as it was reviewed. That is true
//! only while the branch has the same merge base, so this cover is never stored, and is never a
//! link in a chain.
//!
//! The fix may also *take back* the branch's edit, so that C is A again. The file is then no part
//! of the reviewed change, and has no pass at all, but its commit is covered too.
//!
//! The ledger has many reviews of branches, and nearly all are of other work. They are sifted in
//! three steps:
//!
//! 1. Without git. If no pass ends at C, a review can cover the file only by having taken its edit
//!    back. Only recent reviews are considered for that.
//! 2. Two calls of git find the reviews that had a file at the version that the change brings.
//! 3. Those reviews are checked one by one.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::chains::Chains;
use super::{PassLookup, drop_invalid, linked};
use crate::base::error::Result;
use crate::change::target::{Source, Target};
use crate::change::{FileChange, Oid};
use crate::ledger::FileResult;
use crate::ledger::checked_change::{CheckedChange, Landing};

/// How many reviews are tried for one file, the latest first. Without a bound, a revert to a version
/// that many reviews have seen would take calls of git for each of them.
const MOST_TRIED: usize = 3;
/// How many of the latest reviews count as recent. So does any review that was made when the branch
/// had the same last commit as the change that is being checked.
const RECENT: usize = 3;

/// A state of a branch that one or more converged reviews saw.
struct ReviewedBranch<'a> {
    /// The base branch, of which `base` was the merge base.
    base_name: &'a str,
    base: &'a Oid,
    tree: &'a Oid,
    /// The branch's last commit at the time. `tree` may have had staged edits on top of it.
    tip: Option<&'a Oid>,
    /// Whether it may cover a file whose edit was taken back: it is recent, and `may_take_back`.
    can_take_back: bool,
}

/// A file's change that a reviewed branch may cover, since it brings the file to the reviewed
/// version, or in a push beyond it.
struct Candidate<'a> {
    change: &'a FileChange,
    /// What the reviewed branch did to the file. The two versions are equal if it took its edit
    /// back.
    reviewed: FileChange,
    /// In a push, the passes of the commits on top of the reviewed version.
    later: Vec<FileResult>,
    /// Whether the reviewed version is known to have come after the version that `change` starts
    /// from. If not, `change` might be a revert of later work.
    is_replaced: bool,
}

impl PassLookup<'_> {
    /// Covers what it can of `left`, the changes that passes alone do not cover.
    pub(super) fn by_branch_review(&self, mut left: Vec<FileChange>) -> Result<Chains> {
        // A file with conflicts has neither version, and nothing covers it.
        left.retain(|change| change.old != change.new);
        let targets = self.store.converged_branch_reviews()?;
        let mut chains = Chains::new();
        let has_pass = !targets.is_empty() && self.store.has_pass_to_any(&left)?;
        if !has_pass && !targets.iter().any(|target| may_take_back(target, self.checked.landing)) {
            return Ok(chains);
        }
        let mut branches = reviewed_branches(&targets, self.checked.tip()?, self.checked.landing);
        branches.retain(|branch| has_pass || branch.can_take_back);
        if branches.is_empty() || left.is_empty() {
            return Ok(chains);
        }
        let mut merge_bases: HashMap<&str, Option<Oid>> = HashMap::new();
        let mut tries: HashMap<&FileChange, usize> = HashMap::new();
        for (branch, mut candidates) in branches.iter().zip(self.candidates(&branches, &left)?) {
            candidates.retain(|Candidate { change, .. }| {
                let tried = tries.entry(change).or_default();
                *tried += 1;
                *tried <= MOST_TRIED && !chains.contains_key(change)
            });
            if candidates.is_empty() {
                continue;
            }
            if !merge_bases.contains_key(branch.base_name) {
                merge_bases.insert(branch.base_name, self.merge_base_with(branch.base_name)?);
            }
            if merge_bases[branch.base_name].as_ref() == Some(branch.base) {
                chains.extend(self.by_one_review(branch, candidates)?);
            }
        }
        Ok(chains)
    }

    /// For each of `branches`, the changes in `left` that it may cover.
    fn candidates<'c>(
        &self,
        branches: &[ReviewedBranch<'_>],
        left: &'c [FileChange],
    ) -> Result<Vec<Vec<Candidate<'c>>>> {
        let (repo, base) = (self.checked.repo, self.checked.base()?);
        let paths = Vec::from_iter(left.iter().map(|change| change.path.clone()));
        let revisions = branches.iter().flat_map(|one| [Some(one.base), Some(one.tree), one.tip]);
        let differences = repo.differences_from(base, &revisions.flatten().collect(), &paths)?;
        // This gives `None` if git has pruned the revision. Such a review covers nothing.
        let version_in = |revision: &Oid, change: &FileChange| {
            Some(differences.get(revision)?.get(&change.path).unwrap_or(&change.old).clone())
        };

        let mut all = Vec::new();
        for branch in branches {
            let mut candidates = Vec::new();
            for change in left {
                let versions = version_in(branch.base, change).zip(version_in(branch.tree, change));
                let Some((old, new)) = versions else { continue };
                let may_cover = match old == new {
                    true => new == change.new && branch.can_take_back,
                    false => new == change.new || self.checked.landing == Landing::Push,
                };
                if may_cover {
                    let last = branch.tip.and_then(|tip| version_in(tip, change));
                    let is_replaced = *last.as_ref().unwrap_or(&new) == change.old;
                    let reviewed = FileChange { old, new, ..change.clone() };
                    candidates.push(Candidate { change, reviewed, later: Vec::new(), is_replaced });
                }
            }
            all.push(candidates);
        }
        self.add_later_passes(&mut all)?;

        // If the reviewed branch contained the base of the checked change, its version of every
        // file came after that base's.
        let undecided = branches.iter().zip(&all).filter_map(|(branch, candidates)| {
            branch.tip.filter(|_| candidates.iter().any(|candidate| !candidate.is_replaced))
        });
        let descendants = repo.descendants(base, &BTreeSet::from_iter(undecided))?;
        for (branch, candidates) in branches.iter().zip(&mut all) {
            candidates.retain_mut(|candidate| {
                candidate.is_replaced |= branch.tip.is_some_and(|tip| descendants.contains(tip));
                candidate.is_replaced || !candidate.is_taken_back()
            });
        }
        Ok(all)
    }

    /// Keeps a candidate that goes beyond its reviewed version only if passes lead the rest of the
    /// way, and adds those passes to it.
    fn add_later_passes(&self, all: &mut [Vec<Candidate<'_>>]) -> Result<()> {
        let steps =
            HashSet::<_>::from_iter(all.iter().flatten().filter_map(Candidate::change_on_top));
        if steps.is_empty() {
            return Ok(());
        }
        let steps = Vec::from_iter(steps);
        let mut passes = self.passes_around(&steps)?;
        drop_invalid(self.checked, &mut passes)?;
        let chains = linked(self.checked, &steps, &passes)?;
        for candidates in all {
            candidates.retain_mut(|candidate| {
                let Some(step) = candidate.change_on_top() else { return true };
                candidate.later = chains.get(&step).cloned().unwrap_or_default();
                !candidate.later.is_empty()
            });
        }
        Ok(())
    }

    /// The merge base of the checked change with the base branch `name`. `None` if there is none,
    /// or if a push also brings commits up to that merge base, which the branch's review did not
    /// see.
    fn merge_base_with(&self, name: &str) -> Result<Option<Oid>> {
        let CheckedChange { repo, .. } = self.checked;
        let Some(other) = repo.commit(name)? else { return Ok(None) };
        let found = repo.merge_base(&other, self.checked.tip()?)?;
        if self.checked.landing == Landing::Push
            && found != repo.merge_base(&other, self.checked.base()?)?
        {
            return Ok(None);
        }
        Ok(found)
    }

    /// Covers the candidates for which this reviewed branch has valid passes, or took its edit
    /// back.
    fn by_one_review(
        &self,
        branch: &ReviewedBranch<'_>,
        candidates: Vec<Candidate<'_>>,
    ) -> Result<Chains> {
        let (repo, mut chains) = (self.checked.repo, Chains::new());
        let Ok(reviewed) = CheckedChange::between(repo, branch.base, branch.tree) else {
            return Ok(chains);
        };
        let of_branch = PassLookup { checked: &reviewed, ..*self }.by_passes(&reviewed.changes)?;
        let allows_waivers = self.checked.settings()?.gate_settings().allow_waive;
        // If a commit since the merge base already had the reviewed version, going back to it
        // reverts whatever came after. No review has seen that.
        let unreplaced = candidates.iter().filter(|candidate| !candidate.is_replaced);
        let paths = Vec::from_iter(unreplaced.map(|candidate| candidate.change.path.clone()));
        let had = repo.versions_since(branch.base, self.checked.base()?, &paths)?;
        for candidate in candidates {
            let FileChange { path, new, .. } = &candidate.reviewed;
            let is_revert = !candidate.is_replaced && had.contains(&(path.clone(), new.clone()));
            let chain = match of_branch.get(&candidate.reviewed) {
                _ if candidate.is_taken_back() => &[][..],
                Some(chain) if !is_revert => chain,
                _ => continue,
            };
            if allows_waivers || !chain.iter().any(|link| link.reading.is_waived()) {
                chains.insert(candidate.change.clone(), [chain, &candidate.later].concat());
            }
        }
        Ok(chains)
    }
}

impl Candidate<'_> {
    fn is_taken_back(&self) -> bool {
        self.reviewed.old == self.reviewed.new
    }

    /// The change from the reviewed version to the one that is being checked, if they differ.
    fn change_on_top(&self) -> Option<FileChange> {
        let step = FileChange { old: self.reviewed.new.clone(), ..self.change.clone() };
        (step.old != step.new).then_some(step)
    }
}

/// Whether the review saw the whole branch, and with it the commit that is being checked: as a
/// staged fix, or among the commits that are being pushed.
fn may_take_back(target: &Target, landing: Landing) -> bool {
    target.paths.is_everything() && (target.source == Source::Index || landing == Landing::Push)
}

/// The distinct states of branches that `targets` reviewed, in their order. Several targets have
/// the same state if a branch was reviewed in parts.
fn reviewed_branches<'t>(
    targets: &'t [Target],
    checked_tip: &Oid,
    landing: Landing,
) -> Vec<ReviewedBranch<'t>> {
    let mut branches: Vec<ReviewedBranch<'_>> = Vec::new();
    for target in targets {
        let Target { base_ref, base, tree, tip, .. } = target;
        let Some(base_name) = base_ref.as_deref() else { continue };
        let tip = tip.as_ref();
        let is_same = |known: &ReviewedBranch<'_>| {
            (known.base_name, known.base, known.tree, known.tip) == (base_name, base, tree, tip)
        };
        let position = branches.iter().position(is_same).unwrap_or_else(|| {
            branches.push(ReviewedBranch { base_name, base, tree, tip, can_take_back: false });
            branches.len() - 1
        });
        let is_recent = position < RECENT || tip == Some(checked_tip);
        branches[position].can_take_back |= is_recent && may_take_back(target, landing);
    }
    branches
}
