//! Patches that a model may be given: each is masked by the whole files that it was made from.

use std::collections::HashMap;

use super::Repo;
use super::decoded::Side;
use crate::base::error::{Failure, Result};
use crate::change::shown::masking::{self, HiddenLines};
use crate::change::shown::sources;
use crate::change::{FileChange, FileDiff, Oid};
use crate::sys::own_secrets;

/// A patch that is to be masked.
pub(super) struct Unmasked<'a> {
    pub patch: &'a mut Vec<u8>,
    /// Its two versions, and the names that the file has had.
    pub change: FileChange,
    /// Whether the patch was made from decoded UTF-16, and not from the bytes as they are.
    pub is_decoded: bool,
}

impl Repo {
    /// The patch of each of these files from `Repo::diff`, with its secrets hidden. Whatever writes a
    /// plain diff for a model takes it from here.
    pub fn masked_patches(&self, files: &[FileDiff]) -> Result<Vec<Vec<u8>>> {
        let mut patches = Vec::from_iter(files.iter().map(|file| file.patch.clone()));
        let unmasked = patches.iter_mut().zip(files).map(|(patch, file)| Unmasked {
            patch,
            change: file.change.clone(),
            is_decoded: false,
        });
        self.mask(unmasked.collect())?;
        Ok(patches)
    }

    /// Masks the patches, and says of each whether it has changed. The blobs are read in batches, and
    /// only their masked lines are kept.
    pub(super) fn mask(&self, files: Vec<Unmasked<'_>>) -> Result<Vec<bool>> {
        // For each blob, the files that have it, and whether as their old or their new version.
        let mut wanted: HashMap<&Oid, Vec<(usize, usize)>> = HashMap::new();
        for (position, file) in files.iter().enumerate().filter(|(_, file)| has_hunks(file.patch)) {
            for (side, version) in [&file.change.old, &file.change.new].into_iter().enumerate() {
                if let Some(version) = version.as_ref().filter(|version| !version.is_submodule()) {
                    wanted.entry(&version.id).or_default().push((position, side));
                }
            }
        }
        let mut hidden = vec![<[HiddenLines; 2]>::default(); files.len()];
        self.each_blob(usize::MAX, Vec::from_iter(wanted.keys().copied()), |id, bytes| {
            for (position, side) in wanted.remove(id).unwrap_or_default() {
                let Unmasked { change, is_decoded, .. } = &files[position];
                let decoded = is_decoded.then(|| Side::new(bytes.clone()).text);
                let content = decoded.as_ref().unwrap_or(&bytes);
                hidden[position][side] = HiddenLines::of(own_secrets::mask(), change, content);
            }
        })?;
        if let Some(missing) = wanted.keys().next() {
            return Err(Failure::system(format!("git cannot read the changed blob {missing}")));
        }
        let apply = |(file, hidden): (Unmasked<'_>, &[HiddenLines; 2])| {
            masking::masked_patch(file.patch, hidden).map(|masked| *file.patch = masked).is_some()
        };
        Ok(files.into_iter().zip(&hidden).map(apply).collect())
    }

    /// What is shown of a lock file if its diff does not fit.
    pub(super) fn new_sources(&self, lock: &FileChange) -> Result<String> {
        let mut texts = [String::new(), String::new()];
        for (text, version) in texts.iter_mut().zip([&lock.old, &lock.new]) {
            if let Some(version) = version.as_ref().filter(|version| version.is_regular()) {
                let content = Side::new(self.blob(&version.id)?).text;
                *text =
                    masking::masked(own_secrets::mask(), lock, &masking::as_text(&content)).into();
            }
        }
        Ok(sources::new_sources(lock, &texts[0], &texts[1]))
    }
}

fn has_hunks(patch: &[u8]) -> bool {
    memchr::memmem::find(patch, b"\n@@ ").is_some()
}
