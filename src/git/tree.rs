//! Reads the files of one revision, and compares them with the index or the disk.
//!
//! A change must not configure its own review, so settings, team rules and attributes are read from
//! the base revision and not from disk. This file gives access to them without a checkout:
//!
//! - `files` and `read_file` list and read a revision's files.
//! - `attributes` evaluates a revision's `.gitattributes` files.
//! - `LinkedTree` follows symlinks inside a revision, as a checkout of it would.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::{Git, Repo, fields, nul_terminated};
use crate::base::error::{Context, Result};
use crate::base::path::{self, RepoPath};
use crate::change::{Attributes, FileChange, Oid, Version};
use crate::sys::files;

/// The most paths that are passed to git. More would not fit on a command line.
pub(super) const MOST_PATHSPECS: usize = 500;

/// The limit on a chain of symlinks. A longer one is treated as a loop.
const MOST_LINKS: usize = 16;

const ATTRIBUTES_FILE: &str = ".gitattributes";

impl Repo {
    /// The bytes of the file at `path` in a tree or a commit. It is `None` if there is no such
    /// file, or if git cannot read it.
    pub fn file_at(
        &self,
        revision: impl std::fmt::Display,
        path: &RepoPath,
    ) -> Result<Option<Vec<u8>>> {
        let mut name = std::ffi::OsString::from(format!("{revision}:"));
        name.push(path.to_os_string());
        let output = self.git(&["cat-file", "blob"]).args([name]).attempt()?;
        Ok(output.status.success().then_some(output.stdout))
    }

    /// Like `file_at`, but it is an error if the file exists and cannot be read, as in a partial
    /// clone that is offline.
    pub fn read_file(&self, revision: &Oid, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        match self.files(revision, std::slice::from_ref(path))?.get(path) {
            Some(version) => self.blob(&version.id).map(Some),
            None => Ok(None),
        }
    }

    /// The bytes of the file at each of `paths`, with symlinks followed. It is `None` for a path
    /// that leads to no file inside `revision`.
    pub fn files_through_links(
        &self,
        revision: &Oid,
        paths: &[RepoPath],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        // A parent directory such as `.claude` may itself be a link, so the listing starts at the
        // first component of each path.
        let tops = Vec::from_iter(paths.iter().filter_map(first_component));
        let entries = self.files(revision, &tops)?;
        let mut contents = Vec::new();
        for path in paths {
            let wanted = path.to_path_buf();
            let leads_there = |(entry, _): &(&RepoPath, _)| wanted.starts_with(entry.to_path_buf());
            contents.push(match entries.iter().find(leads_there) {
                Some((entry, version)) if entry == path && version.is_regular() => {
                    Some(self.blob(&version.id)?)
                }
                Some(_) => self.linked_file(revision, path).ok(),
                None => None,
            });
        }
        Ok(contents)
    }

    /// Whether the index has one of `paths`, or a symlink or a submodule in place of one of its
    /// parent directories. Letter case is ignored.
    pub fn tracks_any(&self, paths: &[RepoPath]) -> Result<bool> {
        let tops =
            paths.iter().filter_map(first_component).map(|top| format!(":(icase,literal){top}"));
        let listing = self.git(&["ls-files", "-z", "--"]).args(tops).bytes()?;
        let lowercase = |path: &RepoPath| PathBuf::from(path.as_str().to_lowercase());
        let mut entries = fields(&listing).map(|entry| lowercase(&RepoPath::from_bytes(entry)));
        Ok(entries.any(|entry| paths.iter().any(|path| lowercase(path).starts_with(&entry))))
    }

    /// Whether `pathspec`, as typed in the current directory, matches a file of the index or of
    /// HEAD.
    pub fn knows_path(&self, pathspec: &str) -> Result<bool> {
        let with_head = self.commit("HEAD")?.map(|head| format!("--with-tree={head}"));
        let git = self.git(&["ls-files", "-z"]).args(with_head).args(["--", pathspec]);
        Ok(!git.in_directory(&self.root.join(self.current_directory())).bytes()?.is_empty())
    }

    /// Whether the file on disk differs from its version in `tree`, or in the index if that is
    /// `None`.
    pub fn differs_on_disk(&self, tree: Option<&Oid>, path: &RepoPath) -> Result<bool> {
        let stored = self.resolve(&format!("{}:{path}", tree.map_or("", Oid::as_str)))?;
        let on_disk = self.git(&["hash-object", "--"]).args([path.to_os_string()]).optional()?;
        Ok(stored != on_disk.as_deref().and_then(Oid::parse))
    }

