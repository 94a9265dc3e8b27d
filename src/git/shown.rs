//! Gets a change from git in the form in which it goes into a reviewer's prompt. `change::shown`
//! has the parts of this that need no git.
//!
//! `shown_files` starts with git's patches, and then:
//!
//! 1. marks the files that need no reading, such as excluded, generated, encrypted or binary ones;
//! 2. makes a readable patch where git's is not, as for a notebook or a UTF-16 file;
//! 3. masks secrets;
//! 4. adds the diff inside a submodule, and the new package sources of a lock file.
//!
//! A patch is masked using the whole old and new file, since a hunk alone may not reveal a secret.
//! It can start in the middle of a private key, for example.

use std::collections::{HashMap, HashSet};

use super::Repo;
use super::diff::{has_binary_placeholder, with_binary_placeholder};
use super::versions::{self, FileText};
use crate::base::error::{Failure, Result};
use crate::base::path::RepoPath;
use crate::base::{binary, limits, text};
use crate::change::shown::masking::{self, HiddenLines};
use crate::change::shown::{self, ShownFile, notebook, patch, sources};
use crate::change::skip::{self, Exclusions};
use crate::change::{Attributes, FileChange, FileDiff, Oid, Omission, Paths, Version};
use crate::sys::own_secrets;

const CONTEXT: &str = "-U10";
/// How much of a deleted file is kept if it is too large to send in full. The prompt gets only its
/// first lines, which are fewer bytes than this.
const START_BYTES: usize = 4_000;

/// The two trees to compare, and the limits and exclusions for their diff.
#[derive(Clone, Copy)]
pub struct DiffRequest<'a> {
    pub base: &'a Oid,
    pub tree: &'a Oid,
    /// The revision whose `.gitattributes` apply, and in which the files had their former names. It
    /// is `base`, except for a plan or an audit, whose base is synthetic.
    pub attributes_from: &'a Oid,
    pub exclusions: &'a Exclusions,
    /// The most bytes of diff that one call takes.
    pub call_bytes: usize,
    /// The most bytes of diff for one file. A patch that is sure to be larger is not computed.
    pub most_bytes: usize,
}

/// A patch that is to be masked.
struct Unmasked<'a> {
    patch: &'a mut Vec<u8>,
    /// The file's two versions, and its old and its new name.
    change: FileChange,
    /// Whether the patch was made from decoded UTF-16, and not from the bytes as they are.
    is_decoded: bool,
}

impl Repo {
    /// The changed files that match `paths`, ready for a prompt. The caller still has to pass them
    /// through `shown::fit`, which omits what is too large for the calls.
    pub fn shown_files(&self, request: DiffRequest<'_>, paths: &Paths) -> Result<Vec<ShownFile>> {
        self.shown_files_under(request, paths, None)
    }

    /// The old and the new name of each renamed file, if the diff may show a rename as a new file.
    /// That happens when `paths` leave out the old name, and in an audit. The old name still
    /// matters: a `.env` that was renamed must stay masked.
    pub fn hidden_renames(
        &self,
        DiffRequest { base, tree, attributes_from, .. }: DiffRequest<'_>,
        paths: &Paths,
    ) -> Result<Vec<(RepoPath, RepoPath)>> {
        let shows_all = paths.is_everything() && attributes_from == base;
        if shows_all { Ok(Vec::new()) } else { self.renames(attributes_from, tree) }
    }

