//! The files that rubber-duck's tools can reach: the reviewed tree, its base, and the installed
//! dependencies.
//!
//! The tree and the base are read from git's objects and not from the disk. So an untracked `.env`,
//! an ignored file or a stash is out of reach, and so is an edit made during the review. Deny rules
//! apply to every path, and secrets are masked in what the model gets.
//!
//! Dependencies such as `node_modules` are not in git, but a reviewer needs them to see what a
//! library does. They are all that we take from the user's checkout, together with a Python
//! package's generated `_version.py`. The test for a dependency is strict, so that no other
//! untracked file is exposed as one.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::error::{Failure, Result};
use crate::base::limits;
use crate::base::path::RepoPath;
use crate::base::text::{self, EncodingError};
use crate::change::deny_rules::DenyRules;
use crate::change::{Oid, Version};
use crate::git::Repo;
use crate::git::objects::{Object, Objects};
use crate::sandbox::{Dependency, view};
use crate::sys::{files, own_secrets};

/// Directories that count as dependencies if git ignores them. A `vendor` that git would add is the
/// user's own code.
const DEPENDENCIES_IF_IGNORED: &[&str] = &[
    ".venv",
    "venv",
    "vendor",
    "vendor/bundle",
    "deps",
    "Pods",
    "bower_components",
    "__pypackages__",
    ".pixi/envs",
    ".yarn/cache",
    ".yarn/unplugged",
];

/// setuptools-scm and hatch-vcs write this module into a Python package when it is installed as
/// editable. Git ignores it, and the package cannot be imported without it.
const VERSION_MODULE: &str = "_version.py";

/// The two sides of a change, and the repository that contains them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    pub repo: Repo,
    pub tree: Oid,
    pub base: Oid,
    /// The old and the new name of each file that the change renames.
    pub renames: Vec<(RepoPath, RepoPath)>,
}

/// The reviewed version of the files, or the base. A tool's `version` argument chooses one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeSide {
    Head,
    Base,
}

type Listing = Arc<[(RepoPath, Version)]>;

/// The files of one call. An error of type `String` is a message for the model.
pub struct ToolFiles {
    pub(super) objects: Objects,
    tree: Oid,
    base: Oid,
    /// The other names of each renamed file. The deny rules and the masking of all its names apply,
    /// so that `git mv .env app.conf` reveals nothing.
    other_names: HashMap<RepoPath, Vec<RepoPath>>,
    pub(super) rules: DenyRules,
    /// The root of the user's checkout. Deny rules refer to paths under it.
    pub(super) project: PathBuf,
    /// A cache of [`Self::files`] for `tree`.
    head: Option<Listing>,
}

