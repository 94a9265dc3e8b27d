//! The files that our tools serve: those of the reviewed tree and of its base, and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use crate::domain::change::{Oid, Version};
use crate::domain::error::Result;
use crate::domain::limits;
use crate::domain::path::RepoPath;
use crate::domain::read_rules::ReadRules;
use crate::domain::text::{self, EncodingError};
use crate::git::Repo;
use crate::reviewer::Call;
use crate::sys::files;

/// The two sides of a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    pub tree: Oid,
    pub base: Oid,
    /// The directory with the files of `tree`, and no local edits.
    pub head_files: PathBuf,
    /// The directory with the base's version of the changed files.
    pub base_files: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeSide {
    Head,
    Base,
}

/// The files of one call. Git is asked only at the start, since a monitor collects every child while
/// its program runs.
pub struct Served {
    root: PathBuf,
    base_files: PathBuf,
    head: BTreeMap<RepoPath, Version>,
    base: BTreeMap<RepoPath, Version>,
    rules: ReadRules,
    /// The user's checkout, of whose paths the rules speak.
    project: PathBuf,
}

impl Served {
    pub fn open(call: &Call<'_>, versions: &Versions) -> Result<Self> {
        let repo = Repo::open(call.cwd)?;
        Ok(Self {
            root: fs_err::canonicalize(&versions.head_files)?,
            base_files: fs_err::canonicalize(&versions.base_files)?,
            head: repo.files(&versions.tree, &[])?.into_iter().collect(),
            base: repo.files(&versions.base, &[])?.into_iter().collect(),
            rules: call.terms.rules.clone(),
            project: call.project.root.clone(),
        })
    }

    /// The path that a model means.
    pub fn path(&self, written: &str) -> Result<RepoPath, String> {
        let path = RepoPath::from_written(written).to_path_buf();
        RepoPath::inside(path.strip_prefix(&self.root).unwrap_or(&path))
            .ok_or_else(|| "Give a path from the repository's root, and inside it.".to_owned())
    }

    /// The files of the reviewed tree that are at or below a place, or that match it as a glob.
    pub fn below(&self, place: &str) -> Result<Vec<&RepoPath>, String> {
        let directory = self.directory(place)?;
        let mut paths = self.matching(|path| path.starts_with(&directory));
        if paths.is_empty()
            && let Ok(glob) = GlobBuilder::new(place.trim_start_matches("./")).build()
            && let Ok(glob) = GlobSet::new([glob])
        {
            paths = self.matching(|path| glob.is_match(path));
        }
        if paths.is_empty() {
            return Err("There is no file at that path.".to_owned());
        }
        Ok(paths)
    }

    /// What a directory holds, with a `/` after each directory; or the files that match a glob.
    pub fn entries(&self, place: &str) -> Result<BTreeSet<String>, String> {
        let directory = self.directory(place)?;
        let entry = |file: &RepoPath| {
            let path = file.to_path_buf();
            let child = path.ancestors().skip(1).find(|above| above.parent() == Some(&directory));
            match child.and_then(RepoPath::inside) {
                Some(child) => format!("{child}/"),
                None => file.to_string(),
            }
        };
        Ok(self.below(place)?.into_iter().map(entry).collect())
    }

    fn directory(&self, place: &str) -> Result<PathBuf, String> {
        if ["", ".", "./", "/"].contains(&place) || self.root == Path::new(place) {
            return Ok(PathBuf::new());
        }
        Ok(self.path(place)?.to_path_buf())
    }

    fn matching(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<&RepoPath> {
        let wanted = self.head.keys().filter(|path| is_wanted(&path.to_path_buf()));
        wanted.filter(|path| !self.is_denied(path)).collect()
    }

    fn is_denied(&self, path: &RepoPath) -> bool {
        self.rules.of_file(&self.project, path).is_some()
    }

    /// The file as text. A link is described, and never followed.
    pub fn text(&self, path: &RepoPath, side: ChangeSide) -> Result<String, String> {
        if self.is_denied(path) {
            return Err("A rule of the user's denies this path.".to_owned());
        }
        let directory = match (side, self.head.get(path), self.base.get(path)) {
            (ChangeSide::Head, Some(_), _) => &self.root,
            (ChangeSide::Head, None, Some(_)) => {
                return Err("Only the base has this file.".to_owned());
            }
            (ChangeSide::Base, head, Some(base)) if head == Some(base) => &self.root,
            (ChangeSide::Base, _, Some(_)) => &self.base_files,
            (_, _, None) => return Err("There is no such file in this version.".to_owned()),
        };
        content(&directory.join(path.to_path_buf()))
            .ok_or_else(|| "This file is not available here, which is no finding.".to_owned())
    }

    /// Serves `paths` from `root`, as both sides of the change.
    #[cfg(test)]
    pub fn sample(root: &Path, paths: &[&str], rules: ReadRules) -> Self {
        let version = Version { mode: "100644".into(), id: Oid::parse(&"a".repeat(40)).unwrap() };
        let head = BTreeMap::from_iter(paths.iter().map(|&path| (path.into(), version.clone())));
        let [root, base_files, project] = [root; 3].map(Path::to_owned);
        Self { root, base_files, base: head.clone(), head, rules, project }
    }
}

/// `None` for a submodule, and for a file that is absent, very large or behind a link.
fn content(file: &Path) -> Option<String> {
    let parent = file.parent()?;
    if parent.canonicalize().ok()? != parent {
        return None;
    }
    if let Ok(target) = file.read_link() {
        return Some(format!("[A symbolic link to {}]", target.display()));
    }
    let mut opened = files::open_regular(file).ok()?;
    if opened.metadata().ok()?.len() > limits::TEXT_FILE_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    opened.read_to_end(&mut bytes).ok()?;
    Some(match text::decode(&bytes) {
        Ok(text) => text,
        Err(EncodingError::Nul) => format!("[A binary file of {}]", text::size(bytes.len())),
        Err(EncodingError::Malformed { .. }) => String::from_utf8_lossy(&bytes).into_owned(),
    })
}
