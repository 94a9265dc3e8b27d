//! Comparing two versions of one file, where git has no two trees to compare.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;

use super::Repo;
use super::blobs::{BATCH, SMALL_BYTES};
use super::decoded::{self, Side};
use crate::domain::change::{FileChange, FileDiff, Oid};
use crate::domain::error::Result;
use crate::domain::path::RepoPath;
use crate::sys::files;

/// A patch, and a remark on the encoding of its file.
pub type RemarkedDiff = (FileDiff, Option<String>);

impl Repo {
    /// The text of each of these blobs, with UTF-16 decoded. One that is large, or that git has pruned,
    /// is left out.
    pub fn texts<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<HashMap<Oid, Vec<u8>>> {
        let ids = Vec::from_iter(BTreeSet::from_iter(ids).into_iter().cloned());
        let mut texts = HashMap::new();
        for batch in ids.chunks(BATCH) {
            for (id, blob) in batch.iter().zip(self.small_blobs(batch)?) {
                texts.extend(blob.map(|bytes| (id.clone(), Side::new(bytes).text)));
            }
        }
        Ok(texts)
    }

    /// As `texts`, of a regular file in the work tree.
    pub fn text_on_disk(&self, path: &RepoPath) -> Option<Vec<u8>> {
        let file = self.root.join(path.to_path_buf());
        file.symlink_metadata()
            .ok()
            .filter(|found| found.is_file() && found.len() <= SMALL_BYTES as u64)?;
        let mut bytes = Vec::new();
        files::open_regular(&file).ok()?.read_to_end(&mut bytes).ok()?;
        Some(Side::new(bytes).text)
    }

    /// The patch of each change, if it leads from one regular file to another and `texts` would give both.
    pub fn patches_between_versions(
        &self,
        changes: &[FileChange],
    ) -> Result<Vec<Option<RemarkedDiff>>> {
        let mut patches = Vec::new();
        for batch in changes.chunks(BATCH / 2) {
            let versions = batch.iter().flat_map(|change| change.old.iter().chain(&change.new));
            let ids = Vec::from_iter(versions.map(|version| version.id.clone()));
            let blobs = HashMap::from_iter(ids.iter().zip(self.small_blobs(&ids)?));
            for change in batch {
                patches.push(patch_of(change, &blobs)?);
            }
        }
        Ok(patches)
    }
}

fn patch_of(
    change: &FileChange,
    blobs: &HashMap<&Oid, Option<Vec<u8>>>,
) -> Result<Option<RemarkedDiff>> {
    let (Some(old), Some(new)) = (&change.old, &change.new) else { return Ok(None) };
    let [old_side, new_side] = [old, new].map(|version| {
        blobs.get(&version.id)?.clone().filter(|_| version.is_regular()).map(Side::new)
    });
    let (Some(old_side), Some(new_side)) = (old_side, new_side) else { return Ok(None) };
    let mut header = vec![change.header(true)];
    if old.mode != new.mode {
        header.push(format!("old mode {}\nnew mode {}", old.mode, new.mode));
    }
    for (sign, side) in [("---", "a/"), ("+++", "b/")] {
        header.push(format!("{sign} {}", change.path.in_diff_header(side, true)));
    }
    let mut file =
        FileDiff { change: change.clone(), patch: header.join("\n").into(), skipped: None };
    file.patch = decoded::patch(&file, &old_side.text, &new_side.text)?;
    Ok(Some((file, decoded::remark(Some(&old_side), Some(&new_side)))))
}
