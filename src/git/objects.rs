//! Reads trees and files straight from git's objects, with no checkout. rubber-duck's tools get the
//! reviewed files this way.
//!
//! One running `git cat-file --batch` serves every request, and a tree is opened only when somebody
//! looks into it. So a review that reads three files costs three reads, however large the
//! repository is.

use std::collections::HashSet;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Git, Repo};
use crate::base::error::{Context, Result};
use crate::base::limits;
use crate::base::path::RepoPath;
use crate::change::{Oid, Version};
use crate::sys::process::Dialogue;

/// The default time limit for one object, which a partial clone may have to download.
const DEADLINE: Duration = Duration::from_secs(45);
const TREE_MODE: &str = "40000";

/// A reader of one repository's objects.
pub struct Objects {
    repo: Repo,
    /// The running `cat-file`. It is `None` until it is needed, and again after a reply that was
    /// not read to its end, since the rest would be mistaken for the next reply.
    git: Option<Dialogue>,
    /// The objects of the tree given to `open` that a partial clone has not downloaded.
    absent: HashSet<Oid>,
    /// The time limit for one object.
    pub deadline: Duration,
}

pub enum Object {
    Bytes(Vec<u8>),
    /// The object has this many bytes, which is over `limits::TEXT_FILE_BYTES`.
    TooLarge(u64),
}

impl Objects {
    /// Prepares to read `tree`. This is the only method that waits for a git process to exit, so
    /// the monitor calls it before it starts the reviewer.
    pub fn open(repo: &Repo, tree: &Oid) -> Result<Self> {
        let mut absent = HashSet::new();
        if repo.is_partial_clone()? {
            let listing = ["rev-list", "--objects", "--quiet", "--missing=print", tree.as_str()];
            let listing = repo.git(&listing).text()?;
            absent.extend(listing.lines().filter_map(|line| Oid::parse(line.strip_prefix('?')?)));
        }
        Ok(Self { repo: repo.clone(), git: None, absent, deadline: DEADLINE })
    }

    /// Whether reading the object would download it.
    pub fn is_absent(&self, id: &Oid) -> bool {
        self.absent.contains(id)
    }

    pub fn blob(&mut self, id: &Oid) -> Result<Object> {
        let blob = self.object(id.as_str())?;
        self.absent.remove(id);
        Ok(blob)
    }

    /// Streams a blob of any size into `file`.
    pub fn write_blob(&mut self, id: &Oid, file: &mut impl Write) -> Result<()> {
        self.request(id.as_str(), |reply, size| {
            // A newline follows the content.
            io::copy(&mut reply.take(size), file)?;
            reply.read_exact(&mut [0]).map(|()| ((), true))
        })
    }

    /// The file at `path` in a tree or a commit. Symlinks are not followed, so `link/a.py` gives
    /// `None`.
    pub fn file(&mut self, revision: &Oid, path: &RepoPath) -> Result<Option<Version>> {
        let found = self.walk_to(revision, path)?;
        Ok(found.filter(|(found, is_at_end)| *is_at_end && !is_tree(found)).map(|(found, _)| found))
    }

    /// Whether there is a file or a directory at `path`, or a file in place of one of its parent
    /// directories, as a symlink `link` is for `link/a.py`.
    pub fn reaches(&mut self, revision: &Oid, path: &RepoPath) -> Result<bool> {
        Ok(self.walk_to(revision, path)?.is_some())
    }

    /// Walks down to `path`, and returns its entry and true. If a file is in place of one of its
    /// parent directories, it returns that file and false.
    fn walk_to(&mut self, revision: &Oid, path: &RepoPath) -> Result<Option<(Version, bool)>> {
        let mut found = Version { mode: TREE_MODE.to_owned(), id: revision.clone() };
        for name in path.bytes().split(|byte| *byte == b'/') {
            if !is_tree(&found) {
                return Ok(Some((found, false)));
            }
            match self.entries(&found.id)?.into_iter().find(|(entry_name, _)| entry_name == name) {
                Some((_, version)) => found = version,
                None => return Ok(None),
            }
        }
        Ok(Some((found, true)))
    }

