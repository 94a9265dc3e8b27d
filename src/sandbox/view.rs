//! What a command sees of this machine: which trees, and what is hidden within each.
//!
//! Copying a dependency into the copy, where no overlay can show it.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Layout;
use super::toolchains::{self, Kind};
use crate::base::error::{Context, Failure, Result};
use crate::base::path::RepoPath;
use crate::base::secrets::names;
use crate::sys::{files, interrupt, own_secrets};

pub struct View {
    pub copy: PathBuf,
    /// Where the layout wants the copy to be seen.
    pub place: PathBuf,
    /// Whether a directory can be shown at another path than its own. On macOS it cannot.
    pub has_mounts: bool,
    /// A directory of ours that stands for `/`. It holds the home and `/tmp` that commands get.
    pub root: PathBuf,
    /// The user's own home.
    pub home: PathBuf,
    /// Each comes after those that it lies in.
    pub trees: Vec<Tree>,
    pub has_network: bool,
}

/// A file or a directory of this machine that commands get.
pub struct Tree {
    pub source: PathBuf,
    pub place: PathBuf,
    pub access: Access,
    pub is_cache: bool,
    /// What they do not get of it, as paths from its top.
    pub hidden: Vec<PathBuf>,
    /// A directory with an empty file for each of those, which commands get in its place.
    pub cover: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    ReadOnly,
    /// A write succeeds, and is thrown away when the command ends.
    Layered,
    Writable,
}

impl View {
    pub fn of(layout: &Layout, directory: &Path, has_mounts: bool) -> Result<Self> {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let mut view = Self {
            copy: layout.copy.clone(),
            place: layout.place.clone(),
            has_mounts,
            root: directory.join("root"),
            home: home.filter(|home| home.parent().is_some()).unwrap_or("/home/nobody".into()),
            trees: Vec::new(),
            has_network: layout.has_network,
        };
        for own in [&view.home, Path::new("/tmp")] {
            files::create_private_dir(&view.in_root(own))?;
        }
        let mut private = layout.private.clone();
        private.extend([view.home.clone(), view.place.clone(), directory.to_owned()]);
        let filter = Filter { layout, private, closed: toolchains::closed() };

        let mut offered = toolchains::offered(layout, &view.home);
        offered.extend(layout.readable.iter().map(|path| (path.clone(), Kind::Named)));
        let mut links = Vec::new();
        let mut real = Vec::new();
        for (path, kind) in offered {
            let Ok(source) = path.canonicalize() else { continue };
            if kind == Kind::Named || filter.admits(&source, kind, &view.home) {
                links.push((path, source.clone()));
                real.push((source, kind));
            }
        }
        real.sort();
        real.dedup();
        for (source, kind) in real {
            // Each place is searched from its own top, also if it lies in one that is shown already.
            let tree = filter.tree(&source, &source, kind);
            let is_shown = |outer: &Tree| outer.access == Access::ReadOnly && outer.shows(&source);
            match view.trees.iter_mut().find(|outer| kind != Kind::Cache && is_shown(outer)) {
                Some(outer) => tree.hidden.iter().for_each(|rest| outer.hide(&source.join(rest))),
                None => view.trees.push(tree),
            }
        }
        for dependency in &layout.dependencies {
            let mut tree = filter.tree(&dependency.source, &dependency.place, Kind::Named);
            tree.access = Access::Layered;
            view.trees.push(tree);
        }
        for source in layout.writable.iter().filter_map(|path| path.canonicalize().ok()) {
            view.trees.push(Tree::whole(&source, &source, Access::Writable));
        }
        view.trees.sort_by(|one, other| one.place.cmp(&other.place));
        for (number, tree) in view.trees.iter_mut().enumerate() {
            tree.make_cover(&directory.join(format!("cover-{number}")))?;
        }
        view.add_links(links)?;
        if layout.has_toolchains {
            view.add_settings(layout, directory)?;
        }
        Ok(view)
    }

    /// The counterpart of an absolute path in the directory that stands for `/`.
    pub fn in_root(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The path at which a command finds what the layout places at `path`, in the copy or in its own home.
    pub fn as_seen(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.place) {
            _ if self.has_mounts => path.to_owned(),
            Ok(rest) => self.copy.join(rest),
            Err(_) => self.in_root(path),
        }
    }

    /// Puts a copy with no login in the place of each file of a tool's settings. Such a file may lie within a
    /// tree, as it does with `CARGO_HOME=/usr/local/cargo`.
    fn add_settings(&mut self, layout: &Layout, directory: &Path) -> Result<()> {
        let settings = toolchains::settings(&self.home, &layout.rules);
        for (number, (path, content)) in settings.into_iter().enumerate() {
            self.add_to_root(&path, |file| std::fs::write(file, &content))?;
            let real = fs_err::canonicalize(&path)?;
            let Some(tree) = self.trees.iter_mut().rfind(|tree| tree.shows(&real)) else {
                continue;
            };
            if self.has_mounts {
                let source = directory.join(format!("settings-{number}"));
                fs_err::write(&source, &content)?;
                self.trees.push(Tree::whole(&source, &real, Access::ReadOnly));
            } else {
                tree.hide(&real);
            }
        }
        Ok(())
    }

