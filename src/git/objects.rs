//! Reading trees and files straight from git's objects, with no checkout.
//!
//! One `git cat-file --batch` answers every question, and a tree is opened only when somebody looks into
//! it. So a review that reads three files pays for three files, however large the repository is.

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

/// For one object, which a partial clone may have to download.
const DEADLINE: Duration = Duration::from_secs(45);
const TREE_MODE: &str = "40000";

pub struct Objects {
    repo: Repo,
    /// `None` until it is needed, and again after an answer that was not read to its end.
    git: Option<Dialogue>,
    /// What a partial clone has not downloaded of the tree that was named at the start.
    absent: HashSet<Oid>,
    /// The longest that it waits for one object.
    pub deadline: Duration,
}

pub enum Object {
    Bytes(Vec<u8>),
    /// It has this many bytes, which is over `limits::TEXT_FILE_BYTES`.
    TooLarge(u64),
}

impl Objects {
    /// This is the only step that waits for a git to exit, so a monitor takes it before its program starts.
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

    /// Writes a blob of any size.
    pub fn write_blob(&mut self, id: &Oid, file: &mut impl Write) -> Result<()> {
        self.with_git(id.as_str(), |answer, size| {
            // A newline follows the content.
            io::copy(&mut answer.take(size), file)?;
            answer.read_exact(&mut [0]).map(|()| ((), true))
        })
    }

    /// The file at `path` in a tree or a commit. A link on the way is not followed.
    pub fn file(&mut self, revision: &Oid, path: &RepoPath) -> Result<Option<Version>> {
        let found = self.follow(revision, path)?;
        Ok(found.filter(|(found, is_at_end)| *is_at_end && !is_tree(found)).map(|(found, _)| found))
    }

    /// Whether there is a file or a directory at `path`, or a file on the way to it.
    pub fn reaches(&mut self, revision: &Oid, path: &RepoPath) -> Result<bool> {
        Ok(self.follow(revision, path)?.is_some())
    }

    /// The entry at `path`, or the file at which the way ends early, and whether it is the former.
    fn follow(&mut self, revision: &Oid, path: &RepoPath) -> Result<Option<(Version, bool)>> {
        let mut found = Version { mode: TREE_MODE.to_owned(), id: revision.clone() };
        for name in path.bytes().split(|byte| *byte == b'/') {
            if !is_tree(&found) {
                return Ok(Some((found, false)));
            }
            match self.entries(&found.id)?.into_iter().find(|(own, _)| own == name) {
                Some((_, version)) => found = version,
                None => return Ok(None),
            }
        }
        Ok(Some((found, true)))
    }

    /// Whether git ignores what is in this directory of a checkout, which need not be of these objects. It
    /// waits for no git to exit either.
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

    /// The directories in which git keeps this repository.
    pub fn git_directories(&self) -> Vec<PathBuf> {
        let Repo { git_dir, common_dir, objects, .. } = &self.repo;
        [git_dir, common_dir, objects].iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// Every file of a tree or a commit, in the order of their paths. A directory that is absent is listed
    /// in place of its files.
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
        self.with_git(name, |answer, size| {
            if size > limits::TEXT_FILE_BYTES {
                return Ok((Object::TooLarge(size), false));
            }
            // A newline follows the content.
            let mut content = vec![0; size as usize + 1];
            answer.read_exact(&mut content)?;
            content.pop();
            Ok((Object::Bytes(content), true))
        })
    }

    /// Asks for an object. `take` gets its content and size, and says whether it has read to the end.
    fn with_git<T>(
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
            git.send(question.as_bytes(), Instant::now() + self.deadline).and_then(|answer| {
                let mut header = String::new();
                answer.read_line(&mut header)?;
                take(answer, header.trim_end().parse().map_err(|_| io::ErrorKind::NotFound)?)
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
