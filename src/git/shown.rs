//! Getting a change from git in the form in which a reviewer is shown it.
//!
//! Patches that a model may be given: each is masked by the whole files that it was made from.

use std::collections::{HashMap, HashSet};

use super::Repo;
use super::diff::{is_withheld, withheld};
use super::versions::{self, Side};
use crate::base::error::{Failure, Result};
use crate::base::path::RepoPath;
use crate::base::{binary, limits, text};
use crate::change::shown::masking::{self, HiddenLines};
use crate::change::shown::{self, ShownFile, notebook, patch, sources};
use crate::change::skip::{self, Exclusions};
use crate::change::{Attributes, FileChange, FileDiff, Oid, Omission, Paths, Version};
use crate::sys::own_secrets;

const CONTEXT: &str = "-U10";
/// More than is shown of a deleted file that is too large to show whole.
const START_BYTES: usize = 4_000;

/// Two trees, and how to show what differs between them.
#[derive(Clone, Copy)]
pub struct DiffRequest<'a> {
    pub base: &'a Oid,
    pub tree: &'a Oid,
    /// The revision whose `.gitattributes` count, and in which the files had their former names. It is
    /// `base`, unless we have made that one up.
    pub attributes_from: &'a Oid,
    pub exclusions: &'a Exclusions,
    /// The most diff for one call.
    pub call_bytes: usize,
    /// A file's diff that is sure to be larger is not worked out.
    pub most_bytes: usize,
}

impl Repo {
    /// The changed files. What depends on the size of a call is left to `shown::fit`.
    pub fn shown_files(&self, showing: DiffRequest<'_>, paths: &Paths) -> Result<Vec<ShownFile>> {
        self.shown_below(showing, paths, None)
    }

    /// The renames that the diff may show as new files: a renamed `.env` is one where `paths` leave out its
    /// old name, and in an audit.
    pub fn hidden_renames(
        &self,
        DiffRequest { base, tree, attributes_from, .. }: DiffRequest<'_>,
        paths: &Paths,
    ) -> Result<Vec<(RepoPath, RepoPath)>> {
        let shows_all = paths.is_everything() && attributes_from == base;
        if shows_all { Ok(Vec::new()) } else { self.renames(attributes_from, tree) }
    }

    /// As `shown_files`, with paths that start at `submodule` if this repository is one.
    pub(super) fn shown_below(
        &self,
        showing: DiffRequest<'_>,
        paths: &Paths,
        submodule: Option<&RepoPath>,
    ) -> Result<Vec<ShownFile>> {
        let DiffRequest { base, tree, exclusions, .. } = showing;
        let files = self.patches(base, tree, paths, CONTEXT, exclusions)?;
        let mut former_names = HashMap::<_, _>::from_iter(
            files
                .iter()
                .filter_map(|file| Some((file.path().clone(), file.change.renamed_from.clone()?))),
        );
        former_names
            .extend(self.hidden_renames(showing, paths)?.into_iter().map(|(old, new)| (new, old)));
        let mut files = self.split_renames_into_view(files, showing)?;
        let attributes =
            self.attributes(showing.attributes_from, files.iter().map(|file| &file.change))?;
        for (file, attributes) in files.iter_mut().zip(&attributes) {
            file.skipped = if exclusions.cover(&file.change) {
                Some(Omission::Excluded)
            } else if attributes.lfs && skip::is_lfs_pointer(file) {
                Some(Omission::LfsPointer)
            } else {
                skip::by_attributes(&file.change, *attributes)
            };
        }
        self.skip_ciphertext(&mut files, &attributes)?;
        self.skip_binary(&mut files)?;

        let (mut remarks, mut unmasked) = (Vec::new(), Vec::new());
        for file in &mut files {
            let renamed_from = former_names.get(file.path()).cloned();
            let change = FileChange { renamed_from, ..file.change.clone() };
            if let Some(on_cells) = self.show_cells(file, &change)? {
                // That patch is masked already.
                unmasked.push(None);
                remarks.push(on_cells);
                continue;
            }
            let mut encoding = None;
            if is_withheld(file) || file.skipped.is_none() && versions::shows_a_mark(file) {
                encoding = self.patch_from_content(file, showing)?;
            }
            let is_decoded = encoding.is_some();
            let is_shown = !shown::is_named_only(file);
            unmasked.push(is_shown.then_some(Unmasked {
                patch: &mut file.patch,
                change,
                is_decoded,
            }));
            remarks.push(Vec::from_iter(encoding));
        }
        let of_shown = remarks.iter_mut().zip(&unmasked).filter(|(_, file)| file.is_some());
        let of_shown = Vec::from_iter(of_shown.map(|(remarks, _)| remarks));
        let were_masked = self.mask(unmasked.into_iter().flatten().collect())?;
        for (remarks, was_masked) in of_shown.into_iter().zip(were_masked) {
            remarks.extend(was_masked.then(|| masking::REMARK.to_owned()));
        }

        let in_outer = |path: &RepoPath| submodule.map_or(path.clone(), |outer| below(outer, path));
        let mut shown = Vec::new();
        for (mut diff, remarks) in files.into_iter().zip(remarks) {
            let own_path = diff.change.path.clone();
            diff.change.path = in_outer(&own_path);
            diff.change.renamed_from = diff.change.renamed_from.as_ref().map(in_outer);
            let mut file = ShownFile::new(&diff, remarks);
            if diff.change.renamed_from.is_none() {
                file.moved_from = former_names.get(&own_path).map(in_outer);
            }
            let is_wanted = matches!(diff.skipped, None | Some(Omission::LargeLock));
            if is_wanted && diff.change.new.is_some() && skip::is_lock_file(&diff) {
                file.new_sources = Some(self.new_sources(&file.with_former_name())?);
            } else if file.omitted.is_none() && is_submodule(&file.change) {
                self.add_inner_diff(&mut file, &own_path, showing)?;
            } else if file.omitted.is_none() && is_removed_submodule(&file.change) {
                file.omitted = Some(Omission::Deleted);
            }
            shown.push(file);
        }
        Ok(shown)
    }

