//! Lists the files that differ between two trees, and gets git's patch for each.
//!
//! Git sometimes prints only "Binary files differ" for a file that is text: because of a single NUL
//! byte, because of its size, or because the checked-out `.gitattributes` say so. A change could
//! hide code from its review that way. So `skip_binary` judges each such file by its bytes, and
//! `patch_as_text` gets the real patch of those that are text.
//!
//! The patches here are raw. `shown.rs` prepares them for a reviewer, and masks their secrets.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;

use super::blobs::{BLOBS_PER_BATCH, SMALL_BYTES};
use super::{Git, Repo, fields};
use crate::base::error::{Context, Failure, Result, refuse};
use crate::base::path::RepoPath;
use crate::base::{binary, limits};
use crate::change::skip::{self, Exclusions};
use crate::change::{Attributes, FileChange, FileDiff, Oid, Omission, Paths, Version};
use crate::sys::process;

const PLAIN_CONTEXT: &str = "-U3";
/// Makes git report a file over 2 MiB as binary. Git needs many times a file's size in memory to
/// diff it, so such a file is examined first.
const LARGE_AS_BINARY: &str = "core.bigFileThreshold=2m";
/// The most bytes of pathspecs that are put on one command line.
const PATHSPEC_BYTES: usize = 400_000;
const IN_PARTS: &str = "review it in parts by naming paths, as in `rubber-duck review DIRECTORY`, or `exclude` what needs no review";

impl Repo {
    /// A `git diff-tree` command for `paths`. `before` are options of git itself, such as `-c`, and
    /// `options` are those of `diff-tree`.
    fn diff_tree(
        &self,
        before: &[&str],
        options: &[&str],
        base: &Oid,
        tree: &Oid,
        paths: &Paths,
    ) -> Git {
        let command =
            ["diff-tree", "-r", "--ignore-submodules=none", "--no-ext-diff", "--no-textconv"];
        let git = self.git(&[before, &command, options].concat());
        let git = git.args([base.as_str(), tree.as_str(), "--"]).args(&paths.specs);
        let directory = self.root.join(&paths.directory);
        if paths.is_everything() { git } else { git.in_directory(&directory) }
    }

    /// The files that differ between `base` and `tree`. A rename is a deletion and an addition.
    pub fn changes(&self, base: &Oid, tree: &Oid, paths: &Paths) -> Result<Vec<FileChange>> {
        parse_raw(
            &self.diff_tree(&[], &["-z", "--raw", "--no-renames"], base, tree, paths).bytes()?,
        )
    }

    /// Like `changes`, but from `base` to the index. An unmerged file has neither version.
    pub fn staged_changes(&self, base: &str) -> Result<Vec<FileChange>> {
        let options =
            ["-z", "--raw", "--no-renames", "--ignore-submodules=none", "--ita-invisible-in-index"];
        parse_raw(&self.git(&["diff-index", "--cached"]).args(options).args([base, "--"]).bytes()?)
    }

    /// Like `changes`, but detects renames. It compares `base` with `tree`, or with the index if
    /// that is `None`.
    pub fn changes_with_renames(&self, base: &str, tree: Option<&Oid>) -> Result<Vec<FileChange>> {
        let git = self.git(if tree.is_some() {
            &["diff-tree", "-r"]
        } else {
            &["diff-index", "--cached"]
        });
        parse_raw(
            &git.args(["-z", "--raw", "-M", "-l1000", base])
                .args(tree.map(Oid::as_str))
                .args(["--"])
                .bytes()?,
        )
    }

    /// The old and the new name of each file that is renamed anywhere from `base` to `tree`.
    pub fn renames(&self, base: &Oid, tree: &Oid) -> Result<Vec<(RepoPath, RepoPath)>> {
        let changes = self.changes_with_renames(base.as_str(), Some(tree))?.into_iter();
        Ok(changes.filter_map(|change| Some((change.renamed_from?, change.path))).collect())
    }

