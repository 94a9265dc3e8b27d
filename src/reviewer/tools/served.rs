//! The files that our tools serve: those of the reviewed tree and of its base, and the installed
//! dependencies. All but those come from git's objects, so nothing else untracked, ignored or stashed is
//! within reach.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

use crate::base::error::{Failure, Result};
use crate::base::path::RepoPath;
use crate::base::text::{self, EncodingError};
use crate::change::deny_rules::ReadRules;
use crate::change::{Oid, Version};
use crate::git::Repo;
use crate::git::objects::{Object, Objects};
use crate::sys::own_secrets;

/// The two sides of a change, and the repository that holds them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    pub repo: Repo,
    pub tree: Oid,
    pub base: Oid,
    /// The old and the new name of each file that the change renames.
    pub renames: Vec<(RepoPath, RepoPath)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeSide {
    Head,
    Base,
}

pub type Listing = Arc<[(RepoPath, Version)]>;

/// The files of one call. An error that is a `String` is for the model.
pub struct Served {
    pub(super) objects: Objects,
    tree: Oid,
    base: Oid,
    /// A renamed file keeps the rules and the masking of its other name: `git mv .env app.conf` shows nothing.
    other_names: HashMap<RepoPath, Vec<RepoPath>>,
    pub(super) rules: ReadRules,
    /// The user's checkout, of whose paths the rules speak.
    pub(super) project: PathBuf,
    /// The files of `tree` that are not denied, once a tool has needed them all.
    head: Option<Listing>,
}

impl Served {
    pub fn open(versions: &Versions, rules: &ReadRules, project: &Path) -> Result<Self> {
        let mut other_names = HashMap::<_, Vec<_>>::new();
        for (old, new) in &versions.renames {
            other_names.entry(old.clone()).or_default().push(new.clone());
            other_names.entry(new.clone()).or_default().push(old.clone());
        }
        Ok(Self {
            other_names,
            objects: Objects::open(&versions.repo, &versions.tree)?,
            tree: versions.tree.clone(),
            base: versions.base.clone(),
            rules: rules.clone(),
            project: project.to_owned(),
            head: None,
        })
    }

    /// The files of one side that are not denied.
    pub(super) fn files(&mut self, side: ChangeSide) -> Result<Listing> {
        if let (ChangeSide::Head, Some(listing)) = (side, &self.head) {
            return Ok(listing.clone());
        }
        let files = self.objects.files(&self.revision(side))?;
        let listing =
            Listing::from_iter(files.into_iter().filter(|(path, _)| !self.is_denied(path)));
        if side == ChangeSide::Head {
            self.head = Some(listing.clone());
        }
        Ok(listing)
    }

    /// The files that are at a place. One with no version is in a dependency, where only a path that starts
    /// there looks.
    pub(super) fn at(&mut self, place: &Place) -> Result<Vec<(RepoPath, Option<Version>)>, String> {
        let files = self.files(ChangeSide::Head).map_err(unavailable)?;
        let tracked = files.iter().filter(|(path, _)| place.holds(path)).cloned();
        let mut found = Vec::from_iter(tracked.map(|(path, version)| (path, Some(version))));
        if found.is_empty()
            && let Some(start) =
                place.path.ancestors().find(|above| self.project.join(above).exists())
        {
            let installed = self.installed_below(start).into_iter();
            found.extend(installed.filter(|path| place.holds(path)).map(|path| (path, None)));
        }
        if found.is_empty() {
            return Err("There is no file at that path.".to_owned());
        }
        Ok(found)
    }

    /// What a directory holds, with a `/` after each directory; or the files that match a glob.
    pub(super) fn entries(&mut self, place: &Place) -> Result<BTreeSet<String>, String> {
        let entry = |(file, _): (RepoPath, Option<Version>)| {
            let path = file.to_path_buf();
            let child = path.ancestors().skip(1).find(|above| above.parent() == Some(&place.path));
            match child.and_then(RepoPath::inside) {
                Some(child) => format!("{child}/"),
                None => file.to_string(),
            }
        };
        let mut entries = BTreeSet::from_iter(self.at(place)?.into_iter().map(entry));
        for dependency in self.dependencies_in(&place.path) {
            let path = dependency.place.strip_prefix(&self.project).ok().and_then(RepoPath::inside);
            entries.extend(path.map(|path| format!("{path}/")));
        }
        Ok(entries)
    }