    /// The content of the file to which the symlink at `path` leads inside the revision.
    pub fn linked_file(&self, revision: &Oid, path: &RepoPath) -> Result<Vec<u8>> {
        let name = [format!("{revision}:").as_bytes(), &path.bytes(), b"\n"].concat();
        let git = self.git(&["cat-file", "--batch=%(objecttype)", "--follow-symlinks"]);
        let output = git.input(name).bytes()?;
        let content = output.strip_prefix(b"blob\n").and_then(|rest| rest.strip_suffix(b"\n"));
        content.map(<[u8]>::to_vec).context("it is a link to no file of that revision")
    }

    /// Whether `path` is in the reviewed `tree` or in the index. If it is, the file on disk may be
    /// part of the change, and must not configure the review.
    pub fn is_tracked(&self, tree: &Oid, path: &RepoPath) -> Result<bool> {
        let staged = self
            .git(&["ls-files", "-z", "--"])
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args([path.to_os_string()]);
        Ok(!self.files(tree, std::slice::from_ref(path))?.is_empty() || !staged.bytes()?.is_empty())
    }

    /// Every file of `revision` at or below one of `paths`, or all of its files if `paths` is
    /// empty.
    pub fn files(&self, revision: &Oid, paths: &[RepoPath]) -> Result<HashMap<RepoPath, Version>> {
        if paths.len() > MOST_PATHSPECS {
            let paths: HashSet<PathBuf> = paths.iter().map(RepoPath::to_path_buf).collect();
            let mut all = self.files(revision, &[])?;
            all.retain(|path, _| path.to_path_buf().ancestors().any(|part| paths.contains(part)));
            return Ok(all);
        }
        let git = self
            .git(&["ls-tree", "-r", "-z", revision.as_str(), "--"])
            .env("GIT_LITERAL_PATHSPECS", "1");
        let listing = git.args(paths.iter().map(RepoPath::to_os_string)).bytes()?;
        Ok(fields(&listing).filter_map(parse_entry).collect())
    }

    /// Whether git downloads objects when they are first read, as in a blobless clone.
    pub(super) fn is_partial_clone(&self) -> Result<bool> {
        let promisors = r"^(extensions\.partialclone|remote\..*\.promisor)$";
        Ok(self.git(&["config", "--get-regexp", promisors]).optional()?.is_some())
    }

    /// The lines of all text files in `revision` that contain one of `texts`. In a partial clone
    /// the result is empty, since the search would download every file.
    pub fn lines_with(&self, revision: &Oid, texts: &BTreeSet<&[u8]>) -> Result<Vec<u8>> {
        let texts = Vec::from_iter(texts.iter().copied().filter(|text| !text.is_empty()));
        if texts.is_empty() || self.is_partial_clone()? {
            return Ok(Vec::new());
        }
        let plain = ["--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules"];
        let grep = self
            .git(&["grep", "-h", "-I", "-F", "-f", "-"])
            .args(plain)
            .args([revision.as_str(), "--"]);
        Ok(grep.input(texts.join(&b'\n')).attempt()?.stdout)
    }

