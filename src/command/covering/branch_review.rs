//! A converged review of a branch, as cover for the commit or the push that brings its content.
//! That cover is never stored, and so is never a link in a chain.

use std::collections::HashMap;

use super::{Chains, Covering};
use crate::command::gated::{Gated, Landing};
use crate::domain::change::{FileChange, Oid, Version};
use crate::domain::error::Result;
use crate::domain::path::RepoPath;
use crate::domain::target::Target;
use crate::git::history::Commits;

impl Covering<'_> {
    pub(super) fn by_branch_review(&self, mut left: Vec<FileChange>) -> Result<Chains> {
        let mut chains = Chains::new();
        let mut merge_bases: HashMap<String, Option<Oid>> = HashMap::new();
        let mut targets = self.store.branch_passes()?;
        targets.dedup();
        for target in &targets {
            let Some(name) = &target.base_ref else { continue };
            if !merge_bases.contains_key(name) {
                merge_bases.insert(name.clone(), self.merge_base_with(name)?);
            }
            // The reviewed tree may have been pruned since, and then it covers nothing.
            if !left.is_empty()
                && merge_bases[name].as_ref() == Some(&target.base)
                && let Ok(reviewed) = Gated::between(self.gated.repo, &target.base, &target.tree)
            {
                chains.extend(self.by_one_review(target, &reviewed, &left)?);
                left.retain(|change| !chains.contains_key(change));
            }
        }
        Ok(chains)
    }

    /// The merge base of the gated content with `name`, unless commits up to it are gated too.
    fn merge_base_with(&self, name: &str) -> Result<Option<Oid>> {
        let Gated { repo, .. } = self.gated;
        let Some(other) = repo.commit(name)? else { return Ok(None) };
        let found = repo.merge_base(&other, self.gated.tip()?)?;
        if self.gated.landing == Landing::Push
            && found != repo.merge_base(&other, self.gated.base()?)?
        {
            return Ok(None);
        }
        Ok(found)
    }

    fn by_one_review(
        &self,
        target: &Target,
        reviewed: &Gated<'_>,
        left: &[FileChange],
    ) -> Result<Chains> {
        let own = if target.paths.is_everything() {
            reviewed.changes.clone()
        } else {
            reviewed.repo.changes(&target.base, &target.tree, &target.paths).unwrap_or_default()
        };
        let paths = Vec::from_iter(left.iter().map(|change| change.path.clone()));
        let mut in_tree = reviewed.after(reviewed.before(&paths)?);
        // Each file that comes to the reviewed version, with the passes of any commits on top.
        let mut arriving = Vec::new();
        for change in left {
            let on_top = FileChange { old: in_tree.remove(&change.path), ..change.clone() };
            if on_top.old == on_top.new {
                arriving.push((change, Vec::new()));
            } else if self.gated.landing == Landing::Push
                && own.iter().any(|file| file.path == change.path)
            {
                let later = self.by_passes(std::slice::from_ref(&on_top))?.remove(&on_top);
                arriving.extend(later.map(|later| (change, later)));
            }
        }
        let mut chains = Chains::new();
        if arriving.is_empty() {
            return Ok(chains);
        }
        let of_branch = Covering { gated: reviewed, ..*self }.by_passes(&own)?;
        let allows_waivers = self.gated.settings()?.policy().allow_waive;
        let replaced = self.replaced_by(target, &paths)?;
        for (change, later) in arriving {
            let is_replaced = replaced.get(&change.path) == change.old.as_ref();
            let chain = match own.iter().find(|file| file.path == change.path) {
                Some(file) if is_replaced || !self.has_had(file, &target.base)? => {
                    of_branch.get(file).cloned()
                }
                // The reviewed branch has taken its edit of this file back.
                None if is_replaced && target.paths.is_everything() => Some(Vec::new()),
                _ => None,
            };
            if let Some(chain) = chain
                && (allows_waivers || !chain.iter().any(|link| link.reading.is_waived()))
            {
                chains.insert(change.clone(), [chain, later].concat());
            }
        }
        Ok(chains)
    }

    /// The versions that the reviewed content is known to replace: those of the gated base if the
    /// reviewed branch had that commit, or else those of its last one.
    fn replaced_by(
        &self,
        target: &Target,
        paths: &[RepoPath],
    ) -> Result<HashMap<RepoPath, Version>> {
        let (repo, base) = (self.gated.repo, self.gated.base()?);
        match &target.tip {
            Some(tip) if repo.merge_base(base, tip)?.as_ref() == Some(base) => {
                self.gated.before(paths)
            }
            Some(tip) if repo.commit(tip.as_str())?.is_some() => repo.files(tip, paths),
            _ => repo.files(&target.tree, paths),
        }
    }

    /// Whether a commit since `fork` already gave the file that version. Going back to it is a
    /// revert of whatever came after.
    fn has_had(&self, file: &FileChange, fork: &Oid) -> Result<bool> {
        let commits = Commits::Behind(vec![self.gated.base()?.clone()]);
        let versions = self.gated.repo.versions_of(&file.path, &commits, Some(fork))?;
        Ok(versions.iter().any(|(_, version)| *version == file.new))
    }
}