impl ToolFiles {
    pub fn open(versions: &Versions, rules: &DenyRules, project: &Path) -> Result<Self> {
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

    /// The reviewed files that match a pattern.
    ///
    /// If there are none and the pattern starts inside a dependency, these are the dependency's
    /// files that match, which have no `Version`. So a search of `node_modules/react` works, but a
    /// search of the whole repository leaves dependencies out.
    pub(super) fn files_matching(
        &mut self,
        pattern: &PathPattern,
    ) -> Result<Vec<(RepoPath, Option<Version>)>, String> {
        let files = self.files(ChangeSide::Head).map_err(unavailable)?;
        let tracked = files.iter().filter(|(path, _)| pattern.matches(path)).cloned();
        let mut found = Vec::from_iter(tracked.map(|(path, version)| (path, Some(version))));
        if found.is_empty()
            && let Some(start) =
                pattern.path.ancestors().find(|above| self.project.join(above).exists())
        {
            let installed = self.installed_below(start).into_iter();
            found.extend(installed.filter(|path| pattern.matches(path)).map(|path| (path, None)));
        }
        if found.is_empty() {
            return Err("There is no file at that path.".to_owned());
        }
        Ok(found)
    }

    /// The entries of a directory, with a `/` after each subdirectory, or the files that match a
    /// glob.
    pub(super) fn entries(&mut self, pattern: &PathPattern) -> Result<BTreeSet<String>, String> {
        let entry = |(file, _): (RepoPath, Option<Version>)| {
            let path = file.to_path_buf();
            let child =
                path.ancestors().skip(1).find(|above| above.parent() == Some(&pattern.path));
            match child.and_then(RepoPath::inside) {
                Some(child) => format!("{child}/"),
                None => file.to_string(),
            }
        };
        let mut entries = BTreeSet::from_iter(self.files_matching(pattern)?.into_iter().map(entry));
        for dependency in self.dependencies_in(&pattern.path) {
            let path =
                dependency.mount_point.strip_prefix(&self.project).ok().and_then(RepoPath::inside);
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

    /// The text of [`Self::unmasked`], with its secrets masked.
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

    /// Limits how long git may take to read an object. A partial clone may be waiting for its
    /// remote.
    pub(super) fn set_timeout(&mut self, time: Duration) {
        self.objects.deadline = self.objects.deadline.min(time);
    }

    /// A file as text, which must be masked before a model gets it. A binary file or a link in git
    /// is only described, and such a link is never followed. A file with no `version` is looked for
    /// in the dependencies.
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

    /// Whether either side has an entry at this path, or a file on the way to it. If git fails, we
    /// assume so, which keeps the path from being read from the disk.
    fn is_in_git(&mut self, path: &RepoPath) -> bool {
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

    fn is_denied(&self, path: &RepoPath) -> bool {
        self.names_of(path).iter().any(|name| self.rules.of_file(&self.project, name).is_some())
    }

    /// The dependencies in every directory of one side, except those that lie inside another.
    pub(super) fn dependencies(&mut self, side: ChangeSide) -> Result<Vec<Dependency>> {
        let mut directories = BTreeSet::from([PathBuf::new()]);
        for (path, _) in self.files(side)?.iter() {
            directories.extend(path.to_path_buf().ancestors().skip(1).map(Path::to_owned));
        }
        let found = directories.iter().flat_map(|directory| self.dependencies_in(directory));
        let mut found = Vec::from_iter(found);
        found.sort_by(|one, other| one.mount_point.cmp(&other.mount_point));
        found.dedup_by(|later, earlier| later.mount_point.starts_with(&earlier.mount_point));
        Ok(found)
    }

    /// The path and unmasked text of each [`VERSION_MODULE`] that an install has written into a
    /// Python package of one side.
    pub(super) fn version_modules(&mut self, side: ChangeSide) -> Result<Vec<(RepoPath, String)>> {
        let listed = self.files(side)?;
        let packages = listed.iter().map(|(path, _)| path.to_path_buf());
        let packages = packages.filter(|path| path.ends_with("__init__.py"));
        let installed = |package: PathBuf| {
            let path = RepoPath::inside(&package.with_file_name(VERSION_MODULE))?;
            let file = self.project.join(path.to_path_buf());
            let content = files::read_text(&file, "module").ok()?;
            let is_installed = files::link_on_way(&self.project, &file).is_none()
                && !self.is_denied(&path)
                && !self.is_in_git(&path)
                && self.objects.is_ignored(&self.project, &path);
            is_installed.then_some((path, content))
        };
        Ok(packages.filter_map(installed).collect())
    }

    /// The paths in the checkout of the reviewed side's dependencies.
    pub fn installed_places(&mut self) -> Result<Vec<PathBuf>> {
        Ok(self
            .dependencies(ChangeSide::Head)?
            .into_iter()
            .map(|dependency| dependency.mount_point)
            .collect())
    }

    /// The dependencies directly in this directory, which is relative to the checkout.
    fn dependencies_in(&mut self, directory: &Path) -> Vec<Dependency> {
        let entries =
            std::fs::read_dir(self.project.join(directory)).into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        let mut names = BTreeSet::new();
        for name in entries.map(|entry| PathBuf::from(entry.file_name())) {
            let longer = DEPENDENCIES_IF_IGNORED
                .iter()
                .map(PathBuf::from)
                .filter(|known| known.starts_with(&name));
            names.extend(longer.chain([name.clone()]));
        }
        names.iter().filter_map(|name| self.dependency_at(&directory.join(name))).collect()
    }

    /// The outermost dependency that contains a path.
    fn dependency_containing(&mut self, path: &Path) -> Option<Dependency> {
        Vec::from_iter(path.ancestors())
            .into_iter()
            .rev()
            .find_map(|above| self.dependency_at(above))
    }

    /// The dependency at exactly this path of the checkout, if there is one. It must look like a
    /// directory of packages, lie in a directory that git tracks, and be neither tracked nor denied
    /// itself.
    fn dependency_at(&mut self, relative: &Path) -> Option<Dependency> {
        let path = RepoPath::inside(relative)?;
        let mount_point = self.project.join(relative);
        let is_plain = is_plainly_packages(&mount_point);
        let named = DEPENDENCIES_IF_IGNORED.iter().find(|name| relative.ends_with(name));
        let parts = named.map(|name| name.split('/').count()).or(is_plain.then_some(1))?;
        // An ignored `private/` is not a part of the project, so `private/vendor` is not either.
        let parent = RepoPath::inside(relative.ancestors().nth(parts)?);
        if parent.is_some_and(|parent| !self.is_in_git(&parent)) {
            return None;
        }
        // A linked worktree often has a link to the main worktree's packages. We follow a link only
        // if it is the dependency itself, and leads to something that can only be packages.
        let source = mount_point.canonicalize().ok().filter(|source| source.is_dir())?;
        let is_reached = files::link_on_way(&self.project, &mount_point)
            .is_none_or(|link| link == mount_point && is_plainly_packages(&source));
        let is_dependency = is_reached
            && !self.is_denied(&path)
            && (!self.is_in_git(&path)
                || source != mount_point && self.is_in_main_checkout(&source, relative))
            && (is_plain || self.objects.is_ignored(&self.project, &path));
        is_dependency.then_some(Dependency { mount_point, source })
    }

    /// Whether `source` is this same path in the repository's main checkout.
    ///
    /// A link to there counts as a dependency even if it is among the reviewed files. The pattern
    /// `node_modules/` in `.gitignore` does not match a link, so `--worktree` includes it.
    fn is_in_main_checkout(&self, source: &Path, relative: &Path) -> bool {
        let directories = self.objects.git_directories();
        directories.iter().filter_map(|git| git.parent()).any(|top| top.join(relative) == source)
    }

    /// The files at or below a path in a dependency.
    fn installed_below(&mut self, directory: &Path) -> Vec<RepoPath> {
        let Some(start) = self.installed_path(directory) else { return Vec::new() };
        let walk = WalkDir::new(&start).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| entry.file_name() != ".git").flatten();
        let paths = entries.filter(|entry| !entry.file_type().is_dir()).filter_map(|entry| {
            RepoPath::inside(&directory.join(entry.path().strip_prefix(&start).ok()?))
        });
        paths.filter(|path| !self.is_denied(path)).collect()
    }

    /// The unmasked bytes of a file in a dependency.
    fn installed_bytes(&mut self, path: &RepoPath) -> Option<Vec<u8>> {
        let file = files::open_regular(&self.installed_path(&path.to_path_buf())?).ok()?;
        let mut bytes = Vec::new();
        file.take(limits::TEXT_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// Resolves a path in a dependency to its real path, if that is still in a dependency and may
    /// be read. npm links a workspace's own package into `node_modules`, and following such a link
    /// would lead to the user's work tree.
    fn installed_path(&mut self, path: &Path) -> Option<PathBuf> {
        let dependency = self.dependency_containing(path)?;
        let real = self.project.join(path).canonicalize().ok()?;
        let rest = match real.strip_prefix(&dependency.source) {
            Ok(rest) => dependency.mount_point.join(rest),
            Err(_) => real.clone(),
        };
        let rest = rest.strip_prefix(&self.project).ok()?;
        let is_readable = self.dependency_containing(rest).is_some()
            && !self.is_denied(&RepoPath::inside(rest)?)
            && !rest.iter().any(|name| name == ".git")
            && !view::is_secret_file(&real);
        is_readable.then_some(real)
    }
}

/// A file, a directory or a glob, as a model has written it. We try it both as a path and as a
/// glob, since `app/[id]` can be either.
pub struct PathPattern {
    path: PathBuf,
    glob: Option<GlobSet>,
}

impl PathPattern {
    pub fn new(written: &str) -> Result<Self, String> {
        if ["", ".", "./", "/"].contains(&written) {
            return Ok(Self { path: PathBuf::new(), glob: None });
        }
        // A `GlobSet` returns an error for a glob that is too large to compile, where a single
        // matcher would panic.
        let glob =
            Glob::new(written.trim_start_matches("./")).and_then(|glob| GlobSet::new([glob])).ok();
        Ok(Self { path: parse_path(written)?.to_path_buf(), glob })
    }

    pub fn matches(&self, file: &RepoPath) -> bool {
        let file = file.to_path_buf();
        let matches = |glob: &GlobSet| glob.is_match(&file);
        file.starts_with(&self.path) || self.glob.as_ref().is_some_and(matches)
    }
}

/// The model's message for a failure of git. Git's own message is left out, since it could name a
/// path on the user's machine.
fn unavailable(_: Failure) -> String {
    "Git cannot read this here, which is no finding.".to_owned()
}

/// Parses a path that a model has written, and rejects one outside the repository.
pub fn parse_path(written: &str) -> Result<RepoPath, String> {
    RepoPath::inside(&RepoPath::from_written(written).to_path_buf())
        .ok_or_else(|| "Give a path from the repository's root, and inside it.".to_owned())
}

/// Whether the directory can only be installed packages, whether or not git ignores it.
fn is_plainly_packages(directory: &Path) -> bool {
    directory.ends_with("node_modules") || directory.join("pyvenv.cfg").is_file()
}
