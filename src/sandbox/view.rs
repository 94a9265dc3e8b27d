//! Works out what a command sees of this machine, in a form that suits both Linux and macOS.
//!
//! A [`View`] is a list of [`Tree`]s: real files and directories that commands get. A directory
//! that a build needs can also contain something that must not leak, such as an `npmrc` with a
//! token inside a Node installation. So we search each tree for such files, and list them as
//! hidden.
//!
//! Where a dependency cannot be mounted under an overlay, [`copy_into`] copies it instead.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Layout;
use super::toolchains::{self, Kind};
use crate::base::error::{Context, Failure, Result};
use crate::base::path::RepoPath;
use crate::base::secrets::names;
use crate::sys::{files, interrupt, own_secrets};

/// The file system as the commands of one sandbox see it.
pub struct View {
    /// The real path of the throwaway copy of the code.
    pub copy: PathBuf,
    /// The path at which commands should see the copy, which is [`Layout::checkout`].
    pub checkout: PathBuf,
    /// Whether a directory can be made to appear at another path. On macOS it cannot.
    pub has_mounts: bool,
    /// A private directory that serves as `/`. It contains the sandbox's `$HOME` and `/tmp`.
    pub root: PathBuf,
    /// The path of the user's real home directory.
    pub home: PathBuf,
    /// A tree comes after any tree that contains it.
    pub trees: Vec<Tree>,
    pub has_network: bool,
}

/// A file or a directory of this machine that commands get.
pub struct Tree {
    pub source: PathBuf,
    pub mount_point: PathBuf,
    pub access: Access,
    pub is_cache: bool,
    /// The paths inside the tree that commands must not see, relative to `source`.
    pub hidden: Vec<PathBuf>,
    /// A directory with an empty file for each hidden path, to be mounted over the real one.
    pub placeholders: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    ReadOnly,
    /// A write succeeds, and is thrown away when the command ends.
    Overlay,
    Writable,
}

impl View {
    /// Builds the view, and creates the root and the placeholders under `directory`.
    pub fn new(layout: &Layout, directory: &Path, has_mounts: bool) -> Result<Self> {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let mut view = Self {
            copy: layout.copy.clone(),
            checkout: layout.checkout.clone(),
            has_mounts,
            root: directory.join("root"),
            home: home.filter(|home| home.parent().is_some()).unwrap_or("/home/nobody".into()),
            trees: Vec::new(),
            has_network: layout.has_network,
        };
        for path in [&view.home, Path::new("/tmp")] {
            files::create_private_dir(&view.in_root(path))?;
        }
        let mut private = layout.private.clone();
        private.extend([view.home.clone(), view.checkout.clone(), directory.to_owned()]);
        let filter =
            Filter { layout, private, hidden_directories: toolchains::hidden_directories() };

        let mut candidates = toolchains::candidates(layout, &view.home);
        candidates.extend(layout.readable.iter().map(|path| (path.clone(), Kind::Named)));
        let mut links = Vec::new();
        let mut real = Vec::new();
        for (path, kind) in candidates {
            let Ok(source) = path.canonicalize() else { continue };
            if kind == Kind::Named || filter.allows(&source, kind, &view.home) {
                links.push((path, source.clone()));
                real.push((source, kind));
            }
        }
        real.sort();
        real.dedup();
        for (source, kind) in real {
            // A path inside a tree that is already visible needs no mount of its own. We still
            // search it, since the search of the outer tree may not have gone deep enough.
            let tree = filter.tree(&source, &source, kind);
            let is_visible =
                |outer: &Tree| outer.access == Access::ReadOnly && outer.exposes(&source);
            match view.trees.iter_mut().find(|outer| kind != Kind::Cache && is_visible(outer)) {
                Some(outer) => tree.hidden.iter().for_each(|rest| outer.hide(&source.join(rest))),
                None => view.trees.push(tree),
            }
        }
        for dependency in &layout.dependencies {
            let mut tree = filter.tree(&dependency.source, &dependency.mount_point, Kind::Named);
            tree.access = Access::Overlay;
            view.trees.push(tree);
        }
        for source in layout.writable.iter().filter_map(|path| path.canonicalize().ok()) {
            view.trees.push(Tree::whole(&source, &source, Access::Writable));
        }
        view.trees.sort_by(|one, other| one.mount_point.cmp(&other.mount_point));
        for (number, tree) in view.trees.iter_mut().enumerate() {
            tree.make_placeholders(&directory.join(format!("cover-{number}")))?;
        }
        view.add_links(links)?;
        if layout.has_toolchains {
            view.add_settings(layout, directory)?;
        }
        Ok(view)
    }

