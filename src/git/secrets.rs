//! The secrets in blobs. They are read as git has them, since what a reviewer is shown is masked.

use std::collections::HashMap;

use super::Repo;
use super::blobs::SMALL_BYTES;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::secrets::added::{self, ChangeSecrets, FileSecret};
use crate::change::exclusions::Exclusions;
use crate::change::{FileChange, Oid, Version};

impl Repo {
    /// What the changes do to secrets. An excluded file is not read, and so a partial clone does not fetch it.
    pub fn secrets_of(
        &self,
        changes: &[FileChange],
        exclusions: &Exclusions,
    ) -> Result<ChangeSecrets> {
        let mut changes = Vec::from_iter(changes.iter().flat_map(FileChange::without_rename));
        changes.retain(|change| !exclusions.cover(change));
        let old = changes.iter().filter_map(|change| Some((&change.path, change.old.as_ref()?)));
        let new = changes.iter().filter_map(|change| Some((&change.path, change.new.as_ref()?)));
        let mut before = self.secrets_in(&Vec::from_iter(old.clone().chain(new)))?;
        let after = before.split_off(old.count());
        Ok(ChangeSecrets::between(before.concat(), after.concat()))
    }

    /// The secrets of each file. One that is large, or no regular file, has none.
    pub fn secrets_in(&self, files: &[(&RepoPath, &Version)]) -> Result<Vec<Vec<FileSecret>>> {
        let mut positions: HashMap<&Oid, Vec<usize>> = HashMap::new();
        for (position, (_, version)) in files.iter().enumerate() {
            if version.is_regular() {
                positions.entry(&version.id).or_default().push(position);
            }
        }
        let found = self.each_text(SMALL_BYTES, positions.keys().copied(), |id, text| {
            let own = positions.get(id)?.iter();
            Some(Vec::from_iter(own.map(|at| (*at, added::in_file(files[*at].0, &text)))))
        })?;
        let mut secrets = vec![Vec::new(); files.len()];
        for (position, own) in found.into_values().flatten() {
            secrets[position] = own;
        }
        Ok(secrets)
    }
}