    /// A tree is shown at its real path, so each other name for it needs a link, as `/bin` does for
    /// `/usr/bin`. With no mounts, the command's home also needs a link to each tree of the real home.
    fn add_links(&self, mut links: Vec<(PathBuf, PathBuf)>) -> Result<()> {
        links.sort();
        for (name, source) in
            links.iter().filter(|(name, source)| name != source || !self.has_mounts)
        {
            let is_on_the_way = |path: &Path| self.has_mounts && path.starts_with(name);
            if !is_on_the_way(&self.place)
                && !self.trees.iter().any(|tree| is_on_the_way(&tree.place))
            {
                self.add_to_root(name, |link| std::os::unix::fs::symlink(source, link))?;
            }
        }
        Ok(())
    }

    /// Makes a new entry, unless something is in its place or a link is on its way.
    fn add_to_root(&self, path: &Path, make: impl Fn(&Path) -> std::io::Result<()>) -> Result<()> {
        let entry = self.in_root(path);
        let is_plain = !path.components().any(|part| part.as_os_str() == "..");
        if is_plain && files::link_on_way(&self.root, &entry).is_none() && !entry.exists() {
            fs_err::create_dir_all(entry.parent().unwrap_or(&self.root))?;
            make(&entry)?;
        }
        Ok(())
    }
}

impl Tree {
    fn whole(source: &Path, place: &Path, access: Access) -> Self {
        let (source, place) = (source.to_owned(), place.to_owned());
        Self { source, place, access, is_cache: false, hidden: Vec::new(), cover: None }
    }

    fn shows(&self, path: &Path) -> bool {
        let is_open = |rest: &Path| !self.hidden.iter().any(|hidden| rest.starts_with(hidden));
        path.strip_prefix(&self.source).is_ok_and(is_open)
    }

    fn hide(&mut self, path: &Path) {
        if self.shows(path)
            && let Ok(rest) = path.strip_prefix(&self.source)
        {
            self.hidden.retain(|hidden| !hidden.starts_with(rest));
            self.hidden.push(rest.to_owned());
        }
    }

    fn make_cover(&mut self, cover: &Path) -> Result<()> {
        if !self.hidden.is_empty() {
            for file in self.hidden.iter().map(|hidden| cover.join(hidden)) {
                fs_err::create_dir_all(file.parent().unwrap_or(cover))?;
                fs_err::write(file, "")?;
            }
            self.cover = Some(cover.to_owned());
        }
        Ok(())
    }
}

/// Decides what is hidden.
struct Filter<'a> {
    layout: &'a Layout,
    private: Vec<PathBuf>,
    /// These are hidden too, but a toolchain that lies within one is shown.
    closed: Vec<PathBuf>,
}

impl Filter<'_> {
    /// Whether a place that we have found by ourselves may be shown. With `~/project/bin` on the PATH, for
    /// instance, the work tree would take the place of the reviewed files.
    fn admits(&self, source: &Path, kind: Kind, home: &Path) -> bool {
        let holds = |place: &PathBuf| place.starts_with(source);
        let lies_in = |place: &PathBuf| place != home && source.starts_with(place);
        !self.private.iter().any(lies_in)
            && (kind <= Kind::Prefix || !home.starts_with(source) && !holds(&self.layout.place))
            && self.layout.rules.denial(source).is_none()
    }

    fn tree(&self, source: &Path, place: &Path, kind: Kind) -> Tree {
        let is_cache = kind == Kind::Cache && source.is_dir();
        let access = if is_cache { Access::Layered } else { Access::ReadOnly };
        let mut tree = Tree { is_cache, ..Tree::whole(source, place, access) };
        let rules = &self.layout.rules;
        let listed = || self.private.iter().chain(&self.closed);
        let mut walk = WalkDir::new(source).into_iter();
        while let Some(entry) = walk.next() {
            let Ok(entry) = entry else { continue };
            let (path, depth) = (entry.path(), entry.depth());
            let rest = path.strip_prefix(source).unwrap_or(path);
            let paths = [path, &place.join(rest)];
            let is_hidden = depth > 0
                && !entry.path_is_symlink()
                && (listed().any(|listed| listed == path)
                    || rules.denies_anything()
                        && paths.iter().any(|path| rules.denial(path).is_some())
                    || kind.is_searched(path.parent().unwrap_or(path), depth - 1)
                        && gives_access(&entry));
            if is_hidden {
                tree.hidden.push(rest.to_owned());
            }
            let may_hold_more = || {
                kind.is_searched(path, depth)
                    || listed().any(|listed| listed.starts_with(path))
                    || paths.iter().any(|path| rules.differ_beneath(path))
            };
            if entry.file_type().is_dir() && (is_hidden || !may_hold_more()) {
                walk.skip_current_dir();
            }
        }
        tree
    }
}