    /// Maps an absolute path into `root`, so that `/tmp` becomes `<root>/tmp`.
    pub fn in_root(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The path by which a command reaches `path`, which lies in the checkout or in the sandbox's
    /// root. With mounts that is `path` itself, and without them it is the real location.
    pub fn path_inside(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.checkout) {
            _ if self.has_mounts => path.to_owned(),
            Ok(rest) => self.copy.join(rest),
            Err(_) => self.in_root(path),
        }
    }

    /// Replaces each settings file of a tool with a copy that has no credentials. The real file may
    /// lie inside a visible tree, as it does with `CARGO_HOME=/usr/local/cargo`, and then it has to
    /// be mounted over or hidden too.
    fn add_settings(&mut self, layout: &Layout, directory: &Path) -> Result<()> {
        let settings = toolchains::settings(&self.home, &layout.rules);
        for (number, (path, content)) in settings.into_iter().enumerate() {
            self.add_to_root(&path, |file| std::fs::write(file, &content))?;
            let real = fs_err::canonicalize(&path)?;
            let Some(tree) = self.trees.iter_mut().rfind(|tree| tree.exposes(&real)) else {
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

    /// Creates links in the root, from pairs of a name and its real path.
    ///
    /// A tree is mounted at its real path, so each other name for it needs a link, as `/bin` does
    /// for `/usr/bin`. Without mounts, the sandbox's `$HOME` also needs a link to each tree in the
    /// real home directory.
    fn add_links(&self, mut links: Vec<(PathBuf, PathBuf)>) -> Result<()> {
        links.sort();
        for (name, source) in
            links.iter().filter(|(name, source)| name != source || !self.has_mounts)
        {
            let is_on_the_way = |path: &Path| self.has_mounts && path.starts_with(name);
            if !is_on_the_way(&self.checkout)
                && !self.trees.iter().any(|tree| is_on_the_way(&tree.mount_point))
            {
                self.add_to_root(name, |link| symlink(source, link))?;
            }
        }
        Ok(())
    }

    /// Calls `make` to create `path` in the root. Does nothing if the path exists already, or if a
    /// link or a `..` could lead it out of the root.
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
    /// A tree in which nothing is hidden.
    fn whole(source: &Path, mount_point: &Path, access: Access) -> Self {
        let (source, mount_point) = (source.to_owned(), mount_point.to_owned());
        Self {
            source,
            mount_point,
            access,
            is_cache: false,
            hidden: Vec::new(),
            placeholders: None,
        }
    }

    /// Whether this real path lies in the tree and is not hidden.
    fn exposes(&self, path: &Path) -> bool {
        let is_visible = |rest: &Path| !self.hidden.iter().any(|hidden| rest.starts_with(hidden));
        path.strip_prefix(&self.source).is_ok_and(is_visible)
    }

    fn hide(&mut self, path: &Path) {
        if self.exposes(path)
            && let Ok(rest) = path.strip_prefix(&self.source)
        {
            self.hidden.retain(|hidden| !hidden.starts_with(rest));
            self.hidden.push(rest.to_owned());
        }
    }

    fn make_placeholders(&mut self, placeholders: &Path) -> Result<()> {
        if !self.hidden.is_empty() {
            for file in self.hidden.iter().map(|hidden| placeholders.join(hidden)) {
                fs_err::create_dir_all(file.parent().unwrap_or(placeholders))?;
                fs_err::write(file, "")?;
            }
            self.placeholders = Some(placeholders.to_owned());
        }
        Ok(())
    }
}

/// Decides which trees are visible, and what is hidden inside each.
struct Filter<'a> {
    layout: &'a Layout,
    /// The layout's private paths, the home directory, the checkout, and the sandbox's own files.
    private: Vec<PathBuf>,
    /// Directories such as `/usr/local/var`. They are hidden too, but a toolchain that lies inside
    /// one is visible.
    hidden_directories: Vec<PathBuf>,
}

impl Filter<'_> {
    /// Whether commands may see a path that we found ourselves, and that the user did not name.
    ///
    /// It must not be denied, or lie in a private path other than the home directory. Unless it is
    /// a part of the system, it must not contain the home directory or the checkout either. With
    /// `~/project/bin` on `PATH`, for example, files of the work tree would otherwise replace the
    /// reviewed ones.
    fn allows(&self, source: &Path, kind: Kind, home: &Path) -> bool {
        let contains = |path: &PathBuf| path.starts_with(source);
        let lies_in = |path: &PathBuf| path != home && source.starts_with(path);
        !self.private.iter().any(lies_in)
            && (kind <= Kind::Prefix
                || !home.starts_with(source) && !contains(&self.layout.checkout))
            && self.layout.rules.denial(source).is_none()
    }

    /// Builds the tree for `source`, and searches it for what has to be hidden: private paths,
    /// denied paths, and sensitive files.
    fn tree(&self, source: &Path, mount_point: &Path, kind: Kind) -> Tree {
        let is_cache = kind == Kind::Cache && source.is_dir();
        let access = if is_cache { Access::Overlay } else { Access::ReadOnly };
        let mut tree = Tree { is_cache, ..Tree::whole(source, mount_point, access) };
        let rules = &self.layout.rules;
        let listed = || self.private.iter().chain(&self.hidden_directories);
        let mut walk = WalkDir::new(source).into_iter();
        while let Some(entry) = walk.next() {
            let Ok(entry) = entry else { continue };
            let (path, depth) = (entry.path(), entry.depth());
            let rest = path.strip_prefix(source).unwrap_or(path);
            let paths = [path, &mount_point.join(rest)];
            let is_hidden = depth > 0
                && !entry.path_is_symlink()
                && (listed().any(|listed| listed == path)
                    || rules.denies_anything()
                        && paths.iter().any(|path| rules.denial(path).is_some())
                    || kind.is_searched(path.parent().unwrap_or(path), depth - 1)
                        && is_sensitive(&entry));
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

/// Whether the entry is a secret file, a `.git` directory, or a special file such as a socket or a
/// pipe.
fn is_sensitive(entry: &DirEntry) -> bool {
    match entry.file_type() {
        kind if kind.is_file() => is_secret_file(entry.path()),
        kind => !kind.is_dir() || entry.file_name() == ".git",
    }
}

/// Whether a file on disk must be hidden because it may contain a credential.
///
/// A package manager's settings always count. A file that is named like a secret counts only if it
/// contains one, or cannot be read as text. The name alone is not enough: certifi's `cacert.pem`
/// has such a name, and every Python client needs it.
pub fn is_secret_file(file: &Path) -> bool {
    let name = RepoPath::from_bytes(file.as_os_str().as_encoded_bytes());
    let is_harmless = |content: String| own_secrets::mask().file(&name, &content) == content;
    let holds_secret =
        || names::is_secret(&name) && !files::read_text(file, "file").is_ok_and(is_harmless);
    (toolchains::may_hold_login(file) || holds_secret()) && !file.is_dir()
}

/// Copies a dependency into the copy of the code, without its hidden files. That is cheap on a file
/// system that can share blocks, as APFS does.
pub fn copy_into(view: &View, tree: &Tree) -> Result<()> {
    let top = view.copy.join(tree.mount_point.strip_prefix(&view.checkout)?);
    // The reviewed files may have a link at the dependency's path, and we must not write through
    // it.
    files::remove_link_on_way(&view.copy, &top)?;
    let is_moved = !view.has_mounts && tree.source.join("pyvenv.cfg").exists();
    let is_visible =
        |path: &Path| !tree.hidden.iter().any(|hidden| tree.source.join(hidden) == path);
    let entries =
        WalkDir::new(&tree.source).into_iter().filter_entry(|entry| is_visible(entry.path()));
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

/// Whether this file of a Python environment may contain the checkout's path. Its scripts do, and
/// so do the files that an editable install leaves.
fn may_name_checkout(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".pth")
        || name.starts_with("__editable__")
        || file.parent().is_some_and(|directory| directory.ends_with("bin"))
}

/// Replaces the checkout's path in a text file with the copy's.
fn point_at_copy(file: &Path, view: &View) -> Result<()> {
    let (checkout, copy) = (view.checkout.to_string_lossy(), view.copy.to_string_lossy());
    match std::fs::read_to_string(file) {
        Ok(text) if text.contains(&*checkout) => {
            Ok(fs_err::write(file, text.replace(&*checkout, &copy))?)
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
        let dependencies = vec![Dependency { mount_point: source.clone(), source }];
        let layout =
            Layout { copy: copy.clone(), checkout: place, dependencies, ..Layout::default() };
        let view = View::new(&layout, &top.join("own"), false).unwrap();

        let tree = view.trees.iter().find(|tree| tree.mount_point.ends_with(".venv")).unwrap();
        copy_into(&view, tree).unwrap();
        let path_file = std::fs::read_to_string(copy.join(".venv/lib/own.pth")).unwrap();
        assert_eq!(path_file, format!("{}/src\n", copy.display()));
        assert!(!copy.join(".venv/lib/signing.p12").exists());
    }
}