    /// The paths of `changes` at which the disk does not have the change's new version. That
    /// includes a deleted file that is still there.
    pub fn differing_on_disk<'a>(
        &self,
        changes: impl Iterator<Item = &'a FileChange>,
    ) -> Result<Vec<RepoPath>> {
        let mut differing = Vec::new();
        let mut entries = Vec::new();
        for change in changes.flat_map(FileChange::without_rename) {
            let on_disk = self.root.join(change.path.to_os_string()).symlink_metadata();
            match &change.new {
                Some(Version { mode, id }) => entries.extend(
                    [format!("{mode} {id}\t").as_bytes(), &change.path.bytes(), b"\0"].concat(),
                ),
                None if on_disk.is_ok_and(|found| !found.is_dir()) => differing.push(change.path),
                None => {}
            }
        }
        // Git compares the disk with an index that has only the new versions.
        let index = self.scratch_index(false)?;
        index.git(&["update-index", "-z", "--index-info"]).input(entries).bytes()?;
        index.git(&["update-index", "-q", "--refresh"]).attempt()?;
        let names =
            index.git(&["diff-files", "-z", "--name-only", "--ignore-submodules=dirty"]).bytes()?;
        differing.extend(fields(&names).map(RepoPath::from_bytes));
        Ok(differing)
    }

    /// The attributes that the `.gitattributes` files of `base` give to each changed file. A
    /// renamed file has an attribute only if both of its names have it.
    pub fn attributes<'a>(
        &self,
        base: &Oid,
        changes: impl Iterator<Item = &'a FileChange> + Clone,
    ) -> Result<Vec<Attributes>> {
        let paths: Vec<&RepoPath> = changes.clone().flat_map(FileChange::paths).collect();
        let found = self.attributes_of_paths(base, &paths)?;
        let of_change = |change: &FileChange| {
            let [old, new] =
                change.paths().map(|path| found.get(path).copied().unwrap_or_default());
            old.in_both(new)
        };
        Ok(changes.map(of_change).collect())
    }

    /// Copies the relevant `.gitattributes` files of `base` into an empty repository, and asks git
    /// there. The user's repository would also apply `.git/info/attributes`, and no flag turns that
    /// off.
    fn attributes_of_paths(
        &self,
        base: &Oid,
        paths: &[&RepoPath],
    ) -> Result<HashMap<RepoPath, Attributes>> {
        let mut files =
            self.files(base, &path::above(paths.iter().copied(), &[ATTRIBUTES_FILE]))?;
        files.retain(|path, version| version.is_regular() && path.file_name() == ATTRIBUTES_FILE);
        let mut found: HashMap<RepoPath, Attributes> = HashMap::new();
        if files.is_empty() {
            return Ok(found);
        }
        let directory = files::temporary_directory()?;
        let root = directory.path();
        Git::at(root, &["init", "--quiet", "--template="]).bytes()?;
        for (path, version) in files {
            let content = self.blob(&version.id).with_context(|| format!("cannot read {path}"))?;
            let file = root.join(path.to_path_buf());
            fs_err::create_dir_all(file.parent().unwrap_or(root))?;
            fs_err::write(file, content)?;
        }
        let settings = ["-c", "core.attributesFile=/dev/null", "-c", "core.ignoreCase=false"];
        let names = ["linguist-generated", "linguist-vendored", "diff", "filter"];
        let output =
            Git::at(root, &[&settings[..], &["check-attr", "-z", "--stdin"], &names].concat())
                .env("GIT_ATTR_NOSYSTEM", "1")
                .input(nul_terminated(paths.iter().map(|path| path.to_os_string())))
                .bytes()?;
        for [path, name, value] in fields(&output).collect::<Vec<_>>().as_chunks().0 {
            let attributes = found.entry(RepoPath::from_bytes(path)).or_default();
            match (*name, *value) {
                (b"linguist-generated", b"set" | b"true") => attributes.generated = true,
                (b"linguist-vendored", b"set" | b"true") => attributes.vendored = true,
                (b"diff", b"unset") => attributes.no_diff = true,
                (b"filter", b"lfs") => attributes.lfs = true,
                // With a named key, the filter is `git-crypt-NAME`.
                (b"filter", name) if name == b"git-crypt" || name.starts_with(b"git-crypt-") => {
                    attributes.git_crypt = true;
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

/// Parses an entry of `ls-tree`: the mode, the type and the id, and after a tab the path.
fn parse_entry(entry: &[u8]) -> Option<(RepoPath, Version)> {
    let (summary, name) = entry.split_at(memchr::memchr(b'\t', entry)?);
    let mut words = std::str::from_utf8(summary).ok()?.split(' ');
    let version = Version { mode: words.next()?.to_owned(), id: Oid::parse(words.nth(1)?)? };
    Some((RepoPath::from_bytes(&name[1..]), version))
}

fn first_component(path: &RepoPath) -> Option<RepoPath> {
    path.as_str().split('/').next().map(RepoPath::from)
}

/// A file that `LinkedTree` has found, which may be a symlink or lie behind one.
#[derive(Clone)]
pub struct LinkedFile {
    /// The path under which it was found.
    pub name: RepoPath,
    /// Its real path and its blob, or `None` for a link that leads to no file of the revision.
    pub target: Option<(RepoPath, Oid)>,
}

impl LinkedFile {
    /// The path under which it was found, and then its real path.
    pub fn names(&self) -> impl Iterator<Item = &RepoPath> {
        [&self.name].into_iter().chain(self.target.iter().map(|(real, _)| real))
    }
}

/// The files of one revision as a checkout would have them, with symlinks followed inside its tree.
///
/// Teams often keep one set of rules, and link each tool's folder to it, as in
/// `.claude/rules -> ../docs/rules`. Git can follow such a link to read a file. But it cannot list
/// a directory behind one, and it does not tell the file's real path, which must be checked against
/// the deny rules.
pub struct LinkedTree<'a> {
    repo: &'a Repo,
    revision: &'a Oid,
    files: BTreeMap<PathBuf, Version>,
    /// The paths at or below which `files` is complete. It is `None` once the whole tree has been
    /// listed.
    listed: Option<HashSet<PathBuf>>,
}

impl<'a> LinkedTree<'a> {
    /// Lists only `paths` at first, since listing a large tree takes long. The rest is listed if a
    /// lookup or a link leads elsewhere.
    pub fn open(repo: &'a Repo, revision: &'a Oid, paths: &[RepoPath]) -> Result<Self> {
        let listed = Some(paths.iter().map(RepoPath::to_path_buf).collect());
        Ok(Self { repo, revision, files: listing(repo, revision, paths)?, listed })
    }

    /// The file or the broken link at `path`. It is `None` if there is neither, or if `path` is
    /// outside the repository.
    pub fn file(&mut self, path: &Path) -> Result<Option<LinkedFile>> {
        let Some(name) = RepoPath::inside(path) else { return Ok(None) };
        let real = self.real_path(&name)?;
        let version = real.as_ref().and_then(|real| self.files.get(&real.to_path_buf()));
        let blob = version.filter(|version| version.is_regular()).map(|version| version.id.clone());
        let is_there = blob.is_some() || self.files.contains_key(&name.to_path_buf());
        Ok(is_there.then(|| LinkedFile { name, target: real.zip(blob) }))
    }

    /// The files whose names end in `suffix`, at any depth below `directory`.
    pub fn files_below(&mut self, directory: &Path, suffix: &str) -> Result<Vec<LinkedFile>> {
        let (mut found, mut entered) = (Vec::new(), HashSet::new());
        let mut waiting = Vec::from_iter(RepoPath::inside(directory));
        while let Some(directory) = waiting.pop() {
            let real = self.real_path(&directory)?.map(|real| real.to_path_buf());
            let Some(real) = real.filter(|real| entered.insert(real.clone())) else { continue };
            let below = self.files.range(real.clone()..).map_while(|(path, version)| {
                Some((path.strip_prefix(&real).ok()?.to_owned(), version.is_link()))
            });
            for (inner, is_link) in Vec::from_iter(below) {
                let path = directory.to_path_buf().join(inner);
                if path.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()) {
                    found.extend(self.file(&path)?);
                } else if is_link {
                    waiting.extend(RepoPath::inside(&path));
                }
            }
        }
        Ok(found)
    }

    /// Resolves every symlink in `path`. It is `None` if a link leaves the repository or forms a
    /// loop.
    fn real_path(&mut self, path: &RepoPath) -> Result<Option<RepoPath>> {
        let mut path = path.to_path_buf();
        for _ in 0..MOST_LINKS {
            let is_listed =
                |listed: &HashSet<PathBuf>| path.ancestors().any(|p| listed.contains(p));
            if !self.listed.as_ref().is_none_or(is_listed) {
                (self.files, self.listed) = (listing(self.repo, self.revision, &[])?, None);
            }
            let entry = path.ancestors().find_map(|part| self.files.get_key_value(part));
            let Some((link, version)) = entry.filter(|(_, version)| version.is_link()) else {
                return Ok(RepoPath::inside(&path));
            };
            let mut followed = link.with_file_name("");
            followed.push(OsString::from_vec(self.repo.blob(&version.id)?));
            followed.extend(path.strip_prefix(link));
            let Some(inside) = RepoPath::inside(&followed) else { return Ok(None) };
            path = inside.to_path_buf();
        }
        Ok(None)
    }
}

fn listing(repo: &Repo, revision: &Oid, paths: &[RepoPath]) -> Result<BTreeMap<PathBuf, Version>> {
    let files = repo.files(revision, paths)?.into_iter();
    Ok(files.map(|(path, version)| (path.to_path_buf(), version)).collect())
}