/// Whether the entry is a socket or a pipe, a git directory, or a secret file.
fn gives_access(entry: &DirEntry) -> bool {
    match entry.file_type() {
        kind if kind.is_file() => is_secret_file(entry.path()),
        kind => !kind.is_dir() || entry.file_name() == ".git",
    }
}

/// Whether a file on disk is a package manager's settings, or is named like a secret and holds one or cannot be
/// read as text. certifi's `cacert.pem` has only the name, and every Python client needs it.
pub fn is_secret_file(file: &Path) -> bool {
    let name = RepoPath::from_bytes(file.as_os_str().as_encoded_bytes());
    let is_harmless = |content: String| own_secrets::mask().file(&name, &content) == content;
    let holds_secret =
        || names::is_secret(&name) && !files::read_text(file, "file").is_ok_and(is_harmless);
    (toolchains::may_hold_login(file) || holds_secret()) && !file.is_dir()
}

/// A file system that can share blocks, as APFS does, makes this cheap.
pub fn copy_into(view: &View, tree: &Tree) -> Result<()> {
    let top = view.copy.join(tree.place.strip_prefix(&view.place)?);
    // Nothing may be written through a link that the reviewed content has in the dependency's place.
    files::remove_link_on_way(&view.copy, &top)?;
    let is_moved = !view.has_mounts && tree.source.join("pyvenv.cfg").exists();
    let is_shown = |path: &Path| !tree.hidden.iter().any(|hidden| tree.source.join(hidden) == path);
    let entries =
        WalkDir::new(&tree.source).into_iter().filter_entry(|entry| is_shown(entry.path()));
    for entry in entries.flatten() {
        if interrupt::is_requested() {
            return Err(Failure::cancelled());
        }
        let (from, to) = (entry.path(), top.join(entry.path().strip_prefix(&tree.source)?));
        let copied = if entry.file_type().is_dir() {
            std::fs::create_dir_all(&to)
        } else if entry.path_is_symlink() {
            std::fs::read_link(from).and_then(|target| symlink(target, &to))
        } else {
            std::fs::copy(from, &to).map(drop)
        };
        copied
            .with_context(|| format!("cannot copy {}", from.display()))
            .map_err(|failure| failure.with_hint(files::NO_ROOM_HINT))?;
        if is_moved && entry.file_type().is_file() && may_name_checkout(from) {
            point_at_copy(&to, view)?;
        }
    }
    Ok(())
}

/// A Python environment names the checkout in its scripts, and in what an editable install leaves.
fn may_name_checkout(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".pth")
        || name.starts_with("__editable__")
        || file.parent().is_some_and(|directory| directory.ends_with("bin"))
}

fn point_at_copy(file: &Path, view: &View) -> Result<()> {
    let (place, copy) = (view.place.to_string_lossy(), view.copy.to_string_lossy());
    match std::fs::read_to_string(file) {
        Ok(text) if text.contains(&*place) => {
            Ok(fs_err::write(file, text.replace(&*place, &copy))?)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::Dependency;

    #[test]
    fn with_no_mounts_an_editable_install_leads_to_the_copy_and_a_key_stays_behind() {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().canonicalize().unwrap();
        let (place, copy) = (top.join("checkout"), top.join("copy"));
        let source = place.join(".venv");
        std::fs::create_dir_all(source.join("lib")).unwrap();
        std::fs::write(source.join("pyvenv.cfg"), "").unwrap();
        std::fs::write(source.join("lib/own.pth"), format!("{}/src\n", place.display())).unwrap();
        std::fs::write(source.join("lib/signing.p12"), [0, 1, 2]).unwrap();
        let dependencies = vec![Dependency { place: source.clone(), source }];
        let layout = Layout { copy: copy.clone(), place, dependencies, ..Layout::default() };
        let view = View::of(&layout, &top.join("own"), false).unwrap();

        let tree = view.trees.iter().find(|tree| tree.place.ends_with(".venv")).unwrap();
        copy_into(&view, tree).unwrap();
        let path_file = std::fs::read_to_string(copy.join(".venv/lib/own.pth")).unwrap();
        assert_eq!(path_file, format!("{}/src\n", copy.display()));
        assert!(!copy.join(".venv/lib/signing.p12").exists());
    }
}