    /// Gives a notebook the patch between its cells, and returns the remarks on that.
    fn show_cells(&self, file: &mut FileDiff, change: &FileChange) -> Result<Option<Vec<String>>> {
        if !notebook::is_notebook(file.path()) || file.skipped.is_some() {
            return Ok(None);
        }
        let versions = [file.change.old.clone(), file.change.new.clone()];
        let loaded = Vec::from_iter(versions.iter().flatten());
        if !file.change.alters_content() || !loaded.iter().all(|version| version.is_regular()) {
            return Ok(None);
        }
        let ids = loaded.iter().map(|version| &version.id);
        let texts = self.each_text(limits::DIFF_BYTES / 2, ids, |_, text| Some(text))?;
        if !loaded.iter().all(|version| texts.contains_key(&version.id)) {
            return Ok(None);
        }
        let contents = versions.map(|version| version.map(|own| texts[&own.id].as_slice()));
        Ok(notebook::show_cells(file, change, contents, own_secrets::mask()))
    }

    /// Skips what git-crypt has encrypted. The attribute alone is not enough: without its key, git
    /// stores the plain text, and that needs a review.
    pub(super) fn skip_ciphertext(
        &self,
        files: &mut [FileDiff],
        attributes: &[Attributes],
    ) -> Result<()> {
        let mut marked = Vec::new();
        for (file, attributes) in files.iter_mut().zip(attributes) {
            let version = file.change.new.clone().or(file.change.old.clone());
            if attributes.git_crypt && file.skipped.is_none() {
                marked.extend(version.filter(Version::is_regular).map(|own| (own.id, file)));
            }
        }
        let mut encrypted = HashSet::new();
        self.each_blob(limits::DIFF_BYTES / 2, marked.iter().map(|(id, _)| id), |id, blob| {
            encrypted.extend(skip::is_ciphertext(&blob).then(|| id.clone()));
        })?;
        for (_, file) in marked.into_iter().filter(|(id, _)| encrypted.contains(id)) {
            file.skipped = Some(Omission::Encrypted);
        }
        Ok(())
    }