    /// Each changed file with its patch as a plain `git diff` prints it, and with the reason if
    /// nobody needs to read it. Pass the result through `masked_patches` before a model gets it.
    ///
    /// A review uses `shown_files` instead, which has more context and skips other files.
    pub fn diff(&self, base: &Oid, tree: &Oid, exclusions: &Exclusions) -> Result<Vec<FileDiff>> {
        let mut files = self.patches(base, tree, &Paths::default(), PLAIN_CONTEXT, exclusions)?;
        let attributes = self.attributes(base, files.iter().map(|file| &file.change))?;
        for (file, attributes) in files.iter_mut().zip(&attributes) {
            file.skipped = if exclusions.excludes(&file.change) {
                Some(Omission::Excluded)
            } else if skip::is_lock_file(file) {
                Some(Omission::Lock)
            } else {
                skip::by_attributes(&file.change, Attributes { vendored: false, ..*attributes })
            };
        }
        self.skip_ciphertext(&mut files, &attributes)?;
        self.skip_binary(&mut files)?;
        for file in files.iter_mut().filter(|file| has_binary_placeholder(file)) {
            file.patch = self.patch_as_text(&file.change, base, tree, PLAIN_CONTEXT)?;
        }
        Ok(files)
    }

    /// Each changed file with what git prints for it. `context` is a flag such as `-U3`. An
    /// excluded file gets no patch, and does not count towards the limits on files and bytes.
    pub(super) fn patches(
        &self,
        base: &Oid,
        tree: &Oid,
        paths: &Paths,
        context: &str,
        exclusions: &Exclusions,
    ) -> Result<Vec<FileDiff>> {
        let raw = || self.diff_tree(&[], &["-z", "--raw", "-M", "-l1000"], base, tree, paths);
        let mut changes = parse_raw(&raw().bytes()?)?;
        let excluded = Vec::from_iter(changes.extract_if(.., |change| exclusions.excludes(change)));
        let without_excluded = pathspecs_without(&excluded, &changes);
        if !without_excluded.is_empty() {
            // Which renames git detects depends on the other files in the diff. So the list is made
            // again with the pathspecs that the patch will have.
            changes = parse_raw(&raw().args(&without_excluded).bytes()?)?;
        }
        let without_patch =
            |change| FileDiff { change, patch: Vec::new(), skipped: Some(Omission::Excluded) };
        let mut files = Vec::from_iter(excluded.into_iter().map(without_patch));
        if changes.len() > limits::CHANGED_FILES {
            let message = format!(
                "{} changed files are over the limit of {}",
                changes.len(),
                limits::CHANGED_FILES
            );
            return Err(refuse(message, IN_PARTS));
        }
        if changes.is_empty() {
            return Ok(files);
        }
        let options = ["-p", "-M", "-l1000", context];
        let patch = self
            .diff_tree(&["-c", LARGE_AS_BINARY], &options, base, tree, paths)
            .args(without_excluded)
            .bytes()
            .map_err(explain_if_too_large)?;
        let mut patches = split_patch(&patch);
        for change in changes {
            let header = change.header(true);
            let patch = patches
                .remove(header.as_bytes())
                .with_context(|| format!("git gave no patch for {}", change.path))?;
            files.push(FileDiff { change, patch, skipped: None });
        }
        Ok(files)
    }

    /// Examines the files that git reported as binary, and marks as skipped those that really are.
    pub(super) fn skip_binary(&self, files: &mut [FileDiff]) -> Result<()> {
        let mut suspects = Vec::new();
        for file in files.iter_mut().filter(|file| has_binary_placeholder(file)) {
            let version = file.change.new.as_ref().or(file.change.old.as_ref());
            suspects.extend(version.map(|version| version.id.clone()).map(|id| (id, file)));
        }
        for batch in suspects.chunks_mut(BLOBS_PER_BATCH) {
            let ids: Vec<Oid> = batch.iter().map(|(id, _)| id.clone()).collect();
            for ((id, file), content) in batch.iter_mut().zip(self.blobs_up_to(SMALL_BYTES, &ids)?)
            {
                // `None` is a blob that is too large for a batch. It is read only if neither its
                // start nor its name decides the question.
                let content = match content {
                    None if self.starts_as_text(id)? => continue,
                    None if !binary::has_binary_name(file.path()) => self.blob(id).ok(),
                    content => content,
                };
                if binary::is_binary(file.path(), content.as_deref()) {
                    file.skipped = Some(Omission::Binary);
                }
            }
        }
        Ok(())
    }

