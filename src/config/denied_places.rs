//! Keeping a rule file or a skill out of the prompt when a deny rule matches it.

use std::path::Path;

use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::Oid;
use crate::change::deny_rules::{DenyRule, DenyRules};
use crate::git::Repo;

/// The deny rules, with the checkout that they were written for. What they cover is quoted to no reviewer.
#[derive(Clone, Copy)]
pub struct DeniedPlaces<'a> {
    pub rules: &'a DenyRules,
    pub root: &'a Path,
}

impl<'a> DeniedPlaces<'a> {
    /// The rule that covers a file on disk, under its own name or that of the file that it links to.
    pub fn on_disk(self, repo: &Repo, file: &Path) -> Option<&'a DenyRule> {
        let mut names = [Some(file.to_owned()), file.canonicalize().ok()].into_iter().flatten();
        names.find_map(|name| {
            self.rules.denial(&self.root.join(name.strip_prefix(&repo.root).unwrap_or(&name)))
        })
    }

    /// The rule that covers a symlink of the base, or a file that has the content which it leads to.
    pub(super) fn of_link(
        self,
        repo: &Repo,
        base: &Oid,
        link: &RepoPath,
    ) -> Result<Option<&'a DenyRule>> {
        if !self.rules.denies_anything() {
            return Ok(None);
        }
        let targets = repo.possible_targets(base, link)?;
        Ok(targets.iter().chain([link]).find_map(|path| self.of_file(path)))
    }

    pub(super) fn of_file(self, path: &RepoPath) -> Option<&'a DenyRule> {
        self.rules.of_file(self.root, path)
    }
}