    /// Does the work of `shown_files`. If this repository is a submodule, `submodule` is its path
    /// in the outer one, and is put before each path of the result.
    pub(super) fn shown_files_under(
        &self,
        request: DiffRequest<'_>,
        paths: &Paths,
        submodule: Option<&RepoPath>,
    ) -> Result<Vec<ShownFile>> {
        let DiffRequest { base, tree, exclusions, .. } = request;
        let files = self.patches(base, tree, paths, CONTEXT, exclusions)?;
        let mut former_names = HashMap::<_, _>::from_iter(
            files
                .iter()
                .filter_map(|file| Some((file.path().clone(), file.change.renamed_from.clone()?))),
        );
        former_names
            .extend(self.hidden_renames(request, paths)?.into_iter().map(|(old, new)| (new, old)));
        let mut files = self.split_renames_from_skipped_paths(files, request)?;
        let attributes =
            self.attributes(request.attributes_from, files.iter().map(|file| &file.change))?;
        for (file, attributes) in files.iter_mut().zip(&attributes) {
            file.skipped = if exclusions.excludes(&file.change) {
                Some(Omission::Excluded)
            } else if attributes.lfs && skip::is_lfs_pointer(file) {
                Some(Omission::LfsPointer)
            } else {
                skip::by_attributes(&file.change, *attributes)
            };
        }
        self.skip_ciphertext(&mut files, &attributes)?;
        self.skip_binary(&mut files)?;

        // Replace the patches that are not readable, and then mask them all in one batch. Both
        // lists have an entry for each file.
        let (mut notes, mut unmasked) = (Vec::new(), Vec::new());
        for file in &mut files {
            let renamed_from = former_names.get(file.path()).cloned();
            let change = FileChange { renamed_from, ..file.change.clone() };
            if let Some(on_cells) = self.show_cells(file, &change)? {
                // That patch is masked already.
                unmasked.push(None);
                notes.push(on_cells);
                continue;
            }
            let mut encoding = None;
            if has_binary_placeholder(file)
                || file.skipped.is_none() && versions::has_utf16_mark(file)
            {
                encoding = self.patch_from_blobs(file, request)?;
            }
            let is_decoded = encoding.is_some();
            let is_shown = !shown::is_named_only(file);
            unmasked.push(is_shown.then_some(Unmasked {
                patch: &mut file.patch,
                change,
                is_decoded,
            }));
            notes.push(Vec::from_iter(encoding));
        }
        let of_shown = notes.iter_mut().zip(&unmasked).filter(|(_, file)| file.is_some());
        let of_shown = Vec::from_iter(of_shown.map(|(notes, _)| notes));
        let were_masked = self.mask(unmasked.into_iter().flatten().collect())?;
        for (notes, was_masked) in of_shown.into_iter().zip(were_masked) {
            notes.extend(was_masked.then(|| masking::REMARK.to_owned()));
        }

        // Build the result, with paths as the outermost repository has them.
        let in_outer = |path: &RepoPath| submodule.map_or(path.clone(), |outer| below(outer, path));
        let mut shown = Vec::new();
        for (mut diff, notes) in files.into_iter().zip(notes) {
            let inner_path = diff.change.path.clone();
            diff.change.path = in_outer(&inner_path);
            diff.change.renamed_from = diff.change.renamed_from.as_ref().map(in_outer);
            let mut file = ShownFile::new(&diff, notes);
            if diff.change.renamed_from.is_none() {
                file.moved_from = former_names.get(&inner_path).map(in_outer);
            }
            let is_wanted = matches!(diff.skipped, None | Some(Omission::LargeLock));
            if is_wanted && diff.change.new.is_some() && skip::is_lock_file(&diff) {
                file.new_sources = Some(self.new_sources(&file.with_former_name())?);
            } else if file.omitted.is_none() && adds_or_moves_submodule(&file.change) {
                self.add_inner_diff(&mut file, &inner_path, request)?;
            } else if file.omitted.is_none() && removes_submodule(&file.change) {
                file.omitted = Some(Omission::Deleted);
            }
            shown.push(file);
        }
        Ok(shown)
    }

    /// If `file` is a Jupyter notebook, replaces its patch with a masked one between its cells, and
    /// returns the notes on that. `change` has the file's former name, for the masking.
    fn show_cells(&self, file: &mut FileDiff, change: &FileChange) -> Result<Option<Vec<String>>> {
        if !notebook::is_notebook(file.path()) || file.skipped.is_some() {
            return Ok(None);
        }
        let versions = [file.change.old.clone(), file.change.new.clone()];
        let existing = Vec::from_iter(versions.iter().flatten());
        if !file.change.alters_content() || !existing.iter().all(|version| version.is_regular()) {
            return Ok(None);
        }
        let ids = existing.iter().map(|version| &version.id);
        let texts = self.each_text(limits::DIFF_BYTES / 2, ids, |_, text| Some(text))?;
        if !existing.iter().all(|version| texts.contains_key(&version.id)) {
            return Ok(None);
        }
        let contents = versions.map(|version| version.map(|version| texts[&version.id].as_slice()));
        Ok(notebook::show_cells(file, change, contents, own_secrets::mask()))
    }

