//! Reads versions of a file as text, and makes the patches that git cannot make.
//!
//! Git treats a UTF-16 file as binary, so `FileText` decodes it and `decoded_patch` compares the
//! decoded texts. A later round needs the patch between the version that a reviewer last read and
//! the current one, where there are no two trees for git to compare. `patches_between_versions`
//! makes that.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use similar::TextDiff;

use super::Repo;
use super::blobs::{BLOBS_PER_BATCH, SMALL_BYTES};
use crate::base::binary;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::shown::masking::{self, HiddenLines};
use crate::change::shown::notebook;
use crate::change::shown::patch::{self, CONTEXT_LINES, DIFF_DEADLINE};
use crate::change::{FileChange, FileDiff, Oid, Version};
use crate::finding::lines::BlobLines;
use crate::finding::loaded_change::LoadedChange;
use crate::sys::{files, own_secrets};

/// The most bytes of blobs that one git command reads. It is also the size of the largest file
/// whose lines are compared.
const BATCH_BYTES: usize = 64 << 20;

/// A patch, and the notes about it that the reviewer gets, such as "decoded from UTF-16LE".
pub type DiffWithNotes = (FileDiff, Vec<String>);

/// The text of one version of a file.
pub struct FileText {
    /// UTF-8 if the file was decoded from UTF-16, and otherwise the file's own bytes.
    pub text: Vec<u8>,
    /// The name of the encoding, if the file was decoded.
    decoded_from: Option<&'static str>,
}

impl FileText {
    /// Decodes the bytes if they start with the byte order mark of UTF-16, and are valid in it.
    ///
    /// Bytes that are legible as they are stay undecoded. A shell runs a script whatever mark it
    /// starts with, so decoding would hide its commands from the reviewer.
    pub fn new(bytes: Vec<u8>) -> Self {
        if let Some((encoding, mark)) = Encoding::for_bom(&bytes)
            && encoding != UTF_8
            && let Some(text) =
                encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
            && !binary::is_legible(&bytes[mark..])
            && !text.contains('\0')
        {
            return Self { text: text.into_owned().into(), decoded_from: Some(encoding.name()) };
        }
        Self { text: bytes, decoded_from: None }
    }
}

impl Repo {
    /// The text of each blob, with UTF-16 decoded. A blob that is over `SMALL_BYTES`, or that git
    /// has pruned, is left out.
    pub fn texts<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<HashMap<Oid, Vec<u8>>> {
        self.each_text(SMALL_BYTES, ids, |_, text| Some(text))
    }

    /// Like `texts`, but split into lines, and with `BATCH_BYTES` as the limit. A binary file is
    /// left out too.
    pub fn lines_of<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<HashMap<Oid, BlobLines>> {
        self.each_text(BATCH_BYTES, ids, |_, text| {
            let is_binary = memchr::memchr(0, &text).is_some() && !binary::is_legible(&text);
            (!is_binary).then(|| BlobLines::new(&text))
        })
    }