    /// Shows a file that moves out of an excluded or skipped path as a deletion and an addition.
    /// As a rename it would come into the code with lines that no reviewer has seen.
    fn split_renames_into_view(
        &self,
        files: Vec<FileDiff>,
        showing: DiffRequest<'_>,
    ) -> Result<Vec<FileDiff>> {
        let is_regular =
            |file: &&FileDiff| file.change.new.as_ref().is_some_and(Version::is_regular);
        let renames =
            files.iter().filter(is_regular).filter(|file| file.change.renamed_from.is_some());
        let halves = Vec::from_iter(renames.flat_map(|file| file.change.without_rename()));
        if halves.is_empty() {
            return Ok(files);
        }
        let mut hidden = HashSet::new();
        for (half, attributes) in
            halves.iter().zip(self.attributes(showing.attributes_from, halves.iter())?)
        {
            if showing.exclusions.cover(half) || attributes.omission().is_some() {
                hidden.insert(&half.path);
            }
        }
        let mut split = Vec::new();
        for file in files {
            if hidden.contains(file.change.old_path()) && !hidden.contains(file.path()) {
                split.extend(file.change.without_rename().into_iter().map(withheld));
            } else {
                split.push(file);
            }
        }
        Ok(split)
    }

    /// Gives the file the patch that git did not give or garbled, unless it is too large. Returns
    /// a remark on its encoding.
    fn patch_from_content(
        &self,
        file: &mut FileDiff,
        showing: DiffRequest<'_>,
    ) -> Result<Option<String>> {
        let versions = [&file.change.old, &file.change.new].into_iter().flatten();
        let sizes = self.blob_sizes(&Vec::from_iter(versions.map(|version| version.id.clone())))?;
        if sizes.into_iter().flatten().any(|size| size >= limits::DIFF_BYTES) {
            let is_deleted = file.change.new.is_none();
            file.skipped = Some(if is_deleted { Omission::Deleted } else { Omission::TooLarge });
            return Ok(None);
        }
        let side = |version: &Option<Version>| match version {
            Some(version) if !version.is_submodule() => {
                self.blob(&version.id).map(|bytes| Some(versions::Side::new(bytes)))
            }
            _ => Ok(None),
        };
        let (old, new) = (side(&file.change.old)?, side(&file.change.new)?);
        let mut remark = versions::encoding_remark(old.as_ref(), new.as_ref());
        let [mut old, new] = [old, new].map(|side| side.map(|side| side.text).unwrap_or_default());
        if skip::is_ciphertext(&old) && !new.is_empty() && !skip::is_ciphertext(&new) {
            old.clear();
            remark = Some("git-crypt encrypted the old file, and not the new one".to_owned());
        }
        if patch::least_diff_bytes(&old, &new) > showing.most_bytes {
            file.skipped = Some(too_large(file));
            if file.change.new.is_none() {
                let start = String::from_utf8_lossy(&old[..START_BYTES.min(old.len())]);
                let start = text::first_lines(&start, START_BYTES - 1);
                file.patch = versions::decoded_patch(file, start.as_bytes(), b"")?;
            }
        } else if remark.is_some() {
            file.patch = versions::decoded_patch(file, &old, &new)?;
        } else {
            file.patch = self.patch_as_text(&file.change, showing.base, showing.tree, CONTEXT)?;
        }
        Ok(remark)
    }
}

fn too_large(file: &FileDiff) -> Omission {
    if file.change.new.is_none() {
        Omission::Deleted
    } else if skip::is_lock_file(file) {
        Omission::LargeLock
    } else {
        Omission::TooLarge
    }
}

/// Whether the change adds or moves a submodule's pointer.
fn is_submodule(change: &FileChange) -> bool {
    change.new.as_ref().is_some_and(Version::is_submodule) && change.alters_content()
}

fn is_removed_submodule(change: &FileChange) -> bool {
    change.new.is_none() && change.old.as_ref().is_some_and(Version::is_submodule)
}

fn below(directory: &RepoPath, path: &RepoPath) -> RepoPath {
    RepoPath::from_bytes(&[&*directory.bytes(), b"/", &*path.bytes()].concat())
}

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
                *text = masking::masked(own_secrets::mask(), lock, &binary::legible_text(&content))
                    .into();
            }
        }
        Ok(sources::new_sources(lock, &texts[0], &texts[1]))
    }
}

fn has_hunks(patch: &[u8]) -> bool {
    memchr::memmem::find(patch, b"\n@@ ").is_some()
}
