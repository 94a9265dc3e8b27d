//! Reads blobs, many with one git command, and finds the secrets in them.
//!
//! Secrets are looked for in the blobs and not in the diff, since they are already masked in the
//! diff that a reviewer gets.

use std::collections::HashMap;

use super::{Repo, id_lines};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::secrets::added::{self, ChangeSecrets, FileSecret};
use crate::change::skip::Exclusions;
use crate::change::{FileChange, Oid, Version};

/// How many blobs are read with one git command, where their sizes are not known beforehand.
pub(super) const BLOBS_PER_BATCH: usize = 24;
/// The size limit for a blob in such a batch. A larger one is read by itself, if at all.
pub(super) const SMALL_BYTES: usize = 8 << 20;

impl Repo {
    pub fn blob(&self, id: &Oid) -> Result<Vec<u8>> {
        self.git(&["cat-file", "blob", id.as_str()]).bytes()
    }

    /// The files of `revision` to which the symlink `link` may lead. Git follows a chain of links
    /// to a blob, but does not say at which path it ended. So these are all files with that blob.
    pub fn possible_targets(&self, revision: &Oid, link: &RepoPath) -> Result<Vec<RepoPath>> {
        let name = [format!("{revision}:").as_bytes(), &link.bytes(), b"\n"].concat();
        let git = self.git(&["cat-file", "--batch-check=%(objectname)", "--follow-symlinks"]);
        let Some(id) = Oid::parse(&git.input(name).text()?) else { return Ok(Vec::new()) };
        let files = self.files(revision, &[])?.into_iter();
        Ok(files.filter(|(_, version)| version.id == id).map(|(path, _)| path).collect())
    }

    /// Whether git takes the blob for text, judging by its start. The blob is not loaded into this
    /// process.
    pub(super) fn starts_as_text(&self, id: &Oid) -> Result<bool> {
        Ok(self.git(&["grep", "-I", "--quiet", "-e", "", id.as_str()]).optional()?.is_some())
    }

    /// The size of each object, or `None` for one that the repository lacks.
    pub(super) fn blob_sizes(&self, ids: &[Oid]) -> Result<Vec<Option<usize>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let sizes = self
            .git(&["cat-file", "--buffer", "--batch-check=%(objectsize)"])
            .input(id_lines(ids))
            .text()?;
        Ok(sizes.lines().map(|size| size.parse().ok()).collect())
    }

    /// The bytes of each blob, or `None` for one that is missing or larger than `most_bytes`.
    pub fn blobs_up_to(&self, most_bytes: usize, ids: &[Oid]) -> Result<Vec<Option<Vec<u8>>>> {
        let sizes = self.blob_sizes(ids)?.into_iter();
        let sizes = Vec::from_iter(sizes.map(|size| size.filter(|size| *size <= most_bytes)));
        let small = ids.iter().zip(&sizes).filter_map(|(id, size)| Some((id.clone(), (*size)?)));
        let mut blobs = self.blobs_of_sizes(&Vec::from_iter(small))?.into_iter();
        Ok(sizes.into_iter().map(|size| size.and_then(|_| blobs.next())).collect())
    }

    /// The bytes of blobs that exist, and whose sizes `blob_sizes` has given.
    pub(super) fn blobs_of_sizes(&self, blobs: &[(Oid, usize)]) -> Result<Vec<Vec<u8>>> {
        let ids = Vec::from_iter(blobs.iter().map(|(id, _)| id.clone()));
        let output =
            self.git(&["cat-file", "--buffer", "--batch=#"]).input(id_lines(&ids)).bytes()?;
        let mut rest = output.as_slice();
        // Git prints `#` and a newline, the blob's bytes, and another newline.
        let next = |(_, size): &(Oid, usize)| {
            let (content, tail) = rest.strip_prefix(b"#\n")?.split_at_checked(*size)?;
            rest = tail.get(1..)?;
            Some(content.to_owned())
        };
        Ok(blobs.iter().map_while(next).collect())
    }

    /// Compares the secrets in the old and the new versions of the changed files. An excluded file
    /// is not read, so a partial clone does not fetch it.
    pub fn secrets_of(
        &self,
        changes: &[FileChange],
        exclusions: &Exclusions,
    ) -> Result<ChangeSecrets> {
        let mut changes = Vec::from_iter(changes.iter().flat_map(FileChange::without_rename));
        changes.retain(|change| !exclusions.excludes(change));
        let old = changes.iter().filter_map(|change| Some((&change.path, change.old.as_ref()?)));
        let new = changes.iter().filter_map(|change| Some((&change.path, change.new.as_ref()?)));
        let mut before = self.secrets_in(&Vec::from_iter(old.clone().chain(new)))?;
        let after = before.split_off(old.count());
        Ok(ChangeSecrets::between(before.concat(), after.concat()))
    }

    /// The secrets in each of `files`. A symlink, a submodule or a file over `SMALL_BYTES` is not
    /// searched.
    pub fn secrets_in(&self, files: &[(&RepoPath, &Version)]) -> Result<Vec<Vec<FileSecret>>> {
        // A blob is read once, but searched for each path, since what counts as a secret depends on
        // the file's name.
        let mut positions: HashMap<&Oid, Vec<usize>> = HashMap::new();
        for (position, (_, version)) in files.iter().enumerate() {
            if version.is_regular() {
                positions.entry(&version.id).or_default().push(position);
            }
        }
        let found = self.each_text(SMALL_BYTES, positions.keys().copied(), |id, text| {
            let uses = positions.get(id)?.iter();
            Some(Vec::from_iter(uses.map(|at| (*at, added::in_file(files[*at].0, &text)))))
        })?;
        let mut secrets = vec![Vec::new(); files.len()];
        for (position, of_file) in found.into_values().flatten() {
            secrets[position] = of_file;
        }
        Ok(secrets)
    }
}