    /// Marks the files that git-crypt has encrypted as skipped. The attribute alone is not enough:
    /// on a machine without the key, git stores the plain text, and that needs a review.
    pub(super) fn skip_ciphertext(
        &self,
        files: &mut [FileDiff],
        attributes: &[Attributes],
    ) -> Result<()> {
        let mut marked = Vec::new();
        for (file, attributes) in files.iter_mut().zip(attributes) {
            let version = file.change.new.clone().or(file.change.old.clone());
            if attributes.git_crypt && file.skipped.is_none() {
                marked.extend(version.filter(Version::is_regular).map(|blob| (blob.id, file)));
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

    /// Turns the rename of a file out of an excluded or skipped path into a deletion and an
    /// addition. Otherwise moving `vendor/a.py` to `src/a.py` would bring in lines that no reviewer
    /// has seen.
    fn split_renames_from_skipped_paths(
        &self,
        files: Vec<FileDiff>,
        request: DiffRequest<'_>,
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
            halves.iter().zip(self.attributes(request.attributes_from, halves.iter())?)
        {
            if request.exclusions.excludes(half) || attributes.omission().is_some() {
                hidden.insert(&half.path);
            }
        }
        let mut split = Vec::new();
        for file in files {
            if hidden.contains(file.change.old_path()) && !hidden.contains(file.path()) {
                split.extend(file.change.without_rename().into_iter().map(with_binary_placeholder));
            } else {
                split.push(file);
            }
        }
        Ok(split)
    }

    /// Makes the patch of a text file that git reported as binary or garbled, or marks the file as
    /// skipped if it is too large. It returns a note if the patch is not between the file's raw
    /// bytes, as when the file was decoded.
    fn patch_from_blobs(
        &self,
        file: &mut FileDiff,
        request: DiffRequest<'_>,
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
                self.blob(&version.id).map(|bytes| Some(FileText::new(bytes)))
            }
            _ => Ok(None),
        };
        let (old, new) = (side(&file.change.old)?, side(&file.change.new)?);
        let mut note = versions::encoding_note(old.as_ref(), new.as_ref());
        let [mut old, new] = [old, new].map(|side| side.map(|side| side.text).unwrap_or_default());
        if skip::is_ciphertext(&old) && !new.is_empty() && !skip::is_ciphertext(&new) {
            old.clear();
            note = Some("git-crypt encrypted the old file, and not the new one".to_owned());
        }
        if patch::least_diff_bytes(&old, &new) > request.most_bytes {
            file.skipped = Some(too_large(file));
            if file.change.new.is_none() {
                let start = String::from_utf8_lossy(&old[..START_BYTES.min(old.len())]);
                let start = text::first_lines(&start, START_BYTES - 1);
                file.patch = versions::decoded_patch(file, start.as_bytes(), b"")?;
            }
        } else if note.is_some() {
            file.patch = versions::decoded_patch(file, &old, &new)?;
        } else {
            file.patch = self.patch_as_text(&file.change, request.base, request.tree, CONTEXT)?;
        }
        Ok(note)
    }

    /// The patch of each of `files`, which come from `Repo::diff`, with its secrets masked. Any
    /// plain diff that a model gets must come from here.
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

    /// Masks the patches in place, and returns for each whether that changed it. The blobs are read
    /// in batches, and only their masked lines are kept in memory.
    fn mask(&self, files: Vec<Unmasked<'_>>) -> Result<Vec<bool>> {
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
                let decoded = is_decoded.then(|| FileText::new(bytes.clone()).text);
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

    /// The lines of a lock file that name a new package source. The reviewer gets these if the
    /// file's diff does not fit into a call.
    fn new_sources(&self, lock: &FileChange) -> Result<String> {
        let mut texts = [String::new(), String::new()];
        for (text, version) in texts.iter_mut().zip([&lock.old, &lock.new]) {
            if let Some(version) = version.as_ref().filter(|version| version.is_regular()) {
                let content = FileText::new(self.blob(&version.id)?).text;
                *text = masking::masked(own_secrets::mask(), lock, &binary::legible_text(&content))
                    .into();
            }
        }
        Ok(sources::new_sources(lock, &texts[0], &texts[1]))
    }
}

/// The reason to give for a file whose patch is too large.
fn too_large(file: &FileDiff) -> Omission {
    if file.change.new.is_none() {
        Omission::Deleted
    } else if skip::is_lock_file(file) {
        Omission::LargeLock
    } else {
        Omission::TooLarge
    }
}

fn adds_or_moves_submodule(change: &FileChange) -> bool {
    change.new.as_ref().is_some_and(Version::is_submodule) && change.alters_content()
}

fn removes_submodule(change: &FileChange) -> bool {
    change.new.is_none() && change.old.as_ref().is_some_and(Version::is_submodule)
}

fn below(directory: &RepoPath, path: &RepoPath) -> RepoPath {
    RepoPath::from_bytes(&[&*directory.bytes(), b"/", &*path.bytes()].concat())
}

fn has_hunks(patch: &[u8]) -> bool {
    memchr::memmem::find(patch, b"\n@@ ").is_some()
}