    /// The patch of one file, which git is forced to treat as text.
    pub(super) fn patch_as_text(
        &self,
        change: &FileChange,
        base: &Oid,
        tree: &Oid,
        context: &str,
    ) -> Result<Vec<u8>> {
        let options = ["-p", "-M", "--text", context];
        let git = self.diff_tree(&[], &options, base, tree, &Paths::default());
        let names = change.paths().map(RepoPath::to_os_string);
        let patch = git
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args(names)
            .bytes()
            .map_err(explain_if_too_large)?;
        let of_file = split_patch(&patch).remove(change.header(true).as_bytes());
        Ok(of_file.unwrap_or(patch))
    }
}

/// If a diff failed because it printed too much, replaces the failure with advice on what to do.
fn explain_if_too_large(failure: Failure) -> Failure {
    if !process::has_printed_too_much(&failure) {
        return failure;
    }
    refuse(format!("the diff is over the limit of {} MiB", limits::DIFF_BYTES >> 20), IN_PARTS)
}

/// Pathspecs that leave the `excluded` files out of a diff. The result is empty if they would also
/// leave out a `kept` file, or would not fit on a command line.
fn pathspecs_without(excluded: &[FileChange], kept: &[FileChange]) -> Vec<OsString> {
    let paths = excluded.iter().flat_map(FileChange::paths);
    let paths = BTreeSet::from_iter(paths.map(RepoPath::to_path_buf));
    for path in kept.iter().flat_map(FileChange::paths) {
        // A file's pathspec also matches a directory that has its name in the other tree.
        if path.to_path_buf().ancestors().any(|directory| paths.contains(directory)) {
            return Vec::new();
        }
    }
    let mut specs = Vec::new();
    for path in paths {
        specs.push(OsString::from_iter([":(exclude,literal,top)".into(), path.into_os_string()]));
    }
    if specs.iter().map(|spec| spec.len()).sum::<usize>() > PATHSPEC_BYTES {
        Vec::new()
    } else {
        specs
    }
}

/// The change with only "Binary files differ" as its patch. Later steps then get its real patch, as
/// they do for any text file that git reported as binary.
pub(super) fn with_binary_placeholder(change: FileChange) -> FileDiff {
    let patch = format!("{}\nBinary files differ\n", change.header(true));
    FileDiff { change, patch: patch.into(), skipped: None }
}

/// Whether git printed "Binary files differ" in place of the patch of a file that is not skipped.
pub(super) fn has_binary_placeholder(file: &FileDiff) -> bool {
    file.skipped.is_none() && memchr::memmem::find(&file.patch, b"\nBinary files ").is_some()
}

/// Splits a diff into the patch of each file, keyed by its `diff --git` line. A change of type,
/// such as from a file to a symlink, has two patches with the same line, and they are joined.
fn split_patch(patch: &[u8]) -> HashMap<&[u8], Vec<u8>> {
    let mut patches: HashMap<&[u8], Vec<u8>> = HashMap::new();
    let mut starts: Vec<usize> =
        memchr::memmem::find_iter(patch, b"\ndiff --git ").map(|at| at + 1).collect();
    starts.insert(0, 0);
    starts.push(patch.len());
    for bounds in starts.windows(2) {
        let part = &patch[bounds[0]..bounds[1]];
        let header = part.split(|byte| *byte == b'\n').next().unwrap_or_default();
        patches.entry(header).or_default().extend_from_slice(part);
    }
    patches
}

/// Parses the output of a diff with `-z --raw`. Each entry is `:MODE MODE ID ID STATUS` and a path,
/// or two paths for a rename.
pub(super) fn parse_raw(output: &[u8]) -> Result<Vec<FileChange>> {
    let mut fields = fields(output);
    let mut changes = Vec::new();
    while let Some(summary) = fields.next() {
        let summary = String::from_utf8_lossy(summary);
        let words: Vec<&str> = summary.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = words[..] else {
            return Err(Failure::system(format!(
                "git printed a diff entry that cannot be read: {summary}"
            )));
        };
        let version = |mode: &str, id| {
            if status == "U" {
                return None;
            }
            Some(Version { mode: mode.to_owned(), id: Oid::parse(id)? })
        };
        let renamed_from =
            status.starts_with('R').then(|| fields.next()).flatten().map(RepoPath::from_bytes);
        let path =
            RepoPath::from_bytes(fields.next().context("git printed a diff entry with no path")?);
        changes.push(FileChange {
            path,
            renamed_from,
            old: version(old_mode, old_id),
            new: version(new_mode, new_id),
        });
    }
    Ok(changes)
}
