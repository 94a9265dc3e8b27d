//! The files of one tree, and how the disk differs from them.

use std::collections::HashMap;

use super::{Repo, fields};
use crate::domain::change::{FileChange, Oid, Version};
use crate::domain::error::Result;
use crate::domain::path::RepoPath;

impl Repo {
    /// The content of `path` in a tree or commit, if it is a file there.
    pub fn file_at(&self, revision: &Oid, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        let mut name = std::ffi::OsString::from(format!("{revision}:"));
        name.push(path.to_os_string());
        let output = self.git(&["cat-file", "blob"]).args([name]).attempt()?;
        Ok(output.status.success().then_some(output.stdout))
    }

    /// Whether `path` is in the reviewed tree or in the index, so that git decides its content.
    pub fn is_tracked(&self, tree: &Oid, path: &RepoPath) -> Result<bool> {
        let staged = self
            .git(&["ls-files", "-z", "--"])
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args([path.to_os_string()]);
        Ok(!self.files(tree, std::slice::from_ref(path))?.is_empty() || !staged.bytes()?.is_empty())
    }

    /// Every file at or under one of `places`; with none, every file.
    pub fn files(&self, revision: &Oid, places: &[RepoPath]) -> Result<HashMap<RepoPath, Version>> {
        let git = self
            .git(&["ls-tree", "-r", "-z", revision.as_str(), "--"])
            .env("GIT_LITERAL_PATHSPECS", "1");
        let listing = git.args(places.iter().map(RepoPath::to_os_string)).bytes()?;
        let entry = |entry: &[u8]| {
            let (summary, name) = entry.split_at(memchr::memchr(b'\t', entry)?);
            let mut words = std::str::from_utf8(summary).ok()?.split(' ');
            let version =
                Version { mode: words.next()?.to_owned(), id: Oid::parse(words.nth(1)?)? };
            Some((RepoPath::from_bytes(&name[1..]), version))
        };
        Ok(fields(&listing).filter_map(entry).collect())
    }

    /// The changed files whose state on disk is not their new version.
    pub fn differing_on_disk<'a>(
        &self,
        changes: impl Iterator<Item = &'a FileChange>,
    ) -> Result<Vec<RepoPath>> {
        let mut differing = Vec::new();
        let mut entries = Vec::new();
        for change in changes.flat_map(FileChange::without_rename) {
            let on_disk = self.root.join(change.path.to_os_string()).symlink_metadata();
            match &change.new {
                Some(Version { mode, id }) => entries.extend(
                    [format!("{mode} {id}\t").as_bytes(), &change.path.bytes(), b"\0"].concat(),
                ),
                None if on_disk.is_ok_and(|found| !found.is_dir()) => differing.push(change.path),
                None => {}
            }
        }
        let index = self.scratch_index(false)?;
        index.git(&["update-index", "-z", "--index-info"]).input(entries).bytes()?;
        index.git(&["update-index", "-q", "--refresh"]).attempt()?;
        let names =
            index.git(&["diff-files", "-z", "--name-only", "--ignore-submodules=dirty"]).bytes()?;
        differing.extend(fields(&names).map(RepoPath::from_bytes));
        Ok(differing)
    }
}