    /// The whole file as text, with its secrets masked.
    pub(super) fn read(&mut self, path: &RepoPath, side: ChangeSide) -> Result<String, String> {
        if self.is_denied(path) {
            return Err("A rule of the user's denies this path.".to_owned());
        }
        let mut file_in = |side| self.objects.file(&self.revision(side), path).map_err(unavailable);
        match file_in(side)? {
            Some(version) => self.masked(path, Some(&version)),
            None if side == ChangeSide::Head && file_in(ChangeSide::Base)?.is_some() => {
                Err("Only the base has this file.".to_owned())
            }
            None => self.masked(path, None),
        }
    }

    pub(super) fn masked(
        &mut self,
        path: &RepoPath,
        version: Option<&Version>,
    ) -> Result<String, String> {
        let content = self.unmasked(path, version)?;
        Ok(own_secrets::mask().file_with_names(&self.names_of(path), &content).into_owned())
    }

    /// The file's name, and after it any other that it has in the change.
    pub(super) fn names_of(&self, path: &RepoPath) -> Vec<RepoPath> {
        [path]
            .into_iter()
            .chain(self.other_names.get(path).into_iter().flatten())
            .cloned()
            .collect()
    }

    /// Gives up on an object after this time. A partial clone may be waiting for its remote.
    pub(super) fn limit_time(&mut self, time: Duration) {
        self.objects.deadline = self.objects.deadline.min(time);
    }

    /// A link in git is described, and never followed. A file with no version is looked for in the dependencies.
    pub(super) fn unmasked(
        &mut self,
        path: &RepoPath,
        version: Option<&Version>,
    ) -> Result<String, String> {
        let bytes = match version {
            Some(version) => self.blob(version)?,
            None => self.installed_bytes(path).ok_or("There is no such file in this version.")?,
        };
        let is_link = version.is_some_and(Version::is_link);
        Ok(match text::decode(&bytes) {
            Ok(target) if is_link => format!("[A symbolic link to {target}]"),
            Ok(text) => text,
            Err(EncodingError::Nul) => format!("[A binary file of {}]", text::size(bytes.len())),
            Err(EncodingError::Malformed { .. }) => String::from_utf8_lossy(&bytes).into_owned(),
        })
    }

    fn blob(&mut self, version: &Version) -> Result<Vec<u8>, String> {
        if version.is_submodule() {
            return Err(
                "This is a submodule. Its files are not available here, which is no finding."
                    .to_owned(),
            );
        }
        match self.objects.blob(&version.id).map_err(unavailable)? {
            Object::Bytes(bytes) => Ok(bytes),
            Object::TooLarge(size) => {
                let size = text::size(size as usize);
                Err(format!("This file has {size}, which is too large to read here."))
            }
        }
    }

    /// Whether either side has something at this path, or a file on the way to it. If git cannot tell, it has.
    pub(super) fn is_in_git(&mut self, path: &RepoPath) -> bool {
        [self.tree.clone(), self.base.clone()]
            .iter()
            .any(|side| self.objects.reaches(side, path).unwrap_or(true))
    }

    /// Whether a partial clone would have to download the file.
    pub(super) fn is_absent(&self, version: &Version) -> bool {
        self.objects.is_absent(&version.id)
    }

    fn revision(&self, side: ChangeSide) -> Oid {
        if side == ChangeSide::Head { self.tree.clone() } else { self.base.clone() }
    }

    pub(super) fn is_denied(&self, path: &RepoPath) -> bool {
        self.names_of(path).iter().any(|name| self.rules.of_file(&self.project, name).is_some())
    }
}

/// Git's own words could name a path of the user's machine, so the model does not get them.
fn unavailable(_: Failure) -> String {
    "Git cannot read this here, which is no finding.".to_owned()
}

/// The path that a model means.
pub fn path(written: &str) -> Result<RepoPath, String> {
    RepoPath::inside(&RepoPath::from_written(written).to_path_buf())
        .ok_or_else(|| "Give a path from the repository's root, and inside it.".to_owned())
}

/// A file, a directory or a glob, as a model names it. `app/[id]` is both a directory and a glob.
pub struct Place {
    path: PathBuf,
    glob: Option<GlobSet>,
}

impl Place {
    pub fn new(written: &str) -> Result<Self, String> {
        if ["", ".", "./", "/"].contains(&written) {
            return Ok(Self { path: PathBuf::new(), glob: None });
        }
        // A set reports a glob that is too large to compile, where a single matcher would panic.
        let glob =
            Glob::new(written.trim_start_matches("./")).and_then(|glob| GlobSet::new([glob])).ok();
        Ok(Self { path: path(written)?.to_path_buf(), glob })
    }

    pub fn holds(&self, file: &RepoPath) -> bool {
        let file = file.to_path_buf();
        let matches = |glob: &GlobSet| glob.is_match(&file);
        file.starts_with(&self.path) || self.glob.as_ref().is_some_and(matches)
    }
}
