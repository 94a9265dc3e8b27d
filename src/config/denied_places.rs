//! Keeps a team rule or a skill out of the prompt when a deny rule matches its file.
//!
//! A symlink must not be a way around that. If `CLAUDE.md` links to a denied `billing/notes.md`,
//! its text is not sent either.

use std::path::Path;

use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::Oid;
use crate::change::deny_rules::{DenyRule, DenyRules};
use crate::git::Repo;

/// The deny rules, and the root of the checkout that they were written for. A file that they match
/// is quoted to no reviewer.
#[derive(Clone, Copy)]
pub struct DeniedPlaces<'a> {
    pub rules: &'a DenyRules,
    pub root: &'a Path,
}

impl<'a> DeniedPlaces<'a> {
    /// The deny rule that matches a file on disk, by the given path or by its real path.
    pub fn on_disk(self, repo: &Repo, file: &Path) -> Option<&'a DenyRule> {
        let mut names = [Some(file.to_owned()), file.canonicalize().ok()].into_iter().flatten();
        names.find_map(|name| {
            self.rules.denial(&self.root.join(name.strip_prefix(&repo.root).unwrap_or(&name)))
        })
    }

    /// The deny rule that matches a symlink of `base`, or any file that it may lead to.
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

    /// The deny rule that matches a path in the repository. It follows no symlink.
    pub(super) fn of_file(self, path: &RepoPath) -> Option<&'a DenyRule> {
        self.rules.of_file(self.root, path)
    }
}
