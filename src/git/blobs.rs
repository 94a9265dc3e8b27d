//! The content of blobs.
//!
//! The secrets in blobs. They are read as git has them, since what a reviewer is shown is masked.

use std::collections::HashMap;

use super::Repo;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::secrets::added::{self, ChangeSecrets, FileSecret};
use crate::change::skip::Exclusions;
use crate::change::{FileChange, Oid, Version};

/// Blobs for one call of git.
pub(super) const BATCH: usize = 24;
/// A larger blob is fetched by itself, if at all.
pub(super) const SMALL_BYTES: usize = 8 << 20;

impl Repo {
    pub fn blob(&self, id: &Oid) -> Result<Vec<u8>> {
        self.git(&["cat-file", "blob", id.as_str()]).bytes()
    }

    /// The files of the revision that have the content to which this symlink leads. Git follows a chain
    /// of links to its content, but does not say at which path it has ended.
    pub fn possible_targets(&self, revision: &Oid, link: &RepoPath) -> Result<Vec<RepoPath>> {
        let name = [format!("{revision}:").as_bytes(), &link.bytes(), b"\n"].concat();
        let git = self.git(&["cat-file", "--batch-check=%(objectname)", "--follow-symlinks"]);
        let Some(id) = Oid::parse(&git.input(name).text()?) else { return Ok(Vec::new()) };
        let files = self.files(revision, &[])?.into_iter();
        Ok(files.filter(|(_, version)| version.id == id).map(|(path, _)| path).collect())
    }

    /// Whether git takes the blob for text by its start. The blob does not pass through our memory.
    pub(super) fn starts_as_text(&self, id: &Oid) -> Result<bool> {
        Ok(self.git(&["grep", "-I", "--quiet", "-e", "", id.as_str()]).optional()?.is_some())
    }

    /// Each blob's size, if it is here.
    pub(super) fn blob_sizes(&self, ids: &[Oid]) -> Result<Vec<Option<usize>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let sizes = self
            .git(&["cat-file", "--buffer", "--batch-check=%(objectsize)"])
            .input(as_input(ids))
            .text()?;
        Ok(sizes.lines().map(|size| size.parse().ok()).collect())
    }

    /// Each blob's content, unless it is large.
    pub(super) fn small_blobs(&self, ids: &[Oid]) -> Result<Vec<Option<Vec<u8>>>> {
        self.blobs_up_to(SMALL_BYTES, ids)
    }

    /// Each blob's content, if it is here and no larger than `most_bytes`.
    pub fn blobs_up_to(&self, most_bytes: usize, ids: &[Oid]) -> Result<Vec<Option<Vec<u8>>>> {
        let sizes = self.blob_sizes(ids)?.into_iter();
        let sizes = Vec::from_iter(sizes.map(|size| size.filter(|size| *size <= most_bytes)));
        let small = ids.iter().zip(&sizes).filter_map(|(id, size)| Some((id.clone(), (*size)?)));
        let mut blobs = self.blobs_of_sizes(&Vec::from_iter(small))?.into_iter();
        Ok(sizes.into_iter().map(|size| size.and_then(|_| blobs.next())).collect())
    }

    /// The content of blobs that are here, and whose sizes are known.
    pub(super) fn blobs_of_sizes(&self, blobs: &[(Oid, usize)]) -> Result<Vec<Vec<u8>>> {
        let ids = Vec::from_iter(blobs.iter().map(|(id, _)| id.clone()));
        let output =
            self.git(&["cat-file", "--buffer", "--batch=#"]).input(as_input(&ids)).bytes()?;
        let mut rest = output.as_slice();
        let next = |(_, size): &(Oid, usize)| {
            let (content, tail) = rest.strip_prefix(b"#\n")?.split_at_checked(*size)?;
            rest = tail.get(1..)?;
            Some(content.to_owned())
        };
        Ok(blobs.iter().map_while(next).collect())
    }
}

fn as_input(ids: &[Oid]) -> String {
    ids.iter().map(|id| format!("{id}\n")).collect()
}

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