    /// Passes the text of each blob to `keep`, and collects the results that are not `None`. The
    /// caller can thus keep less than all the texts in memory.
    pub(super) fn each_text<'a, T>(
        &self,
        most_bytes: usize,
        ids: impl IntoIterator<Item = &'a Oid>,
        keep: impl Fn(&Oid, Vec<u8>) -> Option<T>,
    ) -> Result<HashMap<Oid, T>> {
        let mut kept = HashMap::new();
        self.each_blob(most_bytes, ids, |id, blob| {
            kept.extend(keep(id, FileText::new(blob).text).map(|value| (id.clone(), value)));
        })?;
        Ok(kept)
    }

    /// Calls `take` once for each distinct blob that exists and is no larger than `most_bytes`.
    /// That takes two git commands, and one more for every further 64 MiB.
    pub(super) fn each_blob<'a>(
        &self,
        most_bytes: usize,
        ids: impl IntoIterator<Item = &'a Oid>,
        mut take: impl FnMut(&Oid, Vec<u8>),
    ) -> Result<()> {
        let ids = Vec::from_iter(BTreeSet::from_iter(ids).into_iter().cloned());
        let mut batches: Vec<Vec<(Oid, usize)>> = Vec::new();
        let mut bytes_left = 0;
        for (id, size) in ids.iter().zip(self.blob_sizes(&ids)?) {
            let Some(size) = size.filter(|size| *size <= most_bytes) else { continue };
            if batches.is_empty() || size > bytes_left {
                batches.push(Vec::new());
                bytes_left = BATCH_BYTES;
            }
            bytes_left = bytes_left.saturating_sub(size);
            batches.last_mut().into_iter().for_each(|batch| batch.push((id.clone(), size)));
        }
        for batch in batches {
            for ((id, _), blob) in batch.iter().zip(self.blobs_of_sizes(&batch)?) {
                take(id, blob);
            }
        }
        Ok(())
    }

    /// Like `texts`, but for a regular file in the work tree.
    pub fn text_on_disk(&self, path: &RepoPath) -> Option<Vec<u8>> {
        let file = self.root.join(path.to_path_buf());
        file.symlink_metadata()
            .ok()
            .filter(|found| found.is_file() && found.len() <= SMALL_BYTES as u64)?;
        let mut bytes = Vec::new();
        files::open_regular(&file).ok()?.read_to_end(&mut bytes).ok()?;
        Some(FileText::new(bytes).text)
    }

    /// The patch of each change, with its secrets masked. It is `None` unless both versions are
    /// regular files that exist and are no larger than `SMALL_BYTES`.
    ///
    /// The patch does not show a rename. But the old name still counts for the masking, so a `.env`
    /// that was renamed stays masked.
    pub fn patches_between_versions(
        &self,
        changes: &[FileChange],
    ) -> Result<Vec<Option<DiffWithNotes>>> {
        let mut patches = Vec::new();
        for batch in changes.chunks(BLOBS_PER_BATCH / 2) {
            let versions = batch.iter().flat_map(|change| change.old.iter().chain(&change.new));
            let ids = Vec::from_iter(versions.map(|version| version.id.clone()));
            let blobs = HashMap::from_iter(ids.iter().zip(self.blobs_up_to(SMALL_BYTES, &ids)?));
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
) -> Result<Option<DiffWithNotes>> {
    let (Some(old), Some(new)) = (&change.old, &change.new) else { return Ok(None) };
    let [old_text, new_text] = [old, new].map(|version| {
        blobs.get(&version.id)?.clone().filter(|_| version.is_regular()).map(FileText::new)
    });
    let (Some(old_text), Some(new_text)) = (old_text, new_text) else { return Ok(None) };
    let with_names = change;
    let change = FileChange { renamed_from: None, ..change.clone() };
    let mut header = vec![change.header(true)];
    if old.mode != new.mode {
        header.push(format!("old mode {}\nnew mode {}", old.mode, new.mode));
    }
    for (sign, side) in [("---", "a/"), ("+++", "b/")] {
        header.push(format!("{sign} {}", change.path.in_diff_header(side, true)));
    }
    let mut file = FileDiff { change, patch: header.join("\n").into(), skipped: None };
    let (mask, texts) = (own_secrets::mask(), [&*old_text.text, &*new_text.text]);
    if notebook::is_notebook(file.path())
        && let Some(notes) = notebook::show_cells(&mut file, with_names, texts.map(Some), mask)
    {
        return Ok(Some((file, notes)));
    }
    let hidden = texts.map(|text| HiddenLines::of(mask, with_names, text));
    file.patch = decoded_patch(&file, &old_text.text, &new_text.text)?;
    let mut notes = Vec::from_iter(encoding_note(Some(&old_text), Some(&new_text)));
    if let Some(masked) = masking::masked_patch(&file.patch, &hidden) {
        file.patch = masked;
        notes.push(masking::REMARK.to_owned());
    }
    Ok(Some((file, notes)))
}

/// Whether git's patch has a line that starts with the byte order mark of UTF-16. Git prints a
/// garbled patch for such a file if it finds no NUL byte in it.
pub fn has_utf16_mark(file: &FileDiff) -> bool {
    std::str::from_utf8(&file.patch).is_err()
        && file.hunk_lines().any(|line| matches!(line.get(1..3), Some(b"\xff\xfe" | b"\xfe\xff")))
}

/// The note for the reviewer if either version was decoded.
pub fn encoding_note(old: Option<&FileText>, new: Option<&FileText>) -> Option<String> {
    let name = [old, new].into_iter().flatten().find_map(|side| side.decoded_from)?;
    match (old, new) {
        (Some(old), Some(new)) if old.decoded_from != new.decoded_from => {
            let [old, new] = [old, new].map(|side| side.decoded_from.unwrap_or("8-bit text"));
            Some(format!("decoded; the change converts it from {old} to {new}"))
        }
        _ => Some(format!("decoded from {name}")),
    }
}

/// A patch with the header of `file`'s patch, and with the hunks between the texts `old` and `new`.
pub fn decoded_patch(file: &FileDiff, old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    let mut patch = patch::header(file);
    // Only LF ends a line, as in git.
    let [old, new] =
        [old, new].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let diff = TextDiff::configure()
        .timeout(DIFF_DEADLINE)
        .newline_terminated(true)
        .diff_slices(&old, &new);
    diff.unified_diff().context_radius(CONTEXT_LINES).to_writer(&mut patch)?;
    Ok(patch)
}

/// Adds the lines of `versions` to `change.blobs`, unless they are there already. A version that
/// `lines_of` leaves out is stored as `None`, so that it is not tried again.
pub fn read_lines<'v>(
    repo: &Repo,
    change: &mut LoadedChange,
    versions: impl Iterator<Item = &'v Version>,
) -> Result<()> {
    let unread = versions
        .filter(|version| !version.is_submodule() && !change.blobs.contains_key(&version.id));
    let ids: BTreeSet<&Oid> = unread.map(|version| &version.id).collect();
    let mut lines = repo.lines_of(ids.iter().copied())?;
    change.blobs.extend(ids.into_iter().map(|id| (id.clone(), lines.remove(id).map(Arc::new))));
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::change::shown::patch::{PatchLine, lines};

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn the_patch_of_utf_16_holds_the_lines_of_both_texts(
            old in "a([aé@+\\\\-]{0,3}\r?\n){0,4}",
            new in "b([aé@+\\\\-]{0,3}\r?\n){0,4}",
        ) {
            let [old_text, new_text] = [&old, &new].map(|text| {
                FileText::new(format!("\u{feff}{text}\n").encode_utf16().flat_map(u16::to_le_bytes).collect())
            });
            let made = decoded_patch(&FileDiff::sample("a", ""), &old_text.text, &new_text.text).unwrap();
            for (text, other_marker) in [(old, b'+'), (new, b'-')] {
                let mut shown = Vec::new();
                for line in lines(&made) {
                    if let PatchLine::Content { marker, content, .. } = line && marker != other_marker {
                        shown.extend([content, b"\n"].concat());
                    }
                }
                prop_assert_eq!(String::from_utf8(shown).unwrap(), text + "\n");
            }
        }
    }
}
