//! The checkout's installed dependencies, such as `node_modules`. They are the only files that our tools
//! take from the disk and not from git.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::served::{ChangeSide, Served};
use crate::base::error::Result;
use crate::base::limits;
use crate::base::path::RepoPath;
use crate::sandbox::Dependency;
use crate::sys::files;

/// Directories that hold packages if git ignores them. A `vendor` that git would add is the user's own work.
const IF_IGNORED: &[&str] = &[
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

/// setuptools-scm and hatch-vcs write this module into a Python package when it is installed as editable. Git
/// ignores it, and the package cannot be imported without it.
const VERSION_MODULE: &str = "_version.py";

/// Whether the directory can be nothing but installed packages, whatever git says of it.
fn is_plainly_packages(directory: &Path) -> bool {
    directory.ends_with("node_modules") || directory.join("pyvenv.cfg").is_file()
}

impl Served {
    /// The dependencies in every directory of one side.
    pub(super) fn dependencies(&mut self, side: ChangeSide) -> Result<Vec<Dependency>> {
        let mut directories = BTreeSet::from([PathBuf::new()]);
        for (path, _) in self.files(side)?.iter() {
            directories.extend(path.to_path_buf().ancestors().skip(1).map(Path::to_owned));
        }
        let found = directories.iter().flat_map(|directory| self.dependencies_in(directory));
        let mut found = Vec::from_iter(found);
        found.sort_by(|one, other| one.place.cmp(&other.place));
        found.dedup_by(|later, earlier| later.place.starts_with(&earlier.place));
        Ok(found)
    }

    /// The version modules that an install has written into the Python packages of one side, with no mask yet.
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

    /// Where the dependencies of the reviewed side are.
    pub fn installed_places(&mut self) -> Result<Vec<PathBuf>> {
        Ok(self.dependencies(ChangeSide::Head)?.into_iter().map(|own| own.place).collect())
    }

    /// Those that lie right in this directory of the reviewed files.
    pub(super) fn dependencies_in(&mut self, directory: &Path) -> Vec<Dependency> {
        let entries =
            std::fs::read_dir(self.project.join(directory)).into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        let mut names = BTreeSet::new();
        for name in entries.map(|entry| PathBuf::from(entry.file_name())) {
            let longer =
                IF_IGNORED.iter().map(PathBuf::from).filter(|known| known.starts_with(&name));
            names.extend(longer.chain([name.clone()]));
        }
        names.iter().filter_map(|name| self.dependency_at(&directory.join(name))).collect()
    }

    /// The dependency in which a path lies.
    pub(super) fn dependency_holding(&mut self, path: &Path) -> Option<Dependency> {
        let outermost_first = Vec::from_iter(path.ancestors()).into_iter().rev();
        outermost_first.into_iter().find_map(|above| self.dependency_at(above))
    }

    fn dependency_at(&mut self, relative: &Path) -> Option<Dependency> {
        let path = RepoPath::inside(relative)?;
        let place = self.project.join(relative);
        let is_plain = is_plainly_packages(&place);
        let named = IF_IGNORED.iter().find(|name| relative.ends_with(name));
        let parts = named.map(|name| name.split('/').count()).or(is_plain.then_some(1))?;
        // An ignored `private/` is no part of the project, and so its `vendor` is none either.
        let holder = RepoPath::inside(relative.ancestors().nth(parts)?);
        if holder.is_some_and(|holder| !self.is_in_git(&holder)) {
            return None;
        }
        // A linked worktree often has a link to the main one's packages. No other link is followed.
        let source = place.canonicalize().ok().filter(|source| source.is_dir())?;
        let is_reached = files::link_on_way(&self.project, &place)
            .is_none_or(|link| link == place && is_plainly_packages(&source));
        let is_dependency = is_reached
            && !self.is_denied(&path)
            && (!self.is_in_git(&path)
                || source != place && self.is_of_main_checkout(&source, relative))
            && (is_plain || self.objects.is_ignored(&self.project, &path));
        is_dependency.then_some(Dependency { place, source })
    }

    /// Whether `source` is what the repository's main checkout has at this path. `node_modules/` in `.gitignore`
    /// does not match a link to it, so that link is among the files that `--worktree` takes.
    fn is_of_main_checkout(&self, source: &Path, relative: &Path) -> bool {
        let directories = self.objects.git_directories();
        directories.iter().filter_map(|git| git.parent()).any(|top| top.join(relative) == source)
    }

    /// The files at or below a path in a dependency.
    pub(super) fn installed_below(&mut self, directory: &Path) -> Vec<RepoPath> {
        let Some(start) = self.installed_path(directory) else { return Vec::new() };
        let walk = WalkDir::new(&start).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| entry.file_name() != ".git").flatten();
        let paths = entries.filter(|entry| !entry.file_type().is_dir()).filter_map(|entry| {
            RepoPath::inside(&directory.join(entry.path().strip_prefix(&start).ok()?))
        });
        paths.filter(|path| !self.is_denied(path)).collect()
    }

    /// The content of a file in a dependency, with no mask yet.
    pub(super) fn installed_bytes(&mut self, path: &RepoPath) -> Option<Vec<u8>> {
        let file = files::open_regular(&self.installed_path(&path.to_path_buf())?).ok()?;
        let mut bytes = Vec::new();
        file.take(limits::TEXT_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// The real path, if that is still in a dependency. npm links a workspace's own package into
    /// `node_modules`, and such a link would lead to the user's work tree.
    fn installed_path(&mut self, path: &Path) -> Option<PathBuf> {
        let dependency = self.dependency_holding(path)?;
        let real = self.project.join(path).canonicalize().ok()?;
        let rest = match real.strip_prefix(&dependency.source) {
            Ok(rest) => dependency.place.join(rest),
            Err(_) => real.clone(),
        };
        let rest = rest.strip_prefix(&self.project).ok()?;
        let is_open = self.dependency_holding(rest).is_some()
            && !self.is_denied(&RepoPath::inside(rest)?)
            && !rest.iter().any(|name| name == ".git")
            && !crate::sandbox::view::is_secret_file(&real);
        is_open.then_some(real)
    }
}
