//! Finding the settings files of every reviewer in the user's checkout.

use std::path::{Path, PathBuf};

use super::project::{Origin, Project, ProjectFile};
use super::registry::Reviewer;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::Oid;
use crate::git::Repo;

impl Project {
    /// The current directory's repository as of its HEAD, or else that directory.
    pub fn here() -> Result<Self> {
        let Some(repo) = Repo::find(Path::new("."))? else {
            return Ok(Self::bare(&std::env::current_dir()?));
        };
        let head = repo.commit("HEAD")?.map_or_else(|| repo.empty_tree(), Ok)?;
        Self::at(&repo, &head)?.in_checkout(&repo, None)
    }

    /// With the settings files of `base`.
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

    /// Also with the settings files on disk: in the main worktree, at the root and in the current
    /// directory. `reviewed` is the content under review, or `None` for the index.
    pub fn in_checkout(mut self, checkout: &Repo, reviewed: Option<&Oid>) -> Result<Self> {
        self.root.clone_from(&checkout.root);
        self.files.iter_mut().for_each(|file| file.directory.clone_from(&checkout.root));
        let is_linked_worktree = checkout.common_dir != checkout.git_dir;
        if is_linked_worktree && let Some(Ok(main)) = checkout.common_dir.parent().map(Repo::open) {
            self.main_root = Some(main.root.clone());
            for name in settings_files() {
                let file = main.root.join(name);
                if let Some(Found::Own) = look_at(&main, &file, None)? {
                    self.add(name, &checkout.root, file, true);
                }
            }
        }
        let cwd = std::env::current_dir()?;
        let below =
            Some(&cwd).filter(|cwd| cwd.starts_with(&checkout.root) && **cwd != checkout.root);
        for directory in [&checkout.root].into_iter().chain(below) {
            for name in settings_files() {
                let file = directory.join(name);
                match look_at(checkout, &file, reviewed)? {
                    Some(Found::Own) => self.add(name, directory, file, true),
                    Some(Found::Shared) => self.add(name, directory, file, false),
                    // No base's version stands in for one below the root.
                    Some(Found::Reviewed) if *directory != checkout.root => {
                        self.add(name, directory, file, false);
                    }
                    Some(Found::Reviewed) => self.add_if_edited(name, file),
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

/// Whose a settings file on disk is.
enum Found {
    Own,
    /// It is tracked and differs from the reviewed content; or it is untracked and yet in that
    /// content, as with `--worktree`.
    Shared,
    /// It is tracked, and as the reviewed content has it: the base's, or the change's own.
    Reviewed,
}

fn look_at(checkout: &Repo, file: &Path, reviewed: Option<&Oid>) -> Result<Option<Found>> {
    let Ok(real) = file.canonicalize() else { return Ok(None) };
    let inside = |path: &Path| RepoPath::inside(path.strip_prefix(&checkout.root).ok()?);
    let places = Vec::from_iter([file, &real].into_iter().filter_map(inside));
    let Some(place) = places.last() else { return Ok(None) };
    if checkout.tracks_any(&places)? {
        let differs = checkout.differs_on_disk(reviewed, place)?;
        return Ok(Some(if differs { Found::Shared } else { Found::Reviewed }));
    }
    Ok(Some(match reviewed {
        Some(tree) if !checkout.files(tree, &places)?.is_empty() => Found::Shared,
        _ => Found::Own,
    }))
}

fn settings_files() -> impl Iterator<Item = &'static str> {
    Reviewer::all().flat_map(|reviewer| reviewer.profile().project_settings).copied()
}
