//! Reading trees and files straight from git's objects, with no checkout.
//!
//! One `git cat-file --batch` answers every question, and a tree is opened only when somebody looks into
//! it. So a review that reads three files pays for three files, however large the repository is.

use std::collections::HashSet;
use std::io::{self, BufRead, Read};
use std::time::{Duration, Instant};

use super::Repo;
use crate::domain::change::{Oid, Version};
use crate::domain::error::{Context, Result};
use crate::domain::limits;
use crate::domain::path::RepoPath;
use crate::sys::dialogue::Dialogue;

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

    /// The file at `path` in a tree or a commit. A link on the way is not followed.
    pub fn file(&mut self, revision: &Oid, path: &RepoPath) -> Result<Option<Version>> {
        let mut found = Version { mode: TREE_MODE.to_owned(), id: revision.clone() };
        for name in path.bytes().split(|byte| *byte == b'/') {
            let entries = if is_tree(&found) { self.entries(&found.id)? } else { Vec::new() };
            match entries.into_iter().find(|(own, _)| own == name) {
                Some((_, version)) => found = version,
                None => return Ok(None),
            }
        }
        Ok(Some(found).filter(|found| !is_tree(found)))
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
        let mut git = match self.git.take() {
            Some(git) => git,
            None => {
                Dialogue::start(&mut self.repo.git(&["cat-file", "--batch=%(objectsize)"]).command)?
            }
        };
        let object = ask(&mut git, name, self.deadline);
        match &object {
            Ok(Object::Bytes(_)) => self.git = Some(git),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => git.abandon(),
            _ => {}
        }
        object.with_context(|| format!("git cannot read {name}"))
    }
}

fn ask(git: &mut Dialogue, name: &str, deadline: Duration) -> io::Result<Object> {
    let answer = git.ask(name, Instant::now() + deadline)?;
    let mut header = String::new();
    answer.read_line(&mut header)?;
    let size: u64 = header.trim_end().parse().map_err(|_| io::ErrorKind::NotFound)?;
    if size > limits::TEXT_FILE_BYTES {
        return Ok(Object::TooLarge(size));
    }
    // A newline follows the content.
    let mut content = vec![0; size as usize + 1];
    answer.read_exact(&mut content)?;
    content.pop();
    Ok(Object::Bytes(content))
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
