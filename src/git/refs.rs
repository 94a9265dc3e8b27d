//! Names for commits: HEAD, the branch, and merge bases.

use super::Repo;
use crate::domain::change::Oid;
use crate::domain::error::Result;

impl Repo {
    /// The commit that `revision` names, if any.
    pub fn commit(&self, revision: &str) -> Result<Option<Oid>> {
        self.resolve(&format!("{revision}^{{commit}}"))
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        let found = self
            .git(&["rev-parse", "--verify", "--quiet", "--end-of-options", revision])
            .optional()?;
        Ok(found.as_deref().and_then(Oid::parse))
    }

    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.git(&["rev-parse", &format!("{commit}^{{tree}}")]).oid()
    }

    pub fn empty_tree(&self) -> Result<Oid> {
        self.git(&["hash-object", "-t", "tree", "--stdin"]).oid()
    }

    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let found = self.git(&["merge-base", one.as_str(), other.as_str()]).optional()?;
        Ok(found.as_deref().and_then(Oid::parse))
    }

    /// The ref that HEAD points at, born or not; `None` when detached.
    pub fn head_ref(&self) -> Result<Option<String>> {
        // The file saves a process on every commit; with reftables it holds a placeholder.
        let head = std::fs::read_to_string(self.git_dir.join("HEAD")).unwrap_or_default();
        match head.trim_end().strip_prefix("ref: ") {
            Some(name) if name != "refs/heads/.invalid" => Ok(Some(name.to_owned())),
            _ => self.git(&["symbolic-ref", "--quiet", "HEAD"]).optional(),
        }
    }

    /// The refs that `branch` was renamed from, by its reflog, latest first. One that is in use
    /// again is left out.
    pub fn former_names(&self, branch: &str) -> Result<Vec<String>> {
        let log = ["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", branch, "--"];
        let log = self.git(&log).optional()?.unwrap_or_default();
        // A copy starts with its source's reflog, whose renames are not its own.
        let own = log.lines().take_while(|line| !line.starts_with("Branch: copied "));
        let renames = own.filter_map(|line| line.strip_prefix("Branch: renamed "));
        let mut names = Vec::new();
        for (name, _) in renames.filter_map(|rename| rename.split_once(" to ")) {
            if self.resolve(name)?.is_none() {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }
}
