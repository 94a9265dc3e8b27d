//! What differs between two trees, and the patch of each file.

use std::collections::HashMap;

use super::{Git, Repo, fields, nul_terminated};
use crate::domain::change::{FileChange, FileDiff, Oid, Paths, Version};
use crate::domain::error::{Context, Failure, Result, refuse};
use crate::domain::limits;
use crate::domain::path::RepoPath;
use crate::domain::skip::{self, Attributes};

/// A larger blob is fetched by itself, and only if its name leaves a doubt.
const INSPECTED_BLOB_BYTES: usize = 8 << 20;
/// Paths or blobs for one call of git.
const BATCH: usize = 24;

impl Repo {
    fn diff_tree(&self, options: &[&str], base: &Oid, tree: &Oid, paths: &Paths) -> Git {
        let git = self.git(&[
            "diff-tree",
            "-r",
            "--ignore-submodules=none",
            "--no-ext-diff",
            "--no-textconv",
        ]);
        let git = git.args(options).args([base.as_str(), tree.as_str(), "--"]).args(&paths.specs);
        let directory = self.root.join(&paths.directory);
        if paths.is_everything() { git } else { git.in_directory(&directory) }
    }

    /// The files that differ, a rename as a deletion and an addition.
    pub fn changes(&self, base: &Oid, tree: &Oid, paths: &Paths) -> Result<Vec<FileChange>> {
        parse_raw(&self.diff_tree(&["-z", "--raw", "--no-renames"], base, tree, paths).bytes()?)
    }

    /// As `changes`, from `base` to the index. An unmerged file has neither version.
    pub fn staged_changes(&self, base: &str) -> Result<Vec<FileChange>> {
        let options =
            ["-z", "--raw", "--no-renames", "--ignore-submodules=none", "--ita-invisible-in-index"];
        parse_raw(&self.git(&["diff-index", "--cached"]).args(options).args([base, "--"]).bytes()?)
    }

    /// The same comparison with renames found, from `base` to a tree or else to the index.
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

    /// Each changed file with its patch, or with the reason why it needs no reading.
    pub fn diff(&self, base: &Oid, tree: &Oid, paths: &Paths) -> Result<Vec<FileDiff>> {
        let changes = parse_raw(
            &self.diff_tree(&["-z", "--raw", "-M", "-l1000"], base, tree, paths).bytes()?,
        )?;
        if changes.len() > limits::CHANGED_FILES {
            let message = format!(
                "{} changed files are over the limit of {}",
                changes.len(),
                limits::CHANGED_FILES
            );
            return Err(refuse(message, "review it in parts, by naming paths"));
        }
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let patch = self.diff_tree(&["-p", "-M", "-l1000"], base, tree, paths).bytes()?;
        let mut patches = split_patch(&patch);
        let attributes = self.attributes(base, &changes)?;
        let mut files = Vec::new();
        for change in changes {
            let header = change.header(("a/", "b/"), true);
            let patch = patches
                .remove(header.as_bytes())
                .with_context(|| format!("git gave no patch for {}", change.path))?;
            let [old, new] = [change.old_path(), &change.path]
                .map(|path| attributes.get(path).copied().unwrap_or_default());
            let both = Attributes {
                generated: old.generated && new.generated,
                no_diff: old.no_diff && new.no_diff,
            };
            files.push(FileDiff {
                skipped: skip::by_name(&change, &patch, both).map(str::to_owned),
                change,
                patch,
            });
        }
        let mut withheld: Vec<_> =
            files.iter_mut().filter(|file| file.skipped.is_none() && is_withheld(file)).collect();
        for batch in withheld.chunks_mut(BATCH) {
            self.settle_binary(batch, base, tree)?;
        }
        Ok(files)
    }

    /// Skips the files that are really binary, and gets the patch of the others. Git withholds a
    /// patch for one NUL or on the word of the checked-out attributes.
    fn settle_binary(&self, files: &mut [&mut FileDiff], base: &Oid, tree: &Oid) -> Result<()> {
        let ids: Vec<Oid> = files
            .iter()
            .filter_map(|file| file.change.new.as_ref().or(file.change.old.as_ref()))
            .map(|version| version.id.clone())
            .collect();
        for ((file, id), content) in files.iter_mut().zip(&ids).zip(self.small_blobs(&ids)?) {
            let content = match content {
                None if !skip::has_binary_name(file.path()) => {
                    self.git(&["cat-file", "blob", id.as_str()]).bytes().ok()
                }
                content => content,
            };
            if skip::is_binary(file.path(), content.as_deref()) {
                file.skipped = Some("binary".to_owned());
                continue;
            }
            let names = [file.change.old_path(), file.path()].map(RepoPath::to_os_string);
            let git = self.diff_tree(&["-p", "-M", "--text"], base, tree, &Paths::default());
            let patch = git.env("GIT_LITERAL_PATHSPECS", "1").args(names).bytes()?;
            let own = split_patch(&patch).remove(file.change.header(("a/", "b/"), true).as_bytes());
            file.patch = own.unwrap_or(patch);
        }
        Ok(())
    }

    /// Each blob's content, unless it is too large to inspect.
    fn small_blobs(&self, ids: &[Oid]) -> Result<Vec<Option<Vec<u8>>>> {
        let request = |ids: Vec<&Oid>| ids.iter().map(|id| format!("{id}\n")).collect::<String>();
        let sizes = self
            .git(&["cat-file", "--batch-check=%(objectsize)"])
            .input(request(ids.iter().collect()))
            .text()?;
        let sizes: Vec<Option<usize>> = sizes
            .lines()
            .map(|size| size.parse().ok().filter(|size| *size <= INSPECTED_BLOB_BYTES))
            .collect();
        let small =
            ids.iter().zip(&sizes).filter(|(_, size)| size.is_some()).map(|(id, _)| id).collect();
        let output = self.git(&["cat-file", "--batch=#"]).input(request(small)).bytes()?;
        let mut rest = output.as_slice();
        let mut next = |size: usize| {
            let (content, tail) = rest.strip_prefix(b"#\n")?.split_at_checked(size)?;
            rest = tail.get(1..)?;
            Some(content.to_owned())
        };
        Ok(sizes.into_iter().map(|size| size.and_then(&mut next)).collect())
    }

    fn attributes(
        &self,
        base: &Oid,
        changes: &[FileChange],
    ) -> Result<HashMap<RepoPath, Attributes>> {
        let index = self.scratch_index(false)?;
        index.git(&["-c", "core.sparseCheckout=false", "read-tree", base.as_str()]).bytes()?;
        let paths = changes
            .iter()
            .flat_map(|change| [change.old_path(), &change.path])
            .map(RepoPath::to_os_string);
        let check =
            index.git(&["check-attr", "--cached", "-z", "--stdin", "linguist-generated", "diff"]);
        let output = check.input(nul_terminated(paths)).bytes()?;
        let mut found: HashMap<RepoPath, Attributes> = HashMap::new();
        for [path, name, value] in fields(&output).collect::<Vec<_>>().as_chunks().0 {
            let attributes = found.entry(RepoPath::from_bytes(path)).or_default();
            attributes.generated |=
                *name == b"linguist-generated" && matches!(*value, b"set" | b"true");
            attributes.no_diff |= *name == b"diff" && *value == b"unset";
        }
        Ok(found)
    }
}

fn is_withheld(file: &FileDiff) -> bool {
    file.lines().any(|line| line.starts_with(b"Binary files "))
}

/// Each file's patch by its header line. A change of type has two patches under one header.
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

fn parse_raw(output: &[u8]) -> Result<Vec<FileChange>> {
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
