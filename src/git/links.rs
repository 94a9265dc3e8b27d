//! The files of one revision as a checkout would show them, with symlinks followed inside its tree.
//!
//! Teams often keep one set of rules, and link each tool's folder to it: `.claude/rules -> ../docs/rules`.
//! Git can follow such a link to a file's content. But it cannot list what lies behind one, and does not say
//! at which path it has ended, which a deny rule needs to know.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::{Oid, Version};

/// A longer chain of links is taken for a circle.
const MOST_LINKS: usize = 16;

pub struct LinkedTree<'a> {
    repo: &'a Repo,
    revision: &'a Oid,
    files: BTreeMap<PathBuf, Version>,
    /// The places that `files` covers. It is `None` once the whole tree has been listed.
    listed: Option<HashSet<PathBuf>>,
}

#[derive(Clone)]
pub struct LinkedFile {
    /// The path under which it was found.
    pub name: RepoPath,
    /// Its real path and its blob. A link that leads to no file has none.
    pub target: Option<(RepoPath, Oid)>,
}

impl LinkedFile {
    pub fn names(&self) -> impl Iterator<Item = &RepoPath> {
        [&self.name].into_iter().chain(self.target.iter().map(|(real, _)| real))
    }
}

impl<'a> LinkedTree<'a> {
    /// Lists only these places at first, since all of a large tree takes long.
    pub fn open(repo: &'a Repo, revision: &'a Oid, places: &[RepoPath]) -> Result<Self> {
        let listed = Some(places.iter().map(RepoPath::to_path_buf).collect());
        Ok(Self { repo, revision, files: listing(repo, revision, places)?, listed })
    }

    /// The file or the broken link at `path`. A path that leaves the repository has neither.
    pub fn file(&mut self, path: &Path) -> Result<Option<LinkedFile>> {
        let Some(name) = RepoPath::inside(path) else { return Ok(None) };
        let real = self.real_path(&name)?;
        let version = real.as_ref().and_then(|real| self.files.get(&real.to_path_buf()));
        let blob = version.filter(|version| version.is_regular()).map(|version| version.id.clone());
        let is_there = blob.is_some() || self.files.contains_key(&name.to_path_buf());
        Ok(is_there.then(|| LinkedFile { name, target: real.zip(blob) }))
    }

    /// The files with this suffix, at any depth below `directory`.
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

    /// The path with every link on the way followed, unless one leaves the repository.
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

fn listing(repo: &Repo, revision: &Oid, places: &[RepoPath]) -> Result<BTreeMap<PathBuf, Version>> {
    let files = repo.files(revision, places)?.into_iter();
    Ok(files.map(|(path, version)| (path.to_path_buf(), version)).collect())
}
