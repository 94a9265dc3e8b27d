//! Builds a [`Project`] by finding every reviewer's settings files, in the base and on disk.
//!
//! For each file on disk it decides whether that is the user's own, since only such a file may
//! choose a provider or a key helper. An untracked `.claude/settings.local.json` is the user's own,
//! for example, but the same file is not if the change under review adds it.

use std::path::{Path, PathBuf};

use super::project::{Origin, Project, ProjectFile};
use super::registry::Reviewer;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::Oid;
use crate::git::Repo;

/// How a settings file on disk relates to git and to the reviewed tree.
enum FileKind {
    /// It is untracked and not in the reviewed tree, so it is the user's own.
    Own,
    /// It is tracked and differs from the reviewed tree. Or it is untracked and yet in that tree,
    /// as with `--worktree`.
    Shared,
    /// It is tracked and the same as in the reviewed tree, whether or not the change edits it.
    Reviewed,
}

impl Project {
    /// The project of the current directory, with `HEAD` as the base. Outside a repository it has
    /// no settings files.
    pub fn here() -> Result<Self> {
        let Some(repo) = Repo::find(Path::new("."))? else {
            return Ok(Self::bare(&std::env::current_dir()?));
        };
        let head = repo.commit("HEAD")?.map_or_else(|| repo.empty_tree(), Ok)?;
        Self::at(&repo, &head)?.in_checkout(&repo, None)
    }

    /// The project with only the settings files that `base` has.
    pub fn at(repo: &Repo, base: &Oid) -> Result<Self> {
        let mut project = Self::bare(&repo.root);
        let names = Vec::from_iter(settings_files().map(RepoPath::from));
        for (name, content) in names.iter().zip(repo.files_through_links(base, &names)?) {
            let text = content.and_then(|bytes| text::decode(&bytes).ok());
            project.files.extend(text.map(|text| ProjectFile {
                name: name.to_string(),
                directory: repo.root.clone(),
                origin: Origin::Base(text),
                is_own: false,
            }));
        }
        Ok(project)
    }

    /// Adds the settings files on disk: those in the main worktree, at the root of `checkout` and
    /// in the current directory. `reviewed` is the tree under review, or `None` for the index.
    pub fn in_checkout(mut self, checkout: &Repo, reviewed: Option<&Oid>) -> Result<Self> {
        self.root.clone_from(&checkout.root);
        self.files.iter_mut().for_each(|file| file.directory.clone_from(&checkout.root));
        let is_linked_worktree = checkout.common_dir != checkout.git_dir;
        if is_linked_worktree && let Some(Ok(main)) = checkout.common_dir.parent().map(Repo::open) {
            self.main_root = Some(main.root.clone());
            for name in settings_files() {
                let file = main.root.join(name);
                if let Some(FileKind::Own) = classify(&main, &file, None)? {
                    self.add(name, &checkout.root, file, true);
                }
            }
        }
        let cwd = std::env::current_dir()?;
        let subdirectory =
            Some(&cwd).filter(|cwd| cwd.starts_with(&checkout.root) && **cwd != checkout.root);
        for directory in [&checkout.root].into_iter().chain(subdirectory) {
            for name in settings_files() {
                let file = directory.join(name);
                match classify(checkout, &file, reviewed)? {
                    Some(FileKind::Own) => self.add(name, directory, file, true),
                    Some(FileKind::Shared) => self.add(name, directory, file, false),
                    // Only the files at the root were taken from the base, so one in a subdirectory
                    // has to be taken from disk.
                    Some(FileKind::Reviewed) if *directory != checkout.root => {
                        self.add(name, directory, file, false);
                    }
                    Some(FileKind::Reviewed) => self.add_if_edited(name, file),
                    None => {}
                }
            }
        }
        Ok(self)
    }

    fn add(&mut self, name: &str, directory: &Path, file: PathBuf, is_own: bool) {
        let (name, directory) = (name.to_owned(), directory.to_owned());
        self.files.push(ProjectFile { name, directory, origin: Origin::Disk(file), is_own });
    }

    /// Adds the file to `edited`, unless a known file of that name has the same text.
    fn add_if_edited(&mut self, name: &str, file: PathBuf) {
        let directory = self.root.clone();
        let file = ProjectFile {
            name: name.to_owned(),
            directory,
            origin: Origin::Disk(file),
            is_own: false,
        };
        let Ok(text) = file.text() else { return };
        if !self.files_named(name).any(|known| known.text().as_ref() == Ok(&text)) {
            self.edited.push(file);
        }
    }
}

/// `None` if the file does not exist, or lies outside the checkout.
fn classify(checkout: &Repo, file: &Path, reviewed: Option<&Oid>) -> Result<Option<FileKind>> {
    let Ok(real) = file.canonicalize() else { return Ok(None) };
    let inside = |path: &Path| RepoPath::inside(path.strip_prefix(&checkout.root).ok()?);
    // If the file is a symlink, git could supply either the link or its target.
    let paths = Vec::from_iter([file, &real].into_iter().filter_map(inside));
    let Some(path) = paths.last() else { return Ok(None) };
    if checkout.tracks_any(&paths)? {
        let differs = checkout.differs_on_disk(reviewed, path)?;
        return Ok(Some(if differs { FileKind::Shared } else { FileKind::Reviewed }));
    }
    Ok(Some(match reviewed {
        Some(tree) if !checkout.files(tree, &paths)?.is_empty() => FileKind::Shared,
        _ => FileKind::Own,
    }))
}

fn settings_files() -> impl Iterator<Item = &'static str> {
    Reviewer::all().flat_map(|reviewer| reviewer.profile().project_settings).copied()
}