    /// Whether git ignores the files in `directory` of `checkout`, which may be another repository
    /// than this one. Like the other methods, it does not wait for a git process to exit.
    pub fn is_ignored(&self, checkout: &Path, directory: &RepoPath) -> bool {
        let asking = ["check-ignore", "--stdin", "-z", "--verbose", "--non-matching", "--no-index"];
        let ask = || {
            let mut git = Git::at(checkout, &asking);
            let mut git = Dialogue::start(git.command.env("GIT_FLUSH", "1"))?;
            let question = [&directory.bytes(), &b"/file\0"[..]].concat();
            // The third field is the pattern that decides, if one does.
            let pattern = git.send(&question, Instant::now() + self.deadline)?.split(0).nth(2);
            pattern.transpose()
        };
        ask()
            .ok()
            .flatten()
            .is_some_and(|pattern| !pattern.is_empty() && !pattern.starts_with(b"!"))
    }

    /// The real paths of the directories in which git keeps this repository.
    pub fn git_directories(&self) -> Vec<PathBuf> {
        let Repo { git_dir, common_dir, objects, .. } = &self.repo;
        [git_dir, common_dir, objects].iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// Every file of a tree or a commit, sorted by path. A directory that a partial clone has not
    /// downloaded is listed in place of its files.
    pub fn files(&mut self, revision: &Oid) -> Result<Vec<(RepoPath, Version)>> {
        let (mut files, mut to_open) = (Vec::new(), vec![(Vec::new(), revision.clone())]);
        while let Some((directory, tree)) = to_open.pop() {
            for (name, version) in self.entries(&tree)? {
                let path = [directory.as_slice(), &name].concat();
                if is_tree(&version) && !self.is_absent(&version.id) {
                    to_open.push(([path.as_slice(), b"/"].concat(), version.id));
                } else {
                    files.push((RepoPath::from_bytes(&path), version));
                }
            }
        }
        files.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(files)
    }

    fn entries(&mut self, revision: &Oid) -> Result<Vec<(Vec<u8>, Version)>> {
        let entries = match self.object(&format!("{revision}^{{tree}}"))? {
            Object::Bytes(tree) => parse_tree(&tree, revision.as_str().len() / 2),
            Object::TooLarge(_) => None,
        };
        entries.with_context(|| format!("the tree {revision} is damaged or too large"))
    }

    fn object(&mut self, name: &str) -> Result<Object> {
        self.request(name, |reply, size| {
            if size > limits::TEXT_FILE_BYTES {
                return Ok((Object::TooLarge(size), false));
            }
            // A newline follows the content.
            let mut content = vec![0; size as usize + 1];
            reply.read_exact(&mut content)?;
            content.pop();
            Ok((Object::Bytes(content), true))
        })
    }

    /// Requests the object `name` from `cat-file`. `take` gets a reader of its bytes and its size,
    /// and returns a value and whether it has read the reply to its end.
    fn request<T>(
        &mut self,
        name: &str,
        take: impl FnOnce(&mut dyn BufRead, u64) -> io::Result<(T, bool)>,
    ) -> Result<T> {
        let mut git = match self.git.take() {
            Some(git) => git,
            None => {
                Dialogue::start(&mut self.repo.git(&["cat-file", "--batch=%(objectsize)"]).command)?
            }
        };
        let question = format!("{name}\n");
        let taken =
            git.send(question.as_bytes(), Instant::now() + self.deadline).and_then(|reply| {
                let mut header = String::new();
                reply.read_line(&mut header)?;
                take(reply, header.trim_end().parse().map_err(|_| io::ErrorKind::NotFound)?)
            });
        match &taken {
            Ok((_, true)) => self.git = Some(git),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => git.abandon(),
            _ => {}
        }
        taken.map(|(taken, _)| taken).with_context(|| format!("git cannot read {name}"))
    }
}

fn is_tree(version: &Version) -> bool {
    version.mode == TREE_MODE
}

/// Each entry of a tree object is its mode, a space, its name, a zero byte and the bytes of its id.
fn parse_tree(mut tree: &[u8], id_bytes: usize) -> Option<Vec<(Vec<u8>, Version)>> {
    let mut entries = Vec::new();
    while !tree.is_empty() {
        let (label, rest) = tree.split_at(memchr::memchr(0, tree)?);
        let (id, rest) = rest[1..].split_at_checked(id_bytes)?;
        let (mode, name) = label.split_at(memchr::memchr(b' ', label)?);
        let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        let id = Oid::parse(&String::from_iter(
            digits.filter_map(|digit| char::from_digit(digit.into(), 16)),
        ))?;
        // Some old repositories write the mode of a directory as 040000.
        let mode = String::from_utf8_lossy(mode).trim_start_matches('0').to_owned();
        entries.push((name[1..].to_vec(), Version { mode, id }));
        tree = rest;
    }
    Some(entries)
}
